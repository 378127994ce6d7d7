//! Release, reset and shutdown, while work is running.

use crate::support::*;

#[tokio::test]
async fn pending_work_does_not_retain_the_primary_context_and_still_runs() -> Result<()> {
    let (context, stream) = open().await?;
    let (device, mut x) = (context.device(), context.alloc::<u32>(1).await?);
    let (latch, _) = Latch::running(&stream, named("held"), x.out())?;
    let download = stream.download(&x)?;
    drop((context, stream, x));
    assert!(!device.primary_state().active);
    let mut join = device.synchronize();
    assert!((&mut join).now_or_never().is_none());
    drop(latch);
    assert_eq!(download.await?, [7]);
    join.await
}

#[tokio::test]
async fn a_reset_waits_for_no_kernel_and_leaves_it_its_memory() -> Result<()> {
    let runtime = runtime();
    let (old, stream) = open_on(&runtime, "cpu").await?;
    let (device, mut pinned) = (old.device(), old.alloc_host::<u32>(64).await?);
    let (latch, running) = Latch::running(&stream, named("held"), pinned.out())?;
    let event = stream.record()?;
    device.reset_primary().await?;
    fails(running.await, ContextReset);
    fails(event.synchronize().await, ContextReset);
    fails(pinned.read().await, ContextReset);
    drop((old, stream, pinned));
    assert_eq!(device.counters().memory.in_use, 256);

    let (new, stream) = open_on(&runtime, "cpu").await?;
    let fresh = new.alloc_host::<u32>(64).await?;
    device.synchronize().await?;
    drop(latch);
    eventually(|| device.counters().memory.in_use == 256);
    assert_eq!(stream.download(&fresh)?.await?, [0; 64]);
    Ok(())
}

#[tokio::test]
async fn a_reset_ends_a_stop_and_its_failures_and_needs_no_active_context() -> Result<()> {
    let runtime = runtime();
    let (context, _) = open_on(&runtime, "cpu").await?;
    let (device, stopped) = (context.device(), stream_in(&context, StopContext)?);
    fails(fail(&stopped, "root")?.await, TaskFailed);
    device.reset_primary().await?;
    device.reset_primary().await?;
    context.resume();
    fails(pass(&stopped), ContextReset);
    assert!(device.health().is_healthy());
    pass(&open_on(&runtime, "cpu").await?.1)?.await?;
    device.synchronize().await
}

#[tokio::test]
async fn a_reset_reaches_another_context_only_through_what_it_depends_on() -> Result<()> {
    let (primary, stream) = open().await?;
    let separate = primary.device().create_context().await?;
    let (mut x, mut y) = (primary.alloc::<u32>(1).await?, separate.alloc::<u32>(1).await?);
    let (other, _never) = (separate.stream()?, stall(&stream)?);
    let fill = stream.fill(&mut x, 1)?;
    let dependents = [other.wait(&fill.event())?, other.copy(&x, &mut y)?];
    primary.device().reset_primary().await?;
    for task in dependents {
        assert_eq!(fails(task.await, DependencyFailed).root_cause().kind(), ContextReset);
    }
    pass(&other)?.await
}

#[tokio::test]
async fn a_separate_context_does_not_outlive_a_loss() -> Result<()> {
    let device = runtime().device("cpu").await?;
    let separate = device.create_context().await?;
    Faults::on(&device).lose_device();
    device.reset_primary().await?;
    fails(separate.stream(), DeviceLost);
    pass(&device.create_context().await?.stream()?)?.await
}

#[tokio::test]
async fn an_allocation_that_waits_for_room_ends_with_its_context() -> Result<()> {
    guard_against_hangs();
    for kind in [ContextReset, DeviceLost, ShutDown] {
        let runtime = Runtime::builder().cpu_memory(1024).build()?;
        let (context, stream) = open_on(&runtime, "cpu").await?;
        let mut all = context.alloc::<u32>(256).await?;
        let _held = Latch::running(&stream, named("held"), all.out())?;
        drop(all);
        let device = context.device();
        let waiting = tokio::spawn(async move { context.alloc::<u32>(256).await });
        tokio::task::yield_now().await;
        assert!(!waiting.is_finished());
        match kind {
            ContextReset => device.reset_primary().await?,
            DeviceLost => _ = Faults::on(&device).lose_device(),
            _ => drop(runtime.shutdown()),
        }
        let ended = tokio::time::timeout(PATIENCE, waiting).await;
        fails(ended.expect("it is woken").unwrap(), kind);
    }
    Ok(())
}

#[tokio::test]
async fn a_shutdown_ends_every_kind_of_wait() -> Result<()> {
    let runtime = runtime();
    let (context, near) = open_on(&runtime, "cpu:0").await?;
    let (_, far) = open_on(&runtime, "cpu:1").await?;
    let narrow = context.stream_with(StreamConfig::new().depth(1).failure_mode(StopStream))?;
    let (mut feed, lost) = (context.failures(), context.device().lost());
    let _never = (stall(&near)?, stall(&narrow)?);
    let (across, behind, stopped) = (far.wait(&near.record()?)?, pass(&near)?, pass(&narrow)?);
    let mut ready = Box::pin(narrow.ready());
    assert!((&mut ready).now_or_never().is_none());

    runtime.shutdown().await?;
    behind.await?;
    assert_eq!(fails(across.await, DependencyFailed).root_cause().kind(), ShutDown);
    assert_eq!(fails(stopped.await, Stopped).root_cause().kind(), ShutDown);
    fails(ready.await, ShutDown);
    assert_eq!(lost.await.kind(), ShutDown);
    assert_eq!((drained(&mut feed).len(), feed.next().await.is_none()), (2, true));
    Ok(())
}

#[tokio::test]
async fn a_shutdown_waits_for_a_kernel_that_timed_out_on_a_device_that_was_reset() -> Result<()> {
    let runtime = runtime();
    let (context, stream) = open_on(&runtime, "cpu").await?;
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, _) = Latch::timed_out(&context, &stream, x.out())?;
    Faults::on(&context.device()).lose_device();
    context.device().reset_primary().await?;
    let mut shutdown = Box::pin(runtime.shutdown());
    assert!((&mut shutdown).now_or_never().is_none());
    drop(latch);
    shutdown.await?;
    assert!(stream.is_idle());
    Ok(())
}
