#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/memory.h"

enum { MOST_WRITERS = 10000 }; /* of one file at once */

static _Thread_local hd_output_group *open_group;

static hd_status fail_system(hd_error **err, const char *path, const char *action, int code) {
    const char *remedy = "";
    if (code == ENOENT || code == ENOTDIR)
        remedy = "; check the path";
    else if (code == EISDIR)
        remedy = "; name a file";
    else if (code == EACCES || code == EROFS)
        remedy = "; check the permissions";
    else if (code == ENOSPC || code == EDQUOT)
        remedy = "; free some space";
    return hd_fail(err, HD_E_IO, "%s: cannot %s: %s%s", path, action, strerror(code), remedy);
}

hd_status hd_fail_to_write(hd_error **err, const char *path, int code) {
    return fail_system(err, path, "write", code);
}

bool hd_is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

size_t hd_file_start(const char *path, void *bytes, size_t count) {
    struct stat about;
    FILE *stream;
    if (!path || stat(path, &about) != 0 || !S_ISREG(about.st_mode) ||
        hd_file_open(path, &stream, NULL) != HD_OK)
        return 0;
    count = fread(bytes, 1, count, stream);
    fclose(stream);
    return count;
}

hd_status hd_file_open(const char *path, FILE **out, hd_error **err) {
    *out = NULL;
    if (hd_is_folder(path))
        return fail_system(err, path, "read", EISDIR);
    *out = fopen(path, "rbe");
    return *out ? HD_OK : fail_system(err, path, "read", errno);
}

hd_status hd_file_read(const char *path, hd_buffer *contents, hd_error **err) {
    FILE *stream;
    HD_TRY(hd_file_open(path, &stream, err));
    struct stat about;
    bool known = fstat(fileno(stream), &about) == 0;
    if (known && (S_ISCHR(about.st_mode) || S_ISBLK(about.st_mode))) {
        fclose(stream);
        return hd_fail(err, HD_E_IO, "%s: this is a device; name a file", path);
    }
    /* One byte more than a regular file has, so that the first read meets its end. */
    size_t chunk = known && about.st_size > 0 ? (size_t)about.st_size + 1 : 1 << 16, got = chunk;
    hd_status status = HD_OK;
    while (got == chunk) {
        status = hd_limit_check(HD_LIMIT_MEMORY, contents->size + chunk - 1, "it is too large to read", err);
        if (status != HD_OK || !hd_buffer_reserve(contents, chunk))
            break;
        got = fread(contents->data + contents->size, 1, chunk, stream);
        contents->size += got;
        contents->data[contents->size] = '\0';
    }
    status = ferror(stream) ? fail_system(err, path, "read", errno) : hd_error_within(err, status, "%s", path);
    if (status == HD_OK && contents->failed)
        status = hd_fail(err, HD_E_MEMORY, "%s: out of memory while reading it", path);
    fclose(stream);
    if (status != HD_OK)
        hd_buffer_free(contents);
    return status;
}

