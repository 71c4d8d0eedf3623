/* Has each convolution measure its own result, where batch norm wants the statistics of that. */
#include "base/error.h"
#include "graph/context.h"
#include "graph/passes.h"
#include "ops/fused.h"

/* Notes the BatchMoments of each convolution's result, and says whether there may be any. A part of a
 * concatenation is left out, for it may come to lie between other channels. */
static bool find_moments(const hd_graph *graph, const hd_node *moments_of[]) {
    bool found = false;
    for (size_t n = 0; n < graph->node_count; n++) {
        const hd_node *node = &graph->nodes[n];
        if (node->is.op == &hd_op_batch_moments && node->output_count == 2 &&
            hd_is_forward_conv(hd_graph_producer(graph, node->in[0]))) {
            moments_of[node->in[0]] = node;
            found = true;
        }
    }
    for (size_t n = 0; n < graph->node_count; n++)
        for (int i = 0; graph->nodes[n].is.op == &hd_op_concat && i < graph->nodes[n].input_count; i++)
            moments_of[graph->nodes[n].in[i]] = NULL;
    return found;
}

static bool emit_measured(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *user) {
    (void)from;
    if (node->is.op == &hd_op_batch_moments)
        return map[node->out[0]] != HD_NONE;
    const hd_node *moments = hd_is_forward_conv(node) ? ((const hd_node **)user)[node->out[0]] : NULL;
    if (!moments)
        return false;
    hd_value in[2 + HD_FINISH_INPUTS], out[3];
    for (size_t i = 0; i < HD_COUNT(in); i++)
        in[i] = map[hd_node_input(node, (int)i)];
    const hd_operation is = {&hd_op_fused_conv_moments, node->is.attrs};
    if (!hd_graph_has_kernel(to, &(hd_node){is, HD_COUNT(in), HD_COUNT(out), in, NULL, node->layer}))
        return false;
    hd_b_emit(&to->builder, is, in, HD_COUNT(in), out, HD_COUNT(out));
    map[node->out[0]] = out[0];
    map[moments->out[0]] = out[1];
    map[moments->out[1]] = out[2];
    return true;
}

hd_status hd_graph_fuse_moments(hd_graph **graph, hd_error **err) {
    if ((*graph)->context->backend->device)
        return HD_OK;
    const hd_node **moments_of = hd_alloc_array((*graph)->value_count, sizeof(const hd_node *));
    if (!moments_of)
        return hd_fail_memory(err);
    hd_status status =
        find_moments(*graph, moments_of) ? hd_graph_apply_pass(graph, emit_measured, moments_of, err) : HD_OK;
    hd_free(moments_of);
    return status;
}
