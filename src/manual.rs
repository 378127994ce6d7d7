//! Makes a doctest of every Rust block in the README and the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",

    devices: "docs/devices.md",
    kernels: "docs/kernels.md",

    opencl: "docs/opencl.md",
    execution: "docs/execution.md",
    getting_started: "docs/getting-started.md",

    ascend: "docs/ascend.md",

    command: "docs/command.md",

    failures: "docs/failures.md",

    porting: "docs/porting.md",

    cuda_hip: "docs/cuda-hip.md",
}
