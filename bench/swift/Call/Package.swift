// swift-tools-version: 6.0
import PackageDescription

let package = Package(
    name: "Call",
    platforms: [.macOS(.v13)],
    dependencies: [.package(name: "Aioum", path: "../../../bindings/swift")],
    targets: [.executableTarget(name: "call", dependencies: ["Aioum"], path: "Sources")]
)
