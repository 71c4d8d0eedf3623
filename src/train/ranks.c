#include "train/ranks.h"

#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "ops/compose.h"

hd_status hd_trainer_set_shard(hd_trainer *trainer, hd_shard shard, hd_error **err) {
    if (hd_trainer_ranks(trainer)) {
        trainer->first_sample = shard.first;
        return hd_shard_mark(shard, &trainer->shard_marker, err);
    }
    hd_tensor_release(trainer->shard_marker);
    trainer->shard_marker = NULL, trainer->first_sample = 0;
    return HD_OK;
}

hd_status hd_trainer_find_shard(hd_trainer *trainer, hd_tensor *const inputs[], hd_error **err) {
    hd_ranks *ranks = hd_trainer_ranks(trainer);
    hd_shard shard = {0};
    if (!ranks)
        return hd_trainer_set_shard(trainer, shard, err);
    const hd_tensor *samples = trainer->model->graph->input_count > 0 ? inputs[0] : NULL;
    shard.count = samples && samples->view.type.rank > 0 ? samples->view.type.dims[0] : 0;
    if (shard.count == 0)
        return hd_fail(err, HD_E_SHAPE, "%s: the first input has no samples; give each rank one or more",
                       trainer->model->path);
    int64_t *counts;
    HD_TRY(hd_ranks_gather(ranks, &shard.count, sizeof shard.count, (void **)&counts, err));
    for (uint32_t rank = 0; rank < ranks->info.ranks; rank++) {
        shard.first += rank < ranks->info.rank ? counts[rank] : 0;
        shard.whole += counts[rank];
    }
    hd_free(counts);
    return hd_trainer_set_shard(trainer, shard, err);
}

static uint64_t hash_text(uint64_t key, const char *text) {
    return hd_hash_bytes(key + 1, text ? text : "", text ? strlen(text) : 0);
}

static uint64_t recipe_key(const hd_train_options *options) {
    uint64_t key = hash_text(hash_text(hash_text(0, options->optimizer), options->schedule), options->loss);
    return hd_hash_bytes(key, &options->batch, sizeof *options - offsetof(hd_train_options, batch));
}

static uint64_t model_key(const hd_graph *graph) {
    uint64_t key = graph->node_count;
    for (const hd_value_info *info = graph->values; info < graph->values + graph->value_count; info++)
        if (info->kind == HD_VALUE_VARIABLE)
            key = hash_text(key + hd_learns(info), hd_type_text(&info->tensor->view.type).text);
    return key;
}

hd_status hd_trainer_require_same(const hd_trainer *trainer, uint64_t key, const char *what, hd_error **err) {
    bool same;
    HD_TRY(hd_ranks_agree(hd_trainer_ranks(trainer), key, &same, err));
    return same ? HD_OK
                : hd_fail(err, HD_E_ARGUMENT,
                          "%s: the ranks differ in their %s; give them all the same command and the same files",
                          trainer->model->path, what);
}

static hd_status take_from_first_rank(hd_ranks *ranks, hd_tensor *tensor, hd_error **err) {
    hd_tensor *copy;
    HD_TRY(hd_tensor_convert(tensor, tensor->view.type.dtype, &copy, err));
    hd_status status =
        hd_ranks_broadcast(ranks, 0, hd_view_data(&copy->view), hd_type_bytes(&copy->view.type), err);
    if (status == HD_OK && !hd_is_first_rank(ranks))
        status = hd_tensor_assign(tensor, copy, err);
    hd_tensor_release(copy);
    return status;
}

hd_status hd_trainer_align(hd_trainer *trainer, hd_error **err) {
    hd_ranks *ranks = hd_trainer_ranks(trainer);
    if (!ranks || trainer->is_aligned)
        return HD_OK;
    const hd_graph *graph = trainer->model->graph;
    HD_TRY(hd_trainer_require_same(trainer, model_key(graph), "models", err));
    HD_TRY(hd_trainer_require_same(trainer, recipe_key(&trainer->options), "training options", err));
    HD_TRY(hd_trainer_require_same(trainer, (uint64_t)trainer->step, "checkpoints", err));
    for (const hd_value_info *info = graph->values; info < graph->values + graph->value_count; info++)
        if (info->kind == HD_VALUE_VARIABLE)
            HD_TRY(take_from_first_rank(ranks, info->tensor, err));
    for (size_t i = 0; trainer->step > 0 && i < trainer->learners.count; i++)
        for (int k = 0; k < trainer->optimizer->moments; k++)
            HD_TRY(take_from_first_rank(ranks, trainer->learners.items[i].moments[k], err));
    trainer->is_aligned = true;
    return HD_OK;
}

