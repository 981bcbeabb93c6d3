//! Gives the shared library the name under which `make install` puts it.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Before 1.0, any minor release may change the ABI.
    let abi = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let flag = match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // The library's threads run for good, so `dlclose` must leave their code in place.
        Ok("linux" | "freebsd") => format!("-Wl,-soname,libaioum.so.{abi},-z,nodelete"),
        Ok("macos") => format!("-Wl,-install_name,@rpath/libaioum.{abi}.dylib"),
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib={flag}");
}
