#include "ops/fused.h"

#include <math.h>

#include "base/error.h"
#include "ops/compose.h"
#include "ops/sample.h"
#include "ops/window.h"

#define CLAMP_ATTRS HD_REAL("low", -INFINITY), HD_REAL("high", INFINITY)

const hd_op *hd_fused_head(const hd_op *op) {
    return op->flags & HD_OP_FUSED ? op->family : NULL;
}

int hd_fused_channel_axis(const hd_op *op, int rank) {
    return op == &hd_op_fused_mat_mul ? rank - 1 : 1;
}

static hd_call head_call(const hd_call *call) {
    hd_call head = *call;
    head.is.op = call->is.op->family;
    head.input_count = call->is.op->min_inputs;
    head.output_count = 1;
    return head;
}

static hd_status finish_shape(const hd_call *call, hd_error **err) {
    hd_call head = head_call(call);
    HD_TRY(head.is.op->shape(&head, err));
    const hd_type *y = &call->out[0].type;
    if (y->rank < 2 || (call->is.op == &hd_op_fused_mat_mul && call->in[1].type.rank < 2))
        return hd_fail(err, HD_E_SHAPE, "a result of %s has no channels", hd_shape_text(y).text);
    hd_type vector = HD_TYPE(y->dtype, y->dims[hd_fused_channel_axis(call->is.op, y->rank)]);
    for (int i = head.input_count; i < call->input_count; i++) {
        const hd_type *wanted = i == head.input_count + HD_FINISH_RESIDUAL ? y : &vector;
        if (hd_has_input(call, i) && !hd_same_type(&call->in[i].type, wanted))
            return hd_fail(err, HD_E_SHAPE, "input %d is %s; it must be %s", i + 1,
                           hd_type_text(&call->in[i].type).text, hd_type_text(wanted).text);
    }
    return HD_OK;
}

static double finish_flops(const hd_call *call) {
    hd_call head = head_call(call);
    return head.is.op->view ? 2 * (double)hd_type_count(&call->out[0].type) : hd_call_flops(&head);
}

static hd_value expand_head(hd_builder *b, const hd_node *node) {
    enum { MOST_ATTRS = 16 };
    const hd_op *head = hd_fused_head(node->is.op);
    hd_attr attrs[MOST_ATTRS + 1] = {{0}};
    int count = 0;
    for (const hd_attr *attr = node->is.attrs; attr && attr->name && count < MOST_ATTRS; attr++)
        if (hd_attr_find(head->attrs, attr->name))
            attrs[count++] = *attr;
    return hd_b_apply(b, (hd_operation){head, attrs}, node->in, node->is.op->min_inputs);
}

static hd_value apply_part(hd_builder *b, const hd_node *node, int part, const hd_op *op, hd_value y) {
    hd_value operand = hd_node_input(node, node->is.op->min_inputs + part);
    if (operand == HD_NONE)
        return y;
    if (part != HD_FINISH_RESIDUAL && node->is.op != &hd_op_fused_mat_mul)
        operand = hd_b_per_channel(b, operand, hd_b_type(b, node->in[0]).rank);
    return hd_b_apply(b, (hd_operation){op, NULL}, HD_VALUES(y, operand));
}

static void finish_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value y = expand_head(b, node);
    y = apply_part(b, node, HD_FINISH_SCALE, &hd_op_mul, y);
    y = apply_part(b, node, HD_FINISH_BIAS, &hd_op_add, y);
    y = apply_part(b, node, HD_FINISH_RESIDUAL, &hd_op_add, y);
    y = apply_part(b, node, HD_FINISH_SLOPE, &hd_op_prelu, y);
    out[0] = hd_b_clip_between(b, y, hd_real_attr(&node->is, "low"), hd_real_attr(&node->is, "high"));
}

static void sample_head(hd_sample *s) {
    if (s->op == &hd_op_fused_scale) {
        hd_sample_input(s, hd_draw_type(s, 2, 5));
    } else if (s->op == &hd_op_fused_mat_mul) {
        hd_type a = hd_draw_type(s, 2, 3);
        hd_sample_input(s, a);
        hd_sample_input(s, HD_TYPE(s->real, a.dims[a.rank - 1], hd_draw(s, 1, 20)));
    } else {
        hd_fused_head(s->op)->sample(s);
    }
}

static void finish_sample(hd_sample *s) {
    sample_head(s);
    s->input_count = s->op->min_inputs;
    hd_view in[2] = {{.type = s->in[0].type}, {.type = s->in[1].type}}, out = {0};
    hd_call_infer(&(hd_call){{s->op, s->attrs}, s->input_count, 1, in, .out = &out}, NULL);
    hd_type vector =
        HD_TYPE(s->real, out.type.dims[hd_fused_channel_axis(s->op, (int)hd_max(out.type.rank, 1))]);
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        if (hd_draw_flag(s))
            hd_sample_input(s, part == HD_FINISH_RESIDUAL ? out.type : vector);
        else
            hd_sample_absent(s);
    if (hd_draw_flag(s))
        hd_sample_real(s, "low", hd_draw_real(s, -2, 0));
    if (hd_draw_flag(s))
        hd_sample_real(s, "high", hd_draw_real(s, 1, 6));
}

