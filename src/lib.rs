//! An async runtime for accelerators: submit copies and kernels to streams, and await them.

#[cfg(all(kernstream_loom, not(feature = "loom")))]
compile_error!("`--cfg kernstream_loom` needs the `loom` feature of kernstream");

#[cfg(feature = "baseline")]
pub mod baseline;
pub mod classic;
mod device;
mod driver;
mod error;
mod event;
mod kernel;
#[cfg(doctest)]
mod manual;
mod memory;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "profile")]
pub mod profile;
mod stream;
#[cfg(not(kernstream_loom))]
mod sync;
// The models of the protocols themselves need to name them.
#[cfg(kernstream_loom)]
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod sync;
mod telemetry;
pub mod testing;

pub use device::{
    Context, Counters, Device, DriverStatus, Health, PrimaryState, Runtime, RuntimeBuilder, Stall,
};
pub use driver::{
    Block, ContextFlags, DeviceInfo, DeviceKind, NativeHandles, Param, ParamKind, Priority,
};
pub use error::{BoxError, Error, ErrorKind, Result, TaskInfo, TaskKind, last_error};
pub use event::{Event, Join, Signal};
pub use kernel::{
    ArgIndex, ArgList, BlockArgs, FnArg, FnArgs, Kernel, KernelArg, KernelArgs, LaunchConfig,
    Module, Native, NativeBuffer, PackedArgs,
};
pub use memory::{
    Buffer, Chunks, ChunksMut, DeviceBuffer, HostBuffer, MemoryUsage, OnDevice, OnHost, Source,
    Target, View, ViewMut,
};
pub use stream::{Completion, FailureMode, Failures, Stream, StreamConfig};
