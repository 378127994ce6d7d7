//! A vendor library in stream order: `y = relu(W x)`, with CLBlast's matrix-vector product and
//! then a kernel of our own.
//!
//! ```sh
//! sudo apt install libclblast1 pocl-opencl-icd
//! cargo run --example clblast -- opencl:0
//! ```

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use kernstream::{BoxError, LaunchConfig, Native, Runtime};

const ROWS: usize = 192;
const COLUMNS: usize = 100;

const RELU: &str = "KS_KERNEL(relu, KS_OUT(float, y)) {
    y[KS_GLOBAL_X] = fmaxf(y[KS_GLOBAL_X], 0.0f);
}";

type Handle = *mut c_void;

const ROW_MAJOR: c_int = 101;
const NOT_TRANSPOSED: c_int = 111;

/// `CLBlastSgemv` of `clblast_c.h`. Offsets and strides count elements.
#[rustfmt::skip]
type Sgemv = unsafe extern "C" fn(
    layout: c_int, transpose: c_int, rows: usize, columns: usize,
    alpha: f32, a: Handle, a_offset: usize, a_stride: usize,
    x: Handle, x_offset: usize, x_stride: usize,
    beta: f32, y: Handle, y_offset: usize, y_stride: usize,
    queue: *mut Handle, event: *mut Handle,
) -> c_int;

fn load_sgemv() -> Result<Sgemv, BoxError> {
    // SAFETY: CLBlast's initialisers are trusted, as if it were linked.
    let library = unsafe { libloading::Library::new("libclblast.so.1") }?;
    // SAFETY: that is the function's type, and the leak keeps it loaded.
    Ok(*unsafe { Box::leak(Box::new(library)).get(b"CLBlastSgemv") }?)
}

/// Enqueues `y = W x` for the task's three arguments.
fn multiply(sgemv: Sgemv, native: &Native) -> Result<(), BoxError> {
    let argument = |index| {
        let buffer = native.buffer(index).ok_or("too few buffers")?;
        Ok::<_, BoxError>((buffer.handle as Handle, buffer.offset / size_of::<f32>()))
    };
    let ((w, w_at), (x, x_at), (y, y_at)) = (argument(0)?, argument(1)?, argument(2)?);
    let mut queue = native.handles().stream;
    // SAFETY: the arguments have ROWS * COLUMNS, COLUMNS and ROWS elements.
    #[rustfmt::skip]
    let status = unsafe {
        sgemv(
            ROW_MAJOR, NOT_TRANSPOSED, ROWS, COLUMNS,
            1.0, w, w_at, COLUMNS,
            x, x_at, 1,
            0.0, y, y_at, 1,
            &mut queue, null_mut(),
        )
    };
    if status == 0 { Ok(()) } else { Err(format!("CLBlastSgemv returned {status}").into()) }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let selector = std::env::args().nth(1).unwrap_or_else(|| "opencl:0".into());
    let sgemv = load_sgemv()?;
    let runtime = Runtime::new();
    let context = runtime.open(&selector).await?;
    let device = context.device().info().clone();
    if device.driver != "opencl" {
        return Err(format!("CLBlast needs an OpenCL device, not {selector}").into());
    }
    let stream = context.stream()?;
    // SAFETY: OpenCL C has no initialisers.
    let relu = unsafe { context.compile(RELU) }.await?.kernel("relu").await?;

    // Small whole numbers, so that the order of the sums does not show in the result.
    let weights: Vec<f32> = (0..ROWS * COLUMNS).map(|i| (i * 7 % 13) as f32 - 6.0).collect();
    let input: Vec<f32> = (0..COLUMNS).map(|i| (i % 5) as f32).collect();
    let dot = |row: &[f32]| row.iter().zip(&input).map(|(w, x)| w * x).sum::<f32>();
    let expected: Vec<f32> = weights.chunks(COLUMNS).map(|row| dot(row).max(0.0)).collect();

    // One allocation holds both inputs: a library sees a view as a handle and an offset.
    let mut inputs = context.alloc::<f32>(COLUMNS + ROWS * COLUMNS).await?;
    let mut y = context.alloc::<f32>(ROWS).await?;
    stream.upload([input, weights].concat(), &mut inputs)?;
    let args = (inputs.slice(COLUMNS..)?, inputs.slice(..COLUMNS)?, &mut y);
    // SAFETY: CLBlast enqueues on the given queue, reads the first two and writes the third.
    unsafe { stream.launch_native(args, move |native| multiply(sgemv, native)) }?;
    // SAFETY: one thread for each element.
    unsafe { stream.launch(&relu, LaunchConfig::new(ROWS as u32 / 64).threads(64), (&mut y,)) }?;
    let result = stream.download(&y)?.await?;
    runtime.shutdown().await?;

    if result != expected {
        return Err(format!("CLBlast gave {result:?}, and plain Rust {expected:?}").into());
    }
    println!("relu(W x), {ROWS} x {COLUMNS}, on {}: equal to plain Rust", device.name);
    Ok(())
}
