/* Tracing a model for one rank's shard of a batch, so that the ranks together compute what one process would.
 *
 * A second trace, for the whole batch, shows which values follow the batch: those whose types differ. Each rank
 * holds its rows of those. All others it holds whole, so a sum or a mean over the batch becomes a sum over the
 * ranks, and a real number that comes from the batch's size is taken from the second trace. The gradient of a
 * whole value is the sum of the ranks' gradients for it. */
#ifndef HD_GRAPH_SHARD_H
#define HD_GRAPH_SHARD_H

#include "comm/ranks.h"
#include "graph/graph.h"

typedef struct hd_sharding hd_sharding;

/* A program plans for each set of input types, so a shard travels as the type of an empty tensor. Renews
 * *marker, which may be NULL. */
hd_status hd_shard_mark(hd_shard shard, hd_tensor **marker, hd_error **err);
/* Makes the next hd_graph_inline into this trace work on the shard of such an input, unless that is HD_NONE. */
void hd_graph_shard(hd_graph *trace, hd_value marker);

/* What a rank's mean over its samples weighs in the mean over the batch. Both are 1 for a trace of no shard. */
double hd_shard_share(const hd_graph *trace);
/* The same for the sum of the elements of a value of the model. */
double hd_shard_weight(const hd_graph *trace, hd_value value);

/* For a loss that is no part of the model's graph, and no plain mean: a map in which the model's values are
 * those of the whole batch, as *targets becomes. Only those that are used travel. */
const hd_value *hd_shard_undo(hd_graph *trace, const hd_value map[], hd_value *targets);

/* The stages of hd_graph_inline. Errors stay in the builder. */
void hd_sharding_begin(hd_graph *to, const hd_graph *from, const hd_value inputs[], const hd_value wanted[],
                       size_t wanted_count);
void hd_sharding_replay(hd_graph *to, const hd_node *node, hd_value map[]);
void hd_sharding_end(hd_graph *to, hd_value map[]);

/* buckets.c. Replaces each value, unless it is HD_NONE, with its sum over the ranks. Each sum begins as soon as
 * its values are computed, in this order, which all ranks must share. */
void hd_graph_sum_in_buckets(hd_graph *trace, hd_value *const values[], size_t count);

#endif
