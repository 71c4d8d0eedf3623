/* Finding the programs and modules that are installed with the library. */
#ifndef HD_BASE_HELPERS_H
#define HD_BASE_HELPERS_H

#include <limits.h>
#include <stdbool.h>

/* Where `make install` put them. Only the static library sets it, as its code ends up in anybody's program. */
extern const char *hd_installed_helpers;

/* Looks beside the file that holds this code, in the folder `hardy` there, and in hd_installed_helpers. */
bool hd_find_helper(const char *name, char path[PATH_MAX]);

#endif
