/* A folder for each class, perhaps under a folder for each part. Pictures are decoded as they are fetched. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "data/dataset.h"

enum { DEEPEST = 4 }; /* folders inside a class; it also ends a loop of links */

typedef struct folder_source {
    hd_source base;
    struct item {
        const char *path, *class_name;
        int64_t class_index;
    } * items;
    size_t capacity;
} folder_source;

typedef struct walk {
    hd_arena *arena;
    const char **classes; /* of all parts, with repeats */
    size_t class_count, class_capacity;
    size_t unreadable;
    const char *first_unreadable;
} walk;

static hd_status fetch(const hd_source *base, const hd_dataset *dataset, int64_t index, hd_variation variation,
                       void *sample, void *target, hd_error **err) {
    const struct item *item = &((const folder_source *)base)->items[index];
    if (target)
        *(int64_t *)target = item->class_index;
    hd_picture picture;
    HD_TRY(hd_picture_load(item->path, &picture, err));
    hd_status status = hd_picture_to_sample(dataset, &picture, variation, sample, err);
    hd_free(picture.memory);
    return hd_error_within(err, status, "%s", item->path);
}

static void close_source(hd_source *base) {
    hd_free(((folder_source *)base)->items);
}

static bool has_extension(const char *name, const char *const *extensions) {
    while (*extensions && !hd_ends_with(name, *extensions))
        extensions++;
    return *extensions != NULL;
}

static bool is_picture(const char *name) {
    return has_extension(name, (const char *const[]){".png", ".jpg", ".jpeg", ".jpe", ".jfif", NULL});
}

static bool is_other_picture(const char *name) {
    return has_extension(name, (const char *const[]){".bmp", ".gif", ".webp", ".tif", ".tiff", ".heic", ".avif",
                                                     ".ppm", ".pgm", NULL});
}

