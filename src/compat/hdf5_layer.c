/* HDF5Data. One file at a time is held in memory, and batches run on into the next. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "compat/data_layer.h"
#include "formats/hdf5/hdf5.h"
#include "formats/text/text.h"

enum { FILE_STREAM, ROW_STREAM };

typedef struct top {
    const char *name;
    hd_type type;    /* of a batch */
    hd_tensor *rows; /* of the present file */
    hd_tensor *batch;
} top;

typedef struct hdf5_layer {
    hd_data_layer base;
    hd_arena arena;
    HD_PB_LIST(const char *) files;
    top *tops;
    size_t top_count;
    int64_t batch;
    bool shuffles;
    uint64_t seed;
    int64_t files_begun, row, row_count;
    int64_t *file_order, *row_order; /* if it shuffles */
    size_t row_capacity;
} hdf5_layer;

static hd_status read_top(hdf5_layer *layer, hd_hdf5 *file, const char *path, top *own, hd_error **err) {
    hd_tensor_release(own->rows);
    own->rows = NULL;
    HD_TRY(hd_hdf5_read(file, own->name, HD_FLOAT32, &own->rows, err));
    hd_type type = own->rows->view.type;
    if (type.rank == 0 || hd_type_count(&type) == 0)
        return hd_fail(err, HD_E_SHAPE, "%s: dataset '%s' is %s; it needs a row for each sample", path,
                       own->name, hd_shape_text(&type).text);
    int64_t rows = layer->tops[0].rows->view.type.dims[0];
    if (type.dims[0] != rows)
        return hd_fail(err, HD_E_SHAPE,
                       "%s: dataset '%s' has %" PRId64 " rows, and '%s' has %" PRId64
                       "; give each a row for each sample",
                       path, own->name, type.dims[0], layer->tops[0].name, rows);
    type.dims[0] = layer->batch;
    if (own->type.rank == 0)
        own->type = type;
    if (!hd_same_shape(&type, &own->type))
        return hd_fail(
            err, HD_E_SHAPE,
            "%s: dataset '%s' makes batches of %s, but the files before it make %s; give all rows one shape",
            path, own->name, hd_shape_text(&type).text, hd_shape_text(&own->type).text);
    return hd_type_check(&type, err);
}

static hd_status read_file(hdf5_layer *layer, const char *path, hd_error **err) {
    hd_hdf5 *file;
    hd_status status = hd_hdf5_open(path, &file, err);
    for (size_t i = 0; i < layer->top_count && status == HD_OK; i++)
        status = read_top(layer, file, path, &layer->tops[i], err);
    hd_hdf5_close(file);
    return status;
}

static uint64_t shuffle_key(const hdf5_layer *layer, uint64_t stream) {
    return hd_random_bits(hd_random_bits(layer->seed, stream), (uint64_t)layer->files_begun);
}

static hd_status begin_next_file(hdf5_layer *layer, hd_error **err) {
    int64_t count = (int64_t)layer->files.count, at = layer->files_begun % count;
    if (layer->shuffles && at == 0)
        hd_random_permutation(shuffle_key(layer, FILE_STREAM), layer->file_order, count);
    if (count > 1 || layer->files_begun == 0)
        HD_TRY(read_file(layer, layer->files.items[layer->shuffles ? layer->file_order[at] : at], err));
    int64_t rows = layer->tops[0].rows->view.type.dims[0];
    if (layer->shuffles && !HD_RESERVE(layer->row_order, layer->row_capacity, (size_t)rows))
        return hd_fail_memory(err);
    if (layer->shuffles)
        hd_random_permutation(shuffle_key(layer, ROW_STREAM), layer->row_order, rows);
    layer->files_begun++;
    layer->row = 0;
    layer->row_count = rows;
    return HD_OK;
}

static hd_status next_batch(hd_data_layer *base, hd_tensor *tops[], hd_error **err) {
    hdf5_layer *layer = (hdf5_layer *)base;
    for (size_t i = 0; i < layer->top_count; i++) {
        hd_type type = layer->tops[i].type;
        type.dims[0] = hd_shard_rows(base->shard);
        HD_TRY(hd_tensor_renew(&layer->tops[i].batch, &type, err));
        tops[i] = layer->tops[i].batch;
    }
    for (int64_t sample = -base->shard.first; sample < layer->batch - base->shard.first;
         sample++, layer->row++) {
        if (layer->row == layer->row_count) /* as it stays after a failure */
            HD_TRY(begin_next_file(layer, err));
        if (sample < 0 || sample >= hd_shard_rows(base->shard))
            continue;
        size_t row = (size_t)(layer->shuffles ? layer->row_order[layer->row] : layer->row);
        for (const top *own = layer->tops; own < layer->tops + layer->top_count; own++) {
            size_t bytes = hd_type_bytes(&own->type) / (size_t)layer->batch;
            memcpy((char *)hd_view_data(&own->batch->view) + (size_t)sample * bytes,
                   (const char *)hd_tensor_data(own->rows) + row * bytes, bytes);
        }
    }
    return HD_OK;
}

