//! The last error of a thread, and of a scope.

use kernstream::{ErrorKind, last_error};

use super::prelude::*;

cases![
    an_error_overwrites_and_success_does_not,
    every_kind_of_call_and_future_fills_the_slot,
    only_the_thread_that_receives_an_error_sees_it,
    a_scope_has_a_slot_of_its_own,
];

fn peeked() -> Option<ErrorKind> {
    last_error::peek().map(|error| error.kind())
}

fn taken() -> Option<ErrorKind> {
    last_error::take().map(|error| error.kind())
}

// A case is polled on one thread of its own, so outside a scope it sees that thread's slot.

async fn an_error_overwrites_and_success_does_not(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    last_error::take();
    fails(stream.upload(vec![1], &mut x), InvalidArgument)?;
    stream.fill(&mut x, 1)?.await?;
    ensure_eq!([peeked(), peeked()], [Some(InvalidArgument); 2]);
    fails(fail(&stream, "newer")?.await, TaskFailed)?;
    ensure_eq!([taken(), taken()], [Some(TaskFailed), None]);
    Ok(())
}

async fn every_kind_of_call_and_future_fills_the_slot(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut pinned = context.alloc_host::<u32>(4).await?;
    let event = fail_using!(stream, (&mut pinned,), "root")?.event();
    let noted = |failed: bool, kind| {
        ensure_eq!((failed, taken()), (true, Some(kind)));
        Ok(())
    };
    noted(stream.synchronize().await.is_err(), TaskFailed)?;
    noted(context.synchronize().await.is_err(), TaskFailed)?;
    noted(event.synchronize().await.is_err(), TaskFailed)?;
    noted(pinned.read().await.is_err(), DependencyFailed)?;
    noted(pinned.slice(5..).is_err(), InvalidArgument)?;
    noted(context.alloc::<u8>(usize::MAX / 4).await.is_err(), OutOfMemory)?;
    noted(rig.device.set_primary_flags(Default::default()).is_err(), ContextInUse)?;
    noted(rig.runtime.open("abacus").await.is_err(), InvalidDevice)
}

async fn only_the_thread_that_receives_an_error_sees_it(rig: &Rig) -> Checked {
    let (_, stream) = rig.open().await?;
    last_error::take();
    let task = fail(&stream, "elsewhere")?;
    pass(&stream)?.await?;
    let receiver = std::thread::spawn(move || {
        let before = peeked();
        (before, futures::executor::block_on(task).is_err(), peeked())
    });
    let seen = receiver.join().map_err(|_| failure("the receiver panicked"))?;
    ensure_eq!(seen, (None, true, Some(TaskFailed)));
    ensure_eq!(peeked(), None);
    Ok(())
}

async fn a_scope_has_a_slot_of_its_own(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let request = |fails_first: bool, stream: kernstream::Stream| async move {
        if fails_first {
            fails(fail(&stream, "mine")?.await, TaskFailed)?;
        }
        for _ in 0..20 {
            pass(&stream)?.await?;
            ensure_eq!(peeked(), fails_first.then_some(TaskFailed));
        }
        Ok(())
    };
    let mut requests = Vec::new();
    for id in 0..8 {
        requests.push(tokio::spawn(last_error::scope(request(id % 2 == 0, context.stream()?))));
    }
    fails(rig.runtime.device("abacus").await, InvalidDevice)?;
    last_error::scope(request(true, context.stream()?)).await?;
    last_error::scope(request(false, context.stream()?)).await?;
    ensure_eq!(peeked(), Some(InvalidDevice));
    for request in requests {
        request.await.map_err(failure)??;
    }
    Ok(())
}
