#include "train/settings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/options.h"
#include "base/text.h"
#include "base/words.h"
#include "train/loss.h"
#include "train/optimizer.h"
#include "train/schedule.h"

typedef enum field_kind { FIELD_NAME, FIELD_COUNT, FIELD_BITS, FIELD_REAL, FIELD_SHARE } field_kind;

enum {
    OF_OPTIMIZER = 1, /* a model's value suits only the model's own kind of optimiser */
    FIXED = 2,        /* a resumed run cannot change it */
    LENGTH = 4,       /* a resumed run may change it freely */
    OPTIONAL = 8      /* it stays zero if no source has it */
};

typedef struct field {
    const char *key;
    size_t offset;
    field_kind kind;
    uint32_t zero; /* its bit in `zeros`, if zero is one of its values */
    uint32_t traits;
    const char *(*name_at)(size_t index);
} field;

typedef union value {
    const char *name;
    int64_t count;
    double real;
} value;

#define FIELD(member) #member, offsetof(hd_train_options, member)

enum { EPOCHS_ROW, STEPS_ROW };

static const field fields[] = {
    [EPOCHS_ROW] = {FIELD(epochs), FIELD_COUNT, .traits = LENGTH | OPTIONAL},
    [STEPS_ROW] = {FIELD(steps), FIELD_COUNT, .traits = LENGTH | OPTIONAL},
    {FIELD(optimizer), FIELD_NAME, .traits = FIXED, .name_at = hd_optimizer_name},
    {FIELD(schedule), FIELD_NAME, .name_at = hd_schedule_name},
    {FIELD(loss), FIELD_NAME, .traits = FIXED | OPTIONAL, .name_at = hd_loss_name},
    {FIELD(batch), FIELD_COUNT, .traits = FIXED},
    {FIELD(seed), FIELD_BITS, HD_ZERO_SEED, .traits = FIXED},
    {FIELD(lr), FIELD_REAL, HD_ZERO_LR, .traits = OF_OPTIMIZER},
    {FIELD(momentum), FIELD_SHARE, HD_ZERO_MOMENTUM, .traits = OF_OPTIMIZER},
    {FIELD(beta2), FIELD_SHARE, HD_ZERO_BETA2, .traits = OF_OPTIMIZER},
    {FIELD(epsilon), FIELD_REAL, HD_ZERO_EPSILON, .traits = OF_OPTIMIZER},
    {FIELD(weight_decay), FIELD_REAL, HD_ZERO_WEIGHT_DECAY, .traits = OF_OPTIMIZER},
    {FIELD(clip_norm), FIELD_REAL, .zero = HD_ZERO_CLIP_NORM},
    {FIELD(warmup), FIELD_COUNT, .zero = HD_ZERO_WARMUP},
    {FIELD(step_size), FIELD_COUNT, .traits = OPTIONAL},
    {FIELD(gamma), .kind = FIELD_REAL},
    {FIELD(power), .kind = FIELD_REAL},
    {FIELD(l1_decay), FIELD_REAL, .zero = HD_ZERO_L1_DECAY},
};

static size_t size_of(const field *row) {
    return row->kind == FIELD_NAME ? sizeof(const char *) : sizeof(int64_t);
}

static value get(const hd_train_options *options, const field *row) {
    value got = {.count = 0};
    memcpy(&got, (const char *)options + row->offset, size_of(row));
    return got;
}

static void set(hd_settings *settings, const field *row, value to) {
    memcpy((char *)&settings->options + row->offset, &to, size_of(row));
    settings->set |= 1U << (row - fields);
}

static bool has(const hd_settings *settings, const field *row) {
    return (settings->set >> (row - fields)) & 1;
}

typedef struct value_string {
    char text[40];
} value_string;

static value_string value_text(const field *row, value shown) {
    value_string out;
    if (row->kind == FIELD_NAME)
        snprintf(out.text, sizeof out.text, "%s", shown.name ? shown.name : "none");
    else if (row->kind == FIELD_REAL || row->kind == FIELD_SHARE)
        hd_format(out.text, sizeof out.text, "%.12g", shown.real);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64, shown.count);
    return out;
}

static const char *key_at(size_t index) {
    return index < HD_COUNT(fields) ? fields[index].key : NULL;
}

static hd_status set_checked(hd_settings *settings, const field *row, value to, hd_error **err) {
    if (row->kind == FIELD_NAME) {
        size_t index;
        HD_TRY(hd_find_name(row->key, row->name_at, to.name, HD_ANY_CASE, &index, err));
        to.name = row->name_at(index);
    } else if (row->kind != FIELD_BITS) {
        double number = row->kind == FIELD_COUNT ? (double)to.count : to.real;
        if (!isfinite(number) || number < 0 || (number == 0 && !row->zero) ||
            (row->kind == FIELD_SHARE && number >= 1))
            return hd_fail(err, HD_E_ARGUMENT, "%s is %s; it must be %s%s", row->key, value_text(row, to).text,
                           row->zero ? "0 or more" : "above 0",
                           row->kind == FIELD_SHARE ? ", and below 1" : "");
    }
    set(settings, row, to);
    return HD_OK;
}

hd_status hd_settings_from_options(const hd_train_options *options, hd_settings *out, hd_error **err) {
    *out = (hd_settings){0};
    hd_train_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    for (const field *row = fields; row < fields + HD_COUNT(fields); row++)
        if (get(&given, row).count != 0 || (given.zeros & row->zero))
            HD_TRY(set_checked(out, row, get(&given, row), err));
    return HD_OK;
}

