//! The ranges of an allocation that a task was to write, and did not.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::Error;

/// Past this many ranges, a new one takes a neighbour's cause and merges with it if they touch.
const MAX_CAUSES: usize = 4096;

/// Disjoint ranges by their start, each with its end and its cause.
#[derive(Default)]
pub(super) struct Marks(BTreeMap<usize, (usize, Error)>);

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The start of the last mark that overlaps `range`.
    fn last_within(&self, range: &Range<usize>) -> Option<usize> {
        let (&start, (end, _)) = self.0.range(..range.end).next_back()?;
        (*end > range.start && !range.is_empty()).then_some(start)
    }

    pub fn cause(&self, range: &Range<usize>) -> Option<&Error> {
        self.last_within(range).map(|start| &self.0[&start].1)
    }

    pub fn clear(&mut self, range: &Range<usize>) {
        while let Some(start) = self.last_within(range) {
            let Some((end, cause)) = self.0.remove(&start) else { break };
            if end > range.end {
                self.0.insert(range.end, (end, cause.clone()));
            }
            if start < range.start {
                self.0.insert(start, (range.start, cause));
            }
        }
    }

    pub fn mark(&mut self, range: &Range<usize>, cause: &Error) {
        if range.is_empty() {
            return;
        }
        self.clear(range);
        let (mut start, mut mark) = (range.start, (range.end, cause.clone()));
        if self.0.len() >= MAX_CAUSES {
            let before = self.0.range(..start).next_back();
            if let Some((&other, (end, cause))) = before.or(self.0.first_key_value()) {
                mark.1 = cause.clone();
                start = if *end == start { other } else { start };
            }
            mark = self.0.remove(&range.end).unwrap_or(mark);
        }
        self.0.insert(start, mark);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(marks: &Marks, len: usize) -> String {
        let cause = |at| marks.cause(&(at..at + 1)).map_or(".", Error::message);
        (0..len).map(cause).collect()
    }

    #[test]
    fn later_marks_and_clears_cut_earlier_marks() {
        let mut marks = Marks::default();
        marks.mark(&(1..9), &Error::task_failed("a"));
        marks.mark(&(3..5), &Error::task_failed("b"));
        marks.clear(&(4..7));
        marks.clear(&(2..2));
        assert_eq!(marked(&marks, 10), ".aab...aa.");
        assert!(marks.cause(&(4..7)).is_none() && marks.cause(&(2..2)).is_none());
    }

    #[test]
    fn endless_failures_merge_without_marking_more() {
        let mut marks = Marks::default();
        for at in (0..20_000).chain((20_001..40_000).rev()) {
            marks.mark(&(at..at + 1), &Error::task_failed("x"));
        }
        assert!(marks.0.len() <= MAX_CAUSES + 1);
        assert_eq!(marked(&marks, 40_000), "x".repeat(20_000) + "." + &"x".repeat(19_999));
    }
}
