//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

pub const USAGE: &str = "\
Blurs PNG and JPEG pictures and finds their edges, as concurrent requests to one device.

Usage: pipeline [OPTIONS] [IMAGE...]

With no IMAGE it uses pictures that it generates. Each result is checked against plain Rust
and written as NAME.blurred.png and NAME.edges.png. The exit status is 1 if any picture failed.

Options:
  --device SELECTOR  cpu (the default), opencl:0, cuda:0, hip:0 or auto
  --out DIRECTORY    where results go (default: target/pipeline)
  --trace FILE       write a trace for Perfetto, and print where the time went
  -h, --help         print this text";

pub struct Options {
    pub device: String,
    pub out: PathBuf,
    pub trace: Option<PathBuf>,
    pub images: Vec<PathBuf>,
    pub help: bool,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = OsString>) -> Result<Self, String> {
        let mut options = Self {
            device: "cpu".into(),
            out: "target/pipeline".into(),
            trace: None,
            images: Vec::new(),
            help: false,
        };
        while let Some(arg) = args.next() {
            let Some(flag) = arg.to_str().filter(|text| text.starts_with('-')) else {
                options.images.push(arg.into());
                continue;
            };
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(n, v)| (n, Some(v)));
            let mut value = || {
                let value = attached.map(OsString::from).or_else(|| args.next());
                value.filter(|value| !value.is_empty()).ok_or(format!("{name} needs a value"))
            };
            match name {
                "--device" => options.device = value()?.to_string_lossy().into_owned(),
                "--out" => options.out = value()?.into(),
                "--trace" => options.trace = Some(value()?.into()),
                "-h" | "--help" => options.help = true,
                "--" => options.images.extend(args.by_ref().map(PathBuf::from)),
                _ => return Err(format!("unknown option {name}")),
            }
        }
        Ok(options)
    }
}
