/* The vector type, the tile size and the few operations in which the micro-kernels are written. */
#ifndef HD_CPU_MICRO_VECTOR_H
#define HD_CPU_MICRO_VECTOR_H

#include <math.h>
#include <string.h>

#include "cpu/micro.h"

/* Under a sanitizer or SIMDe, specialising every loop would take minutes to compile, and check nothing more. */
#ifdef HD_MICRO_COMPACT
#define HD_INLINE static inline
#define HD_UNROLL
#else
#define HD_INLINE static inline __attribute__((always_inline))
#define HD_UNROLL _Pragma("GCC unroll 20")
#endif

/* MICRO(name) is this instruction set's symbol for a function. */
#define HD_MICRO_PASTE(name, suffix) hd_micro_##name##_##suffix
#define HD_MICRO_SYMBOL(name, suffix) HD_MICRO_PASTE(name, suffix)
#define MICRO(name) HD_MICRO_SYMBOL(name, HD_MICRO_SUFFIX)
#define HD_MICRO_DECLARE(name, parameters)                                                                     \
    void MICRO(name) parameters; /* NOLINT(bugprone-macro-parentheses)                                         \
                                  */
HD_MICRO_FUNCTIONS(HD_MICRO_DECLARE)

/* With 16 registers, twelve accumulators, two vectors of B and one of A fill them. With 32, the limit is the
 * pointers to the rows. */
#if defined(HD_MICRO_AVX512)
#define LANES 16
#define TILE_ROWS 8
#elif defined(HD_MICRO_AVX2)
#define LANES 8
#define TILE_ROWS 6
#elif defined(HD_MICRO_NEON)
#define LANES 4
#define TILE_ROWS 8
#else
#define LANES 4
#define TILE_ROWS 6
#endif

enum { TILE_VECTORS = 2, PANEL_WIDTH = TILE_VECTORS * LANES };

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t mask __attribute__((vector_size(LANES * 4))); /* also a vector of integers */
typedef uint8_t byte_vec __attribute__((vector_size(LANES)));

/* Unlike memcpy, a store through this tells the compiler that it changes only floats. */
typedef float unaligned_vec __attribute__((vector_size(LANES * 4), aligned(4)));

HD_INLINE vec load(const float *from) {
    return *(const unaligned_vec *)from;
}

HD_INLINE void store(float *to, vec v) {
    *(unaligned_vec *)to = v;
}

HD_INLINE vec absolute(vec v) {
    return (vec)((mask)v & INT32_MAX);
}

/* Each defines splat, first_lanes, load_tail, store_tail, multiply_add, pick, at_least, at_most, square_root,
 * widen_bytes, narrow_to_bytes, load_transposed, and exchange_lanes, which moves lane i to lane i ^ bits. */
#if defined(HD_MICRO_AVX512)
#include "cpu/micro/vector_avx512.h"
#elif defined(HD_MICRO_AVX2)
#include "cpu/micro/vector_avx2.h"
#else
#include "cpu/micro/vector_128.h"
#endif

/* These two take the first `count` lanes, or all if there are fewer. count > 0. Other lanes load as zero. */
HD_INLINE vec load_some(const float *from, int64_t count) {
    return count >= LANES ? load(from) : load_tail(from, count);
}

HD_INLINE void store_some(float *to, vec v, int64_t count) {
    if (count >= LANES)
        store(to, v);
    else
        store_tail(to, v, count);
}

HD_INLINE void add_to(float *to, vec v, int64_t lanes) {
    store_some(to, load_some(to, lanes) + v, lanes);
}

HD_INLINE vec keep(mask where, vec v) {
    return (vec)(where & (mask)v);
}

HD_INLINE mask is_nan(vec v) {
    return v != v; /* NOLINT(misc-redundant-expression) */
}

/* at_least and at_most let a NaN in their first argument through. This one lets either through. */
HD_INLINE vec larger(vec a, vec b) {
    return (vec)((mask)at_least(a, b) | is_nan(b));
}

/* multiply_add for a sum that stays in its register through a long loop. Given the choice among x86's three
 * forms of the instruction, GCC shuffles a tile's accumulators between registers and spills some. */
HD_INLINE vec accumulate(vec sum, vec a, vec b) {
#if defined(__FMA__) && !defined(__clang__) && LANES > 4
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

/* In every lane. */
HD_INLINE vec total_of_lanes(vec v) {
    HD_UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        v += exchange_lanes(v, distance);
    return v;
}

HD_INLINE float sum_of_lanes(vec v) {
    return total_of_lanes(v)[0];
}

/* Runs the statement with `at` at each vector of `count` elements and `lanes` the number in it. The statement
 * is compiled twice, so that whole vectors pay nothing for the tail. */
#define FOR_VECTORS(at, lanes, count, ...)                                                                     \
    do {                                                                                                       \
        int64_t at = 0, end_ = (count); /* NOLINT(bugprone-macro-parentheses) */                               \
        for (; (at) + LANES <= end_; (at) += LANES) {                                                          \
            const int64_t lanes = LANES;                                                                       \
            __VA_ARGS__;                                                                                       \
        }                                                                                                      \
        if ((at) < end_) {                                                                                     \
            const int64_t lanes = (end_ - (at)) & (LANES - 1);                                                 \
            __VA_ARGS__;                                                                                       \
        }                                                                                                      \
    } while (0)

#endif
