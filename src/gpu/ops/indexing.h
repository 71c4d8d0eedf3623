/* What the operators that take indices share. */
#ifndef HD_GPU_OPS_INDEXING_H
#define HD_GPU_OPS_INDEXING_H

#include "gpu/kernels/indexing.h"
#include "gpu/ops/job.h"

typedef struct hd_gpu_survey {
    bool is_bad;
    int64_t bad_index, ignored;
} hd_gpu_survey;

/* Looks over an input's indices on the device, and waits for the answer. So a bad one is an error of the call
 * that has it, as on the CPU, and no later kernel runs on it. `ignored` may be NULL. */
hd_gpu_survey hd_gpu_survey_indices(hd_gpu_job *job, int input, int64_t least, int64_t end,
                                    const int64_t *ignored);

/* Keys for the indices in input 1, which are good, in order of the places that they name. They lie in scratch.
 */
hd_gpu_arg hd_gpu_sort_indices(hd_gpu_job *job, const hd_name_args *names);

/* For a thread on each of `count` elements, of the tensor whose middle axis is `middle`: size, or picks. */
hd_pick_args hd_gpu_picking(int64_t count, int64_t middle, int64_t size, int64_t picks, int64_t inner);

#endif
