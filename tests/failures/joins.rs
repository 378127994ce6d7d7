//! Joins and events, where they meet each other, stops and cancels.

use crate::support::*;

#[tokio::test]
async fn a_wide_join_reports_the_earliest_failure_and_consumes_those_of_all_streams() -> Result<()>
{
    let (context, older) = open().await?;
    let newer = context.stream()?;
    fails(fail(&newer, "earlier")?.await, TaskFailed);
    fails(fail(&older, "later")?.await, TaskFailed);
    assert_eq!(culprit(&fails(context.synchronize().await, TaskFailed)), "earlier");
    context.synchronize().await?;
    assert_eq!(culprit(&fails(older.synchronize().await, TaskFailed)), "later");
    Ok(())
}

#[tokio::test]
async fn of_two_joins_over_one_failure_the_first_to_resolve_reports_it() -> Result<()> {
    let (_, stream) = open().await?;
    fail(&stream, "shared")?;
    let short = stream.synchronize();
    fail(&stream, "further on")?;
    let long = stream.synchronize();
    assert_eq!(culprit(&fails(short.await, TaskFailed)), "shared");
    assert_eq!(culprit(&fails(long.await, TaskFailed)), "further on");
    Ok(())
}

#[tokio::test]
async fn a_join_waits_for_all_that_it_covers_though_something_has_failed() -> Result<()> {
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, task) = Latch::timed_out(&context, &stream, x.out())?;
    let mut join = stream.synchronize();
    fails(task.event().synchronize().await, Timeout);
    assert!((&mut join).now_or_never().is_none());
    drop(latch);
    fails(join.await, Timeout);
    assert!(stream.is_idle());
    Ok(())
}

#[tokio::test]
async fn a_join_made_before_a_stop_that_touches_none_of_its_tasks_succeeds() -> Result<()> {
    let (context, other) = open().await?;
    let stream = stream_in(&context, StopContext)?;
    pass(&other)?.await?;
    let hold = stall(&stream)?;
    let before = [stream.synchronize(), other.synchronize(), context.synchronize()];
    let task = fail(&stream, "root")?;
    hold.release();
    fails(task.await, TaskFailed);
    for join in before {
        join.await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_event_on_a_stopped_stream_has_the_failure_and_keeps_it_after_a_resume() -> Result<()> {
    let (context, other) = open().await?;
    let stream = stream_in(&context, StopStream)?;
    let hold = stall(&stream)?;
    let task = fail(&stream, "root")?;
    let queued = stream.record()?;
    hold.release();
    fails(task.await, TaskFailed);
    let late = stream.record()?;
    stream.resume();
    for event in [queued, late] {
        assert_eq!(culprit(&fails(event.synchronize().await, TaskFailed)), "root");
        assert_eq!(culprit(&fails(other.wait(&event)?.await, DependencyFailed)), "root");
    }
    stream.record()?.synchronize().await
}

#[tokio::test]
async fn an_event_behind_tasks_that_another_streams_failure_stopped_has_that_failure() -> Result<()>
{
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, _) = Latch::running(&stream, named("bystander"), x.out())?;
    let event = stream.record()?;
    fails(fail(&stream_in(&context, StopContext)?, "root")?.await, TaskFailed);
    // The stop is over before the stream reaches the event.
    context.resume();
    drop(latch);
    assert_eq!(culprit(&fails(event.synchronize().await, TaskFailed)), "root");
    Ok(())
}

#[tokio::test]
async fn an_abort_fails_the_events_of_tasks_and_not_recorded_ones() -> Result<()> {
    let (context, stream) = open().await?;
    let _never = stall(&stream)?;
    let (of_task, recorded) = (pass(&stream)?.event(), stream.record()?);
    let wait = context.stream()?.wait(&of_task)?;
    stream.abort();
    assert_eq!(fails(wait.await, DependencyFailed).root_cause().kind(), Cancelled);
    recorded.synchronize().await
}

#[tokio::test]
async fn a_failed_event_is_not_a_second_failure() -> Result<()> {
    let (context, stream) = open().await?;
    let (mut feed, hold) = (context.failures(), stall(&stream)?);
    fail(&stream, "root")?;
    let (join, event) = (stream.synchronize(), stream.record()?);
    hold.release();
    fails(event.synchronize().await, TaskFailed);
    fails(join.await, TaskFailed);
    assert_eq!((drained(&mut feed).len(), context.device().counters().failed), (1, 1));
    stream.synchronize().await
}

#[tokio::test]
async fn a_device_join_finds_the_one_failure_among_many_contexts_that_are_gone() -> Result<()> {
    let (primary, _) = open().await?;
    let device = primary.device();
    for round in 0..200 {
        let context = device.create_context().await?;
        fails(fail(&context.stream()?, "gone")?.await, TaskFailed);
        if round != 150 {
            context.resume();
        }
    }
    assert_eq!(culprit(&fails(device.synchronize().await, TaskFailed)), "gone");
    device.synchronize().await
}

#[tokio::test]
async fn a_join_of_a_stopped_stream_fails_though_the_stream_is_dropped() -> Result<()> {
    for mode in [StopStream, StopContext] {
        let (context, _) = open().await?;
        let stream = stream_in(&context, mode)?;
        fail(&stream, "cause")?;
        fails(stream.synchronize().await, TaskFailed);
        let bystander = context.stream()?;
        let (own, other) = (stream.synchronize(), bystander.synchronize());
        drop((stream, bystander));
        assert_eq!(culprit(&fails(own.await, TaskFailed)), "cause");
        assert_eq!(other.await.is_err(), mode == StopContext);
    }
    Ok(())
}

#[tokio::test]
async fn a_join_of_a_stopped_context_fails_though_the_context_is_dropped() -> Result<()> {
    let (context, stream) = open().await?;
    stream.set_failure_mode(StopContext);
    fail(&stream, "cause")?;
    fails(context.synchronize().await, TaskFailed);
    let join = context.synchronize();
    drop((stream, context));
    assert_eq!(culprit(&fails(join.await, TaskFailed)), "cause");
    Ok(())
}
