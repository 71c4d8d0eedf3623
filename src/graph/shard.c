#include "graph/shard.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "graph/model.h"
#include "ops/batch_norm.h"
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/ranks.h"
#include "tensor/element.h"

/* How a rank holds a value. A gathered one is whole too, but may have the batch's axis. */
typedef enum holding { WHOLE, SHARDED, GATHERED } holding;

struct hd_sharding {
    hd_shard shard;
    hd_graph *trace, *whole;
    const hd_graph *model;
    const hd_value *whole_map;
    uint8_t *holdings; /* for each value of the model */
    bool *in_order;    /* likewise: it has several rows for each sample, but they follow the samples' order */
    hd_value *map, *in;
    hd_value random_state;
    bool has_warned;
};

hd_status hd_shard_mark(hd_shard shard, hd_tensor **marker, hd_error **err) {
    hd_type type = HD_TYPE(HD_UINT8, 0, shard.first, shard.count, shard.whole);
    if (*marker && hd_same_type(&(*marker)->view.type, &type))
        return HD_OK;
    hd_tensor_release(*marker);
    return hd_tensor_empty(&type, marker, err);
}

static void *allocate(hd_graph *trace, size_t count, size_t size) {
    void *block = hd_b_ok(&trace->builder) ? hd_arena_alloc(&trace->arena, count, size) : NULL;
    if (!block && hd_b_ok(&trace->builder))
        hd_b_check(&trace->builder, hd_fail_memory(&trace->builder.error));
    return block;
}

void hd_graph_shard(hd_graph *trace, hd_value marker) {
    const int64_t *dims = trace->values[marker].type.dims;
    if (marker != HD_NONE && (trace->sharding = allocate(trace, 1, sizeof *trace->sharding)))
        *trace->sharding = (hd_sharding){{dims[1], dims[2], dims[3]}, .trace = trace};
}

double hd_shard_share(const hd_graph *trace) {
    const hd_sharding *s = trace->sharding;
    return s ? (double)s->shard.count / (double)s->shard.whole : 1;
}

double hd_shard_weight(const hd_graph *trace, hd_value value) {
    const hd_sharding *s = trace->sharding;
    return s && s->holdings[value] == SHARDED ? s->shard.count > 0 : hd_shard_share(trace);
}

/* These two have no dtype where the second trace gave up, at a shape that depends on data. */
static const hd_value_info *whole_info(const hd_sharding *s, hd_value value) {
    return &s->whole->values[s->whole_map[value]];
}

static hd_type own_type(const hd_sharding *s, hd_value value) {
    return s->trace->values[s->map[value]].type;
}

/* -1 unless the value is sharded, along one known axis. */
static int batch_axis(const hd_sharding *s, hd_value value) {
    hd_type own = own_type(s, value), whole = whole_info(s, value)->type;
    int axis = -1, differing = 0;
    for (int i = 0; i < own.rank && own.rank == whole.rank && whole.dtype != HD_NO_DTYPE; i++)
        if (own.dims[i] != whole.dims[i])
            axis = i, differing++;
    return s->holdings[value] == SHARDED && differing == 1 ? axis : -1;
}

static hd_status trace_whole_batch(hd_sharding *s, const hd_value inputs[], const hd_value wanted[],
                                   size_t wanted_count, hd_error **err) {
    HD_TRY(hd_graph_create(s->trace->context, true, &s->whole, err));
    hd_builder *b = &s->whole->builder;
    b->training = s->trace->builder.training;
    b->random_state = hd_graph_add_input(s->whole, &(hd_port){.type = HD_TYPE(HD_INT64, 3)});
    hd_value *given = allocate(s->whole, s->model->input_count, sizeof *given);
    for (size_t i = 0; given && i < s->model->input_count; i++) {
        hd_type type = s->trace->values[inputs[i]].type;
        if (type.rank > 0 && type.dims[0] == hd_shard_rows(s->shard) && type.dims[0] != s->shard.whole) {
            type.dims[0] = s->shard.whole;
            s->holdings[s->model->inputs[i].value] = SHARDED;
        }
        if (inputs[i] != HD_NONE)
            given[i] = hd_graph_add_input(s->whole, &(hd_port){.type = type});
    }
    s->whole_map = given ? hd_graph_inline(s->whole, s->model, given, wanted, wanted_count) : NULL;
    return hd_b_finish(b, err);
}

