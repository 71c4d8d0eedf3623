/* The inside of a simulation.
 *
 * Both dialects become one circuit of cells and links. A cell is a neuron, or a relay: a port, an Aggregator, a
 * private slot for input or a recorded conductance. A link is a synapse or a wire. At step t it gives its
 * target what it makes of its source's value at t - lag, so all the dialects' timing is in the lags. */
#ifndef HD_SIM_SIM_H
#define HD_SIM_SIM_H

#include "base/context.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/text.h"
#include "sim/model.h"
#include "tensor/tensor.h"

enum { HD_SIM_MOST_CELLS = 1 << 28, HD_SIM_LONGEST_LAG = 1 << 24 };

typedef struct hd_sim_cell {
    int model;
    int32_t lpu, node;
    int32_t voltage; /* the cell whose V an Aggregator reads, or -1 */
    bool published;  /* its value is read or recorded */
    double p[HD_SIM_PARAMETERS];
} hd_sim_cell;

typedef struct hd_sim_link {
    uint8_t model;
    bool from_spikes, is_current;
    int32_t source, target, voltage; /* cells */
    int32_t lag, voltage_lag;
    int32_t onset; /* the first step at which it gives anything */
    double reverse, p[HD_SIM_SYNAPSE_PARAMETERS];
} hd_sim_link;

/* Synapses that stay in the caller's arrays. */
enum {
    HD_SIM_SOURCES = HD_SIM_SYNAPSE_PARAMETERS,
    HD_SIM_TARGETS,
    HD_SIM_REVERSE,
    HD_SIM_DELAY,
    HD_SIM_COLUMNS
};
typedef struct hd_sim_column {
    hd_tensor *tensor; /* NULL if absent */
    const void *data;
    hd_dtype dtype;
    bool varies;
} hd_sim_column;

typedef struct hd_sim_projection {
    int32_t lpu;
    int model;
    int64_t count, nodes; /* its LPU had so many when it was added */
    int32_t first_cell;   /* if their cells lie in order, which saves looking each up; else -1 */
    hd_sim_column columns[HD_SIM_COLUMNS];
} hd_sim_projection;

typedef enum hd_sim_variable { HD_SIM_I, HD_SIM_V, HD_SIM_SPIKE, HD_SIM_G, HD_SIM_VARIABLES } hd_sim_variable;
extern const char *const hd_sim_variable_names[HD_SIM_VARIABLES];

typedef enum hd_sim_role {
    HD_SIM_NEURON,
    HD_SIM_SYNAPSE,
    HD_SIM_AGGREGATOR,
    HD_SIM_INPUT,
    HD_SIM_OUTPUT
} hd_sim_role;

/* A node, as its file or its maker knows it. */
typedef struct hd_sim_node {
    const char *id; /* NULL: its place is its id */
    hd_sim_role role;
    bool spiking, external, chosen;
    int32_t cell;    /* or -1 */
    int32_t synapse; /* its place in the LPU's `synapses` */
    /* The cell to which input of each variable is added; or -1 if it reads none. */
    int32_t readers[HD_SIM_VARIABLES];
} hd_sim_node;

typedef struct hd_sim_lpu {
    const char *name;
    hd_sim_dialect dialect;
    bool from_arrays, has_choice;
    hd_sim_node *nodes; /* in the order of the results' columns */
    size_t node_count, node_capacity;
    hd_names ids;
    hd_sim_link *synapses; /* the Driver's synapse nodes, as links that give g(t) to no target yet */
    size_t synapse_node_count, synapse_capacity;
    int64_t synapse_count, port_count;
} hd_sim_lpu;

typedef struct hd_sim_port {
    const char *id, *spelling;
    int32_t lpu, node, cell; /* the cell is -1 for an output with no source */
    bool is_input, spiking;
    bool from_spikes;   /* an output that gives its cell's spikes, and not its value */
    int32_t wired_from; /* a port, or -1 */
} hd_sim_port;

