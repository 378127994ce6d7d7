//! Cancelling one task, and aborting a stream.

use super::prelude::*;

cases![
    a_queued_task_resolves_at_once_and_never_runs,
    a_finished_task_keeps_its_result,
    a_cancel_stops_nothing_and_reaches_no_join,
    running_work_resolves_at_once_and_retires_later,
    a_wait_can_be_abandoned,
    a_cancel_that_races_with_the_device_tells_the_truth,
    abort_cancels_all_that_is_pending_on_one_stream,
];

async fn a_queued_task_resolves_at_once_and_never_runs(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &[1u32; 4]).await?;
    let signal = hold(&stream)?;
    let task = stream.fill(&mut x, 2)?;
    ensure!(task.cancel() && task.is_done() && !task.cancel());
    let event = task.event();
    fails(task.await, Cancelled)?;
    signal.complete();
    fails(event.synchronize().await, Cancelled)?;
    let read = fails(stream.download(&x)?.await, DependencyFailed)?;
    ensure_eq!(read.root_cause().kind(), Cancelled);
    stream.set_failure_mode(FailureMode::Continue);
    same(&stream.download(&x)?.await?, &[1; 4])
}

async fn a_finished_task_keeps_its_result(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let x = buffer_of(&context, &[1u32; 4]).await?;
    let (good, bad) = (stream.download(&x)?, fail(&stream, "root")?);
    fails(stream.synchronize().await, TaskFailed)?;
    ensure!(!good.cancel() && !bad.cancel());
    stream.abort();
    fails(bad.await, TaskFailed)?;
    same(&good.await?, &[1; 4])
}

async fn a_cancel_stops_nothing_and_reaches_no_join(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    for mode in MODES {
        stream.set_failure_mode(mode);
        let signal = hold(&stream)?;
        ensure!(pass(&stream)?.cancel());
        let after = pass(&stream)?;
        signal.complete();
        after.await?;
        stream.synchronize().await?;
    }
    context.synchronize().await?;
    Ok(rig.device.synchronize().await?)
}

async fn running_work_resolves_at_once_and_retires_later(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (running, task) = Running::on(&stream).await?;
    let after = pass(&stream)?;
    ensure!(task.cancel());
    fails(task.await, Cancelled)?;
    settle(&context).await?;
    ensure!(!after.is_done() && !stream.is_idle());
    running.release();
    Ok(after.await?)
}

async fn a_wait_can_be_abandoned(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let (_never, event) = Event::manual();
    let wait = stream.wait(&event)?;
    let after = pass(&stream)?;
    ensure!(wait.cancel());
    Ok(after.await?)
}

async fn a_cancel_that_races_with_the_device_tells_the_truth(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4096).await?;
    for round in 0..200 {
        let task = stream.upload(vec![round; 4096], &mut x)?;
        (0..round % 20).for_each(|_| std::thread::yield_now());
        if task.cancel() {
            fails(task.await, Cancelled)?;
            fails(stream.download(&x)?.await, DependencyFailed)?;
        } else {
            task.await?;
            same(&stream.download(&x)?.await?, &[round; 4096])?;
        }
    }
    Ok(())
}

async fn abort_cancels_all_that_is_pending_on_one_stream(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let other = context.stream()?;
    let mut x = context.alloc::<u32>(4).await?;
    let (signal, bystander) = (hold(&other)?, pass(&other)?);
    let (running, function) = Running::on(&stream).await?;
    let _never = hold(&stream)?;
    let (fill, download) = (stream.fill(&mut x, 1)?, stream.download(&x)?);
    stream.abort();
    let later = stream.fill(&mut x, 2)?;
    fails(function.await, Cancelled)?;
    fails(fill.await, Cancelled)?;
    fails(download.await, Cancelled)?;
    running.release();
    signal.complete();
    later.await?;
    bystander.await?;
    stream.synchronize().await?;
    same(&stream.download(&x)?.await?, &[2; 4])
}
