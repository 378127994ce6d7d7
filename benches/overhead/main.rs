//! `cargo bench`: kernstream beside its peers.
//!
//! Each row runs in fresh processes, since a process is fast or slow for life. Within one, the
//! contenders take turns, and a ratio is taken there before the median over processes.
//!
//! `cargo bench -- [WORD...] [--processes N]` runs the rows whose names contain one of the words.

mod contest;
mod host;
mod peers;
mod report;
mod rows;

use std::error::Error;
use std::process::{Command, Stdio};

use contest::Figures;

type Fallible<T> = Result<T, Box<dyn Error>>;

fn main() -> Fallible<()> {
    let (mut words, mut processes) = (Vec::new(), 11);
    let mut args = std::env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--bench" => {}
            "--processes" => {
                processes = args.next().ok_or("--processes takes a number")?.parse()?
            }
            "--row" => return run_row(&args.next().ok_or("--row takes a name")?),
            _ => words.push(arg),
        }
    }
    let mut rows = rows::all();
    rows.retain(|row| words.is_empty() || words.iter().any(|word| row.name.contains(word)));
    if rows.is_empty() || processes == 0 {
        return Err(format!("nothing to run: {words:?} in {processes} processes").into());
    }

    let mut runs = vec![Vec::new(); rows.len()];
    for process in 1..=processes {
        eprintln!("process {process} of {processes}, for each of {} rows", rows.len());
        for (row, runs) in rows.iter().zip(&mut runs) {
            runs.push(in_fresh_process(&row.name)?);
        }
    }
    report::heading(processes);
    rows.iter().zip(&runs).for_each(|(row, runs)| report::row(&row.name, runs));
    Ok(())
}

fn run_row(name: &str) -> Fallible<()> {
    let row = rows::all().into_iter().find(|row| row.name == name).ok_or("no such row")?;
    println!("{}", serde_json::to_string(&(row.run)())?);
    Ok(())
}

fn in_fresh_process(row: &str) -> Fallible<Vec<(String, Figures)>> {
    let mut child = Command::new(std::env::current_exe()?);
    let output = child.args(["--row", row]).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("`{row}` ended with {}", output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
