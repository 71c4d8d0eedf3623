#include "graph/program.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "graph/context.h"
#include "graph/profile.h"
#include "graph/room.h"
#include "graph/segment.h"

/* Plans share weights and working memory, so they are small. An image pyramid has about a dozen sizes. */
enum { CACHED_PATHS = 16 };

/* The results of the latest segment at one depth. They are written again once the caller has let go of them. */
typedef struct level {
    hd_tensor **tensors;
    size_t capacity;
} level;

struct hd_program {
    hd_context *context;
    hd_program_spec spec;
    uint64_t stamp;
    hd_segment *cache[CACHED_PATHS]; /* the end of each path; the latest first */
    hd_storage *working[HD_PLACES];
    level *levels; /* during a run, level 0 has the inputs that were given: contiguous, on the host */
    size_t level_capacity;
    hd_type *input_types; /* of this run; an absent input has no dtype */
    hd_segment *reached;  /* in this run */
    hd_bundle *recalled;  /* the states that last from run to run, or NULL */
};

static hd_status reserve_level(hd_program *program, size_t depth, size_t count, hd_error **err) {
    if (!HD_RESERVE(program->levels, program->level_capacity, depth + 1) ||
        !HD_RESERVE(program->levels[depth].tensors, program->levels[depth].capacity, count + 1))
        return hd_fail_memory(err);
    return HD_OK;
}

static void clear_level(level *held) {
    for (size_t i = 0; i < held->capacity; i++) {
        hd_tensor_release(held->tensors[i]);
        held->tensors[i] = NULL;
    }
}

hd_status hd_program_create(hd_context *context, const hd_program_spec *spec, hd_program **out,
                            hd_error **err) {
    *out = NULL;
    hd_program *program = hd_alloc(sizeof *program);
    if (!program)
        return hd_fail_memory(err);
    program->context = hd_context_retain(context);
    program->spec = *spec;
    program->input_types = hd_alloc_array(spec->input_count, sizeof *program->input_types);
    if (!program->input_types || reserve_level(program, 0, spec->input_count, NULL) != HD_OK) {
        hd_program_destroy(program);
        return hd_fail_memory(err);
    }
    *out = program;
    return HD_OK;
}

static void forget_all(hd_program *program) {
    for (int i = 0; i < CACHED_PATHS; i++) {
        hd_segment_release(program->cache[i]);
        program->cache[i] = NULL;
    }
}

void hd_program_destroy(hd_program *program) {
    if (!program)
        return;
    forget_all(program);
    for (size_t depth = 0; depth < program->level_capacity; depth++) {
        clear_level(&program->levels[depth]);
        hd_free(program->levels[depth].tensors);
    }
    for (int place = 0; place < HD_PLACES; place++)
        hd_storage_release(program->working[place]);
    hd_bundle_release(program->recalled);
    hd_free(program->levels);
    hd_free(program->input_types);
    hd_context_release(program->context);
    hd_free(program);
}

/* Running. */

static hd_status bind_result(hd_tensor **kept, const hd_type *type, hd_storage *stand_in, hd_error **err) {
    HD_TRY(hd_tensor_renew(kept, type, err));
    stand_in->address = hd_view_data(&(*kept)->view);
    return HD_OK;
}

static hd_status fail_for_room(const hd_program *program, size_t bytes, hd_error **err);

static hd_status run_segment(hd_program *program, const hd_segment *segment, double seconds[], hd_error **err) {
    hd_plan *plan = segment->plan;
    for (int place = 0; place < HD_PLACES; place++) {
        hd_storage **block = &program->working[place], *stand_in = &plan->working[place];
        if (!*block || (*block)->bytes < stand_in->bytes) {
            hd_storage_release(*block);
            hd_status status = hd_storage_create(stand_in->device, stand_in->bytes, block, err);
            if (status == HD_E_MEMORY && stand_in->device && hd_gpu_of(program->context->backend) && err)
                return fail_for_room(program, stand_in->bytes, err);
            HD_TRY(status);
        }
        stand_in->address = (*block)->address;
    }
    for (size_t i = 0; i < segment->source_count; i++) {
        hd_segment_source source = segment->sources[i];
        plan->inputs[i].address = hd_view_data(&program->levels[source.depth].tensors[source.index]->view);
    }
    HD_TRY(reserve_level(program, segment->depth, segment->result_count, err));
    hd_tensor **results = program->levels[segment->depth].tensors;
    for (size_t i = 0; i < segment->result_count; i++)
        HD_TRY(bind_result(&results[i], &plan->output_types[i], &plan->outputs[i], err));
    return hd_plan_run(plan, seconds, err);
}

