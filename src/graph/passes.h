#ifndef HD_GRAPH_PASSES_H
#define HD_GRAPH_PASSES_H

#include "graph/graph.h"

/* A copy of a concrete graph without dead nodes, and with neighbours fused wherever the context's back end has
 * the fused kernel. Constants were folded as the graph was traced. */
hd_status hd_graph_optimise(const hd_graph *graph, hd_graph **out, hd_error **err);
/* Its last steps. Each may replace *graph, which has no dead nodes and is still yours after a failure. They
 * make FusedConvMoments nodes, FusedExpansion nodes, and FusedMap nodes of the chains of element-wise
 * operators. */
hd_status hd_graph_fuse_moments(hd_graph **graph, hd_error **err);
hd_status hd_graph_fuse_expansions(hd_graph **graph, hd_error **err);
hd_status hd_graph_fuse_maps(hd_graph **graph, hd_error **err);

/* For passes. Replaces *graph with its rewrite, without the nodes that die in it. */
hd_status hd_graph_apply_pass(hd_graph **graph, hd_rewrite_rule *rule, void *user, hd_error **err);
/* For each value, its readers. Yours to free; NULL if memory ran out. */
int *hd_graph_count_uses(const hd_graph *graph);
/* Conv or FusedConv. The node may be NULL. */
bool hd_is_forward_conv(const hd_node *node);
/* Whether the context's back end runs such a node. An error stays in the builder. */
bool hd_graph_has_kernel(hd_graph *graph, const hd_node *node);

#endif
