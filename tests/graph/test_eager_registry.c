/* Every operator, as its record draws it, gives the same results and gradients on the tape as in a graph. */
#include "graph/autodiff.h"
#include "graph/program.h"
#include "ops/compose.h"
#include "support/eager.h"
#include "support/operations.h"
#include "support/test_device.h"

enum { SEEDS = 6, MOST_RESULTS = MOST_OUTPUTS + HD_SAMPLE_INPUTS };

static bool varies(const operation *o, int input) {
    return o->in[input] && hd_is_float(hd_tensor_dtype(o->in[input])) && !o->sample.in[input].is_constant &&
           !hd_in_set(o->sample.op->shape_reads, input);
}

/* The outputs, and then for each input the gradient of the sum of their squares, or a zero. */
static void with_gradients(hd_graph *graph, const hd_value inputs[], hd_value results[], void *user) {
    const operation *o = user;
    hd_builder *b = &graph->builder;
    hd_value loss = HD_NONE, *gradients = results + o->sample.output_count;
    emit_operation(b, o, inputs, results);
    for (int i = 0; i < o->sample.output_count; i++) {
        if (!hd_is_float(hd_b_type(b, results[i]).dtype))
            continue;
        hd_value sum = HD_APPLY_WITH(b, reduce_sum_square, HD_ATTRS(HD_INT("keepdims", 0)), results[i]);
        loss = hd_b_accumulate(b, loss, hd_b_cast(b, sum, HD_FLOAT64));
    }
    hd_value xs[HD_SAMPLE_INPUTS] = {HD_NONE};
    for (int i = 0; i < o->sample.input_count; i++)
        xs[i] = varies(o, i) ? inputs[i] : HD_NONE;
    hd_graph_gradients(graph, loss, HD_NONE, xs, (size_t)o->sample.input_count, gradients);
    for (int i = 0; i < o->sample.input_count; i++)
        if (gradients[i] == HD_NONE)
            gradients[i] = hd_b_scalar(b, HD_FLOAT64, 0);
}

static hd_status run_as_graph(hd_context *context, operation *o, hd_tensor *results[]) {
    const hd_sample *s = &o->sample;
    hd_program_spec spec = {with_gradients, o, (size_t)s->input_count,
                            (size_t)(s->output_count + s->input_count), .training = s->training};
    hd_program *program;
    assert_ok(hd_program_create(context, &spec, &program, ERR));
    hd_status status = hd_program_run(program, o->in, results, NULL);
    hd_program_destroy(program);
    return status;
}

/* The same elements in so large a storage that the tape keeps only what a gradient reads. */
static hd_tensor *in_large_storage(const hd_tensor *tensor) {
    hd_tensor *large, *part;
    assert_ok(
        hd_tensor_empty(&HD_TYPE(hd_tensor_dtype(tensor), hd_tensor_count(tensor) + (1 << 17)), &large, ERR));
    assert_ok(hd_tensor_view(large, hd_tensor_dims(tensor), NULL, hd_tensor_rank(tensor), 3, &part, ERR));
    assert_ok(hd_tensor_set(part, tensor, ERR));
    hd_tensor_release(large);
    return part;
}

static void run_on_tape(hd_tape *t, const operation *o, bool large, hd_variable *results[]) {
    const hd_sample *s = &o->sample;
    hd_variable *in[HD_SAMPLE_INPUTS] = {NULL}, *loss = hd_scalar(t, HD_FLOAT64, 0);
    for (int i = 0; i < s->input_count; i++)
        if (o->in[i])
            in[i] = leaf_of(t, varies(o, i) ? HD_VARIABLE_PARAMETER : HD_VARIABLE_DATA,
                            large ? in_large_storage(o->in[i]) : hd_tensor_retain(o->in[i]));
    hd_tape_set_mode(t, s->training ? 0 : HD_MODE_TEST);
    hd_tape_seed(t, 0);
    hd_apply_many(t, s->op->name, s->attrs, in, (size_t)s->input_count, results, (size_t)s->output_count);
    for (int i = 0; i < s->output_count; i++) {
        if (!results[i] || !hd_is_float(hd_tensor_dtype(hd_variable_tensor(results[i]))))
            continue;
        hd_variable *sum = hd_apply(t, "ReduceSumSquare", HD_ATTRS(HD_INT("keepdims", 0)), &results[i], 1);
        loss = hd_add(t, loss, hd_cast(t, sum, HD_FLOAT64));
    }
    if (hd_variable_creator(loss))
        hd_backward(t, loss, NULL, 0);
    for (int i = 0; i < s->input_count; i++)
        results[s->output_count + i] =
            hd_variable_gradient(in[i]) ? hd_variable_gradient(in[i]) : hd_scalar(t, HD_FLOAT64, 0);
}

/* Whether they could be compared. */
static bool compare(hd_context *context, hd_tape *t, const hd_op *op, uint64_t seed) {
    operation o;
    draw_operation(&o, op, seed % 3 ? HD_FLOAT64 : HD_FLOAT32, seed);
    hd_tensor *want[MOST_RESULTS];
    hd_variable *got[MOST_RESULTS];
    hd_scope scope = hd_scope_begin(t);
    bool compares = run_as_graph(context, &o, want) == HD_OK;
    run_on_tape(t, &o, seed % 2, got);
    hd_status status = hd_tape_check(t, compares ? ERR : NULL);
    if (compares && status != HD_OK) {
        describe_operation(&o);
        assert_ok(status);
    }
    for (int i = 0; compares && i < o.sample.output_count + o.sample.input_count; i++) {
        hd_tensor *ours;
        assert_ok(hd_tensor_place(hd_variable_tensor(got[i]), NULL, &ours, ERR));
        assert_same_tensor(&o, i, ours, want[i], o.sample.real == HD_FLOAT64 ? 1e-9 : 1e-3);
        hd_tensor_release(ours);
        hd_tensor_release(want[i]);
    }
    hd_scope_end(t, scope, NULL);
    release_operation(&o);
    return compares;
}

static void the_tape_agrees_with_the_graph(void **state) {
    hd_context *context = test_context(1);
    size_t compared = 0;
    for (size_t i = 0; i < hd_op_count(); i++)
        for (uint64_t seed = 0; seed < SEEDS; seed++)
            compared += compare(context, *state, hd_op_at(i), seed);
    /* A graph refuses fused operators that have no kernel or no gradient. */
    assert_true(compared > hd_op_count() * SEEDS * 9 / 10);
    hd_context_release(context);
}

static void so_it_does_on_a_device(void **state) {
    hd_context *device;
    assert_ok(test_device_context(&hd_op_mul, &device, ERR)); /* so that tensors cross often */
    hd_tape_set_context(*state, device);
    the_tape_agrees_with_the_graph(state);
    assert_true(test_device_counts_of(device).kernels > (int64_t)hd_op_count() * SEEDS);
    hd_context_release(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(the_tape_agrees_with_the_graph),
        TAPE_TEST(so_it_does_on_a_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
