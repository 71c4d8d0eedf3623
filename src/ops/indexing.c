/* Reading and writing single elements by index. */
#include "ops/indexing.h"

#include "ops/elementwise.h"

hd_status hd_fail_index(int64_t index, int64_t size, hd_error **err) {
    return hd_fail(err, HD_E_ARGUMENT,
                   "index %" PRId64 " is outside an axis of size %" PRId64 "; use %" PRId64 " to %" PRId64,
                   index, size, -size, size - 1);
}

hd_status hd_fail_label(int64_t label, int64_t classes, hd_error **err) {
    return hd_fail(err, HD_E_ARGUMENT,
                   "label %" PRId64 " is out of range for %" PRId64 " classes; use 0 to %" PRId64
                   ", or give the model more outputs",
                   label, classes, classes - 1);
}

hd_status hd_read_index(const hd_view *indices, int64_t at, int64_t size, int64_t *out, hd_error **err) {
    int64_t index = hd_get_integer(indices, at);
    if (index < -size || index >= size)
        return hd_fail_index(index, size, err);
    *out = index < 0 ? index + size : index;
    return HD_OK;
}

hd_value hd_b_positions(hd_builder *b, const hd_type *like, int axis) {
    hd_type column = {HD_INT64, like->rank - axis, {like->dims[axis]}};
    for (int i = 1; i < column.rank; i++)
        column.dims[i] = 1;
    hd_value zero = hd_b_scalar(b, HD_INT64, 0), end = hd_b_scalar(b, HD_INT64, (double)column.dims[0]);
    return hd_b_reshape(b, HD_APPLY(b, range, zero, end, hd_b_scalar(b, HD_INT64, 1)), &column);
}

hd_value hd_b_pick(hd_builder *b, hd_value x, hd_value indices, int axis) {
    return HD_APPLY_WITH(b, gather_elements, HD_ATTRS(HD_INT("axis", axis)), x, indices);
}

hd_value hd_b_scatter(hd_builder *b, hd_value x, hd_value indices, hd_value updates, int axis,
                      const char *reduction) {
    const hd_attr *attrs = HD_ATTRS(HD_INT("axis", axis), HD_TEXT("reduction", reduction));
    return HD_APPLY_WITH(b, scatter_elements, attrs, x, indices, updates);
}

/* GatherElements. */

static hd_status check_element_indices(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type, *indices = &call->in[1].type;
    int axis;
    HD_TRY(hd_check_dtype(indices, HD_INDICES, err));
    HD_TRY(hd_resolve_axis(hd_int_attr(&call->is, "axis"), x->rank, &axis, err));
    bool fits = indices->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = i == axis || indices->dims[i] <= x->dims[i];
    if (!fits)
        return hd_fail(err, HD_E_SHAPE,
                       "the indices are %s; give them the rank of %s, and no larger sizes but along axis %d",
                       hd_shape_text(indices).text, hd_shape_text(x).text, axis);
    return HD_OK;
}

/* Visits each index, with the place in input 0 that it names. */
static hd_status for_each_index(const hd_call *call, const void *user,
                                void (*visit)(const hd_call *call, int64_t at, int64_t place, const void *user),
                                hd_error **err) {
    hd_view x = hd_view_of_type(&call->in[0].type);
    const hd_type *indices = &call->in[1].type;
    int axis = hd_axis_attr(&call->is, x.type.rank);
    int64_t index[HD_MAX_RANK] = {0}, count = hd_type_count(indices), step = x.strides[axis], along;
    x.strides[axis] = 0;
    for (int64_t at = 0; at < count; at++) {
        HD_TRY(hd_read_index(&call->in[1], at, x.type.dims[axis], &along, err));
        visit(call, at, hd_offset_of(index, x.strides, x.type.rank) + along * step, user);
        hd_next_index(index, indices->dims, indices->rank);
    }
    return HD_OK;
}

static hd_status gather_elements_shape(const hd_call *call, hd_error **err) {
    call->out[0].type = call->in[1].type;
    call->out[0].type.dtype = call->in[0].type.dtype;
    return check_element_indices(call, err);
}

static void gather_one(const hd_call *call, int64_t at, int64_t place, const void *user) {
    (void)user;
    hd_copy_run(&call->out[0], at, &call->in[0], place, 1);
}

static hd_status gather_elements_reference(const hd_call *call, hd_error **err) {
    return for_each_index(call, NULL, gather_one, err);
}

static void gather_elements_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[0]);
    int axis = hd_axis_attr(&g->node->is, x.rank);
    hd_value dy = hd_b_widen(b, g->dout[0]);
    x.dtype = hd_b_type(b, dy).dtype;
    din[0] = hd_b_narrow(b, hd_b_scatter(b, hd_b_full(b, &x, 0), g->node->in[1], dy, axis, "add"), g->dout[0]);
}

