use kernstream_loom::sync::RunState;
use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;

use crate::support::*;

/// Takes turns until the job goes idle.
fn run(state: &RunState, mut turn: impl FnMut()) {
    loop {
        state.begin_turn();
        turn();
        if state.try_idle() {
            return;
        }
    }
}

#[test]
fn a_turn_sees_what_it_was_woken_for() {
    exhaustive(|| {
        let (state, news, mut seen) = (RunState::default(), AtomicBool::new(false), false);
        assert!(state.wake());
        let _race = explore();
        let announce = || {
            news.store(true, Relaxed);
            state.wake()
        };
        let (was_idle, ()) = race(announce, || run(&state, || seen = news.load(Relaxed)));
        assert!(was_idle || seen, "the wake-up was lost");
        was_idle
    })
    .ends_in([false, true]);
}

#[test]
fn one_thread_at_a_time_runs_the_job_and_sees_the_last_ones_work() {
    exhaustive(|| {
        let (state, engine) = (RunState::default(), Data::default());
        let _race = explore();
        let wake = || state.wake().then(|| run(&state, || engine.push(1))).is_some();
        race(wake, wake)
    })
    .ends_in([(true, true), (true, false), (false, true)]);
}

#[test]
fn whoever_finds_the_job_idle_sees_its_last_turn() {
    exhaustive(|| {
        let (state, engine) = (RunState::default(), Data::default());
        assert!(state.wake());
        let _race = explore();
        race(|| run(&state, || engine.push(1)), || state.wake().then(|| engine.get())).1
    })
    .ends_in([None, Some(1)]);
}
