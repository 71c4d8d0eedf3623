/* Recurrent cells written out in other operators. This serves their rare options and their higher derivatives,
 * and judges the scans. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/elementwise.h"
#include "ops/recurrent.h"

/* It is op(x), with `alpha` and `beta` as attributes; but for the two that scale, which ONNX has only here. */
typedef struct hd_activation_kind {
    const char *name;
    const hd_op *op;
    int parameters;
    double alpha, beta;
} activation_kind;

enum { SIGMOID, TANH, RELU, AFFINE, SCALED_TANH };

static const activation_kind activation_kinds[] = {
    [SIGMOID] = {"Sigmoid", &hd_op_sigmoid, 0, 0, 0},
    [TANH] = {"Tanh", &hd_op_tanh, 0, 0, 0},
    [RELU] = {"Relu", &hd_op_relu, 0, 0, 0},
    [AFFINE] = {"Affine", NULL, 2, 1, 0},
    [SCALED_TANH] = {"ScaledTanh", NULL, 2, 1, 1},
    {"LeakyRelu", &hd_op_leaky_relu, 1, 0.01, 0},
    {"ThresholdedRelu", &hd_op_thresholded_relu, 1, 1, 0},
    {"HardSigmoid", &hd_op_hard_sigmoid, 2, 0.2, 0.5},
    {"Elu", &hd_op_elu, 1, 1, 0},
    {"Softsign", &hd_op_softsign, 0, 0, 0},
    {"Softplus", &hd_op_softplus, 0, 0, 0},
};

static const activation_kind *find_activation(const char *name, size_t length) {
    for (size_t i = 0; i < HD_COUNT(activation_kinds); i++)
        if (strlen(activation_kinds[i].name) == length && !strncasecmp(activation_kinds[i].name, name, length))
            return &activation_kinds[i];
    return NULL;
}

hd_status hd_read_activations(const hd_operation *is, int each, int directions, hd_cell_options options[],
                              hd_error **err) {
    const hd_attr *alphas = hd_attr_of(is, "activation_alpha"), *betas = hd_attr_of(is, "activation_beta");
    int count = 0, next_alpha = 0, next_beta = 0;
    for (const char *name = hd_text_attr(is, "activations"); *name; count++) {
        size_t length = strcspn(name, ", ");
        const activation_kind *kind = find_activation(name, length);
        if (!kind)
            return hd_fail(
                err, HD_E_UNSUPPORTED,
                "activation '%.*s' is unknown; use Sigmoid, Tanh, Relu, Affine, ScaledTanh, LeakyRelu, "
                "ThresholdedRelu, HardSigmoid, Elu, Softsign or Softplus",
                (int)hd_min((int64_t)length, 64), name);
        hd_activation activation = {kind, kind->alpha, kind->beta};
        if (kind->parameters > 0 && next_alpha < alphas->count)
            activation.alpha = alphas->reals[next_alpha++];
        if (kind->parameters > 1 && next_beta < betas->count)
            activation.beta = betas->reals[next_beta++];
        if (count < each * directions)
            options[count / each].activations[count % each] = activation;
        name += length + strspn(name + length, ", ");
    }
    bool is_rnn_default = each == 1 && count == 2; /* ONNX lists two, however many directions there are */
    if (count != 0 && count != each * directions && !is_rnn_default)
        return hd_fail(err, HD_E_ARGUMENT, "'activations' has %d names; give %d for each direction", count,
                       each);
    return HD_OK;
}

static const activation_kind *usual_activation(hd_cell_kind cell, int which) {
    if (cell == HD_CELL_RELU)
        return &activation_kinds[RELU];
    return &activation_kinds[which == 0 && cell != HD_CELL_TANH ? SIGMOID : TANH];
}

hd_cell_kind hd_settle_activations(hd_cell_kind kind, hd_cell_options *options) {
    if (kind == HD_CELL_TANH && options->activations[0].kind == &activation_kinds[RELU])
        kind = HD_CELL_RELU;
    for (int i = 0; i < (int)HD_COUNT(options->activations); i++)
        if (options->activations[i].kind == usual_activation(kind, i))
            options->activations[i].kind = NULL;
    return kind;
}

typedef struct unrolling {
    hd_builder *b;
    const hd_scan *scan;
    const hd_cell_options *options;
    hd_value weights[4], biases[4], peepholes[3]; /* of each gate, for the state */
    hd_value h, c;
} unrolling;

