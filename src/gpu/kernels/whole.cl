/* Element-wise operators on integers, and casts to and from them. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/element.h"
#include "gpu/kernels/whole.h"

/* It is cut towards zero and saturates. NaN is 0. */
FUNCTION int64_t whole_of(float x) {
    const int64_t largest = 0x7fffffffffffffffL;
    return x >= 0x1p63f ? largest : x <= -0x1p63f ? -largest - 1 : isnan(x) ? 0 : (int64_t)x;
}

FUNCTION int64_t whole_step(int function, int64_t a, int64_t b, int64_t c) {
    int64_t quotient = 0, rest = 0;
    if (function >= HD_WHOLE_div && b != 0) {
        quotient = b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
        rest = (int64_t)((uint64_t)a - (uint64_t)quotient * (uint64_t)b);
    }
    int overshoots = rest != 0 && (rest < 0) != (b < 0);
    switch (function) {
#define WHOLE_CASE(name, result)                                                                               \
    case HD_WHOLE_##name:                                                                                      \
        return (int64_t)(result);
        HD_WHOLE_FUNCTIONS(WHOLE_CASE)
    }
    return rest;
}

KERNEL(HD_BLOCK) map_wholes(BUFFER(y), BUFFER(x0), BUFFER(x1), BUFFER(x2), hd_whole_args args) {
    if (INDEX >= args.count)
        return;
    quotients q = split(INDEX, &args.radix);
    int from = follow(q, &args.steps[1]), to = follow(q, &args.steps[0]);
    int64_t a = args.types[1] == HD_AS_FLOAT ? whole_of(AT(const float, x0)[from])
                                             : read_whole(AT(const char, x0), from, args.types[1]);
    int64_t b = IS_GIVEN(x1) ? read_whole(AT(const char, x1), follow(q, &args.steps[2]), args.types[2]) : a;
    int64_t c = IS_GIVEN(x2) ? read_whole(AT(const char, x2), follow(q, &args.steps[3]), args.types[3]) : b;
    int64_t result = whole_step(args.function, a, b, c);
    if (args.types[0] == HD_AS_FLOAT)
        AT(float, y)[to] = (float)result;
    else
        write_whole(AT(char, y), to, args.types[0], result);
}
