//! Loaded modules and their kernels.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::ptr::null_mut;
use std::sync::Arc;

use super::arguments::{self, Pointers};
use super::context::Context;
use super::ffi::{FUNCTION_MAX_THREADS, FUNCTION_STATIC_SHARED, NOT_FOUND};
use super::{Handle, Kernels, Status, output};
use crate::driver::{self, ArgBuffer, Param, Shape};
use crate::error::{Error, ErrorKind, Result};

const LOG_BYTES: usize = 8192;

struct Loaded {
    context: Arc<Context>,
    handle: Handle,
    /// HIP goes on reading the image after the load. This copy is aligned, and ends in a NUL.
    image: Vec<u64>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: kernels hold their module, and tasks their kernel, so nothing uses it.
        self.context.release(|api| unsafe { (api.module_unload)(self.handle) });
    }
}

pub(super) struct Module {
    loaded: Arc<Loaded>,
    image_len: usize,
    kernels: Option<Kernels>,
}

impl Module {
    pub fn load(context: &Arc<Context>, bytes: &[u8]) -> Result<Self> {
        let vendor = &context.driver.vendor;
        let kernels = vendor.inspect(bytes)?;
        let mut image = vec![0u64; bytes.len() / size_of::<u64>() + 1];
        bytemuck::cast_slice_mut(&mut image)[..bytes.len()].copy_from_slice(bytes);
        let mut log = vec![0; LOG_BYTES + 1];
        let (mut options, mut values) = vendor.log_options(&mut log[..LOG_BYTES]);
        let loaded = context.call(ErrorKind::InvalidModule, "loading the module", |api| {
            let (count, image) = (options.len() as c_uint, image.as_ptr().cast());
            // SAFETY: `inspect` found the image whole, and each option has its value.
            output(|module| unsafe {
                (api.module_load)(module, image, count, options.as_mut_ptr(), values.as_mut_ptr())
            })
        });
        let handle = loaded.map_err(|error| with_log(error, &log))?;
        let loaded = Arc::new(Loaded { context: context.clone(), handle, image });
        Ok(Self { loaded, image_len: bytes.len(), kernels })
    }
}

fn with_log(error: Error, log: &[u8]) -> Error {
    let log = CStr::from_bytes_until_nul(log).unwrap_or_default().to_string_lossy();
    match error.vendor_code() {
        Some(code) if !log.trim().is_empty() => {
            let message = format!("{}:\n{}", error.message(), log.trim());
            Error::new(error.kind(), message).with_vendor_code(code)
        }
        _ => error,
    }
}

impl driver::Module for Module {
    fn kernel_names(&self) -> Option<Vec<String>> {
        Some(self.kernels.as_ref()?.keys().cloned().collect())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn driver::Kernel>> {
        let context = &self.loaded.context;
        let missing = || {
            let hint = "C++ changes a name unless it is `extern \"C\"`";
            Error::new(ErrorKind::NotFound, format!("the module has no kernel `{name}` ({hint})"))
        };
        let c_name = CString::new(name).ok().filter(|_| !name.is_empty()).ok_or_else(missing)?;
        // SAFETY: the module is loaded, and each call writes one value.
        let found = context.bound(|api| unsafe {
            let function =
                output(|f| (api.module_function)(f, self.loaded.handle, c_name.as_ptr()))?;
            let attribute = |id| {
                output(|value| (api.function_attribute)(value, id, function))
                    .map(c_int::cast_unsigned)
            };
            let (threads, shared) =
                (attribute(FUNCTION_MAX_THREADS)?, attribute(FUNCTION_STATIC_SHARED)?);
            Ok((function, threads, shared, context.driver.vendor.params(function)))
        });
        let (function, max_threads, static_shared, params) =
            found.map_err(|status| match status {
                Status(NOT_FOUND) => missing().with_vendor_code(NOT_FOUND.into()),
                _ => context.driver.error(status, ErrorKind::InvalidModule, "loading the kernel"),
            })?;
        let params = params.or_else(|| self.kernels.as_ref()?.get(name)?.clone());
        let module = self.loaded.clone();
        Ok(Arc::new(Kernel { module, function, params, max_threads, static_shared }))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self.loaded.image)[..self.image_len].to_vec())
    }
}

