//! Argument lists, and the four launch calls.

use std::cell::RefCell;

use crate::device::UNIFIED_BUFFER;
use crate::kernel::{Arguments, Launch};
use crate::memory::{Kind, Storage};
use crate::stream::{Work, submit};
use crate::world::{Guard, Handle, INVALID, Outcome, UNSUPPORTED, World, misuse, require};

const MAX_BYTES: usize = 64 << 10;
const MAX_PARAMS: usize = 128;

#[repr(C)]
struct Config {
    attributes: *const [u32; 5],
    count: usize,
}

#[derive(Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    Appending,
    Reserving,
    Finalised,
}

#[derive(Default)]
struct List {
    handle: Handle,
    function: Handle,
    stage: Stage,
    len: usize,
    /// Where each parameter is, and for a placeholder, its data.
    params: Vec<(usize, Option<usize>)>,
}

thread_local! {
    /// Each thread has one list, which `aclrtKernelArgsInit` reuses.
    static LIST: RefCell<List> = RefCell::default();
    static BUFFER: Storage = Storage::new(MAX_BYTES);
}

fn buffer() -> *mut u8 {
    BUFFER.with(|buffer| buffer.start as *mut u8)
}

fn with_list<T>(handle: Handle, edit: impl FnOnce(&mut List) -> Outcome<T>) -> Outcome<T> {
    LIST.with_borrow_mut(|list| {
        if list.handle == handle { edit(list) } else { misuse("a stale argument list") }
    })
}

impl List {
    /// Everything is aligned to 8 bytes, whatever its size.
    fn reserve(&mut self, stage: Stage, len: usize) -> Outcome<usize> {
        require(self.stage <= stage, UNSUPPORTED)?;
        let offset = self.len.next_multiple_of(8);
        require(len > 0 && offset + len <= MAX_BYTES, INVALID)?;
        (self.stage, self.len) = (stage, offset + len);
        Ok(offset)
    }

    fn append(&mut self, len: usize) -> Outcome<(usize, Handle)> {
        require(self.params.len() < MAX_PARAMS, INVALID)?;
        let offset = self.reserve(Stage::Appending, len)?;
        self.params.push((offset, None));
        Ok((offset, self.params.len()))
    }
}

/// # Safety
/// `config` is null or valid.
unsafe fn launch(
    mut w: Guard,
    (function, blocks, stream): (Handle, u32, Handle),
    config: *const Config,
    arguments: Arguments,
) -> Outcome {
    // SAFETY: the caller's promise.
    let attributes = unsafe {
        config.as_ref().map_or(&[][..], |c| std::slice::from_raw_parts(c.attributes, c.count))
    };
    w.set("last_ubuf", 0);
    for &[id, value, ..] in attributes {
        require(id == 2 && value <= UNIFIED_BUFFER, INVALID)?;
        w.set("last_ubuf", value.into());
    }
    let launch = Launch::new(&mut w, function, blocks, arguments);
    submit(w, stream, vec![Work::Launch(launch)])
}

fn on_device(w: &World, address: usize, len: usize) -> Outcome<Arguments> {
    require(len > 0, INVALID)?;
    let pointer = w.find(address, len, &[Kind::Device, Kind::Mapped]);
    Ok(Arguments::Device(pointer.unwrap_or_else(|| misuse("arguments outside the device")), len))
}

export! {
    quick fn aclrtKernelArgsInit(w, function: Handle, list: *mut Handle) {
        *list = w.new_handle();
        LIST.set(List { handle: *list, function, ..List::default() });
        Ok(())
    }

    quick fn aclrtKernelArgsAppend(w, list: Handle, value: *const u8, len: usize, out: *mut Handle) {
        let offset;
        (offset, *out) = with_list(list, |list| list.append(len))?;
        std::ptr::copy(value, buffer().add(offset), len);
        Ok(())
    }

    quick fn aclrtKernelArgsAppendPlaceHolder(w, list: Handle, out: *mut Handle) {
        *out = with_list(list, |list| list.append(8))?.1;
        Ok(())
    }

    quick fn aclrtKernelArgsGetPlaceHolderBuffer(
        w, list: Handle, param: Handle, len: usize, out: *mut *mut u8,
    ) {
        with_list(list, |list| {
            let offset = list.reserve(Stage::Reserving, len)?;
            list.params[param - 1].1 = Some(offset);
            *out = buffer().add(offset);
            Ok(())
        })
    }

    quick fn aclrtKernelArgsFinalize(w, list: Handle) {
        with_list(list, |list| {
            list.stage = Stage::Finalised;
            Ok(())
        })
    }

    quick fn aclrtLaunchKernelWithConfig(
        w, function: Handle, blocks: u32, stream: Handle, config: *const Config, list: Handle,
        reserved: usize,
    ) {
        let base = w.device_address();
        let bytes = with_list(list, |list| {
            let ready = list.stage == Stage::Finalised && list.function == function;
            require(ready && list.len > 0 && reserved == 0, INVALID)?;
            let mut bytes = std::slice::from_raw_parts(buffer(), list.len).to_vec();
            for &(offset, data) in &list.params {
                if let Some(data) = data {
                    bytes[offset..offset + 8].copy_from_slice(&(base + data).to_ne_bytes());
                }
            }
            Ok(bytes)
        })?;
        launch(w, (function, blocks, stream), config, Arguments::Copied(bytes, base))
    }

    quick fn aclrtLaunchKernelWithHostArgs(
        w, function: Handle, blocks: u32, stream: Handle, config: *const Config, args: *const u8,
        len: usize, _placeholders: usize, placeholder_count: usize,
    ) {
        require(len > 0 && !args.is_null(), INVALID)?;
        require(placeholder_count == 0, UNSUPPORTED)?;
        let bytes = std::slice::from_raw_parts(args, len).to_vec();
        let arguments = Arguments::Copied(bytes, w.device_address());
        launch(w, (function, blocks, stream), config, arguments)
    }

    quick fn aclrtLaunchKernelV2(
        w, function: Handle, blocks: u32, args: usize, len: usize, config: *const Config,
        stream: Handle,
    ) {
        let arguments = on_device(&w, args, len)?;
        launch(w, (function, blocks, stream), config, arguments)
    }

    quick fn aclrtLaunchKernel(
        w, function: Handle, blocks: u32, args: usize, len: usize, stream: Handle,
    ) {
        let arguments = on_device(&w, args, len)?;
        launch(w, (function, blocks, stream), std::ptr::null(), arguments)
    }
}