struct hd_sim {
    hd_context *context;
    double dt;
    hd_arena arena;
    hd_sim_lpu *lpus;
    hd_sim_cell *cells;
    hd_sim_link *links;
    hd_sim_projection *projections;
    hd_sim_port *ports;
    struct hd_sim_input *inputs;
    size_t lpu_count, lpu_capacity, cell_count, cell_capacity, link_count, link_capacity;
    size_t projection_count, projection_capacity, port_count, port_capacity, input_count, input_capacity;
    hd_names port_ids;
    int64_t wires;

    struct hd_sim_engine *engine; /* NULL until it starts */
    struct hd_sim_recording *recording;
    const char *broken; /* why it cannot go on, or NULL */
    bool has_nan;
};

/* sim.c. Building. */
hd_status hd_sim_check_building(const hd_sim *sim, hd_error **err);
/* Gives the status, after marking the simulation as half built if that is a failure. */
hd_status hd_sim_built(hd_sim *sim, hd_status status);
hd_status hd_sim_find_lpu(const hd_sim *sim, const char *name, hd_sim_lpu **out, hd_error **err);
hd_status hd_sim_new_lpu(hd_sim *sim, const char *name, hd_sim_lpu **out, hd_error **err);
/* id may be NULL. *out lasts until the next one is made. */
hd_status hd_sim_new_node(hd_sim *sim, hd_sim_lpu *lpu, const char *id, hd_sim_role role, hd_sim_node **out,
                          hd_error **err);
hd_status hd_sim_new_relay(hd_sim *sim, const hd_sim_lpu *lpu, const hd_sim_node *node, bool fires,
                           int32_t *out, hd_error **err);
/* A node with its cell. model is HD_SIM_RELAY for an input port, which is of spikes if `spiking`. */
hd_status hd_sim_new_neuron(hd_sim *sim, hd_sim_lpu *lpu, const char *id, int model, const double *p,
                            bool spiking, hd_sim_node **out, hd_error **err);
hd_status hd_sim_new_link(hd_sim *sim, const hd_sim_link *link, hd_error **err);
/* A relay that holds the g of a Driver's synapse node, which is made if the node has none yet. */
hd_status hd_sim_probe(hd_sim *sim, hd_sim_lpu *lpu, hd_sim_node *node, hd_error **err);
/* The extra steps for a `delay` in the dialect's unit. */
hd_status hd_sim_delay_steps(const hd_sim *sim, hd_sim_dialect dialect, double delay, int32_t *out,
                             hd_error **err);
/* Sets the timing and the kind of source of a 2015 synapse that has its model and its source. */
hd_status hd_sim_time_2015(const hd_sim *sim, hd_sim_link *link, double delay, hd_error **err);

typedef struct hd_sim_id {
    char text[256];
} hd_sim_id;
hd_sim_id hd_sim_node_id(const hd_sim_lpu *lpu, size_t node);
/* -1 if there is none. */
int64_t hd_sim_find_node(const hd_sim_lpu *lpu, const char *id);

/* arrays.c */
hd_status hd_sim_projection_link(const hd_sim *sim, const hd_sim_projection *projection, int64_t index,
                                 hd_sim_link *link, hd_error **err);
void hd_sim_release_projections(hd_sim *sim);

/* ports.c */
/* `port` has all but its names. */
hd_status hd_sim_new_port(hd_sim *sim, const char *selector, hd_sim_port port, hd_error **err);
/* Appends the places of a selector's ports, as int32_t. */
hd_status hd_sim_find_ports(const hd_sim *sim, const char *selector, hd_buffer *ports, hd_error **err);

/* choice.c. The nodes of a choice of neurons, in its order, as int32_t in an empty buffer that the caller
 * frees. */
hd_status hd_sim_choose(const hd_sim *sim, const hd_sim_lpu *lpu, const char *choice, hd_buffer *nodes,
                        hd_error **err);

/* run.c. Does nothing if it has started. */
hd_status hd_sim_start(hd_sim *sim, hd_error **err);

#endif
