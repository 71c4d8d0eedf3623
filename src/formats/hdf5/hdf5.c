#include "formats/hdf5/hdf5.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/helpers.h"
#include "base/memory.h"

bool hd_is_hdf5(const void *bytes, size_t size) {
    return size >= 8 && memcmp(bytes, "\x89HDF\r\n\x1a\n", 8) == 0;
}

hd_status hd_hdf5_read(hd_hdf5 *file, const char *name, hd_dtype dtype, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_type type = {0};
    HD_TRY(hd_hdf5_describe(file, name, &type, err));
    type.dtype = dtype != HD_NO_DTYPE ? dtype : type.dtype;
    HD_TRY(hd_tensor_empty(&type, out, err));
    hd_status status = hd_hdf5_read_rows(file, name, 0, type.rank ? type.dims[0] : 1, type.dtype,
                                         hd_view_data(&(*out)->view), err);
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

#if HD_HAVE_HDF5

#include "formats/hdf5/library.h"

void *hd_hdf5_module;
pthread_mutex_t hd_hdf5_lock = PTHREAD_MUTEX_INITIALIZER;

static void load_module(void) {
    char carried[PATH_MAX]; /* by a wheel */
    if (hd_find_helper("hardy-hdf5.so", carried))
        hd_hdf5_module = dlopen(carried, RTLD_NOW | RTLD_LOCAL);
    if (!hd_hdf5_module)
        hd_hdf5_module = dlopen(HD_HDF5_FOLDER "/" HD_HDF5_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!hd_hdf5_module)
        hd_hdf5_module = dlopen(HD_HDF5_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (hd_hdf5_module && H5(H5open)() < 0)
        hd_hdf5_module = NULL;
}

enum { RECORD_ROOM = 64 << 10 };

static hd_status reserve(const hd_output *output, hsize_t from, size_t bytes, hd_error **err) {
    int code;
    while ((code = posix_fallocate(fileno(output->stream), (off_t)from, (off_t)(bytes + RECORD_ROOM))) == EINTR)
        continue;
    bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG; /* some file systems cannot reserve */
    return is_full ? hd_fail_to_write(err, output->path, code) : HD_OK;
}

hd_status hd_hdf5_make_room(const hd_hdf5 *file, size_t bytes, hd_error **err) {
    hsize_t size;
    if (!file->output.stream)
        return HD_OK;
    return H5(H5Fget_filesize)(file->id, &size) < 0 ? refuse_full(file, err)
                                                    : reserve(&file->output, size, bytes, err);
}

static hd_status begin(const char *path, bool is_new, const char *on_disk, hd_hdf5 **out, hd_error **err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_module);
    if (!hd_hdf5_module)
        return hd_fail(err, HD_E_UNSUPPORTED, "%s: HDF5 needs %s, which is not installed; install libhdf5-dev",
                       path, HD_HDF5_LIBRARY);
    hd_hdf5 *file = hd_alloc(sizeof *file);
    char *copy = hd_strdup(path);
    if (!file || !copy) {
        hd_free(file);
        hd_free(copy);
        return hd_fail_memory(err);
    }
    visit v = enter();
    hid_t access = held(&v, H5(H5Pcreate)(H5(H5P_CLS_FILE_ACCESS_ID_g)));
    *file = (hd_hdf5){.path = copy, .with_groups = H5(H5Pcreate)(H5(H5P_CLS_LINK_CREATE_ID_g))};
    H5(H5Pset_create_intermediate_group)(file->with_groups, 1);
    if (on_disk) {
        file->id = H5(H5Fcreate)(on_disk, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    } else if (is_new) {
        char name[64]; /* of no file on disk, which the library would read first */
        snprintf(name, sizeof name, "/dev/null/%p", (void *)file);
        H5(H5Pset_fapl_core)(access, 1 << 20, false);
        file->id = H5(H5Fcreate)(name, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    } else {
        file->id = H5(H5Fopen)(path, H5F_ACC_RDONLY, access);
    }
    leave(&v, HD_OK);
    if (file->id >= 0) {
        *out = file;
        return HD_OK;
    }
    hd_hdf5_close(file);
    if (on_disk)
        return hd_fail(err, HD_E_IO, "%s: cannot make an HDF5 file there", path);
    if (is_new)
        return hd_fail_memory(err);
    return hd_fail(err, HD_E_FORMAT, "%s: this is no HDF5 file, or it is truncated, or a program is writing it",
                   path);
}

hd_status hd_hdf5_open(const char *path, hd_hdf5 **out, hd_error **err) {
    *out = NULL;
    FILE *stream;
    HD_TRY(hd_file_open(path, &stream, err));
    fclose(stream);
    return begin(path, false, NULL, out, err);
}

hd_status hd_hdf5_create(const char *path, hd_hdf5 **out, hd_error **err) {
    *out = NULL;
    return begin(path, true, NULL, out, err);
}

hd_status hd_hdf5_create_on_disk(const char *path, hd_hdf5 **out, hd_error **err) {
    *out = NULL;
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    hd_status status = output.temporary ? reserve(&output, 0, 0, err)
                                        : hd_fail(err, HD_E_IO, "%s: HDF5 needs an ordinary file", path);
    if (status == HD_OK) {
        hd_output_set_locked(&output, false);
        status = begin(path, true, output.temporary, out, err);
        hd_output_set_locked(&output, true);
    }
    if (status == HD_OK)
        (*out)->output = output;
    else
        hd_output_discard(&output);
    return status;
}

static hd_status commit_on_disk(hd_hdf5 *file, hd_error **err) {
    visit v = enter();
    hsize_t size = 0;
    bool is_whole = H5(H5Fflush)(file->id, H5F_SCOPE_GLOBAL) >= 0 && H5(H5Fget_filesize)(file->id, &size) >= 0;
    is_whole &= H5(H5Fclose)(file->id) >= 0;
    file->id = -1;
    leave(&v, HD_OK);
    hd_output_set_locked(&file->output, true);
    if (is_whole && ftruncate(fileno(file->output.stream), (off_t)size) != 0)
        return hd_fail_to_write(err, file->path, errno);
    return is_whole ? hd_output_commit(&file->output, err) : refuse_full(file, err);
}

hd_status hd_hdf5_commit(hd_hdf5 *file, hd_error **err) {
    if (file->output.stream)
        return commit_on_disk(file, err);
    visit v = enter();
    ssize_t size = H5(H5Fflush)(file->id, H5F_SCOPE_GLOBAL) < 0 ? -1 : H5(H5Fget_file_image)(file->id, NULL, 0);
    void *image = size > 0 ? hd_alloc_unset((size_t)size) : NULL;
    bool ready = image && H5(H5Fget_file_image)(file->id, image, (size_t)size) == size;
    leave(&v, HD_OK);
    hd_status status = ready ? hd_file_write(file->path, image, (size_t)size, err) : hd_fail_memory(err);
    hd_free(image);
    return status;
}

void hd_hdf5_close(hd_hdf5 *file) {
    if (!file)
        return;
    visit v = enter();
    held(&v, file->id);
    held(&v, file->with_groups);
    leave(&v, HD_OK);
    hd_output_discard(&file->output);
    hd_free(file->path);
    hd_free(file);
}

bool hd_hdf5_has(hd_hdf5 *file, const char *name) {
    visit v = enter();
    bool found = held(&v, H5(H5Oopen)(file->id, name, H5P_DEFAULT)) >= 0;
    leave(&v, HD_OK);
    return found;
}

#else

hd_status hd_hdf5_open(const char *path, hd_hdf5 **out, hd_error **err) {
    *out = NULL;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "%s: this build of Hardy has no HDF5; install libhdf5-dev and build again", path);
}

hd_status hd_hdf5_create(const char *path, hd_hdf5 **out, hd_error **err) {
    return hd_hdf5_open(path, out, err);
}

hd_status hd_hdf5_create_on_disk(const char *path, hd_hdf5 **out, hd_error **err) {
    return hd_hdf5_open(path, out, err);
}

/* No file can be open, so nothing calls the rest. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* clang-format off */
#define UNREACHED { return HD_E_UNSUPPORTED; }
void hd_hdf5_close(hd_hdf5 *file) {}
bool hd_hdf5_has(hd_hdf5 *file, const char *name) { return false; }
double hd_hdf5_read_note(hd_hdf5 *file, const char *name, const char *key) { return 0; }
hd_status hd_hdf5_commit(hd_hdf5 *file, hd_error **err) UNREACHED
hd_status hd_hdf5_each(hd_hdf5 *file, const char *group, hd_hdf5_visitor *visit, void *user, hd_error **err) UNREACHED
hd_status hd_hdf5_describe(hd_hdf5 *file, const char *name, hd_type *out, hd_error **err) UNREACHED
hd_status hd_hdf5_read_rows(hd_hdf5 *file, const char *name, int64_t first, int64_t count, hd_dtype dtype,
                            void *to, hd_error **err) UNREACHED
hd_status hd_hdf5_read_text(hd_hdf5 *file, const char *name, hd_buffer *text, hd_error **err) UNREACHED
hd_status hd_hdf5_add_group(hd_hdf5 *file, const char *name, hd_error **err) UNREACHED
hd_status hd_hdf5_write(hd_hdf5 *file, const char *name, hd_tensor *tensor, hd_error **err) UNREACHED
hd_status hd_hdf5_write_text(hd_hdf5 *file, const char *name, const char *text, hd_error **err) UNREACHED
hd_status hd_hdf5_read_texts(hd_hdf5 *file, const char *name, hd_buffer *texts, int64_t *count, hd_error **err) UNREACHED
hd_status hd_hdf5_write_texts(hd_hdf5 *file, const char *name, const char *texts, int64_t count, hd_error **err) UNREACHED
hd_status hd_hdf5_annotate(hd_hdf5 *file, const char *name, const char *key, const char *text, hd_dtype dtype,
                           double number, hd_error **err) UNREACHED
hd_status hd_hdf5_append(hd_hdf5 *file, const char *name, const hd_type *rows, const void *elements,
                         int64_t chunk_rows, bool sparse, hd_error **err) UNREACHED
/* clang-format on */

#endif
