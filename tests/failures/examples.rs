//! The examples in the classic style, and what they print.
#![allow(clippy::redundant_closure, reason = "`alone` takes the test's name from its closure")]

use crate::process::alone;

#[path = "../../examples/classic_async_errors.rs"]
mod async_errors;
#[cfg(feature = "modules")]
#[path = "../../examples/classic_kernel.rs"]
mod kernel;
#[path = "../../examples/classic_sync_errors.rs"]
mod sync_errors;

#[test]
fn a_launch_is_refused_in_the_slot_and_fails_at_the_synchronise() {
    let printed = alone(|| async_errors::main());
    let lines: Vec<_> = printed.lines().filter(|line| *line != "copy back: stopped").collect();
    let slot = ["peek: Some(InvalidArgument)", "get: Some(InvalidArgument)", "peek again: None"];
    assert_eq!((&lines[..3], lines.len()), (&slot[..], 4));
    assert!(lines[3].contains("examples/classic_async_errors.rs:"), "{printed}");
    assert!(lines[3].ends_with("task failed: block 5: -1 has no square root"), "{printed}");
}

#[test]
fn a_synchronous_copy_reports_for_itself() {
    let printed = alone(|| sync_errors::main());
    assert!(printed.contains("examples/classic_sync_errors.rs:"), "{printed}");
    assert!(printed.ends_with("the source has 100 elements, but the target has 64"), "{printed}");
}

#[test]
#[cfg(feature = "modules")]
fn the_kernel_runs_in_nine_steps() {
    assert_eq!(alone(|| kernel::main()), "512 of 512 sums are right");
}
