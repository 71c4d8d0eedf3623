#include "gpu/ops/walk.h"

void hd_gpu_walk_add(hd_gpu_walk *walk, struct hd_gpu_axis axis) {
    if (axis.size == 1)
        return;
    struct hd_gpu_axis *last = &walk->axes[walk->rank > 0 ? walk->rank - 1 : 0];
    bool joins = walk->rank > 0;
    for (int track = 0; track < HD_WALK_TRACKS && joins; track++)
        joins = axis.strides[track] == last->strides[track] * last->size;
    if (joins)
        last->size *= axis.size;
    else
        walk->axes[walk->rank++] = axis;
}

void hd_gpu_walk_views(hd_gpu_walk *walk, const hd_view *const views[], int count, uint32_t axes) {
    const hd_type *shape = &views[0]->type;
    int order[HD_MAX_RANK];
    hd_memory_order(views[0], order);
    *walk = (hd_gpu_walk){0};
    for (int i = shape->rank - 1; i >= 0; i--) {
        struct hd_gpu_axis axis = {.size = shape->dims[order[i]]};
        for (int track = 0; track < count; track++) {
            int own = order[i] - (shape->rank - views[track]->type.rank);
            axis.strides[track] = own >= 0 && views[track]->type.dims[own] > 1 ? views[track]->strides[own] : 0;
        }
        if (axes >> order[i] & 1)
            hd_gpu_walk_add(walk, axis);
    }
}

int64_t hd_gpu_walk_count(const hd_gpu_walk *walk) {
    int64_t count = 1;
    for (int i = 0; i < walk->rank; i++)
        count *= walk->axes[i].size;
    return count;
}

bool hd_gpu_walk_keeps_quads(const hd_gpu_walk *walk, int track, int first_axis) {
    for (int i = first_axis; i < walk->rank; i++)
        if (walk->axes[i].strides[track] % 4 != 0)
            return false;
    return true;
}

bool hd_gpu_walk_has_quads(const hd_gpu_walk *walk, int track) {
    return walk->rank > 0 && walk->axes[0].size % 4 == 0 && walk->axes[0].strides[track] == 1 &&
           hd_gpu_walk_keeps_quads(walk, track, 1);
}

/* Granlund and Montgomery's method. */
hd_divider hd_gpu_divider(int64_t divisor) {
    if (divisor <= 1)
        return (hd_divider){0, 0};
    uint32_t shift = 64 - (uint32_t)__builtin_clzll((uint64_t)divisor - 1);
    uint64_t excess = ((uint64_t)1 << shift) - (uint64_t)divisor;
    return (hd_divider){(uint32_t)((excess << 32) / (uint64_t)divisor + 1), shift};
}

hd_radix hd_gpu_radix(const hd_gpu_walk *walk) {
    hd_radix radix = {0};
    for (int i = 0; i < walk->rank - 1 && i < HD_DIGITS - 1; i++)
        radix.sizes[i] = hd_gpu_divider(walk->axes[i].size);
    return radix;
}

/* Digit i is quotient i less its size times the next quotient. */
hd_steps hd_gpu_steps(const hd_gpu_walk *walk, int track) {
    hd_steps steps = {0};
    uint64_t carried = 0;
    for (int i = 0; i < walk->rank && i < HD_DIGITS; i++) {
        uint64_t stride = (uint64_t)walk->axes[i].strides[track];
        steps.factors[i] = (uint32_t)(stride - carried);
        carried = stride * (uint64_t)walk->axes[i].size;
    }
    return steps;
}
