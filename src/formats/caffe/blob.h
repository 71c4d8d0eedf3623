/* BlobProto in all its forms. */
#ifndef HD_FORMATS_CAFFE_BLOB_H
#define HD_FORMATS_CAFFE_BLOB_H

#include "formats/caffe/caffe.h"

/* Reads the binary form, in BVLC's numbering or in that of C3D 1.0, whose five sizes become the blob's shape.
 */
hd_status hd_caffe_blob_decode(hd_pb_bytes bytes, hd_arena *arena, caffe_blob *out, hd_error **err);
/* Its shape, as float32. It refuses a blob whose numbers do not fill that. */
hd_status hd_caffe_blob_type(const caffe_blob *blob, hd_type *out, hd_error **err);
/* For a blob that has passed hd_caffe_blob_type. */
void hd_caffe_blob_copy(const caffe_blob *blob, int64_t count, float *to);
/* A blob's key after a prefix, also for one that the layer lacks; NULL if memory ran out. */
const char *hd_caffe_blob_key(hd_arena *arena, const char *prefix, const hd_caffe_layer *layer, size_t index);

#endif
