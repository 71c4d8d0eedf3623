#include "support/datasets.h"

static void picture(const char *name, int64_t height, int64_t width, double grey) {
    if (!HD_HAVE_PNG)
        skip();
    hd_tensor *tensor = random_tensor(HD_TYPE(HD_UINT8, height, width), 0);
    for (int64_t i = 0; i < height * width; i++)
        hd_set_real(&tensor->view, i, grey);
    assert_ok(hd_image_save(tensor, scratch_text(name, ""), ERR));
    hd_tensor_release(tensor);
}

static void classes_are_folders_in_byte_order(void **state) {
    (void)state;
    picture("flat/train/b.png", 4, 2, 40);
    picture("flat/bus/deep/a.PNG", 3, 9, 30);
    picture("flat/Van/2.png", 1, 1, 20);
    picture("flat/Van/10.png", 2, 2, 10);
    picture("flat/.thumbnails/a.png", 2, 2, 99);
    scratch_text("flat/bus/._a.png", "a resource fork");
    scratch_text("flat/bus/Thumbs.db", "");
    scratch_text("flat/notes/read.me", "");
    const char *path = scratch_path("flat");
    assert_data(path, DATA_OPTIONS(SAMPLE(1, 1, 2)), 255,
                "4x1x1x2 [10 10 20 20 30 30 40 40] -> 4 [0 0 1 2] Van bus train");
    hd_dataset *dataset = open_dataset(path, DATA_OPTIONS(SAMPLE(3, -1, -1)));
    assert_string_equal(
        dataset_info(dataset).preparation,
        "{\"channels\": 3, \"crop_height\": 2, \"crop_width\": 2, \"cover\": true, \"divisor\": 255.0}");
    hd_dataset_release(dataset);
    assert_true(fail_each_allocation(read_dataset, (void *)path) > 0);
}

static void parts_share_their_classes(void **state) {
    (void)state;
    picture("split/Train/cat/a.png", 2, 2, 10);
    picture("split/Train/dog/a.png", 2, 2, 20);
    picture("split/valid/dog/a.png", 2, 2, 30);
    picture("split/test/unlabelled.png", 2, 2, 40);
    hd_dataset *dataset = open_dataset(scratch_path("split"), DATA_OPTIONS(SAMPLE(1, 1, 1)));
    assert_part(dataset, HD_PART_VALIDATION, 255, "1x1x1x1 [30] -> 1 [1] cat dog");
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TRAINING), 2);
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TEST), 0);
    hd_dataset_release(dataset);
    const char *valid = scratch_path("split/valid");
    assert_data(valid, DATA_OPTIONS(SAMPLE(1, 1, 1), CLASSES("ox", "cat", "dog")), 255,
                "1x1x1x1 [30] -> 1 [2] ox cat dog");
    assert_refused(hd_dataset_open(NULL, valid, DATA_OPTIONS(CLASSES("cat")), &dataset, ERR), HD_E_ARGUMENT,
                   "no class 'dog'");
    assert_refused(read_dataset((void *)scratch_path("split/test"), ERR), HD_E_FORMAT, "no data here");
}

static void a_damaged_picture_is_named(void **state) {
    (void)state;
    picture("bad/cat/a.png", 2, 2, 10);
    scratch_text("bad/cat/b.png", "\x89PNG\r\n");
    assert_refused(read_dataset((void *)scratch_path("bad"), ERR), HD_E_FORMAT,
                   "bad/cat/b.png: the PNG is damaged");
}

static void parts_without_classes_are_no_classes(void **state) {
    (void)state;
    picture("plain/train/a.png", 2, 2, 10);
    picture("plain/test/a.png", 2, 2, 20);
    const char *path = scratch_path("plain");
    assert_refused(read_dataset((void *)path, ERR), HD_E_FORMAT, "no data here");
    hd_dataset *dataset = open_dataset(path, DATA_OPTIONS(.targets = HD_TARGETS_SAMPLES));
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TRAINING), 1);
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TEST), 1);
    hd_dataset_release(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(classes_are_folders_in_byte_order),
        TEST(parts_share_their_classes),
        TEST(a_damaged_picture_is_named),
        TEST(parts_without_classes_are_no_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
