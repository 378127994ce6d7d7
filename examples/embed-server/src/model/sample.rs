//! A small model with random weights, and the textbook computation of its embeddings.

use std::collections::BTreeMap;
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::{Config, Model};

const WIDTH: usize = 128;
const INNER: usize = 256;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const WORDS: usize = 50;
const POSITIONS: usize = 130;

type Rows = Vec<Vec<f64>>;

pub struct Sample(BTreeMap<String, (Vec<usize>, Vec<f32>)>);

fn settings() -> Value {
    json!({
        "hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS, "max_position_embeddings": POSITIONS, "vocab_size": WORDS,
        "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    })
}

fn parse(settings: &Value, checkpoint: &[u8]) -> anyhow::Result<Model> {
    Model::parse(Config::parse(settings.to_string().as_bytes())?, checkpoint)
}

/// `len` token ids that differ with `seed`.
pub fn text(seed: usize, len: usize) -> Vec<u32> {
    (0..len).map(|place| ((seed * 7 + place * place) % WORDS) as u32).collect()
}

impl Sample {
    pub fn new() -> Self {
        let mut shapes = Vec::new();
        for (table, rows) in [("word", WORDS), ("position", POSITIONS), ("token_type", 2)] {
            shapes.push((format!("embeddings.{table}_embeddings.weight"), vec![rows, WIDTH]));
        }
        let mut add = |name: String, shape: &[usize]| {
            shapes.push((format!("{name}.weight"), shape.to_vec()));
            shapes.push((format!("{name}.bias"), vec![shape[0]]));
        };
        add("embeddings.LayerNorm".into(), &[WIDTH]);
        for layer in 0..LAYERS {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            for part in ["self.query", "self.key", "self.value", "output.dense"] {
                add(name(&format!("attention.{part}")), &[WIDTH, WIDTH]);
            }
            add(name("attention.output.LayerNorm"), &[WIDTH]);
            add(name("intermediate.dense"), &[INNER, WIDTH]);
            add(name("output.dense"), &[WIDTH, INNER]);
            add(name("output.LayerNorm"), &[WIDTH]);
        }
        let mut state = 1u32;
        let tensors = shapes.into_iter().map(|(name, shape)| {
            let centre = if name.ends_with("LayerNorm.weight") { 1.0 } else { 0.0 };
            let values = (0..shape.iter().product()).map(|_: usize| {
                state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                centre + 0.4 * (state as f32 / u32::MAX as f32 - 0.5)
            });
            let values = values.collect();
            (name, (shape, values))
        });
        Self(tensors.collect())
    }

    fn checkpoint(&self) -> Vec<u8> {
        let views = self.0.iter().map(|(name, (shape, values))| {
            (
                name,
                TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap(),
            )
        });
        safetensors::serialize(views, None).unwrap()
    }

    pub fn model(&self) -> Arc<Model> {
        Arc::new(parse(&settings(), &self.checkpoint()).unwrap())
    }

    #[track_caller]
    pub fn assert_embeds(&self, ids: &[u32], found: &[f32]) {
        assert_eq!(found.len(), WIDTH);
        for (expected, &found) in self.embed(ids).into_iter().zip(found) {
            assert!((expected - f64::from(found)).abs() < 1e-5, "{found}, not {expected}: {ids:?}");
        }
    }

    fn rows(&self, name: &str) -> Rows {
        let (shape, values) = &self.0[name];
        let rows = values.chunks(*shape.last().unwrap());
        rows.map(|row| row.iter().copied().map(f64::from).collect()).collect()
    }

    fn parameters(&self, name: &str) -> (Rows, Vec<f64>) {
        (self.rows(&format!("{name}.weight")), self.rows(&format!("{name}.bias")).remove(0))
    }

    fn dense(&self, name: &str, x: &Rows) -> Rows {
        let (matrix, bias) = self.parameters(name);
        x.iter().map(|x| matrix.iter().zip(&bias).map(|(w, b)| dot(w, x) + b).collect()).collect()
    }

    fn add_and_norm(&self, parent: &str, x: &Rows, y: &Rows) -> Rows {
        let (gain, bias) = self.parameters(&format!("{parent}.LayerNorm"));
        let norm = |x: Vec<f64>| {
            let mean = x.iter().sum::<f64>() / WIDTH as f64;
            let deviation = (dot(&x, &x) / WIDTH as f64 - mean * mean).sqrt();
            (0..WIDTH).map(|i| (x[i] - mean) / deviation * gain[0][i] + bias[i]).collect()
        };
        x.iter().zip(y).map(|(x, y)| norm(add(x, y))).collect()
    }

    fn embed(&self, ids: &[u32]) -> Vec<f64> {
        let [words, places, segments] = ["word", "position", "token_type"]
            .map(|table| self.rows(&format!("embeddings.{table}_embeddings.weight")));
        let words = ids.iter().map(|&id| add(&words[id as usize], &segments[0])).collect();
        let mut x = self.add_and_norm("embeddings", &words, &places);
        for layer in 0..LAYERS {
            let name = |part: &str| format!("encoder.layer.{layer}.{part}");
            let [queries, keys, values] = ["query", "key", "value"]
                .map(|part| self.dense(&name(&format!("attention.self.{part}")), &x));
            let mixed = queries.iter().map(|query| attend(query, &keys, &values)).collect();
            let change = self.dense(&name("attention.output.dense"), &mixed);
            x = self.add_and_norm(&name("attention.output"), &x, &change);
            let mut inner = self.dense(&name("intermediate.dense"), &x);
            inner.iter_mut().flatten().for_each(|x| *x = gelu(*x));
            x = self.add_and_norm(&name("output"), &x, &self.dense(&name("output.dense"), &inner));
        }
        let sum = x.into_iter().reduce(|x, y| add(&x, &y)).unwrap();
        sum.iter().map(|x| x / dot(&sum, &sum).sqrt()).collect()
    }
}

pub fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + libm::erf(x / std::f64::consts::SQRT_2))
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

fn add(x: &[f64], y: &[f64]) -> Vec<f64> {
    x.iter().zip(y).map(|(x, y)| x + y).collect()
}

fn attend(query: &[f64], keys: &Rows, values: &Rows) -> Vec<f64> {
    const HEAD: usize = WIDTH / HEADS;
    let mut mixed = Vec::new();
    for head in (0..WIDTH).step_by(HEAD).map(|start| start..start + HEAD) {
        let score = |key: &Vec<f64>| dot(&query[head.clone()], &key[head.clone()]);
        let weights: Vec<_> =
            keys.iter().map(|k| (score(k) / (HEAD as f64).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        let column = |i: usize| values.iter().zip(&weights).map(|(v, w)| v[i] * w).sum::<f64>();
        mixed.extend(head.map(|i| column(i) / total));
    }
    mixed
}

#[test]
fn an_unsupported_model_is_refused_with_the_reason() {
    let checkpoint = Sample::new().checkpoint();
    for (key, value, reason) in [
        ("model_type", json!("mpnet"), "`model_type` is \"mpnet\""),
        ("hidden_act", json!("relu"), "`hidden_act`"),
        ("hidden_size", json!(0), "`hidden_size`"),
        ("num_attention_heads", json!(0), "heads"),
        ("intermediate_size", json!(200), "`intermediate_size`"),
        ("vocab_size", json!(51), "word_embeddings.weight` is F32 [50, 128], not F32 [51, 128]"),
        ("num_hidden_layers", json!(3), "encoder.layer.2"),
    ] {
        let mut settings = settings();
        settings[key] = value;
        let error = parse(&settings, &checkpoint).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert!(parse(&settings(), &checkpoint[..checkpoint.len() / 2]).is_err());
}