hd_scored_model hd_inline_shard(hd_graph *graph, hd_trainer *trainer, hd_value marker, const hd_value inputs[],
                                hd_value targets) {
    hd_graph_shard(graph, marker);
    hd_scored_model scored = hd_inline_with_loss(graph, trainer->model, trainer->options.loss, inputs, targets);
    if (scored.guesses_axis && !trainer->has_warned_of_axis)
        hd_warn(
            trainer->model->context,
            "%s: axes 1 and 2 of the output both fit the targets, and the classes are taken from axis 1; end "
            "the model in a softmax along the classes to say which it is",
            trainer->model->path);
    trainer->has_warned_of_axis |= scored.guesses_axis;
    bool is_mean = !hd_is_own_loss(trainer->options.loss) || trainer->model->emit_loss;
    if (marker != HD_NONE && is_mean) {
        scored.loss = hd_b_scale(&graph->builder, scored.loss, hd_shard_share(graph));
        if (scored.objective != HD_NONE)
            scored.objective = hd_b_scale(&graph->builder, scored.objective, hd_shard_share(graph));
    }
    return scored;
}

/* Backward meets the layers in reverse. The model's own order is the same for every rank, as a trace's is not.
 */
static size_t list_gradients(hd_graph *graph, const hd_trainer *trainer, hd_value gradients[],
                             hd_value *list[]) {
    const hd_graph *model = trainer->model->graph;
    hd_value **unmet = hd_arena_alloc(&graph->arena, model->value_count, sizeof *unmet);
    if (!unmet) {
        hd_b_check(&graph->builder, hd_fail_memory(&graph->builder.error));
        return 0;
    }
    size_t left = trainer->learners.count;
    for (size_t i = 0; i < left; i++)
        unmet[trainer->learners.items[i].value] = &gradients[i];
    for (size_t n = 0; n < model->node_count; n++)
        for (int i = 0; i < model->nodes[n].input_count; i++) {
            hd_value **entry = &unmet[model->nodes[n].in[i]];
            if (*entry)
                list[--left] = *entry;
            *entry = NULL;
        }
    for (size_t v = 0; v < model->value_count; v++)
        if (unmet[v])
            list[--left] = unmet[v];
    return trainer->learners.count;
}

static size_t list_statistics(hd_graph *graph, const hd_graph *model, const hd_value map[], hd_value *list[]) {
    size_t count = 0;
    for (size_t v = 1; v < model->value_count; v++)
        for (size_t i = 0; model->values[v].role.is_statistic && i < graph->assignment_count; i++) {
            hd_assignment *each = &graph->assignments[i];
            if (each->variable != map[v])
                continue;
            each->value = hd_b_scale(&graph->builder, each->value, hd_shard_share(graph));
            list[count++] = &each->value;
        }
    return count;
}

void hd_sum_step_over_ranks(hd_graph *graph, const hd_trainer *trainer, const hd_value map[], hd_value *loss,
                            hd_value gradients[]) {
    const hd_graph *model = trainer->model->graph;
    if (!hd_trainer_ranks(trainer) || !hd_b_ok(&graph->builder))
        return;
    hd_value **list = hd_arena_alloc(&graph->arena, 1 + model->value_count, sizeof *list);
    if (!list) {
        hd_b_check(&graph->builder, hd_fail_memory(&graph->builder.error));
        return;
    }
    size_t count = 0;
    if (loss)
        list[count++] = loss;
    if (gradients)
        count += list_gradients(graph, trainer, gradients, list + count);
    if (map && graph->context->local_batch_norm)
        count += list_statistics(graph, model, map, list + count);
    hd_graph_sum_in_buckets(graph, list, count);
}
