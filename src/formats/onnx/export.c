/* From a lowered graph to a ModelProto, whose tensors are borrowed, and from that to files. */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "formats/onnx/lower.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/schema.h"
#include "tensor/element.h"

enum { SMALLEST_EXTERNAL = 1024, EXTERNAL_ALIGNMENT = 4096 };

typedef struct exporter {
    const hd_graph *graph;
    hd_arena arena;
    bool failed;              /* to allocate */
    const char **names;       /* for each value */
    hd_tensor **host_tensors; /* for each value */
    hd_names values, nodes;   /* the names in use; ONNX wants both kinds unique */
    onnx_model model;
    onnx_graph proto;
} exporter;

static void *noted(exporter *ex, void *allocation) {
    ex->failed |= !allocation;
    return allocation;
}

#define NEW(ex, type) ((type *)noted(ex, hd_arena_alloc(&(ex)->arena, 1, sizeof(type))))
#define APPEND(ex, list) ((__typeof__((list).items))noted(ex, HD_PB_APPEND(&(ex)->arena, list)))

static hd_pb_int number(int64_t value) {
    return (hd_pb_int){value, true};
}

static const char *printed(exporter *ex, const char *format, ...) HD_PRINTF(2, 3);
static const char *printed(exporter *ex, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *kept = noted(ex, hd_arena_vprintf(&ex->arena, format, arguments));
    va_end(arguments);
    return onnx_text(kept);
}

/* The wished name if it is free, else that with a number. */
static const char *claim(exporter *ex, hd_names *taken, const char *wish) {
    const char *name = wish;
    int64_t suffix = hd_names_find(taken, wish);
    while (!ex->failed && hd_names_find(taken, name) >= 0)
        name = printed(ex, "%s_%" PRId64, wish, ++suffix);
    ex->failed |= !hd_names_set(taken, name, 1) || (name != wish && !hd_names_set(taken, wish, suffix));
    return name;
}

/* Ports come first, since their names are promised; then the names that values have; then made-up ones. */
static void name_values(exporter *ex) {
    const hd_graph *graph = ex->graph;
    for (size_t i = 0; i < graph->input_count; i++)
        ex->names[graph->inputs[i].value] = claim(ex, &ex->values, graph->inputs[i].name);
    for (size_t i = 0; i < graph->output_count; i++) {
        const hd_port *port = &graph->outputs[i];
        const hd_value_info *value = &graph->values[port->value];
        if (hd_names_find(&ex->values, port->name) >= 0)
            continue;
        claim(ex, &ex->values, port->name);
        if (!ex->names[port->value] &&
            (value->kind == HD_VALUE_RESULT || strcmp(onnx_text(value->name), port->name) == 0))
            ex->names[port->value] = port->name;
    }
    for (size_t v = 1; v < graph->value_count; v++)
        if (!ex->names[v] && graph->values[v].name)
            ex->names[v] = claim(ex, &ex->values, graph->values[v].name);
    for (size_t v = 1; v < graph->value_count; v++) {
        const hd_node *node = hd_graph_producer(graph, (hd_value)v);
        if (!ex->names[v])
            ex->names[v] = claim(ex, &ex->values,
                                 node ? printed(ex, "%s/%s", node->layer, node->is.op->name) : "constant");
    }
    ex->names[HD_NONE] = "";
}

static void describe_port(exporter *ex, const hd_port *port, onnx_value_info *info) {
    onnx_type *type = NEW(ex, onnx_type);
    onnx_tensor_type *tensor_type = NEW(ex, onnx_tensor_type);
    onnx_shape *shape = NEW(ex, onnx_shape);
    if (!info || !type || !tensor_type || !shape)
        return;
    *info = (onnx_value_info){port->name, type};
    type->tensor_type = tensor_type;
    *tensor_type = (onnx_tensor_type){number(port->type.dtype), shape};
    for (int axis = 0; axis < port->type.rank; axis++) {
        onnx_dimension *dim = APPEND(ex, shape->dim);
        if (dim && port->type.dims[axis] >= 0)
            dim->dim_value = number(port->type.dims[axis]);
        else if (dim)
            dim->dim_param = port->symbols[axis];
    }
}

