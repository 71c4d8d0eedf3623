/* Chips as a data set. A trainer's epochs are all of one length, so each image keeps as many places in them as
 * one fixed cut gives it chips. A sample cuts its image anew by the epoch's key, and takes its place's chip of
 * those. It needs no state, and so is the same on any thread or rank. */
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "data/dataset.h"
#include "tasks/detect/detector.h"
#include "train/trainer.h"

enum { MOST_NEGATIVE_CHIPS = 2 };

/* A scene, perhaps mirrored, with its chips. */
typedef struct cutting {
    hd_subject subject;
    hd_rect *boxes;
    size_t *labels;
    hd_chips chips;
    size_t *chosen, count; /* the chips of this epoch, shuffled */
} cutting;

static void free_cutting(cutting *c) {
    hd_chips_free(&c->chips);
    hd_free(c->boxes);
    hd_free(c->labels);
    hd_free(c->chosen);
}

/* proposals are float64 rows, or NULL. */
static hd_status gather_boxes(cutting *c, const hd_scene *scene, const hd_tensor *proposals, bool is_mirrored,
                              hd_error **err) {
    size_t proposal_count = proposals ? (size_t)hd_tensor_dims(proposals)[0] : 0;
    c->boxes = hd_alloc_array(scene->object_count + proposal_count, sizeof *c->boxes);
    c->labels = hd_alloc_array(scene->object_count, sizeof *c->labels);
    if (!c->boxes || !c->labels)
        return hd_fail_memory(err);
    hd_subject *subject = &c->subject;
    const double right = (double)subject->width - 1, bottom = (double)subject->height - 1;
    subject->boxes = c->boxes;
    subject->box_count = subject->object_count =
        hd_scene_boxes(scene, subject->width, subject->height, c->boxes, c->labels);
    for (size_t i = 0; i < proposal_count; i++)
        c->boxes[subject->box_count++] = hd_rect_clip(hd_rect_at(proposals, (int64_t)i), right, bottom);
    for (size_t i = 0; is_mirrored && i < subject->box_count; i++)
        c->boxes[i] = (hd_rect){right - c->boxes[i].x2, c->boxes[i].y1, right - c->boxes[i].x1, c->boxes[i].y2};
    return HD_OK;
}

/* Moves `wanted` of the items, at random, to the front. */
static void draw_first(size_t items[], size_t count, size_t wanted, uint64_t key) {
    for (size_t i = 0; i < wanted && i < count; i++) {
        size_t other = i + (size_t)hd_random_below(key, i, (int64_t)(count - i)), item = items[other];
        items[other] = items[i];
        items[i] = item;
    }
}

static hd_status cut(cutting *c, const hd_pyramid *pyramid, uint64_t key, hd_error **err) {
    HD_TRY(hd_cut_chips(&c->subject, pyramid, hd_draw_cut(hd_random_bits(key, 0)), &c->chips, err));
    size_t positive = c->chips.positive_count, negative = c->chips.count - positive;
    if (!(c->chosen = hd_alloc_array(c->chips.count + 1, sizeof *c->chosen)))
        return hd_fail_memory(err);
    for (size_t i = 0; i < c->chips.count; i++)
        c->chosen[i] = i;
    c->count = positive + (negative < MOST_NEGATIVE_CHIPS ? negative : MOST_NEGATIVE_CHIPS);
    draw_first(c->chosen + positive, negative, c->count - positive, hd_random_bits(key, 1));
    draw_first(c->chosen, c->count, c->count, hd_random_bits(key, 2));
    return HD_OK;
}

/* By the size that its annotation gives. */
static hd_status cut_scene(cutting *c, const hd_detector_settings *settings, const hd_scene *scene,
                           const hd_tensor *proposals, uint64_t key, hd_error **err) {
    *c = (cutting){.subject = {.width = scene->width, .height = scene->height}};
    HD_TRY(gather_boxes(c, scene, proposals, false, err));
    hd_status status = cut(c, &settings->train.pyramid, key, err);
    return hd_error_within(err, status, "%s", scene->path);
}

typedef struct census {
    int64_t places;
    size_t objects, untaught; /* which are members of no chip */
} census;

static hd_status count_places(const hd_detector_settings *settings, const hd_scenes *scenes, size_t index,
                              const hd_tensor *proposals, census *sum, hd_error **err) {
    if (scenes->items[index].part == HD_PART_VALIDATION)
        return HD_OK;
    cutting c;
    hd_status status = cut_scene(&c, settings, &scenes->items[index], proposals, index, err);
    sum->places += (int64_t)c.count * (1 + settings->train.flips);
    for (size_t i = 0; status == HD_OK && i < c.subject.object_count; i++) {
        bool is_taught = false;
        for (size_t chip = 0; chip < c.chips.positive_count; chip++)
            is_taught |= hd_is_member(&c.chips, chip, i);
        sum->objects++;
        sum->untaught += !is_taught;
    }
    free_cutting(&c);
    return status;
}

