#include "tasks/detect/settings.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

/* Those of SNIPER's published files for ResNet, but for one device and no data set. */
static const char usual_settings[] =
    "{\"symbol\": \"small\", \"gpus\": \"0\", \"output_path\": \"\","
    " \"network\": {\"pretrained\": \"\", \"pretrained_epoch\": 0, \"PIXEL_MEANS\": [103.939, 116.779, 123.68],"
    "  \"RPN_FEAT_STRIDE\": 16, \"FIXED_PARAMS\": [\"conv0\", \"bn0\", \"stage1\"],"
    "  \"ANCHOR_RATIOS\": [0.5, 1, 2], \"ANCHOR_SCALES\": [2, 4, 7, 10, 13, 16, 24]},"
    " \"dataset\": {\"dataset\": \"\", \"dataset_path\": \"\", \"image_set\": \"\", \"test_image_set\": \"\","
    "  \"NUM_CLASSES\": 0},"
    " \"TRAIN\": {\"SCALES\": [[1400, 2000], [800, 1280], [-1, 512]],"
    "  \"VALID_RANGES\": [[-1, 80], [32, 150], [120, -1]], \"USE_NEG_CHIPS\": true, \"ONLY_PROPOSAL\": false,"
    "  \"FLIP\": true, \"BATCH_IMAGES\": 16, \"optimizer\": \"classic_sgd\", \"schedule\": \"step\","
    "  \"lr\": 0.015, \"lr_step\": \"5.33\", \"lr_factor\": 0.1, \"warmup\": true, \"warmup_lr\": 0.0005,"
    "  \"warmup_step\": 1000, \"momentum\": 0.9, \"wd\": 0.0001, \"clip_norm\": 0, \"begin_epoch\": 0,"
    "  \"end_epoch\": 7, \"least_chips\": 0, \"fp16\": false, \"WITH_MASK\": false, \"AUTO_FOCUS\": false,"
    "  \"scale\": 1, \"RPN_BATCH_SIZE\": 256, \"RPN_FG_FRACTION\": 0.5, \"RPN_POSITIVE_OVERLAP\": 0.5,"
    "  \"RPN_NEGATIVE_OVERLAP\": 0.4, \"range_side\": 0, \"RPN_POST_NMS_TOP_N\": 300},"
    " \"TEST\": {\"SCALES\": [[1400, 2000], [800, 1280], [480, 512]],"
    "  \"VALID_RANGES\": [[-1, 90], [32, 180], [75, -1]], \"MAX_PER_IMAGE\": 200, \"NMS\": -1,"
    "  \"NMS_SIGMA\": 0.55, \"RPN_POST_NMS_TOP_N\": 300, \"N_PROPOSAL_PER_SCALE\": 300, \"TEST_EPOCH\": 7,"
    "  \"range_side\": 0, \"AUTO_FOCUS\": false}}";

hd_status hd_settings_lay_over(json_t *flat, json_t *more, hd_error **err) {
    if (!json_is_object(more))
        return hd_fail(err, HD_E_FORMAT, "it holds no settings; they are keys with values, such as 'symbol'");
    const char *key, *inner_key;
    json_t *value, *inner;
    bool whole = flat != NULL;
    json_object_foreach(more, key, value) {
        if (!json_is_object(value))
            whole = whole && json_object_set(flat, key, value) == 0;
        json_object_foreach(value, inner_key, inner) {
            hd_buffer name = {0};
            hd_buffer_printf(&name, "%s.%s", key, inner_key);
            whole = whole && !name.failed && json_object_set(flat, name.data, inner) == 0;
            hd_buffer_free(&name);
        }
    }
    return whole ? HD_OK : hd_fail_memory(err);
}

static hd_status lay_text_over(json_t *flat, const char *text, hd_error **err) {
    json_t *more = json_loads(text, 0, NULL);
    hd_status status = more ? hd_settings_lay_over(flat, more, err) : hd_fail_memory(err);
    json_decref(more);
    return status;
}

