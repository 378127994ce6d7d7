//! loom models of the real sources: one race to a test. `docs/loom.md` says how to read them.

mod lifecycle;
mod protocols;
mod support;
