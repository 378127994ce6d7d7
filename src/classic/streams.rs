//! Streams that continue on failure, and the default stream.

use std::borrow::Cow;

use super::binding::Open;
use super::block_on;
use super::blocking::drain;
use crate::{Context, FailureMode, Result, Stream, StreamConfig};

/// Ascend's `ACL_CONTINUE_ON_FAILURE`, in which this module's streams start.
pub const CONTINUE_ON_FAILURE: FailureMode = FailureMode::Continue;

/// Ascend's `ACL_STOP_ON_FAILURE`: a failure stops every stream of the context, until
/// [`Context::resume`] or a reset.
pub const STOP_ON_FAILURE: FailureMode = FailureMode::StopContext;

pub(super) fn continuing_stream(context: &Context, name: Option<&'static str>) -> Result<Stream> {
    let config = StreamConfig::new().failure_mode(CONTINUE_ON_FAILURE);
    context.stream_with(name.into_iter().fold(config, StreamConfig::name))
}

/// `stream`, or else the default stream.
pub(super) fn chosen<'a>(stream: impl Into<Option<&'a Stream>>) -> Result<Cow<'a, Stream>> {
    stream.into().map_or_else(|| default_stream().map(Cow::Owned), |own| Ok(Cow::Borrowed(own)))
}

/// A new stream on the current device.
///
/// # Errors
/// `InvalidDevice` if the thread has no current device, and those of [`Context::stream`].
pub fn create_stream() -> Result<Stream> {
    continuing_stream(&Open::current()?.context, None)
}

/// The current device's default stream, which its threads share. It is an ordinary stream: it
/// waits for others only where they use the same buffer.
///
/// # Errors
/// `InvalidDevice` if the thread has no current device.
pub fn default_stream() -> Result<Stream> {
    Ok(Open::current()?.default_stream.clone())
}

/// Sets the mode for tasks that are submitted to `stream` from now on.
///
/// # Errors
/// Those of [`default_stream`], if that is the one.
pub fn set_stream_failure_mode<'a>(
    stream: impl Into<Option<&'a Stream>>,
    mode: FailureMode,
) -> Result<()> {
    chosen(stream).map(|stream| stream.set_failure_mode(mode))
}

/// Waits for everything submitted so far to `stream`.
///
/// # Errors
/// The first failure among it: see [`Join`](crate::Join).
pub fn synchronize_stream<'a>(stream: impl Into<Option<&'a Stream>>) -> Result<()> {
    block_on(chosen(stream)?.synchronize())
}

/// Waits for the stream's work, and drops it. Its failures are left for
/// [`synchronize_device`](super::synchronize_device) to report.
pub fn destroy_stream(stream: Stream) {
    drain(stream.synchronize());
}
