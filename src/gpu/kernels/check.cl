/* The check of a device before it is given work. It uses what all kernels rely on: arguments by value, offsets,
 * shared memory, barriers and fma. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/check.h"

/* sums[block] = the sum of scale * x[i] + shift over the block's items */
KERNEL(HD_CHECK_THREADS) check_sums(BUFFER(x), BUFFER(sums), hd_check_args args) {
    SHARED float partial[HD_CHECK_THREADS];
    GLOBAL const float *x = AT(const float, x);
    partial[THREAD] = ITEM < args.count ? fma(args.scale, x[ITEM], args.shift) : 0.0f;
    for (int width = HD_CHECK_THREADS / 2; width > 0; width /= 2) {
        BARRIER();
        if (THREAD < width)
            partial[THREAD] += partial[THREAD + width];
    }
    if (THREAD == 0)
        AT(float, sums)[BLOCK_X] = partial[0];
}
