/* Reading whole files, and replacing them so that a failure leaves the old one as it was. */
#ifndef HD_BASE_FILE_H
#define HD_BASE_FILE_H

#include <stdio.h>

#include "base/text.h"

/* Errors from this file begin with the path. */
hd_status hd_file_open(const char *path, FILE **out, hd_error **err);
/* Fills an empty buffer; it is empty again on failure. */
hd_status hd_file_read(const char *path, hd_buffer *contents, hd_error **err);
bool hd_is_folder(const char *path);
/* Reads up to `count` first bytes, and gives their number: 0 unless it is a regular file, for looking into a
 * pipe would use up its bytes. */
size_t hd_file_start(const char *path, void *bytes, size_t count);

/* A file being written under a temporary name beside its target. */
typedef struct hd_output {
    FILE *stream; /* write errors are found by hd_output_commit, so single writes need no check */
    char *path, *target, *temporary;
} hd_output;

hd_status hd_output_open(hd_output *output, const char *path, hd_error **err);
/* Syncs, renames and closes. Whatever the result, nothing is left to clean up. */
hd_status hd_output_commit(hd_output *output, hd_error **err);
void hd_output_discard(hd_output *output);
/* All three steps, for bytes that are ready. */
hd_status hd_file_write(const char *path, const void *bytes, size_t count, hd_error **err);

#endif
