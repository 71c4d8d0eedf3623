/* Fusion, by looking back from each node as the graph is copied. If an input comes from a node that nothing
 * else reads, and a fused operator does the work of both, that is emitted instead, and the earlier node dies.
 *
 * Batch norm with fixed statistics arrives as a Mul and an Add by channel. It folds into the scale and bias of
 * the layer before it, and not into its weights, so that one packed copy of those serves every plan. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "graph/context.h"
#include "graph/passes.h"
#include "ops/compose.h"
#include "ops/fused.h"
#include "ops/indexing.h"
#include "tensor/element.h"

typedef struct fuser {
    hd_graph *graph;     /* the copy */
    const hd_node *node; /* of the original */
    hd_value *map;
    const int *uses; /* of the original's values */
    hd_arena arena;
} fuser;

/* A fused operator as it is being extended. */
typedef struct chain {
    hd_operation is;
    hd_value in[2 + HD_FINISH_INPUTS];
    double low, high;
    hd_type result;
    const char *layer;
} chain;

static hd_value *finish_input(chain *c, int part) {
    return &c->in[c->is.op->min_inputs + part];
}

static hd_value input(const fuser *f, int index) {
    return f->map[hd_node_input(f->node, index)];
}

/* The node of the copy that makes this input, if nothing else reads its result. */
static const hd_node *sole_producer(const fuser *f, int index) {
    return f->uses[f->node->in[index]] == 1 ? hd_graph_producer(f->graph, input(f, index)) : NULL;
}

/* Emits the operation in place of the node, if the back end has a kernel for it. */
static bool replace(fuser *f, hd_operation is, const hd_value in[], int input_count, const char *layer) {
    hd_builder *b = &f->graph->builder;
    hd_node node = {is, input_count, f->node->output_count, in, NULL, layer};
    if (!hd_graph_has_kernel(f->graph, &node))
        return false;
    hd_value out[3];
    b->layer = layer;
    hd_b_emit(b, is, in, input_count, out, node.output_count);
    for (int i = 0; i < node.output_count; i++)
        f->map[f->node->out[i]] = out[i];
    return true;
}

static bool replace_with_chain(fuser *f, const chain *c) {
    hd_builder *b = &f->graph->builder;
    const hd_attr *attrs =
        hd_attrs_merge(&f->arena, HD_ATTRS(HD_REAL("low", c->low), HD_REAL("high", c->high)), c->is.attrs);
    if (!attrs && hd_b_ok(b))
        hd_b_check(b, hd_fail_memory(&b->error));
    return replace(f, (hd_operation){c->is.op, attrs}, c->in, c->is.op->max_inputs, c->layer);
}

static chain bare_chain(const fuser *f, hd_value x) {
    return (chain){{&hd_op_fused_scale, NULL}, {x},           -INFINITY, INFINITY,
                   f->graph->values[x].type,   f->node->layer};
}

/* The chain that ends in this input, if the node can be added to it: it has no activation yet. */
static bool open_chain(const fuser *f, int index, chain *c) {
    static const hd_op *const fused[] = {&hd_op_fused_conv, &hd_op_fused_conv_transpose, &hd_op_fused_mat_mul,
                                         &hd_op_fused_scale};
    const hd_node *head = sole_producer(f, index);
    *c = bare_chain(f, input(f, index));
    c->is.op = NULL;
    for (size_t i = 0; head && i < HD_COUNT(fused); i++)
        if (head->is.op == fused[i] || (head->is.op == hd_fused_head(fused[i]) && !head->is.op->view))
            c->is = (hd_operation){fused[i], head->is.attrs};
    if (!head || !c->is.op || c->result.rank < 2)
        return false;
    if (c->is.op == &hd_op_fused_mat_mul && f->graph->values[head->in[1]].type.rank < 2)
        return false;
    for (int i = 0; i < c->is.op->max_inputs; i++)
        c->in[i] = hd_node_input(head, i);
    c->layer = head->layer;
    return hd_real_attr(&c->is, "low") == -INFINITY && hd_real_attr(&c->is, "high") == INFINITY &&
           *finish_input(c, HD_FINISH_SLOPE) == HD_NONE;
}

/* The operand as one element for each of the chain's channels, or HD_NONE if it varies along another axis. */
static hd_value channel_vector(fuser *f, const chain *c, hd_value operand) {
    hd_builder *b = &f->graph->builder;
    hd_type type = hd_b_type(b, operand);
    int axis = hd_fused_channel_axis(c->is.op, c->result.rank), own_axis = axis - (c->result.rank - type.rank);
    int64_t count = hd_type_count(&type);
    if (!hd_broadcasts_to(&type, &c->result) || count != (own_axis >= 0 ? type.dims[own_axis] : 1))
        return HD_NONE;
    return hd_b_expand(b, hd_b_reshape(b, operand, &HD_TYPE(type.dtype, count)),
                       &HD_TYPE(type.dtype, c->result.dims[axis]));
}