hd_status hd_count_chips(const hd_detector *detector, const hd_scenes *scenes, int64_t *count, hd_error **err) {
    census sum = {0};
    for (size_t i = 0; i < scenes->count; i++)
        HD_TRY(count_places(&detector->settings, scenes, i, NULL, &sum, err));
    *count = sum.places;
    if (*count > 0 && sum.untaught > sum.objects / 50 && !detector->trained)
        hd_warn(detector->context,
                "%s: %zu of its %zu objects suit no scale, and are not learnt; change TRAIN.SCALES or "
                "TRAIN.VALID_RANGES",
                scenes->path, sum.untaught, sum.objects);
    if (*count == 0)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: there is nothing to learn: it has no object of a size in TRAIN.VALID_RANGES",
                       scenes->path);
    return HD_OK;
}

/* The head's last regions are the last objects. In a crowd that would leave it no proposals to learn from, so
 * rows that stand for nothing keep half of the regions free. */
static int64_t count_spacers(const hd_detector_settings *settings, size_t objects) {
    int64_t regions = settings->train.regions;
    return (int64_t)objects > regions / 2 ? regions - regions / 2 : 0;
}

int64_t hd_count_object_rows(const hd_detector *detector, const hd_scenes *scenes) {
    size_t most = 1;
    for (size_t i = 0; i < scenes->count; i++)
        most = scenes->items[i].object_count > most ? scenes->items[i].object_count : most;
    return (int64_t)most + count_spacers(&detector->settings, most);
}

typedef struct chip_source {
    hd_source source;
    json_t *flat;
    hd_detector_settings settings;
    hd_scenes *scenes;
    hd_tensor **proposals; /* for each scene */
    int64_t *ends;         /* of each scene's places */
    int64_t object_rows;
} chip_source;

static void write_objects(const chip_source *s, const cutting *c, const hd_chip_labels *labels, uint64_t key,
                          float *rows) {
    for (int64_t i = 0; i < s->object_rows * HD_OBJECT_FIELDS; i++)
        rows[i] = -1;
    size_t count = s->object_rows ? labels->object_count : 0;
    int64_t spacers = count_spacers(&s->settings, count);
    size_t first = spacers ? (size_t)(hd_random_uniform(key, 0) * (double)count) : 0;
    for (size_t i = 0; i < count; i++, rows += HD_OBJECT_FIELDS) {
        if (count - i == (size_t)s->settings.train.regions / 2)
            for (int64_t k = 0; k < spacers; k++, rows += HD_OBJECT_FIELDS)
                memcpy(rows, (float[]){0, 0, -HD_CHIP_SIDE, 1, 0}, HD_OBJECT_FIELDS * sizeof *rows);
        const hd_chip_object *object = &labels->objects[(first + i) % count];
        rows[0] = (float)object->box.x1, rows[1] = (float)object->box.y1;
        rows[2] = (float)object->box.x2, rows[3] = (float)object->box.y2;
        rows[4] = (float)c->labels[object->index];
    }
}

static hd_status write_anchors(const hd_detector_settings *settings, const hd_chip_labels *labels, uint64_t key,
                               float *rows, hd_error **err) {
    const size_t all = (size_t)settings->train.anchors;
    int64_t *chosen = hd_alloc_array(all, sizeof *chosen);
    if (!chosen)
        return hd_fail_memory(err);
    size_t most = (size_t)(settings->train.foreground_share * (double)all);
    size_t taken = hd_sample_anchors(labels, HD_FOREGROUND, most, key, chosen);
    size_t count = taken + hd_sample_anchors(labels, HD_BACKGROUND, all - taken, key, chosen + taken);
    for (size_t i = 0; i < all; i++) {
        float deltas[4] = {0};
        if (i < taken)
            hd_anchor_target(&settings->labelling, labels, chosen[i], deltas);
        rows[HD_ROW_INDEX * all + i] = (float)chosen[i];
        rows[HD_ROW_LABEL * all + i] = (float)(i < taken   ? HD_FOREGROUND
                                               : i < count ? HD_BACKGROUND
                                                           : HD_IGNORED);
        for (size_t k = 0; k < 4; k++)
            rows[(HD_ROW_TARGETS + k) * all + i] = deltas[k];
    }
    hd_free(chosen);
    return HD_OK;
}

