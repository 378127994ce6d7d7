//! Tells cubins, fatbins and PTX apart, and checks that each is whole.

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, elf};

use super::{param, ptx};
use crate::driver::Param;
use crate::driver::gpu::{Elf, Kernels, bytes_at, invalid, number_at};
use crate::error::Result;

const EM_CUDA: u16 = 190;
const FATBIN_MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
/// The bit of a symbol's `st_other` that marks a kernel.
const ENTRY_POINT: u8 = 0x10;

pub(super) fn inspect(image: &[u8]) -> Result<Option<Kernels>> {
    if Elf::is_one(image) {
        // Some of NVIDIA's own types of section describe device memory, and are not stored.
        let cubin = Elf::parse(image, EM_CUDA, "an NVIDIA GPU", |kind| kind <= elf::SHT_LOPROC)?;
        Ok(cubin_kernels(image, &cubin))
    } else if image.starts_with(&FATBIN_MAGIC) {
        // Its entries may be compressed, and differ by device, so it reveals nothing.
        whole_fatbin(image).ok_or_else(|| invalid("the fatbin is cut short or damaged"))?;
        Ok(None)
    } else {
        ptx::kernels(image).map(Some)
    }
}

/// The file and each of its entries start with the sizes of their header and of their contents.
fn whole_fatbin(image: &[u8]) -> Option<()> {
    const SIZES: usize = 16;
    let header = number_at(image, 6, 2).filter(|&header| header >= SIZES)?;
    let mut entries = bytes_at(image, header, number_at(image, 8, 8)?)?;
    loop {
        let header = number_at(entries, 4, 4).filter(|&header| header >= SIZES)?;
        entries = entries.get(header.checked_add(number_at(entries, 8, 8)?)?..)?;
        if entries.is_empty() {
            return Some(());
        }
    }
}

fn cubin_kernels(image: &[u8], cubin: &Elf<'_>) -> Option<Kernels> {
    let symbols = cubin.sections.symbols(LE, image, elf::SHT_SYMTAB).ok()?;
    let kernels = symbols
        .iter()
        .filter(|symbol| symbol.st_type() == elf::STT_FUNC && symbol.st_other() & ENTRY_POINT != 0);
    kernels
        .map(|symbol| {
            let name = str::from_utf8(symbols.symbol_name(LE, symbol).ok()?).ok()?;
            let info = cubin.sections.section_by_name(LE, format!(".nv.info.{name}").as_bytes());
            let params = info.and_then(|(_, section)| cubin_params(section.data(LE, image).ok()?));
            Some((name.to_owned(), params))
        })
        .collect()
}

/// Reads a kernel's attributes, for drivers before 12.4, which cannot be asked. NVIDIA does not
/// document them, so the answer counts only if it adds up to the total that they also state.
fn cubin_params(mut attributes: &[u8]) -> Option<Vec<Param>> {
    const HAS_PAYLOAD: u8 = 4;
    const PARAMETER: u8 = 0x17;
    const TOTAL_SIZE: u8 = 0x19;
    let (mut found, mut total) = (Vec::new(), 0);
    while let [format, attribute, low, high, rest @ ..] = attributes {
        let value = usize::from(u16::from_le_bytes([*low, *high]));
        let payload;
        (payload, attributes) =
            rest.split_at_checked(if *format == HAS_PAYLOAD { value } else { 0 })?;
        match *attribute {
            PARAMETER => {
                let (index, offset) = (number_at(payload, 4, 2)?, number_at(payload, 6, 2)?);
                found.push((index, offset, number_at(payload, 8, 4)? >> 18));
            }
            TOTAL_SIZE => total = value,
            _ => {}
        }
    }
    found.sort_unstable();
    let numbered = found.iter().enumerate().all(|(position, &(index, ..))| position == index);
    let end = found.last().map_or(0, |(_, offset, size)| offset + size);
    (numbered && end == total)
        .then(|| found.iter().map(|&(_, offset, size)| param(offset, size)).collect())
}
