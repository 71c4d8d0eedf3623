#include <stdlib.h>

#include "figures.h"
#include "made_up.h"
#include "models.h"
#include "report.h"

static struct { flag train, batch, runs, seconds, profile; } flags;

enum { MOST_RUNS = 1000000, FEWEST_RUNS = 5, WARM_UP_RUNS = 2, MOST_PROFILED_RUNS = 20 };

static const option options[] = {
    {"train", OPTION_SWITCH, &flags.train,
     .help = "time a step: forward, backward from the mean of the outputs, SGD with momentum"},
    SHAPE_OPTION,
    {"batch", OPTION_INTEGER, &flags.batch, "N", "the batch size (default: 1; with --train, the model's)", 1,
     0},
    {"runs", OPTION_INTEGER, &flags.runs, "N", "time exactly this many runs", 1, MOST_RUNS},
    {"seconds", OPTION_REAL, &flags.seconds, "X", "or run for this long, and at least 5 times (default: 2)", 0,
     0},
    {"profile", OPTION_SWITCH, &flags.profile, .help = "list each layer's time, share and GFLOP/s"},
    WEIGHTS_OPTION,
    OUTPUTS_OPTION,
    {0}};

/* It has a session or a trainer. */
typedef struct workload {
    hd_session *session;
    hd_trainer *trainer;
    hd_tensor **inputs, **outputs;
} workload;

static hd_trainer *create_trainer(hd_model *model) {
    /* The mean of the outputs has no least value, so the rate is tiny: the weights must stay finite. */
    hd_train_options recipe = {.struct_size = sizeof recipe,
                               .zeros = HD_ZERO_WEIGHT_DECAY | HD_ZERO_CLIP_NORM | HD_ZERO_WARMUP,
                               .optimizer = "sgd",
                               .schedule = "constant",
                               .loss = "mean",
                               .lr = 1e-8,
                               .momentum = 0.9};
    hd_trainer *trainer;
    check(hd_trainer_create(model, &recipe, &trainer, ERR));
    return trainer;
}

static void check_shapes(hd_model *model, const char *path) {
    for (size_t i = 0; i < hd_model_input_count(model); i++) {
        hd_port_info port = input_port(model, i);
        bool known = port.rank >= 0;
        for (int32_t axis = 1; axis < port.rank; axis++)
            known = known && port.dims[axis] >= 0;
        if (!known)
            fail("%s: input '%s' is %s; give its shape, as in --input %s=1x3x224x224", path, port.name,
                 port_text(&port), port.name);
        if (flags.batch.given && port.rank > 0 && port.dims[0] >= 0 && port.dims[0] != flags.batch.integer)
            check(hd_model_free_batch(model, ERR));
    }
}

static workload create_workload(hd_model *model) {
    workload work = {0};
    hd_train_options recipe = {.struct_size = sizeof recipe, .batch = 1};
    if (flags.train.given) {
        work.trainer = create_trainer(model);
        check(hd_trainer_get_options(work.trainer, &recipe, ERR));
    } else {
        check(hd_session_create(model, NULL, &work.session, ERR));
    }
    work.inputs = made_up_inputs(model, flags.batch.given ? flags.batch.integer : recipe.batch, 1, true);
    work.outputs = need(calloc(hd_model_output_count(model) + 1, sizeof(hd_tensor *)));
    return work;
}

