#include "graph/segment.h"

#include "base/error.h"
#include "graph/passes.h"

typedef struct cut {
    hd_graph *trace;
    hd_segment *segment;
    bool *needed; /* for each value */
} cut;

static bool is_earlier(const cut *c, hd_value value) {
    size_t depth = c->trace->values[value].segment;
    return depth != 0 && depth < c->segment->depth;
}

static bool includes(const cut *c, const hd_node *node) {
    return hd_node_is_needed(node, c->needed) && !is_earlier(c, node->out[0]);
}

/* Gives the segment what its results need and no earlier one computes. Views cost nothing, so they belong to
 * none, and each makes its own. */
static hd_status claim_nodes(cut *c, hd_error **err) {
    hd_graph *trace = c->trace;
    c->needed = hd_alloc_array(trace->value_count, sizeof *c->needed);
    if (!c->needed)
        return hd_fail_memory(err);
    for (size_t i = 0; i < c->segment->result_count; i++)
        c->needed[c->segment->results[i]] = true;
    for (size_t i = 0; c->segment->is_last && i < trace->assignment_count; i++)
        c->needed[trace->assignments[i].value] = true;
    for (size_t n = trace->node_count; n-- > 0;) {
        const hd_node *node = &trace->nodes[n];
        if (!includes(c, node))
            continue;
        for (int i = 0; i < node->input_count; i++)
            c->needed[node->in[i]] = true;
        for (int i = 0; i < node->output_count && !node->is.op->view; i++)
            trace->values[node->out[i]].segment = c->segment->depth;
    }
    return HD_OK;
}

static hd_status add_result(hd_segment *segment, hd_value value, hd_error **err) {
    if (!HD_RESERVE(segment->results, segment->result_capacity, segment->result_count + 1))
        return hd_fail_memory(err);
    segment->results[segment->result_count++] = value;
    return HD_OK;
}

/* The rest is not traced yet, so this is a forecast: it will want what a model still awaits, what unclaimed
 * nodes read, and what nothing has read so far. */
static hd_status add_likely_results(const cut *c, hd_error **err) {
    const hd_graph *trace = c->trace;
    bool *is_read = hd_alloc_array(2 * trace->value_count, sizeof *is_read);
    if (!is_read)
        return hd_fail_memory(err);
    bool *is_wanted = is_read + trace->value_count;
    hd_value decisive = c->segment->results[0];
    hd_status status = HD_OK;
    for (size_t n = trace->node_count; n-- > 0 && status == HD_OK;) {
        const hd_node *node = &trace->nodes[n];
        size_t depth = trace->values[node->out[0]].segment;
        for (int i = 0; i < node->output_count && status == HD_OK; i++) {
            hd_value value = node->out[i];
            is_wanted[value] |= trace->values[value].awaited > 0 || (!is_read[value] && value != decisive);
            if (is_wanted[value] && depth == c->segment->depth && value != decisive)
                status = add_result(c->segment, value, err);
        }
        for (int i = 0; i < node->input_count; i++) {
            is_read[node->in[i]] = true;
            is_wanted[node->in[i]] |= node->is.op->view ? is_wanted[node->out[0]] : depth == 0;
        }
    }
    hd_free(is_read);
    return status;
}

static hd_status find_source(const cut *c, hd_value value, hd_segment_source *out, hd_error **err) {
    *out = (hd_segment_source){c->trace->values[value].segment, 0};
    if (out->depth == 0) {
        for (size_t end = c->trace->input_count; end - out->index > 1;) { /* their values rise */
            size_t middle = (out->index + end) / 2;
            *(c->trace->inputs[middle].value <= value ? &out->index : &end) = middle;
        }
        return HD_OK;
    }
    hd_segment *owner = hd_segment_at(c->segment, out->depth);
    while (out->index < owner->result_count && owner->results[out->index] != value)
        out->index++;
    if (out->index < owner->result_count)
        return HD_OK;
    owner->lacks_results = true;
    return add_result(owner, value, err);
}

