/* Samples that lie in memory. Bytes stay bytes until they are fetched; all else is made ready once. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "data/dataset.h"
#include "tensor/element.h"

typedef struct array_source {
    hd_source base;
    hd_tensor *samples, *targets;
    int64_t channels, run; /* the channel changes after each run of elements */
    hd_pixel_table table;
    hd_picture first; /* if the samples are resized, cropped or varied */
} array_source;

static hd_type sample_type(const hd_tensor *samples) {
    hd_type type = samples->view.type;
    memmove(type.dims, type.dims + 1, (size_t)--type.rank * sizeof *type.dims);
    return type;
}

static const void *row_of(const hd_tensor *tensor, int64_t index, size_t *bytes) {
    const hd_type *type = &tensor->view.type;
    *bytes = (size_t)hd_dims_product(type, 1, type->rank) * hd_dtype_size(type->dtype);
    return (const char *)hd_view_data(&tensor->view) + (size_t)index * *bytes;
}

static void look_up(const array_source *source, const uint8_t *pixels, int64_t count, float *values) {
    for (int64_t start = 0, channel = 0; start < count; start += source->run) {
        const float *table = source->table.values[channel];
        for (int64_t i = start, end = start + source->run; i < end; i++)
            values[i] = table[pixels[i]];
        channel = channel + 1 == source->channels ? 0 : channel + 1;
    }
}

static hd_status fetch(const hd_source *base, const hd_dataset *dataset, int64_t index, hd_variation variation,
                       void *sample, void *target, hd_error **err) {
    const array_source *source = (const array_source *)base;
    size_t bytes;
    if (target) {
        const void *stored = row_of(source->targets, index, &bytes);
        memcpy(target, stored, bytes);
    }
    const void *row = row_of(source->samples, index, &bytes);
    if (source->first.origin) {
        hd_picture picture = source->first;
        picture.origin = row;
        return hd_picture_to_sample(dataset, &picture, variation, sample, err);
    }
    if (source->samples->view.type.dtype == dataset->sample.dtype)
        memcpy(sample, row, bytes);
    else
        look_up(source, row, (int64_t)bytes, sample);
    return HD_OK;
}

static void close_source(hd_source *base) {
    array_source *source = (array_source *)base;
    hd_tensor_release(source->samples);
    hd_tensor_release(source->targets);
}

/* The origin is left NULL. */
static bool as_picture(const hd_type *type, hd_picture *picture) {
    const int64_t *dims = type->dims;
    if (type->rank == 2)
        *picture = (hd_picture){NULL, dims[0], dims[1], 1, dims[1], 1, 0, NULL};
    else if (type->rank == 3 && (dims[0] == 1 || dims[0] == 3))
        *picture = (hd_picture){NULL, dims[1], dims[2], dims[0], dims[2], 1, dims[1] * dims[2], NULL};
    else if (type->rank == 3 && (dims[2] == 1 || dims[2] == 3))
        *picture = (hd_picture){NULL, dims[0], dims[1], dims[2], dims[1] * dims[2], dims[2], 1, NULL};
    else
        return false;
    return type->dtype == HD_UINT8;
}

static bool reframes(const hd_dataset *dataset) {
    const hd_image_options *image = &dataset->image;
    return dataset->augment || image->resize || image->resize_height || image->bgr ||
           ((image->crop_height || image->crop_width) && !image->cover);
}

/* A model that was trained on framed pictures had them resized to fit, and flattened plane by plane. */
static bool needs_recalled_frame(const hd_dataset *dataset, const hd_data_request *request,
                                 const hd_type *stored) {
    hd_type fitted;
    hd_axis_move move;
    return request->recalled && dataset->image.crop_height &&
           (request->wanted.rank == 1 ||
            hd_fit_sample(stored, &request->wanted, &fitted, &move, NULL) != HD_OK);
}

static void find_channels(array_source *source, const hd_type *sample) {
    int64_t count = hd_type_count(sample);
    bool planar = sample->rank >= 3 && sample->dims[0] == 3;
    bool interleaved = !planar && sample->rank >= 3 && sample->dims[sample->rank - 1] == 3;
    source->channels = planar || interleaved ? 3 : 1;
    source->run = interleaved ? 1 : count / source->channels;
}

