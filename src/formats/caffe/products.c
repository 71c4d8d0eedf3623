/* Layers that multiply and add whole blobs. */
#include "formats/caffe/layer.h"

static void inner_product(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_inner_product *p = CAFFE_PARAM(s->layer, inner_product);
    int axis = hd_site_axis(s, p->axis.value);
    int64_t depth = hd_dims_product(&s->from, axis, s->from.rank), outputs = p->num_output.value;
    HD_SITE_NEEDS(s, outputs > 0, "it needs a num_output");
    hd_type type =
        p->transpose.value ? HD_TYPE(HD_FLOAT32, depth, outputs) : HD_TYPE(HD_FLOAT32, outputs, depth);
    hd_value in[3] = {hd_b_flatten(b, s->x, axis)};
    in[1] = hd_site_blob(s, &type, hd_site_weight_filler(s, p->weight_filler), 0);
    in[2] = p->bias_term.value ? hd_site_blob(s, &HD_TYPE(HD_FLOAT32, outputs), p->bias_filler, 0) : HD_NONE;
    s->out[0] = hd_b_apply(b, (hd_operation){&hd_op_gemm, HD_ATTRS(HD_INT("transB", !p->transpose.value))}, in,
                           p->bias_term.value ? 3 : 2);
    if (axis != 1) {
        hd_value leading = hd_b_sizes(b, s->x, 0, axis);
        s->out[0] = HD_RESHAPE(b, s->out[0], leading, HD_SIZES(b, outputs));
    }
}

static void embed(hd_site *s) {
    const caffe_embed *p = CAFFE_PARAM(s->layer, embed);
    HD_SITE_NEEDS(s, p->num_output.value > 0 && p->input_dim.value > 0,
                  "it needs a num_output and an input_dim");
    hd_value table = hd_site_blob(s, &HD_TYPE(HD_FLOAT32, p->input_dim.value, p->num_output.value),
                                  hd_site_weight_filler(s, p->weight_filler), 0);
    s->out[0] = HD_APPLY(s->b, gather, table, hd_b_cast(s->b, s->x, HD_INT64));
    if (p->bias_term.value)
        s->out[0] = HD_APPLY(s->b, add, s->out[0],
                             hd_site_blob(s, &HD_TYPE(HD_FLOAT32, p->num_output.value), p->bias_filler, 0));
}

/* The axes of the first bottom that the operand of Scale or Bias covers. */
typedef struct span {
    hd_type type;
    int axes_after;
} span;

static void find_span(hd_site *s, int64_t axis, int64_t count, span *out) {
    hd_type given = hd_b_type(s->b, s->in_count > 1 ? s->in[1] : HD_NONE);
    *out = (span){.type.dtype = HD_FLOAT32};
    count = s->in_count > 1 ? given.rank : count;
    if (count == 0)
        return;
    int first = hd_site_axis(s, axis);
    int64_t end = count == -1 ? s->from.rank : first + count;
    HD_SITE_NEEDS(s, count >= -1 && end <= s->from.rank,
                  "its bottom is %s, which has no %" PRId64 " axes from axis %d on",
                  hd_shape_text(&s->from).text, count, first);
    *out = (span){hd_axes_of(&s->from, first, (int)end), s->from.rank - (int)end};
    HD_SITE_NEEDS(s, s->in_count == 1 || hd_same_shape(&given, &out->type),
                  "its second bottom is %s, but from axis %d on the first has %s; set its 'axis'",
                  hd_shape_text(&given).text, first, hd_shape_text(&out->type).text);
}

static void scale(hd_site *s) {
    const caffe_scale *p = CAFFE_PARAM(s->layer, scale);
    span covered;
    find_span(s, p->axis.value, p->num_axes.value, &covered);
    hd_value gain = s->in_count > 1 ? s->in[1] : hd_site_blob(s, &covered.type, p->filler, 1);
    hd_value bias = p->bias_term.value ? hd_site_blob(s, &covered.type, p->bias_filler, 0) : HD_NONE;
    if (bias != HD_NONE && covered.type.rank == 1 && covered.axes_after == s->from.rank - 2)
        s->out[0] = hd_caffe_join_batch_norm(s, gain, bias);
    if (s->out[0] != HD_NONE)
        return;
    s->out[0] = HD_APPLY(s->b, mul, s->x, hd_b_trail(s->b, gain, covered.axes_after));
    if (bias != HD_NONE)
        s->out[0] = HD_APPLY(s->b, add, s->out[0], hd_b_trail(s->b, bias, covered.axes_after));
}

