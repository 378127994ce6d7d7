use kernstream_loom::ErrorKind::ShutDown;
use kernstream_loom::Event;

use crate::support::*;

#[test]
fn a_task_that_races_with_a_shutdown_is_refused_or_has_run_by_its_end() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        let _race = explore();
        let shut_down = || (outcome(rig.runtime.shutdown()), data.get());
        race(shut_down, || kind(stream.try_run(data.pusher(1))))
    })
    .ends_in([((Ok(()), 1), Ok(())), ((Ok(()), 0), Err(ShutDown))]);
}

#[test]
fn a_shutdown_fails_a_wait_that_is_only_beginning() {
    bounded(2, || {
        let (rig, (_signal, never)) = (Rig::new(1), Event::manual());
        let wait = rig.stream().wait(&never).unwrap();
        let _race = explore();
        assert_eq!((outcome(rig.runtime.shutdown()), outcome(wait)), (Ok(()), Err(ShutDown)));
    });
}

#[test]
fn a_shutdown_drains_a_host_function() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let push = data.pusher(1);
        let task = rig.stream().host_fn(move || Ok((push(), 7).1)).unwrap();
        let _race = explore();
        assert_eq!((outcome(rig.runtime.shutdown()), data.get()), (Ok(()), 1));
        assert!(task.is_done());
    });
}

#[test]
fn a_context_that_is_opened_during_a_shutdown_takes_no_work() {
    bounded(2, || {
        let rig = Rig::new(1);
        let _race = explore();
        let open = || block_on(rig.device.create_context());
        let (_, context) = race(|| outcome(rig.runtime.shutdown()).unwrap(), open);
        context.map(|context| kind(context.stream())).map_err(|error| error.kind())
    })
    .ends_in([Ok(Err(ShutDown)), Err(ShutDown)]);
}

#[test]
fn two_shutdowns_each_wait_for_the_work() {
    bounded(1, || {
        let (rig, data) = (Rig::new(1), Data::default());
        rig.stream().run(data.pusher(1));
        let [first, second] = [(); 2].map(|()| rig.runtime.shutdown());
        let _race = explore();
        race(|| (outcome(first), data.get()), || (outcome(second), data.get()))
    })
    .ends_in([((Ok(()), 1), (Ok(()), 1))]);
}
