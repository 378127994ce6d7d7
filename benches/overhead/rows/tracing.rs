//! What `tracing` and the profiler add to a task.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use kernstream::profile::{Capture, Profiler};
use tokio::runtime::Runtime;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::prelude::*;

use super::Rows;
use crate::contest::{Contest, Executor, Load, Results};
use crate::peers::Job;

pub(super) fn add(rows: &mut Rows) {
    rows.add("tracing, no-op round trip", || listeners(1));
    rows.add("tracing, windows of 256 no-ops", || listeners(256));
}

/// This thread's subscriber, and its recording, until it is dropped.
struct Listener {
    tokio: Arc<Runtime>,
    profiler: Profiler,
    subscriber: Option<DefaultGuard>,
}

impl Listener {
    fn start(tokio: &Arc<Runtime>, capture: Option<Capture>) -> Self {
        let profiler = Profiler::new();
        let subscriber = Some(tracing_subscriber::registry().with(profiler.layer()).set_default());
        if let Some(capture) = capture {
            tokio.block_on(profiler.start(capture)).unwrap();
        }
        Self { tokio: Arc::clone(tokio), profiler, subscriber }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.profiler.is_recording() {
            let summary = self.tokio.block_on(self.profiler.finish()).unwrap();
            assert!(summary.kernels[0].count > 0 && summary.dropped == 0, "{summary}");
        }
        self.subscriber = None;
        tracing::callsite::rebuild_interest_cache();
    }
}

/// With no subscriber, a task asks this once and does nothing more.
fn nanos_to_ask() -> f64 {
    const TIMES: u32 = 1_000_000;
    let start = Instant::now();
    for _ in 0..TIMES {
        black_box(tracing::level_enabled!(tracing::Level::DEBUG));
    }
    start.elapsed().as_nanos() as f64 / f64::from(TIMES)
}

fn listeners(window: usize) -> Results {
    let mut contest = Contest::new(Executor::CurrentThread, Load { window, ..Load::default() });
    let context = contest.open_cpu();
    let launcher =
        |contest: &Contest| [contest.launcher(&context, context.stream().unwrap(), Job::NO_OP)];
    contest.enter("no subscriber", launcher(&contest));
    let mut listen = |name, capture: fn() -> Option<Capture>| {
        let tokio = Arc::clone(&contest.tokio);
        contest.enter_within(name, launcher(&contest), move || Listener::start(&tokio, capture()));
    };
    listen("layer installed, idle", || None);
    listen("recording a summary", || Some(Capture::summary_only()));
    listen("recording a trace", || Some(Capture::writer(std::io::sink())));

    let mut results = contest.run();
    let unheard = results[0].1["mean"];
    results[0].1.insert("% of it to ask for a listener".into(), 100.0 * nanos_to_ask() / unheard);
    for (_, figures) in &mut results[2..] {
        figures.insert("ns more".into(), figures["mean"] - unheard);
    }
    results
}
