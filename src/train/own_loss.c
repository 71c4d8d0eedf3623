#include "train/own_loss.h"

#include <jansson.h>

#include "base/error.h"
#include "graph/shard.h"
#include "ops/compose.h"

/* Labels are often declared as reals, and with more axes than a data set gives them. */
static hd_value fit_to_port(hd_builder *b, const hd_port *port, hd_value targets) {
    hd_type given = hd_b_type(b, targets), wanted = port->type;
    if (wanted.rank > 0 && given.rank > 0 && wanted.dims[0] < 0)
        wanted.dims[0] = given.dims[0];
    if (wanted.rank >= 0 && hd_type_check(&wanted, NULL) == HD_OK &&
        hd_type_count(&wanted) == hd_type_count(&given))
        targets = hd_b_reshape(b, targets, &wanted);
    return hd_b_cast(b, targets, port->type.dtype);
}

static void connect_inputs(hd_builder *b, const hd_graph *model, const hd_value given[], hd_value targets,
                           hd_value inputs[]) {
    for (size_t i = 0; i < model->input_count && hd_b_ok(b); i++) {
        inputs[i] = given[i];
        if (inputs[i] == HD_NONE && targets != HD_NONE) {
            inputs[i] = fit_to_port(b, &model->inputs[i], targets);
            targets = HD_NONE;
        }
        hd_type type = hd_b_type(b, inputs[i]);
        if (inputs[i] != HD_NONE && hd_b_ok(b))
            hd_b_check(b, hd_port_check(&model->inputs[i], &type, &b->error));
    }
}

static hd_value weighted_sum(hd_graph *to, const hd_value map[], hd_value value, double weight) {
    hd_builder *b = &to->builder;
    hd_value x = hd_loss_widen(b, map[value]);
    weight *= hd_shard_weight(to, value);
    hd_value sum = HD_APPLY_WITH(b, reduce_sum, HD_ATTRS(HD_INT("keepdims", 0)), x);
    return weight == 1 ? sum : hd_b_scale(b, sum, weight);
}

static hd_value add_terms(hd_graph *to, const hd_model *model, const hd_value map[], json_t *terms) {
    hd_builder *b = &to->builder;
    hd_value loss = HD_NONE, value;
    const char *name;
    json_t *weight;
    bool valid = json_is_object(terms);
    json_object_foreach(terms, name, weight) {
        valid = valid && json_is_number(weight);
        if (!valid || !hd_b_ok(b) || !hd_b_check(b, hd_model_find_value(model, name, &value, &b->error)))
            break;
        hd_value term = weighted_sum(to, map, value, json_number_value(weight));
        loss = hd_b_accumulate(b, loss, loss != HD_NONE ? HD_APPLY(b, cast_like, term, loss) : term);
    }
    if (!valid)
        hd_b_fail(b, HD_E_FORMAT, "its metadata \"%s\" must be a JSON object of weights, such as {\"loss\": 1}",
                  HD_METADATA_LOSS);
    return loss != HD_NONE ? loss : hd_b_scalar(b, HD_FLOAT32, 0);
}

/* A single score is fitted to 0 and 1. */
static hd_value choose_classes(hd_builder *b, hd_value scores) {
    scores = HD_APPLY(b, flatten, scores);
    if (hd_b_type(b, scores).dims[1] == 1)
        return HD_APPLY(b, greater, scores, hd_b_scalar_like(b, scores, 0.5));
    return HD_APPLY_WITH(b, arg_max, HD_ATTRS(HD_INT("axis", 1)), scores);
}

/* HD_NONE unless the output has probabilities for the targets' classes. */
static hd_value likeliest_classes(hd_builder *b, const hd_graph *model, const hd_value map[],
                                  hd_value targets) {
    hd_value squashed = hd_squashed_output(model)->value, output = map[squashed];
    hd_type type = hd_b_type(b, output), truth = hd_b_type(b, targets);
    hd_loss usual;
    if (hd_loss_choose(NULL, &type, &truth, &usual, NULL) != HD_OK || usual.classes == 0)
        return HD_NONE;
    hd_loss_follow_ending(b, model, map, squashed, &truth, &usual);
    return usual.binary ? HD_APPLY(b, greater, output, hd_b_scalar_like(b, output, 0.5))
                        : HD_APPLY_WITH(b, arg_max, HD_ATTRS(HD_INT("axis", usual.class_axis)), output);
}

hd_scored_model hd_inline_with_own_loss(hd_graph *to, const hd_model *model, const hd_value inputs[],
                                        hd_value targets) {
    hd_builder *b = &to->builder;
    const hd_graph *graph = model->graph;
    hd_value *connected =
        hd_arena_alloc(&to->arena, graph->input_count + graph->value_count, sizeof *connected);
    if (!connected) {
        hd_b_check(b, hd_fail_memory(&b->error));
        return (hd_scored_model){0};
    }
    connect_inputs(b, graph, inputs, model->emit_loss ? HD_NONE : targets, connected);
    hd_value *wanted = connected + graph->input_count;
    size_t count = 0;
    for (size_t v = 1; v < graph->value_count; v++)
        if (graph->values[v].kind != HD_VALUE_INPUT)
            wanted[count++] = (hd_value)v;
    hd_scored_model scored = {.map = hd_graph_inline(to, graph, connected, wanted, count)};
    if (!scored.map)
        return scored;
    b->layer = "loss";
    if (model->emit_loss) {
        const hd_value *whole = hd_shard_undo(to, scored.map, &targets);
        scored.loss = model->emit_loss(model, b, whole, targets);
        if (!b->training && hd_is_integer(hd_b_type(b, targets).dtype))
            scored.chosen = choose_classes(b, scored.map[graph->outputs[0].value]);
        return scored;
    }
    const char *text = hd_model_metadata(model, HD_METADATA_LOSS);
    json_t *terms = text ? json_loads(text, 0, NULL) : NULL;
    scored.loss = text ? add_terms(to, model, scored.map, terms)
                       : weighted_sum(to, scored.map, graph->outputs[0].value, 1);
    json_decref(terms);
    if (!b->training && hd_squashed_output(graph))
        scored.chosen = likeliest_classes(b, graph, scored.map, targets);
    return scored;
}
