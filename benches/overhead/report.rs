//! The table.

use crate::contest::{Figures, Results};

const TIMES: [&str; 4] = ["mean", "p50", "p99", "cpu"];

pub fn heading(processes: usize) {
    println!(
        "Medians over {processes} processes. `ratio` is a line's mean over the first line's, with its"
    );
    println!(
        "range: above 1, the first is faster. `mean` and `cpu` are per operation; p50 and p99 are"
    );
    println!("per window.\n");
    println!("{:28}{:>10}{:>10}{:>10}{:>10}{:>9}", "", "mean", "p50", "p99", "cpu", "ratio");
}

pub fn row(name: &str, runs: &[Results]) {
    println!("\n{name}");
    if runs[0].is_empty() {
        println!("  not available here");
    }
    for (index, (contender, figures)) in runs[0].iter().enumerate() {
        let each = |figure: &dyn Fn(&Figures, &Figures) -> f64| {
            let mut all: Vec<_> = runs.iter().map(|run| figure(&run[index].1, &run[0].1)).collect();
            all.sort_by(f64::total_cmp);
            (all[0], all[all.len() / 2], all[all.len() - 1])
        };
        let median = |key: &str| each(&|own, _| own[key]).1;
        let mut line = format!("  {contender:26}");
        if figures.contains_key("mean") {
            line.extend(TIMES.map(|key| format!("{:>10}", time(median(key)))));
            if index > 0 {
                let (least, ratio, most) = each(&|own, first| own["mean"] / first["mean"]);
                line += &format!("{ratio:>8.2}x ({least:.2} to {most:.2})");
            }
        }
        for key in figures.keys().filter(|key| !TIMES.contains(&key.as_str())) {
            line += &format!("  {} {key}", digits(median(key)));
        }
        println!("{line}");
    }
}

fn time(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{} ns", digits(nanos)),
        ..1e6 => format!("{} µs", digits(nanos / 1e3)),
        _ => format!("{} ms", digits(nanos / 1e6)),
    }
}

/// Three significant ones.
fn digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
