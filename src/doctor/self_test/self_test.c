#include "doctor/self_test/self_test.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"
#include "gpu/check.h"
#include "gpu/programs.h"
#include "graph/context.h"
#include "sim/trial.h"

enum { SAMPLES = 24, CIRCUIT_STEPS = 25, MOST_FAILURES = 20 };
/* A CPU without FMA rounds otherwise; one with it gives the same bits. */
#define CIRCUIT_TOLERANCE 1e-9

static void write_row(hd_tester *t, const hd_self_test_row *row, hd_buffer *text) {
    bool is_case = strcmp(row->kind, "case") == 0;
    if (strcmp(row->kind, "device") == 0) {
        hd_buffer_printf(text, "Testing %s: %s", hd_context_device(t->context), row->name);
        return;
    }
    if (strcmp(row->kind, t->last_kind) != 0)
        hd_buffer_printf(text, "\n%-56s %10s %10s %10s%s\n", row->kind, "difference", "ms",
                         is_case ? "CPU, ms" : "cases", is_case ? "    GFLOP/s" : "");
    hd_buffer_printf(text, "%-56s %10.1e %10.3f ", row->name, row->difference, row->seconds * 1e3);
    hd_buffer_printf(text, "%10.*f", is_case ? 3 : 0, is_case ? row->cpu_seconds * 1e3 : (double)row->cases);
    if (row->flops > 0)
        hd_buffer_printf(text, " %10.1f", row->flops / row->seconds * 1e-9);
    if (*row->failure)
        hd_buffer_printf(text, "  FAILED: %s", row->failure);
}

static void report(hd_tester *t, const char *kind, hd_self_test_row row) {
    row.struct_size = sizeof row;
    row.kind = kind;
    row.failure = row.failure ? row.failure : "";
    t->failures += *row.failure != '\0';
    hd_buffer text = {0};
    write_row(t, &row, &text);
    row.text = hd_buffer_text(&text);
    if (t->options.on_row)
        t->options.on_row(t->options.user, &row);
    hd_buffer_free(&text);
    t->last_kind = kind;
}

void hd_tester_judge(hd_tester *t, hd_self_test_row row, double tolerance, hd_error *failure) {
    if (!failure && !(row.difference <= tolerance))
        hd_error_set(&failure, "it differs from the CPU's result by more than %g", tolerance);
    for (hd_kernel_tally *k = t->kernels; k < t->kernels + t->kernel_count; k++) {
        if (!k->is_in_case)
            continue;
        k->is_in_case = false;
        k->has_failed |= failure != NULL;
        k->row.cases++;
        k->row.difference = fmax(k->row.difference, row.difference);
    }
    t->cases++;
    row.cases = 1;
    row.failure = failure ? hd_error_message(failure) : NULL;
    if (failure || row.seconds > 0)
        report(t, "case", row);
    hd_error_release(failure);
}

static void on_launch(void *user, const char *program, const char *name, double seconds) {
    const hd_tester *t = user;
    for (hd_kernel_tally *k = t->kernels; k < t->kernels + t->kernel_count; k++)
        if (strcmp(k->name, name) == 0 && strcmp(k->program, program) == 0) {
            k->is_in_case = true;
            k->row.seconds = fmax(k->row.seconds, t->is_warm ? seconds : 0);
        }
}

/* The PTX names every kernel, where the source may make some with macros. */
static hd_status list_kernels(hd_tester *t, const hd_gpu_program *program, hd_error **err) {
    static const char mark[] = ".entry ";
    if (!program->ptx)
        return hd_fail(err, HD_E_UNSUPPORTED, "the PTX of %s.cl is out of date; run 'make ptx'", program->name);
    for (const char *at = program->ptx; (at = strstr(at, mark));) {
        at += strlen(mark);
        const char *name = hd_arena_strndup(&t->arena, at, strcspn(at, "("));
        if (!name || !HD_RESERVE(t->kernels, t->kernel_capacity, t->kernel_count + 1))
            return hd_fail_memory(err);
        t->kernels[t->kernel_count++] = (hd_kernel_tally){program->name, .name = name};
    }
    return HD_OK;
}

static void test_first_kernel(hd_tester *t) {
    hd_error *failure = NULL;
    t->is_warm = hd_gpu_check(t->gpu, &failure) == HD_OK;
    if (t->is_warm)
        hd_gpu_check(t->gpu, &failure);
    t->is_warm = false;
    hd_tester_judge(t, (hd_self_test_row){.name = "the first check"}, 0, failure);
}

/* A fault in a kernel ruins a GPU's context, and then all that follows fails with it. */
static bool goes_on(const hd_tester *t) {
    return t->failures < MOST_FAILURES && (!t->gpu || hd_gpu_wait(t->gpu, NULL) == HD_OK);
}

