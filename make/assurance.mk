# Static analysis, proofs, coverage and the long invariant run of contracts/.

ASSURE_VENV := $(CURDIR)/.build/assure
# Each tool needs a different build, so each gets folders of its own and forge's cache stays valid.
assure_in = cd contracts && PATH=$(ASSURE_VENV)/bin:$(CURDIR)/.build/bin:$$PATH HOME=$(CURDIR)/.build/home \
	FOUNDRY_OUT=out-$(1) FOUNDRY_CACHE_PATH=cache-$(1)

TEST += contracts-assure
SOAK += soak-contracts

.PHONY: contracts-assure contracts-slither contracts-halmos contracts-coverage soak-contracts

contracts-assure: contracts-slither contracts-halmos

$(ASSURE_VENV)/installed: contracts/tools/assurance-requirements.txt
	python3 -m venv $(ASSURE_VENV)
	$(ASSURE_VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@

# Built here, since slither would run `forge clean` first.
contracts-slither: contracts-tools $(ASSURE_VENV)/installed
	rm -rf contracts/out-slither contracts/cache-slither
	$(call assure_in,slither) forge build --build-info src
	$(call assure_in,slither) slither . --ignore-compile --foundry-out-directory out-slither --filter-paths node_modules \
		--exclude-optimization --exclude-informational --exclude-low --fail-medium

# Every panic counts as a counterexample, and so does a query that the solver gives up on.
contracts-halmos: contracts-tools $(ASSURE_VENV)/installed
	$(call assure_in,halmos) FOUNDRY_SRC=test/symbolic FOUNDRY_TEST=test/symbolic FOUNDRY_SCRIPT=test/symbolic \
		halmos --forge-build-out out-halmos --panic-error-codes '*' --no-status --solver-threads 1 \
		--solver-command 'python tools/solve_as_integers.py' --solver-timeout-assertion 5m

# Coverage builds without the optimiser, so the limits on gas do not hold there.
contracts-coverage: contracts-tools
	$(call assure_in,coverage) forge coverage --no-match-path 'test/invariant/*' \
		--no-match-contract GasTest --no-match-coverage '^(test|script)/'

soak-contracts: contracts-tools
	$(call assure_in,soak) FOUNDRY_INVARIANT_RUNS=10000 FOUNDRY_INVARIANT_DEPTH=32 \
		forge test --match-path 'test/invariant/*'
