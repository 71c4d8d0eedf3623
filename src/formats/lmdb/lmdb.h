/* LMDB databases, read in the order of their keys and written once. Errors begin with the path. */
#ifndef HD_FORMATS_LMDB_LMDB_H
#define HD_FORMATS_LMDB_LMDB_H

#include "base/common.h"

typedef struct hd_lmdb_reader hd_lmdb_reader;

/* Both are borrowed until the reader is closed. The key does not end in a NUL. */
typedef struct hd_lmdb_record {
    const char *key;
    size_t key_size;
    const void *value;
    size_t size;
} hd_lmdb_record;

/* path is a folder that holds data.mdb, or that file. It takes no lock, so the folder may be read-only. An
 * empty database is refused. One thread uses a reader at a time. */
hd_status hd_lmdb_open(const char *path, hd_lmdb_reader **out, hd_error **err);
void hd_lmdb_close(hd_lmdb_reader *reader);
int64_t hd_lmdb_count(const hd_lmdb_reader *reader);
/* The first record follows the last. */
hd_status hd_lmdb_next(hd_lmdb_reader *reader, hd_lmdb_record *record, hd_error **err);
void hd_lmdb_rewind(hd_lmdb_reader *reader);

/* A new database, in a temporary file beside its place. */
typedef struct hd_lmdb_writer hd_lmdb_writer;

/* Refuses a path that exists. */
hd_status hd_lmdb_create(const char *path, hd_lmdb_writer **out, hd_error **err);
/* Keys must rise. */
hd_status hd_lmdb_append(hd_lmdb_writer *writer, const char *key, const void *value, size_t size,
                         hd_error **err);
/* Syncs the database and moves it to its place. */
hd_status hd_lmdb_commit(hd_lmdb_writer *writer, hd_error **err);
/* Removes a database that was not committed. */
void hd_lmdb_writer_destroy(hd_lmdb_writer *writer);

#endif
