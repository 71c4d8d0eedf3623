/* Normalising layers. */
#include "formats/mxnet/site.h"

static bool wants_moments(const hd_mx_site *s) {
    return hd_mx_flag(s, "output_mean_var", false);
}

#define NEEDS_NO_MOMENTS(s)                                                                                    \
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, !wants_moments(s), "output_mean_var is not supported")

/* On a CPU, MXNet keeps the biased variance. That is BatchNormalization's third output, and Remember puts it in
 * the place of the unbiased one. */
static void batch_norm(hd_mx_site *s) {
    static const char *const slots[] = {NULL, "gamma", "beta", "moving_mean", "moving_var"};
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "N x C and perhaps more axes");
    NEEDS_NO_MOMENTS(s);
    int axis = hd_mx_axis(s, "axis", 1);
    hd_value in[5] = {hd_mx_move_axis(s, s->x, axis, 1)}, out[3];
    for (int i = 1; i < 5; i++)
        in[i] = hd_mx_vector(s, i, slots[i], s->from.dims[axis]);
    if (hd_mx_flag(s, "fix_gamma", true)) {
        hd_mx_freeze(s, 1);
        in[1] = hd_b_full(b, &HD_TYPE(s->from.dtype, s->from.dims[axis]), 1);
    }
    bool is_global = hd_mx_flag(s, "use_global_stats", false);
    for (int i = 3; is_global && i < 5; i++) {
        hd_mx_freeze(s, i);
        in[i] = HD_APPLY(b, stop_gradient, in[i]); /* so that nothing can thaw them */
    }
    const hd_attr *attrs = HD_ATTRS(HD_REAL("epsilon", hd_mx_real(s, "eps", 1e-3)),
                                    HD_REAL("momentum", hd_mx_real(s, "momentum", 0.9)));
    hd_b_emit(b, (hd_operation){&hd_op_batch_normalization, attrs}, in, 5, out, is_global ? 1 : 3);
    hd_value y = is_global ? out[0] : HD_APPLY(b, remember, out[0], in[4], out[2]);
    y = hd_mx_move_axis(s, y, 1, axis);
    s->out[0] = s->node->type->op ? HD_APPLY(b, relu, y) : y;
}

static hd_value with_gain_and_bias(hd_mx_site *s, const hd_op *op, hd_value x, int64_t size, double epsilon) {
    hd_value gamma = hd_mx_vector(s, 1, "gamma", size), beta = hd_mx_vector(s, 2, "beta", size);
    return hd_b_apply(s->b, (hd_operation){op, HD_ATTRS(HD_REAL("epsilon", hd_mx_real(s, "eps", epsilon)))},
                      HD_VALUES(x, gamma, beta));
}

static void instance_norm(hd_mx_site *s) {
    HD_MX_NEEDS_RANK(s, >= 3, "N x C and more axes");
    s->out[0] = with_gain_and_bias(s, &hd_op_instance_normalization, s->x, s->from.dims[1], 1e-3);
}

static void layer_norm(hd_mx_site *s) {
    int axis = hd_mx_axis(s, "axis", -1), last = s->from.rank - 1;
    NEEDS_NO_MOMENTS(s);
    hd_value x = hd_mx_move_axis(s, s->x, axis, last);
    s->out[0] = hd_mx_move_axis(
        s, with_gain_and_bias(s, &hd_op_layer_normalization, x, s->from.dims[axis], 1e-5), last, axis);
}

/* MXNet 1 has a gain for each group, and MXNet 2 one for each channel. */
static void group_norm(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 3, "N x C and more axes");
    int64_t groups = hd_mx_count(s, "num_groups", 1), channels = s->from.dims[1];
    HD_MX_NEEDS(s, HD_E_SHAPE, channels % groups == 0,
                "its %" PRId64 " channels do not make %" PRId64 " groups", channels, groups);
    NEEDS_NO_MOMENTS(s);
    hd_type stored = hd_mx_stored_shape(s, 1);
    if (stored.rank == 1 ? stored.dims[0] != channels || channels == groups : hd_mx_is_before(s, 20000)) {
        hd_value rows = HD_RESHAPE(b, s->x, HD_SIZES(b, 0, groups, -1));
        s->out[0] =
            hd_b_shaped_like(b, with_gain_and_bias(s, &hd_op_instance_normalization, rows, groups, 1e-5), s->x);
        return;
    }
    hd_value gamma = hd_mx_vector(s, 1, "gamma", channels), beta = hd_mx_vector(s, 2, "beta", channels);
    const hd_attr *attrs =
        HD_ATTRS(HD_REAL("epsilon", hd_mx_real(s, "eps", 1e-5)), HD_INT("num_groups", groups));
    s->out[0] = HD_APPLY_WITH(b, group_normalization, attrs, s->x, gamma, beta);
}

static void l2_normalization(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "N x C and perhaps more axes");
    const uint32_t axes[] = {hd_axis_range(1, s->from.rank), 1U << 1, hd_axis_range(2, s->from.rank)};
    int mode = hd_mx_choice(s, "mode", "instance channel spatial", "instance");
    hd_value squares = hd_b_reduce(b, &hd_op_reduce_sum_square, s->x, axes[mode], true);
    s->out[0] = HD_APPLY(b, div, s->x, HD_APPLY(b, sqrt, hd_b_shift(b, squares, hd_mx_real(s, "eps", 1e-10))));
}

static void lrn(hd_mx_site *s) {
    int64_t size = hd_mx_count(s, "nsize", HD_MX_REQUIRED);
    HD_MX_NEEDS(s, HD_E_FORMAT, size % 2 == 1, "its nsize must be odd");
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("size", size), HD_REAL("alpha", hd_mx_real(s, "alpha", 1e-4)),
                 HD_REAL("beta", hd_mx_real(s, "beta", 0.75)), HD_REAL("bias", hd_mx_real(s, "knorm", 2)));
    s->out[0] = HD_APPLY_WITH(s->b, lrn, attrs, s->x);
}

#define WITH_STATES {5, 5}, HD_MX_KEEPS_SHAPE | HD_MX_HAS_STATES, HD_IN(1) | HD_IN(2) | HD_IN(3) | HD_IN(4)
#define WITH_GAIN_AND_BIAS {3, 3}, HD_MX_KEEPS_SHAPE, .weights = HD_IN(1) | HD_IN(2)

const hd_mx_type hd_mx_normalising_types[] = {
    {"BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm", batch_norm, WITH_STATES, .op = NULL},
    {"_contrib_BatchNormWithReLU", batch_norm, WITH_STATES, .op = &hd_op_relu},
    {"InstanceNorm", instance_norm, WITH_GAIN_AND_BIAS},
    {"LayerNorm", layer_norm, WITH_GAIN_AND_BIAS},
    {"GroupNorm", group_norm, WITH_GAIN_AND_BIAS},
    {"L2Normalization", l2_normalization, {1, 1}, .flags = HD_MX_KEEPS_SHAPE},
    {"LRN", lrn, {1, 1}, .flags = HD_MX_KEEPS_SHAPE},
    {0}};
