/* Layers that shrink and enlarge images without parameters. */
#include <float.h>

#include "formats/caffe/window.h"
#include "formats/maxima.h"

/* out[1] is the place of each maximum. */
static void pool_globally(const hd_site *s, hd_value x, bool takes_max, hd_value out[2]) {
    hd_builder *b = s->b;
    if (!takes_max) {
        out[0] = HD_APPLY(b, global_average_pool, x);
        return;
    }
    int more = hd_b_type(b, x).rank - 3;
    hd_value first = hd_b_first_of_each_map(b, x, &out[1]);
    out[0] = HD_APPLY(b, borrow_gradient, HD_APPLY(b, global_max_pool, x), first);
    out[1] = hd_b_cast(b, hd_b_trail(b, out[1], more), HD_FLOAT32);
}

/* Rounding up can give a last window that starts after the input. ONNX leaves it out; Caffe keeps it unless
 * the layer pads. Its maximum is -FLT_MAX at place -1, and its mean is 0 over the size that it is taken to
 * have. */
static void keep_empty_window(const hd_site *s, const hd_caffe_window *w, int i, hd_value x, bool takes_max,
                              hd_value out[2]) {
    hd_builder *b = s->b;
    hd_value size = hd_b_sizes(b, x, 2 + i, 3 + i), stride = HD_SIZES(b, w->stride[i]);
    hd_value travel = hd_b_shift(b, size, (double)(2 * w->pad[i] - w->kernel[i] + w->stride[i] - 1));
    hd_value last = HD_APPLY(b, div, travel, stride);
    hd_value lack = hd_b_shift(b, HD_APPLY(b, sub, last, hd_b_sizes(b, out[0], 2 + i, 3 + i)), 1);
    hd_value pads = hd_b_concat(b, 0, HD_VALUES(HD_SIZES(b, 0), lack)), axis = HD_SIZES(b, 2 + i);
    hd_value fill = hd_b_real(b, takes_max ? -FLT_MAX : 0);
    if (!takes_max) {
        hd_value start = HD_APPLY(b, mul, last, stride);
        hd_value length = HD_APPLY(b, sub, hd_b_shift(b, size, (double)(2 * w->pad[i])), start);
        fill = HD_APPLY(b, div, fill, hd_b_cast(b, HD_APPLY(b, squeeze, length), HD_FLOAT32));
    }
    out[0] = HD_APPLY(b, pad, out[0], pads, fill, axis);
    if (out[1] != HD_NONE)
        out[1] = HD_APPLY(b, pad, out[1], pads, hd_b_real(b, -1), axis);
}

static bool may_start_after_input(const hd_caffe_window *w, int i) {
    return w->stride[i] + w->pad[i] > w->kernel[i];
}

/* Runtimes disagree on whether ceil_mode leaves out a window that starts after the input. Rounding down with
 * more padding at the end leaves it out in all of them. A mean counts only the layer's own padding, so that is
 * made real. */
static hd_value pad_for_rounding(const hd_site *s, hd_value x, hd_caffe_window *w, bool counts_padding) {
    int64_t real[2 * HD_MAX_RANK] = {0};
    for (int i = 0; i < w->rank; i++) {
        int64_t own = counts_padding ? w->pad[i] : 0;
        real[2 + i] = real[w->rank + 4 + i] = own;
        w->pad[w->rank + i] = hd_min(w->pad[i] + w->stride[i], w->kernel[i]) - 1 - own;
        w->pad[i] -= own;
    }
    return counts_padding ? HD_APPLY(s->b, pad, x, hd_b_ints(s->b, real, 2 * w->rank + 4)) : x;
}

static void pool_windows(hd_site *s, const hd_caffe_window *w, const caffe_pooling *p, bool never_drops,
                         hd_value x, hd_value out[2]) {
    hd_builder *b = s->b;
    bool takes_max = p->pool.value == CAFFE_POOL_MAX, is_padded = false, has_stride = false, is_unclear = false;
    for (int i = 0; i < w->rank; i++) {
        HD_SITE_NEEDS(s, w->pad[i] < w->kernel[i], "its pad must be smaller than its kernel");
        is_padded |= w->pad[i] > 0;
        has_stride |= w->stride[i] > 1;
        is_unclear |= may_start_after_input(w, i);
    }
    bool rounds_up = has_stride && p->round_mode.value == CAFFE_CEIL && p->ceil_mode.value;
    is_unclear &= rounds_up;
    hd_caffe_window said = *w;
    hd_value padded = is_unclear ? pad_for_rounding(s, x, &said, is_padded && !takes_max) : x;
    hd_attr attrs[] = {HD_CAFFE_WINDOW_ATTRS(&said), HD_INT("ceil_mode", rounds_up && !is_unclear), {0}, {0}};
    if (!takes_max)
        attrs[4] = (hd_attr)HD_INT("count_include_pad", is_padded && !is_unclear);
    hd_b_emit(b, (hd_operation){takes_max ? &hd_op_max_pool : &hd_op_average_pool, attrs}, &padded, 1, out,
              s->out_count);
    if (s->out_count > 1)
        out[1] = hd_b_cast(b, HD_APPLY(b, mod, out[1], hd_b_count(b, x, 2, w->rank + 2)), HD_FLOAT32);
    for (int i = 0; is_unclear && i < w->rank; i++)
        if ((never_drops || !is_padded) && may_start_after_input(w, i))
            keep_empty_window(s, w, i, x, takes_max, out);
    hd_site_place_window(s, w, false);
}

