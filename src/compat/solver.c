#include "compat/solver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "compat/solver_state.h"
#include "formats/hdf5/hdf5.h"
#include "train/ranks.h"

void hd_solver_log(const hd_solver *solver, const char *format, ...) {
    if (!solver->options.on_log)
        return;
    hd_buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    hd_buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    if (!line.failed)
        solver->options.on_log(solver->options.user, hd_buffer_text(&line));
    hd_buffer_free(&line);
}

/* A net that the solver names, or else holds. */
typedef struct net_source {
    const char *field, *path;
    caffe_net *inline_text;
} net_source;

/* The state is the phase, then the net's own, then the solver's, and then the caller's. */
static hd_status build_net(hd_solver *solver, hd_context *context, net_source source,
                           const caffe_net_state *const states[2], hd_net **out, hd_error **err) {
    caffe_net text = caffe_net_defaults;
    hd_net_request request = {.context = context,
                              .text = &text,
                              .path = source.path ? source.path : solver->path,
                              .state.phase = {solver->net ? CAFFE_TEST : CAFFE_TRAIN, true},
                              .fork = solver->options.fork,
                              .seed = solver->file.optimizer.seed,
                              .share_with = solver->net ? solver->net->model : NULL,
                              .driver = solver->options.driver,
                              .ranks = solver->net ? NULL : solver->ranks};
    hd_status status = source.path ? hd_net_read(source.path, &solver->arena, &text, err)
                                   : hd_caffe_upgrade(source.inline_text, solver->path, &solver->arena, err);
    if (status == HD_E_IO)
        hd_error_prefix(err, "%s: its %s, whose path starts from the working folder", solver->path,
                        source.field);
    HD_TRY(status);
    if (source.inline_text)
        text = *source.inline_text;
    HD_TRY(hd_net_state_merge(&request.state, text.state, &solver->arena, err));
    HD_TRY(hd_net_state_merge(&request.state, states[0], &solver->arena, err));
    HD_TRY(hd_net_state_merge(&request.state, states[1], &solver->arena, err));
    if (!solver->net) {
        solver->net_text = text;
        solver->net_state = request.state;
    }
    return hd_net_build(&request, out, err);
}

static hd_status build_training_net(hd_solver *solver, hd_context *context, hd_error **err) {
    const caffe_solver *text = &solver->file.text;
    const hd_solver_options *options = &solver->options;
    caffe_net_state asked = {.level = {options->level, options->has_level != 0},
                             .stage = {(const char **)options->stages, options->stage_count, 0}};
    net_source source = text->net || text->net_param
                            ? (net_source){"net", text->net, text->net_param}
                            : (net_source){"train_net", text->train_net, text->train_net_param};
    HD_TRY(build_net(solver, context, source, (const caffe_net_state *[]){text->train_state, &asked},
                     &solver->net, err));
    HD_TRY(hd_trainer_create(solver->net->model, &solver->file.optimizer, &solver->trainer, err));
    solver->trainer->conventions = (hd_conventions){.updates_unreached = true, .clips_exactly = true};
    HD_TRY(hd_trainer_set_shard(solver->trainer, solver->net->shard, err));
    return hd_trainer_bind(solver->trainer, err); /* which moves the weights, before test nets share them */
}

static net_source test_source(const caffe_solver *text, size_t index) {
    if (index < text->test_net_param.count)
        return (net_source){"test_net", NULL, &text->test_net_param.items[index]};
    index -= text->test_net_param.count;
    if (index < text->test_net.count)
        return (net_source){"test_net", text->test_net.items[index], NULL};
    return (net_source){"net", text->net, text->net_param};
}

static hd_status build_test_nets(hd_solver *solver, hd_context *context, hd_error **err) {
    const caffe_solver *text = &solver->file.text;
    for (size_t i = 0; i < text->test_iter.count; i++) {
        hd_solver_test *test = HD_PB_APPEND(&solver->arena, solver->tests);
        if (!test)
            return hd_fail_memory(err);
        const caffe_net_state *states[2] = {text->test_state.count ? &text->test_state.items[i] : NULL};
        HD_TRY(build_net(solver, context, test_source(text, i), states, &test->net, err));
    }
    return HD_OK;
}

static bool has_own_blobs(const hd_net *test, const hd_net *trained) {
    const hd_graph *graph = test->model->graph, *shared = trained->model->graph;
    for (size_t v = 1; v < graph->value_count; v++) {
        bool is_own = graph->values[v].kind == HD_VALUE_VARIABLE;
        for (size_t other = 1; is_own && other < shared->value_count; other++)
            is_own = !shared->values[other].tensor ||
                     shared->values[other].tensor->view.storage != graph->values[v].tensor->view.storage;
        if (is_own)
            return true;
    }
    return false;
}

