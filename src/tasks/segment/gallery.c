/* Slices as radiologists hang them: seen from the feet, from the front and from the patient's left. */
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "hardy/segment.h"
#include "report/canvas.h"
#include "tasks/segment/augment.h"
#include "tasks/segment/prepare.h"
#include "tensor/element.h"

enum { MOST_SCANS = 12, MOST_NAMED = 8, PLANES = 3, SHADES = 1024 };
enum { MARGIN = 20, TOP = 72, PANEL = 170, GAP = 4, CAPTION = 26, ROW_WIDTH = PLANES * (PANEL + GAP) - GAP };

typedef struct slice {
    int64_t size[2]; /* across and down */
    double spacing[2];
    uint32_t *colours;
    uint16_t *truth;
} slice;

typedef struct row {
    hd_arena arena;
    const char *caption;
    double rank;
    slice slices[PLANES];
} row;

struct hd_gallery {
    row rows[MOST_SCANS + 1]; /* by rank; the last is for a newcomer */
    size_t count, added;
    bool has_truth;
};

/* The three volumes, with their axes running to the patient's left, back and feet. */
typedef struct hanging {
    hd_view scan, mask, truth;
    double spacing[3];
    int64_t through[3]; /* the slices' shared voxel */
    double black, white;
} hanging;

static int64_t offset_of(const hd_view *view, const int64_t index[3]) {
    return index[0] * view->strides[1] + index[1] * view->strides[2] + index[2] * view->strides[3];
}

/* Along each axis, the slice that halves the structures. */
static hd_status choose_slices(hanging *h, hd_error **err) {
    const int64_t *size = h->scan.type.dims + 1;
    int64_t *counts = hd_alloc_array((size_t)(size[0] + size[1] + size[2]), sizeof *counts), total = 0,
            index[3] = {0};
    if (!counts)
        return hd_fail_memory(err);
    int64_t *along[3] = {counts, counts + size[0], counts + size[0] + size[1]};
    do {
        int64_t at = offset_of(&h->mask, index);
        if (hd_get_integer(&h->mask, at) == 0 && (!h->truth.storage || hd_get_integer(&h->truth, at) == 0))
            continue;
        total++;
        for (int i = 0; i < 3; i++)
            along[i][index[i]]++;
    } while (hd_next_index(index, size, 3));
    for (int i = 0; i < 3; i++) {
        h->through[i] = total > 0 ? 0 : size[i] / 2;
        for (int64_t passed = 0; total > 0 && 2 * (passed += along[i][h->through[i]]) < total;)
            h->through[i]++;
    }
    hd_free(counts);
    return HD_OK;
}

/* The darkest and the brightest hundredth of a sample of the voxels are cut off. */
static void choose_greys(hanging *h, const hd_view *voxels) {
    float sample[SHADES];
    int64_t count = hd_voxel_count(voxels->type.dims + 1);
    for (uint64_t i = 0; i < SHADES; i++) {
        float value = (float)hd_get_real(voxels, hd_random_below(0, i, count));
        sample[i] = isfinite(value) ? value : 0;
    }
    hd_sort_floats(sample, SHADES);
    h->black = sample[SHADES / 100];
    h->white = sample[SHADES - 1 - SHADES / 100];
}

static hd_status take_slice(const hanging *h, int plane, hd_arena *arena, slice *s, hd_error **err) {
    static const int axes[PLANES][2] = {{0, 1}, {0, 2}, {1, 2}};
    int across = axes[plane][0], down = axes[plane][1];
    const int64_t *size = h->scan.type.dims + 1, count = size[across] * size[down];
    *s = (slice){{size[across], size[down]},
                 {h->spacing[across], h->spacing[down]},
                 hd_arena_alloc(arena, (size_t)count, sizeof *s->colours),
                 hd_arena_alloc(arena, (size_t)count, sizeof *s->truth)};
    if (!s->colours || !s->truth)
        return hd_fail_memory(err);
    int64_t index[3] = {h->through[0], h->through[1], h->through[2]};
    for (int64_t i = 0; i < count; i++) {
        index[across] = i % size[across];
        index[down] = i / size[across];
        int64_t at = offset_of(&h->scan, index);
        double light = h->white > h->black ? (hd_get_real(&h->scan, at) - h->black) / (h->white - h->black) : 0;
        uint16_t structure = (uint16_t)hd_get_integer(&h->mask, at);
        s->colours[i] = hd_blend(0, HD_PAPER, fmin(fmax(light, 0), 1));
        s->colours[i] = structure ? hd_blend(s->colours[i], hd_class_colour(structure), 0.38) : s->colours[i];
        s->truth[i] = h->truth.storage ? (uint16_t)hd_get_integer(&h->truth, at) : 0;
    }
    return HD_OK;
}

