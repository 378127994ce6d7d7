//! loom models of the real sources.
