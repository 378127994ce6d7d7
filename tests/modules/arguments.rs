use bytemuck::{Pod, Zeroable};
use kernstream::ErrorKind::InvalidArgument;
use kernstream::{ArgList, DeviceBuffer, Event, LaunchConfig, PackedArgs};

use crate::common::assert_refused;
use crate::support::cpu;

/// Each block does one element for each of its threads.
const SCALE: &str = "
KS_KERNEL(scale, KS_IN(int32_t, x), KS_OUT(int32_t, y), KS_VALUE(int32_t, factor)) {
    y[KS_GLOBAL_X] = factor * x[KS_GLOBAL_X];
}";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ScaleArgs {
    x: u64,
    y: u64,
    factor: i32,
    padding: u32,
}

fn scale_args(x: &DeviceBuffer<i32>, y: &DeviceBuffer<i32>, factor: i32) -> ScaleArgs {
    ScaleArgs { x: x.address().unwrap(), y: y.address().unwrap(), factor, padding: 0 }
}

#[tokio::test]
async fn packed_in_device_memory_without_and_with_a_configuration() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let (x, mut y) = (cpu.buffer(&[1, 2, 3, 4]).await, cpu.zeros(4).await);
    let mut packed = cpu.buffer(&[scale_args(&x, &y, 2)]).await;
    let args = PackedArgs::device(&packed).uses(&x).uses(&mut y);
    unsafe { cpu.stream.launch(&kernel, 4, args) }.unwrap();
    assert_eq!(cpu.read(&y).await, [2, 4, 6, 8]);

    // The launch reads its arguments when it runs, after another stream has written them.
    let (signal, gate) = Event::manual();
    let other = cpu.context.stream().unwrap();
    other.wait(&gate).unwrap();
    other.upload([scale_args(&x, &y, 3)], &mut packed).unwrap();
    let config = LaunchConfig::new(2).threads(2).name("configured");
    let args = PackedArgs::device(&packed).uses(&x).uses(&mut y);
    unsafe { cpu.stream.launch(&kernel, config, args) }.unwrap();
    signal.complete();
    assert_eq!(cpu.read(&y).await, [3, 6, 9, 12]);
}

#[tokio::test]
async fn packed_arguments_need_no_alignment() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let (x, mut y) = (cpu.buffer(&[1, 2]).await, cpu.zeros(2).await);
    let shifted = |args: ScaleArgs| [&[0xff], bytemuck::bytes_of(&args)].concat();

    let packed = cpu.buffer(&shifted(scale_args(&x, &y, 5))).await;
    let args = PackedArgs::device(packed.slice(1..).unwrap()).uses(&x).uses(&mut y);
    unsafe { cpu.stream.launch(&kernel, 2, args) }.unwrap();
    assert_eq!(cpu.read(&y).await, [5, 10]);

    let bytes = shifted(scale_args(&x, &y, 6));
    let args = PackedArgs::host_bytes(&bytes[1..]).uses(&x).uses(&mut y);
    unsafe { cpu.stream.launch(&kernel, 2, args) }.unwrap();
    assert_eq!(cpu.read(&y).await, [6, 12]);
}

#[tokio::test]
async fn packed_in_host_memory_is_copied_at_submission() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let (x, mut y) = (cpu.buffer(&[1, 2]).await, cpu.zeros(2).await);
    let (signal, gate) = Event::manual();
    cpu.stream.wait(&gate).unwrap();
    let mut packed = Box::new(scale_args(&x, &y, -4));
    let args = PackedArgs::host(&*packed).uses(&x).uses(&mut y);
    unsafe { cpu.stream.launch(&kernel, 2, args) }.unwrap();
    packed.factor = 0;
    drop((std::hint::black_box(packed), x));
    signal.complete();
    assert_eq!(cpu.read(&y).await, [-4, -8]);
}

#[tokio::test]
async fn a_list_is_appended_to_updated_and_reused() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let (mut first, mut second) = (cpu.zeros::<i32>(3).await, cpu.zeros::<i32>(3).await);
    let (signal, gate) = Event::manual();
    cpu.stream.wait(&gate).unwrap();

    let mut list = ArgList::new();
    let x = list.push_inline(12).unwrap();
    let y = list.push(&mut first).unwrap();
    let factor = list.push(2i32).unwrap();
    list.inline_mut(x).unwrap().copy_from_slice(bytemuck::bytes_of(&[1i32, 2, 3]));
    unsafe { cpu.stream.launch(&kernel, 3, &list) }.unwrap();

    // The first launch is still queued, and keeps the values that it was given.
    list.inline_mut(x).unwrap().copy_from_slice(bytemuck::bytes_of(&[4i32, 5, 6]));
    list.update(y, &mut second).unwrap();
    list.update(factor, 10i32).unwrap();
    unsafe { cpu.stream.launch(&kernel, 3, &list) }.unwrap();
    drop(list);
    signal.complete();
    assert_eq!(cpu.read(&first).await, [2, 4, 6]);
    assert_eq!(cpu.read(&second).await, [40, 50, 60]);
}

