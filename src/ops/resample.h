/* Resize works on one axis at a time, and along each it is a sparse linear map: element o of the result is the
 * sum over t of weights[o, t] times element indices[o, t] of the input. Resample(X, indices, weights) applies
 * such tables along `axis`, and ResampleGrad their transpose, so a back end needs no rule of Resize's. */
#ifndef HD_OPS_RESAMPLE_H
#define HD_OPS_RESAMPLE_H

#include "ops/op.h"
#include "ops/sparse_sum.h"

enum { HD_RESAMPLE_INDICES = 1, HD_RESAMPLE_WEIGHTS = 2 }; /* int64 and float64, both outputs x taps */

/* The tables of either operator, which are contiguous and on the host. */
hd_sparse_table hd_resample_table(const hd_call *call);

#endif