static bool bears_name(int descriptor, const char *name) {
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(name, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static void remove_if_abandoned(const char *name) {
    int descriptor = open(name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && bears_name(descriptor, name))
        unlink(name);
    close(descriptor);
}

/* As open. EEXIST means that another writer has the name. A file system without locks is no error. */
static int create_locked(const char *name) {
    remove_if_abandoned(name);
    int descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return -1;
    /* Until it is locked, another writer may take it for abandoned. */
    if ((flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) && bears_name(descriptor, name))
        return descriptor;
    close(descriptor);
    errno = EEXIST;
    return -1;
}

static hd_status open_temporary(hd_output *output, const struct stat *old, hd_error **err) {
    hd_buffer name = {0};
    int descriptor, slot = 0;
    do {
        name.size = 0;
        hd_buffer_printf(&name, "%s.hardy-%d.tmp", output->target, slot++);
        if (name.failed) {
            hd_buffer_free(&name);
            return hd_fail_memory(err);
        }
        descriptor = create_locked(name.data);
    } while (descriptor < 0 && errno == EEXIST && slot < MOST_WRITERS);
    if (descriptor < 0) {
        int code = errno;
        hd_buffer_free(&name);
        return fail_system(err, output->path, "write", code);
    }
    output->temporary = name.data;
    if (old)
        fchmod(descriptor, old->st_mode & 0777);
    output->stream = fdopen(descriptor, "w+b");
    if (output->stream)
        return HD_OK;
    unlink(name.data);
    close(descriptor);
    return hd_fail_memory(err);
}

hd_status hd_output_open(hd_output *output, const char *path, hd_error **err) {
    *output = (hd_output){0};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (path[0] == '\0')
        return hd_fail(err, HD_E_ARGUMENT, "the name of the file to write is empty");
    if (exists && S_ISDIR(old.st_mode))
        return fail_system(err, path, "write", EISDIR);
    if (exists && access(path, W_OK) != 0)
        return fail_system(err, path, "write", errno);
    char resolved[PATH_MAX]; /* a link stays, and its target is replaced */
    output->path = hd_strdup(path);
    output->target = hd_strdup(exists && realpath(path, resolved) ? resolved : path);
    hd_status status = HD_OK;
    if (!output->path || !output->target) {
        status = hd_fail_memory(err);
    } else if (exists && !S_ISREG(old.st_mode)) {
        output->stream = fopen(path, "wbe"); /* renaming would destroy a pipe or a device */
        if (!output->stream)
            status = fail_system(err, path, "write", errno);
    } else {
        status = open_temporary(output, exists ? &old : NULL, err);
    }
    if (status != HD_OK)
        hd_output_discard(output);
    return status;
}

void hd_output_set_locked(const hd_output *output, bool locked) {
    flock(fileno(output->stream), locked ? LOCK_EX | LOCK_NB : LOCK_UN);
}

/* Makes the rename itself last through a power cut. Some file systems cannot, which is no error. */
static void sync_folder_of(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        slash[1] = '\0';
    int descriptor = open(slash ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

static hd_status sync_output(const hd_output *output, hd_error **err) {
    if (fflush(output->stream) != 0 || ferror(output->stream) ||
        (output->temporary && fsync(fileno(output->stream)) != 0))
        return hd_fail_to_write(err, output->path, errno ? errno : EIO);
    return HD_OK;
}

/* The lock is still held, or the name might be another writer's by now. */
static hd_status take_place(hd_output *output, hd_error **err) {
    if (!output->temporary)
        return HD_OK;
    if (!bears_name(fileno(output->stream), output->temporary))
        return hd_fail(err, HD_E_IO, "%s: cannot write: another program has removed %s; save it again",
                       output->path, output->temporary);
    if (rename(output->temporary, output->target) != 0)
        return hd_fail_to_write(err, output->path, errno);
    hd_free(output->temporary);
    output->temporary = NULL;
    return HD_OK;
}

/* Nothing slow comes between the renames, so that a kill can hardly part the files. */
static hd_status finish_all(hd_output outputs[], size_t count, hd_status status, hd_error **err) {
    for (size_t i = 0; i < count && status == HD_OK; i++)
        status = take_place(&outputs[i], err);
    for (size_t i = 0; i < count; i++) {
        if (status == HD_OK && outputs[i].target)
            sync_folder_of(outputs[i].target);
        hd_output_discard(&outputs[i]);
    }
    return status;
}

hd_status hd_output_commit(hd_output *output, hd_error **err) {
    hd_output_group *group = open_group;
    hd_status status = sync_output(output, err);
    if (status == HD_OK && group && !HD_RESERVE(group->waiting, group->capacity, group->count + 1))
        status = hd_fail_memory(err);
    if (status != HD_OK || !group)
        return finish_all(output, 1, status, err);
    group->waiting[group->count++] = *output;
    *output = (hd_output){0};
    return HD_OK;
}

void hd_output_discard(hd_output *output) {
    if (output->stream && output->temporary && bears_name(fileno(output->stream), output->temporary))
        unlink(output->temporary);
    if (output->stream)
        fclose(output->stream);
    hd_free(output->temporary);
    hd_free(output->target);
    hd_free(output->path);
    *output = (hd_output){0};
}

void hd_output_group_begin(hd_output_group *group) {
    *group = (hd_output_group){.outer = open_group};
    open_group = group;
}

hd_status hd_output_group_end(hd_output_group *group, hd_status status, hd_error **err) {
    open_group = group->outer;
    status = finish_all(group->waiting, group->count, status, err);
    hd_free(group->waiting);
    return status;
}

hd_status hd_spool_open(const char *path, FILE **out, hd_error **err) {
    hd_output output = {.path = hd_strdup(path), .target = hd_strdup(path)};
    hd_status status = output.path && output.target ? open_temporary(&output, NULL, err) : hd_fail_memory(err);
    if (status == HD_OK)
        unlink(output.temporary);
    *out = output.stream;
    output.stream = NULL;
    hd_output_discard(&output);
    return status;
}

hd_status hd_file_write(const char *path, const void *bytes, size_t count, hd_error **err) {
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    if (count > 0)
        fwrite(bytes, 1, count, output.stream);
    return hd_output_commit(&output, err);
}

hd_status hd_check_writable(const char *path, hd_error **err) {
    HD_REQUIRE(path, err);
    struct stat about;
    if (stat(path, &about) == 0 && S_ISFIFO(about.st_mode))
        return HD_OK; /* opening and closing it would end its reader's input */
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    hd_output_discard(&output);
    return HD_OK;
}
