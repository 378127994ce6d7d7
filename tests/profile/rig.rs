//! One subscriber for the whole process, as a service has, so the tests take turns.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use kernstream::profile::{Capture, Profiler, Summary};
use kernstream::{BoxError, Context, Runtime, Stream, StreamConfig};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Registry, fmt, reload};

use crate::trace::Trace;

pub type Outcome<T = ()> = Result<T, BoxError>;

const HANG: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Buffer {
    pub fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Installed {
    profiler: Profiler,
    log: Buffer,
    filter: reload::Handle<EnvFilter, Registry>,
}

static INSTALLED: LazyLock<Installed> = LazyLock::new(|| {
    let (profiler, log) = (Profiler::new(), Buffer::default());
    let (own_filter, filter) = reload::Layer::new(EnvFilter::new("off"));
    let writer = log.clone();
    let logger = fmt::layer().with_ansi(false).without_time().with_writer(move || writer.clone());
    tracing_subscriber::registry()
        .with(logger.with_filter(own_filter))
        .with(profiler.layer())
        .init();
    Installed { profiler, log, filter }
});

pub struct Rig {
    pub profiler: Profiler,
    pub runtime: Runtime,
    /// On the CPU device.
    pub context: Context,
    output: Buffer,
}

/// Runs `test` alone, with the profiler stopped and the log off.
pub fn run(test: impl AsyncFnOnce(&Rig) -> Outcome) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let executor =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build();
    let body = async {
        let runtime = Runtime::builder().cpu_workers(2).build()?;
        let context = runtime.open("cpu").await?;
        let profiler = INSTALLED.profiler.clone();
        let rig = Rig { profiler, runtime, context, output: Buffer::default() };
        // The test before may have failed halfway.
        drop(rig.profiler.finish());
        rig.log_at("off");
        rig.log();
        test(&rig).await?;
        Outcome::Ok(rig.runtime.shutdown().await?)
    };
    let guarded = async { tokio::time::timeout(HANG, body).await };
    executor.unwrap().block_on(guarded).expect("the test hung").unwrap();
}

impl Rig {
    pub fn stream(&self, name: &str) -> Stream {
        self.context.stream_with(StreamConfig::new().name(name.to_owned())).unwrap()
    }

    /// As `RUST_LOG` would.
    pub fn log_at(&self, directives: &str) {
        INSTALLED.filter.reload(EnvFilter::new(directives)).unwrap();
    }

    /// What `fmt` has written since the last call.
    pub fn log(&self) -> String {
        INSTALLED.log.take()
    }

    pub fn capture(&self) -> Capture {
        Capture::writer(self.output.clone())
    }

    pub async fn start(&self) -> Outcome {
        Ok(self.profiler.start(self.capture()).await?)
    }

    pub async fn finish(&self) -> Outcome<(Trace, Summary)> {
        let summary = self.profiler.finish().await?;
        Ok((Trace::parse(&self.output.take()), summary))
    }
}

/// Runs `count` kernels that do nothing.
pub async fn idle_kernels(stream: &Stream, count: usize) -> Outcome {
    for _ in 0..count {
        stream.launch_fn(1, (), |_, ()| {})?;
    }
    Ok(stream.synchronize().await?)
}
