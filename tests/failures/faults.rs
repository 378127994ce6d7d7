//! `kernstream::testing`.

use std::time::Instant;

use crate::support::*;

#[tokio::test]
async fn the_count_of_tasks_spans_one_devices_streams_and_skips_what_is_no_work() -> Result<()> {
    let runtime = runtime();
    let (context, stream) = open_on(&runtime, "cpu:0").await?;
    let separate = context.device().create_context().await?.stream()?;
    Faults::on(&context.device()).fail_nth_task(2).fail_nth_task(4);
    pass(&open_on(&runtime, "cpu:1").await?.1)?.await?;
    fails(stream.launch_fn(0, (), |_, ()| {}), InvalidArgument);
    let hold = stall(&stream)?;
    stream.record()?;
    hold.release();
    let mut failed = Vec::new();
    for stream in [&stream, &separate, &separate, &stream, &stream] {
        failed.push(pass(stream)?.await.is_err());
    }
    assert_eq!(failed, [false, true, false, true, false]);
    Ok(())
}

#[tokio::test]
async fn every_kind_of_task_can_be_failed_and_then_does_not_run() -> Result<()> {
    let (context, _) = open().await?;
    let (stream, faults) = (stream_in(&context, Continue)?, Faults::on(&context.device()));
    let (mut x, mut ones) = (context.alloc::<u32>(1).await?, context.alloc::<u32>(1).await?);
    stream.fill(&mut ones, 1)?;
    for n in 1..=6 {
        faults.fail_nth_task(n);
    }
    let results = [
        stream.upload([1], &mut x)?.await,
        stream.fill(&mut x, 1)?.await,
        stream.copy(&ones, &mut x)?.await,
        stream.launch_fn(1, &mut x, |_, x| x[0] = 1)?.await,
        stream.download(&x)?.await.map(drop),
        stream.host_fn(|| Err("it ran".into()))?.await,
    ];
    for result in results {
        assert_eq!(fails(result, TaskFailed).message(), "injected failure");
    }
    assert_eq!(stream.download(&x)?.await?, [0]);
    Ok(())
}

#[tokio::test]
async fn a_name_matches_whole_and_only_kernels() -> Result<()> {
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    Faults::on(&context.device()).fail_kernel("fill");
    stream.fill(&mut x, 1)?.await?;
    stream.launch_fn(named("fill holes"), (), |_, ()| {})?.await?;
    for _ in 0..2 {
        fails(stream.launch_fn(named("fill"), (), |_, ()| {})?.await, TaskFailed);
    }
    Ok(())
}

#[tokio::test]
async fn every_kind_of_allocation_can_be_failed_and_leaves_no_trace() -> Result<()> {
    let (context, _) = open().await?;
    Faults::on(&context.device()).fail_nth_allocation(0).fail_nth_allocation(2);
    fails(context.alloc_host::<u8>(1).await, OutOfMemory);
    fails(context.alloc_scratch::<u8>(1).await, OutOfMemory);
    assert_eq!(context.memory(), kernstream::MemoryUsage::default());
    context.alloc::<u8>(1).await?;
    context.synchronize().await
}

#[tokio::test]
async fn latency_adds_up_for_each_task() -> Result<()> {
    const STEP: Duration = Duration::from_millis(5);
    let (context, stream) = open().await?;
    Faults::on(&context.device()).add_latency(STEP).add_latency(STEP);
    let began = Instant::now();
    pass(&stream)?;
    pass(&stream)?.await?;
    assert!(began.elapsed() >= 4 * STEP);
    Ok(())
}

#[tokio::test]
async fn latency_holds_no_worker_and_ends_with_a_timeout_a_cancel_or_on_demand() -> Result<()> {
    guard_against_hangs();
    let (context, stream) = open_on(&Runtime::builder().cpu_workers(1).build()?, "cpu").await?;
    let faults = Faults::on(&context.device());
    faults.add_latency(Duration::MAX);
    let hasty = named("hasty").timeout(Duration::from_millis(1));
    let hasty = stream.launch_fn(hasty, (), |_, ()| {})?;
    let (cancelled, patient) = (pass(&stream)?, pass(&stream)?);
    fails(hasty.await, Timeout);
    assert!(cancelled.cancel());
    eventually(|| stream.queue_depth() == 1);

    faults.clear();
    pass(&context.stream()?)?.await?;
    assert!(!patient.is_done());
    eventually(|| faults.expire_timers() == 1);
    patient.await
}

#[tokio::test]
async fn faults_outlast_their_handle_and_a_reset_until_they_are_cleared() -> Result<()> {
    let runtime = runtime();
    let device = runtime.device("cpu").await?;
    Faults::on(&device).fail_nth_task(1).fail_nth_task(2).fail_nth_allocation(1).lose_device();
    device.reset_primary().await?;
    let (context, stream) = open_on(&runtime, "cpu").await?;
    fails(pass(&stream)?.await, TaskFailed);
    Faults::on(&device).clear();
    pass(&stream)?.await?;
    context.alloc::<u8>(1).await?;
    Faults::on(&device).lose_device().clear();
    fails(pass(&stream), DeviceLost);
    Ok(())
}

#[tokio::test]
async fn a_stall_holds_only_later_tasks_and_ends_well_when_it_is_dropped() -> Result<()> {
    let (context, _) = open().await?;
    let stream = stream_in(&context, StopStream)?;
    let (earlier, hold, later) = (pass(&stream)?, stall(&stream)?, pass(&stream)?);
    earlier.await?;
    assert!(!later.is_done());
    drop(hold);
    later.await?;
    stream.synchronize().await
}
