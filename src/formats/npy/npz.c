#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "base/error.h"
#include "base/file.h"
#include "base/limit.h"
#include "base/memory.h"
#include "formats/npy/npy.h"

#define EXTENSION ".npy"
enum { EXTENSION_SIZE = 4, LARGEST_DEFLATE_RATIO = 1032, JANUARY_1980 = 1 << 5 | 1 };

/* The end record alone. */
static const char empty_archive[22] = "PK\5\6";

bool hd_is_zip(const void *bytes, size_t count) {
    return count >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, empty_archive, 4) == 0);
}

static bool is_escape(const char *text) {
    return text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
}

/* A member has its array's name, so that NumPy finds it. Only what could lead an unpacker out of its folder, or
 * is not text, is written as %NN. */
static void append_member_name(hd_buffer *member, const char *name) {
    for (const char *at = name; *at;) {
        size_t length = hd_utf8_sequence(at);
        bool climbs = (at == name || at[-1] == '/') && strncmp(at, "../", 3) == 0;
        if (length == 0 || (unsigned char)*at < ' ' || *at == '\\' || climbs || is_escape(at)) {
            hd_buffer_printf(member, "%%%02X", (unsigned char)*at++);
        } else {
            hd_buffer_append(member, at, length);
            at += length;
        }
    }
    hd_buffer_append(member, EXTENSION, EXTENSION_SIZE);
}

/* Undoes append_member_name. A name that it cannot have written is taken as it is. */
static char *array_name(const char *member) {
    hd_buffer name = {0}, again = {0};
    size_t length = strlen(member) - EXTENSION_SIZE;
    for (const char *at = member; at < member + length; at += is_escape(at) ? 3 : 1)
        hd_buffer_append(&name, is_escape(at) ? &(char){(char)strtol((char[]){at[1], at[2], 0}, NULL, 16)} : at,
                         1);
    append_member_name(&again, hd_buffer_text(&name));
    name.failed |= again.failed;
    if (strcmp(hd_buffer_text(&again), member) != 0) {
        name.size = 0;
        hd_buffer_append(&name, member, length);
    }
    hd_buffer_free(&again);
    return hd_buffer_take(&name);
}

static hd_status fail_reading(hd_error **err, zip_error_t *problem) {
    if (zip_error_code_zip(problem) == ZIP_ER_MEMORY)
        return hd_fail_memory(err);
    return hd_fail(err, HD_E_FORMAT, "the .npz archive is truncated or damaged (%s); copy it again",
                   zip_error_strerror(problem));
}

static hd_status fail_size(hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "the .npz archive is damaged (a size is wrong); copy it again");
}

static hd_status read_member(void *user, void *to, size_t count, hd_error **err) {
    for (char *at = to, *end = at + count; at < end;) {
        zip_int64_t got = zip_fread(user, at, (zip_uint64_t)hd_min(end - at, 1 << 30));
        if (got <= 0)
            return got < 0 ? fail_reading(err, zip_file_get_error(user)) : fail_size(err);
        at += got;
    }
    return HD_OK;
}

static hd_status read_array(zip_t *archive, const zip_stat_t *about, hd_tensor **out, hd_error **err) {
    zip_file_t *member = zip_fopen_index(archive, about->index, 0);
    if (!member)
        return fail_reading(err, zip_get_error(archive));
    hd_status status = hd_npy_read(&(hd_npy_stream){read_member, member, about->size}, out, err);
    char beyond; /* the checksum is compared on meeting the end */
    zip_int64_t got = status == HD_OK ? zip_fread(member, &beyond, 1) : 0;
    if (got != 0)
        status = got < 0 ? fail_reading(err, zip_file_get_error(member)) : fail_size(err);
    zip_fclose(member);
    return status;
}

