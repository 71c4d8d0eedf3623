/* The inside of scenes. coco.c and voc.c fill them. */
#ifndef HD_TASKS_DETECT_SCENES_H
#define HD_TASKS_DETECT_SCENES_H

#include "base/context.h"
#include "base/memory.h"
#include "base/names.h"
#include "hardy/detect.h"
#include "tasks/detect/boxes.h"

/* A box as scores take it: the corner, where 0 is the image's edge, and the size. */
typedef struct hd_extent {
    double x, y, width, height;
} hd_extent;

typedef struct hd_object {
    hd_extent extent;
    double area;
    size_t scene, label;
    bool is_crowd, is_difficult;
} hd_object;

typedef struct hd_scene {
    const char *name, *path;
    int64_t id, width, height;
    hd_part part;
    const hd_object *objects;
    size_t object_count;
} hd_scene;

struct hd_scenes {
    atomic_int references;
    hd_context *context;
    hd_arena arena;
    const char *path, *kind, *sets;
    uint32_t year;
    hd_scene *items;
    hd_object *objects;
    const char **class_names;
    int64_t *class_ids; /* in results */
    size_t count, object_count, class_count;

    /* For the readers. */
    size_t capacity, object_capacity, name_capacity, id_capacity, skipped, misfits;
    hd_names names;
    bool lacks_memory;
};

hd_scenes *hd_scenes_retain(hd_scenes *scenes);
hd_status hd_check_scene_index(const hd_scenes *scenes, size_t index, hd_error **err);
/* The objects that training learns, in whole pixels of an image of this size. labels may be NULL. Both have
 * room for all of the scene's. */
size_t hd_scene_boxes(const hd_scene *scene, int64_t width, int64_t height, hd_rect boxes[], size_t labels[]);
/* The index of a name, whatever its letter case, or 0. The background is never found. */
size_t hd_find_class(const char *const names[], size_t count, const char *name);

/* The rest is for the readers. */

/* Text in the scenes' arena. If memory runs out it is "", and the opening fails. */
const char *hd_scenes_text(hd_scenes *scenes, const char *format, ...) HD_PRINTF(2, 3);
/* The names in a folder that end so: how many there are, and the last. What cannot be listed has none. */
size_t hd_count_files(hd_scenes *scenes, const char *folder, const char *ending, const char **last);
/* Warns that an annotation is left out. */
void hd_skip_annotation(hd_scenes *scenes, const char *format, ...) HD_PRINTF(2, 3);
hd_status hd_add_class(hd_scenes *scenes, const char *name, int64_t id, hd_error **err);
/* Unless it is skipped, it is then the last of the scenes. Its size is measured if that is not given. `source`
 * is the file that tells of it. */
hd_status hd_add_scene(hd_scenes *scenes, hd_scene scene, const char *source, hd_error **err);
/* Whether any of it lies in the scene, with a finite size. */
bool hd_extent_fits(hd_extent extent, const hd_scene *scene);
hd_status hd_add_object(hd_scenes *scenes, hd_object object, hd_error **err);

/* A layout of data. `set` is one name, or "" for data that has no sets. */
typedef struct hd_layout {
    const char *kind;
    bool (*recognise)(hd_scenes *scenes);
    /* The set of this part where none is named, perhaps several joined by '+'; or NULL. */
    hd_status (*usual_sets)(hd_scenes *scenes, hd_part part, const char **sets, hd_error **err);
    hd_status (*read)(hd_scenes *scenes, const char *set, hd_error **err);
    bool sorts_classes; /* it finds them in no order, and gives them no ids */
} hd_layout;

extern const hd_layout hd_coco_layout, hd_voc_layout;

#endif
