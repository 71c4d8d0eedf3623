/* The training loop. All that it does at a step follows from the trainer's state, so it can begin anywhere. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/options.h"
#include "base/random.h"
#include "base/text.h"
#include "data/loader.h"
#include "graph/standardize.h"
#include "tensor/element.h"
#include "train/divergence.h"
#include "train/ranks.h"
#include "train/schedule.h"

typedef struct fitting {
    hd_trainer *trainer;
    hd_dataset *dataset;
    hd_fit_options watch;
    hd_part held_out; /* HD_PART_TRAINING if nothing is */
    int64_t samples, batch, steps_per_epoch;
    int64_t schedule_length, last_step;
    int64_t saved_at;     /* the step of the latest checkpoint, or -1 */
    double loss_sum;      /* over the samples of this epoch */
    int64_t loss_samples; /* fewer than it has had, if hd_trainer_step took some of its steps */
    double lr;
    hd_loader *loader;
    hd_batch latest; /* borrowed from the loader; it has no samples before the first step */
} fitting;

static hd_status measure_run(fitting *run, hd_error **err) {
    hd_train_options *options = &run->trainer->options;
    run->batch = hd_min(options->batch, run->samples);
    run->steps_per_epoch = hd_ceil_div(run->samples, run->batch);
    if (!hd_checked_mul(options->epochs, run->steps_per_epoch, &run->schedule_length))
        return hd_fail(err, HD_E_ARGUMENT, "%" PRId64 " epochs are too many", options->epochs);
    if (options->epochs == 0)
        run->schedule_length = options->steps;
    if (options->steps > 0 && run->trainer->given.options.epochs > 0)
        options->steps = hd_min(options->steps, run->schedule_length);
    run->last_step = options->steps > 0 ? options->steps : run->schedule_length;
    return HD_OK;
}

static hd_status open_loader(const fitting *run, int64_t first_step, const hd_ranks *ranks, hd_loader **out,
                             hd_error **err) {
    hd_loader_settings settings = {HD_PART_TRAINING,           run->batch, true,
                                   run->trainer->options.seed, first_step, ranks};
    return hd_loader_create(run->dataset, &settings, out, err);
}

static uint64_t hash_elements(uint64_t key, const hd_tensor *tensor) {
    return hd_hash_bytes(key, hd_view_data(&tensor->view), hd_type_bytes(&tensor->view.type));
}

/* Fresh weights are drawn for numbers near 1, and learn little from much larger ones. */
static void warn_of_large_samples(const hd_model *model, const hd_view *samples) {
    enum { LARGE = 100 };
    if (strcmp(model->format, "json") != 0 || hd_graph_find(model->graph, HD_INPUT_MEAN) != HD_NONE)
        return;
    double largest = 0;
    for (int64_t i = 0, count = hd_type_count(&samples->type); i < count; i++)
        largest = fmax(largest, fabs(hd_get_real(samples, i)));
    if (largest > LARGE)
        hd_warn(model->context,
                "the samples reach %g; a new network learns far better if they are scaled (--standardize)",
                largest);
}

/* The very first batch stands for the data: it shows a change of files, split, preparation or augmentation. */
static hd_status check_same_data(const fitting *run, hd_error **err) {
    hd_trainer *trainer = run->trainer;
    hd_data_mark then = trainer->data, now = {.samples = run->samples};
    if (trainer->step > 0 && then.samples > 0 && then.samples != now.samples)
        return hd_fail(err, HD_E_ARGUMENT,
                       "the run so far had %" PRId64 " training samples, but this data has %" PRId64
                       "; go on with the same data and validation share, or start a new run",
                       then.samples, now.samples);
    hd_loader *loader;
    hd_batch batch;
    HD_TRY(open_loader(run, 0, NULL, &loader, err));
    hd_status status = hd_loader_next(loader, &batch, err);
    if (status == HD_OK) {
        now.fingerprint = hash_elements(hash_elements(0, batch.samples), batch.targets);
        trainer->data = now;
        if (trainer->step == 0)
            warn_of_large_samples(trainer->model, &batch.samples->view);
        if (trainer->step > 0 && then.samples > 0 && then.fingerprint != now.fingerprint)
            hd_warn(trainer->model->context,
                    "the data, its preparation or its augmentation differs from that of "
                    "the run so far");
    }
    hd_loader_destroy(loader);
    return status;
}

