/* Running one operator on the device and on a judge. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "doctor/self_test/self_test.h"
#include "graph/program.h"
#include "ops/compose.h"
#include "tensor/element.h"

/* Of the largest result. Inputs are about 1, so results that are all below LEAST_SCALE have cancelled. */
#define TOLERANCE 1e-4
#define LEAST_SCALE 0.01
enum { MOST_OUTPUTS = 8, TIMED_RUNS = 5 };

typedef struct run {
    const hd_operator_case *c;
    hd_tensor **in;
    bool is_judge;
    hd_program *program;
    hd_tensor *out[MOST_OUTPUTS];
} run;

static hd_value make_channel_last(hd_builder *b, hd_value x) {
    int rank = hd_b_type(b, x).rank;
    int64_t there[HD_MAX_RANK] = {0}, back[HD_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++) {
        there[axis] = axis + 1 < rank ? axis + 1 : 1;
        back[there[axis]] = axis;
    }
    return rank < 3 ? x : hd_b_transpose(b, HD_APPLY(b, copy, hd_b_transpose(b, x, there, rank)), back, rank);
}

static void recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const run *r = user;
    const hd_sample *s = &r->c->sample;
    hd_builder *b = &graph->builder;
    hd_value in[HD_SAMPLE_INPUTS];
    for (int i = 0; i < s->input_count; i++)
        in[i] = s->in[i].is_constant                ? hd_b_constant(b, r->in[i])
                : r->in[i] && r->c->is_channel_last ? make_channel_last(b, inputs[i])
                                                    : inputs[i];
    const hd_node node = {{s->op, s->attrs}, s->input_count, s->output_count, in, .layer = b->layer};
    if (r->is_judge && s->op->flags & HD_OP_FUSED)
        s->op->expand(b, &node, outputs);
    else
        hd_b_emit(b, node.is, in, s->input_count, outputs, s->output_count);
}

static hd_status start(run *r, hd_context *context, hd_error **err) {
    const hd_sample *s = &r->c->sample;
    const hd_program_spec spec = {recipe, r, (size_t)s->input_count, (size_t)s->output_count,
                                  .training = s->training};
    HD_TRY(hd_program_create(context, &spec, &r->program, err));
    return hd_program_run(r->program, r->in, r->out, err);
}

static void finish(run *r) {
    for (size_t i = 0; i < MOST_OUTPUTS; i++)
        hd_tensor_release(r->out[i]);
    hd_program_destroy(r->program);
}

static double difference(const hd_view *got, const hd_view *wanted) {
    double largest = LEAST_SCALE, gap = 0;
    for (int64_t i = 0, count = hd_type_count(&wanted->type); i < count; i++) {
        double a = hd_get_real(got, i), b = hd_get_real(wanted, i);
        if (isfinite(a) && isfinite(b)) {
            largest = fmax(largest, fabs(b));
            gap = fmax(gap, fabs(a - b));
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return INFINITY;
        }
    }
    return gap / largest;
}

static hd_status run_again(const run *r, hd_error **err) {
    hd_tensor *again[MOST_OUTPUTS];
    HD_TRY(hd_program_run(r->program, r->in, again, err));
    bool is_same = true;
    for (int i = 0; i < r->c->sample.output_count; i++) {
        is_same &= memcmp(hd_view_data(&again[i]->view), hd_view_data(&r->out[i]->view),
                          hd_type_bytes(&again[i]->view.type)) == 0;
        hd_tensor_release(again[i]);
    }
    return is_same ? HD_OK : hd_fail(err, HD_E_DEVICE, "a second run gives other bits");
}

