/* Pascal VOC's layout: an XML file for each image, and lists of the images in each set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/paths.h"
#include "data/dataset.h"
#include "formats/text/paths.h"
#include "formats/text/text.h"
#include "tasks/detect/scenes.h"

enum { XMIN, YMIN, XMAX, YMAX };

typedef struct voc_object {
    const char *name;
    double corners[4];
    bool is_difficult;
    size_t line;
} voc_object;

typedef struct voc_file {
    hd_arena arena;
    const char *image;
    double width, height;
    voc_object *objects;
    size_t count, capacity;
} voc_file;

#if HD_HAVE_EXPAT

#include <expat.h>

typedef struct reader {
    XML_Parser parser;
    voc_file *file;
    hd_buffer place, text; /* such as "/annotation/object/name", and what stands there */
    bool has_root, lacks_memory;
} reader;

static bool is_at(const reader *r, const char *place) {
    return strcasecmp(hd_buffer_text(&r->place), place) == 0;
}

static void on_start(void *user, const char *name, const char **attributes) {
    reader *r = user;
    voc_file *file = r->file;
    (void)attributes;
    hd_buffer_printf(&r->place, "/%s", name);
    r->text.size = 0;
    r->has_root |= is_at(r, "/annotation");
    if (!is_at(r, "/annotation/object"))
        return;
    if (HD_RESERVE(file->objects, file->capacity, file->count + 1))
        file->objects[file->count++] =
            (voc_object){"", {NAN, NAN, NAN, NAN}, .line = (size_t)XML_GetCurrentLineNumber(r->parser)};
    else
        r->lacks_memory = true;
}

static void on_text(void *user, const char *text, int length) {
    hd_buffer_append(&((reader *)user)->text, text, (size_t)length);
}

static const char *keep(reader *r, const char *text) {
    const char *kept = hd_arena_strdup(&r->file->arena, text);
    r->lacks_memory |= !kept;
    return kept ? kept : "";
}

static void on_end(void *user, const char *name) {
    static const char *const corners[] = {"/annotation/object/bndbox/xmin", "/annotation/object/bndbox/ymin",
                                          "/annotation/object/bndbox/xmax", "/annotation/object/bndbox/ymax"};
    reader *r = user;
    if ((r->lacks_memory |= r->place.failed || r->text.failed))
        return;
    const char *text = r->text.size ? hd_trim(r->text.data) : "";
    char *end;
    double number = hd_parse_either_mark(text, &end);
    number = *text && !*end ? number : NAN;
    voc_file *file = r->file;
    voc_object *object = file->count ? &file->objects[file->count - 1] : &(voc_object){0};
    if (is_at(r, "/annotation/filename"))
        file->image = keep(r, text);
    else if (is_at(r, "/annotation/size/width"))
        file->width = number;
    else if (is_at(r, "/annotation/size/height"))
        file->height = number;
    else if (is_at(r, "/annotation/object/name"))
        object->name = keep(r, text);
    else if (is_at(r, "/annotation/object/difficult"))
        object->is_difficult = number > 0 || strcasecmp(text, "true") == 0;
    for (size_t i = 0; i < HD_COUNT(corners); i++)
        if (is_at(r, corners[i]))
            object->corners[i] = trunc(number);
    r->place.data[r->place.size -= strlen(name) + 1] = '\0';
    r->text.size = 0;
}

static hd_status parse(const hd_buffer *text, voc_file *file, hd_error **err) {
    reader r = {XML_ParserCreate("UTF-8"), .file = file};
    if (!r.parser)
        return hd_fail_memory(err);
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    hd_status status = HD_OK;
    if (XML_Parse(r.parser, hd_buffer_text(text), (int)hd_min((int64_t)text->size, INT32_MAX), true) !=
        XML_STATUS_OK)
        status =
            hd_fail(err, HD_E_FORMAT, "line %zu: this is no XML, or it is damaged (%s); mend or remove it",
                    (size_t)XML_GetCurrentLineNumber(r.parser), XML_ErrorString(XML_GetErrorCode(r.parser)));
    else if (r.lacks_memory)
        status = hd_fail_memory(err);
    else if (!r.has_root)
        status = hd_fail(err, HD_E_FORMAT, "this is not Pascal VOC's XML, which begins with <annotation>");
    XML_ParserFree(r.parser);
    hd_buffer_free(&r.place);
    hd_buffer_free(&r.text);
    return status;
}

