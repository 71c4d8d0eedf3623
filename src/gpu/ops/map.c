/* Element-wise operators on float32 and bool, and FusedMap, as programs for map.cl. */
#include "gpu/kernels/map.h"

#include "gpu/ops/map.h"
#include "gpu/ops/ops.h"
#include "ops/elementwise.h"
#include "ops/fused_map.h"

enum { NO_FUNCTION = -1, MOST_VALUES = HD_MAP_SOURCES + HD_MAP_INSTRUCTIONS };

/* Until registers are given out, operands are values: the sources, and then the result of each instruction. */
typedef struct compiler {
    hd_map_args *args;
    bool fails;
} compiler;

static int function_of(const hd_op *op) {
#define ROW(name, result) {&hd_op_##name, HD_STEP_##name},
    static const struct {
        const hd_op *op;
        int function;
    } table[] = {HD_LIGHT_OPERATORS(ROW) HD_HEAVY_OPERATORS(ROW)};
#undef ROW
    for (size_t i = 0; i < HD_COUNT(table); i++)
        if (table[i].op == op)
            return table[i].function;
    return NO_FUNCTION;
}

static int emit(compiler *c, int function, int first, int second, int third) {
    c->fails |= function == NO_FUNCTION || c->args->instruction_count == HD_MAP_INSTRUCTIONS;
    if (c->fails)
        return 0;
    c->args->instructions[c->args->instruction_count] =
        (hd_map_instruction){(uint8_t)function, .operands = {(uint8_t)first, (uint8_t)second, (uint8_t)third}};
    return c->args->source_count + c->args->instruction_count++;
}

static void set_attrs(compiler *c, const hd_operation *is) {
    const hd_attr *declared = is->op->attrs;
    for (int i = 0; !c->fails && declared && i < HD_MAP_STEP_REALS && declared[i].name; i++) {
        const hd_attr *attr = hd_attr_of(is, declared[i].name);
        c->args->instructions[c->args->instruction_count - 1].attrs[i] =
            attr->kind == HD_ATTR_REAL ? (float)attr->real : (float)attr->integer;
    }
}

/* Gives the value of the operation's result. An absent operand is HD_MAP_ABSENT. */
static int compile_step(compiler *c, const hd_operation *is, const int in[], int count, hd_dtype dtype) {
    const hd_op *op = is->op;
    int value = in[0];
    c->fails |= dtype != HD_FLOAT32 && dtype != HD_BOOL;
    if (op == &hd_op_cast)
        return emit(c, dtype == HD_BOOL ? HD_STEP_truth : HD_STEP_same, value, value, value);
    if (op == &hd_op_clip || op->max_inputs == HD_VARIADIC) {
        for (int i = 1; i < count; i++)
            if (in[i] != HD_MAP_ABSENT)
                value =
                    emit(c, op == &hd_op_clip ? (i == 1 ? HD_STEP_at_least : HD_STEP_at_most) : function_of(op),
                         value, in[i], value);
        return value == in[0] ? emit(c, HD_STEP_same, value, value, value) : value;
    }
    bool adds_truths = op == &hd_op_add && dtype == HD_BOOL;
    value = emit(c, adds_truths ? HD_STEP_or : function_of(op), value, in[count > 1], in[count - 1]);
    set_attrs(c, is);
    return value;
}

static void compile_chain(compiler *c, const hd_call *call) {
    hd_map_step steps[HD_MAP_STEPS];
    int count = 0, values[HD_MAP_STEPS];
    c->fails |= hd_map_steps(call, steps, &count, NULL) != HD_OK;
    for (int s = 0; s < count && !c->fails; s++) {
        int in[3];
        for (int i = 0; i < 3; i++) {
            int operand = steps[s].operands[i];
            in[i] = operand < call->input_count ? operand : values[operand - call->input_count];
        }
        values[s] = compile_step(c, &(hd_operation){steps[s].op, steps[s].attrs}, in, steps[s].operand_count,
                                 steps[s].type.dtype);
    }
}

static bool give_registers(hd_map_args *args) {
    int last_use[MOST_VALUES] = {0}, home[MOST_VALUES] = {0}, free_from[HD_MAP_REGISTERS] = {0};
    for (int i = 0; i < args->instruction_count; i++)
        for (int k = 0; k < 3; k++)
            last_use[args->instructions[i].operands[k]] = i;
    for (int source = 0; source < args->source_count; source++)
        free_from[home[source] = source] = last_use[source];
    for (int i = 0; i < args->instruction_count; i++) {
        hd_map_instruction *step = &args->instructions[i];
        for (int k = 0; k < 3; k++)
            step->operands[k] = (uint8_t)home[step->operands[k]];
        while (step->result < HD_MAP_REGISTERS && free_from[step->result] > i)
            step->result++;
        if (step->result == HD_MAP_REGISTERS)
            return false;
        home[args->source_count + i] = step->result;
        free_from[step->result] = last_use[args->source_count + i];
    }
    return true;
}

