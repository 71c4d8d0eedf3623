/* "Did you mean", for commands, options and their values. */
#ifndef HARDY_CLI_SUGGESTION_H
#define HARDY_CLI_SUGGESTION_H

#include <stddef.h>

/* Keeps the name that is nearest to `typed`, among those near enough to be what was meant. */
typedef struct suggestion {
    const char *typed, *best;
    size_t distance;
} suggestion;
void consider(suggestion *search, const char *name);

#endif
