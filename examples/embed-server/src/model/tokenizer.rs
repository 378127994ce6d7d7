use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tokenizers::TruncationParams;

use super::Config;

/// The tokenizer needs some hundred times a text's size, so longer ones are refused unread.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// Turns texts into token ids that the model has, no more of them than it takes.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    max_tokens: usize,
}

/// Why a text has no tokens.
#[derive(Debug)]
pub enum Refusal {
    Empty,
    TooManyBytes(usize),
    TooManyTokens { tokens: usize, limit: usize },
    Unreadable(tokenizers::Error),
}

impl Tokenizer {
    pub fn load(
        folder: &Path,
        config: &Config,
        max_tokens: Option<usize>,
        truncate: bool,
    ) -> Result<Self> {
        let (path, most) = (folder.join("tokenizer.json"), config.positions);
        let max_tokens = max_tokens.unwrap_or(most);
        ensure!(
            (3..=most).contains(&max_tokens),
            "--max-tokens is from 3 to {most} for this model"
        );
        let mut inner = tokenizers::Tokenizer::from_file(&path)
            .map_err(|error| anyhow!(error))
            .with_context(|| format!("reading {}", path.display()))?;
        let cut =
            truncate.then(|| TruncationParams { max_length: max_tokens, ..Default::default() });
        inner.with_padding(None).with_truncation(cut).map_err(|error| anyhow!(error))?;
        let special = inner.encode_fast("", true).map_err(|error| anyhow!(error))?;
        let mut ids = inner.get_vocab(true).into_values().chain(special.get_ids().iter().copied());
        ensure!(ids.all(|id| config.takes(&[id])), "the tokenizer has words that the model lacks");
        Ok(Self { inner, max_tokens })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Refusal> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Refusal::TooManyBytes(text.len()));
        }
        let encoding = self.inner.encode_fast(text, true).map_err(Refusal::Unreadable)?;
        match encoding.len() {
            tokens if tokens == 0 || text.is_empty() => Err(Refusal::Empty),
            tokens if tokens > self.max_tokens => {
                Err(Refusal::TooManyTokens { tokens, limit: self.max_tokens })
            }
            _ => Ok(encoding.get_ids().to_vec()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "is empty"),
            Self::TooManyBytes(bytes) => {
                write!(f, "has {bytes} bytes, and the limit is {MAX_TEXT_BYTES}")
            }
            Self::TooManyTokens { tokens, limit } => {
                write!(f, "has {tokens} tokens, and the limit is {limit}")
            }
            Self::Unreadable(error) => write!(f, "cannot be tokenized: {error}"),
        }
    }
}
