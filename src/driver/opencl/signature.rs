//! What a kernel's parameters take, as far as OpenCL reveals it.

use std::ptr::null;

use super::api::{call, query};
use super::ffi;
use super::object::KernelObject;
use crate::driver::{Param, ParamKind};
use crate::error::Result;

/// One parameter of the kernel as OpenCL counts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Unknown,
    Value(Option<usize>),
    Buffer,
    BufferMut,
    /// A `__local` pointer. It takes the launch's shared memory, not an argument.
    Local,
    /// An image, a sampler or a pipe.
    Unsupported,
}

impl Slot {
    pub fn param(self) -> Option<Param> {
        let (kind, size) = match self {
            Self::Local => return None,
            Self::Unknown | Self::Unsupported => (ParamKind::Unknown, None),
            Self::Value(size) => (ParamKind::Value, size),
            Self::Buffer => (ParamKind::Buffer, Some(8)),
            Self::BufferMut => (ParamKind::BufferMut, Some(8)),
        };
        Some(Param { kind, size, offset: None })
    }
}

/// What the module knows beyond the kernel object.
pub(super) struct Reader<'a> {
    /// The kernel comes from `KS_KERNEL`, where a pointer without `const` is a `KS_OUT`. In native
    /// source a missing `const` declares nothing.
    pub portable: bool,
    pub max_parameter_size: usize,
    /// The last resort for the size of a named type.
    pub measure: &'a dyn Fn(&str) -> Option<usize>,
}

impl Reader<'_> {
    /// Sets arguments of `kernel`, so nobody else may have it yet.
    pub fn read(&self, kernel: &KernelObject) -> Result<Vec<Slot>> {
        let (api, handle) = (kernel.api(), kernel.handle());
        // SAFETY: the kernel is alive.
        let count = unsafe { query!(api, get_kernel_info(handle, ffi::CL_KERNEL_NUM_ARGS)) };
        // A program that was built from a binary need not describe its parameters.
        let slot = |index| self.slot(kernel, index).unwrap_or_else(|_| guess(kernel, index));
        Ok((0..count.value::<u32>()?).map(slot).collect())
    }

    fn slot(&self, kernel: &KernelObject, index: u32) -> Result<Slot> {
        let (api, handle) = (kernel.api(), kernel.handle());
        // SAFETY: the kernel is alive.
        let ask = |name| unsafe { query!(api, get_kernel_arg_info(handle, index, name)) };
        let type_name = ask(ffi::CL_KERNEL_ARG_TYPE_NAME).text()?;
        let access: u32 = ask(ffi::CL_KERNEL_ARG_ACCESS_QUALIFIER).value()?;
        if access != ffi::CL_KERNEL_ARG_ACCESS_NONE
            || matches!(&*type_name, "sampler_t" | "queue_t")
        {
            return Ok(Slot::Unsupported);
        }
        let qualifiers: u64 = ask(ffi::CL_KERNEL_ARG_TYPE_QUALIFIER).value()?;
        let written = self.portable && qualifiers & ffi::CL_KERNEL_ARG_TYPE_CONST == 0;
        Ok(match ask(ffi::CL_KERNEL_ARG_ADDRESS_QUALIFIER).value::<u32>()? {
            ffi::CL_KERNEL_ARG_ADDRESS_LOCAL => Slot::Local,
            ffi::CL_KERNEL_ARG_ADDRESS_GLOBAL if written => Slot::BufferMut,
            ffi::CL_KERNEL_ARG_ADDRESS_GLOBAL | ffi::CL_KERNEL_ARG_ADDRESS_CONSTANT => Slot::Buffer,
            _ => Slot::Value(
                built_in_size(&type_name)
                    .or_else(|| self.only_accepted_size(kernel, index))
                    .or_else(|| (self.measure)(&type_name)),
            ),
        })
    }

    /// `clSetKernelArg` should refuse every size but one. PoCL takes any for a struct.
    fn only_accepted_size(&self, kernel: &KernelObject, index: u32) -> Option<usize> {
        let zeros = vec![0; self.max_parameter_size.min(4096) + 1];
        let accepts = |size: usize| accepts(kernel, index, size, Some(&zeros));
        (1..zeros.len()).find(|&size| accepts(size)).filter(|&size| !accepts(size + 1))
    }
}

/// Only a `__local` pointer takes a null value of a size that no handle has.
fn guess(kernel: &KernelObject, index: u32) -> Slot {
    if accepts(kernel, index, 128, None) { Slot::Local } else { Slot::Unknown }
}

fn accepts(kernel: &KernelObject, index: u32, size: usize, bytes: Option<&[u8]>) -> bool {
    let value = bytes.map_or(null(), |bytes| bytes[..size].as_ptr()).cast();
    // SAFETY: `value` is null or has `size` bytes, and no other thread has the kernel.
    let status =
        unsafe { call!(kernel.api(), set_kernel_arg(kernel.handle(), index, size, value)) };
    status == ffi::CL_SUCCESS
}

/// The size of one of OpenCL C's scalars or vectors, or of a `stdint.h` type.
fn built_in_size(type_name: &str) -> Option<usize> {
    let element = type_name.trim_end_matches(|c: char| c.is_ascii_digit());
    let lanes = match &type_name[element.len()..] {
        "" => 1,
        "2" => 2,
        "3" | "4" => 4,
        "8" => 8,
        "16" => 16,
        _ => return None,
    };
    let size = match element {
        "char" | "uchar" | "int8_t" | "uint8_t" => 1,
        "short" | "ushort" | "half" | "int16_t" | "uint16_t" => 2,
        "int" | "uint" | "float" | "int32_t" | "uint32_t" => 4,
        "long" | "ulong" | "double" | "int64_t" | "uint64_t" => 8,
        _ => return None,
    };
    Some(size * lanes)
}
