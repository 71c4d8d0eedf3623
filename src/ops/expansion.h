/* A 1 x 1 convolution and the depthwise one of 3, 5 or 7 taps a side that alone reads it, as in MobileNet's
 * blocks. Each has a bias, a scale and a clamp, as in fused.h, and a gate may come between them. Only plans
 * have this operator, so it is not in the registry. */
#ifndef HD_OPS_EXPANSION_H
#define HD_OPS_EXPANSION_H

#include "ops/fused.h"

/* The input, the depthwise weights and their finish come first, as for FusedConv. */
enum {
    HD_EXPANSION_WEIGHTS = 2 + HD_FINISH_INPUTS,
    HD_EXPANSION_BIAS,
    HD_EXPANSION_SCALE,
    HD_EXPANSION_INPUTS
};

/* What the wide tensor is multiplied by: its own sigmoid, as in SiLU, or its hard one, as in HardSwish. */
typedef enum hd_expansion_gate { HD_NO_GATE, HD_SIGMOID_GATE, HD_HARD_GATE } hd_expansion_gate;

extern const hd_op hd_op_fused_expansion;

#endif
