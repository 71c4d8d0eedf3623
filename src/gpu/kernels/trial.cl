/* For comparing cuDNN's convolution with Hardy's own, without a copy to the host. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/trial.h"

FUNCTION int64_t place_of(int index, const hd_trial_tensor *tensor) {
    int64_t place = 0;
    UNROLL
    for (int axis = HD_TRIAL_AXES - 1; axis >= 0; axis--) {
        place += (int64_t)(index % tensor->dims[axis]) * tensor->strides[axis];
        index /= tensor->dims[axis];
    }
    return place;
}

/* Between -1 and 1, and the same for any strides. */
KERNEL(HD_TRIAL_THREADS) fill_with_noise(BUFFER(x), hd_trial_tensor tensor, uint32_t seed) {
    if (ITEM >= tensor.count)
        return;
    uint32_t bits = ((uint32_t)ITEM + seed) * 0x9e3779b1U;
    bits = (bits ^ bits >> 15) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    AT(float, x)[place_of((int)ITEM, &tensor)] = (float)(int32_t)(bits ^ bits >> 16) * 0x1p-31f;
}

/* Each thread gives the largest magnitude in its share of `wanted`, and the largest difference from `got`, which
 * is in C order. A NaN is an infinite difference. */
KERNEL(HD_TRIAL_THREADS) compare_results(BUFFER(got), BUFFER(wanted), BUFFER(extremes), hd_trial_tensor tensor) {
    float largest = 0.0f, difference = 0.0f;
    for (int64_t i = ITEM; i < tensor.count; i += (int64_t)BLOCKS_X * THREADS) {
        float value = AT(const float, wanted)[place_of((int)i, &tensor)];
        float gap = fabs(AT(const float, got)[i] - value);
        largest = fmax(largest, fabs(value));
        difference = isnan(gap) ? INFINITY : fmax(difference, gap);
    }
    AT(float, extremes)[2 * ITEM] = largest;
    AT(float, extremes)[2 * ITEM + 1] = difference;
}
