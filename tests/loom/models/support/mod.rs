//! What the models share.

mod check;
mod data;
mod rig;
mod threads;

pub use check::{bounded, exhaustive, explore};
pub use data::{Data, Tally};
pub use rig::{Rig, Submit, kind, outcome};
pub use threads::{block_on, poll_with, race};
