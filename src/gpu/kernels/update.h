/* What update.cl and its host code share: the attributes of ops/update.c. */
#ifndef HD_GPU_KERNELS_UPDATE_H
#define HD_GPU_KERNELS_UPDATE_H

#include <stdint.h>

typedef struct hd_sgd_args {
    int32_t count, nesterov, classic;
    float rate_multiplier, decay, momentum;
} hd_sgd_args;

/* The gains are 1 - beta, worked out in double. */
typedef struct hd_adam_args {
    int32_t count, decoupled;
    float rate_multiplier, decay, beta1, beta2, gain1, gain2, epsilon;
} hd_adam_args;

#endif
