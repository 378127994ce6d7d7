//! One stream waits for another, or for the host.

use kernstream_loom::ErrorKind::{Cancelled, DependencyFailed, TaskFailed};
use kernstream_loom::Event;

use crate::support::*;

#[test]
fn a_wait_orders_two_streams_on_two_workers() {
    bounded(2, || {
        let (rig, data) = (Rig::new(2), Data::default());
        let (first, second) = (rig.stream(), rig.stream());
        second.wait(&first.run(data.pusher(1)).event()).unwrap();
        let last = second.run(data.pusher(2));
        let _race = explore();
        assert_eq!((outcome(last), data.get()), (Ok(()), 12));
    });
}

#[test]
fn a_signal_that_comes_as_the_stream_begins_to_wait_releases_it() {
    bounded(3, || {
        let (rig, data, (signal, event)) = (Rig::new(1), Data::default(), Event::manual());
        let stream = rig.stream();
        stream.wait(&event).unwrap();
        let last = stream.run(data.pusher(2));
        let _race = explore();
        data.push(1);
        signal.complete();
        assert_eq!((outcome(last), data.get()), (Ok(()), 12));
    });
}

#[test]
fn a_dropped_signal_fails_the_wait_with_its_cause() {
    bounded(2, || {
        let (rig, (signal, event)) = (Rig::new(1), Event::manual());
        let wait = rig.stream().wait(&event).unwrap();
        let _race = explore();
        drop(signal);
        let error = block_on(wait).unwrap_err();
        assert_eq!((error.kind(), error.root_cause().kind()), (DependencyFailed, TaskFailed));
    });
}

#[test]
fn cancelling_a_task_wakes_the_stream_that_waits_for_it() {
    bounded(2, || {
        let (rig, (_signal, never)) = (Rig::new(1), Event::manual());
        let (first, second) = (rig.stream(), rig.stream());
        first.wait(&never).unwrap();
        let held = first.run(|| unreachable!());
        let wait = second.wait(&held.event()).unwrap();
        let _race = explore();
        assert!(held.cancel());
        let error = block_on(wait).unwrap_err();
        assert_eq!((error.kind(), error.root_cause().kind()), (DependencyFailed, Cancelled));
    });
}

#[test]
fn a_cancelled_wait_frees_its_stream_without_the_event() {
    bounded(3, || {
        let (rig, (_signal, never)) = (Rig::new(1), Event::manual());
        let stream = rig.stream();
        let (wait, next) = (stream.wait(&never).unwrap(), stream.run(|| ()));
        let _race = explore();
        assert!(wait.cancel());
        assert_eq!((outcome(wait), outcome(next)), (Err(Cancelled), Ok(())));
    });
}

#[test]
fn an_event_recorded_as_a_task_fails_reports_it_and_consumes_nothing() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        stream.fail();
        let _race = explore();
        let event = stream.record().unwrap();
        assert_eq!(outcome(event.synchronize()), Err(TaskFailed));
        assert_eq!(outcome(stream.synchronize()), Err(TaskFailed));
    });
}
