#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/image/image.h"
#include "support/files.h"

#define OPTIONS(...) (&(hd_image_options){.struct_size = sizeof(hd_image_options), __VA_ARGS__})

static hd_status read_image(void *path, hd_error **err) {
    hd_tensor *tensor;
    hd_status status = hd_image_load(path, OPTIONS(.resize_height = 3, .resize_width = 2), &tensor, err);
    hd_tensor_release(tensor);
    return status;
}

#if HD_HAVE_PNG || HD_HAVE_JPEG

static void assert_image(const char *path, const hd_image_options *options, hd_type type, const double values[],
                         double tolerance) {
    hd_tensor *got, *want = tensor_of(type, values);
    assert_ok(hd_image_load(path, options, &got, ERR));
    assert_close(got, want, tolerance);
    hd_tensor_release(got);
    hd_tensor_release(want);
}

static void assert_damage_refused(const char *path) {
    assert_true(hd_is_image_file(path));
    assert_cuts_refused(path, read_image);
    assert_true(flip_bits(path, read_image, 300) > 30);
    assert_true(fail_each_allocation(read_image, (void *)path) > 0);
}

#define PICTURE(...) HD_TYPE(HD_FLOAT32, 1, __VA_ARGS__)
#endif

#if HD_HAVE_PNG
#include <png.h>

static const char *saved(hd_type type, const double values[]) {
    hd_tensor *tensor = tensor_of(type, values);
    const char *path = scratch_path("saved.png");
    assert_ok(hd_image_save(tensor, path, ERR));
    hd_tensor_release(tensor);
    return path;
}

