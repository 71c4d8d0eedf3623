/* Planning and launching the folds of kernels/fold.h. */
#ifndef HD_GPU_OPS_FOLD_H
#define HD_GPU_OPS_FOLD_H

#include "gpu/kernels/fold.h"
#include "gpu/ops/job.h"
#include "gpu/ops/walk.h"

typedef struct hd_gpu_folding {
    hd_fold fold;
    hd_gpu_grid grid; /* y counts the parts */
} hd_gpu_folding;

/* The first track of both walks is the tensor, and the second of `kept` is the result. Each has at most
 * HD_DIGITS axes. */
hd_gpu_folding hd_gpu_plan_fold(const hd_gpu_walk *kept, const hd_gpu_walk *folded, bool may_cut);
/* The fold, in one part, of the results that the parts of this one leave. */
hd_gpu_folding hd_gpu_plan_joining(const hd_gpu_folding *first);

/* Where a kernel should put what is to end in `result`: there, if it has one part, and else in scratch. */
hd_gpu_arg hd_gpu_parts_for(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, size_t size);
/* Folds those parts of floats into the result, if there are several. */
void hd_gpu_join_parts(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, hd_gpu_arg parts,
                       int32_t how);
/* The whole of a fold of floats. */
void hd_gpu_fold(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, hd_gpu_arg x, int32_t how);

#endif
