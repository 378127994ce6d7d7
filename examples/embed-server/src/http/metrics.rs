//! `GET /metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;

use super::App;

const BUCKETS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// The answers to embedding requests.
#[derive(Default)]
pub struct Responses(Mutex<Tally>);

#[derive(Clone, Default)]
struct Tally {
    statuses: BTreeMap<u16, u64>,
    within: [u64; BUCKETS.len()],
    seconds: f64,
}

impl Responses {
    pub fn record(&self, status: StatusCode, took: Duration) {
        let (seconds, mut tally) =
            (took.as_secs_f64(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        *tally.statuses.entry(status.as_u16()).or_default() += 1;
        tally.seconds += seconds;
        for (count, bound) in tally.within.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
    }

    fn describe(&self) -> String {
        let tally = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut text = String::from("# TYPE embed_responses_total counter\n");
        for (status, count) in &tally.statuses {
            text += &format!("embed_responses_total{{status=\"{status}\"}} {count}\n");
        }
        let (name, all) = ("embed_response_seconds", tally.statuses.values().sum::<u64>());
        text += &format!("# TYPE {name} histogram\n");
        for (bound, count) in BUCKETS.iter().zip(tally.within) {
            text += &format!("{name}_bucket{{le=\"{bound}\"}} {count}\n");
        }
        text += &format!("{name}_bucket{{le=\"+Inf\"}} {all}\n");
        text + &format!("{name}_sum {}\n{name}_count {all}\n", tally.seconds)
    }
}

pub async fn handle(State(app): State<Arc<App>>) -> String {
    let (service, counts) = (&app.service, &app.service.counts);
    let device = service.device.counters();
    let in_progress = app.limits.max_requests as usize - app.seats.available_permits();
    let series = [
        ("batches_total", counts.batches.load(Relaxed)),
        ("tokens_total", counts.tokens.load(Relaxed)),
        ("failed_batches_total", counts.failed_batches.load(Relaxed)),
        ("abandoned_batches_total", counts.abandoned_batches.load(Relaxed)),
        ("recoveries_total", counts.recoveries.load(Relaxed)),
        ("ready", service.is_ready().into()),
        ("requests_in_progress", in_progress as u64),
        ("queued_tokens", service.queue.tokens() as u64),
        ("device_tasks_total", device.submitted),
        ("device_tasks_pending", device.queue_depth),
        ("device_bytes_in_use", device.memory.in_use as u64),
        ("device_bytes_pooled", device.memory.pooled as u64),
    ];
    let lines = series.map(|(name, value)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# TYPE embed_{name} {kind}\nembed_{name} {value}\n")
    });
    app.responses.describe() + &lines.concat()
}
