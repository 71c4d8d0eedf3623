/* Telling classes from values, and labels from indices. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/sorting.h"
#include "base/words.h"
#include "data/dataset.h"
#include "tensor/element.h"

enum { MOST_CLASSES = 1 << 22, MOST_COMPARED = 1000, NUMBER_SIZE = 32 };

/* The targets of all parts together. */
typedef struct survey {
    hd_type shape; /* of one target, with the type that it is stored in */
    double low, high;
    bool whole, one_hot;
} survey;

hd_status hd_index_classes(const char *const *names, size_t count, hd_names *index, hd_error **err) {
    for (size_t i = count; i-- > 0;) /* backwards, so that the first of two alike wins */
        if (!hd_names_set(index, names[i], (int64_t)i))
            return hd_fail_memory(err);
    return HD_OK;
}

static hd_status keep_names(hd_dataset *dataset, const char *const *names, size_t count, hd_error **err) {
    const char **kept = hd_arena_alloc(&dataset->arena, count, sizeof *kept);
    for (size_t i = 0; kept && i < count; i++)
        if (!(kept[i] = hd_arena_strdup(&dataset->arena, names[i])))
            return hd_fail_memory(err);
    dataset->class_names = kept;
    dataset->class_count = count;
    return kept ? HD_OK : hd_fail_memory(err);
}

static hd_status keep_distinct(hd_dataset *dataset, const char *const *found, size_t count, hd_error **err) {
    const char **sorted = hd_alloc_array(count, sizeof *sorted);
    if (!sorted)
        return hd_fail_memory(err);
    memcpy(sorted, found, count * sizeof *sorted);
    hd_sort_names(sorted, count);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || strcmp(sorted[i], sorted[distinct - 1]) != 0)
            sorted[distinct++] = sorted[i];
    hd_status status = keep_names(dataset, sorted, distinct, err);
    hd_free(sorted);
    return status;
}

static hd_status fail_unknown_class(const hd_dataset_options *options, const char *name, hd_error **err) {
    hd_nearest nearest = {name, .below = SIZE_MAX};
    for (size_t i = 0; i < options->class_count; i++)
        hd_nearest_offer(&nearest, options->class_names[i]);
    return hd_fail(err, HD_E_ARGUMENT,
                   "the model has no class '%.80s' (the nearest of its %zu is '%.80s'); rename the class, or "
                   "train a new head",
                   name, options->class_count, nearest.name);
}

static void warn_of_twins(const hd_dataset *dataset, const hd_data_request *request) {
    const char *const *names = dataset->class_names;
    for (size_t i = 0; i < dataset->class_count && dataset->class_count <= MOST_COMPARED; i++)
        for (size_t j = 0; j < i; j++)
            if (strcasecmp(names[i], names[j]) == 0) {
                hd_warn(request->context, "%s: '%s' and '%s' count as two classes", request->path, names[j],
                        names[i]);
                return;
            }
}

hd_status hd_settle_classes(hd_dataset *dataset, const hd_data_request *request, const char *const *found,
                            size_t count, hd_names *index, hd_error **err) {
    const hd_dataset_options *options = &request->options;
    if (options->targets == HD_TARGETS_VALUES)
        return hd_fail(err, HD_E_ARGUMENT,
                       "the targets are names of classes, so they cannot be fitted as values");
    dataset->targets = HD_TARGETS_CLASSES;
    dataset->target = (hd_type){.dtype = HD_INT64};
    HD_TRY(options->class_count ? keep_names(dataset, options->class_names, options->class_count, err)
                                : keep_distinct(dataset, found, count, err));
    HD_TRY(hd_index_classes(dataset->class_names, dataset->class_count, index, err));
    if (options->class_count == 0)
        warn_of_twins(dataset, request);
    for (size_t i = 0; options->class_count && i < count; i++)
        if (hd_names_find(index, found[i]) < 0)
            return fail_unknown_class(options, found[i], err);
    return HD_OK;
}

