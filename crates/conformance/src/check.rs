//! Assertions that end a case with a message, and print nothing.

use std::fmt::{Debug, Display};
use std::panic::Location;

use kernstream::{Error, ErrorKind};

/// Why a case ended early.
#[derive(Clone, Debug)]
pub enum Exit {
    Failed(String),
    Skipped(String),
}

pub type Checked<T = ()> = Result<T, Exit>;

impl From<Error> for Exit {
    #[track_caller]
    fn from(error: Error) -> Self {
        failure(format_args!("unexpected error: {error}"))
    }
}

#[track_caller]
pub fn failure(message: impl Display) -> Exit {
    Exit::Failed(format!("{message} (checked at {})", Location::caller()))
}

pub fn skip<T>(reason: impl Into<String>) -> Checked<T> {
    Err(Exit::Skipped(reason.into()))
}

macro_rules! ensure {
    ($condition:expr) => {
        ensure!($condition, "`{}` does not hold", stringify!($condition))
    };
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::check::failure(format_args!($($message)+)));
        }
    };
}

macro_rules! ensure_eq {
    ($found:expr, $expected:expr) => {
        match (&$found, &$expected) {
            (found, expected) => {
                let what = stringify!($found);
                ensure!(found == expected, "`{what}` is {found:?}, not {expected:?}");
            }
        }
    };
}

/// Compares long slices, and names only the first difference.
#[track_caller]
pub fn same<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Checked {
    ensure_eq!(found.len(), expected.len());
    if found == expected {
        return Ok(());
    }
    let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let (len, found, expected) = (found.len(), &found[at], &expected[at]);
    Err(failure(format_args!("element {at} of {len} is {found:?}, not {expected:?}")))
}

/// The error of a call that must fail with `kind`.
#[track_caller]
pub fn fails<T>(result: kernstream::Result<T>, kind: ErrorKind) -> Checked<Error> {
    match result {
        Err(error) if error.kind() == kind => Ok(error),
        Err(error) => Err(failure(format_args!("expected {kind:?}, found {error:?}"))),
        Ok(_) => Err(failure(format_args!("expected {kind:?}, found success"))),
    }
}

#[track_caller]
pub fn mentions(error: &Error, text: &str) -> Checked {
    ensure!(error.to_string().contains(text), "`{text}` is missing from {error:?}");
    Ok(())
}

/// `error` leads back to a task that failed with `message`.
#[track_caller]
pub fn caused_by(error: &Error, message: &str) -> Checked {
    ensure_eq!(error.root_cause().kind(), ErrorKind::TaskFailed);
    mentions(error.root_cause(), message)
}
