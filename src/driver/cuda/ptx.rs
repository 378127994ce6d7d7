//! Reads the kernels' signatures from PTX text.

use super::param;
use crate::driver::Param;
use crate::driver::gpu::{Kernels, invalid};
use crate::error::Result;

pub(super) fn kernels(image: &[u8]) -> Result<Kernels> {
    let text = String::from_utf8_lossy(image);
    let text = text.trim_end_matches('\0');
    let mut tokens = Tokens(text);
    if tokens.next() != Some(".version") || text.contains('\0') {
        return Err(invalid("this is not a cubin, a fatbin or PTX (for source, use `compile`)"));
    }
    let mut kernels = Kernels::new();
    while tokens.any(|token| token == ".entry") {
        let Some(name) = tokens.next() else { break };
        let params = match tokens.next() {
            Some("(") => {
                params(&tokens.by_ref().take_while(|&token| token != ")").collect::<Vec<_>>())
            }
            _ => Some(Vec::new()),
        };
        kernels.insert(name.to_owned(), params);
    }
    Ok(kernels)
}

/// `None` if any of them has a form that is not known here.
fn params(list: &[&str]) -> Option<Vec<Param>> {
    let mut end = 0_usize;
    let declarations = list.split(|&token| token == ",").filter(|tokens| !tokens.is_empty());
    declarations
        .map(|declaration| {
            let (size, alignment) = size_and_alignment(declaration)?;
            let offset = end.checked_next_multiple_of(alignment)?;
            end = offset.checked_add(size)?;
            Some(param(offset, size))
        })
        .collect()
}

/// Of `.param .align 8 .b8 name[16]`, or `.param .u64 .ptr .global .align 4 name`, where the
/// alignment is that of what it points at.
fn size_and_alignment(declaration: &[&str]) -> Option<(usize, usize)> {
    let (alignment, element, rest) = match declaration {
        [".param", ".align", alignment, element, rest @ ..] => {
            (alignment.parse().ok()?, element, rest)
        }
        [".param", element, rest @ ..] => (1, element, rest),
        _ => return None,
    };
    let element: usize = match element.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])? {
        "8" => 1,
        "16" => 2,
        "32" => 4,
        "64" => 8,
        "128" => 16,
        _ => return None,
    };
    let count = match rest {
        [_] | [".ptr", ..] => 1,
        [_name, "[", count, "]"] => count.parse().ok()?,
        _ => return None,
    };
    Some((element.checked_mul(count)?, element.max(alignment)))
}

/// Words, directives and single marks, without comments and strings.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        const SKIPPED: [(&str, &str); 3] = [("//", "\n"), ("/*", "*/"), ("\"", "\"")];
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%".contains(c);
        loop {
            self.0 = self.0.trim_start();
            let skipped =
                SKIPPED.iter().find_map(|(open, close)| Some((self.0.strip_prefix(open)?, close)));
            let Some((inside, close)) = skipped else { break };
            self.0 = inside.split_once(close).map_or("", |(_, rest)| rest);
        }
        let mut chars = self.0.chars();
        let first = chars.next()?;
        let rest = match first == '.' || in_word(first) {
            true => chars.as_str().trim_start_matches(in_word),
            false => chars.as_str(),
        };
        let token = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_signatures_past_comments_strings_and_functions() {
        let found = kernels(
            b"// .entry no()\n.version 8.0 /* .entry nor() */ .file 1 \"a/.entry b\"
            .func helper(.param .b32 a) { ret; }
            .visible .entry a(.param .u8 c, .param .u64 .ptr.global.align 16 p,
                .param .u16 n, .param .align 16 .b8 s[48]) { ld.param.u8 %r1, [c]; }
            .entry b { ret; } .entry c() {} .entry d(.param .texref t) {}\0",
        )
        .unwrap();
        let a = vec![param(0, 1), param(8, 8), param(16, 2), param(32, 48)];
        let expected = [("a", Some(a)), ("b", Some(vec![])), ("c", Some(vec![])), ("d", None)];
        assert_eq!(found, expected.map(|(name, params)| (name.to_owned(), params)).into());
    }

    #[test]
    fn refuses_other_text_and_text_that_a_nul_would_cut() {
        for text in ["__global__ void k() {}", "/* .version", ".version 8.0\0.entry k() {}", "é"] {
            assert!(kernels(text.as_bytes()).unwrap_err().message().contains("not a cubin"));
        }
    }
}
