/* The data set that the trainer is fed: a window of each scan, placed and varied by the sample's key. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/options.h"
#include "base/random.h"
#include "data/dataset.h"
#include "tasks/segment/augment.h"
#include "tasks/segment/cases.h"
#include "tasks/segment/segmenter.h"
#include "tensor/element.h"

/* Indices of a sample's random draws. Checkpoints rely on these numbers never changing. */
enum {
    DRAW_SCAN,
    DRAW_FOREGROUND,
    DRAW_CLASS,
    DRAW_VOXEL,
    DRAW_HISTOGRAM,
    DRAW_WARP,
    DRAW_SHIFTS,
    DRAW_START,
    DRAW_FLIP = DRAW_START + 3
};

typedef struct prepared {
    hd_tensor *block, *classes, *histogram;
    hd_grid grid;
} prepared;

typedef struct scan_entry {
    const char *scan_path, *mask_path;
    prepared kept;   /* empty if the cache had no room */
    int64_t *voxels; /* of each class */
} scan_entry;

typedef struct windows {
    hd_source source;
    hd_preparation how;
    scan_entry *scans;
    int64_t scan_count;
} windows;

static void release_prepared(prepared *p) {
    hd_tensor_release(p->block);
    hd_tensor_release(p->classes);
    hd_tensor_release(p->histogram);
    *p = (prepared){0};
}

/* Fills what it can even if it fails. */
static hd_status prepare(const hd_preparation *how, const hd_context *context, const scan_entry *entry,
                         prepared *out, hd_error **err) {
    hd_volume *scan, *mask = NULL;
    HD_TRY(hd_volume_load(entry->scan_path, &scan, err));
    hd_status status = hd_load_classes(how, context, entry->mask_path, scan, &mask, err);
    if (status == HD_OK)
        status = hd_prepare_scan(how, context, scan, &out->grid, &out->block, err);
    if (status == HD_OK)
        status = hd_prepare_mask(&out->grid, context, mask, &out->classes, err);
    if (status == HD_OK && how->settings.match_histograms)
        status = hd_sort_channels(out->block, &out->histogram, err);
    hd_volume_release(scan);
    hd_volume_release(mask);
    return status;
}

static hd_status obtain(const windows *w, const scan_entry *entry, prepared *out, hd_error **err) {
    if (!entry->kept.block)
        return prepare(&w->how, NULL, entry, out, err);
    const prepared *kept = &entry->kept;
    *out = (prepared){hd_tensor_retain(kept->block), hd_tensor_retain(kept->classes),
                      .histogram = kept->histogram ? hd_tensor_retain(kept->histogram) : NULL};
    return HD_OK;
}

/* A voxel of a structure, with each class as likely as another however small it is; -1 if there is none. */
static int64_t draw_foreground(const windows *w, const scan_entry *entry, const hd_tensor *block,
                               uint64_t key) {
    int64_t present = 0, chosen = 0;
    for (int64_t k = 1; k < w->how.classes; k++)
        if (entry->voxels[k] > 0 &&
            hd_random_below(hd_random_bits(key, DRAW_CLASS), (uint64_t)k, ++present) == 0)
            chosen = k;
    const uint16_t *classes = hd_view_data(&block->view);
    int64_t left = chosen ? hd_random_below(key, DRAW_VOXEL, entry->voxels[chosen]) : -1;
    for (int64_t at = 0, count = hd_tensor_count(block); left >= 0 && at < count; at++)
        if (classes[at] == chosen && left-- == 0)
            return at;
    return -1;
}

