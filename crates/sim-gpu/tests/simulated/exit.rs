//! A process that exits with no shutdown. The simulation aborts on a call after its exit handler.

use crate::harness::*;

async fn exit_during_an_endless_kernel(sim: &Sim, freeing: bool) {
    let context = sim.open().await;
    let (noop, stream) = (kernel(&context, "noop").await, context.stream().unwrap());
    drop(context.alloc::<u8>(1).await.unwrap());
    sim.set("hold", 1);
    // SAFETY: it takes nothing.
    unsafe { stream.launch(&noop, 1, ()) }.unwrap();
    sim.wait_for("stream_callback", 1);
    if freeing {
        context.trim();
        sim.wait_for("frees_started", 1);
    }
    // Long enough for several more looks at the kernel.
    sim.set("exit_millis", 200);
    sim.exit();
}

#[test]
fn no_call_follows_the_librarys_exit_handler() {
    simulate(BOTH, async |sim| exit_during_an_endless_kernel(sim, false).await);
}

#[test]
fn a_call_that_never_returns_does_not_hold_up_the_exit() {
    simulate(CUDA, async |sim| exit_during_an_endless_kernel(sim, true).await);
}
