//! The HTTP interface.

mod debug;
mod embeddings;
mod error;
mod metrics;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use kernstream::profile::Profiler;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::model::Tokenizer;
use crate::service::Service;
use error::ApiError;

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Limits {
    /// How long a request may take; past it, it gets 504
    #[arg(long, default_value_t = 30_000, value_parser = clap::value_parser!(u32).range(1..))]
    deadline_ms: u32,
    /// The most requests in progress; past it, they get 429
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..))]
    max_requests: u16,
    /// Lets any client break the device through /debug/faults. For tests only
    #[arg(long)]
    fault_injection: bool,
}

impl Limits {
    pub fn deadline(&self) -> Duration {
        Duration::from_millis(self.deadline_ms.into())
    }
}

struct App {
    service: Arc<Service>,
    tokenizer: Tokenizer,
    model_name: String,
    profiler: Profiler,
    limits: Limits,
    seats: Arc<Semaphore>,
    responses: metrics::Responses,
}

pub fn router(
    service: Arc<Service>,
    tokenizer: Tokenizer,
    model_name: String,
    profiler: Profiler,
    limits: Limits,
) -> Router {
    let mut router = Router::new()
        .route("/v1/embeddings", post(embeddings::handle))
        .route("/v1/models", get(models))
        .route("/health", get(health))
        .route("/metrics", get(metrics::handle))
        .route("/debug/trace", get(debug::trace))
        .route("/debug/profile", get(debug::profile));
    if limits.fault_injection {
        router = router
            .route("/debug/faults", delete(debug::clear_faults))
            .route("/debug/faults/loss", post(debug::lose_device))
            .route("/debug/faults/{fault}/{number}", post(debug::inject));
    }
    let (seats, responses) = (Arc::new(Semaphore::new(limits.max_requests.into())), <_>::default());
    let app = App { service, tokenizer, model_name, profiler, limits, seats, responses };
    router
        .fallback(async |uri: Uri| {
            ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            let message = format!("{} does not take {method}", uri.path());
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(app))
}

fn json_response(value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn health(State(app): State<Arc<App>>) -> Result<Response, ApiError> {
    if !app.service.is_ready() {
        return Err(ApiError::unavailable("the device is being recovered"));
    }
    let device = app.service.device.info().selector();
    Ok(json_response(&json!({ "status": "ok", "device": device, "model": app.model_name })))
}

async fn models(State(app): State<Arc<App>>) -> Response {
    let model = json!({ "id": app.model_name, "object": "model", "created": 0, "owned_by": "" });
    json_response(&json!({ "object": "list", "data": [model] }))
}
