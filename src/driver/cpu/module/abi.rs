//! The types of include/kernstream_module.h.

use std::ffi::c_void;

pub(super) const VERSION: u32 = 1;

pub(super) const PARAM_VALUE: u32 = 1;
pub(super) const PARAM_BUFFER: u32 = 2;
pub(super) const PARAM_BUFFER_MUT: u32 = 3;

#[repr(C)]
pub(super) struct RawParam {
    pub kind: u32,
    pub size: u32,
    pub offset: u32,
}

#[repr(C)]
pub(super) struct RawBlock {
    pub index: [u32; 3],
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_size: u32,
    pub shared: *mut c_void,
    pub is_cancelled: unsafe extern "C" fn(*const RawBlock) -> i32,
    pub runtime: *const c_void,
}

pub(super) type Run = unsafe extern "C" fn(*const RawBlock, *const c_void) -> i32;

#[repr(C)]
pub(super) struct RawKernel {
    pub run: Option<Run>,
    pub params: *const RawParam,
    pub param_count: u32,
}

/// The symbol under which a module exports the kernel `name`.
pub(super) fn symbol(name: &str) -> String {
    format!("kernstream_v{VERSION}_kernel_{name}")
}

/// The ABI version and the kernel that a symbol stands for, if it stands for one.
pub(super) fn parse_symbol(symbol: &str) -> Option<(u32, &str)> {
    let (version, name) = symbol.strip_prefix("kernstream_v")?.split_once("_kernel_")?;
    Some((version.parse().ok()?, name))
}
