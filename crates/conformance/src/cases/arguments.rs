//! The four ways to pass arguments: a tuple, a list, packed on the host, packed on the device.

use bytemuck::{Pod, Zeroable};
use kernstream::{ArgList, Completion, DeviceBuffer, PackedArgs};

use super::prelude::*;

cases![
    every_scalar_type_arrives,
    a_struct_arrives,
    sixteen_arguments_arrive,
    views_at_any_offset_are_arguments,
    two_views_of_one_buffer_are_arguments,
    pinned_and_empty_buffers_are_arguments,
    a_wrong_count_or_size_is_refused,
    a_list_is_copied_at_each_launch,
    inline_data_travels_with_its_launch,
    arguments_packed_on_the_host,
    arguments_packed_on_the_device_are_read_in_stream_order,
];

async fn every_scalar_type_arrives(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let scalars = rig.kernel(&context, "scalars").await?;
    let mut out = context.alloc::<i64>(9).await?;
    let (b, e, g) = (i64::MIN + 5, 4_000_000_000u32, (1u64 << 62) + 3);
    let args = (-7i8, b, 200u8, -30_000i16, e, 60_000u16, g, -9i32, out.out(), 2.25f32);
    launch!(stream, scalars, 1, args)?;
    let expected = [-7, b, 200, -30_000, e.into(), 60_000, g as i64, -9, 9];
    same(&stream.download(&out)?.await?, &expected)
}

async fn a_struct_arrives(rig: &Rig) -> Checked {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Affine {
        offset: u64,
        scale: u32,
        low: u16,
        high: u16,
    }
    let (context, stream) = rig.open().await?;
    let affine = rig.kernel(&context, "affine").await?;
    let mut out = context.alloc::<u64>(3).await?;
    let f = Affine { offset: 1 << 40, scale: 1000, low: 11, high: 65_000 };
    launch!(stream, affine, 1, (3u8, f, &mut out))?;
    same(&stream.download(&out)?.await?, &[(1 << 40) + 3000, 11, 65_000])
}

async fn sixteen_arguments_arrive(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let sixteen = rig.kernel(&context, "sixteen").await?;
    let mut out = context.alloc::<u32>(15).await?;
    let expected: [u32; 15] = std::array::from_fn(|i| 100 + i as u32);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = expected;
    launch!(stream, sixteen, 1, (&mut out, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o))?;
    same(&stream.download(&out)?.await?, &expected)
}

async fn views_at_any_offset_are_arguments(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let invert = rig.kernel(&context, "invert_bytes").await?;
    let data = bytes(2000);
    let from = buffer_of(&context, &data).await?;
    let mut to = context.alloc::<u8>(2000).await?;
    let mut expected = vec![0; 2000];
    for (source, target, len) in [(1, 3, 5), (256, 1024, 100), (1024, 129, 7), (1999, 1999, 1)] {
        let (source, target) = (source..source + len, target..target + len);
        let (input, mut output) = (from.slice(source.clone())?, to.slice_mut(target.clone())?);
        launch!(stream, invert, len as u32, (&input, &mut output, len as u32))?;
        expected[target].iter_mut().zip(&data[source]).for_each(|(to, from)| *to = !from);
    }
    same(&stream.download(&to)?.await?, &expected)
}

async fn two_views_of_one_buffer_are_arguments(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let add = rig.kernel(&context, "add").await?;
    let mut x = buffer_of(&context, &[1u32, 2, 3, 10, 20, 30]).await?;
    let (left, mut right) = x.split_at_mut(3)?;
    launch!(stream, add, 3, (&left, &mut right, 3u32))?;
    same(&stream.download(&x)?.await?, &[1, 2, 3, 11, 22, 33])
}

async fn pinned_and_empty_buffers_are_arguments(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let add = rig.kernel(&context, "add").await?;
    let mut x = context.alloc_host::<u32>(3).await?;
    let mut y = context.alloc_host::<u32>(3).await?;
    x.write().await?.copy_from_slice(&[1, 2, 3]);
    y.write().await?.fill(10);
    let empty = context.alloc::<u32>(0).await?;
    let mut z = context.alloc::<u32>(1).await?;
    launch!(stream, add, 1, (&empty, &mut z.slice_mut(1..)?, 0u32))?.await?;
    let pinned = launch!(stream, add, 3, (&x, &mut y, 3u32))?;
    if rig.driver() == "ascend" && x.address().is_none() {
        return skip(fails(pinned.await, Unsupported)?.message());
    }
    same(y.read().await?, &[11, 12, 13])
}

