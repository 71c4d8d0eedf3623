/* Data sets from tensors, .npz archives and IDX files. */
#include <math.h>
#include <stdio.h>

#include "support/datasets.h"

static const double counting[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
#define PIXELS(...) (&(hd_image_options){.struct_size = sizeof(hd_image_options), __VA_ARGS__})

static hd_status make(hd_type x, hd_type y, const double targets[], const hd_dataset_options *options,
                      hd_dataset **out, hd_error **err) {
    hd_tensor *samples = tensor_of(x, counting), *labels = tensor_of(y, targets);
    hd_status status = hd_dataset_from_tensors(NULL, samples, labels, options, out, err);
    hd_tensor_release(samples);
    hd_tensor_release(labels);
    return status;
}

static void assert_samples(hd_type x, const hd_dataset_options *options, double scale, const char *want) {
    hd_dataset *dataset;
    char all[200];
    snprintf(all, sizeof all, "%s -> 1 [1]", want);
    assert_ok(make(x, HD_TYPE(HD_INT32, 1), counting, options, &dataset, ERR));
    assert_part(dataset, HD_PART_TRAINING, scale, all);
    hd_dataset_release(dataset);
}

static void samples_are_fitted_where_that_is_unambiguous(void **state) {
    (void)state;
    hd_type grey = HD_TYPE(HD_UINT8, 1, 2, 2), colour = HD_TYPE(HD_UINT8, 1, 2, 2, 3);
    assert_samples(grey, DATA_OPTIONS(SAMPLE(1, 2, 2)), 255, "1x1x2x2 [1 2 3 4]");
    assert_samples(grey, DATA_OPTIONS(SAMPLE(1, -1, -1)), 255, "1x1x2x2 [1 2 3 4]");
    assert_samples(grey, DATA_OPTIONS(SAMPLE(-1, -1, -1)), 255, "1x1x2x2 [1 2 3 4]");
    assert_samples(grey, DATA_OPTIONS(SAMPLE(2, 2, 1)), 255, "1x2x2x1 [1 2 3 4]");
    assert_samples(grey, DATA_OPTIONS(SAMPLE(4)), 255, "1x4 [1 2 3 4]");
    assert_samples(HD_TYPE(HD_FLOAT64, 1, 4), DATA_OPTIONS(SAMPLE(1, 2, 2)), 1, "1x1x2x2 [1 2 3 4]");
    assert_samples(HD_TYPE(HD_INT64, 1), NULL, 1, "1x1 [1]");
    assert_samples(colour, DATA_OPTIONS(SAMPLE(3, -1, -1)), 255, "1x3x2x2 [1 4 7 10 2 5 8 11 3 6 9 12]");
    assert_samples(HD_TYPE(HD_FLOAT32, 1, 3, 2, 2), DATA_OPTIONS(SAMPLE(2, 2, 3)), 1,
                   "1x2x2x3 [1 5 9 2 6 10 3 7 11 4 8 12]");
    hd_dataset *dataset;
    hd_type y = HD_TYPE(HD_INT32, 1);
    assert_refused(make(HD_TYPE(HD_UINT8, 1, 12), y, counting, DATA_OPTIONS(SAMPLE(3, 2, 2)), &dataset, ERR),
                   HD_E_SHAPE, "where their channels lie");
    assert_refused(make(HD_TYPE(HD_UINT8, 1, 3, 4), y, counting, DATA_OPTIONS(SAMPLE(1, 4, 3)), &dataset, ERR),
                   HD_E_SHAPE, "a sample is 3x4, and the model takes 1x4x3");
    assert_refused(make(HD_TYPE(HD_UINT8, 2, 3), y, counting, NULL, &dataset, ERR), HD_E_SHAPE,
                   "as many of each");
}

static void pixels_follow_the_preparation(void **state) {
    (void)state;
    const hd_image_options *centred = PIXELS(.divisor = 1, .mean = {1, 2, 3});
    for (hd_dtype to = HD_FLOAT32; to <= HD_FLOAT64; to += HD_FLOAT64 - HD_FLOAT32) {
        assert_samples(HD_TYPE(HD_UINT8, 1, 1, 2, 3), DATA_OPTIONS(.sample_dtype = to, .image = centred), 1,
                       "1x1x2x3 [0 0 0 3 3 3]");
        assert_samples(HD_TYPE(HD_INT16, 1, 3, 1, 2), DATA_OPTIONS(.sample_dtype = to, .image = centred), 1,
                       "1x3x1x2 [0 1 1 2 2 3]");
        assert_samples(HD_TYPE(HD_UINT8, 1, 1, 1),
                       DATA_OPTIONS(SAMPLE(3, 1, 2), .sample_dtype = to, .image = PIXELS(.resize = 2)), 255,
                       "1x3x1x2 [1 1 1 1 1 1]");
    }
    assert_samples(HD_TYPE(HD_UINT8, 1, 1, 2, 3), DATA_OPTIONS(SAMPLE(6), .image = centred), 1,
                   "1x6 [0 0 0 3 3 3]");
    const char *of_bytes = "{\"divisor\": 255}";
    assert_samples(HD_TYPE(HD_FLOAT32, 1, 3), DATA_OPTIONS(.preparation = of_bytes), 255, "1x3 [1 2 3]");
    assert_samples(HD_TYPE(HD_FLOAT32, 1, 1), DATA_OPTIONS(.preparation = of_bytes), 1, "1x1 [1]");
    assert_samples(HD_TYPE(HD_UINT8, 1, 2), DATA_OPTIONS(.sample_dtype = HD_INT64), 1, "1x2 [1 2]");
}

static void later_pixels_are_scaled_as_the_samples_were(void **state) {
    (void)state;
    for (int64_t greatest = 1; greatest <= 9; greatest += 8) {
        hd_dataset *dataset;
        assert_ok(make(HD_TYPE(HD_FLOAT32, 1, greatest), HD_TYPE(HD_INT32, 1), counting, NULL, &dataset, ERR));
        assert_samples(HD_TYPE(HD_UINT8, 1, 2), DATA_OPTIONS(.preparation = dataset_info(dataset).preparation),
                       greatest == 1 ? 255 : 1, "1x2 [1 2]");
        hd_dataset_release(dataset);
    }
}

static void assert_targets(hd_type y, const double values[], const hd_dataset_options *options, size_t classes,
                           const char *want) {
    hd_dataset *dataset;
    char all[200];
    snprintf(all, sizeof all, "2x1 [1 2] -> %s", want);
    assert_ok(make(HD_TYPE(HD_FLOAT32, 2), y, values, options, &dataset, ERR));
    assert_part(dataset, HD_PART_TRAINING, 1, all);
    assert_int_equal(dataset_info(dataset).class_count, classes);
    assert_int_equal(dataset_info(dataset).targets, classes ? HD_TARGETS_CLASSES : HD_TARGETS_VALUES);
    assert_int_equal(dataset_info(dataset).target_dtype, classes ? HD_INT64 : HD_FLOAT32);
    hd_dataset_release(dataset);
}

static void targets_are_told_apart(void **state) {
    (void)state;
    hd_type two = HD_TYPE(HD_INT8, 2);
    assert_targets(HD_TYPE(HD_FLOAT32, 2, 1), (double[]){3, 0}, NULL, 4, "2 [3 0]");
    assert_targets(HD_TYPE(HD_FLOAT32, 2, 3), (double[]){0, 1, 0, 1, 0, 0}, NULL, 3, "2 [1 0]");
    assert_targets(HD_TYPE(HD_FLOAT32, 2, 2), (double[]){1, 1, 1, 0}, NULL, 0, "2x2 [1 1 1 0]");
    assert_targets(HD_TYPE(HD_UINT8, 2, 1, 1, 2), counting, DATA_OPTIONS(.outputs = 5), 5, "2x1x2 [1 2 3 4]");
    assert_targets(HD_TYPE(HD_FLOAT64, 2), (double[]){0.5, 2}, NULL, 0, "2x1 [0.5 2]");
    assert_targets(two, (double[]){70, 90}, DATA_OPTIONS(.outputs = 1), 0, "2x1 [70 90]");
    assert_targets(two, (double[]){1, 0}, DATA_OPTIONS(.outputs = 1), 2, "2 [1 0]");
    assert_targets(two, (double[]){1, 0}, DATA_OPTIONS(.targets = HD_TARGETS_VALUES), 0, "2x1 [1 0]");
    assert_targets(two, (double[]){1, -1}, NULL, 2, "2 [1 0] -1 1");
    assert_targets(two, (double[]){2, 1}, DATA_OPTIONS(.outputs = 2), 2, "2 [1 0] 1 2");
    assert_targets(two, (double[]){2, 2}, DATA_OPTIONS(CLASSES("1", "2")), 2, "2 [1 1] 1 2");
    assert_targets(two, (double[]){1, 1}, DATA_OPTIONS(CLASSES("a", "b")), 2, "2 [1 1] a b");
    hd_dataset *dataset;
    assert_refused(make(two, two, counting, DATA_OPTIONS(CLASSES("a", "b")), &dataset, ERR), HD_E_FORMAT,
                   "sample 1 has the label 2");
    assert_refused(make(two, two, (double[]){0, -1}, DATA_OPTIONS(.outputs = 9), &dataset, ERR), HD_E_FORMAT,
                   "label -1");
    assert_refused(make(two, HD_TYPE(HD_FLOAT32, 2), (double[]){0, NAN}, NULL, &dataset, ERR), HD_E_FORMAT,
                   "target 1 holds nan");
}

/* Array i holds i + 1 alone. */
static char *archive(const char *const names[4]) {
    hd_bundle *bundle;
    assert_ok(hd_bundle_create(&bundle, ERR));
    for (int i = 0; i < 4 && names[i]; i++) {
        hd_tensor *tensor = tensor_of(HD_TYPE(HD_INT32, 1), counting + i);
        assert_ok(hd_bundle_set(bundle, names[i], tensor, ERR));
        hd_tensor_release(tensor);
    }
    const char *path = scratch_path("data.npz");
    assert_ok(hd_bundle_save(bundle, path, ERR));
    hd_bundle_release(bundle);
    return (char *)path;
}

static void arrays_are_found_by_their_usual_names(void **state) {
    (void)state;
    const char *const names[][4] = {{"x", "y"},
                                    {"X", "Y", "mean"},
                                    {"data", "target", "target_names"},
                                    {"arr_0", "arr_1"},
                                    {"x_data", "y_data"},
                                    {"input_images", "target_images"},
                                    {"x_train", "y_train", "x_test", "y_test"},
                                    {"Xtrain", "ytrain", "Xtest", "ytest"},
                                    {"trainImages", "trainLabels", "test-images", "test-labels"}};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        hd_dataset *dataset = open_dataset(archive(names[i]), NULL);
        assert_part(dataset, HD_PART_TRAINING, 1, "1x1 [1] -> 1 [2]");
        assert_int_equal(hd_dataset_count(dataset, HD_PART_TEST), names[i][3] != NULL);
        if (names[i][3])
            assert_part(dataset, HD_PART_TEST, 1, "1x1 [3] -> 1 [4]");
        hd_dataset_release(dataset);
    }
    assert_true(fail_each_allocation(read_dataset, archive(names[4])) > 0);
    assert_refused(read_dataset(archive((const char *[4]){"p", "q"}), ERR), HD_E_FORMAT, "it holds 'p', 'q'");
    assert_refused(read_dataset(archive((const char *[4]){"x", "y", "x_val"}), ERR), HD_E_FORMAT,
                   "go with 'x_val'");
    assert_refused(read_dataset(archive((const char *[4]){"x", "y", "data"}), ERR), HD_E_FORMAT,
                   "both 'x' and 'data'");
}