static hd_status note_class_names(hd_model *model, const hd_dataset_info *data, hd_error **err) {
    json_t *list = json_array();
    bool whole = list != NULL;
    for (size_t i = 0; i < data->class_count && whole; i++) {
        json_t *name = json_string(data->class_names[i]);
        if (!name) { /* it is not UTF-8, as a folder's name may be */
            hd_buffer escaped = {0};
            hd_buffer_append_printable(&escaped, data->class_names[i], false);
            name = escaped.failed ? NULL : json_string(hd_buffer_text(&escaped));
            hd_buffer_free(&escaped);
        }
        whole = json_array_append_new(list, name) == 0;
    }
    char *text = whole ? json_dumps(list, 0) : NULL;
    hd_status status =
        text ? hd_model_set_metadata(model, HD_METADATA_CLASSES, text, err) : hd_fail_memory(err);
    free(text);
    json_decref(list);
    return status;
}

static hd_status note_data(hd_model *model, const hd_dataset *dataset, hd_error **err) {
    hd_dataset_info data = {.struct_size = sizeof data};
    HD_TRY(hd_dataset_describe(dataset, &data, err));
    if (data.class_names)
        HD_TRY(note_class_names(model, &data, err));
    return data.preparation ? hd_model_set_metadata(model, HD_METADATA_INPUT, data.preparation, err) : HD_OK;
}

/* Adds a recorded step, counted from 0, to the mean of its epoch. */
static void count_step(fitting *run, int64_t step) {
    double loss = hd_curve_loss(&run->trainer->curve, step);
    int64_t before = step % run->steps_per_epoch * run->batch,
            count = hd_min(run->batch, run->samples - before);
    if (before == 0) {
        run->loss_sum = 0;
        run->loss_samples = 0;
    }
    if (!isnan(loss)) {
        run->loss_sum += loss * (double)count;
        run->loss_samples += count;
    }
}

static hd_train_event present_state(const fitting *run) {
    const hd_curve *curve = &run->trainer->curve;
    int64_t step = run->trainer->step, epoch = hd_max(1, hd_ceil_div(step, run->steps_per_epoch));
    int64_t before = (epoch - 1) * run->steps_per_epoch;
    int64_t steps = hd_min(hd_max(run->last_step, step) - before, run->steps_per_epoch);
    return (hd_train_event){.step = step,
                            .last_step = run->last_step,
                            .epoch = epoch,
                            .last_epoch = hd_ceil_div(run->last_step, run->steps_per_epoch),
                            .done = hd_min((step - before) * run->batch, run->samples),
                            .total = hd_min(steps * run->batch, run->samples),
                            .loss = curve->loss_count ? curve->losses[curve->loss_count - 1] : NAN,
                            .lr = run->lr,
                            .mean_loss = run->loss_samples ? run->loss_sum / (double)run->loss_samples : NAN};
}

/* A step's loss vouches only for the weights before its update. Those after it may be finite and yet overflow,
 * so they are tried before they replace a checkpoint. */
static hd_status save_checkpoint(fitting *run, hd_error **err) {
    hd_trainer *trainer = run->trainer;
    if (!run->watch.checkpoint || run->saved_at == trainer->step)
        return HD_OK;
    bool is_good = true;
    if (run->latest.samples) {
        HD_TRY(hd_trainer_set_shard(trainer, run->latest.shard, err));
        HD_TRY(hd_trainer_try_loss(trainer, (hd_tensor *[]){run->latest.samples, NULL}, run->latest.targets,
                                   &is_good, err));
    }
    HD_TRY(is_good ? hd_trainer_save(trainer, run->watch.checkpoint, err)
                   : hd_trainer_check_finite(trainer, err));
    if (!is_good)
        hd_warn(trainer->model->context,
                "%s is left as it was, because the weights after step %" PRId64
                " give a loss that is not finite",
                run->watch.checkpoint, trainer->step);
    run->saved_at = trainer->step;
    return HD_OK;
}

/* Evaluates an epoch that has just ended, or whose evaluation an earlier run did not finish. */
static hd_status close_epoch(fitting *run, hd_error **err) {
    hd_trainer *trainer = run->trainer;
    hd_curve *curve = &trainer->curve;
    if (trainer->step == 0 || trainer->step % run->steps_per_epoch != 0 ||
        (curve->point_count > 0 && curve->points[curve->point_count - 1].step == (double)trainer->step))
        return HD_OK;
    hd_evaluation result = {.struct_size = sizeof result, .loss = NAN, .accuracy = NAN};
    hd_train_event event = present_state(run);
    if (run->held_out != HD_PART_TRAINING) {
        HD_TRY(hd_trainer_evaluate(trainer, run->dataset, run->held_out, &run->watch, &result, err));
        if (!isfinite(result.loss))
            return hd_fail_for_loss(trainer, trainer->step, err);
        event.evaluation = &result;
    }
    hd_curve_point point = {(double)trainer->step, run->held_out, result.loss, result.accuracy};
    HD_TRY(hd_curve_add_point(curve, point, err));
    return hd_announce(trainer, &run->watch, HD_EVENT_EPOCH, event, err);
}

