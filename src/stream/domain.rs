//! A context as a failure domain: what its streams share, and how a failure reaches them all.
//!
//! Every change here is made under the scope's lock, and announced after it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::core::StreamCore;
use super::failures::Feed;
use super::task::Task;
use super::{Failures, Life, Station, trace};
use crate::driver::{self, StagingPool};
use crate::error::{Error, ErrorKind, Result, StreamLabel, TaskInfo};
use crate::event::{Channel, Failure, Join, Reach, Roster, Scope, Track};
use crate::sync::{Decision, Disposal, Mutex, Patience, unique_id};

pub(crate) struct Domain {
    pub scope: Arc<Scope>,
    pub station: Arc<Station>,
    pub life: Arc<Life>,
    pub native: Disposal<Arc<dyn driver::Context>>,
    /// On a vendor's device.
    pub(super) staging: Option<Arc<StagingPool>>,
    roster: Roster,
    /// A stream with no tasks. It carries the context's stop to joins, whatever streams there are.
    own_track: Arc<Track>,
    streams: Mutex<BTreeMap<u64, Weak<StreamCore>>>,
    feed: Arc<Feed>,
}

impl Domain {
    /// Fails if the device is lost.
    pub fn new(
        station: Arc<Station>,
        life: Arc<Life>,
        native: Disposal<Arc<dyn driver::Context>>,
        patience: Patience,
    ) -> Result<Arc<Self>> {
        let scope = Arc::new(Scope::new(station.services.runtime, patience));
        let device = Arc::clone(&station.selector);
        let label = StreamLabel { id: unique_id(), name: "context".into(), device };
        let own_track = Track::new(label, Arc::clone(&scope), None);
        let roster = Roster::new(Channel::Context);
        let staging = (!station.abilities.built_in).then(|| {
            Arc::new(StagingPool::new(Arc::clone(&native), Arc::clone(&station.services.janitor)))
        });
        let (streams, feed) = Default::default();
        let domain =
            Self { scope, station, life, native, staging, roster, own_track, streams, feed };
        let domain = Arc::new(domain);
        domain.rosters().for_each(|roster| roster.enrol(&domain.own_track));
        domain.life.enrol(&domain).map(|()| domain)
    }

    fn rosters(&self) -> impl Iterator<Item = &Roster> {
        [&self.roster, &self.station.roster].into_iter()
    }

    /// A stream made during a context's stop is stopped too.
    pub(super) fn enrol(&self, stream: &Arc<StreamCore>) -> Result<()> {
        let state = self.scope.publish();
        state.check_open()?;
        let stop = self.own_track.ledger.lock().outstanding(Channel::Stream).cloned();
        stop.inspect(|cause| stream.stop(Reach::Context, 0, cause));
        self.streams.lock().insert(stream.track.label.id, Arc::downgrade(stream));
        self.rosters().for_each(|roster| roster.enrol(&stream.track));
        Ok(())
    }

    /// Nobody can resume a stream that is gone, so its stop goes with it. Its failure stays.
    pub(super) fn depart(&self, track: &Arc<Track>) {
        self.streams.lock().remove(&track.label.id);
        track.ledger.lock().lift(Reach::Context);
        self.rosters().for_each(|roster| roster.depart(track));
    }

    fn streams(&self) -> Vec<Arc<StreamCore>> {
        self.streams.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn join(self: &Arc<Self>) -> Join {
        // Asked second, since the roster leaves out what has ended.
        let join = self.roster.join().keeping(Arc::clone(self) as _);
        self.scope.check_alive().map_or_else(Join::refused, |()| join)
    }

    pub fn failures(&self) -> Failures {
        self.feed.listen()
    }

    /// No more failures will be reported.
    pub fn close_feed(&self) {
        self.feed.close();
    }

    /// The task that each busy stream is at.
    pub fn oldest_tasks(&self) -> Vec<TaskInfo> {
        let oldest = self.streams().into_iter().filter_map(|stream| stream.oldest_pending());
        oldest.filter_map(|task| task.item.outcome.info()).collect()
    }

    /// Decides `task` against it, unless it is decided already, with all that its mode entails.
    pub(super) fn fail(
        &self,
        stream: &Arc<StreamCore>,
        task: &Task,
        decision: Decision,
        error: Error,
    ) {
        let effect = task.mode.effect(error.kind());
        let (sequence, error) = (task.outcome.sequence, task.outcome.claim(error));
        let publishing = self.scope.publish();
        if !task.outcome.fail(decision, &error) || !effect.is_failure {
            return;
        }
        let failure = Failure { order: unique_id(), error };
        stream.track.ledger.lock().record(sequence, failure.clone());
        let stopped = match effect.stops {
            None => Vec::new(),
            Some(Reach::Stream) => vec![Arc::clone(stream)],
            Some(Reach::Context) => {
                self.own_track.ledger.lock().stop(Reach::Context, u64::MAX, &failure);
                self.streams()
            }
        };
        for (other, reach) in stopped.iter().zip(effect.stops.into_iter().cycle()) {
            let own = Arc::ptr_eq(other, stream);
            other.stop(
                reach,
                if own { sequence } else { other.track.retired.count() + 1 },
                &failure,
            );
        }
        let announcement = self.feed.push(&failure.error);
        drop(publishing);

        trace::failed(&failure.error, effect.stops);
        stopped.iter().for_each(StreamCore::wake_everyone);
        self.feed.announce(announcement);
    }

    /// Lifts the stops of all the context's streams, and consumes their failures so far.
    pub fn resume(&self) {
        let publishing = self.scope.publish();
        let tracks = self.rosters().flat_map(Roster::tracks);
        for track in tracks.filter(|track| track.scope.id == self.scope.id) {
            track.ledger.lock().resume(Reach::Context);
        }
        let streams = self.streams();
        streams.iter().for_each(|stream| stream.reopen());
        drop(publishing);
        trace::resumed(&self.station.selector, None);
    }

    pub fn reset(&self) {
        self.end(&Error::new(ErrorKind::ContextReset, "the context was reset"), false);
        trace::reset(&self.station.selector);
    }

    pub(super) fn lose(&self, loss: &Error) {
        let error = Error::new(ErrorKind::DeviceLost, "the device needs a reset").caused_by(loss);
        self.end(&error, true);
    }

    /// Fails all pending work, and refuses more. A reset outranks a loss, whichever came first.
    fn end(&self, error: &Error, lost: bool) {
        let mut state = self.scope.close();
        if lost && std::mem::replace(&mut state.lost, true) {
            return;
        }
        if !lost || state.ended.is_none() {
            state.ended = Some(error.clone());
        }
        let streams = self.streams();
        streams.iter().for_each(|stream| stream.abandon_pending(error));
        lost.then(|| self.feed.push(error));
        drop(state);
        self.feed.close();
        streams.iter().for_each(StreamCore::wake_everyone);
    }

    /// Refuses new work, and lets the engines fail their waits for signals.
    pub(super) fn shut_down(&self) {
        self.scope.close().shut_down = true;
        self.streams().iter().for_each(StreamCore::shut_down);
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        self.depart(&self.own_track);
        self.feed.close();
    }
}
