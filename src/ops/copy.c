/* The same elements again: in place, in fresh memory, or in another element type. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"
#include "tensor/element.h"

static hd_status copy_reference(const hd_call *call, hd_error **err) {
    (void)err;
    hd_copy_elements(&call->out[0], &call->in[0]);
    return HD_OK;
}

static void copy_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[0] = hd_b_cast(b, g->dout[0], hd_b_type(b, g->node->in[0]).dtype);
}

static bool identity_view(const hd_call *call) {
    for (int axis = 0; axis < call->in[0].type.rank; axis++)
        call->out[0].strides[axis] = call->in[0].strides[axis];
    return true;
}

const hd_op hd_op_identity = {
    .name = "Identity",
    .summary = "Its input.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .shape = hd_shape_of_input,
    .view = identity_view,
    .grad = copy_grad,
    .sample = hd_sample_any_tensor,
};

static void copy_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = HD_APPLY(b, identity, node->in[0]);
}

const hd_op hd_op_copy = {
    .name = "Copy",
    .summary = "The same elements in fresh memory. The planner changes layouts with it.",
    .min_inputs = 1,
    .max_inputs = 1,
    .shape = hd_shape_of_input,
    .reference = copy_reference,
    .expand = copy_expand,
    .grad = copy_grad,
    .flops = hd_no_flops,
    .sample = hd_sample_any_tensor,
};

/* These two concern only 8-bit floats, which Hardy lacks. */
#define FLOAT8_ATTRS HD_INT("saturate", 1), HD_TEXT("round_mode", "up")

static hd_status cast_shape(const hd_call *call, hd_error **err) {
    call->out[0].type = call->in[0].type;
    return hd_resolve_dtype(&call->is, "to", &call->out[0].type.dtype, err);
}

static hd_dtype draw_dtype(hd_sample *s) {
    const hd_dtype dtypes[] = {s->real, HD_FLOAT64, HD_INT8, HD_INT32, HD_INT64, HD_BOOL};
    return dtypes[hd_draw(s, 0, HD_COUNT(dtypes) - 1)];
}

static void cast_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 0, 4);
    x.dtype = draw_dtype(s);
    hd_sample_input(s, x);
    if (s->op == &hd_op_cast)
        hd_sample_int(s, "to", draw_dtype(s));
    else
        hd_sample_input(s, HD_TYPE(draw_dtype(s), 1));
}

const hd_op hd_op_cast = {
    .name = "Cast",
    .summary = "Converts to the element type `to`. Reals are cut towards zero to make integers.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INT("to", HD_NO_DTYPE), FLOAT8_ATTRS),
    .shape = cast_shape,
    .reference = copy_reference,
    .grad = copy_grad,
    .flops = hd_no_flops,
    .sample = cast_sample,
};

static void cast_like_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = hd_b_cast(b, node->in[0], hd_b_type(b, node->in[1]).dtype);
}

const hd_op hd_op_cast_like = {
    .name = "CastLike",
    .summary = "Converts the first input to the element type of the second.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(FLOAT8_ATTRS),
    .expand = cast_like_expand,
    .sample = cast_sample,
};