static void gather_elements_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 3), indices = x;
    int axis = hd_sample_axis(s, x.rank);
    for (int i = 0; i < x.rank; i++)
        indices.dims[i] = hd_draw(s, 1, i == axis ? 6 : x.dims[i]);
    indices.dtype = hd_draw_flag(s) ? HD_INT32 : HD_INT64;
    hd_sample_input(s, x);
    hd_sample_between(s, indices, (double)-x.dims[axis], (double)x.dims[axis] - 1);
}

const hd_op hd_op_gather_elements = {
    .name = "GatherElements",
    .summary = "For each index, the element at that place along `axis`, and at its own along the others.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("axis", 0)),
    .shape = gather_elements_shape,
    .reference = gather_elements_reference,
    .grad = gather_elements_grad,
    .flops = hd_no_flops,
    .sample = gather_elements_sample,
};

/* ScatterElements. */

enum { REPLACE, ADD, MUL, MAX, MIN };
static const char *const reductions[] = {"none", "add", "mul", "max", "min", NULL};

static hd_status scatter_elements_shape(const hd_call *call, hd_error **err) {
    int reduction;
    HD_TRY(hd_resolve_choice(&call->is, "reduction", reductions, &reduction, err));
    HD_TRY(hd_check_inputs(call, HD_ANY_DTYPE, HD_IN(1), err));
    HD_TRY(check_element_indices(call, err));
    call->out[0].type = call->in[0].type;
    return hd_check_shape(&call->in[2].type, &call->in[1].type, "the updates", err);
}

static double reduce_reals(int reduction, double old, double update) {
    if (reduction == ADD || reduction == MUL)
        return reduction == ADD ? old + update : old * update;
    return isnan(update) || (reduction == MAX ? update > old : update < old) ? update : old;
}

static int64_t reduce_integers(int reduction, int64_t old, int64_t update, bool is_uint64) {
    if (reduction == ADD || reduction == MUL)
        return (int64_t)(reduction == ADD ? (uint64_t)old + (uint64_t)update
                                          : (uint64_t)old * (uint64_t)update);
    return hd_compare_integers(update, old, is_uint64) == (reduction == MAX ? 1 : -1) ? update : old;
}

static void scatter_one(const hd_call *call, int64_t at, int64_t place, const void *user) {
    const hd_view *y = &call->out[0], *updates = &call->in[2];
    int reduction = *(const int *)user;
    if (reduction == REPLACE)
        hd_copy_run(y, place, updates, at, 1);
    else if (hd_is_float(y->type.dtype))
        hd_set_real(y, place, reduce_reals(reduction, hd_get_real(y, place), hd_get_real(updates, at)));
    else
        hd_set_integer(y, place,
                       reduce_integers(reduction, hd_get_integer(y, place), hd_get_integer(updates, at),
                                       y->type.dtype == HD_UINT64));
}

static hd_status scatter_elements_reference(const hd_call *call, hd_error **err) {
    int reduction;
    HD_TRY(hd_resolve_choice(&call->is, "reduction", reductions, &reduction, err));
    hd_copy_run(&call->out[0], 0, &call->in[0], 0, hd_type_count(&call->in[0].type));
    return for_each_index(call, &reduction, scatter_one, err);
}

/* A scatter as its gradient sees it. */
typedef struct scattering {
    hd_value x, indices, updates, y, dy;
    hd_type x_type, updates_type;
    int axis;
} scattering;

/* Of several updates to one place, only the last counts. */
static void replace_grad(hd_builder *b, const scattering *s, const bool wanted[], hd_value din[]) {
    if (wanted[0])
        din[0] = hd_b_scatter(b, s->dy, s->indices, hd_b_full(b, &s->updates_type, 0), s->axis, "none");
    if (!wanted[2])
        return;
    hd_type places = s->x_type;
    places.dtype = HD_INT64;
    hd_value turns = hd_b_expand(b, hd_b_positions(b, &s->updates_type, s->axis), &s->updates_type);
    hd_value last = hd_b_scatter(b, hd_b_full(b, &places, 0), s->indices, turns, s->axis, "none");
    hd_value counts = HD_APPLY(b, equal, hd_b_pick(b, last, s->indices, s->axis), turns);
    din[2] = hd_b_mask(b, counts, hd_b_pick(b, s->dy, s->indices, s->axis));
}

/* For each update, the sum of `terms` over the others that go to its place. */
static hd_value sum_of_others(hd_builder *b, const scattering *s, hd_value terms) {
    hd_value sums = hd_b_scatter(b, hd_b_full(b, &s->x_type, 0), s->indices, terms, s->axis, "add");
    return HD_APPLY(b, sub, hd_b_pick(b, sums, s->indices, s->axis), terms);
}

/* Each factor gets the product of the others, found with ones in the place of zeros. */
static void multiply_grad(hd_builder *b, const scattering *s, const bool wanted[], hd_value din[]) {
    if (wanted[0])
        din[0] = hd_b_scatter(b, s->dy, s->indices, s->updates, s->axis, "mul");
    if (!wanted[2])
        return;
    hd_value is_zero = HD_APPLY(b, equal, s->updates, hd_b_scalar_like(b, s->x, 0));
    hd_value factors = hd_b_one_for_zero(b, s->updates);
    hd_value product = hd_b_scatter(b, HD_APPLY(b, mul, s->dy, s->x), s->indices, factors, s->axis, "mul");
    hd_value others = HD_APPLY(b, div, hd_b_pick(b, product, s->indices, s->axis), factors);
    hd_value count = sum_of_others(b, s, hd_b_cast(b, is_zero, s->x_type.dtype));
    din[2] = hd_b_times_zeros(b, others, count, sum_of_others(b, s, hd_b_mask(b, is_zero, s->updates)));
}

