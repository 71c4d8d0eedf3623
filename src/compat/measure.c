/* Testing a net, and timing its layers. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "compat/net.h"
#include "graph/autodiff.h"
#include "ops/compose.h"
#include "tensor/element.h"
#include "train/trainer.h"

static hd_status check_passes(int64_t passes, hd_error **err) {
    return passes > 0
               ? HD_OK
               : hd_fail(err, HD_E_ARGUMENT, "%" PRId64 " passes measure nothing; take 1 or more", passes);
}

static hd_status add_share(hd_bundle *means, const char *name, const hd_tensor *output, int64_t passes,
                           hd_error **err) {
    hd_type type = output->view.type;
    type.dtype = HD_FLOAT64;
    hd_tensor *mean = hd_bundle_find(means, name);
    if (!mean) {
        HD_TRY(hd_tensor_zeros(&type, &mean, err));
        hd_status status = hd_bundle_set(means, name, mean, err);
        hd_tensor_release(mean);
        HD_TRY(status);
    }
    if (!hd_same_shape(&type, &mean->view.type))
        return hd_fail(
            err, HD_E_SHAPE,
            "output '%s' is %s in one batch and %s in another, so it has no mean; end it in a Silence layer",
            name, hd_shape_text(&mean->view.type).text, hd_shape_text(&type).text);
    double *values = hd_view_data(&mean->view);
    for (int64_t i = 0, count = hd_type_count(&type); i < count; i++)
        values[i] += hd_get_real(&output->view, i) / (double)passes;
    return HD_OK;
}

static hd_status test_batch(hd_net *net, int64_t passes, double *loss, hd_bundle *means, hd_error **err) {
    double own;
    HD_TRY(hd_net_forward(net, &own, err));
    *loss += own / (double)passes;
    const hd_graph *graph = net->model->graph;
    hd_status status = HD_OK;
    for (size_t i = 0; i < graph->output_count && status == HD_OK; i++) {
        const hd_tensor *output = hd_net_blob(net, graph->outputs[i].name);
        status = output ? add_share(means, graph->outputs[i].name, output, passes, err) : HD_OK;
    }
    return hd_error_within(err, status, "%s", net->model->path);
}

hd_status hd_net_test(hd_net *net, int64_t passes, bool (*on_batch)(void *user, int64_t pass), void *user,
                      double *loss, hd_bundle **means, hd_error **err) {
    HD_REQUIRE(means, err);
    *means = NULL;
    HD_REQUIRE(net, err);
    HD_REQUIRE(loss, err);
    HD_TRY(check_passes(passes, err));
    *loss = 0;
    hd_status status = hd_bundle_create(means, err);
    for (int64_t pass = 0; pass < passes && status == HD_OK; pass++) {
        status = test_batch(net, passes, loss, *means, err);
        if (status == HD_OK && on_batch && !on_batch(user, pass))
            status = hd_fail(err, HD_E_CANCELLED, "the test was cancelled");
    }
    if (status != HD_OK) {
        hd_bundle_release(*means);
        *means = NULL;
    }
    return status;
}

/* Goes before the layer's name in the nodes of the backward pass. */
#define BACKWARD "backward of "

typedef struct timing {
    hd_net *net;
    hd_value *weights; /* the model's that learn, and then room for two lists of a trace's */
    size_t count;
    hd_program *program;
} timing;

static hd_value sum_of_outputs(hd_builder *b, const hd_graph *model, const hd_value map[]) {
    hd_value total = hd_b_scalar(b, HD_FLOAT32, 0);
    for (size_t i = 0; i < model->output_count; i++) {
        hd_value sum =
            HD_APPLY_WITH(b, reduce_sum, HD_ATTRS(HD_INT("keepdims", 0)), map[model->outputs[i].value]);
        total = HD_APPLY(b, add, total, hd_b_cast(b, sum, HD_FLOAT32));
    }
    return total;
}

