/* Picture files to tensors, and back. */
#include "formats/image/image.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/limit.h"
#include "base/memory.h"
#include "formats/byte_order.h"
#include "tensor/tensor.h"

static bool is_png(const void *bytes, size_t count) {
    return count >= 4 && memcmp(bytes, "\x89PNG", 4) == 0;
}

static bool is_jpeg(const void *bytes, size_t count) {
    return count >= 3 && memcmp(bytes, "\xff\xd8\xff", 3) == 0;
}

bool hd_is_image_file(const char *path) {
    char start[4];
    size_t count = hd_file_start(path, start, sizeof start);
    return is_png(start, count) || is_jpeg(start, count);
}

bool hd_picture_measure(const char *path, int64_t *height, int64_t *width) {
    enum { PNG_WIDTH = 16, PNG_HEIGHT = 20 };
    uint8_t start[PNG_HEIGHT + 4];
    if (hd_file_start(path, start, sizeof start) < sizeof start)
        return false;
    if (is_png(start, sizeof start)) {
        *height = hd_load_unsigned(start + PNG_HEIGHT, 4, true);
        *width = hd_load_unsigned(start + PNG_WIDTH, 4, true);
        return true;
    }
    FILE *stream;
    if (hd_file_open(path, &stream, NULL) != HD_OK)
        return false;
    bool is_known = hd_jpeg_measure(stream, height, width);
    fclose(stream);
    return is_known;
}

static hd_status check_size(int64_t height, int64_t width, hd_error **err) {
    int64_t pixels;
    hd_status status = height < 1 || width < 1 || !hd_checked_mul(height, width, &pixels)
                           ? hd_fail(err, HD_E_UNSUPPORTED, "that is out of range; check its size")
                           : hd_limit_check(HD_LIMIT_PIXELS, (uint64_t)pixels, "it has too many pixels", err);
    return hd_error_within(err, status, "a picture of %" PRId64 "x%" PRId64, height, width);
}

hd_status hd_picture_allocate(hd_picture *picture, int64_t height, int64_t width, int64_t channels,
                              hd_error **err) {
    HD_TRY(check_size(height, width, err));
    uint8_t *memory = hd_alloc_aligned((size_t)(height * width * channels));
    *picture = (hd_picture){memory, height, width, channels, width * channels, channels, 1, memory};
    return memory ? HD_OK : hd_fail_memory(err);
}

hd_status hd_picture_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err) {
    *picture = (hd_picture){0};
    hd_status status;
    if (is_png(bytes->data, bytes->size))
        status = hd_png_decode(bytes, picture, err);
    else if (is_jpeg(bytes->data, bytes->size))
        status = hd_jpeg_decode(bytes, picture, err);
    else
        status = hd_fail(err, HD_E_FORMAT, "%s",
                         bytes->size ? "this is neither a PNG nor a JPEG; convert it to one of them"
                                     : "the file is empty; replace or remove it");
    if (status != HD_OK) {
        hd_free(picture->memory);
        *picture = (hd_picture){0};
    }
    return status;
}

hd_status hd_picture_load(const char *path, hd_picture *picture, hd_error **err) {
    *picture = (hd_picture){0};
    hd_buffer bytes = {0};
    HD_TRY(hd_file_read(path, &bytes, err));
    hd_status status = hd_picture_decode(&bytes, picture, err);
    hd_buffer_free(&bytes);
    return hd_error_within(err, status, "%s", path);
}