/* Ties share the gradient equally. */
static void extreme_grad(hd_builder *b, const scattering *s, const bool wanted[], hd_value din[]) {
    hd_value x_wins = HD_APPLY(b, equal, s->x, s->y);
    hd_value update_wins = HD_APPLY(b, equal, s->updates, hd_b_pick(b, s->y, s->indices, s->axis));
    hd_value winners = hd_b_cast(b, x_wins, s->x_type.dtype);
    winners = hd_b_scatter(b, winners, s->indices, hd_b_cast(b, update_wins, s->x_type.dtype), s->axis, "add");
    hd_value share = HD_APPLY(b, div, s->dy, winners);
    if (wanted[0])
        din[0] = hd_b_mask(b, x_wins, share);
    if (wanted[2])
        din[2] = hd_b_mask(b, update_wins, hd_b_pick(b, share, s->indices, s->axis));
}

static void scatter_elements_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_value *in = g->node->in;
    scattering s = {in[0], in[1], in[2], g->node->out[0], g->dout[0], hd_b_type(b, in[0]), hd_b_type(b, in[2]),
                    0};
    s.axis = hd_axis_attr(&g->node->is, s.x_type.rank);
    int reduction;
    HD_B_TRY(b, hd_resolve_choice(&g->node->is, "reduction", reductions, &reduction, &b->error));
    if (reduction == ADD) {
        din[0] = g->wanted[0] ? s.dy : HD_NONE;
        din[2] = g->wanted[2] ? hd_b_pick(b, s.dy, s.indices, s.axis) : HD_NONE;
    } else {
        (reduction == REPLACE ? replace_grad
         : reduction == MUL   ? multiply_grad
                              : extreme_grad)(b, &s, g->wanted, din);
    }
}

static void scatter_elements_sample(hd_sample *s) {
    gather_elements_sample(s);
    hd_type updates = s->in[1].type;
    updates.dtype = s->real;
    hd_sample_input(s, updates);
    hd_sample_text(s, "reduction", hd_draw_choice(s, reductions));
}

const hd_op hd_op_scatter_elements = {
    .name = "ScatterElements",
    .summary = "Writes updates where GatherElements would read, in order, or combines them by `reduction`.",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_INT("axis", 0), HD_TEXT("reduction", "none")),
    .shape = scatter_elements_shape,
    .reference = scatter_elements_reference,
    .grad = scatter_elements_grad,
    .sample = scatter_elements_sample,
};

/* ReverseSequence. */

static void reverse_sequence_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]), given = hd_b_type(b, node->in[1]);
    int64_t batch = hd_int_attr(&node->is, "batch_axis"), time = hd_int_attr(&node->is, "time_axis");
    if (!(batch == 0 && time == 1) && !(batch == 1 && time == 0))
        hd_b_fail(b, HD_E_ARGUMENT, "of 'batch_axis' and 'time_axis', one must be 0 and the other 1");
    HD_B_TRY(b, hd_check_rank(&x, 2, "time x batch x ..., or batch x time x ...", &b->error));
    HD_B_TRY(b, hd_check_dtype(&given, HD_INDICES, &b->error));
    HD_B_TRY(b, hd_check_shape(&given, &HD_TYPE(HD_INT64, x.dims[batch]), "the lengths", &b->error));
    hd_value lengths = hd_b_per_channel(b, hd_b_cast(b, node->in[1], HD_INT64), x.rank + 1 - (int)batch);
    hd_value steps = hd_b_positions(b, &x, (int)time), is_inside = HD_APPLY(b, less, steps, lengths);
    hd_value mirrored = HD_APPLY(b, sub, hd_b_shift(b, lengths, -1), steps);
    hd_value sources = HD_APPLY(b, where, is_inside, mirrored, steps);
    out[0] = hd_b_pick(b, node->in[0], hd_b_expand(b, sources, &x), (int)time);
}

static void reverse_sequence_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 2, 4);
    int batch = hd_draw_flag(s);
    hd_sample_input(s, x);
    hd_sample_between(s, HD_TYPE(HD_INT64, x.dims[batch]), 0, (double)x.dims[1 - batch]);
    hd_sample_int(s, "batch_axis", batch);
    hd_sample_int(s, "time_axis", 1 - batch);
}

const hd_op hd_op_reverse_sequence = {
    .name = "ReverseSequence",
    .summary = "Reverses the first steps of each sequence, as many as its length.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("batch_axis", 1), HD_INT("time_axis", 0)),
    .expand = reverse_sequence_expand,
    .sample = reverse_sequence_sample,
};
