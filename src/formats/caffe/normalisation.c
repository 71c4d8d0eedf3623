/* Layers that normalise. */
#include <string.h>

#include "formats/caffe/layer.h"

static hd_value channel_constant(const hd_site *s, hd_value x, double value) {
    return hd_b_full(s->b, &HD_TYPE(HD_FLOAT32, hd_b_type(s->b, x).dims[1]), value);
}

static hd_value mean_over(const hd_site *s, hd_value x, uint32_t axes, bool keep_dims) {
    return hd_b_reduce(s->b, &hd_op_reduce_mean, x, axes, keep_dims);
}

static hd_value normalize_with(const hd_site *s, hd_value x, hd_value gain, hd_value bias,
                               const hd_value moments[2], double epsilon) {
    return HD_APPLY_WITH(s->b, batch_normalization, HD_ATTRS(HD_REAL("epsilon", epsilon)), x, gain, bias,
                         moments[0], moments[1]);
}

/* Also gives the batch's mean and biased variance. Runtimes for inference lack the operator's training mode, so
 * a net for testing spells it out. */
static hd_value normalize_by_batch(const hd_site *s, hd_value x, hd_value gain, hd_value bias, double epsilon,
                                   bool only_trains, hd_value moments[2]) {
    hd_builder *b = s->b;
    if (only_trains || s->shared->net->phase == CAFFE_TRAIN) {
        hd_value zeros = channel_constant(s, x, 0), out[3];
        const hd_attr *attrs =
            HD_ATTRS(HD_REAL("epsilon", epsilon), HD_REAL("momentum", 0), HD_INT("training_mode", 1));
        hd_b_emit(b, (hd_operation){&hd_op_batch_normalization, attrs}, HD_VALUES(x, gain, bias, zeros, zeros),
                  out, 3);
        memcpy(moments, out + 1, 2 * sizeof *out);
        return out[0];
    }
    uint32_t axes = hd_axis_range(0, hd_b_type(b, x).rank) & ~2U;
    moments[0] = mean_over(s, x, axes, false);
    hd_value centred = HD_APPLY(b, sub, x, hd_b_per_channel(b, moments[0], hd_b_type(b, x).rank));
    moments[1] = mean_over(s, HD_APPLY(b, mul, centred, centred), axes, false);
    return normalize_with(s, centred, gain, bias, (hd_value[]){channel_constant(s, x, 0), moments[1]}, epsilon);
}

static hd_value normalize_by_sums(const hd_site *s, const hd_batch_norm *n, hd_value gain, hd_value bias) {
    hd_builder *b = s->b;
    hd_value zero = hd_b_real(b, 0), is_empty = HD_APPLY(b, equal, n->sums[2], zero);
    hd_value share = HD_APPLY(b, where, is_empty, zero, HD_APPLY(b, reciprocal, n->sums[2])), moments[2];
    for (int i = 0; i < 2; i++)
        moments[i] = HD_APPLY(b, mul, n->sums[i], share);
    return normalize_with(s, n->x, gain, bias, moments, n->param->eps.value);
}

/* The sums fade, and take in the batch's mean, its unbiased variance, and 1. */
static hd_value normalize_and_sum(hd_site *s, const hd_batch_norm *n, hd_value gain, hd_value bias) {
    hd_builder *b = s->b;
    hd_value terms[3], in[7];
    in[0] = normalize_by_batch(s, n->x, gain, bias, n->param->eps.value, n->by_mode, terms);
    hd_type type = hd_b_type(b, n->x);
    hd_value one = terms[2] = hd_b_real(b, 1), count = hd_b_divisor(b, n->x, 0, 1);
    count = HD_APPLY(b, mul, count, hd_b_divisor(b, n->x, 2, type.rank));
    hd_value freedom = HD_APPLY(b, max, hd_b_shift(b, count, -1), one);
    terms[1] = HD_APPLY(b, mul, terms[1], HD_APPLY(b, div, count, freedom));
    for (int i = 0; i < 3; i++) {
        in[1 + 2 * i] = n->sums[i];
        in[2 + 2 * i] = HD_APPLY(
            b, add, hd_b_scale(b, n->sums_before[i], n->param->moving_average_fraction.value), terms[i]);
        hd_site_set_latest(s, n->sums[i], in[2 + 2 * i]);
    }
    hd_value y = hd_b_apply(b, (hd_operation){&hd_op_remember, NULL}, in, 7);
    return n->by_mode ? HD_APPLY(b, by_mode, y, normalize_by_sums(s, n, gain, bias), n->sums[0]) : y;
}

