#include "tasks/segment/prepare.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "tensor/element.h"

/* Gives the number of values that were not finite. */
static int64_t clip(float *values, int64_t count, const double bounds[2]) {
    const float low = (float)bounds[0], high = (float)bounds[1];
    int64_t lost = 0;
    for (int64_t i = 0; i < count; i++) {
        float value = isfinite(values[i]) ? values[i] : (lost++, 0.0F);
        values[i] = value < low ? low : value > high ? high : value;
    }
    return lost;
}

/* From the bounds if there are any, so that the units of a CT scan keep their meaning. */
static void scale_to_unit_range(float *values, int64_t count, const double bounds[2]) {
    double low = isfinite(bounds[0]) ? bounds[0] : values[0],
           high = isfinite(bounds[1]) ? bounds[1] : values[0];
    for (int64_t i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = high > low ? (float)((values[i] - low) / (high - low)) : 0;
}

/* The mean and the deviation are of all values, or of those that are not zero. */
static void standardize(float *values, int64_t count, bool count_zeros, bool keep_zeros) {
    double counted = 0, sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        counted += count_zeros || values[i] != 0;
        sum += values[i];
    }
    double mean = sum / fmax(counted, 1);
    for (int64_t i = 0; i < count; i++)
        squares += count_zeros || values[i] != 0 ? (values[i] - mean) * (values[i] - mean) : 0;
    double deviation = squares > 0 ? sqrt(squares / counted) : 1;
    for (int64_t i = 0; i < count; i++)
        values[i] = keep_zeros && values[i] == 0 ? 0 : (float)((values[i] - mean) / deviation);
}

static float *channel_of(const hd_tensor *block, int64_t channel) {
    return (float *)hd_view_data(&block->view) + channel * hd_voxel_count(hd_block_dims(block));
}

static hd_status prepare_scan(const hd_preparation *how, const hd_context *context, const hd_volume *scan,
                              hd_grid *grid, hd_tensor **block, hd_error **err) {
    const hd_segment_settings *settings = &how->settings;
    hd_normalization kind = settings->normalization;
    int64_t channels = scan->voxels->view.type.dims[0], lost = 0;
    if (channels != how->channels)
        return hd_fail(err, HD_E_SHAPE,
                       "it has %" PRId64 " channel%s, but the network takes %" PRId64
                       "; use a network for such scans",
                       channels, channels == 1 ? "" : "s", how->channels);
    HD_TRY(hd_grid_plan(settings, scan, grid, err));
    HD_TRY(hd_grid_turn(grid, scan, HD_FLOAT32, block, err));
    for (int64_t k = 0, count = hd_voxel_count(hd_block_dims(*block)); k < channels; k++) {
        lost += clip(channel_of(*block, k), count, settings->clip);
        if (kind == HD_NORMALIZE_RANGE || kind == HD_NORMALIZE_VNET)
            scale_to_unit_range(channel_of(*block, k), count, settings->clip);
        else if (kind != HD_NORMALIZE_NONE)
            standardize(channel_of(*block, k), count, kind == HD_NORMALIZE_ZSCORE,
                        kind == HD_NORMALIZE_NONZERO);
    }
    if (lost > 0)
        hd_warn(context, "%s: %" PRId64 " of its voxels are not finite, and are taken as 0", scan->name, lost);
    HD_TRY(hd_grid_resample(grid, context ? context->pool : NULL, block, err));
    for (int64_t k = 0; kind == HD_NORMALIZE_VNET && k < channels; k++)
        standardize(channel_of(*block, k), hd_voxel_count(hd_block_dims(*block)), false, false);
    return HD_OK;
}

static hd_status finish_block(hd_status status, const hd_volume *source, hd_tensor **block, hd_error **err) {
    if (status != HD_OK) {
        hd_tensor_release(*block);
        *block = NULL;
    }
    return hd_error_within(err, status, "%s", source->name);
}

hd_status hd_prepare_scan(const hd_preparation *how, const hd_context *context, const hd_volume *scan,
                          hd_grid *grid, hd_tensor **out, hd_error **err) {
    *out = NULL;
    return finish_block(prepare_scan(how, context, scan, grid, out, err), scan, out, err);
}

