#include "formats/lmdb/lmdb.h"

#include "base/error.h"

#if HD_HAVE_LMDB

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <lmdb.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/lmdb/verify.h"

struct hd_lmdb_reader {
    char *path;
    MDB_env *env;
    MDB_txn *transaction;
    MDB_cursor *cursor;
    int64_t count, position;
};

static hd_status fail_code(const char *path, const char *action, int code, hd_error **err) {
    if (code == ENOMEM)
        return hd_fail_memory(err);
    if (code > 0)
        return hd_fail(err, HD_E_IO, "%s: cannot %s the LMDB: %s", path, action, strerror(code));
    return hd_fail(err, HD_E_FORMAT,
                   "%s: the LMDB is damaged (%s); make it again with 'hardy convert_imageset'", path,
                   mdb_strerror(code));
}

static hd_status check_file(const char *path, bool is_folder, hd_buffer *name, size_t *size, hd_error **err) {
    hd_buffer_printf(name, "%s/CURRENT", path);
    if (!name->failed && access(name->data, F_OK) == 0)
        return hd_fail(
            err, HD_E_UNSUPPORTED,
            "%s: this is a LevelDB, which Hardy does not read; make an LMDB with 'hardy convert_imageset'",
            path);
    name->size = 0;
    hd_buffer_printf(name, "%s%s", path, is_folder ? "/data.mdb" : "");
    if (name->failed)
        return hd_fail_memory(err);
    struct stat about;
    if (stat(name->data, &about) != 0)
        return fail_code(name->data, "open", errno, err);
    *size = (size_t)about.st_size;
    return S_ISREG(about.st_mode) ? hd_lmdb_verify(name->data, path, err)
                                  : fail_code(path, "open", MDB_INVALID, err);
}

static hd_status start_reading(hd_lmdb_reader *reader, hd_error **err) {
    bool is_folder = hd_is_folder(reader->path);
    hd_buffer name = {0};
    size_t size = 0;
    hd_status status = check_file(reader->path, is_folder, &name, &size, err);
    hd_buffer_free(&name);
    HD_TRY(status);
    unsigned flags = MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS | (is_folder ? 0 : MDB_NOSUBDIR);
    MDB_stat pages = {0};
    MDB_dbi table;
    int code = mdb_env_create(&reader->env);
    /* Many files ask for a terabyte of addresses. */
    code = code ? code : mdb_env_set_mapsize(reader->env, size);
    code = code ? code : mdb_env_open(reader->env, reader->path, flags, 0);
    code = code ? code : mdb_env_stat(reader->env, &pages);
    reader->count = (int64_t)pages.ms_entries;
    code = code ? code : mdb_txn_begin(reader->env, NULL, MDB_RDONLY, &reader->transaction);
    code = code ? code : mdb_dbi_open(reader->transaction, NULL, 0, &table);
    code = code ? code : mdb_cursor_open(reader->transaction, table, &reader->cursor);
    return code ? fail_code(reader->path, "open", code, err) : HD_OK;
}

hd_status hd_lmdb_open(const char *path, hd_lmdb_reader **out, hd_error **err) {
    hd_lmdb_reader *reader = hd_alloc(sizeof *reader);
    hd_status status =
        reader && (reader->path = hd_strdup(path)) ? start_reading(reader, err) : hd_fail_memory(err);
    if (status != HD_OK)
        hd_lmdb_close(reader);
    *out = status == HD_OK ? reader : NULL;
    return status;
}

void hd_lmdb_close(hd_lmdb_reader *reader) {
    if (!reader)
        return;
    if (reader->cursor)
        mdb_cursor_close(reader->cursor);
    if (reader->transaction)
        mdb_txn_abort(reader->transaction);
    if (reader->env)
        mdb_env_close(reader->env);
    hd_free(reader->path);
    hd_free(reader);
}

int64_t hd_lmdb_count(const hd_lmdb_reader *reader) {
    return reader->count;
}

hd_status hd_lmdb_next(hd_lmdb_reader *reader, hd_lmdb_record *record, hd_error **err) {
    MDB_val key, value;
    int code = mdb_cursor_get(reader->cursor, &key, &value, reader->position == 0 ? MDB_FIRST : MDB_NEXT);
    if (code != 0)
        return fail_code(reader->path, "read", code, err);
    reader->position = (reader->position + 1) % reader->count;
    *record = (hd_lmdb_record){key.mv_data, key.mv_size, value.mv_data, value.mv_size};
    return HD_OK;
}

void hd_lmdb_rewind(hd_lmdb_reader *reader) {
    reader->position = 0;
}

/* The library holds a transaction's pages in memory. */
enum { TRANSACTION_BYTES = 1 << 25, RECORD_OVERHEAD = 1 << 10 };

struct hd_lmdb_writer {
    hd_buffer path;
    hd_output output; /* it becomes the data.mdb of a new folder */
    MDB_env *env;
    MDB_txn *transaction;
    MDB_dbi table;
    size_t written, waiting; /* bytes, in all and in this transaction */
};

/* The library reports a write that was cut short as EIO or ENOSPC, so one more write finds the true reason. */
static hd_status fail_writing(const hd_lmdb_writer *writer, int code, hd_error **err) {
    static const char page[4096];
    FILE *stream = writer->output.stream;
    if ((code == EIO || code == ENOSPC) && fseeko(stream, 0, SEEK_END) == 0 &&
        (fwrite(page, sizeof page, 1, stream) != 1 || fflush(stream) != 0))
        code = errno;
    return code > 0 && code != ENOMEM ? hd_fail_to_write(err, writer->path.data, code)
                                      : fail_code(writer->path.data, "write", code, err);
}

