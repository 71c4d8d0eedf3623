/* Makes a graph fit for export. */
#include "formats/onnx/lower.h"

#include <string.h>

#include "base/error.h"
#include "graph/probe.h"

enum { DEEPEST_EXPANSION = 16 };

static bool is_foreign(const hd_graph *graph, const hd_node *node) {
    if (node->is.op == &hd_op_mod) /* its expansion serves a type that is unknown, too */
        return !hd_is_integer(graph->values[node->in[0]].type.dtype) && !hd_int_attr(&node->is, "fmod");
    return !(node->is.op->flags & HD_OP_ONNX);
}

static bool has_fixed_sizes(const hd_graph *graph) {
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i].type.rank > 0 && graph->inputs[i].type.dims[0] < 0)
            return false;
    return !hd_graph_has_free_sizes(graph);
}

static bool expand_foreign(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[],
                           void *user) {
    (void)user;
    const hd_op *op = node->is.op;
    if (!is_foreign(from, node) || !op->expand)
        return false;
    hd_builder *b = &to->builder;
    if (op->flags & HD_OP_FIXES_SIZES && !has_fixed_sizes(from))
        hd_b_fail(b, HD_E_UNSUPPORTED,
                  "layer '%s': ONNX can say %s only for fixed sizes; give the inputs their shapes", node->layer,
                  op->name);
    if (!hd_b_ok(b))
        return true;
    hd_value *in =
        hd_arena_alloc(&to->arena, (size_t)node->input_count + (size_t)node->output_count, sizeof *in);
    if (!in) {
        hd_b_check(b, hd_fail_memory(&b->error));
        return true;
    }
    hd_value *out = in + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        in[i] = map[node->in[i]];
    b->layer = node->layer;
    op->expand(b, &(hd_node){node->is, node->input_count, node->output_count, in, NULL, node->layer}, out);
    for (int i = 0; i < node->output_count; i++)
        map[node->out[i]] = out[i];
    return true;
}

static const hd_node *first_foreign(const hd_graph *graph) {
    for (size_t i = 0; i < graph->node_count; i++)
        if (is_foreign(graph, &graph->nodes[i]))
            return &graph->nodes[i];
    return NULL;
}

/* Whether the node's form in the file depends on a type that the graph does not tell. */
static bool lacks_type(const hd_graph *graph, const hd_node *node) {
    const hd_op *op = node->is.op;
    return (op == &hd_op_mod || op == &hd_op_reduce_max || op == &hd_op_reduce_min || op == &hd_op_is_inf ||
            op == &hd_op_grid_sample) &&
           graph->values[hd_node_input(node, 0)].type.dtype == HD_NO_DTYPE;
}

/* Free sizes leave values without types, so they get those of a trial, if one succeeds. */
static hd_status learn_types(hd_graph *graph, hd_error **err) {
    bool is_needed = false;
    for (size_t i = 0; i < graph->node_count; i++)
        is_needed |= lacks_type(graph, &graph->nodes[i]);
    if (!is_needed)
        return HD_OK;
    hd_type *types = hd_alloc_array(graph->value_count + graph->input_count, sizeof *types);
    hd_status status = types ? hd_graph_trial_inputs(graph, types + graph->value_count, NULL) : HD_E_MEMORY;
    if (status == HD_OK)
        status = hd_graph_infer(graph, types + graph->value_count, types, NULL);
    for (size_t v = 1; status == HD_OK && v < graph->value_count; v++)
        if (graph->values[v].type.dtype == HD_NO_DTYPE)
            graph->values[v].type = types[v];
    hd_free(types);
    return status == HD_E_MEMORY ? hd_fail_memory(err) : HD_OK;
}

static hd_status expand_all(hd_graph **graph, hd_error **err) {
    for (int round = 0;; round++) {
        HD_TRY(learn_types(*graph, err));
        const hd_node *node = first_foreign(*graph);
        if (!node)
            return HD_OK;
        if (!node->is.op->expand || round == DEEPEST_EXPANSION)
            return hd_fail(err, HD_E_UNSUPPORTED, "layer '%s': ONNX has no operator for %s", node->layer,
                           node->is.op->name);
        /* The second copy drops what the expansions have no use for. */
        for (int pass = 0; pass < 2; pass++) {
            hd_graph *copy;
            HD_TRY(hd_graph_rewrite(*graph, pass == 0 ? expand_foreign : NULL, NULL, &copy, err));
            hd_graph_destroy(*graph);
            *graph = copy;
        }
    }
}

