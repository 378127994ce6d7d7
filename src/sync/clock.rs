use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::LOOM;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Nanoseconds on the monotonic clock, since the process first asked. Under loom, always zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub u64);

impl Stamp {
    #[inline]
    pub fn now() -> Self {
        if LOOM { Self(0) } else { Self(0).after(EPOCH.elapsed()) }
    }

    pub fn of(instant: Instant) -> Self {
        Self(0).after(instant.saturating_duration_since(*EPOCH))
    }

    #[inline]
    pub fn after(self, time: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)))
    }

    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
