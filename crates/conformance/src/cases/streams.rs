//! Submission is eager and in order, and handles work from any thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kernstream::{Priority, TaskKind};
use tokio::sync::oneshot;

use super::prelude::*;

cases![
    tasks_run_in_order,
    work_runs_without_being_polled,
    dropping_a_completion_or_a_stream_detaches,
    a_refused_task_leaves_no_trace,
    a_held_stream_holds_no_other,
    is_idle_follows_the_work,
    every_priority_runs_its_work,
    a_deep_queue_drains,
    dropped_streams_make_room_for_new_ones,
    upload_asks_for_its_slice_once,
    an_error_names_its_task_and_call_site,
    handles_work_on_any_thread_and_executor,
    many_tasks_keep_their_own_streams_apart,
];

async fn tasks_run_in_order(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(64).await?;
    let mut y = context.alloc::<u32>(64).await?;
    let mut downloads = Vec::new();
    for round in 0..200 {
        match round % 2 {
            0 => stream.fill(&mut x, round)?,
            _ => stream.upload(vec![round; 64], &mut x)?,
        };
        stream.copy(&x, &mut y)?;
        downloads.push(stream.download(&y)?);
    }
    for (round, download) in (0..).zip(downloads) {
        same(&download.await?, &[round; 64])?;
    }
    Ok(())
}

async fn work_runs_without_being_polled(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    let (ran, has_run) = oneshot::channel();
    let fill = stream.fill(&mut x, 1)?;
    let _unpolled = stream.host_fn(move || Ok(ran.send(())))?;
    has_run.await.map_err(failure)?;
    ensure!(fill.is_done());
    Ok(())
}

async fn dropping_a_completion_or_a_stream_detaches(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&stream)?;
    drop(stream.fill(&mut x, 7)?);
    let download = stream.download(&x)?;
    drop((stream, context, x));
    signal.complete();
    same(&download.await?, &[7; 4])
}

async fn a_refused_task_leaves_no_trace(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    stream.set_failure_mode(FailureMode::StopStream);
    let mut x = buffer_of(&context, &[5u32; 4]).await?;
    let longer = context.alloc::<u32>(5).await?;
    fails(stream.upload(vec![1; 3], &mut x), InvalidArgument)?;
    fails(stream.copy(&longer, &mut x), InvalidArgument)?;
    ensure!(stream.is_idle());
    stream.synchronize().await?;
    same(&stream.download(&x)?.await?, &[5; 4])
}

async fn a_held_stream_holds_no_other(rig: &Rig) -> Checked {
    let (context, free) = rig.open().await?;
    let mut held = Vec::new();
    for _ in 0..40 {
        let stream = context.stream()?;
        held.push((hold(&stream)?, pass(&stream)?));
    }
    let mut x = context.alloc::<u32>(4).await?;
    free.fill(&mut x, 3)?;
    same(&free.download(&x)?.await?, &[3; 4])?;
    for (signal, task) in held {
        ensure!(!task.is_done());
        signal.complete();
        task.await?;
    }
    Ok(())
}

async fn is_idle_follows_the_work(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    ensure!(stream.is_idle());
    let signal = hold(&stream)?;
    let fill = stream.fill(&mut x, 1)?;
    ensure!(!stream.is_idle() && !fill.is_done());
    ensure_eq!(stream.queue_depth(), 2);
    signal.complete();
    stream.synchronize().await?;
    ensure!(stream.is_idle() && fill.is_done());
    ensure_eq!(stream.queue_depth(), 0);
    Ok(())
}

async fn every_priority_runs_its_work(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    for (value, priority) in (1..).zip([Priority::Low, Priority::Normal, Priority::High]) {
        let stream = context.stream_with(StreamConfig::new().priority(priority))?;
        stream.fill(&mut x, value)?;
        same(&stream.download(&x)?.await?, &[value; 4])?;
    }
    Ok(())
}

