#include <inttypes.h>
#include <string.h>

#include "figures.h"
#include "made_up.h"
#include "models.h"
#include "report.h"

static const option options[] = {SHAPE_OPTION, WEIGHTS_OPTION, OUTPUTS_OPTION, {0}};

typedef struct totals {
    int64_t parameters;
    double flops;
} totals;

static json_t *report_ports(const hd_model *model, const char *title, size_t count,
                            hd_port_info (*port_at)(const hd_model *, size_t)) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        hd_port_info port = port_at(model, i);
        json_t *entry = json_object();
        put(entry, "name", text_json(port.name));
        put(entry, "dtype", port.dtype == HD_NO_DTYPE ? json_null() : text_json(hd_dtype_name(port.dtype)));
        put(entry, "shape", port.rank < 0 ? json_null() : dims_json((size_t)port.rank, port.dims));
        push(list, entry);
        if (!common.json.given)
            say("%-11s %s: %s", title, port.name, port_text(&port));
    }
    return list;
}

/* Where sizes are free it tries some usual ones. NULL if the layers take none of them. */
static hd_profile *describe_layers(hd_model *model, int64_t *assumed) {
    static const int64_t picture_sizes[] = {224, 256, 32, 0}, other_sizes[] = {64, 128, 16, 0};
    bool is_free = has_free_sizes(model);
    const int64_t *size = is_free && input_port(model, 0).rank == 4 ? picture_sizes : other_sizes;
    hd_session *session;
    hd_profile *layers = NULL;
    check(hd_session_create(model, NULL, &session, ERR));
    for (bool last = false; !layers && !last; size++) {
        last = !is_free || size[1] == 0;
        hd_tensor **inputs = made_up_inputs(model, 1, *size, false);
        attempt(hd_session_list_layers(session, inputs, &layers, ERR),
                last ? "the layers are not listed; give the inputs' shapes with --input" : NULL);
        release_tensors(inputs, hd_model_input_count(model));
        *assumed = is_free ? *size : 0;
    }
    hd_session_release(session);
    return layers;
}

/* A layer of the file, with the arithmetic of its operators, which begin at *next. */
static hd_profile_row layer_row(const hd_model *model, size_t index, const hd_profile *operators,
                                size_t *next) {
    hd_layer_info layer = layer_at(model, index);
    hd_profile_row row = {.name = layer.name,
                          .operation = layer.type,
                          .rank = layer.rank < 0 ? 0 : (size_t)layer.rank,
                          .dims = layer.dims,
                          .parameters = layer.parameters};
    for (;
         *next < hd_profile_row_count(operators) && strcmp(profile_row(operators, *next).name, layer.name) == 0;
         ++*next)
        row.flops += profile_row(operators, *next).flops;
    return row;
}

static json_t *report_layers(const hd_model *model, const hd_profile *operators, totals *sum) {
    static const char *const headings[] = {"layer", "operator", "output", "parameters", "operations"};
    hd_table *table;
    check(hd_table_create("lllrr", headings, &table, ERR));
    json_t *list = json_array();
    size_t layers = hd_model_layer_count(model), next = 0;
    for (size_t i = 0; i < (layers ? layers : hd_profile_row_count(operators)); i++) {
        hd_profile_row row = layers ? layer_row(model, i, operators, &next) : profile_row(operators, i);
        sum->parameters += row.parameters;
        sum->flops += row.flops;
        hd_table_add(table, "%s", row.name);
        hd_table_add(table, "%s", row.operation);
        hd_table_add(table, "%s", row.dims ? dims_text(row.rank, row.dims, NULL).text : "");
        hd_table_add(table, "%s", row.parameters ? count_text(row.parameters).text : "");
        hd_table_add(table, "%s", row.flops > 0 ? count_text((int64_t)row.flops).text : "");
        json_t *entry = json_object();
        put(entry, "name", text_json(row.name));
        put(entry, "operator", text_json(row.operation));
        put(entry, "shape", row.dims ? dims_json(row.rank, row.dims) : json_null());
        put(entry, "parameters", json_integer(row.parameters));
        put(entry, "flops", real_json(row.flops));
        push(list, entry);
    }
    if (!common.json.given) {
        putchar('\n');
        check(hd_table_print(table, stdout, ERR));
        putchar('\n');
    }
    hd_table_release(table);
    return list;
}

