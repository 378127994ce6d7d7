use std::future::poll_fn;
use std::pin::Pin;

use futures_core::Stream as _;
use kernstream_loom::ErrorKind::TaskFailed;
use kernstream_loom::FailureMode;

use crate::support::*;

#[test]
fn a_join_covers_what_came_before_it_while_another_thread_submits() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        stream.run(data.pusher(1));
        let _race = explore();
        race(
            || stream.run(|| ()),
            || assert_eq!((outcome(stream.synchronize()), data.get()), (Ok(()), 1)),
        );
    });
}

#[test]
fn a_failure_that_races_with_a_join_is_reported_by_it_or_by_the_next() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        let _race = explore();
        (race(|| stream.fail(), || outcome(stream.synchronize())).1, outcome(stream.synchronize()))
    })
    .ends_in([(Err(TaskFailed), Ok(())), (Ok(()), Err(TaskFailed))]);
}

#[test]
fn a_join_reports_no_failure_that_came_after_it() {
    bounded(3, || {
        let rig = Rig::new(1);
        let stream = rig.stream_in(FailureMode::StopStream);
        stream.run(|| ());
        let join = stream.synchronize();
        stream.fail();
        let _race = explore();
        assert_eq!(outcome(join), Ok(()));
    });
}

#[test]
fn of_two_racing_joins_exactly_one_consumes_a_failure() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        stream.fail();
        let (first, second) = (stream.synchronize(), stream.synchronize());
        let _race = explore();
        race(|| outcome(first), || outcome(second))
    })
    .ends_in([(Err(TaskFailed), Ok(())), (Ok(()), Err(TaskFailed))]);
}

#[test]
fn a_device_join_does_not_steal_a_streams_failure() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        stream.fail();
        let (of_stream, of_device) = (stream.synchronize(), rig.device.synchronize());
        let _race = explore();
        race(|| outcome(of_stream), || outcome(of_device))
    })
    .ends_in([(Err(TaskFailed), Err(TaskFailed))]);
}

#[test]
fn a_context_join_reports_the_failure_of_a_stream_that_is_going_away() {
    bounded(3, || {
        let rig = Rig::new(1);
        rig.stream().fail();
        let _race = explore();
        assert_eq!(outcome(rig.context.synchronize()), Err(TaskFailed));
    });
}

#[test]
fn a_listener_hears_of_a_failure_only_once_its_stop_is_in_place() {
    bounded(3, || {
        let rig = Rig::new(1);
        let (stream, mut failures) =
            (rig.stream_in(FailureMode::StopStream), rig.context.failures());
        stream.fail();
        let _race = explore();
        let failure = block_on(poll_fn(|cx| Pin::new(&mut failures).poll_next(cx)));
        assert_eq!(failure.map(|error| error.kind()), Some(TaskFailed));
        assert!(stream.try_run(|| ()).is_err());
    });
}
