/* A checkpoint is an .npz whose member "header" is JSON. docs/training.md describes it. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "formats/npy/npy.h"
#include "train/ranks.h"

#define FORMAT_NAME "hardy checkpoint"
enum { FORMAT_VERSION = 1, POINT_FIELDS = sizeof(hd_curve_point) / sizeof(double) };

static const char *const moment_prefixes[HD_MOST_MOMENTS] = {"moment1", "moment2"};

/* Tells apart models whose parameters are alike. Views are left out, as freeing the batch may change them.
 * Stored checkpoints hold this hash, so nothing can be added to it. */
static json_int_t operators_hash(const hd_graph *graph) {
    uint64_t hash = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        const hd_op *op = graph->nodes[i].is.op;
        if (!op->view)
            hash = hd_hash_bytes(hash, op->name, strlen(op->name));
    }
    return (json_int_t)hash;
}

static hd_status add_member(hd_bundle *members, const char *prefix, const char *name, hd_tensor *tensor,
                            hd_error **err) {
    hd_buffer key = {0};
    hd_buffer_printf(&key, "%s.%s", prefix, name);
    hd_status status = key.failed ? hd_fail_memory(err) : hd_bundle_set(members, key.data, tensor, err);
    hd_buffer_free(&key);
    return status;
}

static hd_status list_moments(const hd_trainer *trainer, hd_bundle *members, hd_error **err) {
    for (size_t i = 0; i < trainer->learners.count; i++) {
        const hd_learner *learner = &trainer->learners.items[i];
        for (int k = 0; k < HD_MOST_MOMENTS && learner->moments[k]; k++)
            HD_TRY(add_member(members, moment_prefixes[k], learner->name, learner->moments[k], err));
    }
    return HD_OK;
}

/* Adds the live tensors of the model and the optimiser, under their names in the file. */
static hd_status list_state(const hd_trainer *trainer, hd_bundle *members, hd_error **err) {
    const hd_graph *graph = trainer->model->graph;
    for (size_t v = 1; v < graph->value_count; v++)
        if (graph->values[v].kind == HD_VALUE_VARIABLE)
            HD_TRY(add_member(members, "parameter", graph->values[v].name, graph->values[v].tensor, err));
    return list_moments(trainer, members, err);
}

