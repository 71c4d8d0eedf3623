#include "common.h"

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