static hd_status start_writing(hd_lmdb_writer *writer, const char *path, hd_error **err) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    hd_buffer_append(&writer->path, path, length);
    if (writer->path.failed)
        return hd_fail_memory(err);
    struct stat about;
    if (lstat(writer->path.data, &about) == 0)
        return hd_fail(err, HD_E_IO, "%s: it exists already; remove it, or choose another name", path);
    HD_TRY(hd_output_open(&writer->output, writer->path.data, err));
    unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC;
    int code = mdb_env_create(&writer->env);
    code = code ? code : mdb_env_open(writer->env, writer->output.temporary, flags, 0666);
    return code ? fail_writing(writer, code, err) : HD_OK;
}

hd_status hd_lmdb_create(const char *path, hd_lmdb_writer **out, hd_error **err) {
    hd_lmdb_writer *writer = hd_alloc(sizeof *writer);
    hd_status status = writer ? start_writing(writer, path, err) : hd_fail_memory(err);
    if (status != HD_OK)
        hd_lmdb_writer_destroy(writer);
    *out = status == HD_OK ? writer : NULL;
    return status;
}

static int end_transaction(hd_lmdb_writer *writer) {
    int code = writer->transaction ? mdb_txn_commit(writer->transaction) : 0;
    writer->transaction = NULL;
    writer->waiting = 0;
    return code;
}

/* The map can grow only between transactions. A record wastes less than its own size in rounding to pages. */
static int make_room(hd_lmdb_writer *writer, size_t size) {
    if (writer->transaction && writer->waiting + size <= TRANSACTION_BYTES)
        return 0;
    int code = end_transaction(writer);
    code = code ? code : mdb_env_set_mapsize(writer->env, 4 * (writer->written + size + TRANSACTION_BYTES));
    code = code ? code : mdb_txn_begin(writer->env, NULL, 0, &writer->transaction);
    return code ? code : mdb_dbi_open(writer->transaction, NULL, 0, &writer->table);
}

hd_status hd_lmdb_append(hd_lmdb_writer *writer, const char *key, const void *value, size_t size,
                         hd_error **err) {
    MDB_val name = {strlen(key), (void *)key}, contents = {size, (void *)value};
    size_t longest = (size_t)mdb_env_get_maxkeysize(writer->env);
    name.mv_size = name.mv_size < longest ? name.mv_size : longest;
    int code = make_room(writer, size + RECORD_OVERHEAD);
    code = code ? code : mdb_put(writer->transaction, writer->table, &name, &contents, MDB_APPEND);
    writer->waiting += size + RECORD_OVERHEAD;
    writer->written += size + RECORD_OVERHEAD;
    return code ? fail_writing(writer, code, err) : HD_OK;
}

hd_status hd_lmdb_commit(hd_lmdb_writer *writer, hd_error **err) {
    int code = end_transaction(writer);
    code = code ? code : mdb_env_sync(writer->env, 1);
    if (code != 0)
        return fail_writing(writer, code, err);
    hd_buffer file = {0};
    hd_buffer_printf(&file, "%s/data.mdb", writer->path.data);
    hd_free(writer->output.target);
    if (!(writer->output.target = hd_buffer_take(&file)))
        return hd_fail_memory(err);
    if (mkdir(writer->path.data, 0777) != 0)
        return hd_fail_to_write(err, writer->path.data, errno);
    hd_status status = hd_output_commit(&writer->output, err);
    if (status != HD_OK)
        rmdir(writer->path.data);
    return status;
}

void hd_lmdb_writer_destroy(hd_lmdb_writer *writer) {
    if (!writer)
        return;
    if (writer->transaction)
        mdb_txn_abort(writer->transaction);
    if (writer->env)
        mdb_env_close(writer->env);
    hd_output_discard(&writer->output);
    hd_buffer_free(&writer->path);
    hd_free(writer);
}

#else

static hd_status fail_absent(const char *path, hd_error **err) {
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "%s: this build lacks LMDB; install liblmdb-dev and build Hardy again", path);
}

hd_status hd_lmdb_open(const char *path, hd_lmdb_reader **out, hd_error **err) {
    *out = NULL;
    return fail_absent(path, err);
}

hd_status hd_lmdb_create(const char *path, hd_lmdb_writer **out, hd_error **err) {
    *out = NULL;
    return fail_absent(path, err);
}

/* No reader or writer exists for the rest to get. */

void hd_lmdb_close(hd_lmdb_reader *reader) {
    (void)reader;
}

int64_t hd_lmdb_count(const hd_lmdb_reader *reader) {
    (void)reader;
    return 0;
}

hd_status hd_lmdb_next(hd_lmdb_reader *reader, hd_lmdb_record *record, hd_error **err) {
    (void)reader, (void)record;
    return fail_absent("LMDB", err);
}

void hd_lmdb_rewind(hd_lmdb_reader *reader) {
    (void)reader;
}

hd_status hd_lmdb_append(hd_lmdb_writer *writer, const char *key, const void *value, size_t size,
                         hd_error **err) {
    (void)writer, (void)value, (void)size;
    return fail_absent(key, err);
}

hd_status hd_lmdb_commit(hd_lmdb_writer *writer, hd_error **err) {
    (void)writer;
    return fail_absent("LMDB", err);
}

void hd_lmdb_writer_destroy(hd_lmdb_writer *writer) {
    (void)writer;
}

#endif
