//! The kernels of `kernels.c`, for any device that compiles portable kernels.
//!
//! They stay inside their buffers because `Encoder::submit` checks every token against the
//! model's tables, and gives each kernel views of the sizes that its `Pass` implies.

use kernstream::{Context, Kernel, LaunchConfig, Result};

use super::{In, Kernels, Out, Pass};
use crate::model::{Config, Linear, PANEL};

const PATCH_ROWS: usize = 4;
const PATCH_COLUMNS: usize = 16;
/// The same for every launch, since some OpenCL drivers compile again for each block size.
const THREADS: u32 = 32;

pub struct Portable {
    heads: u32,
    embed: Kernel,
    linear: Kernel,
    attend: Kernel,
    add_and_norm: Kernel,
    pool: Kernel,
}

impl Portable {
    pub async fn compile(context: &Context, config: &Config) -> Result<Self> {
        let constants = [
            ("WIDTH", config.width),
            ("HEAD", config.head_width()),
            ("WORDS", config.words),
            ("POSITIONS", config.positions),
            ("PANEL", PANEL),
            ("PATCH_ROWS", PATCH_ROWS),
            ("PATCH_COLUMNS", PATCH_COLUMNS),
        ];
        let defines = constants.map(|(name, value)| format!("#define {name} {value}\n")).concat();
        let (epsilon, kernels) = (config.epsilon, include_str!("kernels.c"));
        let source = format!("{defines}#define EPSILON {epsilon:e}f\n#line 1\n{kernels}");
        // SAFETY: the source is ours, and runs nothing when it is loaded.
        let module = unsafe { context.compile(source) }.await?;
        Ok(Self {
            heads: config.heads as u32,
            embed: module.kernel("embed").await?,
            linear: module.kernel("linear").await?,
            attend: module.kernel("attend").await?,
            add_and_norm: module.kernel("add_and_norm").await?,
            pool: module.kernel("pool").await?,
        })
    }
}

impl Pass<'_> {
    fn rows_and_plane(&self) -> (u32, u64) {
        (self.shape.rows as u32, self.shape.plane() as u64)
    }
}

impl Kernels for Portable {
    fn embed(&self, pass: &Pass, tables: In, hidden: Out) -> Result<()> {
        let (rows, _) = pass.rows_and_plane();
        let (grid, args) =
            (LaunchConfig::covering(rows, THREADS), (rows, pass.tokens, tables, hidden));
        // SAFETY: see the module's comment. A thread writes its own row.
        unsafe { pass.stream.launch(&self.embed, grid, args) }.map(drop)
    }

    fn linear(
        &self,
        pass: &Pass,
        layer: &Linear,
        weights: In,
        input: In,
        output: Out,
    ) -> Result<()> {
        let ((rows, plane), across) = (pass.rows_and_plane(), (PANEL / PATCH_COLUMNS) as u32);
        let down = THREADS / across;
        let panels = (pass.shape.width / PANEL) as u32;
        let blocks = [panels, rows.div_ceil(down * PATCH_ROWS as u32), layer.planes as u32];
        let grid = LaunchConfig::grid(blocks).threads_3d([across, down, 1]);
        let input_plane = if input.len() == output.len() { plane } else { 0 };
        let args = (rows, input_plane, plane, u32::from(layer.activated), weights, input, output);
        // SAFETY: see the module's comment. A thread writes its own patch.
        unsafe { pass.stream.launch(&self.linear, grid, args) }.map(drop)
    }

    fn attend(&self, pass: &Pass, projections: In, output: Out) -> Result<()> {
        let (rows, plane) = pass.rows_and_plane();
        let grid = LaunchConfig::grid([rows.div_ceil(THREADS), self.heads, 1]).threads(THREADS);
        let args = (rows, plane, pass.tokens, projections, output);
        // SAFETY: see the module's comment. A thread writes its own head of its own row.
        unsafe { pass.stream.launch(&self.attend, grid, args) }.map(drop)
    }

    fn add_and_norm(&self, pass: &Pass, norm: In, changes: In, hidden: Out) -> Result<()> {
        let (rows, plane) = pass.rows_and_plane();
        let grid = LaunchConfig::covering(rows, THREADS);
        let args = (rows, plane, (changes.len() / hidden.len()) as u32, norm, changes, hidden);
        // SAFETY: see the module's comment. A thread writes its own row.
        unsafe { pass.stream.launch(&self.add_and_norm, grid, args) }.map(drop)
    }

    fn pool(&self, pass: &Pass, hidden: In, output: Out) -> Result<()> {
        let texts = pass.spans.len() as u32;
        let (grid, args) =
            (LaunchConfig::covering(texts, THREADS), (texts, pass.spans, hidden, output));
        // SAFETY: see the module's comment. A thread writes its own text's row.
        unsafe { pass.stream.launch(&self.pool, grid, args) }.map(drop)
    }
}
