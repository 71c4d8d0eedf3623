/* Taking steps. One of a single batch is one program: forward, loss, backward and update. One of several runs a
 * program for each batch, which adds to the sums of the gradients, and then one that updates. A guard on
 * the loss comes before anything changes. */
#include <math.h>

#include "base/error.h"
#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/context.h"
#include "graph/evaluate.h"
#include "graph/fault.h"
#include "ops/compose.h"
#include "tensor/element.h"
#include "train/divergence.h"
#include "train/ranks.h"
#include "train/schedule.h"

/* The programs' inputs: these, and then the model's. */
enum {
    FEED_RATES_32,
    FEED_RATES_64,
    FEED_BATCH_COUNT,
    FEED_TARGETS,
    FEED_SHARD,
    FEED_RANDOM_STATE,
    FEED_MODEL
};

/* For each learner, in a trace. */
typedef struct traced_learners {
    hd_value *weights, *gradients; /* HD_NONE where there is none */
    const hd_value *map;           /* from the model's values, if the trace has the model */
} traced_learners;

static bool allocate_traced(hd_graph *graph, size_t count, traced_learners *out) {
    out->weights = hd_arena_alloc(&graph->arena, 2 * count, sizeof *out->weights);
    if (!out->weights) {
        hd_b_check(&graph->builder, hd_fail_memory(&graph->builder.error));
        return false;
    }
    out->gradients = out->weights + count;
    return true;
}

static bool emit_gradients(hd_graph *graph, hd_trainer *trainer, const hd_value inputs[], hd_value outputs[],
                           traced_learners *traced) {
    const hd_learners *learners = &trainer->learners;
    hd_builder *b = &graph->builder;
    if (!allocate_traced(graph, learners->count, traced))
        return false;
    b->random_state = inputs[FEED_RANDOM_STATE];
    hd_scored_model scored =
        hd_inline_shard(graph, trainer, inputs[FEED_SHARD], inputs + FEED_MODEL, inputs[FEED_TARGETS]);
    if (!hd_b_ok(b))
        return false;
    outputs[0] = scored.loss;
    traced->map = scored.map;
    for (size_t i = 0; i < trainer->watched_count; i++)
        outputs[1 + i] = scored.map[trainer->watched[i]];
    for (size_t i = 0; i < learners->count; i++)
        traced->weights[i] = scored.map[learners->items[i].value];
    hd_value objective = scored.objective != HD_NONE ? scored.objective : scored.loss;
    hd_graph_gradients(graph, objective, HD_NONE, traced->weights, learners->count, traced->gradients);
    bool has_work = trainer->conventions.updates_unreached;
    for (size_t i = 0; i < learners->count; i++)
        has_work |= traced->gradients[i] != HD_NONE;
    if (!has_work)
        hd_b_fail(b, HD_E_ARGUMENT, "there is nothing to train: %s",
                  learners->count ? "the loss depends on no parameter that is free to change"
                                  : "the model has no parameters, or all of them are frozen");
    return hd_b_ok(b);
}

static void emit_update(hd_graph *graph, const hd_trainer *trainer, const hd_learner *learner, hd_value weights,
                        hd_value gradient, const hd_value inputs[]) {
    hd_builder *b = &graph->builder;
    const hd_value_info *info = &trainer->model->graph->values[learner->value];
    const hd_type *type = &info->tensor->view.type;
    int moments = trainer->optimizer->moments;
    b->layer = learner->name;
    hd_update update = {.options = &trainer->options, .role = info->role};
    update.in[0] = weights != HD_NONE ? weights : hd_graph_add_variable(graph, NULL, info->tensor, info->role);
    update.in[1] = gradient != HD_NONE ? gradient : hd_b_full(b, type, 0);
    for (int k = 0; k < moments; k++)
        update.in[2 + k] = hd_graph_add_variable(graph, NULL, learner->moments[k], HD_STATISTIC);
    update.in[2 + moments] = inputs[type->dtype == HD_FLOAT64 ? FEED_RATES_64 : FEED_RATES_32];
    hd_add_l1_decay(b, &update);
    trainer->optimizer->emit(b, trainer->optimizer, &update);
    hd_limit_rows(b, &update);
    hd_b_assign(b, update.in[0], update.out[0]);
    for (int k = 0; k < moments; k++)
        hd_b_assign(b, update.in[2 + k], update.out[1 + k]);
}

