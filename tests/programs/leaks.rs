//! Dropping, forgetting or timing out anything is sound. Under AddressSanitizer a use after free
//! fails these even where the values happen to survive.

use std::mem::forget;
use std::sync::mpsc;
use std::time::Duration;

use futures::FutureExt;
use kernstream::testing::{Faults, stall};
use kernstream::{ErrorKind, LaunchConfig};

use crate::support::{kind, on_cpu};

#[test]
fn tasks_keep_their_memory_when_every_handle_is_gone() {
    on_cpu(async |context, stream| {
        let other = context.device().create_context().await?;
        let (mut x, mut y) = (context.alloc::<u32>(64).await?, other.alloc_host::<u32>(64).await?);
        let hold = stall(stream)?;
        drop(stream.upload(Box::<[u32]>::from([7; 64]), &mut x)?);
        drop(stream.copy(&x, &mut y)?);
        let result = stream.download(&y)?;
        drop((x, y, other));
        context.trim();
        let squatter = context.alloc::<u32>(64).await?;
        hold.release();
        assert_eq!(result.await?, [7; 64]);
        assert_eq!(stream.download(&squatter)?.await?, [0; 64]);
        Ok(())
    });
}

#[test]
#[allow(clippy::forget_non_drop, reason = "a view must never come to depend on a destructor")]
fn forgetting_futures_and_views_ends_no_ordering() {
    on_cpu(async |context, stream| {
        let mut host = context.alloc_host::<u32>(4).await?;
        let hold = stall(stream)?;
        forget(stream.fill(&mut host, 1)?);
        forget(host.view_mut());
        forget(stream.synchronize());
        let mut write = Box::pin(host.write());
        assert!(write.as_mut().now_or_never().is_none());
        forget(write);

        assert!(host.read().now_or_never().is_none());
        let seen = context.stream()?.download(&host)?;
        hold.release();
        assert_eq!(seen.await?, [1; 4]);
        assert_eq!(host.read().await?, [1; 4]);
        stream.synchronize().await
    });
}

#[test]
fn a_kernel_that_was_given_up_on_keeps_the_host_and_the_pool_out() {
    for ending in [ErrorKind::Cancelled, ErrorKind::Timeout, ErrorKind::ContextReset] {
        on_cpu(async |context, stream| {
            let mut host = context.alloc_host::<u32>(4).await?;
            let (started, has_started) = tokio::sync::oneshot::channel();
            let (release, released) = mpsc::channel::<()>();
            let ends = std::sync::Mutex::new(Some((started, released)));
            let config = LaunchConfig::new(1).timeout(Duration::MAX);
            let kernel = stream.launch_fn(config, &mut host, move |_, host| {
                let (started, released) = ends.lock().unwrap().take().unwrap();
                started.send(()).unwrap();
                let _ = released.recv();
                host.fill(9);
            })?;
            has_started.await.unwrap();
            match ending {
                ErrorKind::Cancelled => assert!(kernel.cancel()),
                ErrorKind::Timeout => assert_eq!(Faults::on(&context.device()).expire_timers(), 1),
                _ => context.device().reset_primary().await?,
            }
            assert_eq!(kind(kernel.await), ending);
            assert!(!matches!(host.read().now_or_never(), Some(Ok(_))));
            assert!(!matches!(host.overwrite().now_or_never(), Some(Ok(_))));

            drop(host);
            let context = context.device().primary_context().await?;
            context.trim();
            let next = context.alloc_host::<u32>(4).await?;
            drop(release);
            while !stream.is_idle() {
                tokio::task::yield_now().await;
            }
            assert_eq!(next.read().await?, [0; 4]);
            Ok(())
        });
    }
}

#[test]
fn a_host_slice_outlives_a_reset_and_a_loss() {
    on_cpu(async |context, _| {
        let mut host = context.alloc_host::<u32>(1 << 10).await?;
        let elements = host.write().await?;
        Faults::on(&context.device()).lose_device();
        context.device().reset_primary().await?;
        elements.fill(3);
        let fresh = context.device().primary_context().await?.alloc_host::<u32>(1 << 10).await?;
        assert_eq!(fresh.read().await?, [0; 1 << 10]);
        assert_eq!(elements, [3; 1 << 10]);
        Ok(())
    });
}

#[test]
fn the_host_waits_for_a_queued_reader_on_a_stream_that_is_gone() {
    on_cpu(async |context, _| {
        let mut host = context.alloc_host::<u32>(4).await?;
        let stream = context.device().create_context().await?.stream()?;
        let (hold, seen) = (stall(&stream)?, stream.download(&host)?);
        drop(stream);
        assert_eq!(host.read().await?, [0; 4]);
        assert!(host.write().now_or_never().is_none());
        hold.release();
        host.write().await?.fill(1);
        assert_eq!(seen.await?, [0; 4]);
        Ok(())
    });
}

#[test]
fn each_part_of_a_split_buffer_inherits_the_tasks_of_the_whole() {
    on_cpu(async |context, stream| {
        let mut front = context.alloc_host::<u32>(4).await?;
        let hold = stall(stream)?;
        stream.upload([1, 2, 3, 4], &mut front)?;
        let mut back = front.split_off(1)?.cast::<i32>()?;
        drop(front);
        assert!(back.write().now_or_never().is_none());
        hold.release();
        assert_eq!(back.read().await?, [2, 3, 4]);
        drop(back);
        assert_eq!(context.memory().in_use, 0);
        Ok(())
    });
}

#[test]
fn a_kernel_may_own_the_last_handle_of_its_own_argument() {
    on_cpu(async |context, stream| {
        let mut x = context.alloc::<u32>(4).await?;
        stream.fill(&mut x, 5)?;
        let (x, hold) = (std::sync::Arc::new(x), stall(stream)?);
        let own = std::sync::Arc::clone(&x);
        let kernel = stream.launch_fn(2, &*x, move |_, x| assert_eq!(x, vec![5; own.len()]))?;
        drop((x, hold));
        kernel.await?;
        assert_eq!(context.memory().in_use, 0);
        Ok(())
    });
}
