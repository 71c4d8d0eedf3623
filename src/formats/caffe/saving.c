/* Saving a model's weights as Caffe reads them. */
#include "base/context.h"
#include "base/error.h"
#include "base/file.h"
#include "formats/caffe/blob.h"
#include "formats/hdf5/hdf5.h"
#include "formats/npy/npy.h"

typedef struct saving {
    const hd_model *model;
    const hd_caffe_net *net;
    const char *path;
    hd_arena arena;
    hd_bundle *blobs; /* on the host, in their users' shapes, by their keys */
} saving;

static hd_status gather_blob(saving *s, const hd_caffe_layer *layer, size_t index, hd_error **err) {
    const hd_caffe_blob *blob = &layer->blobs.items[index];
    hd_tensor *tensor = hd_caffe_blob_tensor(s->model, blob), *host, *shaped;
    if (!tensor)
        return HD_OK;
    HD_TRY(hd_tensor_place(tensor, NULL, &host, err));
    const hd_type *type = hd_caffe_blob_shape(s->model, blob);
    if (type->rank > 1 && !hd_same_shape(type, &blob->type))
        hd_warn(s->model->context, "%s: '%s' is now %s; change the num_output of '%s' in %s to suit", s->path,
                blob->key, hd_shape_text(type).text, layer->name, s->model->path);
    hd_status status = hd_tensor_view(host, type->dims, NULL, (size_t)type->rank, 0, &shaped, err);
    if (status == HD_OK)
        status = hd_bundle_set(s->blobs, blob->key, shaped, err);
    hd_tensor_release(shaped);
    hd_tensor_release(host);
    return status;
}

static hd_status write_hdf5_layer(saving *s, hd_hdf5 *file, const hd_caffe_layer *layer, hd_error **err) {
    for (size_t i = 0; i < layer->blobs.count; i++) {
        const char *key = hd_caffe_blob_key(&s->arena, "data/", layer, i);
        if (!key)
            return hd_fail_memory(err);
        hd_tensor *tensor = hd_bundle_find(s->blobs, layer->blobs.items[i].key);
        if (tensor && layer->blobs.items[i].is_owner)
            HD_TRY(hd_hdf5_write(file, key, tensor, err));
    }
    return HD_OK;
}

static hd_status write_hdf5(saving *s, hd_error **err) {
    hd_hdf5 *file;
    HD_TRY(hd_hdf5_create(s->path, &file, err));
    hd_status status = hd_hdf5_add_group(file, "data", err);
    for (size_t i = 0; i < s->net->layers.count && status == HD_OK; i++)
        status = write_hdf5_layer(s, file, &s->net->layers.items[i], err);
    if (status == HD_OK)
        status = hd_hdf5_commit(file, err);
    hd_hdf5_close(file);
    return status;
}

/* A layer whose blobs an edit has dropped is left out. */
static hd_status describe_layer(saving *s, const hd_caffe_layer *layer, caffe_net *net, hd_error **err) {
    caffe_layer described = {.name = layer->name, .type = layer->type, .bottom = layer->bottoms};
    for (size_t i = 0; i < layer->tops.count && layer->tops.items[i].blob; i++) {
        const char **top = HD_PB_APPEND(&s->arena, described.top);
        if (!top)
            return hd_fail_memory(err);
        *top = layer->tops.items[i].blob;
    }
    for (size_t i = 0; i < layer->blobs.count; i++) {
        const char *key = layer->blobs.items[i].key;
        caffe_blob *blob = HD_PB_APPEND(&s->arena, described.blobs);
        if (!blob)
            return hd_fail_memory(err);
        if (!hd_bundle_find(s->blobs, key))
            return HD_OK;
        HD_TRY(hd_caffe_blob_of(hd_bundle_find(s->blobs, key), &s->arena, blob, err));
    }
    caffe_layer *slot = HD_PB_APPEND(&s->arena, net->layer);
    if (!slot)
        return hd_fail_memory(err);
    *slot = described;
    return HD_OK;
}

static hd_status write_caffemodel(saving *s, hd_error **err) {
    caffe_net net = {.name = s->net->name};
    for (size_t i = 0; i < s->net->layers.count; i++)
        HD_TRY(describe_layer(s, &s->net->layers.items[i], &net, err));
    if (hd_pb_encoded_size(&caffe_net_table, &net) > INT32_MAX)
        return hd_fail(err, HD_E_UNSUPPORTED, "%s: Caffe reads no such file above 2 GB; end the name in .h5",
                       s->path);
    hd_output output;
    HD_TRY(hd_output_open(&output, s->path, err));
    hd_pb_encode(&caffe_net_table, &net, output.stream);
    return hd_output_commit(&output, err);
}

hd_status hd_caffe_save_weights(const hd_model *model, const char *path, hd_error **err) {
    saving s = {model, hd_caffe_net_of(model), .path = path};
    hd_status status = hd_bundle_create(&s.blobs, err);
    for (size_t i = 0; i < s.net->layers.count; i++)
        for (size_t k = 0; k < s.net->layers.items[i].blobs.count && status == HD_OK; k++)
            status = gather_blob(&s, &s.net->layers.items[i], k, err);
    if (status == HD_OK)
        status = hd_ends_with(path, ".npz")  ? hd_npz_save(s.blobs, path, err)
                 : hd_ends_with(path, ".h5") ? write_hdf5(&s, err)
                                             : write_caffemodel(&s, err);
    hd_bundle_release(s.blobs);
    hd_arena_free(&s.arena);
    return status;
}
