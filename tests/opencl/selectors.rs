//! Selectors, on a machine that has more than the CPU device.

use kernstream::ErrorKind::InvalidDevice;
use kernstream::{DeviceKind, Runtime};

use crate::common::assert_refused;
use crate::common::child::{is_child, run_again_with};
use crate::support::on_each_device;

const OVERRIDE: &str = "KERNSTREAM_DEVICE";

async fn selected(selector: &str) -> String {
    Runtime::new().device(selector).await.unwrap().info().selector()
}

#[tokio::test]
async fn case_and_spaces_are_forgiven_and_an_unknown_selector_lists_the_devices() {
    on_each_device(async |rig| {
        let info = rig.context.device().info().clone();
        assert_eq!(selected(&format!(" Open CL : {}\n", info.index)).await, info.selector());
        assert_eq!(selected("OPENCL").await, "opencl:0");
        for unknown in ["gpu", "opencl:999", "opencl:-1", ""] {
            let listed = Runtime::new().device(unknown).await;
            let error = assert_refused(listed, InvalidDevice, &info.selector());
            assert!(error.message().contains("cpu:0"), "{error}");
        }
    })
    .await;
}

#[tokio::test]
async fn auto_prefers_the_cpu_device_to_opencl_on_the_cpu() {
    if !is_child() {
        return run_again_with(OVERRIDE, " ");
    }
    let runtime = Runtime::new();
    let auto = runtime.device("Auto").await.unwrap();
    if runtime.devices().await.iter().all(|device| device.info().kind == DeviceKind::Cpu) {
        assert_eq!(auto.info().selector(), "cpu:0");
    } else {
        assert_ne!(auto.info().kind, DeviceKind::Cpu);
    }
}

#[tokio::test]
async fn the_environment_overrides_auto_and_nothing_else() {
    if !is_child() {
        return run_again_with(OVERRIDE, " OpenCL ");
    }
    assert_eq!(selected("cpu").await, "cpu:0");
    on_each_device(async |_| assert_eq!(selected("auto").await, "opencl:0")).await;
}

#[tokio::test]
async fn a_bad_override_is_named() {
    if !is_child() {
        return run_again_with(OVERRIDE, "abacus");
    }
    let error = assert_refused(Runtime::new().open("auto").await, InvalidDevice, OVERRIDE);
    assert!(error.message().contains("abacus") && error.message().contains("cpu:0"), "{error}");
}
