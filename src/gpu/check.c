#include "gpu/check.h"

#include "base/error.h"
#include "gpu/kernels/check.h"

enum { COUNT = 1000, BLOCKS = (COUNT + HD_CHECK_THREADS - 1) / HD_CHECK_THREADS };

hd_status hd_gpu_check(hd_gpu *gpu, hd_error **err) {
    /* Small whole numbers add up exactly in any order. The sums come first, then the items. */
    const hd_check_args args = {.scale = 3, .shift = -2, .count = COUNT};
    float numbers[BLOCKS + COUNT] = {0}, wanted[BLOCKS] = {0};
    for (int i = 0; i < COUNT; i++) {
        numbers[BLOCKS + i] = (float)(i * i % 251);
        wanted[i / HD_CHECK_THREADS] += args.scale * numbers[BLOCKS + i] + args.shift;
    }
    hd_gpu_kernel *kernel;
    hd_storage *storage;
    HD_TRY(hd_gpu_find(gpu, "check", "check_sums", &kernel, err));
    HD_TRY(hd_gpu_store(gpu, numbers, sizeof numbers, &storage, err));
    hd_status status =
        HD_GPU_LAUNCH(kernel, hd_gpu_cover(COUNT, HD_CHECK_THREADS), err, hd_gpu_bytes(storage, sizeof wanted),
                      hd_gpu_bytes(storage, 0), HD_GPU_VALUE(args));
    if (status == HD_OK)
        status = gpu->device.download(&gpu->device, storage->address, 0, numbers, sizeof wanted, err);
    hd_storage_release(storage);
    for (int i = 0; status == HD_OK && i < BLOCKS; i++)
        if (numbers[i] != wanted[i])
            status = hd_fail(err, HD_E_DEVICE, "%s gives wrong results: a sum of %g came out as %g", gpu->name,
                             wanted[i], numbers[i]);
    return status;
}
