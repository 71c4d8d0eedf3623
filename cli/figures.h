/* Shapes and numbers, written for people. */
#ifndef HARDY_CLI_FIGURES_H
#define HARDY_CLI_FIGURES_H

#include <stddef.h>
#include <stdint.h>

/* As in "1x3x224x224", "1,234,567", "4.1 G" (before a unit) and "12.3 MiB". */
typedef struct short_text {
    char text[384];
} short_text;
short_text dims_text(size_t rank, const int64_t *dims, const char *const *symbols);
short_text count_text(int64_t count);
short_text metric_text(double value);
short_text bytes_text(double bytes);

#endif
