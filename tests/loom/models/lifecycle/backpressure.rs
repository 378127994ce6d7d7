use kernstream_loom::ErrorKind::{QueueFull, ShutDown, Stopped};
use kernstream_loom::testing::stall;
use kernstream_loom::{FailureMode, Stream, StreamConfig};

use crate::support::*;

fn narrow(rig: &Rig, limit: usize) -> Stream {
    rig.context.stream_with(StreamConfig::new().depth(1).limit(limit)).unwrap()
}

#[test]
fn ready_resolves_once_there_is_room_and_the_room_is_real() {
    bounded(3, || {
        let rig = Rig::new(1);
        let stream = narrow(&rig, 1);
        stream.run(|| ());
        let _race = explore();
        assert_eq!((outcome(stream.ready()), kind(stream.try_run(|| ()))), (Ok(()), Ok(())));
    });
}

#[test]
fn ready_follows_a_queue_that_grows_while_it_waits() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = narrow(&rig, 2);
        stream.run(data.pusher(1));
        let _race = explore();
        race(
            || stream.run(|| ()),
            || assert_eq!((outcome(stream.ready()), data.get()), (Ok(()), 1)),
        );
    });
}

#[test]
fn of_two_submitters_one_gets_the_last_place() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = narrow(&rig, 2);
        let _hold = stall(&stream).unwrap();
        let _race = explore();
        let submit = || kind(stream.try_run(|| ()));
        race(submit, submit)
    })
    .ends_in([(Ok(()), Err(QueueFull)), (Err(QueueFull), Ok(()))]);
}

#[test]
fn ready_fails_when_another_stream_stops_the_context() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = narrow(&rig, 1);
        let _hold = stall(&stream).unwrap();
        rig.stream_in(FailureMode::StopContext).fail();
        let _race = explore();
        assert_eq!(outcome(stream.ready()), Err(Stopped));
    });
}

#[test]
fn ready_fails_when_the_runtime_shuts_down() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = narrow(&rig, 1);
        let _hold = stall(&stream).unwrap();
        let _race = explore();
        race(|| drop(rig.runtime.shutdown()), || outcome(stream.ready())).1
    })
    .ends_in([Err(ShutDown)]);
}
