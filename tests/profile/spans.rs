//! Which request a task belongs to.

use std::collections::BTreeSet;
use std::task::{Context, Waker};

use kernstream::LaunchConfig;
use kernstream::profile::{Capture, Profiler};
use kernstream::testing::stall;
use serde_json::json;
use tracing::{Instrument, debug_span, info_span, trace_span};
use tracing_subscriber::prelude::*;

use crate::rig::{Buffer, Outcome, idle_kernels, run};
use crate::trace::{Trace, end, holds, start, track};

#[test]
fn tasks_stay_with_their_requests_across_threads() {
    const REQUESTS: usize = 4;
    const STEPS: usize = 3;
    run(async |rig| {
        let stream = &rig.stream("shared");
        rig.start().await?;
        let request = |id: usize| {
            let steps = async move {
                for _ in 0..STEPS {
                    let config = LaunchConfig::new(1).name(id.to_string());
                    debug_span!("step")
                        .in_scope(|| stream.launch_fn(config, (), |_, ()| {}))
                        .unwrap();
                    futures::pending!();
                }
            };
            Box::pin(steps.instrument(info_span!("request", id)))
        };
        // Each step of every request runs on a new thread, as a work-stealing executor may have it.
        let mut requests: Vec<_> = (0..REQUESTS).map(request).collect();
        for _ in 0..STEPS {
            let step = || {
                for request in &mut requests {
                    assert!(
                        request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
                    );
                }
            };
            std::thread::scope(|scope| drop(scope.spawn(step)));
        }
        drop(requests);
        stream.synchronize().await?;
        let (trace, _) = rig.finish().await?;

        let (requests, stretches) = (trace.named("b", "request"), trace.named("X", "request"));
        assert_eq!(requests.len(), REQUESTS);
        for request in requests {
            let (id, serial) = (&request["args"]["fields"]["id"], &request["id2"]["local"]);
            let serial: u64 = serial.as_str().unwrap().parse()?;
            assert_eq!(request["args"]["tasks"], STEPS);
            let tasks = trace.named("X", &id.to_string());
            assert_eq!(tasks.len(), STEPS);
            let own = json!({"span": serial, "name": "request", "fields": {"id": id}});
            assert!(tasks.iter().all(|task| task["args"]["request"] == own), "{tasks:?}");
            let ran: u64 = tasks.iter().map(|task| end(task) - start(task)).sum();
            assert_eq!(request["args"]["running_us"], ran as f64 / 1000.0);

            let submissions = trace.named("X", &format!("submit {id}"));
            let threads: BTreeSet<_> = submissions.iter().map(|mark| track(mark)).collect();
            assert_eq!(threads.len(), STEPS);
            for mark in submissions {
                let around = stretches.iter().find(|stretch| holds(stretch, mark));
                assert_eq!(around.unwrap()["args"]["span"], serial);
            }
        }
        Ok(())
    });
}

#[test]
fn so_they_do_on_a_work_stealing_executor() {
    run(async |rig| {
        let streams = [rig.stream("even"), rig.stream("odd")];
        rig.start().await?;
        let request = |id: usize| {
            let stream = streams[id % 2].clone();
            let steps = async move {
                for _ in 0..10 {
                    stream
                        .launch_fn(LaunchConfig::new(2).name(id.to_string()), (), |_, ()| {})?
                        .await?;
                }
                Outcome::Ok(())
            };
            tokio::spawn(steps.instrument(info_span!("request", id)))
        };
        for answer in futures::future::join_all((0..16).map(request)).await {
            answer??;
        }
        let (trace, _) = rig.finish().await?;
        assert_eq!(trace.tasks().len(), 160);
        for task in trace.tasks() {
            assert_eq!(task["name"], task["args"]["request"]["fields"]["id"].to_string());
        }
        Ok(())
    });
}

#[test]
fn a_span_lasts_until_its_tasks_have_ended_or_the_recording_has() {
    run(async |rig| {
        let stream = rig.stream("s");
        rig.start().await?;
        let hold = stall(&stream)?;
        info_span!("detached").in_scope(|| stream.host_fn(|| Ok(())))?;
        hold.release();
        stream.synchronize().await?;
        let unfinished = info_span!("unfinished", status = tracing::field::Empty);
        unfinished.record("status", 200);
        let (trace, _) = rig.finish().await?;

        assert!(start(trace.only("e", "detached")) >= end(trace.only("X", "host_fn")));
        assert_eq!(trace.only("b", "unfinished")["args"]["fields"], json!({"status": 200}));
        trace.only("e", "unfinished");
        Ok(())
    });
}

#[test]
fn a_span_that_only_the_log_wants_does_not_hide_the_request() {
    run(async |rig| {
        rig.log_at("trace");
        rig.start().await?;
        let stream = rig.stream("s");
        let work = async { idle_kernels(&stream, 1).instrument(trace_span!("detail")).await };
        work.instrument(info_span!("request")).await?;
        let (trace, _) = rig.finish().await?;
        assert_eq!(trace.only("X", "launch_fn")["args"]["request"]["name"], "request");
        assert!(trace.named("b", "detail").is_empty());
        Ok(())
    });
}

#[test]
fn a_subscriber_of_one_thread_hears_of_its_own_tasks() {
    run(async |rig| {
        let (profiler, output, stream) = (Profiler::new(), Buffer::default(), rig.stream("s"));
        let own = tracing_subscriber::registry().with(profiler.layer()).set_default();
        profiler.start(Capture::writer(output.clone())).await?;
        let hold = stall(&stream)?;
        // The worker is the last to hold both spans.
        info_span!("outer")
            .in_scope(|| info_span!("inner").in_scope(|| stream.host_fn(|| Ok(()))))?;
        drop(own);
        hold.release();
        idle_kernels(&stream, 1).await?;
        profiler.finish().await?;

        let trace = Trace::parse(&output.take());
        assert_eq!(trace.only("X", "host_fn")["args"]["request"]["name"], "outer");
        assert!(trace.named("X", "launch_fn").is_empty());
        Ok(())
    });
}
