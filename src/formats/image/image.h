/* Pictures: decoding them, and turning them into a model's input. */
#ifndef HD_FORMATS_IMAGE_IMAGE_H
#define HD_FORMATS_IMAGE_IMAGE_H

#include <stdio.h>

#include "base/text.h"
#include "hardy/files.h"

/* Grey or RGB, 8 bits a sample. Strides let it be turned, or lie in an array, without a copy. */
typedef struct hd_picture {
    const uint8_t *origin;
    int64_t height, width, channels;
    int64_t row_stride, column_stride, channel_stride;
    uint8_t *memory; /* for hd_free; NULL if borrowed */
} hd_picture;

/* Interleaved rows, not yet set. Refuses an absurd size. */
hd_status hd_picture_allocate(hd_picture *picture, int64_t height, int64_t width, int64_t channels,
                              hd_error **err);
/* Errors begin with the path, and leave nothing to free. */
hd_status hd_picture_load(const char *path, hd_picture *picture, hd_error **err);

/* The same, for a file's bytes. Its errors name no path. */
hd_status hd_picture_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err);

/* The size that loading would give, from the header alone. False if that cannot be read. */
bool hd_picture_measure(const char *path, int64_t *height, int64_t *width);
bool hd_jpeg_measure(FILE *stream, int64_t *height, int64_t *width);

/* These name no path. The picture's memory is the caller's to free even on failure. */
hd_status hd_png_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err);
hd_status hd_jpeg_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err);
/* From interleaved rows of 1, 3 or 4 channels. */
hd_status hd_png_encode(const hd_picture *picture, hd_buffer *bytes, hd_error **err);

/* Copies and checks what a caller gave. */
hd_status hd_image_options_read(hd_image_options *ours, const hd_image_options *theirs, hd_error **err);

/* The one definition of the arithmetic. It runs in the type of `pixel`: float32, as in torchvision, or float64.
 */
#define HD_PIXEL_VALUE(options, channel, pixel)                                                                \
    (((pixel) / hd_or_default((options)->divisor, 255) - (options)->mean[channel]) /                           \
     hd_or_default((options)->std[channel], 1) * hd_or_default((options)->scale, 1))

static inline float hd_or_default(float option, float fallback) {
    return option != 0 ? option : fallback;
}

static inline float hd_pixel_value(const hd_image_options *options, int64_t channel, float pixel) {
    return HD_PIXEL_VALUE(options, channel, pixel);
}

/* hd_pixel_value for every byte. */
typedef struct hd_pixel_table {
    float values[3][256];
} hd_pixel_table;
void hd_pixel_table_fill(hd_pixel_table *table, const hd_image_options *options);

/* The size that a picture is resized to, and the window of that which is kept. Where the window leaves the
 * picture, the edge is repeated. */
typedef struct hd_framing {
    int64_t channels;
    struct hd_frame_axis {
        int64_t resized, start, size;
        bool mirrored;
    } rows, columns;
    bool channel_last;
} hd_framing;

/* The centred window. */
hd_status hd_picture_frame(const hd_picture *picture, const hd_image_options *options, hd_framing *framing,
                           hd_error **err);
/* Fills channels x rows.size x columns.size values. */
hd_status hd_picture_prepare(const hd_picture *picture, const hd_framing *framing,
                             const hd_image_options *options, float *values, hd_error **err);

#endif