static void bias(hd_site *s) {
    const caffe_bias *p = CAFFE_PARAM(s->layer, bias);
    span covered;
    find_span(s, p->axis.value, p->num_axes.value, &covered);
    hd_value term = s->in_count > 1 ? s->in[1] : hd_site_blob(s, &covered.type, p->filler, 0);
    s->out[0] = HD_APPLY(s->b, add, s->x, hd_b_trail(s->b, term, covered.axes_after));
}

/* Of equals, the second bottom takes the gradient from the first, and no later one takes it from an earlier. */
static hd_value larger(hd_builder *b, hd_value best, hd_value next, bool next_wins_ties) {
    hd_value winner = next_wins_ties ? next : best, other = next_wins_ties ? best : next;
    hd_value chosen = HD_APPLY(b, where, HD_APPLY(b, greater, other, winner), other, winner);
    return HD_APPLY(b, borrow_gradient, HD_APPLY(b, max, best, next), chosen);
}

static void eltwise(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_eltwise *p = CAFFE_PARAM(s->layer, eltwise);
    int64_t operation = p->operation.value;
    HD_SITE_NEEDS(s, p->coeff.count == 0 || (p->coeff.count == (size_t)s->in_count && operation != CAFFE_PROD),
                  "'coeff' is for a SUM, with one value for each of its %d bottoms", s->in_count);
    for (int i = 0; i < s->in_count; i++) {
        hd_type type = hd_b_type(b, s->in[i]);
        HD_SITE_NEEDS(s, hd_same_shape(&type, &s->from), "'%s' is %s, but '%s' is %s; they must have one shape",
                      s->layer->bottom.items[0], hd_shape_text(&s->from).text, s->layer->bottom.items[i],
                      hd_shape_text(&type).text);
        hd_value term =
            operation == CAFFE_SUM && p->coeff.count ? hd_b_scale(b, s->in[i], p->coeff.items[i]) : s->in[i];
        if (i == 0 || operation == CAFFE_SUM)
            s->out[0] = hd_b_accumulate(b, s->out[0], term);
        else
            s->out[0] = operation == CAFFE_PROD ? HD_APPLY(b, mul, s->out[0], term)
                                                : larger(b, s->out[0], term, i == 1);
    }
}

static void axpy(hd_site *s) {
    hd_type x = hd_b_type(s->b, s->in[1]), y = hd_b_type(s->b, s->in[2]);
    HD_SITE_NEEDS(s,
                  x.rank == 4 && hd_same_shape(&x, &y) && s->from.rank >= 2 && s->from.dims[0] == x.dims[0] &&
                      s->from.dims[1] == x.dims[1] && hd_dims_product(&s->from, 2, s->from.rank) == 1,
                  "its bottoms are %s, %s and %s, but it needs N x C, and twice N x C x H x W",
                  hd_shape_text(&s->from).text, hd_shape_text(&x).text, hd_shape_text(&y).text);
    hd_value gain = HD_RESHAPE(s->b, s->x, HD_SIZES(s->b, 0, 0, 1, 1));
    s->out[0] = HD_APPLY(s->b, add, HD_APPLY(s->b, mul, s->in[1], gain), s->in[2]);
}

static void reduction(hd_site *s) {
    static const hd_op *const ops[] = {[CAFFE_REDUCE_SUM] = &hd_op_reduce_sum,
                                       [CAFFE_REDUCE_ASUM] = &hd_op_reduce_l1,
                                       [CAFFE_REDUCE_SUMSQ] = &hd_op_reduce_sum_square,
                                       [CAFFE_REDUCE_MEAN] = &hd_op_reduce_mean};
    const caffe_reduction *p = CAFFE_PARAM(s->layer, reduction);
    uint32_t axes = hd_axis_range(hd_site_axis(s, p->axis.value), s->from.rank);
    s->out[0] = hd_b_scale(s->b, hd_b_reduce(s->b, ops[p->operation.value], s->x, axes, false), p->coeff.value);
}

const hd_caffe_type hd_caffe_product_types[] = {{"InnerProduct", inner_product, {1, 1}, {1, 1}, 0},
                                                {"Embed", embed, {1, 1}, {1, 1}, 0},
                                                {"Scale", scale, {1, 2}, {1, 1}, 0},
                                                {"Bias", bias, {1, 2}, {1, 1}, 0},
                                                {"Eltwise", eltwise, {2, HD_CAFFE_MANY}, {1, 1}, 0},
                                                {"Axpy", axpy, {3, 3}, {1, 1}, 0},
                                                {"Reduction", reduction, {1, 1}, {1, 1}, 0},
                                                {0}};
