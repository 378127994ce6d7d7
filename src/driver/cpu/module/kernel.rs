//! A module's kernel: its description, and the call of one block.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::{ptr, slice};

use libloading::Library;

use super::abi::{self, RawBlock, RawKernel, RawParam, Run};
use super::invalid;
use super::pack::Layout;
use crate::driver::{Args, Block, Kernel, Param, ParamKind, Shape};
use crate::error::{Error, Result};

const MAX_THREADS_PER_BLOCK: u64 = 1024 * 1024;
const MAX_SHARED_MEMORY: u32 = 1024 * 1024;
const MAX_PARAMS: u32 = 1024;
const MAX_ARGUMENT_BYTES: usize = 1024 * 1024;

#[repr(align(64))]
struct CacheLine(#[allow(dead_code, reason = "kernels use it")] MaybeUninit<[u8; 64]>);

thread_local! {
    /// A worker runs one block at a time, so this is the block's shared memory.
    static SHARED: RefCell<Vec<CacheLine>> = const { RefCell::new(Vec::new()) };
}

pub(in crate::driver::cpu) struct CpuKernel {
    run: Run,
    params: Vec<Param>,
    layout: Layout,
    _code: Arc<Library>,
}

impl CpuKernel {
    /// # Safety
    /// What `library` exports for `name` is a `ks_kernel`.
    pub(super) unsafe fn find(library: &Arc<Library>, name: &str) -> Result<Self> {
        // SAFETY: the caller's promise.
        let raw = unsafe { library.get::<*const RawKernel>(abi::symbol(name).as_bytes()) }
            .map_err(|reason| invalid(reason.to_string()))?;
        // SAFETY: as above.
        let raw = unsafe { raw.read_unaligned() };
        let run = raw.run.ok_or_else(|| invalid("its `run` is null"))?;
        let raw_params = match raw.param_count {
            0 => &[],
            _ if raw.params.is_null() => return Err(invalid("its `params` is null")),
            // SAFETY: a `ks_kernel` points at this many parameters.
            count @ ..=MAX_PARAMS => unsafe { slice::from_raw_parts(raw.params, count as usize) },
            count => return Err(invalid(format!("{count} parameters; the limit is {MAX_PARAMS}"))),
        };

        let mut params = Vec::new();
        let mut layout = Layout::default();
        for (index, raw) in raw_params.iter().enumerate() {
            let (offset, size) = (raw.offset as usize, raw.size as usize);
            let kind = check_param(raw, layout.size())
                .map_err(|error| error.prefixed(format_args!("parameter {index}")))?;
            params.push(Param { kind, size: Some(size), offset: Some(offset) });
            layout.push(offset..offset + size);
        }
        Ok(Self { run, params, layout, _code: library.clone() })
    }

    /// The arguments as `run_block` takes them. Call it in stream order, since it may read
    /// `Args::Device`. The pointer is good while `scratch` is untouched and the arguments'
    /// memory lives.
    pub fn pack(&self, args: Args<'_>, scratch: &mut Vec<u128>) -> Result<*const u8> {
        self.layout.pack(args, scratch)
    }

    /// # Safety
    /// `shape` has passed `check_shape`, `packed` is still good from this kernel's `pack`, and
    /// the kernel is sound with those arguments.
    pub unsafe fn run_block(&self, shape: &Shape, block: &Block<'_>, packed: *const u8) {
        let raw = RawBlock {
            index: place_in_grid(block.index(), shape.blocks),
            blocks: shape.blocks,
            threads: shape.threads,
            shared_size: shape.shared_memory,
            shared: shared_memory(shape.shared_memory as usize).cast(),
            is_cancelled,
            runtime: ptr::from_ref(block).cast(),
        };
        // SAFETY: the caller's promise, and `_code` keeps the function mapped.
        let status = unsafe { (self.run)(&raw, packed.cast()) };
        if status != 0 {
            block.fail(format_args!("the kernel returned status {status}"));
        }
    }
}

impl Kernel for CpuKernel {
    fn params(&self) -> Option<&[Param]> {
        Some(&self.params)
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let within = |amount: u64, what: &str, limit: u64| {
            if amount <= limit {
                return Ok(());
            }
            Err(Error::invalid_argument(format!("{amount} {what}; the limit is {limit}")))
        };
        within(shape.threads_per_block(), "threads in a block", MAX_THREADS_PER_BLOCK)?;
        within(shape.shared_memory.into(), "bytes of shared memory", MAX_SHARED_MEMORY.into())?;
        shape.blocks.into_iter().zip(shape.threads).try_for_each(|(blocks, threads)| {
            let side = u64::from(blocks) * u64::from(threads);
            within(side, "threads along one side of the grid", u32::MAX.into())
        })
    }
}

/// `earlier_end` is where the parameter before it ends.
fn check_param(raw: &RawParam, earlier_end: usize) -> Result<ParamKind> {
    let kind = match raw.kind {
        abi::PARAM_VALUE => ParamKind::Value,
        abi::PARAM_BUFFER => ParamKind::Buffer,
        abi::PARAM_BUFFER_MUT => ParamKind::BufferMut,
        other => return Err(invalid(format!("unknown kind {other}"))),
    };
    let (offset, size) = (raw.offset as usize, raw.size as usize);
    if kind != ParamKind::Value && size != size_of::<usize>() {
        Err(invalid(format!("a pointer of {size} bytes")))
    } else if offset < earlier_end {
        Err(invalid("it starts before the end of the one before it"))
    } else if offset.saturating_add(size) > MAX_ARGUMENT_BYTES {
        Err(invalid(format!("it ends past the limit of {MAX_ARGUMENT_BYTES} bytes")))
    } else {
        Ok(kind)
    }
}

#[inline]
fn place_in_grid(index: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    // Spares a one-dimensional grid the divisions.
    if index < width {
        return [index, 0, 0];
    }
    let row = index / width;
    [index % width, row % height, row / height]
}

#[inline]
fn shared_memory(bytes: usize) -> *mut CacheLine {
    if bytes == 0 {
        return ptr::null_mut();
    }
    SHARED.with_borrow_mut(|lines| {
        lines.reserve_exact(bytes.div_ceil(size_of::<CacheLine>()));
        lines.as_mut_ptr()
    })
}

/// # Safety
/// `raw` is the block that `run_block` passed to a kernel that has not returned.
unsafe extern "C" fn is_cancelled(raw: *const RawBlock) -> i32 {
    // SAFETY: `run_block` put a `&Block` there.
    unsafe { &*(*raw).runtime.cast::<Block<'_>>() }.is_cancelled().into()
}
