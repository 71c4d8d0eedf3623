#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "figures.h"
#include "inputs.h"
#include "models.h"
#include "paths.h"
#include "pictures.h"
#include "report.h"

static struct { flag inputs, outputs, out, top, labels; } flags;

static const option options[] = {
    {"input", OPTION_LIST, &flags.inputs, "[NAME=]FILE...",
     .help = ".npy, .npz, .pb, .csv, PNG or JPEG; by name, or in the model's order"},
    WEIGHTS_OPTION,
    {"outputs", OPTION_LIST, &flags.outputs, "A,B", .help = "the values to compute, inner ones too"},
    {"out", OPTION_TEXT, &flags.out, "FILE", .help = "save the outputs as .npz, or one as .npy or .png"},
    {"top", OPTION_INTEGER, &flags.top, "N", "print the N likeliest classes of each sample", 1, 0},
    {"labels", OPTION_TEXT, &flags.labels, "FILE", .help = "class names, one a line (default: the model's)"},
    {0}};

typedef struct results {
    hd_model *model;
    hd_session *session;
    hd_tensor **inputs, **outputs;
    size_t output_count;
} results;

typedef struct guess {
    size_t index;
    double probability;
} guess;

static int likelier_first(const void *left, const void *right) {
    const guess *a = left, *b = right;
    if (a->probability != b->probability)
        return a->probability > b->probability ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Applies softmax, unless the scores are probabilities already. */
static void rank_scores(const double *scores, size_t count, guess *guesses) {
    double least = INFINITY, most = -INFINITY, sum = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        least = fmin(least, scores[i]);
        most = fmax(most, scores[i]);
        sum += scores[i];
    }
    if (isnan(sum) || !isfinite(most))
        fail("the output holds values that are not finite, so its classes cannot be ranked");
    for (size_t i = 0; i < count; i++)
        total += exp(scores[i] - most);
    bool ready = least >= 0 && fabs(sum - 1) < 1e-3;
    for (size_t i = 0; i < count; i++)
        guesses[i] = (guess){i, ready ? scores[i] : exp(scores[i] - most) / total};
    qsort(guesses, count, sizeof *guesses, likelier_first);
}

static bool ends_in_sigmoid(const results *run) {
    hd_profile *layers;
    check(hd_session_list_layers(run->session, run->inputs, &layers, ERR));
    bool found = false;
    for (size_t i = hd_profile_row_count(layers); i-- > 0;) {
        hd_profile_row row = profile_row(layers, i);
        found = strcmp(row.operation, "Sigmoid") == 0;
        if (found || row.flops > 0)
            break;
    }
    hd_profile_release(layers);
    return found;
}

static json_t *report_guesses(const guess *guesses, size_t count, const hd_labels *labels) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        size_t index = guesses[i].index;
        const char *name = labels && index < hd_labels_count(labels) ? hd_labels_names(labels)[index] : NULL;
        json_t *entry = json_object();
        put(entry, "class", json_integer((json_int_t)index));
        put(entry, "name", name ? text_json(name) : json_null());
        put(entry, "probability", real_json(guesses[i].probability));
        push(list, entry);
        if (!common.json.given)
            say("%6.2f%%  %4zu%s%s", 100 * guesses[i].probability, index, name ? "  " : "", name ? name : "");
    }
    return list;
}

/* The scores that each sample has in the first output; 0 if that is no list of scores. */
static size_t count_scores(const results *run) {
    const hd_tensor *output = run->outputs[0];
    size_t rank = hd_tensor_rank(output);
    int64_t scores = 1;
    for (size_t axis = rank > 1 ? 1 : 0; axis < rank; axis++) {
        int64_t size = hd_tensor_dims(output)[axis];
        if (size != 1 && scores != 1)
            return 0;
        scores *= size;
    }
    return (size_t)scores;
}

