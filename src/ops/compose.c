#include "ops/compose.h"

#include "tensor/element.h"

hd_value hd_b_scalar_like(hd_builder *b, hd_value x, double value) {
    hd_dtype dtype = hd_b_type(b, x).dtype;
    if (dtype != HD_NO_DTYPE)
        return hd_b_scalar(b, dtype, value);
    return HD_APPLY(b, cast_like, hd_b_scalar(b, HD_FLOAT64, value), x);
}

static hd_status make_full(const hd_type *type, double value, hd_tensor **out, hd_error **err) {
    hd_tensor *scalar = NULL;
    hd_status status = hd_type_check(type, err);
    if (status == HD_OK)
        status = hd_tensor_empty(&(hd_type){.dtype = type->dtype}, &scalar, err);
    if (status == HD_OK) {
        hd_set_real(&scalar->view, 0, value);
        hd_view wide = hd_view_broadcast(&scalar->view, type);
        status = hd_tensor_from_view(&wide, out, err);
    }
    hd_tensor_release(scalar);
    return status;
}

hd_value hd_b_full(hd_builder *b, const hd_type *type, double value) {
    hd_tensor *tensor = NULL;
    if (hd_b_ok(b))
        hd_b_check(b, make_full(type, value, &tensor, &b->error));
    return hd_b_give_constant(b, tensor);
}

hd_value hd_b_indices(hd_builder *b, int64_t count) {
    hd_value start = hd_b_scalar(b, HD_INT64, 0), step = hd_b_scalar(b, HD_INT64, 1);
    return HD_APPLY(b, range, start, hd_b_scalar(b, HD_INT64, (double)count), step);
}

hd_value hd_b_scale(hd_builder *b, hd_value x, double factor) {
    return factor == 1 ? x : HD_APPLY(b, mul, x, hd_b_scalar_like(b, x, factor));
}

hd_value hd_b_shift(hd_builder *b, hd_value x, double term) {
    return term == 0 ? x : HD_APPLY(b, add, x, hd_b_scalar_like(b, x, term));
}

hd_value hd_b_accumulate(hd_builder *b, hd_value x, hd_value y) {
    if (x == HD_NONE || y == HD_NONE)
        return x == HD_NONE ? y : x;
    return HD_APPLY(b, add, x, y);
}

static bool has_shape(const hd_builder *b, hd_value x, const hd_type *like) {
    hd_type type = hd_b_type(b, x);
    return type.dtype != HD_NO_DTYPE && hd_same_shape(&type, like);
}

hd_value hd_b_reshape(hd_builder *b, hd_value x, const hd_type *like) {
    if (has_shape(b, x, like))
        return x;
    bool has_zero = false;
    for (int axis = 0; axis < like->rank; axis++)
        has_zero |= like->dims[axis] == 0;
    return HD_APPLY_WITH(b, reshape, has_zero ? HD_ATTRS(HD_INT("allowzero", 1)) : NULL, x,
                         hd_b_ints(b, like->dims, like->rank));
}

hd_value hd_b_expand(hd_builder *b, hd_value x, const hd_type *like) {
    return has_shape(b, x, like) ? x : HD_APPLY(b, expand, x, hd_b_ints(b, like->dims, like->rank));
}

hd_value hd_b_sum_to(hd_builder *b, hd_value x, const hd_type *like) {
    hd_type type = hd_b_type(b, x);
    int added = type.rank - like->rank;
    uint32_t axes = 0;
    for (int axis = 0; axis < type.rank; axis++)
        if (type.dims[axis] != 1 && (axis < added || like->dims[axis - added] == 1))
            axes |= 1U << axis;
    return hd_b_reshape(b, hd_b_reduce(b, &hd_op_reduce_sum, x, axes, true), like);
}

hd_value hd_b_per_channel(hd_builder *b, hd_value vector, int rank) {
    if (rank <= 2)
        return vector;
    int64_t dims[HD_MAX_RANK] = {-1};
    for (int axis = 1; axis < rank - 1; axis++)
        dims[axis] = 1;
    return HD_APPLY(b, reshape, vector, hd_b_ints(b, dims, rank - 1));
}

hd_value hd_b_cast(hd_builder *b, hd_value x, hd_dtype dtype) {
    return hd_b_type(b, x).dtype == dtype ? x : HD_APPLY_WITH(b, cast, HD_ATTRS(HD_INT("to", dtype)), x);
}

static bool is_short_float(hd_dtype dtype) {
    return hd_is_float(dtype) && hd_dtype_size(dtype) == 2;
}

hd_value hd_b_widen(hd_builder *b, hd_value x) {
    return is_short_float(hd_b_type(b, x).dtype) ? hd_b_cast(b, x, HD_FLOAT32) : x;
}

hd_value hd_b_narrow(hd_builder *b, hd_value y, hd_value x) {
    hd_dtype dtype = hd_b_type(b, x).dtype;
    return is_short_float(dtype) ? hd_b_cast(b, y, dtype) : y;
}

hd_value hd_b_clip_between(hd_builder *b, hd_value x, double least, double most) {
    hd_value low = hd_b_scalar_like(b, x, least);
    return HD_APPLY(b, clip, x, low, hd_b_scalar_like(b, x, most));
}

hd_value hd_b_mask(hd_builder *b, hd_value condition, hd_value x) {
    return HD_APPLY(b, where, condition, x, hd_b_scalar_like(b, x, 0));
}

hd_value hd_b_slice(hd_builder *b, hd_value x, int axis, int64_t start, int64_t end) {
    hd_value starts = hd_b_ints(b, &start, 1), ends = hd_b_ints(b, &end, 1);
    return HD_APPLY(b, slice, x, starts, ends, hd_b_ints(b, &(int64_t){axis}, 1));
}

hd_value hd_b_transpose(hd_builder *b, hd_value x, const int64_t order[], int rank) {
    return HD_APPLY_WITH(b, transpose, HD_ATTRS(HD_INTS("perm", order, rank)), x);
}

hd_value hd_b_swap_last_axes(hd_builder *b, hd_value x, int rank) {
    int64_t order[HD_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return hd_b_transpose(b, x, order, rank);
}

hd_value hd_b_concat(hd_builder *b, int axis, const hd_value parts[], int count) {
    return hd_b_apply(b, (hd_operation){&hd_op_concat, HD_ATTRS(HD_INT("axis", axis))}, parts, count);
}

hd_value hd_b_reapply(hd_builder *b, hd_operation is, const hd_node *node, hd_value first) {
    hd_value in[8] = {first};
    for (int i = 1; i < node->input_count; i++)
        in[i] = node->in[i];
    return hd_b_apply(b, is, in, node->input_count);
}

hd_value hd_b_reduce(hd_builder *b, const hd_op *op, hd_value x, uint32_t axes, bool keep_dims) {
    int64_t list[HD_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < HD_MAX_RANK; axis++)
        if (hd_in_set(axes, axis))
            list[count++] = axis;
    if (count == 0)
        return x;
    hd_value in[] = {x, hd_b_ints(b, list, count)};
    return hd_b_apply(b, (hd_operation){op, HD_ATTRS(HD_INT("keepdims", keep_dims))}, in, 2);
}

hd_value hd_b_channel_sums(hd_builder *b, hd_value x) {
    return hd_b_reduce(b, &hd_op_reduce_sum, x, hd_axis_range(0, hd_b_type(b, x).rank) & ~2U, false);
}
