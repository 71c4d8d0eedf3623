/* From a symbol's text to a model. Where nothing tells the shape of an input, likely ones are tried in turn
 * until the layers and the weights fit. */
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/mxnet/assembly.h"
#include "formats/mxnet/params.h"
#include "formats/name_list.h"
#include "formats/text/text.h"
#include "graph/probe.h"

enum { LARGEST_GUESS = 640, SHOWN = 6 };

static void forget_graph(hd_mx_net *net) {
    for (size_t i = 0; i < net->parameter_count; i++)
        hd_tensor_release(net->parameters[i].tensor);
    net->parameter_count = net->layer_count = 0;
    if (net->open_axes)
        memset(net->open_axes, 0, (size_t)net->symbol.node_count * sizeof *net->open_axes);
}

static void free_net(void *origin) {
    hd_mx_net *net = origin;
    forget_graph(net);
    hd_mx_symbol_free(&net->symbol);
    hd_free(net->text);
    hd_free(net);
}

hd_mx_net *hd_mx_net_of(const hd_model *model) {
    return model->free_origin == free_net ? model->origin : NULL;
}

/* The search, and the failure that came farthest, which is the one to report. */
typedef struct search {
    hd_mx_assembly start;
    hd_context *context;
    const char *path;
    hd_mx_assembly found;
    unsigned guessed;
    hd_status status;
    hd_error *error;
    int reached;
} search;

static void list_guesses(const hd_mx_assembly *a, hd_buffer *text) {
    const hd_graph *graph = a->model->graph;
    for (size_t i = 0; i < graph->input_count && i < SHOWN; i++)
        hd_buffer_printf(text, "%s'%s' as %s", i ? ", " : "", graph->inputs[i].name,
                         hd_shape_text(&graph->inputs[i].type).text);
}

/* Whether the search is over. */
static bool try_guess(search *s, hd_mx_guess guess) {
    hd_mx_assembly a = s->start;
    hd_error *error = NULL;
    a.guess = guess;
    forget_graph(a.net);
    hd_status status = hd_model_create(s->context, s->path, "mxnet", &a.model, &error);
    if (status == HD_OK)
        status = hd_mx_assemble(&a, &error);
    s->guessed |= a.guessed;
    bool is_over = status != HD_E_SHAPE || a.is_hopeless;
    if (status == HD_E_SHAPE && !a.is_hopeless && a.guessed & (HD_MX_SIZE | HD_MX_CHANNELS)) {
        hd_buffer guesses = {0};
        list_guesses(&a, &guesses);
        hd_error_prefix(&error, "no likely input fits; give its shape with --input. With %s",
                        hd_buffer_text(&guesses));
        hd_buffer_free(&guesses);
    }
    if (is_over || a.reached > s->reached) {
        hd_error_release(s->error);
        s->error = error;
        s->status = status;
        s->reached = a.reached;
    } else {
        hd_error_release(error);
    }
    if (status == HD_OK)
        s->found = a;
    else
        hd_model_release(a.model);
    return is_over;
}

/* Each other assumption is varied once some attempt has made it. */
static bool try_size(search *s, int64_t size, bool rounds_up) {
    static const unsigned choices[] = {0, HD_MX_CHANNELS, HD_MX_BATCH, HD_MX_CHANNELS | HD_MX_BATCH};
    for (int rank = 4; rank >= (s->guessed & HD_MX_RANK ? 2 : 4); rank--) {
        for (size_t i = 0; i < HD_COUNT(choices); i++) {
            hd_mx_guess guess = {size, choices[i] & HD_MX_CHANNELS ? 1 : 3, rank, choices[i] & HD_MX_BATCH,
                                 rounds_up};
            if ((choices[i] & s->guessed) == choices[i] && try_guess(s, guess))
                return true;
        }
    }
    return false;
}

static void find_shapes(search *s) {
    static const int64_t usual[] = {224, 112, 28,  32,  128, 24,  48,  64,  96,  100,
                                    256, 227, 299, 320, 384, 416, 512, 768, 1024};
    for (int64_t i = 0; i < (int64_t)HD_COUNT(usual) + LARGEST_GUESS; i++) {
        int64_t size = i < (int64_t)HD_COUNT(usual) ? usual[i] : i - (int64_t)HD_COUNT(usual) + 1;
        if (try_size(s, size, false) ||
            (s->guessed & HD_MX_ROUNDING && s->start.weights && try_size(s, size, true)))
            return;
        if (!(s->guessed & HD_MX_SIZE))
            return;
    }
}

bool hd_mx_is_narrow(const hd_tensor *array) {
    return array && (hd_tensor_dtype(array) == HD_FLOAT16 || hd_tensor_dtype(array) == HD_BFLOAT16);
}

