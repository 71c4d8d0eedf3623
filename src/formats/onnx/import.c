/* From a decoded ModelProto to a graph: its names, its ports and the order of its nodes. */
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/text.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/onnx.h"

onnx_symbol *hd_onnx_symbol(const onnx_importer *im, const char *name) {
    int64_t index = hd_names_find(&im->symbol_index, onnx_text(name));
    return index < 0 ? NULL : im->symbols.items[index];
}

hd_status hd_onnx_define(onnx_importer *im, const char *name, onnx_symbol **out, hd_error **err) {
    if (!*onnx_text(name))
        return hd_fail(err, HD_E_FORMAT, "an input or a stored tensor has no name");
    if (hd_onnx_symbol(im, name))
        return hd_fail(err, HD_E_FORMAT, "two values are named '%s'", name);
    *out = hd_arena_alloc(&im->arena, 1, sizeof **out);
    onnx_symbol **slot = *out ? HD_PB_APPEND(&im->arena, im->symbols) : NULL;
    if (!slot)
        return hd_fail_memory(err);
    *slot = *out;
    (*out)->name = name;
    return hd_names_set(&im->symbol_index, name, (int64_t)im->symbols.count - 1) ? HD_OK : hd_fail_memory(err);
}

static bool is_constant(const onnx_node *node) {
    return strcmp(node->op_type, "Constant") == 0;
}

static hd_status check_operators(const onnx_importer *im, hd_error **err) {
    hd_names seen = {0};
    hd_buffer list = {0};
    for (size_t i = 0; i < im->nodes.count; i++) {
        const onnx_node *node = &im->nodes.items[i];
        if (is_constant(node) || hd_onnx_operator(node) || hd_names_find(&seen, node->op_type) >= 0)
            continue;
        list.failed |= !hd_names_set(&seen, node->op_type, 0);
        hd_buffer_printf(&list, "%s%s (layer '%s')", list.size ? ", " : "", node->op_type, node->name);
    }
    hd_status status = list.failed ? hd_fail_memory(err) : HD_OK;
    if (status == HD_OK && seen.count > 0)
        status = hd_fail(err, HD_E_UNSUPPORTED,
                         "Hardy does not have the operator%s %s; docs/operators.md lists those that it has",
                         seen.count > 1 ? "s" : "", list.data);
    hd_names_free(&seen);
    hd_buffer_free(&list);
    return status;
}

static hd_status define_stored(onnx_importer *im, const char *name, const onnx_tensor *dense,
                               const onnx_sparse_tensor *sparse, hd_error **err) {
    onnx_symbol *symbol;
    HD_TRY(hd_onnx_define(im, name, &symbol, err));
    hd_status status = sparse ? hd_onnx_sparse_tensor(sparse, im->path, &symbol->tensor, err)
                              : hd_onnx_tensor(dense, im->path, &symbol->tensor, err);
    return hd_error_within(err, status, "tensor '%s'", name);
}

static hd_status define_initializer(onnx_importer *im, const onnx_tensor *proto, hd_error **err) {
    static const char *const marks[] = {[ONNX_CONSTANT] = ONNX_DOC_CONSTANT,
                                        [ONNX_WEIGHT] = ONNX_DOC_WEIGHT,
                                        [ONNX_STATISTIC] = ONNX_DOC_STATISTIC};
    onnx_symbol *symbol;
    HD_TRY(hd_onnx_define(im, proto->name, &symbol, err));
    for (onnx_role role = ONNX_CONSTANT; role <= ONNX_STATISTIC; role++)
        if (strcmp(onnx_text(proto->doc_string), marks[role]) == 0)
            symbol->role = role;
    symbol->role_is_stated = symbol->role != ONNX_UNDECIDED;
    hd_status status = hd_onnx_tensor_in_place(proto, im->file, &symbol->tensor, err);
    if (status == HD_OK && !symbol->tensor)
        status = hd_onnx_tensor(proto, im->path, &symbol->tensor, err);
    return hd_error_within(err, status, "tensor '%s'", proto->name);
}

