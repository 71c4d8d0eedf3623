#include "base/random.h"
#include "ops/compose.h"
#include "ops/random.h"
#include "tensor/element.h"

static hd_status check_ratio(double ratio, hd_error **err) {
    if (!(ratio >= 0 && ratio < 1))
        return hd_fail(err, HD_E_ARGUMENT, "the ratio is %g; it must be at least 0 and below 1", ratio);
    return HD_OK;
}

static hd_status mask_shape(const hd_call *call, hd_error **err) {
    HD_TRY(check_ratio(hd_real_attr(&call->is, "ratio"), err));
    return hd_draws_shape(call, HD_FLOATS, err);
}

static hd_status mask_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *mask = &call->out[0];
    hd_draws draws = hd_draws_of(call);
    double ratio = hd_real_attr(&call->is, "ratio"), gain = 1 / (1 - ratio);
    int64_t count = hd_type_count(&mask->type);
    for (int64_t i = 0; i < count; i++)
        hd_set_real(mask, i, gain * (hd_random_uniform(draws.key, draws.first + (uint64_t)i) >= ratio));
    return HD_OK;
}

static void mask_sample(hd_sample *s) {
    hd_sample_draws(s, s->real);
    hd_sample_real(s, "ratio", hd_draw_real(s, 0, 0.9));
}

const hd_op hd_op_dropout_mask = {
    .name = "DropoutMask",
    .summary =
        "From the random state, a tensor that is 0 with probability `ratio`, and else 1 / (1 - `ratio`).",
    HD_DRAWS(HD_REAL("ratio", 0.5)),
    .shape = mask_shape,
    .reference = mask_reference,
    .sample = mask_sample,
};

static hd_value draw_mask(hd_builder *b, const hd_node *node, const hd_type *x, double ratio) {
    return hd_b_draws(b, &hd_op_dropout_mask, x, hd_int_attr(&node->is, "seed"),
                      HD_ATTRS(HD_REAL("ratio", ratio)));
}

static void dropout_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    double ratio = 0.5, forced = 0;
    HD_B_TRY(b, hd_read_scalar(hd_b_known(b, hd_node_input(node, 1)), "the ratio", &ratio, &b->error));
    HD_B_TRY(b, hd_read_scalar(hd_b_known(b, hd_node_input(node, 2)), "the mode", &forced, &b->error));
    bool drops = (b->training || forced != 0) && ratio != 0;
    hd_value mask = drops ? draw_mask(b, node, &x, ratio) : HD_NONE;
    out[0] = drops ? HD_APPLY(b, mul, node->in[0], mask) : node->in[0];
    x.dtype = HD_BOOL;
    if (node->output_count > 1)
        out[1] = drops ? hd_b_cast(b, mask, HD_BOOL) : hd_b_full(b, &x, 1);
}

static void dropout_sample(hd_sample *s) {
    hd_sample_any_tensor(s);
    if (hd_draw_flag(s)) {
        hd_sample_constant(s, (hd_type){.dtype = HD_FLOAT32}, &(double){hd_draw_real(s, 0, 0.9)});
        hd_sample_constant(s, (hd_type){.dtype = HD_BOOL}, &(double){hd_draw_flag(s)});
    }
    s->training = hd_draw_flag(s);
    s->output_count = (int)hd_draw(s, 1, 2);
}

const hd_op hd_op_dropout = {
    .name = "Dropout",
    .summary = "In training, zeroes a random share of the elements and scales up the rest. Else its input.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 2,
    .attrs = HD_ATTRS(HD_INT("seed", 0)),
    .shape_reads = HD_IN(1) | HD_IN(2),
    .expand = dropout_expand,
    .sample = dropout_sample,
};

static void gaussian_dropout_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = node->in[0];
    if (!b->training)
        return;
    const hd_attr *attrs = HD_ATTRS(HD_REAL("mean", 1), *hd_attr_of(&node->is, "scale"));
    out[0] = HD_APPLY(b, mul, out[0], HD_APPLY_WITH(b, random_normal_like, attrs, out[0]));
}

static void gaussian_dropout_sample(hd_sample *s) {
    hd_sample_any_tensor(s);
    hd_sample_real(s, "scale", hd_draw_real(s, 0, 1));
    s->training = hd_draw_flag(s);
}

const hd_op hd_op_gaussian_dropout = {
    .name = "GaussianDropout",
    .summary =
        "In training, each element times a normal draw about 1 with the deviation `scale`. Else its input.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_REAL("scale", 1)),
    .expand = gaussian_dropout_expand,
    .sample = gaussian_dropout_sample,
};