static hd_status refuse_withdrawn(const hd_graph *graph, hd_error **err) {
    for (size_t i = 0; i < graph->node_count; i++) {
        const hd_node *node = &graph->nodes[i];
        const char *mode =
            node->is.op == &hd_op_resize ? hd_text_attr(&node->is, "coordinate_transformation_mode") : "";
        if (strcmp(mode, "tf_half_pixel_for_nn") == 0)
            return hd_fail(err, HD_E_UNSUPPORTED,
                           "layer '%s': ONNX has had no Resize by %s since opset 13; save the "
                           "parameters as .npz instead",
                           node->layer, mode);
        if (node->is.op == &hd_op_list_boxes && hd_real_attr(&node->is, "eta") < 1)
            return hd_fail(
                err, HD_E_UNSUPPORTED,
                "layer '%s': ONNX cannot suppress boxes with an eta below 1; set eta to 1, or convert "
                "the layers before this one (--outputs)",
                node->layer);
    }
    return HD_OK;
}

static const hd_port *first_undeclared(const hd_port ports[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ports[i].type.dtype == HD_NO_DTYPE || ports[i].type.rank < 0)
            return &ports[i];
    return NULL;
}

static hd_status declare_ports(hd_graph *graph, hd_error **err) {
    if (first_undeclared(graph->outputs, graph->output_count))
        HD_TRY(hd_graph_declare_outputs(graph, err));
    const hd_port *port = first_undeclared(graph->inputs, graph->input_count);
    if (!port)
        port = first_undeclared(graph->outputs, graph->output_count);
    if (port)
        return hd_fail(err, HD_E_SHAPE,
                       "ONNX needs the type and the rank of '%s'; give the inputs their shapes", port->name);
    return HD_OK;
}

hd_status hd_onnx_lower(const hd_graph *graph, hd_graph **out, hd_error **err) {
    *out = NULL;
    HD_TRY(refuse_withdrawn(graph, err));
    HD_TRY(hd_graph_rewrite(graph, NULL, NULL, out, err));
    hd_status status = expand_all(out, err);
    if (status == HD_OK)
        status = declare_ports(*out, err);
    if (status != HD_OK) {
        hd_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* What the records take from later opsets. Nothing that Hardy writes changed its meaning in these, but that
 * GridSample's modes were renamed in 20. */
static const struct {
    const char *op, *attr, *text; /* with no attr, any use; with no text, any value */
    int opset;
} later_features[] = {
    {"AffineGrid", NULL, NULL, 20},
    {"Attention", NULL, NULL, 23},
    {"Attention", "left_window_size", NULL, 25},
    {"Attention", "right_window_size", NULL, 25},
    {"AveragePool", "dilations", NULL, 19},
    {"CumProd", NULL, NULL, 26},
    {"DeformConv", NULL, NULL, 19},
    {"GridSample", "mode", "cubic", 20},
    {"GridSample", "mode", "linear", 20},
    {"MeanVarianceNormalization", "epsilon", NULL, 29},
    {"Pad", "mode", "wrap", 19},
    {"RMSNormalization", NULL, NULL, 23},
    {"Resize", "coordinate_transformation_mode", "half_pixel_symmetric", 19},
    {"RotaryEmbedding", NULL, NULL, 23},
    {"SpaceToDepth", "mode", NULL, 28},
    {"TensorScatter", NULL, NULL, 24},
};

/* What later opsets allow an operator's inputs. */
static int opset_of_inputs(const hd_graph *graph, const hd_node *node) {
    if (node->is.op == &hd_op_attention && node->input_count > 6)
        return 24;
    const hd_type *first = &graph->values[hd_node_input(node, 0)].type;
    const hd_op *op = node->is.op;
    /* About fifty operators took bfloat16 only then. */
    for (int i = 0; i < node->input_count && op != &hd_op_cast; i++)
        if (graph->values[node->in[i]].type.dtype == HD_BFLOAT16)
            return 22;
    bool is_extreme = op == &hd_op_reduce_max || op == &hd_op_reduce_min;
    if ((is_extreme && first->dtype == HD_BOOL) || (op == &hd_op_is_inf && first->dtype == HD_FLOAT16))
        return 20;
    return op == &hd_op_grid_sample && first->dtype != HD_NO_DTYPE && first->rank != 4 ? 20 : 0;
}

int hd_onnx_least_opset(const hd_graph *graph) {
    int64_t opset = HD_ONNX_OPSET;
    for (size_t i = 0; i < graph->node_count; i++) {
        const hd_operation *is = &graph->nodes[i].is;
        opset = hd_max(opset, opset_of_inputs(graph, &graph->nodes[i]));
        for (size_t k = 0; k < HD_COUNT(later_features); k++) {
            const char *name = later_features[k].attr, *text = later_features[k].text;
            if (strcmp(is->op->name, later_features[k].op) != 0)
                continue;
            const hd_attr *attr = name ? hd_attr_find(is->attrs, name) : NULL;
            if (!name || (attr && (!text || strcmp(attr->text, text) == 0)))
                opset = hd_max(opset, later_features[k].opset);
        }
    }
    return (int)opset;
}
