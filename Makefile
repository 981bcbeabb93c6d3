# Everything is installed and built inside the checkout, under .build/ and target/.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.NOTPARALLEL:
.DEFAULT_GOAL := help

BUILD := $(CURDIR)/.build
export PATH := $(BUILD)/bin:$(PATH)
export TMPDIR := $(BUILD)/tmp
export CARGO_HOME ?= $(BUILD)/cargo
export PIP_CACHE_DIR := $(BUILD)/cache/pip
export npm_config_cache := $(BUILD)/cache/npm
$(shell mkdir -p $(TMPDIR))

# The recipe for `VENV/.installed: REQUIREMENTS`.
define install_venv
	test -x $(@D)/bin/pip || python3 -m venv $(@D)
	$(@D)/bin/pip --disable-pip-version-check --quiet install --requirement $<
	touch $@
endef

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier

# Each area adds its targets to these lists.
LINT :=
TEST :=
SOAK :=
BENCH :=
include $(sort $(wildcard make/*.mk))

.PHONY: help lint test soak bench
help:
	@echo "make demo     pay for three calls on a local chain, and show where the money went"
	@echo "make test     lint and test everything"
	@echo "make soak     the long runs: model schedules, killed processes, invariants, fuzzing"
	@echo "make bench    speed and memory, beside the peers"
	@echo "make install  libaioum, its header and the aioum command, under PREFIX"

lint: $(LINT)
test: lint $(TEST)
soak: $(SOAK)
bench: $(BENCH)
