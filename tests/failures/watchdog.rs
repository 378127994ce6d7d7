//! The watchdog. On a busy machine any task can stall, so the tests look for their own by name.

use std::sync::mpsc::{self, Receiver};

use kernstream::{Device, Stall};

use crate::support::*;

const THRESHOLD: Duration = Duration::from_millis(20);

fn watched() -> Result<(Runtime, Receiver<Stall>)> {
    guard_against_hangs();
    let (report, reports) = mpsc::channel();
    let builder = Runtime::builder().cpu_devices(2).cpu_workers(2);
    let runtime = builder.watchdog(THRESHOLD, move |stall| drop(report.send(stall.clone())));
    Ok((runtime.build()?, reports))
}

fn stalled_for(device: &Device) -> Option<Duration> {
    device.health().stalled.first().map(|stall| stall.duration)
}

#[tokio::test]
async fn a_stalled_task_is_reported_once_by_name_and_call_site_and_left_alone() -> Result<()> {
    let (runtime, reports) = watched()?;
    let (context, stream) = open_on(&runtime, "cpu:1").await?;
    let (device, (latch, block)) = (context.device(), Latch::new());
    let (task, line) = (stream.launch_fn(named("stuck"), (), move |_, ()| block())?, line!());
    pass(&stream)?;
    let stall = reports.recv_timeout(PATIENCE).unwrap();
    assert!(stall.duration >= THRESHOLD);
    for part in ["`stuck`", "cpu:1", &format!("watchdog.rs:{line}:")] {
        assert!(stall.to_string().contains(part), "{stall}");
    }

    eventually(|| stalled_for(&device) > Some(stall.duration + 2 * THRESHOLD));
    assert!(reports.try_recv().is_err() && !device.health().is_healthy());
    assert!(runtime.device("cpu:0").await?.health().is_healthy());
    drop(latch);
    task.await?;
    device.synchronize().await?;
    assert!(device.health().is_healthy());
    Ok(())
}

#[tokio::test]
async fn it_watches_for_as_long_as_any_handle_lives_and_no_longer() -> Result<()> {
    let (runtime, reports) = watched()?;
    let (context, stream) = open_on(&runtime, "cpu").await?;
    drop((runtime, context));
    let hold = stall(&stream)?;
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap().task.name(), "wait");
    drop((hold, stream));
    assert_eq!(reports.recv_timeout(PATIENCE).err(), Some(mpsc::RecvTimeoutError::Disconnected));
    Ok(())
}

#[tokio::test]
async fn it_names_what_holds_up_a_shutdown_and_ends_with_it() -> Result<()> {
    let (runtime, reports) = watched()?;
    let (context, stream) = open_on(&runtime, "cpu").await?;
    let ((first, block_first), (second, block_second)) = (Latch::new(), Latch::new());
    stream.launch_fn(1, (), move |_, ()| block_first())?;
    stream.launch_fn(named("stuck"), (), move |_, ()| block_second())?;
    let shutdown = runtime.shutdown();
    drop(first);
    while reports.recv_timeout(PATIENCE).unwrap().task.name() != "stuck" {}
    drop(second);
    shutdown.await?;
    assert!(stalled_for(&context.device()).is_none());
    Ok(())
}

#[tokio::test]
async fn a_report_that_panics_does_not_end_it() -> Result<()> {
    guard_against_hangs();
    let (report, reports) = mpsc::channel();
    let builder = Runtime::builder().watchdog(THRESHOLD, move |stall| {
        let _ = report.send(stall.task.sequence());
        std::panic::resume_unwind(Box::new(()));
    });
    let runtime = builder.build()?;
    let (_, stream) = open_on(&runtime, "cpu").await?;
    for sequence in 1..=2 {
        let _hold = stall(&stream)?;
        assert_eq!(reports.recv_timeout(PATIENCE), Ok(Some(sequence)));
    }
    Ok(())
}

#[tokio::test]
async fn its_threshold_is_from_a_millisecond_to_for_ever() -> Result<()> {
    guard_against_hangs();
    let with = |threshold| Runtime::builder().watchdog(threshold, |_| {}).build();
    fails(with(Duration::from_micros(999)), InvalidArgument);
    with(Duration::MAX)?.shutdown().await
}