void hd_sharding_begin(hd_graph *to, const hd_graph *from, const hd_value inputs[], const hd_value wanted[],
                       size_t wanted_count) {
    hd_sharding *s = to->sharding;
    s->model = from;
    s->random_state = to->builder.random_state;
    s->in_order = allocate(to, from->value_count, sizeof *s->in_order);
    if ((s->holdings = allocate(to, from->value_count, sizeof *s->holdings)))
        hd_b_check(&to->builder, trace_whole_batch(s, inputs, wanted, wanted_count, &to->builder.error));
}

static bool has_input_held(const hd_sharding *s, const hd_node *node, holding how) {
    int read = node->is.op == &hd_op_cast_like ? 1 : node->input_count;
    for (int i = 0; i < read; i++)
        if (s->holdings[node->in[i]] == how)
            return true;
    return false;
}

static hd_value whole_constant(const hd_sharding *s, hd_value value) {
    const hd_value_info *info = whole_info(s, value);
    bool both = info->kind == HD_VALUE_CONSTANT && hd_b_known(&s->trace->builder, s->map[value]);
    return both && info->tensor != s->trace->values[s->map[value]].tensor
               ? hd_b_constant(&s->trace->builder, info->tensor)
               : s->map[value];
}

/* Sizes that were written for the whole batch, as the 64 of (64, -1), follow the shard. */
static hd_value shard_sizes(const hd_sharding *s, const hd_node *node) {
    hd_builder *b = &s->trace->builder;
    const hd_view *own = hd_b_known(b, s->in[1]);
    hd_type result = whole_info(s, node->out[0])->type;
    if (!own || batch_axis(s, node->in[0]) != 0 || result.rank < 1 || own->type.dims[0] != result.rank ||
        hd_get_integer(own, 0) != result.dims[0] || result.dims[0] % s->shard.whole != 0)
        return s->in[1];
    result.dims[0] = result.dims[0] / s->shard.whole * hd_shard_rows(s->shard);
    return hd_b_ints(b, result.dims, result.rank);
}

/* Arithmetic on sizes stays the shard's until it meets data. There a real, such as a loss's divisor, is the
 * whole batch's. So is an integer, unless it may be a size or an index of the shard. */
static void take_inputs(const hd_sharding *s, const hd_node *node) {
    bool is_sharded = has_input_held(s, node, SHARDED), meets_data = is_sharded;
    for (int i = 0; i < node->input_count; i++)
        meets_data |= node->in[i] != HD_NONE && !hd_b_known(&s->trace->builder, s->map[node->in[i]]);
    for (int i = 0; i < node->input_count; i++) {
        hd_value value = node->in[i];
        bool is_quantity = meets_data && s->holdings[value] == WHOLE &&
                           !hd_in_set(node->is.op->shape_reads, i) &&
                           (!is_sharded || hd_is_float(own_type(s, value).dtype));
        s->in[i] = is_quantity ? whole_constant(s, value) : s->map[value];
    }
    if (node->is.op == &hd_op_reshape)
        s->in[1] = shard_sizes(s, node);
}

/* Draws are numbered through the whole batch, in which a sample may have several rows. */
static void aim_draws(const hd_sharding *s, const hd_node *node, bool is_sharded) {
    hd_builder *b = &s->trace->builder;
    int64_t rows = is_sharded;
    if (is_sharded && batch_axis(s, node->in[0]) >= 0)
        rows = own_type(s, node->in[0]).dims[0] / (batch_axis(s, node->in[0]) ? 1 : hd_shard_rows(s->shard));
    b->random_state = rows == 1 || s->random_state == HD_NONE
                          ? s->random_state
                          : HD_APPLY(b, mul, s->random_state, hd_b_ints(b, (int64_t[]){1, 1, rows}, 3));
}

static hd_value if_present(const hd_sharding *s, hd_value x) {
    return s->shard.count > 0 ? x : hd_b_scale(&s->trace->builder, x, 0);
}

