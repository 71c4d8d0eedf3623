#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/limit.h"
#include "base/memory.h"
#include "formats/text/deflate_length.h"
#include "formats/text/text.h"

enum { CHUNK = 1 << 16, LARGEST_RATIO = 1032 }; /* of deflate itself */
/* Data that grows faster than this is measured before more of it is kept. */
enum { SUSPECT_RATIO = 100, LEAST_SUSPECT = 4 << 20 };
/* Added to zlib's window size. */
enum { GZIP_WRAPPER = 16, EITHER_WRAPPER = 32 };

static bool is_gzip(const void *bytes, size_t count) {
    return count >= 3 && memcmp(bytes, "\x1f\x8b\x08", 3) == 0;
}

static void *allocate(void *user, unsigned count, unsigned size) {
    (void)user;
    return hd_alloc_array(count, size);
}

static void release(void *user, void *block) {
    (void)user;
    hd_free(block);
}

static bool only_padding(const Bytef *bytes, const Bytef *end) {
    while (bytes < end && *bytes == 0)
        bytes++;
    return bytes == end;
}

/* Gives up to CHUNK more bytes. A file may be several streams, so only the last gives Z_STREAM_END. */
static int inflate_chunk(z_stream *stream, const hd_buffer *packed, void *to, size_t *size) {
    const Bytef *end = (const Bytef *)packed->data + packed->size;
    stream->avail_in = (uInt)hd_min(end - stream->next_in, INT_MAX);
    stream->next_out = to;
    stream->avail_out = CHUNK;
    int code = inflate(stream, Z_NO_FLUSH);
    *size += CHUNK - stream->avail_out;
    return code == Z_STREAM_END && !only_padding(stream->next_in, end) ? inflateReset(stream) : code;
}

static hd_status check_size(uint64_t size, const hd_buffer *packed, hd_error **err) {
    HD_TRY(hd_limit_check_unpacked(size, packed->size, err));
    return hd_limit_check(HD_LIMIT_MEMORY, size, "it is too large to unpack", err);
}

/* Measures all the streams, whatever size they claim. Damage is left for the real pass to report. */
static hd_status check_the_whole(const hd_buffer *packed, hd_error **err) {
    enum { AT_A_BLOCK = 128 };
    if (check_size(packed->size * LARGEST_RATIO, packed, NULL) == HD_OK)
        return HD_OK;
    const Bytef *at = (const Bytef *)packed->data, *end = at + packed->size;
    z_stream header = {.zalloc = allocate, .zfree = release, .next_out = &(Bytef){0}};
    if (inflateInit2(&header, EITHER_WRAPPER + MAX_WBITS) != Z_OK)
        return hd_fail_memory(err);
    uint64_t size = 0, most = hd_limit_value(HD_LIMIT_UNPACKED) + SUSPECT_RATIO * packed->size;
    while (at && inflateReset(&header) == Z_OK) {
        int trailer = is_gzip(at, (size_t)(end - at)) ? 8 : 4;
        header.next_in = (Bytef *)at, header.avail_in = (uInt)hd_min(end - at, INT_MAX);
        bool has_begun = inflate(&header, Z_BLOCK) == Z_OK && (header.data_type & AT_A_BLOCK);
        at = has_begun ? hd_deflate_length(header.next_in, end, most, &size) : NULL;
        at = at && end - at > trailer ? at + trailer : NULL;
    }
    inflateEnd(&header);
    return check_size(size, packed, err);
}

static hd_status inflate_streams(z_stream *stream, const hd_buffer *packed, hd_buffer *plain, hd_error **err) {
    stream->next_in = (Bytef *)packed->data;
    int code = Z_OK;
    for (bool has_looked = false; code == Z_OK;) {
        size_t used = (size_t)(stream->next_in - (const Bytef *)packed->data);
        if (!has_looked && plain->size > LEAST_SUSPECT + SUSPECT_RATIO * used) {
            HD_TRY(check_the_whole(packed, err));
            has_looked = true;
        }
        if (!hd_buffer_reserve(plain, CHUNK))
            return hd_fail_memory(err);
        code = inflate_chunk(stream, packed, plain->data + plain->size, &plain->size);
        plain->data[plain->size] = '\0';
        HD_TRY(check_size(plain->size, packed, err));
    }
    if (code == Z_STREAM_END)
        return HD_OK;
    if (code == Z_MEM_ERROR)
        return hd_fail_memory(err);
    if (code == Z_BUF_ERROR)
        return hd_fail(err, HD_E_FORMAT, "the gzip data is truncated; copy the file again");
    return hd_fail(err, HD_E_FORMAT, "the gzip data is damaged (%s); copy the file again",
                   stream->msg ? stream->msg : "bad stream");
}

hd_status hd_inflate(hd_buffer *bytes, hd_error **err) {
    z_stream stream = {.zalloc = allocate, .zfree = release};
    hd_buffer plain = {0};
    hd_status status = inflateInit2(&stream, EITHER_WRAPPER + MAX_WBITS) == Z_OK
                           ? inflate_streams(&stream, bytes, &plain, err)
                           : hd_fail_memory(err);
    inflateEnd(&stream);
    hd_buffer_free(bytes);
    if (status == HD_OK)
        *bytes = plain;
    else
        hd_buffer_free(&plain);
    return status;
}

/* Leaves alone what is not gzipped. */
static hd_status gunzip(hd_buffer *bytes, hd_error **err) {
    return is_gzip(bytes->data, bytes->size) ? hd_inflate(bytes, err) : HD_OK;
}

hd_status hd_deflate(hd_buffer *bytes, bool gzip, hd_error **err) {
    enum { USUAL_MEMORY_LEVEL = 8 };
    z_stream stream = {.zalloc = allocate, .zfree = release, .next_in = (Bytef *)bytes->data};
    const Bytef *end = stream.next_in + bytes->size;
    hd_buffer packed = {0};
    int code = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, (gzip ? GZIP_WRAPPER : 0) + MAX_WBITS,
                            USUAL_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (code == Z_OK && hd_buffer_reserve(&packed, CHUNK)) {
        stream.avail_in = (uInt)hd_min(end - stream.next_in, INT_MAX);
        stream.next_out = (Bytef *)packed.data + packed.size;
        stream.avail_out = CHUNK;
        code = deflate(&stream, stream.next_in + stream.avail_in == end ? Z_FINISH : Z_NO_FLUSH);
        packed.size += CHUNK - stream.avail_out;
        packed.data[packed.size] = '\0';
    }
    deflateEnd(&stream);
    hd_buffer_free(bytes);
    *bytes = packed;
    if (code == Z_STREAM_END)
        return HD_OK;
    hd_buffer_free(bytes);
    return hd_fail_memory(err);
}

hd_status hd_read_unzipped(const char *path, hd_buffer *bytes, hd_error **err) {
    HD_TRY(hd_file_read(path, bytes, err));
    hd_status status = gunzip(bytes, err);
    return hd_error_within(err, status, "%s", path);
}
