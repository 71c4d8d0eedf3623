/* A node's inputs. A variable becomes an input or a parameter of the model when a node first asks for it, since
 * only then is its shape known. */
#include <string.h>

#include "base/error.h"
#include "formats/mxnet/assembly.h"

/* What the asking node knows of a variable. */
typedef struct wish {
    const hd_type *type; /* may be NULL */
    const char *slot;
    bool is_state;
} wish;

static hd_mx_site site_of(const hd_mx_site *s, int node) {
    return (hd_mx_site){s->assembly, &s->assembly->net->symbol.nodes[node], .b = s->b};
}

/* Old files have it without the underscores, and on the layer: for all its parameters, or for one by name. */
static double multiplier(const hd_mx_site *s, const hd_mx_site *own, const char *slot, const char *kind,
                         double usual) {
    char key[64];
    snprintf(key, sizeof key, "%s_%s", slot, kind);
    double value = hd_mx_real(own, kind, hd_mx_real(s, key, usual));
    snprintf(key, sizeof key, "__%s__", kind);
    value = hd_mx_real(own, key, value);
    if (!isfinite(value))
        hd_b_fail(s->b, HD_E_FORMAT, "the %s of '%s' is not finite", kind, own->node->name);
    return value;
}

static hd_role role_of(const hd_mx_site *s, const hd_mx_site *own, wish w, hd_dtype dtype) {
    if (w.is_state)
        return HD_STATISTIC;
    const char *name = own->node->name;
    bool decays = hd_ends_with(name, "_weight") || hd_ends_with(name, "_gamma");
    hd_role role = {.rate_multiplier = multiplier(s, own, w.slot, "lr_mult", 1),
                    .decay_multiplier = multiplier(s, own, w.slot, "wd_mult", decays)};
    role.frozen = role.rate_multiplier == 0 || !hd_is_float(dtype) || hd_mx_is_constant(own->node);
    return role;
}

static hd_status make_tensor(const hd_mx_site *own, int node, wish w, hd_tensor *given, hd_tensor **out,
                             hd_error **err) {
    if (given && *w.slot && hd_tensor_dtype(given) != w.type->dtype)
        return hd_tensor_convert(given, w.type->dtype, out, err);
    if (given)
        return hd_tensor_place(given, NULL, out, err);
    hd_type type = hd_mx_known_shape(own->assembly, node);
    if (w.type && (*w.slot || !hd_is_fixed_shape(&type)))
        type = *w.type;
    if (!hd_is_fixed_shape(&type))
        return hd_fail(err, HD_E_FORMAT,
                       "the symbol does not tell the shape of '%s'; give its array with --weights",
                       own->node->name);
    if (!*w.slot)
        type.dtype = hd_mx_dtype(own, "__dtype__", own->assembly->real);
    /* It is filled last, once all have found room. */
    return hd_b_ok(own->b) ? hd_tensor_empty(&type, out, err) : own->b->status;
}

static hd_dtype declared_narrow_type(const hd_mx_node *node) {
    const char *code = hd_mx_attr(node, "__dtype__");
    return !code                     ? HD_NO_DTYPE
           : strcmp(code, "2") == 0  ? HD_FLOAT16
           : strcmp(code, "12") == 0 ? HD_BFLOAT16
                                     : HD_NO_DTYPE;
}

static hd_value make_parameter(hd_mx_site *s, int node, wish w) {
    hd_mx_assembly *a = s->assembly;
    hd_mx_site own = site_of(s, node);
    const char *name = own.node->name;
    hd_tensor *given = a->weights ? hd_bundle_find(a->weights, name) : NULL, *tensor = NULL;
    if (!hd_b_check(s->b, make_tensor(&own, node, w, given, &tensor, &s->b->error)) || !tensor)
        return HD_NONE;
    a->net->parameters[a->net->parameter_count++] = (hd_mx_parameter){name,
                                                                      w.slot,
                                                                      node,
                                                                      (int)a->net->layer_count,
                                                                      tensor,
                                                                      w.is_state,
                                                                      .narrow = declared_narrow_type(own.node),
                                                                      .is_given = given != NULL};
    return hd_graph_add_variable(a->model->graph, name, tensor, role_of(s, &own, w, hd_tensor_dtype(tensor)));
}

static hd_value make_input(hd_mx_site *s, int node, wish w) {
    hd_mx_assembly *a = s->assembly;
    hd_mx_site own = site_of(s, node);
    hd_port port = {.name = own.node->name, .type = hd_mx_input_shape(a, node, w.type), .is_nominal = true};
    port.type.dtype = hd_mx_dtype(&own, "__dtype__", a->real);
    hd_value value = hd_graph_add_input(a->model->graph, &port);
    if (a->first_input == HD_NONE || a->net->uses[node].place == 0)
        a->first_input = value;
    return value;
}