#[tokio::test]
async fn each_piece_of_inline_data_is_aligned_and_whole() {
    let cpu = cpu().await;
    let source = "KS_BLOCK_KERNEL(k, KS_IN(char, a), KS_IN(char, b), KS_VALUE(char, c)) {
        return (uintptr_t)a % 16 || (uintptr_t)b % 16 || a[16] != 1 || b[0] != 2 || c != 3;
    }";
    let kernel = cpu.kernel(source).await;
    let mut list = ArgList::new();
    for (len, byte) in [(17, 1), (1, 2)] {
        let index = list.push_inline(len).unwrap();
        list.inline_mut(index).unwrap().fill(byte);
    }
    list.push(3u8).unwrap();
    unsafe { cpu.stream.launch(&kernel, 1, &list) }.unwrap().await.unwrap();
}

#[tokio::test]
async fn sixteen_arguments_of_every_scalar_type() {
    let cpu = cpu().await;
    let source = "KS_KERNEL(all, KS_VALUE(uint8_t, a), KS_VALUE(uint64_t, b), KS_VALUE(int8_t, c),
        KS_VALUE(uint16_t, d), KS_VALUE(int32_t, e), KS_VALUE(int16_t, f), KS_VALUE(double, g),
        KS_VALUE(float, h), KS_VALUE(__int128, i), KS_VALUE(uint32_t, j), KS_VALUE(int64_t, k),
        KS_VALUE(size_t, l), KS_VALUE(ptrdiff_t, m), KS_VALUE(unsigned __int128, n),
        KS_IN(int8_t, o), KS_OUT(__int128, out)) {
        __int128 all[] = {a, b, c, d, e, f, g * 4, h * 4, i, j, k, l, m, n, *o};
        for (int x = 0; x < 15; x++) out[x] = all[x];
    }";
    let kernel = cpu.kernel(source).await;
    let (o, mut out) = (cpu.buffer(&[-9i8]).await, cpu.zeros::<i128>(15).await);
    #[rustfmt::skip]
    let args = (
        200u8, u64::MAX, -3i8, 60_000u16, i32::MIN, -300i16, 0.25f64, -1.5f32, i128::MIN, u32::MAX,
        i64::MIN, 1usize << 40, -7isize, 1u128 << 100, &o, &mut out,
    );
    unsafe { cpu.stream.launch(&kernel, 1, args) }.unwrap();
    #[rustfmt::skip]
    let expected = [
        200, (1 << 64) - 1, -3, 60_000, -(1 << 31), -300, 1, -6, i128::MIN, (1 << 32) - 1,
        -(1 << 63), 1 << 40, -7, 1 << 100, -9,
    ];
    assert_eq!(cpu.read(&out).await, expected);
}

#[tokio::test]
async fn structs_pass_by_value_and_in_buffers() {
    #[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
    #[repr(C)]
    struct Body {
        mass: f64,
        place: [f32; 3],
        id: u32,
    }
    let cpu = cpu().await;
    let source = "struct body { double mass; float place[3]; uint32_t id; };
        KS_KERNEL(k, KS_VALUE(uint8_t, id), KS_VALUE(struct body, b), KS_OUT(struct body, out)) {
            b.id += id;
            out[KS_GLOBAL_X] = b;
        }";
    let kernel = cpu.kernel(source).await;
    let body = Body { mass: 2.5, place: [1.0, 2.0, 3.0], id: 40 };
    let mut out = cpu.zeros::<Body>(2).await;
    let config = LaunchConfig::new(1).threads(2);
    unsafe { cpu.stream.launch(&kernel, config, (2u8, body, &mut out)) }.unwrap();
    assert_eq!(cpu.read(&out).await, [Body { id: 42, ..body }; 2]);
}

#[tokio::test]
async fn views_and_pinned_buffers_pass_as_pointers() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let x = cpu.buffer(&[1, 2, 3, 4]).await;
    let mut y = cpu.context.alloc_host::<i32>(4).await.unwrap();
    let args = (x.slice(2..).unwrap(), y.slice_mut(1..3).unwrap(), 2i32);
    unsafe { cpu.stream.launch(&kernel, 2, args) }.unwrap();
    assert_eq!(y.read().await.unwrap(), [0, 6, 8, 0]);
}

#[tokio::test]
async fn arguments_that_do_not_fit_are_refused_at_submission() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(SCALE).await;
    let (x, mut y) = (cpu.buffer(&[1i32]).await, cpu.zeros::<i32>(1).await);
    let short = cpu.zeros::<u8>(19).await;
    macro_rules! refused {
        ($args:expr) => {
            let launch = unsafe { cpu.stream.launch(&kernel, 1, $args) };
            assert_refused(launch, InvalidArgument, "scale");
        };
    }
    refused!(());
    refused!((&x, &mut y));
    refused!((&x, &mut y, 1i32, 1i32));
    refused!((&x, &mut y, 1i64));
    refused!((&x, &mut y, 1i16));
    refused!((&x, &mut y, &x));
    refused!((1i32, &mut y, 1i32));
    refused!((&x, &y, 1i32));
    refused!(&ArgList::new());
    refused!(PackedArgs::host(&[0u8; 19]));
    refused!(PackedArgs::device(&short));
    cpu.stream.synchronize().await.unwrap();
    assert_eq!(cpu.read(&y).await, [0]);
}
