/* From a scan to its mask. Windows overlap, and each counts most at its middle, where it sees most around it.
 */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "tasks/segment/segmenter.h"
#include "train/loss.h"

typedef struct running {
    hd_segmenter *segmenter;
    const hd_preparation *how;
    hd_tensor *block, *input, *sums;
    float *weights[3], *voxel; /* one allocation */
    bool squashed;             /* the network gives probabilities */
} running;

static int64_t windows_along(const running *r, int axis) {
    int64_t scored = r->how->scored[axis], spare = hd_block_dims(r->block)[axis] - scored;
    int64_t stride = hd_max((int64_t)((double)scored * (1 - r->how->settings.overlap)), 1);
    return spare > 0 ? hd_ceil_div(spare, stride) + 1 : 1;
}

/* Where the scores of a window begin. They are spread evenly, and a lone window has the scan in its middle. */
static int64_t window_start(const running *r, int axis, int64_t index) {
    int64_t spare = hd_block_dims(r->block)[axis] - r->how->scored[axis];
    return spare > 0 ? index * spare / (windows_along(r, axis) - 1) : spare / 2;
}

static void to_probabilities(const running *r, const float *scores, int64_t channels, int64_t stride,
                             float *p) {
    if (channels == 1) {
        p[1] = r->squashed ? *scores : 1 / (1 + expf(-*scores));
        p[0] = 1 - p[1];
        return;
    }
    float largest = *scores, sum = 0;
    for (int64_t k = 0; k < channels; k++) {
        p[k] = scores[k * stride];
        largest = p[k] > largest ? p[k] : largest;
    }
    for (int64_t k = 0; k < channels && !r->squashed; k++)
        sum += p[k] = expf(p[k] - largest);
    for (int64_t k = 0; k < channels && !r->squashed; k++)
        p[k] /= sum;
}

static void add_scores(const running *r, const hd_tensor *output, const int64_t start[3]) {
    const int64_t *scored = r->how->scored, *size = hd_block_dims(r->sums), *strides = r->sums->view.strides;
    const float *scores = hd_view_data(&output->view);
    float *sums = hd_view_data(&r->sums->view);
    int64_t index[3] = {0};
    do {
        int64_t at = 0;
        float weight = 1;
        for (int i = 0; i < 3; i++) {
            int64_t place = start[i] + index[i];
            at += place * strides[1 + i];
            weight *= place >= 0 && place < size[i] ? r->weights[i][index[i]] : 0;
        }
        if (weight > 0)
            to_probabilities(r, scores, output->view.type.dims[1], hd_voxel_count(scored), r->voxel);
        for (int64_t k = 0; weight > 0 && k < r->how->classes; k++)
            sums[k * strides[0] + at] += weight * r->voxel[k];
        scores++;
    } while (hd_next_index(index, scored, 3));
}

static hd_status run_window(const running *r, const int64_t index[3], hd_error **err) {
    int64_t start[3], corner[3];
    for (int i = 0; i < 3; i++) {
        start[i] = window_start(r, i, index[i]);
        corner[i] = start[i] - hd_window_margin(r->how, i);
    }
    const int64_t *dims = r->input->view.type.dims;
    hd_view first = hd_view_of_type(&HD_TYPE(r->input->view.type.dtype, dims[1], dims[2], dims[3], dims[4]));
    first.storage = r->input->view.storage;
    hd_cut_window(&first, r->block, corner);
    first.storage->version++;
    hd_tensor *output, *scores;
    HD_TRY(hd_session_run(r->segmenter->session, &r->input, &output, err));
    hd_status status = hd_tensor_dtype(output) == HD_FLOAT32
                           ? hd_tensor_place(output, NULL, &scores, err)
                           : hd_tensor_convert(output, HD_FLOAT32, &scores, err);
    hd_tensor_release(output);
    HD_TRY(status);
    add_scores(r, scores, start);
    hd_tensor_release(scores);
    return HD_OK;
}

/* Turns the weighted sums into probabilities. False if one is not finite. */
static bool normalise(const hd_tensor *sums) {
    float *values = hd_view_data(&sums->view);
    int64_t classes = sums->view.type.dims[0], count = hd_voxel_count(hd_block_dims(sums));
    for (int64_t i = 0; i < count; i++) {
        float total = 0;
        for (int64_t k = 0; k < classes; k++)
            total += values[k * count + i];
        if (!isfinite(total))
            return false;
        for (int64_t k = 0; k < classes && total > 0; k++)
            values[k * count + i] /= total;
    }
    return true;
}

static hd_status allocate(running *r, hd_error **err) {
    const hd_preparation *how = r->how;
    const int64_t *size = hd_block_dims(r->block), *window = how->settings.size, *scored = how->scored;
    const hd_type *port = &r->segmenter->network->graph->inputs[0].type;
    HD_TRY(hd_tensor_zeros(
        &HD_TYPE(port->dtype, hd_max(port->dims[0], 1), how->channels, window[0], window[1], window[2]),
        &r->input, err));
    HD_TRY(hd_tensor_zeros(&HD_TYPE(HD_FLOAT32, how->classes, size[0], size[1], size[2]), &r->sums, err));
    if (!(r->voxel = hd_alloc_array((size_t)(how->classes + scored[0] + scored[1] + scored[2]), sizeof(float))))
        return hd_fail_memory(err);
    float *next = r->voxel + how->classes;
    for (int i = 0; i < 3; i++) {
        r->weights[i] = next;
        for (int64_t k = 0; k < scored[i]; k++) {
            double deviations = 8 * (((double)k + 0.5) / (double)scored[i] - 0.5);
            *next++ = windows_along(r, i) > 1 ? (float)exp(-deviations * deviations / 2) : 1;
        }
    }
    return HD_OK;
}

