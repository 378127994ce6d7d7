//! Machines with less OpenCL than this one. The loader reads its settings once, so each case is
//! a process of its own.

use std::ffi::OsStr;

use kernstream::{ErrorKind, Runtime};

use crate::common::assert_refused;
use crate::common::child::{is_child, run_again_with};
use crate::support::skip;

/// Runs the calling test again with `variable` set, and there expects OpenCL to be unavailable.
async fn unavailable_with(variable: &str, value: impl AsRef<OsStr>, reason: &str) {
    if !is_child() {
        return run_again_with(variable, value);
    }
    let runtime = Runtime::new();
    assert_refused(runtime.open("opencl:0").await, ErrorKind::Unavailable, reason);
    runtime.open("cpu").await.unwrap();
}

#[tokio::test]
async fn a_missing_library_is_named() {
    unavailable_with("KERNSTREAM_OPENCL_LIBRARY", "/absent/libOpenCL.so", "/absent/libOpenCL")
        .await;
}

#[cfg(target_env = "gnu")]
#[tokio::test]
async fn a_missing_symbol_is_named() {
    unavailable_with("KERNSTREAM_OPENCL_LIBRARY", "libm.so.6", "clGetPlatformIDs").await;
}

#[tokio::test]
async fn no_platform_is_unavailable() {
    // SAFETY: the ICD loader does nothing until it is called.
    if let Err(reason) = unsafe { libloading::Library::new("libOpenCL.so.1") } {
        return skip(reason);
    }
    if std::env::var_os("OCL_ICD_FILENAMES").is_some() {
        return skip("OCL_ICD_FILENAMES names a platform");
    }
    let empty = tempfile::tempdir().unwrap();
    unavailable_with("OCL_ICD_VENDORS", empty.path(), "CL_PLATFORM_NOT_FOUND_KHR (-1001)").await;
}