#else

static hd_status parse(const hd_buffer *text, voc_file *file, hd_error **err) {
    (void)text, (void)file;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "this build of Hardy cannot read XML; install libexpat1-dev and build again");
}

#endif

/* A folder such as VOC2007. */
typedef struct voc_root {
    const char *annotations, *images;
    const char *prefix; /* of its scenes' names */
} voc_root;

static const char *in_any_case(const char *path) {
    hd_respell_path((char *)path); /* the scenes' own text, or else empty */
    return path;
}

static const char *first_folder(hd_scenes *scenes, const char *root, const char *const names[]) {
    for (; *names; names++) {
        const char *path = in_any_case(hd_scenes_text(scenes, "%s/%s", root, *names));
        if (hd_is_folder(path))
            return path;
    }
    return root;
}

static voc_root open_root(hd_scenes *scenes, const char *path, const char *prefix) {
    return (voc_root){first_folder(scenes, path, (const char *[]){"Annotations", NULL}),
                      first_folder(scenes, path, (const char *[]){"JPEGImages", "images", NULL}), prefix};
}

/* The annotation's own name comes before the one that it holds, which goes stale when files are renamed. */
static const char *find_image(hd_scenes *scenes, const voc_root *root, const char *id, const char *named) {
    static const char *const extensions[] = {"jpg", "jpeg", "png", "JPG", "JPEG", "PNG"};
    for (size_t i = 0; i < HD_COUNT(extensions); i++) {
        const char *path = hd_scenes_text(scenes, "%s/%s.%s", root->images, id, extensions[i]);
        if (hd_is_file(path))
            return path;
    }
    const char *path = hd_scenes_text(scenes, "%s/%s", root->images, named ? named : id);
    return hd_is_file(path) ? path : hd_scenes_text(scenes, "%s/%s.jpg", root->images, id);
}

static hd_status add_objects(hd_scenes *scenes, const voc_file *file, const char *path, hd_error **err) {
    size_t scene = scenes->count - 1;
    for (size_t i = 0; i < file->count; i++) {
        const voc_object *object = &file->objects[i];
        const double *at = object->corners;
        hd_extent extent = {at[XMIN] - 1, at[YMIN] - 1, at[XMAX] - at[XMIN] + 1, at[YMAX] - at[YMIN] + 1};
        if (!*object->name) {
            hd_skip_annotation(scenes, "%s: line %zu: an object has no name", path, object->line);
        } else if (isnan(extent.width + extent.height)) {
            hd_skip_annotation(scenes,
                               "%s: line %zu: a corner of '%s' is missing, or is no number such as 12 or 12.5",
                               path, object->line, object->name);
        } else if (at[XMAX] == at[XMIN] || at[YMAX] == at[YMIN] ||
                   !hd_extent_fits(extent, &scenes->items[scene])) {
            hd_skip_annotation(scenes, "%s: line %zu: the box of '%s', (%g, %g) to (%g, %g), is degenerate",
                               path, object->line, object->name, at[XMIN], at[YMIN], at[XMAX], at[YMAX]);
        } else {
            size_t label = hd_find_class(scenes->class_names, scenes->class_count, object->name);
            if (label == 0) {
                label = scenes->class_count;
                HD_TRY(hd_add_class(scenes, object->name, 0, err));
            }
            hd_object kept = {extent, extent.width * extent.height, scene, label, false, object->is_difficult};
            HD_TRY(hd_add_object(scenes, kept, err));
        }
    }
    return HD_OK;
}

