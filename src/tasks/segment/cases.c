/* Pairs scans with masks, in the Decathlon's naming or V-Net's. */
#include "tasks/segment/cases.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/options.h"
#include "base/paths.h"
#include "base/random.h"
#include "data/dataset.h"
#include "formats/text/text.h"

#define MASK_SUFFIX "_segmentation"

/* The volumes of a folder. */
typedef struct volumes {
    const char *folder;
    const char **files, **stems;
    size_t count;
} volumes;

static hd_status list_volumes(hd_arena *arena, const char *folder, volumes *out, hd_error **err) {
    hd_listing listing;
    HD_TRY(hd_list_folder(folder, arena, &listing, err));
    *out = (volumes){folder, listing.names, .stems = hd_arena_alloc(arena, listing.count, sizeof *out->stems)};
    for (size_t i = 0; out->stems && i < listing.count; i++) {
        const char *file = listing.names[i], *extension = hd_volume_extension(file);
        if (!extension)
            continue;
        out->files[out->count] = file;
        if (!(out->stems[out->count++] = hd_arena_strndup(arena, file, (size_t)(extension - file))))
            return hd_fail_memory(err);
    }
    return out->stems ? HD_OK : hd_fail_memory(err);
}

/* The file whose stem is the first `length` letters of the name and then the suffix, or NULL. */
static const char *find_file(const volumes *among, const char *name, size_t length, const char *suffix) {
    for (size_t i = 0; i < among->count; i++)
        if (strncmp(among->stems[i], name, length) == 0 && strcasecmp(among->stems[i] + length, suffix) == 0)
            return among->files[i];
    return NULL;
}

/* nnU-Net ends a scan's name with the number of its channel. */
static const char *mask_in_folder(const volumes *masks, const char *stem) {
    const char *file = find_file(masks, stem, strlen(stem), "");
    return file || !hd_ends_with(stem, "_0000") ? file
                                                : find_file(masks, stem, strlen(stem) - strlen("_0000"), "");
}

static bool is_second_channel(const volumes *scans, const volumes *masks, const char *stem) {
    if (!hd_ends_with(stem, "_0001"))
        return false;
    size_t length = strlen(stem) - strlen("_0001");
    return find_file(scans, stem, length, "_0000") && find_file(masks, stem, length, "");
}

/* A mask, by V-Net's own rule, or a result. */
static bool is_no_scan(const char *stem) {
    return strcasestr(stem, "segmentation") || hd_ends_with(stem, "_result");
}

/* masks is NULL in V-Net's naming. */
static hd_status pair(hd_cases *cases, const volumes *scans, const volumes *masks, hd_error **err) {
    if (!(cases->items = hd_arena_alloc(&cases->arena, scans->count, sizeof *cases->items)))
        return hd_fail_memory(err);
    for (size_t i = 0; i < scans->count; i++) {
        const char *stem = scans->stems[i];
        const char *mask =
            masks ? mask_in_folder(masks, stem) : find_file(scans, stem, strlen(stem), MASK_SUFFIX);
        if (!masks && !mask && is_no_scan(stem))
            continue;
        const char *first = find_file(scans, stem, strlen(stem), "");
        if (first != scans->files[i])
            return hd_fail(err, HD_E_FORMAT, "%s: %s and %s are two scans of one name; move one away",
                           scans->folder, first, scans->files[i]);
        if (masks && !mask && is_second_channel(scans, masks, stem))
            return hd_fail(err, HD_E_UNSUPPORTED,
                           "%s: each channel of a scan is a file, as %s is; join them into 4-D volumes",
                           scans->folder, scans->files[i]);
        hd_case_info *item = &cases->items[cases->count++];
        item->name = stem;
        item->scan_path = hd_join_path(&cases->arena, scans->folder, scans->files[i]);
        item->mask_path = mask ? hd_join_path(&cases->arena, (masks ? masks : scans)->folder, mask) : NULL;
        if (!item->scan_path || (mask && !item->mask_path))
            return hd_fail_memory(err);
    }
    if (cases->count == 0)
        return hd_fail(
            err, HD_E_FORMAT,
            "%s: there are no scans here; give a folder that holds imagesTr and labelsTr, or files such "
            "as NAME.mhd and NAME" MASK_SUFFIX ".mhd",
            scans->folder);
    return HD_OK;
}

/* The Decathlon maps numbers to names, and nnU-Net names to numbers. Anything else leaves the classes unnamed.
 */
static hd_status name_classes(hd_cases *cases, json_t *labels, hd_error **err) {
    size_t count = json_object_size(labels);
    const char **names = hd_arena_alloc(&cases->arena, count, sizeof *names), *key;
    if (!names)
        return hd_fail_memory(err);
    json_t *value;
    json_object_foreach(labels, key, value) {
        char *end = NULL;
        long long number = json_is_integer(value) ? json_integer_value(value) : strtoll(key, &end, 10);
        const char *name = json_is_integer(value) ? key : json_string_value(value);
        if (!name || (end && *end) || number < 0 || (size_t)number >= count || names[number])
            return HD_OK;
        if (!(names[number] = hd_arena_strdup(&cases->arena, name)))
            return hd_fail_memory(err);
    }
    cases->class_names = names;
    cases->class_count = count;
    return HD_OK;
}

