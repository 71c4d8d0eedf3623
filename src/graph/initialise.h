/* First values of parameters. */
#ifndef HD_GRAPH_INITIALISE_H
#define HD_GRAPH_INITIALISE_H

#include "base/memory.h"
#include "tensor/tensor.h"

/* Uniform within 1 / sqrt(fan_in) of zero: PyTorch's default for the weights and biases of linear and
 * convolution layers. The draws depend on the seed and the name alone, so other layers do not disturb them. */
hd_status hd_fresh_weights(const hd_type *type, int64_t fan_in, uint64_t seed, const char *name,
                           hd_tensor **out, hd_error **err);

/* Parameters that have their room, and no values yet. A reader fills them last, so that a model that does not
 * fit is refused before any of that memory is touched. Zeroed is empty. */
typedef struct hd_unfilled {
    struct hd_unfilled_tensor *latest;
    hd_arena arena;
} hd_unfilled;

typedef hd_status hd_filler(const void *how, const hd_view *to, hd_error **err);

/* Retains the tensor, and copies the `size` bytes at `how`. */
hd_status hd_fill_later(hd_unfilled *unfilled, hd_tensor *tensor, hd_filler *fill, const void *how, size_t size,
                        hd_error **err);
/* As hd_fresh_weights if there is a fan-in, and otherwise with `value`. */
hd_status hd_fill_fresh_later(hd_unfilled *unfilled, hd_tensor *tensor, int64_t fan_in, double value,
                              uint64_t seed, const char *name, hd_error **err);
/* Fills them if `status` is HD_OK, and empties the list in any case. Gives the status of the whole. */
hd_status hd_fill_now(hd_unfilled *unfilled, hd_status status, hd_error **err);

#endif
