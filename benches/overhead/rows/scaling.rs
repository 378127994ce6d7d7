//! A task's cost at a usual size and at ten times that.

use super::Rows;
use crate::contest::{Contest, Executor, Load, Results};
use crate::peers::{self, Job};

pub(super) fn add(rows: &mut Rows) {
    rows.add("scaling with queue depth", depth);
    rows.add("scaling with idle streams", idle_streams);
    rows.add("scaling with a buffer's history", history);
}

fn windows_of_256() -> Contest {
    Contest::new(Executor::CurrentThread, Load { window: 256, ..Load::default() })
}

fn depth() -> Results {
    let mut contest = windows_of_256();
    let context = contest.open_cpu();
    for window in [256, 2560] {
        contest.load.window = window;
        let launcher = contest.launcher(&context, context.stream().unwrap(), Job::NO_OP);
        contest.enter(&format!("windows of {window}"), [launcher]);
    }
    contest.run()
}

fn idle_streams() -> Results {
    let (mut contest, mut idle) = (windows_of_256(), Vec::new());
    for count in [1000, 10_000] {
        let context = contest.open_cpu();
        for _ in 0..count {
            let mut launcher = contest.launcher(&context, context.stream().unwrap(), Job::NO_OP);
            contest.tokio.block_on(launcher());
            idle.push(launcher);
        }
        let launcher = contest.launcher(&context, context.stream().unwrap(), Job::NO_OP);
        contest.enter(&format!("{count} idle streams"), [launcher]);
    }
    contest.run()
}

fn history() -> Results {
    let mut contest = windows_of_256();
    let context = contest.open_cpu();
    for count in [1000, 10_000] {
        let (x, mut y) = (contest.buffer(&context, 16), contest.buffer(&context, 16));
        for _ in 0..count {
            context.stream().unwrap().copy(&x, &mut y).unwrap();
        }
        contest.tokio.block_on(context.synchronize()).unwrap();
        let launcher = peers::launcher(context.stream().unwrap(), x, y, Job::NO_OP);
        contest.enter(&format!("used by {count} streams"), [launcher]);
    }
    contest.run()
}
