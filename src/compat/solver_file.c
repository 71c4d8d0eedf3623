#include "compat/solver_file.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/context.h"
#include "base/error.h"
#include "base/words.h"
#include "formats/caffe/caffe.h"
#include "formats/text/text.h"
#include "hardy/solver.h"
#include "train/schedule.h"

/* Lists of them end at one with no name. */
typedef struct synonym {
    const char *caffe, *hardy;
} synonym;

static const synonym types[] = {[CAFFE_SGD] = {"SGD", "classic_sgd"},
                                [CAFFE_NESTEROV] = {"Nesterov", "classic_nesterov"},
                                [CAFFE_ADAGRAD] = {"AdaGrad", "adagrad"},
                                [CAFFE_RMSPROP] = {"RMSProp", "rmsprop"},
                                [CAFFE_ADADELTA] = {"AdaDelta", "adadelta"},
                                [CAFFE_ADAM] = {"Adam", "classic_adam"},
                                {0}};

enum { FIXED, STEP, EXP, INV, MULTISTEP, POLY, SIGMOID };

static const synonym policies[] = {[FIXED] = {"fixed", "constant"},     [STEP] = {"step", "step"},
                                   [EXP] = {"exp", "exponential"},      [INV] = {"inv", "inverse"},
                                   [MULTISTEP] = {"multistep", "step"}, [POLY] = {"poly", "polynomial"},
                                   [SIGMOID] = {"sigmoid", "sigmoid"},  {0}};

enum { L2, L1 };

static const char *type_at(size_t index) {
    return types[index].caffe;
}

static const char *policy_at(size_t index) {
    return policies[index].caffe;
}

static const char *regularization_at(size_t index) {
    static const char *const names[] = {[L2] = "L2", [L1] = "L1", NULL};
    return names[index];
}

static hd_status check_numbers(const caffe_solver *text, size_t type, size_t policy, hd_error **err) {
    const struct {
        const char *field;
        double value, least, limit;
    } numbers[] = {
        {"base_lr", text->base_lr.value, 0, INFINITY},
        {"momentum", text->momentum.value, 0, 1},
        {"momentum2", type == CAFFE_ADAM ? text->momentum2.value : 0, 0, 1},
        {"rms_decay", type == CAFFE_RMSPROP ? text->rms_decay.value : 0, 0, 1},
        {"delta", text->delta.value, 0, INFINITY},
        {"weight_decay", text->weight_decay.value, 0, INFINITY},
        {"iter_size", (double)text->iter_size.value, 1, INFINITY},
        {"average_loss", (double)text->average_loss.value, 1, INFINITY},
        {"stepsize", policy == STEP ? (double)text->stepsize.value : 1, 1, INFINITY},
        {"max_iter", (double)text->max_iter.value, 0, INFINITY},
    };
    for (size_t i = 0; i < HD_COUNT(numbers); i++)
        if (!(numbers[i].value >= numbers[i].least && numbers[i].value < numbers[i].limit))
            return hd_fail(err, HD_E_ARGUMENT, "%s is %g; it must be %g or more%s", numbers[i].field,
                           numbers[i].value, numbers[i].least, numbers[i].limit == 1 ? ", and below 1" : "");
    if ((type == CAFFE_ADAGRAD || type == CAFFE_RMSPROP) && text->momentum.value != 0)
        return hd_fail(err, HD_E_ARGUMENT, "%s takes no momentum; remove that field", types[type].caffe);
    return HD_OK;
}

static hd_status check_nets(const caffe_solver *text, hd_error **err) {
    int general = !!text->net + !!text->net_param,
        given = general + !!text->train_net + !!text->train_net_param;
    size_t own = text->test_net.count + text->test_net_param.count, tests = text->test_iter.count;
    if (given != 1)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "it has %d nets to train; give exactly one of net, net_param, train_net and train_net_param",
            given);
    if (tests < own || (tests > own && !general))
        return hd_fail(err, HD_E_ARGUMENT,
                       "it has %zu test nets and %zu values of test_iter; give one for each", own, tests);
    if (text->test_state.count > 0 && text->test_state.count != tests)
        return hd_fail(err, HD_E_ARGUMENT,
                       "it has %zu test nets, but test_state comes %zu times; give one for each, or none",
                       tests, text->test_state.count);
    if (tests > 0 && text->test_interval.value < 1)
        return hd_fail(err, HD_E_ARGUMENT, "it has a test net, but no test_interval; give one of 1 or more");
    return HD_OK;
}

static hd_train_options optimizer_settings(const caffe_solver *text, size_t type, size_t regularization) {
    /* Caffe clips the sum of a step's gradients, and the trainer their mean. */
    double clip = text->clip_gradients.value / (double)text->iter_size.value;
    return (hd_train_options){.struct_size = sizeof(hd_train_options),
                              .zeros = HD_ZERO_SEED | HD_ZERO_LR | HD_ZERO_MOMENTUM | HD_ZERO_WEIGHT_DECAY |
                                       HD_ZERO_BETA2 | HD_ZERO_EPSILON,
                              .optimizer = types[type].hardy,
                              .loss = "own",
                              .lr = text->base_lr.value,
                              .momentum = text->momentum.value,
                              .beta2 = type == CAFFE_ADAM      ? text->momentum2.value
                                       : type == CAFFE_RMSPROP ? text->rms_decay.value
                                                               : text->momentum.value,
                              .epsilon = text->delta.value,
                              .weight_decay = regularization == L2 ? text->weight_decay.value : 0,
                              .l1_decay = regularization == L1 ? text->weight_decay.value : 0,
                              .clip_norm = clip >= 0 && isfinite(clip) ? fmax(clip, FLT_MIN) : 0};
}

