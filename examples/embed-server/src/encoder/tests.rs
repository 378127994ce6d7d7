use kernstream::testing::Faults;
use kernstream::{ErrorKind, Runtime};

use super::{Encoder, KernelChoice};
use crate::model::sample::{Sample, text};

async fn load(sample: &Sample, cores: usize, choice: KernelChoice) -> Encoder {
    let runtime = Runtime::builder().cpu_workers(cores).build().unwrap();
    Encoder::load(runtime.open("cpu").await.unwrap(), sample.model(), choice).await.unwrap()
}

async fn embed(encoder: &Encoder, texts: &[Vec<u32>]) -> kernstream::Result<Vec<f32>> {
    encoder.submit(&encoder.context().stream()?, texts, 256).await?.await
}

/// Texts end inside, at and across the borders of tiles, and the workspace starts as NaNs.
async fn check_against_the_textbook(cores: usize, choice: KernelChoice) {
    let sample = Sample::new();
    let encoder = load(&sample, cores, choice).await;
    for lengths in [&[1][..], &[12], &[2, 16, 17, 1], &[3, 101, 5]] {
        let context = encoder.context();
        let mut stale = context.alloc::<f32>((256 + 96) * 128 * 7).await.unwrap();
        context.stream().unwrap().fill(&mut stale, f32::NAN).unwrap().await.unwrap();
        drop(stale);

        let texts: Vec<_> =
            lengths.iter().enumerate().map(|(seed, &len)| text(seed, len)).collect();
        let embeddings = embed(&encoder, &texts).await.unwrap();
        assert_eq!(embeddings.len(), texts.len() * encoder.width());
        for (ids, found) in texts.iter().zip(embeddings.chunks(encoder.width())) {
            sample.assert_embeds(ids, found);
        }
    }
}

#[tokio::test]
async fn closures_match_the_textbook() {
    check_against_the_textbook(2, KernelChoice::Auto).await;
}

#[tokio::test]
async fn closures_match_the_textbook_in_small_tiles() {
    check_against_the_textbook(16, KernelChoice::Auto).await;
}

#[tokio::test]
async fn portable_kernels_match_the_textbook() {
    check_against_the_textbook(2, KernelChoice::Portable).await;
}

#[tokio::test]
async fn the_failure_of_any_task_reaches_the_download() {
    let sample = Sample::new();
    let encoder = load(&sample, 2, KernelChoice::Auto).await;
    let (device, texts) = (encoder.context().device(), [text(0, 5)]);
    let before = device.counters().submitted;
    embed(&encoder, &texts).await.unwrap();
    let tasks = device.counters().submitted - before;
    assert!(tasks > 14);
    for task in 1..=tasks {
        Faults::on(&device).fail_nth_task(task);
        let error = embed(&encoder, &texts).await.unwrap_err();
        assert_eq!(error.root_cause().kind(), ErrorKind::TaskFailed, "task {task}: {error}");
    }
    sample.assert_embeds(&texts[0], &embed(&encoder, &texts).await.unwrap());
}