/* Also widens *low .. *high to hold them. */
static hd_status check_finite(const hd_tensor *samples, double *low, double *high, hd_error **err) {
    const hd_view *view = &samples->view;
    int64_t count = hd_type_count(&view->type);
    for (int64_t i = 0; i < count; i++) {
        double value = hd_get_real(view, i);
        if (!isfinite(value))
            return hd_fail(err, HD_E_FORMAT, "sample %" PRId64 " holds %g; remove it or fill the value in",
                           i / (count / view->type.dims[0]), value);
        *low = value < *low ? value : *low;
        *high = value > *high ? value : *high;
    }
    return HD_OK;
}

/* Bytes are pixels. Other numbers are taken as they are unless a divisor is asked for, and a model that was
 * trained on bytes must not divide samples that were divided already. The data set keeps the divisor that suits
 * pixels which the model meets later. */
static hd_status settle_divisor(hd_dataset *dataset, const hd_data_request *request, float *applied,
                                hd_error **err) {
    double low = INFINITY, high = -INFINITY;
    bool bytes = false;
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        const array_source *source = (array_source *)dataset->sources[part];
        if (source && source->samples->view.type.dtype == HD_UINT8) {
            bytes = true;
        } else if (source) {
            hd_status status = check_finite(source->samples, &low, &high, err);
            HD_TRY(hd_error_within(err, status, "the %s part", hd_part_name(part)));
        }
    }
    float *divisor = &dataset->image.divisor;
    bool like_pixels = bytes || (low >= 0 && high > 2);
    if (*divisor == 0 && like_pixels)
        *divisor = bytes && hd_is_float(dataset->sample.dtype) ? 255 : 1;
    bool divided = *divisor == 0 || (*divisor == 255 && request->recalled && !like_pixels);
    *applied = divided ? 1 : *divisor;
    return HD_OK;
}

static bool changes_values(const hd_image_options *image, int64_t channels) {
    bool changes = false;
    for (int64_t channel = 0; channel < channels; channel++)
        changes |= hd_pixel_value(image, channel, 0) != 0 || hd_pixel_value(image, channel, 1) != 1;
    return changes;
}

static hd_status make_values_ready(array_source *source, const hd_type *sample, const hd_image_options *image,
                                   hd_error **err) {
    hd_dtype from = source->samples->view.type.dtype, to = sample->dtype;
    const hd_type stored = sample_type(source->samples);
    find_channels(source, sample->rank == 1 ? &stored : sample);
    hd_pixel_table_fill(&source->table, image);
    bool changes = hd_is_float(to) && changes_values(image, source->channels);
    if ((from == HD_UINT8 && to == HD_FLOAT32) || (from == to && !changes))
        return HD_OK;
    hd_tensor *ready;
    HD_TRY(hd_tensor_convert(source->samples, to, &ready, err));
    for (int64_t i = 0, count = changes ? hd_tensor_count(ready) : 0; i < count; i++) {
        int64_t channel = i / source->run % source->channels;
        double value = hd_get_real(&source->samples->view, i);
        hd_set_real(&ready->view, i,
                    to == HD_FLOAT64 ? HD_PIXEL_VALUE(image, channel, value)
                                     : hd_pixel_value(image, channel, (float)value));
    }
    hd_tensor_release(source->samples);
    source->samples = ready;
    return HD_OK;
}