static void describe_tensor(const hd_type *type, const void *elements, onnx_tensor *proto) {
    proto->dims.items = (int64_t *)type->dims;
    proto->dims.count = (size_t)type->rank;
    proto->data_type = number(type->dtype);
    proto->raw_data = (hd_pb_bytes){elements, hd_type_bytes(type)};
}

static hd_status add_initializers(exporter *ex, hd_error **err) {
    for (size_t v = 1; v < ex->graph->value_count; v++) {
        const hd_value_info *value = &ex->graph->values[v];
        if (value->kind != HD_VALUE_CONSTANT && value->kind != HD_VALUE_VARIABLE)
            continue;
        onnx_tensor *proto = APPEND(ex, ex->proto.initializer);
        if (!proto)
            return hd_fail_memory(err);
        HD_TRY(hd_tensor_place(value->tensor, NULL, &ex->host_tensors[v], err));
        const hd_view *view = &ex->host_tensors[v]->view;
        describe_tensor(&view->type, hd_view_data(view), proto);
        proto->name = ex->names[v];
        if (value->kind == HD_VALUE_VARIABLE)
            proto->doc_string = value->role.is_statistic ? ONNX_DOC_STATISTIC : ONNX_DOC_WEIGHT;
        else if (hd_is_float(view->type.dtype))
            proto->doc_string = ONNX_DOC_CONSTANT;
    }
    return HD_OK;
}

/* Hardy holds ONNX's one list of names as a text with commas. */
static void add_activations(exporter *ex, const hd_attr *attr, onnx_node *node) {
    onnx_attribute *proto = *attr->text ? APPEND(ex, node->attribute) : NULL;
    if (!proto)
        return;
    *proto = (onnx_attribute){.name = attr->name, .type = number(ONNX_STRINGS)};
    for (const char *name = attr->text; *name; name += strspn(name, ", ")) {
        hd_pb_bytes word = {name, strcspn(name, ", ")}, *slot = APPEND(ex, proto->strings);
        if (slot)
            *slot = word;
        name += word.size;
    }
}

static void add_attribute(exporter *ex, const hd_attr *attr, onnx_node *node) {
    static const int types[] = {[HD_ATTR_INT] = ONNX_INT,
                                [HD_ATTR_REAL] = ONNX_FLOAT,
                                [HD_ATTR_TEXT] = ONNX_STRING,
                                [HD_ATTR_INTS] = ONNX_INTS,
                                [HD_ATTR_REALS] = ONNX_FLOATS};
    if (strcmp(attr->name, "activations") == 0) {
        add_activations(ex, attr, node);
        return;
    }
    bool empty = (attr->kind == HD_ATTR_INTS || attr->kind == HD_ATTR_REALS) && attr->count == 0;
    /* An empty list stands for the default, but a shape has none: that one is a scalar's. */
    onnx_attribute *proto = empty && strcmp(attr->name, "shape") != 0 ? NULL : APPEND(ex, node->attribute);
    if (!proto)
        return;
    *proto = (onnx_attribute){.name = attr->name, .type = number(types[attr->kind])};
    if (attr->kind == HD_ATTR_INT) {
        proto->i = number(attr->integer);
    } else if (attr->kind == HD_ATTR_REAL) {
        proto->f = (hd_pb_float){(float)attr->real, true};
    } else if (attr->kind == HD_ATTR_TEXT) {
        bool is_renamed = strcmp(node->op_type, "GridSample") == 0 && strncmp(attr->text, "bi", 2) == 0 &&
                          ex->model.opset_import.items[0].version.value >= 20;
        const char *text = is_renamed ? attr->text + 2 : attr->text;
        proto->s = (hd_pb_bytes){text, strlen(text)};
    } else if (attr->kind == HD_ATTR_INTS) {
        proto->ints.items = (int64_t *)attr->ints;
        proto->ints.count = (size_t)attr->count;
    } else if (noted(ex, hd_pb_extend(&ex->arena, &proto->floats, (size_t)attr->count, sizeof(float)))) {
        for (int i = 0; i < attr->count; i++)
            proto->floats.items[i] = (float)attr->reals[i];
    }
}

