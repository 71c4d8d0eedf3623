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

/* A file being written under a temporary name beside its target. It is locked meanwhile, so that the next
 * writer of that target can tell and remove one that a killed process has left. */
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
/* Gives the lock up or takes it back, around a library that takes the same lock. */
void hd_output_set_locked(const hd_output *output, bool locked);

/* Files that belong together. Between these two calls, what this thread commits is synced and then waits. The
 * files take their places, in that order, only if `status` is HD_OK. Gives the status of the whole. */
typedef struct hd_output_group {
    struct hd_output_group *outer;
    hd_output *waiting;
    size_t count, capacity;
} hd_output_group;

void hd_output_group_begin(hd_output_group *group);
hd_status hd_output_group_end(hd_output_group *group, hd_status status, hd_error **err);

/* A file with no name, to write and read back. It lies beside `path`, since a temporary folder may be small. */
hd_status hd_spool_open(const char *path, FILE **out, hd_error **err);
/* code is an errno. */
hd_status hd_fail_to_write(hd_error **err, const char *path, int code);

#endif