static hd_status fill_row(row *r, const char *caption, const hd_volume *scan, const hd_volume *mask,
                          const hd_volume *truth, hd_error **err) {
    hd_axis_order axes = hd_volume_orient(scan, "LPI");
    hanging h = {.scan = hd_volume_view(scan, &axes), .mask = hd_volume_view(mask, &axes)};
    if (truth)
        h.truth = hd_volume_view(truth, &axes);
    for (int i = 0; i < 3; i++)
        h.spacing[i] = scan->geometry.spacing[axes.order[i]];
    choose_greys(&h, &scan->voxels->view);
    HD_TRY(choose_slices(&h, err));
    for (int plane = 0; plane < PLANES; plane++)
        HD_TRY(take_slice(&h, plane, &r->arena, &r->slices[plane], err));
    return (r->caption = hd_arena_strdup(&r->arena, caption)) ? HD_OK : hd_fail_memory(err);
}

hd_status hd_gallery_create(hd_gallery **out, hd_error **err) {
    HD_REQUIRE(out, err);
    return (*out = hd_alloc(sizeof **out)) ? HD_OK : hd_fail_memory(err);
}

void hd_gallery_release(hd_gallery *gallery) {
    for (size_t i = 0; gallery && i < gallery->count; i++)
        hd_arena_free(&gallery->rows[i].arena);
    hd_free(gallery);
}

hd_status hd_gallery_add(hd_gallery *gallery, const char *caption, double rank, const hd_volume *scan,
                         const hd_volume *mask, const hd_volume *truth, hd_error **err) {
    HD_REQUIRE(gallery, err);
    HD_REQUIRE(caption, err);
    HD_REQUIRE(scan, err);
    HD_REQUIRE(mask, err);
    HD_TRY(hd_check_mask_size(mask, scan, err));
    if (truth)
        HD_TRY(hd_check_mask_size(truth, scan, err));
    row fresh = {.rank = isnan(rank) ? INFINITY : rank};
    hd_status status = fill_row(&fresh, caption, scan, mask, truth, err);
    if (status != HD_OK) {
        hd_arena_free(&fresh.arena);
        return status;
    }
    size_t at = gallery->count++;
    for (; at > 0 && gallery->rows[at - 1].rank > fresh.rank; at--)
        gallery->rows[at] = gallery->rows[at - 1];
    gallery->rows[at] = fresh;
    if (gallery->count > MOST_SCANS)
        hd_arena_free(&gallery->rows[--gallery->count].arena);
    gallery->added++;
    gallery->has_truth |= truth != NULL;
    return HD_OK;
}

/* Each line lies just inside its structure, so that two that touch both show. */
static void outline(hd_canvas *canvas, const slice *s, hd_box box) {
    const double thickness = 1.1, step[2] = {box.width / (double)s->size[0], box.height / (double)s->size[1]};
    for (int64_t i = 0; i < s->size[0] * s->size[1]; i++) {
        const int64_t index[2] = {i % s->size[0], i / s->size[0]}, strides[2] = {1, s->size[0]};
        for (int side = 0; side < 4 && s->truth[i]; side++) {
            int axis = side / 2, way = side % 2 ? 1 : -1;
            if (index[axis] != (way > 0 ? s->size[axis] - 1 : 0) &&
                s->truth[i + way * strides[axis]] == s->truth[i])
                continue;
            double from[2] = {box.x + (double)index[0] * step[0], box.y + (double)index[1] * step[1]};
            from[axis] += way > 0 ? step[axis] - thickness / 2 : thickness / 2;
            hd_canvas_line(canvas, (hd_box){from[0], from[1], axis ? step[0] : 0, axis ? 0 : step[1]},
                           thickness, hd_class_colour(s->truth[i]));
        }
    }
}

