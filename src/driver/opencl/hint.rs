//! Event callbacks, as a hint that a fence is worth a query.
//!
//! A callback may come late or never, so it can own nothing. It gets a slot that is never freed
//! and that passes from stream to stream; at worst it wakes the slot's next owner for nothing.

use std::ffi::c_void;
use std::sync::Mutex;
use std::task::Waker;

use super::api::call;
use super::ffi::{self, Handle, Status};
use super::lock;
use super::object::EventObject;

type Slot = Mutex<Option<Waker>>;

static FREE_SLOTS: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());

pub(super) struct Hint(&'static Slot);

impl Hint {
    pub fn new() -> Self {
        Self(lock(&FREE_SLOTS).pop().unwrap_or_else(|| Box::leak(Box::default())))
    }

    pub fn wake_after(&self, event: &EventObject, waker: &Waker) {
        lock(self.0).get_or_insert_with(|| waker.clone()).clone_from(waker);
        let slot = std::ptr::from_ref(self.0).cast_mut().cast();
        let (api, handle) = (event.api(), event.handle());
        // SAFETY: the event is alive, and `wake` gets a slot. A refusal only costs the hint.
        unsafe { call!(api, set_event_callback(handle, ffi::CL_COMPLETE, Some(wake), slot)) };
    }
}

impl Drop for Hint {
    fn drop(&mut self) {
        *lock(self.0) = None;
        lock(&FREE_SLOTS).push(self.0);
    }
}

/// # Safety
/// `slot` is a `&'static Slot`.
unsafe extern "C" fn wake(_event: Handle, _status: Status, slot: *mut c_void) {
    // SAFETY: the caller's promise.
    let waker = lock(unsafe { &*slot.cast::<Slot>() }).clone();
    if let Some(waker) = waker {
        waker.wake();
    }
}