static int64_t side_from(double number) {
    return number >= 1 && number <= INT32_MAX ? (int64_t)number : 0;
}

static const char *annotation_of(hd_scenes *scenes, const voc_root *root, const char *id) {
    const char *path = hd_scenes_text(scenes, "%s/%s.XML", root->annotations, id);
    return hd_is_file(path) ? path : hd_scenes_text(scenes, "%s/%s.xml", root->annotations, id);
}

static hd_status read_annotation(hd_scenes *scenes, const voc_root *root, const char *id, hd_error **err) {
    const char *path = annotation_of(scenes, root, id);
    if (!hd_is_file(path)) {
        hd_skip_annotation(scenes, "%s: a list names this annotation, but it is missing", path);
        return HD_OK;
    }
    hd_buffer text = {0};
    voc_file file = {0};
    HD_TRY(hd_read_text(path, &text, err));
    hd_status status = parse(&text, &file, err);
    status = hd_error_within(err, status, "%s", path);
    size_t before = scenes->count;
    if (status == HD_OK) {
        hd_scene scene = {hd_scenes_text(scenes, "%s%s", root->prefix, id),
                          find_image(scenes, root, id, file.image), (int64_t)before + 1, side_from(file.width),
                          .height = side_from(file.height)};
        status = hd_add_scene(scenes, scene, path, err);
    }
    if (status == HD_OK && scenes->count > before)
        status = add_objects(scenes, &file, path, err);
    hd_arena_free(&file.arena);
    hd_free(file.objects);
    hd_buffer_free(&text);
    return status;
}

static hd_status read_listed(hd_scenes *scenes, const voc_root *root, const char *list, hd_error **err) {
    hd_buffer text = {0};
    HD_TRY(hd_read_text(list, &text, err));
    hd_status status = HD_OK;
    for (char *rest = text.data; rest && status == HD_OK;) {
        char *id = hd_trim(strsep(&rest, "\n"));
        if (hd_ends_with(id, " 1") || hd_ends_with(id, " 0") || hd_ends_with(id, " -1")) { /* a class's list */
            char *flag = strrchr(id, ' ');
            if (!hd_is_file(annotation_of(scenes, root, id)))
                *flag = '\0';
        }
        if (hd_ends_with(id, ".jpg") || hd_ends_with(id, ".png") || hd_ends_with(id, ".xml"))
            id[strlen(id) - (hd_is_file(annotation_of(scenes, root, id)) ? 0 : 4)] = '\0';
        if (*id)
            status = read_annotation(scenes, root, hd_trim(id), err);
    }
    hd_buffer_free(&text);
    return status;
}

