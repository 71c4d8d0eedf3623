/* A function of tensors, traced and planned for each set of input types that it meets. Sessions and training
 * steps are programs. Where a shape depends on data, the work before it is one plan, and the rest is planned
 * for each such shape; see segment.h. One thread uses a program at a time. */
#ifndef HD_GRAPH_PROGRAM_H
#define HD_GRAPH_PROGRAM_H

#include "graph/graph.h"
#include "hardy/session.h"

typedef struct hd_program hd_program;

/* Emits the work into a concrete graph and sets every output. An input that was given as NULL is HD_NONE.
 * It must emit the same for the same types and shapes. Errors stay in the graph's builder. Variables that it
 * assigns to must be on the context's device. */
typedef void hd_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user);

typedef struct hd_program_spec {
    hd_recipe *recipe;
    void *user;
    size_t input_count, output_count;
    bool training; /* the mode of the graph's builder */
    /* May be NULL. Plans are dropped when this changes, so it must cover all that the recipe takes as constant.
     */
    uint64_t (*stamp)(void *user);
} hd_program_spec;

hd_status hd_program_create(hd_context *context, const hd_program_spec *spec, hd_program **out, hd_error **err);
void hd_program_destroy(hd_program *program);

/* Outputs are contiguous host tensors, yours to release. If you do that before the next run, and inputs are
 * contiguous host tensors of known types, the run allocates nothing. */
hd_status hd_program_run(hd_program *program, hd_tensor *const inputs[], hd_tensor *outputs[], hd_error **err);
/* Runs each segment `runs` times, assignments included, and times each kernel. With no runs it computes only
 * what decides shapes. */
hd_status hd_program_profile(hd_program *program, hd_tensor *const inputs[], uint32_t runs, hd_profile **out,
                             hd_error **err);
/* Lets another trace of the recipe, for the inputs of the latest run, have the shapes that their data gave. */
void hd_program_share_decisions(const hd_program *program, hd_graph *trace);
/* Lets another trace read the states of Recall, as they are before the next run. */
void hd_program_share_states(hd_program *program, hd_graph *trace);
/* As hd_session_cpu_fallback. */
const char *hd_program_cpu_fallback(const hd_program *program, size_t index);

#endif
