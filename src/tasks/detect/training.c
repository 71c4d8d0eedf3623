/* A detector's recipe reaches the trainer as its model's own, so flags and checkpoints come before it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/options.h"
#include "base/paths.h"
#include "comm/ranks.h"
#include "formats/text/json.h"
#include "tasks/detect/detector.h"
#include "train/trainer.h"

typedef struct recipe {
    hd_train_options given;
    int64_t batch, epochs;
    int64_t steps; /* of this stage's schedule, about */
} recipe;

/* One device's batch, halved until it fits half of the memory of every machine. */
static hd_status fit_batch(const hd_detector *detector, int64_t *batch, hd_error **err) {
    const hd_detector_settings *settings = &detector->settings;
    int64_t halvings = 0;
    while (settings->train.batch >> halvings > 1 &&
           (double)(settings->train.batch >> halvings) * settings->backbone->bytes_of_a_chip >
               (double)hd_usable_memory() / 2)
        halvings++;
    HD_TRY(hd_ranks_max(hd_ranks_of(detector->context), &halvings, 1, err));
    *batch = settings->train.batch >> halvings;
    return HD_OK;
}

/* SNIPER adds up its devices' gradients, each of a mean over that device's chips. */
static bool is_summed(const hd_detector_settings *settings) {
    return strcasestr(settings->train.optimizer, "sgd") || strcasestr(settings->train.optimizer, "nesterov");
}

static hd_status set_recipe(hd_detector *detector, const recipe *r, hd_error **err) {
    const hd_detector_settings *settings = &detector->settings;
    const int64_t devices = settings->train.devices, whole = devices * settings->train.batch;
    double lr = settings->train.lr, decay = settings->train.decay;
    int64_t warmup = settings->train.warms_up ? settings->train.warmup_steps : 0;
    if (is_summed(settings)) {
        lr *= (double)r->batch / (double)settings->train.batch;
        decay /= (double)devices;
        warmup = warmup * whole / r->batch;
    }
    if (r->batch != whole && (devices > 1 || r->given.batch == 0))
        hd_note_adjustment(detector,
                           "gpus and TRAIN.BATCH_IMAGES: %" PRId64 " x %" PRId64
                           " chips become a batch of %" PRId64 " on the %s%s",
                           devices, settings->train.batch, r->batch, hd_context_device(detector->context),
                           is_summed(settings) ? ", with the rate and the warm-up in proportion" : "");
    if (settings->train.half_precision)
        hd_note_adjustment(detector, "TRAIN.fp16: training is in float32, and needs no TRAIN.scale");
    json_t *json =
        json_pack("{ss ss ss sI sf sf sf sf sf sI}", "loss", "own", "optimizer", settings->train.optimizer,
                  "schedule", settings->train.schedule, "batch", (json_int_t)r->batch, "lr", lr, "momentum",
                  settings->train.momentum, "weight_decay", decay, "gamma", settings->train.lr_factor,
                  "clip_norm", settings->train.clip_norm, "warmup", (json_int_t)hd_min(warmup, r->steps / 5));
    bool is_whole = r->epochs == 0 || json_object_set_new(json, "epochs", json_integer(r->epochs)) == 0;
    hd_status status = hd_set_json_metadata(detector->trained, HD_METADATA_TRAINING, is_whole ? json : NULL,
                                            JSON_REAL_PRECISION(15), err);
    json_decref(json);
    return status;
}

/* Leaves r->steps at 0 for a stage that the run does not have. */
static hd_status measure_run(hd_detector *detector, const hd_scenes *scenes, hd_detector_stage stage, recipe *r,
                             hd_error **err) {
    const hd_detector_settings *settings = &detector->settings;
    bool is_wanted = settings->train.negative_chips && !settings->train.only_proposals;
    if (stage == HD_STAGE_PROPOSALS && !is_wanted)
        return HD_OK;
    int64_t chips;
    HD_TRY(hd_count_chips(detector, scenes, &chips, err));
    r->batch = r->given.batch;
    HD_TRY(r->batch > 0 ? HD_OK : fit_batch(detector, &r->batch, err));
    r->epochs = r->given.epochs;
    if (r->epochs <= 0 && r->given.steps <= 0)
        r->epochs = hd_max(settings->train.epochs, hd_ceil_div(settings->train.least_chips, chips));
    int64_t epoch = hd_ceil_div(chips, r->batch);
    r->steps = r->epochs > 0 ? hd_min(r->epochs, INT32_MAX) * epoch : r->given.steps;
    if (stage == HD_STAGE_DETECTION)
        return HD_OK;
    if (r->steps < epoch)
        hd_note_adjustment(detector, "TRAIN.USE_NEG_CHIPS: a run of less than an epoch makes no proposals");
    /* SNIPER has two epochs for this before its seven. */
    r->steps = r->steps >= epoch ? hd_max(llround((double)r->steps * 2 / 7), 1) : 0;
    r->given.steps = r->steps;
    r->given.epochs = r->epochs = 0;
    return HD_OK;
}

