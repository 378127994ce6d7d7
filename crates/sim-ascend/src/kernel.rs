//! Binaries and their kernels.
//!
//! A simulated `.o` is a module for kernstream's CPU device whose ELF machine has been changed.
//! A block's status other than 0 is the code that its task fails with.

use std::ffi::{CStr, CString, c_char, c_void};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;

use crate::memory::{Kind, Pointer, Storage};
use crate::world::{CORE_EXCEPTION, Guard, Handle, INVALID, Outcome, World, live, misuse, require};

pub const MACHINE: std::ops::Range<usize> = 18..20;
pub const AI_CORE: [u8; 2] = [0x29, 0x10];
const VALUE: u32 = 1;

#[repr(C)]
struct HostParam {
    kind: u32,
    size: u32,
    offset: u32,
}

#[repr(C)]
struct HostBlock {
    index: [u32; 3],
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_size: u32,
    shared: usize,
    is_cancelled: extern "C" fn(&HostBlock) -> i32,
    runtime: usize,
}

type Entry = unsafe extern "C" fn(&HostBlock, usize) -> i32;

#[repr(C)]
struct HostKernel {
    run: Entry,
    params: *const HostParam,
    param_count: u32,
}

pub struct Binary {
    pub context: Handle,
    library: usize,
    /// Open for as long as the library is, so that no other takes its path.
    _file: File,
}

impl Drop for Binary {
    fn drop(&mut self) {
        // SAFETY: every launch holds its binary.
        unsafe { libc::dlclose(self.library as *mut c_void) };
    }
}

#[derive(Clone)]
pub struct Param {
    is_pointer: bool,
    size: usize,
    /// Among the arguments as Ascend C lays them out, and as the host's compiler did.
    offset: usize,
    host_offset: usize,
}

#[derive(Clone)]
pub struct Function {
    pub binary: Handle,
    run: Entry,
    params: Arc<[Param]>,
}

pub enum Arguments {
    /// A copy, which the device sees at this address.
    Copied(Vec<u8>, usize),
    /// In device memory, to be read when the kernel starts.
    Device(Pointer, usize),
}

pub struct Launch {
    function: Function,
    blocks: u32,
    arguments: Arguments,
    _binary: Arc<Binary>,
    _in_use: Vec<Pointer>,
}

