#include "tasks/detect/results.h"

#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "formats/text/json.h"
#include "tasks/detect/coco.h"
#include "tasks/detect/detector.h"

hd_status hd_results_create(hd_scenes *scenes, hd_results **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(scenes, err);
    hd_results *results = hd_alloc(sizeof *results);
    bool *counts = hd_alloc_array(scenes->count, sizeof *counts);
    if (!results || !counts) {
        hd_free(results);
        hd_free(counts);
        return hd_fail_memory(err);
    }
    *results = (hd_results){hd_scenes_retain(scenes), .counts = counts};
    *out = results;
    return HD_OK;
}

void hd_results_release(hd_results *results) {
    if (!results)
        return;
    hd_scenes_release(results->scenes);
    hd_free(results->counts);
    hd_free(results->items);
    hd_free(results);
}

static hd_status add(hd_results *results, hd_result result, hd_error **err) {
    if (!HD_RESERVE(results->items, results->capacity, results->count + 1))
        return hd_fail_memory(err);
    results->items[results->count++] = result;
    return HD_OK;
}

/* The class of the scenes that one of the detector's stands for, or 0. */
static size_t label_for(const hd_scenes *scenes, const hd_detector *detector, size_t k) {
    if (detector->class_count == scenes->class_count &&
        (!detector->has_own_names || strcasecmp(scenes->class_names[k], detector->class_names[k]) == 0))
        return k;
    return hd_find_class(scenes->class_names, scenes->class_count, detector->class_names[k]);
}

static hd_status check_classes(hd_results *results, const hd_detector *detector, hd_error **err) {
    const hd_scenes *scenes = results->scenes;
    if (results->has_warned || detector->class_count == 0 ||
        (!detector->has_own_names && detector->class_count == scenes->class_count))
        return HD_OK;
    size_t unknown = 0, first = 0;
    for (size_t k = scenes->class_count; k-- > 1;)
        if (!hd_find_class(detector->class_names, detector->class_count, scenes->class_names[k]))
            unknown++, first = k;
    if (unknown > 0 && unknown == scenes->class_count - 1)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: the detector knows none of its classes, such as '%s'; train it on them",
                       scenes->path, scenes->class_names[first]);
    if (unknown > 0)
        hd_warn(detector->context, "%s: the detector does not know its class '%s'%s", scenes->path,
                scenes->class_names[first], unknown > 1 ? ", nor some later ones" : "");
    results->has_warned = true;
    return HD_OK;
}

/* A results file has this precision, and scores must not depend on whether there was one. */
static double tenths(double x) {
    return rint(x * 10) / 10;
}

hd_status hd_results_add(hd_results *results, hd_detector *detector, size_t index, hd_error **err) {
    HD_REQUIRE(results, err);
    HD_REQUIRE(detector, err);
    HD_TRY(hd_check_scene_index(results->scenes, index, err));
    if (results->counts[index])
        return hd_fail(err, HD_E_ARGUMENT, "scene %zu has its results already", index);
    HD_TRY(check_classes(results, detector, err));
    hd_tensor *found;
    HD_TRY(hd_detector_run(detector, results->scenes->items[index].path, &found, err));
    size_t before = results->count;
    hd_status status = HD_OK;
    const float *row = hd_tensor_data(found);
    for (int64_t i = 0; i < hd_tensor_dims(found)[0] && status == HD_OK; i++, row += 6) {
        hd_extent extent = {tenths(row[0]), tenths(row[1]), tenths(row[2] - row[0] + 1),
                            tenths(row[3] - row[1] + 1)};
        size_t label = label_for(results->scenes, detector, (size_t)row[5]);
        if (label)
            status = add(results, (hd_result){index, label, extent, row[4]}, err);
    }
    hd_tensor_release(found);
    results->counts[index] = status == HD_OK;
    results->count = status == HD_OK ? results->count : before;
    return status;
}

static hd_status read_list(hd_results *results, const json_t *list, const hd_id_index *index, size_t *strays,
                           hd_error **err) {
    if (!json_is_array(list))
        return hd_fail(err, HD_E_FORMAT, "these are not COCO's results, which are a list");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i), *score = hd_coco_member(item, "score");
        ptrdiff_t scene = hd_coco_scene(index, item);
        hd_result result = {(size_t)scene, hd_coco_label(results->scenes, item),
                            .score = json_number_value(score)};
        if (!json_is_number(score) || !hd_coco_extent(item, &result.extent))
            return hd_fail(err, HD_E_FORMAT, "result %zu needs a \"score\", and a \"bbox\" of four numbers",
                           i + 1);
        if (scene >= 0 && result.label)
            HD_TRY(add(results, result, err));
        else
            ++*strays;
    }
    return HD_OK;
}

hd_status hd_results_load(hd_results *results, const char *path, hd_error **err) {
    HD_REQUIRE(results, err);
    HD_REQUIRE(path, err);
    json_t *list;
    HD_TRY(hd_load_json(path, &list, err));
    size_t before = results->count, strays = 0;
    hd_id_index index;
    hd_status status = hd_index_ids(results->scenes, 0, &index, err);
    if (status == HD_OK)
        status = read_list(results, list, &index, &strays, err);
    hd_free(index.entries);
    json_decref(list);
    results->count = status == HD_OK ? results->count : before;
    HD_TRY(hd_error_within(err, status, "%s", path));
    if (strays > 0)
        hd_warn(results->scenes->context,
                "%s: %zu results are of images or categories that %s lacks; they are skipped", path, strays,
                results->scenes->path);
    for (size_t i = 0; i < results->scenes->count; i++)
        results->counts[i] = true;
    return HD_OK;
}

hd_status hd_results_save(const hd_results *results, const char *path, hd_error **err) {
    HD_REQUIRE(results, err);
    HD_REQUIRE(path, err);
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    fputc('[', output.stream);
    for (size_t i = 0; i < results->count; i++) {
        const hd_result *r = &results->items[i];
        json_t *item =
            json_pack("{sI sI s[ffff] sf}", "image_id", (json_int_t)results->scenes->items[r->scene].id,
                      "category_id", (json_int_t)results->scenes->class_ids[r->label], "bbox", r->extent.x,
                      r->extent.y, r->extent.width, r->extent.height, "score", r->score);
        if (!item) {
            hd_output_discard(&output);
            return hd_fail_memory(err);
        }
        fputs(i ? ",\n" : "\n", output.stream);
        json_dumpf(item, output.stream, JSON_REAL_PRECISION(9));
        json_decref(item);
    }
    fputs("\n]\n", output.stream);
    return hd_output_commit(&output, err);
}
