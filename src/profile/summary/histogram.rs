//! Percentiles in bounded memory.

use std::time::Duration;

/// Each power of two has 32 buckets, so a bucket's middle is within 1/64 of its values.
const FINE_BITS: u32 = 5;

#[derive(Default)]
pub(super) struct Histogram {
    buckets: Vec<u64>,
    pub count: u64,
    pub total: u64,
    least: u64,
    most: u64,
}

impl Histogram {
    pub fn add(&mut self, nanos: u64) {
        let shift = (nanos | 1).ilog2().saturating_sub(FINE_BITS);
        let index = ((shift as usize) << FINE_BITS) + (nanos >> shift) as usize;
        if index >= self.buckets.len() {
            self.buckets.resize(index + 1, 0);
        }
        self.buckets[index] += 1;
        self.least = if self.count == 0 { nanos } else { self.least.min(nanos) };
        self.most = self.most.max(nanos);
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
    }

    /// The least value that `percent` of all are within.
    pub fn percentile(&self, percent: u64) -> Duration {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let reaches_rank = |count: &u64| {
            seen += count;
            seen >= rank
        };
        let index = self.buckets.iter().position(reaches_rank).unwrap_or(0) as u64;
        let shift = (index >> FINE_BITS).saturating_sub(1);
        let middle = ((index - (shift << FINE_BITS)) << shift) + (1 << shift) / 2;
        Duration::from_nanos(middle.clamp(self.least, self.most))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn percentiles_are_within_two_percent(
            values in prop::collection::vec((any::<u64>(), 0..64u32), 1..300),
        ) {
            let mut values: Vec<_> = values.iter().map(|(bits, shift)| bits >> shift).collect();
            let mut histogram = Histogram::default();
            values.iter().for_each(|value| histogram.add(*value));
            values.sort_unstable();
            for percent in [50, 99] {
                let exact = values[(values.len() * percent).div_ceil(100) - 1];
                let found = histogram.percentile(percent as u64).as_nanos() as u64;
                assert!(found.abs_diff(exact) <= exact / 50, "p{percent}: {found}, not {exact}");
            }
        }
    }
}
