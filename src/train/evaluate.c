#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"
#include "data/loader.h"
#include "tensor/element.h"
#include "train/divergence.h"
#include "train/ranks.h"

enum { MOST_CONFUSED_CLASSES = 4096 };

hd_status hd_announce(const hd_trainer *trainer, const hd_fit_options *watch, hd_event_kind kind,
                      hd_train_event event, hd_error **err) {
    event.struct_size = sizeof event;
    event.kind = kind;
    int64_t stops = watch->on_event && !watch->on_event(watch->user, &event);
    HD_TRY(hd_ranks_max(hd_trainer_ranks(trainer), &stops, 1, err));
    return stops ? hd_fail(err, HD_E_CANCELLED, "the work was cancelled") : HD_OK;
}

/* For an output that follows from a shape that depends on data, and so cannot be inferred. */
static hd_status declared_output(const hd_port *port, int64_t batch, hd_type *out, hd_error **err) {
    *out = port->type;
    if (out->rank > 0 && out->dims[0] < 0)
        out->dims[0] = batch;
    if (out->rank < 0 || hd_type_check(out, NULL) != HD_OK)
        return hd_fail(err, HD_E_SHAPE,
                       "the shape of output '%s' depends on the data, so no targets fit it; declare its sizes",
                       port->name);
    return HD_OK;
}

/* A model's own loss tells no classes apart, unless it has probabilities that suit the targets. */
static hd_status check_own_loss(const hd_graph *graph, const hd_type *samples, const hd_type *targets,
                                hd_loss *loss, hd_error **err) {
    hd_graph narrowed = *graph;
    narrowed.outputs = hd_squashed_output(graph);
    narrowed.output_count = 1;
    hd_type *types = hd_alloc_array(graph->value_count, sizeof *types);
    hd_status status = !types             ? HD_E_MEMORY
                       : narrowed.outputs ? hd_graph_infer(&narrowed, (hd_type[]){*samples, {0}}, types, NULL)
                                          : HD_E_SHAPE;
    if (status != HD_OK || hd_loss_choose(NULL, &types[narrowed.outputs->value], targets, loss, NULL) != HD_OK)
        *loss = (hd_loss){0};
    loss->kind = HD_LOSS_OWN;
    hd_free(types);
    return status == HD_E_MEMORY ? hd_fail_memory(err) : HD_OK;
}

static hd_status check_batch(const hd_trainer *trainer, const hd_dataset *dataset, int64_t count, hd_loss *loss,
                             hd_error **err) {
    const hd_graph *graph = trainer->model->graph;
    hd_type samples, targets;
    hd_dataset_batch_types(dataset, count, &samples, &targets);
    const hd_type *declared = &graph->inputs[0].type;
    if (declared->rank > 0 && declared->dims[0] >= 0 && declared->dims[0] != count)
        return hd_fail(err, HD_E_SHAPE,
                       "it takes only batches of %" PRId64 ", and this data makes one of %" PRId64
                       "; free its batch size (hd_model_free_batch), or export it with a free one",
                       declared->dims[0], count);
    HD_TRY(hd_port_check(&graph->inputs[0], &samples, err));
    bool is_own = hd_is_own_loss(trainer->options.loss);
    if (is_own && !trainer->model->emit_loss)
        return check_own_loss(graph, &samples, &targets, loss, err);
    if (is_own && !hd_is_integer(targets.dtype))
        return hd_loss_choose(trainer->options.loss, NULL, &targets, loss, err);
    hd_type *types = hd_alloc_array(graph->value_count, sizeof *types);
    if (!types)
        return hd_fail_memory(err);
    hd_type *output = &types[graph->outputs[0].value];
    hd_status status = hd_graph_infer(graph, &samples, types, err);
    if (status == HD_OK && output->dtype == HD_NO_DTYPE)
        status = declared_output(&graph->outputs[0], count, output, err);
    if (status == HD_OK)
        status = hd_loss_choose(is_own ? NULL : trainer->options.loss, output, &targets, loss, err);
    if (is_own) /* the usual loss has only told the classes */
        loss->kind = HD_LOSS_OWN;
    hd_free(types);
    return status;
}

