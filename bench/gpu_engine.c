/* What bench/gpu.py needs of `hardy doctor --self-test` and `hardy bench`, on the engine alone, since the
 * command and the trainer need Jansson and libzip. $HARDY_DEVICE chooses the device.
 *
 *     gpu_engine self-test [quick]
 *     gpu_engine run|train MODEL.onnx INPUT OUTPUT SECONDS
 *
 * The two files hold bare float32 numbers: the model's one input, and its output or the first step's loss. It
 * prints the median milliseconds of a run, and then the operators that fell back on the CPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "formats/onnx/onnx.h"
#include "graph/autodiff.h"
#include "graph/program.h"
#include "hardy/doctor.h"
#include "ops/compose.h"
#include "tensor/element.h"

enum { FEWEST_RUNS = 3, MOST_RUNS = 100000 };

static hd_error *error;

static void check(hd_status status) {
    if (status == HD_OK)
        return;
    fprintf(stderr, "gpu_engine: %s\n", hd_error_message(error));
    exit(1);
}

static void on_warning(void *user, const char *message) {
    (void)user;
    fprintf(stderr, "gpu_engine: warning: %s\n", message);
}

static void on_row(void *user, const hd_self_test_row *row) {
    (void)user;
    puts(row->text);
    fflush(stdout);
}

static void infer(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *model) {
    const hd_graph *source = ((const hd_model *)model)->graph;
    const hd_value *map = hd_graph_inline(graph, source, inputs, &source->outputs[0].value, 1);
    outputs[0] = map ? map[source->outputs[0].value] : HD_NONE;
}

/* The step of `hardy bench --train`: backward from the mean, and SGD with momentum at the rate in input 1. */
static void train(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *model) {
    hd_builder *b = &graph->builder;
    infer(graph, inputs, outputs, model);
    outputs[0] = HD_APPLY_WITH(b, reduce_mean, HD_ATTRS(HD_INT("keepdims", 0)), outputs[0]);
    size_t count = 0, most = graph->value_count;
    hd_value *weights = hd_arena_alloc(&graph->arena, 2 * most, sizeof *weights), *gradients = weights + most;
    check(weights ? HD_OK : hd_fail_memory(&error));
    for (size_t v = 1; v < most; v++)
        if (graph->values[v].kind == HD_VALUE_VARIABLE && !graph->values[v].role.is_statistic)
            weights[count++] = (hd_value)v;
    hd_graph_gradients(graph, outputs[0], HD_NONE, weights, count, gradients);
    for (size_t i = 0; i < count && hd_b_ok(b); i++) {
        hd_tensor *zeros, *placed;
        check(hd_tensor_zeros(&graph->values[weights[i]].type, &zeros, &error));
        check(hd_tensor_place(zeros, graph->values[weights[i]].tensor->view.storage->device, &placed, &error));
        hd_value velocity = hd_graph_add_variable(graph, NULL, placed, HD_STATISTIC), updated[2];
        hd_b_emit(b, (hd_operation){&hd_op_sgd_update, HD_ATTRS(HD_REAL("momentum", 0.9))},
                  HD_VALUES(weights[i], gradients[i], velocity, inputs[1]), updated, 2);
        hd_b_assign(b, weights[i], updated[0]);
        hd_b_assign(b, velocity, updated[1]);
        hd_tensor_release(zeros);
        hd_tensor_release(placed);
    }
}

static hd_model *load_model(hd_context *context, const char *path) {
    hd_model *model;
    hd_model_source source = {.path = path};
    check(hd_file_read(path, &source.contents, &error));
    check(hd_model_create(context, path, "ONNX", &model, &error));
    check(hd_onnx_import(model, &source, &error));
    check(hd_graph_verify(model->graph, &error));
    hd_buffer_free(&source.contents);
    return model;
}

static hd_tensor *load_input(const hd_type *type, const char *path) {
    hd_buffer bytes = {0};
    hd_tensor *tensor;
    check(hd_file_read(path, &bytes, &error));
    if (bytes.size != hd_type_bytes(type))
        check(hd_fail(&error, HD_E_SHAPE, "%s does not hold %s", path, hd_type_text(type).text));
    check(hd_tensor_empty(type, &tensor, &error));
    memcpy(hd_view_data(&tensor->view), bytes.data, bytes.size);
    hd_buffer_free(&bytes);
    return tensor;
}

static int faster_first(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return a < b ? -1 : a > b;
}

static double median_seconds(hd_program *program, hd_tensor *const inputs[], double seconds) {
    static double times[MOST_RUNS];
    size_t runs = 0;
    for (double end = hd_now() + seconds; runs < FEWEST_RUNS || (hd_now() < end && runs < MOST_RUNS); runs++) {
        hd_tensor *output;
        double start = hd_now();
        check(hd_program_run(program, inputs, &output, &error));
        times[runs] = hd_now() - start;
        hd_tensor_release(output);
    }
    qsort(times, runs, sizeof *times, faster_first);
    return times[runs / 2];
}

static void time_model(hd_context *context, bool trains, char *const words[]) {
    hd_model *model = load_model(context, words[0]);
    if (trains)
        check(hd_model_place(model, &error));
    hd_tensor *inputs[2] = {load_input(&model->graph->inputs[0].type, words[1])}, *output;
    check(hd_tensor_zeros(&HD_TYPE(HD_FLOAT32, 3), &inputs[1], &error));
    hd_set_real(&inputs[1]->view, 0, 1e-8);
    hd_program *program;
    const hd_program_spec spec = {trains ? train : infer, model, 1 + trains, 1, .training = trains};
    check(hd_program_create(context, &spec, &program, &error));
    check(hd_program_run(program, inputs, &output, &error));
    check(hd_file_write(words[2], hd_view_data(&output->view), hd_type_bytes(&output->view.type), &error));
    hd_tensor_release(output);
    printf("%.4f", 1e3 * median_seconds(program, inputs, strtod(words[3], NULL)));
    for (size_t i = 0; hd_program_cpu_fallback(program, i); i++)
        printf(" %s", hd_program_cpu_fallback(program, i));
    putchar('\n');
}

int main(int count, char *arguments[]) {
    bool tests = count > 1 && strcmp(arguments[1], "self-test") == 0;
    if (!tests && count != 6) {
        fputs("usage: see bench/gpu_engine.c, or run bench/gpu.py\n", stderr);
        return 2;
    }
    hd_context *context;
    check(hd_context_create(&(hd_context_options){sizeof(hd_context_options), .on_warning = on_warning},
                            &context, &error));
    if (tests)
        check(hd_self_test(context,
                           &(hd_self_test_options){sizeof(hd_self_test_options), count > 2, .on_row = on_row},
                           &error));
    else
        time_model(context, strcmp(arguments[1], "train") == 0, arguments + 2);
    return 0;
}
