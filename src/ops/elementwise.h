/* Element-wise operators share one shape rule, one reference kernel and one sample. The `family` of each is an
 * hd_scalar_rule, which says what it does to single elements. */
#ifndef HD_OPS_ELEMENTWISE_H
#define HD_OPS_ELEMENTWISE_H

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

/* One element of each input. An operator with any number of inputs takes them two at a time, from the left. */
typedef struct hd_scalars {
    double real[3];   /* if any input is floating-point */
    int64_t whole[3]; /* otherwise */
    bool present[3];
    bool is_uint64;
    hd_dtype dtype;  /* that the inputs share */
    double attrs[2]; /* in the order of their declaration; for a text, its place among the `choices` */
} hd_scalars;

typedef struct hd_scalar_rule {
    double (*unary)(double x); /* or else `real` */
    double (*real)(const hd_scalars *x);
    int64_t (*whole)(const hd_scalars *x); /* it may wrap round */
    hd_dtypes takes;
    uint32_t exempt; /* the inputs whose element type is their own affair */
    bool gives_bool;
    bool divides;               /* an integer 0 in input 1 is an error */
    uint32_t positive;          /* the inputs that samples keep above zero */
    double low, high;           /* where samples keep the other inputs, if not between -4 and 4 */
    const char *const *choices; /* for a text attribute; the list ends with NULL */
    /* May be NULL. More checks, before the shared ones. */
    hd_status (*check)(const hd_call *call, hd_error **err);
} hd_scalar_rule;

hd_status hd_elementwise_shape(const hd_call *call, hd_error **err);
hd_status hd_elementwise_reference(const hd_call *call, hd_error **err);
void hd_elementwise_sample(hd_sample *s);
/* All that the scalar functions see of a call, but for the elements. */
hd_scalars hd_blank_scalars(const hd_call *call);
hd_status hd_fail_zero_divisor(hd_error **err);

/* Parts of a record. The variable arguments are the fields of its hd_scalar_rule. */
#define HD_SCALAR_RULE(...)                                                                                    \
    .shape = hd_elementwise_shape, .reference = hd_elementwise_reference, .family = &(const hd_scalar_rule) {  \
        __VA_ARGS__                                                                                            \
    }
#define HD_ELEMENTWISE(more_flags, inputs, ...)                                                                \
    .flags = HD_OP_ELEMENTWISE | (more_flags), .min_inputs = (inputs), .max_inputs = (inputs),                 \
    .sample = hd_elementwise_sample, HD_SCALAR_RULE(__VA_ARGS__)
#define HD_UNARY(...) HD_ELEMENTWISE(HD_OP_ONNX, 1, __VA_ARGS__)
#define HD_BINARY(...) HD_ELEMENTWISE(HD_OP_ONNX, 2, __VA_ARGS__)
/* For an operator that is flat wherever it is continuous. */
#define HD_STEPWISE(inputs, ...) HD_ELEMENTWISE(HD_OP_ONNX | HD_OP_NO_GRADIENT, inputs, __VA_ARGS__)
/* For a composite. */
#define HD_COMPOSITE_ELEMENTWISE(inputs)                                                                       \
    .min_inputs = (inputs), .max_inputs = (inputs), .sample = hd_elementwise_sample

/* The `whole` of an operator that leaves integers as they are. */
int64_t hd_same_whole(const hd_scalars *x);

/* A gradient of the output's shape, summed to the shape of one input. */
hd_value hd_b_unbroadcast(hd_builder *b, const hd_grad_args *g, int input, hd_value gradient);
/* x > threshold, and 1 - x. */
hd_value hd_b_above(hd_builder *b, hd_value x, double threshold);
hd_value hd_b_complement(hd_builder *b, hd_value x);
/* Ones in the place of zeros, for formulae that would give zero times infinity there. */
hd_value hd_b_one_for_zero(hd_builder *b, hd_value x);
/* x times `count` factors that are zero, which add up to `sum`. A single one is multiplied in, so that the
 * derivative sees it. Two make that zero as well. */
hd_value hd_b_times_zeros(hd_builder *b, hd_value x, hd_value count, hd_value sum);

#endif
