/* MXNet's saved lists of arrays: NAME-EPOCH.params, and whatever else mx.nd.save writes. hd_bundle_load and
 * hd_bundle_save lead here. */
#ifndef HD_FORMATS_MXNET_PARAMS_H
#define HD_FORMATS_MXNET_PARAMS_H

#include "tensor/tensor.h"

bool hd_is_mxnet_params(const void *bytes, size_t count);
/* Arrays keep their element types and their whole names, "arg:" or "aux:" included. Those of a list with no
 * names are "0", "1"..., or "" if it has only one. Sparse arrays become dense, and placeholders are left out.
 * Its errors name no file. */
hd_status hd_mxnet_params_parse(const void *bytes, size_t count, hd_bundle **out, hd_error **err);
/* In the form that MXNet 0.12 to 2.0 read. A scalar becomes a vector of one. */
hd_status hd_mxnet_params_save(const hd_bundle *bundle, const char *path, hd_error **err);

/* The variable that an array is for: its name without "arg:" or "aux:". */
const char *hd_mxnet_bare_name(const char *name);
/* The element type that has this number in MXNet, or HD_NO_DTYPE. */
hd_dtype hd_mxnet_dtype(int64_t code);

#endif
