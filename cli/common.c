#include "common.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ranks.h"

char *const *command_line;
hd_error *last_error;
void (*before_quitting)(void);

static hd_context *the_context;
static hd_progress *bar;
static char bar_label[64];
static char **lasting;
static size_t lasting_count;

void quit(int status) {
    fflush(NULL);
    if (before_quitting)
        before_quitting();
    _Exit(status); /* other threads may be at work, so no exit handlers */
}

void *need(void *block) {
    if (block)
        return block;
    fputs("hardy: out of memory\n", stderr);
    quit(EXIT_FAULT);
}

static char *PRINTF(1, 0) format_text(const char *format, va_list arguments) {
    char *text;
    return need(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *lasting_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    lasting = need(realloc(lasting, (lasting_count + 1) * sizeof *lasting));
    return lasting[lasting_count++] = text;
}

static void PRINTF(3, 0) print_line(FILE *stream, const char *prefix, const char *format, va_list arguments) {
    char *text = format_text(format, arguments);
    hd_progress_clear(bar);
    fputs(prefix, stream);
    hd_print_escaped(stream, text);
    fputc('\n', stream);
    free(text);
}

void print_message(const char *prefix, const char *format, va_list arguments) {
    print_line(stderr, prefix, format, arguments);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, "", format, arguments);
    va_end(arguments);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!common.quiet.given)
        print_message("", format, arguments);
    va_end(arguments);
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (is_first_rank())
        print_message("hardy: warning: ", format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(begin_failure(EXIT_FAULT), format, arguments);
    va_end(arguments);
    quit(EXIT_FAULT);
}

void check(hd_status status) {
    if (status == HD_OK)
        return;
    hd_progress_clear(bar);
    fprintf(stderr, "%s%s\n", begin_failure(EXIT_FAULT), hd_error_message(last_error));
    quit(EXIT_FAULT);
}

bool attempt(hd_status status, const char *consequence) {
    if (status == HD_OK)
        return true;
    if (consequence)
        warn("%s: %s", consequence, hd_error_message(last_error));
    hd_error_release(last_error);
    last_error = NULL;
    return false;
}

static void on_warning(void *user, const char *message) {
    (void)user;
    hd_progress_clear(bar);
    if (is_first_rank())
        fprintf(stderr, "hardy: warning: %s\n", message);
}

hd_context *context(void) {
    hd_context_options options = {.struct_size = sizeof options,
                                  .threads = common.threads.given ? (uint32_t)common.threads.integer
                                                                  : describe_ranks().threads,
                                  .device = common.device.text,
                                  .on_warning = on_warning,
                                  .direct_convolution = common.direct_convolution.given};
    if (!the_context) {
        check(hd_context_create(&options, &the_context, ERR));
        share_context(the_context);
    }
    return the_context;
}

void prefer_cpu(void) {
    if (!common.device.given)
        common.device.text = "cpu";
}

void clean_up(void) {
    end_progress();
    hd_context_release(the_context);
    while (lasting_count > 0)
        free(lasting[--lasting_count]);
    free(lasting);
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void show_progress(const char *label, int64_t done, int64_t total, const char *remark) {
    show_progress_in("samples", label, done, total, remark);
}

void show_progress_in(const char *unit, const char *label, int64_t done, int64_t total, const char *remark) {
    if (common.quiet.given)
        return;
    if (!bar || strcmp(label, bar_label) != 0) {
        end_progress();
        snprintf(bar_label, sizeof bar_label, "%s", label);
        hd_progress_options options = {sizeof options, bar_label, unit, total, done};
        check(hd_progress_create(stderr, &options, &bar, ERR));
    }
    hd_progress_update(bar, done, remark);
}

void end_progress(void) {
    hd_progress_release(bar);
    bar = NULL;
}

json_t *text_json(const char *text) {
    json_t *value = json_string(text);
    if (value)
        return value;
    char *escaped;
    size_t size;
    FILE *stream = need(open_memstream(&escaped, &size));
    hd_print_escaped(stream, text);
    fclose(stream);
    value = json_string(escaped);
    free(escaped);
    return value;
}

json_t *real_json(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *dims_json(size_t rank, const int64_t *dims) {
    json_t *list = json_array();
    for (size_t i = 0; i < rank; i++)
        push(list, dims[i] < 0 ? json_null() : json_integer(dims[i]));
    return list;
}

void put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        fail("out of memory");
}

void push(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) != 0)
        fail("out of memory");
}

void put_device(json_t *object, const hd_session *session, const hd_trainer *trainer) {
    json_t *fallbacks = json_array();
    const char *name;
    for (size_t i = 0;
         (name = session ? hd_session_cpu_fallback(session, i) : hd_trainer_cpu_fallback(trainer, i)); i++)
        push(fallbacks, text_json(name));
    put(object, "device", text_json(hd_context_device(context())));
    put(object, "cpu_fallbacks", fallbacks);
}

void print_json(json_t *object) {
    if (common.json.given) {
        char *text = need(json_dumps(object, JSON_ENSURE_ASCII));
        puts(text);
        free(text);
    }
    json_decref(object);
}

short_text dims_text(size_t rank, const int64_t *dims, const char *const *symbols) {
    short_text out = {"scalar"};
    size_t at = 0;
    for (size_t i = 0; i < rank && at < sizeof out.text; i++) {
        char size[24] = "?";
        if (dims[i] >= 0)
            snprintf(size, sizeof size, "%" PRId64, dims[i]);
        const char *shown = dims[i] < 0 && symbols && symbols[i] ? symbols[i] : size;
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%s",
                               i == 0    ? ""
                               : symbols ? " x "
                                         : "x",
                               shown);
    }
    return out;
}

short_text count_text(int64_t count) {
    short_text out = {""};
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count), at = 0;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

static short_text scaled_text(double value, double base, const char *const units[5]) {
    short_text out;
    size_t unit = 0;
    for (; value >= 999.5 && unit < 4; unit++)
        value /= base;
    snprintf(out.text, sizeof out.text, "%.3g %s", value, units[unit]);
    return out;
}

short_text metric_text(double value) {
    return scaled_text(value, 1000, (const char *[]){"", "k", "M", "G", "T"});
}

short_text bytes_text(double bytes) {
    return scaled_text(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB"});
}