static void emit_updates(hd_graph *graph, const hd_trainer *trainer, traced_learners traced,
                         const hd_value inputs[]) {
    const hd_learners *learners = &trainer->learners;
    graph->builder.layer = "clipping";
    hd_clip_gradients(&graph->builder, &trainer->options, trainer->conventions.clips_exactly, traced.gradients,
                      learners->count);
    for (size_t i = 0; i < learners->count; i++)
        if (traced.gradients[i] != HD_NONE || trainer->conventions.updates_unreached)
            emit_update(graph, trainer, &learners->items[i], traced.weights[i], traced.gradients[i], inputs);
}

static void guard_loss(hd_graph *graph, hd_value *loss) {
    graph->builder.layer = "loss";
    *loss = HD_APPLY(&graph->builder, guard, *loss);
}

static void step_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    traced_learners traced;
    if (!emit_gradients(graph, user, inputs, outputs, &traced))
        return;
    hd_sum_step_over_ranks(graph, user, traced.map, &outputs[0], traced.gradients);
    guard_loss(graph, &outputs[0]);
    emit_updates(graph, user, traced, inputs);
}

static void gather_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_trainer *trainer = user;
    hd_builder *b = &graph->builder;
    traced_learners traced;
    if (!emit_gradients(graph, trainer, inputs, outputs, &traced))
        return;
    hd_sum_step_over_ranks(graph, trainer, traced.map, &outputs[0], NULL); /* the gradients go once a step */
    guard_loss(graph, &outputs[0]);
    for (size_t i = 0; i < trainer->learners.count; i++) {
        hd_learner *learner = &trainer->learners.items[i];
        learner->reached = traced.gradients[i] != HD_NONE;
        if (!learner->reached)
            continue;
        b->layer = learner->name;
        hd_value sum = hd_graph_add_variable(graph, NULL, learner->sum, HD_STATISTIC);
        hd_b_assign(b, sum, HD_APPLY(b, add, sum, traced.gradients[i]));
    }
}

static void apply_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const hd_trainer *trainer = user;
    hd_builder *b = &graph->builder;
    traced_learners traced;
    if (!allocate_traced(graph, trainer->learners.count, &traced))
        return;
    for (size_t i = 0; i < trainer->learners.count; i++) {
        const hd_learner *learner = &trainer->learners.items[i];
        if (!learner->reached)
            continue;
        b->layer = learner->name;
        hd_value sum = hd_graph_add_variable(graph, NULL, learner->sum, HD_STATISTIC);
        traced.gradients[i] = HD_APPLY(b, div, sum, HD_APPLY(b, cast_like, inputs[FEED_BATCH_COUNT], sum));
        hd_b_assign(b, sum, hd_b_full(b, &learner->sum->view.type, 0));
    }
    hd_sum_step_over_ranks(graph, trainer, NULL, NULL, traced.gradients);
    emit_updates(graph, trainer, traced, inputs);
    outputs[0] = inputs[FEED_BATCH_COUNT];
}

static void loss_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_trainer *trainer = user;
    graph->builder.random_state = inputs[FEED_RANDOM_STATE];
    outputs[0] =
        hd_inline_shard(graph, trainer, inputs[FEED_SHARD], inputs + FEED_MODEL, inputs[FEED_TARGETS]).loss;
    hd_sum_step_over_ranks(graph, trainer, NULL, &outputs[0], NULL);
    graph->assignment_count = 0; /* running statistics stay as they are */
}

static uint64_t step_stamp(void *user) {
    return hd_model_stamp(((const hd_trainer *)user)->model, true);
}

static hd_status create_program(hd_trainer *trainer, hd_recipe *recipe, hd_program **out, hd_error **err) {
    bool takes_batch = recipe != apply_recipe, watches = takes_batch && recipe != loss_recipe;
    hd_program_spec spec = {.recipe = recipe,
                            .user = trainer,
                            .input_count =
                                takes_batch ? FEED_MODEL + trainer->model->graph->input_count : FEED_TARGETS,
                            .output_count = 1 + (watches ? trainer->watched_count : 0),
                            .training = true,
                            .stamp = step_stamp};
    return *out ? HD_OK : hd_program_create(trainer->model->context, &spec, out, err);
}

