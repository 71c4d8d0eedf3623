/* The tape as a builder, its modes and its scopes. */
#include "graph/eager/tape.h"

#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/options.h"
#include "tensor/element.h"
#include "tensor/twin.h"

enum {
    RANDOM_STATE = 1,
    ALL_MODES = HD_MODE_TEST | HD_MODE_NO_GRADIENT | HD_MODE_TRUSTING | HD_MODE_UNCHECKED
};

void hd_tape_lacks(hd_tape *tape, const char *function, const char *argument) {
    hd_b_fail(&tape->builder, HD_E_ARGUMENT, "%s: %s must not be NULL", function, argument);
}

void hd_tape_fail_memory(hd_tape *tape) {
    if (hd_tape_ok(tape))
        hd_b_check(&tape->builder, hd_fail_memory(&tape->builder.error));
}

void *hd_tape_list(hd_tape *tape, void *few, size_t count, size_t size) {
    void *list = count <= HD_FEW ? memset(few, 0, count * size) : hd_alloc_array(count, size);
    if (!list)
        hd_tape_fail_memory(tape);
    return list;
}

static bool grow_values(hd_tape *tape) {
    if (tape->value_count >= INT32_MAX ||
        !HD_RESERVE(tape->values, tape->value_capacity, tape->value_count + 1))
        hd_tape_fail_memory(tape);
    return hd_tape_ok(tape);
}

static inline hd_value push(hd_tape *tape, hd_tape_value value) {
    if (!value.term.tensor || !hd_tape_ok(tape) ||
        (tape->value_count == tape->value_capacity && !grow_values(tape)))
        return HD_NONE;
    tape->values[tape->value_count] = value;
    return (hd_value)tape->value_count++;
}

hd_value hd_tape_push(hd_tape *tape, hd_term term) {
    hd_value value = push(tape, (hd_tape_value){.term = term});
    if (value == HD_NONE)
        hd_term_release(&term);
    return value;
}

hd_value hd_tape_push_variable(hd_tape *tape, const hd_variable *variable) {
    return variable ? push(tape, (hd_tape_value){variable->term, variable->is_statistic, .is_borrowed = true})
                    : HD_NONE;
}

hd_value hd_tape_push_saved(hd_tape *tape, const hd_saved *saved, hd_event *event, int output) {
    hd_term term = {saved->tensor, event, output};
    return push(tape, (hd_tape_value){term, .is_borrowed = true, .seal = &saved->seal});
}

void hd_tape_pop(hd_tape *tape, size_t count) {
    while (tape->value_count > count) {
        hd_tape_value value = tape->values[--tape->value_count]; /* a copy, as releasing may call back */
        if (!value.is_borrowed)
            hd_term_release(&value.term);
    }
}

hd_tensor *hd_tape_read(hd_tape *tape, hd_value value) {
    hd_tape_value *read = &tape->values[value];
    if (read->seal) {
        const hd_view *view = &read->term.tensor->view;
        if (!view->storage)
            hd_b_fail(&tape->builder, HD_E_UNSUPPORTED, "it reads a tensor of %s that was not kept",
                      hd_type_text(&view->type).text);
        else if (!tape->unchecked && !hd_seal_holds(read->seal, view, tape->digests))
            hd_b_fail(&tape->builder, HD_E_ARGUMENT,
                      "it needs a tensor of %s that has been changed in place since; change a copy, or wait "
                      "until after the backward pass",
                      hd_type_text(&view->type).text);
        read->seal = NULL;
    }
    return hd_tape_ok(tape) ? read->term.tensor : NULL;
}

void hd_tape_store(hd_tape *tape, hd_tensor *to, hd_value value) {
    hd_tensor *from = hd_tape_read(tape, value);
    if (from && from != to)
        hd_b_check(&tape->builder, hd_evaluate_store(&tape->evaluator, to, from, &tape->builder.error));
}

/* tensors has room for the inputs and then the outputs. */
static void compute(hd_tape *tape, const hd_node *node, hd_tensor *const offers[], hd_tensor *tensors[],
                    hd_value out[]) {
    hd_builder *b = &tape->builder;
    hd_tensor **results = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        tensors[i] = hd_tape_read(tape, node->in[i]);
    for (int i = 0; offers && i < node->output_count; i++)
        results[i] = offers[i];
    if (!hd_b_ok(b) || !hd_b_check(b, hd_evaluate_with(&tape->evaluator, node->is, tensors, node->input_count,
                                                       results, node->output_count, &b->error)))
        return;
    for (int i = 0; i < node->output_count; i++)
        out[i] = hd_tape_push(tape, (hd_term){.tensor = results[i]});
    if (hd_b_ok(b) && hd_tape_records(tape, node))
        hd_tape_record(tape, &(hd_node){node->is, node->input_count, node->output_count, node->in, out, ""});
}

