//! The current device, and primary contexts by ordinal.

use super::binding::{Binding, Open};
use super::block_on;
use super::session::binding;
use crate::{Context, ContextFlags, PrimaryState, Result};

/// Makes `ordinal` this thread's current device, and adds one to the device's count, which all
/// threads share. While that is above zero the device has its primary context and a default
/// stream.
///
/// # Errors
/// `Unavailable` before [`init`](super::init), `InvalidDevice`, or `DeviceLost`. The thread then
/// keeps the device that it had.
pub fn set_device(ordinal: u32) -> Result<()> {
    binding(ordinal)?.set()
}

/// This thread's current device.
///
/// # Errors
/// `InvalidDevice` if it has none, as for every call that uses it.
pub fn get_device() -> Result<u32> {
    Ok(Binding::current()?.ordinal)
}

/// Takes back one [`set_device`]. The last one waits for the primary context's work, whatever
/// its result, and then [resets](crate::Device::reset_primary) it: its streams, buffers and
/// modules give `ContextReset`, a stop is gone, and a lost device is recovered.
///
/// # Errors
/// `InvalidArgument` if the device's count is zero. `DeviceLost` if it cannot be recovered.
pub fn reset_device(ordinal: u32) -> Result<()> {
    binding(ordinal)?.unset()
}

/// Waits for everything submitted so far to the current device.
///
/// # Errors
/// The first failure among it: see [`Join`](crate::Join).
pub fn synchronize_device() -> Result<()> {
    block_on(Binding::current()?.device.synchronize())
}

/// The current device's primary context: the way to everything that has no call here.
///
/// # Errors
/// `InvalidDevice` if the thread has no current device.
pub fn context() -> Result<Context> {
    Ok(Open::current()?.context.clone())
}

/// Whether a device's primary context is active, and its flags.
///
/// # Errors
/// `Unavailable` before [`init`](super::init), or `InvalidDevice`.
pub fn primary_ctx_get_state(ordinal: u32) -> Result<PrimaryState> {
    Ok(binding(ordinal)?.device.primary_state())
}

/// [Retains](crate::Device::primary_context) a device's primary context.
///
/// # Errors
/// Those of [`set_device`].
pub fn primary_ctx_retain(ordinal: u32) -> Result<Context> {
    block_on(binding(ordinal)?.device.primary_context())
}

/// Takes back one retain, as dropping it does.
pub fn primary_ctx_release(context: Context) {
    drop(context);
}

/// [Resets](crate::Device::reset_primary) a device's primary context at once, whatever its
/// count. Threads keep their current device: the next call that needs the context activates it
/// again, with a new default stream.
///
/// # Errors
/// Those of [`primary_ctx_get_state`]. `DeviceLost` if the device cannot be recovered.
pub fn primary_ctx_reset(ordinal: u32) -> Result<()> {
    binding(ordinal)?.reset()
}

/// Sets the flags of a device's primary context.
///
/// # Errors
/// `ContextInUse` while it is active, and those of [`primary_ctx_get_state`].
pub fn primary_ctx_set_flags(ordinal: u32, flags: ContextFlags) -> Result<()> {
    binding(ordinal)?.device.set_primary_flags(flags)
}
