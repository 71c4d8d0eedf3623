/* Buffers as variables: their first values, and how they learn. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "formats/cortex/network.h"
#include "tensor/element.h"

/* A control of training may stand with the parameter or with its node. */
static const hd_nippy *holder_of(const hd_cortex_node *node, const char *parameter, const char *control) {
    const hd_nippy *own = hd_nippy_get(node->keys, parameter);
    return hd_nippy_get(own, control) ? own : node->keys;
}

static double attenuation(hd_cortex_site *s, const hd_cortex_node *node, const char *key) {
    const char *control = "learning-attenuation";
    return hd_cortex_real(s, holder_of(node, key, control), control, -DBL_MAX, DBL_MAX, 1);
}

static hd_role role_of(hd_cortex_site *s, const hd_cortex_parameter *p) {
    if (p->is_statistic)
        return HD_STATISTIC;
    hd_role role = HD_WEIGHT;
    const hd_nippy *fixed = hd_nippy_get(holder_of(s->node, p->key, "non-trainable?"), "non-trainable?");
    role.frozen = (fixed && (fixed->kind != HD_NIPPY_BOOLEAN || fixed->number != 0)) ||
                  attenuation(s, s->node, p->key) == 0;
    const hd_nippy *holder = holder_of(s->node, p->key, "l2-max-constraint");
    if (p->is_matrix || holder != s->node->keys)
        role.max_row_norm = hd_cortex_real(s, holder, "l2-max-constraint", 0, DBL_MAX, 0);
    return role;
}

/* Gram and Schmidt's method, for rows of length sqrt(2). */
static void orthogonalise(double *matrix, int64_t rows, int64_t columns) {
    for (double *row = matrix; row < matrix + rows * columns; row += columns) {
        for (const double *other = matrix; other <= row; other += columns) {
            double product = 0;
            for (int64_t i = 0; i < columns; i++)
                product += row[i] * other[i];
            double scale = other == row ? sqrt(2 / product) : 1, share = other == row ? 0 : product / 2;
            for (int64_t i = 0; i < columns; i++)
                row[i] = scale * row[i] - share * other[i];
        }
    }
}

enum { AUTO, CONSTANT, RELU, XAVIER, BENGIO_GLOROT, ORTHOGONAL };

typedef struct drawing {
    int kind;
    uint64_t key;
    int64_t rows, columns;
    double value;
} drawing;

static hd_status draw_orthogonal(const drawing *d, const hd_view *to, hd_error **err) {
    hd_tensor *matrix;
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT64, d->rows, d->columns), &matrix, err));
    double *elements = hd_view_data(&matrix->view);
    for (int64_t i = 0; i < d->rows * d->columns; i++)
        elements[i] = hd_random_normal(d->key, (uint64_t)i);
    orthogonalise(elements, d->rows, d->columns);
    for (int64_t i = 0; i < d->rows * d->columns; i++)
        hd_set_real(to, i, elements[i]);
    hd_tensor_release(matrix);
    return HD_OK;
}

static hd_status draw(const void *how, const hd_view *to, hd_error **err) {
    const drawing *d = how;
    if (d->kind == ORTHOGONAL)
        return draw_orthogonal(d, to, err);
    int64_t fan = d->columns + (d->kind == BENGIO_GLOROT ? d->rows : 0);
    double deviation = sqrt((d->kind == XAVIER ? 1 : 2) / (double)fan);
    for (int64_t i = 0; i < d->rows * d->columns; i++)
        hd_set_real(to, i, d->kind == CONSTANT ? d->value : deviation * hd_random_normal(d->key, (uint64_t)i));
    return HD_OK;
}

