/* The doubles take their faults from $HARDY_DOUBLE, a list such as "driver=10020 memory=1000000". */
#ifndef HD_TESTS_SETTINGS_H
#define HD_TESTS_SETTINGS_H

#include <stdlib.h>
#include <string.h>

/* A name alone counts as 1. */
static inline long setting(const char *name, long otherwise) {
    size_t length = strlen(name);
    for (const char *at = getenv("HARDY_DOUBLE"); at && *at; at += strcspn(at, " "), at += strspn(at, " "))
        if (strncmp(at, name, length) == 0 && strchr("= ", at[length]))
            return at[length] == '=' ? strtol(at + length + 1, NULL, 10) : 1;
    return otherwise;
}

#endif
