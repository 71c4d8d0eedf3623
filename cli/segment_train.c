#include <string.h>

#include "datasets.h"
#include "fitting.h"
#include "models.h"
#include "paths.h"
#include "report.h"
#include "segment.h"

static flag data, validation, loss;

static const option options[] = {
    {"data", OPTION_TEXT, &data, "DIR", .help = "imagesTr and labelsTr, or NAME.mhd and NAME_segmentation.mhd"},
    {"validation", OPTION_REAL, &validation, "FRACTION",
     "hold out this share of the scans, and score them at the end", 0, 0.99},
    {"loss", OPTION_CHOICE, &loss, "dice|dice_cross_entropy|cross_entropy|binary_cross_entropy",
     .help = "(default: the model's own, else dice)"},
    WEIGHTS_OPTION,
    OUTPUTS_OPTION,
    {0}};

static bool on_scan(void *user, int64_t done, int64_t total) {
    (void)user;
    show_progress("preparing", done, total, NULL);
    return true;
}

/* A Caffe net with a loss has other layers for testing, or the same ones in another mode. These are opened
 * before the run, so that a fault in them costs nothing. Gives false if one model serves both phases. */
static bool open_phases(const char *path, segmenting *trained, segmenting *tested) {
    uint64_t seed = (uint64_t)fit_flags.seed.integer;
    model_flags.phase = (flag){.given = true, .text = "TRAIN"};
    hd_model *model = load_model(path, seed);
    bool has_phases = is_caffe(model) && hd_model_metadata(model, "hardy.loss");
    if (is_caffe(model) && !has_phases) { /* a deploy file, which may lack even its fillers */
        hd_model_release(model);
        model_flags.phase = (flag){0};
        model = load_model_to_train(path, seed);
    }
    open_segmenter(trained, model);
    if (!has_phases)
        return false;
    model_flags.phase.text = "TEST";
    model_flags.weights.count = 0;
    open_segmenter(tested, load_model(path, 0));
    return true;
}

static void copy_learning(const hd_model *from, hd_model *to) {
    hd_bundle *learnt, *blank;
    check(hd_model_parameters(from, &learnt, ERR));
    check(hd_model_parameters(to, &blank, ERR));
    for (size_t i = 0; i < hd_bundle_count(blank); i++) {
        const hd_tensor *tensor = hd_bundle_find(learnt, hd_bundle_name(blank, i));
        if (tensor)
            check(hd_tensor_set(hd_bundle_tensor(blank, i), tensor, ERR));
    }
    hd_bundle_release(learnt);
    hd_bundle_release(blank);
    const char *const keys[] = {"hardy.classes", "hardy.training"};
    for (size_t i = 0; i < COUNT(keys); i++)
        check(hd_model_set_metadata(to, keys[i], hd_model_metadata(from, keys[i]), ERR));
}

/* V-Net's run takes days, and its solver takes a snapshot this often. */
static void checkpoint_by_default(const training *run) {
    enum { PERIOD = 500 };
    hd_train_options recipe = recipe_of(run->trainer);
    if (!is_caffe(run->model))
        return;
    if (!fit_flags.checkpoint_every.given)
        fit_flags.checkpoint_every.integer = PERIOD;
    if (fit_flags.checkpoint.given || (recipe.steps > 0 && recipe.steps <= PERIOD))
        return;
    fit_flags.checkpoint = (flag){.given = true, .text = unused_path(default_stem(run), ".checkpoint")};
    note("a checkpoint goes to %s every %d steps (see --checkpoint)", fit_flags.checkpoint.text, PERIOD);
}

static void train_segmenter(const char *const operands[]) {
    check_fit_flags(operands[0], ".onnx .npz .caffemodel .h5");
    hd_cases *cases = open_labelled_cases(data.text);
    check(
        hd_cases_hold_out(cases, validation.real, 0, ERR)); /* runs of any seed are judged on the same scans */
    segmenting s, tested = {0};
    segmenting *result = open_phases(operands[0], &s, &tested) ? &tested : &s;
    training run = {.model_path = operands[0], .model = s.model};
    hd_train_options recipe = recipe_from_flags();
    recipe.loss = loss.text;
    check(hd_segmenter_create_trainer(s.segmenter, &recipe, &run.trainer, ERR));
    if (!is_caffe(s.model))
        check_output("--save", fit_flags.save.text, ".onnx .npz");
    if (fit_flags.resume.given)
        check(hd_segmenter_resume(s.segmenter, run.trainer, fit_flags.resume.text, ERR));
    hd_windows_options windows = {sizeof windows, recipe_of(run.trainer).batch, .on_scan = on_scan};
    check(hd_segmenter_open_dataset(s.segmenter, cases, &windows, &run.dataset, ERR));
    end_progress();
    checkpoint_by_default(&run);

    hd_fit_options watch = watch_training(&run);
    end_training(&run, hd_trainer_fit(run.trainer, run.dataset, &watch, ERR));
    if (result != &s)
        copy_learning(s.model, result->model);
    if (fit_flags.save.given)
        check(hd_segmenter_save((has_extension(fit_flags.save.text, ".onnx") ? result : &s)->segmenter,
                                fit_flags.save.text, ERR));
    json_t *report = report_training(&run);
    const char *picture = plot_path(&run, &(flag){0}, "slices");
    hd_dataset_release(run.dataset);
    hd_trainer_release(run.trainer);
    if (validation.real > 0)
        score_cases(result, cases, HD_PART_VALIDATION, picture, report);
    print_json(report);
    hd_cases_release(cases);
    close_segmenter(&s);
    close_segmenter(&tested);
}

const command segment_train_command = {
    .name = "segment train",
    .summary = "train on scans and their masks",
    .usage = "hardy segment train MODEL --data DIR [--save FILE]",
    .about =
        "Trains a 3-D network on one window of each scan an epoch. Where neither the model nor a flag says\n"
        "otherwise, the recipe is 100 epochs in batches of 2 with a cosine schedule, and for a Caffe model it "
        "is\n"
        "V-Net's solver. A model that is saved as .onnx carries its preparation.",
    .example = "hardy segment train examples/hippocampus/net.json --data hippocampus/train --save m.onnx",
    .operands = {"MODEL"},
    .groups = {{"Options", options},
               {"Preparation", preparation_options},
               {"Augmentation", augmentation_options},
               {"Recipe", recipe_options},
               {"Files", fit_file_options}},
    .run = train_segmenter,
    .spans_ranks = true,
};
