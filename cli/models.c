#include "models.h"

#include <stdlib.h>
#include <string.h>

#include "figures.h"

struct model_flags model_flags;
static const char **spare_items; /* "NAME=" of --input, for variables that a symbol has but may not need */
static size_t spare_count;

const option caffe_options[] = {
    {"phase", OPTION_CHOICE, &model_flags.phase, "TEST|TRAIN",
     .help = "which layers exist, and how they behave (default: TEST)"},
    {"level", OPTION_INTEGER, &model_flags.level, "N", "for the layers' rules (default: 0)", INT32_MIN,
     INT32_MAX},
    {"stage", OPTION_LIST, &model_flags.stages, "A,B", .help = "for the layers' rules, beside the file's own"},
    {"fork", OPTION_CHOICE, &model_flags.fork, "hed", .help = "use HED's rules for Crop and the sigmoid loss"},
    {0}};

hd_port_info input_port(const hd_model *model, size_t index) {
    hd_port_info port = {.struct_size = sizeof port};
    check(hd_model_get_input(model, index, &port, ERR));
    return port;
}

hd_port_info output_port(const hd_model *model, size_t index) {
    hd_port_info port = {.struct_size = sizeof port};
    check(hd_model_get_output(model, index, &port, ERR));
    return port;
}

const char *port_text(const hd_port_info *port) {
    const char *dtype = port->dtype == HD_NO_DTYPE ? "any type," : hd_dtype_name(port->dtype);
    if (port->rank < 0)
        return lasting_text("%s of any shape", dtype);
    return lasting_text("%s %s", dtype, dims_text((size_t)port->rank, port->dims, port->symbols).text);
}

const char *input_names(const hd_model *model) {
    enum { MOST_SHOWN = 20 };
    size_t count = hd_model_input_count(model);
    const char *names = count == 0 ? "no input" : "";
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++)
        names = lasting_text("%s%s'%s'", names, i ? ", " : "", input_port(model, i).name);
    return count > MOST_SHOWN ? lasting_text("%s and more", names) : names;
}

ptrdiff_t named_input(const hd_model *model, const char *text, const char **rest) {
    *rest = text;
    for (size_t i = 0; i < hd_model_input_count(model); i++) {
        const char *name = input_port(model, i).name;
        size_t length = strlen(name);
        if (strncmp(text, name, length) == 0 && text[length] == '=') {
            *rest = text + length + 1;
            return (ptrdiff_t)i;
        }
    }
    return -1;
}

bool is_spare_input(const hd_model *model, const char *item) {
    const char *rest;
    for (size_t i = 0; i < spare_count && named_input(model, item, &rest) < 0; i++)
        if (strncmp(item, spare_items[i], strlen(spare_items[i])) == 0)
            return true;
    return false;
}

static size_t parse_shape(const char *text, int64_t dims[MOST_AXES]) {
    size_t rank = 0;
    for (char *rest = lasting_text("%s", text); rest; rank++) {
        const char *size = strsep(&rest, "xX,");
        bool any = strcmp(size, "N") == 0 || strcmp(size, "?") == 0 || strcmp(size, "-1") == 0;
        if (rank == MOST_AXES || !(any || (parse_integer(size, &dims[rank]) && dims[rank] > 0)))
            usage_error("--input takes a shape such as 1x3x224x224, not '%s'", text);
        if (any)
            dims[rank] = -1;
    }
    return rank;
}

static void set_shape(hd_model *model, const char *path, const char *text, size_t position) {
    const char *shape;
    ptrdiff_t named = named_input(model, text, &shape);
    size_t index = named < 0 ? position : (size_t)named;
    if ((named < 0 && strchr(text, '=')) || index >= hd_model_input_count(model))
        fail("%s: there is no input for '%s'; the model takes %s", path, text, input_names(model));
    int64_t dims[MOST_AXES] = {0};
    size_t rank = parse_shape(shape, dims);
    hd_port_info port = input_port(model, index);
    const char *name = lasting_text("%s", port.name);
    if (port.rank == (int32_t)rank && memcmp(port.dims, dims, rank * sizeof *dims) == 0)
        return;
    if (port.rank > 0 && port.dims[0] >= 0 && port.dims[0] != dims[0])
        attempt(hd_model_free_batch(model, ERR), NULL); /* if it is tied, the next call says so */
    check(hd_model_set_input_shape(model, name, dims, rank, ERR));
}

/* What follows "NAME=" in the item for this input, or else the item in its place, if that names no other. */
static const char *item_for(const flag *list, const char *name, size_t index) {
    size_t length = strlen(name);
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return list->items[i] + length + 1;
    return index < list->count && !strchr(list->items[index], '=') ? list->items[index] : NULL;
}

