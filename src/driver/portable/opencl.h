/* Portable kernels as OpenCL C 1.2. include/kernstream_module.h describes the macros. */
#define KS_OPENCL 1
#define KS_KERNEL(name, ...) __kernel void name(__VA_ARGS__)
#define KS_VALUE(type, name) type name
#define KS_IN(type, name) __global type const *restrict name
#define KS_OUT(type, name) __global type *restrict name
#define KS_FUNCTION static inline __attribute__((unused))
#define KS_GLOBAL __global

#define KS_GLOBAL_X ((uint)get_global_id(0))
#define KS_GLOBAL_Y ((uint)get_global_id(1))
#define KS_GLOBAL_Z ((uint)get_global_id(2))
#define KS_BLOCK_X ((uint)get_group_id(0))
#define KS_BLOCK_Y ((uint)get_group_id(1))
#define KS_BLOCK_Z ((uint)get_group_id(2))
#define KS_BLOCKS_X ((uint)get_num_groups(0))
#define KS_BLOCKS_Y ((uint)get_num_groups(1))
#define KS_BLOCKS_Z ((uint)get_num_groups(2))
#define KS_THREAD_X ((uint)get_local_id(0))
#define KS_THREAD_Y ((uint)get_local_id(1))
#define KS_THREAD_Z ((uint)get_local_id(2))
#define KS_THREADS_X ((uint)get_local_size(0))
#define KS_THREADS_Y ((uint)get_local_size(1))
#define KS_THREADS_Z ((uint)get_local_size(2))

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;

/* Functions, so that arguments convert as in C and a variable may be called `exp` or `floor`. */
KS_FUNCTION float ks_expf(float x) { return exp(x); }
#define expf ks_expf
KS_FUNCTION float ks_logf(float x) { return log(x); }
#define logf ks_logf
KS_FUNCTION float ks_sqrtf(float x) { return sqrt(x); }
#define sqrtf ks_sqrtf
KS_FUNCTION float ks_fabsf(float x) { return fabs(x); }
#define fabsf ks_fabsf
KS_FUNCTION float ks_tanhf(float x) { return tanh(x); }
#define tanhf ks_tanhf
KS_FUNCTION float ks_erff(float x) { return erf(x); }
#define erff ks_erff
KS_FUNCTION float ks_floorf(float x) { return floor(x); }
#define floorf ks_floorf
KS_FUNCTION float ks_sinf(float x) { return sin(x); }
#define sinf ks_sinf
KS_FUNCTION float ks_cosf(float x) { return cos(x); }
#define cosf ks_cosf
KS_FUNCTION float ks_fminf(float x, float y) { return fmin(x, y); }
#define fminf ks_fminf
KS_FUNCTION float ks_fmaxf(float x, float y) { return fmax(x, y); }
#define fmaxf ks_fmaxf
KS_FUNCTION float ks_powf(float x, float y) { return pow(x, y); }
#define powf ks_powf
KS_FUNCTION float ks_fmaf(float x, float y, float z) { return fma(x, y, z); }
#define fmaf ks_fmaf
