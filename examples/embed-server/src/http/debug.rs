//! Traces on demand, and injected faults.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use kernstream::profile::{Capture, Summary};
use kernstream::testing::Faults;
use serde_json::json;

use super::error::ApiError;
use super::{App, json_response};

const MAX_SECONDS: f64 = 30.0;
const MAX_TRACE_BYTES: u64 = 64 << 20;

/// A Chrome trace of the next `?seconds=`.
pub async fn trace(State(app): State<Arc<App>>, uri: Uri) -> Result<Response, ApiError> {
    let file = tempfile::NamedTempFile::new().map_err(ApiError::internal)?;
    let writer = file.reopen().map_err(ApiError::internal)?;
    record(&app, &uri, Capture::writer(writer).max_bytes(MAX_TRACE_BYTES)).await?;
    let trace = tokio::task::spawn_blocking(move || std::fs::read(file)).await;
    let trace = trace.map_err(ApiError::internal)?.map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], trace).into_response())
}

/// Where the time of the next `?seconds=` goes.
pub async fn profile(State(app): State<Arc<App>>, uri: Uri) -> Result<Response, ApiError> {
    let summary = record(&app, &uri, Capture::summary_only()).await?;
    let kernels = summary.kernels.iter().map(|kernel| {
        json!({ "name": kernel.name, "count": kernel.count, "seconds": kernel.total.as_secs_f64() })
    });
    let device = summary.devices.first();
    Ok(json_response(&json!({
        "seconds": summary.duration.as_secs_f64(),
        "tasks": summary.tasks,
        "dropped": summary.dropped,
        "busy_seconds": device.map(|device| device.busy.as_secs_f64()),
        "overhead_share": device.map(|device| device.overhead_share()),
        "kernels": kernels.collect::<Vec<_>>(),
    })))
}

async fn record(app: &App, uri: &Uri, capture: Capture) -> Result<Summary, ApiError> {
    let seconds = uri.query().unwrap_or("seconds=1").strip_prefix("seconds=");
    let seconds = seconds.and_then(|seconds| seconds.parse().ok());
    let seconds = seconds.filter(|seconds| *seconds > 0.0 && *seconds <= MAX_SECONDS);
    let seconds = seconds.ok_or_else(|| {
        ApiError::invalid(format!("the query is `seconds=`, above 0 and at most {MAX_SECONDS}"))
    })?;
    // A task of its own, so that the recording ends even if the client leaves.
    let profiler = app.profiler.clone();
    let recording = tokio::spawn(async move {
        let started = profiler.start(capture).await;
        started.map_err(|error| ApiError::new(StatusCode::CONFLICT, "not_recording", error))?;
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
        Ok(profiler.finish().await?)
    });
    recording.await.map_err(ApiError::internal)?
}

/// Routed only with `--fault-injection`.
pub async fn inject(
    State(app): State<Arc<App>>,
    Path((fault, number)): Path<(String, String)>,
) -> Result<StatusCode, ApiError> {
    let number = number.parse().map_err(|_| ApiError::invalid("a fault ends in a whole number"))?;
    let faults = Faults::on(&app.service.device);
    match fault.as_str() {
        "task" => faults.fail_nth_task(number),
        "allocation" => faults.fail_nth_allocation(number),
        "latency" => faults.add_latency(Duration::from_millis(number)),
        _ => return Err(ApiError::invalid("a fault is `task`, `allocation` or `latency`")),
    };
    Ok(StatusCode::NO_CONTENT)
}

pub async fn lose_device(State(app): State<Arc<App>>) -> StatusCode {
    Faults::on(&app.service.device).lose_device();
    StatusCode::NO_CONTENT
}

pub async fn clear_faults(State(app): State<Arc<App>>) -> StatusCode {
    Faults::on(&app.service.device).clear();
    StatusCode::NO_CONTENT
}