static hd_status read_description(hd_cases *cases, const char *path, hd_error **err) {
    hd_buffer text = {0};
    HD_TRY(hd_read_text(path, &text, err));
    json_t *root = json_loads(hd_buffer_text(&text), 0, NULL);
    hd_status status = name_classes(cases, json_object_get(root, "labels"), err);
    json_decref(root);
    hd_buffer_free(&text);
    return status;
}

/* Gives NULL if the folder has no entry of this name, in any letter case. */
static hd_status find_entry(hd_arena *arena, const char *folder, const hd_listing *listing, const char *name,
                            const char **path, hd_error **err) {
    *path = NULL;
    for (size_t i = 0; i < listing->count && !*path; i++)
        if (strcasecmp(listing->names[i], name) == 0 &&
            !(*path = hd_join_path(arena, folder, listing->names[i])))
            return hd_fail_memory(err);
    return HD_OK;
}

static hd_status gather(hd_cases *cases, const char *folder, hd_error **err) {
    static const char *const layouts[][2] = {
        {"imagesTr", "labelsTr"}, {"imagesTs", "labelsTs"}, {"images", "labels"}};
    hd_arena *arena = &cases->arena;
    hd_listing listing;
    HD_TRY(hd_list_folder(folder, arena, &listing, err));
    const char *scan_folder = NULL, *description;
    HD_TRY(find_entry(arena, folder, &listing, "dataset.json", &description, err));
    if (description)
        HD_TRY(read_description(cases, description, err));
    volumes scans, masks = {0};
    for (size_t i = 0; i < HD_COUNT(layouts) && !scan_folder; i++) {
        HD_TRY(find_entry(arena, folder, &listing, layouts[i][0], &scan_folder, err));
        if (!scan_folder)
            continue;
        HD_TRY(find_entry(arena, folder, &listing, layouts[i][1], &cases->mask_folder, err));
        if (cases->mask_folder)
            HD_TRY(list_volumes(arena, cases->mask_folder, &masks, err));
        else if (!(cases->mask_folder = hd_join_path(arena, folder, layouts[i][1])))
            return hd_fail_memory(err);
    }
    HD_TRY(list_volumes(arena, scan_folder ? scan_folder : folder, &scans, err));
    return pair(cases, &scans, scan_folder ? &masks : NULL, err);
}

hd_status hd_cases_open(const char *folder, hd_cases **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(folder, err);
    hd_cases *cases = hd_alloc(sizeof *cases);
    hd_status status = cases ? gather(cases, folder, err) : hd_fail_memory(err);
    if (status == HD_OK)
        *out = cases;
    else
        hd_cases_release(cases);
    return status;
}

void hd_cases_release(hd_cases *cases) {
    if (cases)
        hd_arena_free(&cases->arena);
    hd_free(cases);
}

size_t hd_cases_count(const hd_cases *cases) {
    return cases->count;
}

hd_status hd_cases_get(const hd_cases *cases, size_t index, hd_case_info *info, hd_error **err) {
    HD_REQUIRE(cases, err);
    if (index >= cases->count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no case %zu; there are %zu", index, cases->count);
    return hd_options_write(info, &cases->items[index], sizeof *cases->items, err);
}

hd_status hd_cases_require_masks(const hd_cases *cases, hd_error **err) {
    HD_REQUIRE(cases, err);
    for (const hd_case_info *item = cases->items; item < cases->items + cases->count; item++) {
        if (!item->mask_path && cases->mask_folder)
            return hd_fail(err, HD_E_FORMAT, "%s: it has no mask; put one of the same name in %s",
                           item->scan_path, cases->mask_folder);
        if (!item->mask_path)
            return hd_fail(err, HD_E_FORMAT,
                           "%s: it has no mask; put %s" MASK_SUFFIX
                           "%s beside it, or give the folder that holds "
                           "imagesTr and labelsTr",
                           item->scan_path, item->name, hd_volume_extension(item->scan_path));
    }
    return HD_OK;
}

hd_status hd_cases_hold_out(hd_cases *cases, double fraction, uint64_t seed, hd_error **err) {
    HD_REQUIRE(cases, err);
    int64_t count = (int64_t)cases->count;
    if (!(fraction >= 0 && fraction < 1) || (fraction > 0 && count < 2))
        return hd_fail(err, HD_E_ARGUMENT,
                       "a share of %g of %zu scans cannot be held out; leave one to train on", fraction,
                       cases->count);
    int64_t held = hd_held_out_count(fraction, count);
    int64_t *order = hd_alloc_array(cases->count, sizeof *order);
    if (!order)
        return hd_fail_memory(err);
    hd_random_permutation(seed, order, count);
    for (int64_t i = 0; i < count; i++)
        cases->items[order[i]].part = i < held ? HD_PART_VALIDATION : HD_PART_TRAINING;
    hd_free(order);
    return HD_OK;
}
