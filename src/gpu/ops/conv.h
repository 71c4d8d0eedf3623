/* The three passes of convolution. All three tensors are dense and channel-last for Hardy's kernels, the
 * weights too. */
#ifndef HD_GPU_OPS_CONV_H
#define HD_GPU_OPS_CONV_H

#include "gpu/ops/product.h"
#include "ops/window.h"

typedef struct hd_gpu_conv {
    hd_window window;        /* of up to three axes */
    hd_window_space result;  /* which of the three is computed from the other two */
    const hd_view *views[3]; /* by hd_window_space */
} hd_gpu_conv;

/* For a call that hd_gpu_choose_conv has taken. */
hd_gpu_conv hd_gpu_conv_of(const hd_call *call);
/* The finish alone, for an x that something else has computed. It lies like y, or is y, which is channel-last
 * or in C order. */
void hd_gpu_apply_finish(hd_gpu_job *job, const hd_view *y, hd_gpu_arg x, hd_gpu_finish finish);

#endif
