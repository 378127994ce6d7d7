//! The process's exit, as the status that the vendors give for it.

use super::Status;
use super::ffi::DEINITIALIZED;
use crate::driver::exit;
pub(super) use crate::driver::exit::precede;

/// Makes `calls`, unless the process is exiting.
pub(super) fn unless_exiting<T>(calls: impl FnOnce() -> Result<T, Status>) -> Result<T, Status> {
    exit::unless_exiting(calls).unwrap_or(Err(Status(DEINITIALIZED)))
}