static hd_status survey_part(const hd_view *targets, survey *all, hd_error **err) {
    int64_t count = hd_type_count(&targets->type), each = count / targets->type.dims[0];
    double row_sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = hd_get_real(targets, i);
        if (!isfinite(value))
            return hd_fail(err, HD_E_FORMAT, "target %" PRId64 " holds %g; remove it or fill the value in",
                           i / each, value);
        all->low = fmin(all->low, value);
        all->high = fmax(all->high, value);
        all->whole &= value == floor(value);
        row_sum = i % each ? row_sum + value : value;
        all->one_hot &= (value == 0 || value == 1) && (i % each < each - 1 || row_sum == 1);
    }
    return HD_OK;
}

static hd_status survey_targets(hd_tensor *const targets[], survey *all, hd_error **err) {
    *all = (survey){.low = INFINITY, .high = -INFINITY, .whole = true, .one_hot = true};
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        if (!targets[part])
            continue;
        const hd_type *type = &targets[part]->view.type;
        hd_type shape = {.dtype = type->dtype, .rank = type->rank - 1};
        memcpy(shape.dims, type->dims + 1, (size_t)shape.rank * sizeof *shape.dims);
        if (all->shape.dtype && !hd_same_shape(&shape, &all->shape))
            return hd_fail(err, HD_E_SHAPE, "a target is %s in the %s part but %s in another; make them alike",
                           hd_shape_text(&shape).text, hd_part_name(part), hd_shape_text(&all->shape).text);
        all->shape = shape;
        hd_status status = survey_part(&targets[part]->view, all, err);
        HD_TRY(hd_error_within(err, status, "the %s part", hd_part_name(part)));
    }
    all->one_hot &= all->shape.rank == 1 && all->shape.dims[0] > 1;
    return HD_OK;
}

/* The distinct labels in rising order, for hd_free. NULL if memory ran out. */
static double *distinct_labels(hd_tensor *const targets[], size_t *distinct) {
    size_t count = 0;
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        count += targets[part] ? (size_t)hd_tensor_count(targets[part]) : 0;
    double *labels = hd_alloc_array(count, sizeof *labels), *next = labels;
    if (!labels)
        return NULL;
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        for (int64_t i = 0; targets[part] && i < hd_tensor_count(targets[part]); i++)
            *next++ = hd_get_real(&targets[part]->view, i);
    qsort(labels, count, sizeof *labels, hd_compare_doubles);
    *distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (*distinct == 0 || labels[i] != labels[*distinct - 1])
            labels[(*distinct)++] = labels[i];
    return labels;
}

/* Whether the model gives one number for each of the several in a target, and if so in what shape. */
static bool fit_to_output(const hd_dataset_options *options, const survey *all, hd_type *fitted,
                          hd_axis_move *move) {
    hd_type output = {.dtype = HD_FLOAT32, .rank = (int)options->output_rank};
    bool fixed = output.rank > 0;
    for (int axis = 0; axis < output.rank; axis++)
        fixed &= (output.dims[axis] = options->output_dims[axis]) > 0;
    return fixed && hd_type_check(&output, NULL) == HD_OK && hd_type_count(&all->shape) > 1 &&
           hd_fit_sample(&all->shape, &output, fitted, move, NULL) == HD_OK;
}

static bool are_classes(const hd_dataset_options *options, const survey *all, size_t distinct) {
    if (options->targets != HD_TARGETS_AUTO)
        return options->targets == HD_TARGETS_CLASSES;
    hd_type fitted;
    hd_axis_move move;
    if (!all->whole || (all->high > 1 && fit_to_output(options, all, &fitted, &move)))
        return false;
    if (options->class_count > 0 || all->one_hot)
        return true;
    if (hd_type_count(&all->shape) == 1)
        return options->outputs == 1 ? distinct <= 2 && all->high <= 2
                                     : options->outputs > 1 || all->high < MOST_CLASSES;
    /* A map of labels lacks the axis that the model's scores lie along. */
    if (options->outputs > 0 && all->shape.dims[0] == options->outputs && all->shape.rank != 2)
        return false;
    return !hd_is_float(all->shape.dtype) && (all->shape.rank > 1 || options->outputs > 1);
}

