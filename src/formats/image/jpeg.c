#include "base/error.h"
#include "formats/image/image.h"

#if HD_HAVE_JPEG

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "formats/byte_order.h"

enum { MOST_SCANS = 500, EXIF_MARKER = JPEG_APP0 + 1, ORIENTATION_TAG = 0x112 };

typedef struct jpeg_job {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    char problem[JMSG_LENGTH_MAX];
} jpeg_job;

static void on_error(j_common_ptr decoder) {
    jpeg_job *job = decoder->client_data;
    job->errors.format_message(decoder, job->problem);
    longjmp(job->escape, 1);
}

/* libjpeg only warns when it makes up pixels, as it does for a truncated file. */
static void on_message(j_common_ptr decoder, int level) {
    int code = decoder->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        on_error(decoder);
}

/* Each scan costs a pass over the picture, and only a few bytes of the file. */
static void on_progress(j_common_ptr decoder) {
    jpeg_job *job = decoder->client_data;
    if (job->decoder.input_scan_number <= MOST_SCANS)
        return;
    snprintf(job->problem, sizeof job->problem, "it has over %d scans", MOST_SCANS);
    longjmp(job->escape, 1);
}

/* 1 to 8 from an EXIF block, which is a TIFF directory; 0 if it has none. */
static uint32_t exif_orientation(const uint8_t *block, size_t size) {
    enum { PREFIX = 6, TIFF_HEADER = 8, ENTRY = 12 };
    if (size < PREFIX + TIFF_HEADER || memcmp(block, "Exif\0", PREFIX) != 0)
        return 0;
    bool big = block[PREFIX] == 'M';
    uint64_t at = PREFIX + (uint64_t)hd_load_unsigned(block + PREFIX + 4, 4, big);
    uint32_t entries = at + 2 <= size ? hd_load_unsigned(block + at, 2, big) : 0;
    for (at += 2; entries > 0 && at + ENTRY <= size; entries--, at += ENTRY)
        if (hd_load_unsigned(block + at, 2, big) == ORIENTATION_TAG)
            return hd_load_unsigned(block + at + 8, 2, big);
    return 0;
}

static bool lies_on_its_side(uint32_t orientation) {
    return orientation >= 5 && orientation <= 8;
}

static void turn_upright(hd_picture *picture, uint32_t orientation) {
    if (lies_on_its_side(orientation)) {
        hd_picture stored = *picture;
        picture->height = stored.width;
        picture->width = stored.height;
        picture->row_stride = stored.column_stride;
        picture->column_stride = stored.row_stride;
    }
    if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
        picture->origin += (picture->width - 1) * picture->column_stride;
        picture->column_stride = -picture->column_stride;
    }
    if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
        picture->origin += (picture->height - 1) * picture->row_stride;
        picture->row_stride = -picture->row_stride;
    }
}

/* In place. Files hold the inks inverted, as Photoshop wrote them. */
static void cmyk_to_rgb(hd_picture *picture) {
    uint8_t *pixel = picture->memory;
    for (int64_t i = 0; i < picture->height * picture->width; i++, pixel += 4)
        for (int channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
    picture->channels = 3;
}

/* Gives the orientation. */
static uint32_t read_header(j_decompress_ptr decoder) {
    jpeg_save_markers(decoder, EXIF_MARKER, 0xffff);
    jpeg_read_header(decoder, TRUE);
    uint32_t orientation = 0;
    for (jpeg_saved_marker_ptr marker = decoder->marker_list; marker && !orientation; marker = marker->next)
        orientation = exif_orientation(marker->data, marker->data_length);
    return orientation;
}

static hd_status read_picture(j_decompress_ptr decoder, hd_picture *picture, hd_error **err) {
    uint32_t orientation = read_header(decoder);
    int channels = decoder->num_components;
    if (channels != 1 && channels != 3 && channels != 4)
        return hd_fail(err, HD_E_UNSUPPORTED, "the JPEG has %d channels; save it as grey or RGB", channels);
    HD_TRY(hd_picture_allocate(picture, decoder->image_height, decoder->image_width, channels, err));
    jpeg_start_decompress(decoder);
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = picture->memory + decoder->output_scanline * picture->row_stride;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    jpeg_finish_decompress(decoder);
    if (channels == 4)
        cmyk_to_rgb(picture);
    turn_upright(picture, orientation);
    return HD_OK;
}

static hd_status read_guarded(jpeg_job *job, const hd_buffer *bytes, hd_picture *picture, hd_error **err) {
    if (setjmp(job->escape)) {
        if (job->errors.msg_code == JERR_OUT_OF_MEMORY)
            return hd_fail_memory(err);
        return hd_fail(err, HD_E_FORMAT, "the JPEG is damaged (%s); replace or remove it",
                       job->errors.msg_code == JWRN_JPEG_EOF ? "it is truncated" : job->problem);
    }
    jpeg_create_decompress(&job->decoder);
    job->decoder.progress = &job->progress;
    jpeg_mem_src(&job->decoder, (const unsigned char *)bytes->data, bytes->size);
    return read_picture(&job->decoder, picture, err);
}

static void catch_errors(jpeg_job *job) {
    job->decoder.err = jpeg_std_error(&job->errors);
    job->decoder.client_data = job;
    job->errors.error_exit = on_error;
    job->errors.emit_message = on_message;
}

static bool measure_guarded(jpeg_job *job, FILE *stream, int64_t *height, int64_t *width) {
    if (setjmp(job->escape))
        return false;
    jpeg_create_decompress(&job->decoder);
    jpeg_stdio_src(&job->decoder, stream);
    bool is_turned = lies_on_its_side(read_header(&job->decoder));
    *height = is_turned ? job->decoder.image_width : job->decoder.image_height;
    *width = is_turned ? job->decoder.image_height : job->decoder.image_width;
    return true;
}

bool hd_jpeg_measure(FILE *stream, int64_t *height, int64_t *width) {
    jpeg_job job = {0};
    catch_errors(&job);
    bool is_known = measure_guarded(&job, stream, height, width);
    jpeg_destroy_decompress(&job.decoder);
    return is_known;
}

hd_status hd_jpeg_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err) {
    jpeg_job job = {.progress.progress_monitor = on_progress};
    catch_errors(&job);
    hd_status status = read_guarded(&job, bytes, picture, err);
    jpeg_destroy_decompress(&job.decoder);
    return status;
}

#else

bool hd_jpeg_measure(FILE *stream, int64_t *height, int64_t *width) {
    (void)stream;
    *height = *width = 0;
    return false;
}

hd_status hd_jpeg_decode(const hd_buffer *bytes, hd_picture *picture, hd_error **err) {
    (void)bytes, (void)picture;
    return hd_fail(err, HD_E_UNSUPPORTED, "this build lacks JPEG; install libjpeg-dev and build Hardy again");
}

#endif
