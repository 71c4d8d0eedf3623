/* The inside of a volume, and the formats that fill and write one. */
#ifndef HD_FORMATS_VOLUME_VOLUME_H
#define HD_FORMATS_VOLUME_VOLUME_H

#include "base/text.h"
#include "hardy/volume.h"
#include "tensor/tensor.h"

/* NIfTI places a volume twice, and programs differ in which they believe. So both are written back as read. */
typedef struct hd_nifti_placement {
    bool known;
    int qform_code, sform_code, units;
    double pixdim[4], quaternion[3], offset[3], rows[3][4];
} hd_nifti_placement;

struct hd_volume {
    char *name;        /* for messages */
    char *data_path;   /* of the file that a MetaImage header named, or NULL */
    hd_tensor *voxels; /* contiguous, on the host */
    hd_geometry geometry;
    hd_nifti_placement nifti;
};

/* Along x, y or z. */
static inline int64_t hd_volume_size(const hd_volume *volume, int axis) {
    return volume->voxels->view.type.dims[3 - axis];
}

/* "64x56x6", x first. */
hd_type_string hd_volume_size_text(const hd_volume *volume);
/* With the names and the geometry of `like`, and one channel of unset voxels. */
hd_status hd_volume_like(const hd_volume *like, hd_dtype dtype, hd_volume **out, hd_error **err);

/* The voxels as channels x A x B x C, where A runs along the volume's axis order[0], backwards if reversed[0],
 * and so on. */
typedef struct hd_axis_order {
    int order[3];
    bool reversed[3];
} hd_axis_order;
hd_view hd_volume_view(const hd_volume *volume, const hd_axis_order *axes);
/* The order that runs nearest to three directions such as "RAS": to the patient's right, front and head. */
hd_axis_order hd_volume_orient(const hd_volume *volume, const char *directions);

/* For the formats, whose errors do not name the file. A reader's bytes are its own to change. */

/* Sets the voxels from the first of `count` bytes. With `interleaved`, the channel varies fastest in them. */
hd_status hd_volume_fill(hd_volume *volume, const hd_type *type, const char *bytes, size_t count,
                         bool big_endian, bool interleaved, hd_error **err);
/* Makes the voxels float32, and slope x voxel + intercept, unless that changes nothing. */
hd_status hd_volume_rescale(hd_volume *volume, double slope, double intercept, hd_error **err);
bool hd_is_metaimage(const hd_buffer *bytes);
hd_status hd_metaimage_read(hd_buffer *bytes, hd_volume *volume, hd_error **err);
bool hd_is_nifti(const hd_buffer *bytes);
hd_status hd_nifti_read(const hd_buffer *bytes, hd_volume *volume, hd_error **err);
hd_status hd_nifti_encode(const hd_volume *volume, hd_buffer *bytes, hd_error **err);
/* Its errors do name the file. */
hd_status hd_metaimage_save(const hd_volume *volume, const char *path, hd_error **err);

#endif