static hd_status check_part(const hd_tensor *samples, const hd_tensor *targets, const hd_tensor *first,
                            hd_error **err) {
    const hd_type *x = &samples->view.type, *y = &targets->view.type;
    if (x->rank == 0 || y->rank == 0 || x->dims[0] != y->dims[0])
        return hd_fail(err, HD_E_SHAPE,
                       "the samples are %s but the targets are %s; there must be as many of each",
                       hd_shape_text(x).text, hd_shape_text(y).text);
    if (hd_type_count(x) == 0 || hd_type_count(y) == 0)
        return hd_fail(err, HD_E_SHAPE, "it is empty: the samples are %s and the targets %s",
                       hd_shape_text(x).text, hd_shape_text(y).text);
    hd_type ours = sample_type(samples), theirs = sample_type(first);
    if (!hd_same_shape(&ours, &theirs) || (ours.dtype == HD_UINT8) != (theirs.dtype == HD_UINT8))
        return hd_fail(err, HD_E_SHAPE, "a sample is %s here but %s in another part; make them alike",
                       hd_type_text(&ours).text, hd_type_text(&theirs).text);
    return HD_OK;
}

static hd_status add_sources(hd_dataset *dataset, const hd_arrays *arrays, hd_axis_move move, hd_error **err) {
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        if (!arrays->samples[part])
            continue;
        array_source *source = hd_arena_alloc(&dataset->arena, 1, sizeof *source);
        if (!source)
            return hd_fail_memory(err);
        source->base = (hd_source){arrays->samples[part]->view.type.dims[0], fetch, close_source};
        dataset->sources[part] = &source->base;
        HD_TRY(hd_move_channels(arrays->samples[part], move, &source->samples, err));
    }
    return HD_OK;
}

static hd_status add_pictures(hd_dataset *dataset, const hd_data_request *request, const hd_arrays *arrays,
                              const hd_picture *first, hd_error **err) {
    HD_TRY(hd_settle_pictures(dataset, request, first, err));
    HD_TRY(add_sources(dataset, arrays, HD_AXES_STAY, err));
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        array_source *source = (array_source *)dataset->sources[part];
        if (source) {
            source->first = *first;
            source->first.origin = hd_view_data(&source->samples->view);
        }
    }
    return HD_OK;
}

static hd_status add_samples(hd_dataset *dataset, const hd_data_request *request, const hd_arrays *arrays,
                             const hd_type *stored, hd_error **err) {
    hd_picture first;
    if ((reframes(dataset) || needs_recalled_frame(dataset, request, stored)) && as_picture(stored, &first))
        return add_pictures(dataset, request, arrays, &first, err);
    if (dataset->augment || (reframes(dataset) && !request->recalled))
        return hd_fail(
            err, HD_E_ARGUMENT,
            "only 8-bit pictures are resized, cropped or flipped, and a sample is %s; leave that out",
            hd_type_text(stored).text);
    hd_axis_move move;
    HD_TRY(hd_fit_sample(stored, &request->wanted, &dataset->sample, &move, err));
    HD_TRY(add_sources(dataset, arrays, move, err));
    hd_image_options applied = dataset->image;
    HD_TRY(settle_divisor(dataset, request, &applied.divisor, err));
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (dataset->sources[part])
            HD_TRY(make_values_ready((array_source *)dataset->sources[part], &dataset->sample, &applied, err));
    return HD_OK;
}

hd_status hd_open_arrays(hd_dataset *dataset, const hd_data_request *request, const hd_arrays *arrays,
                         hd_error **err) {
    hd_tensor *first = NULL, *targets[HD_PART_COUNT] = {0};
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (arrays->samples[part]) {
            first = first ? first : arrays->samples[part];
            const hd_tensor *paired =
                dataset->samples_are_targets ? arrays->samples[part] : arrays->targets[part];
            hd_status status = check_part(arrays->samples[part], paired, first, err);
            if (arrays->target_names[part])
                HD_TRY(hd_error_within(err, status, "'%s' and '%s'", arrays->sample_names[part],
                                       arrays->target_names[part]));
            HD_TRY(hd_error_within(err, status, "the %s part", hd_part_name(part)));
        }
    HD_REQUIRE(first, err);
    hd_type stored = sample_type(first);
    HD_TRY(add_samples(dataset, request, arrays, &stored, err));
    if (dataset->samples_are_targets)
        return HD_OK;
    hd_status status = hd_settle_targets(dataset, request, arrays->targets, targets, err);
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (dataset->sources[part])
            ((array_source *)dataset->sources[part])->targets = targets[part];
    return status;
}
