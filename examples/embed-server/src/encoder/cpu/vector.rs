//! Elementwise steps, written so that the compiler vectorises them. `pulp` builds each for
//! several instruction sets, and picks the widest that the processor has.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use pulp::Arch;

/// Rows are a multiple of this long.
pub const LANES: usize = 16;

/// The bound matters: any other kind of closure is called through a shim that is not inlined, and
/// so is built for the baseline processor, where `mul_add` is a library call.
#[inline(always)]
fn dispatch(body: impl FnOnce()) {
    Arch::new().dispatch(body);
}

macro_rules! vectorised {
    ($body:expr) => {
        dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

pub fn add(sum: &mut [f32], term: &[f32]) {
    vectorised!(for (sum, term) in sum.iter_mut().zip(term) {
        *sum += term;
    });
}

/// The exact GELU, through Abramowitz and Stegun's formula 7.1.26 for the error function.
pub fn gelu(row: &mut [f32]) {
    vectorised!(for x in row {
        let z = x.abs() * FRAC_1_SQRT_2;
        let t = z.mul_add(0.327_591_1, 1.0).recip();
        let series =
            polynomial(t, [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
        let tail = 0.5 * series * t * exp(-z * z);
        *x *= if *x > 0.0 { 1.0 - tail } else { tail };
    });
}

/// `norm` is the gains and then the biases.
pub fn layer_norm(row: &mut [f32], norm: &[f32], epsilon: f32) {
    let ((gains, biases), len) = (norm.split_at(row.len()), row.len() as f32);
    vectorised!({
        let mean = sum(row, |x| x) / len;
        let scale = (sum(row, |x| (x - mean) * (x - mean)) / len + epsilon).sqrt().recip();
        for ((x, gain), bias) in row.iter_mut().zip(gains).zip(biases) {
            *x = ((*x - mean) * scale).mul_add(*gain, *bias);
        }
    });
}

pub fn to_unit_length(row: &mut [f32]) {
    let length = sum(row, |x| x * x).sqrt().max(1e-12);
    row.iter_mut().for_each(|x| *x /= length);
}

/// Of the first `len` values in each row of `stride`.
pub fn softmax(rows: &mut [f32], stride: usize, len: usize) {
    vectorised!(for row in rows.chunks_exact_mut(stride) {
        row[len..].fill(f32::NEG_INFINITY);
        let largest = reduce(row, f32::NEG_INFINITY, |x| x, larger);
        for lanes in row.as_chunks_mut::<LANES>().0 {
            for x in lanes {
                *x = exp(*x - largest);
            }
        }
        let scale = sum(row, |x| x).recip();
        for lanes in row.as_chunks_mut::<LANES>().0 {
            for x in lanes {
                *x *= scale;
            }
        }
    });
}

/// Unlike `f32::max`, one instruction.
#[inline(always)]
fn larger(x: f32, y: f32) -> f32 {
    if x > y { x } else { y }
}

#[inline(always)]
fn sum(row: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    reduce(row, 0.0, term, |x, y| x + y)
}

/// A result for each lane first, since the compiler may not reorder the operations itself.
#[inline(always)]
fn reduce(
    row: &[f32],
    zero: f32,
    term: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let mut lanes = [zero; LANES];
    for next in row.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(next[lane]));
        }
    }
    lanes.into_iter().fold(zero, join)
}

#[inline(always)]
fn polynomial<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    let mut value = highest_first[0];
    for coefficient in &highest_first[1..] {
        value = value.mul_add(x, *coefficient);
    }
    value
}

/// For `x <= 0`. It stops falling at e⁻⁵⁰, which keeps slow subnormal numbers out of later steps.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this rounds to an integer, which is left in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = larger(-50.0, x);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
    let series = polynomial(rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    series * f32::from_bits((shifted.to_bits() + 127) << 23)
}

#[test]
fn the_approximations_are_as_good_as_single_precision() {
    let xs: Vec<f32> = (-4000..4000).map(|step| step as f32 / 100.0).collect();
    let mut activated = xs.clone();
    gelu(&mut activated);
    for (x, found) in xs.into_iter().zip(activated) {
        let expected = crate::model::sample::gelu(x.into()) as f32;
        assert!((found - expected).abs() <= 3e-7 * x.abs().max(1.0), "gelu({x}) = {found}");
        assert!((exp(-x.abs()) / (-x.abs()).exp() - 1.0).abs() < 1e-6, "exp({x})");
    }
}
