/* What trial.cl and its host code share. */
#ifndef HD_GPU_KERNELS_TRIAL_H
#define HD_GPU_KERNELS_TRIAL_H

#include <stdint.h>

#define HD_TRIAL_THREADS 256
#define HD_TRIAL_AXES 5

typedef struct hd_trial_tensor {
    int32_t count, dims[HD_TRIAL_AXES], strides[HD_TRIAL_AXES];
} hd_trial_tensor;

#endif
