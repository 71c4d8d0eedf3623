#include "tasks/segment/segmenter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"

enum { USUAL_SIDE = 96 };

bool hd_defaults_to_vnet(const hd_model *model) {
    return strcmp(model->format, "caffe") == 0;
}

/* The types of all values when each input is as declared, but the first has this size. */
static hd_status infer(const hd_graph *graph, const int64_t *size, hd_type **types, hd_error **err) {
    *types = hd_alloc_array(graph->value_count + graph->input_count, sizeof **types);
    if (!*types)
        return hd_fail_memory(err);
    hd_type *inputs = *types + graph->value_count;
    for (size_t i = 0; i < graph->input_count; i++) {
        inputs[i] = graph->inputs[i].type;
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (inputs[i].rank == 5 && axis >= 2 && (i == 0 || inputs[i].dims[axis] < 0))
                inputs[i].dims[axis] = size[axis - 2];
            else
                inputs[i].dims[axis] = llabs(inputs[i].dims[axis]);
    }
    return hd_graph_infer(graph, inputs, *types, err);
}

static bool holds_scores(const hd_type *type, const int64_t size[3]) {
    return hd_is_float(type->dtype) &&
           (type->rank == 5 || (type->rank == 3 && type->dims[2] == hd_voxel_count(size)));
}

/* What a model's own loss reads: the last named scores that do not depend on the labels. */
static hd_status find_before_loss(const hd_graph *graph, const int64_t size[3], const char **name,
                                  hd_error **err) {
    hd_type *types;
    hd_status status = infer(graph, size, &types, err);
    bool *labelled = hd_alloc_array(graph->value_count, sizeof *labelled);
    if (status == HD_OK && !labelled)
        status = hd_fail_memory(err);
    for (size_t i = 1; status == HD_OK && i < graph->input_count; i++)
        labelled[graph->inputs[i].value] = true;
    for (size_t n = 0; status == HD_OK && n < graph->node_count; n++) {
        const hd_node *node = &graph->nodes[n];
        bool reads_labels = false;
        for (int i = 0; i < node->input_count; i++)
            reads_labels |= labelled[node->in[i]];
        for (int i = 0; i < node->output_count; i++)
            labelled[node->out[i]] = reads_labels && node->out[i] != HD_NONE;
        if (!reads_labels && graph->values[node->out[0]].name && holds_scores(&types[node->out[0]], size))
            *name = graph->values[node->out[0]].name;
    }
    hd_free(labelled);
    hd_free(types);
    return status;
}

hd_status hd_take_windows(hd_model *model, const int64_t size[3], hd_error **err) {
    if (hd_model_free_batch(model, NULL) == HD_E_MEMORY)
        return hd_fail_memory(err);
    hd_type type = model->graph->inputs[0].type;
    bool fits = true;
    for (int i = 0; i < 3; i++) {
        fits &= type.dims[2 + i] < 0 || type.dims[2 + i] == size[i];
        type.dims[2 + i] = size[i];
    }
    if (fits)
        return HD_OK;
    char *name = hd_strdup(model->graph->inputs[0].name);
    hd_status status = name ? hd_model_set_input_shape(model, name, type.dims, 5, err) : hd_fail_memory(err);
    hd_free(name);
    return status;
}

static hd_status cut_out_network(hd_segmenter *segmenter, hd_error **err) {
    const hd_model *model = segmenter->model;
    HD_TRY(hd_model_create(model->context, model->path, model->format, &segmenter->network, err));
    hd_model *network = segmenter->network;
    hd_graph *copy;
    HD_TRY(hd_graph_rewrite(model->graph, NULL, NULL, &copy, err));
    hd_model_replace_graph(network, copy);
    HD_TRY(hd_model_select_outputs(network, (const char *[]){segmenter->scores}, 1, err));
    if (network->graph->input_count != 1 ||
        strcmp(network->graph->inputs[0].name, model->graph->inputs[0].name) != 0)
        return hd_fail(err, HD_E_SHAPE, "%s: '%s' must follow from the first input alone, which takes the scan",
                       model->path, segmenter->scores);
    HD_TRY(hd_take_windows(network, segmenter->how.settings.size, err));
    return hd_session_create(network, NULL, &segmenter->session, err);
}

