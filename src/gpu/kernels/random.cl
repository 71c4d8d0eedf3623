/* The draws of base/random.h and ops/random.c. The bits are the CPU's, so masks, integers and uniform numbers
 * from 0 to 1 are the same; other reals differ by rounding, as there are no doubles here. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/element.h"
#include "gpu/kernels/index.h"
#include "gpu/kernels/maths.h"
#include "gpu/kernels/random.h"

FUNCTION uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9UL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebUL;
    return x ^ (x >> 31);
}

FUNCTION uint64_t random_bits(uint64_t key, uint64_t index) {
    return scramble(scramble(key) + (index + 1) * 0x9e3779b97f4a7c15UL);
}

FUNCTION float fraction(uint64_t top_53_bits) {
    return (float)top_53_bits * 0x1p-53f;
}

FUNCTION float normal_draw(uint64_t key, uint64_t index) {
    uint64_t drawn = random_bits(key, 2 * index) >> 11, rest = ((uint64_t)1 << 53) - drawn;
    float log_rest = drawn < rest ? hd_log1p(-fraction(drawn)) : hd_log(fraction(rest));
    return sqrt(-2.0f * log_rest) * sine_of_turns(random_bits(key, 2 * index + 1) + ((uint64_t)1 << 62));
}

FUNCTION uint64_t draw_below(uint64_t own_key, uint64_t span) {
    uint64_t bits = own_key, surplus = (0 - span) % span;
    NO_UNROLL
    for (uint64_t again = 0; bits < surplus; again++)
        bits = random_bits(own_key, again);
    return bits % span;
}

KERNEL(HD_BLOCK) draw(BUFFER(y), BUFFER(state), hd_draw_args a) {
    if (INDEX >= a.count)
        return;
    GLOBAL const uint64_t *state = AT(const uint64_t, state);
    uint64_t key = random_bits(random_bits(random_bits(state[0], state[1]), a.stream), a.seed);
    uint64_t index = state[2] * a.sample_size + (uint64_t)INDEX, bits = random_bits(key, index);
    GLOBAL float *y = AT(float, y);
    if (a.distribution == HD_DRAW_MASK) {
        y[INDEX] = bits >> 11 >= a.least ? a.scale : 0.0f;
    } else if (a.distribution == HD_DRAW_UNIFORM) {
        float value = fma(a.scale, fraction(bits >> 11), a.offset);
        y[INDEX] = a.offset < a.high && value >= a.high ? a.offset : value;
    } else if (a.distribution == HD_DRAW_NORMAL) {
        y[INDEX] = fma(a.scale, normal_draw(key, index), a.offset);
    } else {
        write_whole(AT(char, y), INDEX, a.type, (int64_t)(a.least + draw_below(bits, a.span)));
    }
}