/* One attempt to load a model. */
typedef struct loading {
    const flag *files;
    hd_bundle **arrays; /* of each file, once they are needed; NULL for one that cannot be read */
    const shape_hint *hint;
    int64_t open_size; /* what a size that --input leaves free is built for */
    bool lacked_shape; /* nothing told that of the first input */
} loading;

/* A file that cannot be read will be refused when the inputs are loaded. */
static void read_arrays(loading *state) {
    state->arrays = need(calloc(state->files->count + 1, sizeof *state->arrays));
    for (size_t i = 0; i < state->files->count; i++) {
        const char *item = state->files->items[i], *equals = strchr(item, '=');
        if (!attempt(hd_bundle_load(item, &state->arrays[i], ERR), NULL) && equals)
            attempt(hd_bundle_load(equals + 1, &state->arrays[i], ERR), NULL);
    }
}

/* An array of that name comes first, and then the lone one in a file that is meant for this input. */
static const hd_tensor *array_for(loading *state, const char *name, size_t index) {
    if (!state->arrays)
        read_arrays(state);
    const char *meant = item_for(state->files, name, index);
    const hd_tensor *lone = NULL;
    for (size_t i = 0; i < state->files->count; i++) {
        const hd_bundle *arrays = state->arrays[i];
        const char *item = state->files->items[i];
        if (arrays && hd_bundle_find(arrays, name))
            return hd_bundle_find(arrays, name);
        if (arrays && hd_bundle_count(arrays) == 1 &&
            (meant == item || (meant && meant - 1 == strchr(item, '='))))
            lone = hd_bundle_tensor(arrays, 0);
    }
    return lone;
}

static void copy_shape(size_t count, const int64_t sizes[], int32_t *rank, int64_t *dims) {
    *rank = (int32_t)count;
    memcpy(dims, sizes, count * sizeof *dims);
}

/* A net is built for all the shapes at once, for one at a time they might not fit each other. */
static void choose_shape(void *user, const char *name, size_t index, int32_t *rank, int64_t *dims) {
    loading *state = user;
    const char *text = item_for(&model_flags.shapes, name, index);
    if (index == SIZE_MAX && (text || (state->files && item_for(state->files, name, index)))) {
        spare_items = need(realloc(spare_items, (spare_count + 1) * sizeof *spare_items));
        spare_items[spare_count++] = lasting_text("%s=", name);
    }
    if (text) {
        int64_t given[MOST_AXES];
        int32_t count = (int32_t)parse_shape(text, given);
        for (int32_t axis = 0; axis < count; axis++)
            dims[axis] = given[axis] >= 0 ? given[axis]
                         : count == *rank ? dims[axis]
                         : axis == 0      ? 1
                                          : state->open_size;
        *rank = count;
    }
    const hd_tensor *array = *rank < 0 && state->files ? array_for(state, name, index) : NULL;
    if (array)
        copy_shape(hd_tensor_rank(array), hd_tensor_dims(array), rank, dims);
    if (*rank < 0 && state->hint && index == 0)
        copy_shape((size_t)state->hint->rank, state->hint->dims, rank, dims);
    if (*rank < 0 && state->hint && index == 1 && state->hint->target_rank > 0)
        copy_shape((size_t)state->hint->target_rank, state->hint->target_dims, rank, dims);
    state->lacked_shape |= *rank < 0 && index == 0;
}

static uint32_t chosen_phase(const load_request *request) {
    if (model_flags.phase.given && strcasecmp(model_flags.phase.text, "TRAIN") == 0)
        return HD_PHASE_TRAIN;
    return request->is_for_training ? HD_PHASE_BY_MODE : HD_PHASE_TEST;
}

hd_model *load_model(const char *path, uint64_t seed) {
    return load_model_for(path, &(load_request){.seed = seed, .outputs = &model_flags.outputs});
}

hd_model *load_model_to_train(const char *path, uint64_t seed) {
    return load_model_for(path,
                          &(load_request){seed, .is_for_training = true, .outputs = &model_flags.outputs});
}

/* A symbol tells no shapes, so it is made for the data if its layers allow. If not, the data is fitted to it.
 */
static hd_model *load_symbol(const char *path, const load_request *request, const hd_load_options *options) {
    loading *state = options->user;
    shape_hint hints[MOST_HINTS];
    size_t count = request->find_hints ? request->find_hints(request, hints) : 0;
    hd_model *model = NULL;
    state->open_size = -1;
    for (state->hint = hints; !model && state->hint < hints + count; state->hint++)
        attempt(hd_model_load(context(), path, options, &model, ERR), NULL);
    state->hint = NULL;
    if (!model)
        check(hd_model_load(context(), path, options, &model, ERR));
    if (state->lacked_shape && hd_model_input_count(model) > 0) {
        hd_port_info port = input_port(model, 0);
        note("%s: input '%s' is taken to be %s, which its layers allow", path, port.name, port_text(&port));
    }
    return model;
}

