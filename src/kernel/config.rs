use std::borrow::Cow;
use std::time::Duration;

use crate::driver::Shape;
use crate::error::Name;

/// The grid of a launch, with its name and its timeout. A plain `u32` is a count of blocks.
///
/// ```
/// use kernstream::LaunchConfig;
///
/// let config = LaunchConfig::covering(1000, 256)
///     .name("blur")
///     .timeout(std::time::Duration::from_secs(1));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LaunchConfig {
    pub(crate) shape: Shape,
    pub(crate) name: Option<Name>,
    pub(crate) timeout: Option<Duration>,
}

impl LaunchConfig {
    /// `blocks` blocks of one thread each.
    #[inline]
    pub fn new(blocks: u32) -> Self {
        Self::grid([blocks, 1, 1])
    }

    /// A grid of blocks in x, y and z, of one thread each.
    #[inline]
    pub fn grid(blocks: [u32; 3]) -> Self {
        let shape = Shape { blocks, threads: [1; 3], shared_memory: 0, configured: true };
        Self { shape, name: None, timeout: None }
    }

    /// Enough blocks of `threads` threads for `items` items, and at least one block.
    pub fn covering(items: u32, threads: u32) -> Self {
        Self::new(items.div_ceil(threads.max(1)).max(1)).threads(threads)
    }

    /// Threads per block. A closure is called once for each block, whatever this is.
    pub fn threads(self, threads: u32) -> Self {
        self.threads_3d([threads, 1, 1])
    }

    /// Threads per block in x, y and z.
    pub fn threads_3d(mut self, threads: [u32; 3]) -> Self {
        self.shape.threads = threads;
        self
    }

    /// Bytes of dynamic shared memory for each block.
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        self.shape.shared_memory = bytes;
        self
    }

    /// What errors and traces call the task, in the place of its kernel's name.
    #[inline]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(name.into().into());
        self
    }

    /// Fails the task with `Timeout` this long after it starts. The kernel is not interrupted:
    /// its stream and its buffers wait until it ends.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

impl From<u32> for LaunchConfig {
    #[inline]
    fn from(blocks: u32) -> Self {
        let mut config = Self::new(blocks);
        config.shape.configured = false;
        config
    }
}
