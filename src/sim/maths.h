/* Elementary functions in the operations on `real`, so that they round alike on every processor with FMA and on
 * a GPU. */
#ifndef HD_SIM_MATHS_H
#define HD_SIM_MATHS_H

#define LOG2_OF_E 0x1.71547652b82fep0
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* Within two units of the last place. Beyond +-708 it stays at those values. */
HD_INLINE real exponential(real x) {
    const double terms[] = {1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
                            1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2,     1,          1};
    const double shift = 0x1.8p52 + 1023; /* leaves the biased exponent in the lowest bits */
    x = at_most(at_least(x, splat(-708)), splat(708));
    real shifted = fused(x, splat(LOG2_OF_E), splat(shift)), twos = shifted - shift;
    real rest = fused(twos, splat(-LN2_LOW), fused(twos, splat(-LN2_HIGH), x)), sum = splat(1.0 / 479001600);
    HD_UNROLL
    for (unsigned i = 0; i < sizeof terms / sizeof *terms; i++)
        sum = fused(sum, rest, splat(terms[i]));
    return sum * real_of(bits_of(shifted) << 52);
}

/* For positive normal numbers. */
HD_INLINE real logarithm(real x) {
    const uint64_t root_of_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    real_bits exponent = (bits_of(x) + (one - root_of_half)) >> 52;
    real twos = real_of(exponent | bits_of(splat(0x1p52))) - (0x1p52 + 1023);
    real near_one = real_of(bits_of(x) - (exponent << 52) + one);
    real z = (near_one - 1) / (near_one + 1), square = z * z, sum = splat(2.0 / 21);
    HD_UNROLL
    for (int odd = 19; odd > 0; odd -= 2)
        sum = fused(sum, square, splat(2.0 / odd));
    return fused(twos, splat(LN2_HIGH), fused(twos, splat(LN2_LOW), sum * z));
}

/* For x >= 0. The powers 1 to 4 are products. */
HD_INLINE real power(real x, real exponent) {
    truth first = equal(exponent, splat(1));
    if (everywhere(first))
        return x;
    truth second = equal(exponent, splat(2)), third = equal(exponent, splat(3));
    truth whole = either(either(first, second), either(third, equal(exponent, splat(4))));
    real square = x * x, product = pick(first, x, pick(second, square, square * pick(third, x, square)));
    if (everywhere(whole))
        return product;
    real of_zero =
        pick(above(exponent, splat(0)), x, pick(equal(exponent, splat(0)), splat(1), splat(INFINITY)));
    return pick(whole, product, pick(above(x, splat(0)), exponential(exponent * logarithm(x)), of_zero));
}

#endif
