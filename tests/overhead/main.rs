//! What the speed rests on, counted and ordered, never timed.

mod allocations;
mod scheduling;
