//! Retain, release and reset.

use kernstream_loom::ContextFlags;
use kernstream_loom::ErrorKind::{ContextInUse, ContextReset};

use crate::support::*;

#[test]
fn racing_retains_share_one_context() {
    bounded(3, || {
        let device = Rig::new(1).device;
        let _race = explore();
        let retain = || block_on(device.primary_context()).unwrap();
        let (first, second) = race(retain, retain);
        assert_eq!(first, second);
        drop(first);
        assert!(device.primary_state().active);
        drop(second);
        assert!(!device.primary_state().active);
    });
}

#[test]
fn a_retain_that_races_with_the_last_release_gets_a_live_context() {
    exhaustive(|| {
        let Rig { context, device, .. } = Rig::new(1);
        let racing = explore();
        let (_, context) = race(|| drop(context), || block_on(device.primary_context()).unwrap());
        drop(racing);
        assert!(device.primary_state().active);
        assert_eq!(outcome(context.stream().unwrap().run(|| ())), Ok(()));
    });
}

#[test]
fn flags_are_set_before_a_racing_retain_or_refused() {
    exhaustive(|| {
        let device = Rig::new(1).device;
        let _race = explore();
        let set = || kind(device.set_primary_flags(ContextFlags::Blocking));
        let (_context, set) = race(|| block_on(device.primary_context()).unwrap(), set);
        (set, device.primary_state().flags)
    })
    .ends_in([(Ok(()), ContextFlags::Blocking), (Err(ContextInUse), ContextFlags::Auto)]);
}

#[test]
fn a_retain_that_races_with_a_reset_is_live_exactly_if_the_context_is_active() {
    bounded(3, || {
        let rig = Rig::new(1);
        let _race = explore();
        let retain = || block_on(rig.device.primary_context()).unwrap();
        let (_, context) = race(|| outcome(rig.device.reset_primary()).unwrap(), retain);
        (rig.device.primary_state().active, kind(context.stream()))
    })
    .ends_in([(true, Ok(())), (false, Err(ContextReset))]);
}

#[test]
fn releasing_a_handle_from_before_a_reset_leaves_the_new_context_alone() {
    bounded(3, || {
        let Rig { context, device, .. } = Rig::new(1);
        let _race = explore();
        let renew = || {
            outcome(device.reset_primary()).unwrap();
            block_on(device.primary_context()).unwrap()
        };
        let (fresh, ()) = race(renew, || drop(context));
        assert!(device.primary_state().active);
        assert_eq!(kind(fresh.stream()), Ok(()));
    });
}

#[test]
fn a_reset_leaves_no_racing_task_pending() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        let _hold = kernstream_loom::testing::stall(&stream).unwrap();
        let _race = explore();
        let submit =
            || stream.try_run(|| unreachable!()).map(outcome).map_err(|error| error.kind());
        race(|| outcome(rig.device.reset_primary()).unwrap(), submit).1
    })
    .ends_in([Ok(Err(ContextReset)), Err(ContextReset)]);
}

#[test]
fn a_join_never_reads_a_task_that_a_reset_ended_as_success() {
    bounded(2, || {
        let rig = Rig::new(1);
        let stream = rig.stream();
        let (task, join) = (stream.run(|| ()), stream.synchronize());
        let _race = explore();
        let (_, join) = race(|| outcome(rig.device.reset_primary()).unwrap(), || outcome(join));
        (outcome(task), join)
    })
    .ends_in([
        (Ok(()), Ok(())),
        (Ok(()), Err(ContextReset)),
        (Err(ContextReset), Err(ContextReset)),
    ]);
}

#[test]
fn a_stream_that_is_made_during_a_reset_takes_no_work() {
    exhaustive(|| {
        let rig = Rig::new(1);
        let _race = explore();
        let (_, stream) = race(|| outcome(rig.device.reset_primary()), || rig.context.stream());
        stream.map(|stream| kind(stream.try_run(|| ()))).map_err(|error| error.kind())
    })
    .ends_in([Ok(Err(ContextReset)), Err(ContextReset)]);
}
