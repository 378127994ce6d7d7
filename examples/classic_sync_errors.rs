//! How the errors of synchronous calls arrive, step for step as in Ascend's guide to error codes.
//!
//! `cargo run --example classic_sync_errors`

use kernstream::classic;

/// Ends well, having reported one mistake.
pub fn main() -> kernstream::Result<()> {
    classic::init("auto")?;

    classic::set_device(0)?; // aclrtSetDevice

    let host = [1.0f32; 100];
    let mut device = classic::malloc::<f32>(64)?;

    // aclrtMemcpy, of more than fits. Its result is final: there is nothing to synchronise.
    if classic::memcpy_to_device(&mut device, &host).is_err() {
        let message = classic::get_recent_error_message(); // aclGetRecentErrMsg
        println!("Error: {}", message.unwrap_or_default());
    }

    classic::reset_device(0)?; // aclrtResetDevice

    classic::finalize()
}
