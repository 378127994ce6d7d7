//! Counters and gauges through the `metrics` crate.
