#include "gpu/ops/fold.h"

#include <stdlib.h>

enum {
    ENOUGH_THREADS = 1 << 18, /* to keep a large GPU's memory busy */
    RUN = 32,                 /* neighbouring threads that should read neighbouring elements */
    LEAST_EACH = 4,           /* elements for a lane */
    LEAST_EACH_IN_A_PART = 16,
    MOST_PARTS = 1024
};

static int lane_bits_for(int64_t kept, int64_t size, bool lanes_are_adjacent) {
    int64_t items = 1;
    while (!lanes_are_adjacent && items < hd_min(kept, RUN))
        items *= 2;
    int bits = 0;
    for (int64_t lanes = 1; 2 * lanes * items <= HD_BLOCK && lanes < size; lanes *= 2, bits++) {
        bool fills_a_run = lanes_are_adjacent && lanes < RUN;
        if (!fills_a_run && (kept * lanes >= ENOUGH_THREADS || 2 * lanes * LEAST_EACH > size))
            break;
    }
    return bits;
}

hd_gpu_folding hd_gpu_plan_fold(const hd_gpu_walk *kept, const hd_gpu_walk *folded, bool may_cut) {
    int64_t items = hd_gpu_walk_count(kept), size = hd_gpu_walk_count(folded);
    bool adjacent = kept->rank == 0 ||
                    (folded->rank > 0 && llabs(folded->axes[0].strides[0]) < llabs(kept->axes[0].strides[0]));
    int bits = lane_bits_for(items, size, adjacent);
    int64_t lanes = (int64_t)1 << bits;
    int64_t parts =
        hd_min(hd_min(ENOUGH_THREADS / (items * lanes), size / (lanes * LEAST_EACH_IN_A_PART)), MOST_PARTS);
    int64_t part_size = hd_round_up(hd_ceil_div(size, may_cut ? hd_max(parts, 1) : 1), lanes);
    hd_gpu_folding f = {{(int32_t)items, (int32_t)size, (int32_t)part_size, bits, adjacent, hd_gpu_radix(kept),
                         hd_gpu_radix(folded), hd_gpu_steps(kept, 0), hd_gpu_steps(folded, 0),
                         hd_gpu_steps(kept, 1)},
                        hd_gpu_each(items * lanes)};
    f.grid.y = hd_ceil_div(size, part_size);
    return f;
}

hd_gpu_folding hd_gpu_plan_joining(const hd_gpu_folding *first) {
    hd_gpu_walk kept = {0}, parts = {0};
    HD_WALK_ADD(&kept, first->fold.kept, 1);
    HD_WALK_ADD(&parts, first->grid.y, first->fold.kept);
    hd_gpu_folding f = hd_gpu_plan_fold(&kept, &parts, false);
    f.fold.kept_radix = first->fold.kept_radix; /* kept_steps, which has one factor, suits any */
    f.fold.result_steps = first->fold.result_steps;
    return f;
}

hd_gpu_arg hd_gpu_parts_for(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, size_t size) {
    return f->grid.y > 1 ? hd_gpu_scratch(job, f->grid.y * f->fold.kept, size) : result;
}

void hd_gpu_join_parts(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, hd_gpu_arg parts,
                       int32_t how) {
    if (f->grid.y == 1)
        return;
    hd_gpu_folding joining = hd_gpu_plan_joining(f);
    hd_gpu_fold(job, &joining, result, parts, how);
}

void hd_gpu_fold(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg result, hd_gpu_arg x, int32_t how) {
    hd_gpu_arg parts = hd_gpu_parts_for(job, f, result, sizeof(float));
    HD_GPU_RUN(job, "reduce", "fold_floats", f->grid, parts, x, HD_GPU_VALUE(f->fold), HD_GPU_VALUE(how));
    hd_gpu_join_parts(job, f, result, parts, how);
}
