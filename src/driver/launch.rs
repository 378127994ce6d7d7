use super::{Args, Kernel};

/// The grid of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_memory: u32,
    /// The user gave more than a count of blocks.
    pub configured: bool,
}

impl Shape {
    pub fn block_count(&self) -> u64 {
        volume(self.blocks)
    }

    pub fn threads_per_block(&self) -> u64 {
        volume(self.threads)
    }
}

fn volume(extent: [u32; 3]) -> u64 {
    extent.into_iter().fold(1, |product, side| product.saturating_mul(side.into()))
}

/// A launch that the core has checked against the kernel's `params` and `check_shape`.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "unused when no driver loads modules")]
pub(crate) struct Launch<'a> {
    pub kernel: &'a dyn Kernel,
    pub shape: &'a Shape,
    pub args: Args<'a>,
}

/// What a kernel parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParamKind {
    /// The module does not say.
    Unknown,
    /// A scalar or a struct.
    Value,
    /// A pointer.
    Buffer,
    /// A pointer that the kernel is declared to write through: a shared borrow is refused.
    BufferMut,
}

/// One parameter of a kernel, as far as its module reveals it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Param {
    /// What it takes.
    pub kind: ParamKind,
    /// Its size in bytes; 8 for a pointer.
    pub size: Option<usize>,
    /// Where it starts among packed arguments.
    pub offset: Option<usize>,
}
