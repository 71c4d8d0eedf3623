/* What the files of this folder share: the way into libhdf5. */
#ifndef HD_FORMATS_HDF5_LIBRARY_H
#define HD_FORMATS_HDF5_LIBRARY_H

#include <dlfcn.h>
#include <hdf5.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "formats/hdf5/hdf5.h"

/* Distributions build the library with curl and TLS, which double the time that a program takes to start. So it
 * is loaded on first use, and H5(name) finds a function or a variable in it, with the type that its header
 * gives. */
extern void *hd_hdf5_module;

#define QUOTED(name) #name
#define H5(name) (*(__typeof__(&(name)))dlsym(hd_hdf5_module, QUOTED(name)))
#undef H5CHECK /* these two put calls into the header's constants */
#undef H5OPEN
#define H5CHECK
#define H5OPEN

struct hd_hdf5 {
    hid_t id, with_groups; /* the file, and the property that makes the groups on a path */
    char *path;
    hd_output output; /* of a new file on disk */
};

/* Few builds of the library are safe for threads, and all print their errors unless told not to. So each use
 * is a visit, which holds a lock and keeps the library quiet, and closes the handles that it has opened. */
extern pthread_mutex_t hd_hdf5_lock;

typedef struct visit {
    H5E_auto2_t printer;
    void *printer_data;
    hid_t handles[8];
    int handle_count;
} visit;

static inline visit enter(void) {
    visit v = {0};
    pthread_mutex_lock(&hd_hdf5_lock);
    H5(H5Eget_auto2)(H5E_DEFAULT, &v.printer, &v.printer_data);
    H5(H5Eset_auto2)(H5E_DEFAULT, NULL, NULL);
    return v;
}

static inline hid_t held(visit *v, hid_t handle) {
    if (handle >= 0)
        v->handles[v->handle_count++] = handle;
    return handle;
}

static inline hd_status leave(visit *v, hd_status status) {
    while (v->handle_count > 0)
        H5(H5Idec_ref)(v->handles[--v->handle_count]);
    H5(H5Eset_auto2)(H5E_DEFAULT, v->printer, v->printer_data);
    pthread_mutex_unlock(&hd_hdf5_lock);
    return status;
}

/* The library does not recover from a write that fails, so a file on disk gets its room before each change: for
 * so many bytes, and for the library's own records. Call it during a visit. */
hd_status hd_hdf5_make_room(const hd_hdf5 *file, size_t bytes, hd_error **err);

static inline hd_status refuse_full(const hd_hdf5 *file, hd_error **err) {
    return hd_fail(err, HD_E_IO, "%s: cannot write; is the disk full?", file->path);
}

/* Negative for a type that the library has no name for. */
static inline hid_t native_type(hd_dtype dtype) {
    const hid_t types[] = {[HD_FLOAT32] = H5(H5T_NATIVE_FLOAT_g), [HD_FLOAT64] = H5(H5T_NATIVE_DOUBLE_g),
                           [HD_UINT8] = H5(H5T_NATIVE_UINT8_g),   [HD_INT8] = H5(H5T_NATIVE_INT8_g),
                           [HD_UINT16] = H5(H5T_NATIVE_UINT16_g), [HD_INT16] = H5(H5T_NATIVE_INT16_g),
                           [HD_UINT32] = H5(H5T_NATIVE_UINT32_g), [HD_INT32] = H5(H5T_NATIVE_INT32_g),
                           [HD_UINT64] = H5(H5T_NATIVE_UINT64_g), [HD_INT64] = H5(H5T_NATIVE_INT64_g)};
    return (size_t)dtype < HD_COUNT(types) && types[dtype] ? types[dtype] : -1;
}

static inline hid_t space_of(visit *v, const hd_type *type, hsize_t sizes[]) {
    for (int axis = 0; axis < type->rank; axis++)
        sizes[axis] = (hsize_t)type->dims[axis];
    return held(v, H5(H5Screate_simple)(type->rank, sizes, NULL));
}

#endif