/* The scores lie within the scan where it is the larger, and the scan within them where it is not. */
static void place_window(const windows *w, const scan_entry *entry, const hd_tensor *classes,
                         hd_variation variation, int64_t corner[3]) {
    bool aimed =
        !variation.augment || hd_random_uniform(variation.key, DRAW_FOREGROUND) < w->how.settings.foreground;
    int64_t centre = aimed ? draw_foreground(w, entry, classes, variation.key) : -1;
    for (int i = 0; i < 3; i++) {
        int64_t size = hd_block_dims(classes)[i], scored = w->how.scored[i];
        int64_t low = hd_min(size - scored, 0), high = hd_max(size - scored, 0), start = (size - scored) / 2;
        if (centre >= 0 && high > 0)
            start = hd_min(hd_max(centre / classes->view.strides[1 + i] % size - scored / 2, low), high);
        else if (variation.augment)
            start = low + hd_random_below(variation.key, DRAW_START + (uint64_t)i, high - low + 1);
        corner[i] = start - hd_window_margin(&w->how, i);
    }
}

static hd_status cut(const windows *w, const hd_tensor *block, const int64_t corner[3], hd_variation variation,
                     hd_tensor **out, hd_error **err) {
    const int64_t *size = w->how.settings.size;
    const hd_type *type = &block->view.type;
    HD_TRY(hd_tensor_empty(&HD_TYPE(type->dtype, type->dims[0], size[0], size[1], size[2]), out, err));
    hd_view view = (*out)->view;
    for (int i = 0; i < 3; i++) {
        if (variation.augment && w->how.settings.flip[i] &&
            hd_random_below(variation.key, DRAW_FLIP + (uint64_t)i, 2)) {
            view.offset += (size[i] - 1) * view.strides[1 + i];
            view.strides[1 + i] = -view.strides[1 + i];
        }
    }
    hd_cut_window(&view, block, corner);
    return HD_OK;
}

static hd_status warp_at_random(const hd_segment_settings *settings, uint64_t key, prepared *window,
                                hd_error **err) {
    const double *deviations = settings->warp;
    if (deviations[0] + deviations[1] + deviations[2] == 0 ||
        hd_random_uniform(key, DRAW_WARP) >= settings->warp_chance)
        return HD_OK;
    size_t side = (size_t)settings->warp_mesh + 3, points = side * side * side;
    hd_warp warp = {settings->warp_mesh, hd_alloc_array(points, sizeof *warp.shifts)};
    if (!warp.shifts)
        return hd_fail_memory(err);
    for (size_t i = 0; i < 3 * points; i++)
        warp.shifts[i / 3][i % 3] = deviations[i % 3] * hd_random_normal(hd_random_bits(key, DRAW_SHIFTS), i);
    hd_status status = hd_warp_window(&warp, &window->block, &window->classes, err);
    hd_free(warp.shifts);
    return status;
}

/* What one sample needs: its scan, the one whose histogram it takes, and its window. */
typedef struct drawing {
    prepared scan, other, window;
} drawing;

static hd_status draw_window(const windows *w, int64_t index, hd_variation variation, drawing *d,
                             hd_error **err) {
    const hd_segment_settings *settings = &w->how.settings;
    const scan_entry *entry =
        &w->scans[index < w->scan_count ? index : hd_random_below(variation.key, DRAW_SCAN, w->scan_count)];
    int64_t corner[3];
    HD_TRY(obtain(w, entry, &d->scan, err));
    place_window(w, entry, d->scan.classes, variation, corner);
    HD_TRY(cut(w, d->scan.block, corner, variation, &d->window.block, err));
    HD_TRY(cut(w, d->scan.classes, corner, variation, &d->window.classes, err));
    if (variation.augment && settings->match_histograms) {
        HD_TRY(obtain(w, &w->scans[hd_random_below(variation.key, DRAW_HISTOGRAM, w->scan_count)], &d->other,
                      err));
        hd_match_histogram(d->window.block, d->scan.histogram, d->other.histogram);
    }
    return variation.augment ? warp_at_random(settings, variation.key, &d->window, err) : HD_OK;
}

