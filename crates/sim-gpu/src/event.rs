//! Events, and the device's clock.

use std::ffi::c_uint;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Instant;

use crate::board::{self, violation};
use crate::context::Context;
use crate::device::is_hip;
use crate::handles::{self, Handle};
use crate::status::{INVALID_HANDLE, NOT_READY, Outcome};
use crate::stream::Stream;

/// A point in a stream, and when it was reached, in the device's nanoseconds.
#[derive(Default)]
pub struct Mark(OnceLock<i64>);

impl Mark {
    pub fn reach(&self) {
        static POWER_ON: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.0.get_or_init(|| match board::get("kernel_nanos") {
            0 => POWER_ON.elapsed().as_nanos() as i64,
            _ => board::get("stopped_clock"),
        });
    }

    pub fn wait(&self) {
        self.0.wait();
    }
}

struct Event {
    context: Arc<Context>,
    timed: bool,
    latest: Mutex<Option<Arc<Mark>>>,
}

impl Event {
    fn find(handle: Handle) -> Outcome<Arc<Self>> {
        let event = handles::get::<Self>(handle)?;
        event.context.check_current().map(|()| event)
    }

    /// A real library would call an event that was never recorded complete.
    fn mark(&self) -> Outcome<Arc<Mark>> {
        let latest = self.latest.lock().unwrap().clone();
        latest.ok_or_else(|| violation(INVALID_HANDLE, "an event was never recorded"))
    }

    fn reached_at(&self) -> Outcome<i64> {
        let at = self.mark()?.0.get().copied();
        // After the mark, so that work that a fault skipped never looks done.
        self.context.health()?;
        at.ok_or(NOT_READY)
    }
}

export! {
    fn event_create = [cuEventCreate, hipEventCreateWithFlags] (event: &mut Handle, flags: c_uint) {
        let (context, timed) = (Context::current()?, flags & 2 == 0);
        *event = handles::insert(Event { context, timed, latest: Mutex::default() });
        Ok(())
    }

    fn event_destroy = [cuEventDestroy_v2, hipEventDestroy] (event: Handle) {
        handles::remove::<Event>(event)?.context.check_current()
    }

    fn event_record = [cuEventRecord, hipEventRecord] (event: Handle, stream: Handle) {
        let event = Event::find(event)?;
        let mark = Stream::find(stream)?.mark();
        let earlier = event.latest.lock().unwrap().replace(mark);
        if is_hip() && earlier.is_some_and(|mark| mark.0.get().is_none()) {
            return Err(violation(INVALID_HANDLE, "a pending event was recorded again"));
        }
        Ok(())
    }

    fn event_query = [cuEventQuery, hipEventQuery] (event: Handle) {
        Event::find(event)?.reached_at().map(drop)
    }

    fn event_elapsed = [cuEventElapsedTime, hipEventElapsedTime]
    (milliseconds: &mut f32, start: Handle, end: Handle) {
        let (start, end) = (Event::find(start)?, Event::find(end)?);
        if !start.timed || !end.timed {
            return Err(violation(INVALID_HANDLE, "an untimed event was timed"));
        }
        *milliseconds = ((end.reached_at()? - start.reached_at()?) as f64 / 1e6) as f32;
        Ok(())
    }

    fn stream_wait = [cuStreamWaitEvent, hipStreamWaitEvent]
    (stream: Handle, event: Handle, _flags: c_uint) {
        let mark = Event::find(event)?.mark()?;
        Stream::find(stream)?.push(move || mark.wait());
        Ok(())
    }
}
