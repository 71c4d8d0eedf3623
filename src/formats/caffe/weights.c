/* Loading a model's weights by the names of its layers. */
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "formats/caffe/blob.h"
#include "formats/hdf5/hdf5.h"
#include "formats/name_list.h"

/* Of a .caffemodel only the names and the blobs are read, since forks give the other numbers other meanings. */
typedef struct saved_layer {
    const char *name;
    hd_pb_bytes v0;
    HD_PB_LIST(hd_pb_bytes) blobs;
} saved_layer;

typedef struct saved_net {
    HD_PB_LIST(saved_layer) layers, layer;
} saved_net;

/* clang-format off */
static const hd_pb_message v1_table = HD_PB_TABLE("V1LayerParameter", saved_layer,
    HD_PB_FIELD(saved_layer, v0, 1, SINGLE, BYTES),
    HD_PB_FIELD(saved_layer, name, 4, SINGLE, STRING),
    HD_PB_FIELD(saved_layer, blobs, 6, REPEATED, BYTES));
static const hd_pb_message layer_table = HD_PB_TABLE("LayerParameter", saved_layer,
    HD_PB_FIELD(saved_layer, name, 1, SINGLE, STRING),
    HD_PB_FIELD(saved_layer, blobs, 7, REPEATED, BYTES));
static const hd_pb_message net_table = HD_PB_TABLE("NetParameter", saved_net,
    HD_PB_CHILD(saved_net, layers, 2, REPEATED, v1_table),
    HD_PB_CHILD(saved_net, layer, 100, REPEATED, layer_table));
/* clang-format on */

bool hd_caffe_is_weights(const hd_buffer *contents) {
    hd_arena arena = {0};
    saved_net net = {0};
    if (contents->size == 0 || contents->data[0] == 0x08) /* as ONNX begins */
        return false;
    hd_pb_decode(&net_table, contents->data, contents->size, &arena, &net, NULL); /* it may be cut short */
    const saved_layer *first = net.layer.count ? net.layer.items : net.layers.items;
    bool found = first && (first->name || first->v0.data);
    hd_arena_free(&arena);
    return found;
}

/* Loading. All that can be refused is, before any parameter changes. */

typedef struct transfer {
    hd_caffe_layer *layer;
    const hd_caffe_blob *to;
    caffe_blob from;
} transfer;

typedef struct loading {
    hd_model *model;
    hd_caffe_net *net;
    const char *path;
    hd_arena arena;
    HD_PB_LIST(transfer) transfers;
    hd_names given;  /* the variables that they go to */
    hd_names met;    /* for each name in the file, the place of the layer that it last went to */
    hd_bundle *held; /* the tensors that transfers borrow from */
} loading;

static hd_status plan_transfer(loading *l, hd_caffe_layer *layer, size_t index, const caffe_blob *from,
                               hd_error **err) {
    const hd_caffe_blob *to = &layer->blobs.items[index];
    const hd_type *wanted = hd_caffe_blob_shape(l->model, to);
    hd_type held;
    hd_status status = hd_caffe_blob_type(from, &held, err);
    HD_TRY(hd_error_within(err, status, "%s: layer '%s', blob %zu", l->path, layer->name, index));
    if (!hd_caffe_blob_fits(from, wanted))
        return hd_fail(
            err, HD_E_SHAPE,
            "%s: layer '%s': blob %zu is %s in this file, but %s in %s; if the layer is to learn afresh, "
            "rename it there",
            l->path, layer->name, index, hd_shape_text(&held).text, hd_shape_text(wanted).text, l->model->path);
    transfer *planned = HD_PB_APPEND(&l->arena, l->transfers);
    if (!planned || !hd_names_set(&l->given, to->variable, 0))
        return hd_fail_memory(err);
    *planned = (transfer){layer, to, *from};
    return HD_OK;
}

static hd_status refuse_count(const loading *l, const hd_caffe_layer *layer, size_t count, hd_error **err) {
    return hd_fail(err, HD_E_SHAPE,
                   "%s: layer '%s' has %zu blobs in this file, but %zu in %s; check its type and its bias_term",
                   l->path, layer->name, count, layer->blobs.count, l->model->path);
}

/* Layers of one name are matched in their order. If the file has more of them, its last counts, as in Caffe. */
static const hd_caffe_layer *next_named(const loading *l, const char *name) {
    int64_t last = hd_names_find(&l->met, name);
    if (last < 0)
        return hd_caffe_layer_named(l->net, name);
    const hd_caffe_layer *layer = &l->net->layers.items[last];
    return layer->namesake ? layer->namesake : layer;
}