void hd_tape_make_known(hd_tape *tape, hd_value value) {
    hd_builder *b = &tape->builder;
    const hd_tensor *tensor = hd_tape_read(tape, value);
    if (!tensor || !hd_b_check(b, hd_storage_fetch(tensor->view.storage, &b->error)))
        return;
    hd_tape_value *shape = &tape->values[value];
    shape->is_known = true;
    hd_tensor *contiguous;
    if (hd_is_contiguous(&tensor->view) ||
        !hd_b_check(b, hd_tensor_convert(tensor, tensor->view.type.dtype, &contiguous, &b->error)))
        return;
    if (shape->is_borrowed)
        hd_term_retain(shape->term);
    shape->is_borrowed = false;
    hd_tensor_release(shape->term.tensor);
    shape->term.tensor = contiguous;
}

static void expand(hd_tape *tape, const hd_node *node, hd_value out[]) {
    for (int i = 0; i < node->input_count; i++)
        if (hd_in_set(node->is.op->shape_reads, i))
            hd_tape_make_known(tape, node->in[i]);
    memset(out, 0, (size_t)node->output_count * sizeof *out);
    if (hd_tape_ok(tape))
        node->is.op->expand(&tape->builder, node, out);
}

static hd_status emit(hd_builder *b, const hd_node *node, hd_value out[], hd_error **err) {
    (void)err;
    hd_tape *tape = (hd_tape *)b;
    hd_tensor *const *offers = tape->offers;
    tape->offers = NULL;
    if (hd_is_composite(node->is.op) || (node->is.op->flags & HD_OP_FUSED)) {
        expand(tape, node, out);
        return b->status;
    }
    hd_tensor *few[HD_FEW];
    hd_tensor **tensors =
        hd_tape_list(tape, few, (size_t)node->input_count + (size_t)node->output_count, sizeof *few);
    if (tensors)
        compute(tape, node, offers, tensors, out);
    hd_tape_free_list(tensors, few);
    return b->status;
}

static hd_status constant(hd_builder *b, hd_tensor *tensor, hd_value *out, hd_error **err) {
    (void)err;
    *out = hd_tape_push((hd_tape *)b, (hd_term){.tensor = hd_tensor_retain(tensor)});
    return b->status;
}

static hd_type type_of(const hd_builder *b, hd_value value) {
    return ((const hd_tape *)b)->values[value].term.tensor->view.type;
}

/* A rule that took the elements of a value with a history as constant would lose its gradient. */
static const hd_view *known(const hd_builder *b, hd_value value) {
    const hd_tape_value *read = &((const hd_tape *)b)->values[value];
    const hd_view *view = &read->term.tensor->view;
    if (!read->is_known && (read->seal || read->term.event))
        return NULL;
    return hd_storage_fetch(view->storage, NULL) == HD_OK ? view : NULL;
}

static bool is_mutable(const hd_builder *b, hd_value value) {
    return ((const hd_tape *)b)->values[value].is_statistic;
}

static bool lies_by_columns(const hd_builder *b, hd_value matrix) {
    const hd_view *view = &((const hd_tape *)b)->values[matrix].term.tensor->view;
    return view->type.rank == 2 && view->strides[0] == 1 && view->strides[1] > 1;
}

static hd_status assign(hd_builder *b, hd_value variable, hd_value value, hd_error **err) {
    if (!is_mutable(b, variable))
        return hd_fail(err, HD_E_ARGUMENT, "only a statistic can be assigned to");
    ((hd_tape *)b)->values[variable].assigned = value;
    return HD_OK;
}

static hd_status start(hd_tape *tape, const hd_tape_options *options, hd_error **err) {
    hd_tape_set_mode(tape, options->mode);
    tape->evaluator.sightings = hd_alloc_array(HD_SIGHTINGS, sizeof *tape->evaluator.sightings);
    tape->evaluator.recent = hd_alloc_array(HD_RECENT_CALLS, sizeof *tape->evaluator.recent);
    tape->evaluator.fallbacks = hd_alloc_array(hd_op_count(), sizeof *tape->evaluator.fallbacks);
    if (!tape->evaluator.sightings || !tape->evaluator.recent || !tape->evaluator.fallbacks ||
        !HD_RESERVE(tape->values, tape->value_capacity, RANDOM_STATE + 1))
        return hd_fail_memory(err);
    tape->value_count = RANDOM_STATE + 1;
    tape->builder.random_state = RANDOM_STATE;
    HD_TRY(hd_recycler_create(&tape->evaluator.recycler, err));
    hd_tape_seed(tape, options->seed);
    return hd_tape_check(tape, err);
}

hd_status hd_tape_create(hd_context *context, const hd_tape_options *options, hd_tape **out, hd_error **err) {
    static const hd_builder_methods methods = {emit,  constant,   assign, type_of,
                                               known, is_mutable, NULL,   lies_by_columns};
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    hd_tape_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_tape *tape = hd_alloc(sizeof *tape);
    if (!tape)
        return hd_fail_memory(err);
    tape->builder = (hd_builder){.methods = &methods, .layer = ""};
    tape->evaluator.context = hd_context_retain(context);
    hd_status status = start(tape, &given, err);
    if (status == HD_OK)
        *out = tape;
    else
        hd_tape_release(tape);
    return status;
}

