//! Source to a code object, with hiprtc.

use std::ffi::c_int;

use super::COLUMN;
use crate::driver::gpu::Compiler;
use crate::driver::library::Library;
use crate::driver::portable::{self, Target};
use crate::error::Result;

/// The hiprtc that goes with a runtime of this major version.
pub(super) fn library(major: c_int) -> Result<Library> {
    let (own, runtime) = (format!("libhiprtc.so.{major}"), format!("libamdhip64.so.{major}"));
    // In early releases it is part of the runtime.
    let names = [&own, "/opt/rocm/lib/libhiprtc.so", &runtime];
    Compiler::find("hiprtc", "KERNSTREAM_HIPRTC_LIBRARY", &names)
}

/// With no `architecture`, hiprtc asks the runtime for the current device's. We could learn it
/// only from a struct that changes between releases.
pub(super) fn build(
    library: &Library,
    architecture: Option<&str>,
    source: &str,
) -> Result<Vec<u8>> {
    let compiler = Compiler::load_column(library, COLUMN)?;
    let options = Vec::from_iter(architecture.map(|name| format!("--offload-arch={name}")));
    let source = portable::prepare(source, Target::Hip)?;
    compiler.build(&source, &options, compiler.default_output())
}