static hd_status load_weights(const hd_solver *solver, const char *path, hd_error **err) {
    HD_REQUIRE(path, err);
    hd_solver_log(solver, "Finetuning from %s", path);
    HD_TRY(hd_model_load_weights(solver->net->model, path, err));
    for (size_t i = 0; i < solver->tests.count; i++)
        if (has_own_blobs(solver->tests.items[i].net, solver->net))
            HD_TRY(hd_model_load_weights(solver->tests.items[i].net->model, path, err));
    return HD_OK;
}

/* A snapshot holds no place in the data, but that follows from its iteration. */
static hd_status resume_data(hd_solver *solver, hd_error **err) {
    const caffe_solver *text = &solver->file.text;
    int64_t done = solver->trainer->step, interval = text->test_interval.value;
    int64_t tests =
        done > 0 && interval > 0 ? (done - 1) / interval + (text->test_initialization.value != 0) : 0;
    for (size_t i = 0; i < solver->tests.count; i++)
        HD_TRY(hd_net_pass_over(solver->tests.items[i].net, tests, hd_max(text->test_iter.items[i], 0), err));
    return hd_net_pass_over(solver->net, done, text->iter_size.value * solver->options.replicas, err);
}

static hd_status load_start(hd_solver *solver, hd_error **err) {
    const hd_solver_options *options = &solver->options;
    if (options->snapshot) {
        HD_TRY(hd_solver_restore(solver, options->snapshot, err));
        return options->resumes_data ? resume_data(solver, err) : HD_OK;
    }
    for (size_t i = 0; i < options->weight_count; i++)
        HD_TRY(load_weights(solver, options->weights ? options->weights[i] : NULL, err));
    const caffe_strings *named = &solver->file.text.weights;
    for (size_t i = 0; i < named->count && options->weight_count == 0; i++) {
        char *rest = hd_arena_strdup(&solver->arena, named->items[i]);
        if (!rest)
            return hd_fail_memory(err);
        while (rest) {
            rest += strspn(rest, " ");
            HD_TRY(load_weights(solver, strsep(&rest, ","), err));
        }
    }
    return HD_OK;
}

/* Caffe 1.0 refuses regular snapshots with no prefix. Later it named them after the solver. */
static const char *choose_prefix(hd_solver *solver) {
    const caffe_solver *text = &solver->file.text;
    if (text->snapshot_prefix || text->snapshot.value == 0)
        return text->snapshot_prefix ? text->snapshot_prefix : "";
    const char *dot = strrchr(solver->path, '.');
    return dot && !strchr(dot, '/')
               ? hd_arena_strndup(&solver->arena, solver->path, (size_t)(dot - solver->path))
               : solver->path;
}

static hd_status set_up(hd_solver *solver, hd_context *context, const char *path, hd_error **err) {
    hd_solver_options *options = &solver->options;
    if (options->snapshot && options->weight_count > 0)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s names its own weights; give a state to go on from, or weights to start from",
                       options->snapshot);
    if (options->replicas < 0 || options->replicas > INT32_MAX)
        return hd_fail(err, HD_E_ARGUMENT, "replicas is %" PRId64 "; it must be a count of GPUs",
                       options->replicas);
    options->replicas = hd_max(options->replicas, 1);
    solver->ranks = hd_ranks_of(context);
    solver->mean_loss = NAN;
    solver->snapshot_at = -1;
    solver->path = hd_arena_strdup(&solver->arena, path);
    if (!solver->path || (options->fork && !(options->fork = hd_arena_strdup(&solver->arena, options->fork))))
        return hd_fail_memory(err);
    HD_TRY(hd_solver_file_read(context, path, options->type, &solver->arena, &solver->file, err));
    solver->file.optimizer.seed =
        options->seed ? options->seed : (uint64_t)hd_max(solver->file.text.random_seed.value, 0);
    solver->prefix = choose_prefix(solver);
    if (!solver->prefix)
        return hd_fail_memory(err);
    if (solver->file.text.snapshot.value != 0)
        HD_TRY(hd_solver_check_prefix(solver, err));
    HD_TRY(build_training_net(solver, context, err));
    HD_TRY(build_test_nets(solver, context, err));
    return load_start(solver, err);
}

