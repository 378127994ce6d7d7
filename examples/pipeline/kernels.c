/* Blur and edge detection, in integers so that every device gives the same picture.
 *
 * `grey` adds a margin and widens the rows to a whole number of blocks, `pitch` bytes. The
 * filters then need no bounds checks, which lets a CPU vectorise them. Each thread reads the
 * window whose top left corner it is, so each filter eats some of the margin. */

KS_FUNCTION uint32_t nearest(uint32_t padded, uint32_t margin, uint32_t size) {
    uint32_t i = padded < margin ? 0 : padded - margin;
    return i < size ? i : size - 1;
}

KS_KERNEL(grey, KS_IN(uint8_t, rgba), KS_OUT(uint8_t, out), KS_VALUE(uint32_t, pitch),
          KS_VALUE(uint32_t, width), KS_VALUE(uint32_t, height), KS_VALUE(uint32_t, margin)) {
    size_t x = nearest(KS_GLOBAL_X, margin, width), y = nearest(KS_GLOBAL_Y, margin, height);
    KS_GLOBAL const uint8_t *p = rgba + 4 * (y * width + x);
    uint32_t luma = (77 * p[0] + 150 * p[1] + 29 * p[2]) >> 8;
    /* What is transparent shows white. */
    out[(size_t)KS_GLOBAL_Y * pitch + KS_GLOBAL_X] = 255 - (255 - luma) * p[3] / 255;
}

KS_FUNCTION int blur_row(KS_GLOBAL const uint8_t *p) {
    return p[0] + 4 * p[1] + 6 * p[2] + 4 * p[3] + p[4];
}

/* A 5 x 5 binomial filter. */
KS_KERNEL(blur, KS_IN(uint8_t, in), KS_OUT(uint8_t, out), KS_VALUE(uint32_t, pitch)) {
    size_t row = pitch, i = KS_GLOBAL_Y * row + KS_GLOBAL_X;
    KS_GLOBAL const uint8_t *p = in + i;
    int sum = blur_row(p) + 4 * blur_row(p + row) + 6 * blur_row(p + 2 * row) +
              4 * blur_row(p + 3 * row) + blur_row(p + 4 * row);
    out[i] = (sum + 128) >> 8;
}

/* The Sobel operator. */
KS_KERNEL(edges, KS_IN(uint8_t, in), KS_OUT(uint8_t, out), KS_VALUE(uint32_t, pitch)) {
    size_t row = pitch, i = KS_GLOBAL_Y * row + KS_GLOBAL_X;
    KS_GLOBAL const uint8_t *a = in + i, *b = a + row, *c = b + row;
    int dx = (a[2] + 2 * b[2] + c[2]) - (a[0] + 2 * b[0] + c[0]);
    int dy = (c[0] + 2 * c[1] + c[2]) - (a[0] + 2 * a[1] + a[2]);
    int strength = (dx < 0 ? -dx : dx) + (dy < 0 ? -dy : dy);
    out[i] = strength < 255 ? strength : 255;
}
