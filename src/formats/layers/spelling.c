/* The names that people bring from PyTorch and Keras. Only those that mean just the same are here. */
#include <ctype.h>
#include <string.h>

#include "base/error.h"
#include "formats/layers/layer.h"

typedef struct synonyms {
    const char *ours, *theirs[6];
} synonyms;

static const synonyms type_synonyms[] = {
    {"conv", {"convolution", "convolutional"}},
    {"conv_transpose", {"deconv", "deconvolution", "transposed_conv"}},
    {"linear", {"dense", "fc", "fully_connected"}},
    {"batch_norm", {"batch_normalization", "bn"}},
    {"instance_norm", {"instance_normalization"}},
    {"layer_norm", {"layer_normalization"}},
    {"max_pool", {"max_pooling"}},
    {"average_pool", {"avg_pool", "average_pooling", "avg_pooling"}},
    {"global_max_pool", {"global_max_pooling"}},
    {"global_average_pool", {"global_avg_pool", "global_average_pooling"}},
    {"silu", {"swish"}},
    {"multiply", {"mul"}},
    {"concat", {"concatenate", "cat"}},
    {"upsample", {"upsampling"}},
};

static const synonyms key_synonyms[] = {
    {"id", {"name"}},
    {"parents", {"parent", "inputs"}},
    {"channels", {"out_channels", "filters"}},
    {"units", {"out_features", "features", "size", "outputs"}},
    {"kernel", {"kernel_size", "pool_size", "size"}},
    {"stride", {"strides"}},
    {"pad", {"padding"}},
    {"output_pad", {"output_padding"}},
    {"dilation", {"dilation_rate"}},
    {"bias", {"use_bias"}},
    {"epsilon", {"eps"}},
    {"rate", {"p"}},
    {"alpha", {"negative_slope"}},
    {"axis", {"dim"}},
    {"ceil", {"ceil_mode"}},
    {"scale", {"scale_factor", "size"}},
    {"shape", {"target_shape"}},
};

/* "MaxPool2d" and "max-pool" are "max_pool". Keras has the axes in the middle, as in "Conv2DTranspose". */
static bool same_type_name(const char *written, const char *name, int *axes) {
    for (*axes = 0;; written++, name++) {
        written += strspn(written, "_- ");
        if (!*axes && *written >= '1' && *written <= '3' && tolower((unsigned char)written[1]) == 'd') {
            *axes = *written - '0';
            written += 2 + strspn(written + 2, "_- ");
        }
        name += strspn(name, "_");
        if (tolower((unsigned char)*written) != *name || !*name)
            return !*written && !*name;
    }
}

static bool names_type(const char *word, const char *name, int *axes) {
    for (const synonyms *row = type_synonyms; row < type_synonyms + HD_COUNT(type_synonyms); row++)
        for (size_t i = 0; strcmp(row->ours, name) == 0 && row->theirs[i]; i++)
            if (same_type_name(word, row->theirs[i], axes))
                return true;
    /* Dropout2d drops whole channels. */
    return same_type_name(word, name, axes) && !(*axes && strcmp(name, "dropout") == 0);
}

const hd_layer_type *hd_layer_type_named(const char *word, int *axes) {
    for (const hd_layer_type *type = hd_layer_types; type->name; type++)
        if (names_type(word, type->name, axes))
            return type;
    return NULL;
}

static bool takes_key(const hd_layer_type *type, const char *key) {
    return hd_key_is_listed(type->keys, key) || hd_key_is_listed(hd_common_keys, key);
}

/* The size of Keras's UpSampling is a factor, but that of PyTorch's Upsample is the output's. */
static bool is_false_friend(const hd_layer *layer, const char *ours, const char *theirs) {
    const char *word = json_string_value(json_object_get(layer->json, "type"));
    return strcmp(ours, "scale") == 0 && strcmp(theirs, "size") == 0 && !strcasestr(word, "sampling");
}

void hd_respell_keys(const hd_layer *layer) {
    hd_builder *b = layer->b;
    for (const synonyms *row = key_synonyms; row < key_synonyms + HD_COUNT(key_synonyms); row++)
        for (size_t i = 0; takes_key(layer->type, row->ours) && row->theirs[i] && hd_b_ok(b); i++) {
            json_t *value = json_object_get(layer->json, row->theirs[i]);
            if (!value || is_false_friend(layer, row->ours, row->theirs[i]))
                continue;
            if (json_object_get(layer->json, row->ours))
                hd_b_fail(b, HD_E_FORMAT, "\"%s\" means \"%s\", which is given too; keep one", row->theirs[i],
                          row->ours);
            else if (json_object_set(layer->json, row->ours, value) != 0)
                hd_b_check(b, hd_fail_memory(&b->error));
            json_object_del(layer->json, row->theirs[i]);
        }
}
