//! Keeps the device fed with batches, and brings it back when it is lost.

mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use kernstream::{Device, Error, Result, Stream, StreamConfig};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::encoder::{Encoder, KernelChoice};
use crate::model::Model;
use queue::{Batch, Queue};

const TRIM_AFTER: Duration = Duration::from_secs(10);
const RECOVERY_ATTEMPTS: u32 = 10;
const RECOVERY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Settings {
    /// Which kernels run the layers
    #[arg(long, value_enum, default_value = "auto")]
    pub kernels: KernelChoice,
    /// How many batches run at once, each on its own stream
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=64))]
    pub streams: u16,
    /// The most tokens in a batch of several texts
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..))]
    pub batch_tokens: u16,
    /// The most tokens that may wait; past it, requests get 429
    #[arg(long, default_value_t = 32_768, value_parser = clap::value_parser!(u32).range(1..))]
    pub queue_tokens: u32,
}

pub struct Service {
    pub device: Device,
    pub model: Arc<Model>,
    pub queue: Queue,
    pub counts: Counts,
    settings: Settings,
    ready: AtomicBool,
}

#[derive(Default)]
pub struct Counts {
    pub batches: AtomicU64,
    pub tokens: AtomicU64,
    pub failed_batches: AtomicU64,
    pub abandoned_batches: AtomicU64,
    pub recoveries: AtomicU64,
}

/// What a loss of the device takes with it.
pub struct Session {
    encoder: Arc<Encoder>,
    streams: Vec<Stream>,
}

impl Service {
    pub fn new(device: Device, model: Arc<Model>, settings: Settings) -> Arc<Self> {
        let (queue, counts) = (Queue::new(settings.queue_tokens as usize), Counts::default());
        Arc::new(Self { device, model, queue, counts, settings, ready: AtomicBool::new(false) })
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Relaxed) && self.device.health().is_healthy()
    }

    /// Loads the model onto the device and runs it once, since some drivers compile only then.
    pub async fn open(&self) -> Result<Session> {
        let context = self.device.primary_context().await?;
        let streams = (0..self.settings.streams)
            .map(|index| context.stream_with(StreamConfig::new().name(format!("batches {index}"))))
            .collect::<Result<Vec<_>>>()?;
        let encoder =
            Encoder::load(context, Arc::clone(&self.model), self.settings.kernels).await?;
        encoder.submit(&streams[0], &[vec![0]], self.settings.batch_tokens.into()).await?.await?;
        self.ready.store(true, Relaxed);
        Ok(Session { encoder: Arc::new(encoder), streams })
    }

    /// Serves the queue until it is dropped. It ends only if the device cannot be recovered.
    pub async fn run(self: Arc<Self>, mut session: Session) -> anyhow::Result<()> {
        loop {
            let mut feeders = JoinSet::new();
            for stream in session.streams {
                feeders.spawn(Arc::clone(&self).feed(Arc::clone(&session.encoder), stream));
            }
            drop(session.encoder);
            while let Some(loss) = feeders.join_next().await {
                self.ready.store(false, Relaxed);
                let loss = loss?;
                tracing::debug!("a stream has stopped: {loss}");
            }
            session = self.recover().await?;
            self.counts.recoveries.fetch_add(1, Relaxed);
            tracing::info!("the device has recovered");
        }
    }

    /// Requests stay in the queue meanwhile.
    async fn recover(&self) -> anyhow::Result<Session> {
        let mut attempt = 1;
        loop {
            match async { self.device.reset_primary().await.map(|()| self.open())?.await }.await {
                Ok(session) => return Ok(session),
                Err(error) if attempt < RECOVERY_ATTEMPTS => tracing::warn!("recovering: {error}"),
                Err(error) => anyhow::bail!("the device cannot be recovered: {error}"),
            }
            sleep(RECOVERY_PAUSE * attempt).await;
            attempt += 1;
        }
    }

    /// Runs batches on one stream until the device is lost.
    async fn feed(self: Arc<Self>, encoder: Arc<Encoder>, stream: Stream) -> Error {
        let mut lost = self.device.lost();
        loop {
            tokio::select! {
                biased;
                loss = &mut lost => return loss,
                batch = self.next_batch(&encoder) => self.answer(batch, &encoder, &stream).await,
            }
        }
    }

    async fn next_batch(&self, encoder: &Encoder) -> Batch {
        let take = || self.queue.take(self.settings.batch_tokens.into());
        if let Ok(batch) = timeout(TRIM_AFTER, take()).await {
            return batch;
        }
        encoder.context().trim();
        take().await
    }

    async fn answer(&self, mut batch: Batch, encoder: &Encoder, stream: &Stream) {
        self.counts.batches.fetch_add(1, Relaxed);
        self.counts.tokens.fetch_add(batch.tokens as u64, Relaxed);
        let capacity = self.settings.batch_tokens.into();
        let computed = async { encoder.submit(stream, &batch.texts, capacity).await?.await };
        let abandoned = async {
            for reply in &mut batch.replies {
                reply.closed().await;
            }
        };
        let outcome = tokio::select! {
            result = computed => Some(result),
            () = abandoned => None,
        };
        // A send fails only if its request has ended.
        match outcome {
            Some(Ok(embeddings)) => {
                let replies = batch.replies.into_iter().zip(embeddings.chunks(encoder.width()));
                return replies.for_each(|(reply, row)| drop(reply.send(Ok(row.to_vec()))));
            }
            Some(Err(error)) => {
                self.counts.failed_batches.fetch_add(1, Relaxed);
                batch.replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
            }
            None => drop(self.counts.abandoned_batches.fetch_add(1, Relaxed)),
        }
        // What is left of the batch is cancelled, and has let go of its memory before the next
        // one asks for some. Any failure is reported already.
        stream.abort();
        let _ = stream.synchronize().await;
    }
}
