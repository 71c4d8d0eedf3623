/* The graph: values, and nodes in an order in which they can run. It is a builder that appends.
 *
 * A model's graph is symbolic. It keeps operators as its file had them, composites too, and holds for any size
 * of its free dimensions. A concrete graph is traced from it for one set of input types: there every value has
 * its type, composites are expanded and constants folded as they are emitted. Autodiff, the passes and the
 * planner work on concrete graphs alone. */
#ifndef HD_GRAPH_GRAPH_H
#define HD_GRAPH_GRAPH_H

#include "base/names.h"
#include "ops/builder.h"

typedef enum hd_value_kind {
    HD_VALUE_INPUT = 1,
    HD_VALUE_CONSTANT,
    HD_VALUE_VARIABLE,
    HD_VALUE_RESULT
} hd_value_kind;

/* How training treats a variable. */
typedef struct hd_role {
    bool is_statistic; /* running state, which has no gradient */
    bool frozen;
    double rate_multiplier, decay_multiplier;
    double max_row_norm; /* if not 0, each step ends by scaling longer slices of axis 0 down to this length */
} hd_role;

#define HD_WEIGHT ((hd_role){.rate_multiplier = 1, .decay_multiplier = 1})
#define HD_STATISTIC ((hd_role){.is_statistic = true})

typedef struct hd_value_info {
    hd_value_kind kind;
    const char *name; /* unique, or NULL */
    hd_type type; /* in a symbolic graph: for a batch of one, where that can be told; else it has no dtype */
    hd_tensor *tensor; /* of a constant or a variable */
    hd_role role;      /* of a variable */
    int producer;      /* of a result: its node */
    size_t assignment; /* of a variable: its place among the assignments, if it has one */
    hd_value example;  /* in a symbolic graph: its counterpart in `example` */

    /* In a concrete graph, for shapes that depend on data. */
    hd_value stand_in; /* a constant with the elements that it has in this run */
    size_t segment;    /* the depth of the segment that computes it, or 0 */
    int awaited;       /* by how many uses that hd_graph_inline has yet to emit */
} hd_value_info;

/* An input or output as declared. */
typedef struct hd_port {
    hd_value value;
    const char *name;
    hd_type type; /* the rank and any dimension may be -1, and an output's dtype may be missing */
    const char *symbols[HD_MAX_RANK];
    bool is_nominal; /* of an input: its sizes are the usual ones, and it takes any others that the layers do */
} hd_port;

typedef struct hd_assignment {
    hd_value variable, value;
} hd_assignment;

typedef struct hd_graph {
    hd_builder builder;
    hd_context *context;
    bool concrete;
    /* While a symbolic graph is being built, a concrete one follows it and gives it its types. */
    struct hd_graph *example;
    bool has_free_sizes, example_failed;
    /* Gives a concrete graph the elements, contiguous on the host, of a computed value that decides a shape.
     * Without it such an emit fails, and sets shape_is_unknown. */
    hd_status (*decide)(struct hd_graph *graph, hd_value value, void *user, hd_tensor **out, hd_error **err);
    void *decide_user;
    size_t decision_count;
    bool shape_is_unknown;
    struct hd_sharding *sharding; /* of a trace for one of several ranks; see shard.h */
    hd_bundle **recalled; /* where a program keeps the states of Recall; the bundle is made on first use */
    hd_arena arena;       /* names, attributes and the nodes' lists */
    hd_names names;
    hd_value_info *values; /* entry HD_NONE is a blank; appending may move this array, and `nodes` */
    hd_node *nodes;
    hd_port *inputs, *outputs;
    hd_assignment *assignments;
    size_t value_count, node_count, input_count, output_count, assignment_count;
    size_t value_capacity, node_capacity, input_capacity, output_capacity, assignment_capacity;
} hd_graph;

/* The context must outlive the graph. */
hd_status hd_graph_create(hd_context *context, bool concrete, hd_graph **out, hd_error **err);
void hd_graph_destroy(hd_graph *graph);

/* Like the builder's calls, these leave errors in graph->builder. They copy names and ignore port->value. A
 * symbolic graph types an input with a free first dimension as a batch of one. Its types are a help to
 * importers and no check: an emit that does not fit them fails only if every size that leads to it is declared.
 */
hd_value hd_graph_add_input(hd_graph *graph, const hd_port *port);
void hd_graph_add_output(hd_graph *graph, hd_value value, const hd_port *port);
/* Retains the tensor, which is contiguous. name may be NULL in a concrete graph. */
hd_value hd_graph_add_variable(hd_graph *graph, const char *name, hd_tensor *tensor, hd_role role);
/* A name that is taken is an error. */
void hd_graph_name_value(hd_graph *graph, hd_value value, const char *name);
/* HD_NONE if unknown. */
hd_value hd_graph_find(const hd_graph *graph, const char *name);
/* NULL unless the value is a result. */
const hd_node *hd_graph_producer(const hd_graph *graph, hd_value value);

/* Ends the building of a symbolic graph, and hands over the builder's error. */
hd_status hd_graph_finish(hd_graph *graph, hd_error **err);

/* A node of a concrete graph as a call on contiguous views, of which only constants have storage. Free
 * call->in. */
hd_status hd_graph_call(const hd_graph *graph, const hd_node *node, hd_call *call, hd_error **err);
/* Puts the node's layer and operator before an error, and gives the status back. */
hd_status hd_within_node(const hd_node *node, hd_status status, hd_error **err);

/* needed has an entry for each value. Marks all that the marked ones are computed from. */
void hd_graph_mark_needed(const hd_graph *graph, bool needed[]);
bool hd_node_is_needed(const hd_node *node, const bool needed[]);

/* Emits `node`, of another graph, with each input v replaced by map[v], and records its outputs in map. An
 * error gains the layer's name. */
void hd_graph_replay_node(hd_graph *to, const hd_node *node, hd_value map[]);

/* Decides what becomes of one node in a rewrite. It returns true if it has set map[] for the node's outputs,
 * and false to have the node replayed as it is. */
typedef bool hd_rewrite_rule(hd_graph *to, const hd_graph *from, const hd_node *node, hd_value map[],
                             void *user);

/* A copy, of the same kind and with the same tensors and names, of what the outputs and assignments need. It
 * keeps every input. rule may be NULL. */
hd_status hd_graph_rewrite(const hd_graph *from, hd_rewrite_rule *rule, void *user, hd_graph **out,
                           hd_error **err);

#endif
