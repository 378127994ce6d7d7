//! The conformance suite: kernstream's contract as cases that run on any device.

mod report;

pub use report::{CaseResult, Outcome, Report};

/// The suite's kernels, as portable source.
pub const KERNELS: &str = include_str!("../kernels/conformance.c");

/// What to run, and with which kernels.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// [`KERNELS`], built ahead of time for a device that cannot compile them.
    pub module: Option<Vec<u8>>,
    /// Runs only the cases whose names contain this text.
    pub filter: Option<String>,
}
