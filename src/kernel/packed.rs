use bytemuck::NoUninit;
use smallvec::SmallVec;

use super::args::{Item, kernel_args};
use crate::memory::{Claim, Mode, Source};

/// All of a kernel's arguments in one block of memory, laid out as a C struct.
///
/// Pointers in it are [addresses](crate::Buffer::address). The runtime cannot see those, so name
/// each buffer with [`uses`](Self::uses): that orders the launch and keeps the memory alive.
/// [`Kernel::params`](crate::Kernel::params) gives the offsets. OpenCL has no addresses, and so
/// no packed arguments.
#[derive(Debug)]
#[must_use]
pub struct PackedArgs<'a> {
    block: Block<'a>,
    uses: SmallVec<[Claim<'a>; 8]>,
}

#[derive(Debug)]
enum Block<'a> {
    Host(&'a [u8]),
    Device(Claim<'a>),
}

impl<'a> PackedArgs<'a> {
    /// Arguments in host memory, which the launch copies.
    pub fn host<T: NoUninit>(packed: &'a T) -> Self {
        Self::host_bytes(bytemuck::bytes_of(packed))
    }

    /// As [`host`](Self::host), from bytes.
    pub fn host_bytes(packed: &'a [u8]) -> Self {
        Self { block: Block::Host(packed), uses: SmallVec::new() }
    }

    /// Arguments in a buffer, which the launch reads in stream order.
    pub fn device<T>(packed: impl Source<T> + 'a) -> Self {
        Self { block: Block::Device(packed.claim().with_mode(Mode::Read)), uses: SmallVec::new() }
    }

    /// Declares a buffer whose address is among the arguments. The borrow says whether the
    /// kernel reads it, writes it, or both.
    pub fn uses<T>(mut self, buffer: impl Source<T> + 'a) -> Self {
        self.uses.push(buffer.claim());
        self
    }
}

kernel_args!([] PackedArgs<'_>, |args, into| {
    into.packed = true;
    match args.block {
        Block::Host(bytes) => into.push_bytes(bytes, Item::Value),
        Block::Device(claim) => into.push_buffer(claim),
    }
    for claim in args.uses {
        into.claims.push(claim);
    }
});
