//! Injected faults, above all a lost device and its recovery.

use std::pin::pin;

use futures::FutureExt;
use kernstream::testing::{Faults, stall};

use super::prelude::*;

cases![
    the_nth_task_fails_and_marks_its_output,
    a_named_kernel_fails_until_the_faults_are_cleared,
    the_nth_allocation_fails,
    a_stall_holds_a_stream,
    a_loss_overrides_every_mode_in_every_context,
    a_loss_under_load_resolves_every_waiter,
    a_reset_recovers_a_lost_device_and_rearms_lost,
];

async fn the_nth_task_fails_and_marks_its_output(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(3).await?;
    let faults = Faults::on(&rig.device);
    faults.fail_nth_task(2);
    for at in 0..3 {
        stream.fill(&mut x.slice_mut(at..at + 1)?, 1)?;
    }
    let error = fails(stream.synchronize().await, TaskFailed)?;
    ensure_eq!(error.task().and_then(|task| task.sequence()), Some(2));
    fails(stream.download(&x.slice(1..2)?)?.await, DependencyFailed)?;
    same(&stream.download(&x.slice(2..)?)?.await?, &[1])
}

async fn a_named_kernel_fails_until_the_faults_are_cleared(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let module = rig.module(&context).await?;
    let (noop, horner) = (module.kernel("noop").await?, module.kernel("horner").await?);
    let mut total = context.alloc::<u32>(1).await?;
    let faults = Faults::on(&rig.device);
    faults.fail_kernel("horner");
    drop(launch!(stream, horner, 1, (&mut total, 1u32))?);
    launch!(stream, noop, 1, ())?.await?;
    caused_by(&fails(stream.download(&total)?.await, DependencyFailed)?, "horner")?;
    faults.clear();
    stream.fill(&mut total, 1)?;
    launch!(stream, horner, 1, (&mut total, 2u32))?;
    same(&stream.download(&total)?.await?, &[33])
}

async fn the_nth_allocation_fails(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let faults = Faults::on(&rig.device);
    faults.fail_nth_allocation(2);
    context.alloc::<u32>(4).await?;
    fails(context.alloc::<u32>(4).await, OutOfMemory)?;
    settle(&context).await
}

async fn a_stall_holds_a_stream(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let stalled = stall(&stream)?;
    let task = pass(&stream)?;
    settle(&context).await?;
    ensure!(!task.is_done());
    stalled.release();
    Ok(task.await?)
}

async fn a_loss_overrides_every_mode_in_every_context(rig: &Rig) -> Checked {
    let contexts = [rig.open().await?.0, rig.device.create_context().await?];
    let (peer, far) = rig.open_peer().await?;
    let mut held = Vec::new();
    for (mode, context) in MODES.into_iter().zip(contexts.iter().cycle()) {
        let stream = context.stream_with(StreamConfig::new().failure_mode(mode).depth(1))?;
        let mut x = context.alloc::<u32>(4).await?;
        held.push((hold(&stream)?, stream.fill(&mut x, 1)?, stream.synchronize(), stream));
    }
    let across = far.wait(&held[0].1.event())?;
    let mut lost = pin!(rig.device.lost());
    ensure!((&mut lost).now_or_never().is_none());
    Faults::on(&rig.device).lose_device();
    lost.await;
    for (_never, task, join, stream) in held {
        fails(task.await, DeviceLost)?;
        fails(join.await, DeviceLost)?;
        fails(stream.ready().await, DeviceLost)?;
        stream.resume();
        fails(pass(&stream), DeviceLost)?;
    }
    fails(contexts[0].alloc::<u32>(4).await, DeviceLost)?;
    fails(rig.device.create_context().await, DeviceLost)?;
    ensure_eq!(fails(across.await, DependencyFailed)?.root_cause().kind(), DeviceLost);
    settle(&peer).await
}

async fn a_loss_under_load_resolves_every_waiter(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let (served, mut has_served) = tokio::sync::mpsc::unbounded_channel();
    let mut workers = Vec::new();
    for _ in 0..8 {
        let (stream, served) = (context.stream()?, served.clone());
        let mut x = context.alloc::<u32>(4096).await?;
        workers.push(tokio::spawn(async move {
            for round in 0.. {
                stream.upload(vec![round; 4096], &mut x)?;
                let intact = stream.download(&x)?.await? == [round; 4096];
                let _ = served.send(intact);
            }
            kernstream::Result::Ok(())
        }));
    }
    drop(served);
    for _ in 0..40 {
        ensure_eq!(has_served.recv().await, Some(true));
    }
    Faults::on(&rig.device).lose_device();
    for worker in workers {
        fails(worker.await.map_err(failure)?, DeviceLost)?;
    }
    while let Some(intact) = has_served.recv().await {
        ensure!(intact, "a download that the loss cut short read as success");
    }
    Ok(())
}

async fn a_reset_recovers_a_lost_device_and_rearms_lost(rig: &Rig) -> Checked {
    for _ in 0..2 {
        let (context, stream) = rig.open().await?;
        settle(&context).await?;
        ensure!(rig.device.health().is_healthy() && rig.device.lost().now_or_never().is_none());
        Faults::on(&rig.device).lose_device();
        rig.device.lost().await;
        ensure!(!rig.device.health().is_healthy());
        fails(rig.device.primary_context().await, DeviceLost)?;
        rig.device.reset_primary().await?;
        let kind = pass(&stream).err().map(|error| error.kind());
        ensure!(matches!(kind, Some(ContextReset | DeviceLost)), "an older stream gave {kind:?}");
    }
    settle(&rig.open().await?.0).await?;
    Ok(rig.device.synchronize().await?)
}
