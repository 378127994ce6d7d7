//! What waiting costs, and who waits for whom.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use kernstream::{Context, ContextFlags, Priority, Runtime, StreamConfig};

use super::{Rows, SHORT_KERNEL};
use crate::contest::{Contest, Executor, Figures, Load, Results};
use crate::host;
use crate::peers::Job;

pub(super) fn add(rows: &mut Rows) {
    rows.add("idle, and awaiting a long kernel", at_rest);
    rows.add("scheduling flags, no-op round trip", flags);
    rows.add("priority, a 2 µs request beside a long kernel", priority);
}

/// What the process spends while this thread sleeps, the sleep's own wake-up aside.
fn spent_while_asleep() -> Figures {
    let (start, cpu, sleeps) = (Instant::now(), host::cpu_time(), host::sleeps());
    std::thread::sleep(Duration::from_millis(200));
    let share = (host::cpu_time() - cpu).div_duration_f64(start.elapsed());
    Figures::from([
        ("% of a core".into(), share * 100.0),
        ("wake-ups in 200 ms".into(), host::sleeps() - sleeps - 1.0),
    ])
}

fn at_rest() -> Results {
    let contest = Contest::new(Executor::TwoWorkers, Load::default());
    let (context, settle) = (contest.open_cpu(), || std::thread::sleep(Duration::from_millis(5)));
    let stream = context.stream().unwrap();
    let mut launch = contest.launcher(&context, stream.clone(), Job::NO_OP);
    (0..1000).for_each(|_| drop(contest.tokio.block_on(launch())));
    settle();
    let idle = spent_while_asleep();

    // The kernel blocks, so whatever is spent is the runtime's.
    let (release, held) = mpsc::channel::<()>();
    let held = std::sync::Mutex::new(held);
    let kernel = stream.launch_fn(1, (), move |_, ()| held.lock().unwrap().recv().unwrap());
    let waiter = contest.tokio.spawn(kernel.unwrap());
    settle();
    let awaiting = spent_while_asleep();
    release.send(()).unwrap();
    contest.tokio.block_on(waiter).unwrap().unwrap();
    vec![("idle".into(), idle), ("awaiting".into(), awaiting)]
}

fn flags() -> Results {
    let mut contest = Contest::new(Executor::CurrentThread, Load::default());
    for flags in
        [ContextFlags::Auto, ContextFlags::Spin, ContextFlags::Yield, ContextFlags::Blocking]
    {
        let device = contest.tokio.block_on(Runtime::new().device("cpu")).unwrap();
        let context = contest.tokio.block_on(device.create_context_with(flags)).unwrap();
        let launcher = contest.launcher(&context, context.stream().unwrap(), Job::NO_OP);
        contest.enter(&format!("{flags:?}"), [launcher]);
    }
    contest.run()
}

/// Keeps every worker busy with kernels of 2,000 blocks of 10 µs, until it is dropped.
struct Bulk(Contest, kernstream::Stream);

impl Bulk {
    fn start(context: &Context, block: Job) -> Self {
        let stream = context.stream().unwrap();
        for _ in 0..1000 {
            stream.launch_fn(2000, (), move |_, ()| block.run()).unwrap();
        }
        Self(Contest::new(Executor::CurrentThread, Load::default()), stream)
    }
}

impl Drop for Bulk {
    fn drop(&mut self) {
        self.1.abort();
        self.0.tokio.block_on(self.1.synchronize()).unwrap();
    }
}

fn priority() -> Results {
    let (pause, turn) = (Duration::from_micros(200), Duration::from_millis(100));
    let mut contest =
        Contest::new(Executor::CurrentThread, Load { pause, turn, turns: 2, window: 1 });
    let context = contest.open_cpu();
    let (request, block) = (Job::lasting(SHORT_KERNEL), Job::lasting(Duration::from_micros(10)));
    for priority in [Priority::High, Priority::Normal] {
        let stream = context.stream_with(StreamConfig::new().priority(priority)).unwrap();
        let (launcher, context) = (contest.launcher(&context, stream, request), context.clone());
        contest.enter_within(&format!("{priority:?}"), [launcher], move || {
            Bulk::start(&context, block)
        });
    }
    contest.run()
}
