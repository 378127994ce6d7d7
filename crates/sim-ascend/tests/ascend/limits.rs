use kernstream::ErrorKind::{InvalidArgument, OutOfMemory};
use kernstream::{ContextFlags, LaunchConfig, Priority, Runtime, StreamConfig};

use crate::rig::*;

isolated! {
    async fn a_backlog_never_fills_the_native_queue(sim) {
        let rig = Rig::open("ascend:0").await?;
        let ([mut cell], signal) = (rig.cells().await?, gather(&rig.stream));
        let mut wide = rig.context.alloc::<[u8; 3]>(1 << 12).await?;
        rig.end_with(&rig.stream, HOLD, &mut cell);
        // Each of these fills is a dozen copies.
        for _ in 0..1000 {
            rig.stream.fill(&mut wide, [1, 2, 3])?;
            rig.end_with(&rig.stream, 0, &mut cell);
        }
        signal.complete();
        sim.wait_for("deepest_queue", 50);
        // The device's thread is free: another stream gets through.
        let [mut other] = rig.cells().await?;
        rig.end_with(&rig.context.stream()?, 0, &mut other).await?;
        sim.set("gate", 1);
        assert_eq!(rig.stream.download(&cell)?.await?, [1000]);
        assert_eq!(sim.get("queue_full"), 0);
        Ok(())
    }

    async fn streams_past_the_limit_are_refused_before_the_library_is_asked(sim) {
        let rig = Rig::open("ascend:0").await?;
        let [mut cell] = rig.cells().await?;
        let mut streams = vec![rig.stream.clone()];
        let refusal = loop {
            rig.end_with(&streams[streams.len() - 1], 0, &mut cell).await?;
            match rig.context.stream() {
                Ok(stream) => streams.push(stream),
                Err(error) => break error,
            }
        };
        assert_eq!((streams.len(), refusal.kind()), (480, OutOfMemory));
        assert_eq!(sim.get("aclrtCreateStreamWithConfig"), 480);
        Ok(())
    }

    async fn a_stream_that_the_library_refuses_fails_its_tasks(sim) {
        let rig = Rig::open("ascend:0").await?;
        let [mut a, mut b] = rig.cells().await?;
        rig.end_with(&rig.stream, 0, &mut a).await?;
        sim.set("streams_taken", 512);
        let error = rig.end_with(&rig.context.stream()?, 0, &mut b).await.unwrap_err();
        assert_eq!((error.root_cause().kind(), error.vendor_code()), (OutOfMemory, Some(207_008)));
        Ok(rig.end_with(&rig.stream, 0, &mut a).await?)
    }

    async fn a_launch_has_up_to_65535_blocks_of_one_thread(_sim) {
        let rig = Rig::open("ascend:0").await?;
        let iota = rig.module.kernel("iota").await?;
        let mut out = rig.context.alloc::<u32>(65_535).await?;
        // SAFETY: the arguments match the kernel, which stays within `out`.
        let mut launch = |config| unsafe { rig.stream.launch(&iota, config, (&mut out, 0u32, 65_535u32)) };
        for (config, complaint) in [
            (LaunchConfig::new(65_536), "at most 65535 blocks"),
            (LaunchConfig::new(1).threads(2), "thread"),
            (LaunchConfig::grid([2, 2, 1]), "one dimension"),
            (LaunchConfig::new(1).shared_memory((256 << 10) + 1), "at most 262144 bytes"),
        ] {
            let error = launch(config).unwrap_err();
            assert!(error.kind() == InvalidArgument && error.message().contains(complaint), "{error}");
        }
        launch(LaunchConfig::new(65_535))?;
        assert!(rig.stream.download(&out)?.await?.into_iter().eq(0..65_535));
        Ok(())
    }

    async fn a_context_that_spins_asks_for_a_fast_synchronise(sim) {
        for (flags, stream_flags) in [(ContextFlags::Auto, 1), (ContextFlags::Spin, 3)] {
            let device = Runtime::new().device("ascend:0").await?;
            device.set_primary_flags(flags)?;
            let context = device.primary_context().await?;
            context.stream()?.fill(&mut context.alloc(1).await?, 1u8)?.await?;
            assert_eq!(sim.get("last_stream_flags"), stream_flags);
        }
        Ok(())
    }

    async fn priorities_reach_the_library(sim) {
        let rig = Rig::open("ascend:0").await?;
        let [mut cell] = rig.cells().await?;
        rig.end_with(&rig.stream, 0, &mut cell).await?;
        for (priority, number) in [(Priority::High, 0), (Priority::Low, 7), (Priority::Normal, 1)] {
            let stream = rig.context.stream_with(StreamConfig::new().priority(priority))?;
            rig.end_with(&stream, 0, &mut cell).await?;
            assert_eq!(sim.get("last_priority"), number);
        }
        Ok(())
    }
}
