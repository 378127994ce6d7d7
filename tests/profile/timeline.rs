//! Slices, arrows and counters.

use kernstream::testing::stall;
use kernstream::{Event, LaunchConfig};
use serde_json::{Value, json};

use crate::rig::{idle_kernels, run};
use crate::trace::{end, holds, start, track};

/// On the `auto` device, so that `KERNSTREAM_DEVICE` can put a vendor's clock to the test.
#[test]
fn slices_keep_the_order_of_streams_and_of_dependencies() {
    const ROUNDS: usize = 50;
    run(async |rig| {
        let context = rig.runtime.open("auto").await?;
        let streams = [context.stream()?, context.stream()?, context.stream()?];
        let (mut x, mut y) = (context.alloc(1 << 14).await?, context.alloc(1 << 14).await?);
        rig.start().await?;
        for round in 0..ROUNDS {
            streams[0].fill(&mut x, round as u32)?;
            let copied = streams[1].copy(&x, &mut y)?;
            streams[2].wait(&copied.event())?;
            streams[2].download(&y)?;
            if round % 10 == 0 {
                context.synchronize().await?;
            }
        }
        context.synchronize().await?;
        let (trace, _) = rig.finish().await?;

        let tasks = trace.tasks();
        for (stream, count) in streams.iter().zip([ROUNDS, ROUNDS, 2 * ROUNDS]) {
            let own = tasks.iter().filter(|task| task["args"]["stream"] == stream.id());
            let own: Vec<_> = own.collect();
            assert_eq!(own.len(), count);
            for pair in own.windows(2) {
                assert_eq!(track(pair[0]), track(pair[1]));
                assert!(end(pair[0]) <= start(pair[1]), "{pair:?}");
            }
        }
        let [fills, copies, waits, downloads] =
            ["fill", "copy", "wait", "download"].map(|name| trace.named("X", name));
        let follows = |later: &[&Value], earlier: &[&Value]| {
            later.iter().zip(earlier).for_each(|(later, earlier)| {
                assert!(end(earlier) <= start(later), "{earlier} and then {later}");
            });
        };
        follows(&copies, &fills);
        follows(&waits, &copies);
        follows(&fills[1..], &copies);
        follows(&copies[1..], &downloads);
        let clock = if context.device().info().selector() == "cpu:0" { "host" } else { "device" };
        assert!(copies.iter().all(|copy| copy["args"]["clock"] == clock), "{copies:?}");
        Ok(())
    });
}

#[test]
fn arrows_lead_from_submissions_and_from_producers() {
    run(async |rig| {
        let [first, second, third] = ["first", "second", "third"].map(|name| rig.stream(name));
        let mut x = rig.context.alloc::<u8>(64).await?;
        rig.start().await?;
        let hold = stall(&first)?;
        let filled = first.fill(&mut x, 1)?;
        second.download(&x)?;
        third.wait(&filled.event())?;
        hold.release();
        rig.context.synchronize().await?;
        let (trace, _) = rig.finish().await?;

        let (fill, download) = (trace.only("X", "fill"), trace.only("X", "download"));
        let waits = trace.named("X", "wait");
        assert_eq!(waits[0]["args"]["waited_for"], "signal");
        let arrows = trace.arrows("wait");
        assert_eq!(arrows.len(), 2);
        for dependent in [download, waits[1]] {
            assert_eq!(dependent["args"]["waited_for"], format!("{}#2", first.id()));
            assert!(arrows.iter().any(|(tail, head)| holds(fill, tail) && holds(dependent, head)));
        }

        let (arrows, submission) = (trace.arrows("submit"), trace.only("X", "submit download"));
        assert_eq!(arrows.len(), 4);
        assert!(arrows.iter().any(|(tail, head)| holds(submission, tail) && holds(download, head)));
        assert!(start(submission) < start(fill));
        assert_eq!(trace.track_name(download), format!("second (stream {})", second.id()));
        Ok(())
    });
}