/* The names show a class that is only another's misspelling. */
static hd_status fail_classes(const hd_dataset_info *data, int64_t classes, hd_error **err) {
    enum { SHOWN = 12 };
    hd_buffer names = {0};
    for (size_t i = 0; data->class_names && i < data->class_count && i < SHOWN; i++)
        hd_buffer_printf(&names, "%s'%.40s'", i ? ", " : "\nthe data has ", data->class_names[i]);
    hd_error_set(err,
                 "it tells %" PRId64 " classes apart, but the data has %zu; train it with a new head "
                 "(--replace-head)%s%s",
                 classes, data->class_count, hd_buffer_text(&names),
                 names.size && data->class_count > SHOWN ? " and more" : "");
    hd_buffer_free(&names);
    return HD_E_SHAPE;
}

static hd_status check_part(const hd_trainer *trainer, const hd_dataset *dataset, hd_part part, hd_loss *loss,
                            hd_error **err) {
    size_t inputs = trainer->model->graph->input_count;
    if (inputs != 1 && !(inputs == 2 && hd_is_own_loss(trainer->options.loss) && !trainer->model->emit_loss))
        return hd_fail(err, HD_E_SHAPE,
                       "it has %zu inputs, but a data set feeds one; give it your own batches "
                       "with hd_trainer_step",
                       inputs);
    int64_t count = hd_dataset_count(dataset, part), batch = hd_min(trainer->options.batch, count);
    if (count == 0)
        return hd_fail(err, HD_E_ARGUMENT, "the data has no samples in its %s part",
                       part == HD_PART_TEST         ? "test"
                       : part == HD_PART_VALIDATION ? "validation"
                                                    : "training");
    HD_TRY(check_batch(trainer, dataset, batch, loss, err));
    if (count % batch != 0)
        HD_TRY(check_batch(trainer, dataset, count % batch, loss, err));
    hd_dataset_info data = {.struct_size = sizeof data};
    HD_TRY(hd_dataset_describe(dataset, &data, err));
    if (loss->classes > 0 && (int64_t)data.class_count > loss->classes)
        return fail_classes(&data, loss->classes, err);
    return HD_OK;
}

hd_status hd_trainer_check_data(const hd_trainer *trainer, const hd_dataset *dataset, hd_part part,
                                hd_loss *loss, hd_error **err) {
    hd_status status = check_part(trainer, dataset, part, loss, err);
    return hd_error_within(err, status, "%s", trainer->model->path);
}

/* From the samples, the targets and the shard to the loss and the chosen classes. */
static void evaluation_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_trainer *trainer = user;
    hd_scored_model scored =
        hd_inline_shard(graph, trainer, inputs[2], (hd_value[]){inputs[0], HD_NONE}, inputs[1]);
    outputs[0] = scored.loss;
    outputs[1] = scored.chosen != HD_NONE ? scored.chosen : hd_b_scalar(&graph->builder, HD_INT64, 0);
}

static uint64_t evaluation_stamp(void *user) {
    return hd_model_stamp(((const hd_trainer *)user)->model, false);
}

typedef struct tally {
    int64_t classes; /* of the data; the matrix has one more, for other choices */
    int64_t *matrix;
    int64_t samples, right, choices, others;
    double loss;
} tally;

static void count_choices(tally *sum, const hd_tensor *targets, const hd_tensor *chosen) {
    for (int64_t i = 0, count = hd_tensor_count(targets); i < count; i++) {
        int64_t truth = hd_get_integer(&targets->view, i);
        int64_t choice = hd_min(hd_get_integer(&chosen->view, i), sum->classes);
        if (truth < 0 || truth >= sum->classes)
            continue;
        sum->choices++;
        sum->right += choice == truth;
        sum->others += choice == sum->classes;
        if (sum->matrix)
            sum->matrix[truth * (sum->classes + 1) + choice]++;
    }
}

static hd_status tally_part(hd_trainer *trainer, hd_loader *loader, int64_t total, const hd_fit_options *watch,
                            tally *sum, hd_error **err) {
    while (sum->samples < total) {
        hd_batch batch;
        hd_tensor *outputs[2];
        HD_TRY(hd_loader_next(loader, &batch, err));
        HD_TRY(hd_trainer_set_shard(trainer, batch.shard, err));
        hd_tensor *inputs[] = {batch.samples, batch.targets, trainer->shard_marker};
        hd_status status = hd_program_run(trainer->evaluating, inputs, outputs, err);
        if (status != HD_OK)
            return hd_error_within(err, status, "%s", trainer->model->path);
        sum->samples += batch.count;
        double loss = hd_get_real(&outputs[0]->view, 0);
        if (!isfinite(loss) && isfinite(sum->loss) && !trainer->diverged)
            hd_blame_batch(trainer, trainer->evaluating, (hd_tensor *[]){batch.samples, NULL}, batch.targets);
        sum->loss += loss * (double)batch.count;
        if (sum->classes > 0 && batch.shard.count > 0)
            count_choices(sum, batch.targets, outputs[1]);
        hd_tensor_release(outputs[0]);
        hd_tensor_release(outputs[1]);
        HD_TRY(hd_announce(trainer, watch, HD_EVENT_EVALUATING,
                           (hd_train_event){.done = sum->samples, .total = total}, err));
    }
    return HD_OK;
}