static hd_value activate(const unrolling *u, int which, hd_value x) {
    hd_builder *b = u->b;
    hd_activation a = u->options->activations[which];
    const activation_kind *kind = a.kind ? a.kind : usual_activation(u->scan->cell.kind, which);
    if (kind == &activation_kinds[AFFINE])
        return hd_b_shift(b, hd_b_scale(b, x, a.alpha), a.beta);
    if (kind == &activation_kinds[SCALED_TANH])
        return hd_b_scale(b, HD_APPLY(b, tanh, hd_b_scale(b, x, a.beta)), a.alpha);
    hd_attr attrs[3] = {HD_REAL("alpha", a.alpha), HD_REAL("beta", a.beta)};
    attrs[kind->parameters].name = NULL;
    return hd_b_apply(b, (hd_operation){kind->op, attrs}, &x, 1);
}

static hd_value part(const unrolling *u, hd_value x, int axis, int index) {
    return hd_b_slice(u->b, x, axis, index * u->scan->hidden, (index + 1) * u->scan->hidden);
}

static hd_value from_state(const unrolling *u, int gate, hd_value state) {
    return HD_APPLY(u->b, add, HD_APPLY(u->b, mat_mul, state, u->weights[gate]), u->biases[gate]);
}

/* The activation of the gate's share of the projected input, plus the rest of its sum. */
static hd_value gate_of(const unrolling *u, int which, int gate, hd_value x, hd_value rest) {
    hd_builder *b = u->b;
    hd_value sum = HD_APPLY(b, add, part(u, x, 2, gate), rest);
    if (u->options->clip > 0)
        sum = hd_b_clip_between(b, sum, -u->options->clip, u->options->clip);
    return activate(u, which, sum);
}

static hd_value lstm_gate(const unrolling *u, int gate, hd_value x, hd_value memory) {
    hd_value rest = from_state(u, gate, u->h);
    if (u->options->peepholes != HD_NONE)
        rest = HD_APPLY(u->b, add, rest, HD_APPLY(u->b, mul, memory, u->peepholes[gate]));
    return gate_of(u, 0, gate, x, rest);
}

/* a * x + b * y */
static hd_value mix(hd_builder *b, hd_value first_gate, hd_value x, hd_value second_gate, hd_value y) {
    hd_value first = HD_APPLY(b, mul, first_gate, x);
    return HD_APPLY(b, add, first, HD_APPLY(b, mul, second_gate, y));
}

/* These three set the slots of the trace but for the last, and give the new h. */
static hd_value lstm_step(const unrolling *u, hd_value x, hd_value slots[], hd_value *c) {
    hd_builder *b = u->b;
    hd_value input = slots[HD_LSTM_INPUT] = lstm_gate(u, HD_LSTM_INPUT, x, u->c);
    hd_value forget = slots[HD_LSTM_FORGET] =
        u->options->couples_forget ? hd_b_complement(b, input) : lstm_gate(u, HD_LSTM_FORGET, x, u->c);
    slots[HD_LSTM_CANDIDATE] = gate_of(u, 1, HD_LSTM_CANDIDATE, x, from_state(u, HD_LSTM_CANDIDATE, u->h));
    slots[HD_LSTM_MEMORY] = u->c;
    *c = mix(b, forget, u->c, input, slots[HD_LSTM_CANDIDATE]);
    slots[HD_LSTM_OUTPUT] = lstm_gate(u, HD_LSTM_OUTPUT, x, *c);
    return HD_APPLY(b, mul, slots[HD_LSTM_OUTPUT], activate(u, 2, *c));
}

static hd_value gru_step(const unrolling *u, hd_value x, hd_value slots[]) {
    hd_builder *b = u->b;
    for (int gate = HD_GRU_UPDATE; gate <= HD_GRU_RESET; gate++)
        slots[gate] = gate_of(u, 0, gate, x, from_state(u, gate, u->h));
    hd_value rest;
    if (u->scan->cell.kind == HD_CELL_LINEAR_GRU) {
        slots[HD_GRU_INNER] = from_state(u, HD_GRU_CANDIDATE, u->h);
        rest = HD_APPLY(b, mul, slots[HD_GRU_RESET], slots[HD_GRU_INNER]);
    } else {
        slots[HD_GRU_INNER] = HD_APPLY(b, mul, slots[HD_GRU_RESET], u->h);
        rest = from_state(u, HD_GRU_CANDIDATE, slots[HD_GRU_INNER]);
    }
    slots[HD_GRU_CANDIDATE] = gate_of(u, 1, HD_GRU_CANDIDATE, x, rest);
    return mix(b, slots[HD_GRU_UPDATE], u->h, hd_b_complement(b, slots[HD_GRU_UPDATE]),
               slots[HD_GRU_CANDIDATE]);
}