static void mark_backward(hd_graph *graph, size_t first) {
    for (size_t n = first; n < graph->node_count && hd_b_ok(&graph->builder); n++) {
        size_t size = sizeof BACKWARD + strlen(graph->nodes[n].layer);
        char *name = hd_arena_alloc(&graph->arena, size, 1);
        if (!name) {
            hd_b_check(&graph->builder, hd_fail_memory(&graph->builder.error));
            return;
        }
        snprintf(name, size, BACKWARD "%s", graph->nodes[n].layer);
        graph->nodes[n].layer = name;
    }
}

static void timing_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const timing *work = user;
    hd_builder *b = &graph->builder;
    hd_value loss, *weights = work->weights + work->count, *gradients = weights + work->count;
    const hd_value *map = hd_net_inline(work->net, graph, inputs, &loss);
    if (!map || !hd_b_ok(b))
        return;
    hd_value everything = sum_of_outputs(b, work->net->model->graph, map);
    outputs[0] = HD_APPLY(b, add, everything, loss); /* so that no layer is dropped */
    for (size_t i = 0; i < work->count; i++)
        weights[i] = map[work->weights[i]];
    size_t forward_nodes = graph->node_count;
    hd_graph_gradients(graph, hd_b_known(b, loss) ? everything : loss, HD_NONE, weights, work->count,
                       gradients);
    mark_backward(graph, forward_nodes);
    for (size_t i = 0; i < work->count; i++)
        outputs[1 + i] = gradients[i] != HD_NONE ? gradients[i] : loss;
}

static void credit(const hd_net *net, const char *layer, double seconds, double *times) {
    const hd_caffe_net *all = hd_caffe_net_of(net->model);
    for (size_t i = 0; i < all->layers.count; i++) {
        if (strcmp(all->layers.items[i].name, layer) == 0) {
            times[i] += seconds;
            return;
        }
    }
}

static hd_status time_pass(const timing *work, double share, double *forward, double *backward,
                           hd_error **err) {
    hd_net *net = work->net;
    HD_TRY(hd_net_begin_pass(net, err));
    for (size_t i = 0; i < net->readers.count; i++)
        credit(net, net->readers.items[i].name, share * net->readers.items[i].seconds, forward);
    hd_profile *profile;
    hd_status status = hd_program_profile(work->program, net->feed, 1, &profile, err);
    for (size_t i = 0; status == HD_OK && i < hd_profile_row_count(profile); i++) {
        hd_profile_row row = {.struct_size = sizeof row};
        status = hd_profile_get_row(profile, i, &row, err);
        bool is_backward = status == HD_OK && hd_starts_with(row.name, BACKWARD);
        if (status == HD_OK)
            credit(net, row.name + (is_backward ? strlen(BACKWARD) : 0), share * row.seconds,
                   is_backward ? backward : forward);
    }
    hd_profile_release(profile);
    return hd_error_within(err, status, "%s", net->model->path);
}

hd_status hd_net_time(hd_net *net, int64_t passes, double *forward, double *backward, hd_error **err) {
    HD_REQUIRE(net, err);
    HD_REQUIRE(forward, err);
    HD_REQUIRE(backward, err);
    HD_TRY(check_passes(passes, err));
    HD_TRY(hd_model_place(net->model, err));
    const hd_graph *graph = net->model->graph;
    timing work = {.net = net, .weights = hd_alloc_array(3 * graph->value_count, sizeof *work.weights)};
    if (!work.weights)
        return hd_fail_memory(err);
    for (size_t v = 1; v < graph->value_count; v++)
        if (hd_learns(&graph->values[v]))
            work.weights[work.count++] = (hd_value)v;
    for (size_t i = 0; i < hd_model_layer_count(net->model); i++)
        forward[i] = backward[i] = 0;
    hd_program_spec spec = {timing_recipe, &work, 1 + net->input_count, 1 + work.count, .training = true};
    hd_status status = hd_program_create(net->model->context, &spec, &work.program, err);
    for (int64_t pass = 0; pass <= passes && status == HD_OK; pass++)
        status = time_pass(&work, pass > 0 ? 1 / (double)passes : 0, forward, backward, err);
    hd_program_destroy(work.program);
    hd_free(work.weights);
    return status;
}
