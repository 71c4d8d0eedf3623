#include "datasets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "figures.h"
#include "models.h"
#include "paths.h"
#include "pictures.h"

struct data_flags data_flags;
static bool data_is_pictures; /* known only if a symbol has asked for its shapes */

const option data_options[] = {
    {"data", OPTION_TEXT, &data_flags.path, "PATH",
     .help = "a folder of IDX files or of class folders of pictures, .npz, .rec or CSV"},
    {"label-column", OPTION_TEXT, &data_flags.label_column, "NAME|N", .help = "a table's column of targets"},
    {"autoencoder", OPTION_SWITCH, &data_flags.autoencoder, .help = "the targets are the samples themselves"},
    {"loss", OPTION_CHOICE, &data_flags.loss, "cross_entropy|binary_cross_entropy|mse|dice|dice_cross_entropy",
     .help = "(default: chosen from the targets and the model's output)"},
    {"confusion", OPTION_TEXT, &data_flags.confusion, "FILE",
     .help = "draw the confusion matrix, as .png or .svg"},
    {0}};

void check_data_flags(const char *model_path) {
    if (!data_flags.path.given)
        usage_error("--data is missing");
    check_output("--confusion", data_flags.confusion.text, ".png .svg");
    check_distinct("--confusion", data_flags.confusion.text, "--data", data_flags.path.text);
    check_distinct("--confusion", data_flags.confusion.text, "the model", model_path);
}

static shape_hint hint_of(const hd_dataset_info *data) {
    shape_hint hint = {(int32_t)data->sample_rank + 1, (int32_t)data->target_rank + 1, {-1}, {-1}};
    memcpy(hint.dims + 1, data->sample_dims, data->sample_rank * sizeof *hint.dims);
    memcpy(hint.target_dims + 1, data->target_dims, data->target_rank * sizeof *hint.dims);
    if (strcmp(data->kind, "images") == 0)
        hint.dims[1] = -1; /* the weights may be for grey ones */
    return hint;
}

/* The samples as they are stored, and as pictures with the channels first. Each again with the batch that was
 * asked for, which some layers may have written in. */
static size_t data_hints(const load_request *request, shape_hint hints[MOST_HINTS]) {
    hd_image_options pictures = picture_preparation(NULL);
    hd_dataset_options options = {.struct_size = sizeof options,
                                  .image = picture_flags_given() ? &pictures : NULL,
                                  .label_column = data_flags.label_column.text,
                                  .targets =
                                      data_flags.autoencoder.given ? HD_TARGETS_SAMPLES : HD_TARGETS_AUTO};
    hd_context *silent; /* the data is opened again, and warns then */
    hd_dataset *dataset;
    check(hd_context_create(&(hd_context_options){sizeof(hd_context_options), .threads = 1, .device = "cpu"},
                            &silent, ERR));
    bool is_open = attempt(hd_dataset_open(silent, data_flags.path.text, &options, &dataset, ERR), NULL);
    hd_context_release(silent);
    if (!is_open)
        return 0;
    hd_dataset_info data = describe_dataset(dataset);
    shape_hint stored = hints[0] = hints[1] = hint_of(&data);
    const int64_t *dims = stored.dims;
    bool is_channel_last = stored.rank == 4 && (dims[3] == 1 || dims[3] == 3) && dims[1] > 3;
    size_t count = 1 + (is_channel_last || stored.rank == 3);
    if (is_channel_last)
        memcpy(hints[0].dims, (int64_t[]){-1, dims[3], dims[1], dims[2]}, 4 * sizeof *dims);
    hints[1].rank = 4;
    if (stored.rank == 3)
        memcpy(hints[1].dims, (int64_t[]){-1, 1, dims[1], dims[2]}, 4 * sizeof *dims);
    data_is_pictures = strcmp(data.kind, "images") == 0;
    hd_dataset_release(dataset);
    for (size_t i = 0; i < count; i++) {
        hints[count + i] = hints[i];
        hints[count + i].dims[0] = hints[count + i].target_dims[0] = request->batch;
    }
    return request->batch > 0 ? 2 * count : count;
}

hd_model *load_model_for_data(const char *path, uint64_t seed, int64_t batch, bool is_for_training) {
    load_request request = {seed,
                            is_for_training,
                            .with_loss = !data_flags.loss.given,
                            .outputs = &model_flags.outputs,
                            .find_hints = data_hints,
                            .batch = batch};
    return load_model_for(path, &request);
}

int64_t free_batch(hd_model *model) {
    if (attempt(hd_model_free_batch(model, ERR), "the model's batch size stays as it is") ||
        hd_model_input_count(model) == 0)
        return 0;
    hd_port_info input = input_port(model, 0);
    return input.rank > 0 && input.dims[0] > 0 ? input.dims[0] : 0;
}

