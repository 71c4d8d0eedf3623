#include "train/trainer.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "graph/context.h"

static hd_status read_model_defaults(const hd_model *model, hd_settings *out, hd_error **err) {
    const char *text = hd_model_metadata(model, HD_METADATA_TRAINING);
    bool has_loss = model->emit_loss || hd_model_metadata(model, HD_METADATA_LOSS);
    if (!text && !has_loss)
        return HD_OK;
    json_t *json = json_loads(text ? text : "{}", JSON_REJECT_DUPLICATES, NULL);
    if (has_loss && json_is_object(json) && !json_object_get(json, "loss"))
        json_object_set_new(json, "loss", json_string(hd_loss_name(HD_LOSS_OWN)));
    hd_status status = hd_settings_from_json(json, out, err);
    json_decref(json);
    return hd_error_within(err, status, "%s: training defaults", model->path);
}

hd_status hd_trainer_create(hd_model *model, const hd_train_options *options, hd_trainer **out,
                            hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(model, err);
    hd_settings given, from_model = {0};
    HD_TRY(hd_settings_from_options(options, &given, err));
    HD_TRY(read_model_defaults(model, &from_model, err));
    hd_trainer *trainer = hd_alloc(sizeof *trainer);
    if (!trainer)
        return hd_fail_memory(err);
    trainer->model = hd_model_retain(model);
    trainer->given = given;
    trainer->from_model = from_model;
    trainer->options = hd_settings_resolve(&given, &(hd_settings){0}, &from_model);
    trainer->optimizer = hd_optimizer_named(trainer->options.optimizer);
    *out = trainer;
    return HD_OK;
}

static void free_learners(hd_learners *learners) {
    for (size_t i = 0; i < learners->count; i++) {
        hd_free(learners->items[i].name);
        hd_tensor_release(learners->items[i].sum);
        for (int k = 0; k < HD_MOST_MOMENTS; k++)
            hd_tensor_release(learners->items[i].moments[k]);
    }
    hd_free(learners->items);
}

void hd_trainer_unbind(hd_trainer *trainer) {
    hd_program_destroy(trainer->stepping);
    hd_program_destroy(trainer->gathering);
    hd_program_destroy(trainer->applying);
    hd_program_destroy(trainer->evaluating);
    for (size_t i = 0; trainer->results && i <= trainer->watched_count; i++)
        hd_tensor_release(trainer->results[i]);
    hd_free(trainer->results);
    hd_tensor_release(trainer->batch_count);
    hd_free(trainer->feed);
    hd_tensor_release(trainer->random_state);
    hd_tensor_release(trainer->rates[0]);
    hd_tensor_release(trainer->rates[1]);
    trainer->stepping = trainer->gathering = trainer->applying = trainer->evaluating = NULL;
    trainer->feed = trainer->results = NULL;
    trainer->is_aligned = false;
    trainer->random_state = trainer->batch_count = trainer->rates[0] = trainer->rates[1] = NULL;
}

void hd_trainer_watch(hd_trainer *trainer, const hd_value values[], size_t count) {
    hd_trainer_unbind(trainer);
    trainer->watched = values;
    trainer->watched_count = count;
}

void hd_trainer_restart(hd_trainer *trainer, int64_t step) {
    hd_trainer_unbind(trainer);
    for (size_t i = 0; i < trainer->learners.count; i++) {
        hd_tensor_release(trainer->learners.items[i].sum);
        trainer->learners.items[i].sum = NULL;
    }
    hd_curve_free(&trainer->curve);
    trainer->data = (hd_data_mark){0};
    trainer->step = step;
    trainer->waiting = 0;
    trainer->diverged = false;
}

void hd_trainer_release(hd_trainer *trainer) {
    if (!trainer)
        return;
    hd_trainer_unbind(trainer);
    free_learners(&trainer->learners);
    hd_curve_free(&trainer->curve);
    hd_free(trainer->confusion);
    hd_tensor_release(trainer->shard_marker);
    hd_model_release(trainer->model);
    hd_free(trainer);
}

hd_status hd_trainer_get_options(const hd_trainer *trainer, hd_train_options *options, hd_error **err) {
    HD_REQUIRE(trainer, err);
    return hd_options_write(options, &trainer->options, sizeof trainer->options, err);
}

int64_t hd_trainer_step_count(const hd_trainer *trainer) {
    return trainer->step;
}

