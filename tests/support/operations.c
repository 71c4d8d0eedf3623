#include "support/operations.h"

#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "graph/context.h"
#include "graph/program.h"
#include "ops/compose.h"

hd_context *backend_context(const hd_backend *backend, uint32_t threads) {
    hd_context *context = test_context(threads);
    hd_context_use_backend(context, backend);
    if (!backend->device)
        context->cpu = backend; /* which folds constants */
    return context;
}

void draw_operation(operation *o, const hd_op *op, hd_dtype real, uint64_t seed) {
    *o = (operation){0};
    hd_sample_draw(&o->sample, op, real, seed);
    assert_ok(hd_sample_fill(&o->sample, o->in, ERR));
}

void release_operation(operation *o) {
    for (int i = 0; i < o->sample.input_count; i++)
        hd_tensor_release(o->in[i]);
}

static hd_value store_in_order(hd_builder *b, hd_value x, const int64_t order[], int rank) {
    int64_t back[HD_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        back[order[axis]] = axis;
    return hd_b_transpose(b, HD_APPLY(b, copy, hd_b_transpose(b, x, order, rank)), back, rank);
}

/* Along one axis, from this place back to the start. */
static hd_value backwards(hd_builder *b, hd_value x, int64_t axis, int64_t from) {
    hd_value starts = hd_b_ints(b, &from, 1), ends = hd_b_ints(b, &(int64_t){INT64_MIN}, 1);
    hd_value axes = hd_b_ints(b, &axis, 1);
    return HD_APPLY(b, slice, x, starts, ends, axes, hd_b_ints(b, &(int64_t){-1}, 1));
}

static hd_value lay_out(hd_builder *b, hd_value x, layout how, uint64_t key) {
    hd_type type = hd_b_type(b, x);
    if (how == CONTIGUOUS || type.rank == 0 || hd_type_count(&type) == 0)
        return x;
    int64_t order[HD_MAX_RANK] = {0};
    hd_random_permutation(key, order, type.rank);
    int axis = (int)order[0];
    for (int i = 0; how == CHANNEL_LAST && i < type.rank; i++)
        order[i] = i == 0 ? 0 : i + 1 < type.rank ? i + 1 : 1;
    if (how == CHANNEL_LAST || how == PERMUTED)
        return store_in_order(b, x, order, type.rank);
    if (how == SLICED) {
        hd_value doubled =
            HD_APPLY_WITH(b, concat, HD_ATTRS(HD_INT("axis", axis)), backwards(b, x, axis, -1), x);
        return backwards(b, doubled, axis, type.dims[axis] - 1);
    }
    hd_value wide = hd_b_expand(b, hd_b_slice(b, x, axis, 0, 1), &type);
    return how == BROADCAST ? wide : HD_APPLY(b, copy, wide);
}

void emit_operation(hd_builder *b, const operation *o, const hd_value inputs[], hd_value outputs[]) {
    const hd_sample *s = &o->sample;
    hd_value in[HD_SAMPLE_INPUTS] = {HD_NONE};
    for (int i = 0; i < s->input_count; i++) {
        if (o->in[i] && (s->in[i].is_constant || hd_in_set(o->constants, i)))
            in[i] = hd_b_constant(b, o->in[i]);
        else if (o->in[i])
            in[i] = lay_out(b, inputs[i], o->layout, s->key + (uint64_t)i);
    }
    hd_node node = {{s->op, s->attrs}, s->input_count, s->output_count, in, NULL, b->layer};
    if (o->expanded)
        s->op->expand(b, &node, outputs);
    else
        hd_b_emit(b, node.is, in, s->input_count, outputs, s->output_count);
}

bool can_run_operation(hd_context *context, const operation *o) {
    hd_tensor *outputs[MOST_OUTPUTS];
    hd_status status = run_operation(context, o, outputs, NULL);
    for (int i = 0; status == HD_OK && i < o->sample.output_count; i++)
        hd_tensor_release(outputs[i]);
    return status != HD_E_UNSUPPORTED;
}

static void operation_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    emit_operation(&graph->builder, user, inputs, outputs);
}

hd_status run_operation(hd_context *context, const operation *o, hd_tensor *outputs[], hd_error **err) {
    hd_program_spec spec = {.recipe = operation_recipe,
                            .user = (void *)o,
                            .input_count = (size_t)o->sample.input_count,
                            .output_count = (size_t)o->sample.output_count,
                            .training = o->sample.training};
    hd_program *program;
    HD_TRY(hd_program_create(context, &spec, &program, err));
    hd_status status = hd_program_run(program, o->in, outputs, err);
    hd_program_destroy(program);
    return status;
}

void describe_operation(const operation *o) {
    print_error("%s in layout %d:", o->sample.op->name, o->layout);
    for (const hd_attr *attr = o->sample.attrs; attr->name; attr++) {
        print_error(" %s=%s", attr->name, attr->kind == HD_ATTR_TEXT ? attr->text : "");
        if (attr->kind == HD_ATTR_INT || attr->kind == HD_ATTR_REAL)
            print_error("%g", attr->kind == HD_ATTR_INT ? (double)attr->integer : attr->real);
        for (int i = 0; attr->kind == HD_ATTR_INTS && i < attr->count; i++)
            print_error("%" PRId64 ",", attr->ints[i]);
    }
    for (int i = 0; i < o->sample.input_count; i++)
        print_error(" (%s)", o->in[i] ? hd_type_text(&o->in[i]->view.type).text : "absent");
    print_error("\n");
}

static void run_or_describe(hd_context *context, const operation *o, hd_tensor *outputs[]) {
    hd_status status = run_operation(context, o, outputs, ERR);
    if (status != HD_OK)
        describe_operation(o);
    assert_ok(status);
}

/* Samples have inputs of about 1, so a result that is all below this has cancelled, and keeps their rounding.
 */
#define LEAST_SCALE 0.01

static int64_t first_mismatch(const hd_view *got, const hd_view *want, double tolerance) {
    int64_t count = hd_type_count(&want->type);
    double scale = LEAST_SCALE;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(hd_get_real(want, i)))
            scale = fmax(scale, fabs(hd_get_real(want, i)));
    for (int64_t i = 0; i < count; i++) {
        double a = hd_get_real(got, i), b = hd_get_real(want, i);
        if (isnan(a) != isnan(b) || fabs(a - b) > tolerance * scale)
            return i;
    }
    return -1;
}

void assert_same_tensor(const operation *o, int index, const hd_tensor *got, const hd_tensor *want,
                        double tolerance) {
    const hd_view *a = &got->view, *b = &want->view;
    assert_string_equal(hd_type_text(&a->type).text, hd_type_text(&b->type).text);
    int64_t at = first_mismatch(a, b, tolerance);
    if (at >= 0) {
        describe_operation(o);
        fail_msg("element %" PRId64 " of output %d is %.9g, wanted %.9g", at, index, hd_get_real(a, at),
                 hd_get_real(b, at));
    }
}

void assert_same_results(hd_context *context, const operation *o, hd_context *judge, const operation *wanted,
                         double tolerance) {
    hd_tensor *got[MOST_OUTPUTS] = {NULL}, *want[MOST_OUTPUTS] = {NULL};
    run_or_describe(judge, wanted, want);
    run_or_describe(context, o, got);
    for (int i = 0; i < o->sample.output_count; i++) {
        assert_same_tensor(o, i, got[i], want[i], tolerance);
        hd_tensor_release(got[i]);
        hd_tensor_release(want[i]);
    }
}
