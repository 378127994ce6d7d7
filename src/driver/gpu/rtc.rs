//! The run-time compilers: NVRTC (first column) and hiprtc (second).

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use super::{Handle, Status, invalid, output, text};
use crate::driver::declare::{constants, functions};
use crate::driver::library::Library;
use crate::error::{Error, ErrorKind, Result};

functions! {
    pub(crate) struct Compiler;
    required {
        explain = "nvrtcGetErrorString" | "hiprtcGetErrorString":
            fn(status: Status) -> *const c_char;
        create = "nvrtcCreateProgram" | "hiprtcCreateProgram": fn(
            program: *mut Handle, source: *const c_char, name: *const c_char,
            header_count: c_int, headers: *const *const c_char, names: *const *const c_char,
        ) -> Status;
        destroy = "nvrtcDestroyProgram" | "hiprtcDestroyProgram":
            fn(program: *mut Handle) -> Status;
        compile = "nvrtcCompileProgram" | "hiprtcCompileProgram":
            fn(program: Handle, count: c_int, options: *const *const c_char) -> Status;
        log_size = "nvrtcGetProgramLogSize" | "hiprtcGetProgramLogSize":
            fn(program: Handle, size: *mut usize) -> Status;
        log = "nvrtcGetProgramLog" | "hiprtcGetProgramLog":
            fn(program: Handle, log: *mut c_char) -> Status;
        code_size = "nvrtcGetPTXSize" | "hiprtcGetCodeSize":
            fn(program: Handle, size: *mut usize) -> Status;
        code = "nvrtcGetPTX" | "hiprtcGetCode": fn(program: Handle, code: *mut c_char) -> Status;
    }
}

constants! {
    pub(crate) fn describe_constants;
    BAD_SOURCE: c_int = 6, "NVRTC_ERROR_COMPILATION" | "HIPRTC_ERROR_COMPILATION";
}

/// The pair of calls that fetch one of a program's outputs.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
    pub bytes: unsafe extern "C" fn(Handle, *mut c_char) -> Status,
}

impl Output {
    /// # Safety
    /// `program` is a live program of the same library.
    unsafe fn fetch(self, program: Handle) -> Result<Vec<u8>, Status> {
        // SAFETY: the buffer has the size that was asked for, and room for a NUL that it may omit.
        unsafe {
            let size = output(|size| (self.size)(program, size))?;
            let mut bytes = vec![0u8; size + 1];
            if size > 0 {
                (self.bytes)(program, bytes.as_mut_ptr().cast()).ok()?;
            }
            bytes.truncate(size);
            Ok(bytes)
        }
    }
}

impl Compiler {
    /// Opens the library of the compiler called `title`, as `Library::open` does.
    pub fn find(title: &str, variable: &str, names: &[&str]) -> Result<Library> {
        Library::open(variable, names)
            .map_err(|error| error.prefixed(format_args!("compiling needs {title}")))
    }

    /// PTX, or an AMD code object.
    pub fn default_output(&self) -> Output {
        Output { size: self.code_size, bytes: self.code }
    }

    /// Compiles `source` and fetches `wanted`.
    pub fn build(&self, source: &str, options: &[String], wanted: Output) -> Result<Vec<u8>> {
        let c_text = |text: &str| CString::new(text).map_err(invalid);
        let (source, name) = (c_text(source)?, c"module");
        let options = options.iter().map(|option| c_text(option)).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the strings outlive the program, which is destroyed after its last use.
        unsafe {
            let mut program =
                output(|p| (self.create)(p, source.as_ptr(), name.as_ptr(), 0, null(), null()))
                    .map_err(|status| self.error(status, &[]))?;
            let log = Output { size: self.log_size, bytes: self.log };
            let image = (self.compile)(program, pointers.len() as c_int, pointers.as_ptr())
                .ok()
                .and_then(|()| wanted.fetch(program))
                .map_err(|status| self.error(status, &log.fetch(program).unwrap_or_default()));
            let _ = (self.destroy)(&mut program);
            image
        }
    }

    fn error(&self, status: Status, log: &[u8]) -> Error {
        // SAFETY: it gives a static string, for any code.
        let name = unsafe { text((self.explain)(status)) };
        let log = String::from_utf8_lossy(log);
        let log = log.trim_matches(|c: char| c == '\0' || c.is_whitespace());
        let (kind, what) = match status.0 {
            BAD_SOURCE => (ErrorKind::InvalidModule, "the source does not compile"),
            _ => (ErrorKind::Unavailable, "the compiler could not run"),
        };
        Error::new(kind, format!("{what} ({name}):\n{log}")).with_vendor_code(status.0.into())
    }
}
