//! Tests that need a process to themselves.

use std::process::{Command, Stdio};

use crate::support::*;

const CHILD: &str = "KERNSTREAM_TEST_CHILD";
const STARTED: &str = "the child has started";

/// Runs the calling test again in a new process, which runs `body` and exits with it. Returns
/// what that printed.
#[track_caller]
pub fn alone<F: FnOnce() -> Result<()>>(body: F) -> String {
    guard_against_hangs();
    if std::env::var_os(CHILD).is_some() {
        println!("{STARTED}");
        body().unwrap();
        std::process::exit(0);
    }
    // A closure's type is named for the function that it is in.
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let (_crate, test) = path.split_once("::").unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .envs([(CHILD, "1"), ("KERNSTREAM_DEVICE", "cpu")])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    assert!(output.status.success() && errors.is_empty(), "{}\n{printed}\n{errors}", output.status);
    printed.split_once(STARTED).expect("the child ran this test").1.trim().to_owned()
}
