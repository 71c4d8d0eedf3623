/* Data and ImageData, which differ only in where their records come from. A thread prepares their batches
 * ahead. */
#include <inttypes.h>

#include "base/error.h"
#include "base/random.h"
#include "compat/data_layer.h"
#include "compat/transform.h"
#include "data/prefetch.h"

enum { SHUFFLE_STREAM, TRANSFORM_STREAM, SKIP_STREAM };

typedef struct picture_layer {
    hd_data_layer base;
    hd_arena arena;
    const char *source;
    hd_data_transform transform;
    bool has_labels;
    uint64_t seed;
    int64_t position; /* of the next record, counted through all epochs */

    hd_lmdb_reader *database; /* or else: */
    hd_image_list list;
    hd_record_shape shape;
    int64_t *order, ordered_epoch; /* if the list is shuffled */

    hd_tensor *slots[HD_PREFETCH_SLOTS][2];
    hd_prefetcher *prefetcher; /* once the first batch is asked for; then all the above is its thread's */
} picture_layer;

static const struct hd_listed_image *listed_at(picture_layer *layer, int64_t position) {
    int64_t epoch = position / layer->list.count, at = position % layer->list.count;
    if (layer->order && layer->ordered_epoch != epoch) {
        uint64_t key = hd_random_bits(hd_random_bits(layer->seed, SHUFFLE_STREAM), (uint64_t)epoch);
        hd_random_permutation(key, layer->order, layer->list.count);
        layer->ordered_epoch = epoch;
    }
    return &layer->list.items[layer->order ? layer->order[at] : at];
}

static hd_status within_record(picture_layer *layer, hd_status status, hd_error **err) {
    if (layer->database)
        return hd_error_within(err, status, "%s: record %" PRId64, layer->source,
                               layer->position % hd_lmdb_count(layer->database) + 1);
    return hd_error_within(err, status, "%s:%" PRId64, layer->source, listed_at(layer, layer->position)->line);
}

/* Gives the record at layer->position, and the type of a batch that begins with it. */
static hd_status read_record(picture_layer *layer, hd_record *record, hd_type *type, hd_error **err) {
    if (layer->database) {
        HD_TRY(hd_record_from_lmdb(layer->database, layer->source, layer->transform.channels, record, err));
    } else {
        const struct hd_listed_image *image = listed_at(layer, layer->position);
        record->label = image->label;
        HD_TRY(within_record(layer, hd_record_from_file(image->path, layer->shape, record, err), err));
    }
    return within_record(
        layer, hd_transform_type(&layer->transform, record, hd_shard_rows(layer->base.shard), type, err), err);
}

static hd_status fail_other_size(picture_layer *layer, const hd_type *own, const hd_type *batch,
                                 hd_error **err) {
    hd_error_set(err, "it would make a batch of %s, but those before it make %s; %s, or set batch_size to 1",
                 hd_shape_text(own).text, hd_shape_text(batch).text,
                 layer->database ? "make the database with --resize_height and --resize_width"
                                 : "set new_height and new_width");
    return within_record(layer, HD_E_SHAPE, err);
}

/* The first record of a batch decides its shape. */
static hd_status add_record(picture_layer *layer, int64_t index, hd_record *record, hd_tensor *tops[2],
                            hd_error **err) {
    hd_type type;
    HD_TRY(read_record(layer, record, &type, err));
    if (index == 0) {
        HD_TRY(hd_tensor_renew(&tops[0], &type, err));
        HD_TRY(hd_tensor_renew(&tops[1], &HD_TYPE(HD_FLOAT32, type.dims[0]), err));
    }
    if (!hd_same_shape(&type, &tops[0]->view.type))
        return fail_other_size(layer, &type, &tops[0]->view.type, err);
    uint64_t key = hd_random_bits(hd_random_bits(layer->seed, TRANSFORM_STREAM), (uint64_t)layer->position++);
    float *samples = hd_view_data(&tops[0]->view), *labels = hd_view_data(&tops[1]->view);
    hd_transform_apply(&layer->transform, record, key, samples + index * hd_dims_product(&type, 1, type.rank));
    labels[index] = (float)record->label;
    return HD_OK;
}

/* Passes over records, such as those of other ranks, without decoding them. */
static hd_status skip(picture_layer *layer, int64_t count, hd_error **err) {
    hd_lmdb_record unread;
    for (int64_t i = 0; layer->database && i < count % hd_lmdb_count(layer->database); i++)
        HD_TRY(hd_lmdb_next(layer->database, &unread, err));
    layer->position += count;
    return HD_OK;
}

static hd_status fill(void *user, int64_t step, const atomic_bool *stopping, hd_error **err) {
    picture_layer *layer = user;
    hd_shard shard = layer->base.shard;
    hd_status status = skip(layer, shard.first, err);
    for (int64_t i = 0; i < hd_shard_rows(shard) && status == HD_OK && !*stopping; i++) {
        hd_record record = {0};
        status = add_record(layer, i, &record, layer->slots[step % HD_PREFETCH_SLOTS], err);
        hd_arena_free(&record.arena);
    }
    return status == HD_OK ? skip(layer, shard.whole - shard.first - hd_shard_rows(shard), err) : status;
}

