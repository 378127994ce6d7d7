//! The loaded library, and the way in which every call into it is made.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, OnceLock};

use bytemuck::Pod;

use super::error::check;
use super::ffi::{Functions, Status};
use super::lock;
use crate::driver::library::Library;
use crate::error::Result;

const LIBRARY_NAMES: &[&str] = if cfg!(windows) {
    &["OpenCL.dll"]
} else if cfg!(target_os = "macos") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else {
    &["libOpenCL.so.1", "libOpenCL.so"]
};

#[derive(Clone, Copy)]
pub(super) struct Api {
    pub functions: &'static Functions,
    /// The platform is not thread-safe, so the process makes one call at a time.
    pub takes_turns: bool,
}

impl Api {
    pub fn load() -> Result<Self> {
        static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
        let functions = match FUNCTIONS.get() {
            Some(functions) => functions,
            None => {
                let library = Library::open("KERNSTREAM_OPENCL_LIBRARY", LIBRARY_NAMES)?;
                let functions = Functions::load(&library)?;
                FUNCTIONS.get_or_init(|| functions)
            }
        };
        Ok(Self { functions, takes_turns: false })
    }

    #[inline]
    pub fn turn(self) -> Option<MutexGuard<'static, ()>> {
        static TURN: Mutex<()> = Mutex::new(());
        self.takes_turns.then(|| lock(&TURN))
    }
}

/// `call!(api, function(arguments))`, inside an `unsafe` block.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let api: $crate::driver::opencl::api::Api = $api;
        let _turn = api.turn();
        (api.functions.$function)($($argument),*)
    }};
}

/// `query!(api, get_x_info(object, name))`, inside an `unsafe` block, makes a [`Query`].
macro_rules! query {
    ($api:expr, $function:ident($($argument:expr),+)) => {
        $crate::driver::opencl::api::Query(
            move |size: usize, value: *mut std::ffi::c_void, size_out: *mut usize| {
                $crate::driver::opencl::api::call!(
                    $api,
                    $function($($argument,)+ size, value, size_out)
                )
            },
        )
    };
}

pub(super) use {call, query};

/// One of the `clGet*Info` calls, short of the place for its answer.
pub(super) struct Query<F>(pub F);

impl<F: Fn(usize, *mut c_void, *mut usize) -> Status> Query<F> {
    const NAME: &str = "a clGet*Info call";

    #[inline]
    pub fn value<T: Pod>(self) -> Result<T> {
        let mut value = T::zeroed();
        check(self.0(size_of::<T>(), (&raw mut value).cast(), null_mut()), Self::NAME)?;
        Ok(value)
    }

    pub fn list<T: Pod>(self) -> Result<Vec<T>> {
        let mut size = 0;
        check(self.0(0, null_mut(), &mut size), Self::NAME)?;
        let mut items = vec![T::zeroed(); size.div_ceil(size_of::<T>())];
        if size > 0 {
            check(self.0(size, items.as_mut_ptr().cast(), null_mut()), Self::NAME)?;
        }
        Ok(items)
    }

    pub fn text(self) -> Result<String> {
        let bytes = self.list::<u8>()?;
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).trim().to_owned())
    }
}
