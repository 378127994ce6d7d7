//! Sets a kernel's arguments.
//!
//! OpenCL passes whole buffer objects, never pointers. So a view goes as its buffer if it starts
//! there, as a sub-buffer if it is aligned for one, and otherwise through a temporary that is
//! copied in and back in stream order. So does pinned memory, which stays mapped.

use std::ffi::c_void;
use std::ptr::{self, null, null_mut};

use super::api::call;
use super::commands::{Commands, Position};
use super::context::Shared;
use super::error::check;
use super::ffi::Handle;
use super::memory::{ClMemory, create_copy};
use super::object::{BufferObject, EventObject, KernelObject};
use super::scratch::Scratch;
use super::signature::Slot;
use crate::driver::{Arg, ArgBuffer, Memory, Region};
use crate::error::{Error, Result};

/// A range that the kernel sees through a temporary.
pub(super) struct Staged<'a> {
    memory: &'a ClMemory,
    offset: usize,
    len: usize,
    /// How much of it, from the start, the kernel may write.
    written_len: usize,
    temporary: Position,
}

/// One launch's arguments. It lives until the launch is enqueued.
pub(super) struct Binder<'a> {
    shared: &'a Shared,
    scratch: &'a mut Scratch,
    args: &'a ArgBuffer,
    staged: Vec<Staged<'a>>,
    /// Setting an argument does not retain its buffer; enqueueing the launch does.
    created: Vec<BufferObject>,
}

impl<'a> Binder<'a> {
    pub fn new(shared: &'a Shared, scratch: &'a mut Scratch, args: &'a ArgBuffer) -> Self {
        Self { shared, scratch, args, staged: Vec::new(), created: Vec::new() }
    }

    pub fn staged(&self) -> &[Staged<'a>] {
        &self.staged
    }

    /// Enqueues nothing, so that a refusal leaves the queue as it was.
    pub fn bind(&mut self, kernel: &KernelObject, slots: &[Slot], local_bytes: u32) -> Result<()> {
        let mut args = self.args.iter().enumerate();
        for (position, slot) in (0..).zip(slots) {
            let set = |size, value: *const c_void| {
                // SAFETY: `value` is null or has `size` bytes, and the caller has the kernel's lock.
                let status = unsafe {
                    call!(kernel.api(), set_kernel_arg(kernel.handle(), position, size, value))
                };
                check(status, "clSetKernelArg")
                    .map_err(|error| error.prefixed(format_args!("parameter {position}")))
            };
            if *slot == Slot::Local {
                set(local_bytes as usize, null())?;
                continue;
            }
            let (index, arg) =
                args.next().ok_or_else(|| Error::invalid_argument("too few arguments"))?;
            let buffer = match arg {
                Arg::Value(bytes) => {
                    set(bytes.len(), bytes.as_ptr().cast())?;
                    continue;
                }
                Arg::Inline(bytes) => self.keep(create_copy(&self.shared.context, bytes)?),
                Arg::Buffer(view) => self.buffer_for(index, view)?,
            };
            set(size_of::<Handle>(), (&raw const buffer).cast())?;
        }
        Ok(())
    }

    fn keep(&mut self, buffer: BufferObject) -> Handle {
        let handle = buffer.handle();
        self.created.push(buffer);
        handle
    }

    /// The arguments that are views of the same allocation as `view`, itself included.
    fn siblings(&self, view: Region<'a>) -> impl Iterator<Item = (usize, Region<'a>)> + use<'a> {
        self.args.iter().enumerate().filter_map(move |(index, arg)| match arg {
            Arg::Buffer(other) if other.len > 0 && ptr::addr_eq(other.memory, view.memory) => {
                Some((index, other))
            }
            _ => None,
        })
    }

    fn buffer_for(&mut self, index: usize, view: Region<'a>) -> Result<Handle> {
        if view.len == 0 {
            return Ok(null_mut());
        }
        let memory = ClMemory::of(view)?;
        let aligned = view.offset.is_multiple_of(self.shared.device.sub_buffer_alignment);
        if memory.is_pinned() || !aligned {
            return self.stage(index, memory, view);
        }
        // Using a buffer together with one of its own sub-buffers is undefined.
        if view.offset == 0 && self.siblings(view).all(|(_, other)| other.offset == 0) {
            return Ok(memory.at(0).buffer);
        }
        Ok(self.keep(memory.sub_buffer(view.offset, view.len)?))
    }

    /// Views that start at the same byte share a temporary, so a kernel can work in place.
    fn stage(&mut self, index: usize, memory: &'a ClMemory, view: Region<'a>) -> Result<Handle> {
        let mut len = 0;
        let mut written_len = 0;
        for (other_index, other) in self.siblings(view) {
            let written = self.args.is_written(other_index);
            if other.offset == view.offset {
                len = len.max(other.len);
                written_len = written_len.max(if written { other.len } else { 0 });
            } else if overlap(view, other) && (written || self.args.is_written(index)) {
                return Err(Error::unsupported(format!(
                    "arguments {index} and {other_index} overlap and one is written; OpenCL allows \
                     that only for device memory at multiples of {} bytes",
                    self.shared.device.sub_buffer_alignment
                )));
            }
        }
        let same = |it: &&Staged| ptr::eq(it.memory, memory) && it.offset == view.offset;
        if let Some(staged) = self.staged.iter().find(same) {
            return Ok(staged.temporary.buffer);
        }
        let buffer = self.scratch.get(self.shared, self.staged.len(), len)?.handle();
        let temporary = Position { buffer, offset: 0 };
        self.staged.push(Staged { memory, offset: view.offset, len, written_len, temporary });
        Ok(buffer)
    }
}

fn overlap(a: Region<'_>, b: Region<'_>) -> bool {
    a.offset < b.offset + b.len && b.offset < a.offset + a.len
}

impl Staged<'_> {
    /// Outputs are copied in too: what the kernel does not write must come back unchanged.
    ///
    /// # Safety
    /// The view stays valid, and nothing else writes it, until the command has run.
    pub unsafe fn copy_in(&self, commands: &Commands) -> Result<EventObject> {
        let Self { memory, offset, len, temporary, .. } = *self;
        // SAFETY: the caller's promise; the temporary has at least `len` bytes.
        unsafe {
            match memory.host_pointer() {
                Some(host) => commands.write(host.as_ptr().add(offset), temporary, len),
                None => commands.copy(memory.at(offset), temporary, len),
            }
        }
    }

    /// Leaves alone what was only lent for reading, since other streams may be reading it too.
    ///
    /// # Safety
    /// As for `copy_in`, and nothing else reads the written part.
    pub unsafe fn copy_back(&self, commands: &Commands) -> Option<Result<EventObject>> {
        let Self { memory, offset, written_len: len, temporary, .. } = *self;
        // SAFETY: as in `copy_in`.
        (len > 0).then(|| unsafe {
            match memory.host_pointer() {
                Some(host) => commands.read(temporary, host.as_ptr().add(offset), len),
                None => commands.copy(temporary, memory.at(offset), len),
            }
        })
    }
}
