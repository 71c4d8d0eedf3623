/* Transforms in up to three dimensions, as one pass of lines along each axis, a panel of channels at a time. */
#include <stdalign.h>
#include <string.h>

#include "cpu/winograd.h"

enum { BETWEEN_PASSES = 8 * (8 * 8 + 1) * HD_WIDEST_PANEL };

/* A tile on the side that is not the points, and the passes that transform it. The pass along the last axis is
 * next to the image, so that the fewest lines lie outside it. Between passes the tile is in a buffer that fits
 * L1. */
typedef struct tile_transform {
    const hd_winograd *w;
    bool contracts;
    int count, along[HD_SWEEP_RANK]; /* from the image's side */
    hd_lines passes[HD_SWEEP_RANK];
} tile_transform;

/* The three axes in the order of hd_lines, for a pass along one of them. */
static const int line_axes[HD_SWEEP_RANK][3] = {{1, 2, 0}, {0, 2, 1}, {0, 1, 2}};

static tile_transform plan_passes(const hd_winograd *w, hd_transform transform, const int sizes[],
                                  const int64_t steps[], int64_t next_tile, const hd_points *points) {
    const int64_t point_step = points->point_step;
    const int64_t width = w->micro->panel_width, row = w->axes[2].points, plane = w->axes[1].points * row;
    const int64_t buffer_steps[] = {(plane + 1) * width, row * width, width};
    const int64_t point_steps[] = {plane * point_step, row * point_step, point_step};
    tile_transform t = {w, .contracts = transform == HD_TRANSFORM_CONTRACT};
    for (int i = HD_SWEEP_RANK - 1; i >= 0; i--)
        if (w->axes[i].points > 1)
            t.along[t.count++] = i;
    for (int n = 0; n < t.count; n++) {
        const int64_t *near = n == 0 ? steps : buffer_steps,
                      *far = n + 1 == t.count ? point_steps : buffer_steps;
        hd_lines *l = &t.passes[n];
        *l = (hd_lines){transform, w->axes[t.along[n]].points, .size = sizes[t.along[n]]};
        *(t.contracts ? &l->to_ahead : &l->from_ahead) = n == 0 ? next_tile : 0;
        *(t.contracts ? &l->from_ahead : &l->to_ahead) = n + 1 == t.count ? points->tile_step : 0;
        for (int i = 0; i < 3; i++) {
            l->from_steps[i] = (t.contracts ? far : near)[line_axes[t.along[n]][i]];
            l->to_steps[i] = (t.contracts ? near : far)[line_axes[t.along[n]][i]];
        }
    }
    return t;
}

/* Fits the passes to a tile of which only `extents` elements exist, from `first` on. */
static void clip_passes(tile_transform *t, const int64_t first[], int64_t extents[]) {
    for (int n = 0; n < t->count; n++) {
        const int *axes = line_axes[t->along[n]];
        hd_lines *l = &t->passes[n];
        l->counts[0] = extents[axes[0]];
        l->counts[1] = extents[axes[1]];
        l->first = first[axes[2]];
        l->end = l->first + extents[axes[2]];
        extents[axes[2]] = l->points;
    }
}

/* `image` is at the tile's first element that exists. */
static void run_passes(const tile_transform *t, hd_target image, int64_t channels, const hd_points *points,
                       int64_t slot) {
    alignas(HD_ALIGNMENT) float buffer[BETWEEN_PASSES];
    const hd_micro *micro = t->w->micro;
    const int64_t width = micro->panel_width;
    hd_target between = {.data = buffer}, far = {.data = points->data, .origin = slot * points->tile_step};
    for (; channels > 0;
         channels -= width, image.origin += width, image.column += width, far.origin += points->panel_step)
        for (int i = 0; i < t->count; i++) {
            int n = t->contracts ? t->count - 1 - i : i;
            const hd_target *inner = n == 0 ? &image : &between, *outer = n + 1 == t->count ? &far : &between;
            const hd_target *from = t->contracts ? outer : inner, *to = t->contracts ? inner : outer;
            micro->transform_lines(&t->passes[n], from->data + from->origin, to,
                                   n == 0 ? hd_min(channels, width) : width);
        }
}