static hd_value summable(hd_builder *b, hd_value x) {
    return hd_is_float(hd_b_type(b, x).dtype) ? hd_b_widen(b, x) : hd_b_cast(b, x, HD_INT64);
}

static hd_value gather_along(const hd_sharding *s, hd_value x, int axis) {
    hd_builder *b = &s->trace->builder;
    hd_value parts[3], own = if_present(s, summable(b, x));
    int64_t sizes[] = {s->shard.first, 0, s->shard.whole - s->shard.first - hd_shard_rows(s->shard)};
    hd_type gap = hd_b_type(b, own);
    int64_t rows = gap.dims[axis] / hd_shard_rows(s->shard);
    for (int i = 0; i < 3; i++) {
        gap.dims[axis] = sizes[i] * rows;
        parts[i] = i == 1 ? own : hd_b_full(b, &gap, 0);
    }
    return hd_b_cast(b, HD_APPLY(b, sum_over_ranks, hd_b_concat(b, axis, parts, 3)), hd_b_type(b, x).dtype);
}

static bool can_be_gathered(const hd_sharding *s, hd_value value) {
    int axis = batch_axis(s, value);
    return axis >= 0 && (whole_info(s, value)->type.dims[axis] == s->shard.whole || s->in_order[value]);
}

/* Only a reshape is known to make several rows of a sample so. Others may interleave the samples, as Concat
 * does, or write indices into the shard, as proposals of regions do. */
static bool keeps_order(const hd_sharding *s, const hd_node *node, hd_value result) {
    bool reshapes = node->is.op == &hd_op_reshape || node->is.op == &hd_op_flatten;
    for (int i = 0; i < node->input_count; i++) {
        hd_value input = node->in[i];
        if (s->holdings[input] == SHARDED &&
            (batch_axis(s, input) != 0 || !can_be_gathered(s, input) ||
             (!reshapes && own_type(s, input).dims[0] != own_type(s, result).dims[0])))
            return false;
    }
    return has_input_held(s, node, SHARDED) && batch_axis(s, result) == 0 &&
           whole_info(s, result)->type.dims[0] % s->shard.whole == 0;
}

static hd_value gather(const hd_sharding *s, hd_value value) {
    hd_builder *b = &s->trace->builder;
    if (hd_b_known(b, s->map[value]) && whole_info(s, value)->kind == HD_VALUE_CONSTANT)
        return whole_constant(s, value);
    if (s->holdings[value] != SHARDED)
        return s->map[value];
    if (!can_be_gathered(s, value) || hd_b_is_mutable(b, s->map[value])) {
        hd_b_fail(b, HD_E_UNSUPPORTED,
                  "it combines the samples of a batch in a way that ranks cannot divide; "
                  "train this model in one process");
        return HD_NONE;
    }
    return gather_along(s, s->map[value], batch_axis(s, value));
}

static void emit_on_whole_batch(hd_sharding *s, const hd_node *node, hd_value out[]) {
    for (int i = 0; i < node->input_count; i++)
        s->in[i] = gather(s, node->in[i]);
    if (!s->has_warned && hd_b_ok(&s->trace->builder))
        hd_warn(
            s->trace->context,
            "layer '%s' (%s) combines the samples of a batch, so from there on each rank computes all of them",
            node->layer, node->is.op->name);
    s->has_warned = true;
    aim_draws(s, node, false);
    hd_b_emit(&s->trace->builder, node->is, s->in, node->input_count, out, node->output_count);
}

static uint32_t axis_bit(int64_t axis, int rank) {
    int resolved;
    return hd_resolve_axis(axis, rank, &resolved, NULL) == HD_OK ? 1U << resolved : 0;
}

static const hd_view *known_input(const hd_sharding *s, const hd_node *node, int input) {
    return hd_b_known(&s->trace->builder, s->map[hd_node_input(node, input)]);
}