static void pool(hd_site *s, const caffe_pooling *p, bool has_frames) {
    hd_caffe_window w = {.axis = hd_site_axis(s, p->axis.value)};
    bool takes_max = p->pool.value == CAFFE_POOL_MAX;
    HD_SITE_NEEDS(s, takes_max || s->out_count == 1, "only MAX pooling has a second top");
    HD_SITE_NEEDS(s,
                  !p->global_pooling.value ||
                      (p->kernel_size.count == 0 && !p->kernel_h.present && !p->kernel_w.present),
                  "global_pooling leaves no room for a kernel size; take one of them out");
    HD_SITE_NEEDS(s, w.axis + 1 < s->from.rank,
                  "its bottom is %s, but it needs spatial axes after the channels",
                  hd_shape_text(&s->from).text);
    hd_value x = hd_site_merge_batch(s, s->x, w.axis), out[2] = {0};
    if (p->global_pooling.value) {
        pool_globally(s, x, takes_max, out);
    } else {
        hd_site_window(s, &(hd_window_fields){HD_WINDOW_FIELDS(p), .has_frames = has_frames}, &w);
        if (hd_b_ok(s->b))
            pool_windows(s, &w, p, has_frames && p == s->layer->pooling_param, x, out);
    }
    for (int i = 0; i < s->out_count; i++)
        s->out[i] = hd_site_part_batch(s, out[i], s->x, w.axis);
}

static void pooling(hd_site *s) {
    pool(s, CAFFE_PARAM(s->layer, pooling), false);
}

static void pooling_3d(hd_site *s) {
    pool(s, s->layer->pooling3d_param ? s->layer->pooling3d_param : CAFFE_PARAM(s->layer, pooling), true);
}

/* The image is padded to whole bins, which then become an axis of their own. */
static hd_value pyramid_level(const hd_site *s, int64_t bins, bool takes_max) {
    hd_builder *b = s->b;
    hd_value size = hd_b_sizes(b, s->x, 2, 4), count = HD_SIZES(b, bins), two = HD_SIZES(b, 2), place;
    hd_value kernel = HD_APPLY(b, div, hd_b_shift(b, size, (double)bins - 1), count);
    hd_value spare = HD_APPLY(b, sub, HD_APPLY(b, mul, kernel, count), size);
    hd_value after = HD_APPLY(b, div, spare, two), before = HD_APPLY(b, sub, spare, after);
    hd_value pads = hd_b_concat(b, 0, HD_VALUES(before, after)), fill = hd_b_real(b, takes_max ? -FLT_MAX : 0);
    hd_value padded = HD_APPLY(b, pad, s->x, pads, fill, HD_SIZES(b, 2, 3));
    hd_value rows = HD_SIZES(b, 0, 0, bins, -1, bins);
    hd_value cut = HD_RESHAPE(b, padded, rows, hd_b_slice(b, kernel, 0, 1, 2));
    cut = hd_b_transpose(b, cut, (const int64_t[]){0, 1, 2, 4, 3, 5}, 6);
    cut = HD_RESHAPE(b, cut, HD_SIZES(b, 0, 0, bins * bins, -1));
    return hd_b_flatten(b,
                        takes_max ? hd_b_first_maximum(b, cut, &place)
                                  : hd_b_reduce(b, &hd_op_reduce_mean, cut, 1U << 3, true),
                        1);
}

static void spp(hd_site *s) {
    enum { MOST_LEVELS = 16 };
    const caffe_spp *p = CAFFE_PARAM(s->layer, spp);
    int64_t height = p->pyramid_height.value;
    hd_value levels[MOST_LEVELS];
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, height >= 1 && height <= MOST_LEVELS, "it needs a pyramid_height of 1 to %d", MOST_LEVELS);
    for (int level = 0; level < height; level++) {
        int64_t bins = (int64_t)1 << level;
        for (int axis = 2; axis < 4; axis++) {
            int64_t size = s->from.dims[axis], kernel = hd_ceil_div(size, bins);
            HD_SITE_NEEDS(s, (kernel * bins - size + 1) / 2 < kernel,
                          "a size of %" PRId64 " leaves some of %" PRId64
                          " bins empty; lower its pyramid_height",
                          size, bins);
        }
        levels[level] = pyramid_level(s, bins, p->pool.value == CAFFE_POOL_MAX);
    }
    s->out[0] = height == 1 ? hd_b_trail(s->b, levels[0], 2) : hd_b_concat(s->b, 1, levels, (int)height);
}

