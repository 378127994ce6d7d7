use kernstream_loom::ErrorKind::{self, InvalidArgument, TaskFailed};
use kernstream_loom::last_error;

use crate::support::*;

fn slot() -> Option<ErrorKind> {
    last_error::peek().map(|error| error.kind())
}

#[test]
fn each_thread_finds_only_the_error_that_it_received() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        let task = stream.fail();
        let _race = explore();
        let refused = || (kind(stream.launch_fn(0, (), |_, ()| ())), slot());
        race(|| (outcome(task), slot()), refused)
    })
    .ends_in([(
        (Err(TaskFailed), Some(TaskFailed)),
        (Err(InvalidArgument), Some(InvalidArgument)),
    )]);
}

#[test]
fn a_scope_takes_its_slot_along_to_another_thread() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        let (failing, next) = (stream.fail(), stream.run(|| ()));
        let mut scope = Box::pin(last_error::scope(async {
            assert!(failing.await.is_err() && next.await.is_ok());
            slot()
        }));
        let _race = explore();
        match poll_with(&mut scope, std::task::Waker::noop()) {
            std::task::Poll::Ready(inside) => (inside, slot()),
            std::task::Poll::Pending => {
                let (here, (inside, there)) = race(slot, || (block_on(scope), slot()));
                (inside, here.or(there))
            }
        }
    })
    .ends_in([(Some(TaskFailed), None)]);
}
