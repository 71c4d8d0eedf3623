#include "train/divergence.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "graph/fault.h"
#include "train/ranks.h"

static void blame_node(hd_trainer *trainer, const hd_node *node, const char *cause) {
    if (node && node->layer[0])
        snprintf(trainer->blame, sizeof trainer->blame, "layer '%.200s' (%s) is the first at fault: %.700s",
                 node->layer, node->is.op->name, cause);
    else if (node)
        snprintf(trainer->blame, sizeof trainer->blame, "%s is the first at fault: %.700s", node->is.op->name,
                 cause);
    else
        snprintf(trainer->blame, sizeof trainer->blame, "%.700s", cause);
}

/* The flawed variables of a model, in the order in which its layers read them. */
typedef struct spoilt_weights {
    const hd_node *reader; /* of the first */
    const hd_value_info *first, *last;
    hd_flaw flaw;      /* of the first */
    bool ends_in_good; /* some weight that learns comes after them all */
} spoilt_weights;

static hd_status note_variable(const hd_node *reader, const hd_value_info *info, spoilt_weights *found,
                               hd_error **err) {
    hd_flaw flaw = HD_FLAW_NONE;
    if (info->kind == HD_VALUE_VARIABLE && !info->role.frozen)
        HD_TRY(hd_find_flaw(info->tensor, &flaw, err));
    if (flaw && !found->first)
        *found = (spoilt_weights){reader, info, .flaw = flaw};
    if (flaw)
        found->last = info;
    if (flaw || hd_learns(info))
        found->ends_in_good = !flaw;
    return HD_OK;
}

static hd_status find_spoilt_weights(const hd_graph *model, spoilt_weights *found, hd_error **err) {
    *found = (spoilt_weights){0};
    bool *seen = hd_alloc_array(model->value_count, sizeof *seen);
    hd_status status = seen ? HD_OK : hd_fail_memory(err);
    for (size_t n = 0; n < model->node_count && status == HD_OK; n++)
        for (int i = 0; i < model->nodes[n].input_count && status == HD_OK; i++) {
            hd_value in = model->nodes[n].in[i];
            if (!seen[in])
                status = note_variable(&model->nodes[n], &model->values[in], found, err);
            seen[in] = true;
        }
    for (size_t v = 1; v < model->value_count && status == HD_OK; v++)
        if (!seen[v])
            status = note_variable(NULL, &model->values[v], found, err);
    hd_free(seen);
    return status;
}

static const char *name_of(const hd_value_info *info) {
    return info->name ? info->name : "";
}

/* A gradient that fails spoils the weights before its layer, and spares those after it. */
static void blame_weights(hd_trainer *trainer, const spoilt_weights *found) {
    char cause[640];
    int length = snprintf(cause, sizeof cause, "the weight '%.200s' holds %s", name_of(found->first),
                          hd_flaw_name(found->flaw));
    if (found->ends_in_good && trainer->step > 0)
        snprintf(cause + length, sizeof cause - (size_t)length,
                 ". Those after '%.200s' are finite, so look at the gradients just after that",
                 name_of(found->last));
    blame_node(trainer, found->reader, cause);
}

/* Of the model's counterpart of a value in a trace. */
static const char *name_in_model(const hd_graph *model, const hd_value map[], hd_value value) {
    for (size_t v = 1; v < model->value_count; v++)
        if (map[v] == value)
            return name_of(&model->values[v]);
    return NULL;
}

static void blame_fault(hd_trainer *trainer, const hd_graph *trace, const hd_value map[], hd_fault fault) {
    const hd_graph *model = trainer->model->graph;
    const char *flaw = hd_flaw_name(fault.flaw),
               *name = fault.source ? name_in_model(model, map, fault.source) : "";
    bool is_variable = trace->values[fault.source].kind == HD_VALUE_VARIABLE;
    spoilt_weights found;
    if (is_variable && find_spoilt_weights(model, &found, NULL) == HD_OK && found.first) {
        blame_weights(trainer, &found);
        return;
    }
    char cause[320];
    if (fault.source == HD_NONE)
        snprintf(cause, sizeof cause, "it gives %s from finite numbers", flaw);
    else if (name)
        snprintf(cause, sizeof cause, "the %s '%.200s' holds %s", is_variable ? "weight" : "input", name, flaw);
    else
        snprintf(cause, sizeof cause, "%s %s", is_variable ? "its state holds" : "the targets hold", flaw);
    blame_node(trainer, &trace->nodes[fault.node], cause);
}