/* By their bare names: in `bare` as they are, and in `wide` as the graph holds them. */
static hd_status sort_weights(const hd_bundle *given, hd_bundle *bare, hd_bundle *wide, hd_dtype *real,
                              hd_error **err) {
    size_t doubles = 0, reals = 0;
    for (size_t i = 0; i < hd_bundle_count(given); i++) {
        const char *name = hd_mxnet_bare_name(hd_bundle_name(given, i));
        hd_tensor *tensor = hd_bundle_tensor(given, i), *widened = NULL;
        doubles += hd_tensor_dtype(tensor) == HD_FLOAT64;
        reals += hd_is_float(hd_tensor_dtype(tensor));
        HD_TRY(hd_bundle_set(bare, name, tensor, err));
        if (hd_mx_is_narrow(tensor))
            HD_TRY(hd_tensor_convert(tensor, HD_FLOAT32, &widened, err));
        hd_status status = hd_bundle_set(wide, name, widened ? widened : tensor, err);
        hd_tensor_release(widened);
        HD_TRY(status);
    }
    *real = doubles > 0 && doubles == reals ? HD_FLOAT64 : HD_FLOAT32;
    return HD_OK;
}

/* Counts the parameters that have no array, and lists the first few. */
static size_t list_missing(const hd_mx_net *net, const hd_bundle *weights, hd_buffer *list, size_t *all) {
    size_t count = *all = 0;
    for (int i = 0; i < net->symbol.node_count; i++) {
        const hd_mx_node *node = &net->symbol.nodes[i];
        if (node->op || !net->uses[i].is_needed || !net->uses[i].is_parameter)
            continue;
        ++*all;
        if (!hd_bundle_find(weights, node->name))
            hd_list_name(list, node->name, ++count);
    }
    hd_end_name_list(list, count);
    return count;
}

/* misfit may be NULL. */
static hd_status fail_missing(const hd_mx_net *net, const hd_buffer *missing, const hd_error *misfit,
                              hd_error **err) {
    return hd_fail(
        err, HD_E_FORMAT, "there is no array for %s in %s; check that the weights are this symbol's%s%s",
        missing->data, net->options.weights_name, misfit ? "\n" : "", misfit ? hd_error_message(misfit) : "");
}

static hd_status check_missing(const hd_mx_net *net, const hd_bundle *weights, hd_buffer *missing,
                               hd_error **err) {
    size_t all, count = list_missing(net, weights, missing, &all);
    const char *first = hd_bundle_count(weights) ? hd_bundle_name(weights, 0) : "nothing";
    if (missing->failed)
        return hd_fail_memory(err);
    if (count > 0 && count == all && strchr(first, '.'))
        return hd_fail(
            err, HD_E_FORMAT,
            "the weights have names such as '%s', as from Gluon's save_parameters, and the symbol needs "
            "%s. Only the network's Python class can match those; save it with export instead",
            first, missing->data);
    return count > 0 && count == all ? fail_missing(net, missing, NULL, err) : HD_OK;
}

/* A batch that nobody chose is free, if the layers take another. */
static hd_status free_batch(const hd_mx_net *net, hd_graph *graph, hd_error **err) {
    hd_type *types = hd_alloc_array(graph->input_count + graph->value_count, sizeof *types);
    if (!types)
        return hd_fail_memory(err);
    bool is_open = graph->input_count > 0;
    for (size_t i = 0; i < graph->input_count; i++) {
        types[i] = graph->inputs[i].type;
        is_open &= hd_mx_open_axes(net, graph->inputs[i].name) & 1 && types[i].dims[0] == 1;
        types[i].dims[0] = 3;
    }
    hd_status status = is_open ? hd_graph_infer(graph, types, types + graph->input_count, NULL) : HD_E_SHAPE;
    hd_free(types);
    for (size_t i = 0; status == HD_OK && i < graph->input_count; i++) {
        graph->inputs[i].type.dims[0] = -1;
        graph->inputs[i].symbols[0] = "N";
    }
    if (status == HD_OK)
        return hd_graph_declare_outputs(graph, err);
    return status == HD_E_MEMORY ? hd_fail_memory(err) : HD_OK;
}

uint32_t hd_mx_open_axes(const hd_mx_net *net, const char *input) {
    int64_t node = hd_names_find(&net->symbol.variables, input);
    return node >= 0 ? net->open_axes[node] : 0;
}

static hd_status finish(const hd_mx_assembly *a, const hd_bundle *bare, const hd_buffer *missing,
                        hd_error **err) {
    hd_mx_net *net = a->net;
    const hd_model *model = a->model;
    for (hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++) {
        const hd_tensor *array = hd_bundle_find(bare, p->name);
        if (hd_mx_is_narrow(array))
            p->narrow = hd_tensor_dtype(array);
        if (!p->is_given)
            hd_mx_initialise(&net->symbol.nodes[p->node], p, net->options.seed);
    }
    net->is_guessed = a->guessed & (HD_MX_SIZE | HD_MX_CHANNELS);
    if (a->guess.rounds_up)
        hd_warn(model->context,
                "%s: the weights fit only if pooling rounds sizes up, as it did until 2016, so it does",
                model->path);
    if (missing->size > 0 && net->options.warns_of_missing)
        hd_warn(model->context, "%s: there is no array for %s in %s, so they start afresh", model->path,
                missing->data, net->options.weights_name);
    return free_batch(net, model->graph, err);
}

