/* Calling operators on variables, and making variables from data. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/words.h"
#include "graph/eager/tape.h"
#include "tensor/element.h"
#include "tensor/twin.h"

static const char *nearest_operator(const char *name) {
    hd_nearest nearest = {name, .below = SIZE_MAX};
    for (size_t i = 0; i < hd_op_count(); i++)
        hd_nearest_offer(&nearest, hd_op_at(i)->name);
    return nearest.name;
}

static const hd_op *operator_named(hd_tape *tape, const char *name) {
    int64_t index = hd_names_find(&tape->operators, name);
    if (index >= 0)
        return hd_op_at((size_t)index);
    for (size_t i = 0; i < hd_op_count(); i++)
        if (strcmp(hd_op_at(i)->name, name) == 0) {
            hd_names_set(&tape->operators, hd_op_at(i)->name, (int64_t)i); /* or it is sought again */
            return hd_op_at(i);
        }
    return NULL;
}

static const hd_op *find_operator(hd_tape *tape, const char *name) {
    const hd_op *op = operator_named(tape, name);
    if (!op)
        hd_b_fail(&tape->builder, HD_E_UNSUPPORTED, "there is no operator '%s'; the nearest is %s", name,
                  nearest_operator(name));
    return op;
}

hd_attr_kind hd_attr_kind_of(hd_tape *tape, const char *op, const char *attr) {
    const hd_op *found = tape && op && attr ? operator_named(tape, op) : NULL;
    const hd_attr *declared = found ? hd_attr_find(found->attrs, attr) : NULL;
    return declared ? declared->kind : 0;
}

static bool is_well_formed(const hd_attr *attr) {
    if (attr->kind == HD_ATTR_INTS || attr->kind == HD_ATTR_REALS)
        return attr->count == 0 || (attr->count > 0 && attr->ints);
    return attr->kind != HD_ATTR_TEXT || attr->text;
}

/* An operation with no operator after an error. */
static hd_operation operation_named(hd_tape *tape, const char *op, const hd_attr *attrs) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, op))
        return (hd_operation){0};
    for (const hd_attr *attr = attrs; attr && attr->name; attr++)
        if (!is_well_formed(attr))
            hd_b_fail(&tape->builder, HD_E_ARGUMENT, "%s: attribute '%s' has no value, or a negative count", op,
                      attr->name);
    return (hd_operation){find_operator(tape, op), attrs};
}

/* Room for the inputs' values and then the outputs', or NULL. */
static hd_value *room_for(hd_tape *tape, hd_value few[], const void *inputs, size_t input_count,
                          const void *outputs, size_t output_count) {
    if (!hd_tape_ok(tape))
        return NULL;
    if ((input_count > 0 && !inputs) || !outputs || input_count > HD_VARIADIC || output_count > HD_VARIADIC) {
        hd_b_fail(&tape->builder, HD_E_ARGUMENT, "inputs and outputs must be lists of at most %d", HD_VARIADIC);
        return NULL;
    }
    return hd_tape_list(tape, few, input_count + output_count, sizeof *few);
}

static void run(hd_tape *tape, hd_operation is, hd_variable *const in[], size_t input_count, hd_value values[],
                size_t output_count) {
    hd_builder *b = &tape->builder;
    for (size_t i = 0; i < input_count; i++)
        values[i] = hd_tape_push_variable(tape, in[i]);
    hd_b_emit(b, is, values, (int)input_count, values + input_count, (int)output_count);
    tape->offers = NULL;
    for (size_t i = 0; i < input_count && hd_b_ok(b); i++)
        if (tape->values[values[i]].assigned != HD_NONE)
            hd_tape_store(tape, in[i]->term.tensor, tape->values[values[i]].assigned);
    if (!hd_b_ok(b))
        hd_error_prefix(&b->error, "%s", is.op->name);
}

static void clear(hd_variable *out[], size_t count) {
    for (size_t i = 0; out && i < count && i < HD_VARIADIC; i++)
        out[i] = NULL;
}

void hd_tape_apply(hd_tape *tape, hd_operation is, hd_variable *const in[], size_t input_count,
                   hd_variable *out[], size_t output_count) {
    hd_value few[HD_FEW];
    hd_value *values = is.op ? room_for(tape, few, in, input_count, out, output_count) : NULL;
    if (values) {
        size_t depth = tape->value_count;
        hd_scope first = tape->scoped_count;
        run(tape, is, in, input_count, values, output_count);
        for (size_t i = 0; i < output_count; i++)
            hd_tape_publish(tape, values[input_count + i]);
        if (tape->trace && hd_tape_ok(tape))
            hd_trace_operation(tape, is, in, input_count, tape->scoped + first, output_count);
        /* Only now, as the caller may have one array for the inputs and the outputs. */
        for (size_t i = 0; i < output_count && hd_tape_ok(tape); i++)
            out[i] = tape->scoped[first + i];
        hd_tape_pop(tape, depth);
    }
    hd_tape_free_list(values, few);
    if (!hd_tape_ok(tape))
        clear(out, output_count);
}

