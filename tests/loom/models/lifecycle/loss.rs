use kernstream_loom::ErrorKind::DeviceLost;
use kernstream_loom::testing::{Faults, stall};

use crate::support::*;

#[test]
fn a_loss_leaves_no_racing_task_pending() {
    bounded(2, || {
        let rig = Rig::new(1);
        let (stream, faults) = (rig.stream(), Faults::on(&rig.device));
        let _hold = stall(&stream).unwrap();
        let _race = explore();
        let submit =
            || stream.try_run(|| unreachable!()).map(outcome).map_err(|error| error.kind());
        race(|| faults.lose_device(), submit).1
    })
    .ends_in([Ok(Err(DeviceLost)), Err(DeviceLost)]);
}

#[test]
fn a_device_join_never_reads_a_task_that_a_loss_ended_as_success() {
    bounded(2, || {
        let rig = Rig::new(1);
        let (stream, faults) = (rig.stream(), Faults::on(&rig.device));
        let task = stream.run(|| ());
        let _race = explore();
        let (_, join) = race(|| faults.lose_device(), || outcome(rig.device.synchronize()));
        (outcome(task), join)
    })
    .ends_in([
        (Ok(()), Ok(())),
        (Ok(()), Err(DeviceLost)),
        (Err(DeviceLost), Err(DeviceLost)),
    ]);
}

#[test]
fn whoever_hears_of_a_loss_finds_the_streams_closed() {
    exhaustive(|| {
        let rig = Rig::new(1);
        let (stream, faults, lost) = (rig.stream(), Faults::on(&rig.device), rig.device.lost());
        let _race = explore();
        race(|| faults.lose_device(), || (block_on(lost).kind(), kind(stream.try_run(|| ())))).1
    })
    .ends_in([(DeviceLost, Err(DeviceLost))]);
}

#[test]
fn a_context_that_is_made_during_a_loss_is_lost_too() {
    bounded(3, || {
        let rig = Rig::new(1);
        let faults = Faults::on(&rig.device);
        let _race = explore();
        let (_, context) = race(|| faults.lose_device(), || block_on(rig.device.create_context()));
        context.map(|context| kind(context.stream())).map_err(|error| error.kind())
    })
    .ends_in([Ok(Err(DeviceLost)), Err(DeviceLost)]);
}

#[test]
fn a_reset_that_races_with_a_loss_recovers_the_device_wholly_or_not_at_all() {
    bounded(3, || {
        let rig = Rig::new(1);
        let faults = Faults::on(&rig.device);
        let racing = explore();
        race(|| faults.lose_device(), || outcome(rig.device.reset_primary()).unwrap());
        drop(racing);
        let context = block_on(rig.device.primary_context());
        let stream = context.and_then(|context| context.stream());
        (rig.device.health().lost.is_some(), kind(stream))
    })
    .ends_in([(false, Ok(())), (true, Err(DeviceLost))]);
}
