/* Files of arrays, pictures and class names. Formats are told from the content, and a file is replaced whole or
 * not at all. */
#ifndef HARDY_FILES_H
#define HARDY_FILES_H

#include "hardy/tensor.h"

HD_BEGIN_C

/* Reads .npz, .npy, .params, IDX or an ONNX tensor (.pb), gzipped or not, or HDF5. An array that has no name in
 * its file has the empty one. In HDF5 a string becomes a uint8 vector, and what is not numbers an empty one. */
HD_API hd_status hd_bundle_load(const char *path, hd_bundle **out, hd_error **err);
/* By extension: .npz, .h5, .params, or .npy for a bundle of one. NumPy lacks bfloat16, so that is widened to
 * float32. */
HD_API hd_status hd_bundle_save(const hd_bundle *bundle, const char *path, hd_error **err);

/* How a picture becomes a model's input. The steps are: set the channels, resize, crop the centre, and then
 *
 *     value = (pixel / divisor - mean) / std * scale
 *
 * for pixels of 0 .. 255. For torchvision set mean and std; for Caffe set divisor to 1, mean, scale and bgr. */
typedef struct hd_image_options {
    uint32_t struct_size;
    uint32_t channels;                    /* 1 or 3; 0: 1 for a grey file, else 3 */
    uint32_t resize;                      /* the shorter side; the other keeps its proportion */
    uint32_t resize_height, resize_width; /* or both sides */
    uint32_t crop_height, crop_width;
    uint32_t cover; /* non-zero: if no resize is set, resize to just cover the crop */
    uint32_t bgr;   /* non-zero: blue comes first, in mean and std too */
    float divisor;  /* 0: 255 */
    float mean[3];
    float std[3]; /* 0: 1 */
    float scale;  /* 0: 1 */
} hd_image_options;

/* Whether the file begins as a PNG or a JPEG does. */
HD_API bool hd_is_image_file(const char *path);
/* Gives float32 1 x C x H x W. */
HD_API hd_status hd_image_load(const char *path, const hd_image_options *options, hd_tensor **out,
                               hd_error **err);
/* Writes a PNG of H x W, C x H x W or H x W x C, with C of 1, 3 or 4, and perhaps a batch of one in front.
 * Values of about 0 .. 1 are multiplied by 255, those of about 0 .. 255 are kept, and others are stretched. */
HD_API hd_status hd_image_save(const hd_tensor *tensor, const char *path, hd_error **err);

/* Fills in the channels and the crop, where they are unset, so that any picture fits one sample of a model's
 * input: C x H x W, with -1 where any size will do. Other shapes change nothing. */
HD_API hd_status hd_image_options_fit(hd_image_options *options, const int64_t *dims, size_t rank,
                                      hd_error **err);

/* The options as JSON, which a trained model carries in its metadata under "hardy.input". */
enum { HD_IMAGE_OPTIONS_JSON_SIZE = 1024 }; /* always enough */
HD_API hd_status hd_image_options_to_json(const hd_image_options *options, char *text, size_t capacity,
                                          hd_error **err);
/* Set options->struct_size first. */
HD_API hd_status hd_image_options_from_json(const char *text, hd_image_options *options, hd_error **err);

/* The names of classes, by index. */
typedef struct hd_labels hd_labels;

/* One name a line, perhaps after an index or a WordNet id; or JSON: a list, a map from indices, or an object
 * with such a map as "id2label". */
HD_API hd_status hd_labels_load(const char *path, hd_labels **out, hd_error **err);
/* The same from text, such as a model's metadata under "hardy.classes". */
HD_API hd_status hd_labels_parse(const char *text, hd_labels **out, hd_error **err);
HD_API void hd_labels_release(hd_labels *labels);
HD_API size_t hd_labels_count(const hd_labels *labels);
/* Borrowed. None is NULL. */
HD_API const char *const *hd_labels_names(const hd_labels *labels);

HD_END_C
#endif