static bool fuse_mul(fuser *f, int index) {
    enum { ENOUGH_CHANNELS = 8 }; /* to start a chain, whose kernel is vectorised across them */
    hd_builder *b = &f->graph->builder;
    hd_value operand = input(f, 1 - index);
    chain c;
    if (!open_chain(f, index, &c) || *finish_input(&c, HD_FINISH_RESIDUAL) != HD_NONE) {
        c = bare_chain(f, input(f, index));
        hd_type type = hd_b_type(b, operand);
        /* Only a fixed factor, such as batch norm's, starts a chain. The others join their element-wise
         * neighbours. */
        if (c.result.rank < 2 || hd_type_count(&type) < ENOUGH_CHANNELS || hd_same_shape(&type, &c.result) ||
            !hd_b_known(b, operand))
            return false;
    }
    hd_value factor = channel_vector(f, &c, operand);
    if (factor == HD_NONE)
        return false;
    hd_value *scale = finish_input(&c, HD_FINISH_SCALE), *bias = finish_input(&c, HD_FINISH_BIAS);
    *scale = *scale == HD_NONE ? factor : HD_APPLY(b, mul, *scale, factor);
    *bias = *bias == HD_NONE ? HD_NONE : HD_APPLY(b, mul, *bias, factor);
    return replace_with_chain(f, &c);
}

static bool fuse_add(fuser *f, int index) {
    hd_value operand = input(f, 1 - index);
    chain c;
    if (!open_chain(f, index, &c))
        return false;
    hd_value term = channel_vector(f, &c, operand);
    hd_value *bias = finish_input(&c, HD_FINISH_BIAS), *residual = finish_input(&c, HD_FINISH_RESIDUAL);
    if (term != HD_NONE)
        *bias = hd_b_accumulate(&f->graph->builder, *bias, term);
    else if (*residual == HD_NONE && hd_same_shape(&f->graph->values[operand].type, &c.result))
        *residual = operand;
    else
        return false;
    return replace_with_chain(f, &c);
}

static bool read_bound(const fuser *f, int index, double *bound) {
    const hd_view *known = hd_b_known(&f->graph->builder, input(f, index));
    if (known)
        *bound = hd_get_real(known, 0);
    return input(f, index) == HD_NONE || (known && !isnan(*bound));
}

static bool fuse_activation(fuser *f) {
    const hd_operation *is = &f->node->is;
    chain c;
    if (!open_chain(f, 0, &c))
        return false;
    if (is->op == &hd_op_relu) {
        c.low = 0;
    } else if (is->op == &hd_op_clip) {
        if (!read_bound(f, 1, &c.low) || !read_bound(f, 2, &c.high))
            return false;
    } else {
        hd_value slope = is->op == &hd_op_prelu
                             ? input(f, 1)
                             : hd_b_scalar(&f->graph->builder, c.result.dtype, hd_real_attr(is, "alpha"));
        *finish_input(&c, HD_FINISH_SLOPE) = channel_vector(f, &c, slope);
        if (*finish_input(&c, HD_FINISH_SLOPE) == HD_NONE)
            return false;
    }
    return replace_with_chain(f, &c);
}

/* Normalising with a batch's own statistics is a scale and a bias too, computed on the vectors at each step. */
static bool fuse_normalisation(fuser *f) {
    hd_builder *b = &f->graph->builder;
    chain c = bare_chain(f, input(f, 0));
    hd_value deviation = HD_APPLY(b, sqrt, hd_b_shift(b, input(f, 4), hd_real_attr(&f->node->is, "epsilon")));
    hd_value scale = HD_APPLY(b, div, input(f, 1), deviation), shift = HD_APPLY(b, mul, input(f, 3), scale);
    *finish_input(&c, HD_FINISH_SCALE) = scale;
    *finish_input(&c, HD_FINISH_BIAS) = HD_APPLY(b, sub, input(f, 2), shift);
    return c.result.rank >= 2 && replace_with_chain(f, &c);
}

static bool is_scale_and_relu(const hd_node *node) {
    if (node->is.op != &hd_op_fused_scale)
        return false;
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        if ((hd_node_input(node, 1 + part) != HD_NONE) != (part == HD_FINISH_SCALE || part == HD_FINISH_BIAS))
            return false;
    return hd_real_attr(&node->is, "low") == 0 && hd_real_attr(&node->is, "high") > 0;
}