static void clear_points(const hd_winograd *w, int64_t channels, const hd_points *points, int64_t slot) {
    const int64_t width = w->micro->panel_width;
    for (int64_t panel = 0; panel * width < channels; panel++)
        w->micro->copy_block(points->data + slot * points->tile_step + panel * points->panel_step,
                             points->point_step, &(float){0}, 0, 0, w->points, width);
}

/* Goes through the tiles of inputs, or else of results, in order. */
typedef struct tile_cursor {
    const hd_winograd *w;
    const hd_image *image;
    bool is_input;
    int sizes[HD_SWEEP_RANK];
    int64_t index[1 + HD_SWEEP_RANK], limits[1 + HD_SWEEP_RANK];
} tile_cursor;

static inline tile_cursor cursor_at(const hd_winograd *w, const hd_image *image, bool is_input, int64_t tile) {
    tile_cursor at = {w, image, is_input, .limits = {image->batch}};
    for (int i = HD_SWEEP_RANK - 1; i >= 0; tile /= w->axes[i--].tiles) {
        at.sizes[i] = is_input ? w->axes[i].points : w->axes[i].results;
        at.limits[1 + i] = w->axes[i].tiles;
        at.index[1 + i] = tile % w->axes[i].tiles;
    }
    at.index[0] = tile;
    return at;
}

/* Says which of the tile's elements are in the image, gives the offset of the first, and moves on. */
static inline int64_t take_tile(tile_cursor *at, int64_t first[], int64_t extents[]) {
    int64_t offset = at->index[0] * at->image->batch_step;
    for (int i = 0; i < HD_SWEEP_RANK; i++) {
        const hd_winograd_axis *axis = &at->w->axes[i];
        int64_t start = at->index[1 + i] * axis->results + (at->is_input ? axis->source_first : 0);
        first[i] = hd_max(-start, 0);
        extents[i] = hd_min(at->image->sizes[i] - start, at->sizes[i]) - first[i];
        offset += (start + first[i]) * at->image->steps[i];
    }
    hd_next_index(at->index, at->limits, 1 + HD_SWEEP_RANK);
    return offset;
}

void hd_winograd_transform(const hd_winograd *w, hd_transform transform, const hd_image *image,
                           const hd_target *pixels, int64_t first_tile, int64_t count, const hd_points *points,
                           int64_t first_slot) {
    tile_cursor at = cursor_at(w, image, transform == HD_TRANSFORM_INPUT, first_tile);
    tile_transform t =
        plan_passes(w, transform, at.sizes, image->steps, w->axes[2].results * image->steps[2], points);
    for (int64_t slot = first_slot; slot < first_slot + count; slot++) {
        hd_target tile = *pixels;
        int64_t first[HD_SWEEP_RANK], extents[HD_SWEEP_RANK];
        tile.origin += take_tile(&at, first, extents);
        if (extents[0] <= 0 || extents[1] <= 0 || extents[2] <= 0) { /* an input that is all padding */
            clear_points(w, image->channels, points, slot);
            continue;
        }
        clip_passes(&t, first, extents);
        run_passes(&t, tile, image->channels, points, slot);
    }
}

void hd_winograd_tally(const hd_winograd *w, const hd_image *image, const hd_target *pixels, int64_t first_tile,
                       int64_t count, const hd_tally *tally) {
    tile_cursor at = cursor_at(w, image, false, first_tile);
    hd_patch patch = {.channels = image->channels};
    memcpy(patch.steps, image->steps, sizeof patch.steps);
    for (int64_t tile = first_tile; tile < first_tile + count; tile++) {
        patch.x = pixels->data + pixels->origin + take_tile(&at, (int64_t[HD_SWEEP_RANK]){0}, patch.sizes);
        hd_tally_patch(w->micro, tally, tile, pixels->column, &patch);
    }
}