static json_t *report_classes(const results *run, const hd_labels *labels) {
    size_t width = count_scores(run), classes = width == 1 ? 2 : width; /* one score tells two classes apart */
    const hd_tensor *output = run->outputs[0];
    if (width == 0)
        fail("output '%s' is %s, but --top needs one list of scores for each sample",
             hd_session_output_name(run->session, 0),
             dims_text(hd_tensor_rank(output), hd_tensor_dims(output), NULL).text);
    if (flags.labels.given && hd_labels_count(labels) != classes)
        fail("%s: it names %zu classes, but the model has %zu", flags.labels.text, hd_labels_count(labels),
             classes);
    hd_tensor *scores = converted(output, HD_FLOAT64);
    size_t samples = (size_t)hd_tensor_count(scores) / width, top = flags.top.given ? flags.top.integer : 5;
    bool squashed = width == 1 && ends_in_sigmoid(run);
    guess *guesses = need(calloc(classes, sizeof *guesses));
    json_t *all = json_array();
    for (size_t i = 0; i < samples; i++) {
        const double *row = (const double *)hd_tensor_data(scores) + i * width;
        double chance = squashed ? row[0] : 1 / (1 + exp(-row[0])), pair[] = {1 - chance, chance};
        rank_scores(width == 1 ? pair : row, classes, guesses);
        if (samples > 1 && !common.json.given) {
            if (samples == flags.inputs.count && hd_model_input_count(run->model) == 1)
                say("%s:", input_path(run->model, flags.inputs.items[i]));
            else
                say("sample %zu:", i);
        }
        push(all, report_guesses(guesses, top < classes ? top : classes, labels));
    }
    free(guesses);
    hd_tensor_release(scores);
    return all;
}

static void summarise(const char *name, const hd_tensor *output) {
    enum { MOST_SHOWN = 10 };
    hd_tensor *reals = converted(output, HD_FLOAT64);
    const double *values = hd_tensor_data(reals);
    int64_t count = hd_tensor_count(reals);
    double least = INFINITY, most = -INFINITY, sum = 0;
    say("%s: %s %s", name, hd_dtype_name(hd_tensor_dtype(output)),
        dims_text(hd_tensor_rank(output), hd_tensor_dims(output), NULL).text);
    for (int64_t i = 0; i < count; i++) {
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
        sum += values[i];
        if (i < MOST_SHOWN)
            printf(is_real_type(hd_tensor_dtype(output)) ? "  %.6g" : "  %.0f", values[i]);
    }
    if (count > MOST_SHOWN)
        printf("  ...\n  min %.6g, mean %.6g, max %.6g", least, sum / (double)count, most);
    if (count > 0)
        putchar('\n');
    hd_tensor_release(reals);
}

static void save_outputs(const results *run, const char *path) {
    if (has_extension(path, ".png")) {
        if (hd_tensor_rank(run->outputs[0]) == 2 && hd_tensor_dims(run->outputs[0])[0] == 1)
            fail("%s: the output is one row of %" PRId64 " numbers, which is no picture; save it as .npy", path,
                 hd_tensor_count(run->outputs[0]));
        check(hd_image_save(run->outputs[0], path, ERR));
        return;
    }
    hd_bundle *bundle;
    check(hd_bundle_create(&bundle, ERR));
    for (size_t i = 0; i < run->output_count; i++)
        check(hd_bundle_set(bundle, hd_session_output_name(run->session, i), run->outputs[i], ERR));
    check(hd_bundle_save(bundle, path, ERR));
    hd_bundle_release(bundle);
}

static json_t *describe_run(const results *run) {
    json_t *report = json_object(), *outputs = json_array();
    for (size_t i = 0; i < run->output_count; i++) {
        json_t *entry = json_object();
        put(entry, "name", text_json(hd_session_output_name(run->session, i)));
        put(entry, "dtype", text_json(hd_dtype_name(hd_tensor_dtype(run->outputs[i]))));
        put(entry, "shape", dims_json(hd_tensor_rank(run->outputs[i]), hd_tensor_dims(run->outputs[i])));
        push(outputs, entry);
    }
    put_device(report, run->session, NULL);
    put(report, "outputs", outputs);
    return report;
}

