/* First values of the parameters that no file gives: as their __init__ says, or else by what they are for. */
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "formats/bilinear.h"
#include "formats/mxnet/assembly.h"
#include "tensor/element.h"

typedef struct filling {
    enum { CONSTANT, UNIFORM, NORMAL, BILINEAR } kind;
    double scale;
} filling;

bool hd_mx_is_constant(const hd_mx_node *node) {
    const char *text = hd_mx_attr(node, "__init__");
    return text && hd_starts_with(text, "Constant_");
}

static double setting(const json_t *settings, const char *key, double fallback) {
    const json_t *value = json_object_get(settings, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

static bool says(const json_t *settings, const char *key, const char *word) {
    const char *text = json_string_value(json_object_get(settings, key));
    return text && strcmp(text, word) == 0;
}

static filling xavier(const hd_type *type, const json_t *settings, double magnitude, bool is_normal) {
    double taps = type->rank > 2 ? (double)hd_dims_product(type, 2, type->rank) : 1;
    double out = type->rank > 0 ? (double)type->dims[0] * taps : 1;
    double in = type->rank > 1 ? (double)type->dims[1] * taps : out;
    double fan = says(settings, "factor_type", "in")    ? in
                 : says(settings, "factor_type", "out") ? out
                                                        : (in + out) / 2;
    return (filling){is_normal ? NORMAL : UNIFORM, sqrt(magnitude / fan)};
}

static filling by_purpose(const hd_mx_parameter *parameter) {
    const char *name = parameter->name, *slot = parameter->slot;
    if (strcmp(slot, "slope") == 0)
        return (filling){CONSTANT, 0.25};
    if (strcmp(slot, "kernel") == 0)
        return (filling){BILINEAR, 1};
    if (hd_mx_word_index("gamma moving_var", slot) >= 0 || hd_ends_with(name, "gamma") ||
        hd_ends_with(name, "scale"))
        return (filling){CONSTANT, 1};
    if (hd_mx_word_index("bias beta moving_mean", slot) >= 0 || hd_ends_with(name, "bias") ||
        hd_ends_with(name, "beta"))
        return (filling){CONSTANT, 0};
    return strcmp(slot, "parameters") == 0 ? (filling){UNIFORM, 0.07}
                                           : xavier(&parameter->tensor->view.type, NULL, 3, false);
}

/* The text is a name, or JSON: a name and its settings. Anything else is the repr of a Python object. */
static filling choose_filling(const char *text, const json_t *json, const hd_mx_parameter *parameter) {
    const char *listed = json_string_value(json_array_get(json, 0)), *spelt = listed ? listed : text;
    char name[16] = "";
    for (size_t i = 0; spelt[i] && i + 1 < sizeof name; i++)
        name[i] = (char)(spelt[i] | 0x20); /* letters in lower case */
    const json_t *settings = json_array_get(json, 1);
    const hd_type *type = &parameter->tensor->view.type;
    int constant = hd_mx_word_index("zero one zeros ones", name);
    if (constant >= 0)
        return (filling){CONSTANT, constant % 2};
    if (strcmp(name, "constant") == 0)
        return (filling){CONSTANT, setting(settings, "value", 0)};
    if (strcmp(name, "uniform") == 0)
        return (filling){UNIFORM, setting(settings, "scale", 0.07)};
    if (strcmp(name, "normal") == 0)
        return (filling){NORMAL, setting(settings, "sigma", 0.01)};
    if (strcmp(name, "xavier") == 0)
        return xavier(type, settings, setting(settings, "magnitude", 3),
                      says(settings, "rnd_type", "gaussian"));
    if (strcmp(name, "msraprelu") == 0)
        return xavier(type, settings, 2 / (1 + pow(setting(settings, "slope", 0.25), 2)), true);
    return strcmp(name, "bilinear") == 0 && type->rank == 4 ? (filling){BILINEAR, 1} : by_purpose(parameter);
}

void hd_mx_initialise(const hd_mx_node *node, const hd_mx_parameter *parameter, uint64_t seed) {
    const char *text = hd_mx_attr(node, "__init__");
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    filling how = choose_filling(text ? text : "", json, parameter);
    json_decref(json);
    const hd_view *view = &parameter->tensor->view;
    uint64_t key = hd_hash_bytes(seed, parameter->name, strlen(parameter->name));
    memset(hd_view_data(view), 0, hd_type_bytes(&view->type));
    for (int64_t i = 0, count = how.scale != 0 ? hd_type_count(&view->type) : 0; i < count; i++) {
        double unit = how.kind == UNIFORM    ? 2 * hd_random_uniform(key, (uint64_t)i) - 1
                      : how.kind == NORMAL   ? hd_random_normal(key, (uint64_t)i)
                      : how.kind == BILINEAR ? hd_bilinear_weight(&view->type, i)
                                             : 1;
        hd_set_real(view, i, unit * how.scale);
    }
}
