/* The instructions that only read and write registers. */
#include <math.h>
#include <string.h>

#include "ptx.h"

/* Sets the result to an expression of a, b and c, which are the operands after `read`. */
#define EACH(number, read, write, expression)                                                                  \
    do {                                                                                                       \
        source from_a = source_of(g, &i->at[1]), from_b = source_of(g, &i->at[2]);                             \
        source from_c = source_of(g, &i->at[3]);                                                               \
        uint64_t *result = g->registers[i->at[0].reg];                                                         \
        for (int k = 0, count = g->count; k < count; k++) {                                                    \
            unsigned thread = g->threads[k];                                                                   \
            number a = read(from_a.values[thread & from_a.mask], t);                                           \
            number b = read(from_b.values[thread & from_b.mask], t);                                           \
            number c = read(from_c.values[thread & from_c.mask], t);                                           \
            (void)b, (void)c;                                                                                  \
            result[thread] = write(expression, t);                                                             \
        }                                                                                                      \
        return true;                                                                                           \
    } while (0)
#define AS_IS(x, t) (x)
#define BITS(expression) EACH(uint64_t, AS_IS, AS_IS, expression)
#define WHOLE(expression) EACH(uint64_t, extend, AS_IS, expression)
/* Rounding a float's sum, product, quotient or root first to a double changes nothing. */
#define REAL(expression) EACH(double, real_of, bits_of, expression)

static inline float float_of(uint64_t bits) {
    float narrow;
    memcpy(&narrow, &bits, sizeof narrow);
    return narrow;
}

static inline uint64_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double real_of(uint64_t bits, type t) {
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return t.bits == 64 ? wide : float_of(bits);
}

static inline uint64_t bits_of(double value, type t) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return t.bits == 64 ? bits : float_bits((float)value);
}

