/* What the passes share. */
#include "graph/passes.h"

#include "base/error.h"
#include "graph/context.h"

hd_status hd_graph_apply_pass(hd_graph **graph, hd_rewrite_rule *rule, void *user, hd_error **err) {
    hd_graph *changed, *live;
    HD_TRY(hd_graph_rewrite(*graph, rule, user, &changed, err));
    hd_status status = hd_graph_rewrite(changed, NULL, NULL, &live, err);
    hd_graph_destroy(changed);
    HD_TRY(status);
    hd_graph_destroy(*graph);
    *graph = live;
    return HD_OK;
}

int *hd_graph_count_uses(const hd_graph *graph) {
    int *uses = hd_alloc_array(graph->value_count, sizeof *uses);
    if (!uses)
        return NULL;
    for (size_t n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n].input_count; i++)
            uses[graph->nodes[n].in[i]]++;
    for (size_t i = 0; i < graph->output_count; i++)
        uses[graph->outputs[i].value]++;
    for (size_t i = 0; i < graph->assignment_count; i++)
        uses[graph->assignments[i].value]++;
    return uses;
}

bool hd_is_forward_conv(const hd_node *node) {
    return node && (node->is.op == &hd_op_conv || node->is.op == &hd_op_fused_conv);
}

bool hd_graph_has_kernel(hd_graph *graph, const hd_node *node) {
    hd_builder *b = &graph->builder;
    hd_call call;
    if (!hd_b_ok(b) || !hd_b_check(b, hd_graph_call(graph, node, &call, &b->error)))
        return false;
    bool has_kernel = hd_call_choose(&call, graph->context->backend) != NULL;
    hd_free(call.in);
    return has_kernel;
}
