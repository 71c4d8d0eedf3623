/* Pooling over windows, over whole maps, and into a fixed number of bins. */
#include <float.h>
#include <string.h>

#include "formats/maxima.h"
#include "formats/mxnet/window.h"

enum { MAX, AVERAGE, SUM, LP };
enum { VALID, FULL, SAME };

/* MXNet takes no absolute value, so the root of an odd power keeps its sign. */
static hd_value power(const hd_mx_site *s, hd_value x, int64_t p, bool is_root) {
    hd_builder *b = s->b;
    if (p == 1)
        return x;
    if (!is_root)
        return HD_APPLY(b, pow, x, hd_mx_number(s, (double)p));
    hd_value size = HD_APPLY(b, abs, x), sign = HD_APPLY(b, sign, x);
    return HD_APPLY(b, mul, sign, HD_APPLY(b, pow, size, hd_mx_number(s, 1 / (double)p)));
}

static hd_value pool_globally(const hd_mx_site *s, hd_value x, int kind) {
    hd_builder *b = s->b;
    if (kind == AVERAGE)
        return HD_APPLY(b, global_average_pool, x);
    if (kind != MAX)
        return hd_b_reduce(b, &hd_op_reduce_sum, x, hd_axis_range(2, s->from.rank), true);
    hd_value place;
    return s->with_loss ? hd_b_first_of_each_map(b, x, &place) : HD_APPLY(b, global_max_pool, x);
}

/* start may be NULL. */
static hd_value pad_maps(const hd_mx_site *s, hd_value x, const int64_t start[], const int64_t end[],
                         double value) {
    int rank = s->from.rank;
    int64_t pads[2 * HD_MAX_RANK] = {0};
    for (int axis = 2; axis < rank; axis++) {
        pads[axis] = start ? start[axis - 2] : 0;
        pads[rank + axis] = end[axis - 2];
    }
    hd_value fill = hd_mx_number(s, value);
    return HD_APPLY(s->b, pad, x, hd_b_ints(s->b, pads, 2 * rank), fill);
}

/* With real padding, a window may hold nothing else, which ONNX's pooling does not allow. `overhang` is how far
 * the last window may reach beyond the layer's own padding. The first version's padding is zeros even to a
 * maximum, and its mean is over the whole kernel. */
static hd_value pool_padded(const hd_mx_site *s, hd_value x, int kind, const hd_mx_window *w,
                            const int64_t overhang[], bool is_v1) {
    hd_builder *b = s->b;
    hd_mx_window bare = *w;
    bare.pads = (hd_mx_tuple){0};
    const hd_attr *attrs = HD_ATTRS(HD_MX_WINDOW_ATTRS(&bare));
    int64_t ends[HD_MAX_RANK] = {0};
    double taps = 1;
    for (int i = 0; i < w->rank; i++) {
        ends[i] = w->pads.at[i] + overhang[i];
        taps *= (double)w->kernel.at[i];
    }
    hd_value padded = is_v1 && kind == MAX
                          ? pad_maps(s, pad_maps(s, x, w->pads.at, w->pads.at, 0), NULL, overhang, -FLT_MAX)
                          : pad_maps(s, x, w->pads.at, ends, kind == MAX ? -FLT_MAX : 0);
    if (kind == MAX)
        return HD_APPLY_WITH(b, max_pool, attrs, padded);
    hd_value mean = HD_APPLY_WITH(b, average_pool, attrs, padded);
    if (kind != AVERAGE)
        return hd_b_scale(b, mean, taps);
    if (is_v1)
        return mean;
    hd_value one_map = HD_SIZES(b, 1, 1);
    one_map = hd_b_concat(b, 0, HD_VALUES(one_map, hd_b_sizes(b, x, 2, s->from.rank)));
    hd_value counted = hd_mx_full(s, one_map, s->from.dtype, 1);
    counted = pad_maps(s, counted, w->pads.at, w->pads.at, hd_mx_flag(s, "count_include_pad", true));
    hd_value share = HD_APPLY_WITH(b, average_pool, attrs, pad_maps(s, counted, NULL, overhang, 0));
    return HD_APPLY(b, div, mean, HD_APPLY(b, max, share, hd_mx_number(s, 0.5 / taps)));
}