static hd_status build(search *s, const hd_mxnet_options *options, hd_bundle *bundles[2], hd_buffer *missing,
                       hd_error **err) {
    hd_mx_net *net = s->start.net;
    HD_TRY(hd_mx_symbol_parse(net->text, &net->symbol, err));
    HD_TRY(hd_bundle_create(&bundles[0], err));
    HD_TRY(hd_bundle_create(&bundles[1], err));
    if (options->weights) {
        HD_TRY(sort_weights(options->weights, bundles[0], bundles[1], &s->start.real, err));
        s->start.weights = bundles[1];
    }
    HD_TRY(hd_mx_choose(net, options, s->start.weights, err));
    if (options->weights)
        HD_TRY(check_missing(net, s->start.weights, missing, err));
    size_t count = (size_t)net->symbol.node_count;
    net->parameters = hd_arena_alloc(&net->symbol.arena, count, sizeof *net->parameters);
    net->layers = hd_arena_alloc(&net->symbol.arena, count, sizeof *net->layers);
    net->open_axes = hd_arena_alloc(&net->symbol.arena, count, sizeof *net->open_axes);
    if (!net->parameters || !net->layers || !net->open_axes)
        return hd_fail_memory(err);
    find_shapes(s);
    if (missing->size > 0 && options->needs_all_weights && s->status != HD_E_MEMORY) {
        hd_status status = fail_missing(net, missing, s->status == HD_E_SHAPE ? s->error : NULL, err);
        hd_error_release(s->error);
        return status;
    }
    if (s->status == HD_OK)
        return finish(&s->found, bundles[0], missing, err);
    if (err)
        *err = s->error;
    else
        hd_error_release(s->error);
    return s->status;
}

hd_status hd_mxnet_build(hd_context *context, const char *text, const char *path,
                         const hd_mxnet_options *options, hd_model **out, hd_error **err) {
    *out = NULL;
    hd_mx_net *net = hd_alloc(sizeof *net);
    if (!net)
        return hd_fail_memory(err);
    net->options = *options;
    net->options.weights = NULL;
    net->options.weights_name = options->weights_name ? options->weights_name : "the weights";
    net->text = hd_strdup(text);
    search s = {{net, .real = HD_FLOAT32}, context, path, .status = HD_E_SHAPE, .reached = -1};
    hd_bundle *bundles[2] = {NULL};
    hd_buffer missing = {0};
    hd_status status = net->text ? build(&s, options, bundles, &missing, err) : hd_fail_memory(err);
    hd_buffer_free(&missing);
    hd_bundle_release(bundles[0]);
    hd_bundle_release(bundles[1]);
    if (status != HD_OK) {
        hd_model_release(s.found.model);
        free_net(net);
        return hd_error_within(err, status, "%s", path);
    }
    net->options.weights_name = NULL; /* which is the caller's */
    *out = s.found.model;
    (*out)->origin = net;
    (*out)->free_origin = free_net;
    return HD_OK;
}

/* JSON whose first key is one of a symbol's. Zero bytes are those of a wide encoding. */
bool hd_mxnet_is_symbol(const hd_buffer *contents) {
    static const char *const starts[] = {"{\"nodes\"", "{\"arg_nodes\"", "{\"heads\"", "{\"node_row_ptr\"",
                                         "{\"attrs\""};
    char start[16] = "";
    size_t length = 0;
    for (size_t at = 0; at < contents->size && length + 1 < sizeof start; at++)
        if (!strchr(" \t\r\n\xef\xbb\xbf\xff\xfe", contents->data[at]))
            start[length++] = contents->data[at];
    for (size_t i = 0; i < HD_COUNT(starts); i++)
        if (hd_starts_with(start, starts[i]))
            return true;
    return false;
}

bool hd_is_mxnet_symbol_file(const char *path) {
    char start[256];
    hd_buffer contents = {start, hd_file_start(path, start, sizeof start), 0, false};
    return hd_mxnet_is_symbol(&contents);
}

hd_status hd_mxnet_import(hd_context *context, hd_model_source *source, const hd_bundle *weights,
                          hd_model **out, hd_error **err) {
    const hd_load_options *given = &source->options;
    hd_status status = hd_decode_text(&source->contents, err);
    HD_TRY(hd_error_within(err, status, "%s", source->path));
    hd_mxnet_options options = {given->seed,
                                weights,
                                given->weight_count == 1 ? given->weights[0] : NULL,
                                .needs_all_weights = given->phase == HD_PHASE_TEST,
                                .warns_of_missing = true,
                                .with_loss = given->with_loss,
                                .choose_shape = given->choose_shape,
                                .user = given->user,
                                .outputs = given->outputs,
                                .output_count = given->outputs ? given->output_count : 0};
    return hd_mxnet_build(context, source->contents.data, source->path, &options, out, err);
}
