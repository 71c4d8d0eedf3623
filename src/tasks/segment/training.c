/* A segmenter's defaults reach the trainer as the model's own, so flags and checkpoints come before them. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "compat/solver_state.h"
#include "formats/npy/npy.h"
#include "formats/text/json.h"
#include "tasks/segment/segmenter.h"

static const char usual_recipe[] = "{\"batch\": 2, \"schedule\": \"cosine\", \"epochs\": 100}";

static const char vnet_recipe[] =
    "{\"batch\": 2, \"optimizer\": \"classic_sgd\", \"lr\": 0.0001, \"momentum\": 0.99, \"weight_decay\": "
    "0.0005,"
    " \"schedule\": \"step\", \"step_size\": 20000, \"gamma\": 0.1, \"steps\": 100000}";

/* `own` is what the model says, or NULL. */
static bool fill_recipe(json_t *recipe, json_t *own, const hd_model *model, int64_t batch, bool sets_length) {
    if (sets_length || json_object_get(own, "steps") || json_object_get(own, "epochs")) {
        json_object_del(recipe, "epochs");
        json_object_del(recipe, "steps");
    }
    return recipe && (batch < 1 || json_object_set_new(recipe, "batch", json_integer(batch)) == 0) &&
           (hd_model_metadata(model, HD_METADATA_LOSS) ||
            json_object_set_new(recipe, "loss", json_string("dice")) == 0) &&
           (!own || json_object_update(recipe, own) == 0);
}

static hd_status set_recipe(hd_model *model, int64_t batch, bool sets_length, hd_error **err) {
    const char *text = hd_model_metadata(model, HD_METADATA_TRAINING);
    json_t *own = text ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : NULL;
    if (text && !json_is_object(own)) {
        json_decref(own);
        return HD_OK; /* the trainer says what is wrong with it */
    }
    json_t *recipe = json_loads(!own && hd_defaults_to_vnet(model) ? vnet_recipe : usual_recipe, 0, NULL);
    bool is_whole = fill_recipe(recipe, own, model, batch, sets_length);
    hd_status status = hd_set_json_metadata(model, HD_METADATA_TRAINING, is_whole ? recipe : NULL,
                                            JSON_REAL_PRECISION(15), err);
    json_decref(recipe);
    json_decref(own);
    return status;
}

hd_status hd_segmenter_create_trainer(hd_segmenter *segmenter, const hd_train_options *options,
                                      hd_trainer **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(segmenter, err);
    hd_train_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_model *model = segmenter->model;
    bool own_loss =
        given.loss ? strcasecmp(given.loss, "own") == 0 : hd_model_metadata(model, HD_METADATA_LOSS) != NULL;
    if (!own_loss && model->graph->input_count > 1) {
        HD_TRY(hd_model_select_outputs(model, (const char *[]){segmenter->scores}, 1, err));
        HD_TRY(hd_model_set_metadata(model, HD_METADATA_LOSS, NULL, err));
    }
    int64_t declared = model->graph->inputs[0].type.dims[0];
    HD_TRY(hd_take_windows(model, segmenter->how.settings.size, err));
    bool is_tied = model->graph->inputs[0].type.dims[0] > 0;
    HD_TRY(set_recipe(model, is_tied || declared > 1 ? declared : 0, given.steps > 0 || given.epochs > 0, err));
    return hd_trainer_create(model, options, out, err);
}

hd_status hd_segmenter_resume(const hd_segmenter *segmenter, hd_trainer *trainer, const char *path,
                              hd_error **err) {
    HD_REQUIRE(segmenter, err);
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(path, err);
    FILE *stream;
    char start[16];
    HD_TRY(hd_file_open(path, &stream, err));
    size_t count = fread(start, 1, sizeof start, stream);
    fclose(stream);
    if (hd_is_zip(start, count) || !hd_defaults_to_vnet(segmenter->model))
        return hd_trainer_load(trainer, path, err);
    int64_t multisteps;
    return hd_solver_state_load(trainer, path, &multisteps, err);
}
