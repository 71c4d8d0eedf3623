/* The back end that runs operators on a GPU. Its kernels are in kernels/, and their host code in ops/. */
#ifndef HD_GPU_BACKEND_H
#define HD_GPU_BACKEND_H

#include "ops/backend.h"

/* The `choose` of an hd_gpu's back end. It does arithmetic in float32 and on integers, and never in float64. */
const hd_kernel *hd_gpu_choose(const hd_backend *backend, hd_call *call);

#endif
