#include "graph/profile.h"

#include "base/error.h"
#include "base/options.h"

struct hd_profile {
    hd_arena arena;
    hd_profile_row *rows;
    size_t count, capacity;
    uint64_t working_bytes;
};

static hd_status add_row(hd_profile *profile, hd_profile_row row, const hd_type *type, hd_error **err) {
    row.name = hd_arena_strdup(&profile->arena, row.name);
    row.dtype = type->dtype;
    row.rank = (size_t)type->rank;
    row.dims = hd_arena_copy(&profile->arena, type->dims, row.rank, sizeof *row.dims);
    if (!row.name || !row.dims || !HD_RESERVE(profile->rows, profile->capacity, profile->count + 1))
        return hd_fail_memory(err);
    profile->rows[profile->count++] = row;
    return HD_OK;
}

hd_status hd_profile_create(hd_profile **out, hd_error **err) {
    *out = hd_alloc(sizeof **out);
    return *out ? HD_OK : hd_fail_memory(err);
}

hd_status hd_profile_add_plan(hd_profile *profile, const hd_plan *plan, const double seconds[],
                              hd_error **err) {
    for (size_t i = 0; i < plan->step_count; i++) {
        const hd_step *step = &plan->steps[i];
        hd_profile_row row = {.name = step->layer,
                              .operation = step->call.is.op->name,
                              .kernel = step->kernel ? step->kernel->name : "transfer",
                              .flops = hd_call_flops(&step->call),
                              .seconds = seconds[i]};
        HD_TRY(add_row(profile, row, &step->call.out[0].type, err));
    }
    uint64_t bytes = plan->working[HD_ON_HOST].bytes + plan->working[HD_ON_DEVICE].bytes;
    if (bytes > profile->working_bytes)
        profile->working_bytes = bytes;
    return HD_OK;
}

/* Adds up the traced nodes from *next to the last that made one of this layer's outputs. */
static hd_status layer_flops(const hd_node *layer, const hd_graph *traced, const hd_value map[], int *next,
                             double *flops, hd_error **err) {
    for (int i = 0; i < layer->output_count; i++) {
        const hd_value_info *result = &traced->values[map[layer->out[i]]];
        for (; result->kind == HD_VALUE_RESULT && *next <= result->producer; ++*next) {
            hd_call call;
            HD_TRY(hd_graph_call(traced, &traced->nodes[*next], &call, err));
            *flops += hd_call_flops(&call);
            hd_free(call.in);
        }
    }
    return HD_OK;
}

hd_status hd_profile_list_layers(hd_profile *profile, const hd_graph *model, const hd_graph *traced,
                                 const hd_value map[], hd_error **err) {
    /* For each value, the parameters in it that no row has yet. They pass through nodes that were folded away.
     */
    int64_t *uncounted = hd_arena_alloc(&profile->arena, model->value_count, sizeof *uncounted);
    if (!uncounted)
        return hd_fail_memory(err);
    for (size_t v = 1; v < model->value_count; v++)
        if (model->values[v].kind == HD_VALUE_VARIABLE && !model->values[v].role.is_statistic)
            uncounted[v] = hd_type_count(&model->values[v].type);
    profile->count = 0;
    int next = 0;
    for (size_t n = 0; n < model->node_count; n++) {
        const hd_node *layer = &model->nodes[n];
        const hd_value_info *result = &traced->values[map[layer->out[0]]];
        if (map[layer->out[0]] == HD_NONE)
            continue;
        hd_profile_row row = {.name = layer->layer, .operation = layer->is.op->name, .kernel = ""};
        for (int i = 0; i < layer->input_count; i++) {
            row.parameters += uncounted[layer->in[i]];
            uncounted[layer->in[i]] = 0;
        }
        if (result->kind == HD_VALUE_CONSTANT) {
            uncounted[layer->out[0]] = row.parameters;
            continue;
        }
        HD_TRY(layer_flops(layer, traced, map, &next, &row.flops, err));
        HD_TRY(add_row(profile, row, &result->type, err));
    }
    return HD_OK;
}

void hd_profile_release(hd_profile *profile) {
    if (!profile)
        return;
    hd_arena_free(&profile->arena);
    hd_free(profile->rows);
    hd_free(profile);
}

size_t hd_profile_row_count(const hd_profile *profile) {
    return profile->count;
}

hd_status hd_profile_get_row(const hd_profile *profile, size_t index, hd_profile_row *row, hd_error **err) {
    HD_REQUIRE(profile, err);
    if (index >= profile->count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no row %zu; the profile has %zu", index, profile->count);
    return hd_options_write(row, &profile->rows[index], sizeof *row, err);
}

uint64_t hd_profile_working_bytes(const hd_profile *profile) {
    return profile->working_bytes;
}
