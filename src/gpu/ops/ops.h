/* The parts of the GPU's back end. */
#ifndef HD_GPU_OPS_OPS_H
#define HD_GPU_OPS_OPS_H

#include "gpu/ops/job.h"

/* Each is a back end's `choose` for some operators, and gives NULL for the rest. The first takes any call. The
 * others see no input that is empty, and no tensor that spans more than HD_GPU_MOST_ELEMENTS. */
const hd_kernel *hd_gpu_choose_copy(hd_call *call);
const hd_kernel *hd_gpu_choose_map(hd_call *call);
const hd_kernel *hd_gpu_choose_whole(hd_call *call);
const hd_kernel *hd_gpu_choose_cudnn(hd_call *call); /* in cudnn/ */
const hd_kernel *hd_gpu_choose_conv(hd_call *call);
const hd_kernel *hd_gpu_choose_mat_mul(hd_call *call);
const hd_kernel *hd_gpu_choose_reduce(hd_call *call);
const hd_kernel *hd_gpu_choose_normalize(hd_call *call);
const hd_kernel *hd_gpu_choose_local_response(hd_call *call);
const hd_kernel *hd_gpu_choose_pool(hd_call *call);
const hd_kernel *hd_gpu_choose_softmax(hd_call *call);
const hd_kernel *hd_gpu_choose_loss(hd_call *call);
const hd_kernel *hd_gpu_choose_indexing(hd_call *call);
const hd_kernel *hd_gpu_choose_resample(hd_call *call);
const hd_kernel *hd_gpu_choose_weighted_rows(hd_call *call);
const hd_kernel *hd_gpu_choose_regions(hd_call *call);
const hd_kernel *hd_gpu_choose_recurrent(hd_call *call);
const hd_kernel *hd_gpu_choose_random(hd_call *call);
const hd_kernel *hd_gpu_choose_update(hd_call *call);

/* Between views of one type, with any strides. */
void hd_gpu_copy_view(hd_gpu_job *job, const hd_view *to, const hd_view *from);

#endif
