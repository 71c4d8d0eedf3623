/* The header and the compressors. */
#include <string.h>

#if HD_HAVE_LZ4
#include <lz4.h>
#endif
#if HD_HAVE_LZMA
#include <lzma.h>
#endif

#include "base/error.h"
#include "base/limit.h"
#include "formats/nippy/forms.h"

/* The header's last byte. The other values up to LAST_FORM are encrypted, or have a custom compressor. */
enum { PLAIN = 0, SNAPPY = 1, LZ4 = 8, LZMA2 = 11, LAST_FORM = 19 };
enum { LENGTH_SIZE = 4, LARGEST_PLAIN = 8192, LARGEST_RATIO = 255, LZMA_DICTIONARY = 256 << 20 };

/* The bytes of a compressed stream that are still to be read. */
typedef struct stream {
    const uint8_t *at;
    size_t left;
} stream;

bool hd_is_nippy(const hd_buffer *contents) {
    return contents->size >= HD_NIPPY_HEADER_SIZE && memcmp(contents->data, "NPY", 3) == 0 &&
           (uint8_t)contents->data[3] <= LAST_FORM;
}

/* A little-endian number. */
static bool next(stream *in, size_t size, size_t *value) {
    if (size > in->left)
        return false;
    *value = 0;
    for (size_t i = 0; i < size; i++)
        *value |= (size_t)in->at[i] << (8 * i);
    in->at += size;
    in->left -= size;
    return true;
}

static bool read_length(stream *in, int form, size_t *length) {
    *length = 0;
    for (size_t i = 0, byte; i < 5 && next(in, 1, &byte); i++) {
        *length = form == SNAPPY ? *length | (byte & 0x7f) << (7 * i) : *length << 8 | byte;
        if (form == SNAPPY ? byte < 0x80 : i + 1 == LENGTH_SIZE)
            return *length <= INT32_MAX;
    }
    return false;
}

/* Snappy's library would bring in the C++ runtime for these few lines. */
static bool expand_snappy(stream in, char *to, size_t size) {
    size_t done = 0;
    for (size_t tag, back; next(&in, 1, &tag);) {
        size_t kind = tag & 3, length = tag >> 2;
        if (kind == 0) {
            if ((length >= 60 && !next(&in, length - 59, &length)) || length >= in.left ||
                length >= size - done)
                return false;
            memcpy(to + done, in.at, ++length);
            in = (stream){in.at + length, in.left - length};
            done += length;
            continue;
        }
        if (!next(&in, kind == 3 ? 4 : kind, &back))
            return false;
        back |= kind == 1 ? (tag >> 5) << 8 : 0;
        length = kind == 1 ? (length & 7) + 4 : length + 1;
        if (back == 0 || back > done || length > size - done)
            return false;
        for (; length > 0; length--, done++)
            to[done] = to[done - back];
    }
    return done == size;
}

static bool expand(int form, stream in, char *to, size_t size) {
#if HD_HAVE_LZ4
    if (form == LZ4)
        return in.left <= INT32_MAX &&
               LZ4_decompress_safe((const char *)in.at, to, (int)in.left, (int)size) == (int)size;
#endif
#if HD_HAVE_LZMA
    size_t read = 0, written = 0;
    if (form == LZMA2)
        return lzma_stream_buffer_decode(&(uint64_t){LZMA_DICTIONARY}, 0, NULL, in.at, &read, in.left,
                                         (uint8_t *)to, &written, size) == LZMA_OK &&
               written == size;
#endif
    return form == SNAPPY && expand_snappy(in, to, size);
}

static hd_status check_form(int form, hd_error **err) {
    if (form != SNAPPY && form != LZ4 && form != LZMA2)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "it is encrypted, or has a custom compressor; thaw it with Nippy, and freeze it again "
                       "with the default options");
    if ((form == LZ4 && !HD_HAVE_LZ4) || (form == LZMA2 && !HD_HAVE_LZMA))
        return hd_fail(err, HD_E_UNSUPPORTED, "this build cannot expand it; install %s and build Hardy again",
                       form == LZ4 ? "liblz4-dev" : "liblzma-dev");
    return HD_OK;
}

/* Room for a file of this form, with `size` bytes after the header. */
static bool begin_file(hd_buffer *file, char form, size_t size) {
    hd_buffer_reserve(file, HD_NIPPY_HEADER_SIZE + size);
    hd_buffer_append(file, (char[]){'N', 'P', 'Y', form}, HD_NIPPY_HEADER_SIZE);
    return !file->failed;
}

static void replace(hd_buffer *contents, hd_buffer *file, size_t size) {
    file->size += size;
    file->data[file->size] = '\0';
    hd_buffer_free(contents);
    *contents = *file;
}

hd_status hd_nippy_expand(hd_buffer *contents, hd_error **err) {
    if (!hd_is_nippy(contents))
        return hd_fail(err, HD_E_FORMAT, "this is not a Nippy file, which begins with NPY");
    int form = (uint8_t)contents->data[3];
    if (form == PLAIN)
        return HD_OK;
    HD_TRY(check_form(form, err));
    stream in = {(const uint8_t *)contents->data + HD_NIPPY_HEADER_SIZE, contents->size - HD_NIPPY_HEADER_SIZE};
    size_t size;
    if (!read_length(&in, form, &size) || (form != LZMA2 && size > LARGEST_RATIO * in.left))
        return hd_fail(err, HD_E_FORMAT,
                       "it claims to hold more than its %zu bytes can; it is damaged or was cut short, so copy "
                       "or save it again",
                       contents->size);
    HD_TRY(hd_limit_check_unpacked(size, in.left, err));
    hd_buffer plain = {0};
    if (!begin_file(&plain, PLAIN, size))
        return hd_fail_memory(err);
    if (!expand(form, in, plain.data + plain.size, size)) {
        hd_buffer_free(&plain);
        return hd_fail(err, HD_E_FORMAT,
                       "its compressed data is damaged or was cut short; copy or save it again");
    }
    replace(contents, &plain, size);
    return HD_OK;
}

hd_status hd_nippy_compress(hd_buffer *contents, hd_error **err) {
    size_t size = contents->size - HD_NIPPY_HEADER_SIZE;
    if (size > INT32_MAX - HD_NIPPY_HEADER_SIZE)
        return hd_fail(err, HD_E_UNSUPPORTED, "a Nippy file holds at most 2 GiB; save it as .onnx or .npz");
#if HD_HAVE_LZ4
    if (size <= LARGEST_PLAIN || size > LZ4_MAX_INPUT_SIZE)
        return HD_OK;
    int room = LZ4_compressBound((int)size);
    hd_buffer packed = {0};
    if (!begin_file(&packed, LZ4, LENGTH_SIZE + (size_t)room))
        return hd_fail_memory(err);
    char *to = packed.data + packed.size;
    hd_nippy_store(to, LENGTH_SIZE, size);
    int used = LZ4_compress_default(contents->data + HD_NIPPY_HEADER_SIZE, to + LENGTH_SIZE, (int)size, room);
    replace(contents, &packed, LENGTH_SIZE + (size_t)used);
#endif
    return HD_OK;
}

hd_status hd_nippy_give_bytes(hd_buffer *contents, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_wrap(HD_UINT8, &(int64_t){(int64_t)contents->size}, 1, contents->data, hd_free,
                          contents->data, out, err));
    *contents = (hd_buffer){0};
    return HD_OK;
}
