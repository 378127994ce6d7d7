//! `POST /v1/embeddings`. When a client disconnects or its deadline passes, the handler's future
//! is dropped, and that alone withdraws its texts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;

use super::error::ApiError;
use super::request::{self, Format};
use super::{App, MAX_BODY_BYTES, json_response};

/// A body or an answer that is smaller takes less time than handing it to another thread.
const SMALL_BODY_BYTES: usize = 512;
const SMALL_ANSWER_TEXTS: usize = 8;

#[derive(Serialize)]
struct Answer<'a> {
    object: &'static str,
    data: Vec<Item>,
    model: &'a str,
    usage: Usage,
}

#[derive(Serialize)]
struct Item {
    object: &'static str,
    index: usize,
    embedding: Embedding,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Embedding {
    Float(Vec<f32>),
    Base64(String),
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: usize,
    total_tokens: usize,
}

pub async fn handle(State(app): State<Arc<App>>, request: Request) -> Response {
    let started = Instant::now();
    let answered = async {
        let deadline = deadline(request.headers(), app.limits.deadline())?;
        tokio::time::timeout(deadline, embed(&app, request)).await.map_err(|_| {
            let message = format!("the deadline of {} ms has passed", deadline.as_millis());
            ApiError::new(StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded", message)
        })?
    };
    let response = answered.await.into_response();
    app.responses.record(response.status(), started.elapsed());
    response
}

fn deadline(headers: &HeaderMap, longest: Duration) -> Result<Duration, ApiError> {
    let Some(value) = headers.get("x-deadline-ms") else { return Ok(longest) };
    match value.to_str().map(str::parse) {
        Ok(Ok(millis @ 1..)) => Ok(longest.min(Duration::from_millis(millis))),
        _ => Err(ApiError::invalid("`x-deadline-ms` must be a positive whole number")),
    }
}

async fn embed(app: &Arc<App>, request: Request) -> Result<Response, ApiError> {
    let seat = Arc::clone(&app.seats).try_acquire_owned().map(Arc::new);
    let seat = seat.map_err(|_| ApiError::overloaded("too many requests are in progress"))?;
    let body = Bytes::from_request(request, &()).await.map_err(|rejection| {
        if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE {
            return ApiError::too_large(format!("the body is over {MAX_BODY_BYTES} bytes"));
        }
        ApiError::invalid(rejection)
    })?;
    let small = body.len() <= SMALL_BODY_BYTES;
    let parsed = compute(app, &seat, small, move |app| request::parse(app, &body)).await??;

    let answers = app.service.queue.push(parsed.texts);
    let mut rows = Vec::new();
    for answer in answers.ok_or_else(|| ApiError::overloaded("the queue is full"))? {
        let row = answer.await.map_err(|_| ApiError::unavailable("the service has stopped"))??;
        if !row.iter().all(|value| value.is_finite()) {
            return Err(ApiError::internal("the model's output is not finite"));
        }
        rows.push(row);
    }
    let (small, format, tokens) = (rows.len() <= SMALL_ANSWER_TEXTS, parsed.format, parsed.tokens);
    compute(app, &seat, small, move |app| render(&app.model_name, rows, format, tokens)).await
}

/// Long work leaves the executor. It cannot be cancelled, so it keeps the request's seat.
async fn compute<T: Send + 'static>(
    app: &Arc<App>,
    seat: &Arc<OwnedSemaphorePermit>,
    small: bool,
    work: impl FnOnce(&App) -> T + Send + 'static,
) -> Result<T, ApiError> {
    if small {
        return Ok(work(app));
    }
    let (app, seat) = (Arc::clone(app), Arc::clone(seat));
    let work = tokio::task::spawn_blocking(move || {
        let _seat = seat;
        work(&app)
    });
    work.await.map_err(ApiError::internal)
}

fn render(model: &str, rows: Vec<Vec<f32>>, format: Format, tokens: usize) -> Response {
    let items = rows.into_iter().enumerate().map(|(index, row)| {
        let embedding = match format {
            Format::Float => Embedding::Float(row),
            Format::Base64 => {
                Embedding::Base64(BASE64_STANDARD.encode(bytemuck::cast_slice::<_, u8>(&row)))
            }
        };
        Item { object: "embedding", index, embedding }
    });
    let usage = Usage { prompt_tokens: tokens, total_tokens: tokens };
    json_response(&Answer { object: "list", data: items.collect(), model, usage })
}