/* Narrows a shallow copy of the trace to the segment's ports, which it puts in the arena. */
static hd_status set_ports(const cut *c, hd_arena *arena, hd_graph *part, hd_error **err) {
    hd_segment *segment = c->segment;
    size_t count = 0;
    for (size_t v = 1; v < part->value_count; v++)
        count += c->needed[v] && (part->values[v].kind == HD_VALUE_INPUT || is_earlier(c, (hd_value)v));
    part->inputs = hd_arena_alloc(arena, count + segment->result_count, sizeof *part->inputs);
    if (!part->inputs || !HD_RESERVE(segment->sources, segment->source_capacity, count + 1))
        return hd_fail_memory(err);
    part->outputs = part->inputs + count;
    part->input_count = segment->source_count = count;
    part->output_count = segment->result_count;
    part->assignment_count = segment->is_last ? part->assignment_count : 0;
    for (size_t v = 1, i = 0; i < count; v++) {
        if (!c->needed[v] || (part->values[v].kind != HD_VALUE_INPUT && !is_earlier(c, (hd_value)v)))
            continue;
        part->inputs[i] = (hd_port){.value = (hd_value)v, .type = part->values[v].type};
        HD_TRY(find_source(c, (hd_value)v, &segment->sources[i++], err));
    }
    for (size_t i = 0; i < segment->result_count; i++)
        part->outputs[i].value = segment->results[i];
    return HD_OK;
}

static bool skip_others(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *user) {
    (void)to, (void)from, (void)map;
    return !includes(user, node);
}

static hd_status plan_claimed(cut *c, hd_error **err) {
    hd_arena arena = {0};
    hd_graph part = *c->trace, *alone = NULL, *optimised = NULL;
    hd_status status = set_ports(c, &arena, &part, err);
    if (status == HD_OK && c->segment->depth > 1)
        status = hd_graph_rewrite(&part, skip_others, c, &alone, err);
    if (status == HD_OK)
        status = hd_graph_optimise(alone ? alone : &part, &optimised, err);
    hd_graph_destroy(alone);
    hd_arena_free(&arena);
    if (status == HD_OK) {
        hd_plan_destroy(c->segment->plan);
        status = hd_plan_create(optimised, &c->segment->plan, err);
    }
    hd_graph_destroy(optimised);
    return status;
}

static hd_status plan_segment(hd_graph *trace, hd_segment *segment, hd_error **err) {
    cut c = {trace, segment, NULL};
    hd_status status = claim_nodes(&c, err);
    if (status == HD_OK && !segment->plan && !segment->is_last)
        status = add_likely_results(&c, err);
    if (status == HD_OK)
        status = plan_claimed(&c, err);
    hd_free(c.needed);
    segment->lacks_results = false;
    return status;
}

hd_status hd_segment_create(hd_graph *trace, hd_segment *before, hd_value decisive, hd_segment **out,
                            bool *again, hd_error **err) {
    hd_segment *segment = *out = hd_alloc(sizeof *segment);
    if (!segment)
        return hd_fail_memory(err);
    *segment = (hd_segment){1, before, before ? before->depth + 1 : 1, .is_last = decisive == HD_NONE};
    if (before)
        before->references++;
    hd_status status = segment->is_last ? HD_OK : add_result(segment, decisive, err);
    for (size_t i = 0; segment->is_last && i < trace->output_count && status == HD_OK; i++)
        status = add_result(segment, trace->outputs[i].value, err);
    if (status == HD_OK)
        status = plan_segment(trace, segment, err);
    for (hd_segment *earlier = before; earlier; earlier = earlier->before) {
        *again |= earlier->lacks_results;
        if (earlier->lacks_results && status == HD_OK)
            status = plan_segment(trace, earlier, err);
    }
    if (status != HD_OK) {
        hd_segment_release(segment);
        *out = NULL;
    }
    return status;
}

hd_status hd_segment_retrace(hd_graph *trace, const hd_segment *segment, hd_error **err) {
    cut c = {trace, (hd_segment *)segment, NULL};
    hd_status status = claim_nodes(&c, err);
    hd_free(c.needed);
    return status;
}

void hd_segment_release(hd_segment *segment) {
    while (segment && --segment->references == 0) {
        hd_segment *before = segment->before;
        hd_plan_destroy(segment->plan);
        hd_tensor_release(segment->decided);
        hd_free(segment->input_types);
        hd_free(segment->sources);
        hd_free(segment->results);
        hd_free(segment);
        segment = before;
    }
}

hd_segment *hd_segment_at(hd_segment *segment, size_t depth) {
    while (segment && segment->depth != depth)
        segment = segment->before;
    return segment;
}
