#include "tasks/segment/augment.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"

static int compare_floats(const void *a, const void *b) {
    float first = *(const float *)a, second = *(const float *)b;
    return (first > second) - (first < second);
}

void hd_sort_floats(float *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, compare_floats);
}

hd_status hd_sort_channels(const hd_tensor *block, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_convert(block, HD_FLOAT32, out, err));
    float *values = hd_view_data(&(*out)->view);
    int64_t count = hd_voxel_count(hd_block_dims(block));
    for (int64_t k = 0; k < block->view.type.dims[0]; k++)
        hd_sort_floats(values + k * count, count);
    return HD_OK;
}

typedef struct histogram {
    const float *sorted;
    int64_t count;
} histogram;

/* The values below this one, and with `or_equal` those that equal it too. */
static int64_t count_below(histogram h, float value, bool or_equal) {
    int64_t low = 0, high = h.count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (h.sorted[middle] < value || (or_equal && h.sorted[middle] == value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The curve joins each distinct value at its cumulative share with straight lines. */
static float value_at_share(histogram h, double share) {
    double rank = share * (double)h.count;
    float next = h.sorted[hd_min((int64_t)rank, h.count - 1)];
    int64_t before = count_below(h, next, false), through = count_below(h, next, true);
    if (before == 0)
        return next;
    double last = h.sorted[before - 1];
    return (float)(last + (next - last) * (rank - (double)before) / (double)(through - before));
}

static histogram histogram_of(const hd_tensor *sorted, int64_t channel) {
    int64_t count = hd_voxel_count(hd_block_dims(sorted));
    return (histogram){(const float *)hd_view_data(&sorted->view) + channel * count, count};
}

void hd_match_histogram(hd_tensor *window, const hd_tensor *own, const hd_tensor *other) {
    float *value = hd_view_data(&window->view);
    for (int64_t k = 0; k < window->view.type.dims[0]; k++) {
        histogram from = histogram_of(own, k), to = histogram_of(other, k);
        for (float *end = value + hd_voxel_count(hd_block_dims(window)); value < end; value++)
            *value = value_at_share(to, (double)count_below(from, *value, true) / (double)from.count);
    }
}

/* The four control points that reach a voxel along one axis. */
typedef struct span {
    int64_t first;
    double weights[4];
} span;

/* The mesh reaches five eighths of a voxel beyond the outer centres, as ITK's does. */
static span span_at(int64_t index, int64_t size, int64_t mesh) {
    const double border = 0.625;
    double place = ((double)index + border) * (double)mesh / ((double)size - 1 + 2 * border);
    int64_t cell = (int64_t)place;
    double t = place - (double)cell, u = 1 - t;
    return (span){cell,
                  {u * u * u / 6, (3 * t * t * (t - 2) + 4) / 6, (3 * u * u * (u - 2) + 4) / 6, t * t * t / 6}};
}

/* Takes the first axis out of a field that has `rest` points after it. */
static void blend(const span *s, const double *from, int64_t rest, double *to) {
    for (int64_t i = 0; i < 3 * rest; i++) {
        to[i] = 0;
        for (int k = 0; k < 4; k++)
            to[i] += s->weights[k] * from[(s->first + k) * 3 * rest + i];
    }
}

typedef struct warping {
    const hd_tensor *window, *classes;
    hd_tensor *new_window, *new_classes;
} warping;

static void move_voxel(const warping *w, const int64_t index[3], const double shift[3], int64_t at) {
    const hd_view *view = &w->window->view;
    hd_grid_tap taps[3];
    for (int i = 0; i < 3; i++)
        taps[i] = hd_grid_tap_at((double)index[i] + shift[i], view->type.dims[1 + i], view->strides[1 + i]);
    hd_neighbours corners;
    hd_neighbours_at(&taps[0], &taps[1], &taps[2], &corners);
    const float *from = hd_view_data(view);
    float *to = hd_view_data(&w->new_window->view);
    for (int64_t k = 0; k < view->type.dims[0]; k++)
        to[k * view->strides[0] + at] = hd_interpolate(&corners, from + k * view->strides[0]);
    ((uint16_t *)hd_view_data(&w->new_classes->view))[at] = hd_vote(&corners, hd_view_data(&w->classes->view));
}

static hd_status warp_into(const hd_warp *warp, const warping *w, hd_error **err) {
    const int64_t *size = hd_block_dims(w->window), points = warp->mesh + 3;
    double *plane = hd_alloc_array((size_t)(3 * points * (points + 1)), sizeof *plane);
    if (!plane)
        return hd_fail_memory(err);
    double *line = plane + 3 * points * points, shift[3];
    int64_t index[3] = {0}, at = 0;
    do {
        for (int axis = index[2] > 0 ? 2 : index[1] > 0; axis < 3; axis++) {
            span s = span_at(index[axis], size[axis], warp->mesh);
            if (axis == 0)
                blend(&s, (const double *)warp->shifts, points * points, plane);
            else
                blend(&s, axis == 1 ? plane : line, axis == 1 ? points : 1, axis == 1 ? line : shift);
        }
        move_voxel(w, index, shift, at++);
    } while (hd_next_index(index, size, 3));
    hd_free(plane);
    return HD_OK;
}

hd_status hd_warp_window(const hd_warp *warp, hd_tensor **window, hd_tensor **classes, hd_error **err) {
    warping w = {.window = *window, .classes = *classes};
    hd_status status = hd_tensor_empty(&(*window)->view.type, &w.new_window, err);
    if (status == HD_OK)
        status = hd_tensor_empty(&(*classes)->view.type, &w.new_classes, err);
    if (status == HD_OK)
        status = warp_into(warp, &w, err);
    hd_tensor_release(status == HD_OK ? *window : w.new_window);
    hd_tensor_release(status == HD_OK ? *classes : w.new_classes);
    if (status == HD_OK) {
        *window = w.new_window;
        *classes = w.new_classes;
    }
    return status;
}
