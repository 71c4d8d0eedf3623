#include "compat/transform.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/random.h"
#include "formats/caffe/caffe.h"

hd_status hd_transform_open(const caffe_transform *param, bool training, hd_data_transform *transform,
                            hd_error **err) {
    *transform = (hd_data_transform){.scale = param->scale.value,
                                     .mirrors = param->mirror.value != 0,
                                     .crops_at_random = training,
                                     .crop = param->crop_size.value,
                                     .channels = param->force_color.value ? 3 : param->force_gray.value != 0};
    if (param->force_color.value && param->force_gray.value)
        return hd_fail(err, HD_E_ARGUMENT, "it has both force_color and force_gray; keep one");
    if (param->mean_file && param->mean_value.count > 0)
        return hd_fail(err, HD_E_ARGUMENT, "it has both mean_file and mean_value; keep one");
    if (param->mean_file)
        return hd_caffe_blob_load(param->mean_file, &transform->mean_picture, err);
    if (param->mean_value.count == 0)
        return HD_OK;
    HD_TRY(
        hd_tensor_empty(&HD_TYPE(HD_FLOAT32, (int64_t)param->mean_value.count), &transform->mean_values, err));
    return hd_tensor_write(transform->mean_values, param->mean_value.items,
                           param->mean_value.count * sizeof(float), err);
}

void hd_transform_free(hd_data_transform *transform) {
    hd_tensor_release(transform->mean_picture);
    hd_tensor_release(transform->mean_values);
}

static bool mean_fits(const hd_type *mean, const hd_type *sample) {
    if (mean->rank < sample->rank || hd_type_count(mean) != hd_type_count(sample))
        return false;
    for (int back = 1; back <= sample->rank; back++)
        if (mean->dims[mean->rank - back] != sample->dims[sample->rank - back])
            return false;
    return true;
}

hd_status hd_transform_type(const hd_data_transform *transform, const hd_record *record, int64_t batch,
                            hd_type *out, hd_error **err) {
    hd_type sample = HD_TYPE(HD_FLOAT32, record->channels, record->height, record->width);
    int64_t crop = transform->crop,
            means = transform->mean_values ? hd_tensor_count(transform->mean_values) : 1;
    if (crop > hd_min(record->height, record->width))
        return hd_fail(err, HD_E_SHAPE,
                       "a sample of %s is smaller than the crop_size of %" PRId64
                       "; resize the pictures, or crop less",
                       hd_shape_text(&sample).text, crop);
    if (transform->mean_picture && !mean_fits(&transform->mean_picture->view.type, &sample))
        return hd_fail(err, HD_E_SHAPE,
                       "a sample is %s, but the mean_file is %s; compute the mean of this data ('hardy "
                       "compute_image_mean'), or use mean_value",
                       hd_shape_text(&sample).text, hd_shape_text(&transform->mean_picture->view.type).text);
    if (means != 1 && means != record->channels)
        return hd_fail(err, HD_E_SHAPE,
                       "a sample is %s, but mean_value is given %" PRId64
                       " times; give it once, or once a channel",
                       hd_shape_text(&sample).text, means);
    *out =
        HD_TYPE(HD_FLOAT32, batch, record->channels, crop ? crop : record->height, crop ? crop : record->width);
    return hd_type_check(out, err);
}

static int64_t crop_start(const hd_data_transform *transform, int64_t slack, uint64_t key, uint64_t draw) {
    return transform->crops_at_random ? hd_random_below(key, draw, slack + 1) : slack / 2;
}

void hd_transform_apply(const hd_data_transform *transform, const hd_record *record, uint64_t key, float *to) {
    int64_t height = transform->crop ? transform->crop : record->height;
    int64_t width = transform->crop ? transform->crop : record->width;
    int64_t top = crop_start(transform, record->height - height, key, 0);
    int64_t left = crop_start(transform, record->width - width, key, 1);
    bool mirrored = transform->mirrors && hd_random_below(key, 2, 2) == 1;
    const float *picture = transform->mean_picture ? hd_tensor_data(transform->mean_picture) : NULL;
    const float *values = transform->mean_values ? hd_tensor_data(transform->mean_values) : NULL;
    for (int64_t c = 0; c < record->channels; c++) {
        float mean = values ? values[c % hd_tensor_count(transform->mean_values)] : 0;
        for (int64_t y = 0; y < height; y++, to += width) {
            int64_t at = (c * record->height + top + y) * record->width + left;
            for (int64_t x = 0; x < width; x++, at++) {
                float value = record->bytes ? (float)record->bytes[at] : record->reals[at];
                to[mirrored ? width - 1 - x : x] = (value - (picture ? picture[at] : mean)) * transform->scale;
            }
        }
    }
}