static void test_samples(hd_tester *t) {
    for (size_t i = 0; i < hd_op_count(); i++) {
        const hd_op *op = hd_op_at(i);
        uint64_t failures = t->failures;
        for (int seed = 0;
             seed < SAMPLES && !hd_is_composite(op) && !op->view && t->failures == failures && goes_on(t);
             seed++) {
            char note[32];
            snprintf(note, sizeof note, "sample %d", seed);
            hd_operator_case c = {.is_channel_last = seed % 2, .note = note};
            hd_sample_draw(&c.sample, op, HD_FLOAT32, (uint64_t)seed);
            hd_test_operator(t, &c);
        }
    }
}

static hd_status run_circuit(hd_tester *t, hd_context *context, hd_sim **sim, double *seconds, hd_error **err) {
    HD_TRY(hd_sim_trial_create(context, t->options.quick ? 19 : 4000, sim, err));
    HD_TRY(hd_sim_run(*sim, CIRCUIT_STEPS, NULL, err));
    t->is_warm = true;
    double start = hd_now();
    hd_status status = hd_sim_run(*sim, CIRCUIT_STEPS, NULL, err);
    *seconds = hd_now() - start;
    t->is_warm = false;
    return status;
}

static void test_circuit(hd_tester *t) {
    hd_self_test_row row = {.name = "a circuit of every model"};
    hd_sim *tested = NULL, *judge = NULL;
    hd_error *failure = NULL;
    const bool was_automatic = t->context->device_is_automatic;
    t->context->device_is_automatic = false; /* which would keep a small circuit on the CPU */
    if (run_circuit(t, t->context, &tested, &row.seconds, &failure) == HD_OK &&
        run_circuit(t, t->cpu, &judge, &row.cpu_seconds, &failure) == HD_OK)
        hd_sim_trial_difference(tested, judge, &row.difference, &failure);
    t->context->device_is_automatic = was_automatic;
    hd_tester_judge(t, row, CIRCUIT_TOLERANCE, failure);
    hd_sim_release(tested);
    hd_sim_release(judge);
}

static void report_kernels(hd_tester *t) {
    for (hd_kernel_tally *k = t->kernels; k < t->kernels + t->kernel_count; k++) {
        if (k->row.cases == 0 && strcmp(k->program, "trial") == 0) /* they serve cuDNN alone */
            continue;
        k->row.name = k->name;
        k->row.failure = k->row.cases == 0 ? "no case reached it"
                         : k->has_failed   ? "it ran in a case that failed"
                                           : NULL;
        report(t, "kernel", k->row);
    }
}

static void test_gpu(hd_tester *t) {
    t->gpu->watcher = &(hd_gpu_watcher){on_launch, t};
    t->gpu->avoids_cudnn = true;
    test_first_kernel(t);
    test_samples(t);
    if (goes_on(t))
        hd_test_layers(t);
    if (t->gpu->has_doubles && goes_on(t))
        test_circuit(t);
    if (goes_on(t))
        report_kernels(t);
    t->gpu->avoids_cudnn = false;
    t->gpu->watcher = NULL;
}

static hd_status test_all(hd_tester *t, hd_error **err) {
    hd_context_options cpu = {sizeof cpu, hd_context_threads(t->context), "cpu", .direct_convolution = true};
    HD_TRY(hd_context_create(&cpu, &t->cpu, err));
    cpu.threads = 1;
    HD_TRY(hd_context_create(&cpu, &t->reference, err));
    hd_context_use_backend(t->reference, &hd_reference_backend);
    for (size_t i = 0; t->gpu && i < hd_gpu_program_count(); i++)
        if (t->gpu->has_doubles || !hd_gpu_program_at(i)->needs_doubles)
            HD_TRY(list_kernels(t, hd_gpu_program_at(i), err));
    hd_buffer name = {0};
    hd_buffer_append_printable(&name, t->gpu ? t->gpu->name : hd_context_instruction_set(t->context), false);
    report(t, "device", (hd_self_test_row){.name = hd_buffer_text(&name)});
    hd_buffer_free(&name);
    if (t->gpu) {
        test_gpu(t);
    } else {
        test_samples(t);
        hd_test_layers(t);
    }
    return t->failures
               ? hd_fail(err, HD_E_DEVICE, "the self-test has failed; do not trust this device's results")
               : HD_OK;
}

hd_status hd_self_test(hd_context *context, const hd_self_test_options *options, hd_error **err) {
    HD_REQUIRE(context, err);
    hd_tester t = {context, .gpu = hd_gpu_of(context->backend)};
    HD_TRY(hd_options_read(&t.options, sizeof t.options, options, err));
    t.options.quick |= !t.gpu || !t.gpu->is_gpu;
    hd_status status = test_all(&t, err);
    hd_context_release(t.cpu);
    hd_context_release(t.reference);
    hd_arena_free(&t.arena);
    hd_free(t.kernels);
    return status;
}
