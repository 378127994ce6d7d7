//! No time passes under loom: an alarm with no delay is due, and any other never is.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use kernstream_loom::sync::{Pool, Timer};

use crate::support::*;

const NEVER: Duration = Duration::from_secs(1);

fn timer() -> (Arc<Timer>, Arc<Pool>) {
    let pool = Arc::new(Pool::new("timer", 1));
    (Timer::new(Arc::clone(&pool)), pool)
}

fn await_due_alarm(timer: &Arc<Timer>) {
    let mut alarm = None;
    block_on(poll_fn(|cx| {
        let set = || timer.set(Duration::ZERO, cx.waker().clone()).unwrap();
        if alarm.get_or_insert_with(set).has_fired() { Poll::Ready(()) } else { Poll::Pending }
    }));
}

#[test]
fn an_alarm_that_is_set_as_the_thread_leaves_still_fires() {
    bounded(4, || {
        let (timer, _) = timer();
        let _race = explore();
        await_due_alarm(&timer);
        await_due_alarm(&timer);
    });
}

#[test]
fn an_earlier_alarm_wakes_the_sleeping_thread() {
    bounded(4, || {
        let (timer, _) = timer();
        let late = Tally::new();
        let _late = timer.set(NEVER, late.waker()).unwrap();
        let _race = explore();
        await_due_alarm(&timer);
        await_due_alarm(&timer);
        assert_eq!(late.get(), 0);
    });
}

#[test]
fn dropping_the_last_alarm_gives_the_thread_back() {
    bounded(4, || {
        let (timer, pool) = timer();
        let late = timer.set(NEVER, Tally::new().waker()).unwrap();
        let _race = explore();
        await_due_alarm(&timer);
        drop(late);
        block_on(pool.join());
    });
}

#[test]
fn an_alarm_that_is_dropped_as_it_fires_wakes_once_or_never() {
    exhaustive(|| {
        let ((timer, _), wakes) = (timer(), Tally::new());
        let alarm = timer.set(NEVER, wakes.waker()).unwrap();
        let _race = explore();
        let (fired, ()) = race(|| timer.fire_all(), || drop(alarm));
        assert_eq!(Arc::strong_count(&wakes), 1);
        (fired, wakes.get())
    })
    .ends_in([(0, 0), (1, 1)]);
}