/* What the segment at this depth has decided in this run. */
static const hd_tensor *decision_at(const hd_program *program, size_t depth) {
    return program->levels[depth].tensors[0];
}

static hd_status enter(hd_program *program, hd_segment *segment, hd_error **err) {
    program->reached = segment;
    return segment->is_last ? HD_OK : run_segment(program, segment, NULL, err);
}

/* The cache. */

static bool comes_next(const hd_program *program, const hd_segment *segment) {
    if (!segment || segment->before != program->reached)
        return false;
    if (segment->before) {
        const hd_view *now = &decision_at(program, segment->depth - 1)->view;
        return memcmp(hd_view_data(now), hd_view_data(&segment->decided->view), hd_type_bytes(&now->type)) == 0;
    }
    for (size_t i = 0; i < program->spec.input_count; i++)
        if (!hd_same_type(&program->input_types[i], &segment->input_types[i]))
            return false;
    return true;
}

static hd_segment *find_next(const hd_program *program) {
    size_t depth = program->reached ? program->reached->depth + 1 : 1;
    for (int i = 0; i < CACHED_PATHS; i++) {
        hd_segment *segment = hd_segment_at(program->cache[i], depth);
        if (comes_next(program, segment))
            return segment;
    }
    return NULL;
}

/* Puts a path first, in the place of itself, of the one that it extends, or else of the oldest. */
static void remember(hd_program *program, hd_segment *end) {
    size_t at = 0;
    while (at < CACHED_PATHS - 1 && program->cache[at] && program->cache[at] != end &&
           program->cache[at] != end->before)
        at++;
    end->references++;
    hd_segment_release(program->cache[at]);
    memmove((void *)(program->cache + 1), (void *)program->cache, at * sizeof end);
    program->cache[0] = end;
}

/* Tracing. */

typedef struct tracer {
    hd_program *program;
    bool again; /* earlier segments have changed, so the run starts over */
    /* A segment's failure, which is not that of the layer that asked for its result. */
    hd_status status;
    hd_error **err;
} tracer;

static hd_status note_assumptions(const hd_program *program, hd_segment *segment, hd_error **err) {
    if (segment->before) {
        const hd_tensor *decision = decision_at(program, segment->depth - 1);
        return hd_tensor_convert(decision, decision->view.type.dtype, &segment->decided, err);
    }
    size_t bytes = program->spec.input_count * sizeof *segment->input_types;
    segment->input_types = hd_alloc(bytes);
    if (!segment->input_types)
        return hd_fail_memory(err);
    memcpy(segment->input_types, program->input_types, bytes);
    return HD_OK;
}

static hd_status add_segment(tracer *t, hd_graph *trace, hd_value decisive) {
    hd_program *program = t->program;
    hd_segment *segment;
    hd_status status = hd_segment_create(trace, program->reached, decisive, &segment, &t->again, t->err);
    if (status == HD_OK)
        status = note_assumptions(program, segment, t->err);
    if (status == HD_OK)
        remember(program, segment);
    else if (t->again)
        forget_all(program);
    if (status == HD_OK && !t->again)
        status = enter(program, segment, t->err);
    hd_segment_release(segment);
    return status;
}

