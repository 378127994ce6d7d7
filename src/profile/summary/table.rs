//! The summary for a terminal.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::Summary;

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} tasks in {}", self.tasks, time(self.duration))?;
        let remarks = [
            (self.failed, "failed"),
            (self.cancelled, "cancelled or stopped"),
            (self.dropped, "records dropped, so these figures are incomplete"),
            (self.unwritten, "records left out of the trace"),
        ];
        for (count, remark) in remarks.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, "; {count} {remark}")?;
        }

        let kernels = self.kernels.iter().map(|row| {
            let [total, p50, p99, queue_p50, queue_p99] =
                [row.total, row.p50, row.p99, row.queue_p50, row.queue_p99].map(time);
            let (name, count) = (plain(&row.name), row.count.to_string());
            [name, plain(&row.device), count, total, p50, p99, queue_p50, queue_p99]
        });
        let heads = ["kernel", "device", "count", "total", "p50", "p99", "queue p50", "queue p99"];
        table(f, heads, kernels)?;

        let copies = self.copies.iter().map(|row| {
            let (size, rate) = (bytes(row.bytes as f64), bytes(row.bytes_per_second()) + "/s");
            let (kind, count) = (row.kind.to_string(), row.count.to_string());
            [kind, plain(&row.device), count, time(row.total), size, rate]
        });
        table(f, ["copy", "device", "count", "total", "size", "bandwidth"], copies)?;

        let streams = self.streams.iter().map(|row| {
            let busy = time_and_share(row.busy, row.busy_share);
            [plain(&row.name), plain(&row.device), row.tasks.to_string(), busy]
        });
        table(f, ["stream", "device", "tasks", "busy"], streams)?;

        let devices = self.devices.iter().map(|row| {
            let [busy, computing, copying] = [row.busy, row.computing, row.copying].map(time);
            let overlap = time_and_share(row.overlap, row.overlap_share());
            let overhead = time_and_share(row.overhead, row.overhead_share());
            [plain(&row.device), busy, computing, copying, overlap, overhead]
        });
        table(
            f,
            ["device", "busy", "computing", "copying", "copies overlapped", "overhead"],
            devices,
        )
    }
}

/// Names go to the left, and figures to the right. A table with no rows is left out.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = std::iter::once(heads.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    writeln!(f)?;
    for row in &rows {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            match (column, heads[column]) {
                (0, _) => write!(f, "\n{cell:width$}")?,
                (_, "device") => write!(f, "  {cell:width$}")?,
                _ => write!(f, "  {cell:>width$}")?,
            }
        }
    }
    Ok(())
}

/// A name must not steer the terminal.
fn plain(name: &str) -> String {
    let shown =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    name.chars().map(shown).collect()
}

/// To three digits, in the largest unit that leaves one before the point.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

fn time(time: Duration) -> String {
    scaled(time.as_nanos() as f64, &["ns", "µs", "ms", "s"])
}

fn bytes(count: f64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB"])
}

fn time_and_share(part: Duration, share: f64) -> String {
    format!("{} ({:.1}%)", time(part), 100.0 * share)
}
