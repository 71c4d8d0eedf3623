/* Weights in SNIPER's form. The head learns its changes to boxes divided by their usual deviations, so a
 * checkpoint has that layer twice: as it trains, and under "_test" with the deviations multiplied in. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/mxnet/params.h"
#include "tasks/detect/detector.h"

/* JSON, as bytes. MXNet's loaders pass over a name with such a prefix. */
#define CARRIED "hardy:detector"

static const char *const box_layer[2][2] = {{"bbox_pred_weight", "bbox_pred_weight_test"},
                                            {"bbox_pred_bias", "bbox_pred_bias_test"}};

/* Takes the tensor. */
static hd_status give(hd_bundle *bundle, const char *name, hd_tensor *tensor, hd_error **err) {
    hd_status status = hd_bundle_set(bundle, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

static hd_status derive(hd_bundle *weights, const char *from, const char *to, bool is_for_testing,
                        hd_error **err) {
    static const float deviations[] = {0.1F, 0.1F, 0.2F, 0.2F};
    const hd_tensor *source = hd_bundle_find(weights, from);
    if (!source)
        return HD_OK;
    hd_tensor *scaled;
    HD_TRY(hd_tensor_convert(source, HD_FLOAT32, &scaled, err));
    float *values = hd_view_data(&scaled->view);
    for (int64_t i = 0, count = hd_tensor_count(scaled); i < count; i++)
        values[i] =
            is_for_testing ? values[i] * deviations[4 * i / count] : values[i] / deviations[4 * i / count];
    return give(weights, to, scaled, err);
}

static hd_status take_arrays(hd_bundle *weights, const hd_bundle *arrays, hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(arrays); i++) {
        const char *name = hd_without_prefix(hd_mxnet_bare_name(hd_bundle_name(arrays, i)), "parameter.");
        hd_tensor *tensor = hd_bundle_tensor(arrays, i);
        if (!hd_is_float(hd_tensor_dtype(tensor)))
            continue;
        if (hd_tensor_dtype(tensor) == HD_FLOAT32)
            hd_tensor_retain(tensor);
        else
            HD_TRY(hd_tensor_convert(hd_bundle_tensor(arrays, i), HD_FLOAT32, &tensor, err));
        HD_TRY(give(weights, name, tensor, err));
    }
    for (size_t i = 0; i < HD_COUNT(box_layer); i++)
        for (int to = 0; to < 2; to++)
            if (!hd_bundle_find(weights, box_layer[i][to]))
                HD_TRY(derive(weights, box_layer[i][!to], box_layer[i][to], to, err));
    return HD_OK;
}

static void forget_networks(hd_detector *detector) {
    for (size_t i = 0; i < HD_COUNT(detector->sessions); i++) {
        hd_session_release(detector->sessions[i]);
        detector->sessions[i] = NULL;
    }
}

hd_status hd_detector_load_weights(hd_detector *detector, const char *path, json_t **carried, hd_error **err) {
    *carried = NULL;
    if (!(detector->name = hd_arena_strdup(&detector->arena, path)))
        return hd_fail_memory(err);
    hd_bundle *arrays;
    HD_TRY(hd_bundle_load(path, &arrays, err));
    hd_status status = take_arrays(detector->weights, arrays, err);
    const hd_tensor *text = hd_bundle_find(arrays, CARRIED);
    if (status == HD_OK && text &&
        !(*carried = json_loadb(hd_tensor_data(text), (size_t)hd_tensor_count(text), 0, NULL)))
        status = hd_fail(err, HD_E_FORMAT, "%s: its settings are damaged; copy the file again", path);
    hd_bundle_release(arrays);
    detector->is_pretrained = true;
    return status;
}

hd_status hd_detector_check_backbone(const hd_detector *detector, hd_error **err) {
    const hd_backbone *theirs = hd_backbone_of(detector->weights), *ours = detector->settings.backbone;
    if (!detector->is_pretrained || theirs == ours)
        return HD_OK;
    if (!theirs)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "%s: it has no '%s', so these are not weights of %s, nor of another of SNIPER's backbones",
            detector->name, ours->mark, ours->symbol);
    return hd_fail(err, HD_E_ARGUMENT,
                   "%s: its '%s' is of %s, but the symbol is %s; give the settings that it was trained with",
                   detector->name, theirs->mark, theirs->symbol, ours->symbol);
}

static hd_status copy_except(hd_bundle *to, const hd_bundle *from, const char *prefix, hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(from); i++)
        if (!prefix || !hd_starts_with(hd_bundle_name(from, i), prefix))
            HD_TRY(hd_bundle_set(to, hd_bundle_name(from, i), hd_bundle_tensor(from, i), err));
    return HD_OK;
}

/* The weights become `fresh` if all went well, and the other of the two is released. */
static hd_status replace_weights(hd_detector *detector, hd_bundle *fresh, hd_status status) {
    hd_bundle_release(status == HD_OK ? detector->weights : fresh);
    if (status == HD_OK) {
        detector->weights = fresh;
        forget_networks(detector);
    }
    return status;
}