static void drop_network(hd_segmenter *segmenter) {
    hd_session_release(segmenter->session);
    hd_model_release(segmenter->network);
    segmenter->session = NULL;
    segmenter->network = NULL;
}

hd_status hd_segmenter_follow(hd_segmenter *segmenter, hd_error **err) {
    if (segmenter->session && segmenter->revision == segmenter->model->revision)
        return HD_OK;
    drop_network(segmenter);
    segmenter->revision = segmenter->model->revision;
    return cut_out_network(segmenter, err);
}

static hd_status output_for(const hd_graph *graph, const int64_t size[3], hd_type *out, hd_error **err) {
    hd_type *types;
    hd_status status = infer(graph, size, &types, err);
    *out = status == HD_OK ? types[graph->outputs[0].value] : (hd_type){0};
    hd_free(types);
    return hd_error_within(err, status, "a window of %s",
                           hd_shape_text(&HD_TYPE(HD_FLOAT32, size[0], size[1], size[2])).text);
}

/* A network that does not pad loses the same border from any window, where one that strides loses more. */
static hd_status check_border(const hd_graph *graph, const hd_preparation *how, hd_error **err) {
    enum { GROWTH = 64 }; /* which any usual number of halvings divides */
    const int64_t *size = how->settings.size;
    if (memcmp(size, how->scored, sizeof how->scored) == 0)
        return HD_OK;
    hd_type larger;
    if (output_for(graph, (int64_t[]){size[0] + GROWTH, size[1] + GROWTH, size[2] + GROWTH}, &larger, NULL) ==
        HD_E_MEMORY)
        return hd_fail_memory(err);
    for (int i = 0; i < 3; i++)
        if (larger.dims[2 + i] != how->scored[i] + GROWTH || how->scored[i] > size[i] ||
            (size[i] - how->scored[i]) % 2)
            return hd_fail(err, HD_E_SHAPE,
                           "along axis %d it takes %" PRId64 " voxels and gives %" PRId64
                           "; it must give as many, "
                           "but for an even border. Choose another window (--size), or upsample the scores",
                           2 + i, size[i], how->scored[i]);
    return HD_OK;
}

static hd_status measure_scores(hd_segmenter *segmenter, hd_error **err) {
    hd_preparation *how = &segmenter->how;
    const hd_graph *graph = segmenter->network->graph;
    hd_type type;
    HD_TRY(output_for(graph, how->settings.size, &type, err));
    if (!holds_scores(&type, how->settings.size) || type.dims[1] < 1 || type.dims[1] > UINT16_MAX)
        return hd_fail(err, HD_E_SHAPE,
                       "output '%s' is %s, but a mask needs real scores of N x classes x three sizes; name the "
                       "value that has them (--outputs)",
                       segmenter->scores, hd_type_text(&type).text);
    how->classes = hd_max(type.dims[1], 2);
    how->flat = type.rank == 3;
    memcpy(how->scored, how->flat ? how->settings.size : type.dims + 2, sizeof how->scored);
    return check_border(graph, how, err);
}

static hd_status read_settings(hd_segmenter *segmenter, json_t **all, hd_error **err) {
    const hd_model *model = segmenter->model;
    const char *own = hd_model_metadata(model, HD_METADATA_SEGMENT);
    hd_segment_settings *settings = &segmenter->how.settings;
    HD_TRY(hd_segment_settings_merge(all, !own && hd_defaults_to_vnet(model) ? "{\"preset\": \"vnet\"}" : own,
                                     err));
    HD_TRY(hd_segment_settings_merge(all, segmenter->options.settings, err));
    HD_TRY(hd_segment_settings_read(*all, settings, err));
    int64_t *size = settings->size;
    for (int i = 0; i < 3; i++) {
        int64_t declared = model->graph->inputs[0].type.dims[2 + i];
        size[i] = size[i] > 0 ? size[i] : declared > 0 ? declared : USUAL_SIDE;
    }
    json_t *sizes = json_pack("[III]", (json_int_t)size[0], (json_int_t)size[1], (json_int_t)size[2]);
    if (json_object_set_new(*all, "size", sizes) == 0)
        segmenter->settings = json_dumps(*all, JSON_REAL_PRECISION(15));
    return segmenter->settings ? HD_OK : hd_fail_memory(err);
}

