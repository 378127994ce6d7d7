//! Carving one allocation up, as a service does with its workspace.

use super::prelude::*;

cases![
    several_mutable_views_are_disjoint,
    a_reborrowed_view_keeps_its_declaration,
    owned_parts_do_not_wait_for_each_other,
    an_owned_part_inherits_hazards_and_keeps_the_memory,
    casts_keep_the_bytes_and_check_the_layout,
    scratch_is_pooled_until_it_is_trimmed,
];

async fn several_mutable_views_are_disjoint(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &[9u32; 8]).await?;
    let [mut a, mut b, empty, mut c] = x.slice_mut(1..)?.split_lengths([2, 1, 0, 2])?;
    ensure!(empty.is_empty());
    stream.fill(a.view_mut(), 1)?;
    stream.fill(b.view_mut(), 2)?;
    stream.copy(&a, c.view_mut())?;
    stream.fill(a.view_mut(), 3)?;
    fails(x.view_mut().split_lengths([4, 5]), InvalidArgument)?;
    fails(x.view_mut().split_lengths([2, usize::MAX]), InvalidArgument)?;
    same(&stream.download(&x)?.await?, &[9, 3, 3, 2, 1, 1, 9, 9])
}

async fn a_reborrowed_view_keeps_its_declaration(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let iota = rig.kernel(&context, "iota").await?;
    let mut x = context.alloc::<u32>(2).await?;
    kernstream::testing::Faults::on(&rig.device).fail_nth_task(1);
    stream.fill(&mut x, 1)?;
    let mut view = x.view_mut();
    fails(launch!(stream, iota, 2, (view.view_mut(), 5u32, 2u32))?.await, DependencyFailed)?;
    let mut view = x.out();
    launch!(stream, iota, 2, (view.view_mut(), 5u32, 2u32))?;
    same(&stream.download(&x)?.await?, &[5, 6])
}

async fn owned_parts_do_not_wait_for_each_other(rig: &Rig) -> Checked {
    let (context, held) = rig.open().await?;
    let mut front = context.alloc::<u32>(5).await?;
    fails(front.split_off(6), InvalidArgument)?;
    let (mut back, free) = (front.split_off(3)?, context.stream()?);
    let signal = hold(&held)?;
    held.fill(&mut front, 1)?;
    free.fill(&mut back, 2)?;
    same(&free.download(&back)?.await?, &[2, 2])?;
    signal.complete();
    same(&free.download(&front)?.await?, &[1, 1, 1])?;
    same(&free.download(&back)?.await?, &[2, 2])
}

async fn an_owned_part_inherits_hazards_and_keeps_the_memory(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut front = context.alloc::<u32>(4).await?;
    let signal = hold(&stream)?;
    stream.upload([1, 2, 3, 4], &mut front)?;
    let back = front.split_off(1)?;
    drop(front);
    let read = context.stream()?.download(&back)?;
    signal.complete();
    same(&read.await?, &[2, 3, 4])?;
    context.synchronize().await?;
    ensure_eq!(context.memory().pooled, 0);
    drop(back);
    ensure_eq!(context.memory().in_use, 0);
    Ok(())
}

async fn casts_keep_the_bytes_and_check_the_layout(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u8>(12).await?;
    stream.upload([1.0f32, 2.0], x.slice_mut(4..)?.cast::<f32>()?)?;
    same(&stream.download(x.slice(8..)?.cast::<u32>()?)?.await?, &[2.0f32.to_bits()])?;
    fails(x.slice(1..5)?.cast::<u32>(), InvalidArgument)?;
    fails(x.view_mut().cast::<u64>(), InvalidArgument)?;
    fails(x.view().cast::<()>(), InvalidArgument)?;
    same(&stream.download(&x.cast::<f32>()?)?.await?, &[0.0, 1.0, 2.0])
}

async fn scratch_is_pooled_until_it_is_trimmed(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let kept = buffer_of(&context, &[7u32; 3]).await?;
    let mut scratch = context.alloc_scratch::<u32>(1000).await?;
    stream.upload(words(1000), &mut scratch)?;
    same(&stream.download(&scratch)?.await?, &words(1000))?;
    context.synchronize().await?;
    drop(scratch);
    let pooled = context.memory().pooled;
    ensure!(pooled >= 4000);
    let reused = context.alloc_scratch::<u32>(1000).await?;
    ensure_eq!(context.memory().pooled, 0);
    drop(reused);
    ensure_eq!((context.trim(), context.memory().pooled), (pooled, 0));
    same(&stream.download(&kept)?.await?, &[7; 3])
}
