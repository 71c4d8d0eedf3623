/* SNIPER's checkpoints hold no names of classes. */
#include <strings.h>

#include "tasks/detect/detector.h"

/* clang-format off */
static const char *const coco[] = {
    "background", "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse",
    "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie",
    "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove",
    "skateboard", "surfboard", "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon",
    "bowl", "banana", "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake",
    "chair", "couch", "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote",
    "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase",
    "scissors", "teddy bear", "hair drier", "toothbrush"};

static const char *const voc[] = {
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"};
/* clang-format on */

_Static_assert(HD_COUNT(coco) == 81 && HD_COUNT(voc) == 21, "a name is missing");

const char *const *hd_usual_class_names(const char *dataset, size_t count) {
    if (dataset && strcasecmp(dataset, "coco") == 0 && count == HD_COUNT(coco))
        return coco;
    return dataset && strcasecmp(dataset, "PascalVOC") == 0 && count == HD_COUNT(voc) ? voc : NULL;
}
