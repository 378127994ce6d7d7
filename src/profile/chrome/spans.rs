//! The host's spans: each as a whole, and each stretch that a thread spent inside it.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tracing::Metadata;

use super::sink::{Sink, Track};
use crate::profile::json::Json;
use crate::profile::record::{SpanChange, Task};

const MOST_OPEN: usize = 1 << 16;
/// A span whose fields are this long takes no more.
const LONGEST_FIELDS: usize = 2048;
/// Entries pile up only if their exits were dropped.
const MOST_ENTRIES: usize = 64;

#[derive(Default)]
pub(super) struct Spans {
    /// By the id that `tracing` gave it, which is used again after it closes.
    open: BTreeMap<u64, Span>,
    count: u64,
}

pub(super) struct Span {
    /// Its id in the trace.
    pub serial: u64,
    pub metadata: &'static Metadata<'static>,
    pub fields: String,
    parent: Option<u64>,
    /// The outermost span around it, or itself.
    root: u64,
    opened: u64,
    thread: u64,
    /// The threads inside it, and since when.
    entries: SmallVec<[(u64, u64); 2]>,
    spent: Spent,
}

/// By the tasks under a span, in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Spent {
    tasks: u64,
    queued: u64,
    running: u64,
}

impl Spent {
    fn add(&mut self, other: Self) {
        self.tasks += other.tasks;
        self.queued = self.queued.saturating_add(other.queued);
        self.running = self.running.saturating_add(other.running);
    }
}

impl Spans {
    /// Adds the task's time to its span. Gives that span, and the outermost one around it.
    pub fn charge(&mut self, task: &Task) -> Option<(&Span, &Span)> {
        let id = task.span?;
        let spent = Spent { tasks: 1, queued: task.queue_wait(), running: task.duration() };
        self.open.get_mut(&id)?.spent.add(spent);
        let span = self.open.get(&id)?;
        Some((span, self.open.get(&span.root).unwrap_or(span)))
    }

    pub fn change(
        &mut self,
        sink: &mut Sink,
        id: u64,
        at: u64,
        thread: u64,
        change: &SpanChange,
        fields: &str,
    ) {
        let is_full = self.open.len() >= MOST_OPEN;
        match (change, self.open.get_mut(&id)) {
            (SpanChange::Opened { .. }, _) if is_full => sink.unwritten += 1,
            (&SpanChange::Opened { parent, metadata }, _) => {
                self.count += 1;
                let root = parent.and_then(|id| self.open.get(&id)).map_or(id, |outer| outer.root);
                let (serial, fields) = (self.count, fields.into());
                let (entries, spent) = Default::default();
                let span = Span {
                    serial,
                    metadata,
                    fields,
                    parent,
                    root,
                    opened: at,
                    thread,
                    entries,
                    spent,
                };
                self.open.insert(id, span);
            }
            (_, None) => {}
            (SpanChange::Recorded, Some(span)) if span.fields.len() < LONGEST_FIELDS => {
                span.fields.push_str(fields);
            }
            (SpanChange::Entered, Some(span)) if span.entries.len() < MOST_ENTRIES => {
                span.entries.push((thread, at));
            }
            (SpanChange::Recorded | SpanChange::Entered, Some(_)) => sink.unwritten += 1,
            (SpanChange::Exited, Some(span)) => {
                if let Some(index) = span.entries.iter().rposition(|(of, _)| *of == thread) {
                    let entry = span.entries.remove(index);
                    span.write_stretch(sink, entry, at);
                }
            }
            (SpanChange::Closed, Some(_)) => drop(self.close(sink, id, at)),
        }
    }

    fn close(&mut self, sink: &mut Sink, id: u64, at: u64) -> Option<Span> {
        let span = self.open.remove(&id)?;
        if let Some(parent) = span.parent.and_then(|id| self.open.get_mut(&id)) {
            parent.spent.add(span.spent);
        }
        let json = span.edge(sink, "b", span.opened).raw(r#","args":{"fields":"#);
        json.object(&span.fields).raw(r#","target":"#).string(span.metadata.target());
        json.raw(r#","tasks":"#).number(span.spent.tasks);
        json.raw(r#","queued_us":"#).micros(span.spent.queued);
        json.raw(r#","running_us":"#).micros(span.spent.running).raw("}}");
        span.edge(sink, "e", at).raw("}");
        Some(span)
    }

    /// Ends what is still open, children first.
    pub fn finish(&mut self, sink: &mut Sink, at: u64) {
        let mut open: Vec<_> = self.open.iter().map(|(id, span)| (span.serial, *id)).collect();
        open.sort_unstable();
        for (_, id) in open.into_iter().rev() {
            if let Some(span) = self.close(sink, id, at) {
                span.entries.iter().for_each(|entry| span.write_stretch(sink, *entry, at));
            }
            sink.commit();
        }
    }
}

impl Span {
    fn edge<'a>(&self, sink: &'a mut Sink, phase: &str, at: u64) -> &'a mut String {
        let json = sink.event(phase, Track::host(self.thread), at).raw(r#","cat":"span","name":"#);
        json.string(self.metadata.name()).raw(r#","id2":{"local":""#).number(self.serial).raw("\"}")
    }

    fn write_stretch(&self, sink: &mut Sink, (thread, entered): (u64, u64), exited: u64) {
        let json = sink.event("X", Track::host(thread), entered);
        json.raw(r#","dur":"#).micros(exited.saturating_sub(entered));
        json.raw(r#","cat":"entered","name":"#).string(self.metadata.name());
        json.raw(r#","args":{"span":"#).number(self.serial).raw("}}");
    }
}