static hd_status define_constant(onnx_importer *im, const onnx_node *node, hd_error **err) {
    if (node->attribute.count != 1 || node->output.count != 1)
        return hd_fail(err, HD_E_FORMAT, "layer '%s' (Constant): it needs one value and one output",
                       node->name);
    const onnx_attribute *a = node->attribute.items;
    const char *name = node->output.items[0], *kind = onnx_text(a->name);
    if (a->t || a->sparse_tensor)
        return define_stored(im, name, a->t, a->sparse_tensor, err);
    bool real = hd_starts_with(kind, "value_float"), listed = hd_ends_with(kind, "s");
    if (!real && !hd_starts_with(kind, "value_int"))
        return hd_fail(err, HD_E_UNSUPPORTED, "layer '%s' (Constant): Hardy does not take '%s'", node->name,
                       kind);
    int64_t count = listed ? (int64_t)(real ? a->floats.count : a->ints.count) : 1;
    onnx_tensor tensor = {.dims = {&count, listed, 0}, .data_type.value = real ? HD_FLOAT32 : HD_INT64};
    if (real)
        tensor.raw_data = (hd_pb_bytes){listed ? a->floats.items : &a->f.value, (size_t)count * sizeof(float)};
    else
        tensor.raw_data = (hd_pb_bytes){listed ? a->ints.items : &a->i.value, (size_t)count * sizeof(int64_t)};
    return define_stored(im, name, &tensor, NULL, err);
}

static hd_status define_results(onnx_importer *im, onnx_node *node, hd_error **err) {
    for (size_t i = 0; i < node->output.count; i++) {
        onnx_symbol *symbol;
        if (!*node->output.items[i])
            continue;
        HD_TRY(hd_onnx_define(im, node->output.items[i], &symbol, err));
        symbol->producer = node;
    }
    return HD_OK;
}

static hd_status read_port(const onnx_value_info *info, hd_port *port, hd_error **err) {
    *port = (hd_port){.name = onnx_text(info->name), .type.rank = -1};
    const onnx_tensor_type *type = info->type ? info->type->tensor_type : NULL;
    if (type && type->elem_type.value != 0)
        HD_TRY(hd_onnx_dtype(type->elem_type.value, &port->type.dtype, err));
    if (!type || !type->shape)
        return HD_OK;
    if (type->shape->dim.count > HD_MAX_RANK)
        return hd_fail(err, HD_E_UNSUPPORTED, "it has more than %d dimensions", HD_MAX_RANK);
    port->type.rank = (int)type->shape->dim.count;
    for (int axis = 0; axis < port->type.rank; axis++) {
        const onnx_dimension *dim = &type->shape->dim.items[axis];
        port->type.dims[axis] = dim->dim_value.present ? hd_max(dim->dim_value.value, -1) : -1;
        if (port->type.dims[axis] < 0 && *onnx_text(dim->dim_param))
            port->symbols[axis] = dim->dim_param;
    }
    return HD_OK;
}

/* Gives each name the first node that reads it. */
static hd_status list_readers(const onnx_importer *im, hd_names *readers, hd_error **err) {
    for (size_t i = im->nodes.count; i-- > 0;)
        for (size_t k = 0; k < im->nodes.items[i].input.count; k++)
            if (!hd_names_set(readers, im->nodes.items[i].input.items[k], (int64_t)i))
                return hd_fail_memory(err);
    return HD_OK;
}

