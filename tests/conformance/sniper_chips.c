/* For sniper_cases.py. Reads a case's input as JSON, and prints its chips with their members and labels, which
 * the public API does not show. */
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/memory.h"
#include "tasks/detect/settings.h"

static hd_error *error;

static void check(hd_status status) {
    if (status == HD_OK)
        return;
    fprintf(stderr, "%s\n", hd_error_message(error));
    exit(1);
}

static json_t *box_json(hd_rect box) {
    return json_pack("[ffff]", box.x1, box.y1, box.x2, box.y2);
}

static json_t *labels_json(const hd_labelling *how, const hd_chip_labels *labels, const json_t *classes) {
    json_t *objects = json_array(), *positives = json_array();
    for (size_t i = 0; i < labels->object_count; i++) {
        json_t *row = box_json(labels->objects[i].box);
        json_array_append(row, json_array_get(classes, labels->objects[i].index));
        json_array_append_new(objects, row);
    }
    int counts[3] = {0};
    for (int64_t i = 0; i < labels->anchor_count; i++) {
        if (++counts[labels->anchors[i] + 1] > 4 || labels->anchors[i] != HD_FOREGROUND)
            continue;
        float d[4];
        hd_anchor_target(how, labels, i, d);
        json_array_append_new(positives, json_pack("[Iffff]", (json_int_t)i, d[0], d[1], d[2], d[3]));
    }
    json_int_t sum = (json_int_t)crc32(0, (const Bytef *)labels->anchors, (uInt)labels->anchor_count);
    return json_pack("{so so si si si sI}", "gt_boxes", objects, "first_positives", positives, "ignored",
                     counts[0], "negative", counts[1], "positive", counts[2], "crc32", sum);
}

static json_t *chip_json(const hd_labelling *how, const hd_subject *subject, const hd_chips *chips,
                         size_t index, const json_t *classes) {
    const hd_chip *chip = &chips->items[index];
    json_t *members = json_array();
    for (size_t i = 0; i < subject->box_count; i++)
        if (hd_is_member(chips, index, i))
            json_array_append_new(members, json_integer((json_int_t)i));
    hd_chip_labels labels;
    check(hd_label_chip(how, subject, chips, index, &labels, &error));
    json_t *json =
        json_pack("{si sf so s[ii] so so}", "scale_index", (int)chip->level, "scale", chip->zoom.scale,
                  "scaled_box", box_json(chip->box), "im_info_hw", (int)chip->height, (int)chip->width,
                  "members", members, "labels", labels_json(how, &labels, classes));
    hd_chip_labels_free(&labels);
    return json;
}

int main(void) {
    json_t *input = json_loadf(stdin, 0, NULL), *scales, *ranges, *objects, *proposals, *classes, *flat;
    json_int_t width, height, stride;
    if (json_unpack(input, "{sI sI sI so so so so so}", "width", &width, "height", &height, "chip_stride",
                    &stride, "scales", &scales, "valid_ranges", &ranges, "gt_boxes", &objects, "proposals",
                    &proposals, "gt_classes", &classes) != 0)
        return 2;
    hd_detector_settings settings;
    json_t *symbol = json_string("resnet101");
    check(hd_default_settings(symbol, &flat, &error));
    json_object_set_new(flat, "symbol", symbol);
    json_object_set(flat, "TRAIN.SCALES", scales);
    json_object_set(flat, "TRAIN.VALID_RANGES", ranges);
    check(hd_detector_settings_read(flat, &settings, &error));

    hd_subject subject = {width, height, .object_count = json_array_size(objects)};
    json_array_extend(objects, proposals);
    hd_rect *boxes = hd_alloc_array(subject.box_count = json_array_size(objects), sizeof *boxes);
    for (size_t i = 0; boxes && i < subject.box_count; i++)
        json_unpack(json_array_get(objects, i), "[FFFF]", &boxes[i].x1, &boxes[i].y1, &boxes[i].x2,
                    &boxes[i].y2);
    subject.boxes = boxes;
    hd_chips chips;
    check(hd_cut_chips(&subject, &settings.train.pyramid, (hd_cut){.stride = stride}, &chips, &error));
    json_t *result = json_pack("{s[] s[]}", "positive_chips", "negative_chips");
    for (size_t i = 0; i < chips.count; i++)
        json_array_append_new(
            json_object_get(result, chips.items[i].is_negative ? "negative_chips" : "positive_chips"),
            chip_json(&settings.labelling, &subject, &chips, i, classes));
    int failed = json_dumpf(result, stdout, 0);
    hd_chips_free(&chips);
    hd_free(boxes);
    json_decref(result);
    json_decref(flat);
    json_decref(input);
    return failed != 0;
}
