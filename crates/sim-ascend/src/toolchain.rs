//! What a test needs of a CANN installation: the library, and a compiler.

use std::path::PathBuf;
use std::process::Command;

use crate::kernel::{AI_CORE, MACHINE};

/// Where Cargo has put the library for the running test.
pub fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libsim_ascend.so")
}

/// Builds portable kernels as a simulated `.o`, with the host's C compiler.
pub fn object_file(source: &str) -> Vec<u8> {
    // BiSheng makes each kernel a global function.
    let names = source.split("_KERNEL(").skip(1).filter_map(|rest| rest.split([',', ')']).next());
    let symbol =
        |name| format!("void f_{name}(void) __asm__(\"{name}\"); void f_{name}(void) {{}}\n");
    let source = format!("{source}{}", names.map(symbol).collect::<String>());
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("kernels.c"), source).unwrap();
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/kernstream_module.h");
    let mut cc = Command::new("cc");
    cc.args(["-fPIC", "-shared", "-include", header, "kernels.c", "-o", "kernels.so", "-lm"]);
    assert!(cc.current_dir(&directory).status().unwrap().success());
    let mut image = std::fs::read(directory.path().join("kernels.so")).unwrap();
    image[MACHINE].copy_from_slice(&AI_CORE);
    image
}
