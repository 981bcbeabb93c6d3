# The Swift package's generated sources. Its tests are run by tests/bindings/test_swift.py.

.PHONY: swift-sources

swift-sources: c-stage
	bindings/swift/generate.sh target/debug/libaioum.a
