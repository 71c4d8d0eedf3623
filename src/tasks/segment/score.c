/* Dice's coefficient, and Hausdorff's distance from an exact distance transform of each surface. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/sorting.h"
#include "hardy/segment.h"
#include "tasks/segment/prepare.h"

/* One class in both masks. Axes are in the order of memory. */
typedef struct tally {
    int64_t voxels[2], shared;
    int64_t low[3], high[3]; /* the box round both */
} tally;

typedef struct measuring {
    const hd_view *masks[2];
    uint16_t structure;
    int64_t low[3], size[3];
    double spacing[3];
    double *squares; /* for each voxel of the box, the squared distance to the nearest of a surface */
    double *distances;
    struct parabola {
        double place, height, from;
    } * hull;
} measuring;

/* Whether a voxel of the box belongs to the structure, and has a face that none of it covers. */
static bool is_on_surface(const measuring *m, const hd_view *mask, const int64_t index[3]) {
    const uint16_t *voxel = hd_view_data(mask);
    for (int i = 0; i < 3; i++)
        voxel += (m->low[i] + index[i]) * mask->strides[1 + i];
    for (int i = 0; i < 3 && *voxel == m->structure; i++)
        if (index[i] == 0 || index[i] == m->size[i] - 1 || voxel[-mask->strides[1 + i]] != m->structure ||
            voxel[mask->strides[1 + i]] != m->structure)
            return true;
    return false;
}

/* Each value becomes the lowest of the parabolas that stand on the line's values (Felzenszwalb and
 * Huttenlocher). */
static void transform_line(double *line, int64_t count, int64_t stride, double spacing, struct parabola *hull) {
    int64_t top = -1;
    for (int64_t i = 0; i < count; i++) {
        struct parabola next = {(double)i * spacing, line[i * stride], -INFINITY};
        if (isinf(next.height))
            continue;
        for (; top >= 0; top--) {
            const struct parabola *last = &hull[top];
            next.from = (next.height - last->height) / (2 * (next.place - last->place)) +
                        (next.place + last->place) / 2;
            if (next.from > last->from)
                break;
        }
        hull[++top] = next;
    }
    for (int64_t i = 0, k = 0; top >= 0 && i < count; i++) {
        double place = (double)i * spacing;
        while (k < top && hull[k + 1].from < place)
            k++;
        line[i * stride] = hull[k].height + (place - hull[k].place) * (place - hull[k].place);
    }
}

static void transform(const measuring *m, const hd_view *mask) {
    int64_t index[3] = {0}, at = 0, count = hd_voxel_count(m->size), stride = count;
    do
        m->squares[at++] = is_on_surface(m, mask, index) ? 0 : INFINITY;
    while (hd_next_index(index, m->size, 3));
    for (int i = 0; i < 3; i++) {
        int64_t span = stride;
        stride /= m->size[i];
        for (int64_t outer = 0; outer < count; outer += span)
            for (int64_t inner = 0; inner < stride; inner++)
                transform_line(m->squares + outer + inner, m->size[i], stride, m->spacing[i], m->hull);
    }
}

/* From each voxel of one surface to the other. The score keeps the larger of the two directions. */
static void measure_from(const measuring *m, int side, hd_mask_score *score) {
    transform(m, m->masks[1 - side]);
    int64_t index[3] = {0}, at = 0;
    size_t count = 0;
    do {
        if (is_on_surface(m, m->masks[side], index))
            m->distances[count++] = sqrt(m->squares[at]);
        at++;
    } while (hd_next_index(index, m->size, 3));
    qsort(m->distances, count, sizeof *m->distances, hd_compare_doubles);
    double rank = 0.95 * (double)(count - 1), below = m->distances[(size_t)rank];
    score->hausdorff = fmax(score->hausdorff, m->distances[count - 1]);
    score->hausdorff95 =
        fmax(score->hausdorff95, below + (m->distances[(size_t)ceil(rank)] - below) * (rank - floor(rank)));
}

