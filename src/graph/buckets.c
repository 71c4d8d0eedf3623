/* Sums over the ranks that begin in the midst of a graph and end after it. */
#include "base/error.h"
#include "graph/shard.h"
#include "ops/check.h"
#include "ops/compose.h"

/* A value of this size travels alone, in its own memory. Smaller ones are copied together until they have it.
 */
enum { BUCKET_BYTES = 1 << 20 };

typedef struct bucket {
    size_t first, count; /* among the members */
    hd_value started;
} bucket;

typedef struct packing {
    hd_graph *trace;
    hd_value **members, **waiting, *flat;
    bucket *buckets;
    size_t member_count, waiting_count, waiting_bytes, bucket_count;
} packing;

static void start_bucket(packing *p, hd_value *const values[], size_t count) {
    hd_builder *b = &p->trace->builder;
    for (size_t i = 0; i < count; i++) {
        hd_type type = hd_b_type(b, *values[i]);
        p->flat[i] = hd_b_reshape(b, *values[i], &HD_TYPE(type.dtype, hd_type_count(&type)));
        p->members[p->member_count + i] = values[i];
    }
    hd_value all = count == 1 ? p->flat[0] : hd_b_concat(b, 0, p->flat, (int)count);
    p->buckets[p->bucket_count++] = (bucket){p->member_count, count, HD_APPLY(b, start_sum, all)};
    p->member_count += count;
}

static void start_waiting(packing *p) {
    if (p->waiting_count > 0)
        start_bucket(p, p->waiting, p->waiting_count);
    p->waiting_count = p->waiting_bytes = 0;
}

static void add(packing *p, hd_value *value) {
    hd_builder *b = &p->trace->builder;
    hd_type type = hd_b_type(b, *value);
    if (hd_type_bytes(&type) >= BUCKET_BYTES) {
        start_bucket(p, &value, 1);
        return;
    }
    if (p->waiting_count > 0 && hd_b_type(b, *p->waiting[0]).dtype != type.dtype)
        start_waiting(p);
    p->waiting[p->waiting_count++] = value;
    if ((p->waiting_bytes += hd_type_bytes(&type)) >= BUCKET_BYTES)
        start_waiting(p);
}

static void finish_bucket(const packing *p, const bucket *each) {
    hd_builder *b = &p->trace->builder;
    hd_value sums = HD_APPLY(b, finish_sum, each->started);
    int64_t at = 0;
    for (size_t i = each->first; i < each->first + each->count; i++) {
        hd_type type = hd_b_type(b, *p->members[i]);
        *p->members[i] = hd_b_reshape(b, hd_b_slice(b, sums, 0, at, at + hd_type_count(&type)), &type);
        at += hd_type_count(&type);
    }
}

/* Moves the nodes from `first` on, in their order, as far forward as their inputs allow. */
static hd_status move_forward(hd_graph *trace, size_t first, hd_error **err) {
    hd_node *old = hd_arena_copy(&trace->arena, trace->nodes, trace->node_count, sizeof *old);
    if (!old)
        return hd_fail_memory(err);
    size_t kept = 0, placed = 0;
    for (size_t n = first; n <= trace->node_count; n++) {
        size_t needed = n < trace->node_count ? 0 : first;
        for (int i = 0; n < trace->node_count && i < old[n].input_count; i++) {
            const hd_value_info *info = &trace->values[old[n].in[i]];
            if (info->kind == HD_VALUE_RESULT && (size_t)info->producer < first)
                needed = (size_t)hd_max((int64_t)needed, info->producer + 1);
        }
        while (kept < needed)
            trace->nodes[placed++] = old[kept++];
        if (n < trace->node_count)
            trace->nodes[placed++] = old[n];
    }
    for (size_t n = 0; n < trace->node_count; n++)
        for (int i = 0; i < trace->nodes[n].output_count; i++)
            trace->values[trace->nodes[n].out[i]].producer = (int)n;
    return HD_OK;
}

/* A constant would be folded, and so summed whenever this rank happens to plan. */
static void make_variable(hd_graph *trace, hd_value *value) {
    hd_tensor *elements;
    hd_builder *b = &trace->builder;
    if (!hd_b_ok(b) || !hd_b_known(b, *value) ||
        !hd_b_check(b, hd_tensor_place(trace->values[*value].tensor, NULL, &elements, &b->error)))
        return;
    *value = hd_graph_add_variable(trace, NULL, elements, (hd_role){.frozen = true});
    hd_tensor_release(elements);
}

void hd_graph_sum_in_buckets(hd_graph *trace, hd_value *const values[], size_t count) {
    hd_builder *b = &trace->builder;
    packing p = {trace, .members = hd_arena_alloc(&trace->arena, 2 * count, sizeof *p.members),
                 .flat = hd_arena_alloc(&trace->arena, count, sizeof *p.flat),
                 .buckets = hd_arena_alloc(&trace->arena, count, sizeof *p.buckets)};
    if (!p.members || !p.flat || !p.buckets) {
        HD_B_TRY(b, hd_fail_memory(&b->error));
        return;
    }
    p.waiting = p.members + count;
    size_t first = trace->node_count;
    b->layer = "ranks";
    for (size_t i = 0; i < count && hd_b_ok(b); i++) {
        if (*values[i] == HD_NONE || hd_type_count(&trace->values[*values[i]].type) == 0)
            continue;
        make_variable(trace, values[i]);
        add(&p, values[i]);
    }
    start_waiting(&p);
    HD_B_TRY(b, move_forward(trace, first, &b->error));
    for (size_t i = 0; i < p.bucket_count; i++)
        finish_bucket(&p, &p.buckets[i]);
}
