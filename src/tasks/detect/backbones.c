#include "tasks/detect/backbones.h"

#include <strings.h>

#include "base/error.h"
#include "ops/compose.h"

#define NAME(...) hd_name_layer(__VA_ARGS__).text

/* Statistics that start from nothing must catch up within a short run. */
static double momentum_for(bool is_pretrained) {
    return is_pretrained ? 0.995 : 0.95;
}

static hd_features activate(hd_assembly *a, const char *name, hd_features x) {
    return hd_add_relu(a, hd_add_batch_norm(a, name, x));
}

static hd_features bottleneck(hd_assembly *a, hd_features x, int stage, int unit) {
    const int64_t width = 128 << stage, stride = unit == 1 && (stage == 2 || stage == 3) ? 2 : 1;
    const hd_layer_name stem = hd_name_layer("stage%d_unit%d", stage, unit);
    hd_features active = activate(a, NAME("%s_bn1", stem.text), x);
    hd_features y =
        hd_add_product(a, NAME("%s_conv1", stem.text), active, (hd_product){width / 4, .kernel = 1});
    y = activate(a, NAME("%s_bn2", stem.text), y);
    hd_product middle = {width / 4, .kernel = 3, .stride = stride};
    if (stage == 4) {
        middle.dilation = 2;
        middle.offsets = hd_add_product(
            a, NAME("%s_offset", stem.text), y,
            (hd_product){4 * 2 * 9, .kernel = 3, .dilation = 2, .has_bias = true, .starts_at_zero = true});
    }
    y = hd_add_product(a, NAME("%s_conv2", stem.text), y, middle);
    y = activate(a, NAME("%s_bn3", stem.text), y);
    /* No batch norm follows the sum of all units, so fresh ones add little. */
    y = hd_add_product(a, NAME("%s_conv3", stem.text), y, (hd_product){width, .kernel = 1, .deviation = 0.005});
    if (unit == 1)
        x = hd_add_product(a, NAME("%s_sc", stem.text), active,
                           (hd_product){width, .kernel = 1, .stride = stride});
    return hd_add_sum(a, y, x);
}

static hd_features resnet(hd_assembly *a, hd_features x, bool is_pretrained, int third_stage_units) {
    const int units[] = {3, 4, third_stage_units, 3};
    const int64_t window[] = {3, 3}, strides[] = {2, 2}, pads[] = {1, 1, 1, 1};
    a->epsilon = 2e-5;
    a->momentum = momentum_for(is_pretrained);
    a->keeps_statistics = is_pretrained;
    x = hd_add_pixel_norm(a, "bn_data", x);
    x = activate(a, "bn0", hd_add_product(a, "conv0", x, (hd_product){64, .kernel = 7, .stride = 2}));
    x.value = HD_APPLY_WITH(
        a->b, max_pool,
        HD_ATTRS(HD_INTS("kernel_shape", window, 2), HD_INTS("strides", strides, 2), HD_INTS("pads", pads, 4)),
        x.value);
    hd_features before = x;
    for (int stage = 1; stage <= 4; stage++) {
        before = x;
        for (int unit = 1; unit <= units[stage - 1]; unit++)
            x = bottleneck(a, x, stage, unit);
        a->keeps_statistics = false;
    }
    return (hd_features){hd_b_concat(a->b, 1, HD_VALUES(before.value, x.value)), before.channels + x.channels};
}

static hd_features resnet_101(hd_assembly *a, hd_features x, bool is_pretrained) {
    return resnet(a, x, is_pretrained, 23);
}

static hd_features resnet_50(hd_assembly *a, hd_features x, bool is_pretrained) {
    return resnet(a, x, is_pretrained, 6);
}

static hd_features mobile_unit(hd_assembly *a, const char *stem, hd_features x, hd_product layer, bool clips) {
    x = hd_add_batch_norm(a, NAME("%s-batchnorm", stem), hd_add_product(a, NAME("%s-conv2d", stem), x, layer));
    if (clips) {
        hd_value least = hd_b_scalar(a->b, HD_FLOAT32, 0);
        x.value = HD_APPLY(a->b, clip, x.value, least, hd_b_scalar(a->b, HD_FLOAT32, 6));
    }
    return x;
}

