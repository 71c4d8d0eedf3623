/* What whole.cl and its host code share. */
#ifndef HD_GPU_KERNELS_WHOLE_H
#define HD_GPU_KERNELS_WHOLE_H

#include "gpu/kernels/index.h"

/* Each is an operator, and its result from a, b and c. An operand that is absent is the one before it. */
/* clang-format off */
#define HD_WHOLE_FUNCTIONS(X) \
    X(add, (uint64_t)a + (uint64_t)b) X(sub, (uint64_t)a - (uint64_t)b) X(mul, (uint64_t)a * (uint64_t)b) \
    X(neg, 0 - (uint64_t)a) X(abs, max(a, (int64_t)(0 - (uint64_t)a))) X(max, max(a, b)) X(min, min(a, b)) \
    X(equal, a == b) X(greater, a > b) X(less, a < b) X(greater_or_equal, a >= b) X(less_or_equal, a <= b) \
    X(bitwise_and, a & b) X(bitwise_or, a | b) X(bitwise_xor, a ^ b) X(where, a ? b : c) \
    X(clip, min(max(a, b), c)) X(cast, a) X(div, quotient) X(floor_div, quotient - overshoots) \
    X(mod, overshoots ? rest + b : rest)
/* clang-format on */

#define HD_WHOLE_NAME(name, result) HD_WHOLE_##name,
enum { HD_WHOLE_FUNCTIONS(HD_WHOLE_NAME) HD_WHOLE_fmod };

/* For the result, and then each operand. */
typedef struct hd_whole_args {
    int32_t count, function, types[4];
    hd_radix radix;
    hd_steps steps[4];
} hd_whole_args;

#endif