hd_train_options recipe_of(const hd_trainer *trainer) {
    hd_train_options recipe = {.struct_size = sizeof recipe};
    check(hd_trainer_get_options(trainer, &recipe, ERR));
    return recipe;
}

static hd_target_kind targets_for(const hd_trainer *trainer) {
    hd_train_options recipe = recipe_of(trainer);
    if (data_flags.autoencoder.given)
        return HD_TARGETS_SAMPLES;
    if (recipe.loss && strcmp(recipe.loss, "cross_entropy") == 0)
        return HD_TARGETS_CLASSES;
    return recipe.loss && strcmp(recipe.loss, "mse") == 0 ? HD_TARGETS_VALUES : HD_TARGETS_AUTO;
}

/* Such as -1 and 1, which have become the classes 0 and 1. */
static bool has_renumbered_classes(const hd_dataset *dataset) {
    hd_dataset_info data = describe_dataset(dataset);
    int64_t label;
    return data.class_names && strcmp(data.kind, "images") != 0 && parse_integer(data.class_names[0], &label);
}

hd_dataset *open_dataset(const hd_model *model, const hd_trainer *trainer, hd_dataset_options options,
                         bool new_head) {
    options.struct_size = sizeof options;
    if (hd_model_input_count(model) > 0) {
        hd_port_info input = input_port(model, 0);
        options.sample_dtype = input.dtype;
        options.sample_rank = input.rank > 1 ? (size_t)input.rank - 1 : 0;
        options.sample_dims = input.rank > 1 ? input.dims + 1 : NULL;
    }
    if (!new_head && hd_model_output_count(model) > 0) {
        hd_port_info output = output_port(model, 0);
        options.outputs = output.rank == 1 ? 1 : output.rank > 1 && output.dims[1] > 0 ? output.dims[1] : 0;
        options.output_rank = output.rank > 1 ? (size_t)output.rank - 1 : 0;
        options.output_dims = output.rank > 1 ? output.dims + 1 : NULL;
    }
    hd_labels *classes = new_head ? NULL : model_classes(model);
    if (classes) {
        options.class_count = hd_labels_count(classes);
        options.class_names = hd_labels_names(classes);
    }
    hd_image_options pictures = picture_preparation(model);
    options.image = picture_flags_given() || data_is_pictures ? &pictures : NULL;
    options.preparation = hd_model_metadata(model, "hardy.input");
    options.label_column = data_flags.label_column.text;
    options.targets = targets_for(trainer);
    hd_dataset *dataset;
    check(hd_dataset_open(context(), data_flags.path.text, &options, &dataset, ERR));
    if (options.outputs == 1 && !classes && is_cortex(model) && !data_flags.loss.given &&
        has_renumbered_classes(dataset)) {
        note("the network has one output, which its loss fits to the labels as they are");
        hd_dataset_release(dataset);
        options.targets = HD_TARGETS_VALUES;
        check(hd_dataset_open(context(), data_flags.path.text, &options, &dataset, ERR));
    }
    hd_labels_release(classes);
    return dataset;
}

hd_dataset_info describe_dataset(const hd_dataset *dataset) {
    hd_dataset_info info = {.struct_size = sizeof info};
    check(hd_dataset_describe(dataset, &info, ERR));
    return info;
}

const char *part_name(hd_part part) {
    return part == HD_PART_TEST ? "test" : part == HD_PART_VALIDATION ? "validation" : "training";
}

short_text evaluation_text(const hd_evaluation *evaluation) {
    short_text out;
    int at =
        snprintf(out.text, sizeof out.text, "%s loss %#.4g", part_name(evaluation->part), evaluation->loss);
    if (!isnan(evaluation->accuracy))
        snprintf(out.text + at, sizeof out.text - (size_t)at, ", accuracy %.2f%%", 100 * evaluation->accuracy);
    return out;
}

hd_status save_confusion(const hd_evaluation *evaluation, const hd_dataset *dataset, const char *path,
                         hd_error **err) {
    hd_dataset_info data = describe_dataset(dataset);
    const char **names = need(calloc(evaluation->class_count, sizeof *names));
    for (size_t i = 0; i < evaluation->class_count; i++) {
        if (i < data.class_count && data.class_names)
            names[i] = data.class_names[i];
        else
            names[i] = i < data.class_count ? lasting_text("%zu", i) : "(other)";
    }
    const char *title = lasting_text("Predictions for %s %s samples", count_text(evaluation->samples).text,
                                     part_name(evaluation->part));
    hd_status status =
        hd_confusion_save(evaluation->confusion, evaluation->class_count, names, title, path, err);
    free(names);
    return status;
}
