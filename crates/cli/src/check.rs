//! `kernstream check`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use kernstream::BoxError;
use kernstream_conformance::{CaseResult, Options, Outcome, Report};
use serde_json::{Value, json};

use crate::devices;
use crate::output::{Output, tell};

pub fn run(
    selector: &str,
    module: Option<Vec<u8>>,
    filter: Option<String>,
) -> Result<Output, BoxError> {
    let options = Options { module, filter };
    let total = options.case_names().len();
    if total == 0 {
        return Err(no_match(&options.filter.unwrap_or_default()).into());
    }
    let (mut done, digits) = (0, total.to_string().len());
    let report = kernstream_conformance::run(selector, &options, |case| {
        done += 1;
        tell(format_args!("[{done:digits$}/{total}] {:7} {}", outcome(case).0, case.name));
    })?;
    let json = json!({
        "device": devices::describe(&report.device),
        "passed": report.passed(),
        "failed": report.failed(),
        "skipped": report.skipped(),
        "cases": report.cases.iter().map(describe).collect::<Vec<_>>(),
    });
    let mut output = Output::new(text(&report), json);
    if report.failed() > 0 {
        output.status = ExitCode::FAILURE;
    }
    Ok(output)
}

/// Skips go first and by reason, so that the failures stand next to the totals.
fn text(report: &Report) -> String {
    let (mut skips, mut failures) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for case in &report.cases {
        match &case.outcome {
            Outcome::Passed => {}
            Outcome::Skipped(why) => skips.entry(why).or_default().push(case.name.as_str()),
            Outcome::Failed(why) => failures.push(format!("FAILED {}\n    {why}", case.name)),
        }
    }
    let mut paragraphs = vec![devices::heading(&report.device)];
    paragraphs.extend(
        skips.iter().map(|(why, names)| format!("skipped: {why}\n    {}", names.join("\n    "))),
    );
    paragraphs.extend(failures);
    let (passed, failed, skipped) = (report.passed(), report.failed(), report.skipped());
    paragraphs.push(format!("{passed} passed, {failed} failed, {skipped} skipped"));
    paragraphs.join("\n\n")
}

fn no_match(filter: &str) -> String {
    let names = Options::default().case_names();
    let mut areas: Vec<_> = names.iter().filter_map(|name| name.split("::").next()).collect();
    areas.dedup();
    format!("no case's name contains `{filter}`; the areas are {}", areas.join(", "))
}

fn outcome(case: &CaseResult) -> (&'static str, Option<&str>) {
    match &case.outcome {
        Outcome::Passed => ("passed", None),
        Outcome::Failed(why) => ("failed", Some(why)),
        Outcome::Skipped(why) => ("skipped", Some(why)),
    }
}

fn describe(case: &CaseResult) -> Value {
    let (outcome, reason) = outcome(case);
    let seconds = case.elapsed.as_secs_f64();
    json!({ "name": case.name, "outcome": outcome, "reason": reason, "seconds": seconds })
}
