#include <math.h>

#include "datasets.h"
#include "figures.h"
#include "models.h"
#include "pictures.h"
#include "report.h"

static flag batch;

static const option options[] = {
    WEIGHTS_OPTION,
    {"batch", OPTION_INTEGER, &batch, "N", "samples at a time (default: the model's, else 32)", 1, 0},
    {0}};

static bool on_event(void *user, const hd_train_event *event) {
    (void)user;
    show_progress("testing", event->done, event->total, NULL);
    return true;
}

static void test_model(const char *const operands[]) {
    check_data_flags(operands[0]);
    hd_model *model = load_model_for_data(operands[0], 0, batch.integer, false);
    int64_t tied = free_batch(model);
    hd_train_options recipe = {.struct_size = sizeof recipe,
                               .loss = data_flags.loss.text,
                               .batch = batch.given ? batch.integer : tied};
    hd_trainer *trainer;
    check(hd_trainer_create(model, &recipe, &trainer, ERR));
    hd_dataset *dataset = open_dataset(model, trainer, (hd_dataset_options){0}, false);
    hd_part part = hd_dataset_count(dataset, HD_PART_TEST)         ? HD_PART_TEST
                   : hd_dataset_count(dataset, HD_PART_VALIDATION) ? HD_PART_VALIDATION
                                                                   : HD_PART_TRAINING;
    hd_fit_options watch = {.struct_size = sizeof watch, .on_event = on_event};
    hd_evaluation result = {.struct_size = sizeof result};
    check(hd_trainer_evaluate(trainer, dataset, part, &watch, &result, ERR));
    end_progress();
    warn_if_untrained(model, operands[0]);
    json_t *report = json_object();
    if (data_flags.confusion.given && !result.confusion) {
        warn("there is no confusion matrix for these targets");
    } else if (data_flags.confusion.given) {
        check(save_confusion(&result, dataset, data_flags.confusion.text, ERR));
        put(report, "confusion", text_json(data_flags.confusion.text));
    }

    put(report, "accuracy", real_json(result.accuracy));
    put(report, "loss", real_json(result.loss));
    put(report, "samples", json_integer(result.samples));
    put(report, "part", text_json(part_name(part)));
    print_json(report);
    if (!common.json.given) {
        if (!isnan(result.accuracy))
            say("accuracy  %.2f%%", 100 * result.accuracy);
        say("loss      %#.4g", result.loss);
        say("samples   %s (%s)", count_text(result.samples).text,
            part == HD_PART_TRAINING ? "all" : part_name(part));
    }
    hd_dataset_release(dataset);
    hd_trainer_release(trainer);
    hd_model_release(model);
}

const command test_command = {
    .name = "test",
    .summary = "measure a model's accuracy and loss on a data set",
    .usage = "hardy test MODEL --data PATH",
    .about = "Evaluates a model on the data's test part, else on its validation part, else on all of it.",
    .example = "hardy test m.onnx --data /usr/share/datasets/fashion-mnist --confusion confusion.png",
    .operands = {"MODEL"},
    .groups = {{"Data", data_options}, {"Options", options}, {"Pictures", picture_options}},
    .run = test_model,
    .other_form = &test_net_command,
};
