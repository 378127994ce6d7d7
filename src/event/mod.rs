//! Points in streams, and waiting for them: events, signals and joins.

mod ends;
mod join;
mod ledger;
mod outcome;
mod point;
mod roster;
mod scope;
mod signal;
mod track;
mod waiter;

pub(crate) use join::Cover;
pub use join::Join;
pub(crate) use ledger::{Channel, Failure, Reach};
pub(crate) use outcome::{Milestone, Origin, Outcome};
pub use point::Event;
pub(crate) use roster::Roster;
pub(crate) use scope::{Retain, Scope};
pub use signal::Signal;
pub(crate) use track::{Point, Track};
pub(crate) use waiter::Waiter;
