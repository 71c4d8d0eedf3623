#include <math.h>

#include "base/random.h"
#include "graph/context.h"
#include "support/test_device.h"
#include "support/testing.h"

static void impossible_shapes_are_refused(void **state) {
    (void)state;
    hd_tensor *tensor;
    const int64_t vast[HD_MAX_RANK + 1] = {INT64_MAX / 2, 4};
    assert_refused(hd_tensor_create(HD_FLOAT32, vast, 2, &tensor, ERR), HD_E_SHAPE, "too large");
    assert_refused(hd_tensor_create(HD_FLOAT32, vast, 3, &tensor, ERR), HD_E_SHAPE, "too large");
    assert_refused(hd_tensor_create(HD_FLOAT32, vast, HD_COUNT(vast), &tensor, ERR), HD_E_UNSUPPORTED,
                   "too many");
    assert_refused(hd_tensor_create(HD_FLOAT32, (int64_t[]){-2}, 1, &tensor, ERR), HD_E_SHAPE, "negative");
    assert_refused(hd_tensor_create(8, NULL, 0, &tensor, ERR), HD_E_UNSUPPORTED, "element type 8");
    assert_null(tensor);
}

static uint16_t narrowed(hd_tensor *half, double value) {
    hd_set_real(&half->view, 0, value);
    return *(uint16_t *)hd_view_data(&half->view);
}

static void short_floats_round_to_the_nearest_even(void **state) {
    (void)state;
    for (int kind = 0; kind < 2; kind++) {
        hd_tensor *half = random_tensor(HD_TYPE(kind ? HD_BFLOAT16 : HD_FLOAT16, 2), 0);
        uint16_t *bits = hd_view_data(&half->view), infinity = kind ? 0x7f80 : 0x7c00;
        assert_int_equal(narrowed(half, -1.5), kind ? 0xbfc0 : 0xbe00);
        assert_int_equal(narrowed(half, 1e300), infinity);
        assert_true((narrowed(half, NAN) & 0x7fff) > infinity);
        for (uint16_t code = 0; code + 1 < infinity; code++) {
            bits[0] = code;
            bits[1] = code + 1;
            double low = hd_get_real(&half->view, 0), middle = (low + hd_get_real(&half->view, 1)) / 2;
            assert_int_equal(narrowed(half, low), code);
            assert_int_equal(narrowed(half, middle), code + (code & 1));
            assert_int_equal(narrowed(half, nextafter(middle, INFINITY)), code + 1);
        }
        hd_tensor_release(half);
    }
}

static void integers_convert_exactly(void **state) {
    (void)state;
    int64_t values[] = {INT64_MAX - 1, -129};
    hd_tensor *wide, *same, *narrow;
    assert_ok(hd_tensor_wrap(HD_INT64, (int64_t[]){2}, 1, values, NULL, NULL, &wide, ERR));
    assert_ok(hd_tensor_convert(wide, HD_UINT64, &same, ERR));
    assert_ok(hd_tensor_convert(wide, HD_INT8, &narrow, ERR));
    assert_memory_equal(hd_tensor_data(same), values, sizeof values);
    assert_memory_equal(hd_tensor_data(narrow), ((int8_t[]){-2, 127}), 2);
    hd_tensor_release(wide);
    hd_tensor_release(same);
    hd_tensor_release(narrow);
}

static hd_type random_factors(uint64_t key) {
    static const int64_t primes[] = {2, 2, 2, 3, 3};
    hd_type type = HD_TYPE(HD_FLOAT32, 1, 1, 1, 1);
    for (size_t i = 0; i < HD_COUNT(primes); i++)
        type.dims[hd_random_below(key, i, 4)] *= primes[i];
    return type;
}

