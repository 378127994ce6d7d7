//! A BERT sentence encoder's files, read into the form that the kernels want.

mod config;
mod files;
#[cfg(test)]
pub mod sample;
mod tokenizer;
mod weights;

pub use config::{Config, PANEL};
pub use files::locate;
pub use tokenizer::{Refusal, Tokenizer};
pub use weights::{Linear, Model};
