name: Swift on macOS

# Started by hand, since it has not been run yet.
on: workflow_dispatch

permissions:
  contents: read

jobs:
  xcframework:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: bindings/swift/build-xcframework.sh
      - run: swift test --package-path bindings/swift
      - run: swift build --package-path examples/swift/Demo
      - name: Build for iOS
        run: xcodebuild build -scheme Aioum -destination generic/platform=iOS
        working-directory: bindings/swift
      - uses: actions/upload-artifact@v4
        with:
          name: Aioum
          path: bindings/swift
