/* Where the losses get their labels: from inputs of the graph, or from the targets of a trainer. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/cortex/network.h"
#include "formats/text/json.h"

static void visit(hd_cortex_site *s, size_t index) {
    s->node = s->net->order[index];
    s->b->layer = s->node->id;
}

/* Ends a visit, and says whether all is well. */
static bool leave(hd_cortex_site *s) {
    if (!hd_b_ok(s->b))
        hd_error_prefix(&s->b->error, "loss :%s (%s)", s->node->id, s->node->type);
    return hd_b_ok(s->b);
}

/* NULL if the site's loss takes no labels. */
static hd_nippy *stream_of(hd_cortex_site *s) {
    const hd_cortex_node *judged = hd_cortex_takes_labels(s->node) ? hd_cortex_judged(s) : NULL;
    return judged ? hd_cortex_stream_of(s->node, "labels", judged->name) : NULL;
}

/* The model's input of this name, flattened: the labels of an autoencoder. */
static hd_value input_named(const hd_cortex_site *s, const char *stream) {
    if (s->graph->values[hd_graph_find(s->graph, stream)].kind != HD_VALUE_INPUT)
        return HD_NONE;
    return HD_APPLY(s->b, flatten, hd_cortex_value_named(s, stream));
}

static int64_t stream_size(hd_cortex_site *s, const hd_nippy *stream) {
    hd_cortex_size size;
    return stream && hd_cortex_stream_size(s, stream->text, &size) ? hd_cortex_count(size) : 0;
}

static hd_value label_input(hd_cortex_site *s, const hd_nippy *stream) {
    hd_buffer name = {0};
    hd_buffer_printf(&name, "labels:%s", stream->text);
    hd_port port = {
        .name = name.data, .type = HD_TYPE(s->net->dtype, -1, stream_size(s, stream)), .symbols = {"N"}};
    if (name.failed && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    hd_value labels = name.failed ? HD_NONE : hd_graph_find(s->graph, name.data);
    if (labels == HD_NONE)
        labels = hd_graph_add_input(s->graph, &port);
    hd_buffer_free(&name);
    return labels;
}

static void add_to_graph(hd_cortex_site *s, hd_model *model) {
    hd_builder *b = s->b;
    json_t *weights = json_object();
    bool has_memory = weights != NULL;
    for (size_t i = s->net->layer_count; i < s->net->node_count; i++) {
        visit(s, i);
        const hd_nippy *stream = stream_of(s);
        hd_value labels = stream ? input_named(s, stream->text) : HD_NONE;
        hd_value loss = hd_cortex_emit_loss(s, stream && labels == HD_NONE ? label_input(s, stream) : labels);
        hd_graph_name_value(s->graph, loss, s->node->id);
        hd_graph_add_output(s->graph, loss, &(hd_port){.name = s->node->id, .type.dtype = s->net->dtype});
        has_memory &= json_object_set_new_nocheck(weights, s->node->id, json_integer(1)) == 0;
        if (!leave(s))
            break;
    }
    if (hd_b_ok(b))
        hd_b_check(b, hd_set_json_metadata(model, HD_METADATA_LOSS, has_memory ? weights : NULL, JSON_COMPACT,
                                           &b->error));
    json_decref(weights);
}

/* A class becomes its one-hot row, unless there is a single output. */
static hd_value from_targets(hd_cortex_site *s, const hd_nippy *stream, hd_value targets) {
    hd_builder *b = s->b;
    hd_type type = hd_b_type(b, targets);
    if (type.rank < 1)
        hd_b_fail(b, HD_E_ARGUMENT, "it needs targets for its labels :%s", stream->text);
    int64_t needed = hd_cortex_labels_needed(s), classes = needed ? needed : stream_size(s, stream);
    hd_value rows = HD_APPLY(b, flatten, targets);
    if (hd_is_integer(type.dtype) && hd_dims_product(&type, 1, type.rank) == 1 && classes > 1)
        rows = HD_APPLY(b, equal, hd_b_cast(b, rows, HD_INT64), hd_b_indices(b, classes));
    return hd_b_cast(b, rows, s->net->dtype);
}

static hd_value emit_for_targets(const hd_model *model, hd_builder *b, const hd_value map[], hd_value targets) {
    hd_cortex_site s = {hd_cortex_network_of(model), .graph = model->graph, .b = b, .map = map};
    const hd_nippy *fed = NULL;
    hd_value total = HD_NONE;
    for (size_t i = s.net->layer_count; i < s.net->node_count; i++) {
        visit(&s, i);
        const hd_nippy *stream = stream_of(&s);
        hd_value labels = stream ? input_named(&s, stream->text) : HD_NONE;
        if (stream && labels == HD_NONE) {
            if (fed && strcmp(fed->text, stream->text) != 0)
                hd_b_fail(
                    b, HD_E_UNSUPPORTED,
                    "it reads the labels :%s and another loss :%s, but a data set has one kind of target; "
                    "train it from Clojure",
                    stream->text, fed->text);
            labels = from_targets(&s, fed = stream, targets);
        }
        total = hd_b_accumulate(b, total, hd_cortex_emit_loss(&s, labels));
        if (!leave(&s))
            break;
    }
    return total;
}

/* All streams come first, because a centre loss has its classes from another's. */
static bool prepare_losses(hd_cortex_site *s, bool notes_streams) {
    for (size_t i = s->net->layer_count; i < s->net->node_count; i++) {
        visit(s, i);
        hd_nippy *stream = stream_of(s);
        int64_t needed = notes_streams && stream ? hd_cortex_labels_needed(s) : 0;
        if (needed > 0 && s->graph->values[hd_graph_find(s->graph, stream->text)].kind != HD_VALUE_INPUT)
            hd_cortex_note_stream(s, stream, (hd_cortex_size){1, 1, needed});
        if (!notes_streams && s->node->parent_count > 0) {
            s->node->size = s->node->parents[0]->size;
            hd_cortex_note_sizes(s);
        }
        if (!notes_streams)
            hd_cortex_prepare_loss(s, stream_size(s, stream));
        if (!leave(s))
            return false;
    }
    return true;
}

void hd_cortex_add_losses(hd_cortex_site *s, hd_model *model, bool to_graph) {
    if (s->net->layer_count == s->net->node_count || !prepare_losses(s, true) || !prepare_losses(s, false))
        return;
    if (to_graph)
        add_to_graph(s, model);
    else
        model->emit_loss = emit_for_targets;
}