static uint32_t reversed_axes(const hd_sharding *s, const hd_node *slice, int rank) {
    const hd_view *axes = known_input(s, slice, 3), *steps = known_input(s, slice, 4);
    if (!steps || steps->type.rank != 1 || (axes && !hd_same_shape(&axes->type, &steps->type)))
        return 0;
    uint32_t reversed = 0;
    for (int64_t i = 0; i < steps->type.dims[0]; i++)
        if (hd_get_integer(steps, i * steps->strides[0]) < 0)
            reversed |= axis_bit(axes ? hd_get_integer(axes, i * axes->strides[0]) : i, rank);
    return reversed;
}

/* A bit for each axis of the first input along which elements meet or move, while its size may stay. */
static uint32_t mixed_axes(const hd_sharding *s, const hd_node *node, int rank) {
    const hd_operation *is = &node->is;
    const hd_op *op = is->op;
    if (op == &hd_op_softmax || op == &hd_op_log_softmax || op == &hd_op_hardmax ||
        op == &hd_op_lp_normalization || op == &hd_op_top_k || op == &hd_op_roll)
        return axis_bit(hd_int_attr(is, "axis"), rank);
    if (op == &hd_op_layer_normalization || op == &hd_op_rms_normalization)
        return ~(axis_bit(hd_int_attr(is, "axis"), rank) - 1); /* that one, and all after it */
    if (op == &hd_op_mean_variance_normalization) {
        hd_int_list axes;
        return hd_resolve_axes_or_all(is, rank, &axes, NULL) == HD_OK ? hd_axis_bits(&axes) : 0;
    }
    if (op == &hd_op_cum_sum || op == &hd_op_cum_prod) {
        const hd_view *along = known_input(s, node, 1);
        return along && hd_type_count(&along->type) == 1 ? axis_bit(hd_get_integer(along, 0), rank) : 0;
    }
    if (op == &hd_op_lstm || op == &hd_op_gru || op == &hd_op_rnn)
        return axis_bit(hd_int_attr(is, "layout") != 0, rank);
    if (op == &hd_op_reverse_sequence)
        return axis_bit(hd_int_attr(is, "time_axis"), rank);
    if (op == &hd_op_trilu)
        return axis_bit(-1, rank) | axis_bit(-2, rank);
    return op == &hd_op_slice ? reversed_axes(s, node, rank) : 0;
}

/* Whether it works along the batch's axis, which the shape of its result would not betray. */
static bool runs_along_batch(const hd_sharding *s, const hd_node *node) {
    int axis = node->input_count > 0 ? batch_axis(s, node->in[0]) : -1;
    if (axis < 0)
        return false;
    hd_type x = whole_info(s, node->in[0])->type, y = whole_info(s, node->out[0])->type;
    bool cuts = node->is.op == &hd_op_slice || node->is.op == &hd_op_split;
    return (cuts && y.dtype != HD_NO_DTYPE && y.dims[axis] != x.dims[axis]) ||
           hd_in_set(mixed_axes(s, node, x.rank), axis);
}

static bool loses_batch(const hd_sharding *s, hd_value value, hd_value result) {
    hd_type own = s->trace->values[result].type, whole = whole_info(s, value)->type;
    return !hd_b_known(&s->trace->builder, result) &&
           (whole.dtype == HD_NO_DTYPE ? own.rank == 0 : hd_same_shape(&own, &whole));
}

static bool keeps_samples_apart(const hd_sharding *s, const hd_node *node, const hd_value out[]) {
    for (int i = 0; i < node->output_count; i++) {
        hd_type own = s->trace->values[out[i]].type, whole = whole_info(s, node->out[i])->type;
        if (whole.dtype != HD_NO_DTYPE && !hd_b_known(&s->trace->builder, out[i]) &&
            (double)hd_type_count(&own) * (double)s->shard.whole !=
                (double)hd_type_count(&whole) * (double)hd_shard_rows(s->shard))
            return false;
    }
    return true;
}

static hd_value quotient_over_ranks(const hd_sharding *s, hd_value sum, hd_value count) {
    hd_builder *b = &s->trace->builder;
    hd_value pair[2] = {if_present(s, summable(b, sum))};
    pair[1] = if_present(s, HD_APPLY(b, cast_like, count, pair[0]));
    hd_b_sum_both_over_ranks(b, pair);
    return HD_APPLY(b, cast_like, HD_APPLY(b, div, pair[0], pair[1]), sum);
}

