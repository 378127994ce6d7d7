use std::borrow::Cow;

use super::FailureMode;
use crate::driver::Priority;
use crate::error::{Error, Result};

/// For [`Context::stream_with`](crate::Context::stream_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct StreamConfig {
    pub(super) name: Option<Cow<'static, str>>,
    pub(super) priority: Priority,
    pub(super) failure_mode: FailureMode,
    depth: Option<usize>,
    limit: usize,
}

impl Default for StreamConfig {
    fn default() -> Self {
        let (priority, failure_mode) = Default::default();
        Self { name: None, priority, failure_mode, depth: None, limit: 65_536 }
    }
}

impl StreamConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// What errors and traces call the stream. By default, its id.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Its priority among the device's streams.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// The mode that it starts in.
    pub fn failure_mode(mut self, mode: FailureMode) -> Self {
        self.failure_mode = mode;
        self
    }

    /// [`ready`](crate::Stream::ready) waits while this many tasks are pending. By default 1,024,
    /// or the limit if that is lower.
    pub fn depth(mut self, tasks: usize) -> Self {
        self.depth = Some(tasks);
        self
    }

    /// Submission gives `QueueFull` while this many tasks are pending. By default 65,536.
    pub fn limit(mut self, tasks: usize) -> Self {
        self.limit = tasks;
        self
    }

    pub(super) fn depth_and_limit(&self) -> Result<(u64, u64)> {
        let (depth, limit) = (self.depth.unwrap_or(self.limit.min(1024)), self.limit);
        if (1..=limit).contains(&depth) {
            return Ok((depth as u64, limit as u64));
        }
        let message = format!("a stream's depth is from 1 to its limit ({limit}), not {depth}");
        Err(Error::invalid_argument(message))
    }
}
