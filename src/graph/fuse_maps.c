/* Fusion of element-wise operators. From the last node to the first, one joins the group of its readers if they
 * are all in one group and it has their shape. So nothing is computed twice, and a group has one result. */
#include "base/error.h"
#include "graph/context.h"
#include "graph/passes.h"
#include "ops/fused_map.h"

typedef struct group {
    const hd_node *nodes[HD_MAP_STEPS]; /* the last to run first */
    hd_value inputs[HD_MAP_INPUTS + 3];
    int node_count, input_count;
} group;

typedef struct fuser {
    const hd_graph *graph;
    group **readers; /* for each value: the group of all its readers so far, or `outside` */
    group **owners;  /* for each node; NULL if it is in none */
    group outside;
    bool has_chain;
    hd_arena arena;
} fuser;

static int input_place(const group *g, hd_value value) {
    int place = 0;
    while (place < g->input_count && g->inputs[place] != value)
        place++;
    return place;
}

/* The node's inputs take the place of its result. */
static group with_node(group g, const hd_node *node) {
    int place = input_place(&g, node->out[0]);
    if (place < g.input_count)
        g.inputs[place] = g.inputs[--g.input_count];
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] != HD_NONE && input_place(&g, node->in[i]) == g.input_count)
            g.inputs[g.input_count++] = node->in[i];
    g.nodes[g.node_count++] = node;
    return g;
}

static int operand_of(const group *g, hd_value value) {
    for (int i = 0; i < g->node_count; i++)
        if (g->nodes[i]->out[0] == value)
            return g->input_count + g->node_count - 1 - i;
    return value == HD_NONE ? HD_MAP_ABSENT : input_place(g, value);
}

static hd_map_program program_of(const group *g) {
    hd_map_program program = {0};
    for (int n = g->node_count - 1; n >= 0; n--) {
        int operands[3];
        for (int i = 0; i < g->nodes[n]->input_count; i++)
            operands[i] = operand_of(g, g->nodes[n]->in[i]);
        hd_map_program_add(&program, &g->nodes[n]->is, operands, g->nodes[n]->input_count);
    }
    return program;
}

static bool has_kernel(const hd_graph *graph, const group *g) {
    if (g->input_count > HD_MAP_INPUTS)
        return false;
    hd_map_program program = program_of(g);
    hd_view in[HD_MAP_INPUTS], out = hd_view_of_type(&graph->values[g->nodes[0]->out[0]].type);
    for (int i = 0; i < g->input_count; i++)
        in[i] = hd_view_of_type(&graph->values[g->inputs[i]].type);
    hd_call call = {{&hd_op_fused_map, HD_MAP_PROGRAM_ATTRS(&program)}, g->input_count, 1, in, .out = &out};
    return hd_call_choose(&call, graph->context->backend) != NULL;
}

static bool join(fuser *f, group *g, const hd_node *node) {
    const hd_value_info *values = f->graph->values;
    if (!g || g == &f->outside || g->node_count == HD_MAP_STEPS ||
        !hd_same_shape(&values[node->out[0]].type, &values[g->nodes[0]->out[0]].type))
        return false;
    group larger = with_node(*g, node);
    if (!has_kernel(f->graph, &larger))
        return false;
    *g = larger;
    f->has_chain = true;
    return true;
}

static hd_status form_groups(fuser *f, hd_error **err) {
    const hd_graph *graph = f->graph;
    f->readers = hd_arena_alloc(&f->arena, graph->value_count, sizeof *f->readers);
    f->owners = hd_arena_alloc(&f->arena, graph->node_count, sizeof *f->owners);
    if (!f->readers || !f->owners)
        return hd_fail_memory(err);
    for (size_t i = 0; i < graph->output_count; i++)
        f->readers[graph->outputs[i].value] = &f->outside;
    for (size_t i = 0; i < graph->assignment_count; i++)
        f->readers[graph->assignments[i].value] = &f->outside;
    for (size_t n = graph->node_count; n-- > 0;) {
        const hd_node *node = &graph->nodes[n];
        group *g = &f->outside;
        if (hd_is_map_step(node->is.op, node->input_count)) {
            g = f->readers[node->out[0]];
            if (!join(f, g, node)) {
                group alone = with_node((group){0}, node);
                g = hd_arena_copy(&f->arena, &alone, 1, sizeof alone);
            }
            if (!g)
                return hd_fail_memory(err);
            f->owners[n] = g;
        }
        for (int i = 0; i < node->input_count; i++) {
            group **readers = &f->readers[node->in[i]];
            *readers = !*readers || *readers == g ? g : &f->outside;
        }
    }
    return HD_OK;
}

/* The other nodes of a group are copied as they are, and die. */
static bool emit_group(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[], void *user) {
    const group *g = ((const fuser *)user)->owners[node - from->nodes];
    if (!g || g->node_count < 2 || g->nodes[0] != node)
        return false;
    hd_map_program program = program_of(g);
    hd_value in[HD_MAP_INPUTS];
    for (int i = 0; i < g->input_count; i++)
        in[i] = map[g->inputs[i]];
    map[node->out[0]] = hd_b_apply(
        &to->builder, (hd_operation){&hd_op_fused_map, HD_MAP_PROGRAM_ATTRS(&program)}, in, g->input_count);
    return true;
}

hd_status hd_graph_fuse_maps(hd_graph **graph, hd_error **err) {
    fuser f = {.graph = *graph};
    hd_status status = form_groups(&f, err);
    if (status == HD_OK && f.has_chain)
        status = hd_graph_apply_pass(graph, emit_group, &f, err);
    hd_arena_free(&f.arena);
    return status;
}