static hd_status add_member(zip_t *archive, const zip_stat_t *about, hd_buffer *left_out, hd_bundle *bundle,
                            hd_error **err) {
    char *name = array_name(about->name);
    if (!name)
        return hd_fail_memory(err);
    hd_tensor *tensor = NULL;
    hd_error *problem = NULL;
    hd_status status = read_array(archive, about, &tensor, &problem);
    if (status == HD_OK && hd_bundle_find(bundle, name))
        status = hd_fail(&problem, HD_E_FORMAT, "the archive holds it twice; save it again");
    if (status == HD_OK)
        status = hd_bundle_set(bundle, name, tensor, &problem);
    status = hd_error_within(&problem, status, "array '%s'", name);
    if (status == HD_E_UNSUPPORTED && left_out) {
        hd_buffer_printf(left_out, "\n%s", hd_error_message(problem));
        status = HD_OK;
    }
    if (status != HD_OK && err)
        *err = problem;
    else
        hd_error_release(problem);
    hd_tensor_release(tensor);
    hd_free(name);
    return status;
}

static hd_status check_sizes(zip_t *archive, size_t bytes, hd_error **err) {
    uint64_t total = 0;
    for (zip_int64_t i = 0, count = zip_get_num_entries(archive, 0); i < count; i++) {
        zip_stat_t about;
        if (zip_stat_index(archive, (zip_uint64_t)i, 0, &about) != 0)
            return fail_reading(err, zip_get_error(archive));
        if (about.size > (uint64_t)bytes * LARGEST_DEFLATE_RATIO - total)
            return fail_size(err);
        total += about.size;
    }
    HD_TRY(hd_limit_check_unpacked(total, bytes, err));
    return hd_limit_check_room((double)total, err);
}

static hd_status read_archive(zip_t *archive, size_t bytes, hd_buffer *left_out, hd_bundle *bundle,
                              hd_error **err) {
    HD_TRY(check_sizes(archive, bytes, err));
    for (zip_int64_t i = 0, count = zip_get_num_entries(archive, 0); i < count; i++) {
        zip_stat_t about;
        if (zip_stat_index(archive, (zip_uint64_t)i, 0, &about) != 0)
            return fail_reading(err, zip_get_error(archive));
        if (hd_ends_with(about.name, "/") || strncmp(about.name, "__MACOSX/", 9) == 0)
            continue;
        if (!hd_ends_with(about.name, EXTENSION))
            return hd_fail(err, HD_E_FORMAT,
                           "this zip archive is no .npz: '%s' is not an .npy array; use numpy.savez",
                           about.name);
        HD_TRY(add_member(archive, &about, left_out, bundle, err));
    }
    return HD_OK;
}

