#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "datasets.h"
#include "fitting.h"
#include "models.h"
#include "paths.h"
#include "pictures.h"
#include "report.h"

static struct {
    flag validation, augment, standardize, no_standardize;
    flag freeze, freeze_body, replace_head, keep_head;
} flags;

static const option sample_options[] = {
    {"validation", OPTION_REAL, &flags.validation, "FRACTION", "hold out this share of the training data", 0,
     0.99},
    {"augment", OPTION_CHOICE, &flags.augment, "flip|crop|flip,crop",
     .help = "mirror or crop a folder's pictures at random"},
    {"standardize", OPTION_SWITCH, &flags.standardize,
     .help = "scale the features inside the model (default: for a new network on a table)"},
    {"no-standardize", OPTION_SWITCH, &flags.no_standardize, .help = "take a table's numbers as they are"},
    {0}};

static const option tuning_options[] = {
    WEIGHTS_OPTION,
    {"replace-head", OPTION_MAYBE_INTEGER, &flags.replace_head, "[N]",
     "give the last layer fresh weights, for N outputs or the data's classes", 1, 0},
    {"keep-head", OPTION_SWITCH, &flags.keep_head,
     .help = "do not shrink it to the classes of a folder of pictures"},
    {"freeze", OPTION_LIST, &flags.freeze, "PATTERN",
     .help = "keep these layers as they are, as 'layer1*'; may repeat"},
    {"freeze-body", OPTION_SWITCH, &flags.freeze_body, .help = "replace the head, and train nothing else"},
    {0}};

static bool replaces_head(void) {
    return flags.replace_head.given || flags.freeze_body.given;
}

static void check_flags(const char *model_path) {
    if (hd_is_solver_file(model_path))
        usage_error("%s is a solver, whose net names its own data; leave out --data, or give a net",
                    model_path);
    if (flags.keep_head.given && replaces_head())
        usage_error("--keep-head contradicts --replace-head and --freeze-body");
    if (flags.standardize.given && flags.no_standardize.given)
        usage_error("--standardize contradicts --no-standardize");
    check_data_flags(model_path);
    check_fit_flags(model_path, ".onnx .npz .caffemodel .h5 .nippy .params");
    check_distinct_from_fit_files("--confusion", data_flags.confusion.text);
    check_distinct_from_fit_files("--data", data_flags.path.text);
}

/* tied is the one batch size that the model allows, or 0. */
static void renew_trainer(training *run, int64_t tied, double lr, int64_t epochs) {
    hd_train_options recipe = recipe_from_flags();
    recipe.loss = data_flags.loss.text;
    if (is_mxnet(run->model) && recipe.optimizer && strcasecmp(recipe.optimizer, "sgd") == 0)
        recipe.optimizer = "classic_sgd"; /* whose momentum holds the rate */
    recipe.batch = recipe.batch ? recipe.batch : tied;
    recipe.epochs = epochs;
    recipe.lr = lr;
    hd_trainer_release(run->trainer);
    check(hd_trainer_create(run->model, &recipe, &run->trainer, ERR));
}

static hd_dataset *open_training_data(const training *run) {
    /* The seed stays 0, so that runs of any seed are judged on the same samples. */
    hd_dataset_options options = {.outputs = flags.replace_head.integer,
                                  .validation_fraction = flags.validation.real};
    if (flags.augment.given)
        options.augment = (strstr(flags.augment.text, "flip") ? HD_AUGMENT_FLIP : 0) |
                          (strstr(flags.augment.text, "crop") ? HD_AUGMENT_CROP : 0);
    return open_dataset(run->model, run->trainer, options, replaces_head());
}

/* Cortex's batch norm takes 0.9 of its statistics from the last batch, which Cortex dropped if it was short. It
 * gives the batch that later trainers are to have by default. */
static int64_t fill_last_batch(training *run, int64_t tied) {
    bool normalises = false;
    for (size_t i = 0; is_cortex(run->model) && i < hd_model_layer_count(run->model); i++)
        normalises |= strcmp(layer_at(run->model, i).type, "batch-normalization") == 0;
    int64_t count = hd_dataset_count(run->dataset, HD_PART_TRAINING);
    int64_t given = recipe_of(run->trainer).batch, batch = given;
    while (batch < count && count % batch != 0 && (count % batch == 1 || 2 * (count % batch) < batch))
        batch++;
    if (!normalises || batch == given || fit_flags.resume.given)
        return tied;
    if (fit_flags.batch.given) {
        warn("batch norm will take most of its statistics from a last batch of %" PRId64 "; --batch %" PRId64
             " leaves a larger one",
             count % given, batch);
        return tied;
    }
    renew_trainer(run, batch, fit_flags.lr.real, fit_flags.epochs.integer);
    note("the batch is %" PRId64 ", so that the last is not too short for batch norm (see --batch)", batch);
    return batch;
}

