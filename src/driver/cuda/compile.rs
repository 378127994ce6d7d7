//! Source to a cubin, or else to PTX, with NVRTC.

use std::ffi::c_int;

use super::COLUMN;
use super::ffi::CubinApi;
use crate::driver::gpu::{Compiler, Output, output};
use crate::driver::library::Library;
use crate::driver::portable::{self, Target};
use crate::error::{Error, ErrorKind, Result};

/// Each major release, with its file on Linux and on Windows.
const RELEASES: [(c_int, &str, &str); 3] = [
    (13, "libnvrtc.so.13", "nvrtc64_130_0.dll"),
    (12, "libnvrtc.so.12", "nvrtc64_120_0.dll"),
    (11, "libnvrtc.so.11.2", "nvrtc64_112_0.dll"),
];

/// The newest NVRTC whose output a driver of this major version can load.
pub(super) fn library(driver_major: c_int) -> Result<Library> {
    let releases = RELEASES.iter().filter(|(major, ..)| *major <= driver_major);
    let mut names: Vec<_> =
        releases.map(|&(_, linux, windows)| if cfg!(windows) { windows } else { linux }).collect();
    if cfg!(unix) {
        names.extend(["libnvrtc.so", "/usr/local/cuda/lib64/libnvrtc.so"]);
    }
    Compiler::find("NVRTC", "KERNSTREAM_NVRTC_LIBRARY", &names)
}

/// A cubin comes first because a driver refuses PTX from any newer NVRTC, even a minor release.
/// For a device that this NVRTC does not know, the driver finishes PTX for an older one.
pub(super) fn build(library: &Library, capability: c_int, source: &str) -> Result<Vec<u8>> {
    let compiler = Compiler::load_column(library, COLUMN)?;
    let ptx = |capability| (format!("compute_{capability}"), compiler.default_output());
    let (architecture, wanted) = match CubinApi::load(library) {
        Ok(api) => match architectures(&api).into_iter().filter(|&known| known <= capability).max()
        {
            Some(known) if known == capability => {
                (format!("sm_{known}"), Output { size: api.cubin_size, bytes: api.cubin })
            }
            Some(older) => ptx(older),
            None => {
                let message = format!("this NVRTC is too new to compile for sm_{capability}");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        },
        Err(_) => ptx(capability),
    };
    let options = [format!("--gpu-architecture={architecture}")];
    compiler.build(&portable::prepare(source, Target::Cuda)?, &options, wanted)
}

fn architectures(api: &CubinApi) -> Vec<c_int> {
    // SAFETY: the first call writes one integer, and the second that many.
    unsafe {
        let count = output(|count| (api.architecture_count)(count)).unwrap_or(0);
        let mut list = vec![0; count.try_into().unwrap_or(0)];
        if list.is_empty() || (api.architectures)(list.as_mut_ptr()).ok().is_err() {
            return Vec::new();
        }
        list
    }
}
