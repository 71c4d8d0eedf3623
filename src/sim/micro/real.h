/* Vectors of doubles, and the operations in which models are written. */
#ifndef HD_SIM_MICRO_REAL_H
#define HD_SIM_MICRO_REAL_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(HD_EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef I /* complex.h's; here it is a current */
#define LANES 8
#elif defined(HD_MICRO_AVX512)
#include <immintrin.h>
#define LANES 8
#elif defined(HD_MICRO_AVX2)
#include <immintrin.h>
#define LANES 4
#elif defined(HD_MICRO_NEON)
#include <arm_neon.h>
#define LANES 2
#else
#define LANES 2
#endif

#ifdef HD_MICRO_COMPACT
#define HD_INLINE static inline
#define HD_UNROLL
#else
#define HD_INLINE static inline __attribute__((always_inline))
#define HD_UNROLL _Pragma("GCC unroll 16")
#endif

typedef double real __attribute__((vector_size(LANES * 8)));
typedef uint64_t real_bits __attribute__((vector_size(LANES * 8)));
typedef double unaligned_real __attribute__((vector_size(LANES * 8), aligned(8)));

HD_INLINE real load(const double *from) {
    return *(const unaligned_real *)from;
}

HD_INLINE void store(double *to, real v) {
    *(unaligned_real *)to = v;
}

HD_INLINE real splat(double value) {
    return value - (real){0};
}

/* a * b + c */
HD_INLINE real fused(real a, real b, real c) {
#if defined(HD_MICRO_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(HD_MICRO_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(HD_MICRO_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

#if defined(HD_MICRO_AVX512)
typedef uint8_t truth;
#define COMPARE(a, sign, predicate, b) _mm512_cmp_pd_mask(a, b, predicate)
#else
typedef real_bits truth;
#define COMPARE(a, sign, predicate, b) ((truth)((a)sign(b)))
#endif

HD_INLINE truth above(real a, real b) {
    return COMPARE(a, >, _CMP_GT_OQ, b);
}

HD_INLINE truth reaches(real a, real b) {
    return COMPARE(a, >=, _CMP_GE_OQ, b);
}

HD_INLINE truth equal(real a, real b) {
    return COMPARE(a, ==, _CMP_EQ_OQ, b);
}

HD_INLINE truth is_nan(real a) {
    return COMPARE(a, !=, _CMP_NEQ_UQ, a); /* NOLINT(misc-redundant-expression) */
}

HD_INLINE truth never(void) {
    return (truth){0};
}

HD_INLINE truth both(truth a, truth b) {
    return a & b;
}

HD_INLINE truth either(truth a, truth b) {
    return a | b;
}

/* A bit for each lane. */
HD_INLINE unsigned lanes_of(truth t) {
#if defined(HD_MICRO_AVX512)
    return t;
#elif defined(HD_MICRO_AVX2)
    return (unsigned)_mm256_movemask_pd((real)t);
#else
    return (unsigned)((t[0] & 1) | (t[1] & 2));
#endif
}

HD_INLINE bool everywhere(truth t) {
    return lanes_of(t) == (1U << LANES) - 1;
}

HD_INLINE real pick(truth where, real yes, real no) {
#if defined(HD_MICRO_AVX512)
    return _mm512_mask_blend_pd(where, no, yes);
#elif defined(HD_MICRO_AVX2)
    return _mm256_blendv_pd(no, yes, (real)where);
#else
    return (real)((where & (truth)yes) | (~where & (truth)no));
#endif
}

/* These two let a NaN in x through. */
HD_INLINE real at_least(real x, real bound) {
#if defined(HD_MICRO_AVX512)
    return _mm512_max_pd(bound, x);
#elif defined(HD_MICRO_AVX2)
    return _mm256_max_pd(bound, x);
#else
    return pick(above(bound, x), bound, x);
#endif
}

HD_INLINE real at_most(real x, real bound) {
#if defined(HD_MICRO_AVX512)
    return _mm512_min_pd(bound, x);
#elif defined(HD_MICRO_AVX2)
    return _mm256_min_pd(bound, x);
#else
    return pick(above(x, bound), bound, x);
#endif
}

HD_INLINE real magnitude(real x) {
    return (real)((real_bits)x & INT64_MAX);
}

HD_INLINE real_bits bits_of(real x) {
    return (real_bits)x;
}

HD_INLINE real real_of(real_bits bits) {
    return (real)bits;
}

#endif
