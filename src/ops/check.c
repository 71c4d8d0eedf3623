#include "ops/check.h"

#include <stdio.h>
#include <string.h>

#include "tensor/element.h"

hd_status hd_shape_of_input(const hd_call *call, hd_error **err) {
    (void)err;
    call->out[0].type = call->in[0].type;
    return HD_OK;
}

hd_status hd_check_dtype(const hd_type *type, hd_dtypes allowed, hd_error **err) {
    hd_dtype dtype = type->dtype;
    const struct {
        bool fits;
        const char *name;
    } kinds[] = {
        [HD_FLOATS] = {hd_is_float(dtype), "a floating-point type"},
        [HD_NUMBERS] = {hd_is_float(dtype) || hd_is_integer(dtype), "a type of number"},
        [HD_BOOLS] = {dtype == HD_BOOL, "bool"},
        [HD_INDICES] = {dtype == HD_INT32 || dtype == HD_INT64, "int32 or int64"},
        [HD_INTEGERS] = {hd_is_integer(dtype), "a type of integer"},
        [HD_INTEGERS_OR_BOOLS] = {!hd_is_float(dtype), "a type of integer, or bool"},
        [HD_ANY_DTYPE] = {true, ""},
    };
    if (!kinds[allowed].fits)
        return hd_fail(err, HD_E_SHAPE, "it cannot take an input of %s; cast that to %s",
                       hd_type_text(type).text, kinds[allowed].name);
    return HD_OK;
}

hd_status hd_check_known(const hd_type *type, hd_error **err) {
    if (type->dtype == HD_NO_DTYPE)
        return hd_fail(err, HD_E_SHAPE, "ONNX can say it only for a fixed shape; give the inputs their shapes");
    return HD_OK;
}

hd_status hd_check_inputs(const hd_call *call, hd_dtypes allowed, uint32_t exempt, hd_error **err) {
    const hd_type *first = NULL;
    for (int i = 0; i < call->input_count; i++) {
        if (!hd_has_input(call, i) || hd_in_set(exempt, i))
            continue;
        const hd_type *type = &call->in[i].type;
        HD_TRY(hd_check_dtype(type, allowed, err));
        if (first && first->dtype != type->dtype)
            return hd_fail(err, HD_E_SHAPE, "its inputs are %s and %s; cast them to one element type",
                           hd_type_text(first).text, hd_type_text(type).text);
        first = first ? first : type;
    }
    return HD_OK;
}

hd_status hd_check_shape(const hd_type *type, const hd_type *wanted, const char *what, hd_error **err) {
    if (!hd_same_shape(type, wanted))
        return hd_fail(err, HD_E_SHAPE, "the shape of %s is %s; it must be %s", what, hd_shape_text(type).text,
                       hd_shape_text(wanted).text);
    return HD_OK;
}

hd_status hd_check_rank(const hd_type *type, int least, const char *layout, hd_error **err) {
    if (type->rank < least)
        return hd_fail(err, HD_E_SHAPE, "the input (%s) has too few dimensions; give it the form %s",
                       hd_shape_text(type).text, layout);
    return HD_OK;
}

hd_status hd_check_per_channel(const hd_type *vector, const hd_type *x, const char *what, hd_error **err) {
    HD_TRY(hd_check_rank(x, 2, "N x C x ...", err));
    if (vector->rank != 1 || vector->dims[0] != x->dims[1])
        return hd_fail(err, HD_E_SHAPE,
                       "the shape of %s is %s; it must be %" PRId64 ", one for each channel of %s", what,
                       hd_shape_text(vector).text, x->dims[1], hd_shape_text(x).text);
    return HD_OK;
}

hd_status hd_resolve_axis(int64_t axis, int rank, int *out, hd_error **err) {
    if (rank == 0)
        return hd_fail(err, HD_E_SHAPE, "a scalar has no axis %" PRId64 "; give it a dimension", axis);
    if (axis < -rank || axis >= rank)
        return hd_fail(err, HD_E_SHAPE, "there is no axis %" PRId64 " in %d dimensions; use %d to %d", axis,
                       rank, -rank, rank - 1);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return HD_OK;
}

int hd_axis_attr(const hd_operation *is, int rank) {
    int64_t axis = hd_int_attr(is, "axis");
    return (int)(axis < 0 ? axis + rank : axis);
}

