#include "compat/data_layer.h"

#include "base/error.h"

hd_status hd_check_data_source(const char *param, const char *source, int64_t batch, hd_error **err) {
    if (!source || !source[0])
        return hd_fail(err, HD_E_ARGUMENT, "it has no source; give one in %s", param);
    if (batch < 1)
        return hd_fail(err, HD_E_ARGUMENT, "it has no batch_size; give one of 1 or more in %s", param);
    return HD_OK;
}
