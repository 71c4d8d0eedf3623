/* Strided views, writing through them, DLPack and recycled storage. */
#include "base/limit.h"
#include "support/eager.h"
#include "tensor/dlpack.h"
#include "tensor/recycler.h"

#define assert_elements(tensor, ...) check_holds(tensor, REALS(__VA_ARGS__), __FILE__, __LINE__)

static hd_tensor *six(hd_dtype dtype) {
    return tensor_of(HD_TYPE(dtype, 2, 3), (double[]){1, 2, 3, 4, 5, 6});
}

static void a_view_shares_memory_within_bounds(void **state) {
    (void)state;
    hd_tensor *base = six(HD_INT16), *view, *other;
    assert_ok(hd_tensor_view(base, (int64_t[]){2, 2}, (int64_t[]){-2, 3}, 2, 2, &view, ERR));
    assert_elements(view, 3, 6, 1, 4);
    assert_int_equal(hd_tensor_strides(view)[0], -2);
    assert_ptr_equal(hd_tensor_address(view), (const int16_t *)hd_tensor_data(base) + 2);
    assert_null(hd_tensor_data(view));
    assert_true(hd_tensor_overlaps(view, base));
    assert_refused(hd_tensor_view(base, (int64_t[]){6}, NULL, 1, 1, &other, ERR), HD_E_ARGUMENT, "outside");
    assert_refused(hd_tensor_view(view, (int64_t[]){4}, (int64_t[]){-1}, 1, 0, &other, ERR), HD_E_ARGUMENT,
                   "outside");
    assert_refused(hd_tensor_view(base, NULL, NULL, 0, INT64_MIN, &other, ERR), HD_E_ARGUMENT, "outside");
    assert_refused(hd_tensor_view(base, (int64_t[]){5}, (int64_t[]){INT64_MIN / 2}, 1, 0, &other, ERR),
                   HD_E_ARGUMENT, "too large");
    hd_tensor_release(base);
    hd_tensor_release(view);
}

static void setting_broadcasts_casts_and_allows_overlap(void **state) {
    (void)state;
    hd_tensor *base = six(HD_INT32), *row = tensor_of(HD_TYPE(HD_FLOAT32, 2), (double[]){7.9, -8.9}), *view,
              *reversed;
    assert_ok(hd_tensor_view(base, (int64_t[]){2, 3}, (int64_t[]){-3, -1}, 2, 5, &reversed, ERR));
    assert_ok(hd_tensor_set(base, reversed, ERR));
    assert_elements(base, 6, 5, 4, 3, 2, 1);
    assert_refused(hd_tensor_set(base, row, ERR), HD_E_SHAPE, "2 does not broadcast to 2x3");
    assert_ok(hd_tensor_view(base, (int64_t[]){2, 2}, (int64_t[]){3, 2}, 2, 0, &view, ERR));
    assert_ok(hd_tensor_set(view, row, ERR));
    assert_elements(base, 7, 5, -8, 7, 2, -8);
    hd_tensor_release(view);
    assert_ok(hd_tensor_view(base, (int64_t[]){2}, (int64_t[]){0}, 1, 0, &view, ERR));
    assert_refused(hd_tensor_set(view, row, ERR), HD_E_ARGUMENT, "broadcast");
    hd_tensor_release(view);
    hd_tensor_release(reversed);
    hd_tensor_release(row);
    hd_tensor_release(base);
}

static void every_type_goes_out_and_in_through_dlpack(void **state) {
    (void)state;
    for (hd_dtype dtype = HD_FLOAT32; dtype <= HD_BFLOAT16; dtype++) {
        if (hd_dtype_size(dtype) == 0)
            continue;
        hd_tensor *base = six(dtype), *turned, *once, *twice;
        struct DLManagedTensor *legacy;
        struct DLManagedTensorVersioned *versioned;
        assert_ok(hd_tensor_view(base, (int64_t[]){3, 2}, (int64_t[]){-1, 3}, 2, 2, &turned, ERR));
        assert_ok(hd_tensor_to_dlpack_versioned(turned, false, &versioned, ERR));
        assert_ok(hd_tensor_from_dlpack_versioned(versioned, &once, ERR));
        assert_ok(hd_tensor_to_dlpack(once, &legacy, ERR));
        hd_tensor_release(once);
        assert_ok(hd_tensor_from_dlpack(legacy, &twice, ERR));
        assert_int_equal(hd_tensor_dtype(twice), dtype);
        assert_close(twice, turned, 0);
        assert_true(hd_tensor_overlaps(twice, base) && base->view.storage->exposed);
        hd_tensor_release(base);
        hd_tensor_release(turned);
        hd_tensor_release(twice);
    }
}

