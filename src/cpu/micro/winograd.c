/* Toom-Cook on the points 0, some pairs +p and -p, and infinity, in that order. With M(x) the product of (x -
 * p) over the finite points, the input transform's rows are the coefficients of M(x) / (x - p); expanding
 * evaluates a polynomial at each point and divides by M'(p); contracting is the transpose of evaluating. A pair
 * shares its even and its odd terms. */
#include "cpu/micro/finish.h"

enum { MOST_POINTS = 8, MOST_PAIRS = 3 };

typedef struct point_set {
    double p[MOST_PAIRS];
    double all[MOST_PAIRS + 1];            /* M(x) / x, in powers of x squared */
    double others[MOST_PAIRS][MOST_PAIRS]; /* the same without one pair */
    double weight[MOST_PAIRS];             /* 1 / M'(p) */
} point_set;

/* Points whose powers stay near one keep the rounding error small. */
static const point_set sets[] = {
    {{1}, {-1, 1}, {{1}}, {0.5}},
    {{M_SQRT2, M_SQRT1_2}, {1, -2.5, 1}, {{-0.5, 1}, {-2, 1}}, {1. / 6, -2. / 3}},
    {{1, 2, 0.5},
     {-1, 5.25, -5.25, 1},
     {{1, -4.25, 1}, {0.25, -1.25, 1}, {4, -5, 1}},
     {-2. / 9, 1. / 90, 32. / 45}},
};

HD_INLINE double power(double p, int exponent) {
    return (exponent & 1 ? p : 1) * (exponent & 2 ? p * p : 1) * (exponent & 4 ? p * p * p * p : 1);
}

/* x * factor + sum, for a constant factor. */
HD_INLINE vec add_times(vec sum, vec x, double factor) {
    if (factor == 1 || factor == -1)
        return factor == 1 ? sum + x : sum - x;
    return multiply_add(x, splat((float)factor), sum);
}

/* The sum of d[2j] * coefficients[j], whose last coefficient is one. */
HD_INLINE vec alternate_terms(const vec d[], const double coefficients[], int count) {
    vec sum = d[2 * (count - 1)];
    HD_UNROLL
    for (int j = 0; j + 1 < count; j++)
        sum = add_times(sum, d[2 * j], coefficients[j]);
    return sum;
}

HD_INLINE void transform_input(int points, const vec d[], vec v[]) {
    const int pairs = points / 2 - 1;
    const point_set *set = &sets[pairs - 1];
    v[0] = alternate_terms(d, set->all, pairs + 1);
    v[points - 1] = alternate_terms(d + 1, set->all, pairs + 1);
    HD_UNROLL
    for (int i = 0; i < pairs; i++) {
        vec odd = alternate_terms(d + 1, set->others[i], pairs),
            even = alternate_terms(d + 2, set->others[i], pairs);
        v[2 * i + 1] = add_times(even, odd, set->p[i]);
        v[2 * i + 2] = add_times(even, odd, -set->p[i]);
    }
}

HD_INLINE void expand(int points, int size, const vec g[], vec v[]) {
    const int pairs = points / 2 - 1;
    const point_set *set = &sets[pairs - 1];
    v[0] = set->all[0] == 1 ? g[0] : -g[0];
    v[points - 1] = g[size - 1];
    HD_UNROLL
    for (int i = 0; i < pairs; i++) {
        vec terms[2] = {g[0], g[1]};
        HD_UNROLL
        for (int k = 2; k < size; k++)
            terms[k & 1] = add_times(terms[k & 1], g[k], power(set->p[i], k & ~1));
        vec even = terms[0] * (float)set->weight[i];
        v[2 * i + 1] = add_times(even, terms[1], set->weight[i] * set->p[i]);
        v[2 * i + 2] = add_times(even, terms[1], -set->weight[i] * set->p[i]);
    }
}

HD_INLINE void contract(int points, int size, const vec v[], vec y[]) {
    const int pairs = points / 2 - 1;
    const point_set *set = &sets[pairs - 1];
    HD_UNROLL
    for (int i = 0; i < pairs; i++) {
        vec terms[2] = {v[2 * i + 1] + v[2 * i + 2], v[2 * i + 1] - v[2 * i + 2]};
        HD_UNROLL
        for (int k = 0; k < size; k++) {
            double factor = power(set->p[i], k);
            if (i > 0)
                y[k] = add_times(y[k], terms[k & 1], factor);
            else if (k == 0 || k == size - 1)
                y[k] = add_times(v[k ? points - 1 : 0], terms[k & 1], factor);
            else
                y[k] = terms[k & 1] * (float)factor;
        }
    }
}

