/* Nets whose passes the caller runs, and what such a caller needs to know of them. */
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "compat/net.h"

_Static_assert(sizeof((hd_blob_shape){0}.dims) == sizeof((hd_type){0}.dims), "a blob has a tensor's rank");

static hd_blob_shape shape_of(const hd_type *type) {
    hd_blob_shape shape = {.rank = type->rank};
    memcpy(shape.dims, type->dims, sizeof shape.dims);
    return shape;
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

hd_status hd_net_set_up_python(hd_net *net, const caffe_layer *layer, bool is_built_in, const hd_type bottoms[],
                               hd_type tops[], hd_error **err) {
    size_t in = layer->bottom.count, out = layer->top.count;
    hd_blob_shape *shapes = hd_arena_alloc(&net->arena, in + out + 1, sizeof *shapes);
    bool *passes = hd_arena_alloc(&net->arena, in + 1, sizeof *passes);
    if (!shapes || !passes)
        return hd_fail_memory(err);
    for (size_t i = 0; i < in + out; i++)
        shapes[i] = shape_of(i < in ? &bottoms[i] : &tops[i - in]);
    for (size_t i = 0; i < in; i++)
        passes[i] = i >= layer->propagate_down.count || layer->propagate_down.items[i];
    const caffe_python *python = CAFFE_PARAM(layer, python);
    hd_python_layer asked = {.struct_size = sizeof asked,
                             .training =
                                 layer->phase.present ? layer->phase.value == CAFFE_TRAIN : net->training,
                             .is_built_in = is_built_in,
                             .name = or_empty(layer->name),
                             .module = or_empty(python->module),
                             .class_name = or_empty(python->layer),
                             .param_str = or_empty(python->param_str),
                             .bottom_count = in,
                             .top_count = out,
                             .bottoms = shapes,
                             .propagate_down = passes,
                             .tops = shapes + in};
    if (!net->driver.set_up(net->driver.user, net, &asked))
        return hd_fail(err, HD_E_CANCELLED, "it could not be set up");
    for (size_t i = 0; i < out; i++)
        if (asked.tops[i].rank >= 0)
            HD_TRY(hd_type_make(HD_FLOAT32, (size_t)asked.tops[i].rank, asked.tops[i].dims, &tops[i], err));
    return HD_OK;
}

static hd_status take_results(hd_net *net, const hd_bundle *outputs, hd_error **err) {
    HD_TRY(hd_net_clear_results(net, err));
    for (size_t i = 0; i < net->kept.count; i++) {
        net->results[1 + i] = hd_tensor_retain(hd_bundle_find(outputs, net->kept.items[i]));
        if (!net->results[1 + i])
            return hd_fail(err, HD_E_ARGUMENT, "%s: its driver did not give '%s'", net->model->path,
                           net->kept.items[i]);
    }
    net->has_results = true;
    net->passes++;
    return HD_OK;
}

hd_status hd_net_drive(hd_net *net, double *loss, hd_bundle *gradients, hd_error **err) {
    hd_bundle *outputs;
    HD_TRY(hd_bundle_create(&outputs, err));
    hd_status status = net->driver.run(net->driver.user, net, loss, outputs, gradients)
                           ? take_results(net, outputs, err)
                           : hd_fail(err, HD_E_CANCELLED, "%s: its driver stopped", net->model->path);
    hd_bundle_release(outputs);
    return status;
}

bool hd_net_get_layer_blob(const hd_net *net, size_t layer, hd_blob_role role, size_t index,
                           hd_blob_info *info) {
    const hd_caffe_net *all = net ? hd_caffe_net_of(net->model) : NULL;
    if (!all || layer >= all->layers.count)
        return false;
    const hd_caffe_layer *of = &all->layers.items[layer];
    hd_blob_info found = {.struct_size = sizeof found};
    if (role == HD_BLOB_BOTTOM && index < of->bottoms.count) {
        found.name = of->bottoms.items[index];
    } else if (role == HD_BLOB_TOP && index < of->tops.count) {
        const hd_caffe_top *top = &of->tops.items[index];
        found = (hd_blob_info){sizeof found, top->blob, top->value, shape_of(&top->type), top->loss_weight};
    } else if (role == HD_BLOB_PARAMETER && index < of->blobs.count) {
        found.value = of->blobs.items[index].variable;
        found.shape = shape_of(&of->blobs.items[index].type);
    } else {
        return false;
    }
    return hd_options_write(info, &found, sizeof found, NULL) == HD_OK;
}

bool hd_net_forces_backward(const hd_net *net) {
    return net->forces_backward;
}

hd_status hd_net_next_batch(hd_net *net, const char *top, hd_bundle **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(net, err);
    HD_REQUIRE(top, err);
    const hd_net_reader *reader = hd_net_reader_of(net, top);
    if (!reader)
        return hd_fail(err, HD_E_ARGUMENT, "%s: no data layer reads '%s'", net->model->path, top);
    hd_tensor **tops = net->feed + 1 + reader->first;
    hd_status status = reader->layer->next(reader->layer, tops, err);
    HD_TRY(hd_error_within(err, status, "%s: layer '%s'", net->model->path, reader->name));
    status = hd_bundle_create(out, err);
    for (size_t i = 0; i < reader->count && status == HD_OK; i++)
        status = hd_bundle_set(*out, net->model->graph->inputs[reader->first + i].name, tops[i], err);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}
