//! Users' code that the runtime calls, at its worst: it panics, blocks, or calls back in. Every
//! future still resolves, nothing blocks the executor, and the runtime goes on.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};

use kernstream::ErrorKind::{Cancelled, DependencyFailed, TaskFailed};
use kernstream::testing::stall;
use kernstream::{BoxError, FailureMode, Runtime, Stream};
use tokio::sync::oneshot;

use crate::support::{HANG, OnDrop, block_on, kind, on_cpu, panic_quietly};

fn bomb() -> OnDrop<fn()> {
    OnDrop(|| panic_quietly())
}

/// Both workers are alive: the two blocks meet.
async fn both_workers_run(stream: &Stream) -> kernstream::Result<()> {
    let meeting = std::sync::Barrier::new(2);
    stream.launch_fn(2, (), move |_, ()| _ = meeting.wait())?.await
}

#[derive(Debug)]
struct Unprintable;

impl fmt::Display for Unprintable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic_quietly()
    }
}

impl std::error::Error for Unprintable {}

struct Data<D>(Option<[u32; 2]>, D);

impl<D> AsRef<[u32]> for Data<D> {
    fn as_ref(&self) -> &[u32] {
        self.0.as_ref().unwrap_or_else(|| panic_quietly())
    }
}

#[test]
fn an_upload_whose_data_panics_leaves_no_trace_or_fails() {
    on_cpu(async |context, stream| {
        let mut x = context.alloc::<u32>(2).await?;
        assert!(catch_unwind(AssertUnwindSafe(|| stream.upload(Data(None, ()), &mut x))).is_err());
        assert_eq!(context.device().counters().submitted, 0);
        assert_eq!(stream.download(&x)?.await?, [0, 0]);

        assert_eq!(kind(stream.upload(Data(Some([1, 2]), bomb()), &mut x)?.await), TaskFailed);
        assert_eq!(kind(stream.download(&x)?.await), DependencyFailed);
        both_workers_run(stream).await
    });
}

#[test]
fn panics_in_messages_and_in_payloads_are_task_failures() {
    on_cpu(async |_, stream| {
        let tasks = [
            stream.launch_fn(2, (), |block, ()| block.fail(Unprintable))?,
            stream.launch_fn(2, (), |_, ()| resume_unwind(Box::new(bomb())))?,
            stream.host_fn(|| Err(Unprintable.into()))?,
            stream.host_fn(|| resume_unwind(Box::new(bomb())))?,
            stream.host_task(async { Err(Unprintable.into()) })?,
        ];
        for task in tasks {
            assert_eq!(kind(task.await), TaskFailed);
        }
        both_workers_run(stream).await
    });
}

#[test]
fn a_destructor_that_panics_after_a_cancel_takes_no_worker() {
    on_cpu(async |_, stream| {
        let (hold, bombs) = (stall(stream)?, [bomb(), bomb(), bomb()]);
        let [first, second, third] = bombs;
        let tasks = [
            stream.launch_fn(1, (), move |_, ()| _ = std::hint::black_box(&first))?,
            stream.host_fn(move || {
                drop(second);
                Ok(())
            })?,
            stream.host_task(async move {
                drop(third);
                Ok(())
            })?,
        ];
        stream.abort();
        for task in tasks {
            assert_eq!(kind(task.await), Cancelled);
        }
        hold.release();
        stream.synchronize().await?;
        both_workers_run(stream).await
    });
}

#[test]
fn a_value_that_nobody_takes_fails_its_task_by_panicking() {
    on_cpu(async |_, stream| {
        let hold = stall(stream)?;
        drop(stream.host_fn(|| Ok(bomb()))?);
        hold.release();
        assert_eq!(kind(stream.synchronize().await), TaskFailed);
        Ok(())
    });
}

struct Calls<F>(F);

impl<F: Fn()> Wake for Calls<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Polls a pending future until it has stored `waker`: at first it only asks to be polled again.
fn register(future: &mut (impl Future + Unpin), call: impl Fn() + Send + Sync + 'static) {
    let poller = std::thread::current().id();
    let calls = Arc::new(Calls(move || {
        if std::thread::current().id() != poller {
            call();
        }
    }));
    let waker = Waker::from(Arc::clone(&calls));
    while Arc::strong_count(&calls) == 2 {
        assert!(Pin::new(&mut *future).poll(&mut Context::from_waker(&waker)).is_pending());
    }
}