static hd_status write_lesson(const chip_source *s, const cutting *c, size_t index, uint64_t key, float *lesson,
                              hd_error **err) {
    const hd_chip *chip = &c->chips.items[index];
    lesson[HD_LESSON_HEIGHT] = (float)chip->height;
    lesson[HD_LESSON_WIDTH] = (float)chip->width;
    lesson[HD_LESSON_SCALE] = (float)chip->zoom.scale;
    lesson[HD_LESSON_LEAST] = (float)(chip->zoom.least * chip->zoom.scale);
    lesson[HD_LESSON_MOST] =
        (float)(isinf(chip->zoom.most) ? HD_CHIP_SIDE : chip->zoom.most * chip->zoom.scale);
    hd_chip_labels labels;
    hd_status status = hd_label_chip(&s->settings.labelling, &c->subject, &c->chips, index, &labels, err);
    if (status == HD_OK) {
        write_objects(s, c, &labels, hd_random_bits(key, 0), lesson + hd_lesson_objects_at(&s->settings));
        status = write_anchors(&s->settings, &labels, hd_random_bits(key, 1), lesson + HD_LESSON_ANCHORS, err);
    }
    hd_chip_labels_free(&labels);
    return status;
}

static hd_picture crop(hd_picture picture, const hd_chip *chip) {
    hd_rect box = hd_rect_clip(hd_rect_divide(chip->box, chip->zoom.scale), (double)picture.width - 1,
                               (double)picture.height - 1);
    int64_t x = (int64_t)box.x1, y = (int64_t)box.y1;
    picture.origin += y * picture.row_stride + x * picture.column_stride;
    picture.width = hd_max((int64_t)box.x2 - x, 1);
    picture.height = hd_max((int64_t)box.y2 - y, 1);
    return picture;
}

/* A sample's place among those of its scene. Every other one is of the mirrored image, if there is that. */
typedef struct place {
    size_t scene, number;
    bool is_mirrored;
} place;

static place find_place(const chip_source *s, int64_t index) {
    size_t low = 0, high = s->scenes->count - 1;
    index %= s->ends[high];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (index < s->ends[middle])
            high = middle;
        else
            low = middle + 1;
    }
    size_t number = (size_t)(index - (low ? s->ends[low - 1] : 0)), kinds = 1 + s->settings.train.flips;
    return (place){low, number / kinds, number % kinds};
}

static hd_status make_sample(const chip_source *s, place at, hd_picture picture, hd_variation variation,
                             cutting *c, float *sample, float *lesson, hd_error **err) {
    const hd_pyramid *pyramid = &s->settings.train.pyramid;
    if (at.is_mirrored) {
        picture.origin += (picture.width - 1) * picture.column_stride;
        picture.column_stride = -picture.column_stride;
    }
    HD_TRY(gather_boxes(c, &s->scenes->items[at.scene], s->proposals[at.scene], at.is_mirrored, err));
    HD_TRY(cut(c, pyramid, hd_random_bits(variation.epoch_key, ~(2 * at.scene + at.is_mirrored)), err));
    if (c->count == 0)
        HD_TRY(hd_add_plain_chip(&c->subject, pyramid, &c->chips, err));
    size_t index = c->count ? c->chosen[at.number % c->count] : 0;
    picture = crop(picture, &c->chips.items[index]);
    HD_TRY(hd_place_pixels(&s->settings, &picture, c->chips.items[index].zoom.scale, HD_CHIP_SIDE, HD_CHIP_SIDE,
                           sample, err));
    return lesson ? write_lesson(s, c, index, variation.key, lesson, err) : HD_OK;
}

static hd_status fetch(const hd_source *source, const hd_dataset *dataset, int64_t index,
                       hd_variation variation, void *sample, void *target, hd_error **err) {
    (void)dataset;
    const chip_source *s = (const chip_source *)source;
    place at = find_place(s, index);
    const char *path = s->scenes->items[at.scene].path;
    hd_picture picture;
    HD_TRY(hd_picture_load(path, &picture, err));
    cutting c = {.subject = {.width = picture.width, .height = picture.height}};
    hd_status status = make_sample(s, at, picture, variation, &c, sample, target, err);
    free_cutting(&c);
    hd_free(picture.memory);
    return hd_error_within(err, status, "%s", path);
}

static void close_source(hd_source *source) {
    chip_source *s = (chip_source *)source;
    for (size_t i = 0; s->proposals && i < s->scenes->count; i++)
        hd_tensor_release(s->proposals[i]);
    hd_scenes_release(s->scenes);
    json_decref(s->flat);
}

