/* LSTM and RNN. As in Caffe they are unrolled, for the number of steps that they are built with: any step may
 * begin a sequence, which ONNX's recurrent operators cannot say. */
#include "base/limit.h"
#include "formats/caffe/layer.h"

enum { H, C, STATES, NODES_A_STATE = 11 }; /* about, in each step */

typedef struct unrolling {
    const hd_site *s;
    int64_t units;
    int state_count;
    hd_value weights;        /* units x gates */
    hd_value states[STATES]; /* 1 x N x units */
} unrolling;

static hd_value gate(const unrolling *u, const hd_op *activation, hd_value sums, int index) {
    hd_value part = hd_b_slice(u->s->b, sums, 2, index * u->units, (index + 1) * u->units);
    return hd_b_apply(u->s->b, (hd_operation){activation, NULL}, &part, 1);
}

static hd_value step(unrolling *u, hd_value projected, hd_value goes_on) {
    enum { INPUT, FORGET, OUTPUT, CANDIDATE };
    hd_builder *b = u->s->b;
    hd_value recalled = HD_APPLY(b, mat_mul, HD_APPLY(b, mul, u->states[H], goes_on), u->weights);
    hd_value sums = HD_APPLY(b, add, projected, recalled);
    if (u->state_count == 1)
        return u->states[H] = HD_APPLY(b, tanh, sums);
    hd_value kept =
        HD_APPLY(b, mul, HD_APPLY(b, mul, gate(u, &hd_op_sigmoid, sums, FORGET), goes_on), u->states[C]);
    hd_value admitted = gate(u, &hd_op_sigmoid, sums, INPUT);
    u->states[C] = HD_APPLY(b, add, kept, HD_APPLY(b, mul, admitted, gate(u, &hd_op_tanh, sums, CANDIDATE)));
    hd_value shown = gate(u, &hd_op_sigmoid, sums, OUTPUT);
    return u->states[H] = HD_APPLY(b, mul, shown, HD_APPLY(b, tanh, u->states[C]));
}

/* By halves, because the gradient of a slice is as large as what it was cut from. */
static hd_value run_steps(unrolling *u, hd_value projected, hd_value goes_on, int64_t steps) {
    hd_builder *b = u->s->b;
    if (steps == 1 || !hd_b_ok(b))
        return step(u, projected, goes_on);
    const int64_t bounds[] = {0, steps / 2, steps};
    hd_value halves[2];
    for (int i = 0; i < 2; i++) {
        hd_value some = hd_b_slice(b, projected, 0, bounds[i], bounds[i + 1]);
        halves[i] =
            run_steps(u, some, hd_b_slice(b, goes_on, 0, bounds[i], bounds[i + 1]), bounds[i + 1] - bounds[i]);
    }
    return hd_b_concat(b, 0, halves, 2);
}

/* The next blob, as a matrix to multiply rows by. */
static hd_value next_weights(hd_site *s, int64_t outputs, int64_t inputs) {
    const caffe_filler *filler = hd_site_weight_filler(s, CAFFE_PARAM(s->layer, recurrent)->weight_filler);
    return HD_APPLY(s->b, transpose, hd_site_blob(s, &HD_TYPE(HD_FLOAT32, outputs, inputs), filler, 0));
}

static hd_value linear(hd_site *s, hd_value x, int64_t outputs, int64_t inputs) {
    hd_value product = HD_APPLY(s->b, mat_mul, x, next_weights(s, outputs, inputs));
    const caffe_filler *filler = CAFFE_PARAM(s->layer, recurrent)->bias_filler;
    return HD_APPLY(s->b, add, product, hd_site_blob(s, &HD_TYPE(HD_FLOAT32, outputs), filler, 0));
}