/* A white pixel and then a black one. */
static const char *png_of_kind(int kind, int depth, int interlace) {
    const char *path = scratch_path("kind.png");
    FILE *stream = fopen(path, "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, 2, 1, depth, kind, interlace, 0, 0);
    png_color palette[256] = {{0}};
    if (kind == PNG_COLOR_TYPE_PALETTE) {
        palette[(1 << depth) - 1] = (png_color){255, 255, 255};
        png_set_PLTE(png, info, palette, 1 << depth);
        png_set_tRNS(png, info, (png_byte[]){9}, 1, NULL);
    }
    png_byte row[16] = {0};
    for (int bit = 0; bit < depth * png_get_channels(png, info); bit++)
        row[bit / 8] |= 0x80 >> bit % 8;
    png_set_rows(png, info, (png_bytep[]){row});
    png_write_png(png, info, 0, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
    return path;
}

static void every_kind_of_png_is_read(void **state) {
    (void)state;
    const int kinds[][3] = {{PNG_COLOR_TYPE_GRAY, 1, 16},
                            {PNG_COLOR_TYPE_PALETTE, 1, 8},
                            {PNG_COLOR_TYPE_GA, 8, 16},
                            {PNG_COLOR_TYPE_RGB, 8, 16},
                            {PNG_COLOR_TYPE_RGBA, 8, 16}};
    for (size_t i = 0; i < HD_COUNT(kinds); i++)
        for (int depth = kinds[i][1]; depth <= kinds[i][2]; depth *= 2)
            for (int interlace = 0; interlace < 2; interlace++)
                assert_image(png_of_kind(kinds[i][0], depth, interlace), NULL,
                             PICTURE(kinds[i][0] & PNG_COLOR_MASK_COLOR ? 3 : 1, 1, 2),
                             (double[]){1, 0, 1, 0, 1, 0}, 0);
    assert_damage_refused(png_of_kind(PNG_COLOR_TYPE_RGB, 8, 1));
}

static void both_conventions_are_easy(void **state) {
    (void)state;
    const char *path = saved(HD_TYPE(HD_UINT8, 3, 1, 1), (double[]){255, 51, 0});
    assert_image(path, OPTIONS(.mean = {0.5F, 0.1F, 0.2F}, .std = {0.25F, 0.5F, 2}), PICTURE(3, 1, 1),
                 (double[]){2, 0.2, -0.1}, 1e-7);
    assert_image(path, OPTIONS(.divisor = 1, .bgr = 1, .mean = {104, 117, 123}, .scale = 0.5F),
                 PICTURE(3, 1, 1), (double[]){-52, -33, 66}, 0);
    assert_image(path, OPTIONS(.divisor = 1, .channels = 1), PICTURE(1, 1, 1), (double[]){106}, 0);
    assert_image(saved(HD_TYPE(HD_UINT8, 1, 1), (double[]){9}), OPTIONS(.divisor = 1, .channels = 3),
                 PICTURE(3, 1, 1), (double[]){9, 9, 9}, 0);
}

static void resizing_averages_and_cropping_centres(void **state) {
    (void)state;
    const char *path = saved(HD_TYPE(HD_UINT8, 2, 4), (double[]){0, 70, 140, 210, 0, 70, 140, 210});
    /* Weights of 3/7, 3/7 and 1/7. */
    assert_image(path, OPTIONS(.divisor = 1, .resize = 1), PICTURE(1, 1, 2), (double[]){50, 160}, 0);
    assert_image(path, OPTIONS(.divisor = 1, .resize_height = 1, .resize_width = 8), PICTURE(1, 1, 8),
                 (double[]){0, 18, 53, 88, 123, 158, 193, 210}, 0);
    assert_image(path, OPTIONS(.divisor = 1, .crop_height = 1, .crop_width = 2), PICTURE(1, 1, 2),
                 (double[]){70, 140}, 0);
    hd_image_options *fitted = OPTIONS(.divisor = 1);
    assert_ok(hd_image_options_fit(fitted, (int64_t[]){3, 1, 2}, 3, ERR));
    assert_image(path, fitted, PICTURE(3, 1, 2), (double[]){50, 160, 50, 160, 50, 160}, 0);
    hd_tensor *tensor;
    assert_refused(hd_image_load(path, OPTIONS(.crop_height = 3, .crop_width = 3), &tensor, ERR), HD_E_SHAPE,
                   "2x4");
}

static hd_status save_image(void *tensor, hd_error **err) {
    return hd_image_save(tensor, scratch_path("out.png"), err);
}

static void saving_finds_the_range_and_the_layout(void **state) {
    (void)state;
    const double cases[][2][4] = {
        {{0, 0.2, 0.6, NAN}, {0, 51, 153, 0}},   {{-0.1, 0.2, 1.1, 1}, {0, 51, 255, 255}},
        {{3, 40, 90, 200}, {3, 40, 90, 200}},    {{-9, 40, 270, 200}, {0, 40, 255, 200}},
        {{-1, -0.6, 1, 0.2}, {0, 51, 255, 153}}, {{0, 200, 1000, INFINITY}, {0, 51, 255, 255}}};
    for (size_t i = 0; i < HD_COUNT(cases); i++)
        assert_image(saved(PICTURE(1, 2, 2), cases[i][0]), OPTIONS(.divisor = 1), PICTURE(1, 2, 2), cases[i][1],
                     0);
    assert_image(saved(HD_TYPE(HD_UINT8, 2, 1, 4), (double[]){1, 2, 3, 255, 4, 5, 6, 255}),
                 OPTIONS(.divisor = 1), PICTURE(3, 2, 1), (double[]){1, 4, 2, 5, 3, 6}, 0);
    hd_tensor *batch = random_tensor(HD_TYPE(HD_FLOAT32, 2, 3, 5, 5), 1),
              *one = random_tensor(PICTURE(3, 5, 5), 1);
    assert_refused(save_image(batch, ERR), HD_E_SHAPE, "2x3x5x5");
    assert_true(fail_each_allocation(save_image, one) > 0);
    hd_tensor_release(batch);
    hd_tensor_release(one);
}
#endif

#if HD_HAVE_JPEG
#include <jpeglib.h>

/* 16 x 24 pixels, with the top left block of 8 x 8 white and the rest black. */
static const char *jpeg_of_kind(J_COLOR_SPACE space, int channels, bool progressive, int orientation) {
    const char *path = scratch_path("kind.jpg");
    FILE *stream = fopen(path, "wb");
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&encoder);
    jpeg_stdio_dest(&encoder, stream);
    encoder.image_height = 16;
    encoder.image_width = 24;
    encoder.input_components = channels;
    encoder.in_color_space = space;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, 100, TRUE);
    if (progressive)
        jpeg_simple_progression(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    JOCTET exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0";
    exif[25] = (JOCTET)orientation;
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < 16; y++) {
        JSAMPLE row[24 * 4] = {0};
        memset(row, y < 8 ? 255 : 0, 8 * (size_t)channels);
        jpeg_write_scanlines(&encoder, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    fclose(stream);
    return path;
}

static void assert_white_corner(const char *path, int height, int width, bool bottom, bool right) {
    int64_t rows, columns;
    assert_true(hd_picture_measure(path, &rows, &columns) && rows == height && columns == width);
    double want[16 * 24];
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            want[y * width + x] = (bottom ? height - 1 - y : y) < 8 && (right ? width - 1 - x : x) < 8;
    assert_image(path, OPTIONS(.channels = 1), PICTURE(1, height, width), want, 0.005);
}

static void every_kind_of_jpeg_is_read_upright(void **state) {
    (void)state;
    for (int progressive = 0; progressive < 2; progressive++) {
        assert_white_corner(jpeg_of_kind(JCS_GRAYSCALE, 1, progressive, 0), 16, 24, false, false);
        assert_white_corner(jpeg_of_kind(JCS_CMYK, 4, progressive, 0), 16, 24, false, false);
        assert_damage_refused(jpeg_of_kind(JCS_RGB, 3, progressive, 6));
    }
    for (int turn = 1; turn <= 8; turn++)
        assert_white_corner(jpeg_of_kind(JCS_RGB, 3, false, turn), turn < 5 ? 16 : 24, turn < 5 ? 24 : 16,
                            turn % 4 == 3 || turn % 4 == 0, turn % 4 == 2 || turn % 4 == 3);
}
#endif

static void other_files_and_absent_libraries_are_named(void **state) {
    (void)state;
    assert_false(hd_is_image_file(scratch_text("a.png", "GIF89a")));
    assert_refused(read_image((void *)scratch_path("a.png"), ERR), HD_E_FORMAT, "neither a PNG nor a JPEG");
    assert_refused(read_image((void *)scratch_text("a", "\x89PNG"), ERR),
                   HD_HAVE_PNG ? HD_E_FORMAT : HD_E_UNSUPPORTED, HD_HAVE_PNG ? "truncated" : "libpng-dev");
    assert_refused(read_image((void *)scratch_text("a", "\xff\xd8\xff"), ERR),
                   HD_HAVE_JPEG ? HD_E_FORMAT : HD_E_UNSUPPORTED, HD_HAVE_JPEG ? "truncated" : "libjpeg-dev");
}

static void options_travel_as_json(void **state) {
    (void)state;
    char text[HD_IMAGE_OPTIONS_JSON_SIZE], again[HD_IMAGE_OPTIONS_JSON_SIZE];
    hd_image_options *back = OPTIONS(.channels = 1);
    assert_ok(hd_image_options_to_json(
        OPTIONS(.resize = 256, .bgr = 1, .mean = {0.485F, 0, 2}, .scale = 1 / 3.0F), text, sizeof text, ERR));
    assert_string_equal(text,
                        "{\"resize\": 256, \"bgr\": true, \"mean\": [0.485, 0.0, 2.0], \"scale\": 0.33333334}");
    assert_ok(hd_image_options_from_json(text, back, ERR));
    assert_ok(hd_image_options_to_json(back, again, sizeof again, ERR));
    assert_string_equal(again, text);
    assert_refused(hd_image_options_to_json(back, text, 8, ERR), HD_E_ARGUMENT, "room");
    assert_refused(hd_image_options_from_json("{\"resize\": -1}", back, ERR), HD_E_FORMAT, "resize");
    assert_refused(hd_image_options_from_json("{\"channels\": 2}", back, ERR), HD_E_ARGUMENT, "1 or 3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
#if HD_HAVE_PNG
        TEST(every_kind_of_png_is_read),
        TEST(both_conventions_are_easy),
        TEST(resizing_averages_and_cropping_centres),
        TEST(saving_finds_the_range_and_the_layout),
#endif
#if HD_HAVE_JPEG
        TEST(every_kind_of_jpeg_is_read_upright),
#endif
        TEST(other_files_and_absent_libraries_are_named),
        TEST(options_travel_as_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