static bool fuse_relu_grad(fuser *f) {
    const hd_node *mask = sole_producer(f, 0);
    if (!mask || mask->is.op != &hd_op_relu_grad ||
        !hd_same_type(&f->graph->values[mask->in[0]].type, &f->graph->values[mask->in[1]].type))
        return false;
    hd_value in[] = {mask->in[0], input(f, 1), input(f, 2), input(f, 3), input(f, 4), mask->in[1], HD_NONE};
    /* Where the ReLU came straight after, its sign is cheaper to work out again than to read. */
    const hd_node *forward = hd_graph_producer(f->graph, mask->in[1]);
    if (forward && is_scale_and_relu(forward) && forward->in[0] == input(f, 1)) {
        in[5] = forward->in[1 + HD_FINISH_SCALE];
        in[6] = forward->in[1 + HD_FINISH_BIAS];
    }
    return replace(f, (hd_operation){&hd_op_fused_batch_norm_grad, f->node->is.attrs}, in, HD_COUNT(in),
                   f->node->layer);
}

/* (AB)' = B'A', which writes a linear layer's weight gradient in the layout of its weights. */
static bool fuse_transpose(fuser *f) {
    hd_builder *b = &f->graph->builder;
    const hd_node *product = sole_producer(f, 0);
    const hd_attr *order = hd_attr_of(&f->node->is, "perm");
    if (!product || product->is.op != &hd_op_mat_mul || (order->count > 0 && order->ints[0] != 1))
        return false;
    hd_value left = product->in[0], right = product->in[1];
    if (hd_b_type(b, left).rank != 2 || hd_b_type(b, right).rank != 2)
        return false;
    left = HD_APPLY(b, transpose, left);
    right = HD_APPLY(b, transpose, right);
    return replace(f, (hd_operation){&hd_op_mat_mul, NULL}, HD_VALUES(right, left), f->node->layer);
}

/* One fixed slice, as in unpacking attention's queries, keys and values, is a view. */
static bool gather_as_view(fuser *f) {
    hd_builder *b = &f->graph->builder;
    const hd_view *known = hd_b_known(b, input(f, 1));
    const hd_type x = hd_b_type(b, input(f, 0));
    if (!known || known->type.rank != 0)
        return false;
    int axis = hd_axis_attr(&f->node->is, x.rank);
    int64_t index;
    if (hd_read_index(known, 0, x.dims[axis], &index, NULL) != HD_OK)
        return false;
    hd_type y = x;
    memmove(y.dims + axis, y.dims + axis + 1, (size_t)(--y.rank - axis) * sizeof *y.dims);
    f->map[f->node->out[0]] = hd_b_reshape(b, hd_b_slice(b, input(f, 0), axis, index, index + 1), &y);
    return true;
}

static bool fuse_node(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *user) {
    (void)from;
    fuser *f = user;
    f->graph = to;
    f->node = node;
    f->map = map;
    const hd_op *op = node->is.op;
    if (op == &hd_op_add || op == &hd_op_mul) {
        bool (*fuse)(fuser *, int) = op == &hd_op_add ? fuse_add : fuse_mul;
        int later = input(f, 1) > input(f, 0); /* its operands are the likelier to be in cache still */
        return fuse(f, later) || fuse(f, 1 - later);
    }
    if (op == &hd_op_relu || op == &hd_op_clip || op == &hd_op_leaky_relu || op == &hd_op_prelu)
        return fuse_activation(f);
    if (op == &hd_op_batch_normalize)
        return fuse_normalisation(f);
    if (op == &hd_op_batch_norm_grad)
        return fuse_relu_grad(f);
    if (op == &hd_op_gather)
        return gather_as_view(f);
    return op == &hd_op_transpose && fuse_transpose(f);
}

static hd_status fuse(hd_graph **graph, hd_error **err) {
    int *uses = hd_graph_count_uses(*graph);
    fuser f = {.uses = uses};
    hd_status status = uses ? hd_graph_apply_pass(graph, fuse_node, &f, err) : hd_fail_memory(err);
    hd_arena_free(&f.arena);
    hd_free(uses);
    return status;
}

hd_status hd_graph_optimise(const hd_graph *graph, hd_graph **out, hd_error **err) {
    HD_TRY(hd_graph_rewrite(graph, NULL, NULL, out, err)); /* so that dead readers do not count as uses */
    hd_status status = fuse(out, err);
    if (status == HD_OK)
        status = hd_graph_fuse_moments(out, err);
    if (status == HD_OK)
        status = hd_graph_fuse_expansions(out, err);
    if (status == HD_OK)
        status = hd_graph_fuse_maps(out, err);
    if (status != HD_OK) {
        hd_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}