/* An input that Hardy cannot take is refused with the layer that reads it, and left out if none does. */
static hd_status define_input(onnx_importer *im, const onnx_value_info *info, const hd_names *readers,
                              hd_error **err) {
    onnx_symbol *symbol = hd_onnx_symbol(im, info->name);
    if (symbol && symbol->tensor)
        return HD_OK; /* early files list their initializers as inputs too */
    hd_port port;
    if (read_port(info, &port, NULL) != HD_OK || port.type.dtype == HD_NO_DTYPE) {
        int64_t place = hd_names_find(readers, port.name);
        if (place < 0)
            return HD_OK;
        const onnx_node *reader = &im->nodes.items[place];
        hd_status status = read_port(info, &port, err);
        if (status == HD_OK)
            status = hd_fail(err, HD_E_UNSUPPORTED, "Hardy takes only tensors of a declared element type");
        return hd_error_within(err, status, "layer '%s' (%s): input '%s'", reader->name, reader->op_type,
                               port.name);
    }
    HD_TRY(hd_onnx_define(im, info->name, &symbol, err));
    symbol->value = hd_graph_add_input(im->graph, &port);
    hd_status status = hd_b_finish(im->b, err);
    return hd_error_within(err, status, "input '%s'", info->name);
}

/* Of a tensor that is external or sparse, and so is not bounded by the file. 0 for any other, and for one that
 * its reader will refuse. */
static double bytes_beyond_file(const onnx_tensor *dense, const onnx_sparse_tensor *sparse) {
    const onnx_tensor *values = sparse ? sparse->values : dense;
    hd_dtype dtype;
    hd_type type;
    if (!values || (!sparse && dense->data_location.value != ONNX_EXTERNAL) ||
        hd_onnx_dtype(values->data_type.value, &dtype, NULL) != HD_OK ||
        hd_type_make(dtype, sparse ? sparse->dims.count : dense->dims.count,
                     sparse ? sparse->dims.items : dense->dims.items, &type, NULL) != HD_OK)
        return 0;
    return sparse && hd_type_bytes(&type) > HD_ONNX_LARGEST_FILE ? 0 : (double)hd_type_bytes(&type);
}

static hd_status check_room(const onnx_importer *im, hd_error **err) {
    const onnx_graph *graph = im->proto->graph;
    double bytes = 0;
    for (size_t i = 0; i < graph->initializer.count; i++)
        bytes += bytes_beyond_file(&graph->initializer.items[i], NULL);
    for (size_t i = 0; i < graph->sparse_initializer.count; i++)
        bytes += bytes_beyond_file(NULL, &graph->sparse_initializer.items[i]);
    for (size_t i = 0; i < im->nodes.count; i++)
        for (size_t k = 0; k < im->nodes.items[i].attribute.count; k++) {
            const onnx_attribute *a = &im->nodes.items[i].attribute.items[k];
            bytes += bytes_beyond_file(a->t, a->sparse_tensor);
        }
    return hd_limit_check_room(bytes, err);
}

static hd_status define_symbols(onnx_importer *im, hd_error **err) {
    const onnx_graph *graph = im->proto->graph;
    HD_TRY(check_room(im, err));
    for (size_t i = 0; i < graph->initializer.count; i++)
        HD_TRY(define_initializer(im, &graph->initializer.items[i], err));
    for (size_t i = 0; i < graph->sparse_initializer.count; i++) {
        const onnx_sparse_tensor *sparse = &graph->sparse_initializer.items[i];
        HD_TRY(define_stored(im, sparse->values ? sparse->values->name : NULL, NULL, sparse, err));
    }
    hd_names readers = {0};
    hd_status status = list_readers(im, &readers, err);
    for (size_t i = 0; status == HD_OK && i < graph->input.count; i++)
        status = define_input(im, &graph->input.items[i], &readers, err);
    hd_names_free(&readers);
    HD_TRY(status);
    for (size_t i = 0; i < im->nodes.count; i++) {
        onnx_node *node = &im->nodes.items[i];
        HD_TRY(is_constant(node) ? define_constant(im, node, err) : define_results(im, node, err));
    }
    return HD_OK;
}