static hd_status read_model(hd_segmenter *segmenter, hd_error **err) {
    const hd_graph *graph = segmenter->model->graph;
    const hd_type *input = graph->input_count > 0 ? &graph->inputs[0].type : &(hd_type){0};
    if (input->rank != 5 || !hd_is_float(input->dtype))
        return hd_fail(err, HD_E_SHAPE,
                       "it is no 3-D network; its first input must be reals of N x channels x three sizes");
    segmenter->how.channels = llabs(input->dims[1]);
    json_t *all = NULL;
    hd_status status = read_settings(segmenter, &all, err);
    json_decref(all);
    HD_TRY(hd_error_within(err, status, "settings for segmenting"));
    const char *scores = graph->outputs[0].name;
    if (graph->input_count > 1) {
        int64_t declared[3];
        for (int i = 0; i < 3; i++)
            declared[i] = input->dims[2 + i] > 0 ? input->dims[2 + i] : segmenter->how.settings.size[i];
        HD_TRY(find_before_loss(graph, declared, &scores, err));
    }
    return (segmenter->scores = hd_strdup(scores)) ? HD_OK : hd_fail_memory(err);
}

static hd_status set_up(hd_segmenter *segmenter, hd_error **err) {
    hd_status status = read_model(segmenter, err);
    if (status == HD_OK) {
        HD_TRY(hd_segmenter_follow(segmenter, err));
        status = measure_scores(segmenter, err);
    }
    return hd_error_within(err, status, "%s", segmenter->model->path);
}

hd_status hd_segmenter_create(hd_model *model, const hd_segmenter_options *options, hd_segmenter **out,
                              hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(model, err);
    hd_segmenter_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_segmenter *segmenter = hd_alloc(sizeof *segmenter);
    if (!segmenter)
        return hd_fail_memory(err);
    *segmenter = (hd_segmenter){.model = hd_model_retain(model), .options = given};
    hd_status status = set_up(segmenter, err);
    if (status == HD_OK)
        *out = segmenter;
    else
        hd_segmenter_release(segmenter);
    return status;
}

void hd_segmenter_release(hd_segmenter *segmenter) {
    if (!segmenter)
        return;
    drop_network(segmenter);
    hd_model_release(segmenter->model);
    free(segmenter->settings);
    hd_free(segmenter->scores);
    hd_free(segmenter);
}

hd_status hd_segmenter_describe(const hd_segmenter *segmenter, hd_segmenter_info *info, hd_error **err) {
    HD_REQUIRE(segmenter, err);
    const hd_preparation *how = &segmenter->how;
    hd_segmenter_info ours = {.channels = (size_t)how->channels,
                              .class_count = (size_t)how->classes,
                              .settings = segmenter->settings};
    memcpy(ours.size, how->settings.size, sizeof ours.size);
    return hd_options_write(info, &ours, sizeof ours, err);
}

hd_status hd_segmenter_save(hd_segmenter *segmenter, const char *path, hd_error **err) {
    HD_REQUIRE(segmenter, err);
    HD_REQUIRE(path, err);
    const hd_model *model = segmenter->model;
    if (!hd_ends_with(path, ".onnx"))
        return hd_model_save(model, path, err);
    HD_TRY(hd_segmenter_follow(segmenter, err));
    for (const hd_metadata *entry = model->metadata; entry && entry < model->metadata + model->metadata_count;
         entry++)
        if (strcmp(entry->key, HD_METADATA_LOSS) != 0)
            HD_TRY(hd_model_set_metadata(segmenter->network, entry->key, entry->value, err));
    HD_TRY(hd_model_set_metadata(segmenter->network, HD_METADATA_SEGMENT, segmenter->settings, err));
    return hd_model_save(segmenter->network, path, err);
}
