/* Making an LMDB of Datum records from a list of pictures, and its mean. */
#include <inttypes.h>

#include "base/context.h"
#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "base/random.h"
#include "compat/record.h"
#include "formats/caffe/caffe.h"
#include "hardy/solver.h"

/* The threads decode this many pictures at a time. */
enum { GROUP = 64, MOST_WARNINGS = 20 };

typedef struct entry {
    const struct hd_listed_image *image;
    hd_type shape;
    hd_buffer datum;
    hd_status status;
    hd_error *error;
} entry;

typedef struct conversion {
    hd_context *context;
    const char *list_path;
    hd_imageset_options options;
    hd_arena arena;
    hd_image_list list;
    int64_t *order;
    hd_lmdb_writer *writer;
    entry group[GROUP];
    hd_type first_shape;
    int64_t written, skipped, unlike;
} conversion;

static hd_status report_progress(const hd_imageset_options *options, int64_t done, int64_t total,
                                 hd_error **err) {
    if (options->on_progress && !options->on_progress(options->user, done, total))
        return hd_fail(err, HD_E_CANCELLED, "the work was cancelled");
    return HD_OK;
}

static hd_status encode_datum(const caffe_datum *datum, hd_buffer *bytes, hd_error **err) {
    size_t size = hd_pb_encoded_size(&caffe_datum_table, datum);
    FILE *stream = hd_buffer_reserve(bytes, size) ? fmemopen(bytes->data, size + 1, "w") : NULL;
    if (!stream)
        return hd_fail_memory(err);
    hd_pb_encode(&caffe_datum_table, datum, stream);
    fclose(stream);
    bytes->size = size;
    return HD_OK;
}

/* A file is stored as it is if decoding it gives what was asked for. */
static hd_status encode_picture(const char *path, const hd_record *record, hd_buffer *file, hd_error **err) {
    return record->is_altered ? hd_record_encode(record, file, err) : hd_file_read(path, file, err);
}

static hd_status make_datum(const hd_imageset_options *options, entry *item, hd_record *record, hd_buffer *file,
                            hd_error **err) {
    hd_record_shape shape = {options->gray ? 1 : 3, options->resize_height, options->resize_width};
    HD_TRY(hd_record_from_file(item->image->path, shape, record, err));
    item->shape = HD_TYPE(HD_UINT8, record->channels, record->height, record->width);
    caffe_datum datum = {.label = {item->image->label, true}, .encoded = {options->encoded != 0, true}};
    if (options->encoded) {
        HD_TRY(encode_picture(item->image->path, record, file, err));
        datum.data = (hd_pb_bytes){file->data, file->size};
    } else {
        datum.channels = (hd_pb_int){record->channels, true};
        datum.height = (hd_pb_int){record->height, true};
        datum.width = (hd_pb_int){record->width, true};
        datum.data = (hd_pb_bytes){record->bytes, (size_t)hd_record_count(record)};
    }
    return encode_datum(&datum, &item->datum, err);
}

static void prepare_entry(void *job, int64_t index, int worker) {
    (void)worker;
    conversion *work = job;
    entry *item = &work->group[index];
    hd_record record = {0};
    hd_buffer file = {0};
    item->status = make_datum(&work->options, item, &record, &file, &item->error);
    hd_buffer_free(&file);
    hd_arena_free(&record.arena);
}

static hd_status store_entry(conversion *work, const entry *item, int64_t position, hd_error **err) {
    if (item->status == HD_E_MEMORY)
        return hd_fail_memory(err);
    if (item->status != HD_OK) {
        if (++work->skipped <= MOST_WARNINGS)
            hd_warn(work->context, "%s:%" PRId64 " is left out: %s", work->list_path, item->image->line,
                    hd_error_message(item->error));
        return HD_OK;
    }
    if (work->written++ == 0)
        work->first_shape = item->shape;
    work->unlike += !hd_same_shape(&item->shape, &work->first_shape);
    if (work->unlike > 0 && work->options.check_size)
        return hd_fail(
            err, HD_E_SHAPE, "%s: it is %s, but the first picture is %s; resize them all to one size",
            item->image->path, hd_shape_text(&item->shape).text, hd_shape_text(&work->first_shape).text);
    char key[512];
    snprintf(key, sizeof key, "%08" PRId64 "_%s", position, item->image->name);
    return hd_lmdb_append(work->writer, key, item->datum.data, item->datum.size, err);
}

static hd_status store_group(conversion *work, int64_t first, hd_error **err) {
    int64_t count = hd_min(GROUP, work->list.count - first);
    for (int64_t i = 0; i < count; i++)
        work->group[i] = (entry){.image = &work->list.items[work->order ? work->order[first + i] : first + i]};
    hd_pool_run(work->context->pool, count, prepare_entry, work);
    hd_status status = HD_OK;
    for (int64_t i = 0; i < count; i++) {
        if (status == HD_OK)
            status = store_entry(work, &work->group[i], first + i, err);
        hd_buffer_free(&work->group[i].datum);
        hd_error_release(work->group[i].error);
    }
    return status == HD_OK ? report_progress(&work->options, first + count, work->list.count, err) : status;
}

