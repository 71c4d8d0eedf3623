#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "hardy/files.h"
#include "hardy/report.h"
#include "report/chart.h"
#include "support/testing.h"

#define HOSTILE "<script>&\xff\xef\xbf\xbf\033"

static hd_status save_chart(const double *values, size_t count, const char *path, hd_error **err) {
    hd_chart *chart;
    HD_TRY(hd_chart_create(HOSTILE, "step", &chart, err));
    hd_status status = HD_OK;
    for (size_t i = 0; status == HD_OK && i < count; i++)
        status = hd_chart_add(chart, "Loss", HOSTILE, (double)i, values[i], err);
    if (status == HD_OK)
        status = hd_chart_save(chart, path, err);
    hd_chart_release(chart);
    return status;
}

/* The size of an SVG file in which users' text is no markup, and every coordinate is a number. */
static size_t checked_svg(const char *path) {
    hd_buffer text = {0};
    assert_ok(hd_file_read(path, &text, ERR));
    assert_true(strstr(text.data, "</svg>") && !strstr(text.data, "<script") && !strstr(text.data, "nan"));
    size_t size = text.size;
    hd_buffer_free(&text);
    return size;
}

static void any_values_can_be_charted(void **state) {
    (void)state;
    const char *path = scratch_path("chart.svg");
    if (!HD_HAVE_CAIRO) {
        assert_refused(save_chart(NULL, 0, path, ERR), HD_E_UNSUPPORTED, "libcairo2-dev");
        return;
    }
    const double cases[][3] = {{0, 0, 0},         {NAN, NAN, NAN}, {1, INFINITY, 2}, {-1e299, 1e308, 1e299},
                               {1, 1 + 1e-15, 1}, {5e-324, 0, 0}};
    for (size_t i = 0; i < HD_COUNT(cases); i++)
        for (size_t count = i > 0; count <= 3; count += 2) {
            assert_ok(save_chart(cases[i], count, path, ERR));
            checked_svg(path);
        }
    static double many[200000];
    for (size_t i = 0; i < HD_COUNT(many); i++)
        many[i] = hd_random_uniform(1, i);
    assert_ok(save_chart(many, HD_COUNT(many), path, ERR));
    assert_true(checked_svg(path) < 300000);
    assert_refused(save_chart(many, 1, scratch_path("chart.gif"), ERR), HD_E_ARGUMENT, ".png or .svg");
}

/* The mean row and column of the strongly blue or red pixels, as parts of the picture. */
static void find_colour(const char *path, bool blue, double *row, double *column) {
    hd_tensor *picture;
    assert_ok(hd_image_load(path, NULL, &picture, ERR));
    int64_t height = hd_tensor_dims(picture)[2], width = hd_tensor_dims(picture)[3];
    const float *reds = hd_tensor_data(picture), *blues = reds + 2 * height * width;
    double count = *row = *column = 0;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++)
            if ((blues[y * width + x] - reds[y * width + x]) * (blue ? 1.0F : -1.0F) > 0.4) {
                *row += (double)y / (double)height;
                *column += (double)x / (double)width;
                count++;
            }
    assert_true(count > 1000);
    *row /= count;
    *column /= count;
    hd_tensor_release(picture);
}

static void rows_are_the_true_classes(void **state) {
    (void)state;
    if (HD_HAVE_CAIRO + HD_HAVE_PNG < 2)
        skip();
    const char *path = scratch_path("matrix.png");
    assert_ok(hd_confusion_save((int64_t[]){5, 0, 7, 0}, 2, NULL, NULL, path, ERR));
    double right_row, right_column, wrong_row, wrong_column;
    find_colour(path, true, &right_row, &right_column);
    find_colour(path, false, &wrong_row, &wrong_column);
    assert_true(wrong_row > right_row + 0.2 && fabs(wrong_column - right_column) < 0.1);
}

static hd_status save_both(void *path, hd_error **err) {
    HD_TRY(save_chart((double[]){1, 2}, 2, path, err));
    return hd_confusion_save((int64_t[]){1}, 1, (const char *[]){HOSTILE}, HOSTILE, path, err);
}

static void matrices_of_any_size_are_drawn(void **state) {
    (void)state;
    if (!HD_HAVE_CAIRO)
        skip();
    static int64_t counts[1000 * 1000];
    for (size_t i = 0; i < HD_COUNT(counts); i += 997)
        counts[i] = (int64_t)(i % 1234);
    const char *path = scratch_path("matrix.svg");
    for (size_t classes = 1; classes <= 1000; classes = classes * 3 + 1) {
        assert_ok(hd_confusion_save(counts, classes, NULL, HOSTILE, path, ERR));
        checked_svg(path);
    }
    assert_true(fail_each_allocation(save_both, (void *)path) > 0);
    assert_refused(hd_confusion_save((int64_t[]){-1}, 1, NULL, NULL, path, ERR), HD_E_ARGUMENT, "negative");
    checked_svg(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(any_values_can_be_charted),
        TEST(rows_are_the_true_classes),
        TEST(matrices_of_any_size_are_drawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