static hd_status picture_to_tensor(const hd_picture *picture, const hd_image_options *options, hd_tensor **out,
                                   hd_error **err) {
    hd_framing framing;
    HD_TRY(hd_picture_frame(picture, options, &framing, err));
    HD_TRY(check_size(framing.rows.size, framing.columns.size, err));
    hd_type type = HD_TYPE(HD_FLOAT32, 1, framing.channels, framing.rows.size, framing.columns.size);
    HD_TRY(hd_tensor_empty(&type, out, err));
    hd_status status = hd_picture_prepare(picture, &framing, options, hd_view_data(&(*out)->view), err);
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_image_load(const char *path, const hd_image_options *options, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    hd_image_options ours;
    HD_TRY(hd_image_options_read(&ours, options, err));
    hd_picture picture;
    HD_TRY(hd_picture_load(path, &picture, err));
    hd_status status = picture_to_tensor(&picture, &ours, out, err);
    hd_free(picture.memory);
    return hd_error_within(err, status, "%s", path);
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3 || size == 4;
}

/* Allocates the picture that a tensor of this shape shows. */
static hd_status picture_for(const hd_type *type, hd_picture *picture, bool *channel_last, hd_error **err) {
    const int64_t *dims = type->dims;
    int rank = type->rank;
    for (; rank > 3 && dims[0] == 1; rank--)
        dims++;
    *channel_last = rank != 3 || !is_channel_count(dims[0]);
    if (rank == 2 || (rank == 3 && *channel_last && is_channel_count(dims[2])))
        return hd_picture_allocate(picture, dims[0], dims[1], rank == 2 ? 1 : dims[2], err);
    if (!*channel_last)
        return hd_picture_allocate(picture, dims[1], dims[2], dims[0], err);
    return hd_fail(err, HD_E_SHAPE, "%s is not one picture of 1, 3 or 4 channels; save it as .npz",
                   hd_shape_text(type).text);
}

/* A network's picture overshoots its range a little, and should then be clipped, not change its look. */
static bool roughly_within(double low, double high, double white) {
    const double overshoot = 0.25;
    return low >= -overshoot * high && high <= white * (1 + overshoot);
}

static void find_black_and_white(const hd_tensor *reals, double *black, double *white) {
    const double *values = hd_tensor_data(reals);
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0, count = hd_tensor_count(reals); i < count; i++)
        if (isfinite(values[i])) {
            low = fmin(low, values[i]);
            high = fmax(high, values[i]);
        }
    if (roughly_within(low, high, 1)) {
        *white = 1;
    } else if (high > low && !(roughly_within(low, high, 255) && (low >= 0 || high > 128))) {
        *black = low;
        *white = high;
    }
}

static void quantise(const hd_tensor *reals, bool channel_last, bool are_bytes, hd_picture *picture) {
    const double *values = hd_tensor_data(reals);
    double black = 0, white = 255;
    if (!are_bytes)
        find_black_and_white(reals, &black, &white);
    int64_t pixels = picture->height * picture->width;
    for (int64_t i = 0; i < pixels * picture->channels; i++) {
        int64_t at = channel_last ? i : i % pixels * picture->channels + i / pixels;
        picture->memory[at] = (uint8_t)lround(fmin(fmax((values[i] - black) / (white - black) * 255, 0), 255));
    }
}

hd_status hd_image_save(const hd_tensor *tensor, const char *path, hd_error **err) {
    HD_REQUIRE(tensor, err);
    HD_REQUIRE(path, err);
    if (!hd_ends_with(path, ".png"))
        return hd_fail(err, HD_E_ARGUMENT, "%s: pictures are saved as .png; change the extension", path);
    hd_picture picture = {0};
    hd_tensor *reals = NULL;
    hd_buffer bytes = {0};
    bool channel_last;
    hd_status status = picture_for(&tensor->view.type, &picture, &channel_last, err);
    if (status == HD_OK)
        status = hd_tensor_convert(tensor, HD_FLOAT64, &reals, err);
    if (status == HD_OK) {
        quantise(reals, channel_last, tensor->view.type.dtype == HD_UINT8, &picture);
        status = hd_png_encode(&picture, &bytes, err);
    }
    status = hd_error_within(err, status, "%s", path);
    if (status == HD_OK)
        status = hd_file_write(path, bytes.data, bytes.size, err);
    hd_buffer_free(&bytes);
    hd_tensor_release(reals);
    hd_free(picture.memory);
    return status;
}