static hd_value value_of(hd_mx_site *s, hd_mx_entry entry, wish w) {
    hd_mx_assembly *a = s->assembly;
    const hd_mx_node *source = &a->net->symbol.nodes[entry.node];
    hd_mx_results *results = &a->results[entry.node];
    if (!source->op && !results->values && (results->values = hd_mx_alloc(s, 1, sizeof(hd_value)))) {
        results->count = 1;
        results->values[0] =
            (a->net->uses[entry.node].is_parameter ? make_parameter : make_input)(s, entry.node, w);
    }
    if (entry.output >= results->count)
        hd_b_fail(s->b, HD_E_FORMAT, "it reads output %d of '%s', which has only %d", entry.output,
                  source->name, results->count);
    return hd_b_ok(s->b) && results->values ? results->values[entry.output] : HD_NONE;
}

static hd_value input_at(hd_mx_site *s, int index, wish w) {
    if (index < s->node->in_count)
        return value_of(s, s->node->in[index], w);
    hd_b_fail(s->b, HD_E_FORMAT, "it has %d inputs, but its attributes call for at least %d", s->node->in_count,
              index + 1);
    return HD_NONE;
}

hd_value hd_mx_variable(hd_mx_site *s, int node) {
    return value_of(s, (hd_mx_entry){node, 0}, (wish){.slot = ""});
}

hd_value hd_mx_input(hd_mx_site *s, int index) {
    return input_at(s, index, (wish){.slot = ""});
}

hd_value hd_mx_input_like(hd_mx_site *s, int index, const hd_type *usual) {
    return input_at(s, index, (wish){usual, .slot = ""});
}

hd_value *hd_mx_inputs(hd_mx_site *s) {
    hd_value *values = hd_mx_alloc(s, (size_t)s->node->in_count, sizeof *values);
    for (int i = 0; values && i < s->node->in_count; i++)
        values[i] = hd_mx_input_like(s, i, &s->from);
    return hd_b_ok(s->b) ? values : NULL;
}

hd_value hd_mx_weight(hd_mx_site *s, int index, const char *slot, const hd_type *type) {
    bool is_state = s->node->type->flags & HD_MX_HAS_STATES && index >= 3;
    hd_value value = input_at(s, index, (wish){type, slot, is_state});
    hd_type has = hd_b_type(s->b, value);
    if (!hd_b_ok(s->b) || hd_same_shape(&has, type))
        return hd_b_cast(s->b, value, type->dtype);
    /* Only the width of a matrix, and the vector of an RNN, follow the size of the input. */
    hd_mx_assembly *a = s->assembly;
    a->is_hopeless =
        strcmp(slot, "parameters") != 0 && (has.rank != 2 || type->rank != 2 || has.dims[0] != type->dims[0]);
    const char *name = a->net->symbol.nodes[s->node->in[index].node].name;
    bool is_stored = a->weights && hd_bundle_find(a->weights, name);
    hd_b_fail(s->b, HD_E_SHAPE, "its %s '%s' is %s%s%s, but must be %s for an input of %s; check %s", slot,
              name, hd_shape_text(&has).text, is_stored ? " in " : "",
              is_stored ? a->net->options.weights_name : "", hd_shape_text(type).text,
              hd_shape_text(&s->from).text,
              a->is_hopeless ? "that the weights are this symbol's" : "the size of the model's input");
    return HD_NONE;
}

hd_value hd_mx_vector(hd_mx_site *s, int index, const char *slot, int64_t size) {
    return hd_mx_weight(s, index, slot, &HD_TYPE(s->from.dtype, size));
}

hd_value hd_mx_bias(hd_mx_site *s, int index, int64_t size, bool no_bias_by_default) {
    return hd_mx_flag(s, "no_bias", no_bias_by_default) ? HD_NONE : hd_mx_vector(s, index, "bias", size);
}

bool hd_mx_is_made(const hd_mx_site *s, int index) {
    return s->node->in[index].output < s->assembly->results[s->node->in[index].node].count;
}

hd_type hd_mx_stored_shape(const hd_mx_site *s, int index) {
    if (index >= s->node->in_count)
        return (hd_type){.rank = -1};
    const hd_mx_assembly *a = s->assembly;
    hd_mx_entry entry = s->node->in[index];
    if (hd_mx_is_made(s, index))
        return hd_b_type(s->b, a->results[entry.node].values[entry.output]);
    return a->net->uses[entry.node].shape.rank >= 0 ? a->net->uses[entry.node].shape
                                                    : hd_mx_known_shape(a, entry.node);
}

bool hd_mx_is_open(const hd_mx_site *s, int index) {
    hd_type shape = hd_mx_stored_shape(s, index);
    return !hd_is_fixed_shape(&shape);
}

void hd_mx_freeze(const hd_mx_site *s, int index) {
    if (!hd_b_ok(s->b))
        return;
    hd_mx_entry entry = s->node->in[index];
    hd_value value = s->assembly->results[entry.node].values[entry.output];
    s->assembly->model->graph->values[value].role.frozen = true;
}
