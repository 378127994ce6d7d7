//! Bounds-checked reading of module images.

use std::collections::BTreeMap;
use std::fmt::Display;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, elf};

use crate::driver::Param;
use crate::error::{Error, ErrorKind, Result};

/// An image's kernels by name, each with its parameters if they could be read.
pub(crate) type Kernels = BTreeMap<String, Option<Vec<Param>>>;

pub(crate) fn invalid(reason: impl Display) -> Error {
    Error::new(ErrorKind::InvalidModule, reason.to_string())
}

pub(crate) fn bytes_at(image: &[u8], offset: usize, len: usize) -> Option<&[u8]> {
    image.get(offset..)?.get(..len)
}

/// The little-endian number of `size` bytes, at most 8, at `offset`.
pub(crate) fn number_at(image: &[u8], offset: usize, size: usize) -> Option<usize> {
    Some(bytes_at(image, offset, size)?.iter().rfold(0, |high, &low| high << 8 | usize::from(low)))
}

/// An ELF file whose tables, sections and segments all lie inside it.
pub(crate) struct Elf<'a> {
    pub sections: SectionTable<'a, FileHeader64<LE>>,
}

impl<'a> Elf<'a> {
    pub fn is_one(image: &[u8]) -> bool {
        image.starts_with(&elf::ELFMAG)
    }

    /// `machine` is the ELF number of the processor called `target`. `holds_bytes` says which
    /// types of section take room in the file.
    pub fn parse(
        image: &'a [u8],
        machine: u16,
        target: &str,
        holds_bytes: impl Fn(u32) -> bool,
    ) -> Result<Self> {
        let damaged = |reason: &dyn Display| {
            invalid(format!("the ELF file is cut short or damaged: {reason}"))
        };
        let header = FileHeader64::<LE>::parse(image).map_err(|reason| damaged(&reason))?;
        if !header.is_little_endian() || header.e_machine(LE) != machine {
            let found = header.e_machine(LE);
            return Err(invalid(format!("the ELF file is for machine {found}, not for {target}")));
        }
        let sections = header.sections(LE, image).map_err(|reason| damaged(&reason))?;
        let segments = header.program_headers(LE, image).map_err(|reason| damaged(&reason))?;
        // HIP takes the file's size from the furthest offset, even that of an empty section.
        let section_ranges = sections.iter().map(|section| {
            let kind = section.sh_type(LE);
            let stored = kind != elf::SHT_NOBITS && holds_bytes(kind);
            (section.sh_offset(LE), if stored { section.sh_size(LE) } else { 0 })
        });
        let mut ranges =
            section_ranges.chain(segments.iter().map(|segment| segment.file_range(LE)));
        if sections.is_empty() {
            return Err(damaged(&"it has no sections"));
        }
        if ranges.any(|(offset, len)| offset.saturating_add(len) > image.len() as u64) {
            return Err(damaged(&"a section or segment runs past its end"));
        }
        Ok(Self { sections })
    }
}