/* The first picture's own size, after any --resize and --crop. */
static size_t picture_hint(const load_request *request, shape_hint hints[MOST_HINTS]) {
    const char *path = request->files->count > 0 ? request->files->items[0] : "", *equals = strchr(path, '=');
    path = equals && !hd_is_image_file(path) ? equals + 1 : path;
    if (!hd_is_image_file(path))
        return 0;
    hd_image_options preparation = picture_preparation(NULL);
    hd_tensor *picture;
    check(hd_image_load(path, &preparation, &picture, ERR));
    hints[0] = (shape_hint){4, .dims = {-1, -1, hd_tensor_dims(picture)[2], hd_tensor_dims(picture)[3]}};
    hd_tensor_release(picture);
    return 1;
}

static results prepare(const char *path) {
    const char *out = flags.out.text;
    check_output("--out", out, ".npz .npy .png");
    check_distinct("--out", out, "the model", path);
    check_distinct_from_each("--out", out, "--weights", &model_flags.weights);
    load_request request = {.files = &flags.inputs, .outputs = &flags.outputs, .find_hints = picture_hint};
    results run = {.model = load_model_for(path, &request)};
    for (size_t i = 0; i < flags.inputs.count; i++)
        check_distinct("--out", out, "--input", input_path(run.model, flags.inputs.items[i]));
    if (!flags.inputs.given && !flags.outputs.given && hd_model_input_count(run.model) > 0)
        usage_error("--input is missing; %s takes %s", path, input_names(run.model));
    run.inputs = load_inputs(run.model, &flags.inputs);
    hd_session_options wanted = {sizeof wanted, (uint32_t)flags.outputs.count, flags.outputs.items};
    check(hd_session_create(run.model, &wanted, &run.session, ERR));
    run.output_count = hd_session_output_count(run.session);
    if (out && run.output_count != 1 && !has_extension(out, ".npz"))
        fail("%s: it holds one array, but there are %zu outputs; use .npz, or choose one with --outputs", out,
             run.output_count);
    run.outputs = need(calloc(run.output_count + 1, sizeof(hd_tensor *)));
    return run;
}

static void run_model(const char *const operands[]) {
    results run = prepare(operands[0]);
    hd_labels *labels = NULL;
    if (flags.labels.given)
        check(hd_labels_load(flags.labels.text, &labels, ERR));
    else if (!flags.outputs.given)
        labels = model_classes(run.model);
    check(hd_session_run(run.session, run.inputs, run.outputs, ERR));
    warn_if_untrained(run.model, operands[0]);

    json_t *report = describe_run(&run);
    bool classify = run.output_count > 0 && (flags.top.given || flags.labels.given ||
                                             (labels && !flags.out.given && count_scores(&run) > 0));
    if (classify)
        put(report, "top", report_classes(&run, labels));
    if (flags.out.given) {
        save_outputs(&run, flags.out.text);
        put(report, "saved", text_json(flags.out.text));
    }
    for (size_t i = 0; i < run.output_count && !classify && !flags.out.given && !common.json.given; i++)
        summarise(hd_session_output_name(run.session, i), run.outputs[i]);
    print_json(report);

    hd_labels_release(labels);
    release_tensors(run.outputs, run.output_count);
    release_tensors(run.inputs, hd_model_input_count(run.model));
    hd_session_release(run.session);
    hd_model_release(run.model);
}

const command run_command = {
    .name = "run",
    .summary = "run a model on arrays, pictures or a table",
    .usage = "hardy run MODEL [--weights FILE] --input [NAME=]FILE... [--outputs A,B] [--out FILE.npz]",
    .about =
        "Runs a model and saves its outputs, ranks its classes, or else prints a summary of each output.\n"
        "Pictures are prepared as they were for training, if Hardy trained the model, and fitted to its size.",
    .example = "hardy run resnet50.onnx --input cat.jpg --imagenet --top 5 --labels classes.txt",
    .operands = {"MODEL"},
    .more_operands = &flags.inputs,
    .groups = {{"Options", options}, {"Pictures", picture_options}, {"Caffe", caffe_options}},
    .run = run_model,
};
