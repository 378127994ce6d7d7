//! Runs the system's C compiler, in a directory of its own and without a shell.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::image::MACH_O;
use super::{invalid, no_temporary_file};
use crate::driver::portable::{self, HEADER, HEADER_NAME, SOURCE_NAME, Target};
use crate::error::{Error, ErrorKind, Result};

const OUTPUT: &str = "module.so";

const COMPILE_FLAGS: &[&str] = &[
    "-O3",
    #[cfg(target_arch = "x86_64")]
    "-march=native",
    // Round as Rust does: no fused multiply-add unless the source asks for one.
    "-ffp-contract=off",
    // These change no result, and let guarded arithmetic and `sqrtf` vectorise.
    "-fno-math-errno",
    "-fno-trapping-math",
    // As in OpenCL C, whatever the processor.
    "-fsigned-char",
    "-Werror=implicit-function-declaration",
    // A block kernel that returns nothing would have a random status.
    "-Werror=return-type",
    "-fPIC",
    "-I.",
];

/// Builds C source into a shared object.
pub(super) fn compile(source: &str) -> Result<Vec<u8>> {
    let prepared = portable::prepare(source, Target::C)?;
    let quoted = portable::normalised(source);
    let files = [
        ("prelude.c", prepared.as_bytes()),
        (HEADER_NAME, HEADER.as_bytes()),
        // Where the compiler finds the lines that its messages quote.
        (SOURCE_NAME, quoted.as_bytes()),
    ];
    build(&files, COMPILE_FLAGS, "the source does not compile")
}

/// Links a relocatable object into a shared one.
pub(super) fn link(object: &[u8]) -> Result<Vec<u8>> {
    build(&[("module.o", object)], &[], "the object does not link")
}

/// The first of `files` is the compiler's input.
fn build(files: &[(&str, &[u8])], flags: &[&str], refusal: &str) -> Result<Vec<u8>> {
    let directory = tempfile::tempdir().map_err(no_temporary_file)?;
    for (name, contents) in files {
        fs::write(directory.path().join(name), contents).map_err(no_temporary_file)?;
    }
    let (program, options) = compiler();
    let mut command = Command::new(&program);
    command.current_dir(&directory).env("TMPDIR", directory.path());
    command.args(options).args(flags).args(["-shared", files[0].0, "-o", OUTPUT, "-lm"]);
    if !MACH_O {
        // Or a module's own `step` or `index` would resolve to the C library's.
        command.arg("-Wl,-Bsymbolic");
    }
    let unavailable = |reason: String| {
        let message = format!("the C compiler `{}` {reason} (set CC to one)", program.display());
        Error::new(ErrorKind::Unavailable, message)
    };
    let output = command.output().map_err(|reason| unavailable(format!("cannot run: {reason}")))?;
    if !output.status.success() {
        let log = [output.stdout, output.stderr].concat();
        let log = String::from_utf8_lossy(&log);
        let (program, status) = (program.display(), output.status);
        return Err(invalid(format!("{refusal} (`{program}`, {status}):\n{}", log.trim_end())));
    }
    fs::read(directory.path().join(OUTPUT))
        .map_err(|reason| unavailable(format!("wrote no output: {reason}")))
}

/// `CC` is the path of a program, or a program and its options with spaces between.
fn compiler() -> (PathBuf, Vec<OsString>) {
    let setting = env::var_os("CC").unwrap_or_default();
    let words: Vec<OsString> = match setting.to_str() {
        Some(text) if !Path::new(text).is_file() => {
            text.split_whitespace().map(OsString::from).collect()
        }
        _ => vec![setting],
    };
    let mut words = words.into_iter();
    let mut program = PathBuf::from(words.next().unwrap_or_else(|| "cc".into()));
    if program.components().count() > 1 {
        // It is run from another directory.
        program = std::path::absolute(&program).unwrap_or(program);
    }
    (program, words.collect())
}