hd_model *load_model_for(const char *path, const load_request *request) {
    split_at_commas(request->outputs);
    split_at_commas(&model_flags.stages);
    hd_model *model;
    loading state = {request->files, .open_size = 256};
    hd_load_options options = {.struct_size = sizeof options,
                               .seed = request->seed,
                               .phase = chosen_phase(request),
                               .level = model_flags.level.integer,
                               .stages = model_flags.stages.items,
                               .stage_count = model_flags.stages.count,
                               .fork = model_flags.fork.text,
                               .choose_shape = choose_shape,
                               .user = &state,
                               .outputs = request->outputs->items,
                               .output_count = request->outputs->count,
                               .weights = model_flags.weights.items,
                               .weight_count = model_flags.weights.count,
                               .with_loss = request->with_loss};
    if (hd_is_mxnet_symbol_file(path))
        model = load_symbol(path, request, &options);
    else
        check(hd_model_load(context(), path, &options, &model, ERR));
    for (size_t i = 0; state.arrays && i < state.files->count; i++)
        hd_bundle_release(state.arrays[i]);
    free(state.arrays);
    if (model_flags.outputs.given)
        check(hd_model_select_outputs(model, model_flags.outputs.items, model_flags.outputs.count, ERR));
    for (size_t i = 0; i < model_flags.shapes.count; i++)
        if (!is_spare_input(model, model_flags.shapes.items[i]))
            set_shape(model, path, model_flags.shapes.items[i], i);
    return model;
}

hd_layer_info layer_at(const hd_model *model, size_t index) {
    hd_layer_info layer = {.struct_size = sizeof layer};
    check(hd_model_get_layer(model, index, &layer, ERR));
    return layer;
}

hd_profile_row profile_row(const hd_profile *profile, size_t index) {
    hd_profile_row row = {.struct_size = sizeof row};
    check(hd_profile_get_row(profile, index, &row, ERR));
    return row;
}

void warn_if_untrained(const hd_model *model, const char *path) {
    for (size_t i = 0; i < hd_model_layer_count(model) && !model_flags.weights.given; i++) {
        if (layer_at(model, i).lacks_weights) {
            warn("%s holds no weights, so its %s made them up; give its %s with --weights", path,
                 is_mxnet(model) ? "initialisers" : "fillers", is_mxnet(model) ? ".params" : ".caffemodel");
            return;
        }
    }
    if (strcmp(hd_model_format(model), "json") != 0 || model_flags.weights.given)
        return;
    hd_bundle *parameters;
    check(hd_model_parameters(model, &parameters, ERR));
    if (hd_bundle_count(parameters) > 0)
        warn("%s holds no weights, so they are random; give --weights, or the model that 'train' saved", path);
    hd_bundle_release(parameters);
}

hd_labels *model_classes(const hd_model *model) {
    const char *text = hd_model_metadata(model, "hardy.classes");
    hd_labels *labels = NULL;
    if (text)
        attempt(hd_labels_parse(text, &labels, ERR), "the model's class names are ignored");
    return labels;
}

bool is_caffe(const hd_model *model) {
    return strcmp(hd_model_format(model), "caffe") == 0;
}

bool is_cortex(const hd_model *model) {
    return strcmp(hd_model_format(model), "cortex") == 0;
}

bool is_mxnet(const hd_model *model) {
    return strcmp(hd_model_format(model), "mxnet") == 0;
}

bool is_real_type(hd_dtype dtype) {
    return dtype == HD_FLOAT32 || dtype == HD_FLOAT64 || dtype == HD_FLOAT16 || dtype == HD_BFLOAT16;
}

bool has_free_sizes(const hd_model *model) {
    for (size_t i = 0; i < hd_model_input_count(model); i++) {
        hd_port_info port = input_port(model, i);
        for (int32_t axis = 1; axis < port.rank; axis++)
            if (port.dims[axis] < 0)
                return true;
    }
    return false;
}

hd_tensor *converted(const hd_tensor *tensor, hd_dtype dtype) {
    hd_tensor *copy;
    check(hd_tensor_convert(tensor, dtype, &copy, ERR));
    return copy;
}

void release_tensors(hd_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        hd_tensor_release(tensors[i]);
    free(tensors);
}