static hd_status settle(hd_solver_file *file, hd_error **err) {
    const caffe_solver *text = &file->text;
    size_t type = (size_t)text->solver_type.value, policy, regularization = L2;
    HD_TRY(check_nets(text, err));
    if (text->type && text->solver_type.present)
        return hd_fail(err, HD_E_ARGUMENT,
                       "it has both type and solver_type, which is its old name; keep type");
    if (text->type)
        HD_TRY(hd_find_name("type", type_at, text->type, HD_EXACT_CASE, &type, err));
    HD_TRY(hd_find_name("lr_policy", policy_at, text->lr_policy, HD_EXACT_CASE, &policy, err));
    if (text->regularization_type && text->weight_decay.value != 0)
        HD_TRY(hd_find_name("regularization_type", regularization_at, text->regularization_type, HD_EXACT_CASE,
                            &regularization, err));
    HD_TRY(check_numbers(text, type, policy, err));
    file->optimizer = optimizer_settings(text, type, regularization);
    file->is_multistep = policy == MULTISTEP;
    file->policy =
        (hd_train_options){.schedule = policies[policy].hardy,
                           .lr = text->base_lr.value,
                           .gamma = text->gamma.value,
                           .power = text->power.value,
                           .step_size = policy == EXP || policy == MULTISTEP ? 1 : text->stepsize.value};
    return HD_OK;
}

hd_status hd_solver_file_read(const hd_context *context, const char *path, const char *type, hd_arena *arena,
                              hd_solver_file *file, hd_error **err) {
    file->text = caffe_solver_defaults;
    hd_status status = hd_caffe_read_text(path, &caffe_solver_table, arena, &file->text, err);
    if (status == HD_E_FORMAT && !hd_is_solver_file(path))
        hd_error_prefix(err, "%s is no solver, which is a text with fields such as net, base_lr and lr_policy",
                        path);
    HD_TRY(status);
    if (type) {
        file->text.type = type;
        file->text.solver_type.present = false;
    }
    status = settle(file, err);
    if (status == HD_OK && file->text.snapshot_diff.value)
        hd_warn(context, "%s: snapshot_diff is left aside; snapshots hold no gradients", path);
    if (status == HD_OK && file->text.debug_info.value)
        hd_warn(context, "%s: debug_info is left aside", path);
    return hd_error_within(err, status, "%s", path);
}

double hd_solver_file_rate(const hd_solver_file *file, int64_t iteration, int64_t *current_step) {
    const caffe_ints *steps = &file->text.stepvalue;
    int64_t length = file->text.max_iter.value;
    /* The trainer's schedule would start its fall again. */
    if (strcmp(file->text.lr_policy, policies[POLY].caffe) == 0 && length > 0 && iteration >= length)
        return file->policy.power == 0 ? file->policy.lr : 0;
    if (!file->is_multistep)
        return hd_schedule_rate(&file->policy, iteration, length);
    if ((size_t)*current_step < steps->count && iteration >= steps->items[*current_step])
        ++*current_step;
    return hd_schedule_rate(&file->policy, *current_step, 0);
}

static bool has_field(const hd_pb_message *table, const char *name, size_t length) {
    for (const hd_pb_field *field = table->fields; field->name; field++)
        if (strlen(field->name) == length && memcmp(field->name, name, length) == 0)
            return true;
    return false;
}

/* A comment or a string counts as one. */
static const char *after_symbol(const char *at) {
    if (*at == '#')
        return at + strcspn(at, "\n");
    if (*at != '"' && *at != '\'')
        return at + 1;
    const char *end = at + 1 + strcspn(at + 1, (char[]){*at, '\n', '\0'});
    return *end ? end + 1 : end;
}

/* Whether some outermost field is one that only a solver has. */
static bool names_a_solver_field(const char *at) {
    for (int depth = 0; *at;) {
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        const char *next = at + length + strspn(at + length, " \t\n");
        if (depth == 0 && *next && strchr(":{<", *next) && has_field(&caffe_solver_table, at, length) &&
            !has_field(&caffe_net_table, at, length))
            return true;
        depth += (*at == '{' || *at == '<') - (*at == '}' || *at == '>');
        at = length > 0 ? at + length : after_symbol(at);
    }
    return false;
}

bool hd_is_solver_file(const char *path) {
    enum { LARGEST = 1 << 24 };
    struct stat about; /* looking into a pipe would use up its bytes */
    hd_buffer text = {0};
    if (!path || stat(path, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size > LARGEST ||
        hd_read_text(path, &text, NULL) != HD_OK)
        return false;
    bool is_solver = names_a_solver_field(hd_buffer_text(&text));
    hd_buffer_free(&text);
    return is_solver;
}
