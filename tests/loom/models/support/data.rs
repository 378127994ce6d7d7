use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;

/// Stands for plain memory: loom fails the model unless a write is ordered with every other use.
#[derive(Clone, Default)]
pub struct Data(Arc<Checked>);

#[derive(Default)]
struct Checked(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and panics before an unordered access.
unsafe impl Sync for Checked {}

impl Data {
    #[track_caller]
    pub fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.0.with(|value| unsafe { *value })
    }

    /// Appends a decimal digit, so that the value spells the order of the writes.
    #[track_caller]
    pub fn push(&self, digit: u32) {
        // SAFETY: as above.
        self.0.0.with_mut(|value| unsafe { *value = *value * 10 + digit });
    }

    /// A call that pushes `digit`, for another thread.
    pub fn pusher(&self, digit: u32) -> impl Fn() + Send + Sync + use<> {
        let data = self.clone();
        move || data.push(digit)
    }
}

/// A count that loom does not see, so it orders nothing and adds no interleavings. As a waker,
/// it counts wake-ups.
#[derive(Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn adder(self: &Arc<Self>) -> impl Fn() + Send + Sync + use<> {
        let tally = Arc::clone(self);
        move || tally.add()
    }

    pub fn waker(self: &Arc<Self>) -> std::task::Waker {
        Arc::clone(self).into()
    }
}

impl std::task::Wake for Tally {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}
