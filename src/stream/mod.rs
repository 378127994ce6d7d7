//! Streams: submission, the engine that runs a stream's tasks, and what a failure does.

mod completion;
mod config;
mod copies;
mod core;
mod domain;
mod engine;
mod failures;
mod faults;
mod handle;
mod host;
#[cfg(feature = "tokio")]
mod host_task;
mod launches;
mod life;
mod policy;
mod station;
mod submit;
mod task;
mod trace;
mod transfer;

pub use completion::Completion;
pub use config::StreamConfig;
pub(crate) use domain::Domain;
pub use failures::Failures;
pub use handle::Stream;
pub(crate) use life::Life;
pub use policy::FailureMode;
pub(crate) use station::{Services, Station};
#[cfg(feature = "baseline")]
pub(crate) use transfer::Spot;