static bool is_new_network(const training *run) {
    const char *format = hd_model_format(run->model);
    return (strcmp(format, "json") == 0 || is_caffe(run->model) || is_mxnet(run->model)) &&
           !model_flags.weights.given;
}

/* A network that was trained elsewhere, given a folder of pictures. */
static bool is_fine_tuning(const training *run) {
    return strcmp(hd_model_format(run->model), "json") != 0 && !is_new_network(run) &&
           !hd_model_metadata(run->model, "hardy.training") &&
           strcmp(describe_dataset(run->dataset).kind, "images") == 0;
}

/* The rate for a fresh network, or the huge first losses of a head for other classes, would wreck its features.
 */
static void fine_tune_by_default(training *run, int64_t tied) {
    hd_dataset_info data = describe_dataset(run->dataset);
    hd_port_info output = output_port(run->model, 0);
    int64_t outputs = output.rank > 1 ? output.dims[1] : 0, classes = (int64_t)data.class_count;
    bool must_fit_symbol = fit_flags.save.given && has_extension(fit_flags.save.text, ".params");
    if (!replaces_head() && !flags.keep_head.given && !must_fit_symbol &&
        !hd_model_metadata(run->model, "hardy.classes") && classes > 1 && outputs > classes &&
        attempt(hd_model_replace_head(run->model, classes, (uint64_t)fit_flags.seed.integer, ERR),
                "the head stays"))
        note("fine-tuning: a new head for %" PRId64 " classes replaces the one for %" PRId64
             " (see --keep-head)",
             classes, outputs);
    if (fit_flags.lr.given || fit_flags.resume.given || flags.freeze_body.given)
        return;
    double lr = recipe_of(run->trainer).lr / 10;
    renew_trainer(run, tied, lr, fit_flags.epochs.integer);
    note("fine-tuning: the rate is a tenth of the default (see --lr)");
}

static bool is_table(const training *run) {
    return strcmp(describe_dataset(run->dataset).kind, "csv") == 0;
}

static bool model_sets_length(const hd_model *model) {
    const char *text = hd_model_metadata(model, "hardy.training");
    json_t *settings = text ? json_loads(text, 0, NULL) : NULL;
    bool sets = json_object_get(settings, "epochs") || json_object_get(settings, "steps");
    json_decref(settings);
    return sets;
}

/* The usual epochs of a small table are too few steps to learn in, and more cost next to nothing. */
static void lengthen_by_default(training *run, int64_t tied) {
    enum { FEWEST_STEPS = 1000 };
    if (fit_flags.epochs.given || fit_flags.steps.given || fit_flags.resume.given ||
        model_sets_length(run->model))
        return;
    hd_train_options recipe = recipe_of(run->trainer);
    int64_t steps_per_epoch = (hd_dataset_count(run->dataset, HD_PART_TRAINING) - 1) / recipe.batch + 1;
    int64_t epochs = (FEWEST_STEPS - 1) / steps_per_epoch + 1;
    if (epochs <= recipe.epochs)
        return;
    renew_trainer(run, tied, fit_flags.lr.real, epochs);
    note("the table is small, so the run has %" PRId64 " epochs (see --epochs)", epochs);
}

/* Weights that come from elsewhere expect the numbers that they were trained on. */
static void standardize(const training *run) {
    bool is_new = strcmp(hd_model_format(run->model), "json") == 0 && !model_flags.weights.given;
    if (!flags.standardize.given && (flags.no_standardize.given || !is_new || !is_table(run)))
        return;
    check(hd_trainer_standardize(run->trainer, run->dataset, ERR));
    if (!flags.standardize.given)
        note("the model standardises the table's columns itself (see --no-standardize)");
}

/* Freezing comes first, so that no pattern catches the new head. */
static void adapt_model(const training *run) {
    for (size_t i = 0; i < flags.freeze.count; i++)
        check(hd_model_set_frozen(run->model, flags.freeze.items[i], true, ERR));
    if (flags.freeze_body.given)
        check(hd_model_set_frozen(run->model, "*", true, ERR));
    if (!replaces_head())
        return;
    hd_dataset_info data = describe_dataset(run->dataset);
    int64_t outputs = data.targets == HD_TARGETS_CLASSES ? (int64_t)data.class_count : data.target_dims[0];
    if (data.class_count == 2 && data_flags.loss.given &&
        strcmp(data_flags.loss.text, "binary_cross_entropy") == 0)
        outputs = 1;
    check(hd_model_replace_head(run->model, flags.replace_head.integer ? flags.replace_head.integer : outputs,
                                (uint64_t)fit_flags.seed.integer, ERR));
    check(hd_model_set_metadata(run->model, "hardy.classes", NULL, ERR));
}