static hd_status convert(conversion *work, const char *root, const char *database, hd_error **err) {
    if ((work->options.resize_height == 0) != (work->options.resize_width == 0))
        return hd_fail(err, HD_E_ARGUMENT, "only one of the height and the width is set; set both or neither");
    HD_TRY(hd_image_list_read(work->list_path, root, &work->arena, &work->list, err));
    if (work->options.shuffle) {
        work->order = hd_arena_alloc(&work->arena, (size_t)work->list.count, sizeof *work->order);
        if (!work->order)
            return hd_fail_memory(err);
        hd_random_permutation(work->options.seed, work->order, work->list.count);
    }
    HD_TRY(hd_lmdb_create(database, &work->writer, err));
    for (int64_t first = 0; first < work->list.count; first += GROUP)
        HD_TRY(store_group(work, first, err));
    if (work->written == 0)
        return hd_fail(err, HD_E_IO, "%s: none of its pictures can be read; check the root folder '%s'",
                       work->list_path, root);
    if (work->skipped > MOST_WARNINGS)
        hd_warn(work->context, "%s: %" PRId64 " pictures in all are left out", work->list_path, work->skipped);
    if (work->unlike > 0)
        hd_warn(work->context,
                "%s: the pictures differ in size, so they have no mean picture, and batches need a crop_size",
                work->list_path);
    return hd_lmdb_commit(work->writer, err);
}

hd_status hd_imageset_convert(hd_context *context, const char *root, const char *list, const char *database,
                              const hd_imageset_options *options, int64_t *count, hd_error **err) {
    HD_REQUIRE(context, err);
    HD_REQUIRE(root, err);
    HD_REQUIRE(list, err);
    HD_REQUIRE(database, err);
    conversion work = {.context = context, .list_path = list};
    HD_TRY(hd_options_read(&work.options, sizeof work.options, options, err));
    hd_status status = convert(&work, root, database, err);
    hd_lmdb_writer_destroy(work.writer);
    hd_arena_free(&work.arena);
    if (count)
        *count = status == HD_OK ? work.written : 0;
    return status;
}

static hd_status add_record(const hd_record *record, hd_tensor **sum, hd_error **err) {
    hd_type type = HD_TYPE(HD_FLOAT64, 1, record->channels, record->height, record->width);
    if (!*sum)
        HD_TRY(hd_tensor_zeros(&type, sum, err));
    if (!hd_same_shape(&type, &(*sum)->view.type))
        return hd_fail(
            err, HD_E_SHAPE,
            "it is %s, but the first is %s; make the database with --resize_height and --resize_width",
            hd_shape_text(&type).text, hd_shape_text(&(*sum)->view.type).text);
    double *values = hd_view_data(&(*sum)->view);
    for (int64_t i = 0, count = hd_record_count(record); i < count; i++)
        values[i] += record->bytes ? (double)record->bytes[i] : record->reals[i];
    return HD_OK;
}

static hd_status average(hd_lmdb_reader *reader, const char *database, const hd_imageset_options *options,
                         hd_tensor **mean, hd_error **err) {
    int64_t count = hd_lmdb_count(reader), done = 0;
    do {
        hd_record record = {0};
        hd_status status = hd_record_from_lmdb(reader, database, 0, &record, err);
        if (status == HD_OK && (status = add_record(&record, mean, err)) != HD_OK)
            hd_error_prefix(err, "%s: record %" PRId64, database, done + 1);
        hd_arena_free(&record.arena);
        HD_TRY(status);
        HD_TRY(report_progress(options, ++done, count, err));
    } while (done < count);
    double *values = hd_view_data(&(*mean)->view);
    for (int64_t i = 0; i < hd_tensor_count(*mean); i++)
        values[i] /= (double)count;
    return HD_OK;
}

/* With the four old sizes, which scripts read. */
static hd_status save_mean(const hd_tensor *mean, const char *path, hd_error **err) {
    const int64_t *dims = hd_tensor_dims(mean);
    caffe_blob blob = {.num = {1, true},
                       .channels = {dims[1], true},
                       .height = {dims[2], true},
                       .width = {dims[3], true},
                       .data = {hd_view_data(&mean->view), (size_t)hd_tensor_count(mean), 0}};
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    hd_pb_encode(&caffe_blob_table, &blob, output.stream);
    return hd_output_commit(&output, err);
}

hd_status hd_imageset_mean(const char *database, const char *path, const hd_imageset_options *options,
                           hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(database, err);
    hd_imageset_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_lmdb_reader *reader;
    HD_TRY(hd_lmdb_open(database, &reader, err));
    hd_tensor *wide = NULL;
    hd_status status = average(reader, database, &given, &wide, err);
    hd_lmdb_close(reader);
    if (status == HD_OK)
        status = hd_tensor_convert(wide, HD_FLOAT32, out, err);
    hd_tensor_release(wide);
    if (status == HD_OK && path && (status = save_mean(*out, path, err)) != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}
