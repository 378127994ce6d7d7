//! All the weights as one array, so that a device needs one allocation and one upload.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};

use super::{Config, PANEL};

/// The ranges index `values`. Each starts at a multiple of [`PANEL`], which is 256 bytes.
pub struct Model {
    pub config: Config,
    /// Kept on the host, to be uploaded again after the device is lost.
    pub values: Arc<[f32]>,
    /// A row for each word, a row for each position, and a norm.
    pub embedding: Range<usize>,
    pub layers: Vec<Layer>,
}

/// A norm is a row of gains and a row of biases.
pub struct Layer {
    pub query_key_value: Linear,
    pub attention_output: Linear,
    pub attention_norm: Range<usize>,
    pub expand: Linear,
    pub contract: Linear,
    pub output_norm: Range<usize>,
}

/// Square maps from one plane of activations to another. Each is a row of biases, and then its
/// matrix as `[width / PANEL][width][PANEL]`.
pub struct Linear {
    pub values: Range<usize>,
    pub planes: usize,
    /// Whether GELU follows.
    pub activated: bool,
}

impl Model {
    pub fn load(folder: &Path) -> Result<Self> {
        fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
            let parsed = fs::read(path).map_err(Into::into).and_then(|bytes| parse(&bytes));
            parsed.with_context(|| format!("reading {}", path.display()))
        }
        let config = read(&folder.join("config.json"), Config::parse)?;
        read(&folder.join("model.safetensors"), |bytes| Self::parse(config, bytes))
    }

    pub fn parse(config: Config, bytes: &[u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes)?;
        let mut packer = Packer { config, tensors, values: Vec::with_capacity(bytes.len() / 4) };
        let embedding = packer.range(Packer::embedding)?;
        let layers = (0..config.layers).map(|index| packer.layer(index)).collect::<Result<_>>()?;
        Ok(Self { config, values: packer.values.into(), embedding, layers })
    }
}

struct Packer<'a> {
    config: Config,
    tensors: SafeTensors<'a>,
    values: Vec<f32>,
}

impl Packer<'_> {
    fn tensor(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        const { assert!(cfg!(target_endian = "little"), "safetensors are little-endian") };
        let tensor = self.tensors.tensor(name)?;
        let (dtype, found) = (tensor.dtype(), tensor.shape());
        ensure!(
            dtype == Dtype::F32 && found == shape,
            "`{name}` is {dtype:?} {found:?}, not F32 {shape:?}"
        );
        let mut values = vec![0.0; tensor.data().len() / 4];
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(tensor.data());
        Ok(values)
    }

    fn append(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        self.tensor(name, shape).map(|mut tensor| self.values.append(&mut tensor))
    }

    fn range(&mut self, append: impl FnOnce(&mut Self) -> Result<()>) -> Result<Range<usize>> {
        let start = self.values.len();
        append(self).map(|()| start..self.values.len())
    }

    fn embedding(&mut self) -> Result<()> {
        let Config { width, words, positions, segments, .. } = self.config;
        self.append("embeddings.word_embeddings.weight", &[words, width])?;
        // Every token is of the first segment, so its row is added here, once.
        let segment = self.tensor("embeddings.token_type_embeddings.weight", &[segments, width])?;
        let places = self.tensor("embeddings.position_embeddings.weight", &[positions, width])?;
        let sums = places.iter().zip(segment[..width].iter().cycle());
        self.values.extend(sums.map(|(place, segment)| place + segment));
        self.norm("embeddings").map(drop)
    }

    fn layer(&mut self, index: usize) -> Result<Layer> {
        let name = |part: &str| format!("encoder.layer.{index}.{part}");
        let inner = self.config.inner_planes();
        let projections = ["query", "key", "value"].map(|to| name(&format!("attention.self.{to}")));
        Ok(Layer {
            query_key_value: self.linear(&projections, 1, 1)?,
            attention_output: self.linear(&[name("attention.output.dense")], 1, 1)?,
            attention_norm: self.norm(&name("attention.output"))?,
            expand: Linear {
                activated: true,
                ..self.linear(&[name("intermediate.dense")], 1, inner)?
            },
            contract: self.linear(&[name("output.dense")], inner, 1)?,
            output_norm: self.norm(&name("output"))?,
        })
    }

    fn norm(&mut self, parent: &str) -> Result<Range<usize>> {
        let shape = [self.config.width];
        self.range(|this| {
            this.append(&format!("{parent}.LayerNorm.weight"), &shape)?;
            this.append(&format!("{parent}.LayerNorm.bias"), &shape)
        })
    }

    /// Cuts matrices from `inputs` planes to `outputs` planes into squares.
    fn linear(&mut self, names: &[String], inputs: usize, outputs: usize) -> Result<Linear> {
        let values = self
            .range(|this| names.iter().try_for_each(|name| this.squares(name, inputs, outputs)))?;
        Ok(Linear { values, planes: names.len() * inputs * outputs, activated: false })
    }

    fn squares(&mut self, name: &str, inputs: usize, outputs: usize) -> Result<()> {
        let width = self.config.width;
        let (rows, columns) = (outputs * width, inputs * width);
        let matrix = self.tensor(&format!("{name}.weight"), &[rows, columns])?;
        let biases = self.tensor(&format!("{name}.bias"), &[rows])?;
        for (band, bias) in matrix.chunks(width * columns).zip(biases.chunks(width)) {
            for input in 0..inputs {
                // The inputs' results are summed later, so only the first has the bias.
                self.values.extend(bias.iter().map(|&bias| if input == 0 { bias } else { 0.0 }));
                for panel in band.chunks(PANEL * columns) {
                    for column in input * width..(input + 1) * width {
                        self.values.extend(panel[column..].iter().step_by(columns));
                    }
                }
            }
        }
        Ok(())
    }
}
