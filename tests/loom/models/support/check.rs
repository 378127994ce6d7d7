//! Running a model, and making sure that it explored something.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

/// A number of preemptions to add to every bound.
const DEEPER: &str = "KERNSTREAM_LOOM_DEEPER";

/// The different values that a model's executions returned.
pub struct Endings<T>(Vec<T>);

impl<T: PartialEq + Debug> Endings<T> {
    /// Each of these happened, so the race was real, and nothing else did.
    #[track_caller]
    pub fn ends_in(self, expected: impl AsRef<[T]>) {
        let (seen, expected) = (self.0, expected.as_ref());
        let same = seen.len() == expected.len() && seen.iter().all(|end| expected.contains(end));
        assert!(same, "it ended in {seen:?}, and should in {expected:?}");
    }
}

/// Tries every interleaving.
pub fn exhaustive<T: PartialEq + Send + 'static>(
    model: impl Fn() -> T + Send + Sync + 'static,
) -> Endings<T> {
    check(None, Box::new(model))
}

/// Tries the interleavings that take the processor from a running thread at most this often.
pub fn bounded<T: PartialEq + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> T + Send + Sync + 'static,
) -> Endings<T> {
    let deeper = std::env::var(DEEPER).map_or(0, |more| more.parse().expect(DEEPER));
    check(Some(preemptions + deeper), Box::new(model))
}

fn check<T: PartialEq + Send + 'static>(
    bound: Option<usize>,
    model: Box<dyn Fn() -> T + Send + Sync>,
) -> Endings<T> {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = bound;
    builder.max_branches = 5_000;
    builder.expect_explicit_explore = true;

    let log = Arc::new(Mutex::new((0, Vec::new())));
    let writer = Arc::clone(&log);
    builder.check(move || {
        let ending = model();
        let (executions, endings) = &mut *writer.lock().unwrap();
        *executions += 1;
        if !endings.contains(&ending) {
            endings.push(ending);
        }
    });
    let (executions, endings) = std::mem::take(&mut *log.lock().unwrap());
    let depth = bound.map_or("exhaustive".into(), |bound| format!("bound {bound}"));
    println!("{executions} executions, {depth}");
    assert!(executions > 1, "the model has no race, or never calls `explore`");
    Endings(endings)
}

/// Interleavings are tried while this lives. Setting up and tearing down run in one order.
#[must_use]
pub struct Exploring(());

pub fn explore() -> Exploring {
    loom::explore();
    Exploring(())
}

impl Drop for Exploring {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            loom::stop_exploring();
        }
    }
}
