/* Loading a vendor's library into this process. */
#ifndef HD_GPU_LIBRARY_H
#define HD_GPU_LIBRARY_H

#include "base/common.h"

/* Sets `table`, a struct of as many function pointers as there are names. The library is never unloaded:
 * drivers leave threads and exit handlers behind. */
hd_status hd_load_library(const char *library, const char *const names[], size_t count, void *table,
                          hd_error **err);

#endif