/* Appends the tensor, if there is one, to the inputs of the trace and to `given`. */
static hd_value add_input(hd_graph *trace, hd_tensor *given[], hd_tensor *tensor) {
    if (!tensor)
        return HD_NONE;
    given[trace->input_count] = tensor;
    return hd_graph_add_input(trace, &(hd_port){.type = tensor->view.type});
}

/* A rank takes its samples for a whole batch, so that this needs no other rank. */
void hd_blame_batch(hd_trainer *trainer, hd_program *program, hd_tensor *const inputs[], hd_tensor *targets) {
    trainer->blame[0] = '\0';
    hd_graph *trace;
    if (hd_graph_create(trainer->model->context, true, &trace, NULL) != HD_OK)
        return;
    size_t count = trainer->model->graph->input_count;
    hd_tensor **given = hd_arena_alloc(&trace->arena, count + 2, sizeof *given);
    hd_value *values = hd_arena_alloc(&trace->arena, count, sizeof *values);
    if (given && values) {
        hd_graph_decide_from(trace, given);
        hd_program_share_states(program, trace);
        trace->builder.training = program != trainer->evaluating;
        if (trace->builder.training)
            trace->builder.random_state = add_input(trace, given, trainer->random_state);
        for (size_t i = 0; i < count; i++)
            values[i] = add_input(trace, given, inputs[i]);
        hd_scored_model scored = hd_inline_with_loss(trace, trainer->model, trainer->options.loss, values,
                                                     add_input(trace, given, targets));
        hd_fault fault;
        if (hd_b_ok(&trace->builder) && hd_find_fault(trace, given, scored.loss, &fault, NULL) == HD_OK &&
            fault.flaw)
            blame_fault(trainer, trace, scored.map, fault);
    }
    size_t length = strlen(trainer->blame);
    if (length > 0 && !trace->builder.training)
        snprintf(trainer->blame + length, sizeof trainer->blame - length, ", in evaluation");
    hd_graph_destroy(trace);
}

static hd_status fail_diverged(const hd_trainer *trainer, hd_error **err) {
    return hd_fail(err, HD_E_NUMERIC,
                   "%s: training diverged at step %" PRId64
                   ": %s; lower the learning rate, clip the gradients, "
                   "or check the data and its scale",
                   trainer->model->path, trainer->diverged_at,
                   trainer->blame[0] ? trainer->blame : "the loss is not finite");
}

hd_status hd_fail_for_loss(hd_trainer *trainer, int64_t step, hd_error **err) {
    trainer->diverged = true;
    trainer->diverged_at = step;
    hd_ranks *ranks = hd_trainer_ranks(trainer);
    char(*all)[sizeof trainer->blame];
    if (ranks && hd_ranks_gather(ranks, trainer->blame, sizeof *all, (void **)&all, NULL) == HD_OK) {
        for (uint32_t rank = ranks->info.ranks; rank-- > 0;)
            if (all[rank][0])
                memcpy(trainer->blame, all[rank], sizeof *all);
        hd_free(all);
    }
    return fail_diverged(trainer, err);
}

hd_status hd_trainer_check_finite(hd_trainer *trainer, hd_error **err) {
    if (trainer->diverged)
        return fail_diverged(trainer, err);
    spoilt_weights found;
    HD_TRY(find_spoilt_weights(trainer->model->graph, &found, err));
    if (!found.first)
        return HD_OK;
    blame_weights(trainer, &found);
    trainer->diverged = true;
    trainer->diverged_at = trainer->step;
    return fail_diverged(trainer, err);
}

hd_status hd_fail_for_given_loss(hd_trainer *trainer, hd_error **err) {
    trainer->diverged = false;
    HD_TRY(hd_trainer_check_finite(trainer, err));
    trainer->blame[0] = '\0';
    trainer->diverged = true;
    trainer->diverged_at = trainer->step + 1;
    return fail_diverged(trainer, err);
}
