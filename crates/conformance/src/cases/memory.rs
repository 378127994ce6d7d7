//! Allocation, the pool, views and fills.

use bytemuck::Pod;
use kernstream::{Context, Stream};

use super::prelude::*;

cases![
    memory_is_zeroed_even_when_reused,
    memory_is_aligned_to_256_bytes,
    memory_returns_to_the_pool_after_its_last_task,
    a_dropped_buffer_is_not_reused_while_tasks_hold_it,
    an_impossible_allocation_is_refused,
    zero_lengths_work_everywhere,
    views_nest_and_check_their_ranges,
    fills_of_machine_sizes,
    fills_of_odd_sizes,
    a_large_fill_of_an_odd_size,
];

async fn memory_is_zeroed_even_when_reused(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    for len in [1, 255, 257, 4096, 1_000_003] {
        for _ in 0..2 {
            let mut x = context.alloc::<u8>(len).await?;
            let mut pinned = context.alloc_host::<u8>(len).await?;
            ensure_eq!((x.len(), pinned.len()), (len, len));
            same(&stream.download(&x)?.await?, &vec![0; len])?;
            same(pinned.read().await?, &vec![0; len])?;
            pinned.write().await?.fill(0xAB);
            stream.fill(&mut x, 0xAB)?;
            stream.synchronize().await?;
        }
    }
    Ok(())
}

async fn memory_is_aligned_to_256_bytes(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let mut kept = Vec::new();
    for len in [1, 3, 100, 257, 5000] {
        let (x, pinned) = (context.alloc::<u8>(len).await?, context.alloc_host::<u8>(len).await?);
        ensure_eq!(pinned.read().await?.as_ptr() as usize % 256, 0);
        match x.address() {
            Some(address) => ensure_eq!(address % 256, 0),
            None => ensure_eq!(rig.driver(), "opencl"),
        }
        kept.push((x, pinned));
    }
    Ok(())
}

async fn memory_returns_to_the_pool_after_its_last_task(rig: &Rig) -> Checked {
    const BYTES: usize = 1 << 20;
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u8>(BYTES).await?;
    let in_use = context.memory().in_use;
    ensure!(in_use >= BYTES as _);
    let signal = hold(&stream)?;
    stream.fill(&mut x, 1)?;
    drop(x);
    ensure_eq!(context.memory().pooled, 0);
    signal.complete();
    stream.synchronize().await?;
    ensure_eq!((context.memory().in_use, context.memory().pooled), (0, in_use));
    let _reused = context.alloc::<u8>(BYTES).await?;
    ensure_eq!((context.memory().in_use, context.memory().pooled), (in_use, 0));
    Ok(())
}

async fn a_dropped_buffer_is_not_reused_while_tasks_hold_it(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &words(1000)).await?;
    let signal = hold(&stream)?;
    let download = stream.download(&x)?;
    std::mem::forget(stream.fill(&mut x, 1)?);
    drop(x);
    let newer = buffer_of(&context, &[2u32; 1000]).await?;
    signal.complete();
    same(&download.await?, &words(1000))?;
    same(&stream.download(&newer)?.await?, &[2; 1000])
}

async fn an_impossible_allocation_is_refused(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let beyond = usize::try_from(rig.device.info().memory + 1).unwrap_or(usize::MAX);
    fails(context.alloc::<u8>(beyond).await, OutOfMemory)?;
    for len in [usize::MAX, usize::MAX / 8] {
        let device = context.alloc::<u64>(len).await.err().map(|error| error.kind());
        let pinned = context.alloc_host::<u64>(len).await.err().map(|error| error.kind());
        for kind in [device, pinned] {
            ensure!(matches!(kind, Some(OutOfMemory | InvalidArgument)), "{len} gave {kind:?}");
        }
    }
    ensure_eq!(context.memory().in_use, 0);
    settle(&context).await
}

async fn zero_lengths_work_everywhere(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut empty = context.alloc::<u32>(0).await?;
    let mut pinned = context.alloc_host::<u32>(0).await?;
    let mut x = buffer_of(&context, &[1u32, 2]).await?;
    stream.upload(Vec::new(), &mut empty)?.await?;
    stream.fill(&mut empty, 9)?.await?;
    stream.copy(&empty, &mut pinned)?.await?;
    stream.copy(&pinned, &mut x.slice_mut(1..1)?)?.await?;
    stream.fill(&mut x.slice_mut(2..)?, 9)?.await?;
    ensure!(stream.download(&empty)?.await?.is_empty() && pinned.read().await?.is_empty());
    same(&stream.download(&x)?.await?, &[1, 2])
}

async fn views_nest_and_check_their_ranges(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let data = words(100);
    let mut x = buffer_of(&context, &data).await?;
    let outer = x.slice(10..60)?;
    ensure_eq!(outer.len(), 50);
    same(&stream.download(&outer.slice(5..=7)?)?.await?, &data[15..18])?;
    fails(outer.slice(..51), InvalidArgument)?;
    fails(x.slice(101..), InvalidArgument)?;
    fails(x.slice(..=usize::MAX), InvalidArgument)?;
    let backwards = std::ops::Range { start: 5, end: 4 };
    fails(x.slice_mut(backwards), InvalidArgument).map(drop)
}

/// Fills the whole of a buffer, then parts of it, and compares with the same on the host.
async fn fill_parts<T>(context: &Context, stream: &Stream) -> Checked
where
    T: Pod + Send + Sync,
{
    const LEN: usize = 1031;
    let noise = bytes(6 * size_of::<T>());
    let mut values = noise.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    let mut x = context.alloc::<T>(LEN).await?;
    let mut expected = vec![T::zeroed(); LEN];
    for (range, value) in [0..LEN, 1..2, 3..10, 17..1000, LEN - 3..LEN].into_iter().zip(&mut values)
    {
        stream.fill(&mut x.slice_mut(range.clone())?, value)?;
        expected[range].fill(value);
    }
    let found = stream.download(&x)?.await?;
    let (found, expected) =
        (bytemuck::cast_slice::<T, u8>(&found), bytemuck::cast_slice(&expected));
    ensure!(found == expected, "a fill of {}-byte elements wrote the wrong bytes", size_of::<T>());
    Ok(())
}

async fn fills_of_machine_sizes(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    fill_parts::<u8>(&context, &stream).await?;
    fill_parts::<u16>(&context, &stream).await?;
    fill_parts::<f32>(&context, &stream).await?;
    fill_parts::<u64>(&context, &stream).await?;
    fill_parts::<[u32; 4]>(&context, &stream).await?;
    fill_parts::<[u64; 16]>(&context, &stream).await
}

async fn fills_of_odd_sizes(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    fill_parts::<[u8; 3]>(&context, &stream).await?;
    fill_parts::<[u8; 7]>(&context, &stream).await?;
    fill_parts::<[f32; 3]>(&context, &stream).await?;
    fill_parts::<[u64; 32]>(&context, &stream).await
}

async fn a_large_fill_of_an_odd_size(rig: &Rig) -> Checked {
    const LEN: usize = 1_500_007;
    let (context, stream) = rig.open().await?;
    let mut pixels = context.alloc::<[u8; 3]>(LEN).await?;
    stream.fill(&mut pixels, [1, 2, 3])?;
    same(&stream.download(&pixels)?.await?, &vec![[1, 2, 3]; LEN])
}