static hd_status fetch(const hd_source *source, const hd_dataset *dataset, int64_t index,
                       hd_variation variation, void *sample, void *target, hd_error **err) {
    const windows *w = (const windows *)source;
    const hd_preparation *how = &w->how;
    if (!variation.augment) /* each evaluation sees the same windows */
        variation.key = (uint64_t)index;
    drawing d = {0};
    hd_status status = draw_window(w, index, variation, &d, err);
    if (status == HD_OK) {
        hd_view to = hd_view_of_type(&dataset->sample);
        to.storage = &(hd_storage){.address = sample};
        hd_copy_elements(&to, &d.window.block->view);
    }
    if (status == HD_OK && target) {
        hd_view to = hd_view_of_type(&HD_TYPE(HD_INT64, 1, how->scored[0], how->scored[1], how->scored[2]));
        to.storage = &(hd_storage){.address = target};
        hd_cut_window(
            &to, d.window.classes,
            (int64_t[]){hd_window_margin(how, 0), hd_window_margin(how, 1), hd_window_margin(how, 2)});
    }
    release_prepared(&d.scan);
    release_prepared(&d.other);
    release_prepared(&d.window);
    return status;
}

static void close_windows(hd_source *source) {
    windows *w = (windows *)source;
    for (int64_t i = 0; i < w->scan_count; i++)
        release_prepared(&w->scans[i].kept);
}

typedef struct opening {
    const hd_segmenter *segmenter;
    const hd_cases *cases;
    hd_windows_options options;
    hd_dataset *dataset;
    uint64_t cached;
    double finest[3], coarsest[3]; /* spacings */
    int64_t *voxels;               /* of each class, in the training part */
} opening;

static hd_status add_source(opening *o, hd_part part, hd_error **err) {
    int64_t count = 0;
    for (size_t i = 0; i < o->cases->count; i++)
        count += o->cases->items[i].part == part;
    if (count == 0)
        return HD_OK;
    windows *w = hd_arena_alloc(&o->dataset->arena, 1, sizeof *w);
    scan_entry *scans = hd_arena_alloc(&o->dataset->arena, (size_t)count, sizeof *scans);
    if (!w || !scans)
        return hd_fail_memory(err);
    count = hd_round_up(count, hd_max(o->options.batch, 1));
    *w = (windows){{count, fetch, close_windows}, o->segmenter->how, .scans = scans};
    w->how.settings.match_histograms &= part == HD_PART_TRAINING;
    o->dataset->sources[part] = &w->source;
    o->dataset->parts[part] = (struct hd_subset){&w->source, NULL, count};
    return HD_OK;
}

static hd_status add_case(opening *o, const hd_case_info *item, hd_error **err) {
    hd_arena *arena = &o->dataset->arena;
    windows *w = (windows *)o->dataset->sources[item->part];
    scan_entry *entry = &w->scans[w->scan_count++];
    *entry = (scan_entry){hd_arena_strdup(arena, item->scan_path), hd_arena_strdup(arena, item->mask_path),
                          .voxels = hd_arena_alloc(arena, (size_t)w->how.classes, sizeof *entry->voxels)};
    if (!entry->scan_path || !entry->mask_path || !entry->voxels)
        return hd_fail_memory(err);
    prepared *p = &entry->kept;
    HD_TRY(prepare(&w->how, o->segmenter->model->context, entry, p, err));
    const uint16_t *classes = hd_view_data(&p->classes->view);
    for (int64_t i = 0, count = hd_tensor_count(p->classes); i < count; i++)
        entry->voxels[classes[i]]++;
    for (int64_t k = 0; item->part == HD_PART_TRAINING && k < w->how.classes; k++)
        o->voxels[k] += entry->voxels[k];
    for (int i = 0; i < 3; i++) {
        o->finest[i] = fmin(o->finest[i], p->grid.along[i].spacing);
        o->coarsest[i] = fmax(o->coarsest[i], p->grid.along[i].spacing);
    }
    o->cached +=
        hd_type_bytes(&p->block->view.type) * (p->histogram ? 2 : 1) + hd_type_bytes(&p->classes->view.type);
    if (o->cached > o->options.cache_bytes)
        release_prepared(p);
    return HD_OK;
}

