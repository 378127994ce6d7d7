use super::atomic::AtomicU8;
use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const IDLE: u8 = 0;
/// Queued in a pool, or running.
const ACTIVE: u8 = 1;
/// Active, and woken since its turn began.
const NOTIFIED: u8 = 2;

/// Lets one thread at a time run a job, and never loses a wake-up that comes meanwhile.
#[derive(Debug)]
pub struct RunState(AtomicU8);

impl Default for RunState {
    fn default() -> Self {
        Self(AtomicU8::new(IDLE))
    }
}

impl RunState {
    /// Whether the job was idle, in which case the caller must queue it.
    #[inline]
    #[must_use]
    pub fn wake(&self) -> bool {
        self.0.swap(NOTIFIED, AcqRel) == IDLE
    }

    /// The runner is about to look at everything that it could have been woken for.
    #[inline]
    pub fn begin_turn(&self) {
        self.0.swap(ACTIVE, Acquire);
    }

    #[inline]
    pub fn is_notified(&self) -> bool {
        self.0.load(Relaxed) == NOTIFIED
    }

    /// Whether the job went idle. If not, it was woken during its turn and must have another.
    #[inline]
    #[must_use]
    pub fn try_idle(&self) -> bool {
        self.0.compare_exchange(ACTIVE, IDLE, Release, Relaxed).is_ok()
    }
}
