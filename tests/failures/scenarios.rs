//! Mishaps that have hurt the users of other runtimes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};
use std::time::Instant;

use futures::executor::block_on;

use crate::process::alone;
use crate::support::*;

/// No upper bound on the time is needed: the kernel is held until the test ends.
#[tokio::test]
async fn a_timeout_around_a_held_kernel_returns_while_it_is_held() -> Result<()> {
    const LIMIT: Duration = Duration::from_millis(10);
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    let (_held, task) = Latch::running(&stream, named("held"), x.out())?;
    assert!(tokio::time::timeout(LIMIT, task).await.is_err());
    assert!(tokio::time::timeout(LIMIT, stream.synchronize()).await.is_err());
    assert!(!stream.is_idle());

    let ((_held, block), began) = (Latch::new(), Instant::now());
    let task = context.stream()?.launch_fn(named("held").timeout(LIMIT), (), move |_, ()| block());
    fails(task?.await, Timeout);
    assert!(began.elapsed() >= LIMIT);
    Ok(())
}

#[tokio::test]
async fn giving_up_on_a_running_kernel_frees_nothing_that_it_uses() -> Result<()> {
    const LEN: usize = 1024;
    for way in ["abort the tokio task", "abort the stream", "cancel", "drop", "forget"] {
        let (context, stream) = open().await?;
        let (mut input, mut output) = (context.alloc(LEN).await?, context.alloc(LEN).await?);
        stream.fill(&mut input, 5u32)?;
        let ((latch, block), intact) = (Latch::new(), Arc::new(AtomicBool::new(false)));
        let verdict = Arc::clone(&intact);
        let task = stream.launch_fn(1, (&input, &mut output), move |_, (input, output)| {
            block();
            verdict.store(input == [5; LEN], SeqCst);
            output.fill(6u32);
        })?;
        latch.until_entered();
        let buffers = (input, output);
        match way {
            "abort the tokio task" => {
                let request = tokio::spawn(async move { (task.await, buffers) });
                tokio::task::yield_now().await;
                request.abort();
                assert!(request.await.unwrap_err().is_cancelled());
            }
            _ => {
                drop(buffers);
                match way {
                    "abort the stream" => stream.abort(),
                    "cancel" => assert!(task.cancel()),
                    "forget" => std::mem::forget(task),
                    _ => drop(task),
                }
            }
        }
        assert_eq!((context.memory().in_use, context.memory().pooled), (8 * LEN, 0), "{way}");

        // Had either block gone back to the pool, these would be zeroing it, and be written to.
        let newer = [context.alloc::<u32>(LEN).await?, context.alloc(LEN).await?];
        drop(latch);
        stream.synchronize().await?;
        assert!(intact.load(SeqCst), "{way}");
        for buffer in newer {
            assert_eq!(stream.download(&buffer)?.await?, [0; LEN], "{way}");
        }
        eventually(|| context.memory().in_use == 0);
    }
    Ok(())
}

