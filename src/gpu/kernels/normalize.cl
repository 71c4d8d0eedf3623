/* Batch, group and local response normalisation, and a scale and a bias by channel. channel_norm.cl is faster
 * where it applies. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/finish.h"
#include "gpu/kernels/fold.h"
#include "gpu/kernels/normalize.h"

/* From each lane's count, mean and sum of squared deviations, those of all of them. */
FUNCTION void store_moments(const hd_fold *fold, const lane *l, LOCAL float *shares, float count, float mean,
                            float squares, GLOBAL float *means, GLOBAL float *variances) {
    float total = fold_lanes(l, shares, HD_FOLD_SUM, count);
    float middle = fold_lanes(l, shares, HD_FOLD_SUM, count / total * mean), apart = mean - middle;
    squares = fold_lanes(l, shares, HD_FOLD_SUM, fma(count * apart, apart, squares));
    if (is_leader(fold, l)) {
        means[result_at(fold, l)] = middle;
        variances[result_at(fold, l)] = squares / total;
    }
}

/* One pass. A lane sums the distances from its own first element, so a large mean does not cancel. */
KERNEL(HD_BLOCK) find_moments(BUFFER(means), BUFFER(variances), BUFFER(x), hd_fold fold) {
    SHARED float shares[HD_BLOCK];
    GLOBAL const float *x = AT(const float, x);
    lane l = lane_of(&fold);
    float origin = l.first < l.end ? x[element_at(&fold, &l, l.first)] : 0.0f, sum = 0.0f, squares = 0.0f;
    int count = 0;
    UNROLL_BY_FOUR
    FOR_EACH_OF_LANE(l, i) {
        float distance = x[element_at(&fold, &l, i)] - origin;
        sum += distance;
        squares = fma(distance, distance, squares);
        count++;
    }
    float shift = sum / (float)max(count, 1);
    store_moments(&fold, &l, shares, (float)count, origin + shift,
                  bounded(fma(-shift, sum, squares), 0.0f, INFINITY), AT(float, means), AT(float, variances));
}

/* All parts have part_size elements but the last. */
KERNEL(HD_BLOCK)
join_moments(BUFFER(means), BUFFER(variances), BUFFER(part_means), BUFFER(part_variances), hd_fold fold,
             int32_t size, int32_t part_size) {
    SHARED float shares[HD_BLOCK];
    lane l = lane_of(&fold);
    float count = 0.0f, mean = 0.0f, squares = 0.0f;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, part) {
        int at = element_at(&fold, &l, part);
        float more = (float)min(part_size, size - part * part_size),
              apart = AT(const float, part_means)[at] - mean;
        float share = more / (count + more);
        squares += fma(count * share * apart, apart, more * AT(const float, part_variances)[at]);
        mean = fma(apart, share, mean);
        count += more;
    }
    store_moments(&fold, &l, shares, count, mean, squares, AT(float, means), AT(float, variances));
}

FUNCTION int channel_of(const hd_norm_args *a, int at) {
    int line = divide(at, a->by_channel_stride);
    return line - divide(line, a->by_channels) * a->channels;
}

FUNCTION int moments_of(const hd_norm_args *a, int at, int channel) {
    return divide(at, a->by_sample) * a->moments_a_sample + divide(channel, a->by_group);
}

KERNEL(HD_BLOCK) finish_elements(BUFFER(y), BUFFER(x), FINISH_BUFFERS, hd_norm_args a) {
    finish f = FINISH_OF(a);
    if (INDEX < a.count)
        AT(float, y)[INDEX] = finish_one(&f, AT(const float, x)[INDEX], INDEX, channel_of(&a, INDEX));
}

/* The same for a channel-last tensor whose channels come in aligned quads. */
KERNEL(HD_BLOCK) finish_quads(BUFFER(y), BUFFER(x), FINISH_BUFFERS, hd_norm_args a) {
    finish f = FINISH_OF(a);
    if (INDEX < a.count / 4)
        AT(float4, y)
    [INDEX] = finish_four(&f, AT(const float4, x)[INDEX], 4 * INDEX, channel_of(&a, 4 * INDEX));
}

#define NORM_BUFFERS BUFFER(x), BUFFER(scale), BUFFER(means), BUFFER(variances)
#define NORM_OF(args)                                                                                          \
    { &(args), AT(const float, x), AT(const float, scale), AT(const float, means), AT(const float, variances) }

typedef struct norm {
    const hd_norm_args *a;
    GLOBAL const float *x, *scale, *means, *variances;
} norm;

/* An element with its moments taken out. */
typedef struct standard {
    int channel, moments;
    float z, inverse_deviation;
} standard;

FUNCTION standard standardize(const norm *n, int at) {
    standard s;
    s.channel = channel_of(n->a, at);
    s.moments = moments_of(n->a, at, s.channel);
    s.inverse_deviation = 1.0f / sqrt(n->variances[s.moments] + n->a->epsilon);
    s.z = (n->x[at] - n->means[s.moments]) * s.inverse_deviation;
    return s;
}

