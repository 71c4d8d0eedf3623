/* Progress bars, tables and plots. They write only to the stream or the path that you give, and whatever text
 * you give them stays text. Each handle is for one thread at a time. */
#ifndef HARDY_REPORT_H
#define HARDY_REPORT_H

#include <stdio.h>

#include "hardy/core.h"

HD_BEGIN_C

/* Like fputs, but control characters, and bytes that are not UTF-8, are written as \xNN. */
HD_API void hd_print_escaped(FILE *stream, const char *text);

/* A bar with rate and time left. On a terminal it is redrawn in place; elsewhere it prints a plain line every
 * few seconds. The calls that return nothing do nothing with NULL, so a quiet program needs no conditions. */
typedef struct hd_progress hd_progress;

typedef struct hd_progress_options {
    uint32_t struct_size;
    const char *label; /* such as "epoch 1/3" */
    const char *unit;  /* what is counted, such as "samples" */
    int64_t total;     /* 0 if unknown */
    int64_t done;      /* before the bar began; it does not count towards the rate */
} hd_progress_options;

HD_API hd_status hd_progress_create(FILE *stream, const hd_progress_options *options, hd_progress **out,
                                    hd_error **err);
/* Cheap enough for every step. note, such as "loss 0.31", may be NULL. */
HD_API void hd_progress_update(hd_progress *progress, int64_t done, const char *note);
/* Takes the bar off the terminal, so that you can print. The next update brings it back. */
HD_API void hd_progress_clear(hd_progress *progress);
/* Clears it too. */
HD_API void hd_progress_release(hd_progress *progress);

/* Columns that line up. */
typedef struct hd_table hd_table;

/* alignment has a letter for each column: 'l' or 'r'. headings may be NULL. */
HD_API hd_status hd_table_create(const char *alignment, const char *const *headings, hd_table **out,
                                 hd_error **err);
/* Adds the next cell; rows fill from the left. If memory runs out, hd_table_print says so. */
HD_API void hd_table_add(hd_table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
HD_API hd_status hd_table_print(const hd_table *table, FILE *stream, hd_error **err);
HD_API void hd_table_release(hd_table *table);

/* Draws a confusion matrix, as .png or .svg; in a build without cairo, plots are HD_E_UNSUPPORTED. counts is
 * classes x classes, with a row for each true class. title and names may be NULL. */
HD_API hd_status hd_confusion_save(const int64_t *counts, size_t classes, const char *const *names,
                                   const char *title, const char *path, hd_error **err);

HD_END_C
#endif
