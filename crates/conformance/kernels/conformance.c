/* The kernels of the conformance suite: one portable source for every device. */

KS_KERNEL(noop) {}

KS_KERNEL(saxpy, KS_VALUE(float, a), KS_IN(float, x), KS_OUT(float, y), KS_VALUE(uint32_t, n)) {
    uint32_t i = KS_GLOBAL_X;
    if (i < n) y[i] += a * x[i];
}

KS_KERNEL(iota, KS_OUT(uint32_t, out), KS_VALUE(uint32_t, first), KS_VALUE(uint32_t, n)) {
    uint32_t i = KS_GLOBAL_X;
    if (i >= n) return;
    out[i] = first + i;
}

KS_KERNEL(add, KS_IN(uint32_t, x), KS_OUT(uint32_t, y), KS_VALUE(uint32_t, n)) {
    uint32_t i = KS_GLOBAL_X;
    if (i < n) y[i] += x[i];
}

/* Steps that do not commute, so the result tells the order that they ran in. */
KS_KERNEL(horner, KS_OUT(uint32_t, total), KS_VALUE(uint32_t, digit)) {
    total[0] = total[0] * 31u + digit;
}

KS_KERNEL(invert_bytes, KS_IN(uint8_t, from), KS_OUT(uint8_t, to), KS_VALUE(uint32_t, n)) {
    uint32_t i = KS_GLOBAL_X;
    if (i < n) to[i] = (uint8_t)~from[i];
}

/* Narrow and wide parameters alternate, so that wrong padding shows. */
KS_KERNEL(scalars, KS_VALUE(int8_t, a), KS_VALUE(int64_t, b), KS_VALUE(uint8_t, c),
          KS_VALUE(int16_t, d), KS_VALUE(uint32_t, e), KS_VALUE(uint16_t, f),
          KS_VALUE(uint64_t, g), KS_VALUE(int32_t, h), KS_OUT(int64_t, out), KS_VALUE(float, i)) {
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
    out[4] = e;
    out[5] = f;
    out[6] = (int64_t)g;
    out[7] = h;
    out[8] = (int64_t)(i * 4.0f);
}

typedef struct {
    uint64_t offset;
    uint32_t scale;
    uint16_t low;
    uint16_t high;
} Affine;

KS_KERNEL(affine, KS_VALUE(uint8_t, x), KS_VALUE(Affine, f), KS_OUT(uint64_t, out)) {
    out[0] = f.offset + (uint64_t)f.scale * x;
    out[1] = f.low;
    out[2] = f.high;
}

KS_KERNEL(sixteen, KS_OUT(uint32_t, out), KS_VALUE(uint32_t, a), KS_VALUE(uint32_t, b),
          KS_VALUE(uint32_t, c), KS_VALUE(uint32_t, d), KS_VALUE(uint32_t, e),
          KS_VALUE(uint32_t, f), KS_VALUE(uint32_t, g), KS_VALUE(uint32_t, h),
          KS_VALUE(uint32_t, i), KS_VALUE(uint32_t, j), KS_VALUE(uint32_t, k),
          KS_VALUE(uint32_t, l), KS_VALUE(uint32_t, m), KS_VALUE(uint32_t, n),
          KS_VALUE(uint32_t, o)) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e;
    out[5] = f; out[6] = g; out[7] = h; out[8] = i; out[9] = j;
    out[10] = k; out[11] = l; out[12] = m; out[13] = n; out[14] = o;
}

KS_FUNCTION uint32_t pack(uint32_t x, uint32_t y, uint32_t z) { return x | y << 10 | z << 20; }

/* Adds, so that a thread that ran twice shows. */
KS_KERNEL(coordinates, KS_OUT(uint32_t, out)) {
    uint32_t width = KS_BLOCKS_X * KS_THREADS_X, height = KS_BLOCKS_Y * KS_THREADS_Y;
    uint32_t at = 4 * (KS_GLOBAL_X + width * (KS_GLOBAL_Y + height * KS_GLOBAL_Z));
    out[at] += pack(KS_BLOCK_X, KS_BLOCK_Y, KS_BLOCK_Z);
    out[at + 1] += pack(KS_THREAD_X, KS_THREAD_Y, KS_THREAD_Z);
    out[at + 2] += pack(KS_BLOCKS_X, KS_BLOCKS_Y, KS_BLOCKS_Z);
    out[at + 3] += pack(KS_THREADS_X, KS_THREADS_Y, KS_THREADS_Z);
}

KS_FUNCTION float first_of(KS_GLOBAL const float *values) { return values[0]; }

KS_KERNEL(functions, KS_IN(float, in), KS_OUT(float, out)) {
    float x = first_of(in);
    out[0] = expf(x);
    out[1] = logf(x);
    out[2] = sqrtf(x);
    out[3] = fabsf(-x);
    out[4] = fminf(x, 1.0f);
    out[5] = fmaxf(x, 1.0f);
    out[6] = tanhf(x);
    out[7] = erff(x);
    out[8] = floorf(x + 2.0f);
    out[9] = powf(x, 3.0f);
    out[10] = sinf(x);
    out[11] = cosf(x);
    out[12] = fmaf(x, 2.0f, 1.0f);
}

/* Keeps the device busy: each round needs the one before it. */
KS_KERNEL(churn, KS_OUT(uint32_t, state), KS_VALUE(uint32_t, rounds)) {
    uint32_t x = state[0];
    for (uint32_t round = 0; round < rounds; round++) x = (x ^ (x >> 15)) * 2654435761u + 1u;
    state[0] = x;
}
