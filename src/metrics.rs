//! A device's [`Counters`] and [`Health`], through the [`metrics`] crate.
//!
//! Tasks do not touch the recorder. Call [`publish`] before each scrape, or on a timer.
//!
//! ```
//! # #[tokio::main] async fn main() -> kernstream::Result<()> {
//! let device = kernstream::Runtime::new().device("cpu").await?;
//! kernstream::metrics::publish(&device);
//! # Ok(()) }
//! ```

use metrics::Unit::{Bytes, Count};
use metrics::{counter, describe_counter, describe_gauge, gauge};

use crate::{Counters, Device, Health};

/// Sets the `kernstream_*` series of the current recorder, with the device's selector as their
/// `device` label. It does not wait for the device.
pub fn publish(device: &Device) {
    let labels = [("device", device.info().selector())];
    let Counters {
        submitted,
        retired,
        failed,
        cancelled,
        bytes_copied,
        queue_depth,
        streams,
        memory,
    } = device.counters();
    let health = device.health();
    let Health { lost, stopped, stalled, .. } = &health;

    let counters = [
        ("kernstream_tasks_submitted_total", submitted, Count, "Tasks that were accepted."),
        ("kernstream_tasks_retired_total", retired, Count, "Tasks that ended, with any result."),
        ("kernstream_tasks_failed_total", failed, Count, "Tasks that failed."),
        ("kernstream_tasks_cancelled_total", cancelled, Count, "Tasks cancelled or stopped."),
        ("kernstream_copied_bytes_total", bytes_copied, Bytes, "Uploads, downloads and copies."),
    ];
    for (name, value, unit, help) in counters {
        describe_counter!(name, unit, help);
        counter!(name, &labels).absolute(value);
    }

    let gauges = [
        ("kernstream_queue_depth", queue_depth as f64, Count, "Tasks that have not ended."),
        ("kernstream_streams", streams as f64, Count, "Streams that have a handle."),
        ("kernstream_stalled_streams", stalled.len() as f64, Count, "As the watchdog last saw."),
        ("kernstream_memory_in_use_bytes", memory.in_use as f64, Bytes, "Held by buffers."),
        ("kernstream_memory_pooled_bytes", memory.pooled as f64, Bytes, "Kept for reuse."),
        ("kernstream_stopped", f64::from(*stopped), Count, "1 while a stream is stopped."),
        ("kernstream_lost", f64::from(lost.is_some()), Count, "1 while the device is lost."),
        ("kernstream_healthy", f64::from(health.is_healthy()), Count, "1 while all is well."),
    ];
    for (name, value, unit, help) in gauges {
        describe_gauge!(name, unit, help);
        gauge!(name, &labels).set(value);
    }
}
