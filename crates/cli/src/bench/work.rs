//! One sample of each figure.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use kernstream::{Context, DeviceBuffer, Kernel, Result};
use kernstream_conformance::KERNELS;

use super::figure::quantile;
use super::path::{Buffers, Path, Transfer};

/// The least time that one sample takes.
const SAMPLE: Duration = Duration::from_millis(100);

/// Enough for a 99th percentile that is not the maximum.
const MIN_ROUND_TRIPS: usize = 200;

/// Launches between two waits: more than a stream's depth, so that backpressure is included.
const BATCH: u32 = 4096;

/// Repeats `step` for the length of a sample, and gives its rate per second.
async fn rate(mut step: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let (started, mut steps) = (Instant::now(), 0.0);
    while steps == 0.0 || started.elapsed() < SAMPLE {
        step().await?;
        steps += 1.0;
    }
    Ok(steps / started.elapsed().as_secs_f64())
}

pub struct Kernels {
    noop: Kernel,
    churn: Kernel,
    state: DeviceBuffer<u32>,
}

impl Kernels {
    pub async fn new(context: &Context, image: Option<Vec<u8>>) -> Result<Self> {
        let module = match image {
            // SAFETY: whoever names a module on the command line vouches for it.
            Some(image) => unsafe { context.load_module_bytes(image) }.await?,
            // SAFETY: the suite's source has no initialisers.
            None => unsafe { context.compile(KERNELS) }.await?,
        };
        let (noop, churn) = (module.kernel("noop").await?, module.kernel("churn").await?);
        Ok(Self { noop, churn, state: context.alloc(1).await? })
    }

    /// The median and the 99th percentile, in microseconds.
    pub async fn round_trips(&self, path: &mut Path) -> Result<[f64; 2]> {
        let (started, mut micros) = (Instant::now(), Vec::new());
        while micros.len() < MIN_ROUND_TRIPS || started.elapsed() < SAMPLE {
            let launched = Instant::now();
            path.noops(&self.noop, 1).await?;
            micros.push(launched.elapsed().as_secs_f64() * 1e6);
        }
        Ok([0.5, 0.99].map(|share| quantile(&micros, share).unwrap_or(f64::NAN)))
    }

    /// In thousands a second.
    pub async fn launch_rate(&self, path: &mut Path) -> Result<f64> {
        Ok(rate(async || path.noops(&self.noop, BATCH).await).await? * f64::from(BATCH) / 1e3)
    }

    /// How many rounds keep `churn` running for a sample, and for less than two.
    pub async fn rounds_of_a_long_kernel(&mut self, path: &mut Path) -> Result<u32> {
        // A first launch may build the kernel.
        path.churn(&self.churn, &mut self.state, 1).await?;
        for rounds in (10..32).map(|power| 1 << power) {
            let started = Instant::now();
            path.churn(&self.churn, &mut self.state, rounds).await?;
            if started.elapsed() >= SAMPLE {
                return Ok(rounds);
            }
        }
        Ok(u32::MAX)
    }

    /// The whole process's CPU time during one long kernel, in percent of the wall time.
    pub async fn cpu_while_waiting(&mut self, path: &mut Path, rounds: u32) -> Result<f64> {
        let (wall, cpu) = (Instant::now(), ProcessTime::now());
        path.churn(&self.churn, &mut self.state, rounds).await?;
        Ok(100.0 * cpu.elapsed().div_duration_f64(wall.elapsed()))
    }
}

/// In gigabytes a second.
pub async fn bandwidth(path: &mut Path, transfer: Transfer, buffers: &mut Buffers) -> Result<f64> {
    let bytes = buffers.device.len() as f64;
    Ok(rate(async || path.transfer(transfer, buffers).await).await? * bytes / 1e9)
}
