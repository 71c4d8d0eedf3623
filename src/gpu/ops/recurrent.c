/* RecurrentScan and its gradient: one product for the whole input, and then a product and a cell for each step.
 */
#include "ops/recurrent.h"

#include "gpu/kernels/recurrent.h"
#include "gpu/ops/ops.h"
#include "gpu/ops/product.h"

_Static_assert(HD_STAGE_TANH == (int)HD_CELL_TANH && HD_STAGE_RELU == (int)HD_CELL_RELU &&
                   HD_STAGE_GRU == (int)HD_CELL_GRU && HD_STAGE_LINEAR_GRU == (int)HD_CELL_LINEAR_GRU &&
                   HD_STAGE_LSTM == (int)HD_CELL_LSTM,
               "a cell's main stage has its number");

typedef struct scanning {
    hd_gpu_job *job;
    hd_scan s;
    int64_t time;
} scanning;

/* This step's rows of a sequence with so many slots, from one slot on. */
static hd_gpu_matrix step_of(const scanning *n, hd_gpu_arg sequence, int slots, int slot) {
    return (hd_gpu_matrix){hd_gpu_floats_on(sequence, (n->time * n->s.batch * slots + slot) * n->s.hidden),
                           slots * n->s.hidden, 1};
}

static hd_gpu_arg step_mask(const scanning *n) {
    hd_gpu_arg mask = hd_gpu_in(n->job, HD_SCAN_MASK);
    return hd_gpu_bytes(mask.storage, mask.offset + n->time * n->s.batch);
}

static hd_cell_args cell_of(const hd_scan *s, int32_t stage) {
    return (hd_cell_args){stage,         (int32_t)s->batch, (int32_t)s->hidden,
                          s->cell.gates, s->cell.slots,     s->cell.deltas};
}

static hd_gpu_arg rows_of_r(const scanning *n, int gate) {
    return hd_gpu_floats_on(hd_gpu_in(n->job, HD_SCAN_R), gate * n->s.hidden * n->s.hidden);
}

static hd_gpu_finish adding(int part, hd_gpu_arg term) {
    hd_gpu_finish finish = hd_gpu_no_finish();
    finish.parts[part] = term;
    return finish;
}

/* The sums that `state` gives to some gates, with their bias. */
static void through_r(const scanning *n, hd_gpu_matrix state, int gate, int gates, hd_gpu_arg from_h) {
    int64_t hidden = n->s.hidden, units = n->s.cell.gates * hidden;
    hd_gpu_multiply_matrices(
        n->job, n->s.batch, hidden, gates * hidden, state, (hd_gpu_matrix){rows_of_r(n, gate), 1, hidden},
        (hd_gpu_matrix){hd_gpu_floats_on(from_h, gate * hidden), units, 1},
        adding(HD_FINISH_BIAS, hd_gpu_floats_on(hd_gpu_in(n->job, HD_SCAN_B), units + gate * hidden)));
}

static void step_cells(const scanning *n, int32_t stage, hd_gpu_arg from_x, hd_gpu_arg from_h) {
    hd_gpu_job *job = n->job;
    hd_cell_args args = cell_of(&n->s, stage);
    HD_GPU_RUN(job, "recurrent", "step_cells", hd_gpu_each(n->s.batch * n->s.hidden),
               step_of(n, hd_gpu_out(job, HD_SCANNED_Y), 1, 0).start,
               step_of(n, hd_gpu_out(job, HD_SCANNED_TRACE), args.slots, 0).start,
               hd_gpu_out(job, HD_SCANNED_H), hd_gpu_out(job, HD_SCANNED_C),
               step_of(n, from_x, args.gates, 0).start, from_h, step_mask(n), HD_GPU_VALUE(args));
}

/* All steps are alike, so a rehearsal takes one. */
static int64_t steps_to_take(const scanning *n) {
    return n->job->is_rehearsal ? 1 : n->s.steps;
}

