//! Loads and runs a kernel in the nine steps of Ascend's guide to running an operator, on
//! whichever device `auto` picks. On the CPU device it needs a C compiler.
//!
//! `cargo run --example classic_kernel`

use kernstream::{LaunchConfig, classic};

const LEN: usize = 8 * 64;

const SOURCE: &str = "
KS_KERNEL(add, KS_IN(float, x), KS_IN(float, y), KS_OUT(float, z)) {
    z[KS_GLOBAL_X] = x[KS_GLOBAL_X] + y[KS_GLOBAL_X];
}";

/// Adds two vectors, and counts the sums that are right.
pub fn main() -> kernstream::Result<()> {
    // 1. aclInit
    classic::init("auto")?;

    // 2. aclrtSetDevice, aclrtCreateStream
    classic::set_device(0)?;
    let stream = classic::create_stream()?;

    // An Ascend kernel is built beforehand, and comes from `classic::binary_load_from_file`.
    let context = classic::context()?;
    // SAFETY: the source is the one above, and has no initialiser.
    let binary = classic::block_on(unsafe { context.compile(SOURCE) })?;
    let add = classic::binary_get_function(&binary, "add")?;

    // 3. aclrtMallocHost, and the input
    let mut x_host = classic::malloc_host::<f32>(LEN)?;
    let mut y_host = classic::malloc_host::<f32>(LEN)?;
    let mut z_host = classic::malloc_host::<f32>(LEN)?;
    classic::write_host(&mut x_host)?.iter_mut().zip(0u16..).for_each(|(x, i)| *x = i.into());
    classic::write_host(&mut y_host)?.fill(0.5);

    // 4. aclrtMalloc, aclrtMemcpy
    let mut x = classic::malloc::<f32>(LEN)?;
    let mut y = classic::malloc::<f32>(LEN)?;
    let mut z = classic::malloc::<f32>(LEN)?;
    classic::memcpy(&mut x, &x_host)?;
    classic::memcpy(&mut y, &y_host)?;

    // 5. add<<<8, nullptr, stream>>>(x, y, z)
    // SAFETY: there is one thread for each element, and only `z` is written.
    unsafe { classic::launch(&add, LaunchConfig::new(8).threads(64), &stream, (&x, &y, z.out())) };
    classic::get_last_error().map_or(Ok(()), Err)?;

    // 6. The result goes back to the host
    classic::memcpy_async(&mut z_host, &z, &stream)?;

    // 7. aclrtSynchronizeStream
    classic::synchronize_stream(&stream)?;
    let sums = classic::read_host(&z_host)?.iter().zip(0u16..);
    let right = sums.filter(|&(&sum, i)| sum == f32::from(i) + 0.5).count();
    println!("{right} of {LEN} sums are right");

    // 8. aclrtDestroyStream, aclrtResetDevice
    classic::destroy_stream(stream);
    classic::reset_device(0)?;

    // 9. aclFinalize
    classic::finalize()
}
