/* What COCO's files of annotations and of results share. */
#ifndef HD_TASKS_DETECT_COCO_H
#define HD_TASKS_DETECT_COCO_H

#include <jansson.h>

#include "tasks/detect/scenes.h"

/* What stands under this key, in any letter case, or NULL. */
json_t *hd_coco_member(const json_t *item, const char *key);
/* The "bbox". */
bool hd_coco_extent(const json_t *item, hd_extent *extent);
/* The class that the "category_id" stands for, or 0. */
size_t hd_coco_label(const hd_scenes *scenes, const json_t *item);

/* The scenes from `first` on, by their ids. Zeroed is empty. */
typedef struct hd_id_index {
    struct hd_id_entry *entries;
    size_t count;
} hd_id_index;
hd_status hd_index_ids(const hd_scenes *scenes, size_t first, hd_id_index *index, hd_error **err);
/* The scene that the "image_id" stands for, or -1. */
ptrdiff_t hd_coco_scene(const hd_id_index *index, const json_t *item);

#endif
