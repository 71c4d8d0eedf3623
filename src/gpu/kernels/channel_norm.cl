/* Batch and instance norm of a channel-last tensor, four channels at a time. A thread keeps to one quad of
 * moments, which it holds in registers. Every index and fold here counts in quads. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/fold.h"
#include "gpu/kernels/normalize.h"

#define QUADS(name) AT(const float4, name)
#define EACH(expression, a, b)                                                                                 \
    FLOAT4(expression(a.x, b.x), expression(a.y, b.y), expression(a.z, b.z), expression(a.w, b.w))

FUNCTION float4 sum_lanes(const lane *l, LOCAL float4 *shares, float4 value) {
    COMBINE_LANES(*l, float4, shares, value + other)
    return value;
}

/* As find_moments in normalize.cl. */
KERNEL_FITTING(HD_BLOCK, 4) moments_of_quads(BUFFER(means), BUFFER(variances), BUFFER(x), hd_fold fold) {
    SHARED float4 shares[HD_BLOCK];
    lane l = lane_of(&fold);
    float4 origin = l.first < l.end ? QUADS(x)[element_at(&fold, &l, l.first)] : splat(0.0f);
    float4 sum = splat(0.0f), squares = splat(0.0f);
    float count = 0.0f, total = (float)max(l.end - (l.first - l.index), 1);
    UNROLL_BY_FOUR
    FOR_EACH_OF_LANE(l, i) {
        float4 distance = QUADS(x)[element_at(&fold, &l, i)] - origin;
        sum += distance;
        squares += distance * distance;
        count += 1.0f;
    }
    float4 shift = sum * (1.0f / fmax(count, 1.0f)), mean = origin + shift;
    float4 middle = sum_lanes(&l, shares, mean * (count / total)), apart = mean - middle;
#define LESS_BUT_NOT_NEGATIVE(a, b) (a < b ? 0.0f : a - b)
    float4 surplus = shift * sum;
    squares = sum_lanes(&l, shares, EACH(LESS_BUT_NOT_NEGATIVE, squares, surplus) + apart * count * apart);
    if (is_leader(&fold, &l)) {
        AT(float4, means)[result_at(&fold, &l)] = middle;
        AT(float4, variances)[result_at(&fold, &l)] = squares * (1.0f / total);
    }
}

#define NORM_PARAMETERS BUFFER(x), BUFFER(scale), BUFFER(means), BUFFER(variances), hd_norm_args a, hd_fold fold

/* Declares the lane, the places of its moments and its channels, and those moments. */
#define TAKE_MOMENTS                                                                                           \
    lane l = lane_of(&fold);                                                                                   \
    int own = min(l.item, fold.kept - 1), channels = own % (a.channels / 4);                                   \
    float4 mean = QUADS(means)[own], inverse = inverse_deviations(QUADS(variances)[own], splat(a.epsilon))

FUNCTION float4 inverse_deviations(float4 variances, float4 epsilon) {
#define INVERSE_ROOT(a, b) 1.0f / sqrt(a + b)
    return EACH(INVERSE_ROOT, variances, epsilon);
}

KERNEL(HD_BLOCK) normalize_quads(BUFFER(y), BUFFER(bias), NORM_PARAMETERS) {
    TAKE_MOMENTS;
    float4 gain = inverse * QUADS(scale)[channels], bias = QUADS(bias)[channels];
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        AT(float4, y)[at] = (QUADS(x)[at] - mean) * gain + bias;
    }
}

/* dY, after the ReLU that it may have to pass, whose input is inputs * gain + offset. See normalize.cl. */
typedef struct upstream {
    GLOBAL const float4 *dy, *inputs;
    float4 gain, offset;
    int is_open;
} upstream;

#define UPSTREAM_PARAMETERS BUFFER(dy), BUFFER(gate), BUFFER(offset)
#define UPSTREAM                                                                                               \
    {                                                                                                          \
        QUADS(dy), IS_GIVEN(gate) && !IS_GIVEN(offset) ? QUADS(gate) : QUADS(x),                               \
            IS_GIVEN(offset) ? QUADS(gate)[channels] : splat(1.0f),                                            \
            IS_GIVEN(offset) ? QUADS(offset)[channels] : splat(0.0f), !IS_GIVEN(gate)                          \
    }

FUNCTION float4 gradients_at(const upstream *u, int at) {
    float4 dy = u->dy[at], input = u->inputs[at];
#define PASSED(part) (fma(input.part, u->gain.part, u->offset.part) > 0) | u->is_open ? dy.part : 0.0f
    return FLOAT4(PASSED(x), PASSED(y), PASSED(z), PASSED(w));
}

/* The sums of dY z and of dY. */
KERNEL_FITTING(HD_BLOCK, 4) sums_of_quads(BUFFER(along_z), BUFFER(sums), UPSTREAM_PARAMETERS, NORM_PARAMETERS) {
    SHARED float4 shares[HD_BLOCK];
    TAKE_MOMENTS;
    upstream u = UPSTREAM;
    float4 along_x = splat(0.0f), sum = splat(0.0f);
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        float4 g = gradients_at(&u, at);
        along_x += g * (QUADS(x)[at] - mean);
        sum += g;
    }
    along_x = sum_lanes(&l, shares, along_x);
    sum = sum_lanes(&l, shares, sum);
    if (is_leader(&fold, &l)) {
        AT(float4, along_z)[result_at(&fold, &l)] = along_x * inverse;
        AT(float4, sums)[result_at(&fold, &l)] = sum;
    }
}

KERNEL_FITTING(HD_BLOCK, 4)
backward_quads(BUFFER(dx), BUFFER(along_z), BUFFER(sums), UPSTREAM_PARAMETERS, NORM_PARAMETERS) {
    TAKE_MOMENTS;
    upstream u = UPSTREAM;
    float4 gain = inverse * QUADS(scale)[channels], level = QUADS(sums)[own] * a.share;
    float4 slope = QUADS(along_z)[own] * a.share * inverse;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        AT(float4, dx)[at] = gain * (gradients_at(&u, at) - ((QUADS(x)[at] - mean) * slope + level));
    }
}
