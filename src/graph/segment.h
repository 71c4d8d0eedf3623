/* A shape that depends on data cuts a trace into segments. Each but the last computes one value that decides a
 * shape, and the trace goes on with that value's elements as a constant. So what follows a segment depends on
 * those elements, and a program's segments form a tree. Only the last segment of a path assigns to variables.
 */
#ifndef HD_GRAPH_SEGMENT_H
#define HD_GRAPH_SEGMENT_H

#include "graph/plan.h"

/* A result of an earlier segment or, at depth 0, an input of the graph. */
typedef struct hd_segment_source {
    size_t depth, index;
} hd_segment_source;

typedef struct hd_segment {
    int references;
    struct hd_segment *before; /* NULL for the first */
    size_t depth;              /* 1 for the first */
    bool is_last, lacks_results;

    /* What it was traced for. The program sets these, and the segment frees them. */
    hd_type *input_types; /* the first */
    hd_tensor *decided;   /* the others: result 0 of the one before */

    hd_plan *plan;
    hd_segment_source *sources; /* for each input of the plan */
    /* The outputs of the plan, as values of the trace, whose numbers are the same each time. The list only
     * grows. */
    hd_value *results;
    size_t source_count, source_capacity, result_count, result_capacity;
} hd_segment;

/* Plans, to follow `before`, the computing of a value that decides a shape or, given HD_NONE, all that is left
 * of the graph. If that needs values which earlier segments kept to themselves, as gradients do, those are
 * planned again to give them: *again is set, and they must be run again. If it then fails, they are spoilt. */
hd_status hd_segment_create(hd_graph *trace, hd_segment *before, hd_value decisive, hd_segment **out,
                            bool *again, hd_error **err);
/* Marks in a new trace what a segment of an earlier one computes. */
hd_status hd_segment_retrace(hd_graph *trace, const hd_segment *segment, hd_error **err);
void hd_segment_release(hd_segment *segment);

/* The one at this depth on the way to `segment`; NULL if that is not so deep. */
hd_segment *hd_segment_at(hd_segment *segment, size_t depth);

#endif
