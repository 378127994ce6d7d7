use std::ops::Deref;
use std::sync::Arc;

/// An `Arc` whose count orders memory, because its value is reused once it is unique.
///
/// Elsewhere the standard `Arc` serves under loom too: it has `Weak` and unsized coercion, and
/// counts that decide nothing would only multiply the interleavings.
#[derive(Debug)]
pub struct Counted<T: ?Sized> {
    /// Shows the count to loom. It is dropped first, so `value` is unique whenever it is.
    #[cfg(kernstream_loom)]
    witness: loom::sync::Arc<()>,
    value: Arc<T>,
}

impl<T> Counted<T> {
    pub fn new(value: T) -> Self {
        Self {
            #[cfg(kernstream_loom)]
            witness: loom::sync::Arc::new(()),
            value: Arc::new(value),
        }
    }
}

impl<T: ?Sized> Counted<T> {
    /// The value, if this is the only handle.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        #[cfg(kernstream_loom)]
        loom::sync::Arc::get_mut(&mut self.witness)?;
        Arc::get_mut(&mut self.value)
    }

    /// How many handles exist. It orders nothing.
    #[inline]
    pub fn handles(&self) -> usize {
        #[cfg(kernstream_loom)]
        return loom::sync::Arc::strong_count(&self.witness);
        #[cfg(not(kernstream_loom))]
        Arc::strong_count(&self.value)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.handles() > 1
    }

    #[inline]
    pub fn as_ptr(&self) -> *const T {
        Arc::as_ptr(&self.value)
    }

    /// The same handle as a trait object: `handle.unsize(|arc| arc as _)`.
    pub fn unsize<U: ?Sized>(self, coerce: fn(Arc<T>) -> Arc<U>) -> Counted<U> {
        Counted {
            #[cfg(kernstream_loom)]
            witness: self.witness,
            value: coerce(self.value),
        }
    }
}

impl<T: ?Sized> Clone for Counted<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            #[cfg(kernstream_loom)]
            witness: self.witness.clone(),
            value: Arc::clone(&self.value),
        }
    }
}

impl<T: ?Sized> Deref for Counted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}
