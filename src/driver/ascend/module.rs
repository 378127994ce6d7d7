use std::ffi::CString;
use std::io::Write;
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use super::context::Bound;
use super::error::{self, call};
use super::ffi::{self, Api, Handle};
use super::{device, image};
use crate::driver::{Kernel, Module, Param, ParamKind, Shape};
use crate::error::{Error, ErrorKind, Result};

/// The count is 16 bits wide on the device, and the library does not refuse more.
const MAX_BLOCKS: u32 = 65_535;
/// For a device that does not tell its Unified Buffer's size. Below this, the library decides.
const MAX_UNIFIED_BUFFER: u64 = 1 << 20;

struct Binary {
    context: Arc<Bound>,
    handle: Handle,
    from_file: bool,
    // The library may keep pointing into it.
    image: Vec<u8>,
}

impl Drop for Binary {
    fn drop(&mut self) {
        // SAFETY: each launch holds its kernel, and so this binary, until it has retired.
        self.context.release(|api| unsafe { call!(api.unload(self.handle)) });
    }
}

pub(super) struct AscendModule {
    binary: Arc<Binary>,
    names: Vec<String>,
}

impl AscendModule {
    pub fn load(context: Arc<Bound>, image: &[u8], path: Option<&Path>) -> Result<Self> {
        let names = image::kernel_names(image)?;
        let (api, image) = (context.enter()?, image.to_vec());
        // Only a load from a file reads the compiler's `.json`, which says what core to run on.
        let described = path.filter(|path| path.with_extension("json").is_file());
        let (handle, from_file) = match (described, api.load_data) {
            (Some(path), _) => (load_file(api, path), true),
            (None, Some(load_data)) => {
                let (data, mut handle) = (image.as_ptr().cast(), Handle::NULL);
                // SAFETY: the image outlives the binary, and null means no options.
                let done =
                    unsafe { call!(api, load_data(data, image.len(), ptr::null(), &mut handle)) };
                (done.map(|()| handle).map_err(refused), false)
            }
            (None, None) => (load_copy(api, &image), true),
        };
        Ok(Self { binary: Arc::new(Binary { context, handle: handle?, from_file, image }), names })
    }
}

fn load_file(api: &Api, path: &Path) -> Result<Handle> {
    let absolute = std::path::absolute(path).ok();
    let name = absolute.and_then(|path| CString::new(path.as_os_str().as_encoded_bytes()).ok());
    let name = name.ok_or_else(|| {
        Error::invalid_argument(format!("{} has no absolute path", path.display()))
    })?;
    let mut handle = Handle::NULL;
    // SAFETY: the name is a C string, and null means no options.
    unsafe { call!(api.load_file(name.as_ptr(), ptr::null_mut(), &mut handle)) }
        .map_err(refused)?;
    Ok(handle)
}

/// For a release that loads only files. The directory is private, so that nobody can plant a
/// `.json` beside the copy.
fn load_copy(api: &Api, image: &[u8]) -> Result<Handle> {
    let write = || {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("module.o");
        std::fs::File::create_new(&path)?.write_all(image)?;
        Ok((directory, path))
    };
    let (_directory, path) = write().map_err(|error: std::io::Error| {
        let message = format!("this CANN release needs a temporary file for a module: {error}");
        Error::new(ErrorKind::Unavailable, message)
    })?;
    load_file(api, &path)
}

fn refused(error: Error) -> Error {
    match error.kind() {
        ErrorKind::OutOfMemory | ErrorKind::DeviceLost => error,
        _ => error::with_kind(ErrorKind::InvalidModule, error),
    }
}

impl Module for AscendModule {
    fn kernel_names(&self) -> Option<Vec<String>> {
        Some(self.names.clone())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>> {
        let known = self.names.iter().any(|known| known == name);
        let symbol = CString::new(name).ok().filter(|_| known).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the module has no kernel `{name}`"))
        })?;
        let (api, mut handle) = (self.binary.context.enter()?, Handle::NULL);
        // SAFETY: the binary is loaded, and the name is a C string.
        unsafe { call!(api.get_function(self.binary.handle, symbol.as_ptr(), &mut handle)) }
            .map_err(refused)?;
        let params = params(api, handle);
        let index = self.binary.context.device as u32;
        let max_shared = device::attribute(api, index, ffi::ACL_DEV_ATTR_UBUF_PER_VECTOR_CORE)
            .unwrap_or(MAX_UNIFIED_BUFFER);
        Ok(Arc::new(AscendKernel { binary: self.binary.clone(), handle, params, max_shared }))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        Ok(self.binary.image.clone())
    }
}

fn params(api: &Api, function: Handle) -> Option<Vec<Param>> {
    let ((param_count, param_info), mut count) = (api.param_count.zip(api.param_info)?, 0);
    // SAFETY: the function is loaded, and `count` is valid for the write.
    unsafe { call!(api, param_count(function, &mut count)) }.ok()?;
    let param = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: as above.
        unsafe { call!(api, param_info(function, index, &mut offset, &mut size)) }.ok()?;
        Some(Param { kind: ParamKind::Unknown, size: Some(size), offset: Some(offset) })
    };
    // A binary that does not describe its parameters also counts none.
    (0..count).map(param).collect::<Option<Vec<_>>>().filter(|params| !params.is_empty())
}

pub(super) struct AscendKernel {
    binary: Arc<Binary>,
    pub handle: Handle,
    params: Option<Vec<Param>>,
    max_shared: u64,
}

impl AscendKernel {
    pub fn is_from_file(&self) -> bool {
        self.binary.from_file
    }
}

impl Kernel for AscendKernel {
    fn params(&self) -> Option<&[Param]> {
        self.params.as_deref()
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let (shared, max_shared) = (u64::from(shape.shared_memory), self.max_shared);
        let problem = match (shape.blocks, shape.threads_per_block()) {
            _ if shared > max_shared => {
                format!("at most {max_shared} bytes of shared memory, not {shared}")
            }
            ([..=MAX_BLOCKS, 1, 1], 1) => return Ok(()),
            ([blocks, 1, 1], 1) => format!("at most {MAX_BLOCKS} blocks, not {blocks}"),
            (grid, 1) => format!("a grid of one dimension, not {grid:?}"),
            (_, threads) => format!("one thread in each block, not {threads}"),
        };
        Err(Error::invalid_argument(format!("an Ascend launch has {problem}")))
    }
}
