//! The series that `kernstream::metrics` publishes.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use kernstream::FailureMode;
use kernstream::testing::stall;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::rig::run;

#[derive(Default)]
struct Series(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        assert!(key.labels().map(|label| (label.key(), label.value())).eq([("device", "cpu:0")]));
        Arc::clone(self.0.lock().unwrap().entry(key.name().into()).or_default())
    }

    fn values(&self) -> Vec<String> {
        let show = |(name, cell): (&String, &Arc<AtomicU64>)| match cell.load(Relaxed) {
            count if name.ends_with("_total") => format!("{name} {count}"),
            bits => format!("{name} {}", f64::from_bits(bits)),
        };
        self.0.lock().unwrap().iter().map(show).collect()
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn publishing_twice_counts_once() {
    run(async |rig| {
        let (failing, held) = (rig.stream("failing"), rig.stream("held"));
        let mut x = rig.context.alloc::<u8>(256).await?;
        drop(rig.context.alloc::<u8>(1024).await?);
        failing.set_failure_mode(FailureMode::StopStream);
        failing.upload([0; 256], &mut x)?;
        failing.host_fn(|| Err::<(), _>("no luck".into()))?.await.unwrap_err();
        let _hold = stall(&held)?;

        let (series, device) = (Series::default(), rig.context.device());
        for _ in 0..2 {
            metrics::with_local_recorder(&series, || kernstream::metrics::publish(&device));
        }
        let expected = [
            "kernstream_copied_bytes_total 256",
            "kernstream_healthy 0",
            "kernstream_lost 0",
            "kernstream_memory_in_use_bytes 256",
            "kernstream_memory_pooled_bytes 1024",
            "kernstream_queue_depth 1",
            "kernstream_stalled_streams 0",
            "kernstream_stopped 1",
            "kernstream_streams 2",
            "kernstream_tasks_cancelled_total 0",
            "kernstream_tasks_failed_total 1",
            "kernstream_tasks_retired_total 2",
            "kernstream_tasks_submitted_total 3",
        ];
        assert_eq!(series.values(), expected);
        Ok(())
    });
}
