/* The portable kernels. WIDTH, HEAD, WORDS, POSITIONS, EPSILON, PANEL, PATCH_ROWS and
 * PATCH_COLUMNS are defined in front of this text. A token is three numbers: its id, and the
 * first and the end row of its text. */

KS_FUNCTION void layer_norm(KS_GLOBAL float *row, KS_GLOBAL const float *norm) {
    float mean = 0, variance = 0;
    for (int i = 0; i < WIDTH; i++) mean += row[i];
    mean /= WIDTH;
    for (int i = 0; i < WIDTH; i++) variance += (row[i] - mean) * (row[i] - mean);
    float scale = 1 / sqrtf(variance / WIDTH + EPSILON);
    for (int i = 0; i < WIDTH; i++) row[i] = (row[i] - mean) * scale * norm[i] + norm[WIDTH + i];
}

/* x: rows. */
KS_KERNEL(embed, KS_VALUE(uint32_t, rows), KS_IN(uint32_t, tokens), KS_IN(float, tables),
          KS_OUT(float, hidden)) {
    size_t row = KS_GLOBAL_X;
    if (row >= rows) return;
    size_t id = tokens[3 * row], position = row - tokens[3 * row + 1];
    for (int i = 0; i < WIDTH; i++)
        hidden[row * WIDTH + i] = tables[id * WIDTH + i] + tables[(WORDS + position) * WIDTH + i];
    layer_norm(hidden + row * WIDTH, tables + (size_t)(WORDS + POSITIONS) * WIDTH);
}

/* A thread keeps one patch of the output in registers. x: patches across; y: down; z: planes. */
KS_KERNEL(linear, KS_VALUE(uint32_t, rows), KS_VALUE(uint64_t, input_plane),
          KS_VALUE(uint64_t, output_plane), KS_VALUE(uint32_t, activated), KS_IN(float, weights),
          KS_IN(float, input), KS_OUT(float, output)) {
    size_t column = KS_GLOBAL_X * PATCH_COLUMNS, first = KS_GLOBAL_Y * PATCH_ROWS;
    size_t plane = KS_GLOBAL_Z;
    if (first >= rows) return;
    KS_GLOBAL const float *bias = weights + plane * (WIDTH + 1) * WIDTH;
    KS_GLOBAL const float *panel = bias + WIDTH + column / PANEL * PANEL * WIDTH + column % PANEL;
    KS_GLOBAL const float *from[PATCH_ROWS];
    float patch[PATCH_ROWS][PATCH_COLUMNS];
    for (int r = 0; r < PATCH_ROWS; r++) {
        from[r] = input + plane * input_plane + (first + r < rows ? first + r : first) * WIDTH;
        for (int c = 0; c < PATCH_COLUMNS; c++) patch[r][c] = bias[column + c];
    }
    for (int k = 0; k < WIDTH; k++) {
#pragma unroll
        for (int r = 0; r < PATCH_ROWS; r++) {
#pragma unroll
            for (int c = 0; c < PATCH_COLUMNS; c++) patch[r][c] += from[r][k] * panel[k * PANEL + c];
        }
    }
    for (int r = 0; r < PATCH_ROWS && first + r < rows; r++) {
        KS_GLOBAL float *to = output + plane * output_plane + (first + r) * WIDTH + column;
        for (int c = 0; c < PATCH_COLUMNS; c++) {
            float x = patch[r][c];
            to[c] = activated ? 0.5f * x * (1 + erff(x * 0.70710678f)) : x;
        }
    }
}

/* The softmax is rescaled as it goes, so it needs no room for scores. x: rows; y: heads. */
KS_KERNEL(attend, KS_VALUE(uint32_t, rows), KS_VALUE(uint64_t, plane), KS_IN(uint32_t, tokens),
          KS_IN(float, planes), KS_OUT(float, output)) {
    size_t row = KS_GLOBAL_X, start = KS_GLOBAL_Y * HEAD;
    if (row >= rows) return;
    KS_GLOBAL const float *query = planes + row * WIDTH + start;
    float mixed[HEAD], largest = -3e38f, total = 0;
    for (int i = 0; i < HEAD; i++) mixed[i] = 0;
    for (size_t other = tokens[3 * row + 1]; other < tokens[3 * row + 2]; other++) {
        KS_GLOBAL const float *key = planes + plane + other * WIDTH + start, *value = key + plane;
        float score = 0;
        for (int i = 0; i < HEAD; i++) score += query[i] * key[i];
        score /= sqrtf(HEAD);
        float fade = score > largest ? expf(largest - score) : 1;
        largest = fmaxf(largest, score);
        float weight = expf(score - largest);
        total = total * fade + weight;
        for (int i = 0; i < HEAD; i++) mixed[i] = mixed[i] * fade + weight * value[i];
    }
    for (int i = 0; i < HEAD; i++) output[row * WIDTH + start + i] = mixed[i] / total;
}

/* x: rows. */
KS_KERNEL(add_and_norm, KS_VALUE(uint32_t, rows), KS_VALUE(uint64_t, plane),
          KS_VALUE(uint32_t, planes), KS_IN(float, norm), KS_IN(float, changes),
          KS_OUT(float, hidden)) {
    size_t row = KS_GLOBAL_X;
    if (row >= rows) return;
    for (uint32_t p = 0; p < planes; p++)
        for (int i = 0; i < WIDTH; i++) hidden[row * WIDTH + i] += changes[p * plane + row * WIDTH + i];
    layer_norm(hidden + row * WIDTH, norm);
}

/* x: texts. */
KS_KERNEL(pool, KS_VALUE(uint32_t, texts), KS_IN(uint32_t, spans), KS_IN(float, hidden),
          KS_OUT(float, output)) {
    size_t text = KS_GLOBAL_X;
    if (text >= texts) return;
    KS_GLOBAL float *sum = output + text * WIDTH;
    for (int i = 0; i < WIDTH; i++) sum[i] = 0;
    for (size_t row = spans[2 * text]; row < spans[2 * text + 1]; row++)
        for (int i = 0; i < WIDTH; i++) sum[i] += hidden[row * WIDTH + i];
    float squares = 0;
    for (int i = 0; i < WIDTH; i++) squares += sum[i] * sum[i];
    float scale = 1 / fmaxf(sqrtf(squares), 1e-12f);
    for (int i = 0; i < WIDTH; i++) sum[i] *= scale;
}