static void number_text(double label, char text[NUMBER_SIZE]) {
    snprintf(text, NUMBER_SIZE, "%.0f", label + 0.0);
}

/* Labels such as -1 and 1, or 1 .. 26 for 26 outputs, are names and not indices. */
static hd_status name_by_number(hd_dataset *dataset, const double *labels, size_t count, hd_error **err) {
    const char **names = hd_arena_alloc(&dataset->arena, count, sizeof *names);
    char *texts = hd_arena_alloc(&dataset->arena, count, NUMBER_SIZE);
    if (!names || !texts)
        return hd_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        number_text(labels[i], texts + i * NUMBER_SIZE);
        names[i] = texts + i * NUMBER_SIZE;
    }
    dataset->class_names = names;
    dataset->class_count = count;
    return HD_OK;
}

static bool names_are_numbers(const hd_dataset *dataset) {
    for (size_t i = 0; dataset->class_names && i < dataset->class_count; i++) {
        char text[NUMBER_SIZE];
        number_text(hd_parse_double(dataset->class_names[i], NULL), text);
        if (strcmp(text, dataset->class_names[i]) != 0)
            return false;
    }
    return dataset->class_names != NULL;
}

static hd_status settle_numbered_classes(hd_dataset *dataset, const hd_data_request *request, const survey *all,
                                         const double *labels, size_t distinct, hd_error **err) {
    const hd_dataset_options *options = &request->options;
    if (!all->whole)
        return hd_fail(err, HD_E_FORMAT, "the targets are not whole numbers, so they cannot be classes");
    if (options->class_count > 0)
        return keep_names(dataset, options->class_names, options->class_count, err);
    size_t room = options->outputs == 1 ? 2 : (size_t)hd_max(options->outputs, 0);
    bool are_indices = all->low >= 0 && (room == 0 || all->high < (double)room);
    if (!are_indices && distinct > 1 && (distinct == room || room == 0)) {
        hd_warn(request->context, "%s: the labels %.0f to %.0f become classes 0 to %zu, in rising order",
                request->path, all->low, all->high, distinct - 1);
        return name_by_number(dataset, labels, distinct, err);
    }
    dataset->class_count =
        all->one_hot ? (size_t)all->shape.dims[0] : (size_t)fmin(fmax(all->high, 0) + 1, MOST_CLASSES);
    return HD_OK;
}

/* by_name is NULL if labels are indices. */
static hd_status to_indices(const hd_dataset *dataset, const survey *all, const hd_names *by_name,
                            const hd_view *given, int64_t *indices, hd_error **err) {
    int64_t count = hd_type_count(&given->type), each = count / given->type.dims[0];
    for (int64_t i = 0; i < count; i++) {
        double label = hd_get_real(given, i);
        if (all->one_hot && label == 0)
            continue;
        char text[NUMBER_SIZE];
        if (by_name)
            number_text(label, text);
        double index = all->one_hot ? (double)(i % each)
                       : by_name    ? (double)hd_names_find(by_name, text)
                                    : label;
        if (index < 0 || index >= (double)dataset->class_count)
            return hd_fail(err, HD_E_FORMAT,
                           "sample %" PRId64
                           " has the label %.0f, which is none of the %zu classes; number them "
                           "from 0, or train a new head",
                           i / each, all->one_hot ? index : label, dataset->class_count);
        indices[all->one_hot ? i / each : i] = (int64_t)index;
    }
    return HD_OK;
}

static hd_status index_parts(const hd_dataset *dataset, const survey *all, const hd_names *by_name,
                             hd_tensor *ready[], hd_error **err) {
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        hd_tensor *given = ready[part];
        if (!given)
            continue;
        hd_type type = HD_TYPE(HD_INT64, given->view.type.dims[0], hd_type_count(&dataset->target));
        hd_status status = hd_tensor_empty(&type, &ready[part], err);
        if (status == HD_OK)
            status = to_indices(dataset, all, by_name, &given->view, hd_view_data(&ready[part]->view), err);
        hd_tensor_release(given);
        HD_TRY(hd_error_within(err, status, "the %s part", hd_part_name(part)));
    }
    return HD_OK;
}