static hd_status take_steps(fitting *run, hd_error **err) {
    hd_trainer *trainer = run->trainer;
    int64_t period = run->watch.checkpoint_every ? run->watch.checkpoint_every : run->steps_per_epoch;
    while (trainer->step < run->last_step) {
        int64_t step = trainer->step;
        const hd_batch *batch = &run->latest;
        double loss;
        HD_TRY(
            hd_curve_reserve(&trainer->curve, step, run->steps_per_epoch - step % run->steps_per_epoch, err));
        HD_TRY(hd_loader_next(run->loader, &run->latest, err));
        HD_TRY(hd_trainer_set_shard(trainer, batch->shard, err));
        run->lr =
            hd_milestone_rate(&trainer->options, &trainer->conventions.milestones, step, run->schedule_length);
        HD_TRY(hd_trainer_advance(trainer, (hd_tensor *[]){batch->samples, NULL}, batch->targets, run->lr,
                                  &loss, err));
        hd_curve_set_loss(&trainer->curve, step, loss);
        count_step(run, step);
        HD_TRY(hd_announce(trainer, &run->watch, HD_EVENT_STEP, present_state(run), err));
        HD_TRY(close_epoch(run, err));
        if (trainer->step % period == 0)
            HD_TRY(save_checkpoint(run, err));
    }
    return hd_trainer_check_finite(trainer, err);
}

static hd_status prepare(fitting *run, hd_error **err) {
    hd_trainer *trainer = run->trainer;
    if (run->watch.checkpoint_every < 0)
        return hd_fail(err, HD_E_ARGUMENT, "checkpoint_every must be 0 or more");
    if (run->watch.checkpoint && hd_is_first_rank(hd_trainer_ranks(trainer)))
        HD_TRY(hd_check_writable(run->watch.checkpoint, err));
    run->held_out = hd_dataset_count(run->dataset, HD_PART_VALIDATION) ? HD_PART_VALIDATION
                    : hd_dataset_count(run->dataset, HD_PART_TEST)     ? HD_PART_TEST
                                                                       : HD_PART_TRAINING;
    hd_loss loss;
    HD_TRY(hd_trainer_check_data(trainer, run->dataset, HD_PART_TRAINING, &loss, err));
    if (run->held_out != HD_PART_TRAINING)
        HD_TRY(hd_trainer_check_data(trainer, run->dataset, run->held_out, &loss, err));
    run->samples = hd_dataset_count(run->dataset, HD_PART_TRAINING);
    HD_TRY(measure_run(run, err));
    hd_warn_of_idle_ranks(trainer->model->context, run->batch);
    HD_TRY(check_same_data(run, err));
    trainer->options.loss = hd_loss_name(loss.kind);
    HD_TRY(hd_trainer_require_same(trainer, (uint64_t)run->samples, "numbers of training samples", err));
    HD_TRY(hd_trainer_require_same(trainer, (uint64_t)trainer->step, "checkpoints", err));
    int64_t latest = hd_max(trainer->step - 1, 0);
    for (int64_t step = latest - latest % run->steps_per_epoch; step < trainer->step; step++)
        count_step(run, step);
    return note_data(trainer->model, run->dataset, err);
}

static hd_status train(fitting *run, hd_error **err) {
    HD_TRY(hd_announce(run->trainer, &run->watch, HD_EVENT_START, present_state(run), err));
    HD_TRY(close_epoch(run, err));
    HD_TRY(open_loader(run, run->trainer->step, hd_trainer_ranks(run->trainer), &run->loader, err));
    return take_steps(run, err);
}

static hd_status finish(fitting *run, hd_status status, hd_error **err) {
    if (status != HD_E_CANCELLED)
        return status == HD_OK ? save_checkpoint(run, err) : status;
    hd_error_clear(err); /* a failure to save matters more */
    HD_TRY(save_checkpoint(run, err));
    return hd_fail(err, HD_E_CANCELLED, "training was cancelled at step %" PRId64, run->trainer->step);
}

hd_status hd_trainer_fit(hd_trainer *trainer, hd_dataset *dataset, const hd_fit_options *options,
                         hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(dataset, err);
    fitting run = {.trainer = trainer, .dataset = dataset, .saved_at = -1};
    HD_TRY(hd_options_read(&run.watch, sizeof run.watch, options, err));
    run.watch.struct_size = sizeof run.watch; /* it is passed on to evaluations */
    HD_TRY(prepare(&run, err));
    hd_status status = finish(&run, train(&run, err), err);
    hd_loader_destroy(run.loader);
    return status;
}
