//! Borrowed parts of buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use super::{Claim, Mode};
use crate::error::{Noted, Result};

/// Part of a buffer, for tasks to read.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) bytes: Claim<'a>,
    marker: PhantomData<fn() -> T>,
}

/// Part of a buffer, for tasks to write.
pub struct ViewMut<'a, T> {
    pub(super) bytes: Claim<'a>,
    marker: PhantomData<fn() -> T>,
}

/// A view that [`launch_fn`](crate::Stream::launch_fn) deals out to blocks, to read.
#[derive(Clone, Copy, Debug)]
pub struct Chunks<'a, T: Pod> {
    pub(crate) view: View<'a, T>,
    pub(crate) len: usize,
}

/// A view that [`launch_fn`](crate::Stream::launch_fn) deals out to blocks, to write.
#[derive(Debug)]
pub struct ChunksMut<'a, T: Pod> {
    pub(crate) view: ViewMut<'a, T>,
    pub(crate) len: usize,
}

impl<'a, T: Pod> View<'a, T> {
    #[inline]
    pub(super) fn new(bytes: Claim<'a>) -> Self {
        Self { bytes: bytes.with_mode(Mode::Read), marker: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len / size_of::<T>()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.len == 0
    }

    /// See [`Buffer::address`](super::Buffer::address).
    pub fn address(&self) -> Option<u64> {
        self.bytes.region().address()
    }

    /// Part of it.
    ///
    /// # Errors
    /// `InvalidArgument` if the range is reversed or out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.bytes.slice::<T>(range).map(Self::new).noted()
    }

    /// Block i reads the ith `len` elements.
    #[inline]
    pub fn chunks(&self, len: usize) -> Chunks<'a, T> {
        Chunks { view: *self, len }
    }

    /// The same bytes as elements of `U`.
    ///
    /// # Errors
    /// `InvalidArgument` unless the bytes are a whole number of aligned `U`s.
    pub fn cast<U: Pod>(self) -> Result<View<'a, U>> {
        self.bytes.check_cast::<U>().map(|()| View::new(self.bytes)).noted()
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    #[inline]
    pub(super) fn new(bytes: Claim<'a>) -> Self {
        Self { bytes, marker: PhantomData }
    }

    /// All of it, to read.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.bytes)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view().len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.view().is_empty()
    }

    /// See [`Buffer::address`](super::Buffer::address).
    pub fn address(&self) -> Option<u64> {
        self.view().address()
    }

    /// All of it, for a shorter time, so that it can be passed by value and used again.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.bytes)
    }

    /// See [`Buffer::out`](super::Buffer::out).
    pub fn out(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.bytes.with_mode(Mode::Write))
    }

    /// Part of it, to read.
    ///
    /// # Errors
    /// As for [`View::slice`].
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// Part of it, to write.
    ///
    /// # Errors
    /// As for [`View::slice`].
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        ViewMut::new(self.bytes).into_slice(range)
    }

    /// As [`slice_mut`](Self::slice_mut), keeping the whole lifetime.
    ///
    /// # Errors
    /// As for [`View::slice`].
    pub fn into_slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.bytes.slice::<T>(range).map(Self::new).noted()
    }

    /// Two disjoint views, before and from `mid`.
    ///
    /// # Errors
    /// `InvalidArgument` if `mid` is past the end.
    pub fn split_at(self, mid: usize) -> Result<(Self, Self)> {
        let bytes = self.bytes.contested();
        Ok((Self::new(bytes).into_slice(..mid)?, Self::new(bytes).into_slice(mid..)?))
    }

    /// Disjoint views of these lengths, one after another from the start.
    ///
    /// # Errors
    /// `InvalidArgument` if they add up to more than there is.
    pub fn split_lengths<const N: usize>(self, lengths: [usize; N]) -> Result<[Self; N]> {
        let total = lengths.into_iter().fold(0, usize::saturating_add);
        let mut next = self.into_slice(..total)?.bytes.contested();
        Ok(lengths.map(|len| {
            let part = Claim { len: len * size_of::<T>(), ..next };
            next.offset += part.len;
            Self::new(part)
        }))
    }

    /// Block i reads the ith `len` elements.
    pub fn chunks(&self, len: usize) -> Chunks<'_, T> {
        self.view().chunks(len)
    }

    /// Block i writes the ith `len` elements.
    #[inline]
    pub fn chunks_mut(&mut self, len: usize) -> ChunksMut<'_, T> {
        ChunksMut::new(self.bytes, len)
    }

    /// The same bytes as elements of `U`.
    ///
    /// # Errors
    /// As for [`View::cast`].
    pub fn cast<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        self.bytes.check_cast::<U>().map(|()| ViewMut::new(self.bytes)).noted()
    }
}

impl<'a, T: Pod> ChunksMut<'a, T> {
    #[inline]
    pub(super) fn new(bytes: Claim<'a>, len: usize) -> Self {
        Self { view: ViewMut::new(bytes), len }
    }

    /// See [`Buffer::out`](super::Buffer::out).
    pub fn out(self) -> Self {
        Self::new(self.view.bytes.with_mode(Mode::Write), self.len)
    }
}

impl<T: Pod> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View([{}; {}])", std::any::type_name::<T>(), self.len())
    }
}

impl<T: Pod> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut([{}; {}])", std::any::type_name::<T>(), self.len())
    }
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} bytes", self.mode, self.len)
    }
}
