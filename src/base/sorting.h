/* The usual orders, for qsort. */
#ifndef HD_BASE_SORTING_H
#define HD_BASE_SORTING_H

#include "base/common.h"

/* Of numbers that are not NaN. */
int hd_compare_doubles(const void *a, const void *b);
/* Of items that begin with an int64_t. */
int hd_compare_int64s(const void *a, const void *b);
/* By their bytes. */
void hd_sort_names(const char **names, size_t count);

#endif
