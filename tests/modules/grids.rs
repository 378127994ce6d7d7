//! Grids, shared memory, statuses and cancellation.

use std::io::{Read, pipe};
use std::os::fd::AsRawFd;

use kernstream::{ErrorKind, LaunchConfig};

use crate::common::assert_refused;
use crate::support::cpu;

#[tokio::test]
async fn every_thread_of_a_3d_grid_runs_once_and_knows_its_place() {
    let cpu = cpu().await;
    let source = "KS_KERNEL(place, KS_OUT(uint32_t, out)) {
        uint32_t width = KS_BLOCKS_X * KS_THREADS_X, height = KS_BLOCKS_Y * KS_THREADS_Y;
        out += 8 * ((KS_GLOBAL_Z * height + KS_GLOBAL_Y) * width + KS_GLOBAL_X);
        out[0] = KS_BLOCK_X; out[1] = KS_BLOCK_Y; out[2] = KS_BLOCK_Z;
        out[3] = KS_THREAD_X; out[4] = KS_THREAD_Y; out[5] = KS_THREAD_Z;
        out[6] = KS_BLOCKS_Z * KS_THREADS_Z;
        out[7]++;
    }";
    let kernel = cpu.kernel(source).await;
    for (blocks, threads) in
        [([3, 4, 5], [7, 2, 3]), ([1, 1, 6], [1, 9, 1]), ([9, 1, 1], [1, 1, 1])]
    {
        let [width, height, depth]: [u32; 3] = std::array::from_fn(|d| blocks[d] * threads[d]);
        let expected: Vec<[u32; 8]> = (0..width * height * depth)
            .map(|i| {
                let ([x, y, z], [a, b, c]) =
                    ([i % width, i / width % height, i / width / height], threads);
                [x / a, y / b, z / c, x % a, y % b, z % c, depth, 1]
            })
            .collect();
        let mut out = cpu.zeros::<[u32; 8]>(expected.len()).await;
        let config = LaunchConfig::grid(blocks).threads_3d(threads);
        unsafe { cpu.stream.launch(&kernel, config, (&mut out,)) }.unwrap();
        assert_eq!(cpu.read(&out).await, expected);
    }
}

#[tokio::test]
async fn shapes_run_up_to_the_limits_and_are_refused_past_them() {
    const MEBI: u32 = 1 << 20;
    let cpu = cpu().await;
    assert_eq!(cpu.context.device().info().max_threads_per_block, MEBI);
    let kernel = cpu.kernel("KS_KERNEL(nothing) {}").await;
    let launch = |config: LaunchConfig| unsafe { cpu.stream.launch(&kernel, config, ()) };
    launch(LaunchConfig::new(4095).threads(MEBI).shared_memory(1 << 20)).unwrap().await.unwrap();
    for (config, words) in [
        (LaunchConfig::new(1).threads(MEBI + 1), "1048576"),
        (LaunchConfig::new(1).threads_3d([u32::MAX; 3]), "1048576"),
        (LaunchConfig::new(1).shared_memory((1 << 20) + 1), "shared memory"),
        (LaunchConfig::new(4096).threads(MEBI), "one side"),
    ] {
        assert_refused(launch(config), ErrorKind::InvalidArgument, words);
    }
}

#[tokio::test]
async fn each_block_has_shared_memory_of_its_own() {
    let cpu = cpu().await;
    let source = "KS_BLOCK_KERNEL(sum, KS_OUT(uint32_t, sums)) {
        volatile uint32_t *shared = KS_SHARED;
        if (!shared != !KS_SHARED_SIZE) return 1;
        for (uint32_t i = 0; i < KS_SHARED_SIZE / 4; i++) shared[i] = KS_BLOCK_X;
        for (uint32_t i = 0; i < KS_SHARED_SIZE / 4; i++) sums[KS_BLOCK_X] += shared[i];
        return 0;
    }";
    let kernel = cpu.kernel(source).await;
    for words in [0u32, 3, 1 << 18, 100] {
        let mut sums = cpu.zeros::<u32>(32).await;
        let config = LaunchConfig::new(32).shared_memory(words * 4);
        unsafe { cpu.stream.launch(&kernel, config, (&mut sums,)) }.unwrap();
        assert_eq!(cpu.read(&sums).await, Vec::from_iter((0..32).map(|block| block * words)));
    }
}

#[tokio::test]
async fn a_status_fails_the_launch_and_what_reads_its_output() {
    let cpu = cpu().await;
    let source = "KS_BLOCK_KERNEL(picky, KS_OUT(int, out)) { return KS_BLOCK_X == 5 ? 17 : 0; }";
    let kernel = cpu.kernel(source).await;
    let mut out = cpu.zeros::<i32>(1).await;
    let launch = unsafe { cpu.stream.launch(&kernel, 8, (&mut out,)) }.unwrap();
    let error = assert_refused(launch.await, ErrorKind::TaskFailed, "picky");
    assert_eq!(error.message(), "block 5: the kernel returned status 17");
    let download = cpu.stream.download(&out).unwrap();
    assert_refused(download.await, ErrorKind::DependencyFailed, "status 17");
}

#[tokio::test]
async fn a_running_kernel_sees_that_it_is_cancelled() {
    let cpu = cpu().await;
    let source = r#"#include <unistd.h>
        KS_BLOCK_KERNEL(endless, KS_VALUE(int, started)) {
            if (write(started, "!", 1) != 1) return 1;
            while (!KS_IS_CANCELLED()) usleep(100);
            return 0;
        }"#;
    let kernel = cpu.kernel(source).await;
    let (mut started, writer) = pipe().unwrap();
    let launch = unsafe { cpu.stream.launch(&kernel, 1, (writer.as_raw_fd(),)) }.unwrap();
    started.read_exact(&mut [0]).unwrap();
    assert!(launch.cancel());
    assert_eq!(launch.await.unwrap_err().kind(), ErrorKind::Cancelled);
    // This runs only once the kernel has returned.
    assert_eq!(cpu.stream.host_fn(|| Ok(1)).unwrap().await.unwrap(), 1);
}
