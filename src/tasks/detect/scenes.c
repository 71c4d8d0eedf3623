#include "tasks/detect/scenes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "base/paths.h"
#include "base/random.h"
#include "data/dataset.h"
#include "formats/image/image.h"
#include "tensor/tensor.h"

enum { MOST_WARNINGS = 100 };

const char *hd_scenes_text(hd_scenes *scenes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *kept = hd_arena_vprintf(&scenes->arena, format, arguments);
    va_end(arguments);
    scenes->lacks_memory |= !kept;
    return kept ? kept : "";
}

size_t hd_count_files(hd_scenes *scenes, const char *folder, const char *ending, const char **last) {
    hd_listing listing;
    hd_status status = hd_list_folder(folder, &scenes->arena, &listing, NULL);
    scenes->lacks_memory |= status == HD_E_MEMORY;
    size_t count = 0;
    for (size_t i = 0; status == HD_OK && i < listing.count; i++)
        if (hd_ends_with(listing.names[i], ending) && ++count && last)
            *last = listing.names[i];
    return count;
}

void hd_skip_annotation(hd_scenes *scenes, const char *format, ...) {
    if (++scenes->skipped > MOST_WARNINGS)
        return;
    hd_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    hd_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    hd_warn(scenes->context, "%s; it is skipped", hd_buffer_text(&text));
    hd_buffer_free(&text);
}

size_t hd_find_class(const char *const names[], size_t count, const char *name) {
    for (size_t k = 1; k < count; k++)
        if (strcasecmp(names[k], name) == 0)
            return k;
    return 0;
}

hd_status hd_add_class(hd_scenes *scenes, const char *name, int64_t id, hd_error **err) {
    size_t count = scenes->class_count + 1;
    if (!HD_RESERVE(scenes->class_names, scenes->name_capacity, count) ||
        !HD_RESERVE(scenes->class_ids, scenes->id_capacity, count))
        return hd_fail_memory(err);
    scenes->class_names[scenes->class_count] = hd_scenes_text(scenes, "%s", name);
    scenes->class_ids[scenes->class_count++] = id;
    return HD_OK;
}

/* Boxes lie elsewhere on an image that was resized, or that its EXIF turns where the annotator did not. */
static void check_size(hd_scenes *scenes, const hd_scene *scene, const char *source) {
    int64_t height, width;
    if (hd_picture_measure(scene->path, &height, &width) &&
        (width != scene->width || height != scene->height) && ++scenes->misfits == 1)
        hd_warn(scenes->context,
                "%s: it is about an image of %" PRId64 "x%" PRId64 ", but %s is %" PRId64 "x%" PRId64
                "; if that was resized or turned, do the same to its boxes",
                source, scene->width, scene->height, scene->path, width, height);
}

hd_status hd_add_scene(hd_scenes *scenes, hd_scene scene, const char *source, hd_error **err) {
    enum { LONGEST_SIDE = 1 << 20 };
    const char *fault = !hd_is_file(scene.path)                          ? "is missing"
                        : !hd_is_image_file(scene.path)                  ? "is no PNG or JPEG"
                        : hd_names_find(&scenes->names, scene.name) >= 0 ? "is listed twice"
                                                                         : NULL;
    if (fault) {
        hd_skip_annotation(scenes, "%s: its image %s %s", source, scene.path, fault);
        return HD_OK;
    }
    if (hd_min(scene.width, scene.height) < 1 || hd_max(scene.width, scene.height) > LONGEST_SIDE) {
        hd_picture picture;
        HD_TRY(hd_picture_load(scene.path, &picture, err));
        scene.width = picture.width, scene.height = picture.height;
        hd_free(picture.memory);
    } else {
        check_size(scenes, &scene, source);
    }
    if (!HD_RESERVE(scenes->items, scenes->capacity, scenes->count + 1) ||
        !hd_names_set(&scenes->names, scene.name, (int64_t)scenes->count))
        return hd_fail_memory(err);
    scenes->items[scenes->count++] = scene;
    return HD_OK;
}

bool hd_extent_fits(hd_extent e, const hd_scene *scene) {
    return isfinite(e.width * e.height) && e.width > 0 && e.height > 0 && e.x + e.width > 0 &&
           e.y + e.height > 0 && e.x < (double)scene->width && e.y < (double)scene->height;
}

