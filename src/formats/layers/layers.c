/* Walks the list of layers: their types, names and parents. */
#include "formats/layers/layers.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/limit.h"
#include "formats/layers/layer.h"
#include "formats/text/json.h"
#include "formats/text/text.h"
#include "graph/probe.h"

typedef struct hd_network {
    hd_graph *graph;
    hd_builder *b;
    uint64_t seed;
    hd_unfilled unfilled;
    hd_arena arena;
    hd_names values; /* by id; within a repeat, the latest round's */
    hd_names counts; /* of the names that were made from each stem */
    int repeats;     /* the lists that enclose the present layer and repeat */
} network;

static const char *const no_keys[] = {NULL};

static bool have_memory(network *n, bool enough) {
    return hd_b_ok(n->b) && hd_b_check(n->b, enough ? HD_OK : hd_fail_memory(&n->b->error)) && enough;
}

static const hd_layer_type *find_type(network *n, const json_t *json, int *axes) {
    hd_choices known = {.word = json_string_value(json_is_object(json) ? json_object_get(json, "type") : json)};
    if (!known.word) {
        hd_b_fail(n->b, HD_E_FORMAT, "it has no type; write a layer as \"relu\" or {\"type\": \"relu\"}");
        return NULL;
    }
    const hd_layer_type *found = hd_layer_type_named(known.word, axes);
    if (found)
        return found;
    for (const hd_layer_type *type = hd_layer_types; type->name; type++)
        hd_choices_offer(&known, type->name);
    hd_choices_refuse(&known, n->b, "type");
    return NULL;
}

/* conv1, conv2 and so on, but relu6_1. The stem is not empty. */
static const char *numbered(network *n, const char *stem) {
    int64_t number = hd_max(hd_names_find(&n->counts, stem), 0) + 1;
    size_t size = strlen(stem) + 24;
    char *name = hd_arena_alloc(&n->arena, size, 1);
    if (!have_memory(n, name && hd_names_set(&n->counts, stem, number)))
        return "";
    bool ends_in_digit = isdigit((unsigned char)stem[strlen(stem) - 1]);
    snprintf(name, size, "%s%s%d", stem, ends_in_digit ? "_" : "", (int)number);
    return name;
}

static const char *name_layer(network *n, const hd_layer_type *type, const json_t *id) {
    const char *name = numbered(n, type->name), *given = json_string_value(id);
    if (id && (!given || !*given))
        hd_b_fail(n->b, HD_E_FORMAT, "\"id\" must be a name in quotes");
    else if (id)
        name = n->repeats > 0 ? numbered(n, given) : given;
    else if (type->parents == HD_NO_PARENT && n->graph->input_count == 0)
        name = "input";
    if (hd_names_find(&n->values, name) >= 0)
        hd_b_fail(n->b, HD_E_FORMAT, "an earlier layer is named '%s' too; give one of them another id", name);
    return name;
}

static hd_value find_layer(network *n, const json_t *id) {
    hd_choices known = {.word = json_string_value(id)};
    if (!known.word) {
        hd_b_fail(n->b, HD_E_FORMAT, "name other layers by their ids, in quotes");
        return HD_NONE;
    }
    int64_t value = hd_names_find(&n->values, known.word);
    if (value >= 0)
        return (hd_value)value;
    for (size_t i = 1; i < n->graph->value_count; i++)
        if (n->graph->values[i].name && n->graph->values[i].kind != HD_VALUE_VARIABLE)
            hd_choices_offer(&known, n->graph->values[i].name);
    hd_choices_refuse(&known, n->b, "earlier layer");
    return HD_NONE;
}

/* For keys that take one id or a list of them. */
static size_t count_ids(const json_t *ids) {
    return json_is_array(ids) ? json_array_size(ids) : 1;
}

static const json_t *id_at(const json_t *ids, size_t index) {
    return json_is_array(ids) ? json_array_get(ids, index) : ids;
}

static void find_parents(network *n, hd_layer *layer, hd_value previous) {
    const json_t *ids = json_object_get(layer->json, "parents");
    size_t count = count_ids(ids);
    if (layer->type->parents == HD_NO_PARENT) {
        if (ids)
            hd_b_fail(n->b, HD_E_FORMAT, "an input has no parents");
        return;
    }
    if (n->graph->input_count == 0)
        hd_b_fail(n->b, HD_E_FORMAT,
                  "no input comes before it; begin the list with a layer such as "
                  "{\"type\": \"input\", \"shape\": [1, 28, 28]}");
    else if (layer->type->parents == HD_MANY_PARENTS && (count < 2 || count > HD_VARIADIC))
        hd_b_fail(n->b, HD_E_FORMAT, "it needs \"parents\": a list of two or more ids");
    else if (layer->type->parents == HD_ONE_PARENT && count != 1)
        hd_b_fail(n->b, HD_E_FORMAT, "it takes one parent; join several with add or concat first");
    hd_value *parents = hd_arena_alloc(&n->arena, count, sizeof *parents);
    if (!have_memory(n, parents != NULL) || !parents)
        return;
    for (size_t i = 0; i < count; i++)
        parents[i] = ids ? find_layer(n, id_at(ids, i)) : previous;
    layer->parents = parents;
    layer->parent_count = (int)count;
    layer->x = parents[0];
    layer->from = hd_b_type(n->b, layer->x);
}

