#include "compat/net.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"
#include "base/random.h"
#include "graph/shard.h"
#include "tensor/element.h"
#include "train/own_loss.h"

static const struct {
    const char *type;
    hd_data_layer_opener *open;
} openers[] = {
    {"Data", hd_open_database_layer}, {"ImageData", hd_open_image_layer}, {"HDF5Data", hd_open_hdf5_layer}};

typedef struct building {
    hd_net *net;
    const hd_context *context;
} building;

static hd_status add_reader(const building *work, hd_data_layer_opener *open, const caffe_layer *layer,
                            size_t first, hd_type shapes[], hd_error **err) {
    hd_net *net = work->net;
    const char *name = hd_arena_strdup(&net->arena, layer->name ? layer->name : "");
    hd_net_reader *reader = name ? HD_PB_APPEND(&net->arena, net->readers) : NULL;
    if (!reader)
        return hd_fail_memory(err);
    *reader = (hd_net_reader){.name = name, .first = first, .count = layer->top.count};
    hd_data_layer_request request = {work->context,
                                     layer,
                                     layer->phase.present ? layer->phase.value == CAFFE_TRAIN : net->training,
                                     hd_random_bits(net->seed, 2 * first + net->training),
                                     shapes,
                                     net->ranks};
    return open(&request, &reader->layer, err);
}

static hd_status shape_inputs(void *user, const caffe_layer *layer, size_t first, hd_type shapes[],
                              hd_error **err) {
    const building *work = user;
    for (size_t i = 0; i < HD_COUNT(openers); i++)
        if (strcmp(layer->type, openers[i].type) == 0)
            HD_TRY(add_reader(work, openers[i].open, layer, first, shapes, err));
    for (size_t top = 0; top < layer->top.count; top++) {
        hd_type *declared = HD_PB_APPEND(&work->net->arena, work->net->declared);
        if (!declared)
            return hd_fail_memory(err);
        *declared = shapes[top];
        declared->dtype = HD_FLOAT32;
    }
    return HD_OK;
}

static hd_status shape_python(void *user, const caffe_layer *layer, bool is_built_in, const hd_type bottoms[],
                              hd_type tops[], hd_error **err) {
    return hd_net_set_up_python(((const building *)user)->net, layer, is_built_in, bottoms, tops, err);
}

static hd_status keep(hd_net *net, const char *name, hd_error **err) {
    const char *copy = hd_arena_strdup(&net->arena, name),
               **entry = copy ? HD_PB_APPEND(&net->arena, net->kept) : NULL;
    if (!entry)
        return hd_fail_memory(err);
    *entry = copy;
    return HD_OK;
}

/* A BatchNorm layer that uses its batch's statistics moves its sums in either phase. */
static bool moves_statistics(const hd_graph *graph) {
    for (const hd_node *node = graph->nodes; graph->nodes && node < graph->nodes + graph->node_count; node++)
        if (node->is.op == &hd_op_remember && graph->values[node->in[1]].kind == HD_VALUE_VARIABLE)
            return true;
    return false;
}

/* A net with no data layer counts as one sample, which every rank computes. */
static hd_status find_shard(hd_net *net, hd_error **err) {
    const hd_net_reader *readers = net->readers.items;
    const char *unfed = net->readers.count > 0 ? hd_net_unfed_input(net) : NULL;
    if (net->driver.run)
        return hd_fail(err, HD_E_UNSUPPORTED, "ranks cannot divide a net that a driver runs; use one process");
    if (unfed)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "no data layer feeds '%s', so ranks cannot divide it; use one process", unfed);
    net->shard = net->readers.count > 0 ? readers[0].layer->shard : hd_shard_of(net->ranks, 1);
    for (size_t i = 1; i < net->readers.count; i++)
        if (readers[i].layer->shard.whole != net->shard.whole)
            return hd_fail(err, HD_E_UNSUPPORTED,
                           "layers '%s' and '%s' differ in batch_size, so ranks cannot divide them alike; make "
                           "them equal, or use one process",
                           readers[0].name, readers[i].name);
    hd_warn_of_idle_ranks(net->model->context, net->shard.whole);
    return hd_shard_mark(net->shard, &net->feed[1 + net->input_count], err);
}

