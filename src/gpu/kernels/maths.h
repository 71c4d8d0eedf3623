/* Elementary functions of floats. A driver's own differ from one GPU to the next, and PTX has none. These are
 * Taylor series on a reduced argument, and are within a few units in the last place. */
#ifndef HD_GPU_KERNELS_MATHS_H
#define HD_GPU_KERNELS_MATHS_H

#define LN2 0.6931471806f
#define LN2_HEAD 0.693359375f /* short, so that its product with an exponent is exact */
#define LN2_TAIL -2.12194440e-4f
#define LOG2E 1.442695041f

/* For n from -126 to 127. */
FUNCTION float power_of_two(int n) {
    return as_float((uint32_t)(n + 127) << 23);
}

/* x * 2^n, for n from -252 to 254. */
FUNCTION float times_power_of_two(float x, int n) {
    return x * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

/* e^r - 1, for |r| <= ln(2) / 2. */
FUNCTION float small_expm1(float r) {
    float p = fma(fma(fma(r, 1.0f / 5040, 1.0f / 720), r, 1.0f / 120), r, 1.0f / 24);
    return fma(fma(fma(p, r, 1.0f / 6), r, 0.5f) * r, r, r);
}

/* e^x = 2^n (1 + the result), for |x| < 170 or NaN. */
FUNCTION float split_exp(float x, int *n) {
    const float rounder = 0x1.8p23f;
    float sum = fma(x, LOG2E, rounder), whole = sum - rounder;
    *n = (int16_t)as_int(sum);
    return small_expm1(fma(whole, -LN2_TAIL, fma(whole, -LN2_HEAD, x)));
}

/* NaN stays NaN. */
FUNCTION float bounded(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

FUNCTION float hd_exp(float x) {
    int n;
    float rest = split_exp(bounded(x, -110.0f, 90.0f), &n);
    return times_power_of_two(1.0f + rest, n);
}

FUNCTION float hd_expm1(float x) {
    int n;
    float rest = split_exp(bounded(x, -30.0f, 90.0f), &n), scale = power_of_two(min(n, 64));
    return fma(scale, rest, scale - 1.0f) * power_of_two(max(n, 64) - 64);
}

/* x = 2^n e^result, for a positive finite x. */
FUNCTION float split_log(float x, int *n) {
    const int root_of_half = 0x3f3504f3, is_tiny = x < FLT_MIN;
    int bits = as_int(is_tiny ? x * 0x1p24f : x) - root_of_half;
    *n = (bits >> 23) - 24 * is_tiny;
    float f = as_float((bits & 0x7fffff) + root_of_half) - 1.0f, s = f / (2.0f + f), z = s * s;
    float tail = z * fma(fma(fma(z, 2.0f / 9, 2.0f / 7), z, 2.0f / 5), z, 2.0f / 3);
    return fma(s, tail - f, f); /* 2 atanh(s), with 2s = f - sf */
}

/* n * head + (n * tail + the rest * factor) */
FUNCTION float logarithm(float x, float head, float tail, float factor) {
    int n;
    float rest = split_log(x, &n), y = fma((float)n, head, fma((float)n, tail, rest * factor));
    return x > 0 ? (x < INFINITY ? y : x) : x == 0 ? -INFINITY : NAN;
}

FUNCTION float hd_log(float x) {
    return logarithm(x, LN2_HEAD, LN2_TAIL, 1.0f);
}

FUNCTION float hd_log2(float x) {
    return logarithm(x, 1.0f, 0.0f, LOG2E);
}

FUNCTION float hd_log1p(float x) {
    float sum = 1.0f + x;
    return sum == 1.0f || sum == INFINITY ? x : hd_log(sum) * (x / (sum - 1.0f));
}

FUNCTION float hd_tanh(float x) {
    float grown = hd_expm1(2.0f * bounded(fabs(x), 0.0f, 10.0f));
    return copysign(grown / (grown + 2.0f), x);
}

FUNCTION float hd_sigmoid(float x) {
    float small = hd_exp(-fabs(x));
    return (x < 0 ? small : 1.0f) / (1.0f + small);
}

/* From 1 on it is formula 7.1.26 of Abramowitz and Stegun. */
FUNCTION float hd_erf(float x) {
    float z = x * x;
    if (z < 1.0f) {
        float p = fma(fma(fma(z, -1.0f / 6894720, 1.0f / 685440), z, -1.0f / 75600), z, 1.0f / 9360);
        p = fma(fma(fma(fma(fma(p, z, -1.0f / 1320), z, 1.0f / 216), z, -1.0f / 42), z, 0.1f), z, -1.0f / 3);
        return 1.128379167f * fma(p * z, x, x);
    }
    float t = 1.0f / fma(0.3275911f, fabs(x), 1.0f);
    float p =
        fma(fma(fma(fma(t, 1.061405429f, -1.453152027f), t, 1.421413741f), t, -0.284496736f), t, 0.254829592f);
    return copysign(fma(-p * t, hd_exp(-z), 1.0f), x);
}

/* For a positive finite x, and a finite y log2(x). The large part of y log2(x) is kept exact. */
FUNCTION float positive_pow(float x, float y) {
    int n;
    float rest = split_log(x, &n) * LOG2E, head = y * (float)n, whole = rint(head);
    rest = fma(y, rest, (head - whole) + fma(y, (float)n, -head));
    whole = bounded(whole + rint(rest), -252.0f, 254.0f);
    return times_power_of_two(1.0f + small_expm1((rest - rint(rest)) * LN2), (int)whole);
}

FUNCTION float hd_pow(float x, float y) {
    float size = fabs(x), power = 1.0f;
    int is_whole = y == rint(y);
    if (is_whole && y >= 0 && y <= 16.0f) { /* so that small powers of whole numbers are whole */
        NO_UNROLL
        for (int bits = (int)y; bits; bits >>= 1, x *= x)
            power = bits & 1 ? power * x : power;
        return power;
    }
    if (x == 1.0f || isnan(x) || isnan(y))
        return x == 1.0f ? x : NAN;
    if (size > 0 && size < INFINITY)
        power = positive_pow(size, bounded(y, -0x1p40f, 0x1p40f));
    else
        power = (size == 0) == (y < 0) ? INFINITY : 0.0f;
    if (is_whole)
        return y * 0.5f == rint(y * 0.5f) ? power : copysign(power, x);
    return x < 0 && size < INFINITY ? NAN : power;
}

/* The sine of an angle in units of 2^-64 turns. */
FUNCTION float sine_of_turns(uint64_t angle) {
    uint64_t quarters = (angle + ((uint64_t)1 << 61)) >> 62;
    float r = (float)(int64_t)(angle - (quarters << 62)) * (6.283185307f * 0x1p-64f), z = r * r;
    float sine = fma(fma(fma(fma(z, 1.0f / 362880, -1.0f / 5040), z, 1.0f / 120), z, -1.0f / 6) * z, r, r);
    float cosine = fma(fma(fma(z, -1.0f / 3628800, 1.0f / 40320), z, -1.0f / 720), z, 1.0f / 24);
    float y = quarters & 1 ? fma(fma(cosine, z, -0.5f), z, 1.0f) : sine;
    return quarters & 2 ? -y : y;
}

/* |x| in those units. The bits of 1 / 2 pi that give only whole turns are shifted out, so any size is exact. */
FUNCTION uint64_t turns_of(float x) {
    const uint64_t words[] = {0x28be60db9391054aUL, 0x7f09d5f47d4d3770UL, 0x36d8a5664f10e410UL};
    int shift = (as_int(fabs(x)) >> 23) - 150;
    uint64_t digits = (as_uint(x) & 0x7fffff) | 0x800000;
    if (shift < 0)
        return mul_hi(digits << 40, words[0]) >> min(max(-shift - 24, 0), 63) << max(24 + shift, 0);
    uint64_t high = shift < 64 ? words[0] : words[1], low = shift < 64 ? words[1] : words[2];
    return digits * (high << (shift & 63) | low >> 1 >> (63 - (shift & 63)));
}

FUNCTION float hd_sin(float x) {
    float y = fabs(x) < 0x1p-12f ? fabs(x) : sine_of_turns(turns_of(x));
    return isfinite(x) ? y * copysign(1.0f, x) : NAN;
}

FUNCTION float hd_cos(float x) {
    return isfinite(x) ? sine_of_turns(turns_of(x) + ((uint64_t)1 << 62)) : NAN;
}

#endif
