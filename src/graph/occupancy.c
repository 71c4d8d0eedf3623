/* A binary tree over the steps, with lists of the bytes that are taken in each period. Neighbours in a list
 * merge, so a search passes in one go over the thousands of activations that a deep network keeps for its
 * gradients. */
#include "graph/occupancy.h"

#include <string.h>

typedef struct span {
    int64_t from, to;
} span;

/* They rise, and do not touch. */
typedef struct spans {
    span *items;
    size_t count, capacity;
} spans;

/* A buffer's life is cut into the fewest periods. It is in `throughout` of each of those, and in `sometime` of
 * those and of all that contain them. */
typedef struct period {
    spans throughout, sometime;
} period;

struct hd_occupancy {
    hd_arena *arena;
    size_t last_step;
    period *periods; /* each is followed by all within its first half, and then all within its second */
};

typedef struct life {
    size_t first, last;
} life;

hd_occupancy *hd_occupancy_create(hd_arena *arena, size_t last_step) {
    hd_occupancy taken = {arena, last_step, hd_arena_alloc(arena, 2 * last_step + 1, sizeof(period))};
    return taken.periods ? hd_arena_copy(arena, &taken, 1, sizeof taken) : NULL;
}

/* The place of the first that ends at `offset` or later. */
static size_t first_reaching(const span *items, size_t count, int64_t offset) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (items[middle].to < offset)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static bool add_span(hd_arena *arena, spans *list, span added) {
    size_t at = first_reaching(list->items, list->count, added.from), end = at;
    for (; end < list->count && list->items[end].from <= added.to; end++)
        added = (span){hd_min(added.from, list->items[end].from), hd_max(added.to, list->items[end].to)};
    if (end == at && list->count == list->capacity) {
        span *grown = hd_arena_alloc(arena, list->capacity = 2 * list->count + 1, sizeof *grown);
        if (!grown)
            return false;
        list->items = list->count ? memcpy(grown, list->items, list->count * sizeof *grown) : grown;
    }
    if (end != at + 1)
        memmove(list->items + at + 1, list->items + end, (list->count - end) * sizeof added);
    list->items[at] = added;
    list->count = list->count + at + 1 - end;
    return true;
}

static bool take(hd_arena *arena, period *p, life whole, life part, span bytes) {
    if (part.last < whole.first || whole.last < part.first)
        return true;
    if (!add_span(arena, &p->sometime, bytes))
        return false;
    if (part.first <= whole.first && whole.last <= part.last)
        return whole.first == whole.last || add_span(arena, &p->throughout, bytes); /* one step has no parts */
    size_t half = (whole.last - whole.first + 1) / 2;
    return take(arena, p + 1, (life){whole.first, whole.first + half - 1}, part, bytes) &&
           take(arena, p + 2 * half, (life){whole.first + half, whole.last}, part, bytes);
}

bool hd_occupancy_take(hd_occupancy *taken, size_t first_step, size_t last_step, int64_t offset,
                       int64_t bytes) {
    return bytes == 0 || take(taken->arena, taken->periods, (life){0, taken->last_step},
                              (life){first_step, last_step}, (span){offset, offset + bytes});
}

/* What is left of each list that is in a buffer's way. A life meets at most four periods of each level. */
typedef struct obstacles {
    spans lists[4 * 64];
    size_t count;
} obstacles;

static void gather(const period *p, life whole, life part, obstacles *found) {
    if (part.last < whole.first || whole.last < part.first || p->sometime.count == 0)
        return;
    bool is_within = part.first <= whole.first && whole.last <= part.last;
    found->lists[found->count] = is_within ? p->sometime : p->throughout;
    found->count += found->lists[found->count].count > 0;
    if (is_within)
        return;
    size_t half = (whole.last - whole.first + 1) / 2;
    gather(p + 1, (life){whole.first, whole.first + half - 1}, part, found);
    gather(p + 2 * half, (life){whole.first + half, whole.last}, part, found);
}

int64_t hd_occupancy_find(const hd_occupancy *taken, size_t first_step, size_t last_step, int64_t bytes) {
    obstacles found;
    found.count = 0;
    gather(taken->periods, (life){0, taken->last_step}, (life){first_step, last_step}, &found);
    int64_t offset = 0;
    for (int64_t tried = -1; offset != tried;) {
        tried = offset;
        for (spans *left = found.lists; left < found.lists + found.count; left++)
            while (left->count > 0 && left->items->from - offset < bytes) {
                offset = hd_max(offset, left->items->to);
                size_t passed = left->count > 1 && left->items[1].to <= offset
                                    ? first_reaching(left->items, left->count, offset + 1)
                                    : 1;
                left->items += passed, left->count -= passed;
            }
    }
    return offset;
}
