//! The snapshot for probes, and the feed of failures.

use crate::support::*;

#[tokio::test]
async fn the_queue_depth_covers_every_stream_of_every_context() -> Result<()> {
    let (context, stream) = open().await?;
    let device = context.device();
    let dropped = device.create_context().await?.stream()?;
    let holds = (stall(&stream)?, stall(&dropped)?, pass(&dropped)?);
    drop(dropped);
    let health = device.health();
    assert_eq!((health.queue_depth, health.is_healthy()), (3, true));
    drop(holds);
    device.synchronize().await?;
    assert_eq!(device.health().queue_depth, 0);
    Ok(())
}

#[tokio::test]
async fn only_a_stop_makes_a_failure_unhealthy_and_a_probe_consumes_nothing() -> Result<()> {
    for mode in MODES {
        let (context, _) = open().await?;
        let (device, stream) = (context.device(), stream_in(&context, mode)?);
        fails(fail(&stream, "root")?.await, TaskFailed);
        let (health, stops) = (device.health(), matches!(mode, StopStream | StopContext));
        assert_eq!((health.stopped, health.is_healthy()), (stops, !stops), "{mode:?}");
        fails(device.synchronize().await, TaskFailed);
        context.resume();
        assert!(device.health().is_healthy());
    }
    Ok(())
}

#[tokio::test]
async fn a_streams_stop_goes_with_the_stream_and_a_contexts_stays() -> Result<()> {
    let (context, _) = open().await?;
    let device = context.device();
    fails(fail(&stream_in(&context, StopStream)?, "root")?.await, TaskFailed);
    eventually(|| !device.health().stopped);
    fails(fail(&stream_in(&context, StopContext)?, "root")?.await, TaskFailed);
    fails(pass(&context.stream()?), Stopped);
    assert!(device.health().stopped);
    drop(context);
    eventually(|| !device.health().stopped);
    Ok(())
}

#[tokio::test]
async fn it_gives_the_cause_of_a_loss_and_tells_of_a_shutdown() -> Result<()> {
    let runtime = runtime();
    let device = runtime.device("cpu:1").await?;
    Faults::on(&device).lose_device();
    assert_eq!(device.health().lost.unwrap().message(), "injected loss of cpu:1");
    device.reset_primary().await?;
    runtime.shutdown().await?;
    let health = device.health();
    assert!(health.lost.is_none() && health.shut_down && !health.is_healthy());
    Ok(())
}

#[tokio::test]
async fn each_feed_has_its_own_contexts_failures_from_its_start_on() -> Result<()> {
    let (context, stream) = open().await?;
    let separate = context.device().create_context().await?.stream()?;
    let mut early = context.failures();
    fails(fail(&stream, "first")?.await, TaskFailed);
    let mut late = context.failures();
    fails(fail(&separate, "foreign")?.await, TaskFailed);
    let mut x = context.alloc::<u32>(1).await?;
    Latch::timed_out(&context, &stream, x.out())?;
    assert_eq!(drained(&mut early).iter().map(culprit).collect::<Vec<_>>(), ["first", "slow"]);
    assert_eq!(drained(&mut late).iter().map(Error::kind).collect::<Vec<_>>(), [Timeout]);
    Ok(())
}

#[tokio::test]
async fn a_slow_reader_gets_the_newest_256_and_a_count_of_the_rest() -> Result<()> {
    let (context, stream) = open().await?;
    let mut feed = context.failures();
    for _ in 0..1000 {
        fail(&stream, "again")?;
    }
    fails(stream.synchronize().await, TaskFailed);
    let kept = drained(&mut feed);
    assert!(kept.iter().map(|error| error.task().unwrap().sequence().unwrap()).eq(745..=1000));
    assert_eq!(feed.missed(), 744);
    Ok(())
}

#[tokio::test]
async fn a_feed_ends_with_its_context_and_a_loss_is_its_last_item() -> Result<()> {
    for end in ["release", "reset", "loss"] {
        let (context, stream) = open().await?;
        let (device, feed) = (context.device(), context.failures());
        let reader = tokio::spawn(feed.map(|error| error.kind()).collect::<Vec<_>>());
        fails(fail(&stream, "root")?.await, TaskFailed);
        match end {
            "release" => drop((context, stream)),
            "reset" => device.reset_primary().await?,
            _ => _ = Faults::on(&device).lose_device(),
        }
        let expected = [TaskFailed].into_iter().chain((end == "loss").then_some(DeviceLost));
        assert_eq!(reader.await.unwrap(), expected.collect::<Vec<_>>(), "{end}");
    }
    Ok(())
}
