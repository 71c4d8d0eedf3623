#include "tasks/segment/grid.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "tensor/element.h"

hd_status hd_grid_plan(const hd_segment_settings *settings, const hd_volume *scan, hd_grid *out,
                       hd_error **err) {
    const double most_voxels = 0x1p33;
    *out = (hd_grid){.centred = settings->centred};
    if (strchr("xyz", settings->axes[0]))
        for (int i = 0; i < 3; i++)
            out->axes.order[i] = settings->axes[i] - 'x';
    else
        out->axes = hd_volume_orient(scan, settings->axes);
    double voxels = 1;
    for (int i = 0; i < 3; i++) {
        struct hd_grid_axis *axis = &out->along[i];
        axis->scan_size = hd_volume_size(scan, out->axes.order[i]);
        axis->scan_spacing = scan->geometry.spacing[out->axes.order[i]];
        axis->spacing = settings->spacing[i] > 0 ? settings->spacing[i] : axis->scan_spacing;
        double whole = fmax((double)axis->scan_size * (axis->scan_spacing / axis->spacing), 1);
        if (!((voxels *= whole) <= most_voxels))
            return hd_fail(err, HD_E_SHAPE,
                           "its spacing of %g mm gives too many voxels of %g mm; check the units of both",
                           axis->scan_spacing, axis->spacing);
        axis->size = settings->centred ? settings->size[i] : llround(whole);
        axis->cropped = settings->centred ? hd_max((int64_t)whole - axis->size, 0) / 2 : 0;
    }
    return HD_OK;
}

hd_status hd_grid_turn(const hd_grid *grid, const hd_volume *volume, hd_dtype dtype, hd_tensor **out,
                       hd_error **err) {
    return hd_tensor_convert(&(hd_tensor){.view = hd_volume_view(volume, &grid->axes)}, dtype, out, err);
}

void hd_neighbours_at(const hd_grid_tap *a, const hd_grid_tap *b, const hd_grid_tap *c, hd_neighbours *out) {
    const hd_grid_tap *taps[] = {a, b, c};
    int count = a->share >= 0 && b->share >= 0 && c->share >= 0;
    out->offsets[0] = a->low + b->low + c->low;
    out->weights[0] = 1;
    for (int axis = 0; axis < 3; axis++) {
        const hd_grid_tap *tap = taps[axis];
        if (tap->share <= 0)
            continue;
        for (int i = 0; i < count; i++) {
            out->offsets[count + i] = out->offsets[i] + tap->high - tap->low;
            out->weights[count + i] = out->weights[i] * tap->share;
            out->weights[i] *= 1 - tap->share;
        }
        count *= 2;
    }
    out->count = count;
}

float hd_interpolate(const hd_neighbours *corners, const float *values) {
    double sum = 0;
    for (int i = 0; i < corners->count; i++)
        sum += corners->weights[i] * values[corners->offsets[i]];
    return (float)sum;
}

uint16_t hd_vote(const hd_neighbours *corners, const uint16_t *classes) {
    uint16_t best = 0;
    float most = 0;
    for (int i = 0; i < corners->count && most <= 0.5F; i++) {
        uint16_t candidate = classes[corners->offsets[i]];
        double sum = 0;
        for (int k = i; k < corners->count; k++)
            sum += classes[corners->offsets[k]] == candidate ? corners->weights[k] : 0;
        if ((float)sum > most || ((float)sum == most && candidate < best)) {
            most = (float)sum;
            best = candidate;
        }
    }
    return best;
}

/* Sliding windows' grid spans just what the scan does. V-Net's shares the centre of its first voxel. */
static double place_in_scan(const hd_grid *grid, const struct hd_grid_axis *axis, int64_t index) {
    if (grid->centred)
        return (double)(index + axis->cropped) * axis->spacing / axis->scan_spacing;
    return ((double)index + 0.5) * (double)axis->scan_size / (double)axis->size - 0.5;
}

static double place_in_grid(const hd_grid *grid, const struct hd_grid_axis *axis, int64_t index) {
    if (grid->centred)
        return floor((double)index * axis->scan_spacing / axis->spacing + 0.5) - (double)axis->cropped;
    return ((double)index + 0.5) * (double)axis->size / (double)axis->scan_size - 0.5;
}

typedef struct sampling {
    const hd_view *from;
    hd_view to;
    hd_grid_tap *taps[3];
} sampling;