static hd_status read_proposals(const hd_bundle *proposals, const hd_scene *scene, hd_tensor **out,
                                hd_error **err) {
    *out = NULL;
    if (!proposals || scene->part == HD_PART_VALIDATION)
        return HD_OK;
    const hd_tensor *rows = hd_bundle_find(proposals, scene->name);
    if (!rows)
        return hd_fail(err, HD_E_ARGUMENT, "the proposals have none for '%s'; make them anew for this data",
                       scene->name);
    hd_status status = hd_read_rows(rows, 4, INT64_MAX, "the proposals", out, err);
    return hd_error_within(err, status, "'%s'", scene->name);
}

static hd_status fill(hd_dataset *dataset, const hd_detector *detector, hd_scenes *scenes,
                      const hd_bundle *proposals, int64_t batch, hd_error **err) {
    chip_source *s = hd_arena_alloc(&dataset->arena, 1, sizeof *s);
    if (!s)
        return hd_fail_memory(err);
    *s = (chip_source){{.fetch = fetch, .close = close_source},
                       json_incref(detector->flat),
                       .scenes = hd_scenes_retain(scenes),
                       .proposals = hd_arena_alloc(&dataset->arena, scenes->count, sizeof *s->proposals),
                       .ends = hd_arena_alloc(&dataset->arena, scenes->count, sizeof *s->ends),
                       .object_rows = detector->object_rows};
    dataset->sources[HD_PART_TRAINING] = &s->source;
    if (!s->proposals || !s->ends)
        return hd_fail_memory(err);
    HD_TRY(hd_detector_settings_read(s->flat, &s->settings, err));
    census sum = {0};
    for (size_t i = 0; i < scenes->count; i++) {
        HD_TRY(read_proposals(proposals, &scenes->items[i], &s->proposals[i], err));
        HD_TRY(count_places(&s->settings, scenes, i, s->proposals[i], &sum, err));
        s->ends[i] = sum.places;
    }
    s->source.count = hd_round_up(sum.places, batch);
    dataset->parts[HD_PART_TRAINING] = (struct hd_subset){&s->source, NULL, s->source.count};
    dataset->kind = "chips";
    dataset->augment = HD_AUGMENT_CROP;
    dataset->targets = HD_TARGETS_VALUES;
    dataset->sample = HD_TYPE(HD_FLOAT32, 3, HD_CHIP_SIDE, HD_CHIP_SIDE);
    dataset->target =
        HD_TYPE(HD_FLOAT32, hd_lesson_objects_at(&s->settings) + HD_OBJECT_FIELDS * s->object_rows);
    return HD_OK;
}

hd_status hd_detector_open_dataset(const hd_detector *detector, hd_scenes *scenes, const hd_trainer *trainer,
                                   const hd_bundle *proposals, hd_dataset **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(detector, err);
    HD_REQUIRE(scenes, err);
    HD_REQUIRE(trainer, err);
    if (trainer->model != detector->trained || scenes->class_count != detector->class_count ||
        (detector->trains_head && hd_count_object_rows(detector, scenes) > detector->object_rows))
        return hd_fail(err, HD_E_ARGUMENT,
                       "give the detector's latest trainer, and the scenes that it was made for");
    hd_dataset *dataset = hd_alloc(sizeof *dataset);
    if (!dataset)
        return hd_fail_memory(err);
    dataset->references = 1;
    hd_status status = fill(dataset, detector, scenes, proposals, trainer->options.batch, err);
    if (status == HD_OK)
        *out = dataset;
    else
        hd_dataset_release(dataset);
    return status;
}

hd_status hd_detector_cut_chips(const hd_detector *detector, const hd_scenes *scenes, size_t index,
                                const hd_bundle *proposals, uint64_t seed, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(detector, err);
    HD_TRY(hd_check_scene_index(scenes, index, err));
    hd_tensor *rows;
    HD_TRY(read_proposals(proposals, &scenes->items[index], &rows, err));
    cutting c;
    hd_status status = cut_scene(&c, &detector->settings, &scenes->items[index], rows, seed, err);
    if (status == HD_OK)
        status = hd_tensor_empty(&HD_TYPE(HD_FLOAT32, (int64_t)c.count, 6), out, err);
    for (size_t i = 0; status == HD_OK && i < c.count; i++) {
        const hd_chip *chip = &c.chips.items[c.chosen[i]];
        hd_put_row(*out, (int64_t)i, hd_rect_divide(chip->box, chip->zoom.scale), (double)chip->level,
                   chip->is_negative);
    }
    free_cutting(&c);
    hd_tensor_release(rows);
    return status;
}