static hd_status plan_saved_layer(loading *l, const saved_layer *saved, hd_error **err) {
    if (saved->v0.data)
        return hd_fail(
            err, HD_E_UNSUPPORTED,
            "%s: this is the V0 format of 2013, which Hardy does not read; convert the file with Caffe's "
            "upgrade_net_proto_binary",
            l->path);
    hd_caffe_layer *layer = (hd_caffe_layer *)next_named(l, saved->name ? saved->name : "");
    if (layer && !hd_names_set(&l->met, layer->name, layer - l->net->layers.items))
        return hd_fail_memory(err);
    if (layer && saved->blobs.count != layer->blobs.count)
        return refuse_count(l, layer, saved->blobs.count, err);
    for (size_t i = 0; layer && i < saved->blobs.count; i++) {
        caffe_blob blob;
        hd_status status = hd_caffe_blob_decode(saved->blobs.items[i], &l->arena, &blob, err);
        HD_TRY(hd_error_within(err, status, "%s: layer '%s', blob %zu", l->path, layer->name, i));
        HD_TRY(plan_transfer(l, layer, i, &blob, err));
    }
    return HD_OK;
}

static hd_status plan_caffemodel(loading *l, const hd_buffer *contents, hd_error **err) {
    saved_net saved = {0};
    hd_status status = hd_pb_decode(&net_table, contents->data, contents->size, &l->arena, &saved, err);
    HD_TRY(hd_error_within(err, status, "%s", l->path));
    if (saved.layers.count + saved.layer.count == 0)
        return hd_fail(err, HD_E_FORMAT,
                       "%s: it holds no layers; name a .caffemodel, not a mean file or a solver's state",
                       l->path);
    for (size_t i = 0; i < saved.layers.count; i++)
        HD_TRY(plan_saved_layer(l, &saved.layers.items[i], err));
    for (size_t i = 0; i < saved.layer.count; i++)
        HD_TRY(plan_saved_layer(l, &saved.layer.items[i], err));
    return HD_OK;
}

/* A tensor of one element serves whatever its rank, as HDF5 and NumPy are loose about that. */
static hd_status plan_tensor(loading *l, hd_caffe_layer *layer, size_t index, const char *key,
                             hd_tensor *tensor, hd_error **err) {
    hd_tensor *reals;
    HD_TRY(hd_tensor_dtype(tensor) == HD_FLOAT32 ? hd_tensor_place(tensor, NULL, &reals, err)
                                                 : hd_tensor_convert(tensor, HD_FLOAT32, &reals, err));
    caffe_blob blob;
    hd_status status = hd_bundle_set(l->held, key, reals, err);
    if (status == HD_OK)
        status = hd_caffe_blob_of(reals, &l->arena, &blob, err);
    hd_tensor_release(reals);
    HD_TRY(status);
    const hd_type *wanted = hd_caffe_blob_shape(l->model, &layer->blobs.items[index]);
    if (blob.data.count == 1 && hd_type_count(wanted) == 1)
        blob.shape->dim = (caffe_ints){(int64_t *)wanted->dims, (size_t)wanted->rank, 0};
    return plan_transfer(l, layer, index, &blob, err);
}

static hd_status plan_hdf5_layer(loading *l, hd_hdf5 *file, hd_caffe_layer *layer, hd_error **err) {
    size_t found = 0, missing = 0;
    for (size_t i = 0; i <= layer->blobs.count; i++) {
        const char *key = hd_caffe_blob_key(&l->arena, "data/", layer, i);
        if (!key)
            return hd_fail_memory(err);
        if (!hd_hdf5_has(file, key)) {
            missing += i < layer->blobs.count && layer->blobs.items[i].is_owner;
            continue;
        }
        if (i == layer->blobs.count)
            return refuse_count(l, layer, i + 1, err);
        hd_tensor *tensor;
        HD_TRY(hd_hdf5_read(file, key, HD_FLOAT32, &tensor, err));
        hd_status status = plan_tensor(l, layer, i, key, tensor, err);
        hd_tensor_release(tensor);
        HD_TRY(status);
        found++;
    }
    return found > 0 && missing > 0 ? refuse_count(l, layer, found, err) : HD_OK;
}

