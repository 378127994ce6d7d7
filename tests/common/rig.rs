//! A context and a stream, with short ways to build kernels and to move data.

use std::fmt::Debug;

use bytemuck::Pod;
use kernstream::{Context, DeviceBuffer, Error, ErrorKind, Kernel, Module, Stream};

pub struct Rig {
    pub context: Context,
    pub stream: Stream,
}

impl Rig {
    pub fn new(context: Context) -> Self {
        Self { stream: context.stream().unwrap(), context }
    }

    pub async fn compile(&self, source: &str) -> Result<Module, Error> {
        // SAFETY: the tests' modules have no initialisers that run.
        unsafe { self.context.compile(source) }.await
    }

    pub async fn load(&self, path: &std::path::Path) -> Result<Module, Error> {
        // SAFETY: as above.
        unsafe { self.context.load_module(path) }.await
    }

    pub async fn load_bytes(&self, image: &[u8]) -> Result<Module, Error> {
        // SAFETY: as above.
        unsafe { self.context.load_module_bytes(image) }.await
    }

    /// The one kernel of `source`.
    pub async fn kernel(&self, source: &str) -> Kernel {
        let module = self.compile(source).await.unwrap();
        module.kernel(&module.kernel_names().unwrap()[0]).await.unwrap()
    }

    pub async fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> DeviceBuffer<T> {
        self.context.alloc(len).await.unwrap()
    }

    pub async fn buffer<T: Pod + Send + Sync>(&self, data: &[T]) -> DeviceBuffer<T> {
        let mut buffer = self.zeros(data.len()).await;
        self.stream.upload(data.to_vec(), &mut buffer).unwrap();
        buffer
    }

    pub async fn read<T: Pod + Send + Sync>(&self, buffer: &DeviceBuffer<T>) -> Vec<T> {
        self.stream.download(buffer).unwrap().await.unwrap()
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "no {words:?} in: {error}");
    error
}
