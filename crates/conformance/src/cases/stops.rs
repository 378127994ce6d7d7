//! `StopStream` and `StopContext`, and how they are lifted.

use futures::{FutureExt, StreamExt};
use kernstream::{Context, Stream};

use super::prelude::*;

cases![
    a_stream_stops_until_it_is_resumed,
    resume_replays_nothing_and_clears_no_mark,
    marks_and_the_stop_come_before_the_news,
    a_failed_dependency_stops_a_stream_too,
    stopped_tasks_are_not_failures,
    a_context_stops_until_it_is_resumed,
    contexts_are_separate_failure_domains,
];

fn stream_in(context: &Context, mode: FailureMode) -> kernstream::Result<Stream> {
    context.stream_with(StreamConfig::new().failure_mode(mode))
}

async fn a_stream_stops_until_it_is_resumed(rig: &Rig) -> Checked {
    let (context, other) = rig.open().await?;
    let stream = stream_in(&context, FailureMode::StopStream)?;
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&stream)?;
    let before = stream.fill(&mut x, 1)?;
    fail(&stream, "root")?;
    let queued = stream.download(&x)?;
    signal.complete();
    before.await?;
    caused_by(&fails(queued.await, Stopped)?, "root")?;
    caused_by(&fails(stream.fill(&mut x, 2), Stopped)?, "root")?;
    for _ in 0..3 {
        mentions(&fails(stream.synchronize().await, TaskFailed)?, "root")?;
    }
    same(&other.download(&x)?.await?, &[1; 4])?;
    stream.resume();
    stream.synchronize().await?;
    same(&stream.download(&x)?.await?, &[1; 4])
}

async fn resume_replays_nothing_and_clears_no_mark(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let stream = stream_in(&context, FailureMode::StopStream)?;
    let (mut x, mut y) = (context.alloc::<u32>(4).await?, context.alloc::<u32>(4).await?);
    let signal = hold(&stream)?;
    fail_using!(stream, (&mut x,), "root")?;
    let (running, stopped) = (std::sync::Arc::new(()), stream.fill(&mut y, 2)?);
    let witness = running.clone();
    let function = stream.host_fn(move || {
        std::mem::forget(witness);
        Ok(())
    })?;
    signal.complete();
    fails(stopped.await, Stopped)?;
    fails(function.await, Stopped)?;
    stream.resume();
    stream.set_failure_mode(FailureMode::SkipDependents);
    caused_by(&fails(stream.download(&x)?.await, DependencyFailed)?, "root")?;
    caused_by(&fails(stream.download(&y)?.await, DependencyFailed)?, "root")?;
    pass(&stream)?.await?;
    ensure_eq!(std::sync::Arc::strong_count(&running), 1);
    Ok(())
}

async fn marks_and_the_stop_come_before_the_news(rig: &Rig) -> Checked {
    let (context, other) = rig.open().await?;
    let stream = stream_in(&context, FailureMode::StopStream)?;
    let mut x = context.alloc::<u32>(4).await?;
    for _ in 0..100 {
        fails(fail_using!(stream, (x.out(),), "root")?.await, TaskFailed)?;
        fails(pass(&stream), Stopped)?;
        fails(other.download(&x)?.await, DependencyFailed)?;
        stream.resume();
        stream.fill(&mut x, 1)?.await?;
    }
    Ok(())
}

async fn a_failed_dependency_stops_a_stream_too(rig: &Rig) -> Checked {
    let (context, upstream) = rig.open().await?;
    let stream = stream_in(&context, FailureMode::StopStream)?;
    fails(stream.wait(&fail(&upstream, "root")?.event())?.await, DependencyFailed)?;
    caused_by(&fails(pass(&stream), Stopped)?, "root")?;
    Ok(pass(&upstream)?.await?)
}

async fn stopped_tasks_are_not_failures(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let mut feed = Box::pin(context.failures());
    let stream = stream_in(&context, FailureMode::StopStream)?;
    let signal = hold(&stream)?;
    fail(&stream, "root")?;
    let stopped = pass(&stream)?;
    signal.complete();
    fails(stopped.await, Stopped)?;
    fails(stream.synchronize().await, TaskFailed)?;
    ensure_eq!(feed.next().await.map(|error| error.kind()), Some(TaskFailed));
    ensure!(feed.next().now_or_never().is_none());
    Ok(())
}

async fn a_context_stops_until_it_is_resumed(rig: &Rig) -> Checked {
    let (context, other) = rig.open().await?;
    let stream = stream_in(&context, FailureMode::StopContext)?;
    let mut x = context.alloc::<u32>(4).await?;
    let _never = hold(&other)?;
    let queued = other.fill(&mut x, 1)?;
    fails(fail(&stream, "root")?.await, TaskFailed)?;
    for stream in [&stream, &other, &context.stream()?] {
        caused_by(&fails(pass(stream), Stopped)?, "root")?;
    }
    caused_by(&fails(queued.await, Stopped)?, "root")?;
    for _ in 0..3 {
        mentions(&fails(context.synchronize().await, TaskFailed)?, "root")?;
        mentions(&fails(other.synchronize().await, TaskFailed)?, "root")?;
    }
    stream.resume();
    fails(pass(&stream), Stopped)?;
    context.resume();
    context.synchronize().await?;
    pass(&stream)?.await?;
    fails(other.download(&x)?.await, DependencyFailed).map(drop)
}

async fn contexts_are_separate_failure_domains(rig: &Rig) -> Checked {
    let (primary, stream) = rig.open().await?;
    let separate = rig.device.create_context().await?;
    let signal = hold(&stream)?;
    let queued = pass(&stream)?;
    let stopping = stream_in(&separate, FailureMode::StopContext)?;
    fails(fail(&stopping, "root")?.await, TaskFailed)?;
    signal.complete();
    queued.await?;
    settle(&primary).await?;
    primary.synchronize().await?;
    mentions(&fails(rig.device.synchronize().await, TaskFailed)?, "root")
}