/* A symbolic graph lets a misfit pass, as another batch size might suit. Here none would, so ask why. */
static void require_type(network *n, hd_value value) {
    if (!hd_b_ok(n->b) || hd_b_type(n->b, value).dtype != HD_NO_DTYPE)
        return;
    hd_graph draft = *n->graph;
    draft.outputs = &(hd_port){.value = value, .name = n->b->layer};
    draft.output_count = 1;
    hd_type *inputs = hd_arena_alloc(&n->arena, draft.input_count, sizeof *inputs);
    if (have_memory(n, inputs != NULL) && hd_b_check(n->b, hd_graph_trial_inputs(&draft, inputs, &n->b->error)))
        have_memory(n, false); /* it fits, so only memory can have been short */
}

static void record(network *n, const hd_layer *layer, const json_t *id, hd_value value) {
    if (!hd_b_ok(n->b))
        return;
    if (!n->graph->values[value].name)
        hd_graph_name_value(n->graph, value, layer->name);
    have_memory(n, hd_names_set(&n->values, layer->name, value) &&
                       (!id || hd_names_set(&n->values, json_string_value(id), value)));
}

static hd_value build_layer(network *n, json_t *json, size_t number, hd_value previous) {
    hd_layer layer = {
        .json = json, .graph = n->graph, .b = n->b, .seed = n->seed, .unfilled = &n->unfilled, .network = n};
    int axes;
    layer.type = find_type(n, json, &axes);
    if (!layer.type) {
        hd_error_prefix(&n->b->error, "layer %zu", number);
        return HD_NONE;
    }
    hd_respell_keys(&layer);
    const json_t *id = json_object_get(json, "id");
    layer.name = name_layer(n, layer.type, id);
    hd_check_keys(n->b, json, layer.type->keys, hd_common_keys);
    find_parents(n, &layer, previous);
    /* PyTorch's BatchNorm1d takes flat samples too. */
    if (axes > 0 && axes != hd_max(layer.from.rank - 2, 1))
        hd_b_fail(n->b, HD_E_SHAPE, "its type is for %d spatial axes, but its input has %d after the channels",
                  axes, (int)hd_max(layer.from.rank - 2, 0));
    const char *outer = n->b->layer;
    n->b->layer = layer.name;
    hd_value value = hd_b_ok(n->b) ? layer.type->build(&layer) : HD_NONE;
    record(n, &layer, id, value);
    if (!hd_b_ok(n->b))
        hd_error_prefix(&n->b->error, "layer %zu (%s)", number, layer.name);
    require_type(n, value);
    n->b->layer = outer;
    return value;
}

static hd_value build_list(network *n, const json_t *list, const char *key, hd_value x) {
    if (json_array_size(list) == 0)
        hd_b_fail(n->b, HD_E_FORMAT, "\"%s\" must be a list of one or more layers", key);
    for (size_t i = 0; i < json_array_size(list) && hd_b_ok(n->b); i++)
        x = build_layer(n, json_array_get(list, i), i + 1, x);
    return x;
}

hd_value hd_layer_build_list(const hd_layer *layer, const char *key, hd_value x) {
    bool repeats = json_object_get(layer->json, "times") != NULL;
    layer->network->repeats += repeats;
    x = build_list(layer->network, json_object_get(layer->json, key), key, x);
    layer->network->repeats -= repeats;
    return x;
}

/* Adds the nodes that a list's repeats stand for. A layer has weights and names too, so it counts for several.
 */
static hd_status count_layers(const json_t *list, double copies, uint64_t depth, double *count,
                              hd_error **err) {
    enum { NODES_A_LAYER = 16 };
    if (json_array_size(list) == 0)
        return HD_OK;
    HD_TRY(hd_limit_check(HD_LIMIT_NESTING, depth, "lists of layers are nested too deeply", err));
    *count += NODES_A_LAYER * (copies - 1) * (double)json_array_size(list);
    HD_TRY(hd_limit_check(HD_LIMIT_NODES, (uint64_t)fmin(*count, 0x1p62), "it repeats too many layers", err));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *layer = json_array_get(list, i);
        double times = fmax(json_number_value(json_object_get(layer, "times")), 1);
        HD_TRY(count_layers(json_object_get(layer, "layers"), copies * times, depth + 1, count, err));
        HD_TRY(count_layers(json_object_get(layer, "shortcut"), copies * times, depth + 1, count, err));
    }
    return HD_OK;
}

/* "input": SHAPE is short for a first layer of that type. */
static hd_value build_input(network *n, json_t *root) {
    if (!json_object_get(root, "input"))
        return HD_NONE;
    hd_port port = {.name = "input", .type = {.dtype = HD_FLOAT32, .dims = {-1}}, .symbols = {"N"}};
    port.type.rank = hd_key_shape(&(hd_layer){.json = root, .b = n->b}, "input", 1, port.type.dims);
    hd_value value = hd_graph_add_input(n->graph, &port);
    numbered(n, "input");
    record(n, &(hd_layer){.name = port.name}, NULL, value);
    return value;
}

