/* One sub-step of each model in models.h, from its constants c and its states s. The type `real` is a vector on
 * a CPU (micro/real.h) and a double in a GPU's thread (gpu/real.h); one of those is included first. */
#ifndef HD_SIM_UPDATES_H
#define HD_SIM_UPDATES_H

#include "sim/maths.h"

#define UNUSED __attribute__((unused))
/* Gives whether it fired. */
#define NEURON(id) HD_INLINE truth id##_update(const real *c, real *s, real I)
/* Gives its output, from its source x and perhaps a potential V. */
#define SYNAPSE(id) HD_INLINE real id##_update(const real *c UNUSED, real *s UNUSED, real x, real V UNUSED)

NEURON(relay) {
    s[0] = I;
    return above(I, c[0]);
}

NEURON(leaky) {
    real V = fused(I, c[1], fused(s[0], c[0], c[2]));
    truth fired = reaches(V, c[3]);
    s[0] = pick(fired, c[4], V);
    return fired;
}

NEURON(refractory) {
    truth fired = leaky_update(c, s, pick(equal(s[1], splat(0)), I + c[5], splat(0)));
    real left = at_least(s[1] - c[6], splat(0)); /* the rounding of each subtraction decides the length */
    s[1] = pick(fired, left + c[7], left);
    return fired;
}

NEURON(morris_lecar) {
    real V = s[0], n = s[1];
    /* (1 + tanh x) / 2 is 1 / (1 + exp(-2 x)), so one exponential serves both the cosh and the second tanh. */
    real e = exponential((V - c[2]) * c[3]), square = e * e;
    real calcium = c[10] * (c[7] - V) / (1 + exponential((V - c[0]) * c[1]));
    real others = fused(c[11] * n, c[8] - V, fused(-c[9], V, I + c[5]));
    s[0] = fused(c[6], others + calcium, V);
    s[1] = fused(c[4] * (e + 1 / e), 1 / fused(square, square, splat(1)) - n, n);
    return never();
}

/* Hodgkin-Huxley and Connor-Stevens. The states begin V, V before, n, m, h, and a spike is a peak of V. */
HD_INLINE real gate(real x, real h, real opening, real closing) {
    return fused(h, opening * (1 - x) - closing * x, x);
}

HD_INLINE truth move_to(real *s, real next) {
    truth peak = both(both(reaches(s[0], s[1]), reaches(s[0], next)), above(s[0], splat(-30)));
    s[1] = s[0], s[0] = next;
    return peak;
}

HD_INLINE real guarded_rate(real u) {
    real denominator = 1 - exponential(-u);
    return pick(reaches(splat(1e-7), magnitude(denominator)), splat(1), u / denominator);
}

NEURON(hodgkin_huxley) {
    real V = s[0], n = s[2], m = s[3], H = s[4], h = c[6];
    real slow = exponential((V + 65) * (-1.0 / 80)), square = slow * slow;
    s[2] = gate(n, h, 0.1 * guarded_rate((V + 55) * 0.1), 0.125 * slow);
    s[3] = gate(m, h, guarded_rate((V + 40) * 0.1), 4 * exponential((V + 65) * (-1.0 / 18)));
    s[4] = gate(H, h, 0.07 * square * square, 1 / (1 + exponential((V + 35) * -0.1)));
    real ionic =
        c[1] * (m * m * m) * H * (V - c[4]) + c[0] * (n * n) * (n * n) * (V - c[3]) + c[2] * (V - c[5]);
    return move_to(s, fused(h, I - ionic, V));
}

NEURON(connor_stevens) {
    real V = s[0], n = s[2], m = s[3], H = s[4], a = s[5], b = s[6], h = c[0];
    s[2] = gate(n, 1.9 * h, 0.01 * (V + 45.7) / (1 - exponential((V + 45.7) * -0.1)),
                0.125 * exponential((V + 55.7) * (-1.0 / 80)));
    s[3] = gate(m, 3.8 * h, 0.1 * (V + 29.7) / (1 - exponential((V + 29.7) * -0.1)),
                4 * exponential((V + 54.7) * (-1.0 / 18)));
    s[4] = gate(H, 3.8 * h, 0.07 * exponential((V + 48) * -0.05), 1 / (1 + exponential((V + 18) * -0.1)));
    real a_cubed =
        0.0761 * exponential((V + 94.22) * (1 / 31.84)) / (1 + exponential((V + 1.17) * (1 / 28.93)));
    real b_root = 1 / (1 + exponential((V + 53.3) * (1 / 14.54)));
    s[5] = a + h * (exponential(0.3333 * logarithm(a_cubed)) - a) /
                   (0.3632 + 1.158 / (1 + exponential((V + 55.96) * (1 / 20.12))));
    s[6] = b + h * ((b_root * b_root) * (b_root * b_root) - b) /
                   (1.24 + 2.678 / (1 + exponential((V + 50) * (1 / 16.027))));
    real ionic = 0.3 * (V + 17) + 120 * (m * m * m) * H * (V - 55) + 20 * (n * n) * (n * n) * (V + 72) +
                 47.7 * (a * a * a) * b * (V + 75);
    return move_to(s, fused(h, I - ionic, V));
}

/* Also the wire into a port. */
SYNAPSE(dummy) {
    return x;
}

SYNAPSE(alpha) {
    real a = s[0], b = s[1];
    s[0] = at_least(fused(c[0], b, a), splat(0));
    s[1] = fused(x, c[1], fused(c[0], s[2], b));
    s[2] = -fused(c[2], b, c[1] * a);
    return c[3] * s[0];
}

SYNAPSE(saturating) {
    s[0] = fused(c[0], x * c[2] * (1 - s[0]) - s[0] * c[1], s[0]);
    return c[3] * s[0];
}

SYNAPSE(decaying) {
    s[0] = fused(s[0], c[0], x);
    return c[1] * s[0];
}

SYNAPSE(nmda) {
    s[0] = c[0] * pick(above(x, splat(0)), at_most(s[0] + 0.63 * (1 - s[0]), splat(1)), s[0]);
    return c[1] * s[0] / fused(c[2], exponential(-0.062 * V), splat(1));
}

SYNAPSE(power_law) {
    return at_most(c[1] * power(at_least(x - c[0], splat(0)), c[2]), c[3]);
}

/* c[1] (1 + tanh((c[2] (x - c[0]) + c[3]) / -2)) / 2 */
SYNAPSE(sigmoid) {
    return c[1] / (1 + exponential(fused(c[2], x - c[0], c[3])));
}

/* One sub-step of a channel. */
HD_INLINE real cascade(real z[3], const real decay[3], real arrived) {
    z[0] = fused(z[0], decay[0], arrived);
    z[1] = fused(z[1], decay[1], z[0]);
    return z[2] = fused(z[2], decay[2], z[1]);
}

/* The Driver's Aggregator hands the synapses' current on one step late. */
HD_INLINE real input_of(bool aggregates, real *aggregated, real V, real current, real drive, real conductance) {
    if (!aggregates)
        return fused(-conductance, V, drive);
    real I = current + *aggregated;
    *aggregated = fused(-conductance, V, drive);
    return I;
}

#endif
