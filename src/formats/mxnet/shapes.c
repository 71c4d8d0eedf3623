/* The shape of an input. A symbol seldom holds it, so what the caller does not give is read from the first
 * layer that has weights, and the rest is the present guess. */
#include <string.h>

#include "formats/mxnet/assembly.h"

hd_type hd_mx_declared_shape(const hd_mx_node *node) {
    const char *text = hd_mx_attr(node, "__shape__");
    double sizes[HD_MAX_RANK];
    size_t count;
    if (!text || !hd_mx_parse_numbers(text, sizes, HD_COUNT(sizes), &count) || count == 0)
        return (hd_type){.rank = -1};
    hd_type shape = {.rank = (int)count};
    for (size_t i = 0; i < count; i++)
        shape.dims[i] = sizes[i] >= 1 && sizes[i] < 0x1p60 ? (int64_t)sizes[i] : -1;
    return shape;
}

hd_type hd_mx_known_shape(const hd_mx_assembly *a, int node) {
    const hd_mx_node *variable = &a->net->symbol.nodes[node];
    if (variable->op)
        return (hd_type){.rank = -1};
    const hd_tensor *array = a->weights ? hd_bundle_find(a->weights, variable->name) : NULL;
    return array ? array->view.type : hd_mx_declared_shape(variable);
}

/* The first node that reads this one and is not element-wise, looking through those that are. */
static const hd_mx_node *first_layer(const hd_mx_net *net, int start) {
    for (int i = 0, value = start; i < net->symbol.node_count; i++) {
        const hd_mx_node *node = &net->symbol.nodes[i];
        for (int k = 0; net->uses[i].is_needed && node->op && k < node->in_count; k++) {
            if (node->in[k].node != value)
                continue;
            if (!(node->type->flags & HD_MX_KEEPS_SHAPE) && hd_mx_word_index("Flatten flatten", node->op) < 0)
                return k == 0 ? node : NULL;
            value = i;
        }
    }
    return NULL;
}

static size_t read_numbers(const hd_mx_node *node, const char *key, double values[3]) {
    size_t count;
    const char *text = hd_mx_attr(node, key);
    return text && hd_mx_parse_numbers(text, values, 3, &count) ? count : 0;
}

/* What a layer takes, with -1 for what it leaves open; of rank -1 if it does not tell. */
static hd_type shape_for(const hd_mx_assembly *a, const hd_mx_node *layer) {
    hd_type shape = HD_TYPE(HD_NO_DTYPE, -1, -1, -1, -1, -1), weights = {.rank = -1};
    double numbers[3];
    for (int k = layer->in_count; k-- > 0;)
        if (hd_in_set(layer->type->weights, k))
            weights = hd_mx_known_shape(a, layer->in[k].node);
    size_t spatial = read_numbers(layer, "kernel", numbers);
    shape.rank = spatial                                                        ? (int)spatial + 2
                 : hd_mx_word_index("FullyConnected Embedding", layer->op) >= 0 ? 2
                 : strcmp(layer->op, "RNN") == 0                                ? 3
                                                                                : -1;
    if (weights.rank != shape.rank || strcmp(layer->op, "Embedding") == 0)
        return shape;
    bool has_groups = read_numbers(layer, "num_group", numbers) == 1 && numbers[0] >= 1 && numbers[0] < 1e6;
    const char *layout = hd_mx_attr(layer, "layout");
    int axis = layout && hd_ends_with(layout, "C") ? shape.rank - 1 : 1;
    if (strcmp(layer->op, "Deconvolution") == 0)
        shape.dims[axis] = weights.dims[0];
    else if (axis > 0 && weights.dims[axis] < INT32_MAX)
        shape.dims[axis] = weights.dims[axis] * (has_groups ? (int64_t)numbers[0] : 1);
    return shape;
}

/* Where no layer tells, an input after the first has a number for each sample. */
static hd_type likely_shape(hd_mx_assembly *a, int node, bool is_unknown) {
    const hd_mx_node *layer = first_layer(a->net, node);
    hd_type shape = layer ? shape_for(a, layer) : (hd_type){.rank = -1};
    if (shape.rank >= 0)
        return shape;
    shape = HD_TYPE(HD_NO_DTYPE, -1, -1, -1, -1);
    shape.rank = a->net->uses[node].place == 0 ? a->guess.rank : 1;
    a->guessed |= is_unknown && shape.rank > 1 ? HD_MX_RANK : 0;
    return shape;
}

static int64_t open_batch(hd_mx_assembly *a, int64_t declared) {
    const hd_type *first = &a->model->graph->values[a->first_input].type;
    a->guessed |= declared > 1 ? HD_MX_BATCH : 0;
    if (declared == 1 || (declared > 1 && a->guess.keeps_batch))
        return declared;
    return first->rank > 0 ? first->dims[0] : 1;
}

hd_type hd_mx_input_shape(hd_mx_assembly *a, int node, const hd_type *usual) {
    hd_type shape = a->net->uses[node].shape, declared = hd_mx_declared_shape(&a->net->symbol.nodes[node]);
    hd_type likely = usual ? *usual : likely_shape(a, node, shape.rank < 0 && declared.rank < 0);
    if (shape.rank < 0) {
        shape.rank = declared.rank >= 0 ? declared.rank : likely.rank;
        memset(shape.dims, -1, sizeof shape.dims);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t *size = &shape.dims[axis], own = declared.rank == shape.rank ? declared.dims[axis] : -1;
        int64_t told = likely.rank == shape.rank ? likely.dims[axis] : -1;
        bool is_channels = axis == 1 && shape.rank > 3;
        if (*size >= 0)
            continue;
        if (axis == 0 || (told < 0 && !is_channels))
            a->net->open_axes[node] |= 1U << axis;
        /* A declared size holds, but the batch follows the other inputs. */
        if (told >= 0 && (own < 0 || (usual && axis == 0))) {
            *size = told;
        } else if (axis == 0) {
            *size = open_batch(a, own);
        } else if (own >= 0) {
            *size = own;
        } else {
            a->guessed |= is_channels ? HD_MX_CHANNELS : HD_MX_SIZE;
            *size = is_channels ? a->guess.channels : a->guess.size;
        }
    }
    return shape;
}