static void initialise(hd_cortex_site *s, const hd_cortex_parameter *p, const char *name, hd_tensor *tensor) {
    static const char *const kinds[] = {
        "auto-weight-initialization", "constant", "relu", "xavier", "bengio-glorot", "orthogonal", NULL};
    const hd_nippy *how = hd_nippy_get(hd_nippy_get(s->node->keys, p->key), "initialization");
    if (how && how->kind != HD_NIPPY_MAP)
        hd_b_fail(s->b, HD_E_FORMAT, ":initialization must be a map, such as {:type :relu}");
    int kind = hd_cortex_choice(s, how, "type", kinds);
    if (kind == AUTO)
        kind = !p->is_matrix || p->is_statistic ? CONSTANT : s->node->next_gain == 2 ? RELU : XAVIER;
    int64_t rows = p->is_matrix ? p->type.dims[0] : 1;
    drawing d = {kind, hd_hash_bytes(s->net->seed, name, strlen(name)), rows, hd_tensor_count(tensor) / rows,
                 0};
    if (kind != ORTHOGONAL)
        d.value = hd_cortex_real(s, how, "value", -DBL_MAX, DBL_MAX, p->value);
    else if (d.rows > d.columns)
        hd_b_fail(s->b, HD_E_SHAPE,
                  "%" PRId64 " rows of %" PRId64
                  " weights cannot be :orthogonal; choose another :initialization",
                  d.rows, d.columns);
    if (hd_b_ok(s->b))
        hd_b_check(s->b, hd_fill_later(&s->net->unfilled, tensor, draw, &d, sizeof d, &s->b->error));
}

/* A matrix is a sequence of rows or all its numbers in one, so only its count and its rows can be checked. */
static void check_numbers(hd_cortex_site *s, const hd_cortex_parameter *p, const hd_nippy *numbers) {
    int64_t count = hd_cortex_numbers(numbers, NULL, 0), wanted = hd_type_count(&p->type);
    int64_t rows = p->is_matrix ? p->type.dims[0] : 1;
    if (count < 0)
        hd_b_fail(s->b, HD_E_FORMAT, "its :%s must be numbers, in arrays or sequences", p->key);
    if (count != wanted)
        hd_b_fail(s->b, HD_E_SHAPE,
                  "its :%s are %" PRId64 " numbers, but its sizes call for %" PRId64 "x%" PRId64
                  "; give it others, or the input that they were made for",
                  p->key, count, rows, wanted / rows);
    bool has_rows = p->is_matrix && numbers->kind == HD_NIPPY_SEQUENCE && numbers->count > 1 &&
                    numbers->items[0]->kind != HD_NIPPY_NUMBER;
    for (size_t i = 0; has_rows && i < numbers->count && hd_b_ok(s->b); i++)
        if (hd_cortex_numbers(numbers->items[i], NULL, 0) != wanted / rows)
            hd_b_fail(s->b, HD_E_SHAPE, "its :%s must be %" PRId64 " rows of %" PRId64 ", one for each output",
                      p->key, rows, wanted / rows);
}

/* Moves what the node holds itself to a new entry of :buffers, and gives that entry's id. */
static hd_nippy *add_buffer(hd_cortex_site *s, const char *key) {
    hd_cortex_network *net = s->net;
    hd_nippy_tree *tree = &net->tree;
    hd_nippy *argument = hd_nippy_get(s->node->keys, key), *entry = hd_nippy_collection(tree, HD_NIPPY_MAP);
    bool is_map = hd_nippy_is(argument, HD_NIPPY_MAP);
    hd_nippy_put(tree, entry, "buffer", is_map ? hd_nippy_get(argument, "buffer") : argument);
    net->fresh_count += entry && entry->count == 0;
    if (!is_map)
        argument = hd_nippy_put(tree, s->node->keys, key, hd_nippy_collection(tree, HD_NIPPY_MAP));
    hd_nippy_remove(argument, "buffer");
    hd_buffer stem = {0};
    hd_buffer_printf(&stem, "%s-%s", s->node->id, key);
    hd_nippy *id = hd_cortex_fresh_id(tree, &net->buffer_places, hd_buffer_text(&stem), &(size_t){1});
    tree->failed |=
        stem.failed || !id || !hd_names_set(&net->buffer_places, id->text, (int64_t)net->buffers->count);
    hd_buffer_free(&stem);
    hd_nippy_append(tree, net->buffers, id);
    hd_nippy_append(tree, net->buffers, entry);
    return hd_nippy_put(tree, argument, "buffer-id", id);
}

