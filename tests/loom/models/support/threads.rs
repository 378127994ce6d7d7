use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use loom::thread::{self, Thread};

/// In words.
const STACK: usize = 0x8000;

/// Runs `here` on this thread and `there` on another.
///
/// loom starts with `here` first, and finds the other orders from the conflicts that it sees. It
/// can miss that a plain load came before a load-then-write, so a side that only looks goes `there`.
pub fn race<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    let mut theirs = None;
    let body: Box<dyn FnOnce() + Send + '_> = Box::new(|| theirs = Some(there()));
    // SAFETY: the thread is joined before its borrows end, unless the model has already failed.
    let body: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(body) };
    let other = thread::Builder::new().stack_size(STACK).spawn(body).unwrap();
    let ours = here();
    other.join().unwrap();
    (ours, theirs.unwrap())
}

const AWAKE: u8 = 0;
const WOKEN: u8 = 1;
const PARKED: u8 = 2;

struct Sleeper {
    state: AtomicU8,
    thread: Thread,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, Relaxed) == PARKED {
            self.thread.unpark();
        }
    }
}

/// A lost wake-up is a deadlock. Unlike loom's own executor, this adds no interleavings.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let sleeper = Arc::new(Sleeper { state: AWAKE.into(), thread: thread::current() });
    let (mut future, waker) = (pin!(future.into_future()), Waker::from(Arc::clone(&sleeper)));
    loop {
        if let Poll::Ready(output) = poll_with(&mut future, &waker) {
            return output;
        }
        if sleeper.state.swap(PARKED, Relaxed) == AWAKE {
            thread::park();
        }
        sleeper.state.store(AWAKE, Relaxed);
    }
}

pub fn poll_with<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(waker))
}
