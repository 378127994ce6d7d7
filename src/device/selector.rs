//! The text that names a device.

use crate::driver::VENDORS;

/// Overrides `auto`.
pub(super) const OVERRIDE: &str = "KERNSTREAM_DEVICE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selector {
    Auto,
    Cpu(usize),
    /// An index into `VENDORS`, and one among that driver's devices.
    Vendor(usize, usize),
}

impl Selector {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (driver, index) = match text.split_once(':') {
            Some((driver, index)) => (driver, Some(index.trim().parse().ok()?)),
            None => (&*text, None),
        };
        match driver.split_whitespace().collect::<String>().as_str() {
            "auto" => index.is_none().then_some(Self::Auto),
            "cpu" => Some(Self::Cpu(index.unwrap_or(0))),
            driver => {
                let vendor = VENDORS.iter().position(|(name, _)| *name == driver)?;
                Some(Self::Vendor(vendor, index.unwrap_or(0)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Selector::{self, *};

    #[test]
    fn forgives_case_and_spaces_and_nothing_else() {
        let good =
            [(" Auto\n", Auto), ("CPU", Cpu(0)), ("cpu : 2", Cpu(2)), ("Open CL:1", Vendor(3, 1))];
        for (text, selector) in good {
            assert_eq!(Selector::parse(text), Some(selector), "{text:?}");
        }
        for text in ["", ":", "cpu:", "cpu:-1", "cpu:1 2", "cpu:0:0", "auto:0", "gpu", "cuda:x"] {
            assert_eq!(Selector::parse(text), None, "{text:?}");
        }
    }
}
