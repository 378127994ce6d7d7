//! Events are immutable points in a stream, and carry failures with them.

use std::time::Instant;

use super::prelude::*;

cases![
    an_event_is_the_point_where_it_was_recorded,
    waits_work_across_streams_contexts_and_devices,
    a_wait_ends_no_earlier_than_its_event,
    one_event_releases_many_waiters,
    a_failed_signal_fails_its_waiters,
    a_dropped_signal_fails_its_event,
    waiting_on_a_failed_event_gives_its_cause,
    a_recorded_event_reports_as_a_join_and_consumes_nothing,
    the_event_of_a_completion_reports_that_task_alone,
    elapsed_time_adds_up_and_fits_the_wall_clock,
    elapsed_time_needs_two_finished_events_of_one_stream,
];

async fn an_event_is_the_point_where_it_was_recorded(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    stream.record()?.synchronize().await?;
    let first = hold(&stream)?;
    let event = stream.record()?;
    let second = hold(&stream)?;
    settle(&context).await?;
    ensure!(!event.is_done());
    first.complete();
    event.synchronize().await?;
    ensure!(event.is_done() && event.clone().is_done() && !stream.is_idle());
    second.complete();
    Ok(event.synchronize().await?)
}

async fn waits_work_across_streams_contexts_and_devices(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(1 << 16).await?;
    let separate = rig.device.create_context().await?;
    for other in [context.stream()?, separate.stream()?, rig.open_peer().await?.1] {
        let signal = hold(&stream)?;
        let fill = stream.fill(&mut x, 1)?;
        other.wait(&stream.record()?)?;
        let there = pass(&other)?;
        stream.wait(&there.event())?;
        let back = stream.fill(&mut x, 2)?;
        settle(&context).await?;
        ensure!(!there.is_done() && !back.is_done());
        signal.complete();
        back.await?;
        ensure!(fill.is_done() && there.is_done());
    }
    Ok(())
}

/// Nothing holds these streams, so a driver that can wait on the device does.
async fn a_wait_ends_no_earlier_than_its_event(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let b = context.stream()?;
    let mut large = context.alloc::<u32>(1 << 18).await?;
    let mut small = context.alloc::<u32>(1).await?;
    for round in 0..20 {
        a.fill(&mut large, round)?;
        let event = a.record()?;
        b.wait(&event)?;
        b.fill(&mut small, round)?.await?;
        ensure!(event.is_done(), "round {round} overtook its event");
    }
    Ok(())
}

async fn one_event_releases_many_waiters(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let signal = hold(&stream)?;
    let event = stream.record()?;
    let mut waits = vec![stream.wait(&event)?];
    for _ in 0..8 {
        waits.push(context.stream()?.wait(&event)?);
    }
    let joins: Vec<_> = (0..8).map(|_| tokio::spawn(event.synchronize())).collect();
    drop(stream);
    signal.complete();
    futures::future::try_join_all(waits).await?;
    for join in joins {
        join.await.map_err(failure)??;
    }
    Ok(context.stream()?.wait(&event)?.await?)
}

async fn a_failed_signal_fails_its_waiters(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let (signal, event) = Event::manual();
    let wait = stream.wait(&event)?;
    ensure!(!event.is_done());
    signal.fail("the client left");
    ensure!(event.is_done());
    caused_by(&fails(wait.await, DependencyFailed)?, "the client left")?;
    mentions(&fails(event.synchronize().await, TaskFailed)?, "the client left")
}

async fn a_dropped_signal_fails_its_event(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let (signal, event) = Event::manual();
    let wait = stream.wait(&event)?;
    drop(signal);
    fails(wait.await, DependencyFailed)?;
    ensure!(event.synchronize().await.is_err());
    Ok(())
}

async fn waiting_on_a_failed_event_gives_its_cause(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let b = context.stream()?;
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&a)?;
    fail_using!(a, (&mut x,), "upstream")?;
    let event = a.record()?;
    let early = b.wait(&event)?;
    signal.complete();
    caused_by(&fails(early.await, DependencyFailed)?, "upstream")?;
    caused_by(&fails(b.wait(&event)?.await, DependencyFailed)?, "upstream")?;
    caused_by(&fails(b.synchronize().await, DependencyFailed)?, "upstream")
}

async fn a_recorded_event_reports_as_a_join_and_consumes_nothing(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let before = stream.record()?;
    fail(&stream, "first")?;
    fail(&stream, "second")?;
    pass(&stream)?;
    let after = stream.record()?;
    mentions(&fails(after.synchronize().await, TaskFailed)?, "first")?;
    before.synchronize().await?;
    mentions(&fails(stream.synchronize().await, TaskFailed)?, "first")?;
    mentions(&fails(after.synchronize().await, TaskFailed)?, "first")?;
    Ok(stream.record()?.synchronize().await?)
}

async fn the_event_of_a_completion_reports_that_task_alone(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (bad, good) = (fail(&stream, "bad")?.event(), pass(&stream)?.event());
    good.synchronize().await?;
    context.stream()?.wait(&good)?.await?;
    mentions(&fails(bad.synchronize().await, TaskFailed)?, "bad")
}

async fn elapsed_time_adds_up_and_fits_the_wall_clock(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(1 << 20).await?;
    let began = Instant::now();
    let start = stream.record()?;
    stream.fill(&mut x, 1)?;
    let middle = stream.record()?;
    stream.fill(&mut x, 2)?;
    let end = stream.record()?;
    end.synchronize().await?;
    let (wall, whole) = (began.elapsed(), end.elapsed_since(&start)?);
    ensure!(!whole.is_zero() && whole <= wall, "{whole:?} on the device in {wall:?} of wall time");
    ensure_eq!(middle.elapsed_since(&start)? + end.elapsed_since(&middle)?, whole);
    ensure!(end.elapsed_since(&end)?.is_zero());
    Ok(())
}

async fn elapsed_time_needs_two_finished_events_of_one_stream(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (start, foreign) = (stream.record()?, context.stream()?.record()?);
    let signal = hold(&stream)?;
    let end = stream.record()?;
    start.synchronize().await?;
    fails(end.elapsed_since(&start), NotReady)?;
    signal.complete();
    end.synchronize().await?;
    foreign.synchronize().await?;
    end.elapsed_since(&start)?;
    fails(end.elapsed_since(&foreign), InvalidArgument)?;
    let (signal, manual) = Event::manual();
    signal.complete();
    fails(manual.elapsed_since(&start), InvalidArgument).map(drop)
}
