//! Blur and edge detection over pictures, as concurrent tokio requests to one device.
//!
//! `cargo run --release --example pipeline -- --help` lists the options. filters.rs is the part
//! that uses the device.

mod filters;
mod options;
mod pictures;
mod reference;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kernstream::profile::{Capture, Profiler};
use kernstream::{BoxError, Runtime};
use tokio::task::spawn_blocking;
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use filters::Filters;
use options::{Options, USAGE};
use pictures::Input;

/// Bounds the memory that a long list of pictures takes.
const CONCURRENT_REQUESTS: usize = 8;

#[tokio::main]
async fn main() -> ExitCode {
    let options = match Options::parse(std::env::args_os().skip(1)) {
        Ok(options) => options,
        Err(problem) => {
            eprintln!("error: {problem}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    if options.help {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    match run(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), BoxError> {
    let profiler = Profiler::new();
    tracing_subscriber::registry().with(profiler.layer()).init();
    let runtime = Runtime::new();
    let context = runtime.open(&options.device).await?;
    let info = context.device().info().clone();
    println!("Device {}: {}", info.selector(), info.name);

    let start = Instant::now();
    let binary = filters::build(&context).await?;
    let size = binary.len();
    // SAFETY: the binary comes from `build`.
    let filters = unsafe { Filters::load(context, binary) }.await?;
    println!("Compiled kernels.c and loaded its {size}-byte binary in {:.0?}", start.elapsed());

    let mut inputs: Vec<_> = options.images.into_iter().map(Input::File).collect();
    if inputs.is_empty() {
        inputs.extend((1..=8).map(Input::Generated));
    }
    std::fs::create_dir_all(&options.out).map_err(about(&options.out))?;
    if let Some(path) = &options.trace {
        profiler.start(Capture::file(path)).await?;
    }
    let failed = serve(Arc::new(filters), &inputs, &options.out).await;
    if let Some(path) = &options.trace {
        let summary = profiler.finish().await?;
        println!("\n{summary}\n\nOpen {} in https://ui.perfetto.dev", path.display());
    }
    runtime.shutdown().await?;

    match failed {
        0 => Ok(()),
        _ => Err(format!("{failed} of {} pictures failed", inputs.len()).into()),
    }
}

/// Runs a request for each input, and returns how many failed.
async fn serve(filters: Arc<Filters>, inputs: &[Input], out: &Path) -> usize {
    let start = Instant::now();
    let requests = inputs.iter().zip(pictures::output_names(inputs)).map(|(input, name)| {
        let span = tracing::info_span!("request", picture = %input);
        let request = request(filters.clone(), input.clone(), out.to_owned(), name);
        let task = tokio::spawn(request.instrument(span));
        async move { (input, task.await) }
    });
    let mut answers = stream::iter(requests).buffered(CONCURRENT_REQUESTS);
    let (mut done, mut megapixels) = (0, 0.0);
    while let Some((input, answer)) = answers.next().await {
        match answer.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(Answer { size: (width, height), latency, edges }) => {
                let edges = edges.display();
                println!("  {input}: {width}x{height}, filtered in {latency:.1?} -> {edges}");
                done += 1;
                megapixels += f64::from(width) * f64::from(height) / 1e6;
            }
            Err(error) => eprintln!("  {input}: failed: {error}"),
        }
    }
    let elapsed = start.elapsed();
    println!(
        "{done} of {} pictures match plain Rust: {megapixels:.1} megapixels in {elapsed:.0?}, \
         {:.1} a second with reading, checking and writing",
        inputs.len(),
        megapixels / elapsed.as_secs_f64()
    );
    inputs.len() - done
}

struct Answer {
    size: (u32, u32),
    /// From the first allocation to the last download, with the wait behind other requests.
    latency: Duration,
    edges: PathBuf,
}

async fn request(
    filters: Arc<Filters>,
    input: Input,
    out: PathBuf,
    name: String,
) -> Result<Answer, BoxError> {
    let picture = spawn_blocking(move || input.read()).await??;
    let start = Instant::now();
    let filtered = filters.apply(&picture).await?;
    let latency = start.elapsed();

    spawn_blocking(move || {
        if filtered != reference::apply(&picture) {
            return Err("the device's result differs from plain Rust's".into());
        }
        let [blurred, edges] = ["blurred", "edges"].map(|s| out.join(format!("{name}.{s}.png")));
        filtered.blurred.save(&blurred).map_err(about(&blurred))?;
        filtered.edges.save(&edges).map_err(about(&edges))?;
        Ok(Answer { size: picture.dimensions(), latency, edges })
    })
    .await?
}

/// Puts the file's name before an error.
fn about<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