#define WITH_FINISH(head, head_inputs)                                                                         \
    .family = &hd_op_##head, .min_inputs = (head_inputs), .max_inputs = (head_inputs) + HD_FINISH_INPUTS,      \
    .shape = finish_shape, .expand = finish_expand, .flops = finish_flops, .sample = finish_sample

const hd_op hd_op_fused_conv = {
    .name = "FusedConv",
    .summary = "Conv, then a scale, a bias, a residual, a slope and a clamp.",
    .flags = HD_OP_FUSED,
    .attrs = HD_ATTRS(HD_CONV_ATTRS, CLAMP_ATTRS),
    WITH_FINISH(conv, 2),
};

static hd_status conv_moments_shape(const hd_call *call, hd_error **err) {
    HD_TRY(finish_shape(call, err));
    return hd_op_batch_moments.shape(
        &(hd_call){.input_count = 1, .output_count = 2, .in = call->out, .out = call->out + 1}, err);
}

const hd_op hd_op_fused_conv_moments = {
    .name = "FusedConvMoments",
    .flags = HD_OP_FUSED | HD_OP_NO_GRADIENT,
    .family = &hd_op_conv,
    .min_inputs = 2,
    .max_inputs = 2 + HD_FINISH_INPUTS,
    .max_outputs = 3,
    .attrs = HD_ATTRS(HD_CONV_ATTRS, CLAMP_ATTRS),
    .shape = conv_moments_shape,
    .flops = finish_flops,
};

const hd_op hd_op_fused_conv_transpose = {
    .name = "FusedConvTranspose",
    .summary = "ConvTranspose, then a scale, a bias, a residual, a slope and a clamp.",
    .flags = HD_OP_FUSED,
    .attrs = HD_ATTRS(HD_CONV_TRANSPOSE_ATTRS, CLAMP_ATTRS),
    WITH_FINISH(conv_transpose, 2),
};

const hd_op hd_op_fused_mat_mul = {
    .name = "FusedMatMul",
    .summary = "MatMul, then a scale, a bias, a residual, a slope and a clamp.",
    .flags = HD_OP_FUSED,
    .attrs = HD_ATTRS(CLAMP_ATTRS),
    WITH_FINISH(mat_mul, 2),
};

const hd_op hd_op_fused_scale = {
    .name = "FusedScale",
    .summary = "A scale, a bias, a residual, a slope and a clamp, in one pass.",
    .flags = HD_OP_FUSED | HD_OP_ELEMENTWISE,
    .attrs = HD_ATTRS(CLAMP_ATTRS),
    WITH_FINISH(identity, 1),
};

enum { MASK_X = 1, MASK_SCALE = 2, MASK_Y = 5, MASK_OFFSET };

static hd_status masked_grad_shape(const hd_call *call, hd_error **err) {
    hd_call plain = *call;
    plain.input_count = MASK_Y;
    const hd_type *wanted = &call->in[hd_has_input(call, MASK_OFFSET) ? MASK_SCALE : 0].type;
    for (int i = MASK_Y; i < call->input_count; i++)
        if (hd_has_input(call, i) && !hd_same_type(&call->in[i].type, wanted))
            return hd_fail(err, HD_E_SHAPE, "input %d is %s; it must be %s", i + 1,
                           hd_type_text(&call->in[i].type).text, hd_type_text(wanted).text);
    return hd_op_batch_norm_grad.shape(&plain, err);
}

static void masked_grad_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    const hd_value *in = node->in;
    hd_value y = in[MASK_Y];
    if (hd_node_input(node, MASK_OFFSET) != HD_NONE) {
        const int rank = hd_b_type(b, in[MASK_X]).rank;
        y = HD_APPLY(b, mul, in[MASK_X], hd_b_per_channel(b, y, rank));
        y = HD_APPLY(b, add, y, hd_b_per_channel(b, in[MASK_OFFSET], rank));
    }
    hd_value dy = HD_APPLY(b, relu_grad, in[0], y);
    hd_b_emit(b, (hd_operation){&hd_op_batch_norm_grad, node->is.attrs},
              HD_VALUES(dy, in[1], in[2], in[3], in[4]), out, node->output_count);
}

static void masked_grad_sample(hd_sample *s) {
    hd_op_batch_norm_grad.sample(s);
    bool from_x = hd_draw_flag(s);
    for (int i = 0; i <= from_x; i++)
        hd_sample_input(s, s->in[from_x ? MASK_SCALE : 0].type);
}

const hd_op hd_op_fused_batch_norm_grad = {
    .name = "FusedBatchNormGrad",
    .summary = "BatchNormGrad(ReluGrad(dY, Y), X, scale, mean, variance). The last inputs are Y, or else a "
               "gain and an offset by channel that make it from X.",
    .flags = HD_OP_FUSED,
    .min_inputs = 6,
    .max_inputs = 7,
    .max_outputs = 3,
    .attrs = HD_ATTRS(HD_REAL("epsilon", 1e-5)),
    .shape = masked_grad_shape,
    .expand = masked_grad_expand,
    .sample = masked_grad_sample,
};
