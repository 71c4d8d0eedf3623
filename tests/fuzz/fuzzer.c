/* The program for libFuzzer. $HARDY_FUZZ names its target. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "fuzz/mutations.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static const target *chosen = targets;

/* libFuzzer's own timeout is by the clock, which a busy machine would trip. */
enum { MOST_CPU_SECONDS = 5 };

static void on_hang(int number) {
    (void)number;
    abort();
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __ubsan_get_current_report_data(const char **kind, const char **message, const char **file, unsigned *line,
                                     unsigned *column, char **address);
HD_API void __ubsan_on_report(void);

/* Clang 14 reports NULL + 0, as in a loop over an empty list. GCC allows it, as does the next C standard. */
void __ubsan_on_report(void) {
    const char *kind, *message, *file;
    unsigned line, column;
    char *address;
    __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
    if (strcmp(kind, "nullptr-with-offset") != 0) {
        fprintf(stderr, "%s:%u:%u: error: %s\n", file, line, column, message);
        abort();
    }
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Without a target's name, it lists them. */
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *name = getenv("HARDY_FUZZ");
    while (chosen->name && (!name || strcmp(chosen->name, name) != 0))
        chosen++;
    if (!chosen->name) {
        for (const target *each = targets; each->name; each++)
            puts(each->name);
        exit(name ? 2 : 0);
    }
    prepare_targets();
    signal(SIGVTALRM, on_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = MOST_CPU_SECONDS}, NULL);
    run_target(chosen, bytes, size, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    size_t changed = seed % 3 == 0 ? 0 : mutate(chosen, bytes, size, room, seed);
    return changed ? changed : LLVMFuzzerMutate(bytes, size, room);
}
