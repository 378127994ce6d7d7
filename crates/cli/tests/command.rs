//! Runs the binary as a user would.

use std::process::{Command, Output};

use serde_json::Value;

const ABSENT: &str = "/nonexistent/kernstream";

/// Runs with no vendor library, so that every machine gives the same answers.
fn kernstream(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kernstream"));
    command.args(args.split(' ')).env_remove("KERNSTREAM_DEVICE");
    for vendor in ["OPENCL", "CUDA", "HIP", "ASCEND"] {
        command.env(format!("KERNSTREAM_{vendor}_LIBRARY"), ABSENT);
    }
    command
}

fn without_a_compiler(args: &str) -> Command {
    let mut command = kernstream(args);
    command.env("PATH", ABSENT).env_remove("CC").env_remove("KERNSTREAM_CC");
    command
}

/// Standard output and standard error of a run that must end with `status`.
#[track_caller]
fn expect(status: i32, mut command: Command) -> (String, String) {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(found.code(), Some(status), "{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn json(status: i32, command: Command) -> Value {
    serde_json::from_str(&expect(status, command).0).unwrap()
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

#[test]
fn devices_lists_the_cpu_and_why_each_driver_is_unavailable() {
    let (text, _) = expect(0, kernstream("devices"));
    assert!(text.starts_with("DEVICE") && text.contains("\ncpu:0 "), "{text}");
    assert_eq!(text.matches(" is unavailable: ").count(), 4, "{text}");

    let listed = json(0, kernstream("devices --json"));
    assert_eq!(column(&listed["devices"], "selector"), ["cpu:0"]);
    assert_eq!(column(&listed["unavailable"], "driver"), ["cuda", "hip", "ascend", "opencl"]);
    assert!(column(&listed["unavailable"], "reason").iter().all(|why| why.contains(ABSENT)));
}

#[test]
fn check_shows_progress_and_ends_on_the_totals() {
    let (text, progress) = expect(0, kernstream("check CPU --filter slots::"));
    let cases = progress.lines().count();
    assert!(cases > 1 && progress.contains(&format!("{cases}/{cases}] passed")), "{progress}");
    assert!(text.ends_with(&format!("\n{cases} passed, 0 failed, 0 skipped\n")), "{text}");
}

#[test]
fn a_failed_case_gives_status_1_and_its_reason() {
    let report = json(1, kernstream("--json check cpu --filter sixteen --module Cargo.toml"));
    assert_eq!([&report["passed"], &report["failed"], &report["skipped"]], [0, 1, 0]);
    assert_eq!(column(&report["cases"], "outcome"), ["failed"]);
    assert!(column(&report["cases"], "reason")[0].contains("invalid module"), "{report}");
}

#[test]
fn with_no_compiler_module_cases_are_skipped_with_that_reason() {
    let report = json(0, without_a_compiler("check cpu --json --filter modules::"));
    assert_eq!([&report["passed"], &report["failed"]], [1, 0]);
    let cases = report["cases"].as_array().unwrap();
    for case in cases.iter().filter(|case| case["outcome"] != "passed") {
        assert!(case["reason"].as_str().unwrap().contains("compiler"), "{case}");
    }
}

#[test]
fn bad_input_gives_status_2_and_names_the_cause() {
    for (args, cause) in [
        ("check abacus", "cpu:0"),
        ("bench abacus --json", "cpu:0"),
        ("check cuda:0", ABSENT),
        ("check cpu --filter nonsense", "the areas are streams, "),
        ("check cpu --module absent.o", "cannot read absent.o"),
        ("bench cpu --module Cargo.toml", "invalid module"),
        ("bench cpu --rounds 0", "--rounds"),
        ("check", "<DEVICE>"),
    ] {
        let (text, error) = expect(2, kernstream(args));
        assert!(text.is_empty() && error.contains(cause), "{args}: {text}{error}");
    }
}

#[test]
fn bench_on_the_cpu_measures_everything_and_compares_with_nothing() {
    let report = json(0, kernstream("bench cpu --json --rounds 1 --mib 1"));
    let figures = report["figures"].as_array().unwrap();
    assert_eq!(figures.len(), 8, "{report}");
    for figure in figures {
        assert!(figure["kernstream"].as_f64().unwrap() > 0.0, "{figure}");
        assert!(figure["direct"].is_null() && figure["ratio"].is_null(), "{figure}");
    }
    assert!(report["notes"][0].as_str().unwrap().contains("no direct calls"), "{report}");
}

#[test]
fn with_no_compiler_bench_still_measures_copies() {
    let (text, progress) = expect(0, without_a_compiler("bench cpu --rounds 1 --mib 1"));
    assert_eq!((text.matches("GB/s").count(), progress.lines().count()), (4, 4), "{text}");
    assert!(text.contains("Launches were not measured") && !text.contains("round trip"), "{text}");
}

#[test]
fn kernels_prints_the_suites_source() {
    assert_eq!(expect(0, kernstream("kernels")).0, kernstream_conformance::KERNELS);
}

#[test]
fn a_closed_pipe_leaves_the_status_alone() {
    for (status, args) in [
        (0, "devices"),
        (0, "check cpu --filter slots::"),
        (1, "check cpu --filter sixteen --module Cargo.toml"),
        (2, "check abacus"),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = kernstream(args);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(status), "{args}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let mut command = kernstream("devices");
    command.stdout(std::fs::File::options().write(true).open("/dev/full").unwrap());
    assert!(expect(2, command).1.contains("cannot write the output"));
}

#[cfg(target_os = "linux")]
mod on_a_simulated_npu {
    use super::*;

    fn with_npu(args: &str) -> Command {
        let mut command = kernstream(args);
        command.env("KERNSTREAM_ASCEND_LIBRARY", sim_ascend::library());
        command
    }

    fn report_with_module(args: &str) -> Value {
        let directory = tempfile::tempdir().unwrap();
        let module = directory.path().join("the kernels.o");
        std::fs::write(&module, sim_ascend::object_file(kernstream_conformance::KERNELS)).unwrap();
        let mut command = with_npu(args);
        command.args(["--json", "--module"]).arg(module);
        json(0, command)
    }

    #[test]
    fn devices_lists_it() {
        let listed = json(0, with_npu("devices --json"));
        assert_eq!(column(&listed["devices"], "selector"), ["cpu:0", "ascend:0", "ascend:1"]);
        assert_eq!(column(&listed["unavailable"], "driver"), ["cuda", "hip", "opencl"]);
    }

    #[test]
    fn check_runs_kernels_only_from_a_module_and_says_so() {
        let (text, _) = expect(0, with_npu("check auto --filter sixteen"));
        assert!(text.starts_with("ascend:0: Simulated") && text.contains("--module"), "{text}");
        assert!(text.ends_with("\n0 passed, 0 failed, 1 skipped\n"), "{text}");
        let report = report_with_module("check ascend:1 --filter sixteen");
        assert_eq!(column(&report["cases"], "outcome"), ["passed"]);
    }

    #[test]
    fn bench_compares_every_figure_with_direct_calls() {
        let report = report_with_module("bench ascend:0 --rounds 1 --mib 1");
        let figures = report["figures"].as_array().unwrap();
        assert_eq!(figures.len(), 8, "{report}");
        for figure in figures {
            let number = |key: &str| figure[key].as_f64().unwrap();
            let error = number("ratio") * number("direct") / number("kernstream") - 1.0;
            assert!(error.abs() < 1e-9, "{figure}");
        }
    }
}
