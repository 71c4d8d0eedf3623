#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "made_up.h"
#include "models.h"
#include "paths.h"
#include "report.h"

static struct { flag seed, no_check; } flags;

static const option options[] = {
    WEIGHTS_OPTION,
    SHAPE_OPTION,
    OUTPUTS_OPTION,
    {"seed", OPTION_INTEGER, &flags.seed, "N", "for the weights that no file holds (default: 0)", 0, 0},
    {"no-check", OPTION_SWITCH, &flags.no_check, .help = "do not run the saved model beside the original"},
    {0}};

/* Made-up inputs, and what the original makes of them. It has no outputs if they did not suit. */
typedef struct sample {
    hd_tensor **inputs, **outputs;
    size_t input_count, output_count;
} sample;

/* NULL if the model does not run. */
static hd_tensor **run_once(hd_model *model, hd_tensor **inputs, const char *consequence) {
    hd_session *session;
    hd_tensor **outputs = need(calloc(hd_model_output_count(model) + 1, sizeof *outputs));
    bool ran = attempt(hd_session_create(model, NULL, &session, ERR), consequence) &&
               attempt(hd_session_run(session, inputs, outputs, ERR), consequence);
    hd_session_release(session);
    if (!ran)
        free(outputs);
    return ran ? outputs : NULL;
}

static sample take_sample(hd_model *model) {
    static const int64_t sizes[] = {64, 224, 256};
    sample taken = {0};
    for (size_t i = 0, tries = has_free_sizes(model) ? COUNT(sizes) : 1; i < tries && !taken.outputs; i++) {
        release_tensors(taken.inputs, taken.input_count);
        taken.input_count = hd_model_input_count(model);
        taken.inputs = made_up_inputs(model, 1, sizes[i], true);
        taken.outputs = run_once(
            model, taken.inputs,
            i + 1 < tries ? NULL
                          : "the saved model is not checked, for a made-up input does not suit the original");
    }
    taken.output_count = taken.outputs ? hd_model_output_count(model) : 0;
    return taken;
}

/* The largest difference, as a share of the largest magnitude. */
static double difference(const hd_tensor *wanted, const hd_tensor *got) {
    size_t rank = hd_tensor_rank(wanted);
    if (rank != hd_tensor_rank(got) ||
        memcmp(hd_tensor_dims(wanted), hd_tensor_dims(got), rank * sizeof(int64_t)) != 0)
        return INFINITY;
    hd_tensor *reals[] = {converted(wanted, HD_FLOAT64), converted(got, HD_FLOAT64)};
    const double *a = hd_tensor_data(reals[0]), *b = hd_tensor_data(reals[1]);
    double largest = 0, worst = 0;
    for (int64_t i = 0, count = hd_tensor_count(wanted); i < count; i++) {
        largest = isfinite(a[i]) ? fmax(largest, fabs(a[i])) : largest;
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            worst = isnan(a[i] - b[i]) ? INFINITY : fmax(worst, fabs(a[i] - b[i]));
    }
    hd_tensor_release(reals[0]);
    hd_tensor_release(reals[1]);
    return worst > 0 ? worst / largest : 0;
}

static double tolerance(const hd_tensor *output) {
    return hd_dtype_size(hd_tensor_dtype(output)) == 2 ? 2e-2 : 1e-4;
}

static void remove_model(const char *path) {
    remove(path);
    remove(lasting_text("%s.data", path));
}

/* Gives the largest difference. An existing file is replaced only once a trial beside it has passed. */
static double save_and_check(const hd_model *model, const char *out, const sample *taken) {
    const char *trial = access(out, F_OK) == 0 ? lasting_text("%s.%ld.onnx", out, (long)getpid()) : out;
    check(hd_model_save(model, trial, ERR));
    hd_model *saved;
    bool loaded = attempt(hd_model_load(context(), trial, NULL, &saved, ERR), "the saved model does not load");
    hd_tensor **outputs = loaded ? run_once(saved, taken->inputs, "the saved model does not run") : NULL;
    const char *fault = outputs ? NULL : "it failed its check";
    double worst = 0;
    for (size_t i = 0; outputs && i < taken->output_count; i++) {
        double found = difference(taken->outputs[i], outputs[i]);
        if (found > tolerance(outputs[i]))
            fault = lasting_text("its output '%s' differs from the original's by %.2g of the largest value",
                                 output_port(model, i).name, found);
        worst = fmax(worst, found);
    }
    release_tensors(outputs, outputs ? taken->output_count : 0);
    hd_model_release(saved);
    if (fault || trial != out)
        remove_model(trial);
    if (fault)
        fail("%s is not saved: %s; --no-check saves it all the same", out, fault);
    if (trial != out)
        check(hd_model_save(model, out, ERR));
    return worst;
}

static void free_sizes(hd_model *model, const char *path) {
    if (is_caffe(model) && attempt(hd_model_free_sizes(model, ERR), NULL))
        return;
    if (!attempt(hd_model_free_batch(model, ERR), NULL))
        note("%s: its layers tie it to one batch size, so that size stays", path);
}

static void convert_model(const char *const operands[]) {
    prefer_cpu();
    const char *out = operands[1];
    check_output("the output", out, ".onnx .npz .caffemodel .h5 .nippy .params");
    hd_model *model = load_model(operands[0], (uint64_t)flags.seed.integer);
    bool is_onnx = has_extension(out, ".onnx");
    if (is_onnx && (is_caffe(model) || is_mxnet(model)))
        warn_if_untrained(model, operands[0]);
    sample taken = is_onnx && !flags.no_check.given ? take_sample(model) : (sample){0};
    if (is_onnx && !model_flags.shapes.given)
        free_sizes(model, operands[0]);
    double worst = NAN;
    if (taken.outputs)
        worst = save_and_check(model, out, &taken);
    else
        check(hd_model_save(model, out, ERR));
    json_t *report = json_object();
    put(report, "saved", text_json(out));
    put(report, "difference", real_json(worst));
    print_json(report);
    if (taken.outputs)
        note("checked on a sample input: the largest relative difference is %.2g", worst);
    if (!common.json.given)
        say("saved %s", out);
    release_tensors(taken.inputs, taken.input_count);
    release_tensors(taken.outputs, taken.output_count);
    hd_model_release(model);
}

const command convert_command = {
    .name = "convert",
    .summary = "save a model as ONNX, or its parameters as .npz",
    .usage = "hardy convert MODEL [--weights FILE] [--input NAME=SHAPE] [--outputs A,B] OUT.onnx",
    .about = "Saves a model as standard ONNX, then loads that and runs both on a sample input, to check it.\n"
             "The batch, and a Caffe net's image size, are left free where the layers allow, unless --input "
             "sets them.\n"
             "A Caffe net's weights can also be saved as .caffemodel or .caffemodel.h5, a Cortex network "
             "as .nippy,\nand an MXNet symbol's weights as .params.",
    .example = "hardy convert deploy.prototxt --weights net.caffemodel net.onnx",
    .operands = {"MODEL", "OUT.onnx"},
    .groups = {{"Options", options}, {"Caffe", caffe_options}},
    .run = convert_model,
};
