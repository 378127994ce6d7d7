/* Kernel modules for kernstream's CPU device. For C11 or C++11, with GCC or Clang.
 *
 *     KS_KERNEL(scale, KS_VALUE(float, a), KS_OUT(float, x), KS_VALUE(uint32_t, n)) {
 *         uint32_t i = KS_GLOBAL_X;
 *         if (i < n) x[i] *= a;
 *     }
 *
 *     cc -O3 -fPIC -shared -include kernstream_module.h scale.c -o scale.so -lm
 *
 * Names that begin with ks_ or KS_ are reserved.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef KERNSTREAM_MODULE_H
#define KERNSTREAM_MODULE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The ABI ----
 *
 * A module is a shared object that exports one `const ks_kernel` for each kernel, under the name
 * kernstream_v1_kernel_NAME. Nothing else is needed, so any number of translation units, in any
 * language, can be linked into one module.
 *
 * The 1 is the ABI's version, which the runtime reads before it loads any code. Within a version
 * these types never change, except that ks_block may gain fields at its end. */
#define KS_ABI_VERSION 1

enum {
    KS_PARAM_VALUE = 1,     /* a scalar or a struct */
    KS_PARAM_BUFFER = 2,    /* a pointer that is only read through */
    KS_PARAM_BUFFER_MUT = 3 /* a pointer that may be written through */
};

/* Parameters are listed in the order of their offsets, and do not overlap. */
typedef struct ks_param {
    uint32_t kind;   /* KS_PARAM_* */
    uint32_t size;   /* in bytes */
    uint32_t offset; /* among the packed arguments */
} ks_param;

/* One block of a launch; valid until the kernel returns. Arrays are x, y, z. */
typedef struct ks_block {
    uint32_t index[3];    /* this block */
    uint32_t blocks[3];   /* blocks in the grid */
    uint32_t threads[3];  /* threads in a block; blocks[d] * threads[d] fits in 32 bits */
    uint32_t shared_size; /* the bytes of shared memory that the launch asked for */
    void *shared;         /* this block's own: aligned to 64, not cleared, NULL if none */
    int32_t (*is_cancelled)(const struct ks_block *block); /* 1 once nobody wants the result */
    const void *runtime;  /* private */
} ks_block;

typedef struct ks_kernel {
    /* Runs one block, on any thread, beside others. `args` is aligned to 16 bytes. A status other
     * than 0 fails the launch. It must not throw or jump out. */
    int32_t (*run)(const ks_block *block, const void *args);
    const ks_param *params;
    uint32_t param_count;
} ks_kernel;

/* ---- Writing kernels ----
 *
 * A kernel has 0 to 16 parameters, packed as the members of a struct would be. What it writes
 * through a KS_OUT must not overlap another of its buffers. */
#define KS_VALUE(type, name) (KS_PARAM_VALUE, type, , name)
#define KS_IN(type, name) (KS_PARAM_BUFFER, type const *, __restrict, name)
#define KS_OUT(type, name) (KS_PARAM_BUFFER_MUT, type *, __restrict, name)

/* KS_KERNEL(name, parameters...) { body }
 * The body runs once for each thread and returns nothing. Context::compile builds the same text
 * for OpenCL, CUDA and HIP. */
#define KS_KERNEL(...) KS_THREAD_KERNEL_(KS_FIRST_(__VA_ARGS__, ~), __VA_ARGS__)

/* KS_BLOCK_KERNEL(name, parameters...) { body }
 * The body runs once for each block and returns a status. For the CPU device only. */
#define KS_BLOCK_KERNEL(...) KS_BLOCK_KERNEL_(KS_FIRST_(__VA_ARGS__, ~), __VA_ARGS__)

#define KS_CPU 1
#define KS_FUNCTION static inline /* a helper that kernels call */
#define KS_GLOBAL                 /* qualifies a helper's pointer into a buffer */

/* In the body of either kind of kernel. */
#define KS_BLOCK_X (ks_at.block[0])
#define KS_BLOCK_Y (ks_at.block[1])
#define KS_BLOCK_Z (ks_at.block[2])
#define KS_BLOCKS_X (ks_at.blocks[0])
#define KS_BLOCKS_Y (ks_at.blocks[1])
#define KS_BLOCKS_Z (ks_at.blocks[2])
#define KS_THREADS_X (ks_at.threads[0])
#define KS_THREADS_Y (ks_at.threads[1])
#define KS_THREADS_Z (ks_at.threads[2])

