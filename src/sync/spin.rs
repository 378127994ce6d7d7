//! When to spin. Spinning wins only in ping-pong between two cores; everywhere else it takes a
//! core from someone with work to do, so each kind of waiter learns from its misses.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use super::{LOOM, Stamp};

/// How long a future keeps waking itself.
const EAGER_FOR: Duration = Duration::from_micros(20);
/// How long a waiter spins when it was told to.
const STUBBORN_FOR: Duration = Duration::from_millis(1);
/// Looks between two readings of the clock.
const LOOKS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    None,
    Adaptive,
    Spin,
    Yield,
}

impl Patience {
    pub(super) fn stretch(self, limit: Duration) -> Duration {
        if self == Self::Adaptive { limit } else { limit.max(STUBBORN_FOR) }
    }

    /// Spinning on the core that the peer needs only delays the peer.
    #[inline]
    pub fn beside(self, peer: &LastCore) -> Self {
        static ONE_CORE: LazyLock<bool> =
            LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|n| n.get() == 1));
        let crowded = || *ONE_CORE || current_core() == Some(peer.0.load(Relaxed));
        if self == Self::Adaptive && crowded() { Self::None } else { self }
    }
}

/// The core that some role last ran on. Only a hint, so loom need not see it.
#[derive(Debug, Default)]
pub struct LastCore(AtomicU32);

impl LastCore {
    /// Writes only on a change, so that readers keep their cache line.
    #[inline]
    pub fn update(&self) {
        if let Some(core) = current_core().filter(|&core| core != self.0.load(Relaxed)) {
            self.0.store(core, Relaxed);
        }
    }
}

/// The core that this thread runs on, from 1, where the system tells cheaply.
#[inline]
pub fn current_core() -> Option<u32> {
    #[cfg(all(target_os = "linux", not(kernstream_loom), not(miri)))]
    // SAFETY: it takes no argument and touches no memory of ours.
    return u32::try_from(unsafe { libc::sched_getcpu() }).ok().map(|core| core + 1);
    #[allow(unreachable_code, reason = "for other systems")]
    None
}

/// Whether `done` came true within `limit`. Under loom it looks once.
#[inline]
pub fn spin_until(limit: Duration, yielding: bool, mut done: impl FnMut() -> bool) -> bool {
    let mut deadline = None;
    for look in 1u32.. {
        if done() {
            return true;
        } else if LOOM {
            break;
        } else if look % LOOKS == 0 {
            let now = Stamp::now();
            if now >= *deadline.get_or_insert_with(|| now.after(limit)) {
                break;
            }
        }
        if yielding { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
    false
}

/// Skips more and more chances to spin while spins keep missing.
#[derive(Default)]
pub(super) struct Backoff {
    misses: Cell<u8>,
    skips: Cell<u8>,
}

impl Backoff {
    #[inline]
    pub fn allows(&self) -> bool {
        self.skips.replace(self.skips.get().saturating_sub(1)) == 0
    }

    #[inline]
    pub fn record(&self, hit: bool) {
        const SKIPS: [u8; 7] = [0, 0, 0, 3, 15, 63, 127];
        let misses = if hit { 0 } else { (self.misses.get() + 1).min(SKIPS.len() as u8 - 1) };
        self.misses.set(misses);
        self.skips.set(SKIPS[usize::from(misses)]);
    }

    /// After a spin that did harm: few enough are tried that a p99 does not see them.
    pub fn abstain(&self) {
        self.skips.set(u8::MAX);
    }
}

/// What a thread that submits and awaits has been doing.
struct Habits {
    /// The waker of the last future that had to wait here.
    waiter: Cell<usize>,
    backoff: Backoff,
    submitted_since_poll: Cell<u8>,
}

std::thread_local! {
    static HABITS: Habits = const {
        let backoff = Backoff { misses: Cell::new(0), skips: Cell::new(0) };
        Habits { waiter: Cell::new(0), backoff, submitted_since_poll: Cell::new(0) }
    };
}

/// Counts a submission, and says whether this thread is submitting many without awaiting any.
#[inline]
pub fn burst() -> bool {
    !LOOM
        && HABITS.with(|habits| {
            let count = &habits.submitted_since_poll;
            count.replace(count.get().saturating_add(1)) >= 8
        })
}

/// A future's way to spin without holding its thread: it wakes itself and returns `Pending`.
#[derive(Debug, Default)]
pub struct Eagerness {
    /// Or `GAVE_UP`. Whole words make a future cheap to move.
    polls: u64,
    /// Zero until the clock is first read.
    deadline: Stamp,
}

impl Eagerness {
    const GAVE_UP: u64 = u64::MAX;

    /// Whether the future was woken for another look, and so need not register.
    #[inline]
    pub fn retry(&mut self, waker: &Waker, patience: impl FnOnce() -> Patience) -> bool {
        let again = !LOOM
            && self.polls != Self::GAVE_UP
            && HABITS.with(|habits| self.is_worthwhile(habits, waker, patience()));
        if again {
            waker.wake_by_ref();
        } else {
            self.polls = Self::GAVE_UP;
        }
        again
    }

    #[inline]
    fn is_worthwhile(&mut self, habits: &Habits, waker: &Waker, patience: Patience) -> bool {
        habits.submitted_since_poll.set(0);
        let alone = habits.waiter.replace(waker.data().addr()) == waker.data().addr();
        let wanted = match patience {
            Patience::None => false,
            Patience::Adaptive => alone && (self.polls > 0 || habits.backoff.allows()),
            Patience::Spin | Patience::Yield => true,
        };
        self.polls += 1;
        if wanted && self.polls.is_multiple_of(LOOKS.into()) {
            let now = Stamp::now();
            if self.deadline == Stamp(0) {
                self.deadline = now.after(patience.stretch(EAGER_FOR));
            } else if now >= self.deadline {
                habits.backoff.record(false);
                return false;
            }
        }
        wanted
    }

    /// The future is ready.
    #[inline]
    pub fn finish(&mut self) {
        if !LOOM {
            HABITS.with(|habits| {
                habits.submitted_since_poll.set(0);
                if (1..Self::GAVE_UP).contains(&self.polls) {
                    self.polls = 0;
                    habits.backoff.record(true);
                }
            });
        }
    }
}
