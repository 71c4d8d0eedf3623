#include "graph/fault.h"

#include "base/error.h"
#include "graph/evaluate.h"
#include "ops/check.h"
#include "tensor/element.h"

static hd_flaw flaw_in(const hd_view *contiguous) {
    hd_flaw worst = HD_FLAW_NONE;
    int64_t count = hd_is_float(contiguous->type.dtype) ? hd_type_count(&contiguous->type) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value = hd_get_real(contiguous, i);
        if (isnan(value))
            return HD_FLAW_NAN;
        if (isinf(value) && worst != HD_FLAW_INFINITY)
            worst = value > 0 ? HD_FLAW_INFINITY : HD_FLAW_MINUS_INFINITY;
    }
    return worst;
}

hd_status hd_find_flaw(hd_tensor *tensor, hd_flaw *out, hd_error **err) {
    hd_tensor *host;
    HD_TRY(hd_tensor_place(tensor, NULL, &host, err));
    *out = flaw_in(&host->view);
    hd_tensor_release(host);
    return HD_OK;
}

const char *hd_flaw_name(hd_flaw flaw) {
    return (const char *[]){"a finite number", "minus infinity", "infinity", "NaN"}[flaw];
}

static hd_status guard_reference(const hd_call *call, hd_error **err) {
    hd_flaw flaw = flaw_in(&call->in[0]);
    hd_copy_elements(&call->out[0], &call->in[0]);
    return flaw ? hd_fail(err, HD_E_NUMERIC, "it is %s", hd_flaw_name(flaw)) : HD_OK;
}

const hd_op hd_op_guard = {
    .name = "Guard",
    .flags = HD_OP_NO_GRADIENT,
    .min_inputs = 1,
    .max_inputs = 1,
    .shape = hd_shape_of_input,
    .reference = guard_reference,
};

typedef struct walk {
    const hd_graph *trace;
    hd_arena arena;
    /* For each value. */
    hd_tensor **tensors;
    size_t *last_reader;
    hd_fault *origins;
    hd_flaw *flaws;
} walk;

static bool is_likelier_cause(const walk *w, hd_value value, hd_value than) {
    bool is_mild = w->flaws[value] == HD_FLAW_MINUS_INFINITY;
    if (than == HD_NONE || is_mild != (w->flaws[than] == HD_FLAW_MINUS_INFINITY))
        return than == HD_NONE || !is_mild;
    return w->origins[value].node < w->origins[than].node;
}

/* The input of node n that a flaw in its outputs comes from, or HD_NONE. A constant is as it was meant. */
static hd_status find_cause(walk *w, size_t n, hd_value *cause, hd_error **err) {
    const hd_node *node = &w->trace->nodes[n];
    *cause = HD_NONE;
    for (int i = 0; i < node->input_count; i++) {
        hd_value in = node->in[i];
        hd_value_kind kind = w->trace->values[in].kind;
        if (kind == HD_VALUE_INPUT || kind == HD_VALUE_VARIABLE) {
            HD_TRY(hd_find_flaw(w->tensors[in], &w->flaws[in], err));
            w->origins[in] = (hd_fault){w->flaws[in], n, in};
        }
        if (w->flaws[in] && is_likelier_cause(w, in, *cause))
            *cause = in;
    }
    return HD_OK;
}

static hd_status run_node(walk *w, size_t n, hd_error **err) {
    const hd_node *node = &w->trace->nodes[n];
    hd_tensor **in =
        hd_arena_alloc(&w->arena, (size_t)node->input_count + (size_t)node->output_count, sizeof *in);
    if (!in)
        return hd_fail_memory(err);
    hd_tensor **out = in + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        in[i] = w->tensors[node->in[i]];
    HD_TRY(hd_evaluate(w->trace->context, node->is, in, node->input_count, out, node->output_count, err));
    for (int i = 0; i < node->output_count; i++)
        w->tensors[node->out[i]] = out[i];
    for (int i = 0; i < node->output_count; i++) {
        hd_value made = node->out[i], cause;
        HD_TRY(hd_find_flaw(out[i], &w->flaws[made], err));
        if (!w->flaws[made])
            continue;
        HD_TRY(find_cause(w, n, &cause, err));
        w->origins[made] = cause != HD_NONE ? w->origins[cause] : (hd_fault){w->flaws[made], n, HD_NONE};
    }
    for (int i = 0; i < node->input_count; i++)
        if (w->last_reader[node->in[i]] == n) {
            hd_tensor_release(w->tensors[node->in[i]]);
            w->tensors[node->in[i]] = NULL;
        }
    return HD_OK;
}

static hd_status walk_to(walk *w, hd_tensor *const inputs[], hd_value goal, hd_error **err) {
    const hd_graph *trace = w->trace;
    size_t count = trace->value_count;
    bool *needed = hd_arena_alloc(&w->arena, count, sizeof *needed);
    w->tensors = hd_arena_alloc(&w->arena, count, sizeof *w->tensors);
    w->last_reader = hd_arena_alloc(&w->arena, count, sizeof *w->last_reader);
    w->origins = hd_arena_alloc(&w->arena, count, sizeof *w->origins);
    w->flaws = hd_arena_alloc(&w->arena, count, sizeof *w->flaws);
    if (!needed || !w->tensors || !w->last_reader || !w->origins || !w->flaws)
        return hd_fail_memory(err);
    for (size_t v = 1; v < count; v++)
        w->tensors[v] = hd_tensor_retain(trace->values[v].tensor);
    for (size_t i = 0; i < trace->input_count; i++)
        w->tensors[trace->inputs[i].value] = hd_tensor_retain(inputs[i]);
    needed[goal] = true;
    hd_graph_mark_needed(trace, needed);
    for (size_t n = 0; n < trace->node_count; n++)
        if (hd_node_is_needed(&trace->nodes[n], needed))
            for (int i = 0; i < trace->nodes[n].input_count; i++)
                w->last_reader[trace->nodes[n].in[i]] = n;
    for (size_t n = 0; n < trace->node_count; n++)
        if (hd_node_is_needed(&trace->nodes[n], needed))
            HD_TRY(run_node(w, n, err));
    return HD_OK;
}

static void end_walk(walk *w) {
    for (size_t v = 0; w->tensors && v < w->trace->value_count; v++)
        hd_tensor_release(w->tensors[v]);
    hd_arena_free(&w->arena);
}

static hd_status decide(hd_graph *trace, hd_value value, void *inputs, hd_tensor **out, hd_error **err) {
    walk w = {.trace = trace};
    hd_status status = walk_to(&w, inputs, value, err);
    if (status == HD_OK)
        status = hd_tensor_place(w.tensors[value], NULL, out, err);
    end_walk(&w);
    return status;
}

void hd_graph_decide_from(hd_graph *trace, hd_tensor *const inputs[]) {
    trace->decide = decide;
    trace->decide_user = (void *)inputs;
}

hd_status hd_find_fault(const hd_graph *trace, hd_tensor *const inputs[], hd_value value, hd_fault *out,
                        hd_error **err) {
    walk w = {.trace = trace};
    hd_status status = walk_to(&w, inputs, value, err);
    *out = status == HD_OK ? w.origins[value] : (hd_fault){0};
    end_walk(&w);
    return status;
}