/* ConstantOfShape holds its one number in a tensor. */
static void add_filling(exporter *ex, const hd_operation *is, onnx_node *node) {
    onnx_attribute *proto = APPEND(ex, node->attribute);
    onnx_tensor *tensor = NEW(ex, onnx_tensor);
    hd_type *type = NEW(ex, hd_type);
    double *element = NEW(ex, double);
    if (!proto || !tensor || !type || !element)
        return;
    *type = HD_TYPE((hd_dtype)hd_int_attr(is, "dtype"), 1);
    hd_view view = hd_view_of_type(type);
    view.storage = &(hd_storage){.address = element};
    hd_set_real(&view, 0, hd_real_attr(is, "value"));
    describe_tensor(type, element, tensor);
    *proto = (onnx_attribute){.name = "value", .type = number(ONNX_TENSOR), .t = tensor};
}

static void add_name(exporter *ex, onnx_names *list, const char *name) {
    const char **slot = APPEND(ex, *list);
    if (slot)
        *slot = name;
}

static onnx_node *begin_node(exporter *ex, const char *op_type, const char *layer) {
    onnx_node *proto = APPEND(ex, ex->proto.node);
    if (proto)
        *proto = (onnx_node){.op_type = op_type, .name = claim(ex, &ex->nodes, *layer ? layer : op_type)};
    return proto;
}

static void add_node(exporter *ex, const hd_node *node) {
    onnx_node *proto = begin_node(ex, node->is.op->name, node->layer);
    if (!proto)
        return;
    for (int i = 0; i < node->input_count; i++)
        add_name(ex, &proto->input, ex->names[node->in[i]]);
    /* The next statistics serve Hardy's training, but ONNX has them only under training_mode. */
    bool has_one = node->is.op == &hd_op_batch_normalization && !hd_int_attr(&node->is, "training_mode");
    for (int i = 0; i < (has_one ? 1 : node->output_count); i++)
        add_name(ex, &proto->output, ex->names[node->out[i]]);
    if (node->is.op == &hd_op_constant_of_shape)
        add_filling(ex, &node->is, proto);
    else
        for (const hd_attr *attr = node->is.attrs; attr && attr->name; attr++)
            add_attribute(ex, attr, proto);
}

static void add_output(exporter *ex, const hd_port *declared) {
    hd_port renamed = *declared, *port = &renamed;
    const char *name = ex->names[port->value];
    /* An input that is overwritten in place cannot share its name with the result. */
    for (size_t i = 0; i < ex->graph->input_count; i++)
        if (ex->graph->inputs[i].value != port->value && strcmp(ex->graph->inputs[i].name, declared->name) == 0)
            port->name = claim(ex, &ex->values, declared->name);
    describe_port(ex, port, APPEND(ex, ex->proto.output));
    onnx_node *alias = strcmp(name, port->name) != 0 ? begin_node(ex, "Identity", port->name) : NULL;
    if (alias) {
        add_name(ex, &alias->input, name);
        add_name(ex, &alias->output, port->name);
    }
}

static void set_entry(onnx_entry *entry, const char *key, const char *value) {
    if (entry)
        *entry = (onnx_entry){key, value};
}

static hd_status describe_model(exporter *ex, const hd_model *model, hd_error **err) {
    const hd_graph *graph = ex->graph;
    ex->names = hd_arena_alloc(&ex->arena, graph->value_count, sizeof *ex->names);
    ex->host_tensors = hd_arena_alloc(&ex->arena, graph->value_count, sizeof *ex->host_tensors);
    onnx_opset *opset = APPEND(ex, ex->model.opset_import);
    if (!ex->names || !ex->host_tensors || !opset)
        return hd_fail_memory(err);
    *opset = (onnx_opset){"", number(hd_onnx_least_opset(graph))};
    /* No newer than the opset needs: runtimes refuse any that is newer than they are. */
    ex->model.ir_version = number(opset->version.value == HD_ONNX_OPSET ? 8 : 9);
    ex->model.producer_name = "hardy";
    ex->model.producer_version = hd_version();
    ex->model.graph = &ex->proto;
    ex->proto.name = "main";
    for (size_t i = 0; i < model->metadata_count; i++)
        set_entry(APPEND(ex, ex->model.metadata_props), model->metadata[i].key, model->metadata[i].value);
    name_values(ex);
    for (size_t i = 0; i < graph->input_count; i++)
        describe_port(ex, &graph->inputs[i], APPEND(ex, ex->proto.input));
    for (size_t i = 0; i < graph->node_count; i++)
        add_node(ex, &graph->nodes[i]);
    for (size_t i = 0; i < graph->output_count; i++)
        add_output(ex, &graph->outputs[i]);
    return ex->failed ? hd_fail_memory(err) : add_initializers(ex, err);
}

