/* The three convolutions. Each holds one of the input, the output and the weights still, and sums the products
 * of the other two, so they are each other's gradients. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"
#include "ops/window.h"
#include "tensor/element.h"

/* Which of the three an operator computes. */
static hd_window_space result_of(const hd_operation *is) {
    return *(const hd_window_space *)is->op->family;
}

static hd_status window_of(const hd_operation *is, const hd_type *first, const hd_type *second, hd_window *out,
                           hd_error **err) {
    if (result_of(is) == HD_WINDOW_KERNEL)
        return hd_conv_weight_grad_window(is, first, second, out, err);
    return result_of(is) == HD_WINDOW_OUTPUT ? hd_conv_window(is, first, second, out, err)
                                             : hd_conv_transpose_window(is, first, second, out, err);
}

static hd_status conv_shape(const hd_call *call, hd_error **err) {
    hd_window window;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    HD_TRY(window_of(&call->is, &call->in[0].type, &call->in[1].type, &window, err));
    call->out[0].type = hd_window_type(&window, result_of(&call->is), call->in[0].type.dtype);
    if (hd_has_input(call, 2))
        HD_TRY(hd_check_per_channel(&call->in[2].type, &call->out[0].type, "the bias", err));
    return HD_OK;
}

/* One factor of the products for a plane of the result: the planes that are summed over. */
typedef struct factor {
    const hd_view *view;
    hd_window_space space;
    int64_t first, step; /* in planes */
} factor;

static void convolve_plane(const hd_call *call, const hd_window *window, int64_t plane, factor a, factor b,
                           int64_t terms) {
    hd_window_space held = result_of(&call->is);
    int64_t positions = hd_window_positions(window, held);
    int64_t a_size = hd_window_positions(window, a.space), b_size = hd_window_positions(window, b.space);
    double bias = hd_has_input(call, 2) ? hd_get_real(&call->in[2], plane % call->out[0].type.dims[1]) : 0;
    for (int64_t position = 0; position < positions; position++) {
        double sum = bias;
        /* An empty operand may have any number of positions, at no cost in memory. */
        for (hd_tap tap = hd_first_tap(window, held, position); terms > 0 && tap.exists; hd_next_tap(&tap))
            for (int64_t k = 0; k < terms; k++)
                sum += hd_get_real(a.view, (a.first + k * a.step) * a_size + tap.at[a.space]) *
                       hd_get_real(b.view, (b.first + k * b.step) * b_size + tap.at[b.space]);
        hd_set_real(&call->out[0], plane * positions + position, sum);
    }
}

static hd_status conv_reference(const hd_call *call, hd_error **err) {
    const hd_view *first = &call->in[0], *second = &call->in[1];
    hd_window w;
    HD_TRY(window_of(&call->is, &first->type, &second->type, &w, err));
    int64_t ins = w.in_channels / w.groups, outs = w.out_channels / w.groups;
    const int64_t *dims = call->out[0].type.dims;
    for (int64_t plane = 0; plane < dims[0] * dims[1]; plane++) {
        int64_t row = plane / dims[1], column = plane % dims[1];
        if (result_of(&call->is) == HD_WINDOW_OUTPUT) {
            factor x = {first, HD_WINDOW_INPUT, row * w.in_channels + column / outs * ins, 1};
            factor weights = {second, HD_WINDOW_KERNEL, column * ins, 1};
            convolve_plane(call, &w, plane, x, weights, ins);
        } else if (result_of(&call->is) == HD_WINDOW_INPUT) {
            factor y = {first, HD_WINDOW_OUTPUT, row * w.out_channels + column / ins * outs, 1};
            factor weights = {second, HD_WINDOW_KERNEL, column / ins * outs * ins + column % ins, ins};
            convolve_plane(call, &w, plane, y, weights, outs);
        } else {
            factor x = {first, HD_WINDOW_INPUT, row / outs * ins + column, w.in_channels};
            factor y = {second, HD_WINDOW_OUTPUT, row, w.out_channels};
            convolve_plane(call, &w, plane, x, y, w.batch);
        }
    }
    return HD_OK;
}