void hd_apply_many(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                   size_t input_count, hd_variable **outputs, size_t output_count) {
    hd_tape_apply(tape, operation_named(tape, op, attrs), inputs, input_count, outputs, output_count);
}

hd_variable *hd_apply(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                      size_t input_count) {
    hd_variable *out = NULL;
    hd_apply_many(tape, op, attrs, inputs, input_count, &out, 1);
    return out;
}

void hd_apply_into(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                   size_t input_count, hd_tensor *const *outputs, size_t output_count) {
    hd_operation is = operation_named(tape, op, attrs);
    hd_value few[HD_FEW];
    hd_value *values = is.op ? room_for(tape, few, inputs, input_count, outputs, output_count) : NULL;
    if (!values)
        return;
    hd_trace_refuse(tape, "a change in place");
    for (size_t i = 0; i < output_count && hd_tape_ok(tape) && HD_TAPE_HAS(tape, outputs[i]); i++)
        hd_b_check(&tape->builder, hd_view_check_writable(&outputs[i]->view, &tape->builder.error));
    size_t depth = tape->value_count;
    uint32_t mode = hd_tape_set_mode(tape, tape->mode | HD_MODE_NO_GRADIENT);
    if (hd_tape_ok(tape)) {
        tape->offers = outputs;
        run(tape, is, inputs, input_count, values, output_count);
    }
    for (size_t i = 0; i < output_count; i++)
        hd_tape_store(tape, outputs[i], values[input_count + i]);
    hd_tape_set_mode(tape, mode);
    hd_tape_pop(tape, depth);
    hd_tape_free_list(values, few);
}

/* Takes the reference. */
static hd_variable *publish_tensor(hd_tape *tape, hd_tensor *tensor) {
    size_t depth = tape->value_count;
    hd_variable *variable = hd_tape_publish(tape, hd_tape_push(tape, (hd_term){.tensor = tensor}));
    hd_tape_pop(tape, depth);
    return variable;
}

hd_variable *hd_data(hd_tape *tape, hd_tensor *tensor) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, tensor) ||
        !hd_b_check(&tape->builder, hd_check_on_host(tensor, &tape->builder.error)))
        return NULL;
    return publish_tensor(tape, hd_tensor_retain(tensor));
}

hd_variable *hd_detach(hd_tape *tape, hd_variable *x) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, x))
        return NULL;
    hd_variable *y = hd_data(tape, x->term.tensor);
    if (y && tape->trace)
        hd_trace_operation(tape, (hd_operation){&hd_op_identity, NULL}, &x, 1, &y, 1);
    return hd_tape_ok(tape) ? y : NULL;
}

static hd_status make_array(hd_tape *tape, hd_dtype dtype, const int64_t dims[], size_t rank,
                            const void *elements, hd_tensor **out, hd_error **err) {
    hd_view view;
    HD_TRY(hd_view_make(dtype, rank, dims, NULL, &view, err));
    size_t bytes = hd_type_bytes(&view.type);
    HD_TRY(hd_recycler_take(tape->evaluator.recycler, bytes, &view.storage, err));
    if (elements)
        memcpy(view.storage->address, elements, bytes);
    else
        memset(view.storage->address, 0, bytes);
    return hd_tensor_adopt(&view, out, err);
}

hd_variable *hd_array(hd_tape *tape, hd_dtype dtype, const int64_t *dims, size_t rank, const void *elements) {
    hd_tensor *tensor = NULL;
    if (!hd_tape_ok(tape) || !hd_b_check(&tape->builder, make_array(tape, dtype, dims, rank, elements, &tensor,
                                                                    &tape->builder.error)))
        return NULL;
    return publish_tensor(tape, tensor);
}

hd_variable *hd_scalar(hd_tape *tape, hd_dtype dtype, double value) {
    hd_variable *scalar = hd_array(tape, dtype, NULL, 0, NULL);
    if (scalar)
        hd_set_real(&scalar->term.tensor->view, 0, value);
    return scalar;
}

hd_variable *hd_leaf(hd_tape *tape, hd_variable_kind kind, hd_variable *x) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, x))
        return NULL;
    hd_builder *b = &tape->builder;
    hd_tensor *copy;
    hd_b_check(b, hd_tensor_convert(x->term.tensor, hd_tensor_dtype(x->term.tensor), &copy, &b->error));
    hd_variable *leaf = publish_tensor(tape, copy);
    return leaf && hd_b_check(b, hd_variable_reset(leaf, copy, kind, &b->error)) ? leaf : NULL;
}

double hd_item(hd_tape *tape, const hd_variable *x) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, x))
        return NAN;
    const hd_view *view = &x->term.tensor->view;
    if (hd_type_count(&view->type) == 1)
        return hd_b_check(&tape->builder, hd_storage_fetch(view->storage, &tape->builder.error))
                   ? hd_get_real(view, 0)
                   : NAN;
    hd_b_fail(&tape->builder, HD_E_SHAPE,
              "hd_item needs one element, not %s; reduce or slice the variable first",
              hd_shape_text(&view->type).text);
    return NAN;
}
