/* The language of kernels: OpenCL C 1.2, which these macros also make valid CUDA. check.cl is the smallest
 * example.
 *
 * - A kernel file includes this first, after `#define HD_DOUBLES` if it uses double. Without that, write 1.0f.
 * - Includes in quotes are relative to src/ and are pasted in by the build; those in angle brackets are
 * dropped. So a header of argument structs, written in stdint's types and float, serves the host too. No bool
 * in those.
 * - CUDA is C++: cast from void *, and between float4 and its parts use .x .y .z .w and FLOAT4 alone.
 * - The only built-in functions are those at the end of this file. There is no exp, log, pow, tanh or sin.
 * - a * b + c rounds twice; write fma. There are no atomics, and nothing may depend on the size of a warp.
 * - All threads of a block reach each BARRIER(), so none returns before the last one.
 * - Index a private array only by constants, after UNROLL: else it leaves the registers. */
#ifndef HD_GPU_KERNELS_PRELUDE_H
#define HD_GPU_KERNELS_PRELUDE_H

#define HD_IN_KERNEL 1

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;

/* A kernel's parameter BUFFER(x) is read once: GLOBAL const float *x = AT(const float, x); */
#define BUFFER(name) GLOBAL char *name##_base, int64_t name##_offset
#define AT(type, name) ((GLOBAL type *)(name##_base + name##_offset))
#define IS_GIVEN(name) (name##_base != 0)

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define ALIGNED __attribute__((aligned(16))) /* for a SHARED array that is read as float4 */
/* This thread's place among all along x. */
#define ITEM ((int64_t)BLOCK_X * THREADS + THREAD)

#ifdef __OPENCL_C_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#ifdef HD_DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define KERNEL_FITTING(threads, blocks) KERNEL(threads)
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local /* declares an array, at the top of a kernel */
#define LOCAL __local  /* in the type of a pointer into one */
#define CONSTANT __constant
#define THREAD ((int)get_local_id(0))
#define THREADS ((int)get_local_size(0))
#define BLOCK_X ((int)get_group_id(0))
#define BLOCK_Y ((int)get_group_id(1))
#define BLOCK_Z ((int)get_group_id(2))
#define BLOCKS_X ((int)get_num_groups(0))
#define BLOCKS_Y ((int)get_num_groups(1))
#define BLOCKS_Z ((int)get_num_groups(2))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define FLOAT4(x, y, z, w) ((float4)(x, y, z, w))

#else

#define KERNEL(threads) extern "C" __attribute__((global, launch_bounds(threads))) void
/* Leaves registers for so many blocks on one multiprocessor. */
#define KERNEL_FITTING(threads, blocks) extern "C" __attribute__((global, launch_bounds(threads, blocks))) void
#define FUNCTION static inline __attribute__((device, always_inline))
#define GLOBAL
#define SHARED __attribute__((shared))
#define LOCAL
#define CONSTANT static __attribute__((constant))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define THREADS __nvvm_read_ptx_sreg_ntid_x()
#define BLOCK_X __nvvm_read_ptx_sreg_ctaid_x()
#define BLOCK_Y __nvvm_read_ptx_sreg_ctaid_y()
#define BLOCK_Z __nvvm_read_ptx_sreg_ctaid_z()
#define BLOCKS_X __nvvm_read_ptx_sreg_nctaid_x()
#define BLOCKS_Y __nvvm_read_ptx_sreg_nctaid_y()
#define BLOCKS_Z __nvvm_read_ptx_sreg_nctaid_z()
#define BARRIER() __syncthreads()
#define FLOAT4(x, y, z, w) (float4{x, y, z, w})

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__

typedef float float2 __attribute__((ext_vector_type(2)));
typedef float float4 __attribute__((ext_vector_type(4)));
typedef int int2 __attribute__((ext_vector_type(2)));
typedef int int4 __attribute__((ext_vector_type(4)));

/* clang-format off */
#define REAL_FUNCTIONS(real, f)                                                                                \
    FUNCTION real sqrt(real x) { return __builtin_sqrt##f(x); }                                                \
    FUNCTION real fabs(real x) { return __builtin_fabs##f(x); }                                                \
    FUNCTION real floor(real x) { return __builtin_floor##f(x); }                                              \
    FUNCTION real ceil(real x) { return __builtin_ceil##f(x); }                                                \
    FUNCTION real trunc(real x) { return __builtin_trunc##f(x); }                                              \
    FUNCTION real rint(real x) { return __builtin_rint##f(x); }                                                \
    FUNCTION real fmin(real a, real b) { return __builtin_fmin##f(a, b); }                                     \
    FUNCTION real fmax(real a, real b) { return __builtin_fmax##f(a, b); }                                     \
    FUNCTION real copysign(real a, real b) { return __builtin_copysign##f(a, b); }                             \
    FUNCTION real fma(real a, real b, real c) { return __builtin_fma##f(a, b, c); }                            \
    FUNCTION int isnan(real x) { return x != x; }                                                              \
    FUNCTION int isinf(real x) { return fabs(x) == INFINITY; }                                                 \
    FUNCTION int isfinite(real x) { return fabs(x) < INFINITY; }
REAL_FUNCTIONS(float, f)
#ifdef HD_DOUBLES
REAL_FUNCTIONS(double, )
#endif

/* As in OpenCL, all arguments have one type. */
template <class T> FUNCTION T min(T a, T b) { return b < a ? b : a; }
template <class T> FUNCTION T max(T a, T b) { return a < b ? b : a; }
template <class T> FUNCTION T clamp(T x, T low, T high) { return min(max(x, low), high); }
FUNCTION uint32_t mul_hi(uint32_t a, uint32_t b) { return __nvvm_mulhi_ui(a, b); }
FUNCTION uint64_t mul_hi(uint64_t a, uint64_t b) { return __nvvm_mulhi_ull(a, b); }
/* clang-format on */

#define as_int(x) __builtin_bit_cast(int32_t, x)
#define as_uint(x) __builtin_bit_cast(uint32_t, x)
#define as_float(x) __builtin_bit_cast(float, x)
#define as_long(x) __builtin_bit_cast(int64_t, x)
#define as_ulong(x) __builtin_bit_cast(uint64_t, x)
#define as_double(x) __builtin_bit_cast(double, x)

#endif
#endif
