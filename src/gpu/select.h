/* Which device a context gets. */
#ifndef HD_GPU_SELECT_H
#define HD_GPU_SELECT_H

#include "base/context.h"
#include "gpu/gpu.h"

/* device is "auto", "cpu", "cuda" or "opencl". NULL or "" is "auto" too, but does not mention that a machine
 * without a GPU has none. *out is NULL for the CPU, and else has passed hd_gpu_check. "auto" passes over a GPU
 * that does not work, with one warning to the context. */
hd_status hd_gpu_select(const char *device, const hd_context *context, hd_gpu **out, hd_error **err);

#endif
