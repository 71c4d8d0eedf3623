/* What the operators that work with positions share. */
#ifndef HD_OPS_INDEXING_H
#define HD_OPS_INDEXING_H

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

/* Element `at` of the indices, which may count from the end of an axis, as one of 0 .. size-1. */
hd_status hd_read_index(const hd_view *indices, int64_t at, int64_t size, int64_t *out, hd_error **err);
/* The errors for an index and for a class label that are out of range. */
hd_status hd_fail_index(int64_t index, int64_t size, hd_error **err);
hd_status hd_fail_label(int64_t label, int64_t classes, hd_error **err);

/* The int64 positions along one axis of `like`, shaped to broadcast to it. */
hd_value hd_b_positions(hd_builder *b, const hd_type *like, int axis);
/* GatherElements and ScatterElements. */
hd_value hd_b_pick(hd_builder *b, hd_value x, hd_value indices, int axis);
hd_value hd_b_scatter(hd_builder *b, hd_value x, hd_value indices, hd_value updates, int axis,
                      const char *reduction);

#endif
