#include "tasks/detect/suppress.h"

#include <math.h>
#include <strings.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "hardy/detect.h"
#include "tensor/tensor.h"

static double factor_for(const hd_suppression *how, double overlap) {
    if (how->decay == HD_DECAY_GAUSSIAN)
        return exp(-overlap * overlap / how->sigma);
    if (overlap <= how->most_overlap)
        return 1;
    return how->decay == HD_DECAY_LINEAR ? 1 - overlap : 0;
}

size_t hd_suppress(const hd_suppression *how, hd_detection found[], size_t count) {
    for (size_t done = 0; done < count; done++) {
        size_t best = done;
        for (size_t i = done + 1; i < count; i++)
            best = found[i].score > found[best].score ? i : best;
        hd_detection chosen = found[best];
        found[best] = found[done];
        found[done] = chosen;
        for (size_t i = done + 1; i < count;) {
            double overlap = hd_rect_iou(chosen.box, found[i].box);
            if (overlap > 0)
                found[i].score *= factor_for(how, overlap);
            if (overlap > 0 && found[i].score < how->least_score)
                found[i] = found[--count];
            else
                i++;
        }
    }
    return count;
}

hd_status hd_detections_to_rows(const hd_detection found[], size_t count, hd_dtype dtype, int64_t width,
                                hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_empty(&HD_TYPE(dtype, (int64_t)count, width), out, err));
    for (size_t i = 0; i < count; i++)
        hd_put_row(*out, (int64_t)i, found[i].box, found[i].score, (double)found[i].label);
    return HD_OK;
}

static hd_status read_options(const hd_soft_nms_options *options, hd_suppression *how, hd_error **err) {
    static const char *const methods[] = {"gaussian", "linear", "hard"};
    hd_soft_nms_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    size_t method = 0;
    while (given.method && method < HD_COUNT(methods) && strcasecmp(given.method, methods[method]) != 0)
        method++;
    if (method == HD_COUNT(methods))
        return hd_fail(err, HD_E_ARGUMENT, "unknown method '%s'; use gaussian, linear or hard", given.method);
    if (!(given.sigma >= 0) || isnan(given.iou_threshold) || isnan(given.score_threshold))
        return hd_fail(err, HD_E_ARGUMENT, "sigma must be above 0, and the thresholds must be numbers");
    *how = (hd_suppression){(hd_decay)method, given.sigma != 0 ? given.sigma : 0.55,
                            given.iou_threshold != 0 ? given.iou_threshold : 0.3,
                            given.score_threshold != 0 ? given.score_threshold : 0.001};
    return HD_OK;
}

hd_status hd_soft_nms(const hd_tensor *rows, const hd_soft_nms_options *options, hd_tensor **out,
                      hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(rows, err);
    hd_suppression how;
    hd_tensor *numbers;
    HD_TRY(read_options(options, &how, err));
    HD_TRY(hd_read_rows(rows, 5, 5, "the detections", &numbers, err));
    size_t count = (size_t)hd_tensor_dims(numbers)[0];
    hd_detection *found = hd_alloc_array(count, sizeof *found);
    for (int64_t i = 0; found && i < (int64_t)count; i++)
        found[i] = (hd_detection){hd_rect_at(numbers, i), hd_row_at(numbers, i)[4], 0};
    hd_tensor_release(numbers);
    if (!found)
        return hd_fail_memory(err);
    hd_dtype dtype = hd_tensor_dtype(rows) == HD_FLOAT64 ? HD_FLOAT64 : HD_FLOAT32;
    hd_status status = hd_detections_to_rows(found, hd_suppress(&how, found, count), dtype, 5, out, err);
    hd_free(found);
    return status;
}
