#include "formats/sizes.h"

#include "base/error.h"
#include "tensor/element.h"

hd_value hd_b_real(hd_builder *b, double value) {
    return hd_b_scalar(b, HD_FLOAT32, value);
}

hd_value hd_b_integer(hd_builder *b, int64_t value) {
    return hd_b_scalar(b, HD_INT64, (double)value);
}

hd_value hd_b_reals(hd_builder *b, const double values[], size_t count) {
    hd_tensor *tensor = hd_b_new_tensor(b, &HD_TYPE(HD_FLOAT32, (int64_t)count));
    for (size_t i = 0; tensor && i < count; i++)
        hd_set_real(&tensor->view, (int64_t)i, values[i]);
    return hd_b_give_constant(b, tensor);
}

hd_value hd_b_sizes(hd_builder *b, hd_value x, int first, int end) {
    return HD_APPLY_WITH(b, shape, HD_ATTRS(HD_INT("start", first), HD_INT("end", end)), x);
}

hd_value hd_b_count(hd_builder *b, hd_value x, int first, int end) {
    if (end <= first)
        return HD_SIZES(b, 1);
    hd_value sizes = hd_b_sizes(b, x, first, end);
    return end == first + 1 ? sizes : HD_APPLY(b, reduce_prod, sizes);
}

hd_value hd_b_divisor(hd_builder *b, hd_value x, int first, int end) {
    hd_value count = hd_b_cast(b, HD_APPLY(b, squeeze, hd_b_count(b, x, first, end)), HD_FLOAT32);
    return HD_APPLY(b, max, count, hd_b_real(b, 1));
}

hd_value hd_b_reshape_to(hd_builder *b, hd_value x, const hd_value sizes[], int count) {
    return HD_APPLY(b, reshape, x, count == 1 ? sizes[0] : hd_b_concat(b, 0, sizes, count));
}

hd_value hd_b_shaped_like(hd_builder *b, hd_value x, hd_value like) {
    return HD_APPLY_WITH(b, reshape, HD_ATTRS(HD_INT("allowzero", 1)), x, HD_APPLY(b, shape, like));
}

hd_value hd_b_flatten(hd_builder *b, hd_value x, int axis) {
    if (axis == 1 && hd_b_type(b, x).rank == 2)
        return x;
    return HD_APPLY_WITH(b, flatten, HD_ATTRS(HD_INT("axis", axis)), x);
}

hd_value hd_b_trail(hd_builder *b, hd_value x, int count) {
    int64_t axes[HD_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = hd_b_type(b, x).rank + i;
    return count > 0 ? HD_APPLY(b, unsqueeze, x, hd_b_ints(b, axes, count)) : x;
}

hd_value hd_b_range(hd_builder *b, hd_value count) {
    hd_value start = hd_b_real(b, 0), step = hd_b_real(b, 1);
    return HD_APPLY(b, range, start, hd_b_cast(b, HD_APPLY(b, squeeze, count), HD_FLOAT32), step);
}

hd_value hd_b_sum(hd_builder *b, hd_value x) {
    return HD_APPLY_WITH(b, reduce_sum, HD_ATTRS(HD_INT("keepdims", 0)), x);
}

hd_status hd_assume_one(hd_graph *graph, hd_value value, void *user, hd_tensor **out, hd_error **err) {
    (void)user;
    HD_TRY(hd_tensor_zeros(&graph->values[value].type, out, err));
    if (hd_tensor_count(*out) > 0)
        hd_set_integer(&(*out)->view, 0, 1);
    return HD_OK;
}
