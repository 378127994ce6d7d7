//! The streams that a context's or a device's join covers.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Channel, Cover, Join, Track};
use crate::sync::Mutex;

pub(crate) struct Roster {
    channel: Channel,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: BTreeMap<u64, Arc<Track>>,
    /// Streams that are gone, but left a failure that nobody here has consumed.
    departed: Vec<Arc<Track>>,
    /// `departed` is sifted when it has grown to this length.
    sift_at: usize,
    /// The tasks of all streams that are gone.
    departed_tasks: u64,
}

impl Roster {
    pub fn new(channel: Channel) -> Self {
        Self { channel, state: Mutex::default() }
    }

    pub fn enrol(&self, track: &Arc<Track>) {
        self.state.lock().live.insert(track.label.id, Arc::clone(track));
    }

    /// The stream is gone, with all its tasks retired.
    pub fn depart(&self, track: &Arc<Track>) {
        let failed = track.ledger.lock().outstanding(self.channel).is_some();
        let mut state = self.state.lock();
        state.live.remove(&track.label.id);
        state.departed_tasks += track.submitted();
        if failed {
            state.departed.push(Arc::clone(track));
            if state.departed.len() >= state.sift_at {
                self.sift(&mut state.departed);
                state.sift_at = state.departed.len() * 2 + 8;
            }
        }
    }

    /// Any later join covers all departed streams, and reports only the first failure. So of
    /// each context's, one is enough, beside those that a pending join may yet consume.
    fn sift(&self, departed: &mut Vec<Arc<Track>>) {
        let mut failed: Vec<_> = (departed.drain(..))
            .filter_map(|track| {
                let ledger = track.ledger.lock();
                let (order, pending) =
                    (ledger.outstanding(self.channel)?.order, ledger.has_anchors());
                drop(ledger);
                Some((order, pending, track))
            })
            .collect();
        failed.sort_by_key(|(order, ..)| *order);
        let mut contexts = Vec::new();
        for (_, pending, track) in failed {
            let first = !contexts.contains(&track.scope.id) && contexts.len() < MAX_CONTEXTS;
            if first && !pending {
                contexts.push(track.scope.id);
            }
            if first || pending {
                departed.push(track);
            }
        }
    }

    pub fn tracks(&self) -> Vec<Arc<Track>> {
        let state = self.state.lock();
        state.live.values().chain(&state.departed).cloned().collect()
    }

    /// How many tasks were ever submitted, and how many of them have not retired.
    pub fn tasks(&self) -> (u64, u64) {
        let state = self.state.lock();
        state.live.values().fold((state.departed_tasks, 0), |(submitted, pending), track| {
            (submitted + track.submitted(), pending + track.depth())
        })
    }

    /// What a reset or a loss has ended is no longer covered.
    pub fn join(&self) -> Join {
        let tracks = self.tracks();
        let alive = tracks.iter().filter(|track| track.scope.check_alive().is_ok());
        Join::of(alive.filter_map(|track| Cover::for_join(track, self.channel)), self.channel)
    }
}

/// One failure is kept for each context, since `resume` or a reset may take away any one of
/// them; but contexts come and go too.
const MAX_CONTEXTS: usize = 64;