static double conv_flops(const hd_call *call) {
    hd_window w;
    if (window_of(&call->is, &call->in[0].type, &call->in[1].type, &w, NULL) != HD_OK)
        return 0;
    hd_type weights = hd_window_type(&w, HD_WINDOW_KERNEL, HD_NO_DTYPE);
    return 2.0 * (double)w.batch * (double)hd_window_positions(&w, HD_WINDOW_OUTPUT) *
           (double)hd_type_count(&weights);
}

/* Emits the convolution with this geometry that computes `result`. No pad_after is negative. */
static hd_value convolve(hd_builder *b, const hd_window *w, hd_window_space result, hd_value first,
                         hd_value second) {
    int64_t kernel[HD_MAX_RANK], strides[HD_MAX_RANK], dilations[HD_MAX_RANK], unused[HD_MAX_RANK];
    int64_t pads[2 * HD_MAX_RANK];
    for (int i = 0; i < w->rank; i++) {
        const hd_window_axis *a = &w->axes[i];
        kernel[i] = a->kernel;
        strides[i] = a->stride;
        dilations[i] = a->dilation;
        pads[i] = a->pad_before;
        pads[w->rank + i] = a->pad_after;
        unused[i] = a->pad_before + a->input + a->pad_after - (a->output - 1) * a->stride -
                    (a->kernel - 1) * a->dilation - 1;
    }
    const hd_attr *attrs =
        HD_ATTRS(HD_INTS("output_padding", unused, w->rank), HD_INTS("kernel_shape", kernel, w->rank),
                 HD_INTS("strides", strides, w->rank), HD_INTS("dilations", dilations, w->rank),
                 HD_INTS("pads", pads, 2 * w->rank), HD_INT("group", w->groups));
    if (result == HD_WINDOW_INPUT)
        return HD_APPLY_WITH(b, conv_transpose, attrs, first, second);
    const hd_op *op = result == HD_WINDOW_OUTPUT ? &hd_op_conv : &hd_op_conv_weight_grad;
    return hd_b_apply(b, (hd_operation){op, attrs + 1}, HD_VALUES(first, second));
}

/* A transposed convolution's result may end in positions that no window reaches. A forward convolution ignores
 * fewer than a stride of them; more are cut from the gradient. HD_NONE if that leaves nothing. */
static hd_value drop_unreached(hd_builder *b, hd_window *window, hd_value dx) {
    for (int i = 0; i < window->rank; i++) {
        hd_window_axis *a = &window->axes[i];
        if (a->pad_after <= -a->stride) {
            a->input += a->pad_after;
            if (a->input <= 0)
                return HD_NONE;
            dx = hd_b_slice(b, dx, 2 + i, 0, a->input);
        }
        a->pad_after = hd_max(a->pad_after, 0);
    }
    return dx;
}

static void conv_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    static const hd_window_space operands[3][2] = {[HD_WINDOW_INPUT] = {HD_WINDOW_OUTPUT, HD_WINDOW_KERNEL},
                                                   [HD_WINDOW_OUTPUT] = {HD_WINDOW_INPUT, HD_WINDOW_KERNEL},
                                                   [HD_WINDOW_KERNEL] = {HD_WINDOW_INPUT, HD_WINDOW_OUTPUT}};
    const hd_node *node = g->node;
    hd_type first = hd_b_type(b, node->in[0]), second = hd_b_type(b, node->in[1]);
    hd_window window;
    HD_B_TRY(b, window_of(&node->is, &first, &second, &window, &b->error));
    if (node->input_count > 2 && g->wanted[2])
        din[2] = hd_b_channel_sums(b, g->dout[0]);
    hd_window_space result = result_of(&node->is);
    hd_value values[3] = {HD_NONE};
    values[operands[result][0]] = node->in[0];
    values[operands[result][1]] = node->in[1];
    values[result] = drop_unreached(b, &window, g->dout[0]);
    for (int i = 0; i < 2 && values[result] != HD_NONE; i++) {
        hd_window_space space = operands[result][i];
        if (g->wanted[i])
            din[i] = convolve(b, &window, space, values[operands[space][0]], values[operands[space][1]]);
    }
}

