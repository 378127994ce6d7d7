//! How tests steer and read the simulation: named numbers, all 0 at first.
//!
//! | Setting | Effect |
//! |---|---|
//! | `init_status` | what `aclInit` returns |
//! | `no_devices` | the device count is 0 |
//! | `streams_taken` | streams that other processes hold |
//! | `gate` | while 0, a kernel that returned -1 holds its stream |
//! | `lose_host_functions`, `lose_exceptions` | those callbacks are never made |
//! | `timeouts_wedge` | a kernel's timeout wedges the device |
//! | `exit_millis` | how long the library's exit handler takes |
//! | `loss_is_injected` | a healthy device's stream may be destroyed with work in it |
//!
//! A call's name counts the calls. Other readings: `live_objects`, `held`, `queue_full`,
//! `aborted_streams`, `deepest_queue`, `last_priority`, `last_stream_flags`, `last_ubuf`.

use std::ffi::{CStr, c_char};

use crate::world::{CHANGED, FOREIGN, lock};

/// # Safety
/// `name` is a C string.
unsafe fn text<'a>(name: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(name) }.to_str().unwrap()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn simSet(name: *const c_char, value: i64) {
    // SAFETY: tests pass a C string.
    lock().set(unsafe { text(name) }, value);
    CHANGED.notify_all();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn simGet(name: *const c_char) -> i64 {
    let w = lock();
    // SAFETY: tests pass a C string.
    match unsafe { text(name) } {
        "live_objects" => {
            let made = w.streams.len() + w.events.len() + w.binaries.len() + w.blocks.len();
            (made + w.contexts.len()) as i64
        }
        name => w.number(name),
    }
}

/// Blocks until the number is at least `value`.
#[unsafe(no_mangle)]
unsafe extern "C" fn simAwait(name: *const c_char, value: i64) {
    // SAFETY: tests pass a C string.
    let name = unsafe { text(name) };
    drop(CHANGED.wait_while(lock(), |w| w.number(name) < value));
}

/// Lets the calling thread make blocking calls, as another library's would.
#[unsafe(no_mangle)]
extern "C" fn simForeignThread() {
    FOREIGN.set(true);
}