static void idx_files_are_found_by_their_usual_names(void **state) {
    (void)state;
    const char images[] = "\0\0\x08\3\0\0\0\1\0\0\0\1\0\0\0\2\x33\xff", labels[] = "\0\0\x08\1\0\0\0\1\7";
    char *folder = (char *)scratch_path("idx");
    scratch_file("idx/train-images.idx3-ubyte", images, sizeof images - 1);
    assert_refused(read_dataset(folder, ERR), HD_E_FORMAT, "labels that go with 'train-images.idx3-ubyte'");
    scratch_gzip("idx/train-images-idx3-ubyte.gz", images, sizeof images - 1);
    scratch_text("idx/train-images-idx3-ubyte.gz.md5", "not data");
    scratch_gzip("idx/train-labels-idx1-ubyte.gz", labels, sizeof labels - 1);
    scratch_file("idx/emnist-digits-test-images-idx3-ubyte", images, sizeof images - 1);
    scratch_file("idx/T10K-labels-idx1-ubyte", labels, sizeof labels - 2);
    assert_refused(read_dataset(folder, ERR), HD_E_FORMAT, "T10K-labels-idx1-ubyte: the IDX file is truncated");
    scratch_file("idx/T10K-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\2\7\7", 10);
    assert_refused(read_dataset(folder, ERR), HD_E_SHAPE,
                   "'T10K-labels-idx1-ubyte': the samples are 1x1x2 but");
    scratch_file("idx/T10K-labels-idx1-ubyte", labels, sizeof labels - 1);
    hd_dataset *dataset = open_dataset(folder, DATA_OPTIONS(SAMPLE(1, 1, 2)));
    assert_part(dataset, HD_PART_TRAINING, 1, "1x1x1x2 [0.2 1] -> 1 [7]");
    assert_part(dataset, HD_PART_TEST, 1, "1x1x1x2 [0.2 1] -> 1 [7]");
    assert_string_equal(dataset_info(dataset).preparation, "{\"divisor\": 255.0}");
    hd_dataset_release(dataset);
    assert_true(fail_each_allocation(read_dataset, folder) > 0);
}