static void batch_norm(hd_site *s) {
    const caffe_param_spec_list specs = s->layer->param;
    int64_t channels = s->from.dims[hd_site_axis(s, 1)];
    for (size_t i = 0; specs.count < 3 && i < specs.count; i++)
        HD_SITE_NEEDS(s, specs.items[i].lr_mult.value == 0,
                      "its blobs are sums, which no solver learns; give them lr_mult 0");
    hd_batch_norm n = {CAFFE_PARAM(s->layer, batch_norm), .x = s->x};
    for (int i = 0; i < 3; i++) {
        n.sums[i] = hd_site_statistic(s, &HD_TYPE(HD_FLOAT32, i < 2 ? channels : 1));
        n.sums_before[i] = hd_site_latest(s, n.sums[i]);
    }
    hd_value ones = channel_constant(s, n.x, 1), zeros = channel_constant(s, n.x, 0);
    n.by_mode = s->by_mode && !n.param->use_global_stats.present;
    if (n.param->use_global_stats.present ? n.param->use_global_stats.value : !s->training && !n.by_mode) {
        s->out[0] = normalize_by_sums(s, &n, ones, zeros);
    } else {
        s->out[0] = n.y = normalize_and_sum(s, &n, ones, zeros);
        s->shared->batch_norm = n;
    }
}

/* Only in place, for then nothing else reads the plain output, and it is never computed. */
hd_value hd_caffe_join_batch_norm(hd_site *s, hd_value gain, hd_value bias) {
    const hd_batch_norm *n = &s->shared->batch_norm;
    if (s->x != n->y || strcmp(s->layer->top.items[0], s->layer->bottom.items[0]) != 0)
        return HD_NONE;
    return normalize_and_sum(s, n, gain, bias);
}

static hd_value as_vector(const hd_site *s, hd_value blob) {
    return HD_RESHAPE(s->b, blob, HD_SIZES(s->b, -1));
}

static void segnet_bn(hd_site *s, const caffe_bn *p, const hd_type *type) {
    hd_value gain = hd_site_blob(s, type, p->scale_filler, 0), bias = hd_site_blob(s, type, p->shift_filler, 0),
             moments[2];
    gain = as_vector(s, gain);
    bias = as_vector(s, bias);
    if (p->bn_mode.value == CAFFE_LEARN) {
        s->out[0] = normalize_by_batch(s, s->x, gain, bias, 1e-9, false, moments);
        return;
    }
    s->out[0] = HD_APPLY(s->b, mul, s->x, hd_b_per_channel(s->b, gain, s->from.rank));
    s->out[0] = HD_APPLY(s->b, add, s->out[0], hd_b_per_channel(s->b, bias, s->from.rank));
}

static void pspnet_bn(hd_site *s, const caffe_bn *p, const hd_type *type) {
    hd_builder *b = s->b;
    hd_value blobs[4], vectors[4], moments[2], in[5];
    for (int i = 0; i < 4; i++) {
        blobs[i] =
            i < 2 ? hd_site_blob(s, type, i ? p->bias_filler : p->slope_filler, 0) : hd_site_statistic(s, type);
        vectors[i] = as_vector(s, i < 2 && p->frozen.value ? HD_APPLY(b, stop_gradient, blobs[i]) : blobs[i]);
    }
    if (p->frozen.value || !s->training) {
        s->out[0] = normalize_with(s, s->x, vectors[0], vectors[1], vectors + 2, p->eps.value);
        return;
    }
    in[0] = normalize_by_batch(s, s->x, vectors[0], vectors[1], p->eps.value, false, moments);
    for (int i = 0; i < 2; i++) {
        hd_value kept = hd_b_scale(b, in[1 + 2 * i] = blobs[2 + i], p->momentum.value);
        in[2 + 2 * i] =
            HD_APPLY(b, add, kept, hd_b_scale(b, hd_b_reshape(b, moments[i], type), 1 - p->momentum.value));
    }
    s->out[0] = hd_b_apply(b, (hd_operation){&hd_op_remember, NULL}, in, 5);
}

