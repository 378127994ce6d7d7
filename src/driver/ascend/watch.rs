//! Owns an `aclrtStream`, and decides whether the work that it calls complete also succeeded.

use std::sync::{Arc, Mutex};

use super::callbacks::{self, Subscription};
use super::context::Bound;
use super::error::{self, call};
use super::ffi::{self, Handle};
use super::ledger::Ledger;
use super::lock;
use crate::error::{Error, ErrorKind, Result};

/// The most that a synchronise may hold the device's thread. At most a host function is left.
const BRIEFLY_MS: i32 = 1;

#[derive(Default)]
struct State {
    ledger: Ledger,
    /// Exceptions can be traced to tasks, and none has been missed. Otherwise only a synchronise
    /// proves success, and fences wait for the stream to run dry.
    trusts_callback: bool,
    /// An exception has come whose code no synchronise has returned yet.
    expects_error: bool,
    /// Where the last synchronise found the stream.
    synchronized: u64,
    lost: Option<Error>,
}

pub(super) struct Watch {
    pub context: Arc<Bound>,
    pub stream: Handle,
    pub subscription: Subscription,
    pub spare_events: Mutex<Vec<Handle>>,
    state: Mutex<State>,
}

impl Watch {
    /// Takes over `stream`, whose context is current.
    pub fn new(context: Arc<Bound>, stream: Handle) -> Self {
        let api = context.api;
        let address = api.stream_id.zip(api.last_task_id).and_then(|(stream_id, _)| {
            let mut id = 0;
            // SAFETY: the stream is alive, and `id` is valid for the write.
            unsafe { call!(api, stream_id(stream, &mut id)) }.ok()?;
            Some((context.device as u32, id as u32))
        });
        let state = Mutex::new(State { trusts_callback: address.is_some(), ..State::default() });
        let subscription = Subscription::new(address);
        Self { context, stream, subscription, spare_events: Mutex::default(), state }
    }

    pub fn begin_batch(&self) {
        let mut state = lock(&self.state);
        state.trusts_callback =
            state.trusts_callback && callbacks::claim_exceptions(self.context.api).is_ok();
    }

    /// Notes that this thread's last call enqueued an operation of `ticket` here.
    pub fn note(&self, ticket: u64) {
        let api = self.context.api;
        let last_task = api.last_task_id.and_then(|last_task_id| {
            let mut id = 0;
            // SAFETY: `id` is valid for the write.
            unsafe { call!(api, last_task_id(&mut id)) }.ok().map(|()| id)
        });
        lock(&self.state).ledger.push(ticket, last_task);
    }

    /// Notes a wait for another stream, which a synchronise would have to sit through.
    pub fn note_wait(&self) {
        lock(&self.state).ledger.end += 1;
    }

    /// How many operations and waits have been enqueued.
    pub fn position(&self) -> u64 {
        lock(&self.state).ledger.end
    }

    pub fn take_failure(&self) -> Option<(u64, Error)> {
        lock(&self.state).ledger.take_failure()
    }

    /// Traces the exceptions that have come. An error means that the device is lost.
    pub fn collect(&self) -> Result<()> {
        self.collect_into(&mut lock(&self.state))
    }

    fn collect_into(&self, state: &mut State) -> Result<()> {
        for exception in self.subscription.take_exceptions() {
            state.expects_error = true;
            let error = self.weigh(error::of_task(exception.status));
            if error.kind() == ErrorKind::DeviceLost {
                state.lost.get_or_insert(error);
            } else if !state.ledger.blame(exception.task, &error) {
                state.ledger.blame_all(&error);
            }
        }
        state.lost.clone().map_or(Ok(()), Err)
    }

    /// A kernel that the watchdog ended can leave the device wedged.
    fn weigh(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Timeout && self.context.check_health().is_err() {
            return error::lost(error);
        }
        error
    }

    /// Whether the outcome of everything up to `position`, which the device has passed, is known.
    /// The context is current.
    pub fn confirm(&self, position: u64) -> Result<bool> {
        let mut state = lock(&self.state);
        let unchecked = state.synchronized < position;
        if unchecked
            && (position == state.ledger.end || !state.trusts_callback && self.is_idle()?)
        {
            self.check(&mut state, BRIEFLY_MS)?;
        }
        self.collect_into(&mut state)?;
        let known = state.trusts_callback || state.synchronized >= position;
        if known {
            state.ledger.close(position);
        }
        Ok(known)
    }

    /// Waits for the stream, and gives its first new failure. `take_failure` still gives them
    /// all, for the fences that have not been queried yet. The context is current.
    pub fn synchronize(&self) -> Result<()> {
        let mut state = lock(&self.state);
        self.check(&mut state, -1)?;
        let (first, end) = (state.ledger.first_open_failure(), state.ledger.end);
        state.ledger.close(end);
        first.map_or(Ok(()), Err)
    }

    fn is_idle(&self) -> Result<bool> {
        let (api, mut state) = (self.context.api, 0);
        // SAFETY: the stream is alive, and `state` is valid for the write.
        unsafe { call!(api.query_stream(self.stream, &mut state)) }.map_err(error::lost)?;
        Ok(state == ffi::ACL_STREAM_STATUS_COMPLETE)
    }

    /// Synchronises, which catches a failure that the callback missed.
    fn check(&self, state: &mut State, milliseconds: i32) -> Result<()> {
        let api = self.context.api;
        // SAFETY: the stream is alive.
        let outcome = unsafe { call!(api.synchronize(self.stream, milliseconds)) }.err();
        if outcome.as_ref().map(error::code) == Some(ffi::ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
            return Ok(());
        }
        self.collect_into(state)?;
        let expected = std::mem::take(&mut state.expects_error);
        if let Some(error) = outcome {
            let error = self.weigh(error::as_failure(error));
            if error.kind() == ErrorKind::DeviceLost {
                return Err(error);
            }
            // A failed task is reported once; a stopped context fails this query too.
            self.is_idle()?;
            // Once one exception has been missed, one that came does not rule out another.
            if !(expected && state.trusts_callback) {
                state.trusts_callback = false;
                if !state.ledger.blame_all(&error) {
                    return Err(error);
                }
            }
        }
        state.synchronized = state.ledger.end;
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for &event in lock(&self.spare_events).iter() {
            // SAFETY: every `Event` holds this watch, so none is in use.
            self.context.release(|api| unsafe { call!(api.destroy_event(event)) });
        }
        // SAFETY: the stream is idle, or its device lost; the plain call would then wait for ever.
        self.context.release(|api| unsafe { call!(api.destroy_stream(self.stream)) });
    }
}