/// More than a vendor's queue has slots, all released at once.
async fn a_deep_queue_drains(rig: &Rig) -> Checked {
    const TASKS: usize = 3000;
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(TASKS).await?;
    let signal = hold(&stream)?;
    let expected = words(TASKS);
    for (at, &word) in expected.iter().enumerate() {
        stream.fill(&mut x.slice_mut(at..at + 1)?, word)?;
    }
    signal.complete();
    same(&stream.download(&x)?.await?, &expected)
}

/// More than a device may have at once.
async fn dropped_streams_make_room_for_new_ones(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(1).await?;
    for round in 1..=600 {
        context.stream()?.fill(&mut x, round)?.await?;
    }
    same(&stream.download(&x)?.await?, &[600])
}

async fn upload_asks_for_its_slice_once(rig: &Rig) -> Checked {
    struct Counted(Arc<AtomicUsize>);
    impl AsRef<[u32]> for Counted {
        fn as_ref(&self) -> &[u32] {
            self.0.fetch_add(1, SeqCst);
            &[1, 2, 3]
        }
    }
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u32>(3).await?;
    let asked = Arc::new(AtomicUsize::new(0));
    stream.upload(Counted(asked.clone()), &mut x)?;
    same(&stream.download(&x)?.await?, &[1, 2, 3])?;
    ensure_eq!(asked.load(SeqCst), 1);
    // An array's bytes move with it, so its slice must be taken where it comes to rest.
    let signal = hold(&stream)?;
    stream.upload([4, 5, 6], &mut x)?;
    signal.complete();
    same(&stream.download(&x)?.await?, &[4, 5, 6])
}

async fn an_error_names_its_task_and_call_site(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let stream = context.stream_with(StreamConfig::new().name("requests"))?;
    pass(&stream)?;
    let (line, task) = (line!(), stream.host_fn(|| Err::<(), BoxError>("no luck".into()))?);
    let error = fails(task.await, TaskFailed)?;
    let task = error.task().ok_or_else(|| failure("the error names no task"))?;
    ensure_eq!((task.location().file(), task.location().line()), (file!(), line));
    ensure_eq!((task.kind(), task.sequence()), (TaskKind::Host, Some(2)));
    ensure_eq!((task.stream(), task.stream_id()), ("requests", stream.id()));
    ensure_eq!(task.device(), rig.device.info().selector());
    mentions(&error, "no luck")
}

/// The threads run no tokio, and alternate between two devices.
async fn handles_work_on_any_thread_and_executor(rig: &Rig) -> Checked {
    let pairs = [rig.open().await?, rig.open_peer().await?];
    let work = |id: u32, pairs: [(kernstream::Context, kernstream::Stream); 2]| async move {
        for round in 0..10 {
            let (context, stream) = &pairs[((id + round) % 2) as usize];
            let mut x = context.alloc::<u32>(32).await?;
            stream.fill(&mut x, id * 100 + round)?;
            same(&stream.download(&x)?.await?, &[id * 100 + round; 32])?;
        }
        Ok(())
    };
    let threads: Vec<_> = (0..8)
        .map(|id| work(id, pairs.clone()))
        .map(|work| std::thread::spawn(|| futures::executor::block_on(work)))
        .collect();
    drop(pairs);
    threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| failure("panicked"))?)
}

async fn many_tasks_keep_their_own_streams_apart(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let serve = |id: u32, context: kernstream::Context| async move {
        let stream = context.stream()?;
        for round in 0..10 {
            let mut x = context.alloc::<u32>(100).await?;
            stream.upload(vec![id * 100 + round; 100], &mut x)?;
            same(&stream.download(&x)?.await?, &[id * 100 + round; 100])?;
        }
        Checked::Ok(())
    };
    let tasks: Vec<_> = (0..16).map(|id| tokio::spawn(serve(id, context.clone()))).collect();
    for task in tasks {
        task.await.map_err(failure)??;
    }
    Ok(())
}
