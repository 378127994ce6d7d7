//! A recording in figures.

mod coverage;
mod histogram;
mod table;
mod tally;

use std::time::Duration;

pub(super) use tally::Tally;

use crate::error::TaskKind;

/// What a recording saw. `Display` lays it out for a terminal.
///
/// For each device it lists up to 512 kernels and 1,024 streams. The rest are summed up in a row
/// named `(others)`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// From the start of the recording to its finish.
    pub duration: Duration,
    /// Tasks of every kind, with any result.
    pub tasks: u64,
    /// Those of them that failed.
    pub failed: u64,
    /// Those of them that were cancelled or stopped.
    pub cancelled: u64,
    /// Records that found the [buffer](super::Capture::buffer) full. They are in neither the
    /// trace nor these figures.
    pub dropped: u64,
    /// Records that are in these figures but not in the trace, chiefly because it had reached
    /// its [size limit](super::Capture::max_bytes).
    pub unwritten: u64,
    /// By total time, the longest first.
    pub kernels: Vec<KernelSummary>,
    /// By device, and then by id.
    pub streams: Vec<StreamSummary>,
    /// By device and kind.
    pub copies: Vec<CopySummary>,
    /// By selector.
    pub devices: Vec<DeviceSummary>,
}

/// The launches of one name on one device that succeeded. Percentiles are within 2%.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelSummary {
    /// The [task's name](crate::TaskInfo::name).
    pub name: String,
    /// The device's selector.
    pub device: String,
    /// How many there were.
    pub count: u64,
    /// How long they ran, together.
    pub total: Duration,
    /// The median time that one ran.
    pub p50: Duration,
    /// The time that 99% ran within.
    pub p99: Duration,
    /// The median time from submission to start.
    pub queue_p50: Duration,
    /// The time that 99% started within.
    pub queue_p99: Duration,
}

/// One stream.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StreamSummary {
    /// Its [id](crate::Stream::id), or 0 for `(others)`.
    pub id: u64,
    /// Its [name](crate::Stream::name).
    pub name: String,
    /// The device's selector.
    pub device: String,
    /// Its tasks, with any result.
    pub tasks: u64,
    /// How long they ran. Waiting does not count.
    pub busy: Duration,
    /// That as a share of the recording's duration.
    pub busy_share: f64,
}

/// The uploads, downloads, copies or fills on one device that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CopySummary {
    /// Which of the four.
    pub kind: TaskKind,
    /// The device's selector.
    pub device: String,
    /// How many there were.
    pub count: u64,
    /// Their size, together.
    pub bytes: u64,
    /// How long they ran, together.
    pub total: Duration,
}

/// One device's time. Tasks that run side by side count once.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceSummary {
    /// Its selector.
    pub device: String,
    /// Any task ran, host work too.
    pub busy: Duration,
    /// A kernel ran.
    pub computing: Duration,
    /// An upload, download, copy or fill ran.
    pub copying: Duration,
    /// Both at once.
    pub overlap: Duration,
    /// A task was ready and none ran: the time that the runtime and the driver took to hand work
    /// over, waking a thread included.
    pub overhead: Duration,
}

fn share(part: Duration, whole: Duration) -> f64 {
    if whole.is_zero() { 0.0 } else { part.div_duration_f64(whole) }
}

impl CopySummary {
    /// The bandwidth of one of them, while it ran.
    pub fn bytes_per_second(&self) -> f64 {
        self.bytes as f64 * share(Duration::from_secs(1), self.total)
    }
}

impl DeviceSummary {
    /// How much of the copying was hidden behind kernels, from 0 to 1.
    pub fn overlap_share(&self) -> f64 {
        share(self.overlap, self.copying)
    }

    /// The overhead as a share of the time in which the device had something to do.
    pub fn overhead_share(&self) -> f64 {
        share(self.overhead, self.overhead.saturating_add(self.busy))
    }
}
