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
    if (!node || (node->is.op != &hd_op_conv && node->is.op != &hd_op_fused_conv))
        return false;
    const hd_value_info *x = &graph->values[node->in[0]], *weights = &graph->values[node->in[1]];
    return weights->kind == HD_VALUE_CONSTANT && x->type.rank == 4 &&
           hd_node_input(node, 2 + HD_FINISH_RESIDUAL) == HD_NONE &&
           hd_node_input(node, 2 + HD_FINISH_SLOPE) == HD_NONE &&
           hd_conv_window(&node->is, &x->type, &weights->type, window, NULL) == HD_OK;
}

/* At most one pixel of a window is padding, along each axis. */
static bool axes_fit(const hd_window_axis *point, const hd_window_axis *depth) {
    return point->kernel == 1 && point->stride == 1 && point->pad_before == 0 &&
           point->output == point->input && depth->kernel == 3 && depth->dilation == 1 && depth->stride <= 2 &&
           depth->input >= 2 && depth->pad_before >= 0 && depth->pad_before <= 1 &&
           (depth->output - 1) * depth->stride + 2 - depth->pad_before <= depth->input;
}

static bool is_expansion(const hd_graph *graph, const int uses[], const hd_node *node, hd_window *depth) {
    hd_window point;
    return is_plain_convolution(graph, node, depth) && uses[node->in[0]] == 1 &&
           depth->groups == depth->in_channels && depth->groups == depth->out_channels &&
           is_plain_convolution(graph, hd_graph_producer(graph, node->in[0]), &point) && point.groups == 1 &&
           axes_fit(&point.axes[0], &depth->axes[0]) && axes_fit(&point.axes[1], &depth->axes[1]);
}

static double bound(const hd_node *node, const char *name, double none) {
    return node->is.op == &hd_op_fused_conv ? hd_real_attr(&node->is, name) : none;
}

/* The first node of a pair is copied as it is, and dies. */
static bool emit_pair(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *uses) {
    hd_window depth;
    if (!is_expansion(from, uses, node, &depth))
        return false;
    const hd_node *first = hd_graph_producer(from, node->in[0]);
    const hd_value in[HD_EXPANSION_INPUTS] = {
        map[first->in[0]],
        map[node->in[1]],
        [2 + HD_FINISH_BIAS] = map[hd_node_input(node, 2 + HD_FINISH_BIAS)],
        [2 + HD_FINISH_SCALE] = map[hd_node_input(node, 2 + HD_FINISH_SCALE)],
        [HD_EXPANSION_WEIGHTS] = map[first->in[1]],
        [HD_EXPANSION_BIAS] = map[hd_node_input(first, 2 + HD_FINISH_BIAS)],
        [HD_EXPANSION_SCALE] = map[hd_node_input(first, 2 + HD_FINISH_SCALE)]};
    const hd_window_axis *down = &depth.axes[0], *across = &depth.axes[1];
    const int64_t sizes[] = {down->output, across->output}, strides[] = {down->stride, across->stride},
                  pads[] = {down->pad_before, across->pad_before};
    const hd_operation is = {&hd_op_fused_expansion,
                             HD_ATTRS(HD_INTS("sizes", sizes, 2), HD_INTS("strides", strides, 2),
                                      HD_INTS("pads", pads, 2),
                                      HD_REAL("first_low", bound(first, "low", -INFINITY)),
                                      HD_REAL("first_high", bound(first, "high", INFINITY)),
                                      HD_REAL("low", bound(node, "low", -INFINITY)),
                                      HD_REAL("high", bound(node, "high", INFINITY)))};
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
        has_pair = is_expansion(*graph, uses, &(*graph)->nodes[n], &(hd_window){0});
    hd_status status = !uses      ? hd_fail_memory(err)
                       : has_pair ? hd_graph_apply_pass(graph, emit_pair, uses, err)
                                  : HD_OK;
    hd_free(uses);
    return status;
}
