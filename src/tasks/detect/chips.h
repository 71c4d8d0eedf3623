/* Chips: the crops of an image pyramid that a detector trains on (Singh, Najibi and Davis, 2018). */
#ifndef HD_TASKS_DETECT_CHIPS_H
#define HD_TASKS_DETECT_CHIPS_H

#include "tasks/detect/boxes.h"
#include "tasks/detect/pyramid.h"

enum { HD_CHIP_SIDE = 512 };

/* What chips are cut for. */
typedef struct hd_subject {
    int64_t width, height;
    const hd_rect *boxes; /* the objects, and then the proposals */
    size_t object_count, box_count;
} hd_subject;

typedef struct hd_cut {
    int64_t stride;
    bool shuffles;
    uint64_t key;
} hd_cut;

typedef struct hd_chip {
    size_t level;
    hd_zoom zoom;
    hd_rect box;           /* in the resized image */
    int64_t width, height; /* that boxes in it are clipped to */
    bool is_negative;
} hd_chip;

/* Zeroed is empty. */
typedef struct hd_chips {
    hd_chip *items; /* the positive ones come first */
    size_t count, positive_count, capacity;
    size_t box_count;
    size_t *owners; /* for each level and box, 1 + the index of the chip that it is a member of, or 0 */
} hd_chips;

/* A shuffled cut, at a stride that the key draws. */
hd_cut hd_draw_cut(uint64_t key);
/* Gives every negative chip that qualifies. Free the chips even on failure. */
hd_status hd_cut_chips(const hd_subject *subject, const hd_pyramid *pyramid, hd_cut cut, hd_chips *chips,
                       hd_error **err);
/* The top left corner of the coarsest scale, with no members. */
hd_status hd_add_plain_chip(const hd_subject *subject, const hd_pyramid *pyramid, hd_chips *chips,
                            hd_error **err);
void hd_chips_free(hd_chips *chips);

static inline bool hd_is_member(const hd_chips *chips, size_t chip, size_t box) {
    return chips->owners[chips->items[chip].level * chips->box_count + box] == chip + 1;
}

#endif
