//! What OpenCL reveals of a kernel's parameters, before and after a save.

use bytemuck::{Pod, Zeroable};
use kernstream::ErrorKind::{InvalidArgument, Unsupported};
use kernstream::{Module, PackedArgs, ParamKind};

use crate::common::{Rig, assert_refused};
use crate::support::on_each_device;

const SOURCE: &str = "
typedef struct { float scale; int bias; int spare; } Affine;
KS_KERNEL(affine, KS_VALUE(Affine, f), KS_IN(float, x), KS_OUT(float, y), KS_VALUE(uint16_t, n)) {
    if (KS_GLOBAL_X < n) y[KS_GLOBAL_X] = f.scale * x[KS_GLOBAL_X] + f.bias;
}
__kernel void first(float3 v, __global float *x, __local float *unused, __global float *y) {
    y[0] = x[0] + v.z;
}
";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Affine {
    scale: f32,
    bias: i32,
    spare: i32,
}

async fn compiled_and_reloaded(rig: &Rig) -> [Module; 2] {
    let module = rig.compile(SOURCE).await.unwrap();
    [rig.load_bytes(&module.binary().await.unwrap()).await.unwrap(), module]
}

#[tokio::test]
async fn kinds_and_sizes_are_checked() {
    on_each_device(async |rig| {
        for module in compiled_and_reloaded(rig).await {
            let kernel = module.kernel("affine").await.unwrap();
            let params: Vec<_> =
                kernel.params().unwrap().iter().map(|p| (p.kind, p.size)).collect();
            let expected = [
                (ParamKind::Value, Some(12)),
                (ParamKind::Buffer, Some(8)),
                (ParamKind::BufferMut, Some(8)),
                (ParamKind::Value, Some(2)),
            ];
            assert_eq!(params, expected);

            let (x, mut y) = (rig.buffer(&[1f32, 2.0]).await, rig.buffer(&[0f32; 2]).await);
            let (f, stream) = (Affine { scale: 3.0, bias: 1, spare: 0 }, &rig.stream);
            // SAFETY: only the last launch is accepted, and it stays inside its buffers.
            unsafe {
                for wrong in [
                    stream.launch(&kernel, 2, (f, &x, &mut y)),
                    stream.launch(&kernel, 2, (1f32, &x, &mut y, 2u16)),
                    stream.launch(&kernel, 2, (f, 0u64, &mut y, 2u16)),
                    stream.launch(&kernel, 2, (f, &x, &y, 2u16)),
                    stream.launch(&kernel, 2, (f, &x, &mut y, 2u32)),
                ] {
                    assert_refused(wrong, InvalidArgument, "argument");
                }
                stream.launch(&kernel, 2, (f, &x, &mut y, 2u16)).unwrap();
            }
            assert_eq!(rig.read(&y).await, [4.0, 7.0]);
        }
    })
    .await;
}

#[tokio::test]
async fn native_source_need_not_say_const_to_take_a_shared_borrow() {
    on_each_device(async |rig| {
        for module in compiled_and_reloaded(rig).await {
            let kernel = module.kernel("first").await.unwrap();
            let (x, mut y) = (rig.buffer(&[1f32]).await, rig.buffer(&[0f32]).await);
            let config = kernstream::LaunchConfig::new(1).shared_memory(4);
            let float3 = [0f32, 0.0, 4.0, 0.0];
            // SAFETY: the kernel reads `x[0]` and writes `y[0]`.
            unsafe { rig.stream.launch(&kernel, config, (float3, &x, &mut y)) }.unwrap();
            assert_eq!(rig.read(&y).await, [5.0]);
        }
    })
    .await;
}

#[tokio::test]
async fn packed_arguments_are_unsupported() {
    on_each_device(async |rig| {
        let kernel = rig.kernel("__kernel void k(uint n) {}").await;
        // SAFETY: the kernel does nothing.
        let launch = unsafe { rig.stream.launch(&kernel, 1, PackedArgs::host(&7u32)) };
        assert_refused(launch.unwrap().await, Unsupported, "packed");
    })
    .await;
}
