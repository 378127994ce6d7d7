use std::io::Write;

use kernstream::Runtime;

use crate::common::Rig;

/// Runs `test` on each OpenCL device. Having none fails only if `KERNSTREAM_REQUIRE` asks for one.
pub async fn on_each_device(test: impl AsyncFn(&Rig)) {
    let runtime = Runtime::new();
    let drivers = runtime.drivers().await;
    let opencl = drivers.iter().find(|driver| driver.name == "opencl").unwrap();
    if let Some(reason) = &opencl.unavailable {
        assert!(!opencl_is_required(), "{reason}");
        skip(reason);
    }
    for device in &opencl.devices {
        println!("on {}", device.info().name);
        let rig = Rig::new(device.primary_context().await.unwrap());
        test(&rig).await;
    }
    runtime.shutdown().await.unwrap();
}

fn opencl_is_required() -> bool {
    let required = std::env::var("KERNSTREAM_REQUIRE").unwrap_or_default().to_lowercase();
    ["opencl", "pocl", "oclgrind"].iter().any(|word| required.contains(word))
}

/// Goes past the harness's capture, so that a skip is seen.
#[allow(clippy::explicit_write, reason = "`eprintln!` is captured")]
pub fn skip(reason: impl std::fmt::Display) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    writeln!(std::io::stderr(), "skipped {test}: {reason}").unwrap();
}