static void a_reshaped_view_shows_the_same_elements(void **state) {
    (void)state;
    int viewed = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        hd_tensor *base = random_tensor(random_factors(2 * seed), seed), *window, *before, *after;
        hd_set_axis_fastest(&base->view, (int)(seed % 4));
        hd_view view = base->view;
        view.type = random_factors(2 * seed + 1);
        if (hd_reshape_strides(&base->view, &view)) {
            viewed += !hd_is_contiguous(&base->view);
            assert_ok(hd_tensor_from_view(&view, &window, ERR));
            assert_ok(hd_tensor_convert(base, HD_FLOAT32, &before, ERR));
            assert_ok(hd_tensor_convert(window, HD_FLOAT32, &after, ERR));
            assert_memory_equal(hd_tensor_data(before), hd_tensor_data(after), hd_type_bytes(&view.type));
            hd_tensor_release(window);
            hd_tensor_release(before);
            hd_tensor_release(after);
        } else {
            assert_false(hd_is_contiguous(&base->view));
        }
        hd_tensor_release(base);
    }
    assert_true(viewed > 10);
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void borrowed_memory_is_handed_back_once(void **state) {
    (void)state;
    float values[2] = {1, 2};
    int releases = 0;
    hd_tensor *tensor;
    assert_ok(hd_tensor_wrap(HD_FLOAT32, (int64_t[]){2}, 1, values, count_release, &releases, &tensor, ERR));
    assert_refused(hd_tensor_write(tensor, values, 4, ERR), HD_E_ARGUMENT, "8 bytes, not 4");
    hd_tensor_release(hd_tensor_retain(tensor));
    assert_int_equal(releases, 0);
    hd_tensor_release(tensor);
    assert_int_equal(releases, 1);
}

static void derived_storage_lasts_until_the_source_changes(void **state) {
    (void)state;
    hd_tensor *source = random_tensor(HD_TYPE(HD_FLOAT32, 1), 0),
              *packed = random_tensor(HD_TYPE(HD_FLOAT32, 1), 1);
    hd_storage *storage = source->view.storage;
    hd_storage_remember(storage, 7, packed->view.storage);
    assert_null(hd_storage_recall(storage, 8));
    assert_ptr_equal(hd_storage_recall(storage, 7), packed->view.storage);
    hd_storage_release(packed->view.storage);
    assert_ok(hd_tensor_write(source, &(float){3}, sizeof(float), ERR));
    assert_null(hd_storage_recall(storage, 7));
    assert_non_null(hd_tensor_mutable_data(source));
    hd_storage_remember(storage, 7, packed->view.storage);
    assert_null(hd_storage_recall(storage, 7));
    hd_tensor_release(source);
    hd_tensor_release(packed);
}

static void a_strided_view_on_a_device_is_read_and_written(void **state) {
    (void)state;
    hd_context *context;
    assert_ok(test_device_context(NULL, &context, ERR));
    hd_tensor *host = tensor_of(HD_TYPE(HD_FLOAT32, 6), (double[]){0, 1, 2, 3, 4, 5}), *placed, *backwards;
    assert_ok(hd_tensor_place(host, context->backend->device, &placed, ERR));
    hd_context_release(context); /* the tensor keeps its device */
    assert_null(hd_tensor_data(placed));
    assert_ok(hd_tensor_from_view(&(hd_view){HD_TYPE(HD_FLOAT32, 2), {-2}, 4, placed->view.storage}, &backwards,
                                  ERR));
    float all[6];
    assert_ok(hd_tensor_write(backwards, (float[]){40, 20}, 8, ERR));
    assert_ok(hd_tensor_read(placed, all, sizeof all, ERR));
    assert_memory_equal(all, ((float[]){0, 1, 20, 3, 40, 5}), sizeof all);
    hd_tensor_release(host);
    hd_tensor_release(placed);
    hd_tensor_release(backwards);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(impossible_shapes_are_refused),
        TEST(short_floats_round_to_the_nearest_even),
        TEST(integers_convert_exactly),
        TEST(a_reshaped_view_shows_the_same_elements),
        TEST(borrowed_memory_is_handed_back_once),
        TEST(derived_storage_lasts_until_the_source_changes),
        TEST(a_strided_view_on_a_device_is_read_and_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
