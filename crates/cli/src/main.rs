//! The `kernstream` command: list, check and benchmark a machine's accelerators.

mod bench;
mod check;
mod devices;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use kernstream::BoxError;
use kernstream_conformance::KERNELS;

use output::Output;

/// List, check and benchmark this machine's accelerators.
#[derive(Debug, Parser)]
#[command(name = "kernstream", version)]
#[command(after_help = "Exit status: 0 on success, 1 if a case failed, 2 on any other error.")]
struct Cli {
    /// Print one JSON document instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the devices, and why each unavailable driver is unavailable
    Devices,
    /// Run the conformance suite on a device
    Check {
        #[command(flatten)]
        target: Target,
        /// Run only the cases whose names contain this text
        #[arg(long, value_name = "TEXT")]
        filter: Option<String>,
    },
    /// Measure a device through kernstream, beside direct calls to its driver
    Bench {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        settings: bench::Settings,
    },
    /// Print the source of the kernels that --module must hold
    Kernels,
}

#[derive(Debug, Args)]
struct Target {
    /// cpu, opencl:0, cuda:1, hip:0, ascend:0 or auto
    device: String,
    /// A build of `kernstream kernels`, for a device that cannot compile them; it runs as native code
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
}

impl Target {
    fn read_module(&self) -> Result<Option<Vec<u8>>, BoxError> {
        let Some(path) = &self.module else { return Ok(None) };
        let image = std::fs::read(path);
        Ok(Some(image.map_err(|error| format!("cannot read {}: {error}", path.display()))?))
    }
}

fn run(cli: Cli) -> Result<ExitCode, BoxError> {
    let executor = || tokio::runtime::Builder::new_current_thread().build();
    let output = match cli.command {
        Command::Devices => executor()?.block_on(devices::list()),
        Command::Check { target, filter } => {
            check::run(&target.device, target.read_module()?, filter)?
        }
        Command::Bench { target, settings } => {
            executor()?.block_on(bench::run(&target.device, target.read_module()?, settings))?
        }
        Command::Kernels => Output::new(KERNELS.into(), serde_json::json!({ "source": KERNELS })),
    };
    output.print(cli.json).map_err(|error| format!("cannot write the output: {error}"))?;
    Ok(output.status)
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        output::tell(format_args!("error: {error}"));
        ExitCode::from(2)
    })
}
