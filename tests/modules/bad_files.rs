use std::fs;

use kernstream::ErrorKind::{InvalidModule, NotFound};

use crate::common::assert_refused;
use crate::support::{Workshop, answering, cpu};

#[tokio::test]
async fn a_file_that_is_no_module_is_refused_by_name() {
    let (cpu, shop) = (cpu().await, Workshop::new());
    assert_refused(cpu.load(&shop.path("missing.so")).await, NotFound, "missing.so");
    let plain = "int main(void) { return 0; }\n";
    for (path, words) in [
        (shop.write("empty.so", ""), "empty"),
        (shop.write("text.c", answering(1)), "use `compile`"),
        (shop.write("picture.png", b"\x89PNG\r\n\x1a\n".repeat(99)), "not a shared object"),
        (shop.build("plain.so", "-shared", plain), "not a kernstream module"),
        (shop.build("plain.o", "-c", plain), "not a kernstream module"),
        (shop.build("program", "-no-pie", plain), "not a module"),
    ] {
        let name = path.file_name().unwrap().to_str().unwrap();
        let error = assert_refused(cpu.load(&path).await, InvalidModule, name);
        assert!(error.message().replace(name, "").contains(words), "{error}");
    }
    let directory = cpu.load(&shop.path("")).await.unwrap_err();
    assert!(directory.to_string().contains("my 'kernels'"), "{directory}");
}

#[tokio::test]
async fn a_file_cut_at_any_length_is_refused() {
    let (cpu, shop) = (cpu().await, Workshop::new());
    for mode in ["-shared", "-c"] {
        let image = fs::read(shop.build("whole", mode, &answering(1))).unwrap();
        for len in 1..image.len() {
            assert_refused(cpu.load_bytes(&image[..len]).await, InvalidModule, "truncated");
        }
    }
}

/// Tools that edit a library can leave its section table before the end of the file.
#[tokio::test]
async fn a_segment_past_the_end_is_refused() {
    let (cpu, shop) = (cpu().await, Workshop::new());
    let mut image = fs::read(shop.build("whole", "-shared", &answering(1))).unwrap();
    let headers = u64::from_ne_bytes(image[32..40].try_into().unwrap()) as usize;
    let is_load = |at: &usize| image[*at..][..4] == 1u32.to_ne_bytes();
    let segment = (headers..).step_by(56).find(is_load).unwrap();
    image[segment + 32..][..8].copy_from_slice(&(1u64 << 20).to_ne_bytes());
    assert_refused(cpu.load_bytes(&image).await, InvalidModule, "truncated");
}

#[tokio::test]
async fn another_architecture_is_named() {
    const MACHINE_MIPS: u16 = 8;
    let (cpu, shop) = (cpu().await, Workshop::new());
    for mode in ["-shared", "-c"] {
        let mut image = fs::read(shop.build("whole", mode, &answering(1))).unwrap();
        image[18..20].copy_from_slice(&MACHINE_MIPS.to_ne_bytes());
        assert_refused(cpu.load_bytes(&image).await, InvalidModule, "another architecture: Mips");
    }
}

#[tokio::test]
async fn an_undefined_symbol_is_refused_on_load() {
    let (cpu, shop) = (cpu().await, Workshop::new());
    let source = "void nowhere(void); KS_KERNEL(k) { nowhere(); }\n";
    for mode in ["-shared", "-c"] {
        assert_refused(cpu.load(&shop.build("k", mode, source)).await, InvalidModule, "nowhere");
    }
}
