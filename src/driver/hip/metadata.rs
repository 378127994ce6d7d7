//! Reads the kernels' signatures from a code object's metadata, which is MessagePack.

use crate::driver::gpu::Kernels;
use crate::driver::{Param, ParamKind};

/// Metadata nests five deep. This keeps a damaged file from using up the stack.
const MAX_DEPTH: usize = 16;

/// `None` if the metadata has a form that is not known here.
pub(super) fn kernels(mut note: &[u8]) -> Option<Kernels> {
    let root = Value::read(&mut note, 0)?;
    let kernels = root.get("amdhsa.kernels")?.items()?.iter();
    kernels.map(|kernel| Some((kernel.get(".name")?.text()?.to_owned(), params(kernel)))).collect()
}

fn params(kernel: &Value<'_>) -> Option<Vec<Param>> {
    let mut params = Vec::new();
    for arg in kernel.get(".args").map_or(Some(&[][..]), Value::items)? {
        let kind = match arg.get(".value_kind")?.text()? {
            // HIP supplies these itself.
            kind if kind.starts_with("hidden_") => continue,
            "global_buffer" => ParamKind::Buffer,
            "by_value" => ParamKind::Value,
            _ => ParamKind::Unknown,
        };
        let (size, offset) = (arg.get(".size")?.number()?, arg.get(".offset")?.number()?);
        params.push(Param { kind, size: Some(size), offset: Some(offset) });
    }
    Some(params)
}

enum Value<'a> {
    Number(usize),
    Text(&'a [u8]),
    List(Vec<Value<'a>>),
    /// Keys and values in turn.
    Map(Vec<Value<'a>>),
    Other,
}

impl<'a> Value<'a> {
    fn read(input: &mut &'a [u8], depth: usize) -> Option<Self> {
        let tag = *input.split_off_first()?;
        // The number, or the length, is in the tag's low bits or in the bytes that follow it.
        let mut follows = |bytes: usize| {
            Some(
                input.split_off(..bytes)?.iter().fold(0, |high, &low| high << 8 | usize::from(low)),
            )
        };
        let number = match tag {
            0x00..=0x7f => tag.into(),
            0x80..=0x9f => (tag & 0x0f).into(),
            0xa0..=0xbf => (tag & 0x1f).into(),
            0xc0 | 0xc2 | 0xc3 | 0xe0..=0xff => 0,
            0xcc | 0xd0 | 0xd9 => follows(1)?,
            0xcd | 0xd1 | 0xda | 0xdc | 0xde => follows(2)?,
            0xca | 0xce | 0xd2 | 0xdb | 0xdd | 0xdf => follows(4)?,
            0xcb | 0xcf | 0xd3 => follows(8)?,
            _ => return None,
        };
        let mut values = |count: usize| -> Option<Vec<Self>> {
            let deeper = (depth < MAX_DEPTH).then_some(depth + 1)?;
            (0..count).map(|_| Self::read(input, deeper)).collect()
        };
        Some(match tag {
            0x00..=0x7f | 0xcc..=0xcf => Self::Number(number),
            0x80..=0x8f | 0xde | 0xdf => Self::Map(values(number.checked_mul(2)?)?),
            0x90..=0x9f | 0xdc | 0xdd => Self::List(values(number)?),
            0xa0..=0xbf | 0xd9..=0xdb => Self::Text(input.split_off(..number)?),
            _ => Self::Other,
        })
    }

    fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.chunks_exact(2).find(|entry| entry[0].text() == Some(key)).map(|entry| &entry[1])
    }

    fn items(&self) -> Option<&[Self]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    fn text(&self) -> Option<&'a str> {
        if let Self::Text(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    fn number(&self) -> Option<usize> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn endless_nesting_and_false_lengths_reveal_nothing() {
        assert_eq!(super::kernels(&vec![0x91; 1 << 20]), None);
        assert_eq!(super::kernels(&[0xdf, 0xff, 0xff, 0xff, 0xff, 0]), None);
    }
}
