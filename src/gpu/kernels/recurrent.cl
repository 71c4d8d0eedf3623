/* One step of the recurrent cells, between the products. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/index.h"
#include "gpu/kernels/maths.h"
#include "gpu/kernels/recurrent.h"

enum { INPUT, OUTPUT, FORGET, CANDIDATE, MEMORY };
enum { UPDATE, RESET, PROPOSAL, INNER };

/* This thread's unit in the first slot of its row, in a matrix of so many slots. */
FUNCTION int unit_in(const hd_cell_args *a, int slots) {
    return INDEX / a->hidden * slots * a->hidden + INDEX % a->hidden;
}

#define SLOT(row, slot) (row)[(slot)*a.hidden]
#define IS_ACTIVE (!IS_GIVEN(mask) || AT(const char, mask)[INDEX / a.hidden])

/* from_x and from_h are the two products with their biases. h and c are updated in place. */
KERNEL(HD_BLOCK)
step_cells(BUFFER(y), BUFFER(trace), BUFFER(h), BUFFER(c), BUFFER(from_x), BUFFER(from_h), BUFFER(mask),
           hd_cell_args a) {
    if (INDEX >= a.batch * a.hidden)
        return;
    GLOBAL const float *from_x = AT(const float, from_x) + unit_in(&a, a.gates);
    GLOBAL const float *from_h = AT(const float, from_h) + unit_in(&a, a.gates);
    GLOBAL float *trace = AT(float, trace) + unit_in(&a, a.slots);
#define SUM(gate) (SLOT(from_x, gate) + SLOT(from_h, gate))
    float old = AT(float, h)[INDEX], h;
    int is_active = IS_ACTIVE;
    if (a.stage == HD_STAGE_GRU_RESET) {
        SLOT(trace, INNER) = old * (SLOT(trace, RESET) = hd_sigmoid(SUM(RESET)));
        return;
    }
    if (a.stage == HD_STAGE_LSTM) {
        float input = hd_sigmoid(SUM(INPUT)), output = hd_sigmoid(SUM(OUTPUT)),
              forget = hd_sigmoid(SUM(FORGET));
        float candidate = hd_tanh(SUM(CANDIDATE)), memory = AT(float, c)[INDEX];
        float c = fma(forget, memory, input * candidate);
        SLOT(trace, INPUT) = input;
        SLOT(trace, OUTPUT) = output;
        SLOT(trace, FORGET) = forget;
        SLOT(trace, CANDIDATE) = candidate;
        SLOT(trace, MEMORY) = memory;
        AT(float, c)[INDEX] = is_active ? c : memory;
        h = output * hd_tanh(c);
    } else if (a.stage >= HD_STAGE_GRU) {
        float update = hd_sigmoid(SUM(UPDATE)), inner = SLOT(from_h, PROPOSAL);
        if (a.stage == HD_STAGE_LINEAR_GRU) {
            SLOT(trace, INNER) = inner;
            inner *= SLOT(trace, RESET) = hd_sigmoid(SUM(RESET));
        }
        float proposal = hd_tanh(SLOT(from_x, PROPOSAL) + inner);
        SLOT(trace, UPDATE) = update;
        SLOT(trace, PROPOSAL) = proposal;
        h = fma(update, old, (1.0f - update) * proposal);
    } else {
        h = trace[0] = a.stage == HD_STAGE_TANH ? hd_tanh(SUM(0)) : bounded(SUM(0), 0.0f, INFINITY);
    }
    SLOT(trace, a.slots - 1) = old;
    AT(float, y)[INDEX] = is_active ? h : 0.0f;
    AT(float, h)[INDEX] = is_active ? h : old;
}

/* Sets the deltas, which are zero already, and leaves in dh what passes back other than through R. `inner` is
 * the gradient of a plain GRU's inner term. */
KERNEL(HD_BLOCK)
unstep_cells(BUFFER(deltas), BUFFER(dh), BUFFER(dc), BUFFER(trace), BUFFER(dy), BUFFER(inner), BUFFER(mask),
             hd_cell_args a) {
    if (INDEX >= a.batch * a.hidden || !IS_ACTIVE)
        return;
    GLOBAL const float *trace = AT(const float, trace) + unit_in(&a, a.slots);
    GLOBAL float *deltas = AT(float, deltas) + unit_in(&a, a.deltas);
    float old = SLOT(trace, a.slots - 1), carried = AT(float, dh)[INDEX], passed = 0.0f;
    float dh = carried + (IS_GIVEN(dy) ? AT(const float, dy)[INDEX] : 0.0f);
    if (a.stage == HD_STAGE_GRU_RESET) {
        float reset = SLOT(trace, RESET), inner = AT(const float, inner)[INDEX];
        SLOT(deltas, RESET) = inner * old * reset * (1.0f - reset);
        passed = fma(inner, reset, carried);
    } else if (a.stage == HD_STAGE_LSTM) {
        float input = SLOT(trace, INPUT), output = SLOT(trace, OUTPUT), forget = SLOT(trace, FORGET);
        float candidate = SLOT(trace, CANDIDATE), memory = SLOT(trace, MEMORY);
        float squashed = hd_tanh(fma(forget, memory, input * candidate));
        float dc = fma(dh * output, 1.0f - squashed * squashed, AT(float, dc)[INDEX]);
        SLOT(deltas, INPUT) = dc * candidate * input * (1.0f - input);
        SLOT(deltas, OUTPUT) = dh * squashed * output * (1.0f - output);
        SLOT(deltas, FORGET) = dc * memory * forget * (1.0f - forget);
        SLOT(deltas, CANDIDATE) = dc * input * (1.0f - candidate * candidate);
        AT(float, dc)[INDEX] = dc * forget;
    } else if (a.stage >= HD_STAGE_GRU) {
        float update = SLOT(trace, UPDATE), reset = SLOT(trace, RESET), proposal = SLOT(trace, PROPOSAL);
        float delta = dh * (1.0f - update) * (1.0f - proposal * proposal);
        SLOT(deltas, UPDATE) = dh * (old - proposal) * update * (1.0f - update);
        SLOT(deltas, PROPOSAL) = delta;
        if (a.stage == HD_STAGE_LINEAR_GRU) {
            SLOT(deltas, RESET) = delta * SLOT(trace, INNER) * reset * (1.0f - reset);
            SLOT(deltas, INNER) = delta * reset;
        }
        passed = dh * update;
    } else {
        deltas[0] = a.stage == HD_STAGE_TANH ? dh * (1.0f - trace[0] * trace[0]) : trace[0] > 0 ? dh : 0.0f;
    }
    AT(float, dh)[INDEX] = passed;
}