void hd_winograd_store_weights(const hd_winograd *w, hd_target dw, int64_t sources, int64_t targets,
                               const hd_points *from) {
    int sizes[HD_SWEEP_RANK];
    int64_t steps[HD_SWEEP_RANK], extents[HD_SWEEP_RANK], source_step = w->groups * w->targets;
    for (int i = HD_SWEEP_RANK - 1; i >= 0; source_step *= w->axes[i--].taps) {
        extents[i] = sizes[i] = w->axes[i].taps;
        steps[i] = source_step;
    }
    tile_transform t = plan_passes(w, HD_TRANSFORM_CONTRACT, sizes, steps, source_step, from);
    clip_passes(&t, (int64_t[HD_SWEEP_RANK]){0}, extents);
    for (int64_t slot = 0; slot < sources; slot++, dw.origin += source_step)
        run_passes(&t, dw, targets, from, slot);
}

int64_t hd_winograd_planes(const hd_winograd *w) {
    return w->axes[0].taps > 1 && w->axes[1].taps > 1 && w->axes[2].taps > 1 ? w->axes[0].points : 1;
}

/* Lines that expand the middle index of outer x taps x inner panels. */
static hd_lines weight_lines(const hd_winograd *w, const hd_winograd_axis *axis, int64_t outer, int64_t inner) {
    const int64_t width = w->micro->panel_width;
    return (hd_lines){HD_TRANSFORM_EXPAND,
                      axis->points,
                      axis->taps,
                      0,
                      axis->taps,
                      {inner, outer},
                      {width, axis->taps * inner * width, inner * width},
                      .to_steps = {width, axis->points * inner * width, inner * width}};
}

static const float *expand_weights(const hd_winograd *w, hd_lines lines, bool flipped, const float *from,
                                   float *to) {
    if (flipped) {
        from += (lines.size - 1) * lines.from_steps[2];
        lines.from_steps[2] = -lines.from_steps[2];
    }
    w->micro->transform_lines(&lines, from, &(hd_target){.data = to}, w->micro->panel_width);
    return to;
}

void hd_winograd_load_weights(const hd_winograd *w, const float *weights, bool flipped, int64_t channels,
                              int64_t plane, float *to, int64_t point_step) {
    enum { ROOM = 160 }; /* panels in each buffer, so that both stay in L1 */
    alignas(HD_ALIGNMENT) float cut[ROOM * HD_WIDEST_PANEL], rows[ROOM * HD_WIDEST_PANEL];
    const hd_winograd_axis *axes[HD_SWEEP_RANK] = {&w->axes[0]};
    int count = 0;
    for (int i = 0; i < HD_SWEEP_RANK; i++)
        if (w->axes[i].taps > 1)
            axes[count++] = &w->axes[i];
    const hd_winograd_axis *outer = axes[count == 3], *inner = count > 1 ? axes[count - 1] : NULL;
    const int64_t width = w->micro->panel_width, row = inner ? inner->points : 1,
                  block = ROOM / (outer->taps * row);
    for (int64_t channel = 0; channel < channels; channel += block) {
        const int64_t some = hd_min(block, channels - channel);
        const float *from = weights + channel * w->taps * width;
        if (count == 3) {
            hd_lines lines = weight_lines(w, axes[0], some, w->taps / axes[0]->taps);
            lines.transform = HD_TRANSFORM_EXPAND_ONE;
            lines.first = plane;
            lines.to_steps[1] = lines.to_steps[2];
            from = expand_weights(w, lines, flipped, from, cut);
        }
        if (inner)
            from = expand_weights(w, weight_lines(w, inner, some * outer->taps, 1), flipped, from, rows);
        hd_lines lines = weight_lines(w, outer, some, row);
        memcpy(lines.to_steps, (int64_t[]){point_step, width, row * point_step}, sizeof lines.to_steps);
        expand_weights(w, lines, flipped, from, to + channel * width);
    }
}
