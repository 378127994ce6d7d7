//! A device from one recovery to its next loss. A context belongs to one life, so that its late
//! report of an old loss cannot end a new one.

use std::sync::{Arc, Weak};

use super::{Domain, trace};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Scope;
use crate::sync::{Mutex, Timeline};

#[derive(Default)]
pub(crate) struct Life {
    state: Mutex<State>,
    /// Reaches 1 once the loss or the shutdown has reached every context.
    over: Timeline,
}

#[derive(Default)]
struct State {
    loss: Option<Error>,
    domains: Vec<Weak<Domain>>,
}

impl Life {
    /// Fails if the device is lost.
    pub(super) fn enrol(&self, domain: &Arc<Domain>) -> Result<()> {
        let mut state = self.state.lock();
        state.domains.retain(|domain| domain.strong_count() > 0);
        state.domains.push(Arc::downgrade(domain));
        state.loss.clone().map_or(Ok(()), Err)
    }

    pub fn domains(&self) -> Vec<Arc<Domain>> {
        self.state.lock().domains.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn loss(&self) -> Option<Error> {
        self.state.lock().loss.clone()
    }

    /// Ends every context. The first loss stands, and every caller returns only once all
    /// contexts know of it.
    pub fn lose(&self, error: &Error) {
        let mut state = self.state.lock();
        let first = state.loss.is_none();
        let loss = state.loss.get_or_insert_with(|| error.clone()).clone();
        drop(state);
        let domains = self.domains();
        domains.iter().for_each(|domain| domain.lose(&loss));
        if first {
            trace::device_lost(domains.first().map(|domain| &*domain.station.selector), &loss);
        }
        self.over.advance(1);
    }

    /// Passes on a driver's result, and loses the device if that is what it says.
    pub fn heed<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if error.kind() == ErrorKind::DeviceLost {
                self.lose(error);
            }
        })
    }

    pub fn shut_down(&self) {
        self.domains().iter().for_each(|domain| domain.shut_down());
        self.over.advance(1);
    }

    /// Why it ended.
    pub async fn end(&self) -> Error {
        self.over.reach(1).await;
        self.loss().unwrap_or_else(Scope::shut_down)
    }
}
