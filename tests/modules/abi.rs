//! The binary interface itself, with no header between.

use kernstream::{ErrorKind, LaunchConfig, ParamKind};

use crate::common::assert_refused;
use crate::support::cpu;

const VERSION_1: &str = include_str!("abi_v1.c");

#[tokio::test]
async fn a_version_1_module_still_runs() {
    let cpu = cpu().await;
    let kernel = cpu.kernel(VERSION_1).await;
    let params: Vec<_> = kernel.params().unwrap().iter().map(|p| (p.kind, p.offset)).collect();
    let kinds = [ParamKind::Value, ParamKind::Buffer, ParamKind::BufferMut];
    assert_eq!(params, kinds.into_iter().zip([0, 8, 16].map(Some)).collect::<Vec<_>>());

    let input = cpu.buffer(&[77u32]).await;
    let mut out = cpu.zeros::<u32>(14).await;
    let config = LaunchConfig::grid([2, 3, 4]).threads_3d([5, 6, 7]).shared_memory(100);
    unsafe { cpu.stream.launch(&kernel, config, (0i16, &input, &mut out)) }.unwrap();
    assert_eq!(cpu.read(&out).await, [1, 2, 3, 2, 3, 4, 5, 6, 7, 100, 1, 1, 0, 77]);

    let failed = unsafe { cpu.stream.launch(&kernel, 1, (-3i16, &input, &mut out)) }.unwrap();
    assert_refused(failed.await, ErrorKind::TaskFailed, "status -3");
}

#[tokio::test]
async fn another_version_is_refused_before_any_of_its_code_runs() {
    let cpu = cpu().await;
    let source = VERSION_1.replace("_v1_", "_v2_")
        + "__attribute__((constructor)) static void start(void) { __builtin_trap(); }";
    assert_refused(cpu.compile(&source).await, ErrorKind::InvalidModule, "ABI version 2");
}

#[tokio::test]
async fn a_malformed_description_is_refused() {
    let cpu = cpu().await;
    for (good, bad, words) in [
        ("{report, params, 3}", "{0, params, 3}", "`run` is null"),
        ("{report, params, 3}", "{report, 0, 3}", "`params` is null"),
        ("{report, params, 3}", "{report, params, -1}", "the limit is 1024"),
        ("{2, 8, 8}", "{9, 8, 8}", "parameter 1: unknown kind 9"),
        ("{2, 8, 8}", "{2, 4, 8}", "a pointer of 4 bytes"),
        ("{3, 8, 16}", "{3, 8, 12}", "parameter 2: it starts before"),
        ("{3, 8, 16}", "{3, 8, -8}", "past the limit"),
        ("const struct kernel k", "void kernstream_v1_kernel_f(void) {} struct kernel k", "not a"),
    ] {
        let source = VERSION_1.replace(good, bad);
        assert_refused(cpu.compile(&source).await, ErrorKind::InvalidModule, words);
    }
}
