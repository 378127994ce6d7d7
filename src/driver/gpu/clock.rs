//! Device timestamps on the host's clock.
//!
//! The vendors give only the time between two events, in milliseconds as an `f32`, which an hour
//! after a fixed origin is too coarse for a kernel. So the origin moves forward to recent events,
//! by the device's own measure: the offset between the clocks is taken once.

use std::time::{Duration, Instant};

use super::context::{Context, lock};
use super::{Handle, output};
use crate::error::Result;

/// An `f32` of this many milliseconds still resolves a tenth of a microsecond.
const ANCHOR_LIFE: f32 = 1000.0;

/// A timed event that was reached, and when.
pub(super) struct Anchor {
    pub event: Handle,
    at: Instant,
}

impl Context {
    /// Takes the offset between the clocks, on the context's own idle `stream`.
    pub fn set_clock(&self, stream: Handle) -> Result<()> {
        // The first round trip on a stream is slow, and would blur the offset.
        for _ in 0..2 {
            let before = Instant::now();
            // SAFETY: the stream is the context's, and each event is recycled once.
            unsafe {
                let event = self.record(stream, true)?;
                self.synchronize(stream).inspect_err(|_| self.recycle(event, true, false))?;
                let anchor = Anchor { event, at: before + before.elapsed() / 2 };
                if let Some(old) = lock(&self.anchor).replace(anchor) {
                    self.recycle(old.event, true, true);
                }
            }
        }
        Ok(())
    }

    /// When two events were reached. May keep `start` and leave another reached event in its place.
    ///
    /// # Safety
    /// Both are timed events of this context that were reached, and the caller owns `start`.
    pub unsafe fn times(&self, start: &mut Handle, end: Handle) -> Option<(Instant, Instant)> {
        let elapsed = |from, to| {
            // SAFETY: the caller's promise, and the anchor is such an event too.
            self.bound(|api| output(|ms| unsafe { (api.event_elapsed)(ms, from, to) })).ok()
        };
        let mut anchor = lock(&self.anchor);
        let anchor = anchor.as_mut()?;
        let (age, length) = (elapsed(anchor.event, *start)?, elapsed(*start, end)?);
        let started = shifted(anchor.at, age)?;
        if age > ANCHOR_LIFE {
            std::mem::swap(&mut anchor.event, start);
            anchor.at = started;
        }
        Some((started, shifted(started, length.max(0.0))?))
    }
}

/// `milliseconds` is negative for an event of another stream that came before the anchor.
fn shifted(from: Instant, milliseconds: f32) -> Option<Instant> {
    let distance = Duration::try_from_secs_f64(f64::from(milliseconds.abs()) / 1e3).ok()?;
    if milliseconds < 0.0 { from.checked_sub(distance) } else { from.checked_add(distance) }
}
