//! Just enough JSON, without `fmt`: writing competes with the traced program for a core.

pub(super) trait Json {
    fn raw(&mut self, json: &str) -> &mut Self;

    #[inline]
    fn number(&mut self, value: u64) -> &mut Self {
        self.raw(itoa::Buffer::new().format(value))
    }

    /// Nanoseconds, as the microseconds that the trace format counts in.
    fn micros(&mut self, nanos: u64) -> &mut Self {
        let mut fraction = itoa::Buffer::new();
        self.number(nanos / 1000).raw(".").raw(&fraction.format(1000 + nanos % 1000)[1..])
    }

    #[inline]
    fn string(&mut self, text: &str) -> &mut Self {
        self.raw("\"").escaped(text).raw("\"")
    }

    /// A string without its quotes.
    fn escaped(&mut self, mut text: &str) -> &mut Self {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.raw(&text[..at]);
            match text.as_bytes()[at] {
                b'"' => self.raw("\\\""),
                b'\\' => self.raw("\\\\"),
                control => self.raw(&format!("\\u{control:04x}")),
            };
            text = &text[at + 1..];
        }
        self.raw(text)
    }

    /// An object, of members that each have a comma before them.
    fn object(&mut self, members: &str) -> &mut Self {
        self.raw("{").raw(members.get(1..).unwrap_or_default()).raw("}")
    }
}

impl Json for String {
    #[inline]
    fn raw(&mut self, json: &str) -> &mut Self {
        self.push_str(json);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_string_reads_back(text in "(\\PC|[\\x00-\\x20\"\\\\])*") {
            let read: String = serde_json::from_str(String::new().string(&text)).unwrap();
            assert_eq!(read, text);
        }
    }

    #[test]
    fn times_keep_every_nanosecond() {
        for (nanos, micros) in [(0, "0.000"), (7, "0.007"), (1_230, "1.230"), (45_000, "45.000")] {
            assert_eq!(String::new().micros(nanos), micros);
        }
    }
}
