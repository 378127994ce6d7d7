//! What a join covers, reports and consumes.

use futures::{FutureExt, StreamExt};

use super::prelude::*;

cases![
    a_join_covers_nothing_later,
    wide_joins_cover_dropped_streams_and_other_contexts,
    every_mode_reports_the_first_failure_with_its_kind,
    a_join_consumes_all_that_it_covers_and_no_more,
    a_dropped_join_consumes_nothing,
    stream_context_and_device_consume_separately,
    a_failure_outlives_its_stream,
    the_failure_feed_has_failures_and_nothing_else,
];

async fn a_join_covers_nothing_later(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let first = hold(&stream)?;
    let mut joins = [stream.synchronize(), context.synchronize(), rig.device.synchronize()];
    let later = fail(&stream, "later")?;
    let _never = (hold(&stream)?, hold(&context.stream()?)?);
    ensure!(joins.iter_mut().all(|join| join.now_or_never().is_none()));
    first.complete();
    fails(later.await, TaskFailed)?;
    futures::future::try_join_all(joins).await?;
    Ok(())
}

async fn wide_joins_cover_dropped_streams_and_other_contexts(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let separate = rig.device.create_context().await?;
    let (near, far) = (hold(&stream)?, hold(&separate.stream()?)?);
    let mut x = context.alloc::<u32>(4).await?;
    let fill = stream.fill(&mut x, 1)?;
    drop(stream);
    let (mut of_context, mut of_device) = (context.synchronize(), rig.device.synchronize());
    ensure!((&mut of_context).now_or_never().is_none());
    near.complete();
    of_context.await?;
    ensure!(fill.is_done() && (&mut of_device).now_or_never().is_none());
    far.complete();
    Ok(of_device.await?)
}

async fn every_mode_reports_the_first_failure_with_its_kind(rig: &Rig) -> Checked {
    for mode in MODES {
        let context = rig.device.create_context().await?;
        let stream = context.stream_with(StreamConfig::new().failure_mode(mode))?;
        let signal = hold(&stream)?;
        fail(&stream, "first")?;
        fail(&stream, "second")?;
        let joins = [stream.synchronize(), context.synchronize()];
        signal.complete();
        for join in joins {
            mentions(&fails(join.await, TaskFailed)?, "first")?;
        }
    }
    Ok(())
}

async fn a_join_consumes_all_that_it_covers_and_no_more(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    fail(&stream, "first")?;
    fail(&stream, "second")?;
    let join = stream.synchronize();
    fails(fail(&stream, "third")?.await, TaskFailed)?;
    mentions(&fails(join.await, TaskFailed)?, "first")?;
    mentions(&fails(stream.synchronize().await, TaskFailed)?, "third")?;
    Ok(stream.synchronize().await?)
}

async fn a_dropped_join_consumes_nothing(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let joins = || [stream.synchronize(), context.synchronize(), rig.device.synchronize()];
    let signal = hold(&stream)?;
    let task = fail(&stream, "kept")?;
    let mut polled = joins();
    ensure!(polled.iter_mut().all(|join| join.now_or_never().is_none()));
    signal.complete();
    fails(task.await, TaskFailed)?;
    drop((polled, joins()));
    for join in joins() {
        mentions(&fails(join.await, TaskFailed)?, "kept")?;
    }
    Ok(())
}

async fn stream_context_and_device_consume_separately(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let join = |level| match level {
        0 => stream.synchronize(),
        1 => context.synchronize(),
        _ => rig.device.synchronize(),
    };
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        fail(&stream, "once each")?;
        for level in order {
            mentions(&fails(join(level).await, TaskFailed)?, "once each")?;
            join(level).await?;
        }
    }
    Ok(())
}

async fn a_failure_outlives_its_stream(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    fails(fail(&stream, "orphaned")?.await, TaskFailed)?;
    drop(stream);
    settle(&context).await?;
    mentions(&fails(context.synchronize().await, TaskFailed)?, "orphaned")?;
    mentions(&fails(rig.device.synchronize().await, TaskFailed)?, "orphaned")
}

async fn the_failure_feed_has_failures_and_nothing_else(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut feed = Box::pin(context.failures());
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&stream)?;
    ensure!(pass(&stream)?.cancel());
    fail_using!(stream, (&mut x,), "root")?;
    stream.download(&x)?;
    pass(&stream)?;
    signal.complete();
    for kind in [TaskFailed, DependencyFailed] {
        let error = feed.next().await.ok_or_else(|| failure("the feed ended"))?;
        caused_by(&fails(Err::<(), _>(error), kind)?, "root")?;
    }
    fails(stream.synchronize().await, TaskFailed)?;
    ensure!(feed.next().now_or_never().is_none());
    Ok(())
}
