//! Threads that run jobs by priority, start when needed, and sleep when there is nothing to do.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::atomic::AtomicUsize;
use super::atomic::Ordering::Relaxed;
use super::prefetch::prefetch_bytes;
use super::shim::{self, JoinHandle, MutexGuard};
use super::{Condvar, LOOM, Mutex, Padded, Timeline, Worker};

/// How long a spare thread of an unbounded pool waits for work before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const LANES: usize = 3;
/// In `Shared::signal`, above one bit for each lane that has jobs.
const LINGERING: usize = 1 << LANES;

/// A priority: 0, 1 or 2. Higher lanes go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(pub u8);

pub trait Job: Send + Sync {
    /// Returns itself to go to the back of its lane.
    fn run(self: Arc<Self>, worker: &Worker<'_>) -> Option<Arc<dyn Job>>;

    /// It will run soon. This is called under the pool's lock.
    fn prefetch(&self) {}
}

/// Dropping it lets the threads end, once they have run every job.
pub struct Pool(pub(super) Arc<Shared>);

pub(super) struct Shared {
    name: &'static str,
    pub max_threads: usize,
    /// Lane bits change only under `state`'s lock; `LINGERING` is taken and returned without it.
    signal: Padded<AtomicUsize>,
    state: Mutex<State>,
    sleep: Condvar,
    exits: Timeline,
}

#[derive(Default)]
struct State {
    lanes: [VecDeque<Arc<dyn Job>>; LANES],
    threads: usize,
    sleeping: usize,
    /// A thread has been notified or spawned, and has yet to look at the lanes.
    rousing: bool,
    closed: bool,
    exited: u64,
    handles: Vec<JoinHandle<()>>,
}

impl Pool {
    /// For jobs that block: there is always another thread.
    pub const UNBOUNDED: usize = usize::MAX;

    pub fn new(name: &'static str, max_threads: usize) -> Self {
        let (signal, state, sleep, exits) = Default::default();
        Self(Arc::new(Shared { name, max_threads, signal, state, sleep, exits }))
    }

    /// Makes sure that there is a thread, so that no job can be stranded for want of one.
    pub fn start(&self) -> io::Result<()> {
        let mut state = self.0.state.lock();
        if state.threads == 0 { self.0.spawn(&mut state) } else { Ok(()) }
    }

    #[inline]
    pub fn submit(&self, job: Arc<dyn Job>, lane: Lane) {
        self.0.submit(job, lane);
    }

    /// From now on a thread ends when it finds no job. A later job still gets a thread.
    fn close(&self) {
        self.0.state.lock().closed = true;
        self.0.sleep.notify_all();
    }

    /// Closes the pool, and waits until its jobs have run and its threads have ended.
    pub async fn join(&self) {
        let reap = |handles: Vec<JoinHandle<()>>| handles.into_iter().for_each(|h| drop(h.join()));
        let mut handles = self.drained().await;
        // A thread ends by dropping its thread-locals, and a user's may block. So one that has
        // run no user's job waits for the others, and the caller only for the kernel to reap it.
        if !LOOM && !handles.is_empty() {
            let reaper = Self::new(self.0.name, 1);
            let _ = reaper.call(move || reap(handles)).await;
            handles = reaper.drained().await;
        }
        reap(handles);
    }

    /// Closes the pool, and gives its threads once each has left its loop.
    async fn drained(&self) -> Vec<JoinHandle<()>> {
        self.close();
        let handles = self.0.exits.until(|_| {
            let mut state = self.0.state.lock();
            match state.threads {
                0 => Ok(std::mem::take(&mut state.handles)),
                _ => Err(state.exited + 1),
            }
        });
        handles.await
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    pub fn submit(self: &Arc<Self>, job: Arc<dyn Job>, lane: Lane) {
        let mut state = self.state.lock();
        if !self.enqueue(&mut state, job, lane) {
            self.rouse(state);
        }
    }

    /// Says whether a worker is lingering, and so will see the job without being woken.
    fn enqueue(&self, state: &mut State, job: Arc<dyn Job>, lane: Lane) -> bool {
        state.lanes[usize::from(lane.0)].push_back(job);
        self.signal.fetch_or(1 << lane.0, Relaxed) & LINGERING != 0
    }

    /// Takes the first job of the highest lane from `lowest` up, and finds a thread for the rest.
    /// Gives the lock back if there is no such job.
    fn dequeue<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
        lowest: u8,
    ) -> Result<(Arc<dyn Job>, Lane), MutexGuard<'a, State>> {
        for lane in (lowest..LANES as u8).rev() {
            let jobs = &mut state.lanes[usize::from(lane)];
            let Some(job) = jobs.pop_front() else { continue };
            if jobs.is_empty() {
                self.signal.fetch_and(!(1 << lane), Relaxed);
            } else if let Some(later) = jobs.get(2) {
                prefetch_bytes(Arc::as_ptr(later).cast(), size_of_val(&**later));
                jobs[0].prefetch();
            }
            self.rouse(state);
            return Ok((job, Lane(lane)));
        }
        Err(state)
    }