static hd_value pool_windows(const hd_mx_site *s, hd_value x, int kind) {
    hd_mx_window w = hd_mx_read_window(s);
    int convention = hd_mx_choice(s, "pooling_convention", "valid full same", "valid");
    bool is_old = !hd_mx_attr(s->node, "pooling_convention") && hd_mx_rounds_up_of_old(s);
    bool is_v1 = is_old || strcmp(s->node->op, "Pooling_v1") == 0;
    bool is_plain = kind <= AVERAGE && convention != SAME, has_overhang = false, is_padded = false;
    int64_t overhang[HD_MAX_RANK] = {0};
    for (int i = 0; i < w.rank; i++) {
        int64_t kernel = w.kernel.at[i], stride = w.stride.at[i], pad = w.pads.at[i];
        overhang[i] = convention == SAME   ? kernel - 1
                      : convention == FULL ? stride - 1
                      : is_old             ? hd_min(stride, kernel) - 1
                                           : 0;
        is_plain &= pad + overhang[i] < kernel;
        has_overhang |= overhang[i] > 0;
        is_padded |= pad > 0;
        if (convention != SAME && s->from.dims[2 + i] + 2 * pad < kernel)
            hd_b_fail(s->b, HD_E_SHAPE, "its input is %s, which is smaller than its kernel",
                      hd_shape_text(&s->from).text);
    }
    bool counts_padding = kind == AVERAGE && is_padded && hd_mx_flag(s, "count_include_pad", true);
    is_plain &= !is_v1 || !(kind == MAX ? is_padded : has_overhang);
    /* Runtimes disagree on what a mean counts when it rounds up. */
    if (!is_plain || (counts_padding && has_overhang))
        return pool_padded(s, x, kind, &w, overhang, is_v1);
    hd_attr attrs[] = {HD_MX_WINDOW_ATTRS(&w), HD_INT("ceil_mode", has_overhang), {0}, {0}};
    if (counts_padding)
        attrs[4] = (hd_attr)HD_INT("count_include_pad", 1);
    return hd_b_apply(s->b, (hd_operation){kind == MAX ? &hd_op_max_pool : &hd_op_average_pool, attrs}, &x, 1);
}

static void pooling(hd_mx_site *s) {
    HD_MX_NEEDS_RANK(s, >= 3, "N x C and more axes");
    bool was_moved = hd_mx_channels_first(s);
    int kind = hd_mx_choice(s, "pool_type", "max avg sum lp", "max");
    int64_t p = kind == LP ? hd_mx_count(s, "p_value", HD_MX_REQUIRED) : 1;
    hd_value x = power(s, s->x, p, false);
    hd_value y = hd_mx_flag(s, "global_pool", false) ? pool_globally(s, x, kind) : pool_windows(s, x, kind);
    y = power(s, y, p, true);
    s->out[0] = was_moved ? hd_mx_move_axis(s, y, 1, s->from.rank - 1) : y;
}

/* Bins x places along one axis: the share that each place has in each bin's mean. */
static hd_value bin_shares(const hd_mx_site *s, int axis, int64_t bins) {
    hd_builder *b = s->b;
    hd_value size = hd_mx_size(s, s->x, axis), bin = hd_b_trail(b, hd_b_indices(b, bins), 1);
    hd_value place = HD_RESHAPE(b, hd_mx_places(s, s->x, axis), size);
    /* On a scale on which places and bins both have whole lengths, they meet if each starts before the other
     * ends. */
    hd_value place_start = hd_b_scale(b, place, (double)bins), bin_start = HD_APPLY(b, mul, bin, size);
    hd_value has_begun = HD_APPLY(b, less, bin_start, hd_b_shift(b, place_start, (double)bins));
    hd_value lasts = HD_APPLY(b, less, place_start, HD_APPLY(b, add, bin_start, size));
    hd_value meets = hd_b_cast(b, HD_APPLY(b, and, has_begun, lasts), s->from.dtype);
    return HD_APPLY(b, div, meets, hd_b_reduce(b, &hd_op_reduce_sum, meets, 1U << 1, true));
}

static void adaptive_pooling(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_IMAGES(s);
    int count = hd_mx_ints(s, "output_size").count == 1 ? 1 : 2;
    hd_mx_tuple bins = hd_mx_each(s, "output_size", count, 1, 1);
    if (bins.at[0] == 1 && bins.at[count - 1] == 1) {
        s->out[0] = HD_APPLY(b, global_average_pool, s->x);
        return;
    }
    hd_value rows = HD_APPLY(b, mat_mul, s->x, HD_APPLY(b, transpose, bin_shares(s, 3, bins.at[count - 1])));
    s->out[0] = HD_APPLY(b, mat_mul, bin_shares(s, 2, bins.at[0]), rows);
}

const hd_mx_type hd_mx_pooling_types[] = {{"Pooling Pooling_v1", pooling, .inputs = {1, 1}},
                                          {"_contrib_AdaptiveAvgPooling2D", adaptive_pooling, .inputs = {1, 1}},
                                          {0}};