hd_status hd_trainer_moments(hd_trainer *trainer, hd_bundle **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(trainer, err);
    HD_TRY(hd_trainer_bind(trainer, err));
    HD_TRY(hd_bundle_create(out, err));
    hd_status status = list_moments(trainer, *out, err);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

static hd_status add_bytes(hd_bundle *members, const char *name, hd_type type, const void *bytes,
                           hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_tensor_empty(&type, &tensor, err));
    if (hd_type_bytes(&type) > 0)
        memcpy(hd_view_data(&tensor->view), bytes, hd_type_bytes(&type));
    hd_status status = hd_bundle_set(members, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

static hd_status add_header(const hd_trainer *trainer, hd_bundle *members, hd_error **err) {
    json_t *header = json_pack(
        "{s:s, s:i, s:s, s:I, s:o, s:I, s:I, s:I, s:I}", "format", FORMAT_NAME, "version", FORMAT_VERSION,
        "hardy", hd_version(), "step", (json_int_t)trainer->step, "options",
        hd_options_to_json(&trainer->options), "operators_hash", operators_hash(trainer->model->graph),
        "samples", (json_int_t)trainer->data.samples, "data_hash", (json_int_t)trainer->data.fingerprint,
        "losses_from", (json_int_t)trainer->curve.first_step);
    char *text = header ? json_dumps(header, JSON_INDENT(1)) : NULL;
    hd_status status = text ? add_bytes(members, "header", HD_TYPE(HD_UINT8, (int64_t)strlen(text)), text, err)
                            : hd_fail_memory(err);
    free(text);
    json_decref(header);
    return status;
}

static hd_status write_members(const hd_trainer *trainer, hd_bundle *members, const char *path,
                               hd_error **err) {
    const hd_curve *curve = &trainer->curve;
    HD_TRY(add_header(trainer, members, err));
    HD_TRY(add_bytes(members, "losses", HD_TYPE(HD_FLOAT64, (int64_t)curve->loss_count), curve->losses, err));
    HD_TRY(add_bytes(members, "epochs", HD_TYPE(HD_FLOAT64, (int64_t)curve->point_count, POINT_FIELDS),
                     curve->points, err));
    HD_TRY(list_state(trainer, members, err));
    return hd_npz_save(members, path, err);
}

hd_status hd_trainer_save(hd_trainer *trainer, const char *path, hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(path, err);
    HD_TRY(hd_trainer_check_finite(trainer, err));
    HD_TRY(hd_trainer_bind(trainer, err));
    if (!hd_is_first_rank(hd_trainer_ranks(trainer)))
        return HD_OK;
    hd_bundle *members;
    HD_TRY(hd_bundle_create(&members, err));
    hd_status status = write_members(trainer, members, path, err);
    hd_bundle_release(members);
    return status;
}

/* A checkpoint that is read and checked in full before the trainer changes. */
typedef struct loading {
    hd_bundle *members;
    json_t *header;
    json_int_t step, operators_hash, samples, data_hash;
    hd_settings settings;
    hd_curve curve;
    hd_trainer *staged; /* has the checkpoint's optimiser, and holds the moments */
    hd_bundle *live;
} loading;

static hd_status fail_damaged(const char *what, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "the checkpoint is damaged in its %s; use an earlier one", what);
}

static hd_status read_header(loading *saved, hd_error **err) {
    const hd_tensor *text = hd_bundle_find(saved->members, "header");
    if (text && hd_tensor_dtype(text) == HD_UINT8)
        saved->header = json_loadb(hd_tensor_data(text), (size_t)hd_tensor_count(text), 0, NULL);
    const char *format = json_string_value(json_object_get(saved->header, "format"));
    if (!format || strcmp(format, FORMAT_NAME) != 0)
        return hd_fail(err, HD_E_FORMAT,
                       "it is not a Hardy checkpoint; parameters alone are loaded as weights "
                       "(--weights)");
    json_int_t version = json_integer_value(json_object_get(saved->header, "version"));
    if (version > FORMAT_VERSION)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "it is a checkpoint of version %lld, and Hardy %s reads up to "
                       "version %d; upgrade Hardy",
                       (long long)version, hd_version(), FORMAT_VERSION);
    json_t *options;
    if (version < 1 ||
        json_unpack(saved->header, "{s:I, s:o, s:I, s:I, s:I}", "step", &saved->step, "options", &options,
                    "operators_hash", &saved->operators_hash, "samples", &saved->samples, "data_hash",
                    &saved->data_hash) != 0 ||
        saved->step < 0 || saved->step > (json_int_t)1 << 53 || saved->samples < 0)
        return fail_damaged("header", err);
    if (json_integer_value(json_object_get(options, "steps")) <= saved->step &&
        json_object_get(options, "epochs"))
        json_object_del(options, "steps"); /* that stop was reached, so the run goes on to its last epoch */
    hd_status status = hd_settings_from_json(options, &saved->settings, err);
    return hd_error_within(err, status, "its options");
}

static hd_status read_curve(loading *saved, hd_error **err) {
    const hd_tensor *losses = hd_bundle_find(saved->members, "losses");
    const hd_tensor *points = hd_bundle_find(saved->members, "epochs");
    hd_curve *curve = &saved->curve;
    curve->first_step = json_integer_value(json_object_get(saved->header, "losses_from"));
    if (!losses || !points || hd_tensor_dtype(losses) != HD_FLOAT64 || hd_tensor_dtype(points) != HD_FLOAT64 ||
        curve->first_step < 0 || hd_tensor_count(losses) > saved->step - curve->first_step ||
        hd_tensor_count(points) % POINT_FIELDS != 0)
        return fail_damaged("learning curve", err);
    curve->loss_count = (size_t)hd_tensor_count(losses);
    curve->point_count = (size_t)hd_tensor_count(points) / POINT_FIELDS;
    if (!HD_RESERVE(curve->losses, curve->loss_capacity, curve->loss_count + 1) ||
        !HD_RESERVE(curve->points, curve->point_capacity, curve->point_count + 1))
        return hd_fail_memory(err);
    HD_TRY(hd_tensor_read(losses, curve->losses, curve->loss_count * sizeof *curve->losses, err));
    return hd_tensor_read(points, curve->points, curve->point_count * sizeof *curve->points, err);
}

static bool is_moment(const char *member) {
    return strncmp(member, "moment", strlen("moment")) == 0;
}

static hd_status fail_unmatched(const char *member, bool in_file, const hd_model *model, hd_error **err) {
    const char *name = strchr(member, '.') + 1;
    if (is_moment(member))
        return hd_fail(err, HD_E_ARGUMENT,
                       "parameter '%s' was %s when it was made; freeze the same layers as then "
                       "(--freeze, --freeze-body)",
                       name, in_file ? "being trained" : "frozen");
    return hd_fail(err, HD_E_ARGUMENT, "it is a checkpoint of another model: only %s has a parameter '%s'",
                   in_file ? "the checkpoint" : model->path, name);
}