static hd_status decide(hd_graph *trace, hd_value value, void *user, hd_tensor **out, hd_error **err) {
    tracer *t = user;
    size_t depth = trace->decision_count + 1;
    const hd_segment *done = hd_segment_at(t->program->reached, depth);
    t->status = done ? hd_segment_retrace(trace, done, t->err) : add_segment(t, trace, value);
    if (t->status != HD_OK || t->again)
        return hd_fail(err, HD_E_UNSUPPORTED, "the trace is given up");
    const hd_tensor *decision = decision_at(t->program, depth);
    return hd_tensor_convert(decision, decision->view.type.dtype, out, err);
}

static void follow_recipe(const hd_program *program, hd_graph *trace) {
    const hd_program_spec *spec = &program->spec;
    hd_builder *b = &trace->builder;
    hd_value *inputs = hd_arena_alloc(&trace->arena, spec->input_count + spec->output_count, sizeof *inputs);
    if (!inputs) {
        hd_b_check(b, hd_fail_memory(&b->error));
        return;
    }
    hd_value *outputs = inputs + spec->input_count;
    b->training = spec->training;
    for (size_t i = 0; i < spec->input_count; i++)
        if (program->input_types[i].dtype != HD_NO_DTYPE)
            inputs[i] = hd_graph_add_input(trace, &(hd_port){.type = program->input_types[i]});
    if (hd_b_ok(b))
        spec->recipe(trace, inputs, outputs, spec->user);
    for (size_t i = 0; i < spec->output_count; i++)
        hd_graph_add_output(trace, outputs[i], &(hd_port){0});
}

/* The first axis of the largest input, or 0. */
static int64_t batch_of(const hd_program *program) {
    int64_t batch = 0, most = 0;
    for (const hd_type *type = program->input_types; type < program->input_types + program->spec.input_count;
         type++)
        if (type->rank > 1 && hd_type_count(type) > most) {
            most = hd_type_count(type);
            batch = type->dims[0];
        }
    return batch;
}

static int64_t device_bytes_for(void *user, int64_t batch) {
    const hd_program *program = user;
    hd_program smaller = {.spec = program->spec,
                          .input_types = hd_alloc_array(program->spec.input_count, sizeof(hd_type))};
    hd_graph *trace = NULL;
    hd_segment *segment = NULL;
    if (smaller.input_types && hd_graph_create(program->context, true, &trace, NULL) == HD_OK) {
        for (size_t i = 0; i < program->spec.input_count; i++) {
            smaller.input_types[i] = program->input_types[i];
            if (smaller.input_types[i].rank > 0 && smaller.input_types[i].dims[0] == batch_of(program))
                smaller.input_types[i].dims[0] = batch;
        }
        trace->recalled = &smaller.recalled;
        follow_recipe(&smaller, trace);
        if (hd_graph_finish(trace, NULL) == HD_OK)
            hd_segment_create(trace, NULL, HD_NONE, &segment, &(bool){false}, NULL);
    }
    int64_t bytes = segment ? (int64_t)segment->plan->working[HD_ON_DEVICE].bytes : -1;
    hd_segment_release(segment);
    hd_graph_destroy(trace);
    hd_bundle_release(smaller.recalled);
    hd_free(smaller.input_types);
    return bytes;
}

static hd_status fail_for_room(const hd_program *program, size_t bytes, hd_error **err) {
    hd_error_clear(err);
    return hd_fail_for_room(hd_gpu_of(program->context->backend), (int64_t)bytes, batch_of(program),
                            device_bytes_for, (void *)program, err);
}

/* One trace plans all that follows the segment reached, and runs each new one as it comes to need its result.
 */
static hd_status plan_the_rest(hd_program *program, hd_error **err) {
    hd_graph *trace;
    HD_TRY(hd_graph_create(program->context, true, &trace, err));
    tracer t = {.program = program, .err = err};
    trace->decide = decide;
    trace->decide_user = &t;
    trace->recalled = &program->recalled;
    follow_recipe(program, trace);
    if (t.status == HD_OK && !t.again) {
        t.status = hd_graph_finish(trace, err);
        if (t.status == HD_OK)
            t.status = add_segment(&t, trace, HD_NONE);
    }
    hd_graph_destroy(trace);
    if (t.again)
        program->reached = NULL;
    return t.status;
}

