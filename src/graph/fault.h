/* Numbers that are not finite: stopping a run at one, and finding where it began. */
#ifndef HD_GRAPH_FAULT_H
#define HD_GRAPH_FAULT_H

#include "graph/graph.h"

/* Gives its input, and fails with HD_E_NUMERIC unless that is finite. It runs on the host, and a plan changes
 * no variable before it. Only traces have it, so it is not in the registry. */
extern const hd_op hd_op_guard;

/* The worst that a tensor holds. A mask may hold minus infinity on purpose, so that is the least suspect. */
typedef enum hd_flaw { HD_FLAW_NONE, HD_FLAW_MINUS_INFINITY, HD_FLAW_INFINITY, HD_FLAW_NAN } hd_flaw;

hd_status hd_find_flaw(hd_tensor *tensor, hd_flaw *out, hd_error **err);
/* Such as "NaN". */
const char *hd_flaw_name(hd_flaw flaw);

typedef struct hd_fault {
    hd_flaw flaw;
    size_t node;
    hd_value source; /* the input or variable that the node read it from; HD_NONE if the node made it */
} hd_fault;

/* Lets shapes in a trace depend on these tensors, one for each of its inputs. They are borrowed. */
void hd_graph_decide_from(hd_graph *trace, hd_tensor *const inputs[]);
/* Computes a value of a trace on the CPU, operator by operator, and follows its flaw back through values that
 * all have one. The flaw is HD_FLAW_NONE if the value is finite. No variable changes. */
hd_status hd_find_fault(const hd_graph *trace, hd_tensor *const inputs[], hd_value value, hd_fault *out,
                        hd_error **err);

#endif
