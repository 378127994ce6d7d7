/* A module of ABI version 1, written without the header. Modules like it are in users' hands:
 * if this file stops working, fix the runtime and leave the file alone. */

struct block {
    unsigned index[3], blocks[3], threads[3];
    unsigned shared_size;
    void *shared;
    int (*is_cancelled)(const struct block *);
    const void *runtime;
};

struct param {
    unsigned kind, size, offset;
};

struct kernel {
    int (*run)(const struct block *, const void *);
    const struct param *params;
    unsigned param_count;
};

struct args {
    short status;
    const unsigned *in;
    unsigned *out;
};

/* The last block reports all that it was given. */
static int report(const struct block *block, const void *packed) {
    const struct args *args = packed;
    for (int d = 0; d < 3; d++)
        if (block->index[d] != block->blocks[d] - 1) return 0;
    for (int d = 0; d < 3; d++) {
        args->out[d] = block->index[d];
        args->out[3 + d] = block->blocks[d];
        args->out[6 + d] = block->threads[d];
    }
    args->out[9] = block->shared_size;
    args->out[10] = block->shared && (unsigned long)block->shared % 64 == 0;
    args->out[11] = (unsigned long)packed % 16 == 0;
    args->out[12] = block->is_cancelled(block);
    args->out[13] = *args->in;
    return args->status;
}

static const struct param params[] = {{1, 2, 0}, {2, 8, 8}, {3, 8, 16}};

const struct kernel kernstream_v1_kernel_report = {report, params, 3};
