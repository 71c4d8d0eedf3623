#include "base/error.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

struct hd_error {
    char *message;
};

/* Reporting that memory ran out must not need any. */
static hd_error out_of_memory = {"out of memory; try a smaller batch or input"};

void hd_error_set_memory(hd_error **err) {
    if (err)
        *err = &out_of_memory;
}

static char *format_printable(const char *format, va_list arguments) HD_PRINTF(1, 0);
static char *format_printable(const char *format, va_list arguments) {
    hd_buffer raw = {0}, printable = {0};
    hd_buffer_vprintf(&raw, format, arguments);
    hd_buffer_append_printable(&printable, hd_buffer_text(&raw), true);
    printable.failed |= raw.failed;
    hd_buffer_free(&raw);
    return hd_buffer_take(&printable);
}

void hd_error_set_v(hd_error **err, const char *format, va_list arguments) {
    if (!err)
        return;
    hd_error *error = hd_alloc(sizeof *error);
    if (error)
        error->message = format_printable(format, arguments);
    if (error && error->message) {
        *err = error;
        return;
    }
    hd_free(error);
    hd_error_set_memory(err);
}

void hd_error_set(hd_error **err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    hd_error_set_v(err, format, arguments);
    va_end(arguments);
}

void hd_error_prefix(hd_error **err, const char *format, ...) {
    if (!err || !*err)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *place = format_printable(format, arguments);
    va_end(arguments);
    if (!place)
        return;
    hd_error *inner = *err;
    hd_error_set(err, "%s: %s", place, inner->message);
    hd_error_release(inner);
    hd_free(place);
}

const char *hd_error_message(const hd_error *error) {
    return error ? error->message : "";
}

void hd_error_release(hd_error *error) {
    if (!error || error == &out_of_memory)
        return;
    hd_free(error->message);
    hd_free(error);
}

const char *hd_version(void) {
    return HD_VERSION_TEXT;
}

void hd_error_clear(hd_error **err) {
    if (!err)
        return;
    hd_error_release(*err);
    *err = NULL;
}