/* In the body of a KS_KERNEL: the thread's place in the grid, and in its block. */
#define KS_GLOBAL_X (ks_x)
#define KS_GLOBAL_Y (ks_y)
#define KS_GLOBAL_Z (ks_z)
#define KS_THREAD_X (ks_x - KS_BLOCK_X * KS_THREADS_X)
#define KS_THREAD_Y (ks_y - KS_BLOCK_Y * KS_THREADS_Y)
#define KS_THREAD_Z (ks_z - KS_BLOCK_Z * KS_THREADS_Z)

/* In the body of a KS_BLOCK_KERNEL. */
#define KS_SHARED (ks_self->shared)
#define KS_SHARED_SIZE (ks_self->shared_size)
#define KS_IS_CANCELLED() (ks_self->is_cancelled(ks_self))

/* ---- How the macros work; nothing below is for direct use ---- */

/* A copy of the block's numbers that no store of the kernel can alias. */
typedef struct ks_place_ {
    uint32_t block[3], blocks[3], threads[3];
} ks_place_;

static inline ks_place_ ks_place_of_(const ks_block *b) {
    ks_place_ at = {{b->index[0], b->index[1], b->index[2]},
                    {b->blocks[0], b->blocks[1], b->blocks[2]},
                    {b->threads[0], b->threads[1], b->threads[2]}};
    return at;
}

#ifdef __cplusplus
#define KS_EXPORT_ extern "C" __attribute__((visibility("default")))
#define KS_ASSERT_ static_assert
#else
#define KS_EXPORT_ __attribute__((visibility("default")))
#define KS_ASSERT_ _Static_assert
#endif
#define KS_UNUSED_ __attribute__((unused))

/* The loops count global indices: the compiler then knows that they do not wrap, and vectorises.
 * A row is a function of its own, or GCC merges the loops and forgets `restrict`. */
#define KS_THREAD_KERNEL_(k, ...) KS_THREAD_KERNEL_NAMED_(k, __VA_ARGS__)
#define KS_THREAD_KERNEL_NAMED_(k, ...)                                                          \
    KS_THREAD_BODY_(k, __VA_ARGS__);                                                             \
    static __attribute__((noinline)) void ks_row_of_##k(                                         \
        const ks_block *ks_self, uint32_t ks_y,                                                  \
        uint32_t ks_z KS_EACH_(KS_RESTRICTED_, __VA_ARGS__)) {                                   \
        const ks_place_ ks_at = ks_place_of_(ks_self);                                           \
        KS_LOOP_(ks_x, 0)                                                                        \
            ks_body_of_##k(ks_at, ks_x, ks_y, ks_z KS_EACH_(KS_PASS_, __VA_ARGS__));             \
    }                                                                                            \
    static int32_t ks_block_of_##k(const ks_block *ks_self KS_EACH_(KS_PLAIN_, __VA_ARGS__)) {   \
        const ks_place_ ks_at = ks_place_of_(ks_self);                                           \
        KS_LOOP_(ks_z, 2) KS_LOOP_(ks_y, 1)                                                      \
            ks_row_of_##k(ks_self, ks_y, ks_z KS_EACH_(KS_PASS_, __VA_ARGS__));                  \
        return 0;                                                                                \
    }                                                                                            \
    KS_DEFINE_(k, (ks_self), __VA_ARGS__);                                                       \
    KS_THREAD_BODY_(k, __VA_ARGS__)
#define KS_THREAD_BODY_(k, ...)                                                                  \
    static inline __attribute__((always_inline)) void ks_body_of_##k(                            \
        KS_UNUSED_ const ks_place_ ks_at, KS_UNUSED_ const uint32_t ks_x,                        \
        KS_UNUSED_ const uint32_t ks_y,                                                          \
        KS_UNUSED_ const uint32_t ks_z KS_EACH_(KS_PLAIN_, __VA_ARGS__))
#define KS_LOOP_(i, d)                                                                           \
    for (uint32_t i = ks_at.block[d] * ks_at.threads[d], i##_end = i + ks_at.threads[d];         \
         i < i##_end; i++)

#define KS_BLOCK_KERNEL_(k, ...) KS_BLOCK_KERNEL_NAMED_(k, __VA_ARGS__)
#define KS_BLOCK_KERNEL_NAMED_(k, ...)                                                           \
    KS_BLOCK_BODY_(k, __VA_ARGS__);                                                              \
    KS_DEFINE_(k, (ks_self, ks_place_of_(ks_self)), __VA_ARGS__);                                \
    KS_BLOCK_BODY_(k, __VA_ARGS__)
#define KS_BLOCK_BODY_(k, ...)                                                                   \
    static __attribute__((noinline)) int32_t ks_block_of_##k(                                    \
        KS_UNUSED_ const ks_block *ks_self,                                                      \
        KS_UNUSED_ const ks_place_ ks_at KS_EACH_(KS_RESTRICTED_, __VA_ARGS__))

