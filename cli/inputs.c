#include "inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "models.h"
#include "paths.h"
#include "pictures.h"

typedef struct feed {
    hd_model *model;
    hd_tensor **tensors;
    size_t count;
} feed;

const char *input_path(const hd_model *model, const char *item) {
    const char *path;
    named_input(model, item, &path);
    return path;
}

/* Integers must stay as they are. Reals may be rounded, but must stay finite. */
static bool keeps_meaning(const hd_tensor *given, const hd_tensor *cast) {
    hd_tensor *before = converted(given, HD_FLOAT64), *after = converted(cast, HD_FLOAT64);
    const double *a = hd_tensor_data(before), *b = hd_tensor_data(after);
    bool real = is_real_type(hd_tensor_dtype(given)), kept = true;
    for (int64_t i = 0, count = hd_tensor_count(given); i < count && kept; i++)
        kept = real ? !isfinite(a[i]) || isfinite(b[i]) : a[i] == b[i];
    hd_tensor_release(before);
    hd_tensor_release(after);
    return kept;
}

/* NumPy has no bfloat16, so its bits come as uint16. */
static hd_tensor *bfloat16_from_bits(const hd_tensor *bits) {
    hd_tensor *reals;
    check(hd_tensor_create(HD_BFLOAT16, hd_tensor_dims(bits), hd_tensor_rank(bits), &reals, ERR));
    check(hd_tensor_read(bits, hd_tensor_mutable_data(reals), (size_t)hd_tensor_count(bits) * sizeof(uint16_t),
                         ERR));
    return reals;
}

/* Only the width may change: whether integers given for reals are to be scaled first, nobody can tell.
 * But Caffe, MXNet and Cortex take labels and pixels as they are. */
static hd_tensor *as_declared(const hd_model *model, hd_tensor *tensor, const hd_port_info *port,
                              const char *path) {
    hd_dtype given = hd_tensor_dtype(tensor), wanted = port->dtype;
    if (given == wanted || wanted == HD_NO_DTYPE)
        return hd_tensor_retain(tensor);
    if (given == HD_UINT16 && wanted == HD_BFLOAT16)
        return bfloat16_from_bits(tensor);
    if (!is_caffe(model) && !is_mxnet(model) && !is_cortex(model) &&
        (is_real_type(given) != is_real_type(wanted) || given == HD_BOOL || wanted == HD_BOOL))
        fail("%s: it holds %s, but input '%s' takes %s; save it as that type", path, hd_dtype_name(given),
             port->name, hd_dtype_name(wanted));
    hd_tensor *cast = converted(tensor, wanted);
    if (!keeps_meaning(tensor, cast))
        fail("%s: it holds %s values that do not fit in %s, which input '%s' takes", path, hd_dtype_name(given),
             hd_dtype_name(wanted), port->name);
    if (is_real_type(given) && hd_dtype_size(wanted) <= hd_dtype_size(given))
        note("%s: rounding %s to %s for input '%s'", path, hd_dtype_name(given), hd_dtype_name(wanted),
             port->name);
    return cast;
}

/* Cortex's samples are flat, and each of its inputs has channels, a height and a width, of which some are 1. So
 * it takes any array that leaves no doubt about the order of a sample. */
static void reshape_for_cortex(hd_tensor **tensor, const hd_port_info *port) {
    size_t rank = hd_tensor_rank(*tensor), long_axes = 0;
    const int64_t *given = hd_tensor_dims(*tensor);
    int64_t dims[MOST_AXES], size = 1;
    bool agrees = true;
    for (int32_t axis = port->rank - 1; axis > 0; axis--)
        size *= dims[axis] = port->dims[axis];
    for (size_t axis = 1, next = 1; axis < rank; axis++) {
        for (; given[axis] != 1 && (int32_t)next < port->rank && dims[next] == 1; next++) {
        }
        long_axes += given[axis] != 1;
        agrees &= given[axis] == 1 || ((int32_t)next < port->rank && dims[next++] == given[axis]);
    }
    dims[0] = rank == 0 || (rank == 1 && size > 1) ? 1 : given[0];
    hd_tensor *view;
    if (size < 1 || dims[0] * size != hd_tensor_count(*tensor) || (long_axes > 1 && !agrees))
        return;
    check(hd_tensor_view(*tensor, dims, NULL, (size_t)port->rank, 0, &view, ERR));
    hd_tensor_release(*tensor);
    *tensor = view;
}

static ptrdiff_t find_input(const feed *inputs, const char *name) {
    for (size_t i = 0; i < inputs->count; i++)
        if (strcmp(input_port(inputs->model, i).name, name) == 0)
            return (ptrdiff_t)i;
    return -1;
}

/* The named input, or for -1 the first that is still empty. */
static size_t vacant_input(const feed *inputs, ptrdiff_t named, const char *path) {
    if (named >= 0 && inputs->tensors[named])
        fail("%s: input '%s' is given twice", path, input_port(inputs->model, (size_t)named).name);
    if (named >= 0)
        return (size_t)named;
    for (size_t i = 0; i < inputs->count; i++)
        if (!inputs->tensors[i])
            return i;
    fail("%s: there is no input left for it; the model takes %s", path, input_names(inputs->model));
}

