//! Bytes arrive where they were sent: pageable, pinned, and between contexts and devices.

use kernstream::Context;

use super::prelude::*;

cases![
    odd_offsets_and_lengths_leave_their_neighbours_alone,
    large_copies_arrive_whole,
    pageable_copies_in_flight_keep_their_own_bytes,
    pinned_memory_goes_to_the_device_and_back,
    pinned_memory_takes_every_kind_of_task_in_order,
    copies_within_one_buffer,
    copies_cross_contexts,
    copies_cross_to_a_cpu_device,
];

async fn odd_offsets_and_lengths_leave_their_neighbours_alone(rig: &Rig) -> Checked {
    const LEN: usize = 5003;
    let (context, stream) = rig.open().await?;
    let mut x = context.alloc::<u8>(LEN).await?;
    let mut y = context.alloc::<u8>(LEN).await?;
    let mut expected = vec![0; LEN];
    for (from, to, len) in [(1, 0, 1), (3, 7, 13), (255, 257, 4099), (LEN - 5, LEN - 5, 5)] {
        let data = bytes(len);
        stream.upload(data.clone(), &mut x.slice_mut(from..from + len)?)?;
        stream.copy(&x.slice(from..from + len)?, &mut y.slice_mut(to..to + len)?)?;
        same(&stream.download(&y.slice(to..to + len)?)?.await?, &data)?;
        expected[to..to + len].copy_from_slice(&data);
    }
    same(&stream.download(&y)?.await?, &expected)
}

/// Several staging buffers long, with a ragged end.
async fn large_copies_arrive_whole(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let data = words((5 << 20) + 3);
    let mut x = context.alloc::<u32>(data.len()).await?;
    let mut y = context.alloc::<u32>(data.len()).await?;
    let mut pinned = context.alloc_host::<u32>(data.len()).await?;
    stream.upload(data.clone(), &mut x)?;
    stream.copy(&x, &mut y)?;
    stream.copy(&y, &mut pinned)?;
    same(&stream.download(&y)?.await?, &data)?;
    same(pinned.read().await?, &data)
}

async fn pageable_copies_in_flight_keep_their_own_bytes(rig: &Rig) -> Checked {
    const LEN: usize = 100_003;
    let (context, first) = rig.open().await?;
    let streams = [first, context.stream()?, context.stream()?];
    let mut downloads = Vec::new();
    for (value, stream) in (1..=24).zip(streams.iter().cycle()) {
        let mut x = context.alloc::<u32>(LEN).await?;
        stream.upload(vec![value; LEN], &mut x)?;
        downloads.push((value, stream.download(&x)?));
    }
    for (value, download) in downloads {
        same(&download.await?, &vec![value; LEN])?;
    }
    Ok(())
}

async fn pinned_memory_goes_to_the_device_and_back(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let data = bytes(1001);
    let mut from = context.alloc_host::<u8>(1001).await?;
    let mut to = context.alloc_host::<u8>(1001).await?;
    let mut x = context.alloc::<u8>(1001).await?;
    from.write().await?.copy_from_slice(&data);
    stream.copy(&from.slice(1..)?, &mut x.slice_mut(..1000)?)?;
    stream.copy(&x.slice(2..999)?, &mut to.slice_mut(3..1000)?)?;
    same(to.read().await?, &[&[0; 3], &data[3..1000], &[0]].concat())
}

async fn pinned_memory_takes_every_kind_of_task_in_order(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut a = context.alloc_host::<u32>(4).await?;
    let mut b = context.alloc_host::<u32>(4).await?;
    let mut x = context.alloc::<u32>(4).await?;
    stream.fill(&mut x, 1)?;
    stream.copy(&x, &mut a)?;
    stream.fill(&mut a.slice_mut(1..3)?, 2)?;
    stream.upload([3], &mut a.slice_mut(2..3)?)?;
    stream.copy(&a, &mut b)?;
    stream.copy(&b, &mut x)?;
    same(&stream.download(&b)?.await?, &[1, 2, 3, 1])?;
    same(&stream.download(&x)?.await?, &[1, 2, 3, 1])
}

async fn copies_within_one_buffer(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut expected = words(100);
    let mut x = buffer_of(&context, &expected).await?;
    stream.copy_within(&mut x, 3..40, 51)?;
    expected.copy_within(3..40, 51);
    fails(stream.copy_within(&mut x, 0..50, 51), InvalidArgument)?;
    same(&stream.download(&x)?.await?, &expected)
}

/// Copies there and back on the streams of either side, with nothing but the buffers for order.
async fn there_and_back(here: &Context, there: &Context) -> Checked {
    const LEN: usize = 300_007;
    let data = words(LEN);
    let (near, far) = (here.stream()?, there.stream()?);
    for (out, back) in [(&near, &far), (&far, &near)] {
        let mut x = here.alloc::<u32>(LEN).await?;
        let mut y = there.alloc::<u32>(LEN + 1).await?;
        let mut z = here.alloc::<u32>(LEN).await?;
        let mut pinned = there.alloc_host::<u32>(LEN).await?;
        let signal = hold(&near)?;
        near.upload(data.clone(), &mut x)?;
        out.copy(&x, &mut y.slice_mut(1..)?)?;
        back.copy(&y.slice(1..)?, &mut z)?;
        out.copy(&z, &mut pinned)?;
        signal.complete();
        same(&far.download(&y.slice(1..)?)?.await?, &data)?;
        same(&near.download(&z)?.await?, &data)?;
        same(pinned.read().await?, &data)?;
    }
    Ok(())
}

async fn copies_cross_contexts(rig: &Rig) -> Checked {
    there_and_back(&rig.open().await?.0, &rig.device.create_context().await?).await
}

async fn copies_cross_to_a_cpu_device(rig: &Rig) -> Checked {
    let (here, there) = (rig.open().await?.0, rig.open_peer().await?.0);
    there_and_back(&here, &there).await?;
    there_and_back(&there, &here).await
}
