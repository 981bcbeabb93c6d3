#!/usr/bin/env bash
# Builds CAioum.xcframework for macOS, iOS and the simulator, on a Mac with Xcode and rustup.
# With --core-only the library has no Agent, and only the product AioumCore builds.
set -euo pipefail
cd "$(dirname "$0")/../.."
package=bindings/swift work=.build/xcframework
profile=release flags=(--locked -p aioum-ffi)
if [[ ${1:-} == --core-only ]]; then profile=small flags+=(--no-default-features --features small-tables); fi
export IPHONEOS_DEPLOYMENT_TARGET=15.0 MACOSX_DEPLOYMENT_TARGET=12.0

rm -rf "$work" "$package/CAioum.xcframework"
slices=()
slice() {
    local name=$1 libraries=() target
    for target in "${@:2}"; do
        rustup target add "$target"
        cargo rustc "${flags[@]}" --profile "$profile" --target "$target" --lib --crate-type staticlib
        libraries+=("target/$target/$profile/libaioum.a")
    done
    mkdir -p "$work/$name"
    lipo -create "${libraries[@]}" -output "$work/$name/libaioum.a"
    slices+=(-library "$work/$name/libaioum.a" -headers "$work/headers")
}
slice macos aarch64-apple-darwin x86_64-apple-darwin
slice ios aarch64-apple-ios
slice simulator aarch64-apple-ios-sim x86_64-apple-ios

"$package/generate.sh" "target/aarch64-apple-darwin/$profile/libaioum.a"
# In a folder of their own, so that another XCFramework's module map does not collide with ours.
mkdir -p "$work/headers/CAioum"
cp "$package"/Sources/CAioum/* "$work/headers/CAioum"
xcodebuild -create-xcframework "${slices[@]}" -output "$package/CAioum.xcframework"
