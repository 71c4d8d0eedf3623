#include "nets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "report.h"

struct net_flags net_flags;

const option net_state_options[] = {
    {"weights", OPTION_LIST, &model_flags.weights, "A,B",
     .help = "take weights by layer name; later files win"},
    {"level", OPTION_INTEGER, &model_flags.level, "N", "the net's level, for its layers' rules", INT32_MIN,
     INT32_MAX},
    {"stage", OPTION_LIST, &model_flags.stages, "A,B", .help = "stages to add to the net's"},
    {"fork", OPTION_CHOICE, &model_flags.fork, "hed", .help = "use HED's rules for Crop and the sigmoid loss"},
    {"gpu", OPTION_LIST, &net_flags.gpu, "0,1|all",
     .help = "means --device auto; each further GPU multiplies a training step's batches"},
    {0}};

const option net_model_options[] = {
    {"model", OPTION_TEXT, &net_flags.model, "FILE", .help = "the net's prototxt"},
    {"iterations", OPTION_INTEGER, &net_flags.iterations, "N", "batches to take (default: 50)", 1, 0},
    {0}};

/* With one dash or two. */
static bool names_option(int count, char *const arguments[], const char *name) {
    for (int i = 0; i < count; i++) {
        const char *word = arguments[i] + strspn(arguments[i], "-");
        if (word > arguments[i] && strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0)
            return true;
    }
    return false;
}

bool names_file(int count, char *const arguments[], const char *option_name,
                bool (*is_of_kind)(const char *path)) {
    if (names_option(count, arguments, option_name))
        return true;
    for (int i = 0; i < count && !names_option(count, arguments, "data"); i++)
        if (is_of_kind(arguments[i]))
            return true;
    return false;
}

const char *named_file(const flag *named, const char *name) {
    const flag *operands = &net_flags.operands;
    if (operands->count > !named->given)
        usage_error("unexpected argument '%s'", operands->items[operands->count - 1]);
    if (!named->given && operands->count == 0)
        usage_error("-%s is missing", name);
    return named->given ? named->text : operands->items[0];
}

int64_t settle_net_flags(void) {
    split_at_commas(&model_flags.weights);
    split_at_commas(&model_flags.stages);
    split_at_commas(&net_flags.gpu);
    for (size_t i = 0; i < net_flags.gpu.count; i++) {
        int64_t number;
        if (strcmp(net_flags.gpu.items[i], "all") != 0 && !parse_integer(net_flags.gpu.items[i], &number))
            usage_error("-gpu takes numbers such as 0,1 or else all, not '%s'", net_flags.gpu.items[i]);
    }
    if (net_flags.gpu.given && !common.device.given)
        common.device.text = "auto";
    return net_flags.gpu.given ? (int64_t)net_flags.gpu.count : 1;
}

int64_t net_iterations(void) {
    return net_flags.iterations.given ? net_flags.iterations.integer : 50;
}

hd_net *open_net(bool training) {
    const char *path = named_file(&net_flags.model, "model");
    settle_net_flags();
    hd_net_options options = {.struct_size = sizeof options,
                              .phase = training ? HD_PHASE_TRAIN : HD_PHASE_TEST,
                              .level = model_flags.level.integer,
                              .stage_count = model_flags.stages.count,
                              .stages = model_flags.stages.items,
                              .fork = model_flags.fork.text};
    hd_net *net;
    check(hd_net_open(context(), path, &options, &net, ERR));
    for (size_t i = 0; i < model_flags.weights.count; i++)
        check(hd_model_load_weights(hd_net_model(net), model_flags.weights.items[i], ERR));
    return net;
}

void log_line(void *user, const char *line) {
    (void)user;
    struct timespec time;
    struct tm local = {0};
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &time);
    localtime_r(&time.tv_sec, &local);
    strftime(stamp, sizeof stamp, "%m%d %H:%M:%S", &local);
    note("I%s.%06ld %5ld hardy:0] %s", stamp, time.tv_nsec / 1000, (long)getpid(), line);
}

double *reals_of(const hd_tensor *tensor) {
    hd_tensor *wide = converted(tensor, HD_FLOAT64);
    size_t count = (size_t)hd_tensor_count(wide);
    double *values = need(calloc(count + 1, sizeof *values));
    check(hd_tensor_read(wide, values, count * sizeof *values, ERR));
    hd_tensor_release(wide);
    return values;
}

json_t *outputs_json(const hd_bundle *outputs) {
    json_t *object = json_object();
    for (size_t i = 0; outputs && i < hd_bundle_count(outputs); i++) {
        int64_t count = hd_tensor_count(hd_bundle_tensor(outputs, i));
        double *values = reals_of(hd_bundle_tensor(outputs, i));
        json_t *value = count == 1 ? real_json(values[0]) : json_array(),
               *name = text_json(hd_bundle_name(outputs, i));
        for (int64_t at = 0; at < count && count > 1; at++)
            push(value, real_json(values[at]));
        put(object, json_string_value(need(name)), value);
        json_decref(name);
        free(values);
    }
    return object;
}

double accuracy_of(const hd_bundle *outputs) {
    for (size_t i = 0; outputs && i < hd_bundle_count(outputs); i++)
        if (strcasestr(hd_bundle_name(outputs, i), "acc") && hd_tensor_count(hd_bundle_tensor(outputs, i)) == 1)
            return *(const double *)hd_tensor_data(hd_bundle_tensor(outputs, i));
    return NAN;
}