static hd_value plain_step(const unrolling *u, hd_value x, hd_value slots[]) {
    return slots[0] = gate_of(u, 0, 0, x, from_state(u, 0, u->h));
}

/* All values here are 1 x N x something. */
static void step(unrolling *u, hd_value x, hd_value mask, hd_value out[2]) {
    hd_builder *b = u->b;
    const hd_cell *cell = &u->scan->cell;
    hd_value slots[6], c = HD_NONE;
    hd_value h = cell->kind == HD_CELL_LSTM ? lstm_step(u, x, slots, &c)
                 : cell->gates > 1          ? gru_step(u, x, slots)
                                            : plain_step(u, x, slots);
    slots[cell->slots - 1] = u->h;
    out[HD_SCANNED_TRACE] = hd_b_concat(b, 2, slots, cell->slots);
    out[HD_SCANNED_Y] = mask == HD_NONE ? h : hd_b_mask(b, mask, h);
    u->h = mask == HD_NONE ? h : HD_APPLY(b, where, mask, h, u->h);
    u->c = mask == HD_NONE || c == HD_NONE ? c : HD_APPLY(b, where, mask, c, u->c);
}

/* By halves, because the gradient of a slice is as large as what it was cut from. */
static void run_steps(unrolling *u, hd_value x, hd_value mask, int64_t steps, hd_value out[2]) {
    if (steps == 1 || !hd_b_ok(u->b)) {
        step(u, x, mask, out);
        return;
    }
    const int64_t bounds[] = {0, steps / 2, steps};
    hd_value halves[2][2];
    for (int i = 0; i < 2; i++) {
        int half = u->scan->reverse ? 1 - i : i;
        int64_t first = bounds[half], end = bounds[half + 1];
        hd_value some = hd_b_slice(u->b, x, 0, first, end);
        run_steps(u, some, mask == HD_NONE ? mask : hd_b_slice(u->b, mask, 0, first, end), end - first,
                  halves[half]);
    }
    for (int i = 0; i < 2; i++)
        out[i] = hd_b_concat(u->b, 0, HD_VALUES(halves[0][i], halves[1][i]));
}

hd_value hd_b_project(hd_builder *b, const hd_value in[HD_SCAN_INPUTS]) {
    hd_value product = HD_APPLY(b, mat_mul, in[HD_SCAN_X], HD_APPLY(b, transpose, in[HD_SCAN_W]));
    return HD_APPLY(b, add, product, hd_b_slice(b, in[HD_SCAN_B], 0, 0, hd_b_type(b, in[HD_SCAN_W]).dims[0]));
}

void hd_b_unroll(hd_builder *b, const hd_scan *scan, const hd_cell_options *options,
                 const hd_value in[HD_SCAN_INPUTS], hd_value out[HD_SCAN_OUTPUTS]) {
    const hd_type state = hd_b_type(b, in[HD_SCAN_H]), row = HD_TYPE(state.dtype, 1, scan->batch, scan->hidden);
    const bool has_memory = scan->cell.states > 1;
    unrolling u = {.b = b, .scan = scan, .options = options, .h = hd_b_reshape(b, in[HD_SCAN_H], &row)};
    u.c = has_memory ? hd_b_reshape(b, in[HD_SCAN_C], &row) : HD_NONE;
    for (int gate = 0; gate < scan->cell.gates; gate++) {
        u.weights[gate] = HD_APPLY(b, transpose, part(&u, in[HD_SCAN_R], 0, gate));
        u.biases[gate] = part(&u, in[HD_SCAN_B], 0, scan->cell.gates + gate);
    }
    for (int gate = 0; options->peepholes != HD_NONE && gate < 3; gate++)
        u.peepholes[gate] = part(&u, options->peepholes, 0, gate);
    if (scan->steps > 0) {
        run_steps(&u, in[HD_SCAN_X], in[HD_SCAN_MASK], scan->steps, out);
    } else {
        out[HD_SCANNED_Y] = hd_b_full(b, &HD_TYPE(state.dtype, 0, scan->batch, scan->hidden), 0);
        out[HD_SCANNED_TRACE] =
            hd_b_full(b, &HD_TYPE(state.dtype, 0, scan->batch, scan->cell.slots * scan->hidden), 0);
    }
    out[HD_SCANNED_H] = hd_b_reshape(b, u.h, &state);
    out[HD_SCANNED_C] = has_memory ? hd_b_reshape(b, u.c, &state) : HD_NONE;
}