/* Moves the larger tensors from the model to the stream. */
static void write_external(exporter *ex, const char *location, FILE *stream) {
    static const char padding[EXTERNAL_ALIGNMENT];
    int64_t end = 0;
    for (size_t i = 0; i < ex->proto.initializer.count; i++) {
        onnx_tensor *tensor = &ex->proto.initializer.items[i];
        hd_pb_bytes bytes = tensor->raw_data;
        if (bytes.size < SMALLEST_EXTERNAL)
            continue;
        int64_t offset = hd_round_up(end, EXTERNAL_ALIGNMENT);
        fwrite(padding, 1, (size_t)(offset - end), stream);
        fwrite(bytes.data, 1, bytes.size, stream);
        end = offset + (int64_t)bytes.size;
        tensor->raw_data = (hd_pb_bytes){0};
        tensor->data_location = number(ONNX_EXTERNAL);
        const char *values[] = {location, printed(ex, "%" PRId64, offset), printed(ex, "%zu", bytes.size)};
        const char *keys[] = {"location", "offset", "length"};
        for (size_t k = 0; k < HD_COUNT(keys); k++)
            set_entry(APPEND(ex, tensor->external_data), keys[k], values[k]);
    }
}

static hd_status write_files(exporter *ex, const char *path, uint64_t largest_file, hd_error **err) {
    hd_output model, data = {0};
    HD_TRY(hd_output_open(&model, path, err));
    hd_status status = HD_OK;
    if (hd_pb_encoded_size(&hd_onnx_model_table, &ex->model) > largest_file) {
        const char *data_path = printed(ex, "%s.data", path), *slash = strrchr(data_path, '/');
        status = ex->failed ? hd_fail_memory(err) : hd_output_open(&data, data_path, err);
        if (status == HD_OK)
            write_external(ex, slash ? slash + 1 : data_path, data.stream);
    }
    if (status == HD_OK && ex->failed)
        status = hd_fail_memory(err);
    if (status == HD_OK && hd_pb_encoded_size(&hd_onnx_model_table, &ex->model) > largest_file)
        status = hd_fail(err, HD_E_UNSUPPORTED, "%s: even without its weights the model is too large for ONNX",
                         path);
    if (status == HD_OK)
        hd_pb_encode(&hd_onnx_model_table, &ex->model, model.stream);
    hd_output_group pair;
    hd_output_group_begin(&pair);
    if (status == HD_OK && data.stream)
        status = hd_output_commit(&data, err);
    if (status == HD_OK)
        status = hd_output_commit(&model, err);
    status = hd_output_group_end(&pair, status, err);
    hd_output_discard(&data);
    hd_output_discard(&model);
    return status;
}

hd_status hd_onnx_export(const hd_model *model, const char *path, uint64_t largest_file, hd_error **err) {
    hd_graph *graph;
    hd_status status = hd_onnx_lower(model->graph, &graph, err);
    if (status != HD_OK)
        return hd_error_within(err, status, "%s", path);
    exporter ex = {.graph = graph};
    status = describe_model(&ex, model, err);
    status =
        status == HD_OK ? write_files(&ex, path, largest_file, err) : hd_error_within(err, status, "%s", path);
    for (size_t v = 0; ex.host_tensors && v < graph->value_count; v++)
        hd_tensor_release(ex.host_tensors[v]);
    hd_names_free(&ex.values);
    hd_names_free(&ex.nodes);
    hd_arena_free(&ex.arena);
    hd_graph_destroy(graph);
    return status;
}