static void what_was_augmented_is_tested_in_the_same_form(void **state) {
    (void)state;
    const hd_type colour = HD_TYPE(HD_UINT8, 1, 2, 2, 3), grey = HD_TYPE(HD_UINT8, 1, 1, 1),
                  y = HD_TYPE(HD_INT32, 1);
    hd_dataset *trained;
    assert_ok(make(colour, y, counting, DATA_OPTIONS(SAMPLE(12), .augment = HD_AUGMENT_FLIP), &trained, ERR));
    const char *planar = "1x12 [1 4 7 10 2 5 8 11 3 6 9 12]";
    assert_samples(colour, DATA_OPTIONS(SAMPLE(12), .augment = HD_AUGMENT_FLIP), 255, planar);
    assert_samples(colour, DATA_OPTIONS(SAMPLE(12), .preparation = dataset_info(trained).preparation), 255,
                   planar);
    hd_dataset_release(trained);
    assert_ok(
        make(grey, y, counting, DATA_OPTIONS(SAMPLE(3, 1, 2), .augment = HD_AUGMENT_FLIP), &trained, ERR));
    assert_samples(grey, DATA_OPTIONS(SAMPLE(3, 1, 2), .preparation = dataset_info(trained).preparation), 255,
                   "1x3x1x2 [1 1 1 1 1 1]");
    hd_dataset_release(trained);
}

static void pictures_are_not_moved_without_their_maps(void **state) {
    (void)state;
    hd_dataset *dataset;
    assert_refused(make(HD_TYPE(HD_UINT8, 1, 2, 2), HD_TYPE(HD_INT32, 1, 2, 2), counting,
                        DATA_OPTIONS(.augment = HD_AUGMENT_FLIP), &dataset, ERR),
                   HD_E_ARGUMENT, "would not move with");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(samples_are_fitted_where_that_is_unambiguous),  TEST(pixels_follow_the_preparation),
        TEST(later_pixels_are_scaled_as_the_samples_were),   TEST(targets_are_told_apart),
        TEST(arrays_are_found_by_their_usual_names),         TEST(idx_files_are_found_by_their_usual_names),
        TEST(what_was_augmented_is_tested_in_the_same_form), TEST(pictures_are_not_moved_without_their_maps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