static hd_status read_value(const field *row, const json_t *json, value *out, hd_error **err) {
    double number = json_number_value(json);
    if (row->kind == FIELD_NAME) {
        out->name = json_string_value(json);
        return out->name ? HD_OK : hd_fail(err, HD_E_FORMAT, "%s must be a name in quotes", row->key);
    }
    if (row->kind == FIELD_REAL || row->kind == FIELD_SHARE) {
        out->real = number;
        return json_is_number(json) ? HD_OK : hd_fail(err, HD_E_FORMAT, "%s must be a number", row->key);
    }
    if (!json_is_integer(json) && !(json_is_real(json) && number == floor(number) && fabs(number) < 0x1p53))
        return hd_fail(err, HD_E_FORMAT, "%s must be a whole number", row->key);
    out->count = json_is_integer(json) ? json_integer_value(json) : (int64_t)number;
    return HD_OK;
}

hd_status hd_settings_from_json(const json_t *object, hd_settings *out, hd_error **err) {
    *out = (hd_settings){0};
    if (!json_is_object(object))
        return hd_fail(err, HD_E_FORMAT, "they must be a JSON object, such as {\"epochs\": 3}");
    const char *key;
    json_t *json;
    json_object_foreach((json_t *)object, key, json) {
        size_t index;
        value found;
        HD_TRY(hd_find_name("key", key_at, key, HD_ANY_CASE, &index, err));
        HD_TRY(read_value(&fields[index], json, &found, err));
        HD_TRY(set_checked(out, &fields[index], found, err));
    }
    return HD_OK;
}

json_t *hd_options_to_json(const hd_train_options *options) {
    json_t *object = json_object();
    for (const field *row = fields; object && row < fields + HD_COUNT(fields); row++) {
        value own = get(options, row);
        if ((row->traits & OPTIONAL) && own.count == 0)
            continue;
        json_t *json = row->kind == FIELD_NAME                               ? json_string(own.name)
                       : row->kind == FIELD_REAL || row->kind == FIELD_SHARE ? json_real(own.real)
                                                                             : json_integer(own.count);
        if (json_object_set_new(object, row->key, json) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static void fill(hd_settings *to, const hd_settings *from, uint32_t skipped_traits) {
    bool has_epochs = has(to, &fields[EPOCHS_ROW]); /* then an older stopping point no longer holds */
    for (const field *row = fields; row < fields + HD_COUNT(fields); row++)
        if (has(from, row) && !has(to, row) && !(row->traits & skipped_traits) &&
            !(row == &fields[STEPS_ROW] && has_epochs))
            set(to, row, get(&from->options, row));
}

static const hd_optimizer *optimizer_of(const hd_settings *settings) {
    return hd_optimizer_named(settings->options.optimizer ? settings->options.optimizer : hd_optimizer_name(0));
}

hd_train_options hd_settings_resolve(const hd_settings *given, const hd_settings *saved,
                                     const hd_settings *model) {
    hd_settings all = *given;
    fill(&all, saved, 0);
    bool other_kind = all.options.optimizer && optimizer_of(&all)->emit != optimizer_of(model)->emit;
    fill(&all, model, other_kind && model->options.optimizer ? OF_OPTIMIZER : 0);
    const hd_optimizer *optimizer = optimizer_of(&all);
    hd_settings defaults = {.set = UINT32_MAX,
                            .options = {.optimizer = optimizer->name,
                                        .schedule = hd_schedule_name(0),
                                        .batch = 32,
                                        .epochs = all.options.steps ? 0 : 10,
                                        .lr = optimizer->lr,
                                        .momentum = 0.9,
                                        .beta2 = optimizer->beta2 != 0 ? optimizer->beta2 : 0.999,
                                        .epsilon = optimizer->epsilon != 0 ? optimizer->epsilon : 1e-8,
                                        .weight_decay = optimizer->weight_decay,
                                        .gamma = 0.1,
                                        .power = 1}};
    fill(&all, &defaults, 0);
    all.options.struct_size = sizeof all.options;
    for (const field *row = fields; row < fields + HD_COUNT(fields); row++)
        all.options.zeros |= row->zero;
    return all.options;
}

hd_status hd_settings_check_resume(const hd_settings *given, const hd_settings *saved, hd_error **err) {
    for (const field *row = fields; row < fields + HD_COUNT(fields); row++) {
        value now = get(&given->options, row), then = get(&saved->options, row);
        if ((row->traits & FIXED) && has(given, row) && has(saved, row) && now.count != then.count)
            return hd_fail(err, HD_E_ARGUMENT,
                           "it was made with %s %s, and cannot go on with %s; leave that "
                           "option out, or start a new run",
                           row->key, value_text(row, then).text, value_text(row, now).text);
    }
    return HD_OK;
}

void hd_settings_warn_of_changes(const hd_context *context, const char *path, const hd_train_options *now,
                                 const hd_train_options *saved) {
    for (const field *row = fields; row < fields + HD_COUNT(fields); row++)
        if (!(row->traits & (FIXED | LENGTH)) && get(now, row).count != get(saved, row).count)
            hd_warn(context, "%s: it was made with %s %s; going on with %s", path, row->key,
                    value_text(row, get(saved, row)).text, value_text(row, get(now, row)).text);
    bool same_length = now->epochs == saved->epochs && (now->epochs || now->steps == saved->steps);
    if (!same_length && now->schedule != hd_schedule_name(0) && !now->step_size)
        hd_warn(context, "%s: the run's length has changed, so the %s schedule is stretched to fit it", path,
                now->schedule);
}