static hd_status match_members(const loading *saved, const hd_model *model, hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(saved->live); i++) {
        const char *member = hd_bundle_name(saved->live, i);
        const hd_tensor *stored = hd_bundle_find(saved->members, member);
        if (!stored)
            return fail_unmatched(member, false, model, err);
        hd_type type = hd_bundle_tensor(saved->live, i)->view.type;
        type.dtype = type.dtype == HD_BFLOAT16 ? HD_FLOAT32 : type.dtype; /* as .npy holds it */
        if (!hd_same_type(&stored->view.type, &type))
            return hd_fail(err, HD_E_SHAPE,
                           "it is a checkpoint of another model: '%s' is %s there, and %s in %s; "
                           "give the same model, and replace its head if the run did",
                           strchr(member, '.') + 1, hd_type_text(&stored->view.type).text,
                           hd_type_text(&type).text, model->path);
    }
    for (size_t i = 0; i < hd_bundle_count(saved->members); i++) {
        const char *member = hd_bundle_name(saved->members, i);
        if (strchr(member, '.') && !hd_bundle_find(saved->live, member))
            return fail_unmatched(member, true, model, err);
    }
    if (saved->operators_hash != operators_hash(model->graph))
        return hd_fail(err, HD_E_ARGUMENT,
                       "it is a checkpoint of another model: %s has the same parameters, but "
                       "other layers",
                       model->path);
    return HD_OK;
}

static hd_status stage(const hd_trainer *trainer, loading *saved, hd_error **err) {
    HD_TRY(read_header(saved, err));
    HD_TRY(read_curve(saved, err));
    HD_TRY(hd_settings_check_resume(&trainer->given, &saved->settings, err));
    hd_train_options options = hd_settings_resolve(&trainer->given, &saved->settings, &trainer->from_model);
    HD_TRY(hd_trainer_create(trainer->model, &options, &saved->staged, err));
    HD_TRY(hd_trainer_bind(saved->staged, err));
    HD_TRY(hd_bundle_create(&saved->live, err));
    HD_TRY(list_state(saved->staged, saved->live, err));
    return match_members(saved, trainer->model, err);
}

static hd_status adopt(hd_trainer *trainer, loading *saved, const char *path, hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(saved->live); i++)
        HD_TRY(hd_tensor_assign(hd_bundle_tensor(saved->live, i),
                                hd_bundle_find(saved->members, hd_bundle_name(saved->live, i)), err));
    hd_settings_warn_of_changes(trainer->model->context, path, &saved->staged->options,
                                &saved->settings.options);
    hd_trainer_unbind(trainer);
    hd_trainer old = *trainer;
    trainer->options = saved->staged->options;
    trainer->optimizer = saved->staged->optimizer;
    trainer->learners = saved->staged->learners;
    trainer->curve = saved->curve;
    trainer->step = saved->step;
    trainer->data = (hd_data_mark){saved->samples, (uint64_t)saved->data_hash};
    trainer->diverged = false;
    trainer->waiting = 0;
    saved->staged->learners = old.learners;
    saved->curve = old.curve;
    return HD_OK;
}

static hd_status read_members(const char *path, hd_bundle **out, hd_error **err) {
    hd_buffer bytes = {0};
    HD_TRY(hd_file_read(path, &bytes, err));
    hd_status status = hd_is_zip(bytes.data, bytes.size)
                           ? hd_npz_parse(bytes.data, bytes.size, NULL, out, err)
                           : hd_fail(err, HD_E_FORMAT,
                                     "it is not a Hardy checkpoint; give a file that "
                                     "--checkpoint or an interrupted run wrote");
    hd_buffer_free(&bytes);
    return hd_error_within(err, status, "%s", path);
}

hd_status hd_trainer_load(hd_trainer *trainer, const char *path, hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(path, err);
    loading saved = {0};
    HD_TRY(read_members(path, &saved.members, err));
    hd_status status = stage(trainer, &saved, err);
    if (status == HD_OK)
        status = adopt(trainer, &saved, path, err);
    hd_bundle_release(saved.live);
    hd_trainer_release(saved.staged);
    hd_curve_free(&saved.curve);
    json_decref(saved.header);
    hd_bundle_release(saved.members);
    return hd_error_within(err, status, "%s", path);
}
