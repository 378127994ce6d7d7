//! What the tests share. `use crate::support::*` brings in the crate's common names too.

use std::cell::RefCell;
use std::fmt::Debug;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
pub use std::time::Duration;

pub use futures::{FutureExt, StreamExt};
pub use kernstream::ErrorKind::*;
pub use kernstream::FailureMode::*;
pub use kernstream::testing::{Faults, stall};
pub use kernstream::{Completion, Context, Error, ErrorKind, Event, FailureMode, LaunchConfig};
pub use kernstream::{Result, Runtime, Stream, StreamConfig};

/// Longer than any test takes on an overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const MODES: [FailureMode; 4] = [Continue, SkipDependents, StopStream, StopContext];

/// Ends the process, naming the test, unless this thread ends or calls again in time.
pub fn guard_against_hangs() {
    thread_local!(static ALIVE: RefCell<Option<mpsc::Sender<()>>> = const { RefCell::new(None) });
    let (alive, ended) = mpsc::channel();
    let test = std::thread::current();
    ALIVE.set(Some(alive));
    std::thread::spawn(move || {
        if ended.recv_timeout(PATIENCE * 2) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(std::io::stderr(), "{:?} hangs", test.name());
            std::process::abort();
        }
    });
}

/// Two CPU devices, with workers to spare beside a kernel that is held.
pub fn runtime() -> Runtime {
    guard_against_hangs();
    Runtime::builder().cpu_devices(2).cpu_workers(3).build().unwrap()
}

pub async fn open() -> Result<(Context, Stream)> {
    open_on(&runtime(), "cpu").await
}

pub async fn open_on(runtime: &Runtime, selector: &str) -> Result<(Context, Stream)> {
    let context = runtime.open(selector).await?;
    context.stream().map(|stream| (context, stream))
}

pub fn stream_in(context: &Context, mode: FailureMode) -> Result<Stream> {
    context.stream_with(StreamConfig::new().failure_mode(mode))
}

pub fn named(name: &'static str) -> LaunchConfig {
    LaunchConfig::new(1).name(name)
}

pub fn pass(stream: &Stream) -> Result<Completion> {
    stream.launch_fn(1, (), |_, ()| {})
}

/// A kernel called `name` that fails.
pub fn fail(stream: &Stream, name: &'static str) -> Result<Completion> {
    stream.launch_fn(named(name), (), |block, ()| block.fail("on purpose"))
}

/// As `fail`, for one that was to write `output`.
pub fn spoil(
    stream: &Stream,
    name: &'static str,
    mut output: kernstream::ViewMut<'_, u32>,
) -> Result<Completion> {
    stream.launch_fn(named(name), output.out(), |block, _| block.fail("on purpose"))
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// The name of the task that started it all.
#[track_caller]
pub fn culprit(error: &Error) -> &str {
    error.root_cause().task().expect("the root cause names a task").name()
}

/// What `feed` has ready.
pub fn drained(feed: &mut kernstream::Failures) -> Vec<Error> {
    let ready = || tokio::task::coop::unconstrained(feed.next()).now_or_never().flatten();
    std::iter::from_fn(ready).collect()
}

/// For what has no future to await.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never came to hold");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Keeps a kernel running until it is dropped.
pub struct Latch {
    entered: mpsc::Receiver<()>,
    _release: mpsc::Sender<()>,
}

impl Latch {
    /// The kernel calls the second.
    pub fn new() -> (Self, impl Fn() + Send + Sync + 'static) {
        let ((enter, entered), (_release, released)) = (mpsc::channel(), mpsc::channel());
        let released = Arc::new(Mutex::new(released));
        let block = move || {
            let _ = enter.send(());
            let _ = released.lock().unwrap().recv();
        };
        (Self { entered, _release }, block)
    }

    pub fn until_entered(&self) {
        self.entered.recv_timeout(PATIENCE).expect("the kernel starts");
    }

    /// A kernel that has started by the time this returns, and writes 7s once it is released.
    pub fn running(
        stream: &Stream,
        config: LaunchConfig,
        mut output: kernstream::ViewMut<'_, u32>,
    ) -> Result<(Self, Completion)> {
        let (latch, block) = Self::new();
        let task = stream.launch_fn(config, output.out(), move |_, output| {
            block();
            output.fill(7);
        })?;
        latch.until_entered();
        Ok((latch, task))
    }

    /// A kernel that is running when its timeout ends: at once, however slow the machine.
    pub fn timed_out(
        context: &Context,
        stream: &Stream,
        output: kernstream::ViewMut<'_, u32>,
    ) -> Result<(Self, Completion)> {
        let running = Self::running(stream, named("slow").timeout(PATIENCE), output)?;
        assert_eq!(Faults::on(&context.device()).expire_timers(), 1);
        Ok(running)
    }
}