static hd_status build(hd_net *net, const hd_net_request *request, hd_error **err) {
    HD_TRY(hd_caffe_check_fork(request->fork, request->path, err));
    HD_TRY(hd_options_read(&net->driver, sizeof net->driver, request->driver, err));
    if (request->driver)
        HD_REQUIRE(net->driver.set_up && net->driver.run, err);
    net->forces_backward = request->text->force_backward.value;
    building work = {net, request->context};
    hd_caffe_options options = {.state = &request->state,
                                .seed = request->seed,
                                .hed = request->fork != NULL,
                                .share_with = request->share_with,
                                .shape_inputs = shape_inputs,
                                .shape_python = request->driver ? shape_python : NULL,
                                .user = &work};
    HD_TRY(hd_caffe_build(request->context, request->text, request->path, &options, &net->model, err));
    if (!hd_model_metadata(net->model, HD_METADATA_LOSS)) /* or the first output would count as one */
        HD_TRY(hd_model_set_metadata(net->model, HD_METADATA_LOSS, "{}", err));
    const hd_graph *graph = net->model->graph;
    net->given = hd_arena_alloc(&net->arena, 2 * graph->input_count, sizeof *net->given);
    net->feed = hd_arena_alloc(&net->arena, 2 + graph->input_count, sizeof *net->feed);
    if (!net->given || !net->feed)
        return hd_fail_memory(err);
    net->input_count = graph->input_count;
    net->changes_variables = net->training || moves_statistics(graph);
    net->zeros = net->given + net->input_count;
    for (size_t i = 0; i < graph->output_count; i++)
        HD_TRY(keep(net, graph->outputs[i].name, err));
    hd_status status = net->ranks ? find_shard(net, err) : HD_OK;
    HD_TRY(hd_error_within(err, status, "%s", request->path));
    return hd_tensor_zeros(&HD_TYPE(HD_INT64, 3), &net->feed[0], err);
}

hd_status hd_net_build(const hd_net_request *request, hd_net **out, hd_error **err) {
    *out = NULL;
    hd_net *net = hd_alloc(sizeof *net);
    if (!net)
        return hd_fail_memory(err);
    net->seed = request->seed;
    net->ranks = request->ranks;
    net->training = request->state.phase.value == CAFFE_TRAIN;
    hd_status status = build(net, request, err);
    if (status == HD_OK)
        *out = net;
    else
        hd_net_release(net);
    return status;
}

hd_status hd_net_read(const char *path, hd_arena *arena, caffe_net *text, hd_error **err) {
    *text = caffe_net_defaults;
    if (hd_is_solver_file(path))
        return hd_fail(err, HD_E_FORMAT,
                       "%s: this is a solver, and a net is needed; give the file that its `net` names", path);
    HD_TRY(hd_caffe_read_text(path, &caffe_net_table, arena, text, err));
    return hd_caffe_upgrade(text, path, arena, err);
}

hd_status hd_net_state_merge(caffe_net_state *state, const caffe_net_state *over, hd_arena *arena,
                             hd_error **err) {
    if (!over)
        return HD_OK;
    state->phase = over->phase.present ? over->phase : state->phase;
    state->level = over->level.present ? over->level : state->level;
    for (size_t i = 0; i < over->stage.count; i++) {
        HD_REQUIRE(over->stage.items && over->stage.items[i], err);
        const char **stage = HD_PB_APPEND(arena, state->stage);
        if (!stage || !(*stage = hd_arena_strdup(arena, over->stage.items[i])))
            return hd_fail_memory(err);
    }
    return HD_OK;
}

static hd_status open_net(hd_net_request request, const hd_net_options *options, hd_arena *arena, hd_net **out,
                          hd_error **err) {
    if (options->phase > HD_PHASE_TRAIN)
        return hd_fail(err, HD_E_ARGUMENT, "the phase must be HD_PHASE_TEST or HD_PHASE_TRAIN");
    caffe_net text;
    caffe_net_state asked = {.phase = {options->phase == HD_PHASE_TRAIN ? CAFFE_TRAIN : CAFFE_TEST, true},
                             .level = {options->level, true},
                             .stage = {(const char **)options->stages, options->stage_count, 0}};
    HD_TRY(hd_net_read(request.path, arena, &text, err));
    HD_TRY(hd_net_state_merge(&request.state, text.state, arena, err));
    HD_TRY(hd_net_state_merge(&request.state, &asked, arena, err));
    request.text = &text;
    request.driver = options->driver;
    return hd_net_build(&request, out, err);
}

hd_status hd_net_open(hd_context *context, const char *path, const hd_net_options *options, hd_net **out,
                      hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    HD_REQUIRE(path, err);
    hd_net_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_arena arena = {0};
    hd_status status = open_net((hd_net_request){context, .path = path, .fork = given.fork, .seed = given.seed},
                                &given, &arena, out, err);
    hd_arena_free(&arena);
    return status;
}

static void drop_results(hd_net *net) {
    for (size_t i = 0; i < net->result_count; i++) {
        hd_tensor_release(net->results[i]);
        net->results[i] = NULL;
    }
    net->has_results = false;
}

