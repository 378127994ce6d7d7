//! Copies and fills that belong to no stream, and that their thread waits for.

use std::time::{Duration, Instant};

use super::context::Context;
use super::device::QUERY_SPIN;
use super::{Api, Handle, Status};
use crate::error::{ErrorKind, Result};

const LONGEST_NAP: Duration = Duration::from_millis(10);

impl Context {
    /// Enqueues on the side stream, and waits for that alone.
    ///
    /// A fill is a kernel, so on a full device it can take as long as any other. The vendors'
    /// own wait would spin all that time, by default, on each thread that is allocating.
    pub fn transfer(&self, doing: &str, call: impl FnOnce(&Api, Handle) -> Status) -> Result<()> {
        let stream = self.side_stream;
        self.call(ErrorKind::TaskFailed, doing, |api| call(api, stream).ok())?;
        // SAFETY: the side stream lives as long as the context, and the event is recycled once.
        unsafe {
            let Ok(event) = self.record(stream, false) else { return self.synchronize(stream) };
            let waited = nap_until(|| self.has_reached(event));
            self.recycle(event, false, waited.is_ok());
            waited
        }
    }
}

fn nap_until(mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        let waited = start.elapsed();
        if waited > QUERY_SPIN {
            std::thread::sleep((waited / 4).min(LONGEST_NAP));
        }
    }
    Ok(())
}
