/* What the commands share. Nothing here returns after a failure: it says why and ends the program. */
#ifndef HARDY_CLI_COMMON_H
#define HARDY_CLI_COMMON_H

#include <stdarg.h>
#include <stdio.h>

#include <hardy/hardy.h>

#include "options.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

extern const command run_command, train_command, test_command, bench_command, info_command, convert_command;
extern const command segment_command, detect_command;
extern const command sim_command, doctor_command;
extern const command train_solver_command, test_net_command, time_command, convert_imageset_command,
    compute_image_mean_command;

/* The program's arguments, its name first, up to a NULL. */
extern char *const *command_line;

/* Messages are lines on standard error, with users' text escaped. --quiet silences notes. */
void print_message(const char *prefix, const char *format, va_list arguments) PRINTF(2, 0);
void note(const char *format, ...) PRINTF(1, 2);
void warn(const char *format, ...) PRINTF(1, 2);
_Noreturn void fail(const char *format, ...) PRINTF(1, 2);
/* It runs no exit handlers, only `before_quitting`, which may be NULL. */
_Noreturn void quit(int status);
extern void (*before_quitting)(void);
/* A line on standard output, escaped too. */
void say(const char *format, ...) PRINTF(1, 2);

/* Pass ERR as the last argument of the call inside these. */
extern hd_error *last_error;
#define ERR (&last_error)
void check(hd_status status);
/* For work that the command can do without. It warns, after `consequence`, unless that is NULL. */
bool attempt(hd_status status, const char *consequence);

/* The result of an allocation, which must have succeeded. */
void *need(void *block) __attribute__((returns_nonnull));
/* Formatted text that lasts as long as the program. */
char *lasting_text(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* The one context, made as the common options ask. */
hd_context *context(void);
/* For a command that computes next to nothing, and so should not wait for a GPU to start. */
void prefer_cpu(void);
/* Frees it, and the lasting texts. */
void clean_up(void);
/* Seconds on a clock that never goes back. Safe in a signal handler. */
double now(void);

/* One progress bar at a time. It begins anew when the label changes, and messages step round it. */
void show_progress(const char *label, int64_t done, int64_t total, const char *remark);
void show_progress_in(const char *unit, const char *label, int64_t done, int64_t total, const char *remark);
void end_progress(void);

#endif
