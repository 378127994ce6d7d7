//! Failure stays cheap: in memory, in the depth of causes, and in stack.

use futures::executor::block_on;

use crate::heap::live_bytes;
use crate::process::alone;
use crate::support::*;

/// Frames of even 100 bytes would overflow a runtime thread's 8 MiB.
const CHAIN: usize = 100_000;

/// Once `round` has warmed everything up, 4,000 more must raise the heap's peak by less than 16
/// bytes each, which is less than any record of a failure.
async fn stays_flat(mut round: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let mut peak_over = async |rounds| {
        let mut peak = 0;
        for _ in 0..rounds {
            round().await?;
            peak = live_bytes().max(peak);
        }
        Result::Ok(peak)
    };
    let (warm, later) = (peak_over(1000).await?, peak_over(4000).await?);
    assert!(later < warm + 4000 * 16, "the heap grew from {warm} to {later} bytes");
    Ok(())
}

#[test]
fn memory_is_bounded_when_one_stream_fails_for_ever_and_nobody_looks() {
    alone(|| {
        block_on(async {
            let (context, stream) = open().await?;
            let (mut x, mut y) = (context.alloc::<u32>(64).await?, context.alloc(64).await?);
            let first = fail(&stream, "first")?;
            let _unread = (context.failures(), context.synchronize(), stream.record()?, first);
            let mut places = (0..64).cycle();
            stays_flat(async || {
                spoil(&stream, "again", x.slice_mut(places.next().unwrap()..)?)?;
                stream.wait(&stream.copy(&x, &mut y)?.event())?;
                drop((stream.synchronize(), stream.record()?));
                pass(&stream)?.await
            })
            .await?;
            assert_eq!(culprit(&fails(stream.synchronize().await, TaskFailed)), "first");
            Ok(())
        })
    });
}

#[test]
fn memory_is_bounded_when_streams_and_contexts_fail_and_go_for_ever() {
    alone(|| {
        block_on(async {
            let (primary, stream) = open().await?;
            let (device, mut modes) = (primary.device(), MODES.into_iter().cycle());
            fails(fail(&stream, "first")?.await, TaskFailed);
            stays_flat(async || {
                let separate = stream_in(&device.create_context().await?, modes.next().unwrap())?;
                for stream in [separate, stream_in(&primary, StopStream)?] {
                    fails(fail(&stream, "again")?.await, TaskFailed);
                }
                Ok(())
            })
            .await?;
            assert_eq!(culprit(&fails(device.synchronize().await, TaskFailed)), "first");
            Ok(())
        })
    });
}

#[test]
fn memory_is_bounded_when_a_device_is_lost_and_reset_for_ever() {
    alone(|| {
        block_on(async {
            let device = runtime().device("cpu").await?;
            stays_flat(async || {
                let context = device.primary_context().await?;
                let (stream, mut x) = (context.stream()?, context.alloc::<u32>(64).await?);
                let _pending = (stall(&stream)?, stream.fill(&mut x, 1)?, device.lost());
                Faults::on(&device).lose_device();
                while !stream.is_idle() {
                    std::thread::yield_now();
                }
                device.reset_primary().await
            })
            .await
        })
    });
}

fn depth(error: &Error) -> usize {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).count()
}

#[tokio::test]
async fn an_error_that_host_functions_pass_on_gets_no_deeper() -> Result<()> {
    let (_, stream) = open().await?;
    let mut error = fails(stream.host_fn(|| Err::<(), _>("the root".into()))?.await, TaskFailed);
    for _ in 0..200 {
        error = fails(stream.host_fn(move || Err::<(), _>(error.into()))?.await, TaskFailed);
        assert!(depth(&error) == 2 && error.to_string().len() < 400, "{error}");
    }
    assert_eq!(error.root_cause().message(), "the root");
    Ok(())
}

/// An error that holds its predecessor would overflow the stack when the last is dropped.
#[test]
fn an_error_that_host_functions_pass_on_keeps_none_of_those_before_it() {
    alone(|| {
        block_on(async {
            let (_, stream) = open().await?;
            let mut error = fails(fail(&stream, "root")?.await, TaskFailed);
            stays_flat(async || {
                let earlier = error.clone();
                error = fails(stream.host_fn(|| Err::<(), _>(earlier.into()))?.await, TaskFailed);
                Ok(())
            })
            .await
        })
    });
}

#[tokio::test]
async fn nothing_recurses_along_a_chain_of_buffers_and_events_between_two_streams() -> Result<()> {
    let (context, first) = open().await?;
    let roomy = || context.stream_with(StreamConfig::new().limit(CHAIN));
    let (hold, streams) = (stall(&first)?, [roomy()?, roomy()?]);
    let (mut x, mut y) = (context.alloc::<u32>(1).await?, context.alloc::<u32>(1).await?);
    let root = spoil(&first, "root", x.out())?.event();
    let mut event = root.clone();
    for stream in streams.iter().cycle().take(CHAIN) {
        stream.copy(&x, &mut y)?;
        std::mem::swap(&mut x, &mut y);
        event = stream.wait(&event)?.event();
    }
    let read = first.download(&x)?;
    drop(streams);
    hold.release();
    for result in [read.await.map(drop), event.synchronize().await] {
        let error = fails(result, DependencyFailed);
        assert_eq!((culprit(&error), depth(&error)), ("root", 2));
    }
    Ok(())
}

#[tokio::test]
async fn nothing_recurses_along_a_chain_of_streams() -> Result<()> {
    let (context, first) = open().await?;
    let hold = stall(&first)?;
    let mut event = fail(&first, "root")?.event();
    for _ in 0..CHAIN {
        event = context.stream()?.wait(&event)?.event();
    }
    hold.release();
    let error = fails(event.synchronize().await, DependencyFailed);
    assert_eq!((culprit(&error), depth(&error)), ("root", 2));
    assert_eq!(culprit(&fails(context.synchronize().await, TaskFailed)), "root");
    Ok(())
}

#[tokio::test]
async fn nothing_recurses_when_a_long_queue_is_called_off() -> Result<()> {
    let (context, _) = open().await?;
    let stream = context.stream_with(StreamConfig::new().limit(2 * CHAIN))?;
    let _never = stall(&stream)?;
    let oldest = pass(&stream)?.event();
    let mut newest = oldest.clone();
    for _ in 0..CHAIN {
        newest = stream.wait(&newest)?.event();
    }
    stream.abort();
    stream.synchronize().await?;
    drop((context, stream));
    for event in [newest, oldest] {
        fails(event.synchronize().await, Cancelled);
    }
    Ok(())
}
