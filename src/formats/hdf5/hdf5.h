/* HDF5 files of arrays, through libhdf5. Without that library, opening and creating fail and name the package.
 * Names are paths within the file, such as "data/conv1/0". Errors begin with the file's path. */
#ifndef HD_FORMATS_HDF5_HDF5_H
#define HD_FORMATS_HDF5_HDF5_H

#include "base/text.h"
#include "tensor/tensor.h"

typedef struct hd_hdf5 hd_hdf5;

bool hd_is_hdf5(const void *bytes, size_t size);

hd_status hd_hdf5_open(const char *path, hd_hdf5 **out, hd_error **err);
/* A new file, which stays in memory until it is committed. */
hd_status hd_hdf5_create(const char *path, hd_hdf5 **out, hd_error **err);
/* A new file that may outgrow memory. It lies under a temporary name until it is committed. */
hd_status hd_hdf5_create_on_disk(const char *path, hd_hdf5 **out, hd_error **err);
/* Writes a new file, whole or not at all. Close it afterwards all the same. */
hd_status hd_hdf5_commit(hd_hdf5 *file, hd_error **err);
void hd_hdf5_close(hd_hdf5 *file);

/* Whether a group or a dataset has this name. */
bool hd_hdf5_has(hd_hdf5 *file, const char *name);
/* Visits each dataset below a group ("/" for all), with its name within that group. Stops at a failure. */
typedef hd_status hd_hdf5_visitor(void *user, const char *name, hd_error **err);
hd_status hd_hdf5_each(hd_hdf5 *file, const char *group, hd_hdf5_visitor *visit, void *user, hd_error **err);

/* The shape and the element type of a dataset of numbers. */
hd_status hd_hdf5_describe(hd_hdf5 *file, const char *name, hd_type *out, hd_error **err);
/* Converted to dtype, or as they are stored for HD_NO_DTYPE. */
hd_status hd_hdf5_read(hd_hdf5 *file, const char *name, hd_dtype dtype, hd_tensor **out, hd_error **err);
/* Rows first .. first+count-1 along axis 0, into room for them. */
hd_status hd_hdf5_read_rows(hd_hdf5 *file, const char *name, int64_t first, int64_t count, hd_dtype dtype,
                            void *to, hd_error **err);
/* An object's attribute that is one number; NaN if it has none such. */
double hd_hdf5_read_note(hd_hdf5 *file, const char *name, const char *key);
/* Appends a dataset that is one string. */
hd_status hd_hdf5_read_text(hd_hdf5 *file, const char *name, hd_buffer *text, hd_error **err);
/* Appends each string of a dataset, with its NUL. */
hd_status hd_hdf5_read_texts(hd_hdf5 *file, const char *name, hd_buffer *texts, int64_t *count, hd_error **err);

/* These make the groups on the way. */
hd_status hd_hdf5_add_group(hd_hdf5 *file, const char *name, hd_error **err);
hd_status hd_hdf5_write(hd_hdf5 *file, const char *name, hd_tensor *tensor, hd_error **err);
hd_status hd_hdf5_write_text(hd_hdf5 *file, const char *name, const char *text, hd_error **err);
/* Strings that lie as hd_hdf5_read_texts gives them, padded to one length. */
hd_status hd_hdf5_write_texts(hd_hdf5 *file, const char *name, const char *texts, int64_t count,
                              hd_error **err);
/* Gives an object an attribute: the text, or if that is NULL the number, in this type. */
hd_status hd_hdf5_annotate(hd_hdf5 *file, const char *name, const char *key, const char *text, hd_dtype dtype,
                           double number, hd_error **err);
/* Adds rows, of the type and the shape in `rows`, to a dataset that the first call makes in chunks of
 * chunk_rows, which are deflated if `sparse`. */
hd_status hd_hdf5_append(hd_hdf5 *file, const char *name, const hd_type *rows, const void *elements,
                         int64_t chunk_rows, bool sparse, hd_error **err);

/* All the datasets. One that is a string becomes its bytes, and one that is neither that nor numbers no bytes.
 */
hd_status hd_hdf5_load(const char *path, hd_bundle **out, hd_error **err);
hd_status hd_hdf5_save(const hd_bundle *bundle, const char *path, hd_error **err);

#endif
