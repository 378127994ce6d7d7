//! Shared by the tests of CPU modules and of OpenCL.

pub mod child;
pub mod portable;
mod rig;

pub use rig::{Rig, assert_refused};
