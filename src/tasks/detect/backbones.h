/* The networks that turn pixels into features, each with the sizes of the head that suits it. */
#ifndef HD_TASKS_DETECT_BACKBONES_H
#define HD_TASKS_DETECT_BACKBONES_H

#include "tasks/detect/layers.h"

typedef struct hd_backbone {
    const char *name, *symbol; /* ours, and SNIPER's */
    hd_features (*build)(hd_assembly *a, hd_features pixels, bool is_pretrained);
    const char *mark;     /* a parameter that no later backbone of the list has */
    const char *settings; /* JSON: where its defaults differ */
    int64_t stride;
    int64_t granule; /* of the sides that it takes */
    int64_t proposal_channels, pooled_channels, pooled_samples, hidden_units;
    bool pools_twice;       /* the first pooling tells the second how to shift its bins */
    double bytes_of_a_chip; /* about what a training step needs for each */
} hd_backbone;

hd_status hd_backbone_named(const char *name, const hd_backbone **out, hd_error **err);
/* That whose parameters these are, or NULL. */
const hd_backbone *hd_backbone_of(const hd_bundle *weights);

#endif