static void warn_of_data(const opening *o) {
    const hd_model *model = o->segmenter->model;
    int64_t absent = 0, first = 0;
    for (int64_t k = o->segmenter->how.classes - 1; k > 0; k--)
        if (o->voxels[k] == 0)
            absent++, first = k;
    if (absent > 0)
        hd_warn(model->context, "%s: no training mask holds its class %d%s", model->path, (int)first,
                absent > 1 ? ", nor some later ones" : "");
    int widest = 0;
    for (int i = 1; i < 3; i++)
        widest = o->coarsest[i] / o->finest[i] > o->coarsest[widest] / o->finest[widest] ? i : widest;
    if (o->coarsest[widest] > 1.25 * o->finest[widest])
        hd_warn(model->context,
                "the scans' spacing varies from %g to %g mm; a network learns better from one (--spacing)",
                o->finest[widest], o->coarsest[widest]);
}

static hd_status name_classes(const opening *o, hd_error **err) {
    hd_dataset *dataset = o->dataset;
    if (o->cases->class_count != dataset->class_count ||
        hd_model_metadata(o->segmenter->model, HD_METADATA_CLASSES))
        return HD_OK;
    const char **names = hd_arena_alloc(&dataset->arena, dataset->class_count, sizeof *names);
    for (size_t i = 0; i < dataset->class_count; i++)
        if (!names || !(names[i] = hd_arena_strdup(&dataset->arena, o->cases->class_names[i])))
            return hd_fail_memory(err);
    dataset->class_names = names;
    return HD_OK;
}

static hd_status fill(opening *o, hd_error **err) {
    const hd_preparation *how = &o->segmenter->how;
    const int64_t *size = how->settings.size, *scored = how->scored;
    hd_dataset *dataset = o->dataset;
    dataset->references = 1;
    dataset->kind = "volumes";
    dataset->augment = HD_AUGMENT_CROP;
    dataset->sample =
        HD_TYPE(o->segmenter->model->graph->inputs[0].type.dtype, how->channels, size[0], size[1], size[2]);
    dataset->target = how->flat ? HD_TYPE(HD_INT64, hd_voxel_count(scored))
                                : HD_TYPE(HD_INT64, scored[0], scored[1], scored[2]);
    dataset->targets = HD_TARGETS_CLASSES;
    dataset->class_count = (size_t)how->classes;
    if (!(o->voxels = hd_arena_alloc(&dataset->arena, dataset->class_count, sizeof *o->voxels)))
        return hd_fail_memory(err);
    HD_TRY(name_classes(o, err));
    HD_TRY(add_source(o, HD_PART_TRAINING, err));
    HD_TRY(add_source(o, HD_PART_VALIDATION, err));
    for (size_t i = 0; i < o->cases->count; i++) {
        if (o->options.on_scan && !o->options.on_scan(o->options.user, (int64_t)i, (int64_t)o->cases->count))
            return hd_fail(err, HD_E_CANCELLED, "the work was cancelled");
        HD_TRY(add_case(o, &o->cases->items[i], err));
    }
    warn_of_data(o);
    return HD_OK;
}

hd_status hd_segmenter_open_dataset(const hd_segmenter *segmenter, const hd_cases *cases,
                                    const hd_windows_options *options, hd_dataset **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(segmenter, err);
    HD_TRY(hd_cases_require_masks(cases, err));
    opening o = {segmenter, cases, .finest = {INFINITY, INFINITY, INFINITY}};
    HD_TRY(hd_options_read(&o.options, sizeof o.options, options, err));
    if (o.options.cache_bytes == 0)
        o.options.cache_bytes = hd_limit_value(HD_LIMIT_MEMORY) / 3;
    o.dataset = hd_alloc(sizeof *o.dataset);
    hd_status status = o.dataset ? fill(&o, err) : hd_fail_memory(err);
    if (status == HD_OK)
        *out = o.dataset;
    else
        hd_dataset_release(o.dataset);
    return status;
}