hd_status hd_trainer_prepare_steps(hd_trainer *trainer, hd_error **err) {
    HD_TRY(hd_tensor_zeros(&HD_TYPE(HD_INT64, 3), &trainer->random_state, err));
    trainer->feed = hd_alloc_array(FEED_MODEL + trainer->model->graph->input_count, sizeof *trainer->feed);
    trainer->results = hd_alloc_array(1 + trainer->watched_count, sizeof *trainer->results);
    if (!trainer->feed || !trainer->results)
        return hd_fail_memory(err);
    return create_program(trainer, step_recipe, &trainer->stepping, err);
}

static hd_status prepare_gathering(hd_trainer *trainer, hd_error **err) {
    for (size_t i = 0; i < trainer->learners.count; i++) {
        hd_learner *learner = &trainer->learners.items[i];
        if (!learner->sum)
            HD_TRY(hd_zeros_on(trainer->model->context->backend->device, &learner->moments[0]->view.type,
                               &learner->sum, err));
    }
    if (!trainer->batch_count)
        HD_TRY(hd_tensor_zeros(&(hd_type){.dtype = HD_FLOAT32}, &trainer->batch_count, err));
    HD_TRY(create_program(trainer, gather_recipe, &trainer->gathering, err));
    return create_program(trainer, apply_recipe, &trainer->applying, err);
}

static hd_status set_feed(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets, double rate,
                          hd_error **err) {
    HD_TRY(hd_trainer_bind(trainer, err));
    HD_TRY(hd_trainer_align(trainer, err));
    uint64_t seed = trainer->options.seed;
    if (trainer->waiting > 0) /* each batch of a step has its own draws */
        seed = hd_random_bits(seed, (uint64_t)trainer->waiting);
    hd_set_integer(&trainer->random_state->view, 0, (int64_t)seed);
    hd_set_integer(&trainer->random_state->view, 1, trainer->step);
    hd_set_integer(&trainer->random_state->view, 2, trainer->first_sample);
    trainer->random_state->view.storage->version++;
    double rates[HD_RATE_COUNT];
    hd_optimizer_rates(trainer->optimizer, &trainer->options, rate, trainer->step, rates);
    for (int width = 0; width < 2; width++) {
        hd_tensor *vector = trainer->feed[FEED_RATES_32 + width] = trainer->rates[width];
        if (!vector)
            continue;
        for (int i = 0; i < HD_RATE_COUNT; i++)
            hd_set_real(&vector->view, i, rates[i]);
        vector->view.storage->version++;
    }
    trainer->feed[FEED_BATCH_COUNT] = NULL;
    trainer->feed[FEED_TARGETS] = targets;
    trainer->feed[FEED_SHARD] = trainer->shard_marker;
    trainer->feed[FEED_RANDOM_STATE] = trainer->random_state;
    for (size_t i = 0; inputs && i < trainer->model->graph->input_count; i++)
        trainer->feed[FEED_MODEL + i] = inputs[i];
    return HD_OK;
}

/* A program that has failed may have left sums under way, in memory that it owns. */
static hd_status end_run(const hd_trainer *trainer, hd_status status, hd_error **err) {
    if (status != HD_OK)
        hd_background_stop(hd_trainer_ranks(trainer));
    return hd_error_within(err, status, "%s", trainer->model->path);
}

static hd_status run_batch(hd_trainer *trainer, hd_program *program, double *loss, hd_error **err) {
    for (size_t i = 0; i <= trainer->watched_count; i++) /* so that the run can use them again */
        hd_tensor_release(trainer->results[i]);
    hd_status status = hd_program_run(program, trainer->feed, trainer->results, err);
    if (status == HD_E_NUMERIC) { /* the guard's, which names no layer */
        hd_error_clear(err);
        hd_blame_batch(trainer, program, trainer->feed + FEED_MODEL, trainer->feed[FEED_TARGETS]);
        return hd_fail_for_loss(trainer, trainer->step + 1, err);
    }
    if (status == HD_OK) {
        *loss = hd_get_real(&trainer->results[0]->view, 0);
        trainer->diverged = false;
    }
    return end_run(trainer, status, err);
}

static hd_status gather(hd_trainer *trainer, double *loss, hd_error **err) {
    HD_TRY(prepare_gathering(trainer, err));
    HD_TRY(run_batch(trainer, trainer->gathering, loss, err));
    trainer->waiting++;
    return HD_OK;
}