/* Of the operator's own kernel, without the copies that bring it its inputs. */
static hd_status measure(const run *r, uint32_t runs, double *seconds, double *flops, const char **kernel,
                         hd_error **err) {
    hd_profile *profile;
    HD_TRY(hd_program_profile(r->program, r->in, runs, &profile, err));
    for (size_t i = 0; i < hd_profile_row_count(profile); i++) {
        hd_profile_row row = {.struct_size = sizeof row};
        if (hd_profile_get_row(profile, i, &row, NULL) == HD_OK &&
            strcmp(row.operation, hd_op_copy.name) != 0) {
            *seconds += row.seconds;
            *flops += row.flops;
            *kernel = strcmp(row.kernel, "cuDNN") == 0 ? " by cuDNN" : "";
        }
    }
    hd_profile_release(profile);
    return HD_OK;
}

static hd_status compare(hd_tester *t, run *tested, run *judge, hd_self_test_row *row, hd_error **err) {
    t->is_warm = true;
    hd_status status = run_again(tested, err);
    t->is_warm = false;
    HD_TRY(status);
    HD_TRY(start(judge, tested->c->is_large ? t->cpu : t->reference, err));
    for (int i = 0; i < tested->c->sample.output_count; i++)
        row->difference = fmax(row->difference, difference(&tested->out[i]->view, &judge->out[i]->view));
    return HD_OK;
}

static hd_status time_both(hd_tester *t, const run *tested, const run *judge, hd_self_test_row *row,
                           hd_buffer *name, hd_error **err) {
    const char *kernel = "";
    uint32_t runs = t->options.quick ? 1 : TIMED_RUNS;
    HD_TRY(measure(judge, 1, &row->cpu_seconds, &(double){0}, &kernel, err));
    hd_gpu_watcher *watcher = t->gpu ? t->gpu->watcher : NULL;
    if (t->gpu)
        t->gpu->watcher = NULL;
    hd_status status = measure(tested, runs, &row->seconds, &row->flops, &kernel, err);
    if (t->gpu)
        t->gpu->watcher = watcher;
    hd_buffer_printf(name, "%s", kernel);
    return status;
}

static void write_name(const hd_operator_case *c, hd_buffer *name) {
    const hd_sample *s = &c->sample;
    hd_buffer_printf(name, "%s", s->op->name);
    for (int i = 0; i < s->input_count && i < 2; i++)
        if (s->in[i].type.dtype != HD_NO_DTYPE)
            hd_buffer_printf(name, "%s %s", i ? "," : "", hd_shape_text(&s->in[i].type).text);
    if (c->note)
        hd_buffer_printf(name, " (%s)", c->note);
}

void hd_test_operator(hd_tester *t, const hd_operator_case *c) {
    hd_tensor *in[HD_SAMPLE_INPUTS] = {NULL};
    run tested = {c, .in = in}, judge = {c, in, .is_judge = true};
    hd_self_test_row row = {0};
    hd_buffer name = {0};
    hd_error *failure = NULL;
    write_name(c, &name);
    hd_status status = hd_sample_fill(&c->sample, in, &failure);
    if (status == HD_OK)
        status = start(&tested, t->context, &failure);
    bool is_declined =
        status == HD_E_UNSUPPORTED || (status == HD_OK && hd_program_cpu_fallback(tested.program, 0));
    if (is_declined && status == HD_OK && c->is_large)
        status = hd_fail(&failure, HD_E_UNSUPPORTED, "the device has no kernel for it");
    if (status == HD_OK && !is_declined)
        status = compare(t, &tested, &judge, &row, &failure);
    if (status == HD_OK && c->is_large)
        time_both(t, &tested, &judge, &row, &name, &failure);
    row.name = hd_buffer_text(&name);
    if (!is_declined || c->is_large) {
        hd_tester_judge(t, row, TOLERANCE, failure);
    } else {
        hd_error_release(failure);
        for (size_t i = 0; i < t->kernel_count; i++)
            t->kernels[i].is_in_case = false;
    }
    hd_buffer_free(&name);
    finish(&tested);
    finish(&judge);
    for (size_t i = 0; i < HD_COUNT(in); i++)
        hd_tensor_release(in[i]);
}
