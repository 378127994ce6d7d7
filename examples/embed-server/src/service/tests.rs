use kernstream::testing::{Faults, stall};
use kernstream::{ErrorKind, Runtime};

use super::*;
use crate::model::sample::{Sample, text};

const PATIENCE: Duration = Duration::from_secs(60);

struct Rig {
    sample: Sample,
    service: Arc<Service>,
}

impl Rig {
    /// One stream, batches of 10 tokens, and a queue of 20.
    async fn start() -> (Self, Stream) {
        let (sample, kernels) = (Sample::new(), KernelChoice::Auto);
        let settings = Settings { kernels, streams: 1, batch_tokens: 10, queue_tokens: 20 };
        let device = Runtime::new().device("cpu").await.unwrap();
        let service = Service::new(device, sample.model(), settings);
        let session = service.open().await.unwrap();
        let stream = session.streams[0].clone();
        tokio::spawn(Arc::clone(&service).run(session));
        (Self { sample, service }, stream)
    }

    fn ask(&self, ids: &[u32]) -> queue::Answer {
        self.service.queue.push(vec![ids.to_vec()]).unwrap().remove(0)
    }

    async fn expect(&self, ids: &[u32], answer: queue::Answer) {
        self.sample.assert_embeds(ids, &receive(answer).await.unwrap());
    }

    async fn until(&self, condition: impl Fn(&Service) -> bool) {
        let polling = async {
            while !condition(&self.service) {
                sleep(Duration::from_millis(1)).await;
            }
        };
        timeout(PATIENCE, polling).await.unwrap();
    }

    /// Returns once a batch of just this text has been taken.
    async fn begin(&self, ids: &[u32]) -> queue::Answer {
        let answer = self.ask(ids);
        self.until(|service| service.queue.tokens() == 0).await;
        answer
    }
}

async fn receive(answer: queue::Answer) -> Result<Vec<f32>> {
    timeout(PATIENCE, answer).await.unwrap().unwrap()
}

#[tokio::test]
async fn texts_that_arrive_while_the_device_is_busy_share_batches() {
    let (rig, stream) = Rig::start().await;
    let hold = stall(&stream).unwrap();
    let texts = [text(0, 2), text(1, 4), text(2, 5), text(3, 11)];
    let mut answers = vec![rig.begin(&texts[0]).await];
    answers.extend(texts[1..].iter().map(|ids| rig.ask(ids)));
    hold.release();
    for (ids, answer) in texts.iter().zip(answers) {
        rig.expect(ids, answer).await;
    }
    assert_eq!(rig.service.counts.batches.load(Relaxed), 3);
}

#[tokio::test]
async fn a_full_queue_refuses_until_a_request_leaves() {
    let (rig, stream) = Rig::start().await;
    let hold = stall(&stream).unwrap();
    let _running = rig.begin(&text(0, 2)).await;
    let waiting = rig.ask(&text(1, 15));
    assert!(rig.service.queue.push(vec![text(2, 3), text(3, 3)]).is_none());
    assert_eq!(rig.service.queue.tokens(), 15);
    drop(waiting);
    let answer = rig.ask(&text(4, 20));
    hold.release();
    rig.expect(&text(4, 20), answer).await;
    assert_eq!(rig.service.counts.tokens.load(Relaxed), 22);
}

#[tokio::test]
async fn a_batch_that_nobody_wants_is_cancelled() {
    let (rig, stream) = Rig::start().await;
    let _hold = stall(&stream).unwrap();
    let answer = rig.begin(&text(0, 2)).await;
    rig.until(|_| stream.queue_depth() > 14).await;
    drop(answer);
    rig.until(|service| service.counts.abandoned_batches.load(Relaxed) == 1).await;
    rig.expect(&text(1, 3), rig.ask(&text(1, 3))).await;
    assert!(rig.service.device.counters().cancelled > 14);
}

#[tokio::test]
async fn a_failure_ends_only_its_own_batch() {
    let (rig, _) = Rig::start().await;
    let (faults, ids) = (Faults::on(&rig.service.device), text(0, 4));
    faults.fail_nth_task(5);
    let error = receive(rig.ask(&ids)).await.unwrap_err();
    assert_eq!(error.root_cause().kind(), ErrorKind::TaskFailed);
    faults.fail_nth_allocation(2);
    assert_eq!(receive(rig.ask(&ids)).await.unwrap_err().kind(), ErrorKind::OutOfMemory);
    rig.expect(&ids, rig.ask(&ids)).await;
}

#[tokio::test]
async fn a_loss_fails_the_running_batch_and_keeps_the_queue() {
    let (rig, stream) = Rig::start().await;
    let _hold = stall(&stream).unwrap();
    let running = rig.begin(&text(0, 2)).await;
    rig.until(|_| stream.queue_depth() > 14).await;
    let waiting = rig.ask(&text(1, 3));
    // The first attempt at recovery fails too.
    Faults::on(&rig.service.device).fail_nth_allocation(1).lose_device();
    assert!(!rig.service.is_ready());
    assert_eq!(receive(running).await.unwrap_err().kind(), ErrorKind::DeviceLost);
    rig.expect(&text(1, 3), waiting).await;
    assert!(rig.service.is_ready());
    assert_eq!(rig.service.counts.recoveries.load(Relaxed), 1);
}
