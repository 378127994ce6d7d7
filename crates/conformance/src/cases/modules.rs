//! Compiling, loading and looking up kernels.

use kernstream::{Context, Module, ParamKind};

use super::prelude::*;

cases![
    source_as_editors_save_it_compiles,
    a_compile_error_gives_the_log_and_the_users_line,
    a_saved_binary_loads_from_a_path_with_spaces,
    what_is_not_a_module_is_refused,
    an_unknown_kernel_is_not_found,
    what_a_module_reveals_is_true,
    a_queued_launch_keeps_its_module_loaded,
    two_modules_may_use_one_kernel_name,
];

const SEVEN: &str = "KS_KERNEL(seven, KS_OUT(uint32_t, out)) { out[0] = 7; }";

async fn runs_iota(context: &Context, module: &Module) -> Checked {
    let (stream, iota) = (context.stream()?, module.kernel("iota").await?);
    let mut out = context.alloc::<u32>(3).await?;
    launch!(stream, iota, 3, (out.out(), 5u32, 3u32))?;
    same(&stream.download(&out)?.await?, &[5, 6, 7])
}

async fn source_as_editors_save_it_compiles(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let source = format!("\u{feff}// größer, 更大\r\n#define UNUSED \\\r\n  1\r\n{SEVEN}");
    let seven = rig.compile(&context, &source).await??.kernel("seven").await?;
    let mut out = context.alloc::<u32>(1).await?;
    launch!(stream, seven, 1, (&mut out,))?;
    same(&stream.download(&out)?.await?, &[7])
}

async fn a_compile_error_gives_the_log_and_the_users_line(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let broken = "KS_KERNEL(broken, KS_OUT(uint32_t, out)) { out[0] = never_declared; }";
    let source = format!("{}{broken}\n", "\n".repeat(776));
    let error = fails(rig.compile(&context, &source).await?, InvalidModule)?;
    mentions(&error, "never_declared")?;
    ensure!([":777:", "(777)"].iter().any(|line| error.message().contains(line)), "{error:?}");
    settle(&context).await
}

async fn a_saved_binary_loads_from_a_path_with_spaces(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let binary = rig.module(&context).await?.binary().await?;
    let directory = tempfile::tempdir().map_err(failure)?;
    let path = directory.path().join("saved kernels ü.bin");
    std::fs::write(&path, binary).map_err(failure)?;
    // SAFETY: the file is a build of the suite's kernels.
    let module = unsafe { context.load_module(path) }.await?;
    runs_iota(&context, &module).await
}

async fn what_is_not_a_module_is_refused(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    for image in [Vec::new(), b"not a module".to_vec(), b"\x7fELF".to_vec(), bytes(4096)] {
        // SAFETY: no loader takes these bytes, so none of them run.
        fails(unsafe { context.load_module_bytes(image) }.await, InvalidModule)?;
    }
    let directory = tempfile::tempdir().map_err(failure)?;
    // SAFETY: there is no such file.
    let missing = unsafe { context.load_module(directory.path().join("absent.bin")) }.await;
    mentions(&fails(missing, NotFound)?, "absent.bin")?;
    settle(&context).await
}

async fn an_unknown_kernel_is_not_found(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let module = rig.module(&context).await?;
    for name in ["sax", "malloc"] {
        mentions(&fails(module.kernel(name).await, NotFound)?, name)?;
    }
    ensure!(module.kernel("saxpy\0tail").await.is_err() && module.kernel("").await.is_err());
    runs_iota(&context, &module).await
}

async fn what_a_module_reveals_is_true(rig: &Rig) -> Checked {
    let (context, _) = rig.open().await?;
    let module = rig.module(&context).await?;
    if let Some(mut names) = module.kernel_names() {
        let definitions = crate::KERNELS.split("KS_KERNEL(").skip(1);
        let mut defined: Vec<_> = definitions.filter_map(|s| s.split([',', ')']).next()).collect();
        names.sort();
        defined.sort();
        ensure_eq!(names, defined);
    }
    let saxpy = module.kernel("saxpy").await?;
    ensure_eq!(saxpy.name(), "saxpy");
    let Some(params) = saxpy.params() else { return Ok(()) };
    ensure_eq!(params.len(), 4);
    for (param, (size, offset)) in params.iter().zip([(4, 0), (8, 8), (8, 16), (4, 24)]) {
        let kind_fits = match param.kind {
            ParamKind::Value => size == 4,
            ParamKind::Buffer => size == 8,
            ParamKind::BufferMut => offset == 16,
            _ => true,
        };
        let layout = (param.size.unwrap_or(size), param.offset.unwrap_or(offset));
        ensure!(kind_fits && layout == (size, offset), "saxpy reveals {params:?}");
    }
    Ok(())
}

async fn a_queued_launch_keeps_its_module_loaded(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let iota = rig.kernel(&context, "iota").await?;
    let mut out = context.alloc::<u32>(2).await?;
    let signal = hold(&stream)?;
    launch!(stream, iota, 2, (&mut out, 1u32, 2u32))?;
    drop(iota);
    settle(&context).await?;
    signal.complete();
    same(&stream.download(&out)?.await?, &[1, 2])
}

async fn two_modules_may_use_one_kernel_name(rig: &Rig) -> Checked {
    let (context, stream) = rig.open().await?;
    let seven = rig.compile(&context, SEVEN).await??.kernel("seven").await?;
    let eight = rig.compile(&context, &SEVEN.replace('7', "8")).await??.kernel("seven").await?;
    let mut out = context.alloc::<u32>(2).await?;
    launch!(stream, seven, 1, (&mut out.slice_mut(..1)?,))?;
    launch!(stream, eight, 1, (&mut out.slice_mut(1..)?,))?;
    same(&stream.download(&out)?.await?, &[7, 8])
}
