# The Python package, and the tools that every pytest suite shares.

VENV := $(BUILD)/venv
PYTEST := $(VENV)/bin/pytest

.PHONY: python-tools node-tools

python-tools: $(VENV)/.installed
node-tools: tests/node_modules/.package-lock.json

$(VENV)/.installed: tests/requirements.txt
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

tests/node_modules/.package-lock.json: tests/package-lock.json
	cd tests && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier
