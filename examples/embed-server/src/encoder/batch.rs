//! Texts laid end to end, a row for each token, so that no work goes into padding.

use std::ops::Range;

/// A token's id, and the first and the end row of its text.
pub type Token = [u32; 3];

/// The first and the end row of a text.
pub type Span = [u32; 2];

/// Both the GEMM's microkernel (6 rows) and the portable kernel (4) divide it.
const TILE_STEP: usize = 12;
/// The rows of a tile and a panel of weights fit a core's second-level cache together.
const MAX_TILE: usize = 96;

pub fn rows(span: Span) -> Range<usize> {
    span[0] as usize..span[1] as usize
}

pub fn lay_out(texts: &[Vec<u32>]) -> (Vec<Token>, Vec<Span>) {
    let (mut tokens, mut spans) = (Vec::new(), Vec::new());
    for ids in texts {
        let (first, end) = (tokens.len() as u32, (tokens.len() + ids.len()) as u32);
        tokens.extend(ids.iter().map(|&id| [id, first, end]));
        spans.push([first, end]);
    }
    (tokens, spans)
}

/// The size of a batch's activations.
///
/// They are kept in planes of `width` columns: one for the hidden state, three for queries, keys
/// and values, four for a typical feed-forward layer. A block that takes one tile of one plane
/// thus writes one chunk, and a single short text still has work for several cores. A plane is
/// whole tiles long; nothing reads or writes the rows past `rows`.
#[derive(Clone, Copy)]
pub struct Shape {
    pub width: usize,
    pub rows: usize,
    pub tile: usize,
}

impl Shape {
    pub fn new(width: usize, rows: usize, cores: usize) -> Self {
        // Each tile reads all the weights again, so there are only enough to busy the cores.
        let tiles = rows.div_ceil(MAX_TILE).max(cores.div_ceil(3));
        Self { width, rows, tile: rows.div_ceil(tiles).next_multiple_of(TILE_STEP) }
    }

    /// The longest plane of any batch of at most `rows` rows.
    pub fn longest_plane(width: usize, rows: usize) -> usize {
        (rows + MAX_TILE) * width
    }

    pub fn tiles(&self) -> usize {
        self.rows.div_ceil(self.tile)
    }

    /// The values from one plane to the next.
    pub fn plane(&self) -> usize {
        self.tiles() * self.tile * self.width
    }
}

#[test]
fn planes_hold_their_rows_and_fit_the_workspace() {
    for (rows, cores) in (1..700).flat_map(|rows| [1, 2, 7, 64].map(|cores| (rows, cores))) {
        let plane = Shape::new(1, rows, cores).plane();
        assert!((rows..=Shape::longest_plane(1, rows)).contains(&plane), "{rows} on {cores}");
    }
}
