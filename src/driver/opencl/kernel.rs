//! A kernel and the shapes that it can be launched with.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};

use super::api::query;
use super::context::Shared;
use super::object::KernelObject;
use super::signature::Slot;
use super::{ffi, lock};
use crate::driver::{Kernel, Param, Shape};
use crate::error::{Error, Result};

pub(super) struct ClKernel {
    /// Arguments are state of the object, from their setting until the launch is enqueued.
    object: Mutex<KernelObject>,
    slots: Vec<Slot>,
    params: Vec<Param>,
    max_threads: usize,
    /// From `reqd_work_group_size`, or zeros.
    required_threads: [usize; 3],
    static_local_memory: u64,
    shared: Arc<Shared>,
}

impl ClKernel {
    /// No argument of `object` has been set, so that its local memory is the kernel's own.
    pub fn new(shared: &Arc<Shared>, object: KernelObject, slots: Vec<Slot>) -> Result<Self> {
        if let Some(position) = slots.iter().position(|slot| *slot == Slot::Unsupported) {
            return Err(Error::unsupported(format!(
                "parameter {position} is an image, a sampler or a pipe; only buffers and values \
                 can be passed"
            )));
        }
        let (api, kernel, device) = (object.api(), object.handle(), shared.device.id);
        // SAFETY: the kernel is alive, and was built for this device.
        let ask = |name| unsafe { query!(api, get_kernel_work_group_info(kernel, device, name)) };
        Ok(Self {
            max_threads: ask(ffi::CL_KERNEL_WORK_GROUP_SIZE).value()?,
            required_threads: ask(ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE).value()?,
            static_local_memory: ask(ffi::CL_KERNEL_LOCAL_MEM_SIZE).value()?,
            params: slots.iter().filter_map(|slot| slot.param()).collect(),
            slots,
            object: Mutex::new(object),
            shared: shared.clone(),
        })
    }

    #[inline]
    pub fn of(kernel: &dyn Kernel) -> Result<&Self> {
        (kernel as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| Error::invalid_argument("the kernel is not an OpenCL device's"))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, KernelObject> {
        lock(&self.object)
    }

    #[inline]
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    fn objection(&self, shape: &Shape) -> Option<String> {
        let device = &self.shared.device;
        let (threads, required) = (shape.threads.map(|side| side as usize), self.required_threads);
        if required != [0; 3] && threads != required {
            return Some(format!("the kernel needs {required:?} threads a block, not {threads:?}"));
        }
        let (count, limit) = (shape.threads_per_block(), self.max_threads);
        if count > limit as u64 {
            return Some(format!("{count} threads a block: this kernel can have at most {limit}"));
        }
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            let (side, limit) = (threads[axis], device.max_threads[axis]);
            if side > limit {
                return Some(format!("{side} threads along {name}: a block has at most {limit}"));
            }
            let (side, limit) = (u64::from(shape.blocks[axis]) * side as u64, device.max_grid_side);
            if side > limit {
                return Some(format!("{side} threads along {name}: a grid has at most {limit}"));
            }
        }
        let pointers = (self.slots.len() - self.params.len()) as u64;
        if pointers > 0 && shape.shared_memory == 0 {
            return Some("the kernel has a __local parameter: set `shared_memory`".into());
        }
        let bytes = self.static_local_memory + pointers.max(1) * u64::from(shape.shared_memory);
        let limit = device.local_memory;
        (bytes > limit).then(|| format!("{bytes} bytes of shared memory: the device has {limit}"))
    }
}

impl Kernel for ClKernel {
    fn params(&self) -> Option<&[Param]> {
        Some(&self.params)
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        self.objection(shape).map_or(Ok(()), |message| Err(Error::invalid_argument(message)))
    }
}
