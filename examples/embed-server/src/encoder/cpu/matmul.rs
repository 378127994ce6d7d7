//! A safe face for the `gemm` project's `f32` kernels, on the calling thread.

use gemm_common::Parallelism;

/// Weights are stored as the microkernel reads them, so repacking them would only cost time.
pub fn read_operands_in_place() {
    gemm_common::gemm::set_lhs_packing_threshold_single_thread(1 << 16);
}

/// `out = left × right`, with `left` being `rows` by `depth`, and `right` `depth` by `columns`.
/// Each matrix is row-major, and comes with the distance between its rows.
pub fn multiply(
    [rows, depth, columns]: [usize; 3],
    left: (&[f32], usize),
    right: (&[f32], usize),
    out: (&mut [f32], usize),
) {
    let stride = |(values, stride): (&[f32], usize), rows: usize, columns: usize| {
        let last = rows.checked_sub(1).and_then(|last| last.checked_mul(stride));
        assert!(columns <= stride && last.is_some_and(|last| columns <= values[last..].len()));
        stride as isize
    };
    let (left_stride, right_stride) = (stride(left, rows, depth), stride(right, depth, columns));
    let out_stride = stride((out.0, out.1), rows, columns);
    // The kernels are column-major, so they are given outᵀ = rightᵀ × leftᵀ.
    #[rustfmt::skip]
    // SAFETY: each matrix lies within its slice, and the rows of `out` do not overlap.
    unsafe {
        gemm_f32::gemm::f32::get_gemm_fn()(
            columns, rows, depth,
            out.0.as_mut_ptr(), out_stride, 1, false,
            right.0.as_ptr(), right_stride, 1,
            left.0.as_ptr(), left_stride, 1,
            0.0, 1.0, false, false, false, Parallelism::None,
        )
    };
}
