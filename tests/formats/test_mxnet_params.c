#include <string.h>

#include "formats/mxnet/params.h"
#include "hardy/files.h"
#include "support/files.h"

static const int64_t V1 = 0xF993FAC8, V2 = 0xF993FAC9, V3 = 0xF993FACA;
enum { F32 = 0, I32 = 4, I64 = 6 };

/* A file, from its 32-bit words. WIDE is a number of 64 bits. */
#define WIDE(number) (number), (number) < 0 ? -1 : 0
#define HEAD(count) WIDE(0x112), WIDE(0), WIDE(count)
#define ON_GPU 2, 1
#define FILE_OF(...) file_of((const int64_t[]){__VA_ARGS__}, HD_COUNT(((int64_t[]){__VA_ARGS__})))

static const char *file_of(const int64_t words[], size_t count) {
    uint8_t bytes[512];
    for (size_t i = 0; i < 4 * count; i++)
        bytes[i] = (uint8_t)((uint64_t)words[i / 4] >> 8 * (i % 4));
    return scratch_file("made.params", bytes, 4 * count);
}

static hd_status read_file(void *path, hd_error **err) {
    hd_bundle *arrays;
    hd_status status = hd_bundle_load(path, &arrays, err);
    hd_bundle_release(arrays);
    return status;
}

static void assert_holds(const char *path, const char *name, hd_type type, const double values[]) {
    hd_bundle *arrays;
    assert_ok(hd_bundle_load(path, &arrays, ERR));
    hd_tensor *wanted = tensor_of(type, values), *got = hd_bundle_find(arrays, name);
    assert_non_null(got);
    assert_int_equal(hd_tensor_dtype(got), type.dtype);
    assert_close(got, wanted, 0);
    hd_tensor_release(wanted);
    hd_bundle_release(arrays);
    assert_cuts_refused(path, read_file);
    fail_each_allocation(read_file, (void *)path);
}

static void every_version_is_read(void **state) {
    (void)state;
    const double values[] = {7, -8};
    hd_type type = HD_TYPE(HD_INT32, 1, 2);
    assert_holds(FILE_OF(HEAD(1), 2, 1, 2, ON_GPU, I32, 7, -8, WIDE(0)), "", type, values);
    assert_holds(FILE_OF(HEAD(1), V1, 2, WIDE(1), WIDE(2), ON_GPU, I32, 7, -8, WIDE(0)), "", type, values);
    assert_holds(FILE_OF(HEAD(2), V2, -1, 0, V2, 0, 2, WIDE(1), WIDE(2), ON_GPU, I32, 7, -8, WIDE(0)), "1",
                 type, values);
    assert_holds(FILE_OF(HEAD(2), V3, 0, 0, ON_GPU, I32, 7, V3, 0, 1, WIDE(-1), WIDE(0)), "0",
                 (hd_type){.dtype = HD_INT32}, values);
}

static const char *sparse_rows(int64_t row) {
    return FILE_OF(HEAD(1), V2, 1, 2, WIDE(1), WIDE(2), 2, WIDE(3), WIDE(2), ON_GPU, I32, I64, 1, WIDE(1), 5, 6,
                   WIDE(row), WIDE(0));
}

static const char *compressed_rows(int64_t column) {
    return FILE_OF(HEAD(1), V2, 2, 1, WIDE(2), 2, WIDE(3), WIDE(2), ON_GPU, I32, I64, 1, WIDE(4), I64, 1,
                   WIDE(2), 5, 6, WIDE(0), WIDE(1), WIDE(1), WIDE(2), WIDE(1), WIDE(column), WIDE(0));
}

static void sparse_arrays_become_dense(void **state) {
    (void)state;
    assert_holds(sparse_rows(1), "", HD_TYPE(HD_INT32, 3, 2), (const double[]){0, 0, 5, 6, 0, 0});
    assert_holds(compressed_rows(0), "", HD_TYPE(HD_INT32, 3, 2), (const double[]){0, 5, 0, 0, 6, 0});
    assert_refused(read_file((void *)sparse_rows(3), ERR), HD_E_FORMAT, "array 1 of 1: its sparse indices");
    assert_refused(read_file((void *)compressed_rows(2), ERR), HD_E_FORMAT, "sparse indices");
}

static void counts_are_checked_against_the_size(void **state) {
    (void)state;
    assert_refused(read_file((void *)FILE_OF(HEAD(1000000000), 0), ERR), HD_E_FORMAT, "ends too soon");
    assert_refused(read_file((void *)FILE_OF(HEAD(1), 2, 100000, 100000, ON_GPU, F32, 0), ERR), HD_E_FORMAT,
                   "ends too soon");
}

static void saved_arrays_come_back(void **state) {
    (void)state;
    const double values[] = {0.5, -2, 3, 1024, 0, 1};
    hd_tensor *half = tensor_of(HD_TYPE(HD_FLOAT16, 2, 3), values);
    hd_tensor *scalar = tensor_of((hd_type){.dtype = HD_FLOAT64}, values);
    hd_bundle *arrays;
    assert_ok(hd_bundle_create(&arrays, ERR));
    assert_ok(hd_bundle_set(arrays, "arg:fc_weight", half, ERR));
    assert_ok(hd_bundle_set(arrays, "aux:count", scalar, ERR));
    const char *path = scratch_path("net-0000.params");
    assert_ok(hd_bundle_save(arrays, path, ERR));
    assert_holds(path, "arg:fc_weight", HD_TYPE(HD_FLOAT16, 2, 3), values);
    assert_holds(path, "aux:count", HD_TYPE(HD_FLOAT64, 1), values);
    assert_true(flip_bits(path, read_file, 300) > 0);
    hd_tensor_release(half);
    hd_tensor_release(scalar);
    hd_bundle_release(arrays);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_version_is_read), TEST(sparse_arrays_become_dense),
                                       TEST(counts_are_checked_against_the_size), TEST(saved_arrays_come_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