fn pointer_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(usize::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn reachable(w: &World, address: usize) -> Option<Pointer> {
    w.find(address, 0, &[Kind::Device, Kind::Mapped])
}

impl Launch {
    pub fn new(w: &mut World, function: Handle, blocks: u32, arguments: Arguments) -> Self {
        let function = live(&mut w.functions, function, "function").clone();
        let binary = live(&mut w.binaries, function.binary, "binary").clone();
        w.expect_current(binary.context, "kernel");
        if !(1..=65_535).contains(&blocks) {
            misuse("numBlocks is out of range, and would be cut silently");
        }
        let mut in_use = Vec::new();
        if let Arguments::Copied(bytes, _) = &arguments {
            let pointers = function.params.iter().filter(|param| param.is_pointer);
            in_use.extend(
                pointers.filter_map(|param| reachable(w, pointer_at(bytes, param.offset)?)),
            );
        }
        Self { function, blocks, arguments, _binary: binary, _in_use: in_use }
    }

    /// Too few arguments, or a pointer that the device cannot reach, is an exception.
    pub fn run(&self, w: Guard) -> Outcome {
        let (bytes, base) = match &self.arguments {
            Arguments::Copied(bytes, base) => (&bytes[..], Some(*base)),
            // SAFETY: the pointer holds its block, and the range was checked.
            Arguments::Device(at, len) => unsafe {
                (std::slice::from_raw_parts(at.real as *const u8, *len), None)
            },
        };
        let params = &self.function.params;
        let host_len = params.last().map_or(0, |param| param.host_offset + param.size);
        let (copy, host) = (Storage::new(bytes.len()), Storage::new(host_len + 1));
        let write = |to: usize, from: &[u8]| {
            // SAFETY: both storages were sized for what is written to them.
            unsafe { std::ptr::copy(from.as_ptr(), to as *mut u8, from.len()) }
        };
        write(copy.start, bytes);
        let mut in_use = Vec::new();
        for param in params.iter() {
            let value = bytes.get(param.offset..param.offset + param.size).ok_or(CORE_EXCEPTION)?;
            write(host.start + param.host_offset, value);
            let Some(address) = pointer_at(value, 0).filter(|&a| param.is_pointer && a != 0) else {
                continue;
            };
            let real = match base.and_then(|base| address.checked_sub(base)) {
                Some(inline) if inline < bytes.len() => copy.start + inline,
                _ => {
                    in_use.push(reachable(&w, address).ok_or(CORE_EXCEPTION)?);
                    in_use[in_use.len() - 1].real
                }
            };
            write(host.start + param.host_offset, &real.to_ne_bytes());
        }
        drop(w);
        (0..self.blocks).try_for_each(|index| self.run_block(index, host.start))
    }

    fn run_block(&self, index: u32, arguments: usize) -> Outcome {
        extern "C" fn never(_: &HostBlock) -> i32 {
            0
        }
        let block = HostBlock {
            index: [index, 0, 0],
            blocks: [self.blocks, 1, 1],
            threads: [1; 3],
            shared_size: 0,
            shared: 0,
            is_cancelled: never,
            runtime: 0,
        };
        // SAFETY: the arguments are laid out as the kernel declared, and its library is open.
        let status = unsafe { (self.function.run)(&block, arguments) };
        require(status == 0, status)
    }
}

fn load(w: &mut World, mut image: Vec<u8>) -> Outcome<Handle> {
    let context = w.current();
    w.health(context)?;
    if image.get(MACHINE) != Some(&AI_CORE) {
        misuse("an image that was not checked reached the library's parser");
    }
    let mut header = [0; MACHINE.end];
    File::open("/proc/self/exe").and_then(|mut file| file.read_exact(&mut header)).unwrap();
    image[MACHINE].copy_from_slice(&header[MACHINE]);
    // SAFETY: the descriptor is new, and ours.
    let mut file = unsafe { File::from_raw_fd(libc::memfd_create(c"module".as_ptr(), 0)) };
    file.write_all(&image).unwrap();
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    // SAFETY: the tests built this library.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) } as usize;
    require(library != 0, INVALID)?;
    let handle = w.new_handle();
    w.binaries.insert(handle, Arc::new(Binary { context, library, _file: file }));
    Ok(handle)
}

/// Ascend C aligns each parameter to at least 4 bytes.
fn lay_out(params: &[HostParam]) -> Arc<[Param]> {
    let mut end = 0usize;
    let place = |param: &HostParam| {
        let (size, host_offset) = (param.size as usize, param.offset as usize);
        let offset =
            end.next_multiple_of(if (size | host_offset).is_multiple_of(8) { 8 } else { 4 });
        end = offset + size;
        Param { is_pointer: param.kind != VALUE, size, offset, host_offset }
    };
    params.iter().map(place).collect()
}

export! {
    blocking fn aclrtBinaryLoadFromData(
        w, image: *const u8, len: usize, _options: usize, binary: *mut Handle,
    ) {
        *binary = load(&mut w, std::slice::from_raw_parts(image, len).to_vec())?;
        Ok(())
    }

    blocking fn aclrtBinaryLoadFromFile(
        w, path: *const c_char, _options: usize, binary: *mut Handle,
    ) {
        let path = CStr::from_ptr(path).to_str().map_err(|_| INVALID)?;
        require(path.starts_with('/'), INVALID)?;
        *binary = load(&mut w, std::fs::read(path).map_err(|_| INVALID)?)?;
        Ok(())
    }

    blocking fn aclrtBinaryUnLoad(w, handle: Handle) {
        let binary = live(&mut w.binaries, handle, "binary");
        let (context, users) = (binary.context, Arc::strong_count(binary) - 1);
        w.expect_current(context, "binary");
        if users > 0 {
            misuse("a binary was unloaded with a launch queued");
        }
        w.binaries.remove(&handle);
        w.functions.retain(|_, function| function.binary != handle);
        Ok(())
    }

    blocking fn aclrtBinaryGetFunction(w, binary: Handle, name: *const c_char, out: *mut Handle) {
        let &Binary { context, library, .. } = &**live(&mut w.binaries, binary, "binary");
        w.expect_current(context, "binary");
        let symbol = [b"kernstream_v1_kernel_", CStr::from_ptr(name).to_bytes_with_nul()].concat();
        let kernel = libc::dlsym(library as *mut c_void, symbol.as_ptr().cast());
        let kernel = kernel.cast::<HostKernel>().as_ref().ok_or(INVALID)?;
        let params = lay_out(std::slice::from_raw_parts(kernel.params, kernel.param_count as usize));
        *out = w.new_handle();
        w.functions.insert(*out, Function { binary, run: kernel.run, params });
        Ok(())
    }

    quick fn aclrtFunctionGetParamCount(w, function: Handle, count: *mut usize) {
        *count = live(&mut w.functions, function, "function").params.len();
        Ok(())
    }

    quick fn aclrtFunctionGetParamInfo(
        w, function: Handle, index: usize, offset: *mut usize, size: *mut usize,
    ) {
        let param = live(&mut w.functions, function, "function").params.get(index).ok_or(INVALID)?;
        (*offset, *size) = (param.offset, param.size);
        Ok(())
    }
}
