//! The error slot: its message, its scopes, and errors that nobody receives.

use std::panic::AssertUnwindSafe;

use futures::executor::block_on;
use kernstream::last_error::{peek, recent_message, scope, take};

use crate::support::*;

fn peeked() -> Option<ErrorKind> {
    peek().map(|error| error.kind())
}

#[tokio::test]
async fn the_message_and_the_error_are_cleared_apart() -> Result<()> {
    let (_, stream) = open().await?;
    let error = fails(fail(&stream, "first")?.await, TaskFailed);
    take();
    assert_eq!([recent_message(), recent_message()], [Some(error.to_string()), None]);
    fails(fail(&stream, "second")?.await, TaskFailed);
    recent_message();
    assert_eq!(culprit(&take().unwrap()), "second");
    Ok(())
}

#[tokio::test]
async fn only_an_err_that_is_handed_out_fills_it() -> Result<()> {
    let (context, _) = open().await?;
    let (stream, mut feed) = (stream_in(&context, StopStream)?, context.failures());
    take();
    let task = fail(&stream, "unread")?;
    assert!(feed.next().await.is_some());
    eventually(|| task.is_done());
    assert!(!task.cancel() && stream.record()?.is_done() && context.device().health().stopped);
    Faults::on(&context.device()).lose_device();
    context.device().lost().await;
    drop((task, stream.synchronize()));
    assert_eq!(peeked(), None);
    Ok(())
}

#[tokio::test]
async fn calls_on_a_context_that_has_ended_fill_it() -> Result<()> {
    let runtime = runtime();
    let (context, stream) = open_on(&runtime, "cpu").await?;
    let (device, event) = (context.device(), stream.record()?);
    let mut pinned = context.alloc_host::<u32>(1).await?;
    let noted =
        |failed: bool, kind| assert_eq!((failed, take().map(|e| e.kind())), (true, Some(kind)));
    Faults::on(&device).lose_device();
    noted(stream.record().is_err(), DeviceLost);
    noted(stream.ready().await.is_err(), DeviceLost);
    noted(context.stream().is_err(), DeviceLost);
    noted(context.alloc_host::<u8>(1).await.is_err(), DeviceLost);
    noted(pinned.overwrite().await.is_err(), DeviceLost);
    noted(device.synchronize().await.is_err(), DeviceLost);
    noted(device.primary_context().await.is_err(), DeviceLost);
    noted(device.create_context().await.is_err(), DeviceLost);
    noted(event.elapsed_since(&Event::manual().1).is_err(), InvalidArgument);
    noted(Runtime::builder().cpu_workers(0).build().is_err(), InvalidArgument);
    runtime.shutdown().await?;
    noted(device.reset_primary().await.is_err(), ShutDown);
    Ok(())
}

#[tokio::test]
async fn a_scope_takes_its_slot_from_thread_to_thread_and_leaves_nothing_behind() -> Result<()> {
    let (_, stream) = open().await?;
    let (signal, event) = Event::manual();
    take();
    let mut request = Box::pin(scope(async move {
        fails(stream.launch_fn(0, (), |_, ()| {}), InvalidArgument);
        event.synchronize().await.map(|()| peeked())
    }));
    assert!((&mut request).now_or_never().is_none() && peeked().is_none());
    signal.complete();
    let moved = std::thread::spawn(move || (block_on(request).unwrap(), peeked()));
    assert_eq!(moved.join().unwrap(), (Some(InvalidArgument), None));
    Ok(())
}

#[tokio::test]
async fn scopes_nest_and_a_panic_restores_the_outer_slot() -> Result<()> {
    let (_, stream) = open().await?;
    scope(async {
        fails(fail(&stream, "outer")?.await, TaskFailed);
        let inner = scope(async {
            assert_eq!(peeked(), None);
            fails(stream.launch_fn(0, (), |_, ()| {}), InvalidArgument);
            std::panic::resume_unwind(Box::new(7));
        });
        let payload = AssertUnwindSafe(inner).catch_unwind().await.unwrap_err();
        assert!(payload.is::<i32>());
        assert_eq!(peeked(), Some(TaskFailed));
        Ok(())
    })
    .await
}
