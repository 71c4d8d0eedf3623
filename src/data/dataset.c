#include "data/dataset.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "base/paths.h"
#include "base/random.h"
#include "data/loader.h"
#include "formats/idx/idx.h"
#include "formats/mxnet/recordio.h"
#include "formats/npy/npy.h"
#include "formats/text/text.h"
#include "tensor/twin.h"

static hd_status check_options(const hd_dataset_options *options, hd_error **err) {
    if (!(options->validation_fraction >= 0 && options->validation_fraction < 1))
        return hd_fail(err, HD_E_ARGUMENT, "the validation fraction is %g; it must be at least 0 and below 1",
                       options->validation_fraction);
    if (options->targets < HD_TARGETS_AUTO || options->targets > HD_TARGETS_SAMPLES ||
        options->augment > (HD_AUGMENT_FLIP | HD_AUGMENT_CROP))
        return hd_fail(err, HD_E_UNSUPPORTED, "this kind of targets or augmentation is unknown; upgrade Hardy");
    if (options->sample_rank >= HD_MAX_RANK || options->output_rank >= HD_MAX_RANK)
        return hd_fail(err, HD_E_UNSUPPORTED, "a sample has at most %d dimensions", HD_MAX_RANK - 1);
    if (options->sample_rank > 0)
        HD_REQUIRE(options->sample_dims, err);
    if (options->output_rank > 0)
        HD_REQUIRE(options->output_dims, err);
    for (size_t i = 0; i < options->class_count; i++)
        HD_REQUIRE(options->class_names && options->class_names[i], err);
    return HD_OK;
}

static hd_status read_request(hd_data_request *request, const hd_dataset_options *theirs,
                              hd_image_options *image, hd_error **err) {
    hd_dataset_options *options = &request->options;
    HD_TRY(hd_options_read(options, sizeof *options, theirs, err));
    if (!options->class_names)
        options->class_count = 0;
    HD_TRY(check_options(options, err));
    hd_type *wanted = &request->wanted;
    *wanted = (hd_type){.dtype = options->sample_dtype ? options->sample_dtype : HD_FLOAT32,
                        .rank = (int)options->sample_rank};
    hd_type least = *wanted;
    for (int axis = 0; axis < wanted->rank; axis++) {
        wanted->dims[axis] = hd_max(options->sample_dims[axis], -1);
        least.dims[axis] = llabs(wanted->dims[axis]);
    }
    HD_TRY(hd_type_check(&least, err));
    HD_TRY(hd_image_options_read(image, options->image, err));
    if (options->preparation && !options->image)
        HD_TRY(hd_image_options_from_json(options->preparation, image, err));
    request->recalled = options->preparation ? json_loads(options->preparation, 0, NULL) : NULL;
    request->noted = json_object();
    return request->noted ? HD_OK : hd_fail_memory(err);
}

static hd_status open_file(hd_dataset *dataset, const hd_data_request *request, hd_buffer *bytes,
                           hd_error **err) {
    if (hd_is_zip(bytes->data, bytes->size))
        return hd_open_npz(dataset, request, bytes, err);
    if (hd_is_idx(bytes->data, bytes->size))
        return hd_fail(err, HD_E_FORMAT, "this is one IDX file; give the folder that holds images and labels");
    if (hd_is_npy(bytes->data, bytes->size))
        return hd_fail(err, HD_E_FORMAT, "this is one array; save samples and targets as x and y in an .npz");
    hd_status status = hd_decode_text(bytes, err);
    if (status == HD_E_FORMAT)
        hd_error_prefix(err, "not an .npz, a CSV table or a folder of IDX files or of classes");
    return status == HD_OK ? hd_open_table(dataset, request, bytes->data, err) : status;
}

static hd_status open_path(hd_dataset *dataset, const hd_data_request *request, hd_error **err) {
    if (hd_is_folder(request->path)) {
        hd_listing listing;
        HD_TRY(hd_list_folder(request->path, &dataset->arena, &listing, err));
        if (hd_lists_record_files(&listing))
            return hd_open_record_files(dataset, request, &listing, err);
        return hd_lists_idx_files(&listing) ? hd_open_idx_folder(dataset, request, &listing, err)
                                            : hd_open_image_folder(dataset, request, &listing, err);
    }
    if (hd_is_record_file(request->path))
        return hd_open_record_files(dataset, request, NULL, err);
    hd_buffer bytes = {0};
    HD_TRY(hd_read_unzipped(request->path, &bytes, err));
    hd_status status = open_file(dataset, request, &bytes, err);
    hd_buffer_free(&bytes);
    return hd_error_within(err, status, "%s", request->path);
}

static hd_status hold_out(hd_dataset *dataset, const hd_data_request *request, hd_error **err) {
    struct hd_subset *training = &dataset->parts[HD_PART_TRAINING];
    int64_t count = training->count;
    if (count < 2)
        return hd_fail(err, HD_E_ARGUMENT, "%s: %" PRId64 " training samples are too few to hold any out",
                       request->path, count);
    int64_t held = hd_held_out_count(request->options.validation_fraction, count);
    int64_t *order = hd_arena_alloc(&dataset->arena, (size_t)count, sizeof *order);
    if (!order)
        return hd_fail_memory(err);
    hd_random_permutation(hd_hash_bytes(request->options.seed, "hold out", 8), order, count);
    dataset->parts[HD_PART_VALIDATION] = (struct hd_subset){training->source, order, held};
    *training = (struct hd_subset){training->source, order + held, count - held};
    return HD_OK;
}

