//! A task crosses between two cores twice. Asking for its cache lines early, and all at once,
//! hides most of that.

const LINE: usize = 64;

/// Starts to bring `value` into this core's cache, for writing. It need not be valid.
#[inline]
pub(super) fn prefetch<T>(value: *const T) {
    for offset in (0..size_of::<T>()).step_by(LINE) {
        prefetch_line(value.cast::<u8>().wrapping_add(offset));
    }
}

#[inline]
fn prefetch_line(_at: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: it changes no memory, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _at, options(nostack, preserves_flags, readonly));
    }
}
