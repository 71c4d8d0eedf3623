#include "formats/text/text.h"

#include <string.h>

#include "base/error.h"

typedef enum encoding { UTF8, UTF16_LITTLE, UTF16_BIG, WINDOWS_1252 } encoding;

static bool begins_with(const hd_buffer *bytes, const char *mark) {
    return bytes->size >= strlen(mark) && memcmp(bytes->data, mark, strlen(mark)) == 0;
}

static bool is_utf8(const hd_buffer *bytes) {
    for (size_t at = 0, length; at < bytes->size; at += length) {
        length = (unsigned char)bytes->data[at] < 0x80 ? 1 : hd_utf8_sequence(bytes->data + at);
        if (length == 0)
            return false;
    }
    return true;
}

static encoding detect_encoding(const hd_buffer *bytes) {
    if (begins_with(bytes, "\xff\xfe"))
        return UTF16_LITTLE;
    if (begins_with(bytes, "\xfe\xff"))
        return UTF16_BIG;
    /* Without a mark, UTF-16 shows in the zero high bytes of digits, separators and Latin letters. */
    size_t zeros[2] = {0}, units = (size_t)hd_min((int64_t)bytes->size / 2, 2048);
    for (size_t i = 0; i < 2 * units; i++)
        zeros[i % 2] += bytes->data[i] == 0;
    if (zeros[1] > units / 2 && zeros[0] <= units / 16)
        return UTF16_LITTLE;
    if (zeros[0] > units / 2 && zeros[1] <= units / 16)
        return UTF16_BIG;
    return is_utf8(bytes) ? UTF8 : WINDOWS_1252;
}

void hd_append_code_point(hd_buffer *text, uint32_t code) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char bytes[4];
    size_t last = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = last; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (unsigned char)(leads[last] | code);
    hd_buffer_append(text, bytes, last + 1);
}

static void convert_windows_1252(const hd_buffer *bytes, hd_buffer *text) {
    /* It differs from Latin-1 only here. */
    static const uint16_t from_0x80[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                           0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                           0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                           0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    for (size_t i = 0; i < bytes->size; i++) {
        unsigned char byte = (unsigned char)bytes->data[i];
        hd_append_code_point(text, byte >= 0x80 && byte < 0xa0 ? from_0x80[byte - 0x80] : byte);
    }
}

static bool convert_utf16(const hd_buffer *bytes, bool big, hd_buffer *text) {
    const unsigned char *data = (const unsigned char *)bytes->data;
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < bytes->size; i += 2) {
        uint32_t unit = (uint32_t)data[i + !big] << 8 | data[i + big];
        if ((unit >> 10 == 0x37) != (high != 0))
            return false;
        if (unit >> 10 == 0x36) {
            high = unit;
            continue;
        }
        hd_append_code_point(text, high ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : unit);
        high = 0;
    }
    return high == 0 && bytes->size % 2 == 0;
}

static hd_status convert_to_utf8(hd_buffer *bytes, hd_error **err) {
    encoding from = detect_encoding(bytes);
    if (from == UTF8)
        return HD_OK;
    if (from == WINDOWS_1252 && begins_with(bytes, "\xef\xbb\xbf"))
        return hd_fail(err, HD_E_FORMAT, "its UTF-8 text is damaged; save it again as UTF-8");
    hd_buffer text = {0};
    bool whole = true;
    if (from == WINDOWS_1252)
        convert_windows_1252(bytes, &text);
    else
        whole = convert_utf16(bytes, from == UTF16_BIG, &text);
    hd_buffer_free(bytes);
    *bytes = text;
    if (!whole)
        return hd_fail(err, HD_E_FORMAT, "its UTF-16 text is truncated or damaged; save it again as UTF-8");
    return HD_OK;
}

static hd_status tidy(hd_buffer *text, hd_error **err) {
    if (!hd_buffer_reserve(text, 0))
        return hd_fail_memory(err);
    char *data = text->data;
    if (memchr(data, 0, text->size))
        return hd_fail(err, HD_E_FORMAT, "this is binary data, not text; check that it is the right file");
    size_t from = 0, to = 0, end = text->size;
    while (strncmp(data + from, "\xef\xbb\xbf", 3) == 0)
        from += 3;
    if (end > from && data[end - 1] == '\x1a') /* DOS's end of file */
        end--;
    for (; from < end; from++) {
        if (data[from] != '\r')
            data[to++] = data[from];
        else if (data[from + 1] != '\n')
            data[to++] = '\n';
    }
    data[to] = '\0';
    text->size = to;
    return HD_OK;
}

hd_status hd_decode_text(hd_buffer *bytes, hd_error **err) {
    hd_status status = convert_to_utf8(bytes, err);
    if (status == HD_OK)
        status = tidy(bytes, err);
    if (status != HD_OK)
        hd_buffer_free(bytes);
    return status;
}

char *hd_unquote(char *cell) {
    size_t length = strlen(cell), to = 0;
    if (length < 3 || cell[0] != '"' || cell[length - 1] != '"')
        return cell;
    for (size_t from = 1; from + 1 < length; from++)
        if (cell[from] == '"' && (++from + 1 == length || cell[from] != '"'))
            return cell; /* several cells, or no spreadsheet's */
    for (size_t from = 1; from + 1 < length; from += cell[from] == '"' ? 2 : 1)
        cell[to++] = cell[from];
    cell[to] = '\0';
    return cell;
}

hd_status hd_read_text(const char *path, hd_buffer *text, hd_error **err) {
    HD_TRY(hd_read_unzipped(path, text, err));
    hd_status status = hd_decode_text(text, err);
    return hd_error_within(err, status, "%s", path);
}