static hd_status measure(measuring m, const tally *t, hd_mask_score *score, hd_error **err) {
    for (int i = 0; i < 3; i++) {
        m.low[i] = t->low[i];
        m.size[i] = t->high[i] - t->low[i] + 1;
    }
    m.squares = hd_alloc_array((size_t)hd_voxel_count(m.size), sizeof *m.squares);
    m.distances = hd_alloc_array((size_t)hd_max(t->voxels[0], t->voxels[1]), sizeof *m.distances);
    m.hull = hd_alloc_array((size_t)hd_max(hd_max(m.size[0], m.size[1]), m.size[2]), sizeof *m.hull);
    bool enough = m.squares && m.distances && m.hull;
    for (int side = 0; side < 2 && enough; side++)
        measure_from(&m, side, score);
    hd_free(m.squares);
    hd_free(m.distances);
    hd_free(m.hull);
    return enough ? HD_OK : hd_fail_memory(err);
}

static void count_voxels(const hd_view *const masks[2], tally tallies[], size_t count) {
    const uint16_t *classes[2] = {hd_view_data(masks[0]), hd_view_data(masks[1])};
    int64_t index[3] = {0}, at = 0;
    do {
        for (int side = 0; side < 2; side++) {
            if (classes[side][at] == 0 || classes[side][at] > count)
                continue;
            tally *t = &tallies[classes[side][at] - 1];
            for (int i = 0; i < 3; i++) {
                t->low[i] = t->voxels[0] + t->voxels[1] > 0 ? hd_min(t->low[i], index[i]) : index[i];
                t->high[i] = hd_max(t->high[i], index[i]);
            }
            t->voxels[side]++;
            t->shared += side == 1 && classes[0][at] == classes[1][at];
        }
        at++;
    } while (hd_next_index(index, masks[0]->type.dims + 1, 3));
}

static hd_status score_classes(measuring m, tally tallies[], hd_mask_score *scores, size_t count,
                               hd_error **err) {
    count_voxels(m.masks, tallies, count);
    uint32_t size = scores->struct_size;
    for (size_t k = 0; k < count; k++) {
        const tally *t = &tallies[k];
        int64_t all = t->voxels[0] + t->voxels[1];
        hd_mask_score score = {
            0, t->voxels[0], t->voxels[1], all > 0 ? 2 * (double)t->shared / (double)all : NAN, NAN, NAN};
        m.structure = (uint16_t)(k + 1);
        if (t->voxels[0] > 0 && t->voxels[1] > 0)
            HD_TRY(measure(m, t, &score, err));
        char *theirs = (char *)scores + k * size;
        memcpy(theirs, &size, sizeof size);
        HD_TRY(hd_options_write(theirs, &score, sizeof score, err));
    }
    return HD_OK;
}

hd_status hd_mask_compare(const hd_volume *mask, const hd_volume *truth, hd_mask_score *scores, size_t count,
                          hd_error **err) {
    HD_REQUIRE(mask, err);
    HD_REQUIRE(truth, err);
    HD_REQUIRE(scores, err);
    HD_TRY(hd_check_mask_size(mask, truth, err));
    HD_TRY(hd_check_mask_size(truth, mask, err));
    hd_tensor *chosen = NULL, *right = NULL;
    tally *tallies = hd_alloc_array(count, sizeof *tallies);
    hd_status status = tallies ? hd_tensor_convert(mask->voxels, HD_UINT16, &chosen, err) : hd_fail_memory(err);
    if (status == HD_OK)
        status = hd_tensor_convert(truth->voxels, HD_UINT16, &right, err);
    const double *spacing = truth->geometry.spacing;
    if (status == HD_OK)
        status = score_classes(
            (measuring){{&chosen->view, &right->view}, .spacing = {spacing[2], spacing[1], spacing[0]}},
            tallies, scores, count, err);
    hd_tensor_release(chosen);
    hd_tensor_release(right);
    hd_free(tallies);
    return status;
}