static uint16_t likeliest(const hd_neighbours *corners, const hd_view *probabilities) {
    const float *values = hd_view_data(probabilities);
    uint16_t best = 0;
    float most = 0;
    for (int64_t k = 0; k < probabilities->type.dims[0]; k++) {
        float probability = hd_interpolate(corners, values + k * probabilities->strides[0]);
        if (probability > 0 && probability >= most) { /* at one half the structure wins, as in V-Net */
            most = probability;
            best = (uint16_t)k;
        }
    }
    return best;
}

static void sample_plane(void *job, int64_t a, int worker) {
    (void)worker;
    const sampling *s = job;
    const int64_t *dims = s->to.type.dims, *strides = s->to.strides;
    const void *from = hd_view_data(s->from);
    void *to = hd_view_data(&s->to);
    for (int64_t b = 0; b < dims[2]; b++) {
        for (int64_t c = 0; c < dims[3]; c++) {
            hd_neighbours corners;
            hd_neighbours_at(&s->taps[0][a], &s->taps[1][b], &s->taps[2][c], &corners);
            int64_t at = a * strides[1] + b * strides[2] + c * strides[3];
            if (s->from->type.dtype == HD_UINT16)
                ((uint16_t *)to)[at] = hd_vote(&corners, from);
            else if (s->to.type.dtype == HD_UINT16)
                ((uint16_t *)to)[at] = likeliest(&corners, s->from);
            else
                for (int64_t k = 0; k < dims[0]; k++)
                    ((float *)to)[at + k * strides[0]] =
                        hd_interpolate(&corners, (const float *)from + k * s->from->strides[0]);
        }
    }
}

static hd_status sample(const hd_grid *grid, hd_pool *pool, sampling s,
                        double (*place)(const hd_grid *, const struct hd_grid_axis *, int64_t),
                        hd_error **err) {
    const int64_t *size = s.to.type.dims + 1;
    hd_grid_tap *taps = hd_alloc_array((size_t)(size[0] + size[1] + size[2]), sizeof *taps), *next = taps;
    if (!taps)
        return hd_fail_memory(err);
    for (int i = 0; i < 3; i++) {
        s.taps[i] = next;
        for (int64_t k = 0; k < size[i]; k++)
            *next++ = hd_grid_tap_at(place(grid, &grid->along[i], k), s.from->type.dims[1 + i],
                                     s.from->strides[1 + i]);
    }
    hd_pool_run(pool, size[0], sample_plane, &s);
    hd_free(taps);
    return HD_OK;
}

hd_status hd_grid_resample(const hd_grid *grid, hd_pool *pool, hd_tensor **block, hd_error **err) {
    hd_type type = (*block)->view.type;
    for (int i = 0; i < 3; i++)
        type.dims[1 + i] = grid->along[i].size;
    if (!grid->centred && hd_same_shape(&type, &(*block)->view.type))
        return HD_OK;
    hd_tensor *result;
    HD_TRY(hd_tensor_empty(&type, &result, err));
    hd_status status =
        sample(grid, pool, (sampling){.from = &(*block)->view, .to = result->view}, place_in_scan, err);
    hd_tensor_release(status == HD_OK ? *block : result);
    if (status == HD_OK)
        *block = result;
    return status;
}

hd_status hd_grid_restore(const hd_grid *grid, hd_pool *pool, const hd_tensor *probabilities, hd_volume *mask,
                          hd_error **err) {
    sampling s = {.from = &probabilities->view, .to = hd_volume_view(mask, &grid->axes)};
    return sample(grid, pool, s, place_in_grid, err);
}

void hd_cut_window(const hd_view *to, const hd_tensor *block, const int64_t start[3]) {
    hd_view inner = *to, part = block->view;
    for (int i = 1; i <= 3; i++) {
        int64_t first = hd_max(start[i - 1], 0),
                end = hd_min(start[i - 1] + to->type.dims[i], part.type.dims[i]);
        inner.type.dims[i] = part.type.dims[i] = hd_max(end - first, 0);
        inner.offset += (first - start[i - 1]) * inner.strides[i];
        part.offset += first * part.strides[i];
    }
    if (!hd_same_shape(&inner.type, &to->type))
        hd_copy_elements(to, &(hd_view){.type = to->type, .storage = &(hd_storage){.address = &(int64_t){0}}});
    hd_copy_elements(&inner, &part);
}
