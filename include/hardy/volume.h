/* Medical scans and masks: voxels, and where they lie in space. A volume never changes, so threads may share
 * one. */
#ifndef HARDY_VOLUME_H
#define HARDY_VOLUME_H

#include "hardy/tensor.h"

HD_BEGIN_C

typedef struct hd_volume hd_volume;

/* In millimetres, with coordinates that rise to the patient's left, back and head, as in ITK and DICOM. The
 * centre of voxel (i, j, k) is at origin + i spacing[0] axes[0] + j spacing[1] axes[1] + k spacing[2] axes[2].
 */
typedef struct hd_geometry {
    uint32_t struct_size;
    double spacing[3]; /* 0: 1 */
    double origin[3];
    double axes[3][3]; /* unit vectors; all 0: those of the coordinates */
} hd_geometry;

/* Reads MetaImage (.mhd, .mha) or NIfTI (.nii, .nii.gz); the format is told from the content. */
HD_API hd_status hd_volume_load(const char *path, hd_volume **out, hd_error **err);
/* Copies the voxels, which are Z x Y x X or C x Z x Y x X. geometry may be NULL. */
HD_API hd_status hd_volume_create(const hd_tensor *voxels, const hd_geometry *geometry, hd_volume **out,
                                  hd_error **err);
/* By one of those four extensions. An .mhd keeps its voxels in a .raw file of the same name. */
HD_API hd_status hd_volume_save(const hd_volume *volume, const char *path, hd_error **err);
HD_API void hd_volume_release(hd_volume *volume);

/* Borrowed: C x Z x Y x X, so that x varies fastest, as in the files. They have the file's element type, or
 * float32 if it scales them. */
HD_API const hd_tensor *hd_volume_voxels(const hd_volume *volume);
/* Set geometry->struct_size first. */
HD_API hd_status hd_volume_get_geometry(const hd_volume *volume, hd_geometry *geometry, hd_error **err);
/* The end of the path, if it is one of the four extensions in any letter case; else NULL. */
HD_API const char *hd_volume_extension(const char *path);

HD_END_C
#endif
