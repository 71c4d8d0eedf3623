/* A log of any length, seen through a window of fixed size. The text in it is cleaned: unzipped, in UTF-8, with
 * plain quotes and line feeds, and without colour codes. */
#ifndef HD_DOCTOR_LOG_WINDOW_H
#define HD_DOCTOR_LOG_WINDOW_H

#include <zlib.h>

#include "base/common.h"

/* The least text that is kept on either side of what is scanned, where the log has that much. */
enum { HD_BEHIND = 4096, HD_AHEAD = 1024, HD_CHUNK = 1 << 17 };

typedef struct hd_log_window {
    char *text;         /* with a NUL after it */
    char *scan, *limit; /* the part that is new */
    char *end;
    int64_t offset; /* of `text` in the whole cleaned log */
    uint64_t lines; /* that ended before `text` */
    bool is_last;

    gzFile file;
    enum { HD_UNDECIDED, HD_BYTES, HD_UTF16_LITTLE, HD_UTF16_BIG } encoding;
    unsigned char *input, *decoded;
    size_t waiting; /* decoded bytes that may be the start of an escape sequence */
} hd_log_window;

/* Close it whether or not this succeeds. Errors name no file. */
hd_status hd_log_window_open(hd_log_window *window, int fd, hd_error **err);
/* Moves on, so that `scan` is the last `limit`. Call it until `is_last`. */
hd_status hd_log_window_advance(hd_log_window *window, hd_error **err);
void hd_log_window_close(hd_log_window *window);

static inline int64_t hd_log_window_offset(const hd_log_window *window, const char *at) {
    return window->offset + (at - window->text);
}

/* The place of an offset, or the window's start if it has left the window. */
static inline const char *hd_log_window_at(const hd_log_window *window, int64_t offset) {
    return window->text + hd_max(offset - window->offset, 0);
}

uint64_t hd_log_window_line(const hd_log_window *window, const char *at);
/* The line or lines from `start` to `end`, as one line that is cut to fit. */
void hd_log_window_quote(const hd_log_window *window, const char *start, const char *end, char *out,
                         size_t size);

#endif
