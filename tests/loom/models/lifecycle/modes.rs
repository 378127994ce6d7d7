//! Each failure mode, against a submission and against `resume`.

use kernstream_loom::ErrorKind::{self, DependencyFailed, Stopped, TaskFailed};
use kernstream_loom::FailureMode::{self, Continue, SkipDependents, StopContext, StopStream};
use kernstream_loom::{Completion, DeviceBuffer, Result, Stream};

use crate::support::*;

#[derive(Debug, PartialEq)]
enum Fate {
    Refused(ErrorKind),
    Failed(ErrorKind),
    Ran,
}
use Fate::{Failed, Ran, Refused};

fn fate(submitted: Result<Completion>) -> Fate {
    match submitted {
        Ok(task) => outcome(task).map_or_else(Failed, |()| Ran),
        Err(error) => Refused(error.kind()),
    }
}

/// A stream whose first task will fail to write the buffer.
fn failing(rig: &Rig, mode: FailureMode) -> (Stream, DeviceBuffer<u8>, Completion) {
    let (stream, mut buffer) = (rig.stream_in(mode), rig.buffer(1));
    let task = stream.launch_fn(1, &mut buffer, |block, _| block.fail("as the model asked"));
    (stream, buffer, task.unwrap())
}

/// What becomes of a reader that is submitted as the writer fails, after a `resume` or not.
fn reader(mode: FailureMode, resume: bool, fates: &[Fate]) {
    bounded(2, move || {
        let (rig, runs) = (Rig::new(1), Tally::new());
        let ((stream, buffer, _), run) = (failing(&rig, mode), runs.adder());
        let _race = explore();
        match mode {
            StopContext if resume => rig.context.resume(),
            _ if resume => stream.resume(),
            _ => {}
        }
        let fate = fate(stream.launch_fn(1, &buffer, move |_, _| run()));
        let join = outcome(stream.synchronize());
        assert_eq!(runs.get(), usize::from(fate == Ran));
        // A join is clean only if `resume` consumed the failure, and the reader added none.
        assert!(join.is_err() || (resume && fate == Ran), "{fate:?} read as success");
        assert!(resume || join == Err(TaskFailed));
        fate
    })
    .ends_in(fates);
}

#[test]
fn continue_runs_a_racing_reader() {
    reader(Continue, false, &[Ran]);
}

#[test]
fn continue_runs_a_reader_whenever_resume_comes() {
    reader(Continue, true, &[Ran]);
}

#[test]
fn skip_dependents_skips_a_racing_reader() {
    reader(SkipDependents, false, &[Failed(DependencyFailed)]);
}

#[test]
fn skip_dependents_keeps_its_mark_whenever_resume_comes() {
    reader(SkipDependents, true, &[Failed(DependencyFailed)]);
}

#[test]
fn stop_stream_refuses_or_stops_a_racing_task() {
    reader(StopStream, false, &[Refused(Stopped), Failed(Stopped)]);
}

#[test]
fn stop_stream_is_lifted_whole_or_not_at_all_by_a_racing_resume() {
    reader(StopStream, true, &[Refused(Stopped), Failed(Stopped), Failed(DependencyFailed)]);
}

#[test]
fn stop_context_refuses_or_stops_a_racing_task() {
    reader(StopContext, false, &[Refused(Stopped), Failed(Stopped)]);
}

#[test]
fn stop_context_is_lifted_whole_or_not_at_all_by_a_racing_resume() {
    reader(StopContext, true, &[Refused(Stopped), Failed(Stopped), Failed(DependencyFailed)]);
}

#[test]
fn whoever_sees_a_failure_finds_every_stream_of_the_context_stopped() {
    bounded(3, || {
        let rig = Rig::new(1);
        let ((_stream, _buffer, task), other) = (failing(&rig, StopContext), rig.stream());
        let _race = explore();
        assert_eq!(outcome(task), Err(TaskFailed));
        assert_eq!(fate(other.try_run(|| ())), Refused(Stopped));
    });
}

#[test]
fn whoever_is_refused_by_one_stream_finds_the_others_stopped() {
    bounded(2, || {
        let rig = Rig::new(1);
        let (first, second, failing) = (rig.stream(), rig.stream(), rig.stream_in(StopContext));
        failing.fail();
        let _race = explore();
        let refused = first.try_run(|| ()).is_err();
        assert!(!refused || second.try_run(|| ()).is_err());
        refused
    })
    .ends_in([false, true]);
}

#[test]
fn a_stream_that_is_made_as_the_context_stops_is_stopped_too() {
    bounded(2, || {
        let rig = Rig::new(1);
        let task = rig.stream_in(StopContext).fail();
        let _race = explore();
        let late = rig.stream();
        assert_eq!(outcome(task), Err(TaskFailed));
        assert_eq!(fate(late.try_run(|| ())), Refused(Stopped));
    });
}

#[test]
fn a_task_that_another_stream_stops_never_reads_as_success_in_a_join() {
    bounded(1, || {
        let rig = Rig::new(2);
        let (failing, other) = (rig.stream_in(StopContext), rig.stream());
        failing.fail();
        let (task, join) = (other.run(|| ()), other.synchronize());
        let _race = explore();
        let (join, task) = (outcome(join), outcome(task));
        assert!(task.is_ok() || join == Err(TaskFailed));
        task
    })
    .ends_in([Ok(()), Err(Stopped)]);
}

#[test]
fn a_stream_that_is_resumed_by_whoever_sees_the_failure_stays_open() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream_in(StopStream);
        let task = stream.fail();
        let _race = explore();
        assert_eq!(outcome(task), Err(TaskFailed));
        stream.resume();
        assert_eq!((fate(stream.try_run(|| ())), outcome(stream.synchronize())), (Ran, Ok(())));
    });
}

#[test]
fn a_cancel_that_comes_after_the_failure_finds_the_stream_stopped() {
    bounded(2, || {
        let rig = Rig::new(1);
        let (stream, _buffer, task) = failing(&rig, StopStream);
        let _race = explore();
        (task.cancel(), fate(stream.try_run(|| {})))
    })
    .ends_in([(true, Ran), (false, Refused(Stopped))]);
}
