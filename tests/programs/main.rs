//! What loom is too small for: random programs against a model, and safe code that does its worst.

mod callbacks;
mod layouts;
mod leaks;
mod random;
mod support;
mod traits;
