use kernstream_loom::ContextFlags;

use crate::support::*;

#[test]
fn a_task_sees_its_submitters_writes_and_its_waiter_sees_the_tasks() {
    exhaustive(|| {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        let _race = explore();
        data.push(1);
        assert_eq!(outcome(stream.run(data.pusher(2))), Ok(()));
        assert_eq!(data.get(), 12);
    });
}

fn second_task_runs(flags: ContextFlags, workers: usize) {
    bounded(3, move || {
        let (rig, data) = (Rig::new(workers), Data::default());
        let stream = block_on(rig.device.create_context_with(flags)).unwrap().stream().unwrap();
        let _race = explore();
        stream.run(data.pusher(1));
        assert_eq!(outcome(stream.run(data.pusher(2))), Ok(()));
        assert_eq!(data.get(), 12);
    });
}

#[test]
fn a_task_that_comes_as_the_stream_goes_idle_runs() {
    second_task_runs(ContextFlags::Blocking, 1);
}

#[test]
fn a_task_that_comes_as_the_stream_lingers_runs() {
    second_task_runs(ContextFlags::Spin, 1);
}

#[test]
fn a_stream_that_moves_to_another_worker_keeps_its_order() {
    second_task_runs(ContextFlags::Blocking, 2);
}

#[test]
fn concurrent_submitters_tasks_each_run_once_and_never_together() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        let _race = explore();
        let (first, second) = race(|| stream.run(data.pusher(1)), || stream.run(data.pusher(2)));
        assert_eq!((outcome(first), outcome(second)), (Ok(()), Ok(())));
        data.get()
    })
    .ends_in([12, 21]);
}

#[test]
fn a_completion_wakes_the_waker_that_polled_it_last() {
    bounded(3, || {
        let (rig, old) = (Rig::new(1), Tally::new());
        let stream = rig.stream();
        let _race = explore();
        let mut task = stream.run(|| ());
        if poll_with(&mut task, &old.waker()).is_pending() {
            assert_eq!(outcome(task), Ok(()));
        }
        old.get()
    })
    .ends_in([0, 1]);
}

#[test]
fn a_reused_task_never_shows_through_an_old_handle() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        let failed = stream.fail();
        outcome(stream.run(|| ())).unwrap();
        let _race = explore();
        let (fresh, old) = race(|| stream.run(data.pusher(1)), || outcome(failed));
        assert_eq!((old.is_err(), outcome(fresh), data.get()), (true, Ok(()), 1));
    });
}

#[test]
fn work_runs_though_every_other_handle_is_dropped() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let stream = rig.stream();
        let _race = explore();
        let task = stream.run(data.pusher(1));
        drop((stream, rig));
        assert_eq!((outcome(task), data.get()), (Ok(()), 1));
    });
}

#[test]
fn a_host_function_runs_between_its_neighbours() {
    bounded(2, || {
        let (rig, data) = (Rig::new(1), Data::default());
        let (stream, push) = (rig.stream(), data.pusher(2));
        let _race = explore();
        stream.run(data.pusher(1));
        let host = stream.host_fn(move || Ok((push(), 7).1)).unwrap();
        assert_eq!(outcome(stream.run(data.pusher(3))), Ok(()));
        assert_eq!((block_on(host).unwrap(), data.get()), (7, 123));
    });
}
