/* BatchNormalization, for graphs that divide a batch among ranks. */
#ifndef HD_OPS_BATCH_NORM_H
#define HD_OPS_BATCH_NORM_H

#include "ops/builder.h"

/* Whether a node of BatchNormalization normalises by its batch. */
bool hd_uses_batch_statistics(const hd_builder *b, const hd_node *node);
/* Expands such a node. Its input is this share of a batch of the type x, of which other ranks have the rest. */
void hd_b_normalize_by_batch(hd_builder *b, const hd_node *node, double share, const hd_type *x,
                             hd_value out[]);

#endif
