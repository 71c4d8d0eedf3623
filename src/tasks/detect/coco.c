/* COCO's layout: one JSON file for each set. */
#include "tasks/detect/coco.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/sorting.h"
#include "formats/text/json.h"

json_t *hd_coco_member(const json_t *item, const char *key) {
    json_t *exact = json_object_get(item, key), *object = (json_t *)item;
    for (void *at = exact ? NULL : json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (strcasecmp(json_object_iter_key(at), key) == 0)
            return json_object_iter_value(at);
    return exact;
}

/* A whole number under this key. */
static bool read_id(const json_t *item, const char *key, int64_t *id) {
    const json_t *json = hd_coco_member(item, key);
    double number = json_number_value(json);
    bool is_whole = json_is_real(json) && number == floor(number) && fabs(number) < 0x1p53;
    *id = is_whole ? (int64_t)number : json_integer_value(json);
    return is_whole || json_is_integer(json);
}

bool hd_coco_extent(const json_t *item, hd_extent *e) {
    return json_unpack(hd_coco_member(item, "bbox"), "[FFFF!]", &e->x, &e->y, &e->width, &e->height) == 0;
}

static size_t class_with_id(const hd_scenes *scenes, int64_t id) {
    for (size_t k = 1; k < scenes->class_count; k++)
        if (scenes->class_ids[k] == id)
            return k;
    return 0;
}

size_t hd_coco_label(const hd_scenes *scenes, const json_t *item) {
    int64_t id;
    return read_id(item, "category_id", &id) ? class_with_id(scenes, id) : 0;
}

struct hd_id_entry {
    int64_t id;
    size_t scene;
};

hd_status hd_index_ids(const hd_scenes *scenes, size_t first, hd_id_index *index, hd_error **err) {
    index->count = scenes->count - first;
    if (!(index->entries = hd_alloc_array(index->count, sizeof *index->entries)))
        return hd_fail_memory(err);
    for (size_t i = 0; i < index->count; i++)
        index->entries[i] = (struct hd_id_entry){scenes->items[first + i].id, first + i};
    qsort(index->entries, index->count, sizeof *index->entries, hd_compare_int64s);
    for (size_t i = 1; i < index->count; i++)
        if (index->entries[i].id == index->entries[i - 1].id)
            return hd_fail(err, HD_E_FORMAT, "two images have the id %" PRId64 "; give each its own",
                           index->entries[i].id);
    return HD_OK;
}

ptrdiff_t hd_coco_scene(const hd_id_index *index, const json_t *item) {
    struct hd_id_entry key = {0}, *found = NULL;
    if (read_id(item, "image_id", &key.id))
        found = bsearch(&key, index->entries, index->count, sizeof key, hd_compare_int64s);
    return found ? (ptrdiff_t)found->scene : -1;
}

typedef struct coco_set {
    hd_scenes *scenes;
    const char *name, *file;
    const char *image_set;  /* whose images it uses */
    const char *folders[8]; /* where they may be, up to a NULL */
    json_t *root;
    json_t *listed; /* the ids of its images, skipped ones too, as keys */
} coco_set;

static const char *folder_of(hd_scenes *scenes, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? hd_scenes_text(scenes, "%.*s", (int)(slash - path), path) : ".";
}

static const char *images_of(const char *set) {
    static const char *const borrowers[][2] = {{"minival2014", "val2014"},
                                               {"valminusminival2014", "val2014"},
                                               {"test-dev2015", "test2015"},
                                               {"test-dev2017", "test2017"}};
    for (size_t i = 0; i < HD_COUNT(borrowers); i++)
        if (strcmp(set, borrowers[i][0]) == 0)
            return borrowers[i][1];
    return set;
}

static void find_folders(coco_set *set) {
    hd_scenes *scenes = set->scenes;
    const char *own = folder_of(scenes, set->file), *root = scenes->path;
    if (hd_is_file(root))
        root = hd_ends_with(own, "annotations") ? hd_scenes_text(scenes, "%s/..", own) : own;
    const char *const all[] = {hd_scenes_text(scenes, "%s/images/%s", root, set->image_set),
                               hd_scenes_text(scenes, "%s/%s", root, set->image_set),
                               hd_scenes_text(scenes, "%s/images", root), own, root};
    for (size_t i = 0, count = 0; i < HD_COUNT(all); i++)
        if (hd_is_folder(all[i]))
            set->folders[count++] = all[i];
}

static const char *find_image(const coco_set *set, const char *file, int64_t id) {
    const char *by_id = hd_scenes_text(set->scenes, "COCO_%s_%012" PRId64 ".jpg", set->image_set, id);
    const char *const names[] = {file ? file : by_id, by_id};
    if (file && file[0] == '/' && hd_is_file(file))
        return hd_scenes_text(set->scenes, "%s", file);
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        for (const char *const *folder = set->folders; *folder; folder++) {
            char *path = (char *)hd_scenes_text(set->scenes, "%s/%s", *folder, names[i]);
            for (char *slash = path; !hd_is_file(path) && (slash = strchr(slash, '\\'));)
                *slash = '/';
            if (hd_is_file(path))
                return path;
        }
    }
    return hd_scenes_text(set->scenes, "%s/%s", set->folders[0] ? set->folders[0] : ".", names[0]);
}

