/* Running one operator now. */
#ifndef HD_GRAPH_EVALUATE_H
#define HD_GRAPH_EVALUATE_H

#include "graph/recent_calls.h"
#include "tensor/recycler.h"

/* On the CPU. The operator is not a composite, and hd_node_check has passed. An absent input is NULL. Inputs
 * may be on any device. The output of a view operator may share its input's storage. */
hd_status hd_evaluate(hd_context *context, hd_operation is, hd_tensor *const in[], int input_count,
                      hd_tensor *out[], int output_count, hd_error **err);
/* The elements of a tensor on the host, with the strides of `layout`: the tensor itself, retained, if it has
 * them. */
hd_status hd_relayout(hd_context *context, hd_tensor *tensor, const hd_view *layout, hd_tensor **out,
                      hd_error **err);

enum { HD_SIGHTINGS = 1024 };

/* What one thread keeps between many evaluations. Only the context is required. */
typedef struct hd_evaluator {
    hd_context *context;
    hd_recycler *recycler; /* of outputs and scratch */
    /* HD_SIGHTINGS hashes of the large inputs that kernels have prepared for. One that comes again unchanged
     * counts as constant, so that weights are packed once for as long as they stay the same. */
    uint64_t *sightings;
    hd_recent_call *recent; /* HD_RECENT_CALLS of them */
    /* If set, operators run on the context's device, if it has one. It has an entry for each of the registry,
     * which says that a warning has been given that the operator runs on the CPU instead. */
    bool *fallbacks;
} hd_evaluator;

/* The same. Where out[i] is not NULL, it is a writable tensor that output i may be computed in, if it has the
 * right type and layout and that is safe beside the inputs; its version then rises. Either way out[i] is set to
 * a new reference, or on failure to NULL. */
hd_status hd_evaluate_with(const hd_evaluator *evaluator, hd_operation is, hd_tensor *const in[],
                           int input_count, hd_tensor *out[], int output_count, hd_error **err);

/* hd_tensor_set, which stays on the device if the elements are there. */
hd_status hd_evaluate_store(const hd_evaluator *evaluator, hd_tensor *to, hd_tensor *from, hd_error **err);

#endif
