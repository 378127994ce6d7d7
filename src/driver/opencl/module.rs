//! Modules from source and from binaries.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::api::query;
use super::binary::{self, Saved};
use super::context::Shared;
use super::kernel::ClKernel;
use super::object::KernelObject;
use super::program::Program;
use super::signature::{Reader, Slot};
use super::{ffi, lock};
use crate::driver::portable::{self, Target};
use crate::driver::{Kernel, Module};
use crate::error::{Error, ErrorKind, Result};

pub(super) struct ClModule {
    program: Program,
    names: Vec<String>,
    /// What was compiled, prelude included; empty for a binary.
    source: String,
    /// Those that were saved with the binary, or have been read since.
    signatures: Mutex<HashMap<String, Vec<Slot>>>,
    shared: Arc<Shared>,
}

impl ClModule {
    pub fn compile(shared: &Arc<Shared>, source: &str) -> Result<Self> {
        let source = portable::prepare(source, Target::OpenCl)?;
        let program = Program::from_source(shared, &source)?;
        let names = program.kernel_names()?;
        Ok(Self { program, names, source, signatures: Mutex::default(), shared: shared.clone() })
    }

    pub fn load(shared: &Arc<Shared>, image: &[u8]) -> Result<Self> {
        let platform = &shared.device.platform;
        let (binary, signatures) = match Saved::decode(image)? {
            Some(saved) if saved.platform != platform.name => {
                let message =
                    format!("the module was saved on {}, not on {}", saved.platform, platform.name);
                return Err(Error::new(ErrorKind::InvalidModule, message));
            }
            Some(saved) => (saved.binary, saved.signatures.into_iter().collect()),
            None => {
                if platform.is_pocl() {
                    binary::check_raw_pocl(image)?;
                }
                (image, HashMap::new())
            }
        };
        let program = Program::from_binary(shared, binary)?;
        Ok(Self {
            names: program.kernel_names()?,
            program,
            source: String::new(),
            signatures: Mutex::new(signatures),
            shared: shared.clone(),
        })
    }

    fn object(&self, name: &str) -> Result<KernelObject> {
        if !self.names.iter().any(|known| known == name) {
            return Err(Error::new(ErrorKind::NotFound, format!("no kernel `{name}`")));
        }
        self.program.kernel(name).map_err(|error| error.prefixed(format_args!("kernel `{name}`")))
    }

    fn signature(&self, name: &str) -> Result<Vec<Slot>> {
        let mut signatures = lock(&self.signatures);
        if let Some(slots) = signatures.get(name) {
            return Ok(slots.clone());
        }
        let reader = Reader {
            portable: self.is_portable(name),
            max_parameter_size: self.shared.device.max_parameter_size,
            measure: &|type_name| self.measure(type_name),
        };
        let slots = reader.read(&self.object(name)?)?;
        signatures.insert(name.into(), slots.clone());
        Ok(slots)
    }

    fn is_portable(&self, kernel: &str) -> bool {
        self.source.split("KS_KERNEL").skip(1).any(|rest| {
            let arguments = rest.trim_start().strip_prefix('(').unwrap_or_default();
            arguments.split([',', ')']).next().map(str::trim) == Some(kernel)
        })
    }

    /// Asks the compiler for a `sizeof`. A required block size can be read back without a launch.
    fn measure(&self, type_name: &str) -> Option<usize> {
        if self.source.is_empty() {
            return None;
        }
        let attribute = format!("__attribute__((reqd_work_group_size(sizeof({type_name}), 1, 1)))");
        let source =
            format!("{}\n\n__kernel {attribute} void ks_measure(void) {{}}\n", self.source);
        let program = Program::from_source(&self.shared, &source).ok()?;
        let kernel = program.kernel("ks_measure").ok()?;
        let (api, handle, device) = (kernel.api(), kernel.handle(), self.shared.device.id);
        let name = ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE;
        // SAFETY: the kernel is alive, and was built for this device.
        let sides = unsafe { query!(api, get_kernel_work_group_info(handle, device, name)) };
        let [size, ..] = sides.value::<[usize; 3]>().ok()?;
        (size > 0).then_some(size)
    }
}

impl Module for ClModule {
    fn kernel_names(&self) -> Option<Vec<String>> {
        Some(self.names.clone())
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>> {
        let object = self.object(name)?;
        Ok(Arc::new(ClKernel::new(&self.shared, object, self.signature(name)?)?))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        let signatures = self.names.iter().map(|name| Ok((name.clone(), self.signature(name)?)));
        let saved = Saved {
            platform: &self.shared.device.platform.name,
            signatures: signatures.collect::<Result<_>>()?,
            binary: &self.program.binary()?,
        };
        Ok(saved.encode())
    }
}