hd_status hd_npz_parse(const void *bytes, size_t count, hd_buffer *left_out, hd_bundle **out, hd_error **err) {
    *out = NULL;
    if (!hd_is_zip(bytes, count))
        return hd_fail(err, HD_E_FORMAT, "this is not an .npz archive; check that it is the right file");
    zip_error_t problem;
    zip_error_init(&problem);
    zip_source_t *source = zip_source_buffer_create(bytes, count, 0, &problem);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL;
    hd_status status = archive ? hd_bundle_create(out, err) : fail_reading(err, &problem);
    if (status == HD_OK)
        status = read_archive(archive, count, left_out, *out, err);
    if (archive)
        zip_discard(archive);
    else
        zip_source_free(source);
    zip_error_fini(&problem);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_npz_load(const char *path, hd_bundle **out, hd_error **err) {
    *out = NULL;
    hd_buffer bytes = {0};
    HD_TRY(hd_file_read(path, &bytes, err));
    hd_status status = hd_npz_parse(bytes.data, bytes.size, NULL, out, err);
    hd_buffer_free(&bytes);
    return hd_error_within(err, status, "%s", path);
}

/* libzip reads these when the archive is closed. */
typedef struct pending_member {
    hd_buffer name, header;
    hd_tensor *elements;
} pending_member;

static hd_status fail_writing(hd_error **err, zip_error_t *problem) {
    if (zip_error_code_zip(problem) == ZIP_ER_MEMORY)
        return hd_fail_memory(err);
    return hd_fail(err, HD_E_IO, "cannot make the archive: %s", zip_error_strerror(problem));
}

static hd_status queue_member(zip_t *archive, const char *name, hd_tensor *tensor, pending_member *member,
                              hd_error **err) {
    append_member_name(&member->name, name);
    if (member->name.failed)
        return hd_fail_memory(err);
    if (member->name.size > UINT16_MAX)
        return hd_fail(err, HD_E_ARGUMENT, "the name '%.40s...' is too long for an .npz; shorten it", name);
    HD_TRY(hd_npy_encode(tensor, &member->header, &member->elements, err));
    const hd_view *view = &member->elements->view;
    zip_buffer_fragment_t pieces[] = {{(zip_uint8_t *)member->header.data, member->header.size},
                                      {hd_view_data(view), hd_type_bytes(&view->type)}};
    zip_source_t *source = zip_source_buffer_fragment(archive, pieces, pieces[1].length ? 2 : 1, 0);
    zip_int64_t index = source ? zip_file_add(archive, member->name.data, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_dostime(archive, (zip_uint64_t)index, 0, JANUARY_1980, 0) != 0)
        return fail_writing(err, zip_get_error(archive));
    return HD_OK;
}

/* Closes the archive. */
static hd_status fill_archive(zip_t *archive, const hd_bundle *bundle, hd_error **err) {
    size_t count = hd_bundle_count(bundle);
    pending_member *members = hd_alloc_array(count, sizeof *members);
    hd_status status = members ? HD_OK : hd_fail_memory(err);
    for (size_t i = 0; status == HD_OK && i < count; i++)
        status =
            queue_member(archive, hd_bundle_name(bundle, i), hd_bundle_tensor(bundle, i), &members[i], err);
    if (status == HD_OK && zip_close(archive) != 0)
        status = fail_writing(err, zip_get_error(archive));
    if (status != HD_OK)
        zip_discard(archive);
    for (size_t i = 0; members && i < count; i++) {
        hd_buffer_free(&members[i].name);
        hd_buffer_free(&members[i].header);
        hd_tensor_release(members[i].elements);
    }
    hd_free(members);
    return status;
}

static hd_status copy_source(zip_source_t *source, FILE *stream, hd_error **err) {
    char chunk[1 << 14];
    zip_int64_t got = zip_source_open(source);
    while (got >= 0 && (got = zip_source_read(source, chunk, sizeof chunk)) > 0)
        fwrite(chunk, 1, (size_t)got, stream);
    return got == 0 ? HD_OK : fail_writing(err, zip_source_error(source));
}

/* The archive is put together in memory, because libzip seeks and the stream may be a pipe. */
static hd_status write_archive(const hd_bundle *bundle, FILE *stream, hd_error **err) {
    zip_source_t *source = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL;
    if (archive)
        zip_source_keep(source);
    hd_status status = archive ? fill_archive(archive, bundle, err) : hd_fail_memory(err);
    if (status == HD_OK)
        status = copy_source(source, stream, err);
    zip_source_free(source);
    return status;
}

hd_status hd_npz_save(const hd_bundle *bundle, const char *path, hd_error **err) {
    if (hd_bundle_count(bundle) == 0) /* libzip would write nothing */
        return hd_file_write(path, empty_archive, sizeof empty_archive, err);
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    hd_status status = write_archive(bundle, output.stream, err);
    if (status == HD_OK)
        return hd_output_commit(&output, err);
    hd_output_discard(&output);
    return hd_error_within(err, status, "%s", path);
}

typedef struct spooled_member {
    const hd_spooled_array *array;
    hd_buffer name, header;
    uint64_t at, size;
} spooled_member;

static zip_int64_t read_spooled(spooled_member *member, void *to, zip_uint64_t room) {
    if (member->at >= member->header.size)
        return pread(fileno(member->array->elements), to,
                     (size_t)hd_min((int64_t)room, (int64_t)(member->size - member->at)),
                     (off_t)(member->at - member->header.size));
    int64_t count = hd_min((int64_t)room, (int64_t)(member->header.size - member->at));
    memcpy(to, member->header.data + member->at, (size_t)count);
    return count;
}

static zip_int64_t serve_spooled(void *user, void *data, zip_uint64_t room, zip_source_cmd_t command) {
    spooled_member *member = user;
    zip_int64_t count = 0;
    switch (command) {
    case ZIP_SOURCE_OPEN:
        member->at = 0;
        return 0;
    case ZIP_SOURCE_READ:
        count = read_spooled(member, data, room);
        member->at += (uint64_t)hd_max(count, 0);
        return count;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = member->size, ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_READ}, data, room);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    default:
        return 0;
    }
}