static hd_features mobilenet_v2(hd_assembly *a, hd_features x, bool is_pretrained) {
    static const struct {
        int expansion, width, blocks, stride;
    } groups[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    a->epsilon = 1e-5;
    a->momentum = momentum_for(is_pretrained);
    x = mobile_unit(a, "first-3x3-conv", x, (hd_product){32, .kernel = 3, .stride = 2}, true);
    for (size_t i = 0; i < HD_COUNT(groups); i++) {
        for (int block = 0; block < groups[i].blocks; block++) {
            const int64_t wide = x.channels * groups[i].expansion, stride = block ? 1 : groups[i].stride;
            hd_features y =
                mobile_unit(a, NAME("seq-%zu-block%d-exp", i, block), x, (hd_product){wide, .kernel = 1}, true);
            y = mobile_unit(a, NAME("seq-%zu-block%d-depthwise", i, block), y,
                            (hd_product){wide, .kernel = 3, .stride = stride, .groups = wide}, true);
            y = mobile_unit(a, NAME("seq-%zu-block%d-linear", i, block), y,
                            (hd_product){groups[i].width, .kernel = 1}, false);
            x = block ? hd_add_sum(a, y, x) : y;
        }
    }
    return mobile_unit(a, "last-1x1-conv", x, (hd_product){1280, .kernel = 1}, true);
}

static hd_features small_unit(hd_assembly *a, const char *stem, hd_features x, hd_product layer) {
    return hd_add_batch_norm(a, NAME("%s_bn", stem), hd_add_product(a, NAME("%s_conv", stem), x, layer));
}

/* Halves the sides, and then has so many residual blocks. */
static hd_features small_stage(hd_assembly *a, int stage, hd_features x, int64_t width, int blocks) {
    const hd_product plain = {width, .kernel = 3};
    x = hd_add_relu(
        a, small_unit(a, NAME("level%d_down", stage), x, (hd_product){width, .kernel = 3, .stride = 2}));
    for (int block = 1; block <= blocks; block++) {
        hd_features y = hd_add_relu(a, small_unit(a, NAME("level%d_block%da", stage, block), x, plain));
        x = hd_add_relu(a, hd_add_sum(a, small_unit(a, NAME("level%d_block%db", stage, block), y, plain), x));
    }
    return x;
}

/* It leaves the large maps at once, as they are what costs time. A stage at stride 32 sees whole large objects,
 * and returns what it found to the stage at 16. */
static hd_features small(hd_assembly *a, hd_features x, bool is_pretrained) {
    (void)is_pretrained;
    a->epsilon = 1e-5;
    a->momentum = momentum_for(false);
    x = hd_add_relu(a, small_unit(a, "patches", x, (hd_product){16, .kernel = 4, .stride = 4}));
    x = small_stage(a, 3, x, 32, 0);
    x = small_stage(a, 4, x, 64, 1);
    hd_features context = small_stage(a, 5, x, 96, 1);
    context = hd_add_product(a, "context", context, (hd_product){4 * x.channels, .kernel = 1});
    context = (hd_features){
        HD_APPLY_WITH(a->b, depth_to_space, HD_ATTRS(HD_INT("blocksize", 2)), context.value), x.channels};
    return hd_add_relu(a, hd_add_sum(a, hd_add_batch_norm(a, "context_bn", context), x));
}

#define RESNET_HEAD                                                                                            \
    .settings = "{}", .stride = 16, .granule = 1, .proposal_channels = 512, .pooled_channels = 256,            \
    .pooled_samples = 4, .hidden_units = 1024, .pools_twice = true

static const hd_backbone backbones[] = {
    {"resnet101", "resnet_mx_101_e2e", resnet_101, "stage3_unit23_conv1_weight", RESNET_HEAD,
     .bytes_of_a_chip = 0.85e9},
    {"resnet50", "resnet_mx_50_e2e", resnet_50, "stage3_unit6_conv1_weight", RESNET_HEAD,
     .bytes_of_a_chip = 0.6e9},
    {"mobilenetv2", "mobilenetv2_e2e", mobilenet_v2, "last-1x1-conv-conv2d_weight",
     "{\"network\": {\"RPN_FEAT_STRIDE\": 32, \"ANCHOR_SCALES\": [1, 2, 4, 8, 12],"
     " \"FIXED_PARAMS\": [\"gamma\", \"beta\"]},"
     " \"TRAIN\": {\"lr\": 0.025, \"warmup_step\": 9000, \"BATCH_IMAGES\": 42}}",
     .stride = 32, .granule = 1, .proposal_channels = 256, .pooled_channels = 256, .pooled_samples = 4,
     .hidden_units = 512, .pools_twice = true, .bytes_of_a_chip = 0.5e9},
    {"small", "small", small, "patches_conv_weight",
     "{\"network\": {\"FIXED_PARAMS\": []}, \"TEST\": {\"range_side\": 640},"
     " \"TRAIN\": {\"optimizer\": \"adamw\", \"schedule\": \"cosine\", \"lr\": 0.002, \"wd\": 0.05,"
     " \"warmup_step\": 100, \"BATCH_IMAGES\": 4, \"least_chips\": 10000, \"RPN_POST_NMS_TOP_N\": 96,"
     " \"range_side\": 640}}",
     .stride = 16, .granule = 32, .proposal_channels = 64, .pooled_channels = 32, .pooled_samples = 2,
     .hidden_units = 192, .bytes_of_a_chip = 2e7},
};

hd_status hd_backbone_named(const char *name, const hd_backbone **out, hd_error **err) {
    for (*out = backbones; name && *out < backbones + HD_COUNT(backbones); ++*out)
        if (strcasecmp(name, (*out)->name) == 0 || strcasecmp(name, (*out)->symbol) == 0)
            return HD_OK;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "symbol '%s' is unknown; use resnet_mx_101_e2e, resnet_mx_50_e2e, mobilenetv2_e2e or small",
                   name ? name : "");
}

const hd_backbone *hd_backbone_of(const hd_bundle *weights) {
    for (size_t i = 0; i < HD_COUNT(backbones); i++)
        if (hd_bundle_find(weights, backbones[i].mark))
            return &backbones[i];
    return NULL;
}