static hd_status read_categories(const coco_set *set, hd_error **err) {
    size_t i;
    const json_t *item;
    const json_t *list = hd_coco_member(set->root, "categories");
    json_array_foreach(list, i, item) {
        const char *name = json_string_value(hd_coco_member(item, "name"));
        int64_t id;
        if (!name || !read_id(item, "id", &id))
            return hd_fail(err, HD_E_FORMAT, "category %zu needs a \"name\" and a whole number as \"id\"",
                           i + 1);
        size_t known = class_with_id(set->scenes, id);
        if (!known)
            HD_TRY(hd_add_class(set->scenes, name, id, err));
        else if (strcmp(set->scenes->class_names[known], name) != 0)
            return hd_fail(err, HD_E_FORMAT, "category %" PRId64 " is both '%s' and '%s'; give each its own id",
                           id, set->scenes->class_names[known], name);
    }
    return HD_OK;
}

static hd_status read_images(const coco_set *set, hd_error **err) {
    size_t i;
    const json_t *item;
    const json_t *list = hd_coco_member(set->root, "images");
    json_array_foreach(list, i, item) {
        hd_scene scene = {0};
        if (!read_id(item, "id", &scene.id))
            return hd_fail(err, HD_E_FORMAT, "image %zu needs a whole number as its \"id\"", i + 1);
        read_id(item, "width", &scene.width);
        read_id(item, "height", &scene.height);
        const char *file = json_string_value(hd_coco_member(item, "file_name"));
        const char *id = hd_scenes_text(set->scenes, "%" PRId64, scene.id);
        scene.path = find_image(set, file, scene.id);
        scene.name = hd_scenes_text(set->scenes, "%s%s%s", set->name, *set->name ? "/" : "", file ? file : id);
        if (json_object_set_new(set->listed, id, json_null()) != 0)
            return hd_fail_memory(err);
        HD_TRY(hd_add_scene(set->scenes, scene, set->file, err));
    }
    return HD_OK;
}

static hd_status read_object(const coco_set *set, const hd_id_index *index, const json_t *item, size_t number,
                             hd_error **err) {
    hd_scenes *scenes = set->scenes;
    ptrdiff_t scene = hd_coco_scene(index, item);
    if (scene < 0) {
        char key[24] = "";
        int64_t id;
        if (read_id(item, "image_id", &id))
            snprintf(key, sizeof key, "%" PRId64, id);
        if (!json_object_get(set->listed, key))
            hd_skip_annotation(scenes, "%s: annotation %zu is of an image that is missing", set->file, number);
        return HD_OK;
    }
    const json_t *area = hd_coco_member(item, "area"), *crowd = hd_coco_member(item, "iscrowd");
    hd_object object = {.scene = (size_t)scene,
                        .label = hd_coco_label(scenes, item),
                        .is_crowd = json_is_true(crowd) || json_number_value(crowd) != 0};
    bool has_box = hd_coco_extent(item, &object.extent) && hd_extent_fits(object.extent, &scenes->items[scene]);
    /* Tools that draw no masks often leave the area at 0. */
    object.area =
        json_number_value(area) > 0 ? json_number_value(area) : object.extent.width * object.extent.height;
    if (has_box && object.label)
        return hd_add_object(scenes, object, err);
    hd_skip_annotation(scenes, "%s: annotation %zu, of %s, has %s", set->file, number,
                       scenes->items[scene].path, has_box ? "an unknown category" : "a degenerate box");
    return HD_OK;
}

