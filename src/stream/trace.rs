//! What the runtime tells `tracing`.

use tracing::{Dispatch, Level, Span};

use crate::error::{Error, Result};
use crate::event::{Event, Outcome, Point, Reach};
use crate::sync::Stamp;

const TASK: &str = "kernstream::task";
const HEALTH: &str = "kernstream::health";

/// How much work a task is.
#[derive(Clone, Copy)]
pub(super) enum Size {
    None,
    Bytes(usize),
    Blocks(u32),
}

/// The story of one task, kept only while someone listens.
pub(super) struct Trace {
    /// The submitter's, which the workers do not share if it was set for one thread.
    dispatch: Dispatch,
    span: Span,
    size: Size,
    queued: Stamp,
    started: Option<Stamp>,
    /// The stream and the number of each task that it waited for.
    waited_for: Vec<(u64, u64)>,
}

impl Trace {
    #[inline]
    pub fn begin(size: Size) -> Option<Self> {
        tracing::event_enabled!(target: TASK, Level::DEBUG).then(|| Self {
            dispatch: Dispatch::default(),
            span: Span::current(),
            size,
            queued: Stamp::now(),
            started: None,
            waited_for: Vec::new(),
        })
    }

    pub fn note_hazards(&mut self, hazards: &[Point]) {
        self.waited_for.extend(hazards.iter().map(|point| (point.track.label.id, point.sequence)));
    }

    pub fn note_event(&mut self, event: Option<&Event>) {
        let outcome = event.map(Event::outcome);
        self.waited_for.extend(outcome.map(|event| (event.track.label.id, event.sequence)));
    }

    /// It is handed to whoever runs it. Only the first call counts.
    pub fn starts(&mut self) {
        self.started.get_or_insert_with(Stamp::now);
    }

    pub fn finish(
        self,
        outcome: &Outcome,
        result: &Result<()>,
        now: Stamp,
        device_times: Option<(Stamp, Stamp)>,
    ) {
        let Some(origin) = &outcome.origin else { return };
        let (started, ended) = device_times.unwrap_or((self.started.unwrap_or(now), now));
        let (bytes, blocks) = match self.size {
            Size::None => (None, None),
            Size::Bytes(bytes) => (Some(bytes), None),
            Size::Blocks(blocks) => (None, Some(blocks)),
        };
        let _ = crate::sync::catch_panic(|| {
            tracing::dispatcher::with_default(&self.dispatch, || {
                tracing::debug!(
                    target: TASK,
                    parent: &self.span,
                    name = &*origin.name,
                    kind = origin.kind.as_str(),
                    bytes,
                    blocks,
                    ok = result.is_ok(),
                    queued_ns = self.queued.0,
                    started_ns = started.0,
                    ended_ns = ended.0,
                    waited_for = ?self.waited_for,
                );
            });
        });
    }
}

pub(super) fn failed(error: &Error, stops: Option<Reach>) {
    tracing::warn!(target: HEALTH, %error, ?stops, "task failed");
}

pub(super) fn resumed(device: &str, stream: Option<&str>) {
    tracing::info!(target: HEALTH, device, stream, "resumed");
}

pub(super) fn reset(device: &str) {
    tracing::info!(target: HEALTH, device, "context reset");
}

pub(super) fn device_lost(error: &Error) {
    tracing::error!(target: HEALTH, %error, "device lost");
}