pub(super) struct Kernel {
    module: Arc<Loaded>,
    function: Handle,
    params: Option<Vec<Param>>,
    /// Less than the device's, if the kernel needs many registers or declares a bound.
    max_threads: u32,
    static_shared: u32,
}

impl Kernel {
    /// # Safety
    /// `stream` is a live stream of the kernel's context, and the launch is the user's promise.
    pub unsafe fn launch_list(
        &self,
        stream: Handle,
        shape: &Shape,
        list: &ArgBuffer,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        arguments::with_list(list, |list| unsafe { self.launch(stream, shape, list, null_mut()) })?
    }

    /// # Safety
    /// As for `launch_list`.
    pub unsafe fn launch_packed(&self, stream: Handle, shape: &Shape, bytes: &[u8]) -> Result<()> {
        // A C struct may end in padding, which CUDA would take for too many arguments.
        let needed = self.packed_size().unwrap_or(bytes.len());
        let packed = bytes.get(..needed).ok_or_else(|| {
            let given = bytes.len();
            Error::invalid_argument(format!("the kernel takes {needed} packed bytes, not {given}"))
        })?;
        let end = self.module.context.driver.traits.extra_end;
        // SAFETY: the caller's promise.
        unsafe {
            if packed.is_empty() {
                return self.launch_list(stream, shape, &ArgBuffer::default());
            }
            arguments::with_packed(packed, end, |extra| {
                self.launch(stream, shape, null_mut(), extra)
            })?
        }
    }

    fn packed_size(&self) -> Option<usize> {
        let mut params = self.params.as_ref()?.iter();
        params.try_fold(0, |end, param| Some(param.offset?.checked_add(param.size?)?.max(end)))
    }

    fn max_dynamic_shared(&self) -> u32 {
        self.module.context.limits.shared_memory_on_request.saturating_sub(self.static_shared)
    }

    /// # Safety
    /// As for `launch_list`, and one of `list` and `extra` comes from `arguments`.
    unsafe fn launch(
        &self,
        stream: Handle,
        shape: &Shape,
        list: Pointers,
        extra: Pointers,
    ) -> Result<()> {
        let context = &self.module.context;
        let Shape { blocks: [x, y, z], threads: [tx, ty, tz], shared_memory, .. } = *shape;
        // SAFETY: the caller's promise, and the module is loaded.
        context.call(ErrorKind::TaskFailed, "the launch", |api| unsafe {
            if shared_memory > context.limits.shared_memory.saturating_sub(self.static_shared) {
                context
                    .driver
                    .vendor
                    .allow_shared_memory(self.function, self.max_dynamic_shared())?;
            }
            (api.launch)(self.function, x, y, z, tx, ty, tz, shared_memory, stream, list, extra)
                .ok()
        })
    }
}

impl driver::Kernel for Kernel {
    fn params(&self) -> Option<&[Param]> {
        self.params.as_deref()
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let context = &self.module.context;
        let at_most = |asked: u64, limit: u64, what: &str, axis: &str| {
            if asked <= limit {
                return Ok(());
            }
            let message = format!("{asked} {what}{axis}, and this kernel can have at most {limit}");
            Err(Error::invalid_argument(message))
        };
        at_most(shape.threads_per_block(), self.max_threads.into(), "threads per block", "")?;
        let (shared, max_shared) = (shape.shared_memory.into(), self.max_dynamic_shared().into());
        at_most(shared, max_shared, "bytes of shared memory", "")?;
        for (i, axis) in [" along x", " along y", " along z"].into_iter().enumerate() {
            let (blocks, threads) = (u64::from(shape.blocks[i]), u64::from(shape.threads[i]));
            at_most(threads, context.limits.block_extent[i].into(), "threads per block", axis)?;
            at_most(blocks, context.limits.grid_extent[i].into(), "blocks", axis)?;
            at_most(blocks * threads, context.driver.traits.max_threads_per_axis, "threads", axis)?;
        }
        Ok(())
    }
}