#[test]
fn a_waker_that_panics_costs_no_other_its_wake() {
    on_cpu(async |_, stream| {
        let hold = stall(stream)?;
        let mut joins = [stream.synchronize(), stream.synchronize()];
        let (woken, mut was_woken) = tokio::sync::mpsc::unbounded_channel();
        register(&mut joins[0], || panic_quietly());
        register(&mut joins[1], move || woken.send(()).unwrap());
        hold.release();
        was_woken.recv().await.unwrap();
        both_workers_run(stream).await
    });
}

#[test]
fn wakers_and_destructors_may_call_the_runtime() {
    on_cpu(async |context, stream| {
        let (done, mut is_done) = tokio::sync::mpsc::unbounded_channel();
        let (context, own) = (context.clone(), stream.clone());
        let meddle = move || {
            drop((own.synchronize(), own.record(), context.synchronize(), context.stream()));
            context.resume();
            own.abort();
            done.send(own.host_fn(|| Ok(())).is_ok() && context.device().health().is_healthy())
                .unwrap();
        };
        stream.set_failure_mode(FailureMode::StopContext);
        let (hold, meddler) = (stall(stream)?, OnDrop(meddle.clone()));
        let mut fails = stream.launch_fn(1, (), |block, ()| block.fail("as planned"))?;
        stream.host_fn(move || {
            drop(meddler);
            Ok(())
        })?;
        register(&mut fails, meddle);
        hold.release();
        assert_eq!([is_done.recv().await, is_done.recv().await], [Some(true); 2]);
        Ok(())
    });
}

#[test]
fn nothing_waits_for_a_destructor_that_blocks() {
    on_cpu(async |context, stream| {
        let (entered, has_entered) = oneshot::channel();
        let (release, released) = mpsc::channel::<()>();
        let (mut entered, released) = (Some(entered), Mutex::new(released));
        let blocker = OnDrop(move || {
            entered.take().unwrap().send(()).unwrap();
            let waited = released.lock().unwrap().recv_timeout(HANG);
            assert_eq!(waited, Err(mpsc::RecvTimeoutError::Disconnected));
        });
        let mut x = context.alloc::<u32>(2).await?;
        let upload = stream.upload(Data(Some([1, 2]), blocker), &mut x)?;
        has_entered.await.unwrap();

        let later = stream.fill(&mut x, 3)?;
        drop((x, stream.record()?, stream.synchronize(), context.device().counters()));
        assert!(later.cancel() && !upload.is_done());
        context.stream()?.launch_fn(1, (), |_, ()| {})?.await?;
        drop(release);
        upload.await
    });
}

#[test]
fn shutdown_does_not_block_its_executor_on_a_kernels_thread_local() {
    thread_local!(static KEPT: Mutex<Option<Box<dyn Send>>> = const { Mutex::new(None) });
    let (entered, has_entered) = oneshot::channel();
    let (release, released) = mpsc::channel::<()>();
    let (verdict, was_released) = mpsc::channel();
    let mut entered = Some(entered);
    let blocker = OnDrop(move || {
        entered.take().unwrap().send(()).unwrap();
        verdict.send(released.recv_timeout(HANG / 2).is_ok()).unwrap();
    });
    block_on(async {
        let runtime = Runtime::new();
        let blocker = Mutex::new(Some(Box::new(blocker) as Box<dyn Send>));
        let keep = move |kept: &Mutex<_>| *kept.lock().unwrap() = blocker.lock().unwrap().take();
        let stream = runtime.open("cpu").await?.stream()?;
        stream.launch_fn(1, (), move |_, ()| KEPT.with(&keep))?.await?;
        let releaser = tokio::spawn(async move {
            has_entered.await.unwrap();
            // By now the shutdown has had its turn to wait for the thread.
            tokio::task::yield_now().await;
            let _ = release.send(());
        });
        runtime.shutdown().await?;
        assert_eq!(was_released.try_recv(), Ok(true));
        releaser.await.map_err(BoxError::from)
    })
    .unwrap();
}

#[test]
fn a_host_task_resolves_when_its_tokio_runtime_is_gone() {
    let stream = block_on(async { Runtime::new().open("cpu").await?.stream() }).unwrap();
    let (started, hold, queued) = block_on(async {
        let (polled, was_polled) = oneshot::channel();
        let started = stream.host_task(async move {
            polled.send(()).unwrap();
            std::future::pending::<Result<(), BoxError>>().await
        });
        was_polled.await.unwrap();
        (started, stall(&stream), stream.host_task(async { Ok(()) }))
    });
    drop(hold);
    assert_eq!(kind(block_on(started.unwrap())), TaskFailed);
    assert_eq!(kind(block_on(queued.unwrap())), TaskFailed);
}
