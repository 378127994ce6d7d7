//! Buffers order the tasks that use them, across streams and with the host.

use futures::FutureExt;

use super::prelude::*;

cases![
    a_read_waits_for_a_write,
    a_write_waits_for_every_read,
    a_write_waits_for_a_write,
    reads_do_not_wait_for_each_other,
    the_host_waits_as_a_task_would,
    a_tangle_of_streams_acts_as_one,
    kernels_on_two_streams_take_turns,
    a_cancelled_task_still_waits_for_its_hazards,
];

async fn a_read_waits_for_a_write(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let mut x = context.alloc::<u32>(64).await?;
    let signal = hold(&a)?;
    a.fill(&mut x.slice_mut(..33)?, 7)?;
    let read = context.stream()?.download(&x.slice(32..34)?)?;
    settle(&context).await?;
    ensure!(!read.is_done());
    signal.complete();
    same(&read.await?, &[7, 0])
}

async fn a_write_waits_for_every_read(rig: &Rig) -> Checked {
    let (context, writer) = rig.open().await?;
    let mut x = buffer_of(&context, &[1u32; 64]).await?;
    let mut reads = Vec::new();
    for _ in 0..5 {
        let reader = context.stream()?;
        reads.push((hold(&reader)?, reader.download(&x)?));
    }
    let write = writer.fill(&mut x, 2)?;
    for (signal, read) in reads.into_iter().rev() {
        settle(&context).await?;
        ensure!(!write.is_done());
        signal.complete();
        same(&read.await?, &[1; 64])?;
    }
    same(&writer.download(&x)?.await?, &[2; 64])
}

async fn a_write_waits_for_a_write(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let b = context.stream()?;
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&a)?;
    a.fill(&mut x, 1)?;
    let second = b.fill(&mut x.slice_mut(1..3)?, 2)?;
    settle(&context).await?;
    ensure!(!second.is_done());
    signal.complete();
    same(&b.download(&x)?.await?, &[1, 2, 2, 1])
}

async fn reads_do_not_wait_for_each_other(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let x = buffer_of(&context, &[1u32; 4]).await?;
    let signal = hold(&a)?;
    let held = a.download(&x)?;
    same(&context.stream()?.download(&x)?.await?, &[1; 4])?;
    signal.complete();
    same(&held.await?, &[1; 4])
}

async fn the_host_waits_as_a_task_would(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let mut x = buffer_of(&context, &[5u32; 4]).await?;
    let mut pinned = context.alloc_host::<u32>(4).await?;
    let signal = hold(&stream)?;
    stream.copy(&x, &mut pinned)?;
    ensure!(pinned.read().now_or_never().is_none());
    signal.complete();
    same(pinned.read().await?, &[5; 4])?;

    pinned.write().await?.fill(6);
    let signal = hold(&stream)?;
    stream.copy(&pinned, &mut x)?;
    same(pinned.read().await?, &[6; 4])?;
    ensure!(pinned.write().now_or_never().is_none());
    signal.complete();
    pinned.write().await?.fill(7);
    same(&stream.download(&x)?.await?, &[6; 4])
}

/// Nothing holds these streams, so a driver that can wait on the device does.
async fn a_tangle_of_streams_acts_as_one(rig: &Rig) -> Checked {
    const LEN: usize = 4096;
    let (context, first) = rig.open().await?;
    let streams = [first, context.stream()?, context.stream()?, context.stream()?];
    let mut buffers = [context.alloc::<u32>(LEN).await?, context.alloc::<u32>(LEN).await?];
    let mut models = [vec![0; LEN], vec![0; LEN]];
    let mut reads = Vec::new();
    for word in words(400) {
        let dice = (word ^ word >> 13).wrapping_mul(0x85EB_CA6B) as usize >> 4;
        let stream = &streams[dice % 4];
        if dice & 4 == 0 {
            buffers.swap(0, 1);
            models.swap(0, 1);
        }
        let ([from, to], [from_model, to_model]) = (&mut buffers, &mut models);
        let start = (dice >> 5) % (LEN / 2);
        let range = start..start + (dice >> 16) % (LEN / 2);
        match (dice >> 3) % 4 {
            0 => reads.push((stream.download(&*from)?, from_model.clone())),
            1 => {
                stream.copy(&from.slice(range.clone())?, &mut to.slice_mut(range.clone())?)?;
                to_model[range.clone()].copy_from_slice(&from_model[range]);
            }
            2 => {
                stream.upload(vec![word; range.len()], &mut to.slice_mut(range.clone())?)?;
                to_model[range].fill(word);
            }
            _ => {
                stream.fill(&mut to.slice_mut(range.clone())?, word)?;
                to_model[range].fill(word);
            }
        }
    }
    for (read, expected) in reads {
        same(&read.await?, &expected)?;
    }
    Ok(())
}

async fn kernels_on_two_streams_take_turns(rig: &Rig) -> Checked {
    let (context, first) = rig.open().await?;
    let horner = rig.kernel(&context, "horner").await?;
    let streams = [first, context.stream()?];
    let mut total = context.alloc::<u32>(1).await?;
    let mut expected = 0u32;
    for (digit, stream) in (1..=100u32).zip(streams.iter().cycle()) {
        launch!(stream, horner, 1, (&mut total, digit))?;
        expected = expected.wrapping_mul(31).wrapping_add(digit);
    }
    same(&streams[0].download(&total)?.await?, &[expected])
}

/// The last write waits only for the cancelled one, which must therefore not retire early.
async fn a_cancelled_task_still_waits_for_its_hazards(rig: &Rig) -> Checked {
    let (context, a) = rig.open().await?;
    let (b, c) = (context.stream()?, context.stream()?);
    let mut x = context.alloc::<u32>(4).await?;
    let signal = hold(&a)?;
    a.fill(&mut x, 1)?;
    let cancelled = b.fill(&mut x, 2)?;
    ensure!(cancelled.cancel());
    fails(cancelled.await, Cancelled)?;
    let last = c.fill(&mut x, 3)?;
    settle(&context).await?;
    ensure!(!last.is_done());
    signal.complete();
    context.synchronize().await?;
    same(&c.download(&x)?.await?, &[3; 4])
}
