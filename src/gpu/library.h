/* Loading a vendor's library into this process. */
#ifndef HD_GPU_LIBRARY_H
#define HD_GPU_LIBRARY_H

#include "base/common.h"

#define HD_CUDA_LIBRARY "libcuda.so.1"
#define HD_OPENCL_LIBRARY "libOpenCL.so.1"

typedef enum hd_library_state { HD_LIBRARY_ABSENT, HD_LIBRARY_PRESENT, HD_LIBRARY_LOADED } hd_library_state;

/* Searches as the loader does, in microseconds, and runs none of the library's code. */
hd_library_state hd_look_for_library(const char *library);

/* Sets `table`, a struct of as many function pointers as there are names. The library is never unloaded:
 * drivers leave threads and exit handlers behind. */
hd_status hd_load_library(const char *library, const char *const names[], size_t count, void *table,
                          hd_error **err);

#endif
