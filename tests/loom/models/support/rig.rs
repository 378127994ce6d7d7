//! A runtime for a model, and short names for what every model does with it.

use kernstream_loom::{
    Completion, Context, Device, DeviceBuffer, ErrorKind, FailureMode, Result, Runtime,
    RuntimeBuilder, Stream, StreamConfig,
};

use super::block_on;

/// The primary context of a CPU device whose first worker is asleep.
pub struct Rig {
    pub context: Context,
    pub device: Device,
    pub runtime: Runtime,
}

impl Rig {
    pub fn new(workers: usize) -> Self {
        Self::with(Runtime::builder().cpu_workers(workers))
    }

    pub fn with(builder: RuntimeBuilder) -> Self {
        let runtime = builder.build().unwrap();
        let device = block_on(runtime.device("cpu")).unwrap();
        // loom shows a thread no stale value from before it yielded, so this context is not kept.
        drop(block_on(device.primary_context()));
        loom::thread::yield_now();
        Self { context: block_on(device.primary_context()).unwrap(), device, runtime }
    }

    pub fn stream(&self) -> Stream {
        self.context.stream().unwrap()
    }

    pub fn stream_in(&self, mode: FailureMode) -> Stream {
        self.context.stream_with(StreamConfig::new().failure_mode(mode)).unwrap()
    }

    pub fn buffer(&self, len: usize) -> DeviceBuffer<u8> {
        block_on(self.context.alloc(len)).unwrap()
    }
}

/// Kernels of one block, with no arguments.
pub trait Submit {
    fn try_run(&self, body: impl Fn() + Send + Sync + 'static) -> Result<Completion>;

    fn run(&self, body: impl Fn() + Send + Sync + 'static) -> Completion {
        self.try_run(body).unwrap()
    }

    fn fail(&self) -> Completion;
}

impl Submit for Stream {
    fn try_run(&self, body: impl Fn() + Send + Sync + 'static) -> Result<Completion> {
        self.launch_fn(1, (), move |_, ()| body())
    }

    fn fail(&self) -> Completion {
        self.launch_fn(1, (), |block, ()| block.fail("as the model asked")).unwrap()
    }
}

pub fn kind<T>(result: Result<T>) -> Result<(), ErrorKind> {
    result.map(drop).map_err(|error| error.kind())
}

pub fn outcome<T>(future: impl Future<Output = Result<T>>) -> Result<(), ErrorKind> {
    kind(block_on(future))
}
