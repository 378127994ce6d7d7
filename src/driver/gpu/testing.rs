//! What the CUDA and HIP tests against real headers and libraries share.

use std::path::Path;
use std::sync::Arc;

use super::ffi::{self, Address, Word};
use super::{Api, Compiler, Handle, Kernels, Status, rtc};
use crate::driver::declare::check::{CType, HeaderCheck, shape};
use crate::driver::library::Library;
use crate::driver::{ContextFlags, Device};
use crate::error::{ErrorKind, Result};

impl CType for Status {
    fn shape() -> String {
        shape::<i32>()
    }
}

impl CType for Handle {
    fn shape() -> String {
        shape::<*mut std::ffi::c_void>()
    }
}

impl CType for Address {
    fn shape() -> String {
        format!("Either<{}, {}>", shape::<u64>(), Handle::shape())
    }
}

impl CType for Word {
    fn shape() -> String {
        format!("Either<{}, {}>", shape::<u32>(), shape::<i32>())
    }
}

/// Everything that both vendors declare.
pub(crate) fn shared_declarations(preamble: &str, column: usize) -> HeaderCheck {
    let mut check = HeaderCheck::new(preamble, column);
    Api::describe(&mut check);
    Compiler::describe(&mut check);
    ffi::describe_constants(&mut check);
    rtc::describe_constants(&mut check);
    let schedules = [
        (ContextFlags::Auto, ["CU_CTX_SCHED_AUTO", "hipDeviceScheduleAuto"]),
        (ContextFlags::Spin, ["CU_CTX_SCHED_SPIN", "hipDeviceScheduleSpin"]),
        (ContextFlags::Yield, ["CU_CTX_SCHED_YIELD", "hipDeviceScheduleYield"]),
        (ContextFlags::Blocking, ["CU_CTX_SCHED_BLOCKING_SYNC", "hipDeviceScheduleBlockingSync"]),
    ];
    for (flags, names) in schedules {
        check.constant("", &names, flags.bits().into());
    }
    check
}

/// A path that `.ci/steps/gpu.sh` provides.
pub(crate) fn setting(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/steps/gpu.sh does"))
}

pub(crate) fn assert_resolve(library: &Library, symbols: &[&str]) {
    // SAFETY: nothing is called.
    let absent =
        |symbol: &&&str| unsafe { library.optional::<unsafe extern "C" fn()>(symbol) }.is_none();
    let missing: Vec<_> = symbols.iter().filter(absent).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// On a machine with no such device, the error names the vendor's `code` for that.
pub(crate) fn assert_devices_or_none(found: Result<Vec<Arc<dyn Device>>>, codes: &[(i64, &str)]) {
    match found {
        Ok(devices) => assert!(devices[0].info().memory > 0),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
            let named = |&(code, name)| {
                error.vendor_code() == Some(code) && error.message().contains::<&str>(name)
            };
            assert!(codes.iter().any(named), "{error}");
        }
    }
}

pub(crate) fn conformance_source() -> String {
    let path = "crates/conformance/kernels/conformance.c";
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Each kernel of the conformance suite is there, with as many parameters as it declares.
pub(crate) fn assert_conformance_kernels(kernels: &Kernels) {
    let source = conformance_source();
    let declarations: Vec<_> = source.split("\nKS_KERNEL(").skip(1).collect();
    assert_eq!(kernels.len(), declarations.len());
    for declaration in declarations {
        let head = declaration.split('{').next().unwrap();
        let name = head.split([',', ')']).next().unwrap();
        let params =
            kernels[name].as_ref().unwrap_or_else(|| panic!("{name} hides its parameters"));
        assert_eq!(params.len(), head.matches("KS_").count(), "{name}");
    }
}

/// Native source, with parameters that need padding, a kernel with none, and a plain function.
pub(crate) const MIXED_SOURCE: &str = r#"
    struct Pair { char a; double b; };
    __device__ __noinline__ float triple(float v) { return 3 * v; }
    extern "C" __global__ void mixed(char c, float *y, Pair p, short n) {
        *y = triple(c + p.b + n);
    }
    extern "C" __global__ void bare() {}"#;

pub(crate) fn assert_mixed_kernels(kernels: &Kernels) {
    let layout = |name: &str| -> Vec<_> {
        let params = kernels[name].as_ref().unwrap().iter();
        params.map(|param| (param.offset.unwrap(), param.size.unwrap())).collect()
    };
    assert_eq!(kernels.keys().collect::<Vec<_>>(), ["bare", "mixed"]);
    assert_eq!(layout("mixed"), [(0, 1), (8, 8), (16, 16), (32, 2)]);
    assert_eq!(layout("bare"), []);
}

/// Every shortened copy of a real image is refused, and no changed byte causes a panic.
pub(crate) fn assert_damage_is_safe(image: &[u8], inspect: fn(&[u8]) -> Result<Option<Kernels>>) {
    inspect(image).unwrap();
    let mut changed = image.to_vec();
    for at in 0..image.len() {
        let error = inspect(&image[..at]).expect_err("a shortened image");
        assert_eq!(error.kind(), ErrorKind::InvalidModule);
        changed[at] = !image[at];
        if let Err(error) = inspect(&changed) {
            assert_eq!(error.kind(), ErrorKind::InvalidModule);
        }
        changed[at] = image[at];
    }
}
