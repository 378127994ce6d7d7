//! OpenCL's status codes as errors.

use super::ffi::{CL_SUCCESS, Status};
use crate::error::ErrorKind::{
    self, DeviceLost, InvalidArgument, InvalidDevice, InvalidModule, OutOfMemory, TaskFailed,
    Unavailable, Unsupported,
};
use crate::error::{Error, Result};

const CODES: &[(Status, &str, ErrorKind)] = &[
    (-1, "CL_DEVICE_NOT_FOUND", Unavailable),
    (-2, "CL_DEVICE_NOT_AVAILABLE", DeviceLost),
    (-3, "CL_COMPILER_NOT_AVAILABLE", Unavailable),
    (-4, "CL_MEM_OBJECT_ALLOCATION_FAILURE", OutOfMemory),
    (-5, "CL_OUT_OF_RESOURCES", OutOfMemory),
    (-6, "CL_OUT_OF_HOST_MEMORY", OutOfMemory),
    (-7, "CL_PROFILING_INFO_NOT_AVAILABLE", Unsupported),
    (-8, "CL_MEM_COPY_OVERLAP", InvalidArgument),
    (-11, "CL_BUILD_PROGRAM_FAILURE", InvalidModule),
    (-12, "CL_MAP_FAILURE", OutOfMemory),
    (-13, "CL_MISALIGNED_SUB_BUFFER_OFFSET", InvalidArgument),
    (-14, "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", DeviceLost),
    (-15, "CL_COMPILE_PROGRAM_FAILURE", InvalidModule),
    (-16, "CL_LINKER_NOT_AVAILABLE", Unavailable),
    (-17, "CL_LINK_PROGRAM_FAILURE", InvalidModule),
    (-19, "CL_KERNEL_ARG_INFO_NOT_AVAILABLE", Unsupported),
    (-30, "CL_INVALID_VALUE", InvalidArgument),
    (-31, "CL_INVALID_DEVICE_TYPE", InvalidDevice),
    (-32, "CL_INVALID_PLATFORM", InvalidDevice),
    (-33, "CL_INVALID_DEVICE", InvalidDevice),
    (-34, "CL_INVALID_CONTEXT", InvalidArgument),
    (-35, "CL_INVALID_QUEUE_PROPERTIES", Unsupported),
    // Our queues are valid, so this one was killed with its context.
    (-36, "CL_INVALID_COMMAND_QUEUE", DeviceLost),
    (-37, "CL_INVALID_HOST_PTR", InvalidArgument),
    (-38, "CL_INVALID_MEM_OBJECT", InvalidArgument),
    (-41, "CL_INVALID_SAMPLER", InvalidArgument),
    (-42, "CL_INVALID_BINARY", InvalidModule),
    (-43, "CL_INVALID_BUILD_OPTIONS", InvalidModule),
    (-44, "CL_INVALID_PROGRAM", InvalidModule),
    (-45, "CL_INVALID_PROGRAM_EXECUTABLE", InvalidModule),
    // We ask only for kernels that the program lists, so this one did not link.
    (-46, "CL_INVALID_KERNEL_NAME", InvalidModule),
    (-47, "CL_INVALID_KERNEL_DEFINITION", InvalidModule),
    (-48, "CL_INVALID_KERNEL", InvalidArgument),
    (-49, "CL_INVALID_ARG_INDEX", InvalidArgument),
    (-50, "CL_INVALID_ARG_VALUE", InvalidArgument),
    (-51, "CL_INVALID_ARG_SIZE", InvalidArgument),
    (-52, "CL_INVALID_KERNEL_ARGS", InvalidArgument),
    (-53, "CL_INVALID_WORK_DIMENSION", InvalidArgument),
    (-54, "CL_INVALID_WORK_GROUP_SIZE", InvalidArgument),
    (-55, "CL_INVALID_WORK_ITEM_SIZE", InvalidArgument),
    (-56, "CL_INVALID_GLOBAL_OFFSET", InvalidArgument),
    (-57, "CL_INVALID_EVENT_WAIT_LIST", InvalidArgument),
    (-58, "CL_INVALID_EVENT", InvalidArgument),
    (-59, "CL_INVALID_OPERATION", Unsupported),
    (-61, "CL_INVALID_BUFFER_SIZE", OutOfMemory),
    (-63, "CL_INVALID_GLOBAL_WORK_SIZE", InvalidArgument),
    (-64, "CL_INVALID_PROPERTY", InvalidArgument),
    (-1001, "CL_PLATFORM_NOT_FOUND_KHR", Unavailable),
];

#[inline]
pub(super) fn check(status: Status, function: &str) -> Result<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(refusal(status, function)) }
}

#[cold]
fn refusal(status: Status, function: &str) -> Error {
    let (name, kind) = look_up(status);
    Error::new(kind, format!("{function} returned {name} ({status})"))
        .with_vendor_code(status.into())
}

/// After a command has ended abnormally, OpenCL promises nothing about its context.
#[cold]
pub(super) fn abnormal_end(status: Status) -> Error {
    let (name, _) = look_up(status);
    Error::new(DeviceLost, format!("a command ended with {name} ({status})"))
        .with_vendor_code(status.into())
}

fn look_up(status: Status) -> (&'static str, ErrorKind) {
    let known = CODES.iter().find(|(code, ..)| *code == status);
    known.map_or(("a vendor's own code", TaskFailed), |&(_, name, kind)| (name, kind))
}

#[cfg(test)]
pub(super) fn describe_codes(check: &mut crate::driver::declare::check::HeaderCheck) {
    for &(code, name, _) in CODES {
        check.constant(name, &[], code.into());
    }
}
