/* cuDNN 7, 8 or 9 as an accelerator of convolution. It is started by the first convolution, after a child
 * process has survived it, and each shape is compared with Hardy's own kernel before it is used. If it is
 * missing or at fault, that is one warning, and Hardy's kernels do the work.
 *
 * $HARDY_CUDNN is 0 to do without it, or the path of the library. */
#ifndef HD_GPU_CUDNN_CUDNN_H
#define HD_GPU_CUDNN_CUDNN_H

#include "gpu/cudnn/calls.h"
#include "gpu/runtime.h"

/* What was decided for one problem. */
typedef struct hd_cudnn_verdict {
    struct hd_cudnn_verdict *next;
    hd_cudnn_problem problem;
    bool is_trusted;
    hd_cudnn_algorithm algorithm;
} hd_cudnn_verdict;

enum { HD_CUDNN_BUCKETS = 1024 };

/* The runtime's cudnn_lock is over all of this but `calls`, which is under its main lock. */
typedef struct hd_cudnn {
    hd_cudnn_calls calls;
    bool is_usable, lacked_memory;
    hd_cudnn_verdict *verdicts[HD_CUDNN_BUCKETS];
} hd_cudnn;

/* The first call sets self->cudnn, if there is memory, and then either is_usable or warns. */
void hd_cudnn_start(hd_runtime *self);
/* Warns with the error, which it releases, and takes on no more problems. */
void hd_cudnn_give_up(hd_runtime *self, hd_error *reason);
void hd_cudnn_stop(hd_runtime *self);

/* The places are of the three parts, and then of the workspace. HD_E_UNSUPPORTED if cuDNN refuses. */
hd_status hd_cudnn_run(hd_runtime *self, const hd_cudnn_verdict *verdict,
                       const hd_gpu_arg places[HD_CUDNN_PARTS + 1], hd_error **err);

/* The part that an input of the convolution is. */
static inline hd_cudnn_part hd_cudnn_operand(hd_cudnn_part result, int input) {
    if (input == 0)
        return result == HD_CUDNN_X ? HD_CUDNN_Y : HD_CUDNN_X;
    return result == HD_CUDNN_W ? HD_CUDNN_Y : HD_CUDNN_W;
}

/* Tries the algorithms for verdict->problem, which is that of the call, until one agrees with Hardy's kernel.
 */
void hd_cudnn_try(hd_runtime *self, const hd_call *call, hd_cudnn_verdict *verdict);

#endif
