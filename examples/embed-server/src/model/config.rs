use anyhow::{Result, ensure};
use serde::Deserialize;

/// Matrices are stored in panels of this many output columns, which is what one step of the
/// GEMM's widest microkernel reads.
pub const PANEL: usize = 64;

/// The part of `config.json` that matters here.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Config {
    #[serde(rename = "hidden_size")]
    pub width: usize,
    #[serde(rename = "intermediate_size")]
    pub inner_width: usize,
    #[serde(rename = "num_attention_heads")]
    pub heads: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "max_position_embeddings")]
    pub positions: usize,
    #[serde(rename = "vocab_size")]
    pub words: usize,
    #[serde(rename = "type_vocab_size")]
    pub segments: usize,
    #[serde(rename = "layer_norm_eps")]
    pub epsilon: f32,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let fields: serde_json::Value = serde_json::from_slice(json)?;
        for (key, supported) in [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ] {
            let value = &fields[key];
            ensure!(
                value.is_null() || value == supported,
                "`{key}` is {value}, not \"{supported}\""
            );
        }
        let config: Self = serde_json::from_value(fields)?;
        let divides = |part: usize, whole: usize| whole > 0 && whole.is_multiple_of(part);
        ensure!(divides(PANEL, config.width), "`hidden_size` is not a multiple of {PANEL}");
        ensure!(divides(config.heads, config.width), "the heads do not divide `hidden_size`");
        ensure!(
            divides(config.width, config.inner_width),
            "`intermediate_size` is not a multiple of `hidden_size`"
        );
        ensure!(config.segments > 0, "`type_vocab_size` is 0");
        Ok(config)
    }

    /// Whether the model has a row for each of these tokens, and for each of their positions.
    pub fn takes(&self, ids: &[u32]) -> bool {
        (1..=self.positions).contains(&ids.len())
            && ids.iter().all(|&id| (id as usize) < self.words)
    }

    pub fn head_width(&self) -> usize {
        self.width / self.heads
    }

    /// How many planes of `width` columns the feed-forward layer's activations take.
    pub fn inner_planes(&self) -> usize {
        self.inner_width / self.width
    }
}