static hd_status apply_gathered(hd_trainer *trainer, hd_error **err) {
    hd_set_real(&trainer->batch_count->view, 0, (double)trainer->waiting);
    trainer->batch_count->view.storage->version++;
    trainer->feed[FEED_BATCH_COUNT] = trainer->batch_count;
    hd_tensor *unwanted;
    hd_status status = hd_program_run(trainer->applying, trainer->feed, &unwanted, err);
    hd_tensor_release(unwanted);
    if (status == HD_OK)
        trainer->waiting = 0;
    return end_run(trainer, status, err);
}

static hd_status gather_and_apply(hd_trainer *trainer, double *loss, hd_error **err) {
    HD_TRY(gather(trainer, loss, err));
    return apply_gathered(trainer, err);
}

static hd_status add_to_sum(const hd_trainer *trainer, hd_learner *learner, hd_tensor *gradient,
                            hd_error **err) {
    learner->reached = true;
    if (!gradient)
        return HD_OK;
    if (trainer->waiting == 0)
        return hd_tensor_set(learner->sum, gradient, err);
    hd_tensor *total;
    HD_TRY(hd_evaluate(trainer->model->context, (hd_operation){&hd_op_add, NULL},
                       (hd_tensor *[]){learner->sum, gradient}, 2, &total, 1, err));
    hd_status status = hd_tensor_set(learner->sum, total, err);
    hd_tensor_release(total);
    return status;
}

hd_status hd_trainer_take_gradients(hd_trainer *trainer, const hd_bundle *gradients, double loss, bool is_last,
                                    double rate, hd_error **err) {
    HD_TRY(set_feed(trainer, NULL, NULL, rate, err));
    if (!isfinite(loss))
        return hd_fail_for_given_loss(trainer, err);
    trainer->diverged = false;
    HD_TRY(prepare_gathering(trainer, err));
    for (size_t i = 0; i < trainer->learners.count; i++) {
        hd_learner *learner = &trainer->learners.items[i];
        HD_TRY(add_to_sum(trainer, learner, hd_bundle_find(gradients, learner->name), err));
    }
    trainer->waiting++;
    if (is_last)
        HD_TRY(apply_gathered(trainer, err));
    trainer->step += is_last;
    return HD_OK;
}

hd_status hd_trainer_advance(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets, double rate,
                             double *loss, hd_error **err) {
    HD_TRY(set_feed(trainer, inputs, targets, rate, err));
    HD_TRY(trainer->waiting ? gather_and_apply(trainer, loss, err)
                            : run_batch(trainer, trainer->stepping, loss, err));
    trainer->step++;
    return HD_OK;
}

hd_status hd_trainer_gather(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets, double *loss,
                            hd_error **err) {
    HD_TRY(set_feed(trainer, inputs, targets, 0, err));
    return gather(trainer, loss, err);
}

hd_status hd_trainer_try_loss(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets,
                              bool *is_finite, hd_error **err) {
    hd_program *program = NULL;
    hd_tensor *loss;
    HD_TRY(set_feed(trainer, inputs, targets, 0, err));
    HD_TRY(create_program(trainer, loss_recipe, &program, err));
    hd_status status = end_run(trainer, hd_program_run(program, trainer->feed, &loss, err), err);
    *is_finite = status == HD_OK && isfinite(hd_get_real(&loss->view, 0));
    hd_tensor_release(loss);
    hd_program_destroy(program);
    return status;
}

static double rate_without_data(const hd_trainer *trainer) {
    return hd_schedule_rate(&trainer->options, trainer->step, trainer->options.steps);
}

hd_status hd_trainer_step(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets, double *loss,
                          hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(inputs, err);
    HD_TRY(hd_trainer_find_shard(trainer, inputs, err));
    double unwanted;
    return hd_trainer_advance(trainer, inputs, targets, rate_without_data(trainer), loss ? loss : &unwanted,
                              err);
}

hd_status hd_trainer_accumulate(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets, double *loss,
                                hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(inputs, err);
    HD_TRY(hd_trainer_find_shard(trainer, inputs, err));
    double unwanted;
    return hd_trainer_gather(trainer, inputs, targets, loss ? loss : &unwanted, err);
}

hd_status hd_trainer_profile(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets, uint32_t runs,
                             hd_profile **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(inputs, err);
    HD_TRY(hd_trainer_find_shard(trainer, inputs, err));
    HD_TRY(set_feed(trainer, inputs, targets, rate_without_data(trainer), err));
    hd_status status = hd_program_profile(trainer->stepping, trainer->feed, runs, out, err);
    if (status == HD_OK)
        trainer->step += runs;
    return end_run(trainer, status, err);
}
