/* The layers of a model's file, for the formats that keep them. */
#include "base/error.h"
#include "base/options.h"
#include "formats/caffe/caffe.h"
#include "formats/cortex/cortex.h"
#include "formats/mxnet/mxnet.h"

size_t hd_model_layer_count(const hd_model *model) {
    const hd_caffe_net *net = hd_caffe_net_of(model);
    return net                  ? net->layers.count
           : hd_is_mxnet(model) ? hd_mxnet_layer_count(model)
                                : hd_cortex_layer_count(model);
}

hd_status hd_model_get_layer(const hd_model *model, size_t index, hd_layer_info *info, hd_error **err) {
    HD_REQUIRE(model, err);
    if (index >= hd_model_layer_count(model))
        return hd_fail(err, HD_E_ARGUMENT, "there is no layer %zu; the model has %zu", index,
                       hd_model_layer_count(model));
    hd_layer_info ours = hd_caffe_net_of(model) ? hd_caffe_describe_layer(model, index)
                         : hd_is_mxnet(model)   ? hd_mxnet_describe_layer(model, index)
                                                : hd_cortex_describe_layer(model, index);
    return hd_options_write(info, &ours, sizeof ours, err);
}
