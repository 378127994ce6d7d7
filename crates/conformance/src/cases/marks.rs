//! `Continue` and `SkipDependents`: what a failure does to the ranges that it was to write.

use super::prelude::*;

cases![
    by_default_dependents_are_skipped_and_the_rest_run,
    a_dependent_kernel_does_not_run,
    a_mark_covers_its_range_and_a_write_clears_its_own,
    a_mutable_argument_reads_and_an_out_argument_does_not,
    marks_reach_other_streams_devices_and_the_host,
    two_failed_inputs_fail_a_task_once,
    a_long_chain_points_straight_at_its_root,
    reused_memory_carries_no_mark,
    continue_neither_sets_nor_heeds_marks,
    a_task_keeps_the_mode_of_its_submission,
];

async fn by_default_dependents_are_skipped_and_the_rest_run(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let input = buffer_of(&context, &[1u32; 4]).await?;
    let mut x = context.alloc::<u32>(4).await?;
    let mut y = context.alloc::<u32>(4).await?;
    drop(fail_using!(stream, (&input, x.out()), "root")?);
    let copy = stream.copy(&x, &mut y)?;
    let (dependent, independent) = (stream.download(&y)?, stream.download(&input)?);
    caused_by(&fails(copy.await, DependencyFailed)?, "root")?;
    let error = fails(dependent.await, DependencyFailed)?;
    caused_by(&error, "root")?;
    ensure_eq!(error.root_cause().task().and_then(|task| task.sequence()), Some(1));
    same(&independent.await?, &[1; 4])
}

async fn a_dependent_kernel_does_not_run(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let add = rig.kernel(&context, "add").await?;
    let mut x = buffer_of(&context, &[1u32]).await?;
    let mut y = buffer_of(&context, &[10u32]).await?;
    fail_using!(stream, (&mut x,), "root")?;
    let dependent = launch!(stream, add, 1, (&x, &mut y, 1u32))?;
    let error = fails(dependent.await, DependencyFailed)?;
    ensure_eq!(error.task().map(|task| task.name()), Some("add"));
    stream.set_failure_mode(FailureMode::Continue);
    same(&stream.download(&y)?.await?, &[10])
}

async fn a_mark_covers_its_range_and_a_write_clears_its_own(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &[1u32; 10]).await?;
    fail_using!(stream, (&mut x.slice_mut(2..8)?,), "root")?;
    stream.fill(&mut x.slice_mut(4..6)?, 2)?;
    for at in 0..10 {
        let read = stream.download(&x.slice(at..at + 1)?)?.await;
        match at {
            2 | 3 | 6 | 7 => caused_by(&fails(read, DependencyFailed)?, "root")?,
            4 | 5 => same(&read?, &[2])?,
            _ => same(&read?, &[1])?,
        }
    }
    fails(stream.download(&x)?.await, DependencyFailed)?;
    stream.upload(vec![3; 10], &mut x)?;
    same(&stream.download(&x)?.await?, &[3; 10])
}

async fn a_mutable_argument_reads_and_an_out_argument_does_not(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let iota = rig.kernel(&context, "iota").await?;
    let mut x = context.alloc::<u32>(2).await?;
    fail_using!(stream, (&mut x,), "root")?;
    fails(launch!(stream, iota, 2, (&mut x, 1u32, 2u32))?.await, DependencyFailed)?;
    launch!(stream, iota, 2, (x.out(), 5u32, 2u32))?;
    same(&stream.download(&x)?.await?, &[5, 6])
}

async fn marks_reach_other_streams_devices_and_the_host(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let (b, (peer, c)) = (context.stream()?, rig.open_peer().await?);
    let mut x = context.alloc::<u32>(4).await?;
    let mut pinned = context.alloc_host::<u32>(4).await?;
    let mut far = peer.alloc::<u32>(4).await?;
    let signal = hold(&a)?;
    fail_using!(a, (&mut x,), "root")?;
    b.copy(&x, &mut pinned)?;
    c.copy(&x, &mut far)?;
    signal.complete();
    caused_by(&fails(c.download(&far)?.await, DependencyFailed)?, "root")?;
    caused_by(&fails(pinned.read().await, DependencyFailed)?, "root")?;
    caused_by(&fails(pinned.write().await, DependencyFailed)?, "root")?;
    pinned.overwrite().await?.fill(8);
    same(pinned.read().await?, &[8; 4])
}

async fn two_failed_inputs_fail_a_task_once(rig: &Rig) -> Checked {
    use futures::{FutureExt, StreamExt};
    let (context, c) = rig.open().await?;
    let mut feed = Box::pin(context.failures());
    let (signal, gate) = Event::manual();
    let mut inputs = [context.alloc::<u32>(4).await?, context.alloc::<u32>(4).await?];
    for input in &mut inputs {
        let stream = context.stream()?;
        stream.wait(&gate)?;
        fail_using!(stream, (input,), "root")?;
    }
    let task = fail_using!(c, (&inputs[0], &inputs[1]), "ran on failed inputs")?;
    signal.complete();
    caused_by(&fails(task.await, DependencyFailed)?, "root")?;
    fails(context.synchronize().await, TaskFailed)?;
    let reported = std::iter::from_fn(|| feed.next().now_or_never().flatten());
    let kinds: Vec<_> = reported.map(|error| error.kind()).collect();
    same(&kinds, &[TaskFailed, TaskFailed, DependencyFailed])
}

async fn a_long_chain_points_straight_at_its_root(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (mut x, mut y) = (context.alloc::<u32>(1).await?, context.alloc::<u32>(1).await?);
    let signal = hold(&stream)?;
    fail_using!(stream, (&mut x,), "root")?;
    for _ in 0..10_000 {
        stream.copy(&x, &mut y)?;
        std::mem::swap(&mut x, &mut y);
    }
    signal.complete();
    let error = fails(stream.download(&x)?.await, DependencyFailed)?;
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    ensure!(causes.count() <= 3);
    caused_by(&error, "root")
}

async fn reused_memory_carries_no_mark(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    fail_using!(stream, (&mut x,), "root")?;
    fails(stream.synchronize().await, TaskFailed)?;
    drop(x);
    same(&stream.download(&context.alloc::<u32>(4).await?)?.await?, &[0; 4])
}

async fn continue_neither_sets_nor_heeds_marks(rig: &Rig) -> Checked {
    let (context, strict) = rig.open().await?;
    let lax = context.stream_with(StreamConfig::new().failure_mode(FailureMode::Continue))?;
    let mut x = buffer_of(&context, &[1u32; 4]).await?;
    fails(fail_using!(lax, (&mut x,), "unmarked")?.await, TaskFailed)?;
    same(&strict.download(&x)?.await?, &[1; 4])?;
    fail_using!(strict, (&mut x,), "marked")?;
    same(&lax.download(&x)?.await?, &[1; 4])?;
    caused_by(&fails(strict.download(&x)?.await, DependencyFailed)?, "marked")?;
    mentions(&fails(lax.synchronize().await, TaskFailed)?, "unmarked")
}

async fn a_task_keeps_the_mode_of_its_submission(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &[1u32; 4]).await?;
    let signal = hold(&stream)?;
    fail_using!(stream, (&mut x,), "root")?;
    let strict = stream.download(&x)?;
    stream.set_failure_mode(FailureMode::Continue);
    let lax = stream.download(&x)?;
    stream.set_failure_mode(FailureMode::StopContext);
    signal.complete();
    fails(strict.await, DependencyFailed)?;
    same(&lax.await?, &[1; 4])?;
    Ok(pass(&stream)?.await?)
}
