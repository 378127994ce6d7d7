//! OpenCL's own calls on a stream's queue.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use crate::support::on_each_device;

type Handle = *mut c_void;
type FillBuffer = unsafe extern "C" fn(
    Handle,
    Handle,
    *const c_void,
    usize,
    usize,
    usize,
    u32,
    *const Handle,
    *mut Handle,
) -> i32;

#[tokio::test]
async fn foreign_commands_run_in_stream_order() {
    on_each_device(async |rig| {
        // SAFETY: the runtime has loaded this library for good, and that is the function's type.
        let fill: FillBuffer = unsafe {
            *libloading::Library::new("libOpenCL.so.1")
                .unwrap()
                .get(b"clEnqueueFillBuffer")
                .unwrap()
        };
        let mut buffer = rig.buffer(&[1u32; 6]).await;
        let sevens = move |native: &kernstream::Native| {
            let (queue, view) = (native.handles().stream, native.buffer(0).unwrap());
            let (memory, seven) = (view.handle as Handle, std::ptr::from_ref(&7u32).cast());
            // SAFETY: the range is that of the task's own argument.
            let status = unsafe {
                fill(queue, memory, seven, 4, view.offset, view.len, 0, null(), null_mut())
            };
            assert_eq!((status, view.address), (0, None));
            Ok(())
        };
        // SAFETY: the closure enqueues on the given queue, within its argument.
        let done = unsafe { rig.stream.launch_native((buffer.slice_mut(1..4).unwrap(),), sevens) };
        done.unwrap().await.unwrap();
        // Another queue sees the result only if the task waited for the foreign command.
        let other = rig.context.stream().unwrap();
        assert_eq!(other.download(&buffer).unwrap().await.unwrap(), [1, 7, 7, 7, 1, 1]);
    })
    .await;
}
