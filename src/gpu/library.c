#include "gpu/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/error.h"

/* With RTLD_NOLOAD, a library that is found but not loaded gives neither a handle nor an error. */
hd_library_state hd_look_for_library(const char *library) {
    dlerror();
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) {
        dlclose(handle);
        return HD_LIBRARY_LOADED;
    }
    const char *reason = dlerror();
    return reason && strstr(reason, strerror(ENOENT)) ? HD_LIBRARY_ABSENT : HD_LIBRARY_PRESENT;
}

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