/* The divisor is the sum of the weights of the labels that count, which is the loss of scores of -1. */
static hd_value mean_label_loss(const hd_sharding *s, const hd_node *node) {
    hd_builder *b = &s->trace->builder;
    const hd_attr *attrs = HD_ATTRS(HD_TEXT("reduction", "sum"), *hd_attr_of(&node->is, "ignore_index"));
    hd_type scores = hd_b_type(b, s->in[0]);
    hd_value sum = hd_b_apply(b, (hd_operation){node->is.op, attrs}, s->in, node->input_count);
    s->in[0] = hd_b_full(b, &scores, -1);
    hd_operation weighing = {&hd_op_negative_log_likelihood_loss, attrs};
    return quotient_over_ranks(s, sum, hd_b_apply(b, weighing, s->in, node->input_count));
}

/* From a reduction's result for the shard, that for the batch; HD_NONE if the node is of no such kind. */
static hd_value complete_reduction(const hd_sharding *s, const hd_node *node, hd_value own) {
    hd_builder *b = &s->trace->builder;
    const hd_op *op = node->is.op;
    bool is_loss = op == &hd_op_softmax_cross_entropy_loss || op == &hd_op_negative_log_likelihood_loss ||
                   op == &hd_op_label_loss;
    if (is_loss && strcmp(hd_text_attr(&node->is, "reduction"), "mean") == 0)
        return mean_label_loss(s, node);
    if (op == &hd_op_reduce_mean) {
        hd_type x = hd_b_type(b, s->in[0]), y = hd_b_type(b, own);
        int64_t terms = hd_type_count(&x) / hd_max(hd_type_count(&y), 1);
        own = hd_b_apply(b, (hd_operation){&hd_op_reduce_sum, node->is.attrs}, s->in, node->input_count);
        return quotient_over_ranks(s, own, hd_b_scalar(b, HD_INT64, (double)terms));
    }
    if (!is_loss && op != &hd_op_reduce_sum && op != &hd_op_reduce_l1 && op != &hd_op_reduce_sum_square)
        return HD_NONE;
    return HD_APPLY(b, cast_like, HD_APPLY(b, sum_over_ranks, if_present(s, summable(b, own))), own);
}

static void emit_normalization(const hd_sharding *s, const hd_node *node, hd_value out[]) {
    hd_builder *b = &s->trace->builder;
    hd_node ours = *node;
    ours.in = s->in;
    hd_b_emit(b, node->is, s->in, node->input_count, out, node->output_count); /* which checks it */
    hd_type whole = whole_info(s, node->in[0])->type;
    if (hd_b_ok(b) && hd_uses_batch_statistics(b, &ours) && !s->trace->context->local_batch_norm)
        hd_b_normalize_by_batch(b, &ours, hd_shard_share(s->trace),
                                whole.dtype != HD_NO_DTYPE ? &whole : &s->trace->values[s->in[0]].type, out);
}

/* Every rank must choose alike here, so no choice rests on the size of the shard. Gives what the results are,
 * as far as their types do not say. */
static holding emit(hd_sharding *s, const hd_node *node, hd_value out[]) {
    hd_builder *b = &s->trace->builder;
    bool is_sharded = has_input_held(s, node, SHARDED);
    int64_t streams = b->random_streams;
    if (!has_input_held(s, node, GATHERED) && !runs_along_batch(s, node)) {
        take_inputs(s, node);
        aim_draws(s, node, is_sharded);
        if (is_sharded && node->is.op == &hd_op_batch_normalization) {
            emit_normalization(s, node, out);
            return SHARDED;
        }
        hd_b_emit(b, node->is, s->in, node->input_count, out, node->output_count);
        if (!is_sharded || !hd_b_ok(b))
            return WHOLE;
        hd_value total = loses_batch(s, node->out[0], out[0]) ? complete_reduction(s, node, out[0]) : HD_NONE;
        if (total != HD_NONE) {
            out[0] = total;
            return WHOLE;
        }
        if (keeps_samples_apart(s, node, out))
            return SHARDED;
    }
    b->random_streams = streams;
    emit_on_whole_batch(s, node, out);
    return GATHERED;
}

