/* Chooses a product's tile, and into how many parts its sums are cut. Both follow from the shape alone, so a
 * result does not depend on the size of the GPU. */
#include "gpu/ops/product.h"

#include <math.h>

hd_gpu_finish hd_gpu_no_finish(void) {
    return (hd_gpu_finish){.low = -INFINITY, .high = INFINITY};
}

hd_gpu_finish hd_gpu_finish_of(const hd_gpu_job *job) {
    const hd_operation *is = &job->call->is;
    hd_gpu_finish finish = hd_gpu_no_finish();
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        finish.parts[part] = hd_gpu_in(job, is->op->min_inputs + part);
    if (hd_fused_head(is->op)) {
        finish.low = (float)hd_real_attr(is, "low");
        finish.high = (float)hd_real_attr(is, "high");
    }
    return finish;
}

void hd_gpu_ask_for_finish(hd_call *call) {
    int first = call->is.op->min_inputs;
    for (int i = first; i < call->input_count; i++)
        if (i == first + HD_FINISH_RESIDUAL && hd_has_input(call, i))
            hd_set_order_like(&call->in[i], &call->out[0]);
        else
            hd_set_contiguous(&call->in[i]);
}

typedef struct method {
    const char *kernel;
    int rows, columns, threads, cost;
} method;

