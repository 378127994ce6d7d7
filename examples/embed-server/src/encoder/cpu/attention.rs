use std::cell::RefCell;
use std::ops::Range;

use super::matmul::multiply;
use super::vector::{self, LANES};
use crate::model::Config;

thread_local!(static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });

/// Writes the attention of the rows `asking`, which are part of `text`, to the start of `out`.
pub fn attend(
    config: &Config,
    planes: &[f32],
    text: Range<usize>,
    asking: Range<usize>,
    out: &mut [f32],
) {
    let (width, head, plane) = (config.width, config.head_width(), planes.len() / 3);
    let queries = &planes[asking.start * width..];
    let keys = &planes[plane + text.start * width..plane + text.end * width];
    let values = &planes[2 * plane + text.start * width..];
    let (count, len, padded) = (asking.len(), text.len(), text.len().next_multiple_of(LANES));
    let scale = (head as f32).sqrt().recip();

    SCRATCH.with_borrow_mut(|scratch| {
        scratch.clear();
        scratch.resize((head + count) * padded, 0.0);
        let (transposed, scores) = scratch.split_at_mut(head * padded);
        for start in (0..width).step_by(head) {
            for (index, key) in keys.chunks_exact(width).enumerate() {
                for (row, key) in transposed.chunks_exact_mut(padded).zip(&key[start..]) {
                    row[index] = key * scale;
                }
            }
            let (queries, values, out) = (&queries[start..], &values[start..], &mut out[start..]);
            multiply(
                [count, head, padded],
                (queries, width),
                (transposed, padded),
                (scores, padded),
            );
            vector::softmax(scores, padded, len);
            multiply([count, len, head], (scores, padded), (values, width), (out, width));
        }
    });
}