static void count_deletion(struct DLManagedTensorVersioned *self) {
    ++*(int *)self->manager;
}

static void foreign_tensors_are_checked_and_given_back(void **state) {
    (void)state;
    float elements[] = {0, 1, 2};
    int deletions = 0;
    const struct DLManagedTensorVersioned good = {
        1,
        7,
        &deletions,
        count_deletion,
        HD_DL_READ_ONLY,
        {elements, HD_DL_CPU, 0, 1, HD_DL_FLOAT, 32, 1, (int64_t[]){2}, NULL, sizeof(float)}};
    struct DLManagedTensorVersioned managed[6] = {good, good, good, good, good, good};
    managed[1].major = 2;
    managed[2].tensor.device_type = 2;
    managed[3].tensor.lanes = 4;
    managed[4].tensor.byte_offset = 1;
    managed[5].tensor.data = NULL;
    hd_tensor *tensor;
    assert_refused(hd_tensor_from_dlpack_versioned(&managed[1], &tensor, ERR), HD_E_UNSUPPORTED, "DLPack 2.7");
    assert_refused(hd_tensor_from_dlpack_versioned(&managed[2], &tensor, ERR), HD_E_DEVICE, "to the CPU");
    assert_refused(hd_tensor_from_dlpack_versioned(&managed[3], &tensor, ERR), HD_E_UNSUPPORTED, "4 lanes");
    assert_refused(hd_tensor_from_dlpack_versioned(&managed[4], &tensor, ERR), HD_E_ARGUMENT, "not aligned");
    assert_refused(hd_tensor_from_dlpack_versioned(&managed[5], &tensor, ERR), HD_E_ARGUMENT, "no memory");
    assert_ok(hd_tensor_from_dlpack_versioned(&managed[0], &tensor, ERR));
    assert_elements(tensor, 1, 2);
    assert_null(hd_tensor_mutable_data(tensor));
    assert_refused(hd_tensor_write(tensor, elements, 2 * sizeof(float), ERR), HD_E_ARGUMENT, "reading only");
    assert_refused(hd_tensor_to_dlpack(tensor, &(struct DLManagedTensor *){NULL}, ERR), HD_E_ARGUMENT,
                   "read-only");
    assert_int_equal(deletions, 0);
    hd_tensor_release(tensor);
    assert_int_equal(deletions, 1);
}

static hd_status round_trip(void *tensor, hd_error **err) {
    struct DLManagedTensorVersioned *managed;
    hd_tensor *back;
    HD_TRY(hd_tensor_to_dlpack_versioned(tensor, true, &managed, err));
    hd_status status = hd_tensor_from_dlpack_versioned(managed, &back, err);
    if (status != HD_OK)
        managed->deleter(managed);
    hd_tensor_release(back);
    return status;
}

static void lending_for_reading_does_not_expose(void **state) {
    (void)state;
    hd_tensor *tensor = six(HD_FLOAT32);
    assert_int_equal(fail_each_allocation(round_trip, tensor), 3);
    assert_false(tensor->view.storage->exposed);
    hd_tensor_release(tensor);
}

static void recycled_storage_comes_back_as_new(void **state) {
    (void)state;
    hd_recycler *recycler;
    hd_storage *storage, *again;
    assert_ok(hd_recycler_create(&recycler, ERR));
    for (size_t bytes = 0; bytes < 1 << 20; bytes += 1 + bytes / 9) {
        assert_ok(hd_recycler_take(recycler, bytes, &storage, ERR));
        uint64_t version = storage->version;
        storage->exposed = true;
        hd_storage_release(storage);
        assert_ok(hd_recycler_take(recycler, bytes, &again, ERR));
        assert_ptr_equal(again, storage);
        assert_true(again->version > version && !again->exposed && again->bytes == bytes);
        if (bytes > 0)
            ((char *)again->address)[bytes - 1] = 1;
        hd_storage_release(again);
    }
    assert_ok(hd_recycler_take(recycler, 100, &storage, ERR));
    hd_recycler_close(recycler);
    hd_storage_release(storage);
    assert_ok(hd_limit_check_room((double)hd_limit_value(HD_LIMIT_MEMORY), ERR));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_view_shares_memory_within_bounds),        TEST(setting_broadcasts_casts_and_allows_overlap),
        TEST(every_type_goes_out_and_in_through_dlpack), TEST(foreign_tensors_are_checked_and_given_back),
        TEST(lending_for_reading_does_not_expose),       TEST(recycled_storage_comes_back_as_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