static void give_array(feed *inputs, ptrdiff_t named, hd_tensor *array, const char *path) {
    size_t index = vacant_input(inputs, named, path);
    hd_port_info port = input_port(inputs->model, index);
    inputs->tensors[index] = as_declared(inputs->model, array, &port, path);
    if (is_cortex(inputs->model))
        reshape_for_cortex(&inputs->tensors[index], &port);
}

/* Arrays go by their names. One alone, or those that NumPy numbered, go in order. */
static void give_arrays(feed *inputs, const hd_bundle *arrays, const char *path) {
    size_t count = hd_bundle_count(arrays), used = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = hd_bundle_name(arrays, i);
        ptrdiff_t named = find_input(inputs, name);
        if (named < 0 && count > 1 && strncmp(name, "arr_", 4) != 0)
            continue;
        give_array(inputs, named, hd_bundle_tensor(arrays, i), path);
        used++;
    }
    if (used == 0 && inputs->count > 0)
        fail("%s: none of its arrays is named after an input; the model takes %s", path,
             input_names(inputs->model));
    if (used < count)
        note("%s: %zu of its %zu arrays are not inputs of the model", path, count - used, count);
}

/* A sample a row, with the columns that the model was trained on. */
static hd_tensor *load_table(hd_model *model, size_t index, const char *path) {
    attempt(hd_model_free_batch(model, ERR), NULL); /* if it is tied, the run says so */
    hd_port_info port = input_port(model, index);
    hd_dataset_options options = {.struct_size = sizeof options,
                                  .sample_dtype = port.dtype,
                                  .sample_rank = port.rank > 1 ? (size_t)port.rank - 1 : 0,
                                  .sample_dims = port.rank > 1 ? port.dims + 1 : NULL,
                                  .preparation = hd_model_metadata(model, "hardy.input"),
                                  .targets = HD_TARGETS_SAMPLES};
    hd_dataset *table;
    hd_tensor *rows;
    check(hd_dataset_open(context(), path, &options, &table, ERR));
    check(hd_dataset_samples(table, HD_PART_TRAINING, &rows, ERR));
    hd_dataset_release(table);
    return rows;
}

static void give_file(feed *inputs, ptrdiff_t named, const char *path) {
    if (hd_is_image_file(path)) {
        size_t index = vacant_input(inputs, named, path);
        hd_port_info port = input_port(inputs->model, index);
        inputs->tensors[index] = load_pictures(inputs->model, &port, &path, 1);
        return;
    }
    const char *equals = strchr(path, '=');
    if (named < 0 && equals && access(path, F_OK) != 0 && access(equals + 1, F_OK) == 0)
        fail("there is no input '%.*s'; the model takes %s", (int)(equals - path), path,
             input_names(inputs->model));
    if (has_extension(path, ".csv") || has_extension(path, ".tsv")) {
        size_t index = vacant_input(inputs, named, path);
        inputs->tensors[index] = load_table(inputs->model, index, path);
        return;
    }
    const char *const other_pictures[] = {".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".avif"};
    for (size_t i = 0; i < COUNT(other_pictures); i++)
        if (has_extension(path, other_pictures[i]) && access(path, F_OK) == 0)
            fail("%s: pictures of this kind are not read; convert it to PNG or JPEG", path);
    hd_bundle *arrays;
    check(hd_bundle_load(path, &arrays, ERR));
    if (named < 0) {
        give_arrays(inputs, arrays, path);
    } else {
        const char *name = input_port(inputs->model, (size_t)named).name;
        hd_tensor *array =
            hd_bundle_count(arrays) == 1 ? hd_bundle_tensor(arrays, 0) : hd_bundle_find(arrays, name);
        if (!array)
            fail("%s: it has %zu arrays, and none is named '%s'", path, hd_bundle_count(arrays), name);
        give_array(inputs, named, array, path);
    }
    hd_bundle_release(arrays);
}

static size_t count_pictures(const hd_model *model, const flag *files) {
    size_t pictures = 0;
    for (size_t i = 0; i < files->count; i++)
        pictures += hd_is_image_file(input_path(model, files->items[i]));
    return pictures;
}

static hd_tensor *load_picture_batch(hd_model *model, const flag *files) {
    check(hd_model_free_batch(model, ERR));
    const char **paths = need(calloc(files->count, sizeof *paths));
    for (size_t i = 0; i < files->count; i++)
        paths[i] = input_path(model, files->items[i]);
    hd_port_info port = input_port(model, 0);
    hd_tensor *batch = load_pictures(model, &port, paths, files->count);
    free(paths);
    return batch;
}

hd_tensor **load_inputs(hd_model *model, const flag *files) {
    size_t count = hd_model_input_count(model), pictures = count_pictures(model, files);
    feed inputs = {model, need(calloc(count + 1, sizeof(hd_tensor *))), count};
    if (count == 1 && pictures > 1 && pictures == files->count) {
        inputs.tensors[0] = load_picture_batch(model, files);
        return inputs.tensors;
    }
    for (int naming = 1; naming >= 0; naming--) { /* the named first, so that the others fill the gaps */
        for (size_t i = 0; i < files->count; i++) {
            const char *path;
            ptrdiff_t named = named_input(model, files->items[i], &path);
            if ((named >= 0) == naming && !is_spare_input(model, files->items[i]))
                give_file(&inputs, named, path);
        }
    }
    if (pictures == 0 && picture_flags_given())
        warn("no input is a picture, so the options for pictures change nothing");
    return inputs.tensors;
}
