//! A stream's temporary buffers. The stream is in order, so each launch reuses those of the last.

use std::sync::{Arc, Weak};

use super::context::Shared;
use super::memory::create_buffer;
use super::object::BufferObject;
use crate::error::Result;

/// An idle stream keeps temporaries up to this size. Larger ones go with their last fence.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Slot {
    buffer: Weak<BufferObject>,
    size: usize,
    held: Option<Arc<BufferObject>>,
}

#[derive(Default)]
pub(super) struct Scratch {
    slots: Vec<Slot>,
}

impl Scratch {
    /// The launch's `nth` temporary, of at least `len` bytes.
    pub fn get(&mut self, shared: &Shared, nth: usize, len: usize) -> Result<&BufferObject> {
        if self.slots.len() <= nth {
            self.slots.resize_with(nth + 1, Slot::default);
        }
        let slot = &mut self.slots[nth];
        let buffer = match slot.buffer.upgrade() {
            Some(buffer) if slot.size >= len => buffer,
            _ => {
                let size = if len <= KEPT_BYTES { len.next_power_of_two() } else { len };
                let buffer = Arc::new(create_buffer(&shared.context, size)?);
                (slot.buffer, slot.size) = (Arc::downgrade(&buffer), size);
                buffer
            }
        };
        Ok(slot.held.insert(buffer))
    }

    /// The large temporaries used since the last call, for a fence to hold.
    #[inline]
    pub fn hand_over(&mut self) -> Vec<Arc<BufferObject>> {
        let large = self.slots.iter_mut().filter(|slot| slot.size > KEPT_BYTES);
        large.filter_map(|slot| slot.held.take()).collect()
    }
}