static holding holding_of(const hd_sharding *s, hd_value value, holding found) {
    hd_type own = own_type(s, value), whole = whole_info(s, value)->type;
    if (whole.dtype == HD_NO_DTYPE)
        return found == SHARDED && hd_b_known(&s->trace->builder, s->map[value]) ? WHOLE : found;
    if (!hd_same_shape(&own, &whole))
        return SHARDED;
    return found == GATHERED && hd_type_count(&own) > 1 ? GATHERED : WHOLE;
}

/* A rank runs what decides a shape again whenever it must plan anew, which the others cannot know. */
static void refuse_early_sums(hd_graph *trace) {
    for (const hd_node *node = trace->nodes; node < trace->nodes + trace->node_count; node++)
        if (hd_spans_ranks(node->is.op) && trace->values[node->out[0]].segment != 0)
            hd_b_fail(
                &trace->builder, HD_E_UNSUPPORTED,
                "its shape depends on layer '%s', which needs the samples of all ranks; if that is a batch "
                "norm, keep its statistics local (--local-batch-norm), and else train in one process",
                node->layer);
}

void hd_sharding_replay(hd_graph *to, const hd_node *node, hd_value map[]) {
    hd_sharding *s = to->sharding;
    hd_builder *b = &to->builder;
    s->map = map;
    if (!(s->in = allocate(to, (size_t)node->input_count + (size_t)node->output_count, sizeof *s->in)))
        return;
    hd_value *out = s->in + node->input_count;
    const char *outer = b->layer;
    size_t decisions = to->decision_count;
    b->layer = node->layer;
    holding found = emit(s, node, out);
    if (to->decision_count > decisions)
        refuse_early_sums(to);
    b->layer = outer;
    hd_within_node(node, b->status, &b->error);
    for (int i = 0; i < node->output_count; i++) {
        map[node->out[i]] = out[i];
        s->holdings[node->out[i]] = (uint8_t)holding_of(s, node->out[i], found);
        s->in_order[node->out[i]] = keeps_order(s, node, node->out[i]);
    }
}

/* The caller compares results with the shard's targets, so it gets the shard's rows of what was gathered. */
void hd_sharding_end(hd_graph *to, hd_value map[]) {
    hd_sharding *s = to->sharding;
    hd_builder *b = &to->builder;
    for (size_t v = 1; hd_b_ok(b) && v < s->model->value_count; v++)
        if (s->holdings[v] == GATHERED && to->values[map[v]].type.dims[0] == s->shard.whole) {
            map[v] = hd_b_slice(b, map[v], 0, s->shard.first, s->shard.first + hd_shard_rows(s->shard));
            s->holdings[v] = SHARDED;
        }
    if (b->status == HD_E_SHAPE && s->whole_map)
        hd_error_prefix(&b->error, "on one rank's %" PRId64 " samples of %" PRId64, hd_shard_rows(s->shard),
                        s->shard.whole);
    b->random_state = s->random_state;
    hd_graph_destroy(s->whole);
    s->whole = NULL;
}

static hd_value gather_rows(const hd_sharding *s, hd_value x) {
    const hd_type *type = &s->trace->values[x].type;
    bool has_rows =
        type->rank > 0 && type->dims[0] == hd_shard_rows(s->shard) && type->dims[0] != s->shard.whole;
    return has_rows ? gather_along(s, x, 0) : x;
}

const hd_value *hd_shard_undo(hd_graph *trace, const hd_value map[], hd_value *targets) {
    const hd_sharding *s = trace->sharding;
    hd_value *whole = s ? allocate(trace, s->model->value_count, sizeof *whole) : NULL;
    if (!whole)
        return map;
    for (size_t v = 1; v < s->model->value_count; v++)
        whole[v] =
            s->holdings[v] == SHARDED && !hd_b_known(&trace->builder, map[v]) ? gather_rows(s, map[v]) : map[v];
    *targets = gather_rows(s, *targets);
    return whole;
}