static inline bool is_less(uint64_t a, uint64_t b, type t) {
    return t.kind == 's' ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t high_half(uint64_t a, uint64_t b, type t) {
    return (
        uint64_t)((t.kind == 's' ? (__uint128_t)((__int128_t)(int64_t)a * (int64_t)b) : (__uint128_t)a * b) >>
                  t.bits);
}

static uint64_t quotient(uint64_t a, uint64_t b, type t) {
    if (b == 0)
        return UINT64_MAX;
    return t.kind == 's' ? (uint64_t)((__int128_t)(int64_t)a / (int64_t)b) : a / b;
}

static uint64_t shift_right(uint64_t a, uint32_t by, type t) {
    if (t.kind == 's')
        return (uint64_t)((int64_t)a >> (by < 64 ? by : 63));
    return by < 64 ? a >> by : 0;
}

static uint64_t funnel(uint64_t low, uint64_t high, unsigned by, bool left) {
    uint64_t both = high << 32 | (uint32_t)low;
    return left ? both << by >> 32 : both >> by;
}

static uint64_t bit_field(uint64_t a, uint8_t first, uint8_t count, type t) {
    return count == 0 ? 0 : extend(shift_right(a, first, t), (type){t.kind, count < 64 ? count : 64});
}

static uint64_t convert(uint64_t bits, const instruction *i) {
    type to = i->type, from = i->from;
    if (from.kind != 'f') {
        uint64_t x = extend(bits, from);
        if (to.kind != 'f')
            return extend(x, to);
        if (to.bits == 32)
            return float_bits(from.kind == 's' ? (float)(int64_t)x : (float)x);
        return bits_of(from.kind == 's' ? (double)(int64_t)x : (double)x, to);
    }
    double x = real_of(bits, from);
    x = i->modes & RNI   ? rint(x)
        : i->modes & RZI ? trunc(x)
        : i->modes & RMI ? floor(x)
        : i->modes & RPI ? ceil(x)
                         : x;
    if (to.kind == 'f')
        return bits_of(x, to);
    /* It saturates. NaN gives zero from a float to at most 32 bits, and else the sign bit alone. */
    int digits = to.bits - (to.kind == 's');
    uint64_t most = UINT64_MAX >> (64 - digits);
    if (isnan(x))
        return from.bits == 64 || to.bits == 64 ? extend((uint64_t)1 << (to.bits - 1), to) : 0;
    if (x >= ldexp(1, digits))
        return most;
    if (to.kind == 's')
        return x < -ldexp(1, digits) ? ~most : (uint64_t)(int64_t)x;
    return x < 0 ? 0 : (uint64_t)x;
}

#ifdef __x86_64__
__attribute__((target_clones("fma", "default")))
#endif
static bool
fuse(const instruction *i, const group *g) {
    const type t = i->type;
    if (t.bits == 32)
        BITS(float_bits(fmaf(float_of(a), float_of(b), float_of(c))));
    REAL(fma(a, b, c));
}

static bool compute_real(const instruction *i, const group *g) {
    const type t = i->type;
    switch (i->op) {
    case OP_add:
        REAL(a + b);
    case OP_sub:
        REAL(a - b);
    case OP_mul:
        REAL(a * b);
    case OP_fma:
        return fuse(i, g);
    case OP_div:
        REAL(a / b);
    case OP_rcp:
        REAL(1 / a);
    case OP_sqrt:
        REAL(sqrt(a));
    case OP_neg:
        REAL(-a);
    case OP_abs:
        REAL(fabs(a));
    case OP_min:
        REAL(fmin(a, b));
    case OP_max:
        REAL(fmax(a, b));
    case OP_setp:
        EACH(double, real_of, AS_IS,
             (i->modes & (a < b    ? LESS
                          : a == b ? EQUAL
                          : a > b  ? GREATER
                                   : UNORDERED)) != 0);
    default:
        return fault("it is not known for real numbers");
    }
}

static bool compute_whole(const instruction *i, const group *g) {
    const type t = i->type;
    switch (i->op) {
    case OP_add:
        BITS(a + b);
    case OP_sub:
        BITS(a - b);
    case OP_mul:
        WHOLE(i->modes & HIGH ? high_half(a, b, t) : a * b);
    case OP_mad:
        BITS((i->modes & HIGH ? high_half(extend(a, t), extend(b, t), t) : extend(a, t) * extend(b, t)) + c);
    case OP_div:
        WHOLE(quotient(a, b, t));
    case OP_rem:
        WHOLE(a - quotient(a, b, t) * b);
    case OP_neg:
        BITS(-a);
    case OP_abs:
        WHOLE((int64_t)a < 0 ? -a : a);
    case OP_min:
        WHOLE(is_less(a, b, t) ? a : b);
    case OP_max:
        WHOLE(is_less(a, b, t) ? b : a);
    case OP_and:
        BITS(a & b);
    case OP_or:
        BITS(a | b);
    case OP_xor:
        BITS(a ^ b);
    case OP_not:
        BITS(~a);
    case OP_shl:
        BITS((uint32_t)b < 64 ? a << (uint32_t)b : 0);
    case OP_shr:
        BITS(shift_right(extend(a, t), (uint32_t)b, t));
    case OP_shf:
        BITS(funnel(a, b, c & 31, i->modes & LEFT));
    case OP_bfe:
        WHOLE(bit_field(a, (uint8_t)b, (uint8_t)c, t));
    case OP_popc:
        WHOLE((uint64_t)__builtin_popcountll(a));
    case OP_clz:
        WHOLE((uint64_t)(a ? __builtin_clzll(a) - (64 - t.bits) : t.bits));
    case OP_setp:
        WHOLE((i->modes & (a == b ? EQUAL : is_less(a, b, t) ? LESS : GREATER)) != 0);
    default:
        return fault("it is not known for whole numbers");
    }
}

static bool unpack(const instruction *i, const group *g) {
    source from = source_of(g, &i->at[2]);
    for (int k = 0; k < g->count; k++) {
        unsigned thread = g->threads[k];
        uint64_t both = from.values[thread & from.mask];
        g->registers[i->at[0].reg][thread] = both;
        g->registers[i->at[1].reg][thread] = both >> i->type.bits / 2;
    }
    return true;
}

bool compute(const instruction *i, const group *g) {
    const type t = i->type;
    switch (i->op) {
    case OP_mov:
    case OP_cvta: /* an address says which memory it is in */
        BITS(a);
    case OP_selp:
        BITS(c & 1 ? a : b);
    case OP_cvt:
        BITS(convert(a, i));
    case OP_pack:
        BITS(extend(a, (type){'b', t.bits / 2}) | b << t.bits / 2);
    case OP_unpack:
        return unpack(i, g);
    default:
        return t.kind == 'f' ? compute_real(i, g) : compute_whole(i, g);
    }
}