hd_status hd_trainer_set_step_count(hd_trainer *trainer, int64_t steps, hd_error **err) {
    HD_REQUIRE(trainer, err);
    if (steps < 0 || steps > (int64_t)1 << 53)
        return hd_fail(err, HD_E_ARGUMENT, "the count of steps is %" PRId64 "; it must be from 0 to 2^53",
                       steps);
    if (trainer->diverged)
        return hd_trainer_check_finite(trainer, err);
    hd_trainer_restart(trainer, steps);
    return HD_OK;
}

const char *hd_trainer_cpu_fallback(const hd_trainer *trainer, size_t index) {
    const hd_program *latest = trainer->gathering ? trainer->gathering : trainer->stepping;
    return latest ? hd_program_cpu_fallback(latest, index) : NULL;
}

bool hd_learns(const hd_value_info *info) {
    return info->kind == HD_VALUE_VARIABLE && !info->role.is_statistic && !info->role.frozen &&
           info->role.rate_multiplier != 0 && hd_is_float(info->tensor->view.type.dtype);
}

hd_status hd_zeros_on(hd_device *device, const hd_type *type, hd_tensor **out, hd_error **err) {
    hd_tensor *zeros;
    HD_TRY(hd_tensor_zeros(type, &zeros, err));
    hd_status status = hd_tensor_place(zeros, device, out, err);
    hd_tensor_release(zeros);
    return status;
}

static const hd_learner *find_learner(const hd_learners *learners, const hd_value_info *info) {
    for (const hd_learner *old = learners->items; learners->count && old < learners->items + learners->count;
         old++)
        if (strcmp(old->name, info->name) == 0 &&
            hd_same_type(&old->moments[0]->view.type, &info->tensor->view.type))
            return old;
    return NULL;
}

static hd_status add_learner(hd_trainer *trainer, hd_value value, hd_learners *to, hd_error **err) {
    const hd_value_info *info = &trainer->model->graph->values[value];
    const hd_type *type = &info->tensor->view.type;
    if (type->dtype != HD_FLOAT32 && type->dtype != HD_FLOAT64)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "%s: parameter '%s' is %s, in which small updates are lost; train "
                       "a float32 model",
                       trainer->model->path, info->name, hd_dtype_name(type->dtype));
    hd_tensor **rates = &trainer->rates[type->dtype == HD_FLOAT64];
    if (!*rates)
        HD_TRY(hd_tensor_zeros(&HD_TYPE(type->dtype, HD_RATE_COUNT), rates, err));
    hd_learner *learner = &to->items[to->count++];
    *learner = (hd_learner){.name = hd_strdup(info->name), .value = value};
    if (!learner->name)
        return hd_fail_memory(err);
    const hd_learner *old = find_learner(&trainer->learners, info);
    if (old && old->sum) {
        learner->sum = hd_tensor_retain(old->sum);
        learner->reached = old->reached;
    }
    for (int k = 0; k < trainer->optimizer->moments; k++) {
        if (old && old->moments[k])
            learner->moments[k] = hd_tensor_retain(old->moments[k]);
        else
            HD_TRY(hd_zeros_on(trainer->model->context->backend->device, type, &learner->moments[k], err));
    }
    return HD_OK;
}

static hd_status gather_learners(hd_trainer *trainer, hd_error **err) {
    const hd_graph *graph = trainer->model->graph;
    hd_learners fresh = {.items = hd_alloc_array(graph->value_count, sizeof *fresh.items)};
    hd_status status = fresh.items ? HD_OK : hd_fail_memory(err);
    for (size_t v = 1; v < graph->value_count && status == HD_OK; v++)
        if (hd_learns(&graph->values[v]))
            status = add_learner(trainer, (hd_value)v, &fresh, err);
    free_learners(status == HD_OK ? &trainer->learners : &fresh);
    if (status == HD_OK)
        trainer->learners = fresh;
    return status;
}

hd_status hd_trainer_bind(hd_trainer *trainer, hd_error **err) {
    hd_model *model = trainer->model;
    if (trainer->stepping && trainer->bound_revision == model->revision)
        return HD_OK;
    hd_trainer_unbind(trainer);
    HD_TRY(hd_model_place(model, err));
    HD_TRY(gather_learners(trainer, err));
    trainer->bound_revision = model->revision;
    return hd_trainer_prepare_steps(trainer, err);
}