/* Sets the program. The sources are the inputs that are present. */
static bool compile(const hd_call *call, hd_map_args *args) {
    compiler c = {args, call->input_count > HD_MAP_SOURCES};
    int in[HD_MAP_SOURCES] = {0};
    for (int i = 0; i < call->input_count && !c.fails; i++) {
        hd_dtype dtype = call->in[i].type.dtype;
        in[i] = hd_has_input(call, i) ? args->source_count++ : HD_MAP_ABSENT;
        c.fails = hd_has_input(call, i) && dtype != HD_FLOAT32 && dtype != HD_BOOL;
    }
    if (!c.fails && call->is.op == &hd_op_fused_map)
        compile_chain(&c, call);
    else if (!c.fails)
        compile_step(&c, &call->is, in, call->input_count, call->out[0].type.dtype);
    return !c.fails && give_registers(args);
}

int hd_gpu_walk_elements(const hd_call *call, hd_gpu_walk *walk, const hd_view *views[HD_WALK_TRACKS]) {
    int count = 1;
    views[0] = &call->out[0];
    for (int i = 0; i < call->input_count; i++)
        if (hd_has_input(call, i))
            views[count++] = &call->in[i];
    hd_gpu_walk_views(walk, views, count, HD_ALL_AXES);
    return count;
}

static bool has_few_axes(const hd_call *call) {
    hd_gpu_walk walk;
    const hd_view *views[HD_WALK_TRACKS];
    hd_gpu_walk_elements(call, &walk, views);
    return walk.rank <= HD_DIGITS;
}

bool hd_gpu_ask_for_elements(hd_call *call) {
    return has_few_axes(call) || hd_gpu_ask_for_plain_elements(call);
}

bool hd_gpu_ask_for_plain_elements(hd_call *call) {
    hd_view views[HD_WALK_TRACKS];
    hd_call plain = {call->is, call->input_count, 1, views, .out = &views[call->input_count]};
    memcpy(views, call->in, (size_t)call->input_count * sizeof *views);
    *plain.out = call->out[0];
    hd_gpu_ask_contiguous(&plain);
    if (!has_few_axes(&plain))
        return false;
    hd_gpu_ask_contiguous(call);
    return true;
}

static void map(hd_gpu_job *job) {
    hd_map_args args = {0};
    compile(job->call, &args);
    hd_gpu_walk walk;
    const hd_view *views[HD_WALK_TRACKS] = {NULL};
    int count = hd_gpu_walk_elements(job->call, &walk, views);
    struct hd_gpu_axis row = walk.rank ? walk.axes[0] : (struct hd_gpu_axis){.size = 1};
    walk.rank = (int)hd_max(walk.rank, 1);
    walk.axes[0].size = hd_ceil_div(row.size, 4);
    for (int track = 0; track < count; track++) {
        walk.axes[0].strides[track] *= 4;
        bool has_quads = row.strides[track] == 1 && hd_gpu_walk_keeps_quads(&walk, track, 1) &&
                         hd_gpu_is_aligned(hd_gpu_view(views[track]));
        int32_t access = views[track]->type.dtype == HD_BOOL ? HD_MAP_BOOLS
                         : has_quads                         ? HD_MAP_QUADS
                                                             : HD_MAP_FLOATS;
        *(track ? &args.sources[track - 1] : &args.result) =
            (hd_map_operand){hd_gpu_steps(&walk, track), (int32_t)row.strides[track], access};
    }
    args.quads = (int32_t)hd_gpu_walk_count(&walk);
    args.row_quads = (int32_t)walk.axes[0].size;
    args.row_size = (int32_t)row.size;
    args.by_row_quads = hd_gpu_divider(args.row_quads);
    args.radix = hd_gpu_radix(&walk);
    hd_gpu_arg list[HD_WALK_TRACKS + 1] = {[HD_WALK_TRACKS] = HD_GPU_VALUE(args)};
    for (int track = 0; track < HD_WALK_TRACKS; track++)
        list[track] = hd_gpu_view(views[track]);
    hd_gpu_run(job, "map", "map_elements", hd_gpu_cover(args.quads, HD_MAP_THREADS), list, HD_COUNT(list));
}

HD_GPU_KERNEL(map_kernel, "element-wise", map)

const hd_kernel *hd_gpu_choose_map(hd_call *call) {
    const hd_op *op = call->is.op;
    bool is_map = op == &hd_op_fused_map || op == &hd_op_cast || op->reference == hd_elementwise_reference;
    return is_map && compile(call, &(hd_map_args){0}) && hd_gpu_ask_for_elements(call) ? &map_kernel : NULL;
}
