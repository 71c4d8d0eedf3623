/* What indexing.cl and its host code share. Indices are dense, and int32 or int64. */
#ifndef HD_GPU_KERNELS_INDEXING_H
#define HD_GPU_KERNELS_INDEXING_H

#include "gpu/kernels/index.h"

/* An index is good if it is from `least` up to `end`, or is ignored. */
typedef struct hd_survey_args {
    int64_t least, end, ignored;
    int32_t count, type, ignores;
} hd_survey_args;

/* A block's findings. */
typedef struct hd_survey {
    int64_t bad_index;
    int32_t bad_place; /* the first; `count` if there is none */
    int32_t ignored;
} hd_survey;

/* A tensor as outer x size x inner, beside one of outer x picks x inner. */
typedef struct hd_pick_args {
    int32_t count, size, picks, inner, type, bytes;
    hd_divider by_middle, by_inner; /* of the one that has a thread for each element */
} hd_pick_args;

/* Index i names the element at its own digits' steps, and its value times `stride`. */
typedef struct hd_name_args {
    int32_t count, size, stride, type, bytes;
    hd_radix radix;
    hd_steps steps;
} hd_name_args;

/* For ops/weighted_rows.h. `count` is that of the result's elements. */
typedef struct hd_rows_args {
    int32_t count, columns, terms, entries;
    hd_divider by_columns, by_terms;
} hd_rows_args;

enum { HD_ROW_LANES = 16 }; /* the threads that share a product of two rows */

enum { HD_SCATTER_REPLACE, HD_SCATTER_ADD, HD_SCATTER_MUL, HD_SCATTER_MAX, HD_SCATTER_MIN };

/* Scores are samples x classes x places, with any strides. */
typedef struct hd_label_args {
    int64_t ignored;
    int32_t count, classes, places, type, sample_stride, class_stride, place_stride, is_reduced;
    float divisor;
    hd_divider by_places, by_classes;
} hd_label_args;

#endif
