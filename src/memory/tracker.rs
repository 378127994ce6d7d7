//! The last tasks that use a buffer. Conflicts are found for the buffer as a whole.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::event::{Point, Track};

#[derive(Clone, Default)]
pub(super) struct Tracker {
    /// It retires after every earlier use, so those need not be kept.
    writer: Option<Point>,
    /// Each stream's last read, sorted by stream.
    readers: SmallVec<[Point; 1]>,
    /// Retired readers are swept out when there are this many, so history costs nothing.
    sweep_at: usize,
}

impl Tracker {
    /// Records a use by task `sequence` of `track`, and adds to `hazards` the unretired tasks of
    /// other streams that it must wait for.
    #[inline]
    pub fn record(
        &mut self,
        track: &Arc<Track>,
        sequence: u64,
        writes: bool,
        hazards: &mut Vec<Point>,
    ) {
        let is_own = |point: &Point| Arc::ptr_eq(&point.track, track);
        let point = || Point { track: Arc::clone(track), sequence };
        if let Some(writer) = self.writer.as_ref().filter(|writer| !is_own(writer)) {
            if writer.is_reached() {
                self.writer = None;
            } else {
                hazards.push(writer.clone());
            }
        }
        if writes {
            if !self.readers.iter().all(is_own) {
                let others = self.readers.drain(..).filter(|reader| !is_own(reader));
                hazards.extend(others.filter(|reader| !reader.is_reached()));
            }
            match &mut self.writer {
                Some(writer) if is_own(writer) => writer.sequence = sequence,
                writer => *writer = Some(point()),
            }
        } else {
            match &mut *self.readers {
                [only] if is_own(only) => only.sequence = sequence,
                _ => self.add_reader(track, sequence),
            }
        }
    }

    fn add_reader(&mut self, track: &Arc<Track>, sequence: u64) {
        if self.readers.len() >= self.sweep_at {
            self.readers.retain(|reader| !reader.is_reached());
            self.sweep_at = self.readers.len() * 2 + 8;
        }
        match self.readers.binary_search_by_key(&track.label.id, |reader| reader.track.label.id) {
            Ok(index) => self.readers[index].sequence = sequence,
            Err(index) => self.readers.insert(index, Point { track: Arc::clone(track), sequence }),
        }
    }

    /// The unretired tasks that a use would conflict with.
    pub fn conflicts(&self, writes: bool) -> impl Iterator<Item = &Point> {
        let readers = self.readers.iter().filter(move |_| writes);
        self.writer.iter().chain(readers).filter(|point| !point.is_reached())
    }
}
