/* What shape rules and composites ask of their inputs and attributes, each with its message. */
#ifndef HD_OPS_CHECK_H
#define HD_OPS_CHECK_H

#include <inttypes.h>

#include "base/error.h"
#include "ops/builder.h"

/* Within an `expand`: runs a check that was given &b->error, and returns if it, or anything before it, failed.
 */
#define HD_B_TRY(b, call)                                                                                      \
    do {                                                                                                       \
        if (!hd_b_ok(b) || !hd_b_check(b, call))                                                               \
            return;                                                                                            \
    } while (0)

typedef enum hd_dtypes {
    HD_FLOATS,
    HD_NUMBERS,
    HD_BOOLS,
    HD_INDICES,
    HD_INTEGERS,
    HD_INTEGERS_OR_BOOLS,
    HD_ANY_DTYPE
} hd_dtypes;

/* The shape rule of an operator whose result has the type of its first input. */
hd_status hd_shape_of_input(const hd_call *call, hd_error **err);

hd_status hd_check_dtype(const hd_type *type, hd_dtypes allowed, hd_error **err);
/* For an `expand` that needs a shape, which export may not know. */
hd_status hd_check_known(const hd_type *type, hd_error **err);
/* The inputs that are present and not in the set `exempt` have one element type, and it is allowed. */
hd_status hd_check_inputs(const hd_call *call, hd_dtypes allowed, uint32_t exempt, hd_error **err);
/* `what` names the value in the message, here and below. */
hd_status hd_check_shape(const hd_type *type, const hd_type *wanted, const char *what, hd_error **err);
hd_status hd_check_rank(const hd_type *type, int least, const char *layout, hd_error **err);
/* A vector with one element for each channel of x, which is N x C x ... */
hd_status hd_check_per_channel(const hd_type *vector, const hd_type *x, const char *what, hd_error **err);

/* Makes an axis that may count from the end into one of 0 .. rank-1. */
hd_status hd_resolve_axis(int64_t axis, int rank, int *out, hd_error **err);
/* The `axis` attribute, once hd_resolve_axis has passed it. */
int hd_axis_attr(const hd_operation *is, int rank);
/* The place of a text attribute in a list that ends with NULL. */
hd_status hd_resolve_choice(const hd_operation *is, const char *name, const char *const choices[], int *out,
                            hd_error **err);
/* The type that an INTS attribute gives the shape of. */
hd_status hd_resolve_shape(const hd_operation *is, const char *name, hd_dtype dtype, hd_type *out,
                           hd_error **err);
/* The element type that an INT attribute names. */
hd_status hd_resolve_dtype(const hd_operation *is, const char *name, hd_dtype *out, hd_error **err);

typedef struct hd_int_list {
    int count;
    int64_t at[2 * HD_MAX_RANK];
} hd_int_list;

/* These read an input in shape_reads. One that is NULL or absent is an empty list. */
hd_status hd_read_list(const hd_view *view, const char *what, hd_int_list *out, hd_error **err);
hd_status hd_read_shape(const hd_view *view, hd_dtype dtype, hd_type *out, hd_error **err);
/* Distinct axes, each made one of 0 .. rank-1. */
hd_status hd_read_axes(const hd_view *view, int rank, hd_int_list *out, hd_error **err);
/* The same from an attribute, and from "axes", where none means all. */
hd_status hd_resolve_axes(const hd_attr *axes, int rank, hd_int_list *out, hd_error **err);
hd_status hd_resolve_axes_or_all(const hd_operation *is, int rank, hd_int_list *out, hd_error **err);
/* Leaves *out alone if the input is NULL or absent. */
hd_status hd_read_scalar(const hd_view *view, const char *what, double *out, hd_error **err);

/* A bit for each axis in the list. */
uint32_t hd_axis_bits(const hd_int_list *axes);

/* NULL if the input is absent. */
static inline const hd_view *hd_optional_input(const hd_call *call, int index) {
    return hd_has_input(call, index) ? &call->in[index] : NULL;
}

/* For `flops`, where data only moves. */
double hd_no_flops(const hd_call *call);

#endif
