#include "base/text.h"

#include <string.h>

#include "base/numbers.h"

bool hd_buffer_reserve(hd_buffer *buffer, size_t more) {
    if (buffer->failed || more > PTRDIFF_MAX / 4) {
        buffer->failed = true;
        return false;
    }
    size_t needed = buffer->size + more + 1;
    if (needed <= buffer->capacity)
        return true;
    size_t grown = buffer->capacity * 2 + 64 > needed ? buffer->capacity * 2 + 64 : needed;
    char *data = hd_realloc(buffer->data, grown);
    buffer->failed = !data;
    if (!data)
        return false;
    data[buffer->size] = '\0';
    buffer->data = data;
    buffer->capacity = grown;
    return true;
}

void hd_buffer_append(hd_buffer *buffer, const void *bytes, size_t count) {
    if (!hd_buffer_reserve(buffer, count) || count == 0)
        return;
    memcpy(buffer->data + buffer->size, bytes, count);
    buffer->size += count;
    buffer->data[buffer->size] = '\0';
}

static HD_PRINTF(1, 0) int formatted_length(const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = hd_vformat(NULL, 0, format, copy);
    va_end(copy);
    return length;
}

void hd_buffer_vprintf(hd_buffer *buffer, const char *format, va_list arguments) {
    int length = formatted_length(format, arguments);
    if (length < 0)
        buffer->failed = true;
    else if (hd_buffer_reserve(buffer, (size_t)length))
        buffer->size += (size_t)hd_vformat(buffer->data + buffer->size, (size_t)length + 1, format, arguments);
}

void hd_buffer_printf(hd_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hd_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

char *hd_arena_vprintf(hd_arena *arena, const char *format, va_list arguments) {
    int length = formatted_length(format, arguments);
    char *text = length < 0 ? NULL : hd_arena_alloc(arena, (size_t)length + 1, 1);
    if (text)
        hd_vformat(text, (size_t)length + 1, format, arguments);
    return text;
}

char *hd_arena_printf(hd_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = hd_arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

size_t hd_utf8_sequence(const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf7)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void hd_buffer_append_printable(hd_buffer *buffer, const char *text, bool keep_line_feeds) {
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = hd_utf8_sequence(text);
        bool c0_control = (byte < 0x20 && !(byte == '\n' && keep_line_feeds)) || byte == 0x7f;
        bool c1_control = length == 2 && byte == 0xc2 && (unsigned char)text[1] < 0xa0;
        if (length == 0 || c0_control || c1_control) {
            hd_buffer_printf(buffer, "\\x%02x", byte);
            length = 1;
        } else {
            hd_buffer_append(buffer, text, length);
        }
        text += length;
    }
}

const char *hd_buffer_text(const hd_buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

char *hd_buffer_take(hd_buffer *buffer) {
    char *data = NULL;
    if (hd_buffer_reserve(buffer, 0)) {
        data = buffer->data;
        buffer->data = NULL;
    }
    hd_buffer_free(buffer);
    return data;
}

void hd_buffer_free(hd_buffer *buffer) {
    hd_free(buffer->data);
    *buffer = (hd_buffer){0};
}

bool hd_ends_with(const char *text, const char *suffix) {
    size_t text_length = strlen(text), length = strlen(suffix);
    if (length > text_length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (hd_lower_case(text[text_length - length + i]) != hd_lower_case(suffix[i]))
            return false;
    return true;
}

bool hd_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *hd_without_prefix(const char *text, const char *prefix) {
    return hd_starts_with(text, prefix) ? text + strlen(prefix) : text;
}

char *hd_trim(char *text) {
    static const char blanks[] = " \t\n\v\f\r";
    text += strspn(text, blanks);
    for (size_t length = strlen(text); length > 0 && strchr(blanks, text[length - 1]);)
        text[--length] = '\0';
    return text;
}
