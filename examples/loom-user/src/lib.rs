//! A request handler in two versions. Many requests share one stream.

use kernstream::{Completion, LaunchConfig, Result, Stream};

fn launch(stream: &Stream, filter: &'static str) -> Result<Completion> {
    stream.launch_fn(LaunchConfig::new(1).name(filter), (), |_, ()| {})
}

/// Launches, then synchronizes, as one would on a stream of one's own. But a join consumes the
/// failures that it covers, so another request's join can take this one's, which then succeeds.
pub async fn handle_racy(stream: &Stream, filter: &'static str) -> Result<()> {
    launch(stream, filter)?;
    stream.synchronize().await
}

/// Awaits its own task, whose result nobody can take.
pub async fn handle(stream: &Stream, filter: &'static str) -> Result<()> {
    launch(stream, filter)?.await
}
