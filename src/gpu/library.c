#include "gpu/library.h"

#include <dlfcn.h>
#include <string.h>

#include "base/error.h"

hd_status hd_load_library(const char *library, const char *const names[], size_t count, void *table,
                          hd_error **err) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return hd_fail(err, HD_E_DEVICE, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(handle, names[i]);
        if (!function)
            return hd_fail(err, HD_E_DEVICE, "%s has no function %s", library, names[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return HD_OK;
}
