/* A prototxt as hd_model_load meets it. */
#include <string.h>

#include "base/error.h"
#include "formats/caffe/caffe.h"
#include "formats/text/text.h"

/* After comments comes a word, and then a colon or a brace. */
bool hd_caffe_is_text(const hd_buffer *contents) {
    size_t at = strspn(contents->data, "\xef\xbb\xbf\xff\xfe"), letters = 0;
    bool in_comment = false, after_word = false;
    for (; at < contents->size; at++) {
        char c = contents->data[at];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (c == '\0') /* of a wide encoding */
            continue;
        if (in_comment || strchr(" \t\r\n", c))
            after_word = letters > 0;
        else if (!after_word && (c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z')))
            letters++;
        else
            return letters > 2 && strchr(":{<", c);
    }
    return false;
}

static hd_status ask_caller(void *user, const caffe_layer *layer, size_t first, hd_type shapes[],
                            hd_error **err) {
    const hd_load_options *options = user;
    for (size_t i = 0; i < layer->top.count; i++) {
        int32_t rank = shapes[i].rank;
        options->choose_shape(options->user, layer->top.items[i], first + i, &rank, shapes[i].dims);
        if (rank > HD_MAX_RANK)
            return hd_fail(err, HD_E_ARGUMENT, "a shape has at most %d dimensions", HD_MAX_RANK);
        shapes[i].rank = rank;
    }
    return HD_OK;
}

static hd_status choose_state(const caffe_net *net, const hd_load_options *options, hd_arena *arena,
                              caffe_net_state *state, hd_error **err) {
    *state = net->state ? *net->state : caffe_net_state_defaults;
    state->phase.value = options->phase == HD_PHASE_TRAIN ? CAFFE_TRAIN : CAFFE_TEST;
    state->level.value = options->level;
    for (size_t i = 0; i < options->stage_count; i++) {
        const char **stage = HD_PB_APPEND(arena, state->stage),
                   *name = hd_arena_strdup(arena, options->stages[i]);
        if (!stage || !name)
            return hd_fail_memory(err);
        *stage = name;
    }
    return HD_OK;
}

static bool is_solver(const char *text, hd_arena *arena) {
    caffe_solver solver = caffe_solver_defaults;
    return hd_pb_parse(&caffe_solver_table, text, "", arena, &solver, NULL) == HD_OK;
}

hd_status hd_caffe_check_fork(const char *fork, const char *path, hd_error **err) {
    if (fork && strcmp(fork, "hed") != 0)
        return hd_fail(err, HD_E_ARGUMENT, "%s: no fork is named '%s'; only 'hed' has rules to choose", path,
                       fork);
    return HD_OK;
}

static hd_status import(hd_context *context, hd_model_source *source, hd_arena *arena, hd_model **out,
                        hd_error **err) {
    const hd_load_options *given = &source->options;
    const char *path = source->path;
    HD_TRY(hd_caffe_check_fork(given->fork, path, err));
    hd_status status = hd_decode_text(&source->contents, err);
    HD_TRY(hd_error_within(err, status, "%s", path));
    caffe_net net = caffe_net_defaults;
    status = hd_pb_parse(&caffe_net_table, source->contents.data, path, arena, &net, err);
    if (status == HD_E_FORMAT && err && is_solver(source->contents.data, arena)) {
        hd_error_clear(err);
        hd_error_set(err, "%s: this is a solver, not a net; give it to 'train', or name the net that it names",
                     path);
    }
    HD_TRY(status);
    HD_TRY(hd_caffe_upgrade(&net, path, arena, err));
    caffe_net_state state;
    HD_TRY(choose_state(&net, given, arena, &state, err));
    hd_caffe_options options = {&state,
                                given->seed,
                                .hed = given->fork != NULL,
                                .by_mode = given->phase == HD_PHASE_BY_MODE,
                                .shape_inputs = given->choose_shape ? ask_caller : NULL,
                                .user = &source->options,
                                .outputs = given->outputs,
                                .output_count = given->outputs ? given->output_count : 0};
    return hd_caffe_build(context, &net, path, &options, out, err);
}

hd_status hd_caffe_import(hd_context *context, hd_model_source *source, hd_model **out, hd_error **err) {
    *out = NULL;
    hd_arena arena = {0};
    hd_status status = import(context, source, &arena, out, err);
    hd_arena_free(&arena);
    return status;
}