hd_status hd_solver_open(hd_context *context, const char *path, const hd_solver_options *options,
                         hd_solver **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    HD_REQUIRE(path, err);
    hd_solver *solver = hd_alloc(sizeof *solver);
    if (!solver)
        return hd_fail_memory(err);
    hd_status status = hd_options_read(&solver->options, sizeof solver->options, options, err);
    if (status == HD_OK)
        status = set_up(solver, context, path, err);
    if (status == HD_OK)
        *out = solver;
    else
        hd_solver_release(solver);
    return status;
}

void hd_solver_release(hd_solver *solver) {
    if (!solver)
        return;
    for (size_t i = 0; i < solver->tests.count; i++) {
        hd_net_release(solver->tests.items[i].net);
        hd_bundle_release(solver->tests.items[i].means);
    }
    hd_trainer_release(solver->trainer);
    hd_net_release(solver->net);
    hd_buffer_free(&solver->snapshot);
    hd_free(solver->losses);
    hd_arena_free(&solver->arena);
    hd_free(solver);
}

hd_net *hd_solver_net(const hd_solver *solver) {
    return solver->net;
}

hd_net *hd_solver_test_net(const hd_solver *solver, size_t index) {
    return index < solver->tests.count ? solver->tests.items[index].net : NULL;
}

const hd_trainer *hd_solver_trainer(const hd_solver *solver) {
    return solver->trainer;
}

double hd_solver_loss(const hd_solver *solver) {
    return solver->mean_loss;
}

const hd_bundle *hd_solver_test_results(const hd_solver *solver, size_t index) {
    return index < solver->tests.count ? solver->tests.items[index].means : NULL;
}

const char *hd_solver_latest_snapshot(const hd_solver *solver) {
    return solver->snapshot.data;
}

static bool snapshots_as_hdf5(const hd_solver *solver) {
    return solver->file.text.snapshot_format.value == CAFFE_HDF5;
}

static hd_buffer snapshot_path(const hd_solver *solver, const char *extension) {
    hd_buffer path = {0};
    hd_buffer_printf(&path, "%s_iter_%" PRId64 ".%s%s", solver->prefix,
                     solver->trainer ? solver->trainer->step : 0, extension,
                     snapshots_as_hdf5(solver) ? ".h5" : "");
    return path;
}

hd_status hd_solver_check_prefix(const hd_solver *solver, hd_error **err) {
    if (!hd_is_first_rank(solver->ranks))
        return HD_OK;
    hd_buffer path = snapshot_path(solver, "solverstate");
    hd_status status = path.failed ? hd_fail_memory(err) : hd_check_writable(path.data, err);
    hd_hdf5 *trial = NULL; /* a build may lack the library */
    if (status == HD_OK && snapshots_as_hdf5(solver))
        status = hd_hdf5_create(path.data, &trial, err);
    hd_hdf5_close(trial);
    hd_buffer_free(&path);
    return hd_error_within(err, status, "%s: its snapshot_prefix", solver->path);
}

static hd_status write_snapshot(hd_solver *solver, const char *weights, const char *state, hd_error **err) {
    const char *form = snapshots_as_hdf5(solver) ? "HDF5" : "binary proto";
    HD_TRY(hd_trainer_check_finite(solver->trainer, err));
    if (!hd_is_first_rank(solver->ranks))
        return HD_OK;
    hd_solver_log(solver, "Snapshotting to %s file %s", form, weights);
    HD_TRY(hd_caffe_save_weights(solver->net->model, weights, err));
    hd_solver_log(solver, "Snapshotting solver state to %s file %s", form, state);
    return hd_solver_state_save(solver->trainer, solver->current_step, weights, state, err);
}

hd_status hd_solver_snapshot(hd_solver *solver, hd_error **err) {
    HD_REQUIRE(solver, err);
    hd_buffer weights = snapshot_path(solver, "caffemodel"), state = snapshot_path(solver, "solverstate");
    hd_output_group pair;
    hd_output_group_begin(&pair);
    hd_status status = weights.failed || state.failed ? hd_fail_memory(err)
                                                      : write_snapshot(solver, weights.data, state.data, err);
    status = hd_output_group_end(&pair, status, err);
    hd_buffer_free(&weights);
    hd_buffer_free(status == HD_OK ? &solver->snapshot : &state);
    if (status == HD_OK) {
        solver->snapshot = state;
        solver->snapshot_at = solver->trainer->step;
    }
    return status;
}

hd_status hd_solver_restore(hd_solver *solver, const char *path, hd_error **err) {
    HD_REQUIRE(solver, err);
    HD_REQUIRE(path, err);
    hd_solver_log(solver, "Restoring previous solver status from %s", path);
    solver->net->has_results = false;
    solver->snapshot_at = -1;
    return hd_solver_state_load(solver->trainer, path, &solver->current_step, err);
}
