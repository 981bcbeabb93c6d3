# x402's Python client for MCP works with version 1 of the MCP SDK only, and the other tests use version 2.

python-test: $(BUILD)/mcp1/.installed

$(BUILD)/mcp1/.installed: make/x402.mk | python-tools
	rm -rf $(@D)
	$(PIP) install --no-deps --target $(@D) mcp==1.30.0 httpx-sse==0.4.3 pydantic-settings==2.16.4 python-dotenv==1.2.5
	touch $@