static hd_status queue_spooled(zip_t *archive, spooled_member *member, hd_error **err) {
    const hd_spooled_array *array = member->array;
    append_member_name(&member->name, array->name);
    hd_npy_append_header(&member->header, &array->type);
    if (member->name.failed || member->header.failed)
        return hd_fail_memory(err);
    member->size = member->header.size + hd_type_bytes(&array->type);
    zip_source_t *source = zip_source_function(archive, serve_spooled, member);
    zip_int64_t index = source ? zip_file_add(archive, member->name.data, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 ||
        zip_set_file_compression(archive, (zip_uint64_t)index, array->sparse ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                 array->sparse) != 0 ||
        zip_file_set_dostime(archive, (zip_uint64_t)index, 0, JANUARY_1980, 0) != 0)
        return fail_writing(err, zip_get_error(archive));
    return HD_OK;
}

/* The archive goes straight to the stream. Given a name, libzip would make a temporary file of its own. */
typedef struct sink {
    FILE *stream;
    int code; /* the errno of a failure */
} sink;

static zip_int64_t serve_sink(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    sink *to = user;
    const zip_source_args_seek_t *seek = data;
    zip_int64_t result = 0;
    switch (command) {
    case ZIP_SOURCE_WRITE:
        result = fwrite(data, 1, size, to->stream) == size ? (zip_int64_t)size : -1;
        break;
    case ZIP_SOURCE_SEEK_WRITE:
        result = fseeko(to->stream, seek->offset, seek->whence);
        break;
    case ZIP_SOURCE_TELL_WRITE:
        result = ftello(to->stream);
        break;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        ((zip_stat_t *)data)->size = 0, ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_WRITE}, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    default:
        break;
    }
    to->code = result < 0 ? errno : to->code;
    return result;
}

static hd_status write_spooled(const hd_spooled_array *arrays, size_t count, sink *to, hd_error **err) {
    zip_source_t *source = zip_source_function_create(serve_sink, to, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL;
    if (!archive) {
        zip_source_free(source);
        return hd_fail_memory(err);
    }
    spooled_member *members = hd_alloc_array(count, sizeof *members);
    hd_status status = members ? HD_OK : hd_fail_memory(err);
    for (size_t i = 0; status == HD_OK && i < count; i++) {
        members[i].array = &arrays[i];
        status = queue_spooled(archive, &members[i], err);
    }
    if (status == HD_OK && zip_close(archive) != 0)
        status = fail_writing(to->code ? NULL : err, zip_get_error(archive));
    if (status != HD_OK)
        zip_discard(archive);
    for (size_t i = 0; members && i < count; i++) {
        hd_buffer_free(&members[i].name);
        hd_buffer_free(&members[i].header);
    }
    hd_free(members);
    return status;
}

hd_status hd_npz_save_spooled(const hd_spooled_array *arrays, size_t count, const char *path, hd_error **err) {
    for (size_t i = 0; i < count; i++)
        if (fflush(arrays[i].elements) != 0 || ferror(arrays[i].elements))
            return hd_fail_to_write(err, path, errno);
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    sink to = {output.stream, 0};
    hd_status status = output.temporary
                           ? write_spooled(arrays, count, &to, err)
                           : hd_fail(err, HD_E_IO, "cannot make an archive there; it needs an ordinary file");
    if (status == HD_OK)
        return hd_output_commit(&output, err);
    hd_output_discard(&output);
    return to.code ? hd_fail_to_write(err, path, to.code) : hd_error_within(err, status, "%s", path);
}
