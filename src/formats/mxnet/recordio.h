/* RecordIO files of pictures, as im2rec writes them. They are read in place, for they may not fit in memory. */
#ifndef HD_FORMATS_MXNET_RECORDIO_H
#define HD_FORMATS_MXNET_RECORDIO_H

#include <stdio.h>

#include "base/text.h"

typedef struct hd_record_file {
    FILE *stream;
    int64_t size;
} hd_record_file;

/* Whether it is a regular file that begins as one does. */
bool hd_is_record_file(const char *path);
/* Its error begins with the path. Close the file with fclose. */
hd_status hd_record_file_open(const char *path, hd_record_file *file, hd_error **err);

typedef struct hd_packed_record {
    int64_t next; /* the offset of the record that follows, or the file's size */
    size_t label_count, picture_size;
    hd_buffer labels; /* float32, in the host's order */
    hd_buffer picture;
} hd_packed_record;

/* Reads the record at this offset into one that is zeroed or was filled before, and its picture's bytes only if
 * they are wanted. Any number of threads may read at once. Errors name the offset, but not the file. */
hd_status hd_packed_record_read(const hd_record_file *file, int64_t offset, bool wants_picture,
                                hd_packed_record *record, hd_error **err);
void hd_packed_record_free(hd_packed_record *record);

#endif