static void check_bottoms(hd_site *s, int exposed, int64_t units) {
    int64_t steps = s->from.dims[0], batch = s->from.dims[1];
    HD_SITE_NEEDS(s, units > 0, "it needs a num_output");
    HD_SITE_NEEDS(s, s->in_count - exposed >= 2 && s->in_count - exposed <= 3 && s->out_count == 1 + exposed,
                  "it takes %d or %d bottoms and %d tops, as expose_hidden is %s", 2 + exposed, 3 + exposed,
                  1 + exposed, exposed ? "true" : "false");
    HD_SITE_NEEDS(s, s->from.rank >= 2 && steps >= 1,
                  "its first bottom is %s, but it needs 1 or more steps x sequences x ...",
                  hd_shape_text(&s->from).text);
    for (int i = 1; i < s->in_count; i++) {
        hd_type given = hd_b_type(s->b, s->in[i]), wanted = given;
        if (i == 1 || i >= s->in_count - exposed)
            wanted = i == 1 ? HD_TYPE(HD_FLOAT32, steps, batch) : HD_TYPE(HD_FLOAT32, 1, batch, units);
        else
            wanted.dims[0] = batch, wanted.rank = (int)hd_max(wanted.rank, 1);
        HD_SITE_NEEDS(s, hd_same_shape(&given, &wanted), "'%s' is %s, but it must be %s",
                      s->layer->bottom.items[i], hd_shape_text(&given).text, hd_shape_text(&wanted).text);
    }
}

static void recur(hd_site *s, int state_count) {
    hd_builder *b = s->b;
    const caffe_recurrent *p = CAFFE_PARAM(s->layer, recurrent);
    unrolling u = {s, p->num_output.value, .state_count = state_count};
    int exposed = p->expose_hidden.value ? state_count : 0;
    check_bottoms(s, exposed, u.units);
    if (!hd_b_ok(b))
        return;
    int64_t steps = s->from.dims[0], inputs = hd_dims_product(&s->from, 2, s->from.rank);
    s->shared->unrolled += (uint64_t)steps * (uint64_t)state_count * NODES_A_STATE;
    if (!hd_b_check(
            b, hd_limit_check(HD_LIMIT_NODES, s->shared->unrolled, "its steps are too many nodes", &b->error)))
        return;
    int64_t gates = state_count == 1 ? u.units : 4 * u.units;
    hd_value projected = linear(s, HD_RESHAPE(b, s->x, HD_SIZES(b, steps, 0, inputs)), gates, inputs);
    if (s->in_count - exposed == 3) {
        hd_value fixed = hd_b_flatten(b, s->in[2], 1);
        fixed = HD_APPLY(b, mat_mul, fixed, next_weights(s, gates, hd_b_type(b, fixed).dims[1]));
        projected = HD_APPLY(b, add, projected, fixed);
    }
    u.weights = next_weights(s, gates, u.units);
    hd_value shape[] = {HD_SIZES(b, 1), HD_NONE, HD_NONE}, in[1 + 2 * STATES];
    shape[1] = hd_b_sizes(b, s->x, 1, 2);
    shape[2] = HD_SIZES(b, u.units);
    for (int i = 0; i < state_count; i++)
        in[1 + 2 * i] = u.states[i] =
            exposed ? s->in[s->in_count - exposed + i]
                    : HD_APPLY_WITH(b, recall, HD_ATTRS(HD_TEXT("name", hd_site_name(s, "state", (size_t)i))),
                                    hd_b_concat(b, 0, shape, 3));
    in[0] = run_steps(&u, projected, HD_RESHAPE(b, s->in[1], HD_SIZES(b, steps, 0, 1)), steps);
    if (state_count == 1)
        in[0] = HD_APPLY(b, tanh, linear(s, in[0], u.units, u.units));
    for (int i = 0; i < state_count; i++)
        in[2 + 2 * i] = s->out[1 + i] = u.states[i];
    s->out[0] = exposed ? in[0] : hd_b_apply(b, (hd_operation){&hd_op_remember, NULL}, in, 1 + 2 * state_count);
}

static void lstm(hd_site *s) {
    recur(s, 2);
}

static void rnn(hd_site *s) {
    recur(s, 1);
}

const hd_caffe_type hd_caffe_recurrent_types[] = {
    {"LSTM", lstm, {2, 5}, {1, 3}, 0}, {"RNN", rnn, {2, 4}, {1, 2}, 0}, {0}};
