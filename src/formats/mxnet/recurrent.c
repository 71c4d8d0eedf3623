/* The fused RNN. Its one vector of parameters holds, for each layer and direction, the input's matrix and the
 * state's; and after all those, their biases in the same order. */
#include "formats/mxnet/site.h"

enum { RELU, TANH, LSTM, GRU, MOST_LAYERS = 1024 };

typedef struct network {
    int cell, gates, directions;
    int64_t size, layers;
    hd_value parameters, states[2], lengths;
    int64_t next_matrix, next_bias; /* places in the parameters */
} network;

/* The next gates x size x width numbers, with the gates in ONNX's order, as 1 x rows x width. */
static hd_value take_block(const hd_mx_site *s, const network *n, int64_t *next, int64_t width) {
    static const int orders[][4] = {[LSTM] = {0, 3, 1, 2}, [GRU] = {1, 0, 2}};
    hd_builder *b = s->b;
    hd_value gates[4];
    int64_t count = n->size * width;
    for (int i = 0; i < n->gates; i++) {
        int64_t start = *next + orders[n->cell][i] * count;
        gates[i] = hd_b_slice(b, n->parameters, 0, start, start + count);
    }
    *next += n->gates * count;
    hd_value all = hd_b_concat(b, 0, gates, n->gates);
    return HD_RESHAPE(b, all, HD_SIZES(b, 1, -1, width));
}

/* Sets out to the sequence and the last states. */
static void add_layer(const hd_mx_site *s, network *n, hd_value x, int64_t layer, hd_value out[3]) {
    hd_builder *b = s->b;
    hd_value matrices[2][2], biases[4], in[7] = {x};
    int64_t width = layer == 0 ? s->from.dims[2] : n->directions * n->size;
    for (int i = 0; i < 2 * n->directions; i++) {
        matrices[i % 2][i / 2] = take_block(s, n, &n->next_matrix, i % 2 ? n->size : width);
        biases[i] = take_block(s, n, &n->next_bias, 1);
    }
    for (int i = 0; i < 2; i++)
        in[1 + i] = hd_b_concat(b, 0, matrices[i], n->directions);
    in[3] = hd_b_concat(b, 0, biases, 2 * n->directions);
    in[3] = HD_RESHAPE(b, in[3], HD_SIZES(b, n->directions, -1));
    in[4] = n->lengths;
    int states = n->cell == LSTM ? 2 : 1;
    for (int i = 0; i < states; i++)
        in[5 + i] = hd_b_slice(b, n->states[i], 0, layer * n->directions, (layer + 1) * n->directions);
    hd_attr attrs[] = {HD_INT("hidden_size", n->size),
                       HD_TEXT("direction", n->directions == 2 ? "bidirectional" : "forward"),
                       {0},
                       {0}};
    if (n->cell == GRU)
        attrs[2] = (hd_attr)HD_INT("linear_before_reset", 1);
    if (n->cell == RELU)
        attrs[2] = (hd_attr)HD_TEXT("activations", n->directions == 2 ? "Relu,Relu" : "Relu");
    const hd_op *op = n->cell == LSTM ? &hd_op_lstm : n->cell == GRU ? &hd_op_gru : &hd_op_rnn;
    hd_b_emit(b, (hd_operation){op, attrs}, in, 5 + states, out, 1 + states);
    out[0] = HD_MX_PERMUTE(b, out[0], 0, 2, 1, 3);
    out[0] = HD_RESHAPE(b, out[0], HD_SIZES(b, 0, 0, -1));
}

static void read_inputs(hd_mx_site *s, network *n) {
    hd_builder *b = s->b;
    int64_t stacked = n->layers * n->directions, rows = n->directions * n->gates * n->size;
    double columns =
        (double)s->from.dims[2] + (double)(n->layers * n->size + (stacked - n->directions) * n->size);
    HD_MX_NEEDS(s, HD_E_FORMAT, (double)rows * columns < 0x1p46, "its sizes are too large");
    n->next_bias = rows * (int64_t)columns;
    n->parameters = hd_mx_vector(s, 1, "parameters", n->next_bias + 2 * rows * n->layers);
    hd_value outer = HD_SIZES(b, stacked), inner = HD_SIZES(b, n->size);
    hd_value shape = hd_b_concat(b, 0, HD_VALUES(outer, hd_mx_size(s, s->x, 1), inner));
    int next = 2;
    for (int i = 0; i < (n->cell == LSTM ? 2 : 1); i++) {
        hd_value state =
            hd_mx_input_like(s, next++, &HD_TYPE(s->from.dtype, stacked, s->from.dims[1], n->size));
        n->states[i] = HD_APPLY(b, expand, state, shape);
    }
    if (hd_mx_flag(s, "use_sequence_length", false))
        n->lengths = hd_b_cast(b, hd_mx_input_like(s, next, &HD_TYPE(HD_FLOAT32, s->from.dims[1])), HD_INT32);
}

static void rnn(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, == 3, "steps x N x features");
    network n = {.cell = hd_mx_choice(s, "mode", "rnn_relu rnn_tanh lstm gru", NULL),
                 .directions = hd_mx_flag(s, "bidirectional", false) ? 2 : 1,
                 .size = hd_mx_count(s, "state_size", HD_MX_REQUIRED),
                 .layers = hd_mx_count(s, "num_layers", HD_MX_REQUIRED)};
    n.gates = n.cell == LSTM ? 4 : n.cell == GRU ? 3 : 1;
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, n.layers <= MOST_LAYERS, "it has more than %d layers", MOST_LAYERS);
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED,
                !hd_mx_attr(s->node, "projection_size") && !hd_mx_attr(s->node, "lstm_state_clip_max"),
                "projection_size and the clipping of states are not supported");
    read_inputs(s, &n);
    hd_value x = s->x, out[3] = {HD_NONE}, *last = hd_mx_alloc(s, 2 * (size_t)n.layers, sizeof *last);
    double dropped = hd_mx_real(s, "p", 0);
    for (int64_t layer = 0; last && layer < n.layers && hd_b_ok(b); layer++) {
        if (layer > 0 && dropped > 0)
            x = HD_APPLY(b, dropout, x, hd_b_real(b, dropped));
        add_layer(s, &n, x, layer, out);
        x = out[0];
        last[layer] = out[1];
        last[n.layers + layer] = out[2];
    }
    s->out[0] = x;
    if (last && hd_mx_flag(s, "state_outputs", false))
        for (; s->out_count < (n.cell == LSTM ? 3 : 2); s->out_count++)
            s->out[s->out_count] = hd_b_concat(b, 0, last + (s->out_count - 1) * n.layers, (int)n.layers);
}

const hd_mx_type hd_mx_recurrent_types[] = {
    {"RNN", rnn, {3, 5}, .weights = HD_IN(1), .outputs = "output state_output statecell_output"}, {0}};
