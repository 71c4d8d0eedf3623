/* Asking a vendor's library what it is and what it sees. The library is loaded by hardy-probe (prober/main.c),
 * a small program beside Hardy's own library, so nothing that it does can harm this process. */
#ifndef HD_GPU_PROBE_H
#define HD_GPU_PROBE_H

#include "base/common.h"

/* hardy-probe answers in lines that begin with this, since the libraries print on the same streams. */
#define HD_PROBE_MARK "hardy-probe: "

typedef enum hd_probe_kind {
    HD_PROBE_DRIVER,
    HD_PROBE_RUNTIME,
    HD_PROBE_CUDNN,
    HD_PROBE_OPENCL,
    HD_PROBE_CONVOLUTION /* a cuDNN that is about to be used: it must convolve, in this process's environment */
} hd_probe_kind;

/* What a library has to answer in before a job. Eight GPUs with no persistence daemon take many seconds. */
enum { HD_START_MS = 60 * 1000 };

typedef enum hd_probe_outcome {
    HD_PROBE_ANSWERED,
    HD_PROBE_UNLOADABLE, /* the loader refused it, it lacks a function, or it cannot convolve */
    HD_PROBE_BROKEN,     /* it crashed, exited or hung */
    HD_PROBE_NOT_RUN     /* hardy-probe itself could not be started */
} hd_probe_outcome;

typedef struct hd_probed_device {
    char name[128];
    int arch; /* the compute capability as in sm_86, for CUDA */
    int64_t bytes;
    bool is_gpu, has_doubles;
} hd_probed_device;

enum { HD_MOST_DEVICES = 32 };
/* The least that the CUDA back end works with: a driver's version, and a compute capability. */
enum { HD_OLDEST_CUDA = 11000, HD_OLDEST_ARCH = 50 };

typedef struct hd_probe {
    hd_probe_outcome outcome;
    char reason[400]; /* unless it answered; not safe to print as it is */
    int status;       /* of cuInit or clGetPlatformIDs */
    /* As the libraries number them, or 0. For the driver and the runtime both are the CUDA version. */
    long version, cuda_version;
    hd_probed_device devices[HD_MOST_DEVICES];
    size_t device_count;
} hd_probe;

/* library is a path or a soname. cuDNN gets its parts from its own folder first. It convolves on the GPU of
 * this ordinal. Only memory can fail. */
hd_status hd_probe_library(hd_probe_kind kind, const char *library, int ordinal, uint32_t milliseconds,
                           hd_probe *probe, hd_error **err);

#endif