/* One pass over the files tells their rows. Further whole passes need no reading. */
static hd_status pass_over(hd_data_layer *base, int64_t samples, hd_error **err) {
    hdf5_layer *layer = (hdf5_layer *)base;
    for (int64_t passed = 0; samples > layer->row_count;) {
        samples -= layer->row_count;
        passed += layer->row_count;
        int64_t epochs = layer->files_begun == (int64_t)layer->files.count ? (samples - 1) / passed : 0;
        samples -= epochs * passed;
        layer->files_begun += epochs * (int64_t)layer->files.count;
        HD_TRY(begin_next_file(layer, err));
    }
    layer->row = samples;
    return HD_OK;
}

static void close_layer(hd_data_layer *base) {
    hdf5_layer *layer = (hdf5_layer *)base;
    for (size_t i = 0; i < layer->top_count; i++) {
        hd_tensor_release(layer->tops[i].rows);
        hd_tensor_release(layer->tops[i].batch);
    }
    hd_free(layer->row_order);
    hd_arena_free(&layer->arena);
    hd_free(layer);
}

/* Caffe splits at every blank. A whole line that names a file is kept together. */
static const char *next_path(char **rest) {
    if (!*rest)
        return NULL;
    char *line = *rest += strspn(*rest, " \t"), *end = line + strcspn(line, "\n");
    while (end > line && strchr(" \t", end[-1]))
        end--;
    char after = *end;
    *end = '\0';
    if (access(line, F_OK) == 0) {
        *rest = after ? end + 1 : NULL;
        return line;
    }
    *end = after;
    return strsep(rest, " \t\n\v\f");
}

/* Each file must be there from the start, so that a slip does not end a run hours later. */
static hd_status list_files(hdf5_layer *layer, const char *source, const hd_buffer *text, hd_error **err) {
    char *rest = hd_arena_strdup(&layer->arena, hd_buffer_text(text));
    if (!rest)
        return hd_fail_memory(err);
    for (const char *word; (word = next_path(&rest));) {
        if (!word[0])
            continue;
        FILE *stream;
        hd_status status = hd_file_open(word, &stream, err);
        HD_TRY(hd_error_within(err, status, "%s", source));
        fclose(stream);
        const char **entry = HD_PB_APPEND(&layer->arena, layer->files);
        if (!entry)
            return hd_fail_memory(err);
        *entry = word;
    }
    if (layer->files.count == 0)
        return hd_fail(err, HD_E_FORMAT, "%s: it lists no files; write the path of an HDF5 file on each line",
                       source);
    layer->file_order = hd_arena_alloc(&layer->arena, layer->files.count, sizeof *layer->file_order);
    return layer->file_order ? HD_OK : hd_fail_memory(err);
}

static hd_status read_list(hdf5_layer *layer, const char *source, hd_error **err) {
    hd_buffer text = {0};
    HD_TRY(hd_read_unzipped(source, &text, err));
    hd_status status =
        hd_is_hdf5(text.data, text.size)
            ? hd_fail(err, HD_E_FORMAT,
                      "this is an HDF5 file; the source must be a text file that lists such files")
            : hd_decode_text(&text, err);
    status =
        status == HD_OK ? list_files(layer, source, &text, err) : hd_error_within(err, status, "%s", source);
    hd_buffer_free(&text);
    return status;
}

hd_status hd_open_hdf5_layer(const hd_data_layer_request *request, hd_data_layer **out, hd_error **err) {
    const caffe_hdf5_data *param = CAFFE_PARAM(request->layer, hdf5_data);
    const caffe_strings *names = &request->layer->top;
    HD_TRY(hd_check_data_source("hdf5_data_param", param->source, param->batch_size.value, err));
    if (request->layer->transform_param)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "HDF5Data takes no transform_param; store the data as the net needs it, or add a Scale layer");
    if (names->count == 0)
        return hd_fail(err, HD_E_ARGUMENT, "it has no top; give it one for each dataset to read");
    hdf5_layer *layer = hd_alloc(sizeof *layer);
    if (!layer)
        return hd_fail_memory(err);
    *layer = (hdf5_layer){
        .base = {next_batch, pass_over, close_layer, hd_shard_of(request->ranks, param->batch_size.value)},
        .batch = param->batch_size.value,
        .shuffles = param->shuffle.value != 0,
        .seed = request->seed};
    *out = &layer->base;
    layer->tops = hd_arena_alloc(&layer->arena, names->count, sizeof *layer->tops);
    for (; layer->top_count < names->count; layer->top_count++)
        if (!layer->tops || !(layer->tops[layer->top_count].name =
                                  hd_arena_strdup(&layer->arena, names->items[layer->top_count])))
            return hd_fail_memory(err);
    HD_TRY(read_list(layer, param->source, err));
    HD_TRY(begin_next_file(layer, err));
    for (size_t i = 0; i < layer->top_count; i++)
        request->shapes[i] = layer->tops[i].type;
    return HD_OK;
}