HD_INLINE void fetch_line(const float *line, int64_t ahead, int64_t step, int count, bool to_write) {
    if (ahead == 0)
        return;
    HD_UNROLL
    for (int i = 0; i < count; i++)
        if (to_write)
            __builtin_prefetch(line + ahead + i * step, 1);
        else
            __builtin_prefetch(line + ahead + i * step, 0);
}

/* How much of a line exists. It is a constant, so each case has its own code. */
typedef enum extent { WHOLE, SOME_ELEMENTS, SOME_CHANNELS } extent;

HD_INLINE void lines_to_points(const hd_lines *l, hd_transform transform, int points, int size, extent how,
                               const float *from, float *to, int64_t channels) {
    /* A missing element reads the first that exists, and is masked. */
    int64_t offsets[MOST_POINTS];
    mask exists[MOST_POINTS];
    HD_UNROLL
    for (int i = 0; i < size; i++) {
        bool inside = how == WHOLE || (i >= l->first && i < l->end);
        offsets[i] = inside ? (how == WHOLE ? i : i - l->first) * l->from_steps[2] : 0;
        exists[i] = (mask){0} - (int32_t)inside;
    }
    const int64_t step = l->to_steps[2];
    for (int64_t outer = 0; outer < l->counts[0]; outer++) {
        const float *source = from + outer * l->from_steps[0];
        float *target = to + outer * l->to_steps[0];
        for (int64_t left = l->counts[1]; left > 0;
             left--, source += l->from_steps[1], target += l->to_steps[1]) {
            fetch_line(source, l->from_ahead, l->from_steps[2], size, false);
            fetch_line(target, l->to_ahead, step, points, true);
            HD_UNROLL
            for (int lane = 0; lane < PANEL_WIDTH; lane += LANES) {
                vec in[MOST_POINTS], out[MOST_POINTS];
                HD_UNROLL
                for (int i = 0; i < size; i++) {
                    if (how == SOME_CHANNELS)
                        in[i] =
                            lane < channels ? load_some(source + offsets[i] + lane, channels - lane) : splat(0);
                    else
                        in[i] = load(source + offsets[i] + lane);
                    in[i] = keep(exists[i], in[i]);
                }
                if (transform == HD_TRANSFORM_INPUT)
                    transform_input(points, in, out);
                else
                    expand(points, size, in, out);
                HD_UNROLL
                for (int i = 0; i < points; i++)
                    store(target + i * step + lane, out[i]);
            }
        }
    }
}

HD_INLINE void line_from_points(const hd_lines *l, int points, int size, extent how, const float *from,
                                const hd_target *to, int64_t offset, int64_t channels) {
    fetch_line(from, l->from_ahead, l->from_steps[2], points, false);
    fetch_line(to->data + to->origin + offset, l->to_ahead, l->to_steps[2], size, true);
    if (to->finish && to->finish->residual)
        fetch_line(to->finish->residual + to->origin + offset, l->to_ahead, l->to_steps[2], size, false);
    HD_UNROLL
    for (int lane = 0; lane < PANEL_WIDTH; lane += LANES) {
        if (how == SOME_CHANNELS && lane >= channels)
            return;
        vec in[MOST_POINTS], out[MOST_POINTS], tile[MOST_POINTS][TILE_VECTORS];
        int64_t offsets[MOST_POINTS];
        HD_UNROLL
        for (int i = 0; i < points; i++)
            in[i] = load(from + i * l->from_steps[2] + lane);
        contract(points, size, in, out);
        HD_UNROLL
        for (int i = 0; i < size; i++) {
            tile[i][0] = out[i];
            offsets[i] = offset + i * l->to_steps[2];
            if (how != WHOLE && i < l->end)
                finish_tile(tile + i, 1, 1, how == SOME_CHANNELS ? channels - lane : LANES, to, offsets + i,
                            lane);
        }
        if (how == WHOLE)
            finish_tile(tile, size, 1, LANES, to, offsets, lane);
    }
}

HD_INLINE void lines_from_points(const hd_lines *l, int points, int size, extent how, const float *from,
                                 const hd_target to, int64_t channels) {
    for (int64_t i = 0; i < l->counts[0]; i++)
        for (int64_t j = 0; j < l->counts[1]; j++)
            line_from_points(l, points, size, how, from + i * l->from_steps[0] + j * l->from_steps[1], &to,
                             i * l->to_steps[0] + j * l->to_steps[1], channels);
}

