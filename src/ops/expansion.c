#include "ops/expansion.h"

#include <math.h>

static hd_status expansion_shape(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_type *x = &call->in[0].type;
    const int64_t *sizes = hd_attr_of(&call->is, "sizes")->ints;
    call->out[0].type = HD_TYPE(x->dtype, x->dims[0], call->in[1].type.dims[0], sizes[0], sizes[1]);
    return HD_OK;
}

static double expansion_flops(const hd_call *call) {
    const hd_type *y = &call->out[0].type;
    const int64_t taps = call->in[1].type.dims[2];
    return 2 * (double)hd_type_count(&call->in[0].type) * (double)y->dims[1] +
           2 * (double)(taps * taps) * (double)hd_type_count(y);
}

/* The lists are of the depthwise layer, down and across: its output, its strides and the padding before it. */
const hd_op hd_op_fused_expansion = {
    .name = "FusedExpansion",
    .flags = HD_OP_FUSED | HD_OP_NO_GRADIENT,
    .min_inputs = 2,
    .max_inputs = HD_EXPANSION_INPUTS,
    .attrs = HD_ATTRS(HD_INTS("sizes", NULL, 0), HD_INTS("strides", NULL, 0), HD_INTS("pads", NULL, 0),
                      HD_REAL("first_low", -INFINITY), HD_REAL("first_high", INFINITY),
                      HD_REAL("low", -INFINITY), HD_REAL("high", INFINITY), HD_INT("gate", HD_NO_GATE)),
    .shape = expansion_shape,
    .flops = expansion_flops,
};
