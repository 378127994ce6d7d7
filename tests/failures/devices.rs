//! Several CPU devices in one runtime.

use kernstream::ContextFlags;

use crate::support::*;

#[tokio::test]
async fn each_has_its_own_primary_context_flags_and_memory_limit() -> Result<()> {
    guard_against_hangs();
    let runtime = Runtime::builder().cpu_devices(3).cpu_memory(1024).build()?;
    let (first, last) = (runtime.open("cpu").await?, runtime.device("cpu:2").await?);
    last.set_primary_flags(ContextFlags::Blocking)?;
    assert_eq!(first.device().primary_state().flags, ContextFlags::Auto);
    let _all = first.alloc::<u8>(1024).await?;
    fails(first.alloc::<u8>(1).await, OutOfMemory);
    last.primary_context().await?.alloc::<u8>(1024).await?;
    last.reset_primary().await?;
    assert!(first.device().primary_state().active && !last.primary_state().active);
    Ok(())
}

#[tokio::test]
async fn data_and_a_failure_travel_round_a_ring_of_devices() -> Result<()> {
    guard_against_hangs();
    let runtime = Runtime::builder().cpu_devices(4).cpu_workers(1).build()?;
    let mut ring = Vec::new();
    for index in 0..4 {
        let (context, stream) = open_on(&runtime, &format!("cpu:{index}")).await?;
        ring.push((stream, context.alloc::<u32>(1).await?));
    }
    let mut lap = async || {
        for _ in 0..4 {
            let [(near, here), (far, there), ..] = &mut ring[..] else { unreachable!() };
            far.wait(&near.launch_fn(named("step"), &mut *here, |_, x| x[0] += 1)?.event())?;
            far.copy(&*here, there)?;
            ring.rotate_left(1);
        }
        ring[0].0.download(&ring[0].1)?.await
    };
    assert_eq!([lap().await?, lap().await?], [[4], [8]]);
    Faults::on(&runtime.device("cpu:2").await?).fail_kernel("step");
    let error = fails(lap().await, DependencyFailed);
    let devices = [&error, error.root_cause()].map(|error| error.task().unwrap().device());
    assert_eq!(devices, ["cpu:0", "cpu:2"]);
    runtime.device("cpu:1").await?.synchronize().await
}

#[tokio::test]
async fn a_loss_reaches_another_device_only_through_what_it_depends_on() -> Result<()> {
    let runtime = runtime();
    let (doomed, near) = open_on(&runtime, "cpu:0").await?;
    let (spared, far) = open_on(&runtime, "cpu:1").await?;
    let (mut x, mut y) = (doomed.alloc::<u32>(1).await?, spared.alloc::<u32>(1).await?);
    let _never = stall(&near)?;
    near.fill(&mut x, 1)?;
    let copy = far.copy(&x, &mut y)?;
    Faults::on(&doomed.device()).lose_device();
    assert_eq!(fails(copy.await, DependencyFailed).root_cause().kind(), DeviceLost);
    fails(far.copy(&x, &mut y), DeviceLost);
    assert!(spared.device().health().is_healthy());
    far.fill(&mut y, 2)?;
    assert_eq!(far.download(&y)?.await?, [2]);
    Ok(())
}

#[tokio::test]
async fn another_devices_loss_that_a_host_function_passes_on_loses_nothing() -> Result<()> {
    let runtime = runtime();
    let (doomed, near) = open_on(&runtime, "cpu:0").await?;
    let (spared, far) = open_on(&runtime, "cpu:1").await?;
    Faults::on(&doomed.device()).lose_device();
    let error = fails(far.host_fn(move || Ok(pass(&near)?))?.await, TaskFailed);
    assert_eq!(error.root_cause().kind(), DeviceLost);
    assert!(spared.device().health().is_healthy());
    Ok(())
}
