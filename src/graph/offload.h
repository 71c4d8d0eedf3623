/* Running one operator now on a device, on the twins of host tensors (tensor/twin.h). */
#ifndef HD_GRAPH_OFFLOAD_H
#define HD_GRAPH_OFFLOAD_H

#include "graph/evaluate.h"

/* The call's inputs are views of in[], and `kernel` has been chosen for it by a device. out[i] comes as a
 * reference to a tensor that output i can be computed in, or NULL, and leaves as a reference or NULL. */
hd_status hd_offload(const hd_evaluator *e, hd_call *call, const hd_kernel *kernel, hd_tensor *const in[],
                     hd_tensor *out[], hd_error **err);

/* Copies `from` on the evaluator's device. *out is as above, and a new one gets the strides of `layout`. */
hd_status hd_offload_copy(const hd_evaluator *e, hd_tensor *from, const hd_view *layout, hd_tensor **out,
                          hd_error **err);

#endif