/* In milliseconds. */
static double time_once(const workload *work) {
    double start = now();
    if (work->trainer) {
        check(hd_trainer_step(work->trainer, work->inputs, NULL, NULL, ERR));
    } else {
        check(hd_session_run(work->session, work->inputs, work->outputs, ERR));
        for (size_t i = 0; i < hd_session_output_count(work->session); i++)
            hd_tensor_release(work->outputs[i]);
    }
    return (now() - start) * 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Fills times in ascending order, and returns how many there are. */
static size_t measure(const workload *work, double times[MOST_RUNS]) {
    double seconds = flags.seconds.given ? flags.seconds.real : 2;
    for (int i = 0; i < WARM_UP_RUNS; i++)
        time_once(work);
    size_t count = 0, fewest = flags.runs.given ? (size_t)flags.runs.integer : FEWEST_RUNS;
    double end = flags.runs.given ? 0 : now() + seconds;
    do
        times[count++] = time_once(work);
    while (count < fewest || (now() < end && count < MOST_RUNS));
    qsort(times, count, sizeof *times, ascending);
    return count;
}

static json_t *report_profile(const workload *work, uint32_t runs) {
    static const char *const headings[] = {"layer", "operator", "kernel", "output", "ms", "share", "GFLOP/s"};
    hd_profile *profile;
    check(work->trainer ? hd_trainer_profile(work->trainer, work->inputs, NULL, runs, &profile, ERR)
                        : hd_session_profile(work->session, work->inputs, runs, &profile, ERR));
    double total = 0;
    for (size_t i = 0; i < hd_profile_row_count(profile); i++)
        total += profile_row(profile, i).seconds;
    hd_table *table;
    check(hd_table_create("llllrrr", headings, &table, ERR));
    json_t *list = json_array();
    for (size_t i = 0; i < hd_profile_row_count(profile); i++) {
        hd_profile_row row = profile_row(profile, i);
        double share = total > 0 ? row.seconds / total : 0;
        double rate = row.seconds > 0 ? row.flops / row.seconds * 1e-9 : 0;
        hd_table_add(table, "%s", row.name);
        hd_table_add(table, "%s", row.operation);
        hd_table_add(table, "%s", row.kernel);
        hd_table_add(table, "%s", dims_text(row.rank, row.dims, NULL).text);
        hd_table_add(table, "%.3f", row.seconds * 1e3);
        hd_table_add(table, "%.1f%%", 100 * share);
        hd_table_add(table, "%.1f", rate);
        json_t *entry = json_object();
        put(entry, "name", text_json(row.name));
        put(entry, "operator", text_json(row.operation));
        put(entry, "kernel", text_json(row.kernel));
        put(entry, "shape", dims_json(row.rank, row.dims));
        put(entry, "ms", real_json(row.seconds * 1e3));
        put(entry, "share", real_json(share));
        put(entry, "gflops", real_json(rate));
        push(list, entry);
    }
    if (!common.json.given) {
        check(hd_table_print(table, stdout, ERR));
        putchar('\n');
    }
    hd_table_release(table);
    hd_profile_release(profile);
    return list;
}

static void report_setting(json_t *report, const hd_model *model, const workload *work) {
    json_t *shapes = json_array();
    for (size_t i = 0; i < hd_model_input_count(model); i++) {
        const hd_tensor *input = work->inputs[i];
        push(shapes, dims_json(hd_tensor_rank(input), hd_tensor_dims(input)));
        if (!common.json.given)
            say("input %s: %s", input_port(model, i).name,
                dims_text(hd_tensor_rank(input), hd_tensor_dims(input), NULL).text);
    }
    put(report, "input_shapes", shapes);
    put(report, "threads", json_integer(hd_context_threads(context())));
    put(report, "instruction_set", text_json(hd_context_instruction_set(context())));
    put_device(report, work->session, work->trainer);
}

static void bench_model(const char *const operands[]) {
    if (flags.runs.given && flags.seconds.given)
        usage_error("give --runs or --seconds, not both");
    hd_model *model = load_model(operands[0], 0);
    check_shapes(model, operands[0]);
    workload work = create_workload(model);
    double *times = need(calloc(MOST_RUNS, sizeof *times));
    size_t runs = measure(&work, times);
    double median = (times[(runs - 1) / 2] + times[runs / 2]) / 2;

    json_t *report = json_object();
    put(report, "min_ms", real_json(times[0]));
    put(report, "median_ms", real_json(median));
    put(report, "runs", json_integer((json_int_t)runs));
    if (flags.profile.given)
        put(report, "profile", report_profile(&work, runs < MOST_PROFILED_RUNS ? runs : MOST_PROFILED_RUNS));
    report_setting(report, model, &work);
    if (!common.json.given)
        say("%s: min %.3f ms, median %.3f ms (runs %zu, threads %u, %s, %s)",
            work.trainer ? "training step" : "inference", times[0], median, runs, hd_context_threads(context()),
            hd_context_device(context()), hd_context_instruction_set(context()));
    print_json(report);

    free(times);
    free(work.outputs);
    release_tensors(work.inputs, hd_model_input_count(model));
    hd_trainer_release(work.trainer);
    hd_session_release(work.session);
    hd_model_release(model);
}

const command bench_command = {
    .name = "bench",
    .summary = "time a model's inference or its training step",
    .usage = "hardy bench MODEL [--train] [--input NAME=1x3x224x224] [--profile]",
    .about = "Times a model on made-up inputs, after a warm-up, and prints the least and the median time.",
    .example = "hardy bench resnet50.onnx --input 1x3x224x224 --threads 2 --profile",
    .operands = {"MODEL"},
    .groups = {{"Options", options}},
    .run = bench_model,
};
