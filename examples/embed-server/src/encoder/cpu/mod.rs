//! The kernels as Rust closures, for the CPU device.

mod attention;
mod matmul;
mod vector;

use std::ops::Range;

use kernstream::{Block, LaunchConfig, Result};

use super::batch::{self, Shape};
use super::{In, Kernels, Out, Pass};
use crate::model::{Config, Linear, PANEL};
use matmul::multiply;

pub struct Closures(Config);

impl Closures {
    pub fn new(config: Config) -> Self {
        matmul::read_operands_in_place();
        Self(config)
    }
}

/// How one plane's rows are dealt to blocks.
#[derive(Clone, Copy)]
struct Bands {
    shape: Shape,
    rows: usize,
}

impl Bands {
    fn new(shape: Shape) -> Self {
        Self { shape, rows: shape.tile / 2 }
    }

    fn launch(&self, name: &'static str) -> LaunchConfig {
        LaunchConfig::new(2 * self.shape.tiles() as u32).name(name)
    }

    fn chunk(&self) -> usize {
        self.rows * self.shape.width
    }

    fn of(&self, block: &Block) -> Range<usize> {
        let first = block.index() as usize * self.rows;
        first..self.shape.rows.clamp(first, first + self.rows)
    }
}

fn row(rows: &[f32], width: usize, index: usize) -> &[f32] {
    &rows[index * width..][..width]
}

impl Kernels for Closures {
    fn embed(&self, pass: &Pass, tables: In, mut hidden: Out) -> Result<()> {
        let (Config { width, words, positions, epsilon, .. }, bands) =
            (self.0, Bands::new(pass.shape));
        let args = (pass.tokens, tables, hidden.chunks_mut(bands.chunk()));
        pass.stream.launch_fn(
            bands.launch("embed"),
            args,
            move |block, (tokens, tables, out)| {
                for (index, out) in bands.of(block).zip(out.chunks_mut(width)) {
                    let [id, first, _] = tokens[index].map(|field| field as usize);
                    out.copy_from_slice(row(&tables[..words * width], width, id));
                    vector::add(out, row(tables, width, words + index - first));
                    vector::layer_norm(out, &tables[(words + positions) * width..], epsilon);
                }
            },
        )?;
        Ok(())
    }

    fn linear(
        &self,
        pass: &Pass,
        layer: &Linear,
        weights: In,
        input: In,
        mut output: Out,
    ) -> Result<()> {
        let (shape @ Shape { width, rows, tile }, activated) = (pass.shape, layer.activated);
        let launch = LaunchConfig::new((layer.planes * shape.tiles()) as u32).name("linear");
        let args = (weights, input, output.chunks_mut(tile * width));
        pass.stream.launch_fn(launch, args, move |block, (weights, input, out)| {
            let index = block.index() as usize;
            let (plane, first) = (index / shape.tiles(), index % shape.tiles() * tile);
            let count = tile.min(rows - first);
            let input = &input[plane * shape.plane() % input.len() + first * width..];
            let (bias, matrix) = row(weights, (width + 1) * width, plane).split_at(width);
            for (index, panel) in matrix.chunks(width * PANEL).enumerate() {
                let out = &mut out[index * PANEL..];
                multiply([count, width, PANEL], (input, width), (panel, PANEL), (out, width));
            }
            for out in out.chunks_mut(width).take(count) {
                vector::add(out, bias);
                if activated {
                    vector::gelu(out);
                }
            }
        })?;
        Ok(())
    }

    fn attend(&self, pass: &Pass, projections: In, mut output: Out) -> Result<()> {
        let (config, bands) = (self.0, Bands::new(pass.shape));
        let args = (pass.tokens, projections, output.chunks_mut(bands.chunk()));
        pass.stream.launch_fn(
            bands.launch("attend"),
            args,
            move |block, (tokens, planes, out)| {
                let band = bands.of(block);
                let mut next = band.start;
                while next < band.end {
                    let [_, text @ ..] = tokens[next];
                    let text = batch::rows(text);
                    let (queries, out) = (
                        next..text.end.min(band.end),
                        &mut out[(next - band.start) * config.width..],
                    );
                    next = queries.end;
                    attention::attend(&config, planes, text, queries, out);
                }
            },
        )?;
        Ok(())
    }

    fn add_and_norm(&self, pass: &Pass, norm: In, changes: In, mut hidden: Out) -> Result<()> {
        let (Config { width, epsilon, .. }, bands) = (self.0, Bands::new(pass.shape));
        let args = (norm, changes, hidden.chunks_mut(bands.chunk()));
        let launch = bands.launch("add_and_norm");
        pass.stream.launch_fn(launch, args, move |block, (norm, changes, hidden)| {
            for (index, hidden) in bands.of(block).zip(hidden.chunks_mut(width)) {
                for plane in changes.chunks(bands.shape.plane()) {
                    vector::add(hidden, row(plane, width, index));
                }
                vector::layer_norm(hidden, norm, epsilon);
            }
        })?;
        Ok(())
    }

    fn pool(&self, pass: &Pass, hidden: In, mut output: Out) -> Result<()> {
        let width = self.0.width;
        let launch = LaunchConfig::new(pass.spans.len() as u32).name("pool");
        let args = (pass.spans.chunks(1), hidden, output.chunks_mut(width));
        pass.stream.launch_fn(launch, args, move |_, (span, hidden, out)| {
            out.fill(0.0);
            batch::rows(span[0]).for_each(|index| vector::add(out, row(hidden, width, index)));
            vector::to_unit_length(out);
        })?;
        Ok(())
    }
}