#define TILE_METHOD(rows, columns, threads, cost)                                                              \
    {"multiply_" #rows "x" #columns, rows, columns, threads, cost},
static const method methods[HD_GPU_PRODUCT_METHODS] = {
    HD_TILES(TILE_METHOD){"multiply_directly", HD_THREAD_ROWS, 1, 1, 1000}};
enum { DIRECT = HD_GPU_PRODUCT_METHODS - 1 };

static _Thread_local int forced_method, forced_parts;

void hd_gpu_force_products(int index, int parts) {
    forced_method = index;
    forced_parts = parts;
}

typedef struct plan {
    const method *how;
    int64_t tiles, part_depth, parts;
    double time;
} plan;

/* Times count the instructions of one thread. */
#define RESIDENT_THREADS 65536.0 /* that fill a large GPU */
#define TAIL_WAVES 0.5           /* lost while the last blocks finish */
#define STORE_TIME 24.0          /* for each result */
#define PART_TIME 96.0           /* the same, if it passes through scratch */
#define LAUNCH_TIME 1250.0

static int64_t tile_count(const method *how, const hd_product_args *shape) {
    return hd_ceil_div(shape->rows, how->rows) * hd_ceil_div(shape->columns, how->columns) * shape->batches;
}

static plan plan_with(const method *how, const hd_product_args *shape, int64_t parts) {
    plan p = {how, .tiles = tile_count(how, shape)};
    p.part_depth = hd_round_up(hd_max(hd_ceil_div(shape->depth, parts), 1), HD_TILE_DEPTH);
    p.parts = hd_max(hd_ceil_div(shape->depth, p.part_depth), 1);
    double waves = (double)(p.tiles * p.parts) * how->threads / RESIDENT_THREADS;
    double each = (double)p.part_depth * how->cost / 100 + (p.parts > 1 ? PART_TIME : STORE_TIME);
    p.time =
        (waves + TAIL_WAVES) * each * how->rows * how->columns / how->threads + (p.parts > 1 ? LAUNCH_TIME : 0);
    return p;
}

/* Where that time is least, but no more than fill the GPU twice, or are shorter than their own storing. */
static int64_t best_parts(const method *how, const hd_product_args *shape) {
    double waves = (double)tile_count(how, shape) * how->threads / RESIDENT_THREADS;
    double work = (double)shape->depth * how->cost / 100;
    double parts = fmin(sqrt(TAIL_WAVES * work / (PART_TIME * waves)), fmin(2 / waves, work / STORE_TIME));
    return hd_min(hd_max(llround(parts), 1), HD_GPU_MOST_BLOCKS_YZ);
}

static plan best_plan(const hd_product_args *shape, bool may_go_directly) {
    if (forced_parts)
        return plan_with(&methods[forced_method], shape, forced_parts);
    plan best = plan_with(methods, shape, 1);
    for (int i = 0; i < DIRECT + may_go_directly; i++)
        for (int cuts = 0; cuts < 2; cuts++) {
            plan p = plan_with(&methods[i], shape, cuts ? best_parts(&methods[i], shape) : 1);
            best = p.time < best.time ? p : best;
        }
    return best;
}

static bool starts_aligned(const hd_gpu_product *p, int track) {
    return hd_gpu_is_aligned(p->buffers[track]) && p->starts[track] % 4 == 0 &&
           hd_gpu_walk_keeps_quads(&p->batches, track, 0);
}

static bool has_quads(const hd_gpu_walk *along, const hd_gpu_walk *across, int track) {
    return hd_gpu_walk_has_quads(along, track) && hd_gpu_walk_keeps_quads(across, track, 0) &&
           (track != HD_IN_A || along->axes[0].strides[HD_IN_PLACES] == 0);
}

/* `lines` are the factor's rows or columns. */
static int32_t reading_of(const hd_gpu_product *p, const hd_gpu_walk *lines, int track) {
    if (starts_aligned(p, track) && has_quads(&p->depth, lines, track))
        return HD_READ_ALONG_DEPTH;
    return starts_aligned(p, track) && has_quads(lines, &p->depth, track) ? HD_READ_ACROSS_DEPTH
                                                                          : HD_READ_SINGLY;
}

static hd_product_target target_of(const hd_gpu_product *p, const hd_gpu_walk *columns, bool is_turned) {
    bool quads = !is_turned && starts_aligned(p, HD_IN_Y) && has_quads(columns, &p->rows, HD_IN_Y);
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        quads &= hd_gpu_is_aligned(p->finish.parts[part]);
    return (hd_product_target){.row_radix = hd_gpu_radix(&p->rows),
                               .rows = hd_gpu_steps(&p->rows, HD_IN_Y),
                               .batches = hd_gpu_steps(&p->batches, HD_IN_Y),
                               .start = (int32_t)p->starts[HD_IN_Y],
                               .column = (int32_t)p->columns.strides[HD_IN_Y],
                               .row_channels = is_turned,
                               .column_channels = !is_turned,
                               .batch_channels = p->batches_are_channels ? (int32_t)p->columns.size : 0,
                               .has_quads = quads,
                               .low = p->finish.low,
                               .high = p->finish.high};
}

static hd_product_args arguments_of(const hd_gpu_product *p, bool is_turned) {
    hd_gpu_walk columns = {0};
    hd_gpu_walk_add(&columns, p->columns);
    return (hd_product_args){.rows = (int32_t)hd_gpu_walk_count(&p->rows),
                             .columns = (int32_t)p->columns.size,
                             .depth = (int32_t)hd_gpu_walk_count(&p->depth),
                             .batches = (int32_t)hd_gpu_walk_count(&p->batches),
                             .depth_radix = hd_gpu_radix(&p->depth),
                             .batch_radix = hd_gpu_radix(&p->batches),
                             .a_rows = hd_gpu_steps(&p->rows, HD_IN_A),
                             .a_depth = hd_gpu_steps(&p->depth, HD_IN_A),
                             .a_batches = hd_gpu_steps(&p->batches, HD_IN_A),
                             .place_rows = hd_gpu_steps(&p->rows, HD_IN_PLACES),
                             .place_depth = hd_gpu_steps(&p->depth, HD_IN_PLACES),
                             .b_depth = hd_gpu_steps(&p->depth, HD_IN_B),
                             .b_batches = hd_gpu_steps(&p->batches, HD_IN_B),
                             .a_start = (int32_t)p->starts[HD_IN_A],
                             .b_start = (int32_t)p->starts[HD_IN_B],
                             .b_column = (int32_t)p->columns.strides[HD_IN_B],
                             .a_reading = reading_of(p, &p->rows, HD_IN_A),
                             .b_reading = reading_of(p, &columns, HD_IN_B),
                             .padding = p->padding,
                             .y = target_of(p, &columns, is_turned)};
}

static void add_parts(hd_gpu_job *job, const hd_gpu_product *p, const hd_product_args *args, hd_gpu_arg parts) {
    enum { PARTS_A_LANE = 8, MOST_LANES = 32 };
    int32_t lanes = 1;
    while (lanes < MOST_LANES && lanes * PARTS_A_LANE < args->parts)
        lanes *= 2;
    int64_t quads = (int64_t)args->batches * args->rows * hd_ceil_div(args->columns, 4);
    HD_GPU_RUN(job, "product", "add_parts", hd_gpu_each(quads * lanes), p->buffers[HD_IN_Y], parts,
               HD_GPU_FINISH_ARGS(p->finish), HD_GPU_VALUE(*args), HD_GPU_VALUE(lanes));
}

static void launch(hd_gpu_job *job, const hd_gpu_product *p, bool is_turned, const plan *chosen) {
    hd_product_args args = arguments_of(p, is_turned);
    args.part_depth = (int32_t)chosen->part_depth;
    args.parts = (int32_t)chosen->parts;
    size_t mark = job->scratch_used;
    hd_gpu_arg to = p->buffers[HD_IN_Y];
    if (args.parts > 1)
        to = hd_gpu_scratch(job, chosen->parts * args.batches * args.rows * hd_round_up(args.columns, 4),
                            sizeof(float));
    hd_gpu_grid grid = chosen->how == &methods[DIRECT]
                           ? hd_gpu_each(chosen->tiles)
                           : (hd_gpu_grid){chosen->tiles, 1, 1, chosen->how->threads};
    grid.y = args.parts;
    HD_GPU_RUN(job, "product", chosen->how->kernel, grid, to, p->buffers[HD_IN_A], p->buffers[HD_IN_B],
               HD_GPU_FINISH_ARGS(p->finish), HD_GPU_VALUE(args));
    if (args.parts > 1)
        add_parts(job, p, &args, to);
    job->scratch_used = mark;
}

static struct hd_gpu_axis with_factors_swapped(struct hd_gpu_axis axis) {
    return (struct hd_gpu_axis){axis.size,
                                {axis.strides[HD_IN_B], axis.strides[HD_IN_A], axis.strides[HD_IN_Y]}};
}

/* The transpose of y is that of b times that of a. */
static void turn(hd_gpu_product *p) {
    struct hd_gpu_axis rows = p->rows.rank ? p->rows.axes[0] : (struct hd_gpu_axis){.size = 1};
    p->rows.rank = 0;
    hd_gpu_walk_add(&p->rows, with_factors_swapped(p->columns));
    p->columns = with_factors_swapped(rows);
    for (int i = 0; i < HD_DIGITS; i++) {
        p->depth.axes[i] = with_factors_swapped(p->depth.axes[i]);
        p->batches.axes[i] = with_factors_swapped(p->batches.axes[i]);
    }
    hd_gpu_arg a = p->buffers[HD_IN_A];
    int64_t a_start = p->starts[HD_IN_A];
    p->buffers[HD_IN_A] = p->buffers[HD_IN_B];
    p->starts[HD_IN_A] = p->starts[HD_IN_B];
    p->buffers[HD_IN_B] = a;
    p->starts[HD_IN_B] = a_start;
}

void hd_gpu_multiply(hd_gpu_job *job, const hd_gpu_product *product) {
    hd_product_args shape = {(int32_t)hd_gpu_walk_count(&product->rows), (int32_t)product->columns.size,
                             (int32_t)hd_gpu_walk_count(&product->depth),
                             .batches = (int32_t)hd_gpu_walk_count(&product->batches)};
    bool is_grouped = product->batches_are_channels && shape.batches > 1;
    plan straight = best_plan(&shape, is_grouped), turned = {.time = INFINITY};
    /* Tiles are taller than wide, so a product of few rows may be better off transposed. */
    if (product->rows.rank <= 1 && !product->padding.top_bits && !is_grouped && shape.rows < methods[0].rows)
        turned = best_plan(&(hd_product_args){shape.columns, shape.rows, shape.depth, .batches = shape.batches},
                           false);
    if (straight.time <= turned.time) {
        launch(job, product, false, &straight);
        return;
    }
    hd_gpu_product other = *product;
    turn(&other);
    launch(job, &other, true, &turned);
}

void hd_gpu_multiply_matrices(hd_gpu_job *job, int64_t rows, int64_t depth, int64_t columns, hd_gpu_matrix a,
                              hd_gpu_matrix b, hd_gpu_matrix y, hd_gpu_finish finish) {
    hd_gpu_product p = {.buffers = {a.start, b.start, y.start},
                        .columns = {columns, {0, b.column_stride, y.column_stride}},
                        .finish = finish};
    HD_WALK_ADD(&p.rows, rows, a.row_stride, 0, y.row_stride);
    HD_WALK_ADD(&p.depth, depth, a.column_stride, b.row_stride);
    hd_gpu_multiply(job, &p);
}
