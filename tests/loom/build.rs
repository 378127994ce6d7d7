//! Turns loom on for this package alone, so that `cargo test` needs no flags.

fn main() {
    println!("cargo::rustc-cfg=kernstream_loom");
    println!("cargo::rustc-cfg=kernstream_models");
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    println!("cargo::rerun-if-changed=build.rs");
}
