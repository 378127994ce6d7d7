//! The two ways to reach a device, behind the same few calls.

use std::sync::Arc;

use kernstream::baseline::DirectStream;
use kernstream::{Context, DeviceBuffer, HostBuffer, Kernel, Result, Stream};

pub enum Path {
    /// Submits and awaits, as a service would.
    Kernstream(Stream),
    /// Calls the vendor's library, and blocks in its own synchronise.
    Direct(DirectStream),
}

#[derive(Clone, Copy)]
pub enum Transfer {
    PinnedUpload,
    PinnedDownload,
    PageableUpload,
    PageableDownload,
}

pub struct Buffers {
    pub device: DeviceBuffer<u8>,
    pinned: HostBuffer<u8>,
    pageable: Arc<[u8]>,
}

impl Buffers {
    pub async fn new(context: &Context, bytes: usize) -> Result<Self> {
        let (device, mut pinned) = (context.alloc(bytes).await?, context.alloc_host(bytes).await?);
        // Pages that were never written may all be one page of zeros, which reads too fast.
        pinned.write().await?.fill(1);
        let pageable = pinned.read().await?.into();
        Ok(Self { device, pinned, pageable })
    }
}

// Every call here ends with the device idle, so the two paths never use a buffer at once.
impl Path {
    /// Launches `noop`, the suite's kernel with no parameters, `count` times and waits for all.
    pub async fn noops(&mut self, noop: &Kernel, count: u32) -> Result<()> {
        match self {
            Self::Kernstream(stream) => {
                for _ in 1..count {
                    stream.ready().await?;
                    // SAFETY: the kernel takes nothing and does nothing.
                    unsafe { stream.launch(noop, 1, ()) }?;
                }
                // SAFETY: as above.
                unsafe { stream.launch(noop, 1, ()) }?.await?;
                // The last launch says nothing of the others.
                if count > 1 { stream.synchronize().await } else { Ok(()) }
            }
            Self::Direct(direct) => {
                for _ in 0..count {
                    // SAFETY: as above.
                    unsafe { direct.launch(noop, 1, ()) }?;
                }
                direct.synchronize()
            }
        }
    }

    /// Runs the suite's `churn` kernel on the one word of `state`.
    pub async fn churn(
        &mut self,
        churn: &Kernel,
        state: &mut DeviceBuffer<u32>,
        rounds: u32,
    ) -> Result<()> {
        match self {
            // SAFETY: these are the kernel's parameters, and it touches one word.
            Self::Kernstream(stream) => unsafe { stream.launch(churn, 1, (state, rounds)) }?.await,
            Self::Direct(direct) => {
                // SAFETY: as above, and `state` stays borrowed until the stream is idle.
                unsafe { direct.launch(churn, 1, (state, rounds)) }?;
                direct.synchronize()
            }
        }
    }

    pub async fn transfer(&mut self, transfer: Transfer, buffers: &mut Buffers) -> Result<()> {
        let Buffers { device, pinned, pageable } = buffers;
        match self {
            Self::Kernstream(stream) => match transfer {
                Transfer::PinnedUpload => stream.copy(&*pinned, device)?.await,
                Transfer::PinnedDownload => stream.copy(&*device, pinned)?.await,
                Transfer::PageableUpload => stream.upload(pageable.clone(), device)?.await,
                Transfer::PageableDownload => stream.download(&*device)?.await.map(drop),
            },
            Self::Direct(direct) => {
                // `Stream::download` makes a new vector each time, so this side does too.
                let mut fresh;
                // SAFETY: both ends stay borrowed, and untouched, until the stream is idle.
                let enqueued = unsafe {
                    match transfer {
                        Transfer::PinnedUpload => direct.copy(&*pinned, device),
                        Transfer::PinnedDownload => direct.copy(&*device, pinned),
                        Transfer::PageableUpload => direct.upload(pageable, device),
                        Transfer::PageableDownload => {
                            fresh = vec![0; device.len()];
                            direct.download(&*device, &mut fresh)
                        }
                    }
                };
                enqueued.and(direct.synchronize())
            }
        }
    }
}