async fn a_wrong_count_or_size_is_refused(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let horner = rig.kernel(&context, "horner").await?;
    let Some(params) = horner.params() else {
        ensure!(!matches!(rig.driver(), "cpu" | "opencl"), "the module reveals no parameters");
        return skip("this module does not reveal its kernels' parameters");
    };
    let mut total = context.alloc::<u32>(1).await?;
    fails(launch!(stream, horner, 1, (&mut total,)), InvalidArgument)?;
    fails(launch!(stream, horner, 1, (&mut total, 1u32, 2u32)), InvalidArgument)?;
    if params.iter().all(|param| param.size.is_some()) {
        fails(launch!(stream, horner, 1, (&mut total, 1u64)), InvalidArgument)?;
        fails(launch!(stream, horner, 1, (1u32, &mut total)), InvalidArgument)?;
    }
    ensure!(stream.is_idle());
    Ok(())
}

async fn a_list_is_copied_at_each_launch(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let horner = rig.kernel(&context, "horner").await?;
    let mut total = context.alloc::<u32>(1).await?;
    let signal = hold(&stream)?;
    let mut list = ArgList::new();
    list.push(&mut total)?;
    let digit = list.push(1u32)?;
    launch!(stream, horner, 1, &list)?;
    list.update(digit, 2u32)?;
    launch!(stream, horner, 1, &list)?;
    drop(list);
    let read = context.stream()?.download(&total)?;
    signal.complete();
    same(&read.await?, &[33])
}

async fn inline_data_travels_with_its_launch(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let add = rig.kernel(&context, "add").await?;
    let mut y = context.alloc::<u32>(3).await?;
    let signal = hold(&stream)?;
    let mut list = ArgList::new();
    let inline = list.push_inline(12)?;
    list.push(&mut y)?;
    list.push(3u32)?;
    for terms in [[1u32, 2, 3], [10, 20, 30], [100, 200, 300]] {
        list.inline_mut(inline)?.copy_from_slice(bytemuck::bytes_of(&terms));
        launch!(stream, add, 3, &list)?;
    }
    drop(list);
    signal.complete();
    same(&stream.download(&y)?.await?, &[111, 222, 333])
}

/// The parameters of `iota`, as a C struct.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Iota {
    out: u64,
    first: u32,
    n: u32,
}

impl Iota {
    fn filling(out: &DeviceBuffer<u32>) -> Self {
        Self { out: out.address().unwrap_or_default(), first: 40, n: out.len() as u32 }
    }
}

/// OpenCL has no pointers to pack, and must say so; every other driver must run the launch.
async fn packed_launch(rig: &Rig, launch: kernstream::Result<Completion>) -> Checked {
    let result = async { launch?.await }.await;
    match rig.driver() {
        "opencl" => skip(fails(result, Unsupported)?.message()),
        _ => Ok(result?),
    }
}

async fn arguments_packed_on_the_host(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let iota = rig.kernel(&context, "iota").await?;
    let mut out = context.alloc::<u32>(3).await?;
    let packed = Iota::filling(&out);
    let signal = hold(&stream)?;
    let launch = launch!(stream, iota, 3, PackedArgs::host(&packed).uses(&mut out));
    let read = context.stream()?.download(&out)?;
    signal.complete();
    packed_launch(rig, launch).await?;
    same(&read.await?, &[40, 41, 42])
}

async fn arguments_packed_on_the_device_are_read_in_stream_order(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let iota = rig.kernel(&context, "iota").await?;
    let mut out = context.alloc::<u32>(3).await?;
    let stale = Iota { first: 0, ..Iota::filling(&out) };
    let mut packed = buffer_of(&context, &[stale]).await?;
    let signal = hold(&stream)?;
    stream.upload([Iota::filling(&out)], &mut packed)?;
    let launch = launch!(stream, iota, 3, PackedArgs::device(&packed).uses(&mut out));
    stream.upload([stale], &mut packed)?;
    signal.complete();
    packed_launch(rig, launch).await?;
    same(&stream.download(&out)?.await?, &[40, 41, 42])
}
