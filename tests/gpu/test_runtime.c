#include <string.h>

#include "gpu/check.h"
#include "support/gpus.h"
#include "support/testing.h"

static void a_kernel_gives_exact_results(void **state) {
    (void)state;
    hd_gpu *gpu = test_gpu();
    assert_ok(hd_gpu_check(gpu, ERR));
    assert_ptr_equal(hd_gpu_of(&gpu->backend), gpu);
    assert_null(hd_gpu_of(&hd_reference_backend));
    hd_device_release(&gpu->device);
}

static void bytes_are_stored_and_cleared_in_order(void **state) {
    (void)state;
    hd_gpu *gpu = test_gpu();
    char text[] = "abcdefghijkl";
    hd_storage *storage;
    assert_ok(hd_gpu_store(gpu, text, sizeof text, &storage, ERR));
    assert_ok(hd_gpu_zero(gpu, hd_gpu_bytes(storage, 2), 3, ERR));
    assert_ok(gpu->device.download(&gpu->device, storage->address, 0, text, sizeof text, ERR));
    assert_memory_equal(text, "ab\0\0\0fghijkl", sizeof text);
    hd_storage_release(storage);
    hd_device_release(&gpu->device);
}

static void wrong_launches_are_refused(void **state) {
    (void)state;
    hd_gpu *gpu = test_gpu();
    hd_gpu_kernel *kernel;
    assert_refused(hd_gpu_find(gpu, "none", "check_sums", &kernel, ERR), HD_E_ARGUMENT, "'none'");
    assert_refused(hd_gpu_find(gpu, "check", "none", &kernel, ERR), HD_E_DEVICE, "kernel none of check.cl");
    assert_ok(hd_gpu_find(gpu, "check", "check_sums", &kernel, ERR));
    assert_ok(hd_gpu_launch(kernel, hd_gpu_cover(0, 256), NULL, 0, ERR));
    assert_refused(hd_gpu_launch(kernel, (hd_gpu_grid){1, 65536, 1, 256}, NULL, 0, ERR), HD_E_UNSUPPORTED,
                   "65536");
    hd_storage host = {0};
    assert_refused(HD_GPU_LAUNCH(kernel, hd_gpu_cover(1, 256), ERR, hd_gpu_bytes(&host, 0)), HD_E_ARGUMENT,
                   "not on its device");
    hd_device_release(&gpu->device);
}

static void a_device_without_doubles_loads_no_program_that_has_them(void **state) {
    (void)state;
    hd_gpu *gpu = test_gpu();
    hd_gpu_kernel *kernel;
    gpu->has_doubles = false;
    assert_refused(hd_gpu_find(gpu, "circuit", "advance_cells", &kernel, ERR), HD_E_UNSUPPORTED, "no float64");
    hd_device_release(&gpu->device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_kernel_gives_exact_results),
        TEST(bytes_are_stored_and_cleared_in_order),
        TEST(wrong_launches_are_refused),
        TEST(a_device_without_doubles_loads_no_program_that_has_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
