/* The two kernels that put cuDNN on trial, on any GPU, so that a checker sees them too. */
#include <math.h>

#include "gpu/kernels/trial.h"
#include "support/gpus.h"
#include "support/testing.h"

enum { COUNT = 6 };

static hd_storage *noise(hd_gpu *gpu, hd_trial_tensor tensor, uint32_t seed) {
    hd_storage *storage;
    hd_gpu_kernel *fill;
    assert_ok(hd_storage_create(&gpu->device, COUNT * sizeof(float), &storage, ERR));
    assert_ok(hd_gpu_find(gpu, "trial", "fill_with_noise", &fill, ERR));
    assert_ok(HD_GPU_LAUNCH(fill, hd_gpu_cover(COUNT, HD_TRIAL_THREADS), ERR, hd_gpu_bytes(storage, 0),
                            HD_GPU_VALUE(tensor), HD_GPU_VALUE(seed)));
    return storage;
}

static void noise_is_the_same_in_any_layout_but_not_for_another_seed(void **state) {
    (void)state;
    hd_gpu *gpu = test_gpu();
    const hd_trial_tensor plain = {COUNT, {1, 1, 1, 2, 3}, {0, 0, 0, 3, 1}};
    const hd_trial_tensor turned = {COUNT, {1, 1, 1, 2, 3}, {0, 0, 0, 1, 2}};
    float found[2 * HD_TRIAL_THREADS];
    hd_storage *wanted = noise(gpu, turned, 0), *extremes;
    hd_gpu_kernel *compare;
    assert_ok(hd_storage_create(&gpu->device, sizeof found, &extremes, ERR));
    assert_ok(hd_gpu_find(gpu, "trial", "compare_results", &compare, ERR));
    for (uint32_t seed = 0; seed < 2; seed++) {
        hd_storage *got = noise(gpu, plain, seed);
        assert_ok(HD_GPU_LAUNCH(compare, hd_gpu_cover(COUNT, HD_TRIAL_THREADS), ERR, hd_gpu_bytes(got, 0),
                                hd_gpu_bytes(wanted, 0), hd_gpu_bytes(extremes, 0), HD_GPU_VALUE(turned)));
        assert_ok(gpu->device.download(&gpu->device, extremes->address, 0, found, sizeof found, ERR));
        float largest = 0, difference = 0;
        for (size_t i = 0; i < HD_COUNT(found); i += 2) {
            largest = fmaxf(largest, found[i]);
            difference = fmaxf(difference, found[i + 1]);
        }
        assert_true(largest > 0 && largest <= 1);
        assert_int_equal(difference > 0, seed);
        hd_storage_release(got);
    }
    hd_storage_release(extremes);
    hd_storage_release(wanted);
    hd_device_release(&gpu->device);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(noise_is_the_same_in_any_layout_but_not_for_another_seed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
