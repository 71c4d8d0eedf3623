/* Reading an LPU from GEXF. Its nodes are gathered first, because both dialects need to see them all. */
#ifndef HD_SIM_LPU_FILE_H
#define HD_SIM_LPU_FILE_H

#include "formats/gexf/gexf.h"
#include "sim/sim.h"

/* What is wrong in many places of a file, and gets one warning. */
typedef struct hd_sim_trap {
    int64_t count;
    hd_sim_id first;
} hd_sim_trap;

typedef struct hd_sim_reading {
    hd_sim *sim;
    hd_sim_lpu *lpu;
    const char *path;
    hd_arena arena;
    void *nodes, *edges; /* as the dialect keeps them */
    size_t node_count, node_capacity, edge_count, edge_capacity;
    hd_sim_trap traps[3];
} hd_sim_reading;

typedef struct hd_sim_reader {
    hd_status (*node)(hd_sim_reading *r, const hd_gexf_item *item, hd_error **err);
    hd_status (*end_nodes)(hd_sim_reading *r, hd_error **err);
    hd_status (*edge)(hd_sim_reading *r, const hd_gexf_item *item, int32_t source, int32_t target,
                      hd_error **err);
    hd_status (*end_edges)(hd_sim_reading *r, hd_error **err); /* may be NULL */
    const char *traps[3];                                      /* what each one's warning says */
} hd_sim_reader;

extern const hd_sim_reader hd_sim_reader_2015, hd_sim_reader_driver;

/* Those that are absent become NaN, but one that the model requires is refused. */
hd_status hd_sim_read_parameters(const hd_sim_model *model, const hd_gexf_item *item, double *p,
                                 hd_error **err);
hd_status hd_sim_refuse_missing(const char *owner, const char *attribute, hd_error **err);
void hd_sim_spring(hd_sim_trap *trap, const hd_gexf_item *edge);

#endif