/* Takes the inputs, and runs every segment but the last, which it brings to the front of the cache. */
static hd_status reach_last(hd_program *program, hd_tensor *const inputs[], hd_error **err) {
    for (size_t i = 0, given = 0; i < program->spec.input_count; i++) {
        program->input_types[i] = inputs[i] ? inputs[i]->view.type : (hd_type){0};
        if (inputs[i])
            HD_TRY(hd_tensor_place(inputs[i], NULL, &program->levels[0].tensors[given++], err));
    }
    uint64_t stamp = program->spec.stamp ? program->spec.stamp(program->spec.user) : 0;
    if (stamp != program->stamp)
        forget_all(program);
    program->stamp = stamp;
    for (program->reached = NULL; !program->reached || !program->reached->is_last;) {
        hd_segment *next = find_next(program);
        HD_TRY(next ? enter(program, next, err) : plan_the_rest(program, err));
    }
    remember(program, program->reached);
    return HD_OK;
}

hd_status hd_program_run(hd_program *program, hd_tensor *const inputs[], hd_tensor *outputs[], hd_error **err) {
    hd_status status = reach_last(program, inputs, err);
    if (status == HD_OK)
        status = run_segment(program, program->cache[0], NULL, err);
    clear_level(&program->levels[0]);
    for (size_t i = 0; i < program->spec.output_count; i++)
        outputs[i] =
            status == HD_OK ? hd_tensor_retain(program->levels[program->cache[0]->depth].tensors[i]) : NULL;
    return status;
}

static hd_status time_segment(hd_program *program, const hd_segment *segment, uint32_t runs,
                              hd_profile *profile, hd_error **err) {
    double *seconds = hd_alloc_array(segment->plan->step_count, sizeof *seconds);
    if (!seconds)
        return hd_fail_memory(err);
    for (size_t i = 0; runs > 0 && i < segment->plan->step_count; i++)
        seconds[i] = INFINITY;
    hd_status status = HD_OK;
    for (uint32_t run = 0; run < runs && status == HD_OK; run++)
        status = run_segment(program, segment, seconds, err);
    if (status == HD_OK)
        status = hd_profile_add_plan(profile, segment->plan, seconds, err);
    hd_free(seconds);
    return status;
}

hd_status hd_program_profile(hd_program *program, hd_tensor *const inputs[], uint32_t runs, hd_profile **out,
                             hd_error **err) {
    HD_TRY(hd_profile_create(out, err));
    hd_status status = reach_last(program, inputs, err);
    for (size_t depth = 1; status == HD_OK && depth <= program->cache[0]->depth; depth++)
        status = time_segment(program, hd_segment_at(program->cache[0], depth), runs, *out, err);
    clear_level(&program->levels[0]);
    if (status != HD_OK) {
        hd_profile_release(*out);
        *out = NULL;
    }
    return status;
}

static bool falls_back(const hd_segment *segment, const char *name) {
    for (; segment; segment = segment->before)
        for (size_t i = 0; i < segment->plan->cpu_fallback_count; i++)
            if (segment->plan->cpu_fallbacks[i] == name)
                return true;
    return false;
}

const char *hd_program_cpu_fallback(const hd_program *program, size_t index) {
    for (const hd_segment *segment = program->cache[0]; segment; segment = segment->before)
        for (size_t i = 0; i < segment->plan->cpu_fallback_count; i++)
            if (!falls_back(segment->before, segment->plan->cpu_fallbacks[i]) && index-- == 0)
                return segment->plan->cpu_fallbacks[i];
    return NULL;
}

static hd_status recall(hd_graph *trace, hd_value value, void *user, hd_tensor **out, hd_error **err) {
    (void)value, (void)err;
    *out = hd_tensor_retain(hd_segment_at(user, trace->decision_count + 2)->decided);
    return HD_OK;
}

void hd_program_share_decisions(const hd_program *program, hd_graph *trace) {
    trace->decide = recall;
    trace->decide_user = program->cache[0];
}

void hd_program_share_states(hd_program *program, hd_graph *trace) {
    trace->recalled = &program->recalled;
}