static hd_status count_uses(const onnx_importer *im, hd_error **err) {
    for (size_t i = 0; i < im->nodes.count; i++) {
        const onnx_node *node = &im->nodes.items[i];
        for (size_t k = 0; k < node->input.count; k++) {
            onnx_symbol *symbol = hd_onnx_symbol(im, node->input.items[k]);
            if (symbol)
                symbol->uses++;
            else if (*node->input.items[k])
                return hd_fail(err, HD_E_FORMAT, "layer '%s' (%s): nothing gives its input '%s'", node->name,
                               node->op_type, node->input.items[k]);
        }
    }
    for (size_t i = 0; i < im->proto->graph->output.count; i++) {
        const char *name = onnx_text(im->proto->graph->output.items[i].name);
        onnx_symbol *symbol = hd_onnx_symbol(im, name);
        if (!symbol)
            return hd_fail(err, HD_E_FORMAT, "nothing gives the output '%s'", name);
        symbol->uses++;
    }
    return HD_OK;
}

/* Stored tensors enter the graph at their first use, so parameters come in the order of their layers. */
static hd_value value_of(onnx_importer *im, const char *name) {
    onnx_symbol *symbol = hd_onnx_symbol(im, name);
    if (!symbol || symbol->value != HD_NONE || !symbol->tensor)
        return symbol ? symbol->value : HD_NONE;
    if (symbol->role >= ONNX_WEIGHT && hd_is_float(hd_tensor_dtype(symbol->tensor))) {
        hd_role role = symbol->role == ONNX_WEIGHT ? HD_WEIGHT : HD_STATISTIC;
        return symbol->value = hd_graph_add_variable(im->graph, name, symbol->tensor, role);
    }
    symbol->value = hd_b_constant(im->b, symbol->tensor);
    hd_graph_name_value(im->graph, symbol->value, name);
    return symbol->value;
}

/* False for a Constant, and for an Identity whose output became a parameter of its own. */
static bool is_computed(const onnx_importer *im, const onnx_node *node) {
    const onnx_symbol *first = node->output.count > 0 ? hd_onnx_symbol(im, node->output.items[0]) : NULL;
    return !first || !first->tensor;
}

static hd_status add_node(onnx_importer *im, const onnx_node *node, hd_error **err) {
    if (!is_computed(im, node))
        return HD_OK;
    hd_value *in = hd_arena_alloc(&im->arena, node->input.count + node->output.count, sizeof *in);
    if (!in)
        return hd_fail_memory(err);
    hd_value *out = in + node->input.count;
    im->b->layer = node->name;
    for (size_t i = 0; i < node->input.count; i++)
        in[i] = value_of(im, node->input.items[i]);
    hd_onnx_emit(im, node, in, out);
    for (size_t i = 0; i < node->output.count; i++) {
        onnx_symbol *symbol = hd_onnx_symbol(im, node->output.items[i]);
        if (symbol && out[i] != HD_NONE) {
            symbol->value = out[i];
            hd_graph_name_value(im->graph, out[i], symbol->name);
        }
    }
    im->b->layer = "";
    hd_status status = hd_b_finish(im->b, err);
    return hd_error_within(err, status, "layer '%s' (%s)", node->name, node->op_type);
}

/* A node in the depth-first walk, whose stack runs through `caller`. */
typedef struct visit {
    bool begun, done;
    size_t next_input;
    struct visit *caller;
} visit;

/* In the file's order, but that a node which comes too late is brought forward. */
static hd_status add_nodes(onnx_importer *im, hd_error **err) {
    visit *visits = hd_arena_alloc(&im->arena, im->nodes.count, sizeof *visits);
    if (!visits)
        return hd_fail_memory(err);
    for (size_t i = 0; i < im->nodes.count; i++) {
        for (visit *top = &visits[i]; top && !top->done;) {
            const onnx_node *node = &im->nodes.items[top - visits];
            top->begun = true;
            if (top->next_input == node->input.count) {
                HD_TRY(add_node(im, node, err));
                top->done = true;
                top = top->caller;
                continue;
            }
            const onnx_symbol *input = hd_onnx_symbol(im, node->input.items[top->next_input++]);
            visit *before = input && input->producer ? &visits[input->producer - im->nodes.items] : NULL;
            if (!before || before->done)
                continue;
            if (before->begun)
                return hd_fail(err, HD_E_FORMAT, "layer '%s' depends on its own output", node->name);
            before->caller = top;
            top = before;
        }
    }
    return HD_OK;
}

