//! Host work in stream order.

use tokio::sync::oneshot;

use super::prelude::*;

cases![
    a_function_returns_its_value_from_another_thread,
    a_function_sits_between_device_tasks,
    blocked_functions_starve_nobody,
    a_function_may_call_the_runtime,
    errors_and_panics_are_task_failures,
    a_destructor_that_panics_is_a_task_failure,
    a_task_runs_in_stream_order,
    a_task_that_fails_or_panics_is_a_task_failure,
    a_task_needs_tokio_at_submission,
];

async fn a_function_returns_its_value_from_another_thread(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let thread = stream.host_fn(|| Ok(std::thread::current()))?.await?;
    ensure!(thread.id() != std::thread::current().id());
    ensure!(thread.name().is_some_and(|name| name.starts_with("kernstream")), "ran on {thread:?}");
    Ok(())
}

async fn a_function_sits_between_device_tasks(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(1 << 16).await?;
    let before = stream.fill(&mut x, 1)?;
    let (running, function) = Running::on(&stream).await?;
    ensure!(before.is_done());
    let after = stream.fill(&mut x, 2)?;
    settle(&context).await?;
    ensure!(!function.is_done() && !after.is_done());
    running.release();
    after.await?;
    ensure!(function.is_done());
    Ok(())
}

async fn blocked_functions_starve_nobody(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let mut blocked = Vec::new();
    for _ in 0..24 {
        blocked.push(Running::on(&context.stream()?).await?);
    }
    settle(&context).await?;
    for (running, function) in blocked {
        running.release();
        function.await?;
    }
    Ok(())
}

async fn a_function_may_call_the_runtime(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (own, other) = (stream.clone(), context.stream()?);
    let mut x = context.alloc::<u32>(4).await?;
    let function = stream.host_fn(move || {
        futures::executor::block_on(other.fill(&mut x, 9)?)?;
        Ok(own.download(&x)?)
    })?;
    same(&function.await?.await?, &[9; 4])
}

async fn errors_and_panics_are_task_failures(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    mentions(&fails(fail(&stream, "refused")?.await, TaskFailed)?, "refused")?;
    let panicking = stream.host_fn(|| -> Result<(), BoxError> { panic_quietly("gave up") })?;
    mentions(&fails(panicking.await, TaskFailed)?, "gave up")?;
    Ok(pass(&stream)?.await?)
}

async fn a_destructor_that_panics_is_a_task_failure(rig: &Rig) -> Checked {
    struct Fragile([u32; 2]);
    impl AsRef<[u32]> for Fragile {
        fn as_ref(&self) -> &[u32] {
            &self.0
        }
    }
    impl Drop for Fragile {
        fn drop(&mut self) {
            panic_quietly("broke on drop")
        }
    }
    let (context, stream) = rig.open().await?;
    let fragile = Fragile([1, 2]);
    let function = stream.host_fn(move || Ok(fragile.as_ref().len()))?;
    mentions(&fails(function.await, TaskFailed)?, "broke on drop")?;
    let mut x = context.alloc::<u32>(2).await?;
    let upload = stream.upload(Fragile([1, 2]), &mut x)?;
    mentions(&fails(upload.await, TaskFailed)?, "broke on drop")?;
    settle(&context).await
}

async fn a_task_runs_in_stream_order(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let (started, mut has_started) = oneshot::channel();
    let (answer, answered) = oneshot::channel();
    let signal = hold(&stream)?;
    let task = stream.host_task(async move {
        let _ = started.send(());
        Ok(answered.await?)
    })?;
    let after = pass(&stream)?;
    settle(&context).await?;
    ensure!(has_started.try_recv().is_err());
    signal.complete();
    has_started.await.map_err(failure)?;
    settle(&context).await?;
    ensure!(!after.is_done());
    let _ = answer.send(42);
    ensure_eq!(task.await?, 42);
    Ok(after.await?)
}

async fn a_task_that_fails_or_panics_is_a_task_failure(rig: &Rig) -> Checked {
    async fn panics() -> Result<(), BoxError> {
        panic_quietly("gave up")
    }
    let (_, stream) = rig.open().await?;
    let refused = stream.host_task(async { Err::<(), BoxError>("refused".into()) })?;
    mentions(&fails(refused.await, TaskFailed)?, "refused")?;
    mentions(&fails(stream.host_task(panics())?.await, TaskFailed)?, "gave up")
}

async fn a_task_needs_tokio_at_submission(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    let outside = stream.clone();
    let thread = std::thread::spawn(move || outside.host_task(async { Ok(()) }));
    fails(thread.join().map_err(|_| failure("submission panicked"))?, Unavailable)?;
    ensure!(stream.is_idle());
    Ok(())
}