static void draw_row(hd_canvas *canvas, const row *r, double x, double y) {
    static const char *const planes[PLANES] = {"axial", "coronal", "sagittal"};
    hd_canvas_text(canvas, x, y + CAPTION - 10,
                   (hd_lettering){.size = 11, .colour = HD_INK, .longest = ROW_WIDTH}, r->caption);
    double longest = 0; /* one scale serves all three */
    for (const slice *s = r->slices; s < r->slices + PLANES; s++)
        longest = fmax(longest, fmax((double)s->size[0] * s->spacing[0], (double)s->size[1] * s->spacing[1]));
    for (int plane = 0; plane < PLANES; plane++) {
        const slice *s = &r->slices[plane];
        hd_box panel = {x + plane * (PANEL + GAP), y + CAPTION, PANEL, PANEL};
        double width = PANEL * (double)s->size[0] * s->spacing[0] / longest,
               height = PANEL * (double)s->size[1] * s->spacing[1] / longest;
        hd_box box = {panel.x + (PANEL - width) / 2, panel.y + (PANEL - height) / 2, width, height};
        hd_canvas_box(canvas, panel, 0);
        hd_canvas_pixels(canvas, box, s->colours, s->size[0], s->size[1]);
        outline(canvas, s, box);
        hd_lettering label = {.size = 8, .colour = HD_RULE};
        double label_width = hd_canvas_text_width(canvas, label, planes[plane]);
        hd_canvas_box(canvas, (hd_box){panel.x, panel.y + PANEL - 13, label_width + 8, 13}, 0);
        hd_canvas_text(canvas, panel.x + 4, panel.y + PANEL - 7, label, planes[plane]);
    }
}

typedef struct page {
    const hd_gallery *gallery;
    const char *title, *const *names;
    size_t classes, columns;
    double width;
} page;

static void draw_key(hd_canvas *canvas, const page *p) {
    const double y = TOP - 14;
    hd_lettering style = {.size = 11, .colour = HD_INK, .longest = 130};
    char text[96];
    double x = MARGIN;
    for (size_t k = 1; k < p->classes && k <= MOST_NAMED && x < p->width - 420; k++) {
        snprintf(text, sizeof text, "class %zu", k);
        hd_canvas_box(canvas, (hd_box){x, y - 5, 10, 10}, hd_class_colour(k));
        x += 32 + hd_canvas_text(canvas, x + 15, y, style, p->names && p->names[k] ? p->names[k] : text);
    }
    int length =
        snprintf(text, sizeof text, "%s", p->gallery->has_truth ? "Tint: predicted. Outline: true." : "");
    if (p->gallery->added > p->gallery->count)
        snprintf(text + length, sizeof text - (size_t)length, " %zu of %zu scans.", p->gallery->count,
                 p->gallery->added);
    hd_canvas_text(canvas, p->width - MARGIN, y,
                   (hd_lettering){.size = 11, .colour = HD_FAINT_INK, .anchor = 1}, text);
}

static void draw_page(hd_canvas *canvas, const void *user) {
    const page *p = user;
    hd_canvas_text(canvas, MARGIN, 30,
                   (hd_lettering){.size = 17, .colour = HD_INK, .bold = true, .longest = p->width - 2 * MARGIN},
                   p->title);
    draw_key(canvas, p);
    for (size_t i = 0; i < p->gallery->count; i++) {
        size_t column = i % p->columns, line = i / p->columns;
        draw_row(canvas, &p->gallery->rows[i], MARGIN + (double)column * (ROW_WIDTH + MARGIN),
                 TOP + (double)line * (CAPTION + PANEL));
    }
}

hd_status hd_gallery_save(const hd_gallery *gallery, const char *title, const char *const *names,
                          size_t classes, const char *path, hd_error **err) {
    HD_REQUIRE(gallery, err);
    HD_REQUIRE(title, err);
    HD_REQUIRE(path, err);
    page p = {gallery, title, names, classes, .columns = gallery->count > 3 ? 2 : 1};
    p.width = MARGIN + (double)p.columns * (ROW_WIDTH + MARGIN);
    size_t lines = (gallery->count + p.columns - 1) / p.columns;
    return hd_canvas_save(path, p.width, TOP + (double)lines * (CAPTION + PANEL) + MARGIN, draw_page, &p, err);
}