void hd_net_release(hd_net *net) {
    if (!net)
        return;
    drop_results(net);
    hd_program_destroy(net->program);
    for (size_t i = 0; i < net->readers.count; i++)
        if (net->readers.items[i].layer)
            net->readers.items[i].layer->close(net->readers.items[i].layer);
    for (size_t i = 0; i < 2 * net->input_count; i++)
        hd_tensor_release(net->given[i]);
    hd_tensor_release(net->feed ? net->feed[0] : NULL);
    hd_tensor_release(net->feed ? net->feed[1 + net->input_count] : NULL);
    hd_model_release(net->model);
    hd_arena_free(&net->arena);
    hd_free(net);
}

hd_model *hd_net_model(const hd_net *net) {
    return net->model;
}

hd_status hd_net_save(const hd_net *net, const char *path, hd_error **err) {
    HD_REQUIRE(net, err);
    HD_REQUIRE(path, err);
    return hd_caffe_save_weights(net->model, path, err);
}

const hd_caffe_top *hd_net_top(const hd_net *net, const char *name) {
    const hd_caffe_net *all = hd_caffe_net_of(net->model);
    for (const hd_caffe_layer *layer = all->layers.items; layer < all->layers.items + all->layers.count;
         layer++)
        for (size_t top = 0; top < layer->tops.count; top++)
            if (strcmp(layer->tops.items[top].value, name) == 0)
                return &layer->tops.items[top];
    return NULL;
}

double hd_net_loss_weight(const hd_net *net, const char *name) {
    const hd_caffe_top *top = hd_net_top(net, name);
    return top ? top->loss_weight : 0;
}

static const hd_net_reader *reader_of(const hd_net *net, size_t input) {
    for (size_t i = 0; i < net->readers.count; i++)
        if (input >= net->readers.items[i].first &&
            input - net->readers.items[i].first < net->readers.items[i].count)
            return &net->readers.items[i];
    return NULL;
}

static size_t find_input(const hd_net *net, const char *name) {
    size_t at = 0, count = hd_model_input_count(net->model);
    while (at < count && strcmp(net->model->graph->inputs[at].name, name) != 0)
        at++;
    return at < count ? at : net->input_count;
}

const hd_net_reader *hd_net_reader_of(const hd_net *net, const char *input) {
    return reader_of(net, find_input(net, input));
}

const char *hd_net_unfed_input(const hd_net *net) {
    for (size_t i = 0; i < net->input_count && !net->driver.run; i++)
        if (!net->given[i] && !reader_of(net, i))
            return net->model->graph->inputs[i].name;
    return NULL;
}

hd_status hd_net_set_input(hd_net *net, const char *name, hd_tensor *tensor, hd_error **err) {
    HD_REQUIRE(net, err);
    HD_REQUIRE(name, err);
    HD_REQUIRE(tensor, err);
    size_t at = find_input(net, name);
    if (at == net->input_count || reader_of(net, at))
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: '%s' is no top of an Input or MemoryData layer, so it cannot be fed",
                       net->model->path, name);
    hd_tensor_retain(tensor);
    hd_tensor_release(net->given[at]);
    net->given[at] = net->feed[1 + at] = tensor;
    return HD_OK;
}

static size_t find_kept(const hd_net *net, const char *name) {
    size_t at = 0;
    while (at < net->kept.count && strcmp(net->kept.items[at], name) != 0)
        at++;
    return at;
}

hd_status hd_net_keep(hd_net *net, const char *name, hd_error **err) {
    HD_REQUIRE(net, err);
    HD_REQUIRE(name, err);
    hd_value value;
    HD_TRY(hd_model_find_value(net->model, name, &value, err));
    return find_kept(net, name) < net->kept.count ? HD_OK : keep(net, name, err);
}

hd_tensor *hd_net_blob(const hd_net *net, const char *name) {
    size_t kept = find_kept(net, name), input = find_input(net, name);
    if (net->has_results && kept + 1 < net->result_count)
        return net->results[1 + kept];
    return net->has_results && input < net->input_count ? net->feed[1 + input] : NULL;
}

static hd_status follow_model(hd_net *net, hd_error **err) {
    if (net->result_count == 1 + net->kept.count && net->revision == net->model->revision)
        return HD_OK;
    if (hd_model_input_count(net->model) != net->input_count)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: the model's inputs have changed, so its data layers no longer fit it",
                       net->model->path);
    hd_program_destroy(net->program);
    net->program = NULL;
    net->result_count = 0;
    net->values = hd_arena_alloc(&net->arena, net->kept.count, sizeof *net->values);
    net->results = hd_arena_alloc(&net->arena, 1 + net->kept.count, sizeof *net->results);
    if (!net->values || !net->results)
        return hd_fail_memory(err);
    for (size_t i = 0; i < net->kept.count; i++)
        HD_TRY(hd_model_find_value(net->model, net->kept.items[i], &net->values[i], err));
    net->result_count = 1 + net->kept.count;
    net->revision = net->model->revision;
    net->edition++;
    return HD_OK;
}