static hd_status next_batch(hd_data_layer *base, hd_tensor *tops[], hd_error **err) {
    picture_layer *layer = (picture_layer *)base;
    if (!layer->prefetcher)
        HD_TRY(hd_prefetcher_create(fill, layer, 0, &layer->prefetcher, err));
    int64_t step;
    HD_TRY(hd_prefetcher_next(layer->prefetcher, &step, err));
    for (int top = 0; top <= layer->has_labels; top++)
        tops[top] = layer->slots[step % HD_PREFETCH_SLOTS][top];
    return HD_OK;
}

static hd_status pass_over(hd_data_layer *base, int64_t samples, hd_error **err) {
    return skip((picture_layer *)base, samples, err);
}

static void close_layer(hd_data_layer *base) {
    picture_layer *layer = (picture_layer *)base;
    hd_prefetcher_destroy(layer->prefetcher);
    for (int slot = 0; slot < HD_PREFETCH_SLOTS; slot++) {
        hd_tensor_release(layer->slots[slot][0]);
        hd_tensor_release(layer->slots[slot][1]);
    }
    hd_lmdb_close(layer->database);
    hd_transform_free(&layer->transform);
    hd_arena_free(&layer->arena);
    hd_free(layer);
}

static hd_status begin_opening(const hd_data_layer_request *request, const char *source, int64_t batch,
                               hd_data_layer **out, hd_error **err) {
    size_t tops = request->layer->top.count;
    if (tops < 1 || tops > 2)
        return hd_fail(err, HD_E_ARGUMENT,
                       "it has %zu tops; give it one for the data, and perhaps one for the labels", tops);
    picture_layer *layer = hd_alloc(sizeof *layer);
    if (!layer)
        return hd_fail_memory(err);
    *layer = (picture_layer){.base = {next_batch, pass_over, close_layer, hd_shard_of(request->ranks, batch)},
                             .has_labels = tops == 2,
                             .seed = request->seed,
                             .ordered_epoch = -1};
    *out = &layer->base;
    layer->source = hd_arena_strdup(&layer->arena, source);
    if (!layer->source)
        return hd_fail_memory(err);
    return hd_transform_open(CAFFE_PARAM(request->layer, transform), request->training, &layer->transform, err);
}

static hd_status measure_tops(picture_layer *layer, hd_type shapes[], hd_error **err) {
    hd_record record = {0};
    hd_status status = read_record(layer, &record, &shapes[0], err);
    hd_arena_free(&record.arena);
    if (layer->database)
        hd_lmdb_rewind(layer->database);
    shapes[0].dims[0] = layer->base.shard.whole;
    if (layer->has_labels)
        shapes[1] = HD_TYPE(HD_FLOAT32, layer->base.shard.whole);
    return status;
}

/* Caffe moves these only in a net of V1 layers. */
#define HAS_OLD_TRANSFORM(param)                                                                               \
    ((param)->scale.present || (param)->mean_file || (param)->crop_size.present || (param)->mirror.present)

static void warn_of_old_transform(const hd_data_layer_request *request, const char *param) {
    hd_warn(request->context,
            "layer '%s': scale, mean_file, crop_size and mirror have no effect in %s, in Caffe as here; move "
            "them to "
            "transform_param",
            request->layer->name ? request->layer->name : "", param);
}

hd_status hd_open_database_layer(const hd_data_layer_request *request, hd_data_layer **out, hd_error **err) {
    const caffe_data *param = CAFFE_PARAM(request->layer, data);
    HD_TRY(hd_check_data_source("data_param", param->source, param->batch_size.value, err));
    if (param->backend.value != CAFFE_LMDB)
        return hd_fail(
            err, HD_E_UNSUPPORTED,
            "its backend is LevelDB (LEVELDB%s), which Hardy does not read; write 'backend: LMDB', and make %s "
            "with 'hardy convert_imageset' if it is no LMDB",
            param->backend.present ? "" : ", the default", param->source);
    if (HAS_OLD_TRANSFORM(param))
        warn_of_old_transform(request, "data_param");
    HD_TRY(begin_opening(request, param->source, param->batch_size.value, out, err));
    picture_layer *layer = (picture_layer *)*out;
    HD_TRY(hd_lmdb_open(param->source, &layer->database, err));
    return measure_tops(layer, request->shapes, err);
}

hd_status hd_open_image_layer(const hd_data_layer_request *request, hd_data_layer **out, hd_error **err) {
    const caffe_image_data *param = CAFFE_PARAM(request->layer, image_data);
    HD_TRY(hd_check_data_source("image_data_param", param->source, param->batch_size.value, err));
    if ((param->new_height.value == 0) != (param->new_width.value == 0))
        return hd_fail(err, HD_E_ARGUMENT, "it has only one of new_height and new_width; give both or neither");
    if (HAS_OLD_TRANSFORM(param))
        warn_of_old_transform(request, "image_data_param");
    HD_TRY(begin_opening(request, param->source, param->batch_size.value, out, err));
    picture_layer *layer = (picture_layer *)*out;
    layer->shape =
        (hd_record_shape){param->is_color.value ? 3 : 1, param->new_height.value, param->new_width.value};
    HD_TRY(hd_image_list_read(param->source, param->root_folder ? param->root_folder : "", &layer->arena,
                              &layer->list, err));
    if (param->shuffle.value &&
        !(layer->order = hd_arena_alloc(&layer->arena, (size_t)layer->list.count, sizeof *layer->order)))
        return hd_fail_memory(err);
    if (param->rand_skip.value > 0)
        layer->position = hd_random_below(layer->seed, SKIP_STREAM, param->rand_skip.value);
    return measure_tops(layer, request->shapes, err);
}