/* The last member and the last entry are there because C has no empty struct or array. */
#define KS_DEFINE_(k, leading, ...)                                                              \
    struct ks_args_of_##k { KS_EACH_(KS_MEMBER_, __VA_ARGS__) char ks_end; };                    \
    KS_ASSERT_(__alignof__(struct ks_args_of_##k) <= 16, "a parameter is aligned to over 16");   \
    static int32_t ks_run_##k(const ks_block *ks_self, const void *ks_packed) {                  \
        KS_UNUSED_ const struct ks_args_of_##k *ks_args =                                        \
            (const struct ks_args_of_##k *)ks_packed;                                            \
        return ks_block_of_##k(KS_FIELDS_ leading KS_EACH_(KS_UNPACK_, __VA_ARGS__));            \
    }                                                                                            \
    static const ks_param ks_params_of_##k[] = {KS_EACH_(KS_DESCRIBE_, __VA_ARGS__){0, 0, 0}};   \
    KS_EXPORT_ const ks_kernel kernstream_v1_kernel_##k = {                                      \
        ks_run_##k, ks_params_of_##k, sizeof ks_params_of_##k / sizeof(ks_param) - 1}

#define KS_MEMBER_(k, kind, type, qualifier, name) type name;
#define KS_PLAIN_(k, kind, type, qualifier, name) , type name
#define KS_RESTRICTED_(k, kind, type, qualifier, name) , type qualifier name
#define KS_PASS_(k, kind, type, qualifier, name) , name
#define KS_UNPACK_(k, kind, type, qualifier, name) , ks_args->name
#define KS_DESCRIBE_(k, kind, type, qualifier, name)                                             \
    {kind, sizeof(type), offsetof(struct ks_args_of_##k, name)},

/* KS_EACH_(f, kernel, parameters...) is f(kernel, the parameter's fields) for each parameter. */
#define KS_FIRST_(first, ...) first
#define KS_FIELDS_(...) __VA_ARGS__
#define KS_CALL_(f, ...) f(__VA_ARGS__)
#define KS_PICK_(k, a, b, c, d, e, f, g, h, i, j, l, m, n, o, p, q, chosen, ...) chosen
#define KS_EACH_(f, ...)                                                                         \
    KS_PICK_(__VA_ARGS__, KS_16_, KS_15_, KS_14_, KS_13_, KS_12_, KS_11_, KS_10_, KS_9_, KS_8_,  \
             KS_7_, KS_6_, KS_5_, KS_4_, KS_3_, KS_2_, KS_1_, KS_0_, ~)(f, __VA_ARGS__)
#define KS_0_(f, k)
#define KS_1_(f, k, p) KS_CALL_(f, k, KS_FIELDS_ p)
#define KS_2_(f, k, p, ...) KS_1_(f, k, p) KS_1_(f, k, __VA_ARGS__)
#define KS_3_(f, k, p, ...) KS_1_(f, k, p) KS_2_(f, k, __VA_ARGS__)
#define KS_4_(f, k, p, ...) KS_1_(f, k, p) KS_3_(f, k, __VA_ARGS__)
#define KS_5_(f, k, p, ...) KS_1_(f, k, p) KS_4_(f, k, __VA_ARGS__)
#define KS_6_(f, k, p, ...) KS_1_(f, k, p) KS_5_(f, k, __VA_ARGS__)
#define KS_7_(f, k, p, ...) KS_1_(f, k, p) KS_6_(f, k, __VA_ARGS__)
#define KS_8_(f, k, p, ...) KS_1_(f, k, p) KS_7_(f, k, __VA_ARGS__)
#define KS_9_(f, k, p, ...) KS_1_(f, k, p) KS_8_(f, k, __VA_ARGS__)
#define KS_10_(f, k, p, ...) KS_1_(f, k, p) KS_9_(f, k, __VA_ARGS__)
#define KS_11_(f, k, p, ...) KS_1_(f, k, p) KS_10_(f, k, __VA_ARGS__)
#define KS_12_(f, k, p, ...) KS_1_(f, k, p) KS_11_(f, k, __VA_ARGS__)
#define KS_13_(f, k, p, ...) KS_1_(f, k, p) KS_12_(f, k, __VA_ARGS__)
#define KS_14_(f, k, p, ...) KS_1_(f, k, p) KS_13_(f, k, __VA_ARGS__)
#define KS_15_(f, k, p, ...) KS_1_(f, k, p) KS_14_(f, k, __VA_ARGS__)
#define KS_16_(f, k, p, ...) KS_1_(f, k, p) KS_15_(f, k, __VA_ARGS__)

#endif
