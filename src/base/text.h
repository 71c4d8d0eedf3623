/* Growing buffers, and care for text that comes from users. */
#ifndef HD_BASE_TEXT_H
#define HD_BASE_TEXT_H

#include <stdarg.h>

#include "base/memory.h"

/* Bytes followed by a NUL. Zeroed is empty. After one failed allocation appends do nothing, so check `failed`
 * once, at the end. */
typedef struct hd_buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} hd_buffer;

/* Makes room for this many more bytes and the NUL. */
bool hd_buffer_reserve(hd_buffer *buffer, size_t more);
void hd_buffer_append(hd_buffer *buffer, const void *bytes, size_t count);
void hd_buffer_printf(hd_buffer *buffer, const char *format, ...) HD_PRINTF(2, 3);
void hd_buffer_vprintf(hd_buffer *buffer, const char *format, va_list arguments) HD_PRINTF(2, 0);
/* Writes control characters, and bytes that are not UTF-8, as \xNN. */
void hd_buffer_append_printable(hd_buffer *buffer, const char *text, bool keep_line_feeds);
/* Never NULL. */
const char *hd_buffer_text(const hd_buffer *buffer);
/* Empties the buffer and gives its bytes, for hd_free; NULL if it has failed. */
char *hd_buffer_take(hd_buffer *buffer);
void hd_buffer_free(hd_buffer *buffer);

/* Both give NULL if memory ran out. */
char *hd_arena_printf(hd_arena *arena, const char *format, ...) HD_PRINTF(2, 3);
char *hd_arena_vprintf(hd_arena *arena, const char *format, va_list arguments) HD_PRINTF(2, 0);

/* The length of the valid UTF-8 sequence at the start of a NUL-terminated text, or 0. */
size_t hd_utf8_sequence(const char *text);
/* Of an ASCII letter, whatever the locale. */
static inline int hd_lower_case(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}
/* Ignores letter case, for it is asked about the names of files. */
bool hd_ends_with(const char *text, const char *suffix);
/* These two heed it. */
bool hd_starts_with(const char *text, const char *prefix);
const char *hd_without_prefix(const char *text, const char *prefix);
/* Takes the blanks off both ends, in place. */
char *hd_trim(char *text);

#endif
