//! Texts that wait for a batch.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};

/// Where a text's embedding goes. A request that has ended has closed it.
pub type Reply = oneshot::Sender<kernstream::Result<Vec<f32>>>;
pub type Answer = oneshot::Receiver<kernstream::Result<Vec<f32>>>;

/// Bounded in tokens, which measure both memory and waiting time.
pub struct Queue {
    limit: usize,
    waiting: Mutex<Waiting>,
    arrival: Notify,
}

#[derive(Default)]
struct Waiting {
    jobs: VecDeque<(Vec<u32>, Reply)>,
    tokens: usize,
}

#[derive(Default)]
pub struct Batch {
    pub texts: Vec<Vec<u32>>,
    pub replies: Vec<Reply>,
    pub tokens: usize,
}

impl Queue {
    pub fn new(limit: usize) -> Self {
        Self { limit, waiting: Mutex::default(), arrival: Notify::new() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn tokens(&self) -> usize {
        self.lock().tokens
    }

    /// Takes all the texts, or none if there is no room.
    pub fn push(&self, texts: Vec<Vec<u32>>) -> Option<Vec<Answer>> {
        let tokens: usize = texts.iter().map(Vec::len).sum();
        let mut waiting = self.lock();
        if waiting.tokens + tokens > self.limit {
            waiting.jobs.retain(|(_, reply)| !reply.is_closed());
            waiting.tokens = waiting.jobs.iter().map(|(ids, _)| ids.len()).sum();
        }
        if waiting.tokens + tokens > self.limit {
            return None;
        }
        waiting.tokens += tokens;
        let (replies, answers): (Vec<_>, _) = texts.iter().map(|_| oneshot::channel()).unzip();
        waiting.jobs.extend(texts.into_iter().zip(replies));
        drop(waiting);
        self.arrival.notify_waiters();
        Some(answers)
    }

    /// The oldest texts that someone still wants: up to `tokens`, and at least one. It never
    /// waits for more. Batches grow by themselves, while the device is busy.
    ///
    /// Dropping the future takes nothing.
    pub async fn take(&self, tokens: usize) -> Batch {
        loop {
            let arrival = self.arrival.notified();
            let batch = self.lock().take(tokens);
            if batch.tokens > 0 {
                return batch;
            }
            arrival.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiting {
    fn take(&mut self, tokens: usize) -> Batch {
        let mut batch = Batch::default();
        while let Some((ids, reply)) = self.jobs.pop_front() {
            if batch.tokens > 0 && batch.tokens + ids.len() > tokens {
                self.jobs.push_front((ids, reply));
                break;
            }
            self.tokens -= ids.len();
            if !reply.is_closed() {
                batch.tokens += ids.len();
                batch.texts.push(ids);
                batch.replies.push(reply);
            }
        }
        batch
    }
}
