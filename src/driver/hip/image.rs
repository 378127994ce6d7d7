//! Tells code objects and bundles of them apart, and checks that each is whole.

use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

use super::metadata;
use crate::driver::gpu::{Elf, Kernels, bytes_at, invalid, number_at};
use crate::error::Result;

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const METADATA_NOTE: (&[u8], u32) = (b"AMDGPU", 32);

pub(super) fn inspect(image: &[u8]) -> Result<Option<Kernels>> {
    let damaged = || invalid("the bundle is cut short or damaged");
    if Elf::is_one(image) {
        code_object(image)
    } else if image.starts_with(BUNDLE_MAGIC) {
        let entries = bundle_entries(image).ok_or_else(damaged)?;
        let mut each = entries.into_iter().map(|entry| match Elf::is_one(entry) {
            true => code_object(entry),
            // SPIR-V, which HIP finishes itself.
            false => Ok(None),
        });
        // HIP picks one entry, so only what they all say is known.
        let first = each.next().ok_or_else(|| invalid("the bundle holds no code for a GPU"))??;
        each.try_fold(first, |agreed, next| Ok(next?.filter(|next| agreed.as_ref() == Some(next))))
    } else if image.starts_with(COMPRESSED_MAGIC) {
        // The version says how wide the sizes are. The first states none, and cannot be checked.
        let (width, header) = match number_at(image, 4, 2) {
            Some(2) => (4, 24),
            Some(3) => (8, 32),
            _ => return Err(invalid("only compressed bundles of version 2 or 3 can be checked")),
        };
        let size = number_at(image, 8, width);
        size.filter(|size| (header..=image.len()).contains(size)).ok_or_else(damaged)?;
        Ok(None)
    } else {
        Err(invalid("this is not an AMD code object or a bundle (for source, use `compile`)"))
    }
}

/// The entries for devices. A count is followed by each entry's offset, size and name.
fn bundle_entries(image: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut entries, mut at) = (Vec::new(), BUNDLE_MAGIC.len() + 8);
    for _ in 0..number_at(image, BUNDLE_MAGIC.len(), 8)? {
        let entry = bytes_at(image, number_at(image, at, 8)?, number_at(image, at + 8, 8)?)?;
        let name = bytes_at(image, at + 24, number_at(image, at + 16, 8)?)?;
        at += 24 + name.len();
        if !name.starts_with(b"host-") {
            entries.push(entry);
        }
    }
    Some(entries)
}

fn code_object(image: &[u8]) -> Result<Option<Kernels>> {
    let object = Elf::parse(image, elf::EM_AMDGPU, "an AMD GPU", |_| true)?;
    let mut kernels: Option<Kernels> = None;
    for mut notes in object.sections.iter().filter_map(|section| section.notes(LE, image).ok()?) {
        // Linking leaves one note for each object file.
        while let Ok(Some(note)) = notes.next() {
            if (note.name(), note.n_type(LE)) == METADATA_NOTE {
                let Some(more) = metadata::kernels(note.desc()) else { return Ok(None) };
                kernels.get_or_insert_default().extend(more);
            }
        }
    }
    Ok(kernels)
}