static hd_status plan_hdf5(loading *l, hd_error **err) {
    hd_hdf5 *file;
    HD_TRY(hd_hdf5_open(l->path, &file, err));
    hd_status status = HD_OK;
    hd_type unused;
    if (!hd_hdf5_has(file, "data") || hd_hdf5_describe(file, "data", &unused, NULL) == HD_OK)
        status = hd_fail(err, HD_E_FORMAT,
                         "%s: it has no group 'data', so it holds no weights that Caffe saved", l->path);
    for (size_t i = 0; i < l->net->layers.count && status == HD_OK; i++)
        if (l->net->layers.items[i].blobs.count > 0)
            status = plan_hdf5_layer(l, file, &l->net->layers.items[i], err);
    hd_hdf5_close(file);
    return status;
}

static hd_status plan_bundle(loading *l, const hd_bundle *given, hd_error **err) {
    for (hd_caffe_layer *layer = l->net->layers.items; layer < l->net->layers.items + l->net->layers.count;
         layer++) {
        for (size_t i = 0; i < layer->blobs.count; i++) {
            const char *key = layer->blobs.items[i].key;
            if (hd_bundle_find(given, key))
                HD_TRY(plan_tensor(l, layer, i, key, hd_bundle_find(given, key), err));
        }
    }
    if (l->transfers.count == 0)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: no name in it matches a blob; name them LAYER/0, LAYER/1 and so on", l->path);
    for (size_t i = 0; i < hd_bundle_count(given); i++)
        if (!hd_bundle_find(l->held, hd_bundle_name(given, i)))
            hd_warn(l->model->context, "%s: the model has no use for '%s'", l->path, hd_bundle_name(given, i));
    return HD_OK;
}

static hd_status carry_out(const loading *l, const transfer *t, hd_error **err) {
    hd_tensor *to = hd_caffe_blob_tensor(l->model, t->to), *staged;
    if (!to)
        return HD_OK;
    if (!to->view.storage->device) {
        hd_caffe_blob_copy(&t->from, hd_tensor_count(to), hd_view_data(&to->view));
        to->view.storage->version++;
        return HD_OK;
    }
    HD_TRY(hd_caffe_blob_read(&t->from, &staged, err));
    hd_status status = hd_tensor_write(to, hd_tensor_data(staged), hd_type_bytes(&staged->view.type), err);
    hd_tensor_release(staged);
    return status;
}

static bool was_given(const loading *l, const hd_caffe_layer *layer) {
    for (size_t i = 0; i < layer->blobs.count; i++)
        if (hd_names_find(&l->given, layer->blobs.items[i].variable) >= 0)
            return true;
    return false;
}

static void note_what_was_given(const loading *l) {
    hd_buffer names = {0};
    size_t count = 0;
    for (hd_caffe_layer *layer = l->net->layers.items; layer < l->net->layers.items + l->net->layers.count;
         layer++) {
        layer->has_weights = layer->has_weights || was_given(l, layer);
        if (layer->blobs.count > 0 && !layer->has_weights)
            hd_list_name(&names, layer->name, ++count);
    }
    hd_end_name_list(&names, count);
    if (count > 0)
        hd_warn(l->model->context,
                "%s: it has no weights for layer%s %s, which keep%s the values of the fillers", l->path,
                count > 1 ? "s" : "", hd_buffer_text(&names), count > 1 ? "" : "s");
    hd_buffer_free(&names);
}

static hd_status load(hd_model *model, const char *path, const hd_buffer *contents, const hd_bundle *given,
                      hd_error **err) {
    loading l = {model, model->origin, .path = path};
    HD_TRY(hd_bundle_create(&l.held, err));
    hd_status status = !contents                                    ? plan_bundle(&l, given, err)
                       : hd_is_hdf5(contents->data, contents->size) ? plan_hdf5(&l, err)
                                                                    : plan_caffemodel(&l, contents, err);
    for (size_t i = 0; i < l.transfers.count && status == HD_OK; i++)
        status = carry_out(&l, &l.transfers.items[i], err);
    if (status == HD_OK)
        note_what_was_given(&l);
    hd_bundle_release(l.held);
    hd_names_free(&l.given);
    hd_names_free(&l.met);
    hd_arena_free(&l.arena);
    return status;
}

hd_status hd_caffe_load_weights(hd_model *model, const char *path, const hd_buffer *contents, hd_error **err) {
    return load(model, path, contents, NULL, err);
}

hd_status hd_caffe_take_weights(hd_model *model, const char *path, const hd_bundle *given, hd_error **err) {
    return load(model, path, NULL, given, err);
}