hd_status hd_resolve_choice(const hd_operation *is, const char *name, const char *const choices[], int *out,
                            hd_error **err) {
    const char *given = hd_text_attr(is, name);
    for (*out = 0; choices[*out]; ++*out)
        if (strcmp(choices[*out], given) == 0)
            return HD_OK;
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return hd_fail(err, HD_E_ARGUMENT, "%s '%s' is unknown; use %s", name, given, list);
}

hd_status hd_resolve_shape(const hd_operation *is, const char *name, hd_dtype dtype, hd_type *out,
                           hd_error **err) {
    const hd_attr *shape = hd_attr_of(is, name);
    return hd_type_make(dtype, (size_t)shape->count, shape->ints, out, err);
}

hd_status hd_resolve_dtype(const hd_operation *is, const char *name, hd_dtype *out, hd_error **err) {
    int64_t number = hd_int_attr(is, name);
    if (number < 0 || number > INT32_MAX || hd_dtype_size((hd_dtype)number) == 0)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "'%s' is element type %" PRId64 ", which Hardy lacks; use a float of 16 to 64 bits, "
                       "an integer of 8 to 64 bits, or bool",
                       name, number);
    *out = (hd_dtype)number;
    return HD_OK;
}

static bool is_absent(const hd_view *view) {
    return !view || view->type.dtype == HD_NO_DTYPE;
}

hd_status hd_read_list(const hd_view *view, const char *what, hd_int_list *out, hd_error **err) {
    *out = (hd_int_list){0};
    if (is_absent(view))
        return HD_OK;
    int64_t count = hd_type_count(&view->type);
    if (!hd_is_signed_integer(view->type.dtype) || view->type.rank > 1 || count > (int64_t)HD_COUNT(out->at))
        return hd_fail(err, HD_E_SHAPE, "%s is %s; it must be a list of int64, for at most %d dimensions", what,
                       hd_type_text(&view->type).text, HD_MAX_RANK);
    for (; out->count < count; out->count++)
        out->at[out->count] = hd_get_integer(view, out->count);
    return HD_OK;
}

hd_status hd_read_shape(const hd_view *view, hd_dtype dtype, hd_type *out, hd_error **err) {
    hd_int_list dims;
    HD_TRY(hd_read_list(view, "the shape", &dims, err));
    return hd_type_make(dtype, (size_t)dims.count, dims.at, out, err);
}

/* There are no more distinct axes than fit, and `given` may be out->at. */
static hd_status resolve_distinct_axes(const int64_t given[], int count, int rank, hd_int_list *out,
                                       hd_error **err) {
    uint32_t seen = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        HD_TRY(hd_resolve_axis(given[i], rank, &axis, err));
        if (hd_in_set(seen, axis))
            return hd_fail(err, HD_E_ARGUMENT, "axis %d is listed twice; list it once", axis);
        seen |= 1U << axis;
        out->at[i] = axis;
    }
    out->count = count;
    return HD_OK;
}

hd_status hd_read_axes(const hd_view *view, int rank, hd_int_list *out, hd_error **err) {
    HD_TRY(hd_read_list(view, "'axes'", out, err));
    return resolve_distinct_axes(out->at, out->count, rank, out, err);
}

hd_status hd_resolve_axes(const hd_attr *axes, int rank, hd_int_list *out, hd_error **err) {
    return resolve_distinct_axes(axes->ints, axes->count, rank, out, err);
}

hd_status hd_resolve_axes_or_all(const hd_operation *is, int rank, hd_int_list *out, hd_error **err) {
    HD_TRY(hd_resolve_axes(hd_attr_of(is, "axes"), rank, out, err));
    if (out->count == 0)
        for (; out->count < rank; out->count++)
            out->at[out->count] = out->count;
    return HD_OK;
}

hd_status hd_read_scalar(const hd_view *view, const char *what, double *out, hd_error **err) {
    if (is_absent(view))
        return HD_OK;
    if (hd_type_count(&view->type) != 1)
        return hd_fail(err, HD_E_SHAPE, "the shape of %s is %s; it must be a scalar", what,
                       hd_shape_text(&view->type).text);
    *out = hd_get_real(view, 0);
    return HD_OK;
}

uint32_t hd_axis_bits(const hd_int_list *axes) {
    uint32_t bits = 0;
    for (int i = 0; i < axes->count; i++)
        bits |= 1U << axes->at[i];
    return bits;
}

double hd_no_flops(const hd_call *call) {
    (void)call;
    return 0;
}