/* With nothing held out it uses the training samples, unless the run was too short to have seen them all. */
static hd_status evaluate_at_end(training *run, const hd_fit_options *watch) {
    hd_train_options recipe = recipe_of(run->trainer);
    int64_t step = hd_trainer_step_count(run->trainer);
    hd_part part = hd_dataset_count(run->dataset, HD_PART_VALIDATION) ? HD_PART_VALIDATION
                   : hd_dataset_count(run->dataset, HD_PART_TEST)     ? HD_PART_TEST
                                                                      : HD_PART_TRAINING;
    bool seen_all = step > (hd_dataset_count(run->dataset, HD_PART_TRAINING) - 1) / recipe.batch;
    if (run->evaluated_at == step || (part == HD_PART_TRAINING && !seen_all && !data_flags.confusion.given))
        return HD_OK;
    run->evaluated_at = step;
    return hd_trainer_evaluate(run->trainer, run->dataset, part, watch, &run->evaluation, ERR);
}

static void draw_confusion(const training *run, json_t *report) {
    const char *confusion = plot_path(run, &data_flags.confusion, "confusion");
    if (data_flags.confusion.given && !run->evaluation.confusion)
        warn("there is no confusion matrix for these targets");
    if (confusion && run->evaluation.confusion &&
        attempt(save_confusion(&run->evaluation, run->dataset, confusion, ERR),
                "the confusion matrix is not drawn"))
        report_file(report, "confusion", "confusion matrix", confusion);
}

/* What the save would refuse is refused before the training. */
static void check_save(const hd_model *model) {
    const char *path = fit_flags.save.text;
    if (path && flags.standardize.given && (is_caffe(model) || is_mxnet(model)) &&
        !has_extension(path, ".onnx"))
        usage_error("--save %s: the weights of a %s have no place for --standardize; end the name in .onnx",
                    path, is_caffe(model) ? "prototxt" : "symbol");
    bool stays_cortex = is_cortex(model) && !flags.standardize.given;
    check_output("--save", path,
                 is_caffe(model)   ? ".onnx .npz .caffemodel .h5"
                 : is_mxnet(model) ? ".onnx .npz .params"
                 : stays_cortex    ? ".onnx .npz .nippy"
                                   : ".onnx .npz");
}

static void train_model(const char *const operands[]) {
    check_flags(operands[0]);
    training run = {.model_path = operands[0]};
    run.model =
        load_model_for_data(run.model_path, (uint64_t)fit_flags.seed.integer, fit_flags.batch.integer, true);
    check_save(run.model);
    int64_t tied = free_batch(run.model);
    renew_trainer(&run, tied, fit_flags.lr.real, fit_flags.epochs.integer);
    run.dataset = open_training_data(&run);
    tied = fill_last_batch(&run, tied);
    if (is_fine_tuning(&run))
        fine_tune_by_default(&run, tied);
    if (is_table(&run))
        lengthen_by_default(&run, tied);
    adapt_model(&run);
    standardize(&run);
    resume_training(&run);
    hd_fit_options watch = watch_training(&run);
    hd_status status = hd_trainer_fit(run.trainer, run.dataset, &watch, ERR);
    end_training(&run, status == HD_OK ? evaluate_at_end(&run, &watch) : status);

    if (fit_flags.save.given)
        check_saved(&run, hd_model_save(run.model, fit_flags.save.text, ERR));
    json_t *report = report_training(&run);
    draw_confusion(&run, report);
    print_json(report);
    hd_dataset_release(run.dataset);
    hd_trainer_release(run.trainer);
    hd_model_release(run.model);
}

const command train_command = {
    .name = "train",
    .summary = "train or fine-tune a model",
    .usage = "hardy train MODEL --data PATH [--epochs N] [--batch N] [--optimizer NAME] [--lr X] [--save FILE]",
    .about = "Trains an ONNX, JSON, Caffe, MXNet or Cortex model, and draws a learning curve and a confusion "
             "matrix\n"
             "beside --save. Training settings in the model come before the defaults below, and flags before\n"
             "both. Ctrl-C finishes the step and saves a checkpoint.",
    .example = "hardy train examples/fashion/net.json --data /usr/share/datasets/fashion-mnist --save m.onnx",
    .operands = {"MODEL"},
    .groups = {{"Data", data_options},
               {"Samples", sample_options},
               {"Recipe", recipe_options},
               {"Fine-tuning", tuning_options},
               {"Files", fit_file_options},
               {"Pictures", picture_options}},
    .run = train_model,
    .spans_ranks = true,
    .other_form = &train_solver_command,
};