/* It takes the backbone alone, even from a whole detector. */
static hd_status load_pretrained(hd_detector *detector, hd_error **err) {
    static const char *const new_layers[] = {"rpn_",    "conv_new_",  "offset_",
                                             "fc_new_", "cls_score_", "bbox_pred_"};
    const hd_detector_settings *settings = &detector->settings;
    if (detector->is_pretrained || detector->trained || !*settings->pretrained)
        return HD_OK;
    hd_buffer path = {0};
    hd_buffer_printf(&path, "%s", settings->pretrained);
    if (!hd_is_file(settings->pretrained))
        hd_buffer_printf(&path, "-%04" PRId64 ".params", settings->pretrained_epoch);
    json_t *carried = NULL;
    hd_status status = path.failed ? hd_fail_memory(err) : HD_OK;
    if (status == HD_OK && hd_is_file(path.data))
        status = hd_detector_load_weights(detector, path.data, &carried, err);
    else if (status == HD_OK)
        status = hd_fail(err, HD_E_IO,
                         "network.pretrained: %s is missing; put it there, or start from random weights with "
                         "--set network.pretrained null",
                         path.data);
    json_decref(carried);
    hd_buffer_free(&path);
    for (size_t i = 0; i < HD_COUNT(new_layers) && status == HD_OK; i++)
        status = hd_detector_drop_weights(detector, new_layers[i], err);
    return status == HD_OK ? hd_detector_check_backbone(detector, err) : status;
}

static hd_status take_classes(hd_detector *detector, const hd_scenes *scenes, hd_error **err) {
    int64_t count = (int64_t)scenes->class_count, expected = detector->settings.class_count;
    if (expected > 0 && expected != count)
        hd_note_adjustment(detector, "dataset.NUM_CLASSES: the data has %" PRId64 ", and not %" PRId64, count,
                           expected);
    const hd_tensor *scorer = hd_bundle_find(detector->weights, "cls_score_weight");
    bool fits = !scorer || (hd_tensor_rank(scorer) > 0 && hd_tensor_dims(scorer)[0] == count);
    for (size_t k = 1; scorer && fits && detector->has_own_names && k < detector->class_count; k++)
        fits = strcasecmp(detector->class_names[k], scenes->class_names[k]) == 0;
    if (!fits) {
        hd_note_adjustment(detector,
                           "cls_score: the weights are for other classes, so this layer starts afresh");
        HD_TRY(hd_detector_drop_weights(detector, "cls_score_", err));
    }
    detector->has_own_names = true;
    return hd_detector_name_classes(detector, scenes->class_names, scenes->class_count, err);
}

static hd_status build_model(hd_detector *detector, const hd_scenes *scenes, bool has_head, uint64_t seed,
                             hd_error **err) {
    HD_TRY(hd_detector_follow(detector, err));
    HD_TRY(load_pretrained(detector, err));
    HD_TRY(take_classes(detector, scenes, err));
    hd_network_plan plan = {&detector->settings,
                            detector->name,
                            detector->weights,
                            .is_for_training = true,
                            .has_head = has_head,
                            .is_pretrained = detector->is_pretrained,
                            .class_count = (int64_t)detector->class_count,
                            .object_rows = has_head ? hd_count_object_rows(detector, scenes) : 0,
                            .seed = seed};
    hd_model *model;
    HD_TRY(hd_build_network(detector->context, &plan, &model, err));
    hd_model_release(detector->trained);
    detector->trained = model;
    detector->trains_head = has_head;
    detector->object_rows = plan.object_rows;
    detector->followed_stamp = 0;
    return HD_OK;
}

hd_status hd_detector_create_trainer(hd_detector *detector, const hd_scenes *scenes, hd_detector_stage stage,
                                     const hd_train_options *options, hd_trainer **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(detector, err);
    HD_REQUIRE(scenes, err);
    if (stage != HD_STAGE_DETECTION && stage != HD_STAGE_PROPOSALS)
        return hd_fail(err, HD_E_UNSUPPORTED, "this stage of training is unknown; upgrade Hardy");
    recipe r = {0};
    HD_TRY(hd_options_read(&r.given, sizeof r.given, options, err));
    r.given.struct_size = sizeof r.given;
    HD_TRY(measure_run(detector, scenes, stage, &r, err));
    if (r.steps == 0)
        return HD_OK;
    bool has_head = stage == HD_STAGE_DETECTION && !detector->settings.train.only_proposals;
    HD_TRY(build_model(detector, scenes, has_head, r.given.seed, err));
    HD_TRY(set_recipe(detector, &r, err));
    HD_TRY(hd_trainer_create(detector->trained, &r.given, out, err));
    (*out)->conventions.milestones = detector->settings.train.milestones;
    return HD_OK;
}
