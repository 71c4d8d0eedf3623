#include "hardy/session.h"

#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "graph/model.h"
#include "graph/profile.h"
#include "graph/program.h"

struct hd_session {
    hd_model *model;
    hd_arena arena;
    const char **names; /* of the outputs */
    hd_value *wanted;
    size_t count;
    hd_program *program; /* for this revision of the model */
    uint64_t revision;
};

static const hd_value *inline_model(const hd_session *session, hd_graph *graph, const hd_value inputs[]) {
    const hd_graph *source = session->model->graph;
    hd_builder *b = &graph->builder;
    bool *needed = hd_arena_alloc(&graph->arena, source->value_count, sizeof *needed);
    if (!needed) {
        hd_b_check(b, hd_b_ok(b) ? hd_fail_memory(&b->error) : HD_OK);
        return NULL;
    }
    for (size_t i = 0; i < session->count; i++)
        needed[session->wanted[i]] = true;
    hd_graph_mark_needed(source, needed);
    for (size_t i = 0; i < source->input_count && hd_b_ok(b); i++)
        if (inputs[i] != HD_NONE && needed[source->inputs[i].value])
            hd_b_check(b, hd_port_check(&source->inputs[i], &graph->values[inputs[i]].type, &b->error));
    return hd_graph_inline(graph, source, inputs, session->wanted, session->count);
}

static void recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const hd_session *session = user;
    const hd_value *map = inline_model(session, graph, inputs);
    for (size_t i = 0; map && i < session->count; i++)
        outputs[i] = map[session->wanted[i]];
}

static uint64_t stamp(void *user) {
    return hd_model_stamp(((const hd_session *)user)->model, false);
}

static hd_status follow_model(hd_session *session, hd_error **err) {
    const hd_model *model = session->model;
    if (session->program && session->revision == model->revision)
        return HD_OK;
    hd_program_destroy(session->program);
    session->program = NULL;
    session->revision = model->revision;
    for (size_t i = 0; i < session->count; i++) {
        const hd_port *usual = i < model->graph->output_count ? &model->graph->outputs[i] : NULL;
        if (usual && strcmp(usual->name, session->names[i]) == 0)
            session->wanted[i] = usual->value; /* a search for each would take quadratic time */
        else
            HD_TRY(hd_model_find_value(model, session->names[i], &session->wanted[i], err));
    }
    hd_program_spec spec = {recipe, session, model->graph->input_count, session->count, .stamp = stamp};
    return hd_program_create(model->context, &spec, &session->program, err);
}

static hd_status set_up(hd_session *session, const hd_session_options *options, hd_error **err) {
    const hd_graph *graph = session->model->graph;
    if (options->output_count > 0)
        HD_REQUIRE(options->outputs, err);
    session->count = options->output_count ? options->output_count : graph->output_count;
    session->names = hd_arena_alloc(&session->arena, session->count, sizeof *session->names);
    session->wanted = hd_arena_alloc(&session->arena, session->count, sizeof *session->wanted);
    if (!session->names || !session->wanted)
        return hd_fail_memory(err);
    for (size_t i = 0; i < session->count; i++) {
        const char *name = options->output_count ? options->outputs[i] : graph->outputs[i].name;
        HD_REQUIRE(name, err);
        session->names[i] = hd_arena_strdup(&session->arena, name);
        if (!session->names[i])
            return hd_fail_memory(err);
    }
    return follow_model(session, err);
}

hd_status hd_session_create(hd_model *model, const hd_session_options *options, hd_session **out,
                            hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(model, err);
    hd_session_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    hd_session *session = hd_alloc(sizeof *session);
    if (!session)
        return hd_fail_memory(err);
    session->model = hd_model_retain(model);
    hd_status status = set_up(session, &given, err);
    if (status == HD_OK)
        *out = session;
    else
        hd_session_release(session);
    return status;
}

void hd_session_release(hd_session *session) {
    if (!session)
        return;
    hd_program_destroy(session->program);
    hd_model_release(session->model);
    hd_arena_free(&session->arena);
    hd_free(session);
}

size_t hd_session_output_count(const hd_session *session) {
    return session->count;
}

const char *hd_session_output_name(const hd_session *session, size_t index) {
    return index < session->count ? session->names[index] : NULL;
}

static hd_status begin_run(hd_session *session, hd_tensor *const *inputs, hd_error **err) {
    HD_REQUIRE(session, err);
    if (session->model->graph->input_count > 0)
        HD_REQUIRE(inputs, err);
    return follow_model(session, err);
}

hd_status hd_session_run(hd_session *session, hd_tensor *const *inputs, hd_tensor **outputs, hd_error **err) {
    HD_REQUIRE(outputs, err);
    for (size_t i = 0; session && i < session->count; i++)
        outputs[i] = NULL;
    HD_TRY(begin_run(session, inputs, err));
    hd_status status = hd_program_run(session->program, inputs, outputs, err);
    return hd_error_within(err, status, "%s", session->model->path);
}

const char *hd_session_cpu_fallback(const hd_session *session, size_t index) {
    return session->program ? hd_program_cpu_fallback(session->program, index) : NULL;
}

hd_status hd_session_profile(hd_session *session, hd_tensor *const *inputs, uint32_t runs, hd_profile **out,
                             hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_TRY(begin_run(session, inputs, err));
    hd_status status = hd_program_profile(session->program, inputs, runs, out, err);
    return hd_error_within(err, status, "%s", session->model->path);
}

static hd_status list_layers(const hd_session *session, hd_tensor *const *inputs, hd_graph *traced,
                             hd_profile *profile, hd_error **err) {
    const hd_graph *source = session->model->graph;
    hd_value *values = hd_arena_alloc(&traced->arena, source->input_count, sizeof *values);
    if (!values)
        return hd_fail_memory(err);
    hd_program_share_decisions(session->program, traced);
    for (size_t i = 0; i < source->input_count; i++)
        if (inputs[i])
            values[i] = hd_graph_add_input(traced, &(hd_port){.type = inputs[i]->view.type});
    const hd_value *map = inline_model(session, traced, values);
    return map ? hd_profile_list_layers(profile, source, traced, map, err) : hd_graph_finish(traced, err);
}

hd_status hd_session_list_layers(hd_session *session, hd_tensor *const *inputs, hd_profile **out,
                                 hd_error **err) {
    HD_TRY(hd_session_profile(session, inputs, 0, out, err));
    hd_graph *traced;
    hd_status status = hd_graph_create(session->model->context, true, &traced, err);
    if (status == HD_OK)
        status = list_layers(session, inputs, traced, *out, err);
    hd_graph_destroy(traced);
    if (status != HD_OK) {
        hd_profile_release(*out);
        *out = NULL;
    }
    return status;
}
