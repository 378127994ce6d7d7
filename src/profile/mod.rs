//! Profiling through `tracing`.
