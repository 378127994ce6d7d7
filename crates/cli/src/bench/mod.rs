//! `kernstream bench`: the same work through kernstream and through direct driver calls.

mod figure;
mod path;
mod work;

use clap::{Args, value_parser};
use kernstream::baseline::DirectStream;
use kernstream::{BoxError, Context, DeviceKind, ErrorKind, Result, Runtime};
use serde_json::json;

use crate::devices;
use crate::output::{Output, table, tell};
use figure::Figure;
use path::{Buffers, Path, Transfer};
use work::{Kernels, bandwidth};

#[derive(Clone, Copy, Debug, Args)]
pub struct Settings {
    /// How many times to take each measurement
    #[arg(long, value_name = "N", default_value_t = 11, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The size of each copy, in MiB
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    mib: u16,
}

const TRANSFERS: [(&str, Transfer); 4] = [
    ("pinned upload", Transfer::PinnedUpload),
    ("pinned download", Transfer::PinnedDownload),
    ("pageable upload", Transfer::PageableUpload),
    ("pageable download", Transfer::PageableDownload),
];

pub async fn run(
    selector: &str,
    module: Option<Vec<u8>>,
    settings: Settings,
) -> Result<Output, BoxError> {
    let runtime = Runtime::new();
    let context = runtime.open(selector).await?;
    let info = context.device().info().clone();
    let mut bench = Bench::new(&context, settings)?;
    // First, so that a size that does not fit is refused at once.
    let buffers = Buffers::new(&context, usize::from(settings.mib) << 20).await?;
    let compiles = module.is_none();
    let lacks_compiler = |kind| matches!(kind, ErrorKind::Unsupported | ErrorKind::Unavailable);
    match Kernels::new(&context, module).await {
        Ok(kernels) => bench.launches(kernels).await?,
        Err(error) if compiles && lacks_compiler(error.kind()) => {
            bench.notes.push(format!("Launches were not measured; they need --module ({error})."));
        }
        Err(error) => return Err(error.into()),
    }
    bench.copies(buffers).await?;
    if cfg!(debug_assertions) {
        bench.notes.push("This is a debug build, so its figures say little.".into());
    }
    let Bench { figures, notes, paths, .. } = bench;
    drop(paths);
    runtime.shutdown().await?;

    let Settings { rounds, mib } = settings;
    let text = format!(
        "{}\nMedians; rounds: {rounds}; copies: {mib} MiB; RATIO is KERNSTREAM / DIRECT.\n\n{}\n{}",
        devices::heading(&info),
        table(Figure::HEADER, figures.iter().map(Figure::row)),
        notes.join("\n"),
    );
    let json = json!({
        "device": devices::describe(&info),
        "rounds": rounds,
        "copy_bytes": u64::from(mib) << 20,
        "figures": figures.iter().map(Figure::describe).collect::<Vec<_>>(),
        "notes": notes,
    });
    Ok(Output::new(text, json))
}

struct Bench {
    /// Through kernstream, then direct if the device has a vendor's driver.
    paths: Vec<Path>,
    computes_on_host: bool,
    rounds: u32,
    figures: Vec<Figure>,
    notes: Vec<String>,
}

impl Bench {
    fn new(context: &Context, settings: Settings) -> Result<Self> {
        let (mut paths, mut notes) = (vec![Path::Kernstream(context.stream()?)], Vec::new());
        match DirectStream::new(context) {
            Ok(direct) => paths.push(Path::Direct(direct)),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                notes.push(format!("There are no direct calls to compare with ({error})."));
            }
            Err(error) => return Err(error),
        }
        let computes_on_host = context.device().info().kind == DeviceKind::Cpu;
        Ok(Self { paths, computes_on_host, rounds: settings.rounds, figures: Vec::new(), notes })
    }

    async fn launches(&mut self, mut kernels: Kernels) -> Result<()> {
        let latencies = [("round trip p50", "µs"), ("round trip p99", "µs")];
        self.measure(latencies, async |path| kernels.round_trips(path).await).await?;
        let rate = [("launch rate", "k/s")];
        self.measure(rate, async |path| Ok([kernels.launch_rate(path).await?])).await?;
        let rounds = kernels.rounds_of_a_long_kernel(&mut self.paths[0]).await?;
        let load = [("CPU while waiting", "% of a core")];
        self.measure(load, async |path| Ok([kernels.cpu_while_waiting(path, rounds).await?]))
            .await?;
        if self.computes_on_host {
            let note =
                "This device computes on the host, so CPU while waiting includes the kernel.";
            self.notes.push(note.into());
        }
        Ok(())
    }

    async fn copies(&mut self, mut buffers: Buffers) -> Result<()> {
        for (name, transfer) in TRANSFERS {
            let sample =
                async |path: &mut Path| Ok([bandwidth(path, transfer, &mut buffers).await?]);
            self.measure([(name, "GB/s")], sample).await?;
        }
        Ok(())
    }

    /// Samples every path in each round, after a round to warm up. They take turns to go first,
    /// so that neither always inherits the other's caches and clocks.
    async fn measure<const N: usize>(
        &mut self,
        labels: [(&'static str, &'static str); N],
        mut sample: impl AsyncFnMut(&mut Path) -> Result<[f64; N]>,
    ) -> Result<()> {
        tell(format_args!("measuring {}", labels.map(|(name, _)| name).join(" and ")));
        let mut figures = labels.map(|(name, unit)| Figure::new(name, unit));
        for path in &mut self.paths {
            sample(path).await?;
        }
        let count = self.paths.len();
        for round in 0..self.rounds as usize {
            for turn in 0..count {
                let path = &mut self.paths[(round + turn) % count];
                for (figure, value) in figures.iter_mut().zip(sample(path).await?) {
                    match path {
                        Path::Kernstream(_) => figure.kernstream.push(value),
                        Path::Direct(_) => figure.direct.push(value),
                    }
                }
            }
        }
        self.figures.extend(figures);
        Ok(())
    }
}
