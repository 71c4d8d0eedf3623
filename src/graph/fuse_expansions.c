/* Joins each 1 x 1 convolution to the depthwise one that alone reads it, once both have their finishes. The
 * wide tensor between them is then never stored. */
#include <math.h>

#include "base/error.h"
#include "graph/context.h"
#include "graph/passes.h"
#include "ops/expansion.h"
#include "ops/window.h"

/* With constant weights, on planes, and with no residual or slope. */
static bool is_plain_convolution(const hd_graph *graph, const hd_node *node, hd_window *window) {
    if (!hd_is_forward_conv(node))
        return false;
    const hd_value_info *x = &graph->values[node->in[0]], *weights = &graph->values[node->in[1]];
    return weights->kind == HD_VALUE_CONSTANT && x->type.rank == 4 &&
           hd_node_input(node, 2 + HD_FINISH_RESIDUAL) == HD_NONE &&
           hd_node_input(node, 2 + HD_FINISH_SLOPE) == HD_NONE &&
           hd_conv_window(&node->is, &x->type, &weights->type, window, NULL) == HD_OK;
}

/* The middle of each window is inside the image. */
static bool axes_fit(const hd_window_axis *point, const hd_window_axis *depth) {
    const int64_t reach = depth->kernel / 2;
    return point->kernel == 1 && point->stride == 1 && point->pad_before == 0 &&
           point->output == point->input && (depth->kernel == 3 || depth->kernel == 5 || depth->kernel == 7) &&
           depth->dilation == 1 && depth->stride <= 2 && depth->input >= 2 && depth->pad_before >= 0 &&
           depth->pad_before <= reach &&
           (depth->output - 1) * depth->stride + reach - depth->pad_before < depth->input;
}

/* Moves *value back across a gate whose parts nothing else reads. */
static hd_expansion_gate skip_gate(const hd_graph *graph, const int uses[], hd_value *value) {
    const hd_node *node = hd_graph_producer(graph, *value);
    if (node && node->is.op == &hd_op_hard_swish && uses[node->in[0]] == 1) {
        *value = node->in[0];
        return HD_HARD_GATE;
    }
    for (int i = 0; node && node->is.op == &hd_op_mul && i < 2; i++) {
        const hd_node *gate = hd_graph_producer(graph, node->in[i]);
        if (gate && gate->is.op == &hd_op_sigmoid && gate->in[0] == node->in[1 - i] && uses[node->in[i]] == 1 &&
            uses[gate->in[0]] == 2) {
            *value = gate->in[0];
            return HD_SIGMOID_GATE;
        }
    }
    return HD_NO_GATE;
}

typedef struct pair {
    const hd_node *first;
    hd_expansion_gate gate;
    hd_window depth;
} pair;

static bool ends_pair(const hd_graph *graph, const int uses[], const hd_node *node, pair *found) {
    hd_window point, *depth = &found->depth;
    if (!is_plain_convolution(graph, node, depth) || uses[node->in[0]] != 1 ||
        depth->groups != depth->in_channels || depth->groups != depth->out_channels ||
        depth->axes[0].kernel != depth->axes[1].kernel)
        return false;
    hd_value wide = node->in[0];
    found->gate = skip_gate(graph, uses, &wide);
    found->first = hd_graph_producer(graph, wide);
    return is_plain_convolution(graph, found->first, &point) && point.groups == 1 &&
           axes_fit(&point.axes[0], &depth->axes[0]) && axes_fit(&point.axes[1], &depth->axes[1]);
}

static double bound(const hd_node *node, const char *name, double none) {
    return node->is.op == &hd_op_fused_conv ? hd_real_attr(&node->is, name) : none;
}

/* The nodes before the last of a pair are copied as they are, and die. */
static bool emit_pair(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *uses) {
    pair found;
    if (!ends_pair(from, uses, node, &found))
        return false;
    const hd_node *first = found.first;
    const hd_value in[HD_EXPANSION_INPUTS] = {
        map[first->in[0]],
        map[node->in[1]],
        [2 + HD_FINISH_BIAS] = map[hd_node_input(node, 2 + HD_FINISH_BIAS)],
        [2 + HD_FINISH_SCALE] = map[hd_node_input(node, 2 + HD_FINISH_SCALE)],
        [HD_EXPANSION_WEIGHTS] = map[first->in[1]],
        [HD_EXPANSION_BIAS] = map[hd_node_input(first, 2 + HD_FINISH_BIAS)],
        [HD_EXPANSION_SCALE] = map[hd_node_input(first, 2 + HD_FINISH_SCALE)]};
    const hd_window_axis *down = &found.depth.axes[0], *across = &found.depth.axes[1];
    const int64_t sizes[] = {down->output, across->output}, strides[] = {down->stride, across->stride},
                  pads[] = {down->pad_before, across->pad_before};
    const hd_operation is = {
        &hd_op_fused_expansion,
        HD_ATTRS(HD_INTS("sizes", sizes, 2), HD_INTS("strides", strides, 2), HD_INTS("pads", pads, 2),
                 HD_REAL("first_low", bound(first, "low", -INFINITY)),
                 HD_REAL("first_high", bound(first, "high", INFINITY)),
                 HD_REAL("low", bound(node, "low", -INFINITY)), HD_REAL("high", bound(node, "high", INFINITY)),
                 HD_INT("gate", found.gate))};
    if (!hd_graph_has_kernel(to, &(hd_node){is, HD_EXPANSION_INPUTS, 1, in, NULL, first->layer}))
        return false;
    to->builder.layer = first->layer;
    map[node->out[0]] = hd_b_apply(&to->builder, is, in, HD_EXPANSION_INPUTS);
    return true;
}

hd_status hd_graph_fuse_expansions(hd_graph **graph, hd_error **err) {
    if ((*graph)->context->backend->device)
        return HD_OK;
    int *uses = hd_graph_count_uses(*graph);
    bool has_pair = false;
    for (size_t n = 0; uses && n < (*graph)->node_count && !has_pair; n++)
        has_pair = ends_pair(*graph, uses, &(*graph)->nodes[n], &(pair){0});
    hd_status status = !uses      ? hd_fail_memory(err)
                       : has_pair ? hd_graph_apply_pass(graph, emit_pair, uses, err)
                                  : HD_OK;
    hd_free(uses);
    return status;
}
