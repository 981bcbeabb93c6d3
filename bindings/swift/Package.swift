// swift-tools-version: 6.0
import PackageDescription

// Run build-xcframework.sh on a Mac, or generate.sh and `make install` on Linux.
#if os(macOS)
    let library = Target.binaryTarget(name: "CAioum", path: "CAioum.xcframework")
#else
    let library = Target.systemLibrary(name: "CAioum", pkgConfig: "aioum")
#endif

let package = Package(
    name: "Aioum",
    platforms: [.iOS(.v15), .macOS(.v12)],
    products: [
        .library(name: "Aioum", targets: ["Aioum"]),
        .library(name: "AioumCore", targets: ["AioumCore"]),
    ],
    targets: [
        library,
        .target(name: "AioumCore", dependencies: ["CAioum"]),
        .target(name: "Aioum", dependencies: ["AioumCore"]),
        .testTarget(name: "AioumTests", dependencies: ["Aioum"]),
    ]
)
