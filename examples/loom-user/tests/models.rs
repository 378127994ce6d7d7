//! Run with `RUSTFLAGS="--cfg kernstream_loom" cargo test`.
#![cfg(kernstream_loom)]

use kernstream::testing::Faults;
use kernstream::{Result, Runtime, Stream};
use loom::future::block_on;

type Handler = fn(&Stream, &'static str) -> Result<()>;

/// Two requests race, and the kernel of one of them fails.
fn check(handler: Handler) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(1);
    model.check(move || {
        let context = block_on(Runtime::new().open("cpu")).unwrap();
        Faults::on(&context.device()).fail_kernel("sharpen");
        let stream = context.stream().unwrap();

        let shared = stream.clone();
        let other = loom::thread::spawn(move || handler(&shared, "blur"));
        let sharpened = handler(&stream, "sharpen");
        let _blurred = other.join().unwrap();

        // A panic that unwinds through loom's objects can abort the process.
        drop((stream, context));
        assert!(sharpened.is_err(), "a failed request reported success");
    });
}

#[test]
#[should_panic(expected = "a failed request reported success")]
fn loom_finds_that_one_request_can_take_anothers_failure() {
    check(|stream, filter| block_on(loom_user::handle_racy(stream, filter)));
}

#[test]
fn a_request_that_awaits_its_own_task_always_sees_its_failure() {
    check(|stream, filter| block_on(loom_user::handle(stream, filter)));
}