static hd_status add_other_ranks(hd_ranks *ranks, tally *sum, hd_error **err) {
    int64_t counts[] = {sum->right, sum->choices, sum->others};
    size_t cells = sum->matrix ? (size_t)((sum->classes + 1) * (sum->classes + 1)) : 0;
    HD_TRY(hd_ranks_sum(ranks, HD_INT64, counts, HD_COUNT(counts), err));
    sum->right = counts[0], sum->choices = counts[1], sum->others = counts[2];
    HD_TRY(hd_ranks_sum(ranks, HD_INT64, sum->matrix, cells, err));
    return hd_ranks_sum(ranks, HD_FLOAT64, &sum->loss, 1, err);
}

static hd_evaluation conclude(const tally *sum, hd_part part) {
    hd_evaluation result = {.part = part,
                            .samples = sum->samples,
                            .loss = sum->loss / (double)sum->samples,
                            .accuracy = sum->choices ? (double)sum->right / (double)sum->choices : NAN,
                            .class_count = sum->matrix ? (size_t)sum->classes + (sum->others > 0) : 0,
                            .confusion = sum->matrix};
    for (int64_t i = 0; sum->matrix && sum->others == 0 && i < sum->classes * sum->classes; i++)
        sum->matrix[i] = sum->matrix[i + i / sum->classes]; /* drops the spare column */
    return result;
}

static hd_status prepare(hd_trainer *trainer, const hd_dataset *dataset, hd_part part, tally *sum,
                         hd_error **err) {
    hd_loss loss;
    hd_dataset_info data = {.struct_size = sizeof data};
    HD_TRY(hd_trainer_check_data(trainer, dataset, part, &loss, err));
    HD_TRY(hd_dataset_describe(dataset, &data, err));
    hd_program_spec spec = {evaluation_recipe, trainer, .input_count = 3, .output_count = 2,
                            .stamp = evaluation_stamp};
    if (!trainer->evaluating)
        HD_TRY(hd_program_create(trainer->model->context, &spec, &trainer->evaluating, err));
    sum->classes = loss.classes > 0 ? (int64_t)data.class_count : 0;
    if (sum->classes == 0 || sum->classes > MOST_CONFUSED_CLASSES)
        return HD_OK;
    hd_free(trainer->confusion);
    sum->matrix = trainer->confusion =
        hd_alloc_array((data.class_count + 1) * (data.class_count + 1), sizeof(int64_t));
    return sum->matrix ? HD_OK : hd_fail_memory(err);
}

hd_status hd_trainer_evaluate(hd_trainer *trainer, hd_dataset *dataset, hd_part part,
                              const hd_fit_options *options, hd_evaluation *result, hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(dataset, err);
    HD_REQUIRE(result, err);
    hd_fit_options watch;
    HD_TRY(hd_options_read(&watch, sizeof watch, options, err));
    tally sum = {0};
    if (!trainer->diverged)
        trainer->blame[0] = '\0';
    HD_TRY(prepare(trainer, dataset, part, &sum, err));
    int64_t total = hd_dataset_count(dataset, part);
    hd_loader *loader;
    HD_TRY(hd_trainer_require_same(trainer, (uint64_t)total, "numbers of samples to evaluate", err));
    hd_loader_settings settings = {part, hd_min(trainer->options.batch, total),
                                   .ranks = hd_trainer_ranks(trainer)};
    HD_TRY(hd_loader_create(dataset, &settings, &loader, err));
    hd_status status = tally_part(trainer, loader, total, &watch, &sum, err);
    hd_loader_destroy(loader);
    HD_TRY(status);
    HD_TRY(add_other_ranks(hd_trainer_ranks(trainer), &sum, err));
    hd_evaluation ours = conclude(&sum, part);
    return hd_options_write(result, &ours, sizeof ours, err);
}