static void add_outputs(network *n, const json_t *ids, const json_t *layers, hd_value last) {
    hd_port port = {.name = "output", .type.rank = -1};
    if (!ids) {
        ids = json_object_get(json_array_get(layers, json_array_size(layers) - 1), "id");
        if (!ids && hd_names_find(&n->values, port.name) >= 0)
            hd_b_fail(n->b, HD_E_FORMAT, "a layer but the last is named 'output'; list the \"outputs\"");
        if (!ids) {
            hd_graph_add_output(n->graph, last, &port);
            return;
        }
    }
    for (size_t i = 0; i < count_ids(ids) && hd_b_ok(n->b); i++) {
        port.name = json_string_value(id_at(ids, i));
        hd_value value = find_layer(n, id_at(ids, i));
        hd_graph_add_output(n->graph, value, &port);
    }
}

static hd_status keep_as_metadata(hd_model *model, const char *key, const json_t *json, hd_error **err) {
    return json ? hd_set_json_metadata(model, key, json, JSON_COMPACT, err) : HD_OK;
}

static hd_status keep_settings(hd_model *model, const json_t *root, hd_error **err) {
    const json_t *train = json_object_get(root, "train"), *classes = json_object_get(root, "classes");
    if (train && !json_is_object(train))
        return hd_fail(err, HD_E_FORMAT, "\"train\" must be an object, such as {\"epochs\": 3}");
    const json_t *segment = json_object_get(root, "segment");
    if (segment && !json_is_object(segment))
        return hd_fail(err, HD_E_FORMAT, "\"segment\" must be an object, such as {\"spacing\": 1}");
    size_t names = 0;
    while (json_is_string(json_array_get(classes, names)))
        names++;
    if (classes && (names == 0 || names != json_array_size(classes)))
        return hd_fail(err, HD_E_FORMAT, "\"classes\" must be a list of names in quotes");
    HD_TRY(keep_as_metadata(model, HD_METADATA_TRAINING, train, err));
    HD_TRY(keep_as_metadata(model, HD_METADATA_SEGMENT, segment, err));
    return keep_as_metadata(model, HD_METADATA_CLASSES, classes, err);
}

static void warn_of_channels_last(const hd_model *model) {
    const hd_graph *graph = model->graph;
    for (const hd_node *node = graph->nodes; node && node < graph->nodes + graph->node_count; node++) {
        if (node->is.op != &hd_op_conv || graph->values[node->in[0]].kind != HD_VALUE_INPUT)
            continue;
        const hd_type *type = &graph->values[node->in[0]].type;
        if (type->rank == 4 && type->dims[1] > 4 && (type->dims[3] == 1 || type->dims[3] == 3))
            hd_warn(
                model->context,
                "%s: '%s' gets %d channels, for they come first; for pictures, write the input as [%d, %d, %d]",
                model->path, node->layer, (int)type->dims[1], (int)type->dims[3], (int)type->dims[1],
                (int)type->dims[2]);
    }
}

static hd_status build_network(hd_model *model, json_t *root, uint64_t seed, hd_error **err) {
    static const char *const keys[] = {"input", "layers",  "outputs", "classes",
                                       "train", "segment", "comment", NULL};
    network n = {.graph = model->graph, .b = &model->graph->builder, .seed = seed};
    const json_t *layers = json_is_array(root) ? root : json_object_get(root, "layers");
    HD_TRY(count_layers(layers, 1, 1, &(double){0}, err));
    hd_check_keys(n.b, root, keys, no_keys);
    hd_value last = build_list(&n, layers, "layers", build_input(&n, root));
    add_outputs(&n, json_object_get(root, "outputs"), layers, last);
    hd_names_free(&n.values);
    hd_names_free(&n.counts);
    hd_arena_free(&n.arena);
    HD_TRY(hd_fill_now(&n.unfilled, hd_b_finish(n.b, err), err));
    HD_TRY(hd_graph_declare_outputs(model->graph, err));
    warn_of_channels_last(model);
    return keep_settings(model, root, err);
}

bool hd_layers_recognise(const hd_buffer *contents) {
    /* Passes over a byte-order mark, and the zero bytes of wide encodings. */
    size_t at = strspn(contents->data, "\xef\xbb\xbf\xff\xfe");
    while (at < contents->size && strchr(" \t\r\n", contents->data[at]))
        at++;
    return contents->data[at] == '{' || contents->data[at] == '[';
}

hd_status hd_layers_import(hd_model *model, hd_model_source *source, hd_error **err) {
    HD_TRY(hd_decode_text(&source->contents, err));
    json_t *root;
    HD_TRY(hd_parse_json(source->contents.data, JSON_REJECT_DUPLICATES, "correct it", &root, err));
    hd_status status = build_network(model, root, source->options.seed, err);
    json_decref(root);
    return status;
}