static hd_status make_classes(hd_dataset *dataset, const survey *all, hd_tensor *ready[], hd_error **err) {
    hd_type *target = &dataset->target;
    *target = all->one_hot || hd_type_count(&all->shape) == 1 ? (hd_type){0} : all->shape;
    target->dtype = HD_INT64;
    if (target->rank > 1 && target->dims[0] == 1)
        memmove(target->dims, target->dims + 1, (size_t)--target->rank * sizeof *target->dims);
    else if (target->rank > 1 && target->dims[target->rank - 1] == 1)
        target->rank--;
    hd_names index = {0};
    bool by_name = names_are_numbers(dataset);
    hd_status status =
        by_name ? hd_index_classes(dataset->class_names, dataset->class_count, &index, err) : HD_OK;
    if (status == HD_OK)
        status = index_parts(dataset, all, by_name ? &index : NULL, ready, err);
    hd_names_free(&index);
    return status;
}

/* Replaces *targets, which stays the caller's to release. */
static hd_status convert_values(hd_tensor **targets, hd_dtype dtype, hd_axis_move move, bool are_pixels,
                                hd_error **err) {
    hd_tensor *moved;
    HD_TRY(hd_move_channels(*targets, move, &moved, err));
    hd_tensor_release(*targets);
    hd_status status = hd_tensor_convert(moved, dtype, targets, err);
    hd_tensor_release(moved);
    for (int64_t i = 0, count = status == HD_OK && are_pixels ? hd_tensor_count(*targets) : 0; i < count; i++)
        hd_set_real(&(*targets)->view, i, hd_get_real(&(*targets)->view, i) / UINT8_MAX);
    return status;
}

static hd_status make_values(hd_dataset *dataset, const hd_dataset_options *options, const survey *all,
                             hd_tensor *ready[], hd_error **err) {
    hd_axis_move move;
    if (!fit_to_output(options, all, &dataset->target, &move)) {
        dataset->target = all->shape.rank == 0 ? HD_TYPE(HD_NO_DTYPE, 1) : all->shape;
        move = HD_AXES_STAY;
    }
    dataset->target.dtype = hd_is_float(dataset->sample.dtype) ? dataset->sample.dtype : HD_FLOAT32;
    bool like_samples = hd_type_count(&all->shape) > 1 && dataset->image.divisor == UINT8_MAX &&
                        hd_type_count(&all->shape) == hd_type_count(&dataset->sample);
    bool are_pixels = all->shape.dtype == HD_UINT8 && all->high > 1 && (all->shape.rank > 1 || like_samples);
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (ready[part])
            HD_TRY(convert_values(&ready[part], dataset->target.dtype, move, are_pixels, err));
    return HD_OK;
}

hd_status hd_settle_targets(hd_dataset *dataset, const hd_data_request *request, hd_tensor *const given[],
                            hd_tensor *ready[], hd_error **err) {
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (given[part])
            HD_TRY(hd_tensor_place(given[part], NULL, &ready[part], err));
    if (dataset->targets == HD_TARGETS_CLASSES)
        return HD_OK;
    survey all;
    HD_TRY(survey_targets(ready, &all, err));
    size_t distinct = 0;
    double *labels = NULL;
    if (hd_type_count(&all.shape) == 1 && !(labels = distinct_labels(ready, &distinct)))
        return hd_fail_memory(err);
    bool classes = are_classes(&request->options, &all, distinct);
    dataset->targets = classes ? HD_TARGETS_CLASSES : HD_TARGETS_VALUES;
    hd_status status = classes ? settle_numbered_classes(dataset, request, &all, labels, distinct, err) : HD_OK;
    hd_free(labels);
    HD_TRY(status);
    return classes ? make_classes(dataset, &all, ready, err)
                   : make_values(dataset, &request->options, &all, ready, err);
}
