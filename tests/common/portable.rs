//! What a portable kernel does in the same way on every device.

use kernstream::LaunchConfig;

use super::Rig;

pub async fn has_the_maths_functions(rig: &Rig) {
    let source = "KS_FUNCTION float first(KS_GLOBAL const float *p) { return *p; }
        KS_KERNEL(maths, KS_IN(float, x), KS_OUT(float, y)) {
            float v = first(x);
            float all[] = {expf(v), logf(v), sqrtf(v), fabsf(-v), fminf(v, 1), fmaxf(v, 1),
                tanhf(v), erff(v), floorf(v), powf(v, 3), sinf(v), cosf(v), fmaf(v, v, v)};
            for (int i = 0; i < 13; i++) y[i] = all[i];
        }";
    let kernel = rig.kernel(source).await;
    let v = 0.5f32;
    let (x, mut y) = (rig.buffer(&[v]).await, rig.zeros::<f32>(13).await);
    // SAFETY: the kernel reads one element and writes 13.
    unsafe { rig.stream.launch(&kernel, 1, (&x, &mut y)) }.unwrap();
    let expected =
        [v.exp(), v.ln(), v.sqrt(), v, v, 1., v.tanh(), 0.5205, 0., 0.125, v.sin(), v.cos(), 0.75];
    for (found, expected) in rig.read(&y).await.into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
    }
}

/// An optimiser turns each of these into an intrinsic, which a simulator may lack.
pub async fn has_the_integer_idioms(rig: &Rig) {
    let source = "KS_KERNEL(idioms, KS_VALUE(uint32_t, a), KS_OUT(uint32_t, out)) {
        uint32_t b = KS_GLOBAL_X;
        int32_t difference = a - b;
        out[3 * b] = a < b ? 0 : a - b;
        out[3 * b + 1] = difference < 0 ? -difference : difference;
        out[3 * b + 2] = b << 31 | b >> 1;
    }";
    let kernel = rig.kernel(source).await;
    let mut out = rig.zeros::<[u32; 3]>(8).await;
    // SAFETY: one element for each thread.
    unsafe { rig.stream.launch(&kernel, LaunchConfig::new(2).threads(4), (3u32, &mut out)) }
        .unwrap();
    let expected = (0..8).map(|b| [3u32.saturating_sub(b), b.abs_diff(3), b.rotate_right(1)]);
    assert_eq!(rig.read(&out).await, Vec::from_iter(expected));
}

/// The ways to save `text`, none of which moves a line.
pub fn as_saved(text: &str) -> [String; 5] {
    let crlf = text.replace('\n', "\r\n");
    let bom = format!("\u{feff}{crlf}");
    [text.to_owned(), text.trim_end().to_owned(), text.replace('\n', "\r"), crlf, bom]
}