static hd_status slide(const running *r, hd_error **err) {
    const hd_segmenter_options *options = &r->segmenter->options;
    int64_t counts[3] = {windows_along(r, 0), windows_along(r, 1), windows_along(r, 2)}, index[3] = {0},
            done = 0;
    do {
        if (options->on_window && !options->on_window(options->user, done++, hd_voxel_count(counts)))
            return hd_fail(err, HD_E_CANCELLED, "the work was cancelled");
        HD_TRY(run_window(r, index, err));
    } while (hd_next_index(index, counts, 3));
    return HD_OK;
}

static hd_status narrow(hd_volume *mask, hd_error **err) {
    hd_tensor *bytes;
    HD_TRY(hd_tensor_convert(mask->voxels, HD_UINT8, &bytes, err));
    hd_tensor_release(mask->voxels);
    mask->voxels = bytes;
    return HD_OK;
}

static hd_status segment(running *r, const hd_volume *scan, hd_volume **mask, hd_error **err) {
    const hd_context *context = r->segmenter->model->context;
    hd_grid grid;
    HD_TRY(hd_segmenter_follow(r->segmenter, err));
    r->squashed = hd_gives_probabilities(r->segmenter->network->graph);
    HD_TRY(hd_prepare_scan(r->how, context, scan, &grid, &r->block, err));
    HD_TRY(allocate(r, err));
    HD_TRY(slide(r, err));
    if (!normalise(r->sums))
        return hd_fail(err, HD_E_NUMERIC,
                       "%s: its scores for %s are not finite; check its weights and the normalisation",
                       r->segmenter->model->path, scan->name);
    HD_TRY(hd_volume_like(scan, HD_UINT16, mask, err));
    HD_TRY(hd_grid_restore(&grid, context->pool, r->sums, *mask, err));
    if (r->how->settings.largest_component)
        HD_TRY(hd_keep_largest_components(*mask, r->how->classes, err));
    return r->how->classes <= UINT8_MAX + 1 ? narrow(*mask, err) : HD_OK;
}

hd_status hd_segmenter_run(hd_segmenter *segmenter, const hd_volume *scan, hd_volume **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(segmenter, err);
    HD_REQUIRE(scan, err);
    running r = {.segmenter = segmenter, .how = &segmenter->how};
    hd_volume *mask = NULL;
    hd_status status = segment(&r, scan, &mask, err);
    hd_tensor_release(r.block);
    hd_tensor_release(r.input);
    hd_tensor_release(r.sums);
    hd_free(r.voxel);
    if (status == HD_OK)
        *out = mask;
    else
        hd_volume_release(mask);
    return status;
}

hd_status hd_segmenter_load_mask(const hd_segmenter *segmenter, const char *path, const hd_volume *scan,
                                 hd_volume **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(segmenter, err);
    HD_REQUIRE(scan, err);
    return hd_load_classes(&segmenter->how, segmenter->model->context, path, scan, out, err);
}

/* Takes the block. */
static hd_status add_as_batch(hd_bundle *bundle, const char *name, hd_tensor *block, hd_error **err) {
    const int64_t *dims = block->view.type.dims;
    block->view.type = HD_TYPE(block->view.type.dtype, 1, dims[0], dims[1], dims[2], dims[3]);
    hd_set_contiguous(&block->view);
    hd_status status = hd_bundle_set(bundle, name, block, err);
    hd_tensor_release(block);
    return status;
}

static hd_status prepare(const hd_segmenter *segmenter, const hd_volume *scan, const hd_volume *mask,
                         hd_volume **classes, hd_bundle **bundle, hd_error **err) {
    const hd_context *context = segmenter->model->context;
    hd_grid grid;
    hd_tensor *block;
    HD_TRY(hd_bundle_create(bundle, err));
    HD_TRY(hd_prepare_scan(&segmenter->how, context, scan, &grid, &block, err));
    HD_TRY(add_as_batch(*bundle, "data", block, err));
    if (!mask)
        return HD_OK;
    HD_TRY(hd_mask_classes(&segmenter->how, context, mask, scan, classes, err));
    HD_TRY(hd_prepare_mask(&grid, context, *classes, &block, err));
    return add_as_batch(*bundle, "label", block, err);
}

hd_status hd_segmenter_prepare(const hd_segmenter *segmenter, const hd_volume *scan, const hd_volume *mask,
                               hd_bundle **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(segmenter, err);
    HD_REQUIRE(scan, err);
    hd_volume *classes = NULL;
    hd_status status = prepare(segmenter, scan, mask, &classes, out, err);
    hd_volume_release(classes);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}