hd_status hd_prepare_mask(const hd_grid *grid, const hd_context *context, const hd_volume *classes,
                          hd_tensor **out, hd_error **err) {
    hd_status status = hd_grid_turn(grid, classes, HD_UINT16, out, err);
    if (status == HD_OK)
        status = hd_grid_resample(grid, context ? context->pool : NULL, out, err);
    return finish_block(status, classes, out, err);
}

hd_status hd_check_mask_size(const hd_volume *mask, const hd_volume *volume, hd_error **err) {
    hd_type wanted = volume->voxels->view.type;
    wanted.dims[0] = 1;
    if (mask->voxels->view.type.dims[0] != 1)
        return hd_fail(err, HD_E_SHAPE, "%s: it has several channels; a mask has one, of class numbers",
                       mask->name);
    if (!hd_same_shape(&mask->voxels->view.type, &wanted))
        return hd_fail(err, HD_E_SHAPE, "%s: it is %s, but %s is %s; resample the mask to that grid",
                       mask->name, hd_volume_size_text(mask).text, volume->name,
                       hd_volume_size_text(volume).text);
    return HD_OK;
}

/* Whether the first voxels, or the last ones of some axis, are more than half a voxel apart. */
static bool lies_elsewhere(const hd_volume *mask, const hd_volume *scan) {
    const hd_geometry *a = &mask->geometry, *b = &scan->geometry;
    double near = fmin(fmin(b->spacing[0], b->spacing[1]), b->spacing[2]) / 2;
    bool far = false;
    for (int i = 0; i < 3; i++) {
        far |= fabs(a->origin[i] - b->origin[i]) > near;
        for (int k = 0; k < 3; k++)
            far |= fabs(a->axes[i][k] * a->spacing[i] - b->axes[i][k] * b->spacing[i]) *
                       (double)(hd_volume_size(scan, i) - 1) >
                   near;
    }
    return far;
}

static hd_status read_classes(const hd_preparation *how, const hd_volume *mask, uint16_t *classes,
                              hd_error **err) {
    const double white = 255, rounding = 1e-2; /* NIfTI's scaling leaves class numbers a little off */
    for (int64_t i = 0, count = hd_tensor_count(mask->voxels); i < count; i++) {
        double value = hd_get_real(&mask->voxels->view, i), whole = floor(value + 0.5);
        if (how->classes == 2 && (how->settings.binary || value == white))
            classes[i] = value > 0.5;
        else if (fabs(value - whole) < rounding && whole >= 0 && whole < (double)how->classes)
            classes[i] = (uint16_t)whole;
        else
            return hd_fail(err, HD_E_FORMAT,
                           "%s: it holds the value %g, but the network's classes are 0 to %" PRId64
                           "; give the network an output channel for each class%s",
                           mask->name, value, how->classes - 1,
                           how->classes == 2 ? ", or take all structures as one (--binary)" : "");
    }
    return HD_OK;
}

hd_status hd_mask_classes(const hd_preparation *how, const hd_context *context, const hd_volume *mask,
                          const hd_volume *scan, hd_volume **out, hd_error **err) {
    *out = NULL;
    HD_TRY(hd_check_mask_size(mask, scan, err));
    if (lies_elsewhere(mask, scan))
        hd_warn(context,
                "%s: its spacing, origin or direction is not that of %s; they are paired voxel by voxel",
                mask->name, scan->name);
    HD_TRY(hd_volume_like(scan, HD_UINT16, out, err));
    hd_status status = read_classes(how, mask, hd_view_data(&(*out)->voxels->view), err);
    if (status != HD_OK) {
        hd_volume_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_load_classes(const hd_preparation *how, const hd_context *context, const char *path,
                          const hd_volume *scan, hd_volume **out, hd_error **err) {
    hd_volume *mask;
    *out = NULL;
    HD_TRY(hd_volume_load(path, &mask, err));
    hd_status status = hd_mask_classes(how, context, mask, scan, out, err);
    hd_volume_release(mask);
    return status;
}