#[test]
fn a_task_is_ready_when_the_last_thing_that_it_follows_has_ended() {
    run(async |rig| {
        let (first, second) = (rig.stream("first"), rig.stream("second"));
        let mut x = rig.context.alloc::<u8>(64).await?;
        rig.start().await?;
        let hold = stall(&first)?;
        first.fill(&mut x, 1)?;
        second.download(&x)?;
        second.host_fn(|| Ok(()))?;
        hold.release();
        second.synchronize().await?;
        second.launch_fn(LaunchConfig::new(1).name("alone"), (), |_, ()| {})?.await?;
        let (trace, _) = rig.finish().await?;

        let ready = |name| {
            let task = trace.only("X", name);
            start(task) - (task["args"]["ready_us"].as_f64().unwrap() * 1000.0).round() as u64
        };
        assert_eq!(ready("download"), end(trace.only("X", "fill")));
        assert_eq!(ready("host_fn"), end(trace.only("X", "download")));
        assert_eq!(ready("alone"), start(trace.only("X", "submit alone")));
        Ok(())
    });
}

#[test]
fn counters_follow_the_queue_and_the_memory() {
    run(async |rig| {
        let stream = rig.stream("s");
        rig.start().await?;
        let (signal, event) = Event::manual();
        stream.wait(&event)?;
        stream.host_fn(|| Ok(()))?;
        stream.host_fn(|| Ok(()))?;
        signal.complete();
        stream.synchronize().await?;
        idle_kernels(&stream, 1).await?;
        drop(rig.context.alloc::<u8>(4096).await?);
        rig.context.trim();
        let (trace, _) = rig.finish().await?;

        let depth = trace.named("C", &format!("depth of s (stream {})", stream.id()));
        assert!(depth.is_sorted_by_key(|reading| start(reading)));
        let depths: Vec<_> = depth.iter().map(|reading| &reading["args"]["tasks"]).collect();
        assert_eq!(depths, [1, 2, 3, 2, 1, 0, 1, 0]);
        let memory: Vec<_> = trace.named("C", "memory").iter().map(|c| c["args"].clone()).collect();
        let readings = [(4096, 0), (0, 4096), (0, 0)];
        assert_eq!(memory, readings.map(|(used, kept)| json!({"in_use": used, "pooled": kept})));
        Ok(())
    });
}

#[test]
fn names_stay_text() {
    const NAME: &str = "a\"},{\\ \n\t\0\u{1b}[2J </script> 🦀\u{2028}";
    run(async |rig| {
        let stream = rig.stream(NAME);
        rig.start().await?;
        let span = tracing::info_span!("a \"span\"", "a \"key\"" = NAME, shown = %NAME, n = -3);
        let config = LaunchConfig::new(1).name(NAME);
        span.in_scope(|| stream.launch_fn(config, (), |_, ()| {}))?.await?;
        stream.launch_fn(LaunchConfig::new(1).name("é".repeat(9999)), (), |_, ()| {})?.await?;
        stream.host_fn(|| Err::<(), _>(NAME.into()))?.await.unwrap_err();
        let (trace, summary) = rig.finish().await?;

        let kernel = trace.only("X", NAME);
        assert!(trace.track_name(kernel).starts_with(NAME));
        let request = &kernel["args"]["request"];
        assert_eq!(request["name"], "a \"span\"");
        assert_eq!(request["fields"], json!({"a \"key\"": NAME, "shown": NAME, "n": -3}));
        trace.only("X", &"é".repeat(512));
        for failure in [trace.only("X", "host_fn"), trace.only("i", "task failed")] {
            assert!(failure["args"]["error"].as_str().unwrap().ends_with(NAME));
        }
        assert!(summary.kernels.iter().any(|kernel| kernel.name == NAME));
        assert!(!summary.to_string().contains(['\u{1b}', '\0']));
        Ok(())
    });
}

#[test]
fn a_slice_has_the_documented_shape() {
    run(async |rig| {
        let stream = rig.stream("s");
        rig.start().await?;
        let (launched, line) = (stream.launch_fn(3, (), |_, ()| {}), line!());
        launched?.await?;
        let (trace, _) = rig.finish().await?;

        let about =
            json!({"format": "kernstream-trace", "version": 1, "dropped": 0, "unwritten": 0});
        assert_eq!(trace.0["otherData"], about);
        let slice = trace.only("X", "launch_fn");
        let args = &slice["args"];
        let expected = json!({
            "outcome": "ok", "stream": stream.id(), "sequence": 1, "at": format!("{}:{line}", file!()),
            "clock": "host", "depth": 1, "blocks": 3,
            "queued_us": args["queued_us"], "ready_us": args["queued_us"],
        });
        assert_eq!((&slice["cat"], args), (&json!("kernel"), &expected));
        let processes = trace.named("M", "process_name");
        let device = processes.iter().find(|process| process["pid"] == slice["pid"]);
        assert_eq!(device.unwrap()["args"]["name"], "cpu:0");
        Ok(())
    });
}