static hd_status feed_zeros(hd_net *net, size_t input, hd_error **err) {
    if (input >= net->declared.count || net->declared.items[input].rank < 0)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "%s: nothing feeds '%s', and the file gives it no shape; use a Data, ImageData or HDF5Data layer",
            net->model->path, net->model->graph->inputs[input].name);
    HD_TRY(hd_tensor_zeros(&net->declared.items[input], &net->zeros[input], err));
    net->feed[1 + input] = net->zeros[input];
    return HD_OK;
}

hd_status hd_net_clear_results(hd_net *net, hd_error **err) {
    drop_results(net);
    return follow_model(net, err);
}

hd_status hd_net_pass_over(hd_net *net, int64_t rounds, int64_t passes, hd_error **err) {
    bool fits = hd_checked_mul(rounds, passes, &net->passes);
    for (size_t i = 0; i < net->readers.count && fits; i++) {
        const hd_net_reader *reader = &net->readers.items[i];
        int64_t samples;
        fits = hd_checked_mul(net->passes, reader->layer->shard.whole, &samples) && samples < INT64_MAX / 2;
        hd_status status = fits ? reader->layer->pass_over(reader->layer, samples, err) : HD_OK;
        HD_TRY(hd_error_within(err, status, "%s: layer '%s'", net->model->path, reader->name));
    }
    return fits ? HD_OK : hd_fail(err, HD_E_FORMAT, "no run has had so many samples; check the snapshot");
}

hd_status hd_net_begin_pass(hd_net *net, hd_error **err) {
    if (net->driver.run)
        return hd_fail(err, HD_E_UNSUPPORTED, "%s: only its driver can run this net", net->model->path);
    HD_TRY(hd_net_clear_results(net, err));
    for (size_t i = 0; i < net->readers.count; i++) {
        hd_net_reader *reader = &net->readers.items[i];
        double start = hd_now();
        hd_status status = reader->layer->next(reader->layer, net->feed + 1 + reader->first, err);
        HD_TRY(hd_error_within(err, status, "%s: layer '%s'", net->model->path, reader->name));
        reader->seconds = hd_now() - start;
    }
    for (size_t i = 0; i < net->input_count; i++)
        if (!net->feed[1 + i])
            HD_TRY(feed_zeros(net, i, err));
    hd_set_integer(&net->feed[0]->view, 0, (int64_t)net->seed);
    hd_set_integer(&net->feed[0]->view, 1, net->passes++);
    hd_set_integer(&net->feed[0]->view, 2, net->shard.first);
    net->feed[0]->view.storage->version++;
    return HD_OK;
}

const hd_value *hd_net_inline(const hd_net *net, hd_graph *graph, const hd_value inputs[], hd_value *loss) {
    graph->builder.random_state = inputs[0];
    hd_scored_model scored = hd_inline_with_own_loss(graph, net->model, inputs + 1, HD_NONE);
    *loss = scored.loss;
    return scored.map;
}

static void forward_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const hd_net *net = user;
    hd_graph_shard(graph, inputs[1 + net->input_count]);
    const hd_value *map = hd_net_inline(net, graph, inputs, &outputs[0]);
    for (size_t i = 1; map && i < net->result_count; i++)
        outputs[i] = map[net->values[i - 1]];
}

static uint64_t forward_stamp(void *user) {
    const hd_net *net = user;
    return hd_model_stamp(net->model, net->changes_variables);
}

hd_status hd_net_forward(hd_net *net, double *loss, hd_error **err) {
    HD_REQUIRE(net, err);
    if (net->driver.run)
        return hd_net_drive(net, loss ? loss : &(double){0}, NULL, err);
    if (net->changes_variables)
        HD_TRY(hd_model_place(net->model, err));
    HD_TRY(hd_net_begin_pass(net, err));
    hd_program_spec spec = {forward_recipe,         net,          2 + net->input_count, net->result_count,
                            net->changes_variables, forward_stamp};
    if (!net->program)
        HD_TRY(hd_program_create(net->model->context, &spec, &net->program, err));
    hd_status status = hd_program_run(net->program, net->feed, net->results, err);
    HD_TRY(hd_error_within(err, status, "%s", net->model->path));
    net->has_results = true;
    if (loss)
        *loss = hd_get_real(&net->results[0]->view, 0);
    return hd_ranks_sum(net->ranks, HD_FLOAT64, loss, loss != NULL, err);
}
