//! A stream, as those who wait for it see it.

use std::sync::Arc;

use super::Scope;
use super::ends::TracedEnds;
use super::ledger::Ledger;
use crate::driver::FenceBoard;
use crate::error::StreamLabel;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{LastCore, Mutex, Padded, Patience, Timeline};

pub(crate) struct Track {
    pub retired: Padded<Timeline>,
    /// Stored before the task is queued, so that it is never behind a recorded failure.
    submitted: Padded<AtomicU64>,
    pub label: Arc<StreamLabel>,
    pub scope: Arc<Scope>,
    /// On a vendor's device.
    pub board: Option<Arc<FenceBoard>>,
    pub worker_core: LastCore,
    pub submitter_core: LastCore,
    pub ledger: Mutex<Ledger>,
    pub traced_ends: Padded<TracedEnds>,
}

impl Track {
    pub fn new(label: StreamLabel, scope: Arc<Scope>, board: Option<Arc<FenceBoard>>) -> Arc<Self> {
        let (retired, submitted, worker_core, submitter_core, ledger) = Default::default();
        let label = Arc::new(label);
        Arc::new(Self {
            retired,
            submitted,
            label,
            scope,
            board,
            worker_core,
            submitter_core,
            ledger,
            traced_ends: Padded::default(),
        })
    }

    #[inline]
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Relaxed)
    }

    #[inline]
    pub fn set_submitted(&self, count: u64) {
        self.submitted.store(count, Relaxed);
    }

    /// Tasks submitted and not retired.
    pub fn depth(&self) -> u64 {
        self.submitted().saturating_sub(self.retired.count())
    }

    #[inline]
    pub fn waiter_patience(&self) -> Patience {
        self.scope.patience.beside(&self.worker_core)
    }

    fn timelines(&self) -> impl Iterator<Item = &Timeline> {
        [Some(&*self.retired), self.board.as_ref().map(|board| &board.posted)].into_iter().flatten()
    }

    /// One task was resolved before it retired.
    pub fn wake_at(&self, sequence: u64) {
        self.timelines().for_each(|timeline| timeline.wake_at(sequence));
    }

    pub fn wake_all(&self) {
        self.timelines().for_each(Timeline::wake_all);
    }
}

/// "This stream has retired n tasks."
#[derive(Clone)]
pub(crate) struct Point {
    pub track: Arc<Track>,
    pub sequence: u64,
}

impl Point {
    #[inline]
    pub fn unreached(track: &Arc<Track>, sequence: u64) -> Option<Self> {
        (!track.retired.has_reached(sequence)).then(|| Self { track: Arc::clone(track), sequence })
    }

    #[inline]
    pub fn is_reached(&self) -> bool {
        self.track.retired.has_reached(self.sequence)
    }
}