hd_status hd_detector_drop_weights(hd_detector *detector, const char *prefix, hd_error **err) {
    hd_bundle *rest;
    HD_TRY(hd_bundle_create(&rest, err));
    return replace_weights(detector, rest, copy_except(rest, detector->weights, prefix, err));
}

/* A head that is not trained now is kept. Whatever else the network has no use for is not. */
static hd_status gather(const hd_detector *detector, hd_bundle *into, hd_error **err) {
    HD_TRY(detector->trains_head ? HD_OK : copy_except(into, detector->weights, NULL, err));
    hd_bundle *learnt;
    HD_TRY(hd_model_parameters(detector->trained, &learnt, err));
    hd_status status = copy_except(into, learnt, NULL, err);
    hd_bundle_release(learnt);
    for (size_t i = 0; i < HD_COUNT(box_layer) && status == HD_OK && detector->trains_head; i++)
        status = derive(into, box_layer[i][0], box_layer[i][1], true, err);
    return status;
}

hd_status hd_detector_follow(hd_detector *detector, hd_error **err) {
    if (!detector->trained)
        return HD_OK;
    uint64_t stamp = 1 + hd_model_stamp(detector->trained, false);
    if (stamp == detector->followed_stamp)
        return HD_OK;
    hd_bundle *fresh;
    HD_TRY(hd_bundle_create(&fresh, err));
    HD_TRY(replace_weights(detector, fresh, gather(detector, fresh, err)));
    detector->followed_stamp = stamp;
    return HD_OK;
}

/* Where the data lay, what machine it had and what part of a longer run it was are no business of whoever gets
 * the file. */
static json_t *what_to_carry(const hd_detector *detector) {
    static const char *const left_out[] = {"gpus",
                                           "output_path",
                                           "network.pretrained",
                                           "dataset.dataset_path",
                                           "dataset.image_set",
                                           "dataset.test_image_set",
                                           "dataset.NUM_CLASSES",
                                           "TRAIN.ONLY_PROPOSAL",
                                           "TRAIN.begin_epoch",
                                           "TRAIN.fp16",
                                           "TRAIN.WITH_MASK",
                                           "TRAIN.AUTO_FOCUS",
                                           "TEST.AUTO_FOCUS"};
    json_t *settings = json_copy(detector->flat), *names = json_array();
    for (size_t i = 0; i < HD_COUNT(left_out); i++)
        json_object_del(settings, left_out[i]);
    for (size_t k = 0; detector->has_own_names && k < detector->class_count; k++)
        json_array_append_new(names, json_string(detector->class_names[k]));
    return json_pack("{soso}", "settings", settings, "classes", names);
}

static hd_status list_arrays(const hd_detector *detector, bool has_prefixes, hd_bundle *arrays,
                             hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(detector->weights); i++) {
        const char *name = hd_bundle_name(detector->weights, i);
        bool is_state = hd_ends_with(name, "_moving_mean") || hd_ends_with(name, "_moving_var");
        HD_TRY(hd_bundle_set(arrays,
                             hd_name_layer("%s%s",
                                           !has_prefixes ? ""
                                           : is_state    ? "aux:"
                                                         : "arg:",
                                           name)
                                 .text,
                             hd_bundle_tensor(detector->weights, i), err));
    }
    json_t *carried = what_to_carry(detector);
    char *text = json_dumps(carried, JSON_REAL_PRECISION(15));
    json_decref(carried);
    hd_tensor *bytes;
    hd_status status =
        text ? hd_tensor_wrap(HD_UINT8, &(int64_t){(int64_t)strlen(text)}, 1, text, free, text, &bytes, err)
             : hd_fail_memory(err);
    if (status != HD_OK)
        free(text);
    return status == HD_OK ? give(arrays, CARRIED, bytes, err) : status;
}

hd_status hd_detector_save(hd_detector *detector, const char *path, hd_error **err) {
    HD_REQUIRE(detector, err);
    HD_REQUIRE(path, err);
    if (!hd_ends_with(path, ".params") && !hd_ends_with(path, ".npz"))
        return hd_fail(err, HD_E_ARGUMENT, "%s: a detector is saved as .params or .npz; change the extension",
                       path);
    HD_TRY(hd_detector_follow(detector, err));
    if (hd_bundle_count(detector->weights) == 0)
        return hd_fail(err, HD_E_ARGUMENT, "%s: the detector has no weights to save; train it first", path);
    hd_bundle *arrays;
    HD_TRY(hd_bundle_create(&arrays, err));
    hd_status status = list_arrays(detector, hd_ends_with(path, ".params"), arrays, err);
    if (status == HD_OK)
        status = hd_bundle_save(arrays, path, err);
    hd_bundle_release(arrays);
    return status;
}
