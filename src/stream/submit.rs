//! The one way into a stream's queue.

use std::sync::Arc;
use std::time::Duration;

use super::core::StreamCore;
use super::task::{Route, Task, TaskRef, Work};
use super::trace::{Size, Trace};
use crate::error::{Error, ErrorKind, Noted, Result};
use crate::event::Origin;
use crate::kernel::Arguments;
use crate::memory::{Access, Claim};
use crate::sync::burst;

pub(super) struct Submission<'s, 'a> {
    pub origin: Origin,
    pub route: Route,
    pub claims: &'s mut [Claim<'a>],
    /// Their buffers are among the claims.
    pub args: Option<&'s Arguments<'a>>,
    pub timeout: Option<Duration>,
    pub size: Size,
}

impl Submission<'_, '_> {
    #[inline]
    pub fn new(origin: Origin, route: Route) -> Self {
        Self { origin, route, claims: &mut [], args: None, timeout: None, size: Size::None }
    }
}

impl StreamCore {
    /// What the caller gets for a task that is not queued. A stream that takes no work at all
    /// says so before anything else.
    #[cold]
    pub fn refusal(&self, origin: &Origin, error: Error) -> Error {
        let error = self.track.scope.check_open().err().unwrap_or(error);
        error.in_task(|| origin.info(&self.track, None))
    }

    /// Queues `work`, or leaves no trace of it.
    #[inline]
    pub fn submit<W: Work + 'static>(
        self: &Arc<Self>,
        submission: Submission<'_, '_>,
        work: W,
    ) -> Result<TaskRef> {
        self.enqueue(submission, work).noted()
    }

    /// As `submit`, for a caller that may not hand the error out.
    #[inline]
    pub fn enqueue<W: Work + 'static>(
        self: &Arc<Self>,
        submission: Submission<'_, '_>,
        work: W,
    ) -> Result<TaskRef> {
        let Submission { origin, route, claims, args, timeout, size } = submission;
        if let Err(error) = claims.iter().try_for_each(|claim| claim.storage().scope.check_alive())
        {
            return Err(self.refusal(&origin, error));
        }
        let mut trace = Trace::begin(size);
        let retired = || self.track.retired.count();

        let mut intake = self.intake.lock();
        if intake.stopped.is_some()
            || self.track.scope.is_closed()
            || intake.queue.is_full(self.limit, retired)
        {
            let stopped = intake.stopped.clone();
            drop(intake);
            return Err(self.refusal(&origin, self.stopped_or_full(stopped)));
        }
        let injection = self.domain.station.faults.for_task(&origin);
        let (mode, swollen) = (intake.mode, intake.queue.is_swollen());
        let has_extras =
            args.is_some() || timeout.is_some() || injection.is_some() || trace.is_some();
        let alone = route == Route::Queue && (timeout.is_some() || injection.is_some());
        let fill = |task: &mut Task, sequence| {
            task.route = if alone { Route::QueueAlone } else { route };
            (task.mode, task.swollen, task.has_extras, task.in_burst) =
                (mode, swollen, has_extras, burst());
            *task.has_handles.get_mut() = true;
            task.outcome.reset(sequence, origin);
            task.body_mut(|body| {
                body.work.put(work);
                body.accesses.clear();
                claims.iter().for_each(|claim| body.accesses.push(Access::new(claim)));
                Claim::record_all(claims, &self.track, sequence, &mut body.hazards);
                if has_extras {
                    trace.iter_mut().for_each(|trace| trace.joins(&self.track, &body.hazards));
                    let extras = body.extras.get_or_insert_default();
                    (extras.timeout, extras.injection, extras.trace) = (timeout, injection, trace);
                    // SAFETY: the claims keep the buffers until the task retires.
                    args.inspect(|args| unsafe { args.encode(&mut extras.args) });
                }
            });
            self.track.set_submitted(sequence);
        };
        // SAFETY: the engine moves its cursors past a task before it retires it, and is then
        // done with it.
        let (task, parked) = unsafe { intake.queue.push(retired, || Task::new(self), fill) };
        drop(intake);

        self.track.submitter_core.update();
        if parked {
            self.schedule();
        }
        Ok(task)
    }

    #[cold]
    fn stopped_or_full(&self, stopped: Option<Error>) -> Error {
        self.track.scope.settle();
        stopped.unwrap_or_else(|| {
            let message = format!("{} tasks are pending: await `ready()` first", self.limit);
            Error::new(ErrorKind::QueueFull, message)
        })
    }
}
