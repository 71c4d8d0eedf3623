/* Layers that work on each element. */
#include <math.h>

#include "formats/caffe/layer.h"

static void relu(hd_site *s) {
    double slope = CAFFE_PARAM(s->layer, relu)->negative_slope.value;
    s->out[0] = slope == 0 ? HD_APPLY(s->b, relu, s->x)
                           : HD_APPLY_WITH(s->b, leaky_relu, HD_ATTRS(HD_REAL("alpha", slope)), s->x);
}

static void prelu(hd_site *s) {
    const caffe_prelu *p = CAFFE_PARAM(s->layer, prelu);
    int axis = hd_site_axis(s, 1);
    hd_type type = hd_axes_of(&s->from, axis, p->channel_shared.value ? axis : axis + 1);
    hd_value slope = hd_site_blob(s, &type, p->filler, 0.25F);
    s->out[0] = HD_APPLY(s->b, prelu, s->x, hd_b_per_channel(s->b, slope, s->from.rank));
}

static void elu(hd_site *s) {
    s->out[0] =
        HD_APPLY_WITH(s->b, elu, HD_ATTRS(HD_REAL("alpha", CAFFE_PARAM(s->layer, elu)->alpha.value)), s->x);
}

static void sigmoid(hd_site *s) {
    s->out[0] = HD_APPLY(s->b, sigmoid, s->x);
}

static void hyperbolic_tangent(hd_site *s) {
    s->out[0] = HD_APPLY(s->b, tanh, s->x);
}

static void absolute_value(hd_site *s) {
    s->out[0] = HD_APPLY(s->b, abs, s->x);
}

static void bnll(hd_site *s) {
    s->out[0] = HD_APPLY(s->b, softplus, s->x);
}

static void threshold(hd_site *s) {
    hd_value limit = hd_b_real(s->b, CAFFE_PARAM(s->layer, threshold)->threshold.value);
    s->out[0] = hd_b_cast(s->b, HD_APPLY(s->b, greater, s->x, limit), HD_FLOAT32);
}

static hd_value affine(const hd_site *s, double scale, double shift) {
    return hd_b_shift(s->b, hd_b_scale(s->b, s->x, scale), shift);
}

static void power(hd_site *s) {
    const caffe_power *p = CAFFE_PARAM(s->layer, power);
    double exponent = p->power.value;
    if (exponent * p->scale.value == 0) {
        const hd_attr *attrs = HD_ATTRS(HD_REAL("value", pow(p->shift.value, exponent)));
        s->out[0] = HD_APPLY_WITH(s->b, constant_of_shape, attrs, HD_APPLY(s->b, shape, s->x));
        return;
    }
    hd_value z = affine(s, p->scale.value, p->shift.value);
    s->out[0] = exponent == 1   ? z
                : exponent == 2 ? HD_APPLY(s->b, mul, z, z)
                                : HD_APPLY(s->b, pow, z, hd_b_real(s->b, exponent));
}

static double log_of_base(const hd_site *s, const caffe_exp *p) {
    if (p->base.value != -1 && !(p->base.value > 0))
        hd_b_fail(s->b, HD_E_FORMAT, "its base is %g; give a positive one, or -1 for e", p->base.value);
    return p->base.value == -1 ? 1 : log((double)p->base.value);
}

static void exponential(hd_site *s) {
    const caffe_exp *p = CAFFE_PARAM(s->layer, exp);
    double rate = log_of_base(s, p);
    s->out[0] = HD_APPLY(s->b, exp, affine(s, rate * p->scale.value, rate * p->shift.value));
}

static void logarithm(hd_site *s) {
    const caffe_exp *p = s->layer->log_param ? s->layer->log_param : &caffe_exp_defaults;
    double rate = log_of_base(s, p);
    HD_SITE_NEEDS(s, rate != 0, "its base cannot be 1");
    s->out[0] = hd_b_scale(s->b, HD_APPLY(s->b, log, affine(s, p->scale.value, p->shift.value)), 1 / rate);
}

static void swish(hd_site *s) {
    hd_value gate = HD_APPLY(s->b, sigmoid, affine(s, CAFFE_PARAM(s->layer, swish)->beta.value, 0));
    s->out[0] = HD_APPLY(s->b, mul, s->x, gate);
}

static void clip(hd_site *s) {
    const caffe_clip *p = CAFFE_PARAM(s->layer, clip);
    HD_SITE_NEEDS(s, p->min.present && p->max.present, "it needs both a min and a max");
    hd_value low = hd_b_real(s->b, p->min.value);
    s->out[0] = HD_APPLY(s->b, clip, s->x, low, hd_b_real(s->b, p->max.value));
}

static void dropout(hd_site *s) {
    const caffe_dropout *p = CAFFE_PARAM(s->layer, dropout);
    double ratio = p->dropout_ratio.value;
    HD_SITE_NEEDS(s, !s->training || (ratio >= 0 && ratio < 1),
                  "its dropout_ratio is %g; it must be at least 0 and below 1", ratio);
    hd_value in[] = {s->x, hd_b_real(s->b, ratio), HD_NONE};
    bool is_forced = s->training && s->shared->net->phase == CAFFE_TEST;
    if (is_forced)
        in[2] = hd_b_scalar(s->b, HD_BOOL, 1);
    s->out[0] = s->training || s->by_mode
                    ? hd_b_apply(s->b, (hd_operation){&hd_op_dropout, NULL}, in, is_forced ? 3 : 2)
                    : s->x;
    if (!p->scale_train.value)
        s->out[0] = hd_b_scale(s->b, s->out[0], 1 - ratio);
}

const hd_caffe_type hd_caffe_activation_types[] = {{"ReLU", relu, {1, 1}, {1, 1}, 0},
                                                   {"PReLU", prelu, {1, 1}, {1, 1}, 0},
                                                   {"ELU", elu, {1, 1}, {1, 1}, 0},
                                                   {"Sigmoid", sigmoid, {1, 1}, {1, 1}, 0},
                                                   {"TanH", hyperbolic_tangent, {1, 1}, {1, 1}, 0},
                                                   {"AbsVal", absolute_value, {1, 1}, {1, 1}, 0},
                                                   {"BNLL", bnll, {1, 1}, {1, 1}, 0},
                                                   {"Threshold", threshold, {1, 1}, {1, 1}, 0},
                                                   {"Power", power, {1, 1}, {1, 1}, 0},
                                                   {"Exp", exponential, {1, 1}, {1, 1}, 0},
                                                   {"Log", logarithm, {1, 1}, {1, 1}, 0},
                                                   {"Swish", swish, {1, 1}, {1, 1}, 0},
                                                   {"Clip", clip, {1, 1}, {1, 1}, 0},
                                                   {"Dropout", dropout, {1, 1}, {1, 1}, 0},
                                                   {0}};
