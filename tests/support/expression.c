#include "support/expression.h"
#include "base/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "graph/model.h"

enum { MOST_ARGUMENTS = 8, LONGEST_WORD = 32 };

typedef struct parser {
    const char *text, *at;
    const hd_bundle *arrays;
    const hd_value *inputs;
    hd_builder *b;
} parser;

/* A word, a number or a list. */
typedef struct token {
    char word[LONGEST_WORD];
    double number;
    int64_t list[HD_MAX_RANK];
    int count;
    bool is_number;
} token;

hd_dtype dtype_named(const char *name) {
    for (hd_dtype dtype = 1; dtype < 32; dtype++)
        if (hd_dtype_size(dtype) && strcmp(hd_dtype_name(dtype), name) == 0)
            return dtype;
    return HD_NO_DTYPE;
}

static bool take(parser *p, char symbol) {
    p->at += strspn(p->at, " ");
    bool found = *p->at == symbol;
    p->at += found;
    return found;
}

static token read_token(parser *p) {
    token t = {0};
    char *end;
    if (take(p, '[')) {
        do {
            t.list[t.count++] = strtoll(p->at, &end, 10);
            p->at = end;
        } while (t.count < HD_MAX_RANK && take(p, ','));
        assert_true(take(p, ']'));
    } else if (isdigit(*p->at) || *p->at == '-') {
        t.is_number = true;
        t.number = hd_parse_double(p->at, &end);
        p->at = end;
    } else {
        for (int i = 0; i + 1 < LONGEST_WORD && (isalnum(*p->at) || *p->at == '_'); i++)
            t.word[i] = *p->at++;
    }
    return t;
}

static hd_attr attr_of(const hd_op *op, const char *name, const token *value) {
    const hd_attr *declared = hd_attr_find(op->attrs, name);
    if (!declared || declared->kind == HD_ATTR_TEXT)
        return (hd_attr)HD_TEXT(declared ? declared->name : "unknown", value->word);
    if (declared->kind == HD_ATTR_INTS)
        return (hd_attr)HD_INTS(declared->name, value->list, value->count);
    if (declared->kind == HD_ATTR_REAL)
        return (hd_attr)HD_REAL(declared->name, value->number);
    return (hd_attr)HD_INT(declared->name,
                           value->is_number ? (int64_t)value->number : dtype_named(value->word));
}

static hd_value read_call(parser *p, const char *name);

/* HD_NONE for "_", and for a number, whose type is not known yet. */
static hd_value read_input(parser *p, const token *t) {
    if (t->count > 0)
        return hd_b_ints(p->b, t->list, t->count);
    if (take(p, '('))
        return read_call(p, t->word);
    for (size_t i = 0; i < hd_bundle_count(p->arrays); i++)
        if (strcmp(hd_bundle_name(p->arrays, i), t->word) == 0)
            return p->inputs[i];
    assert_true(t->is_number || strcmp(t->word, "_") == 0);
    return HD_NONE;
}

static hd_value read_call(parser *p, const char *name) {
    const hd_op *op = hd_op_find(name);
    assert_non_null(op);
    token tokens[MOST_ARGUMENTS] = {0};
    hd_attr attrs[MOST_ARGUMENTS + 1] = {{0}};
    hd_value in[MOST_ARGUMENTS], out[2];
    hd_dtype dtype = HD_INT64;
    int inputs = 0, count = 0;
    do {
        token t = tokens[count] = read_token(p);
        if (take(p, '=')) {
            tokens[count] = read_token(p);
            attrs[count - inputs] = attr_of(op, t.word, &tokens[count]);
        } else if ((in[inputs++] = read_input(p, &t)) != HD_NONE) {
            dtype = hd_b_type(p->b, in[inputs - 1]).dtype;
        }
    } while (++count < MOST_ARGUMENTS && take(p, ','));
    assert_true(take(p, ')'));
    for (int i = 0; i < inputs; i++)
        if (tokens[i].is_number)
            in[i] = hd_b_scalar(p->b, dtype, tokens[i].number);
    bool second = take(p, '.') && take(p, '1');
    hd_b_emit(p->b, (hd_operation){op, attrs}, in, inputs, out, 1 + second);
    return out[second];
}

static void recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    parser p = *(parser *)user;
    p.at = p.text;
    p.inputs = inputs;
    p.b = &graph->builder;
    token first = read_token(&p);
    outputs[0] = read_input(&p, &first);
    assert_string_equal(p.at, "");
}

hd_status run_expression(hd_context *context, const char *text, const hd_bundle *arrays, hd_tensor **out,
                         hd_error **err) {
    hd_tensor *inputs[MOST_RECIPE_VALUES];
    size_t count = hd_bundle_count(arrays);
    for (size_t i = 0; i < count; i++)
        inputs[i] = hd_bundle_tensor(arrays, i);
    parser p = {text, .arrays = arrays};
    hd_program *program;
    HD_TRY(hd_program_create(context, &(hd_program_spec){recipe, &p, count, .output_count = 1}, &program, err));
    hd_status status = hd_program_run(program, inputs, out, err);
    hd_program_destroy(program);
    return status;
}

hd_status save_expression(hd_context *context, const char *text, const hd_bundle *arrays, bool free_batch,
                          const char *path, hd_error **err) {
    hd_model *model;
    HD_TRY(hd_model_create(context, "expression", "onnx", &model, err));
    hd_value inputs[MOST_RECIPE_VALUES] = {0}, y;
    for (size_t i = 0; i < hd_bundle_count(arrays); i++) {
        hd_port port = {.name = hd_bundle_name(arrays, i), .type = hd_bundle_tensor(arrays, i)->view.type};
        if (free_batch)
            port.type.dims[0] = -1;
        inputs[i] = hd_graph_add_input(model->graph, &port);
    }
    recipe(model->graph, inputs, &y, &(parser){text, .arrays = arrays});
    hd_graph_add_output(model->graph, y, &(hd_port){.name = "result", .type.rank = -1});
    hd_status status = hd_graph_verify(model->graph, err);
    if (status == HD_OK)
        status = hd_model_save(model, path, err);
    hd_model_release(model);
    return status;
}
