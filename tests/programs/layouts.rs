//! Types and lengths at the edges: no size, large alignments, and products that overflow.

use std::ops::Bound::{Excluded, Unbounded};

use bytemuck::{Pod, Zeroable};
use kernstream::ErrorKind::{InvalidArgument, OutOfMemory};
use kernstream::{LaunchConfig, Runtime};

use crate::support::{block_on, kind, on_cpu};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(256))]
struct Line([u64; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(4096))]
struct Page([u64; 512]);

#[derive(Clone, Copy)]
#[repr(align(1024))]
struct AlignedNothing;

fn is_aligned<T>(value: &T) -> bool {
    std::hint::black_box(std::ptr::from_ref(value)).is_aligned()
}

#[test]
fn elements_of_no_size_or_too_much_alignment_are_refused() {
    on_cpu(async |context, _| {
        assert_eq!(kind(context.alloc::<()>(1).await), InvalidArgument);
        assert_eq!(kind(context.alloc_host::<[u32; 0]>(usize::MAX).await), InvalidArgument);
        assert_eq!(kind(context.alloc_scratch::<Page>(1).await), InvalidArgument);
        let mut x = context.alloc::<u8>(8192).await?;
        assert_eq!(kind(x.view().cast::<()>()), InvalidArgument);
        assert_eq!(kind(x.view_mut().cast::<Page>()), InvalidArgument);
        assert_eq!(kind(x.cast::<()>()), InvalidArgument);
        Ok(())
    });
}

#[test]
fn a_cast_never_misaligns_even_an_empty_slice() {
    on_cpu(async |context, _| {
        let mut x = context.alloc_host::<u8>(1024).await?;
        assert_eq!(kind(x.slice(1..5)?.cast::<u32>()), InvalidArgument);
        assert_eq!(kind(x.slice_mut(1..1)?.cast::<u32>()), InvalidArgument);
        assert_eq!(kind(x.slice(..7)?.cast::<u32>()), InvalidArgument);
        let lines = x.split_off(512)?.cast::<Line>()?;
        assert!(lines.read().await?.iter().all(is_aligned));
        assert_eq!(kind(x.split_off(8)?.slice(..256)?.cast::<Line>()), InvalidArgument);
        Ok(())
    });
}

#[test]
fn the_most_aligned_element_takes_every_kind_of_task() {
    on_cpu(async |context, stream| {
        let (mut x, mut y) = (context.alloc::<Line>(3).await?, context.alloc::<Line>(3).await?);
        let line = Line(std::array::from_fn(|at| at as u64));
        stream.fill(&mut x, line)?;
        stream.upload([Line([9; 32])], x.slice_mut(2..)?)?;
        stream.launch_fn(3, (x.chunks(1), y.chunks_mut(1)), |_, (x, y)| {
            assert!(is_aligned(&x[0]) && is_aligned(&y[0]));
            y[0] = x[0];
        })?;
        assert_eq!(stream.download(&y)?.await?, [line, line, Line([9; 32])]);
        Ok(())
    });
}

#[test]
fn captures_and_values_of_any_layout_share_one_queue() {
    on_cpu(async |_, stream| {
        // Each is awaited, so that the next takes over its place in the queue.
        for round in 0..4 {
            let (page, nothing, large) = (Page([round; 512]), AlignedNothing, [round; 5000]);
            stream.launch_fn(1, (), move |_, ()| assert_eq!(large, [round; 5000]))?.await?;
            stream.launch_fn(1, (), move |_, ()| assert!(is_aligned(&nothing)))?.await?;
            stream.launch_fn(1, (), move |_, ()| assert!(is_aligned(&page)))?.await?;
            stream.launch_fn(2, (page, ()), move |_, (page, ())| assert_eq!(page.0[511], round))?;
            assert_eq!(stream.host_fn(move || Ok(page))?.await?, page);
        }
        stream.synchronize().await
    });
}

#[test]
fn lengths_that_overflow_are_out_of_memory() {
    for limit in [1 << 20, usize::MAX] {
        block_on(async {
            let context = Runtime::builder().cpu_memory(limit).build()?.open("cpu").await?;
            let most = isize::MAX as usize;
            // The last two wrap round to 0 and 8 bytes.
            for len in [usize::MAX, most, most / 8, 1 << 61, (1 << 61) + 1] {
                assert_eq!(kind(context.alloc::<u64>(len).await), OutOfMemory);
                assert_eq!(kind(context.alloc_host::<u64>(len).await), OutOfMemory);
            }
            for len in [usize::MAX - 255, most - 255, most + 1] {
                assert_eq!(kind(context.alloc::<u8>(len).await), OutOfMemory);
            }
            assert_eq!(context.memory().in_use, 0);
            context.alloc::<u8>(1).await.map(drop)
        })
        .unwrap();
    }
}

#[test]
fn ranges_that_overflow_are_refused() {
    on_cpu(async |context, stream| {
        let mut x = context.alloc::<u64>(4).await?;
        for huge in [usize::MAX, 1 << 61, (1 << 61) + 1] {
            assert_eq!(kind(x.slice(..=huge)), InvalidArgument);
            assert_eq!(kind(x.slice(huge..huge)), InvalidArgument);
            assert_eq!(kind(x.slice_mut((Excluded(huge), Unbounded))), InvalidArgument);
            assert_eq!(kind(x.split_at_mut(huge)), InvalidArgument);
            assert_eq!(kind(x.split_off(huge)), InvalidArgument);
            assert_eq!(kind(x.view_mut().split_lengths([2, huge])), InvalidArgument);
            assert_eq!(kind(stream.copy_within(&mut x, 2..4, huge)), InvalidArgument);
        }
        assert_eq!(x.len(), 4);
        Ok(())
    });
}

#[test]
fn chunks_that_overflow_give_no_two_blocks_one_element() {
    on_cpu(async |context, stream| {
        let mut x = context.alloc::<u64>(4).await?;
        for chunk in [usize::MAX, 1 << 63, 1 << 62, 1 << 61] {
            stream.launch_fn(9, x.chunks_mut(chunk), |block, x| {
                assert_eq!(x.len(), if block.index() == 0 { 4 } else { 0 });
                x.iter_mut().for_each(|x| *x += 1);
            })?;
        }
        assert_eq!(stream.download(&x)?.await?, [4; 4]);
        // These wrap round to one block, which could have the whole buffer.
        for grid in [[u32::MAX, u32::MAX, 1], [641, 6_700_417, 1]] {
            let launch = stream.launch_fn(LaunchConfig::grid(grid), &mut x, |_, _| {});
            assert_eq!(kind(launch), InvalidArgument);
        }
        Ok(())
    });
}

#[test]
fn the_largest_grid_ends_at_its_first_failure() {
    on_cpu(async |_, stream| {
        let launch = stream.launch_fn(u32::MAX, (), |block, ()| block.fail(block.count()))?;
        assert!(launch.await.unwrap_err().message().ends_with("4294967295"));
        Ok(())
    });
}
