/* Replaces each call of a model's own function by the function's nodes. */
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/text.h"
#include "formats/onnx/importer.h"

typedef struct inliner {
    onnx_importer *im;
    hd_names functions; /* by their keys */
    hd_buffer key;
    size_t calls;
    bool failed; /* to allocate */
} inliner;

/* Where some nodes stand: in the main graph, or in one call of a function. */
typedef struct scope {
    int64_t opset;
    const onnx_function *function;
    const onnx_node *call;
    const char *prefix; /* sets the function's inner values apart */
} scope;

static bool is_standard(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static int64_t standard_opset(const onnx_opsets *imports, int64_t fallback) {
    for (size_t i = 0; i < imports->count; i++)
        if (is_standard(imports->items[i].domain))
            return imports->items[i].version.value;
    return fallback;
}

static const char *join(inliner *in, const char *first, char separator, const char *second) {
    const char *text = hd_arena_printf(&in->im->arena, "%s%c%s", first, separator, second);
    in->failed |= !text;
    return onnx_text(text);
}

static const char *actual_name(inliner *in, const scope *s, const char *name) {
    if (!*name)
        return name;
    for (size_t i = 0; i < s->function->input.count; i++)
        if (strcmp(s->function->input.items[i], name) == 0)
            return i < s->call->input.count ? s->call->input.items[i] : "";
    for (size_t i = 0; i < s->function->output.count && i < s->call->output.count; i++)
        if (strcmp(s->function->output.items[i], name) == 0 && *s->call->output.items[i])
            return s->call->output.items[i];
    return join(in, s->prefix, '/', name);
}

static onnx_names actual_names(inliner *in, const scope *s, const onnx_names *formal) {
    onnx_names actual = {0};
    in->failed |= !hd_pb_extend(&in->im->arena, &actual, formal->count, sizeof *actual.items);
    for (size_t i = 0; i < actual.count; i++)
        actual.items[i] = actual_name(in, s, formal->items[i]);
    return actual;
}

static const onnx_attribute *find_attribute(const onnx_attributes *attributes, const char *name) {
    for (size_t i = 0; i < attributes->count; i++)
        if (strcmp(onnx_text(attributes->items[i].name), name) == 0)
            return &attributes->items[i];
    return NULL;
}

static onnx_attributes actual_attributes(inliner *in, const scope *s, const onnx_attributes *formal) {
    onnx_attributes actual = {0};
    for (size_t i = 0; i < formal->count; i++) {
        const onnx_attribute *source = &formal->items[i];
        const char *reference = onnx_text(source->ref_attr_name);
        if (*reference)
            source = find_attribute(&s->call->attribute, reference);
        if (!source)
            source = find_attribute(&s->function->attribute_proto, reference);
        onnx_attribute *copy = source ? HD_PB_APPEND(&in->im->arena, actual) : NULL;
        in->failed |= source && !copy;
        if (copy) {
            *copy = *source;
            copy->name = formal->items[i].name;
        }
    }
    return actual;
}

/* It lasts until the next. The lengths keep the parts apart. */
static const char *key_of(inliner *in, const char *name, const char *domain, const char *overload) {
    name = onnx_text(name), domain = onnx_text(domain);
    in->key.size = 0;
    hd_buffer_printf(&in->key, "%zu,%zu,%s%s%s", strlen(name), strlen(domain), name, domain,
                     onnx_text(overload));
    in->failed |= in->key.failed;
    return hd_buffer_text(&in->key);
}

/* Backwards, so that of two alike the first counts. */
static hd_status index_functions(inliner *in, hd_error **err) {
    for (size_t i = in->im->proto->functions.count; i-- > 0;) {
        const onnx_function *f = &in->im->proto->functions.items[i];
        const char *key = hd_arena_strdup(&in->im->arena, key_of(in, f->name, f->domain, f->overload));
        if (in->failed || !key || !hd_names_set(&in->functions, key, (int64_t)i))
            return hd_fail_memory(err);
    }
    return HD_OK;
}

static const onnx_function *find_function(inliner *in, const onnx_node *node) {
    if (in->functions.count == 0)
        return NULL;
    int64_t index = hd_names_find(&in->functions, key_of(in, node->op_type, node->domain, node->overload));
    return index < 0 ? NULL : &in->im->proto->functions.items[index];
}

/* Functions that call functions can stand for any number of nodes, so those are counted before any is made. */
static hd_status count_nodes(inliner *in, const onnx_nodes *nodes, uint64_t depth, uint64_t *count,
                             hd_error **err) {
    for (size_t i = 0; i < nodes->count; i++) {
        const onnx_function *function = find_function(in, &nodes->items[i]);
        if (!function)
            continue;
        *count += function->node.count;
        hd_status status = hd_limit_check(HD_LIMIT_NESTING, depth + 1, "it calls itself, or too deeply", err);
        if (status == HD_OK)
            status = hd_limit_check(HD_LIMIT_NODES, *count, "its calls stand for too many nodes", err);
        HD_TRY(hd_error_within(err, status, "function '%s'", onnx_text(function->name)));
        HD_TRY(count_nodes(in, &function->node, depth + 1, count, err));
    }
    return HD_OK;
}

static onnx_node place_node(inliner *in, const scope *s, onnx_node node) {
    node.opset = s->opset;
    node.op_type = onnx_text(node.op_type);
    if (!*onnx_text(node.name))
        node.name = node.output.count > 0 ? node.output.items[0] : node.op_type;
    if (s->function) {
        node.name = join(in, s->call->name, '/', node.name);
        node.input = actual_names(in, s, &node.input);
        node.output = actual_names(in, s, &node.output);
        node.attribute = actual_attributes(in, s, &node.attribute);
    }
    return node;
}

static hd_status add_nodes(inliner *in, const scope *s, const onnx_nodes *nodes, hd_error **err);

static hd_status add_call(inliner *in, const scope *outer, const onnx_node *call, const onnx_function *function,
                          hd_error **err) {
    char number[24];
    snprintf(number, sizeof number, "%zu", ++in->calls);
    scope inner = {standard_opset(&function->opset_import, outer->opset), function, call,
                   join(in, call->op_type, '#', number)};
    return add_nodes(in, &inner, &function->node, err);
}

static hd_status add_nodes(inliner *in, const scope *s, const onnx_nodes *nodes, hd_error **err) {
    for (size_t i = 0; i < nodes->count && !in->failed; i++) {
        onnx_node node = place_node(in, s, nodes->items[i]);
        const onnx_function *function = find_function(in, &node);
        if (function) {
            HD_TRY(add_call(in, s, &node, function, err));
            continue;
        }
        if (!is_standard(node.domain))
            node.op_type = join(in, node.domain, '.', node.op_type);
        else if (node.opset < 1)
            return hd_fail(err, HD_E_FORMAT,
                           "it names no version of ONNX's operators; the file may be truncated");
        onnx_node *added = HD_PB_APPEND(&in->im->arena, in->im->nodes);
        if (!added)
            return hd_fail_memory(err);
        *added = node;
    }
    return in->failed ? hd_fail_memory(err) : HD_OK;
}

hd_status hd_onnx_inline_functions(onnx_importer *im, hd_error **err) {
    bool before_opsets = im->proto->ir_version.value < 3;
    scope main_graph = {.opset = standard_opset(&im->proto->opset_import, before_opsets ? 1 : 0)};
    inliner in = {.im = im};
    hd_status status = index_functions(&in, err);
    if (status == HD_OK)
        status = count_nodes(&in, &im->proto->graph->node, 0, &(uint64_t){0}, err);
    if (status == HD_OK)
        status = add_nodes(&in, &main_graph, &im->proto->graph->node, err);
    hd_names_free(&in.functions);
    hd_buffer_free(&in.key);
    return status;
}