/* SegNet's puts each value where MAX pooling found it. With one bottom it is that of YOLO's ports. */
static void upsample(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_upsample *p = CAFFE_PARAM(s->layer, upsample);
    int64_t down = p->scale_h.present ? p->scale_h.value : p->scale.value;
    int64_t across = p->scale_w.present ? p->scale_w.value : p->scale.value;
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, p->upsample_h.present == p->upsample_w.present,
                  "give both upsample_h and upsample_w, or neither");
    hd_value planes = hd_b_sizes(b, s->x, 0, 2), size = HD_SIZES(b, p->upsample_h.value, p->upsample_w.value);
    if (!p->upsample_h.present) {
        size = hd_b_sizes(b, s->x, 2, 4);
        size = HD_APPLY(b, mul, size, HD_SIZES(b, down, across));
        size = HD_APPLY(b, sub, size, HD_SIZES(b, p->pad_out_h.value, p->pad_out_w.value));
    }
    hd_value shape = hd_b_concat(b, 0, HD_VALUES(planes, size));
    if (s->in_count == 1) {
        s->out[0] = HD_APPLY_WITH(
            b, resize,
            HD_ATTRS(HD_TEXT("coordinate_transformation_mode", "asymmetric"), HD_TEXT("nearest_mode", "floor")),
            s->x, HD_NONE, HD_NONE, shape);
        return;
    }
    hd_type mask = hd_b_type(b, s->in[1]);
    HD_SITE_NEEDS(
        s, hd_same_shape(&mask, &s->from),
        "its values are %s, but its mask is %s; set upsample_h and upsample_w in the Upsample before it",
        hd_shape_text(&s->from).text, hd_shape_text(&mask).text);
    hd_value rows = HD_SIZES(b, 0, 0, -1), values = HD_RESHAPE(b, s->x, rows);
    hd_value places = hd_b_cast(b, HD_RESHAPE(b, s->in[1], rows), HD_INT64);
    hd_value zeros = HD_RESHAPE(b, HD_APPLY(b, constant_of_shape, shape), rows);
    s->out[0] = HD_RESHAPE(
        b, HD_APPLY_WITH(b, scatter_elements, HD_ATTRS(HD_INT("axis", 2)), zeros, places, values), shape);
}

static void interp(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_interp *p = CAFFE_PARAM(s->layer, interp);
    bool shrinks = p->shrink_factor.present, zooms = p->zoom_factor.present;
    bool is_fixed = shrinks == zooms && p->height.present && p->width.present;
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, p->pad_beg.value <= 0 && p->pad_end.value <= 0,
                  "its pads cut the image, so they cannot be above 0");
    HD_SITE_NEEDS(s, shrinks || zooms || is_fixed || s->in_count == 2,
                  "it needs a zoom_factor, a shrink_factor, or a height and a width");
    HD_SITE_NEEDS(s, p->shrink_factor.value >= 1 && p->zoom_factor.value >= 1, "its factors must be 1 or more");
    hd_value x = s->x, size;
    for (int axis = 2; axis < 4 && (p->pad_beg.value || p->pad_end.value); axis++)
        x = hd_b_slice(b, x, axis, -p->pad_beg.value, p->pad_end.value ? p->pad_end.value : INT64_MAX);
    if (s->in_count == 2) {
        size = hd_b_sizes(b, s->in[1], 2, 4);
    } else if (is_fixed) {
        size = HD_SIZES(b, p->height.value, p->width.value);
    } else {
        size = hd_b_shift(b, hd_b_sizes(b, x, 2, 4), -1);
        size = HD_APPLY(b, div, size, HD_SIZES(b, p->shrink_factor.value));
        size = hd_b_shift(b, hd_b_scale(b, size, (double)p->zoom_factor.value), 1);
    }
    size = hd_b_concat(b, 0, HD_VALUES(hd_b_sizes(b, x, 0, 2), size));
    s->out[0] = HD_APPLY_WITH(
        b, resize,
        HD_ATTRS(HD_TEXT("mode", "linear"), HD_TEXT("coordinate_transformation_mode", "align_corners")), x,
        HD_NONE, HD_NONE, size);
}

const hd_caffe_type hd_caffe_pooling_types[] = {
    {"Pooling", pooling, {1, 1}, {1, 2}, 0}, {"Pooling3D", pooling_3d, {1, 1}, {1, 2}, 0},
    {"SPP", spp, {1, 1}, {1, 1}, 0},         {"Upsample", upsample, {1, 2}, {1, 1}, 0},
    {"Interp", interp, {1, 2}, {1, 1}, 0},   {0}};
