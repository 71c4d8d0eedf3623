/* Pictures in RecordIO files: one file, or a folder of them whose names tell their parts. Only the labels and
 * the places of the records are kept in memory. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "data/dataset.h"
#include "formats/mxnet/recordio.h"

typedef struct record_source {
    hd_source base;
    const char *path;
    hd_record_file file;
    int64_t *offsets;
    size_t capacity;
    hd_tensor *targets;
} record_source;

static hd_status load_picture(const record_source *source, int64_t index, hd_picture *picture, hd_error **err) {
    hd_packed_record record = {0};
    hd_status status = hd_packed_record_read(&source->file, source->offsets[index], true, &record, err);
    if (status == HD_OK) {
        status = hd_picture_decode(&record.picture, picture, err);
        status = hd_error_within(err, status, "picture %" PRId64, index);
    }
    hd_packed_record_free(&record);
    return status;
}

static hd_status fetch(const hd_source *base, const hd_dataset *dataset, int64_t index, hd_variation variation,
                       void *sample, void *target, hd_error **err) {
    const record_source *source = (const record_source *)base;
    size_t bytes = hd_type_bytes(&dataset->target);
    if (target)
        memcpy(target, (const char *)hd_view_data(&source->targets->view) + (size_t)index * bytes, bytes);
    hd_picture picture;
    hd_status status = load_picture(source, index, &picture, err);
    if (status == HD_OK) {
        status = hd_picture_to_sample(dataset, &picture, variation, sample, err);
        hd_free(picture.memory);
    }
    return hd_error_within(err, status, "%s", source->path);
}

static void close_source(hd_source *base) {
    record_source *source = (record_source *)base;
    if (source->file.stream)
        fclose(source->file.stream);
    hd_free(source->offsets);
    hd_tensor_release(source->targets);
}

/* InsightFace's sets begin with a record that has no picture, and end with more. Their first label is the
 * class. */
static hd_status list_records(record_source *source, bool needs_labels, hd_packed_record *record,
                              hd_buffer *labels, size_t *width, hd_error **err) {
    bool takes_first = false;
    for (int64_t offset = 0; offset < source->file.size; offset = record->next) {
        HD_TRY(hd_packed_record_read(&source->file, offset, false, record, err));
        takes_first |= offset == 0 && record->picture_size == 0;
        if (record->picture_size == 0)
            continue;
        size_t count = takes_first || !needs_labels ? 1 : record->label_count;
        if (source->base.count > 0 && count != *width)
            return hd_fail(err, HD_E_UNSUPPORTED,
                           "picture %" PRId64
                           " has %zu labels, and the first has %zu; lists of boxes are no targets "
                           "for this command",
                           source->base.count, count, *width);
        *width = count;
        hd_buffer_append(labels, record->labels.data, count * sizeof(float));
        if (labels->failed || !HD_RESERVE(source->offsets, source->capacity, (size_t)source->base.count + 1))
            return hd_fail_memory(err);
        source->offsets[source->base.count++] = offset;
    }
    return source->base.count > 0 ? HD_OK : hd_fail(err, HD_E_FORMAT, "it holds no picture");
}

/* The labels are the caller's to release. */
static hd_status add_part(hd_dataset *dataset, hd_part part, const char *path, hd_tensor **out,
                          hd_error **err) {
    if (dataset->sources[part])
        return hd_fail(err, HD_E_FORMAT,
                       "%s: this is a second file of %s data; name one, or call the other val.rec", path,
                       hd_part_name(part));
    record_source *source = hd_arena_alloc(&dataset->arena, 1, sizeof *source);
    if (!source || !(source->path = hd_arena_strdup(&dataset->arena, path)))
        return hd_fail_memory(err);
    source->base = (hd_source){.fetch = fetch, .close = close_source};
    dataset->sources[part] = &source->base;
    HD_TRY(hd_record_file_open(path, &source->file, err));
    hd_packed_record record = {0};
    hd_buffer labels = {0};
    size_t width = 0;
    hd_status status = list_records(source, !dataset->samples_are_targets, &record, &labels, &width, err);
    const int64_t dims[] = {source->base.count, (int64_t)width};
    if (status == HD_OK)
        status = hd_tensor_create(HD_FLOAT32, dims, width > 1 ? 2 : 1, out, err);
    if (status == HD_OK)
        status = hd_tensor_write(*out, labels.data, labels.size, err);
    hd_packed_record_free(&record);
    hd_buffer_free(&labels);
    return hd_error_within(err, status, "%s", path);
}

/* By a word of its name, as in "cifar10_val.rec". */
static hd_part part_of(const char *name) {
    for (; *name; name += strspn(name, "_-. ")) {
        size_t length = strcspn(name, "_-. ");
        if (hd_part_named(name, length) >= 0)
            return hd_part_named(name, length);
        name += length;
    }
    return HD_PART_TRAINING;
}

static hd_status add_parts(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                           hd_tensor *labels[], hd_error **err) {
    if (!listing)
        return add_part(dataset, HD_PART_TRAINING, request->path, &labels[HD_PART_TRAINING], err);
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i], *path = hd_join_path(&dataset->arena, request->path, name);
        if (!path)
            return hd_fail_memory(err);
        if (hd_ends_with(name, ".rec"))
            HD_TRY(add_part(dataset, part_of(name), path, &labels[part_of(name)], err));
    }
    return HD_OK;
}

static hd_status settle(hd_dataset *dataset, const hd_data_request *request, hd_tensor *const labels[],
                        hd_error **err) {
    hd_tensor *ready[HD_PART_COUNT] = {NULL};
    hd_status status =
        dataset->samples_are_targets ? HD_OK : hd_settle_targets(dataset, request, labels, ready, err);
    const record_source *first = NULL;
    for (hd_part part = HD_PART_COUNT; part-- > 0;) {
        if (!dataset->sources[part])
            continue;
        ((record_source *)dataset->sources[part])->targets = ready[part];
        first = (const record_source *)dataset->sources[part];
    }
    if (status != HD_OK || !first)
        return hd_error_within(err, status, "%s", request->path);
    hd_picture picture;
    status = load_picture(first, 0, &picture, err);
    if (status == HD_OK) {
        status = hd_settle_pictures(dataset, request, &picture, err);
        hd_free(picture.memory);
    }
    return hd_error_within(err, status, "%s", first->path);
}

bool hd_lists_record_files(const hd_listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        if (hd_ends_with(listing->names[i], ".rec"))
            return true;
    return false;
}

hd_status hd_open_record_files(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                               hd_error **err) {
    dataset->kind = "images";
    hd_tensor *labels[HD_PART_COUNT] = {NULL};
    hd_status status = add_parts(dataset, request, listing, labels, err);
    if (status == HD_OK)
        status = settle(dataset, request, labels, err);
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        hd_tensor_release(labels[part]);
    return status;
}