static hd_status read_lists(const coco_set *set, hd_error **err) {
    const json_t *annotations = hd_coco_member(set->root, "annotations");
    if (!json_is_array(hd_coco_member(set->root, "images")) ||
        !json_is_array(hd_coco_member(set->root, "categories")) || (annotations && !json_is_array(annotations)))
        return hd_fail(
            err, HD_E_FORMAT,
            "this is not COCO's JSON, which has lists of \"images\", \"categories\" and \"annotations\"");
    size_t first = set->scenes->count;
    HD_TRY(read_categories(set, err));
    HD_TRY(read_images(set, err));
    hd_id_index index;
    hd_status status = hd_index_ids(set->scenes, first, &index, err);
    for (size_t i = 0; i < json_array_size(annotations) && status == HD_OK; i++)
        status = read_object(set, &index, json_array_get(annotations, i), i + 1, err);
    hd_free(index.entries);
    return status;
}

/* What stands before and after a set's name in the path of its file. */
static const char *const file_forms[][2] = {{"annotations/instances_", ".json"},
                                            {"annotations/image_info_", ".json"},
                                            {"annotations/", ".json"},
                                            {"", "/_annotations.coco.json"},
                                            {"instances_", ".json"},
                                            {"", ".json"}};

static const char *file_of(hd_scenes *scenes, const char *set) {
    for (size_t i = 0; i < HD_COUNT(file_forms); i++) {
        const char *path =
            hd_scenes_text(scenes, "%s/%s%s%s", scenes->path, file_forms[i][0], set, file_forms[i][1]);
        if (hd_is_file(path))
            return path;
    }
    return NULL;
}

/* The set that a file such as instances_val2017.json is of. */
static const char *set_in_name(hd_scenes *scenes, const char *path) {
    const char *name = hd_base_name(path), *bar = strrchr(name, '_');
    name = bar ? bar + 1 : name;
    return hd_scenes_text(scenes, "%.*s", (int)strcspn(name, "."), name);
}

static hd_status read_set(hd_scenes *scenes, const char *name, hd_error **err) {
    bool is_one_file = hd_is_file(scenes->path);
    coco_set set = {scenes, name, is_one_file ? scenes->path : file_of(scenes, name),
                    .image_set = images_of(is_one_file ? set_in_name(scenes, scenes->path) : name)};

    if (!set.file || (is_one_file && *name))
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: it has no set '%s', which would be annotations/instances_%s.json", scenes->path,
                       name, name);
    find_folders(&set);
    HD_TRY(hd_load_json(set.file, &set.root, err));
    set.listed = json_object();
    hd_status status = read_lists(&set, err);
    json_decref(set.listed);
    json_decref(set.root);
    return hd_error_within(err, status, "%s", set.file);
}

/* Of the JSON files in `annotations`, or else beside the images. */
static size_t count_files(hd_scenes *scenes, const char **last) {
    size_t count =
        hd_count_files(scenes, hd_scenes_text(scenes, "%s/annotations", scenes->path), ".json", last);
    return count ? count : hd_count_files(scenes, scenes->path, ".json", last);
}

static const char *usual_set(hd_scenes *scenes, hd_part part) {
    static const char *const training[] = {"train2017", "train2014", "train", "trainval", NULL};
    static const char *const testing[] = {"val2017", "minival2014", "val2014", "test", "val", "valid", NULL};
    for (const char *const *set = part == HD_PART_TRAINING ? training : testing; *set; set++)
        if (file_of(scenes, *set))
            return *set;
    const char *name;
    if (count_files(scenes, &name) != 1)
        return hd_is_file(scenes->path) || file_of(scenes, "") ? "" : NULL;
    name = hd_without_prefix(name, "instances_");
    return hd_scenes_text(scenes, "%.*s", (int)(strlen(name) - strlen(".json")), name);
}

static hd_status usual_sets(hd_scenes *scenes, hd_part part, const char **sets, hd_error **err) {
    (void)err;
    *sets = usual_set(scenes, part);
    return HD_OK;
}

static bool recognise(hd_scenes *scenes) {
    return count_files(scenes, NULL) > 0 || usual_set(scenes, HD_PART_TRAINING) ||
           usual_set(scenes, HD_PART_TEST);
}

const hd_layout hd_coco_layout = {"coco", recognise, usual_sets, read_set, .sorts_classes = false};
