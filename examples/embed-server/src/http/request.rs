//! Reading the body of `POST /v1/embeddings`.

use serde::Deserialize;
use serde_json::Value;

use super::App;
use super::error::ApiError;
use crate::model::Refusal;

/// OpenAI's own limit.
const MAX_INPUTS: usize = 2048;

/// Other fields, `model` among them, are ignored: the server has one model.
#[derive(Deserialize)]
struct Fields {
    input: Value,
    encoding_format: Option<Format>,
    dimensions: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Float,
    Base64,
}

pub struct Parsed {
    pub texts: Vec<Vec<u32>>,
    pub tokens: usize,
    pub format: Format,
}

pub fn parse(app: &App, body: &[u8]) -> Result<Parsed, ApiError> {
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::invalid("the body must be a JSON object with an `input`"));
    }
    let fields: Fields = serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid(format!("the body is not a valid request: {error}")))?;
    let width = app.service.model.config.width;
    if fields.dimensions.is_some_and(|dimensions| dimensions != width) {
        return Err(ApiError::invalid(format!("`dimensions` can only be {width} for this model")));
    }
    let inputs = fields.input.as_array().map_or(std::slice::from_ref(&fields.input), Vec::as_slice);
    if inputs.is_empty() {
        return Err(ApiError::invalid("`input` is empty"));
    }
    if inputs.len() > MAX_INPUTS {
        let count = inputs.len();
        return Err(ApiError::too_large(format!("{count} inputs, and the limit is {MAX_INPUTS}")));
    }

    let (mut texts, mut tokens, limit) = (Vec::new(), 0, app.service.queue.limit());
    for (index, input) in inputs.iter().enumerate() {
        let text = input
            .as_str()
            .ok_or_else(|| ApiError::invalid("`input` must be a string or an array of strings"))?;
        let ids = app.tokenizer.encode(text).map_err(|refusal| {
            let message = format!("input {index} {refusal}");
            match refusal {
                Refusal::TooManyBytes(_) => ApiError::too_large(message),
                _ => ApiError::invalid(message),
            }
        })?;
        tokens += ids.len();
        // It would not fit an empty queue, so a 429 would invite retries that cannot succeed.
        if tokens > limit {
            return Err(ApiError::too_large(format!("the inputs have over {limit} tokens in all")));
        }
        texts.push(ids);
    }
    Ok(Parsed { texts, tokens, format: fields.encoding_format.unwrap_or_default() })
}