    /// Gets one more thread to look at the lanes, unless they are empty or one is on its way.
    /// That thread does the same in turn.
    fn rouse(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if state.rousing || state.lanes.iter().all(VecDeque::is_empty) {
            return;
        }
        if state.sleeping > 0 {
            state.rousing = true;
            drop(state);
            self.sleep.notify_one();
        } else if state.threads < self.max_threads {
            // If the system refuses, the threads that there are will get to the job.
            let _ = self.spawn(&mut state);
        }
    }

    #[cold]
    fn spawn(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let shared = Arc::clone(self);
        let handle = shim::spawn(self.name, move || shared.work())?;
        state.handles.retain(|handle| !shim::is_finished(handle));
        state.handles.push(handle);
        state.threads += 1;
        state.rousing = true;
        Ok(())
    }

    fn work(self: &Arc<Self>) {
        let worker = Worker::new(self);
        let mut state = self.state.lock();
        state.rousing = false;
        let mut expired = false;
        loop {
            state = match self.dequeue(state, 0) {
                Ok((job, lane)) => {
                    expired = false;
                    self.run(job, lane, &worker)
                }
                Err(state) if state.closed || (expired && state.threads > 1) => {
                    return self.exit(state);
                }
                Err(mut state) => {
                    state.sleeping += 1;
                    if self.max_threads == Pool::UNBOUNDED && state.threads > 1 {
                        (state, expired) = self.sleep.wait_for(state, KEEP_ALIVE);
                    } else {
                        state = self.sleep.wait(state);
                    }
                    state.sleeping -= 1;
                    state.rousing = false;
                    state
                }
            };
        }
    }

    fn run(&self, job: Arc<dyn Job>, lane: Lane, worker: &Worker<'_>) -> MutexGuard<'_, State> {
        worker.begin(&job, lane);
        let again = job.run(worker);
        let mut state = self.state.lock();
        if let Some(job) = again {
            self.enqueue(&mut state, job, lane);
        }
        state
    }

    fn exit(&self, mut state: MutexGuard<'_, State>) {
        state.threads -= 1;
        state.exited += 1;
        let exited = state.exited;
        drop(state);
        self.exits.advance(exited);
    }

    /// Runs jobs from lane `lowest` up, inside another job, until there is none.
    pub fn run_nested(self: &Arc<Self>, lowest: u8) {
        let worker = Worker::nested(self);
        let mut state = self.state.lock();
        loop {
            match self.dequeue(state, lowest) {
                Ok((job, lane)) => state = self.run(job, lane, &worker),
                Err(_) => return,
            }
        }
    }

    /// Whether a job waits in lane `lowest` or above.
    #[inline]
    pub fn has_jobs(&self, lowest: u8) -> bool {
        (self.signal.load(Relaxed) & !LINGERING) >> lowest != 0
    }

    /// Becomes the one lingering worker, if there is none and no job waits.
    #[inline]
    pub fn begin_lingering(&self) -> bool {
        self.signal.compare_exchange(0, LINGERING, Relaxed, Relaxed).is_ok()
    }

    /// Jobs that came meanwhile woke nobody. A worker that is `staying` with its own job hands
    /// them on; any other is about to take them.
    #[inline]
    pub fn end_lingering(self: &Arc<Self>, staying: bool) {
        if self.signal.fetch_and(!LINGERING, Relaxed) != LINGERING && staying {
            self.rouse(self.state.lock());
        }
    }
}