static hd_status note_preparation(hd_dataset *dataset, const hd_data_request *request, hd_error **err) {
    char image[HD_IMAGE_OPTIONS_JSON_SIZE];
    HD_TRY(hd_image_options_to_json(&dataset->image, image, sizeof image, err));
    json_t *all = json_loads(image, 0, NULL);
    char *text = json_object_update(all, request->noted) == 0 ? json_dumps(all, JSON_REAL_PRECISION(9)) : NULL;
    dataset->preparation = text ? hd_arena_strdup(&dataset->arena, text) : NULL;
    free(text);
    json_decref(all);
    return dataset->preparation ? HD_OK : hd_fail_memory(err);
}

static bool is_map(const hd_type *target) {
    int long_axes = 0;
    for (int axis = 0; axis < target->rank; axis++)
        long_axes += target->dims[axis] > 1;
    return long_axes > 1;
}

static hd_status fill(hd_dataset *dataset, const hd_data_request *request, const hd_arrays *arrays,
                      hd_error **err) {
    dataset->kind = "tensors";
    dataset->augment = request->options.augment;
    dataset->samples_are_targets = request->options.targets == HD_TARGETS_SAMPLES;
    HD_TRY(arrays ? hd_open_arrays(dataset, request, arrays, err) : open_path(dataset, request, err));
    if (dataset->samples_are_targets) {
        dataset->targets = HD_TARGETS_VALUES;
        dataset->target = dataset->sample;
        dataset->class_count = 0;
        dataset->class_names = NULL;
    } else if (dataset->augment && is_map(&dataset->target)) {
        return hd_fail(
            err, HD_E_ARGUMENT,
            "%s: a target is a map of %s, which would not move with its picture; leave out the augmentation",
            request->path, hd_shape_text(&dataset->target).text);
    }
    if (request->options.label_column && strcmp(dataset->kind, "csv") != 0)
        return hd_fail(err, HD_E_ARGUMENT, "%s: this is no table; leave out the label column", request->path);
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (dataset->sources[part])
            dataset->parts[part] =
                (struct hd_subset){dataset->sources[part], NULL, dataset->sources[part]->count};
    if (request->options.validation_fraction > 0)
        HD_TRY(hold_out(dataset, request, err));
    return note_preparation(dataset, request, err);
}

static hd_status create(hd_context *context, const char *path, const hd_arrays *arrays,
                        const hd_dataset_options *options, hd_dataset **out, hd_error **err) {
    hd_dataset *dataset = hd_alloc(sizeof *dataset);
    if (!dataset)
        return hd_fail_memory(err);
    dataset->references = 1;
    hd_data_request request = {.context = context, .path = path};
    hd_status status = read_request(&request, options, &dataset->image, err);
    if (status == HD_OK)
        status = fill(dataset, &request, arrays, err);
    json_decref((json_t *)request.recalled);
    json_decref(request.noted);
    if (status == HD_OK)
        *out = dataset;
    else
        hd_dataset_release(dataset);
    return status;
}

hd_status hd_dataset_open(hd_context *context, const char *path, const hd_dataset_options *options,
                          hd_dataset **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    return create(context, path, NULL, options, out, err);
}

hd_status hd_dataset_from_tensors(hd_context *context, hd_tensor *samples, hd_tensor *targets,
                                  const hd_dataset_options *options, hd_dataset **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(samples, err);
    HD_REQUIRE(targets, err);
    HD_TRY(hd_storage_fetch(samples->view.storage, err));
    HD_TRY(hd_storage_fetch(targets->view.storage, err));
    return create(context, "the data set", &(hd_arrays){.samples = {samples}, .targets = {targets}}, options,
                  out, err);
}

hd_dataset *hd_dataset_retain(hd_dataset *dataset) {
    if (dataset)
        dataset->references++;
    return dataset;
}

void hd_dataset_release(hd_dataset *dataset) {
    if (!dataset || --dataset->references > 0)
        return;
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (dataset->sources[part] && dataset->sources[part]->close)
            dataset->sources[part]->close(dataset->sources[part]);
    hd_arena_free(&dataset->arena);
    hd_free(dataset);
}

int64_t hd_dataset_count(const hd_dataset *dataset, hd_part part) {
    return part >= 0 && part < HD_PART_COUNT ? dataset->parts[part].count : 0;
}

hd_status hd_dataset_samples(const hd_dataset *dataset, hd_part part, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(dataset, err);
    if (hd_dataset_count(dataset, part) == 0)
        return hd_fail(err, HD_E_ARGUMENT, "the data has no such part");
    const struct hd_subset *chosen = &dataset->parts[part];
    hd_type samples, targets;
    hd_dataset_batch_types(dataset, chosen->count, &samples, &targets);
    hd_status status = hd_tensor_empty(&samples, out, err);
    for (int64_t i = 0; status == HD_OK && i < chosen->count; i++) {
        char *sample = (char *)hd_view_data(&(*out)->view) + (size_t)i * hd_type_bytes(&dataset->sample);
        status = chosen->source->fetch(chosen->source, dataset, chosen->indices ? chosen->indices[i] : i,
                                       (hd_variation){0}, sample, NULL, err);
    }
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_dataset_describe(const hd_dataset *dataset, hd_dataset_info *info, hd_error **err) {
    HD_REQUIRE(dataset, err);
    hd_dataset_info ours = {.targets = dataset->targets,
                            .kind = dataset->kind,
                            .sample_dtype = dataset->sample.dtype,
                            .target_dtype = dataset->target.dtype,
                            .sample_rank = (size_t)dataset->sample.rank,
                            .target_rank = (size_t)dataset->target.rank,
                            .sample_dims = dataset->sample.dims,
                            .target_dims = dataset->target.dims,
                            .class_count = dataset->class_count,
                            .class_names = dataset->class_names,
                            .preparation = dataset->preparation};
    return hd_options_write(info, &ours, sizeof ours, err);
}