static hd_status add_pictures(walk *state, folder_source *source, const char *folder, const char *class_name,
                              int depth, hd_error **err) {
    hd_listing listing;
    HD_TRY(hd_list_folder(folder, state->arena, &listing, err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = hd_join_path(state->arena, folder, listing.names[i]);
        if (!path || !HD_RESERVE(source->items, source->capacity, (size_t)source->base.count + 1))
            return hd_fail_memory(err);
        if (is_picture(path))
            source->items[source->base.count++] = (struct item){.path = path, .class_name = class_name};
        else if (is_other_picture(path) && state->unreadable++ == 0)
            state->first_unreadable = path;
        else if (depth < DEEPEST && hd_is_folder(path))
            HD_TRY(add_pictures(state, source, path, class_name, depth + 1, err));
    }
    return HD_OK;
}

static hd_status add_part(hd_dataset *dataset, const hd_data_request *request, walk *state, hd_part part,
                          const char *folder, hd_error **err) {
    if (dataset->sources[part])
        return hd_fail(err, HD_E_FORMAT, "%s: this is a second %s folder; keep one", folder,
                       hd_part_name(part));
    folder_source *source = hd_arena_alloc(state->arena, 1, sizeof *source);
    if (!source)
        return hd_fail_memory(err);
    source->base = (hd_source){.fetch = fetch, .close = close_source};
    dataset->sources[part] = &source->base;
    if (dataset->samples_are_targets)
        return add_pictures(state, source, folder, NULL, 0, err);
    hd_listing listing;
    HD_TRY(hd_list_folder(folder, state->arena, &listing, err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = hd_join_path(state->arena, folder, listing.names[i]);
        if (!path || !HD_RESERVE(state->classes, state->class_capacity, state->class_count + 1))
            return hd_fail_memory(err);
        if (!hd_is_folder(path))
            continue;
        int64_t before = source->base.count;
        HD_TRY(add_pictures(state, source, path, listing.names[i], 0, err));
        if (source->base.count > before)
            state->classes[state->class_count++] = listing.names[i];
        else
            hd_warn(request->context, "%s holds no PNG or JPEG picture, so it is left out", path);
    }
    if (source->base.count == 0 && folder != request->path)
        hd_warn(request->context, "%s holds no class folder with pictures, so it is left out", folder);
    return HD_OK;
}

static hd_status holds_folders(hd_arena *arena, const char *folder, bool *found, hd_error **err) {
    hd_listing listing;
    HD_TRY(hd_list_folder(folder, arena, &listing, err));
    for (size_t i = 0; i < listing.count && !*found; i++) {
        const char *path = hd_join_path(arena, folder, listing.names[i]);
        if (!path)
            return hd_fail_memory(err);
        *found = hd_is_folder(path);
    }
    return HD_OK;
}

/* A folder named "train" that holds only pictures is a class beside "bus", but not beside "test" alone. */
static hd_status find_split(hd_arena *arena, const char *folder, const hd_listing *listing, bool *is_split,
                            hd_error **err) {
    size_t folders = 0, parts = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const char *path = hd_join_path(arena, folder, listing->names[i]);
        if (!path)
            return hd_fail_memory(err);
        if (!hd_is_folder(path))
            continue;
        folders++;
        if (hd_part_named(listing->names[i], strlen(listing->names[i])) >= 0) {
            parts++;
            HD_TRY(holds_folders(arena, path, is_split, err));
        }
    }
    *is_split |= parts > 1 && parts == folders;
    return HD_OK;
}

static hd_status add_parts(hd_dataset *dataset, const hd_data_request *request, walk *state,
                           const hd_listing *listing, hd_error **err) {
    bool is_split = false;
    HD_TRY(find_split(state->arena, request->path, listing, &is_split, err));
    if (!is_split)
        return add_part(dataset, request, state, HD_PART_TRAINING, request->path, err);
    for (size_t i = 0; i < listing->count; i++) {
        hd_part part = hd_part_named(listing->names[i], strlen(listing->names[i]));
        const char *path = part < 0 ? "" : hd_join_path(state->arena, request->path, listing->names[i]);
        if (!path)
            return hd_fail_memory(err);
        if (hd_is_folder(path))
            HD_TRY(add_part(dataset, request, state, part, path, err));
    }
    return HD_OK;
}

static hd_status number_classes(hd_dataset *dataset, const hd_data_request *request, const walk *state,
                                hd_error **err) {
    hd_names index = {0};
    hd_status status = hd_settle_classes(dataset, request, state->classes, state->class_count, &index, err);
    for (hd_part part = 0; status == HD_OK && part < HD_PART_COUNT; part++) {
        folder_source *source = (folder_source *)dataset->sources[part];
        for (int64_t i = 0; source && i < source->base.count; i++)
            source->items[i].class_index = hd_names_find(&index, source->items[i].class_name);
    }
    hd_names_free(&index);
    return hd_error_within(err, status, "%s", request->path);
}

static hd_status open_classes(hd_dataset *dataset, const hd_data_request *request, walk *state,
                              const hd_listing *listing, hd_error **err) {
    HD_TRY(add_parts(dataset, request, state, listing, err));
    if (state->unreadable > 0)
        hd_warn(request->context, "%zu pictures, such as %s, are left out; convert them to PNG or JPEG",
                state->unreadable, state->first_unreadable);
    const char *path = NULL;
    for (hd_part part = 0; !path && part < HD_PART_COUNT; part++)
        if (dataset->sources[part] && dataset->sources[part]->count > 0)
            path = ((folder_source *)dataset->sources[part])->items[0].path;
    if (!path)
        return hd_fail(
            err, HD_E_FORMAT,
            "%s: there is no data here; a folder needs IDX files, or a folder of PNG or JPEG pictures "
            "for each class",
            request->path);
    if (!dataset->samples_are_targets)
        HD_TRY(number_classes(dataset, request, state, err));
    hd_picture first;
    HD_TRY(hd_picture_load(path, &first, err));
    hd_status status = hd_settle_pictures(dataset, request, &first, err);
    hd_free(first.memory);
    return hd_error_within(err, status, "%s", path);
}

hd_status hd_open_image_folder(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                               hd_error **err) {
    dataset->kind = "images";
    walk state = {.arena = &dataset->arena};
    hd_status status = open_classes(dataset, request, &state, listing, err);
    hd_free(state.classes);
    return status;
}
