//! One device: how often it is set, and what it has open meanwhile.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::block_on;
use super::blocking::{drain, is_drained};
use super::streams::continuing_stream;
use crate::error::Noted;
use crate::sync::Mutex;
use crate::{Completion, Context, Device, Error, ErrorKind, Result, Stream};

thread_local! {
    /// Weak, so that `finalize` unbinds every thread, and a thread's end releases nothing.
    static CURRENT: RefCell<Weak<Binding>> = const { RefCell::new(Weak::new()) };
}

pub(super) struct Binding {
    pub ordinal: u32,
    pub device: Device,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sets: usize,
    /// After a reset of the primary context, the next call opens it again.
    open: Option<Arc<Open>>,
}

pub(super) struct Open {
    pub context: Context,
    pub default_stream: Stream,
    /// Idle streams for synchronous copies, so that none waits behind another thread's.
    copiers: Mutex<Vec<Stream>>,
}

fn not_set() -> Error {
    let message = "this thread has no current device: call `classic::set_device` first";
    Error::new(ErrorKind::InvalidDevice, message)
}

impl Binding {
    pub fn new(ordinal: u32, device: Device) -> Arc<Self> {
        Arc::new(Self { ordinal, device, state: Mutex::default() })
    }

    /// This thread's.
    pub fn current() -> Result<Arc<Self>> {
        let current = CURRENT.try_with(|current| current.borrow().upgrade()).ok().flatten();
        current.filter(|binding| binding.state.lock().sets > 0).ok_or_else(not_set).noted()
    }

    pub fn set(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock();
        self.reopen(&mut state)?;
        state.sets += 1;
        let _ = CURRENT.try_with(|current| current.replace(Arc::downgrade(self)));
        Ok(())
    }

    /// Keeps what is open, unless the primary context is another by now.
    fn reopen(&self, state: &mut State) -> Result<Arc<Open>> {
        let context = block_on(self.device.primary_context())?;
        if let Some(open) = state.open.as_ref().filter(|open| open.context == context) {
            return Ok(Arc::clone(open));
        }
        let default_stream = continuing_stream(&context, Some("default"))?;
        let open = Open { context, default_stream, copiers: Mutex::default() };
        Ok(Arc::clone(state.open.insert(Arc::new(open))))
    }

    /// Takes back one `set`. The last waits for the context's work, and resets it.
    pub fn unset(&self) -> Result<()> {
        loop {
            let mut state = self.state.lock();
            let pending = state.open.as_ref().map(|open| open.context.clone());
            let pending =
                pending.filter(|context| state.sets == 1 && !is_drained(context.synchronize()));
            // Host functions may call this module, so nothing is locked while they are awaited.
            if let Some(context) = pending {
                drop(state);
                drain(context.synchronize());
                continue;
            }
            let unset = || Error::invalid_argument(format!("device {} is not set", self.ordinal));
            state.sets = state.sets.checked_sub(1).ok_or_else(unset).noted()?;
            return if state.sets == 0 { self.reset_locked(&mut state) } else { Ok(()) };
        }
    }

    pub fn reset(&self) -> Result<()> {
        self.reset_locked(&mut self.state.lock())
    }

    fn reset_locked(&self, state: &mut State) -> Result<()> {
        // Dropped second: a context that is already released would escape the reset.
        let _open = state.open.take();
        block_on(self.device.reset_primary())
    }
}

impl Open {
    /// That of this thread's device.
    pub fn current() -> Result<Arc<Self>> {
        let binding = Binding::current()?;
        let mut state = binding.state.lock();
        match &state.open {
            Some(open) => Ok(Arc::clone(open)),
            None if state.sets > 0 => binding.reopen(&mut state),
            None => Err(not_set()).noted(),
        }
    }

    /// A stream for one synchronous copy, to be given to [`finish_copy`](Self::finish_copy).
    pub fn copier(&self) -> Result<Stream> {
        let idle = self.copiers.lock().pop();
        let config = || crate::StreamConfig::new().name("memcpy");
        idle.map_or_else(|| self.context.stream_with(config()), Ok)
    }

    /// The copy's result, which no join will report again.
    pub fn finish_copy<T>(&self, copier: Stream, copy: Result<Completion<T>>) -> Result<T> {
        let result = copy.and_then(|copy| block_on(copy).inspect_err(|_| copier.resume()));
        self.copiers.lock().push(copier);
        result
    }
}
