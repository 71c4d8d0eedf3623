/* Reductions, and softmax with its gradient. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/element.h"
#include "gpu/kernels/fold.h"
#include "gpu/kernels/maths.h"

KERNEL(HD_BLOCK) fold_floats(BUFFER(y), BUFFER(x), hd_fold fold, int32_t how) {
    SHARED float shares[HD_BLOCK];
    lane l = lane_of(&fold);
    float value = how == HD_FOLD_SUM       ? 0.0f
                  : how == HD_FOLD_PRODUCT ? 1.0f
                  : how == HD_FOLD_MAX     ? -INFINITY
                                           : INFINITY;
    UNROLL_BY_FOUR
    FOR_EACH_OF_LANE(l, i)
    value = fold_two(how, value, AT(const float, x)[element_at(&fold, &l, i)]);
    value = fold_lanes(&l, shares, how, value);
    if (is_leader(&fold, &l))
        AT(float, y)[result_at(&fold, &l)] = value;
}

FUNCTION int64_t fold_two_wholes(int how, int64_t a, int64_t b) {
    if (how <= HD_FOLD_PRODUCT)
        return (int64_t)(how == HD_FOLD_SUM ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
    return how == HD_FOLD_MAX ? max(a, b) : min(a, b);
}

KERNEL(HD_BLOCK) fold_wholes(BUFFER(y), BUFFER(x), hd_fold fold, int32_t how, int32_t type) {
    SHARED int64_t shares[HD_BLOCK];
    const int64_t largest = 0x7fffffffffffffffL;
    lane l = lane_of(&fold);
    int64_t value = how <= HD_FOLD_PRODUCT ? (int64_t)(how == HD_FOLD_PRODUCT)
                    : how == HD_FOLD_MAX   ? -largest - 1
                                           : largest;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i)
    value = fold_two_wholes(how, value, read_whole(AT(const char, x), element_at(&fold, &l, i), type));
    COMBINE_LANES(l, int64_t, shares, fold_two_wholes(how, value, other))
    if (is_leader(&fold, &l))
        write_whole(AT(char, y), result_at(&fold, &l), type, value);
}

/* The larger key is the better element: NaN above all, and 0 equal to -0. */
FUNCTION uint32_t rank_of(float x) {
    uint32_t bits = as_uint(x + 0.0f);
    return isnan(x) ? 0xffffffffU : bits >> 31 ? ~bits : bits | 0x80000000U;
}

/* Of equals the first wins if `flip` has all bits set, and the last if it has none. It takes one part. */
KERNEL(HD_BLOCK) find_extreme(BUFFER(y), BUFFER(x), hd_fold fold, float direction, uint32_t flip) {
    SHARED uint64_t shares[HD_BLOCK];
    lane l = lane_of(&fold);
    uint64_t value = 0;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        uint64_t rank = rank_of(direction * AT(const float, x)[element_at(&fold, &l, i)]);
        value = max(value, rank << 32 | ((uint32_t)i ^ flip));
    }
    COMBINE_LANES(l, uint64_t, shares, max(value, other))
    if (is_leader(&fold, &l))
        AT(int64_t, y)[result_at(&fold, &l)] = (uint32_t)value ^ flip;
}

/* These two take one part, and all their tensors lie alike. */
KERNEL(HD_BLOCK) softmax_forward(BUFFER(y), BUFFER(x), hd_fold fold, int32_t in_logs) {
    SHARED float shares[HD_BLOCK];
    GLOBAL const float *x = AT(const float, x);
    lane l = lane_of(&fold);
    float top = -INFINITY, sum = 0.0f;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i)
    top = fmax(top, x[element_at(&fold, &l, i)]);
    top = fold_lanes(&l, shares, HD_FOLD_MAX, top);
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i)
    sum += hd_exp(x[element_at(&fold, &l, i)] - top);
    sum = fold_lanes(&l, shares, HD_FOLD_SUM, sum);
    float log_sum = hd_log(sum);
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        AT(float, y)[at] = in_logs ? x[at] - top - log_sum : hd_exp(x[at] - top) / sum;
    }
}

KERNEL(HD_BLOCK) softmax_backward(BUFFER(dx), BUFFER(dy), BUFFER(y), hd_fold fold, int32_t in_logs) {
    SHARED float shares[HD_BLOCK];
    GLOBAL const float *dy = AT(const float, dy), *y = AT(const float, y);
    lane l = lane_of(&fold);
    float sum = 0.0f;
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        sum = fma(dy[at], in_logs ? 1.0f : y[at], sum);
    }
    sum = fold_lanes(&l, shares, HD_FOLD_SUM, sum);
    NO_UNROLL
    FOR_EACH_OF_LANE(l, i) {
        int at = element_at(&fold, &l, i);
        AT(float, dx)[at] = in_logs ? fma(-hd_exp(y[at]), sum, dy[at]) : y[at] * (dy[at] - sum);
    }
}