HD_INLINE void each_line(const hd_lines *l, hd_transform transform, int points, int size, extent how,
                         const float *from, const hd_target *to, int64_t channels) {
    if (transform != HD_TRANSFORM_CONTRACT)
        lines_to_points(l, transform, points, size, how, from, to->data + to->origin, channels);
    else if (how != SOME_CHANNELS && !to->finish)
        lines_from_points(l, points, size, how, from, (hd_target){to->data, to->origin, 0, NULL}, channels);
    else
        lines_from_points(l, points, size, how, from, *to, channels);
}

HD_INLINE void expand_to_one_point(const hd_lines l, int size, const float *from, float *to) {
    const point_set *set = &sets[l.points / 2 - 2];
    vec factors[MOST_POINTS] = {0};
    HD_UNROLL
    for (int k = 0; k < size; k++) {
        int64_t pair = (l.first - 1) / 2;
        if (l.first == 0 || l.first == l.points - 1)
            factors[k] = splat(l.first == 0 ? (float)set->all[0] * (float)(k == 0) : (float)(k == size - 1));
        else
            factors[k] =
                splat((float)(set->weight[pair] * power(l.first & 1 ? set->p[pair] : -set->p[pair], k)));
    }
    for (int64_t i = 0; i < l.counts[0]; i++)
        for (int64_t j = 0; j < l.counts[1]; j++) {
            const float *line = from + i * l.from_steps[0] + j * l.from_steps[1];
            HD_UNROLL
            for (int lane = 0; lane < PANEL_WIDTH; lane += LANES) {
                vec sum = load(line + lane) * factors[0];
                HD_UNROLL
                for (int k = 1; k < size; k++)
                    sum = multiply_add(load(line + k * l.from_steps[2] + lane), factors[k], sum);
                store(to + i * l.to_steps[0] + j * l.to_steps[1] + lane, sum);
            }
        }
}

/* Each is (transform, points, size). A kernel leaves points + 1 - taps results. */
/* clang-format off */
#define SIZES(X, transform) \
    X(transform, 4, 2) X(transform, 4, 3) \
    X(transform, 6, 2) X(transform, 6, 3) X(transform, 6, 4) X(transform, 6, 5) \
    X(transform, 8, 2) X(transform, 8, 3) X(transform, 8, 4) X(transform, 8, 5) X(transform, 8, 6) X(transform, 8, 7)
/* clang-format on */
#define FORMS(X) X(INPUT, 4, 4) X(INPUT, 6, 6) X(INPUT, 8, 8) SIZES(X, EXPAND) SIZES(X, CONTRACT)

#define DEFINE(transform, points, size)                                                                        \
    static void lines_##transform##_##points##_##size(const hd_lines *l, const float *from,                    \
                                                      const hd_target *to, int64_t channels) {                 \
        if (channels < PANEL_WIDTH)                                                                            \
            each_line(l, HD_TRANSFORM_##transform, points, size, SOME_CHANNELS, from, to, channels);           \
        else if (l->end - l->first < (size))                                                                   \
            each_line(l, HD_TRANSFORM_##transform, points, size, SOME_ELEMENTS, from, to, channels);           \
        else                                                                                                   \
            each_line(l, HD_TRANSFORM_##transform, points, size, WHOLE, from, to, channels);                   \
    }
FORMS(DEFINE)

void MICRO(transform_lines)(const hd_lines *lines, const float *from, const hd_target *to, int64_t channels) {
#define LIST(transform, points, size)                                                                          \
    [HD_TRANSFORM_##transform][(points) / 2][size] = lines_##transform##_##points##_##size,
    static void (*const forms[][MOST_POINTS / 2 + 1][MOST_POINTS + 1])(
        const hd_lines *, const float *, const hd_target *, int64_t) = {FORMS(LIST)};
    if (lines->transform != HD_TRANSFORM_EXPAND_ONE)
        forms[lines->transform][lines->points / 2][lines->size](lines, from, to, channels);
    else if (lines->size == 3)
        expand_to_one_point(*lines, 3, from, to->data + to->origin);
    else if (lines->size == 5)
        expand_to_one_point(*lines, 5, from, to->data + to->origin);
    else
        expand_to_one_point(*lines, lines->size, from, to->data + to->origin);
}
