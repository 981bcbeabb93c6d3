# The Solidity toolchain, and the checks of contracts/. Paths are relative to the repository's root.

FOUNDRY_BINS := .build/bin/forge .build/bin/anvil .build/bin/cast
# Foundry keeps files under HOME, so it gets one inside the checkout.
IN_CONTRACTS := cd contracts && HOME=$(CURDIR)/.build/home
FORGE := $(CURDIR)/.build/bin/forge

LINT += contracts-lint
TEST += contracts-test

.PHONY: contracts-tools contracts-lint contracts-test contracts-generate

contracts-tools: $(FOUNDRY_BINS)

contracts/node_modules/.package-lock.json: contracts/package-lock.json
	@command -v npm >/dev/null || { echo "npm is missing: install Node.js 20 or later, which brings it."; exit 1; }
	cd contracts && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --cache $(CURDIR)/.build/cache/npm

# The native binary, since the package's own launcher hides a failing exit code.
$(FOUNDRY_BINS): .build/bin/%: | contracts/node_modules/.package-lock.json
	mkdir -p .build/bin .build/home
	ln -sf ../../$$(ls contracts/node_modules/@foundry-rs/$*-*/bin/$*) $@

# The linter caches artifacts without bytecode, which would break the script, so it has folders of its own.
contracts-lint: contracts-tools
	$(IN_CONTRACTS) $(FORGE) fmt --check
	$(IN_CONTRACTS) FOUNDRY_OUT=out-lint FOUNDRY_CACHE_PATH=cache-lint $(FORGE) lint --deny warnings

contracts-test: contracts-tools
	$(IN_CONTRACTS) $(FORGE) test --deny warnings --gas-snapshot-check true
	$(IN_CONTRACTS) $(FORGE) build --sizes src >/dev/null
	$(IN_CONTRACTS) tools/generate.js --check

# Rewrites the ABIs, the devnet's deployment and the gas snapshot.
contracts-generate: contracts-tools
	$(IN_CONTRACTS) tools/generate.js
	$(IN_CONTRACTS) $(FORGE) test --match-path test/payment/Gas.t.sol --gas-snapshot-emit true