static const char *buffer_id(const hd_cortex_node *node, const char *key) {
    return hd_nippy_name(hd_nippy_get(hd_nippy_get(node->keys, key), "buffer-id"));
}

static void add_variable(hd_cortex_site *s, const hd_cortex_parameter *p, const char *id, bool is_new) {
    hd_cortex_network *net = s->net;
    int64_t place = hd_names_find(&net->buffer_places, id);
    hd_nippy *entry = place < 0 ? NULL : net->buffers->items[place + 1],
             *numbers = hd_nippy_get(entry, "buffer");
    if (numbers)
        check_numbers(s, p, numbers);
    else if (!is_new)
        hd_b_fail(s->b, HD_E_FORMAT, "its :%s name the buffer :%s, which the network's :buffers lack", p->key,
                  id);
    hd_tensor *tensor = hd_b_new_tensor(s->b, &p->type);
    if (!tensor)
        return;
    if (numbers)
        hd_cortex_numbers(numbers, &tensor->view, 0);
    else
        initialise(s, p, id, tensor);
    hd_graph_add_variable(s->graph, id, tensor, role_of(s, p));
    s->node->parameters += p->is_statistic ? 0 : hd_tensor_count(tensor);
    hd_tensor_release(tensor);
    hd_nippy_put(&net->tree, entry, "buffer", hd_nippy_nil(&net->tree));
    net->tree.failed |= !hd_names_set(&net->matrices, id, p->is_matrix);
}

hd_value hd_cortex_add_parameter(hd_cortex_site *s, hd_cortex_parameter parameter) {
    hd_builder *b = s->b;
    parameter.type.dtype = s->net->dtype;
    if (!hd_b_ok(b) || !hd_b_check(b, hd_type_check(&parameter.type, &b->error)))
        return HD_NONE;
    const char *id = buffer_id(s->node, parameter.key);
    bool is_new = !id;
    if (is_new)
        id = hd_nippy_name(add_buffer(s, parameter.key));
    if (s->net->tree.failed || !id) {
        hd_b_check(b, hd_fail_memory(&b->error));
        return HD_NONE;
    }
    if (hd_names_find(&s->net->matrices, id) < 0)
        add_variable(s, &parameter, id, is_new);
    hd_value value = hd_cortex_parameter_of(s, s->node, parameter.key);
    hd_type type = hd_b_type(b, value);
    if (hd_b_ok(b) && !hd_same_shape(&type, &parameter.type))
        hd_b_fail(b, HD_E_SHAPE, "its :%s must be %s, but it shares :%s, which is %s", parameter.key,
                  hd_shape_text(&parameter.type).text, id, hd_shape_text(&type).text);
    return value;
}

hd_value hd_cortex_value_named(const hd_cortex_site *s, const char *name) {
    hd_value value = name ? hd_graph_find(s->graph, name) : HD_NONE;
    return s->map ? s->map[value] : value;
}

hd_value hd_cortex_parameter_of(hd_cortex_site *s, const hd_cortex_node *node, const char *key) {
    const char *id = buffer_id(node, key);
    hd_value value = hd_cortex_value_named(s, id);
    double factor = attenuation(s, node, key);
    if (value == HD_NONE || factor == 1 || factor == 0 ||
        s->graph->values[hd_graph_find(s->graph, id)].role.is_statistic)
        return value;
    return HD_APPLY(s->b, borrow_gradient, value, hd_b_scale(s->b, value, factor));
}
