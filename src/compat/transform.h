/* A data layer's transform_param: the crop, the mirror, the mean and the scale. */
#ifndef HD_COMPAT_TRANSFORM_H
#define HD_COMPAT_TRANSFORM_H

#include "compat/record.h"
#include "formats/caffe/schema.h"
#include "tensor/tensor.h"

/* Zeroed may be freed. */
typedef struct hd_data_transform {
    float scale;
    bool mirrors, crops_at_random;
    int64_t crop;     /* or 0 */
    int64_t channels; /* to decode pictures to, or 0 */
    hd_tensor *mean_picture, *mean_values;
} hd_data_transform;

hd_status hd_transform_open(const caffe_transform *param, bool training, hd_data_transform *transform,
                            hd_error **err);
void hd_transform_free(hd_data_transform *transform);

/* The type of a batch of such records. It refuses a record that the crop or the mean does not fit. */
hd_status hd_transform_type(const hd_data_transform *transform, const hd_record *record, int64_t batch,
                            hd_type *out, hd_error **err);
/* For a record that has passed. key decides the random draws. */
void hd_transform_apply(const hd_data_transform *transform, const hd_record *record, uint64_t key, float *to);

#endif
