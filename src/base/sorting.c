#include "base/sorting.h"

#include <stdlib.h>
#include <string.h>

int hd_compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

int hd_compare_int64s(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void hd_sort_names(const char **names, size_t count) {
    if (count > 1)
        qsort(names, count, sizeof *names, compare_names);
}
