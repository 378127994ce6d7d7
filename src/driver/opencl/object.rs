//! Counted references to OpenCL's objects.

use std::marker::PhantomData;

use super::api::{Api, call};
use super::error::check;
use super::ffi::{CL_SUCCESS, Functions, Handle, Status};
use crate::error::Result;

pub(super) trait Class {
    fn release(functions: &Functions) -> unsafe extern "C" fn(Handle) -> Status;
}

macro_rules! classes {
    ($($object:ident = $class:ident, $release:ident;)*) => {$(
        pub(super) enum $class {}

        impl Class for $class {
            fn release(functions: &Functions) -> unsafe extern "C" fn(Handle) -> Status {
                functions.$release
            }
        }

        pub(super) type $object = Object<$class>;
    )*};
}

classes! {
    ContextObject = ContextClass, release_context;
    QueueObject = QueueClass, release_command_queue;
    BufferObject = BufferClass, release_mem_object;
    ProgramObject = ProgramClass, release_program;
    KernelObject = KernelClass, release_kernel;
    EventObject = EventClass, release_event;
}

/// One reference, released on drop. OpenCL keeps the object for commands that still use it.
pub(super) struct Object<C: Class> {
    api: Api,
    handle: Handle,
    class: PhantomData<C>,
}

// SAFETY: OpenCL's calls are thread-safe (`Api::takes_turns` sees to it where they are not),
// except for setting a kernel's arguments, which `ClKernel` guards.
unsafe impl<C: Class> Send for Object<C> {}
// SAFETY: as above.
unsafe impl<C: Class> Sync for Object<C> {}

impl<C: Class> Object<C> {
    /// # Safety
    /// Unless it stores an error, `create` returns a new reference to an object of this class.
    #[inline]
    pub unsafe fn create(
        api: Api,
        function: &str,
        create: impl FnOnce(*mut Status) -> Handle,
    ) -> Result<Self> {
        let mut status = CL_SUCCESS;
        let handle = create(&mut status);
        check(status, function)?;
        Ok(Self { api, handle, class: PhantomData })
    }

    #[inline]
    pub fn api(&self) -> Api {
        self.api
    }

    #[inline]
    pub fn handle(&self) -> Handle {
        self.handle
    }
}

impl EventObject {
    /// # Safety
    /// Unless it returns an error, `enqueue` stores a new reference to an event.
    #[inline]
    pub unsafe fn of(
        api: Api,
        function: &str,
        enqueue: impl FnOnce(*mut Handle) -> Status,
    ) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        check(enqueue(&mut handle), function)?;
        Ok(Self { api, handle, class: PhantomData })
    }

    pub fn retain(&self) -> Result<Self> {
        // SAFETY: the event is alive.
        check(unsafe { call!(self.api, retain_event(self.handle)) }, "clRetainEvent")?;
        Ok(Self { ..*self })
    }
}

impl<C: Class> Drop for Object<C> {
    #[inline]
    fn drop(&mut self) {
        let _turn = self.api.turn();
        // SAFETY: we own this reference. There is nobody to tell of a failure.
        unsafe { C::release(self.api.functions)(self.handle) };
    }
}
