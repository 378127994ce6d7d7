//! Failure modes, where they meet timeouts, cancels, and one another.

use crate::support::*;

#[tokio::test]
async fn every_kind_of_failure_does_in_every_mode_what_the_table_says() -> Result<()> {
    // What becomes of: a reader of its output, the next task, and another stream's task.
    let table = [
        (Continue, [None, None, None]),
        (SkipDependents, [Some(DependencyFailed), None, None]),
        (StopStream, [Some(DependencyFailed), Some(Stopped), None]),
        (StopContext, [Some(DependencyFailed), Some(Stopped), Some(Stopped)]),
    ];
    for (mode, expected) in table {
        for kind in [TaskFailed, Timeout, DependencyFailed] {
            let (context, sibling) = open().await?;
            let elsewhere = context.device().create_context().await?.stream()?;
            let (stream, mut x) = (stream_in(&context, mode)?, context.alloc::<u32>(1).await?);
            let task = match kind {
                TaskFailed => spoil(&stream, "root", x.out())?,
                Timeout => Latch::timed_out(&context, &stream, x.out())?.1,
                // It would not notice a mark, so it fails without an output.
                _ if mode == Continue => stream.wait(&fail(&elsewhere, "root")?.event())?,
                _ => {
                    let mut input = context.alloc::<u32>(1).await?;
                    Faults::on(&context.device()).fail_nth_task(1);
                    elsewhere.fill(&mut input, 1)?;
                    stream.copy(&input, &mut x)?
                }
            };
            fails(task.await, kind);
            let read = elsewhere.download(&x)?.await.err();
            let (next, beside) = (outcome(pass(&stream)).await, outcome(pass(&sibling)).await);
            assert_eq!([read.map(|e| e.kind()), next, beside], expected, "{kind:?} in {mode:?}");
            fails(stream.synchronize().await, kind);
        }
    }
    Ok(())
}

async fn outcome(submitted: Result<Completion>) -> Option<ErrorKind> {
    async { submitted?.await }.await.err().map(|error| error.kind())
}

#[tokio::test]
async fn a_timeout_stops_the_stream_at_once_and_its_late_result_counts_for_nothing() -> Result<()> {
    let (context, _) = open().await?;
    let (stream, mut feed) = (stream_in(&context, StopStream)?, context.failures());
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, task) = Latch::running(&stream, named("slow").timeout(PATIENCE), x.out())?;
    let queued = pass(&stream)?;
    Faults::on(&context.device()).expire_timers();
    fails(task.await, Timeout);
    assert_eq!(fails(queued.await, Stopped).root_cause().kind(), Timeout);

    stream.resume();
    let mut next = pass(&stream)?;
    assert!((&mut next).now_or_never().is_none(), "it overtook a kernel that still runs");
    drop(latch);
    next.await?;
    stream.synchronize().await?;
    assert_eq!(drained(&mut feed).len(), 1);
    assert_eq!(culprit(&fails(stream.download(&x)?.await, DependencyFailed)), "slow");
    Ok(())
}

#[tokio::test]
async fn a_cancel_and_a_timeout_cannot_both_win() -> Result<()> {
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, task) = Latch::timed_out(&context, &stream, x.out())?;
    assert!(!task.cancel());
    drop(latch);
    fails(task.await, Timeout);
    fails(stream.synchronize().await, Timeout);

    let (latch, task) = Latch::running(&stream, named("slow").timeout(PATIENCE), x.out())?;
    assert!(task.cancel());
    Faults::on(&context.device()).expire_timers();
    drop(latch);
    fails(task.await, Cancelled);
    stream.synchronize().await
}

#[tokio::test]
async fn a_cancelled_kernel_that_then_fails_stops_nothing() -> Result<()> {
    let (context, _) = open().await?;
    let (stream, (latch, block)) = (stream_in(&context, StopContext)?, Latch::new());
    let task = stream.launch_fn(1, (), move |this, ()| {
        block();
        this.fail("too late");
    })?;
    latch.until_entered();
    assert!(task.cancel());
    drop(latch);
    pass(&stream)?.await?;
    fails(task.await, Cancelled);
    context.synchronize().await
}

#[tokio::test]
async fn a_kernel_that_runs_when_its_context_stops_reports_the_stop_and_is_marked() -> Result<()> {
    let (context, other) = open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    let (latch, running) = Latch::running(&other, named("bystander"), x.out())?;
    fail(&stream_in(&context, StopContext)?, "root")?;
    assert_eq!(culprit(&fails(running.await, Stopped)), "root");
    drop(latch);
    assert_eq!(culprit(&fails(other.synchronize().await, TaskFailed)), "root");
    context.resume();
    assert_eq!(culprit(&fails(other.download(&x)?.await, DependencyFailed)), "root");
    Ok(())
}

#[tokio::test]
async fn only_resume_lifts_a_stop() -> Result<()> {
    let (context, _) = open().await?;
    let stream = stream_in(&context, StopStream)?;
    fails(fail(&stream, "root")?.await, TaskFailed);
    stream.set_failure_mode(Continue);
    stream.abort();
    fails(pass(&stream), Stopped);
    for _ in 0..2 {
        fails(context.synchronize().await, TaskFailed);
        fails(context.device().synchronize().await, TaskFailed);
    }
    context.resume();
    pass(&stream)?.await?;
    context.device().synchronize().await
}

#[tokio::test]
async fn resuming_a_stream_consumes_its_failures_for_every_join_and_no_others() -> Result<()> {
    let (context, stream) = open().await?;
    let other = context.stream()?;
    fails(fail(&stream, "forgiven")?.await, TaskFailed);
    fails(fail(&other, "not forgiven")?.await, TaskFailed);
    let hold = stall(&stream)?;
    fail(&stream, "still queued")?;
    stream.resume();
    hold.release();
    assert_eq!(culprit(&fails(stream.synchronize().await, TaskFailed)), "still queued");
    for join in [context.synchronize(), context.device().synchronize()] {
        assert_eq!(culprit(&fails(join.await, TaskFailed)), "not forgiven");
    }
    Ok(())
}

#[tokio::test]
async fn under_continue_a_cancel_marks_nothing_and_a_write_clears_a_mark() -> Result<()> {
    let (context, strict) = open().await?;
    let (lax, mut x) = (stream_in(&context, Continue)?, context.alloc::<u32>(2).await?);
    let hold = stall(&lax)?;
    assert!(lax.fill(&mut x, 1)?.cancel());
    hold.release();
    assert_eq!(strict.download(&x)?.await?, [0, 0]);
    spoil(&strict, "root", x.out())?;
    lax.fill(&mut x, 2)?;
    assert_eq!(strict.download(&x)?.await?, [2, 2]);
    Ok(())
}

#[tokio::test]
async fn each_range_keeps_its_own_cause_through_a_split() -> Result<()> {
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(6).await?;
    spoil(&stream, "left", x.slice_mut(..2)?)?;
    spoil(&stream, "right", x.slice_mut(4..)?)?;
    let right = x.split_off(4)?;
    let middle = x.split_off(2)?;
    assert_eq!(culprit(&fails(stream.download(&x)?.await, DependencyFailed)), "left");
    assert_eq!(culprit(&fails(stream.download(&right)?.await, DependencyFailed)), "right");
    assert_eq!(stream.download(&middle)?.await?, [0, 0]);
    Ok(())
}