static void scan(hd_gpu_job *job) {
    const hd_call *call = job->call;
    scanning n = {job, .s = hd_scan_of_call(call)};
    const hd_scan *s = &n.s;
    int64_t units = s->cell.gates * s->hidden;
    hd_gpu_arg from_x = hd_gpu_scratch(job, s->steps * s->batch * units, sizeof(float));
    hd_gpu_arg from_h = hd_gpu_scratch(job, s->batch * units, sizeof(float));
    hd_gpu_multiply_matrices(
        job, s->steps * s->batch, s->inputs, units, (hd_gpu_matrix){hd_gpu_in(job, HD_SCAN_X), s->inputs, 1},
        (hd_gpu_matrix){hd_gpu_in(job, HD_SCAN_W), 1, s->inputs}, (hd_gpu_matrix){from_x, units, 1},
        adding(HD_FINISH_BIAS, hd_gpu_in(job, HD_SCAN_B)));
    for (int i = 0; i < s->cell.states; i++)
        hd_gpu_copy_view(job, &call->out[HD_SCANNED_H + i], &call->in[HD_SCAN_H + i]);
    bool resets_first = s->cell.kind == HD_CELL_GRU;
    for (int64_t i = 0; i < steps_to_take(&n); i++) {
        n.time = hd_scan_time(s, i);
        through_r(&n, (hd_gpu_matrix){hd_gpu_out(job, HD_SCANNED_H), s->hidden, 1}, 0,
                  resets_first ? HD_GRU_CANDIDATE : s->cell.gates, from_h);
        if (resets_first) {
            step_cells(&n, HD_STAGE_GRU_RESET, from_x, from_h);
            through_r(&n, step_of(&n, hd_gpu_out(job, HD_SCANNED_TRACE), s->cell.slots, HD_GRU_INNER),
                      HD_GRU_CANDIDATE, 1, from_h);
        }
        step_cells(&n, (int32_t)s->cell.kind, from_x, from_h);
    }
}

/* What some deltas pass back through the rows of R from `gate` on. */
static void back_through_r(const scanning *n, int delta, int gate, int gates, hd_gpu_arg to,
                           hd_gpu_finish finish) {
    int64_t hidden = n->s.hidden;
    hd_gpu_multiply_matrices(n->job, n->s.batch, gates * hidden, hidden,
                             step_of(n, hd_gpu_out(n->job, HD_SCANNED_DELTAS), n->s.cell.deltas, delta),
                             (hd_gpu_matrix){rows_of_r(n, gate), hidden, 1}, (hd_gpu_matrix){to, hidden, 1},
                             finish);
}

static void unstep_cells(const scanning *n, int32_t stage, hd_gpu_arg inner) {
    hd_gpu_job *job = n->job;
    hd_cell_args args = cell_of(&n->s, stage);
    HD_GPU_RUN(job, "recurrent", "unstep_cells", hd_gpu_each(n->s.batch * n->s.hidden),
               step_of(n, hd_gpu_out(job, HD_SCANNED_DELTAS), args.deltas, 0).start,
               hd_gpu_out(job, HD_SCANNED_DH), hd_gpu_out(job, HD_SCANNED_DC),
               step_of(n, hd_gpu_in(job, HD_SCAN_TRACE), args.slots, 0).start,
               step_of(n, hd_gpu_in(job, HD_SCAN_DY), 1, 0).start, inner, step_mask(n), HD_GPU_VALUE(args));
}

static void scan_backward(hd_gpu_job *job) {
    const hd_call *call = job->call;
    scanning n = {job, .s = hd_scan_of_call(call)};
    const hd_scan *s = &n.s;
    hd_gpu_arg inner = hd_gpu_scratch(job, s->batch * s->hidden, sizeof(float)),
               dh = hd_gpu_out(job, HD_SCANNED_DH);
    hd_gpu_clear(job, &call->out[HD_SCANNED_DELTAS]);
    for (int i = 0; i < s->cell.states; i++)
        if (hd_has_input(call, HD_SCAN_DH + i))
            hd_gpu_copy_view(job, &call->out[HD_SCANNED_DH + i], &call->in[HD_SCAN_DH + i]);
        else
            hd_gpu_clear(job, &call->out[HD_SCANNED_DH + i]);
    for (int64_t i = steps_to_take(&n) - 1; i >= 0; i--) {
        n.time = hd_scan_time(s, i);
        unstep_cells(&n, (int32_t)s->cell.kind, inner);
        if (s->cell.kind == HD_CELL_GRU) {
            back_through_r(&n, HD_GRU_CANDIDATE, HD_GRU_CANDIDATE, 1, inner, hd_gpu_no_finish());
            unstep_cells(&n, HD_STAGE_GRU_RESET, inner);
        } else if (s->cell.kind == HD_CELL_LINEAR_GRU) {
            back_through_r(&n, HD_GRU_INNER, HD_GRU_CANDIDATE, 1, dh, adding(HD_FINISH_RESIDUAL, dh));
        }
        back_through_r(&n, 0, 0, hd_direct_gates(&s->cell), dh, adding(HD_FINISH_RESIDUAL, dh));
    }
}

HD_GPU_KERNEL(scan_kernel, "scan", scan)
HD_GPU_KERNEL(scan_grad_kernel, "scan backward", scan_backward)

const hd_kernel *hd_gpu_choose_recurrent(hd_call *call) {
    const hd_op *op = call->is.op;
    if ((op != &hd_op_recurrent_scan && op != &hd_op_recurrent_scan_grad) ||
        !hd_gpu_is_float32(call, HD_IN(HD_SCAN_MASK)))
        return NULL;
    hd_gpu_ask_contiguous(call);
    return op == &hd_op_recurrent_scan ? &scan_kernel : &scan_grad_kernel;
}