void hd_tape_release(hd_tape *tape) {
    if (!tape)
        return;
    hd_trace_destroy(tape->trace);
    hd_scope_end(tape, 0, NULL);
    hd_tape_pop(tape, 0);
    hd_b_finish(&tape->builder, NULL);
    hd_backward_destroy(tape->spare_sweep);
    hd_recycler_close(tape->evaluator.recycler);
    hd_context_release(tape->evaluator.context);
    hd_names_free(&tape->operators);
    hd_free(tape->evaluator.sightings);
    hd_free(tape->evaluator.recent);
    hd_free(tape->evaluator.fallbacks);
    hd_free(tape->values);
    hd_free(tape->scoped);
    hd_free(tape);
}

void hd_tape_set_context(hd_tape *tape, hd_context *context) {
    if (!tape || !HD_TAPE_HAS(tape, context) || context == tape->evaluator.context)
        return;
    if (context->cpu != tape->evaluator.context->cpu)
        memset(tape->evaluator.recent, 0, HD_RECENT_CALLS * sizeof *tape->evaluator.recent);
    hd_context_release(tape->evaluator.context);
    tape->evaluator.context = hd_context_retain(context);
}

uint32_t hd_tape_mode(const hd_tape *tape) {
    return tape ? tape->mode : 0;
}

uint32_t hd_tape_set_mode(hd_tape *tape, uint32_t mode) {
    if (!tape)
        return 0;
    if (mode & ~(uint32_t)ALL_MODES)
        hd_b_fail(&tape->builder, HD_E_UNSUPPORTED, "the mode %#x has a bit that Hardy %s does not know", mode,
                  hd_version());
    uint32_t old = tape->mode;
    tape->mode = mode & ALL_MODES;
    tape->builder.training = !(mode & HD_MODE_TEST);
    return old;
}

/* The state is a new tensor, because histories may hold the old one. */
void hd_tape_seed(hd_tape *tape, uint64_t seed) {
    hd_tensor *state;
    if (!hd_tape_ok(tape) ||
        !hd_b_check(&tape->builder, hd_tensor_zeros(&HD_TYPE(HD_INT64, 3), &state, &tape->builder.error)))
        return;
    hd_set_integer(&state->view, 0, (int64_t)seed);
    hd_term_release(&tape->values[RANDOM_STATE].term);
    tape->values[RANDOM_STATE].term.tensor = state;
    tape->builder.random_streams = 0;
}

void hd_tape_trim(hd_tape *tape) {
    if (!tape)
        return;
    hd_recycler_trim(tape->evaluator.recycler);
    hd_backward_destroy(tape->spare_sweep);
    tape->spare_sweep = NULL;
}

hd_status hd_tape_status(const hd_tape *tape) {
    return tape ? tape->builder.status : HD_E_ARGUMENT;
}

hd_status hd_tape_check(hd_tape *tape, hd_error **err) {
    HD_REQUIRE(tape, err);
    return hd_b_finish(&tape->builder, err);
}

void hd_tape_fail(hd_tape *tape, hd_status status, const char *message) {
    if (tape)
        hd_b_fail(&tape->builder, status == HD_OK ? HD_E_ARGUMENT : status, "%s",
                  message ? message : "it failed");
}

/* Takes the reference. */
static hd_variable *add_to_scope(hd_tape *tape, hd_variable *variable) {
    if (!variable)
        return NULL;
    if (tape->scoped_count < tape->scoped_capacity ||
        HD_RESERVE(tape->scoped, tape->scoped_capacity, tape->scoped_count + 1))
        return tape->scoped[tape->scoped_count++] = variable;
    hd_variable_release(variable);
    hd_tape_fail_memory(tape);
    return NULL;
}

hd_scope hd_scope_begin(const hd_tape *tape) {
    return tape ? tape->scoped_count : 0;
}

hd_variable *hd_scope_end(hd_tape *tape, hd_scope scope, hd_variable *kept) {
    if (!tape)
        return NULL;
    hd_variable_retain(kept);
    while (tape->scoped_count > scope)
        hd_variable_release(tape->scoped[--tape->scoped_count]);
    return add_to_scope(tape, kept);
}

hd_variable *hd_tape_variable(hd_tape *tape, hd_value value) {
    hd_builder *b = &tape->builder;
    if (!hd_tape_read(tape, value))
        return NULL;
    hd_term term = tape->values[value].term;
    if (tape->mode & HD_MODE_NO_GRADIENT)
        term.event = NULL;
    /* Two variables must not stand for one output, or cutting one would cut the other. */
    if (term.event && term.event->out[term.output].owner)
        return hd_tape_variable(tape, HD_APPLY(b, identity, value));
    hd_variable *variable;
    hd_b_check(b, hd_variable_adopt(hd_term_retain(term), &variable, &b->error));
    return variable;
}

hd_variable *hd_tape_publish(hd_tape *tape, hd_value value) {
    return add_to_scope(tape, hd_tape_variable(tape, value));
}
