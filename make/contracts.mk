# The Solidity toolchain, and the checks of contracts/. Paths are relative to the repository's root.

FOUNDRY_BINS := .build/bin/forge .build/bin/anvil .build/bin/cast
# forge keeps its own caches under HOME, so it gets one inside the checkout.
FORGE := cd contracts && HOME=$(CURDIR)/.build/home $(CURDIR)/.build/bin/forge

.PHONY: contracts-tools contracts-lint contracts-test contracts-generate

contracts-tools: $(FOUNDRY_BINS) ## Install forge, anvil, cast and solc into .build/bin

contracts/node_modules/.package-lock.json: contracts/package-lock.json
	@command -v npm >/dev/null || { echo "npm is missing: install Node.js 20 or later, which brings it."; exit 1; }
	cd contracts && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --cache $(CURDIR)/.build/npm

# The native binary, since the package's own launcher hides a failing exit code.
$(FOUNDRY_BINS): .build/bin/%: | contracts/node_modules/.package-lock.json
	mkdir -p .build/bin .build/home
	ln -sf ../../$$(ls contracts/node_modules/@foundry-rs/$*-*/bin/$*) $@

contracts-generate: $(FOUNDRY_BINS) ## Rewrite the ABIs and the devnet's deployment from the contracts
	HOME=$(CURDIR)/.build/home contracts/tools/generate.js