static hd_status read_folder(hd_scenes *scenes, const voc_root *root, hd_error **err) {
    hd_listing listing;
    HD_TRY(hd_list_folder(root->annotations, &scenes->arena, &listing, err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (hd_ends_with(name, ".xml"))
            HD_TRY(read_annotation(scenes, root, hd_scenes_text(scenes, "%.*s", (int)strlen(name) - 4, name),
                                   err));
    }
    return HD_OK;
}

/* The year in a name such as "VOC2007", or 0. */
static unsigned year_after(const char *text, const char *stem) {
    const char *digits = text + strlen(stem);
    bool has_year = hd_starts_with(text, stem) && strspn(digits, "0123456789") == 4;
    return has_year ? (unsigned)strtoul(digits, NULL, 10) : 0;
}

static const char *list_in(hd_scenes *scenes, const char *root, const char *set) {
    const char *path = in_any_case(hd_scenes_text(scenes, "%s/ImageSets/Main/%s.txt", root, set));
    return hd_is_file(path) ? path : NULL;
}

static bool has_annotations(hd_scenes *scenes, const char *folder) {
    return hd_count_files(scenes, open_root(scenes, folder, "").annotations, ".xml", NULL) > 0;
}

/* As a list, or as a folder of its own. */
static bool has_set(hd_scenes *scenes, const char *root, const char *set) {
    return list_in(scenes, root, set) || has_annotations(scenes, hd_scenes_text(scenes, "%s/%s", root, set));
}

static hd_status read_set(hd_scenes *scenes, const char *set, hd_error **err) {
    const char *path = scenes->path, *prefix = "", *name = set;
    unsigned year = year_after(hd_base_name(path), "VOC");
    if (year_after(set, "") && set[4] == '_' && !list_in(scenes, path, set)) {
        name = set + 5;
        if (year != year_after(set, "")) {
            year = year_after(set, "");
            prefix = hd_scenes_text(scenes, "VOC%u/", year);
            path = hd_scenes_text(scenes, "%s/VOC%u", path, year);
        }
    }
    scenes->year = (uint32_t)hd_max(scenes->year, year);
    if (!has_set(scenes, path, name))
        return hd_fail(err, HD_E_ARGUMENT, "%s: it has no set '%s', which would be %sImageSets/Main/%s.txt",
                       scenes->path, set, prefix, name);
    const char *list = list_in(scenes, path, name);
    if (!list && *name) {
        path = hd_scenes_text(scenes, "%s/%s", path, name);
        prefix = hd_scenes_text(scenes, "%s%s/", prefix, name);
    }
    voc_root root = open_root(scenes, path, prefix);
    return list ? read_listed(scenes, &root, list, err) : read_folder(scenes, &root, err);
}

/* Training never takes what testing would. */
static const char *usual_set(hd_scenes *scenes, const char *root, hd_part part) {
    bool has_test = has_set(scenes, root, "test"), has_train = has_set(scenes, root, "train");
    if (part == HD_PART_TRAINING)
        return (has_test || !has_train) && has_set(scenes, root, "trainval") ? "trainval"
               : has_train                                                   ? "train"
                                                                             : NULL;
    if (has_test || !has_train)
        return has_test ? "test" : NULL;
    return has_set(scenes, root, "val") ? "val" : has_set(scenes, root, "valid") ? "valid" : NULL;
}

static hd_status usual_sets(hd_scenes *scenes, hd_part part, const char **sets, hd_error **err) {
    hd_listing listing;
    HD_TRY(hd_list_folder(scenes->path, &scenes->arena, &listing, err));
    bool has_sets =
        hd_count_files(scenes, in_any_case(hd_scenes_text(scenes, "%s/ImageSets/Main", scenes->path)), ".txt",
                       NULL) ||
        usual_set(scenes, scenes->path, HD_PART_TRAINING) || usual_set(scenes, scenes->path, HD_PART_TEST);
    *sets = usual_set(scenes, scenes->path, part);
    for (size_t i = 0; i < listing.count; i++) {
        unsigned year = year_after(listing.names[i], "VOC");
        const char *list =
            year ? usual_set(scenes, hd_scenes_text(scenes, "%s/VOC%u", scenes->path, year), part) : NULL;
        has_sets |= year != 0;
        if (list && !*sets)
            *sets = hd_scenes_text(scenes, "%u_%s", year, list);
        else if (list && part == HD_PART_TRAINING)
            *sets = hd_scenes_text(scenes, "%s+%u_%s", *sets, year, list);
    }
    if (!has_sets)
        *sets = "";
    return HD_OK;
}

static bool recognise(hd_scenes *scenes) {
    const char *sets = NULL;
    hd_status status = HD_OK;
    for (hd_part part = 0; part < HD_PART_COUNT && status == HD_OK && !(sets && *sets); part++)
        status = usual_sets(scenes, part, &sets, NULL);
    scenes->lacks_memory |= status == HD_E_MEMORY;
    return status == HD_OK && (!sets || *sets || has_annotations(scenes, scenes->path));
}

const hd_layout hd_voc_layout = {"voc", recognise, usual_sets, read_set, .sorts_classes = true};
