//! How the errors of asynchronous calls arrive, step for step as in Ascend's guide to error codes.
//!
//! `cargo run --example classic_async_errors`

use kernstream::{Block, classic};

/// Fails on the device if its chunk holds a negative number.
fn square_roots(block: &Block<'_>, chunk: &mut [f32]) {
    for x in chunk {
        if *x < 0.0 {
            return block.fail(format_args!("{x} has no square root"));
        }
        *x = x.sqrt();
    }
}

/// Ends well, having reported two mistakes.
pub fn main() -> kernstream::Result<()> {
    classic::init("cpu")?;

    classic::set_device(0)?; // aclrtSetDevice
    let stream = classic::create_stream()?; // aclrtCreateStream
    classic::set_stream_failure_mode(&stream, classic::STOP_ON_FAILURE)?; // aclrtSetStreamFailureMode

    let mut host = classic::malloc_host::<f32>(64)?;
    let mut device = classic::malloc::<f32>(64)?;
    classic::write_host(&mut host)?[42] = -1.0;

    // aclrtMemcpyAsync. `Ok` means that the copy is queued, and no more.
    classic::memcpy_async(&mut device, &host, &stream)?;

    // <<<>>> returns nothing. The host refuses the first launch, whose 4 blocks cannot take 8
    // chunks. It accepts the second, which will fail on the device.
    classic::launch_fn(4, &stream, device.chunks_mut(8), square_roots);
    classic::launch_fn(8, &stream, device.chunks_mut(8), square_roots);

    // aclrtPeekAtLastError leaves this thread's error where it is; aclrtGetLastError takes it.
    println!("peek: {:?}", classic::peek_at_last_error().map(|error| error.kind()));
    println!("get: {:?}", classic::get_last_error().map(|error| error.kind()));
    println!("peek again: {:?}", classic::peek_at_last_error().map(|error| error.kind()));

    // aclrtMemcpyAsync. If the kernel has failed by now, the stopped stream refuses the copy.
    if let Err(error) = classic::memcpy_async(&mut host, &device, &stream) {
        println!("copy back: {}", error.kind());
    }

    // aclrtSynchronizeDevice: this is where the device's error comes out.
    if classic::synchronize_device().is_err() {
        let message = classic::get_recent_error_message(); // aclGetRecentErrMsg
        println!("Error: {}", message.unwrap_or_default());
    }

    classic::destroy_stream(stream); // aclrtDestroyStream
    classic::reset_device(0)?; // aclrtResetDevice

    classic::finalize()
}