hd_status hd_settings_respell(json_t *flat, hd_error **err) {
    json_t *known = json_object(), *value, *unused;
    const char *key, *usual;
    hd_status status = lay_text_over(known, usual_settings, err);
    json_object_foreach(known, usual, unused) {
        json_object_foreach(flat, key, value) {
            if (status != HD_OK || json_object_get(flat, usual) || strcasecmp(key, usual) != 0)
                continue;
            status = json_object_set(flat, usual, value) == 0 ? HD_OK : hd_fail_memory(err);
            json_object_del(flat, key);
            break;
        }
    }
    json_decref(known);
    return status;
}

hd_status hd_default_settings(const json_t *symbol, json_t **out, hd_error **err) {
    const hd_backbone *backbone;
    *out = NULL;
    HD_TRY(hd_backbone_named(json_string_value(symbol), &backbone, err));
    *out = json_object();
    HD_TRY(lay_text_over(*out, usual_settings, err));
    return lay_text_over(*out, backbone->settings, err);
}

/* Like a builder, it keeps its first error. */
typedef struct reader {
    const json_t *flat;
    hd_status status;
    hd_error **err;
} reader;

static void refuse(reader *r, const char *key, const char *wanted) {
    if (r->status != HD_OK)
        return;
    char shown[96] = "";
    size_t length = json_dumpb(json_object_get(r->flat, key), shown, sizeof shown - 1,
                               JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    r->status = hd_fail(r->err, HD_E_ARGUMENT, "%s is %s; it must be %s", key,
                        length < sizeof shown ? shown : "wrong", wanted);
}

static double number_in(reader *r, const char *key, double least, double most, bool is_whole) {
    const json_t *json = json_object_get(r->flat, key);
    double number = json_number_value(json);
    if (json_is_number(json) && number >= least && number <= most && (!is_whole || number == floor(number)))
        return number;
    char wanted[96];
    hd_format(wanted, sizeof wanted, "a %snumber from %.10g to %.10g", is_whole ? "whole " : "", least, most);
    refuse(r, key, wanted);
    return least;
}

static double real(reader *r, const char *key, double least, double most) {
    return number_in(r, key, least, most, false);
}

static int64_t whole(reader *r, const char *key, double least, double most) {
    return (int64_t)number_in(r, key, least, most, true);
}

static bool truth(reader *r, const char *key) {
    const json_t *json = json_object_get(r->flat, key);
    if (!json_is_boolean(json) && !json_is_integer(json))
        refuse(r, key, "true or false");
    return json_is_true(json) || json_integer_value(json) != 0;
}

static const char *text(reader *r, const char *key) {
    const json_t *json = json_object_get(r->flat, key);
    if (!json_is_string(json) && !json_is_null(json))
        refuse(r, key, "text");
    return json_is_string(json) ? json_string_value(json) : "";
}

/* One number, a list of them, or text with commas between them. Gives how many. */
static size_t numbers(reader *r, const char *key, double to[], size_t room, double least, double most) {
    const json_t *json = json_object_get(r->flat, key);
    size_t count = 0;
    bool valid = json_is_number(json) || json_is_array(json) || json_is_string(json) || json_is_null(json);
    if (json_is_number(json))
        to[count++] = json_number_value(json);
    for (size_t i = 0; valid && i < json_array_size(json); i++)
        if ((valid = count < room && json_is_number(json_array_get(json, i))))
            to[count++] = json_number_value(json_array_get(json, i));
    const char *at = json_string_value(json);
    for (char *end; valid && at && *(at += strspn(at, ", ")); at = end) {
        double number = hd_parse_double(at, &end);
        if ((valid = count < room && end != at))
            to[count++] = number;
    }
    for (size_t i = 0; i < count; i++)
        valid &= to[i] >= least && to[i] <= most;
    char wanted[96];
    hd_format(wanted, sizeof wanted, "up to %zu numbers from %g to %g", room, least, most);
    if (!valid)
        refuse(r, key, wanted);
    return count;
}

static bool read_pair(const json_t *json, double pair[2]) {
    return json_unpack((json_t *)json, "[FF!]", &pair[0], &pair[1]) == 0;
}

static void read_pyramid(reader *r, const char *scales_key, const char *ranges_key, hd_pyramid *out) {
    const json_t *scales = json_object_get(r->flat, scales_key), *ranges = json_object_get(r->flat, ranges_key);
    double sides[2 * HD_MOST_LEVELS] = {0}, sizes[2 * HD_MOST_LEVELS] = {0};
    size_t count = json_array_size(scales);
    if (count < 1 || count > HD_MOST_LEVELS)
        refuse(r, scales_key, "a list of 1 to 16 scales");
    for (size_t i = 0; i < count && r->status == HD_OK; i++) {
        const json_t *scale = json_array_get(scales, i);
        if (json_is_number(scale))
            sides[2 * i] = json_number_value(scale);
        else if (!read_pair(scale, sides + 2 * i))
            refuse(r, scales_key, "a list of numbers, or of pairs such as [800, 1280]");
        else if (sides[2 * i + 1] == 0)
            sides[2 * i + 1] = -1;
        if (json_array_size(ranges) != count || !read_pair(json_array_get(ranges, i), sizes + 2 * i))
            refuse(r, ranges_key, "a list with a pair such as [32, 150] for each of the scales");
    }
    if (r->status != HD_OK)
        return;
    hd_status status = hd_pyramid_make(sides, sizes, count, out, r->err);
    r->status = hd_error_within(r->err, status, "%s", scales_key);
}

static int read_anchor_sizes(reader *r, const char *key, double to[]) {
    size_t count = numbers(r, key, to, HD_MOST_ANCHOR_SIZES, 0.05, 100);
    if (count == 0)
        refuse(r, key, "a list of numbers");
    return (int)count;
}

static void read_network(reader *r, hd_detector_settings *out) {
    out->pretrained = text(r, "network.pretrained");
    out->pretrained_epoch = whole(r, "network.pretrained_epoch", 0, 1e6);
    out->class_count = whole(r, "dataset.NUM_CLASSES", 0, 1e6);
    out->frozen = json_object_get(r->flat, "network.FIXED_PARAMS");
    bool are_names = json_is_array(out->frozen) || json_is_null(out->frozen);
    for (size_t i = 0; i < json_array_size(out->frozen); i++)
        are_names &= json_is_string(json_array_get(out->frozen, i));
    if (!are_names)
        refuse(r, "network.FIXED_PARAMS", "a list of parts of names");
    double means[3] = {0};
    if (numbers(r, "network.PIXEL_MEANS", means, 3, -255, 255) != 3)
        refuse(r, "network.PIXEL_MEANS", "three numbers, for blue, green and red");
    out->pixels = (hd_image_options){.divisor = 1, .mean = {(float)means[2], (float)means[1], (float)means[0]}};
    hd_anchors *anchors = &out->labelling.anchors;
    *anchors = (hd_anchors){out->backbone->stride, .scales = out->anchor_scales, .ratios = out->anchor_ratios};
    anchors->scale_count = read_anchor_sizes(r, "network.ANCHOR_SCALES", out->anchor_scales);
    anchors->ratio_count = read_anchor_sizes(r, "network.ANCHOR_RATIOS", out->anchor_ratios);
    char wanted[96];
    hd_format(wanted, sizeof wanted, "%" PRId64 " for %s", anchors->stride, out->backbone->name);
    if (whole(r, "network.RPN_FEAT_STRIDE", 1, 1024) != anchors->stride)
        refuse(r, "network.RPN_FEAT_STRIDE", wanted);
}

static void read_recipe(reader *r, hd_detector_settings *out) {
    double devices[1024];
    out->train.devices = hd_max((int64_t)numbers(r, "gpus", devices, HD_COUNT(devices), -1, 1e6), 1);
    out->train.batch = whole(r, "TRAIN.BATCH_IMAGES", 1, 1e6);
    out->train.half_precision = truth(r, "TRAIN.fp16");
    out->train.optimizer = text(r, "TRAIN.optimizer");
    out->train.schedule = text(r, "TRAIN.schedule");
    out->train.lr = real(r, "TRAIN.lr", 0, 1e6);
    out->train.lr_factor = real(r, "TRAIN.lr_factor", 1e-9, 1);
    out->train.momentum = real(r, "TRAIN.momentum", 0, 0.999999);
    out->train.decay = real(r, "TRAIN.wd", 0, 1e6);
    out->train.clip_norm = real(r, "TRAIN.clip_norm", 0, 1e9);
    out->train.warms_up = truth(r, "TRAIN.warmup");
    out->train.warmup_lr = real(r, "TRAIN.warmup_lr", 0, 1e6);
    out->train.warmup_steps = whole(r, "TRAIN.warmup_step", 0, 1e9);
    out->train.epochs = whole(r, "TRAIN.end_epoch", 1, 1e6);
    out->train.first_epoch = whole(r, "TRAIN.begin_epoch", 0, (double)out->train.epochs - 1);
    out->train.epochs -= out->train.first_epoch;
    out->train.least_chips = whole(r, "TRAIN.least_chips", 0, 1e9);
    hd_milestones *milestones = &out->train.milestones;
    milestones->count = numbers(r, "TRAIN.lr_step", milestones->shares, HD_MOST_MILESTONES, 0, 1e6);
    for (size_t i = 0; i < milestones->count; i++)
        milestones->shares[i] =
            (milestones->shares[i] - (double)out->train.first_epoch) / (double)out->train.epochs;
    if (milestones->count == 0) /* the rate never falls */
        milestones->shares[milestones->count++] = INFINITY;
    milestones->warmup_share = out->train.lr > 0 ? fmin(out->train.warmup_lr / out->train.lr, 1) : 0;
}

hd_status hd_detector_settings_read(const json_t *flat, hd_detector_settings *out, hd_error **err) {
    reader r = {flat, HD_OK, err};
    HD_TRY(hd_backbone_named(json_string_value(json_object_get(flat, "symbol")), &out->backbone, err));
    read_network(&r, out);
    read_recipe(&r, out);
    read_pyramid(&r, "TRAIN.SCALES", "TRAIN.VALID_RANGES", &out->train.pyramid);
    out->train.pyramid.range_side = real(&r, "TRAIN.range_side", 0, 1e6);
    out->train.negative_chips = truth(&r, "TRAIN.USE_NEG_CHIPS");
    out->train.only_proposals = truth(&r, "TRAIN.ONLY_PROPOSAL");
    out->train.flips = truth(&r, "TRAIN.FLIP");
    out->train.anchors = whole(&r, "TRAIN.RPN_BATCH_SIZE", 1, 1e5);
    out->train.foreground_share = real(&r, "TRAIN.RPN_FG_FRACTION", 0, 1);
    out->train.regions = whole(&r, "TRAIN.RPN_POST_NMS_TOP_N", 2, 1e5);
    out->labelling.positive_overlap = real(&r, "TRAIN.RPN_POSITIVE_OVERLAP", 0.01, 1);
    out->labelling.negative_overlap = real(&r, "TRAIN.RPN_NEGATIVE_OVERLAP", 0.01, 1);
    read_pyramid(&r, "TEST.SCALES", "TEST.VALID_RANGES", &out->test.pyramid);
    out->test.pyramid.range_side = real(&r, "TEST.range_side", 0, 1e6);
    out->test.regions = whole(&r, "TEST.RPN_POST_NMS_TOP_N", 1, 1e5);
    out->test.proposals = whole(&r, "TEST.N_PROPOSAL_PER_SCALE", 1, 1e5);
    out->test.most_detections = whole(&r, "TEST.MAX_PER_IMAGE", -1, 1e9);
    out->test.most_overlap = real(&r, "TEST.NMS", -1e6, 1);
    out->test.sigma = real(&r, "TEST.NMS_SIGMA", out->test.most_overlap > 0 ? -1e6 : 1e-6, 1e6);
    return r.status;
}
