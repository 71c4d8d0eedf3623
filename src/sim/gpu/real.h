/* The operations of micro/real.h on one double, for a GPU's thread. */
#ifndef HD_SIM_GPU_REAL_H
#define HD_SIM_GPU_REAL_H

#define HD_INLINE FUNCTION
#define HD_UNROLL UNROLL

typedef double real;
typedef uint64_t real_bits;
typedef int truth;

#define splat(value) ((double)(value))
#define fused(a, b, c) fma((double)(a), (double)(b), (double)(c))
#define above(a, b) ((a) > (b))
#define reaches(a, b) ((a) >= (b))
#define equal(a, b) ((a) == (b))
#define never() 0
#define both(a, b) ((a) & (b))
#define either(a, b) ((a) | (b))
#define everywhere(where) (where)
#define magnitude(x) fabs(x)
#define bits_of(x) as_ulong(x)
#define real_of(bits) as_double((uint64_t)(bits))

FUNCTION real pick(truth where, real yes, real no) {
    return where ? yes : no;
}

FUNCTION real at_least(real x, real bound) {
    return bound > x ? bound : x;
}

FUNCTION real at_most(real x, real bound) {
    return x > bound ? bound : x;
}

#endif