/* Two forks have a layer of this name. */
static void bn(hd_site *s) {
    const caffe_bn *p = CAFFE_PARAM(s->layer, bn);
    bool is_segnet = p->scale_filler || p->shift_filler || p->bn_mode.present;
    bool is_pspnet =
        p->slope_filler || p->bias_filler || p->momentum.present || p->eps.present || p->frozen.present;
    hd_type type = HD_TYPE(HD_FLOAT32, 1, s->from.dims[hd_site_axis(s, 1)], 1, 1);
    HD_SITE_NEEDS(s, !is_segnet || !is_pspnet, "its bn_param mixes the fields of SegNet's BN and PSPNet's");
    if (is_pspnet || (!is_segnet && (s->layer->param.count > 2 || s->layer->blobs.count > 2)))
        pspnet_bn(s, p, &type);
    else
        segnet_bn(s, p, &type);
}

static void lrn(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_lrn *p = CAFFE_PARAM(s->layer, lrn);
    int64_t size = p->local_size.value, kernel[] = {size, size},
            pads[] = {size / 2, size / 2, size / 2, size / 2};
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, size % 2 == 1, "its local_size is %" PRId64 "; it must be odd", size);
    if (p->norm_region.value == CAFFE_ACROSS_CHANNELS) {
        s->out[0] = HD_APPLY_WITH(b, lrn,
                                  HD_ATTRS(HD_INT("size", size), HD_REAL("alpha", p->alpha.value),
                                           HD_REAL("beta", p->beta.value), HD_REAL("bias", p->k.value)),
                                  s->x);
        return;
    }
    const hd_attr *window =
        HD_ATTRS(HD_INTS("kernel_shape", kernel, 2), HD_INTS("pads", pads, 4), HD_INT("count_include_pad", 1));
    hd_value energy = HD_APPLY_WITH(b, average_pool, window, HD_APPLY(b, mul, s->x, s->x));
    energy = hd_b_shift(b, hd_b_scale(b, energy, p->alpha.value), 1);
    s->out[0] = HD_APPLY(b, mul, s->x, HD_APPLY(b, pow, energy, hd_b_real(b, -p->beta.value)));
}

static void mvn(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_mvn *p = CAFFE_PARAM(s->layer, mvn);
    int rank = (int)hd_max(s->from.rank, 4); /* Caffe's top is always N x C x H x W */
    hd_value x = hd_b_trail(b, s->x, rank - s->from.rank);
    uint32_t axes = hd_axis_range(p->across_channels.value ? 1 : 2, rank);
    s->out[0] = HD_APPLY(b, sub, x, mean_over(s, x, axes, true));
    if (!p->normalize_variance.value)
        return;
    hd_value variance = mean_over(s, HD_APPLY(b, mul, s->out[0], s->out[0]), axes, true);
    hd_value deviation = hd_b_shift(b, HD_APPLY(b, sqrt, variance), p->eps.value);
    /* Caffe differentiates as if eps were part of the deviation, which also keeps that finite at 0. */
    hd_value twice = HD_APPLY(b, stop_gradient, hd_b_scale(b, deviation, 2));
    deviation = HD_APPLY(b, borrow_gradient, deviation, HD_APPLY(b, div, variance, twice));
    s->out[0] = HD_APPLY(b, div, s->out[0], deviation);
}

static void normalize(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_norm *p = CAFFE_PARAM(s->layer, norm);
    int axis = hd_site_axis(s, 1);
    hd_type type = hd_axes_of(&s->from, axis, p->channel_shared.value ? axis : axis + 1);
    hd_value gain = hd_b_per_channel(b, hd_site_blob(s, &type, p->scale_filler, 1), s->from.rank);
    hd_value energy = hd_b_reduce(b, &hd_op_reduce_sum_square, s->x,
                                  hd_axis_range(1, p->across_spatial.value ? s->from.rank : 2), true);
    hd_value length = HD_APPLY(b, sqrt, hd_b_shift(b, energy, p->eps.value));
    s->out[0] = HD_APPLY(b, mul, HD_APPLY(b, div, s->x, length), gain);
}

static void softmax(hd_site *s) {
    int axis = hd_site_axis(s, CAFFE_PARAM(s->layer, softmax)->axis.value);
    s->out[0] = HD_APPLY_WITH(s->b, softmax, HD_ATTRS(HD_INT("axis", axis)), s->x);
}

const hd_caffe_type hd_caffe_normalising_types[] = {{"BatchNorm", batch_norm, {1, 1}, {1, 1}, 0},
                                                    {"BN", bn, {1, 1}, {1, 1}, 0},
                                                    {"LRN", lrn, {1, 1}, {1, 1}, 0},
                                                    {"MVN", mvn, {1, 1}, {1, 1}, 0},
                                                    {"Normalize", normalize, {1, 1}, {1, 1}, 0},
                                                    {"Softmax", softmax, {1, 1}, {1, 1}, 0},
                                                    {0}};