hd_status hd_add_object(hd_scenes *scenes, hd_object object, hd_error **err) {
    if (!HD_RESERVE(scenes->objects, scenes->object_capacity, scenes->object_count + 1))
        return hd_fail_memory(err);
    scenes->objects[scenes->object_count++] = object;
    scenes->items[object.scene].object_count++;
    return HD_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

static hd_status sort_classes(hd_scenes *scenes, hd_error **err) {
    const char **found = hd_arena_copy(&scenes->arena, scenes->class_names, scenes->class_count, sizeof *found);
    if (!found)
        return hd_fail_memory(err);
    qsort(scenes->class_names + 1, scenes->class_count - 1, sizeof *found, compare_names);
    for (size_t i = 0; i < scenes->object_count; i++)
        scenes->objects[i].label =
            hd_find_class(scenes->class_names, scenes->class_count, found[scenes->objects[i].label]);
    for (size_t k = 0; k < scenes->class_count; k++)
        scenes->class_ids[k] = (int64_t)k;
    return HD_OK;
}

/* Puts each scene's objects together, in the order in which they came. */
static hd_status group_objects(hd_scenes *scenes, hd_error **err) {
    hd_object *grouped = hd_alloc_array(scenes->object_count, sizeof *grouped), *next = grouped;
    if (!grouped)
        return hd_fail_memory(err);
    for (size_t i = 0; i < scenes->count; i++) {
        scenes->items[i].objects = next;
        next += scenes->items[i].object_count;
        scenes->items[i].object_count = 0;
    }
    for (size_t i = 0; i < scenes->object_count; i++) {
        hd_scene *scene = &scenes->items[scenes->objects[i].scene];
        grouped[scene->objects - grouped + (ptrdiff_t)scene->object_count++] = scenes->objects[i];
    }
    hd_free(scenes->objects);
    scenes->objects = grouped;
    return HD_OK;
}

static hd_status find_layout(hd_scenes *scenes, const hd_layout **out, hd_error **err) {
    if (!hd_is_folder(scenes->path) && !hd_is_file(scenes->path))
        return hd_fail(err, HD_E_IO, "%s: there is no such folder or file; check the path", scenes->path);
    *out = hd_voc_layout.recognise(scenes) ? &hd_voc_layout : &hd_coco_layout;
    if (*out == &hd_coco_layout && !hd_coco_layout.recognise(scenes))
        return hd_fail(err, HD_E_FORMAT,
                       "%s: it has neither COCO's annotations/instances_SET.json nor Pascal VOC's XML files in "
                       "Annotations; name the folder that has them",
                       scenes->path);
    return HD_OK;
}

static hd_status fill(hd_scenes *scenes, const hd_scenes_options *options, hd_error **err) {
    const hd_layout *layout;
    HD_TRY(find_layout(scenes, &layout, err));
    scenes->kind = layout->kind;
    if (options->image_set && *options->image_set)
        scenes->sets = hd_scenes_text(scenes, "%s", options->image_set);
    else
        HD_TRY(layout->usual_sets(scenes, options->part, &scenes->sets, err));
    if (!scenes->sets)
        return hd_fail(err, HD_E_ARGUMENT, "%s: it has no set that is named for %s; name one (--image-set)",
                       scenes->path, options->part == HD_PART_TRAINING ? "training" : "testing");
    HD_TRY(hd_add_class(scenes, "background", -1, err));
    for (const char *set = scenes->sets;; set++) {
        int length = (int)strcspn(set, "+");
        HD_TRY(layout->read(scenes, hd_scenes_text(scenes, "%.*s", length, set), err));
        if (!*(set += length))
            break;
    }
    if (scenes->skipped > MOST_WARNINGS)
        hd_warn(scenes->context, "%s: %zu more annotations are skipped", scenes->path,
                scenes->skipped - MOST_WARNINGS);
    if (scenes->misfits > 1)
        hd_warn(scenes->context, "%s: %zu of its images lack the size that their annotations give",
                scenes->path, scenes->misfits);
    if (scenes->count == 0)
        return hd_fail(err, HD_E_FORMAT, "%s: no annotated image is left to use", scenes->path);
    for (size_t i = 0; i < scenes->count; i++)
        scenes->items[i].part = options->part;
    HD_TRY(layout->sorts_classes ? sort_classes(scenes, err) : HD_OK);
    return group_objects(scenes, err);
}

hd_status hd_scenes_open(hd_context *context, const char *path, const hd_scenes_options *options,
                         hd_scenes **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    HD_REQUIRE(path, err);
    hd_scenes_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_scenes *scenes = hd_alloc(sizeof *scenes);
    if (!scenes)
        return hd_fail_memory(err);
    scenes->references = 1;
    scenes->context = hd_context_retain(context);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    scenes->path = hd_scenes_text(scenes, "%.*s", (int)length, path);
    hd_status status = fill(scenes, &given, err);
    if (scenes->lacks_memory && status != HD_OK) /* that is only what came of it */
        hd_error_clear(err);
    if (scenes->lacks_memory)
        status = hd_fail_memory(err);
    if (status == HD_OK)
        *out = scenes;
    else
        hd_scenes_release(scenes);
    return status;
}

hd_scenes *hd_scenes_retain(hd_scenes *scenes) {
    scenes->references++;
    return scenes;
}

void hd_scenes_release(hd_scenes *scenes) {
    if (!scenes || --scenes->references > 0)
        return;
    hd_names_free(&scenes->names);
    hd_arena_free(&scenes->arena);
    hd_context_release(scenes->context);
    hd_free(scenes->items);
    hd_free(scenes->objects);
    hd_free(scenes->class_names);
    hd_free(scenes->class_ids);
    hd_free(scenes);
}

hd_status hd_scenes_describe(const hd_scenes *scenes, hd_scenes_info *info, hd_error **err) {
    HD_REQUIRE(scenes, err);
    hd_scenes_info ours = {.year = scenes->year,
                           .kind = scenes->kind,
                           .image_set = scenes->sets,
                           .count = scenes->count,
                           .object_count = scenes->object_count,
                           .class_count = scenes->class_count,
                           .class_names = scenes->class_names};
    return hd_options_write(info, &ours, sizeof ours, err);
}

hd_status hd_check_scene_index(const hd_scenes *scenes, size_t index, hd_error **err) {
    HD_REQUIRE(scenes, err);
    if (index >= scenes->count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no scene %zu; there are %zu", index, scenes->count);
    return HD_OK;
}

hd_status hd_scenes_get(const hd_scenes *scenes, size_t index, hd_scene_info *info, hd_error **err) {
    HD_TRY(hd_check_scene_index(scenes, index, err));
    const hd_scene *scene = &scenes->items[index];
    hd_scene_info ours = {0, scene->part, scene->name, scene->path, scene->id, scene->width, scene->height};
    return hd_options_write(info, &ours, sizeof ours, err);
}

size_t hd_scene_boxes(const hd_scene *scene, int64_t width, int64_t height, hd_rect boxes[], size_t labels[]) {
    size_t count = 0;
    for (size_t i = 0; i < scene->object_count; i++) {
        const hd_object *object = &scene->objects[i];
        if (object->is_crowd || object->is_difficult)
            continue;
        hd_extent e = object->extent;
        hd_rect box = {trunc(e.x), trunc(e.y), trunc(e.x + hd_higher(e.width - 1, 0)),
                       trunc(e.y + hd_higher(e.height - 1, 0))};
        if (labels)
            labels[count] = object->label;
        boxes[count++] = hd_rect_clip(box, (double)width - 1, (double)height - 1);
    }
    return count;
}

hd_status hd_scenes_objects(const hd_scenes *scenes, size_t index, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_TRY(hd_check_scene_index(scenes, index, err));
    const hd_scene *scene = &scenes->items[index];
    hd_rect *boxes = hd_alloc_array(scene->object_count, sizeof *boxes);
    size_t *labels = hd_alloc_array(scene->object_count, sizeof *labels);
    int64_t count =
        boxes && labels ? (int64_t)hd_scene_boxes(scene, scene->width, scene->height, boxes, labels) : 0;
    hd_status status =
        boxes && labels ? hd_tensor_empty(&HD_TYPE(HD_FLOAT32, count, 5), out, err) : hd_fail_memory(err);
    for (int64_t i = 0; status == HD_OK && i < count; i++)
        hd_put_row(*out, i, boxes[i], (double)labels[i], 0);
    hd_free(boxes);
    hd_free(labels);
    return status;
}

hd_status hd_scenes_hold_out(hd_scenes *scenes, double fraction, uint64_t seed, hd_error **err) {
    HD_REQUIRE(scenes, err);
    if (!(fraction >= 0 && fraction < 1) || (fraction > 0 && scenes->count < 2))
        return hd_fail(err, HD_E_ARGUMENT, "%s: holding out %g of its %zu images leaves none to train on",
                       scenes->path, fraction, scenes->count);
    double left = (double)scenes->count;
    double wanted = (double)hd_held_out_count(fraction, (int64_t)scenes->count);
    for (size_t i = 0; i < scenes->count; i++) {
        bool is_held = hd_random_uniform(seed, i) * left-- < wanted;
        scenes->items[i].part = is_held ? HD_PART_VALIDATION : HD_PART_TRAINING;
        wanted -= is_held;
    }
    return HD_OK;
}