/* Draws the attributes of a forward convolution, and returns its geometry. */
static hd_window draw_conv(hd_sample *s) {
    static const int64_t most_groups[] = {1, 1, 3, 20};
    int64_t groups = hd_draw(s, 1, most_groups[hd_draw(s, 0, 3)]);
    int64_t ins = hd_draw(s, 1, groups > 3 ? 1 : 20 / groups), outs = hd_draw(s, 1, hd_max(20 / groups, 2));
    if (groups > 3 && hd_draw(s, 0, 3))
        outs = 1;
    hd_sample_int(s, "group", groups);
    hd_type x = hd_sample_window(s, groups * ins, false), w = {s->real, x.rank, {groups * outs, ins}};
    for (int axis = 2; axis < x.rank; axis++)
        w.dims[axis] = hd_attr_find(s->attrs, "kernel_shape")->ints[axis - 2];
    hd_window window = {.groups = 1};
    hd_conv_window(&(hd_operation){&hd_op_conv, s->attrs}, &x, &w, &window, NULL);
    return window;
}

static void conv_sample(hd_sample *s) {
    hd_window window = draw_conv(s);
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_INPUT, s->real));
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_KERNEL, s->real));
    if (hd_draw_flag(s))
        hd_sample_input(s, HD_TYPE(s->real, window.out_channels));
}

static void conv_transpose_sample(hd_sample *s) {
    hd_window window = draw_conv(s);
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_OUTPUT, s->real));
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_KERNEL, s->real));
    if (hd_draw_flag(s))
        hd_sample_input(s, HD_TYPE(s->real, window.in_channels));
    bool gives_shape = hd_draw(s, 0, 3) == 0;
    int64_t sizes[HD_MAX_RANK] = {0};
    for (int i = 0; i < window.rank; i++) {
        const hd_window_axis *a = &window.axes[i];
        int64_t unused =
            (a->pad_before + a->input + a->pad_after - (a->kernel - 1) * a->dilation - 1) % a->stride;
        sizes[i] = gives_shape ? a->input + hd_draw(s, 0, 2) : unused + (hd_draw(s, 0, 7) == 0);
    }
    hd_sample_ints(s, gives_shape ? "output_shape" : "output_padding", sizes, window.rank);
}

static void conv_weight_grad_sample(hd_sample *s) {
    hd_window window = draw_conv(s);
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_INPUT, s->real));
    hd_sample_input(s, hd_window_type(&window, HD_WINDOW_OUTPUT, s->real));
}

#define CONVOLUTION(result)                                                                                    \
    .min_inputs = 2, .shape = conv_shape, .reference = conv_reference, .grad = conv_grad, .flops = conv_flops, \
    .family = &(const hd_window_space) {                                                                       \
        result                                                                                                 \
    }

const hd_op hd_op_conv = {
    .name = "Conv",
    .summary = "Convolves X with the weights W over any number of spatial axes, and adds the optional bias B.",
    .flags = HD_OP_ONNX,
    CONVOLUTION(HD_WINDOW_OUTPUT),
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_CONV_ATTRS),
    .weights = HD_IN(1) | HD_IN(2),
    .sample = conv_sample,
};

const hd_op hd_op_conv_transpose = {
    .name = "ConvTranspose",
    .summary = "The transpose of Conv, which is also its gradient for X, with an optional bias.",
    .flags = HD_OP_ONNX,
    CONVOLUTION(HD_WINDOW_INPUT),
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_CONV_TRANSPOSE_ATTRS),
    .weights = HD_IN(1) | HD_IN(2),
    .sample = conv_transpose_sample,
};

const hd_op hd_op_conv_weight_grad = {
    .name = "ConvWeightGrad",
    .summary = "From X and dY, the gradient of Conv for its weights.",
    CONVOLUTION(HD_WINDOW_KERNEL),
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_CONV_ATTRS),
    .sample = conv_weight_grad_sample,
};