/* The bytes of the weights and running statistics, and how many numbers they hold. */
static int64_t stored_bytes(const hd_model *model, int64_t *numbers) {
    hd_bundle *stored;
    check(hd_model_parameters(model, &stored, ERR));
    int64_t bytes = *numbers = 0;
    for (size_t i = 0; i < hd_bundle_count(stored); i++) {
        const hd_tensor *tensor = hd_bundle_tensor(stored, i);
        *numbers += hd_tensor_count(tensor);
        bytes += hd_tensor_count(tensor) * (int64_t)hd_dtype_size(hd_tensor_dtype(tensor));
    }
    hd_bundle_release(stored);
    return bytes;
}

static void report_totals(json_t *report, const hd_model *model, const hd_profile *layers, const totals *sum) {
    int64_t numbers, bytes = stored_bytes(model, &numbers), parameters = layers ? sum->parameters : numbers;
    uint64_t working = layers ? hd_profile_working_bytes(layers) : 0;
    put(report, "parameters", json_integer(parameters));
    put(report, "weight_bytes", json_integer(bytes));
    put(report, "flops", layers ? real_json(sum->flops) : json_null());
    put(report, "working_bytes", layers ? json_integer((json_int_t)working) : json_null());
    if (common.json.given)
        return;
    say("parameters  %s%s", count_text(parameters).text, layers ? "" : " (with any running statistics)");
    if (layers)
        say("operations  %sFLOP a run, a multiply-add counting two", metric_text(sum->flops).text);
    printf("memory      %s of weights", bytes_text((double)bytes).text);
    if (layers)
        printf(", and %s more to run", bytes_text((double)working).text);
    putchar('\n');
}

static void report_missing_weights(json_t *report, const hd_model *model) {
    json_t *names = json_array();
    size_t weighted = 0;
    for (size_t i = 0; i < hd_model_layer_count(model); i++) {
        hd_layer_info layer = layer_at(model, i);
        weighted += layer.parameters > 0 && !layer.lacks_weights;
        if (layer.lacks_weights)
            push(names, text_json(layer.name));
    }
    bool lists = model_flags.weights.given || weighted > 0;
    for (size_t i = 0; i < json_array_size(names) && lists && !common.json.given; i++)
        say("%-11s %s", i ? "" : "no weights", json_string_value(json_array_get(names, i)));
    if (json_array_size(names) > 0 && !lists && !common.json.given)
        say("no weights  all %zu layers that take any; give them with --weights", json_array_size(names));
    put(report, "layers_without_weights", names);
}

static void report_metadata(json_t *report, const hd_model *model) {
    static const char *const keys[] = {"classes", "input", "training"};
    static const char *const titles[] = {"classes", "preparation", "training"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *text = hd_model_metadata(model, lasting_text("hardy.%s", keys[i]));
        json_t *value = text ? json_loads(text, 0, NULL) : NULL;
        if (!value)
            continue;
        put(report, titles[i], value);
        if (common.json.given)
            continue;
        if (json_array_size(value) > 20)
            say("%-11s %zu", titles[i], json_array_size(value));
        else
            say("%-11s %s", titles[i], text);
    }
}

static void show_info(const char *const operands[]) {
    prefer_cpu();
    hd_model *model = load_model(operands[0], 0);
    json_t *report = json_object();
    put(report, "format", text_json(hd_model_format(model)));
    if (!common.json.given)
        say("model       %s (%s)", operands[0], hd_model_format(model));
    put(report, "inputs", report_ports(model, "input", hd_model_input_count(model), input_port));
    put(report, "outputs", report_ports(model, "output", hd_model_output_count(model), output_port));
    report_metadata(report, model);
    int64_t assumed = 0;
    hd_profile *layers = describe_layers(model, &assumed);
    totals sum = {0};
    put(report, "layers", layers ? report_layers(model, layers, &sum) : json_null());
    report_totals(report, model, layers, &sum);
    if (hd_model_layer_count(model) > 0)
        report_missing_weights(report, model);
    if (layers && assumed) {
        put(report, "assumed_size", json_integer(assumed));
        if (!common.json.given)
            say("Free sizes are taken as %" PRId64 ", and the batch as 1; --input sets others.", assumed);
    }
    print_json(report);
    hd_profile_release(layers);
    hd_model_release(model);
}

const command info_command = {
    .name = "info",
    .summary = "list a model's layers, shapes, parameters, operations and memory",
    .usage = "hardy info MODEL [--weights FILE] [--input NAME=SHAPE]",
    .about = "Lists the layers of a model, for a batch of one where the batch is free. Nothing is run.\n"
             "Of a Caffe net it names every layer that is not supported, and every one that is left without "
             "weights.",
    .example = "hardy info resnet50.onnx --input 8x3x224x224",
    .operands = {"MODEL"},
    .groups = {{"Options", options}, {"Caffe", caffe_options}},
    .run = show_info,
};
