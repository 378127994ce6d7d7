/* Portable kernels as CUDA and HIP. include/kernstream_module.h describes the macros. */
#define KS_KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
#define KS_VALUE(type, name) type name
#define KS_IN(type, name) type const *__restrict__ name
#define KS_OUT(type, name) type *__restrict__ name
#define KS_FUNCTION static __device__ inline
#define KS_GLOBAL

#define KS_GLOBAL_X (KS_BLOCK_X * KS_THREADS_X + KS_THREAD_X)
#define KS_GLOBAL_Y (KS_BLOCK_Y * KS_THREADS_Y + KS_THREAD_Y)
#define KS_GLOBAL_Z (KS_BLOCK_Z * KS_THREADS_Z + KS_THREAD_Z)
#define KS_BLOCK_X ((uint32_t)blockIdx.x)
#define KS_BLOCK_Y ((uint32_t)blockIdx.y)
#define KS_BLOCK_Z ((uint32_t)blockIdx.z)
#define KS_BLOCKS_X ((uint32_t)gridDim.x)
#define KS_BLOCKS_Y ((uint32_t)gridDim.y)
#define KS_BLOCKS_Z ((uint32_t)gridDim.z)
#define KS_THREAD_X ((uint32_t)threadIdx.x)
#define KS_THREAD_Y ((uint32_t)threadIdx.y)
#define KS_THREAD_Z ((uint32_t)threadIdx.z)
#define KS_THREADS_X ((uint32_t)blockDim.x)
#define KS_THREADS_Y ((uint32_t)blockDim.y)
#define KS_THREADS_Z ((uint32_t)blockDim.z)

/* The run-time compilers have the maths functions built in, but no standard headers. */
#if defined(__CUDACC_RTC__) || defined(__HIPCC_RTC__)
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif
