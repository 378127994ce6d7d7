use kernstream::ErrorKind::{InvalidModule, NotFound, Unsupported};

use crate::rig::*;

isolated! {
    async fn a_file_is_loaded_by_path_only_when_it_has_a_description(sim) {
        let rig = Rig::open("ascend:0").await?;
        for loads_from_file in [0, 1] {
            // SAFETY: the kernels are the tests' own. The path is relative, which CANN refuses.
            let module = unsafe { rig.context.load_module(OBJECT_FILE) }.await?;
            assert_eq!(sim.get("aclrtBinaryLoadFromFile"), loads_from_file);
            assert!(module.kernel_names().unwrap().contains(&"saxpy".into()));
            assert_eq!(module.kernel("saxpy").await?.params().unwrap().len(), 4);
            assert_eq!(module.kernel("missing").await.unwrap_err().kind(), NotFound);
            std::fs::write("kernels.json", "{}")?;
        }
        Ok(())
    }

    async fn a_bad_image_never_reaches_the_library(sim) {
        let (rig, good) = (Rig::open("ascend:0").await?, object_file());
        let edited = |at: usize, bytes: &[u8]| {
            [&good[..at], bytes, &good[at + bytes.len()..]].concat()
        };
        let sections = usize::from_le_bytes(good[40..48].try_into()?);
        for (image, complaint) in [
            (b"__global__ void add() {}".to_vec(), "ELF file"),
            (edited(18, &[62, 0]), "machine is 0x3e"),
            (good[..good.len() / 2].to_vec(), "section"),
            (edited(sections + 64 + 32, &[0xff; 4]), "section size"),
            (edited(40, &[0; 8]), "no kernel"),
        ] {
            // SAFETY: none of these loads.
            let error = unsafe { rig.context.load_module_bytes(image) }.await.unwrap_err();
            assert!(error.kind() == InvalidModule && error.message().contains(complaint), "{error}");
        }
        assert_eq!(sim.get("aclrtBinaryLoadFromData"), 1);
        Ok(())
    }

    async fn compile_says_what_to_do_instead(_sim) {
        let rig = Rig::open("ascend:0").await?;
        // SAFETY: nothing is compiled.
        let error = unsafe { rig.context.compile("KS_KERNEL(noop) {}") }.await.unwrap_err();
        assert!(error.kind() == Unsupported && error.message().contains("BiSheng"), "{error}");
        Ok(())
    }
}