FUNCTION float normalized(const norm *n, GLOBAL const float *bias, int at) {
    standard s = standardize(n, at);
    return fma(s.z, n->scale[s.channel], bias[s.channel]);
}

KERNEL(HD_BLOCK) normalize_forward(BUFFER(y), NORM_BUFFERS, BUFFER(bias), hd_norm_args a) {
    norm n = NORM_OF(a);
    if (INDEX < a.count)
        AT(float, y)[INDEX] = normalized(&n, AT(const float, bias), INDEX);
}

/* dY may have to pass through a ReLU, whose input is `gate`, or else X * gate + offset by channel. */
#define UPSTREAM_BUFFERS BUFFER(dy), BUFFER(gate), BUFFER(offset)
#define UPSTREAM                                                                                               \
    { AT(const float, dy), OPTIONAL(gate), OPTIONAL(offset) }

typedef struct upstream {
    GLOBAL const float *dy, *gate, *offset;
} upstream;

FUNCTION float gradient_at(const norm *n, const upstream *u, int at, int channel) {
    float dy = u->dy[at];
    float gate = u->offset ? fma(n->x[at], u->gate[channel], u->offset[channel]) : u->gate ? u->gate[at] : 1.0f;
    return gate > 0 ? dy : 0.0f;
}

/* The sums of g z and of g, where g is dY, or if `is_scaled` dY times the scale. */
KERNEL(HD_BLOCK)
normalize_sums(BUFFER(along_z), BUFFER(sums), NORM_BUFFERS, UPSTREAM_BUFFERS, hd_norm_args a, hd_fold fold,
               int32_t is_scaled) {
    SHARED float shares[HD_BLOCK];
    norm n = NORM_OF(a);
    upstream u = UPSTREAM;
    lane l = lane_of(&fold);
    float along_z = 0.0f, sum = 0.0f;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        standard s = standardize(&n, at);
        float g = gradient_at(&n, &u, at, s.channel) * (is_scaled ? n.scale[s.channel] : 1.0f);
        along_z = fma(g, s.z, along_z);
        sum += g;
    }
    along_z = fold_lanes(&l, shares, HD_FOLD_SUM, along_z);
    sum = fold_lanes(&l, shares, HD_FOLD_SUM, sum);
    if (is_leader(&fold, &l)) {
        AT(float, along_z)[result_at(&fold, &l)] = along_z;
        AT(float, sums)[result_at(&fold, &l)] = sum;
    }
}

FUNCTION float input_gradient(const norm *n, const upstream *u, GLOBAL const float *along_z,
                              GLOBAL const float *sums, int are_scaled, int at) {
    standard s = standardize(n, at);
    float scale = n->scale[s.channel], g = gradient_at(n, u, at, s.channel);
    float through_moments = fma(s.z, along_z[s.moments], sums[s.moments]) * n->a->share;
    return s.inverse_deviation * (are_scaled ? fma(g, scale, -through_moments) : scale * (g - through_moments));
}

/* The sums are those of each set of moments. */
KERNEL(HD_BLOCK)
normalize_backward(BUFFER(dx), BUFFER(along_z), BUFFER(sums), NORM_BUFFERS, UPSTREAM_BUFFERS, hd_norm_args a,
                   int32_t are_scaled) {
    norm n = NORM_OF(a);
    upstream u = UPSTREAM;
    if (INDEX < a.count)
        AT(float, dx)
        [INDEX] = input_gradient(&n, &u, AT(const float, along_z), AT(const float, sums), are_scaled, INDEX);
}

/* The sum of `values`, or of their squares, from `below` channels under this thread's to `above` over it. */
FUNCTION float sum_nearby(const hd_response_args *a, GLOBAL const float *values, int below, int above,
                          int squares) {
    int channel = INDEX - divide(INDEX, a->by_channels) * a->channels;
    float sum = 0.0f;
    NO_UNROLL
    for (int i = -min(below, channel); i <= min(above, a->channels - 1 - channel); i++)
        sum = fma(values[INDEX + i], squares ? values[INDEX + i] : 1.0f, sum);
    return sum;
}

/* y = v / base^beta. v is X, or dY for the gradient, whose second pass takes y X / base as `pulls`. */
KERNEL(HD_BLOCK) respond_locally(BUFFER(y), BUFFER(pulls), BUFFER(x), BUFFER(v), hd_response_args a) {
    if (INDEX >= a.count)
        return;
    float base = fma(a.factor, sum_nearby(&a, AT(const float, x), a.before, a.after, 1), a.bias);
    float y = AT(const float, v)[INDEX] * hd_pow(base, -a.beta);
    AT(float, y)[INDEX] = y;
    if (IS_GIVEN(pulls))
        AT(float, pulls)[INDEX] = y * AT(const float, x)[INDEX] / base;
}

KERNEL(HD_BLOCK) subtract_pulls(BUFFER(dx), BUFFER(pulls), BUFFER(x), hd_response_args a) {
    if (INDEX < a.count)
        AT(float, dx)
    [INDEX] -= 2.0f * a.beta * a.factor * AT(const float, x)[INDEX] *
               sum_nearby(&a, AT(const float, pulls), a.after, a.before, 0);
}