static hd_status add_outputs(onnx_importer *im, hd_error **err) {
    for (size_t i = 0; i < im->proto->graph->output.count; i++) {
        hd_port port;
        hd_status status = read_port(&im->proto->graph->output.items[i], &port, err);
        if (status != HD_OK)
            return hd_error_within(err, status, "output '%s'", port.name);
        hd_value value = value_of(im, port.name);
        hd_graph_add_output(im->graph, value, &port);
        HD_TRY(hd_b_finish(im->b, err));
    }
    return HD_OK;
}

/* Into a model that has none. hd_model_set_metadata would search all the earlier keys for each. */
static hd_status add_metadata(const onnx_model *proto, hd_model *model, hd_error **err) {
    hd_names places = {0};
    bool fits = HD_RESERVE(model->metadata, model->metadata_capacity, proto->metadata_props.count);
    for (size_t i = 0; fits && i < proto->metadata_props.count; i++) {
        const onnx_entry *given = &proto->metadata_props.items[i];
        if (!*onnx_text(given->key))
            continue;
        int64_t place = hd_names_find(&places, given->key);
        hd_metadata *entry = &model->metadata[place < 0 ? model->metadata_count++ : (size_t)place];
        hd_free(entry->value);
        entry->key = entry->key ? entry->key : hd_strdup(given->key);
        entry->value = hd_strdup(onnx_text(given->value));
        fits = entry->key && entry->value && hd_names_set(&places, given->key, entry - model->metadata);
    }
    hd_names_free(&places);
    return fits ? HD_OK : hd_fail_memory(err);
}

static hd_status import(onnx_importer *im, hd_model *model, hd_error **err) {
    const onnx_model *proto = im->proto;
    if (!proto->graph || proto->graph->output.count == 0)
        return hd_fail(err, HD_E_FORMAT, "it has no graph with outputs; it is truncated, or not an ONNX model");
    HD_TRY(hd_onnx_inline_functions(im, err));
    HD_TRY(check_operators(im, err));
    HD_TRY(define_symbols(im, err));
    HD_TRY(count_uses(im, err));
    HD_TRY(hd_onnx_find_parameters(im, err));
    HD_TRY(add_nodes(im, err));
    HD_TRY(add_outputs(im, err));
    return add_metadata(proto, model, err);
}

/* Writers go by field number: the IR version, or without it the producer's name or the graph. */
bool hd_onnx_recognise(const hd_buffer *contents) {
    char first = contents->data[0];
    return (first == 0x08 || first == 0x12 || first == 0x3a) &&
           !hd_onnx_is_tensor(contents->data, contents->size);
}

hd_status hd_onnx_import(hd_model *model, hd_model_source *source, hd_error **err) {
    onnx_model proto = {0};
    onnx_importer im = {
        .proto = &proto, .path = source->path, .graph = model->graph, .b = &model->graph->builder};
    hd_buffer bytes = source->contents;
    HD_TRY(hd_storage_borrow(bytes.data, bytes.size, hd_free, bytes.data, &im.file, err));
    source->contents = (hd_buffer){0};
    hd_status status = hd_pb_decode(&hd_onnx_model_table, bytes.data, bytes.size, &im.arena, &proto, err);
    if (status == HD_OK)
        status = import(&im, model, err);
    for (size_t i = 0; i < im.symbols.count; i++)
        hd_tensor_release(im.symbols.items[i]->tensor);
    hd_storage_release(im.file);
    hd_names_free(&im.symbol_index);
    hd_arena_free(&im.arena);
    return status;
}
