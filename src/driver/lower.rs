//! Turns a task's command into the operations that a vendor's stream has.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;

use super::staging::Stage;
use super::{
    Abilities, Arg, ArgBuffer, Args, Command, End, Launch, NativeStream, Op, Region, StagingPool,
};
use crate::error::{Error, Result};

/// A stream takes no more tasks while this much of its data sits in staging memory.
const STAGED_PER_STREAM: usize = 64 << 20;

struct Staged {
    ticket: u64,
    stage: Stage,
    /// Where a download goes once it has arrived.
    destination: Option<(*mut u8, usize)>,
}

// SAFETY: the destination belongs to the task, whichever thread finishes it.
unsafe impl Send for Staged {}

pub(super) struct Lowering {
    abilities: Abilities,
    pool: Arc<StagingPool>,
    staged: VecDeque<Staged>,
    staged_bytes: usize,
    /// The ticket of each copy that a fill in flight is made of.
    doublings: VecDeque<u64>,
}

impl Lowering {
    pub fn new(abilities: Abilities, pool: Arc<StagingPool>) -> Self {
        Self {
            abilities,
            pool,
            staged: VecDeque::new(),
            staged_bytes: 0,
            doublings: VecDeque::new(),
        }
    }

    /// Whether another task can join the `tasks` that are in flight.
    pub fn has_room(&self, tasks: usize) -> bool {
        tasks + self.doublings.len() < self.abilities.max_in_flight
            && self.staged_bytes < STAGED_PER_STREAM
    }

    /// # Safety
    /// As for `Queue::issue`, with `finish` or `leak` in the place of `poll`.
    pub unsafe fn enqueue(
        &mut self,
        stream: &mut dyn NativeStream,
        ticket: u64,
        command: Command<'_>,
    ) -> Result<()> {
        // SAFETY: each operation names the command's memory, or a stage kept until `finish`.
        let mut send = |op: Op<'_>| unsafe { stream.enqueue(ticket, op) };
        match command {
            Command::Nothing => Ok(()),
            Command::Refused(error) => Err(error),
            Command::Copy { from, to, len } => {
                // SAFETY: the caller's promise.
                send(unsafe { self.copy(ticket, from, to, len) }?)
            }
            Command::Fill { to: End::Device(to), pattern, .. } => {
                self.fill(ticket, to, pattern, &mut send)
            }
            Command::Launch(launch) => self.launch(ticket, launch, &mut send),
            Command::Native(call) => send(Op::Native(call)),
            Command::Fill { .. } | Command::Closure { .. } => Err(host_only()),
        }
    }

    /// # Safety
    /// A pageable source is valid for `len` bytes, and nothing writes it.
    unsafe fn copy<'a>(
        &mut self,
        ticket: u64,
        from: End<'a>,
        to: End<'a>,
        len: usize,
    ) -> Result<Op<'a>> {
        let staging = self.abilities.needs_staging;
        Ok(match (from, to) {
            (End::Pageable(from), End::Device(to)) if staging => {
                // SAFETY: the caller's promise.
                let bytes = unsafe { std::slice::from_raw_parts(from, len) };
                Op::Upload { from: self.stage_in(ticket, bytes)?.pointer(), to }
            }
            (End::Device(from), End::Pageable(to)) if staging => {
                Op::Download { from, to: self.stage(ticket, len, Some((to, len)))?.pointer() }
            }
            _ => Op::copy(from, to).ok_or_else(host_only)?,
        })
    }

    fn fill(
        &mut self,
        ticket: u64,
        to: Region<'_>,
        pattern: &[u8],
        send: &mut dyn FnMut(Op<'_>) -> Result<()>,
    ) -> Result<()> {
        let repeats = |size: &&usize| {
            pattern.len().is_multiple_of(**size)
                && to.offset.is_multiple_of(**size)
                && pattern[**size..] == pattern[..pattern.len() - **size]
        };
        if let Some(&size) = self.abilities.fill_sizes.iter().filter(repeats).max() {
            return send(Op::Fill { to, pattern: &pattern[..size] });
        }
        let mut filled = pattern.len();
        let first = End::Pageable(pattern.as_ptr().cast_mut());
        // SAFETY: the pattern belongs to the task, and is as long as the part.
        send(unsafe { self.copy(ticket, first, End::Device(to.part(0, filled)), filled) }?)?;
        while filled < to.len {
            let len = filled.min(to.len - filled);
            send(Op::Copy { from: to.part(0, len), to: to.part(filled, len) })?;
            self.doublings.push_back(ticket);
            filled += len;
        }
        Ok(())
    }

    fn launch(
        &mut self,
        ticket: u64,
        launch: Launch<'_>,
        send: &mut dyn FnMut(Op<'_>) -> Result<()>,
    ) -> Result<()> {
        let has_inline = |list: &ArgBuffer| list.iter().any(|arg| matches!(arg, Arg::Inline(_)));
        let list = match launch.args {
            Args::List(list) if self.abilities.stages_inline_args && has_inline(list) => list,
            _ => return send(Op::Launch(launch)),
        };
        let mut staged = ArgBuffer::default();
        for (index, arg) in list.iter().enumerate() {
            let arg = match arg {
                Arg::Inline(bytes) => {
                    Arg::Buffer(self.stage_in(ticket, bytes)?.region(bytes.len()))
                }
                other => other,
            };
            // SAFETY: stages and the task's buffers outlive this call.
            unsafe { staged.push(arg) };
            if list.is_written(index) {
                staged.mark_written();
            }
        }
        send(Op::Launch(Launch { args: Args::List(&staged), ..launch }))
    }

    fn stage(
        &mut self,
        ticket: u64,
        len: usize,
        destination: Option<(*mut u8, usize)>,
    ) -> Result<&Stage> {
        let stage = self.pool.take(len)?;
        self.staged_bytes += stage.size();
        self.staged.push_back(Staged { ticket, stage, destination });
        Ok(&self.staged[self.staged.len() - 1].stage)
    }

    fn stage_in(&mut self, ticket: u64, bytes: &[u8]) -> Result<&Stage> {
        let stage = self.stage(ticket, bytes.len(), None)?;
        // SAFETY: the stage is at least that long, and nothing else uses it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), stage.pointer(), bytes.len()) };
        Ok(stage)
    }

    /// Completes the task's staged download, and gives its stages back.
    ///
    /// # Safety
    /// The device is done with the task, and its memory is still valid.
    pub unsafe fn finish(&mut self, ticket: u64, succeeded: bool) {
        while self.doublings.front().is_some_and(|&fill| fill <= ticket) {
            self.doublings.pop_front();
        }
        let count = self.staged.partition_point(|staged| staged.ticket <= ticket);
        for Staged { stage, destination, .. } in self.staged.drain(..count) {
            if let Some((to, len)) = destination.filter(|_| succeeded) {
                // SAFETY: both are valid for `len` bytes, and the stage is ours alone.
                unsafe { ptr::copy_nonoverlapping(stage.pointer(), to, len) };
            }
            self.staged_bytes -= stage.size();
            self.pool.give_back(stage);
        }
    }

    /// A lost device may still write them.
    pub fn leak(&mut self) {
        self.staged.drain(..).for_each(|staged| staged.stage.leak());
    }
}

fn host_only() -> Error {
    Error::unsupported("this work runs on the host, and not on a vendor's stream")
}