#[tokio::test]
async fn the_output_of_a_failed_launch_whose_future_was_dropped_names_the_launch() -> Result<()> {
    let (context, stream) = open().await?;
    let mut x = context.alloc::<u32>(4).await?;
    let line = line!() + 1;
    drop(stream.launch_fn(named("blur"), &mut x, |block, _| block.fail("no radius"))?);
    for reader in [stream, context.stream()?] {
        let text = fails(reader.download(&x)?.await, DependencyFailed).to_string();
        for part in ["`download`", "`blur`", &format!("scenarios.rs:{line}:"), "no radius"] {
            assert!(text.contains(part), "{text}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_that_waits_on_one_that_fails_resolves_with_the_cause() -> Result<()> {
    for (upstream, downstream) in MODES.into_iter().flat_map(|a| MODES.map(|b| (a, b))) {
        let (context, _) = open().await?;
        let a = stream_in(&context, upstream)?;
        let b = stream_in(&context.device().create_context().await?, downstream)?;
        let hold = stall(&a)?;
        fail(&a, "upstream")?;
        pass(&a)?;
        let (wait, next) = (b.wait(&a.record()?)?, pass(&b)?);
        hold.release();
        for result in [wait.await, b.synchronize().await] {
            let error = fails(result, DependencyFailed);
            assert_eq!((culprit(&error), error.root_cause().kind()), ("upstream", TaskFailed));
        }
        match downstream {
            StopStream | StopContext => {
                assert_eq!(culprit(&fails(next.await, Stopped)), "upstream")
            }
            _ => next.await?,
        }
    }
    Ok(())
}

#[tokio::test]
async fn two_dependencies_that_fail_at_the_same_moment_resolve_a_task_once() -> Result<()> {
    const ROUNDS: u64 = 100;
    let (context, stream) = open().await?;
    let (mut feed, sources) = (context.failures(), [context.stream()?, context.stream()?]);
    let mut inputs = [context.alloc::<u32>(1).await?, context.alloc(1).await?];
    for _ in 0..ROUNDS {
        let together = Arc::new(Barrier::new(2));
        for (source, input) in sources.iter().zip(&mut inputs) {
            let together = Arc::clone(&together);
            source.launch_fn(named("source"), input.out(), move |block, _| {
                together.wait();
                block.fail("together");
            })?;
        }
        let task =
            stream.launch_fn(1, (&inputs[0], &inputs[1]), |block, _| block.fail("it ran"))?;
        assert_eq!(culprit(&fails(task.await, DependencyFailed)), "source");
        let kinds: Vec<_> = drained(&mut feed).iter().map(Error::kind).collect();
        assert_eq!(kinds, [TaskFailed, TaskFailed, DependencyFailed]);
    }
    let counters = context.device().counters();
    assert_eq!([counters.retired, counters.failed], [3 * ROUNDS; 2]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_device_that_is_lost_under_load_resolves_every_waiter_and_recovers() -> Result<()> {
    let runtime = runtime();
    let device = runtime.device("cpu").await?;
    for _ in 0..3 {
        let (context, stream) = open_on(&runtime, "cpu").await?;
        let (served, mut waiters) = (Arc::new(AtomicUsize::new(0)), tokio::task::JoinSet::new());
        for _ in 0..6 {
            waiters.spawn(serve(context.clone(), Arc::clone(&served)));
        }

        // One of every kind of waiter, behind a kernel that does not end.
        let narrow = context.stream_with(StreamConfig::new().depth(1))?;
        let mut pinned = context.alloc_host::<u32>(4).await?;
        let (_held, running) = Latch::running(&narrow, named("held"), pinned.out())?;
        let event = narrow.record()?;
        for task in [running, pass(&narrow)?, stream.wait(&event)?, narrow.host_fn(|| Ok(()))?] {
            waiters.spawn(task);
        }
        let wide = [context.synchronize(), device.synchronize()];
        for join in wide.into_iter().chain([narrow.synchronize(), event.synchronize()]) {
            waiters.spawn(join);
        }
        waiters.spawn(async move { pinned.read().await.map(drop) });
        waiters.spawn(async move { narrow.ready().await });
        waiters.spawn(device.lost().map(Err));

        eventually(|| served.load(SeqCst) > 60);
        assert!(device.health().is_healthy() && waiters.try_join_next().is_none());
        Faults::on(&device).lose_device();
        assert!(!device.health().is_healthy());
        fails(pass(&stream), DeviceLost);
        for result in waiters.join_all().await {
            fails(result, DeviceLost);
        }
        device.reset_primary().await?;
        assert!(device.health().is_healthy());
    }
    runtime.shutdown().await
}

async fn serve(context: Context, served: Arc<AtomicUsize>) -> Result<()> {
    loop {
        let (stream, mut x) = (context.stream()?, context.alloc::<u32>(64).await?);
        stream.launch_fn(4, x.chunks_mut(16), |_, x| x.fill(1))?;
        assert_eq!(stream.download(&x)?.await?, [1; 64]);
        served.fetch_add(1, SeqCst);
    }
}

#[tokio::test]
async fn handles_from_one_thread_are_used_and_dropped_on_eight_across_two_devices() -> Result<()> {
    let runtime = runtime();
    let (mut threads, start) = (Vec::new(), Arc::new(Barrier::new(8)));
    let shared = [open_on(&runtime, "cpu:0").await?, open_on(&runtime, "cpu:1").await?];
    for id in 0..8 {
        let mut sides = Vec::new();
        for (context, stream) in shared.iter().cycle().skip(id).take(2) {
            sides.push((stream.clone(), context.alloc::<u32>(1).await?, context.clone()));
        }
        let (stream, first, _) = &mut sides[0];
        let (start, filled) = (Arc::clone(&start), stream.fill(first, 100 * id as u32)?);
        threads.push(std::thread::spawn(move || -> Result<u32> {
            start.wait();
            block_on(filled)?;
            for _ in 0..50 {
                let [(near, here, _), (far, there, _)] = &mut sides[..] else { unreachable!() };
                let added = near.launch_fn(1, &mut *here, |_, x| x[0] += 1)?;
                let refused = fails(near.upload([0; 2], &mut *here), InvalidArgument);
                far.wait(&added.event())?;
                far.copy(&*here, there)?;
                assert_eq!(refused.task().unwrap().device(), sides[0].2.device().info().selector());
                sides.swap(0, 1);
            }
            Ok(block_on(sides[0].0.download(&sides[0].1)?)?[0])
        }));
    }
    let devices = shared.map(|(context, _)| context.device());
    for (thread, id) in threads.into_iter().zip(0..) {
        assert_eq!(thread.join().unwrap()?, 100 * id + 50);
    }
    for device in devices {
        device.synchronize().await?;
        assert_eq!((device.primary_state().active, device.counters().streams), (false, 0));
        eventually(|| device.counters().memory == kernstream::MemoryUsage::default());
    }
    Ok(())
}

#[test]
fn the_process_exits_while_other_threads_drop_the_last_handles() {
    for _ in 0..20 {
        let printed = alone(|| {
            // A kernel, a host function, a timeout and a wait, none of which will end.
            let (context, stream) = block_on(open())?;
            let mut x = block_on(context.alloc::<u32>(4))?;
            let kernel = Latch::running(&stream, named("held").timeout(PATIENCE * 9), x.out())?;
            let (latch, block) = Latch::new();
            context.stream()?.host_fn(move || {
                block();
                Ok(())
            })?;
            std::mem::forget((kernel, latch, stall(&context.stream()?)?));

            let dropping = Arc::new(Barrier::new(5));
            for dropping in vec![Arc::clone(&dropping); 4] {
                std::thread::spawn(move || drop_last_handles(&dropping).unwrap());
            }
            dropping.wait();
            println!("exiting");
            Ok(())
        });
        assert_eq!(printed, "exiting");
    }
}

fn drop_last_handles(dropping: &Barrier) -> Result<()> {
    let mut first = Some(dropping);
    loop {
        let (context, stream) = block_on(open_on(&Runtime::new(), "cpu"))?;
        let mut x = block_on(context.alloc::<u32>(1 << 19))?;
        let handles = (stream.fill(&mut x, 1)?, spoil(&stream, "last", x.out())?, stream.record()?);
        first.take().map(Barrier::wait);
        drop((context, stream, x, handles));
    }
}
