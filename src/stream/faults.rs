//! The faults that `kernstream::testing` has asked one device for.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result, TaskKind};
use crate::event::Origin;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct FaultPlan {
    /// Keeps an unused plan to one load. A fault that races with a submission may miss it
    /// anyway, so loom need not see this.
    armed: AtomicBool,
    rules: Mutex<Rules>,
}

#[derive(Default)]
pub(crate) struct Rules {
    /// Each counts down to the task or the allocation that fails.
    pub tasks: Vec<u64>,
    pub allocations: Vec<u64>,
    pub kernels: Vec<String>,
    pub latency: Duration,
}

/// What is done to one task, when its turn comes.
#[derive(Clone, Copy, Default)]
pub(super) struct Injection {
    pub delay: Option<Duration>,
    pub fails: bool,
}

fn count_down(counts: &mut Vec<u64>) -> bool {
    let before = counts.len();
    counts.retain_mut(|count| std::mem::replace(count, count.saturating_sub(1)) > 1);
    counts.len() < before
}

impl FaultPlan {
    pub fn edit<R>(&self, change: impl FnOnce(&mut Rules) -> R) -> R {
        let mut rules = self.rules.lock();
        let result = change(&mut rules);
        let Rules { tasks, allocations, kernels, latency } = &*rules;
        let idle =
            tasks.is_empty() && allocations.is_empty() && kernels.is_empty() && latency.is_zero();
        self.armed.store(!idle, Relaxed);
        result
    }

    #[inline]
    pub(super) fn is_armed(&self) -> bool {
        self.armed.load(Relaxed)
    }

    pub(super) fn for_task(&self, origin: &Origin) -> Option<Injection> {
        if !self.is_armed() || matches!(origin.kind, TaskKind::Wait | TaskKind::Record) {
            return None;
        }
        self.edit(|rules| {
            let named = origin.kind == TaskKind::Kernel
                && rules.kernels.iter().any(|name| **name == *origin.name);
            let fails = count_down(&mut rules.tasks) || named;
            let delay = Some(rules.latency).filter(|latency| !latency.is_zero());
            (fails || delay.is_some()).then_some(Injection { delay, fails })
        })
    }

    pub fn for_allocation(&self) -> Result<()> {
        if self.is_armed() && self.edit(|rules| count_down(&mut rules.allocations)) {
            return Err(Error::new(ErrorKind::OutOfMemory, "injected allocation failure"));
        }
        Ok(())
    }
}
