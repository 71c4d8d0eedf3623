/* What the tuned kernels share. Each is a portable driver that cuts the work up and calls micro-kernels. */
#ifndef HD_CPU_KERNELS_H
#define HD_CPU_KERNELS_H

#include "base/pool.h"
#include "cpu/micro.h"
#include "ops/backend.h"

/* Each is a back end's `choose` for some operators, and gives NULL for the rest. */
const hd_kernel *hd_choose_channelwise(hd_call *call);
const hd_kernel *hd_choose_expansion(hd_call *call);
const hd_kernel *hd_choose_winograd(hd_call *call);
const hd_kernel *hd_choose_winograd_weight_grad(hd_call *call);
const hd_kernel *hd_choose_conv(hd_call *call);
const hd_kernel *hd_choose_mat_mul(hd_call *call);
const hd_kernel *hd_choose_pool(hd_call *call);
const hd_kernel *hd_choose_batch_norm(hd_call *call);
const hd_kernel *hd_choose_recurrent(hd_call *call);
const hd_kernel *hd_choose_gather(hd_call *call);
const hd_kernel *hd_choose_group_normalize(hd_call *call);
const hd_kernel *hd_choose_local_response(hd_call *call);
const hd_kernel *hd_choose_regions(hd_call *call);
const hd_kernel *hd_choose_places(hd_call *call);
const hd_kernel *hd_choose_scale(hd_call *call);
const hd_kernel *hd_choose_map(hd_call *call);
const hd_kernel *hd_choose_copy(hd_call *call);
const hd_kernel *hd_choose_reduce(hd_call *call);
const hd_kernel *hd_choose_softmax(hd_call *call);
const hd_kernel *hd_choose_fused_map(hd_call *call);
const hd_kernel *hd_choose_resample(hd_call *call);
const hd_kernel *hd_choose_weighted_rows(hd_call *call);
const hd_kernel *hd_choose_random(hd_call *call);
const hd_kernel *hd_choose_wide(hd_call *call);
const hd_kernel *hd_choose_wide_mat_mul(hd_call *call);
const hd_kernel *hd_choose_fold(hd_call *call);
const hd_kernel *hd_choose_update(hd_call *call);

extern const hd_kernel hd_batch_moments_kernel;

/* The cost of a convolution's direct kernel, over that of a matrix product one panel wide. */
double hd_few_targets_cost(const hd_call *call);

const hd_micro *hd_micro_of(const hd_call *call);
bool hd_keeps_to_direct_convolution(const hd_call *call);

/* Whether every input that is present, and every output, is float32 and not empty. */
bool hd_all_float32(const hd_call *call);

static inline float *hd_floats(const hd_view *view) {
    return (float *)view->storage->address + view->offset;
}

/* NULL if absent. */
static inline const float *hd_optional_floats(const hd_call *call, int input) {
    return hd_has_input(call, input) ? hd_floats(&call->in[input]) : NULL;
}

/* Elements of light work that repay handing a task to another thread. */
enum { HD_GRAIN = 1 << 14 };

typedef void hd_range_task(void *job, int64_t first, int64_t end, int worker);
/* Covers 0 .. count-1 with ranges of about HD_GRAIN elements or more, where one item has `item_size`. The
 * ranges depend on the number of threads, so each item's result must not depend on its range. */
void hd_parallel_ranges(hd_pool *pool, int64_t count, int64_t item_size, hd_range_task *task, void *job);

/* Adds up `count` adjacent arrays of `size` floats, in order. `sum` may be the first of them. */
void hd_add_parts(const hd_call *call, const float *parts, int64_t count, int64_t size, float *sum);

/* The size of equal blocks, multiples of `unit`, that cover `size` in `count` or fewer. */
static inline int64_t hd_block_size(int64_t size, int64_t count, int64_t unit) {
    return hd_round_up(hd_max(hd_ceil_div(size, hd_max(count, 1)), 1), unit);
}

/* The same, for as few blocks as keep to `most`, which is a multiple of `unit`. */
static inline int64_t hd_block_within(int64_t size, int64_t most, int64_t unit) {
    return hd_block_size(size, hd_ceil_div(size, most), unit);
}

/* A step of at least so many floats. As an odd number of cache lines, it spreads blocks over the cache's sets.
 */
static inline int64_t hd_spread_step(int64_t floats) {
    enum { LINE = HD_ALIGNMENT / sizeof(float) };
    return (hd_ceil_div(floats, LINE) | 1) * LINE;
}

/* Adds a part to a kernel's scratch, and gives its offset in bytes. */
size_t hd_scratch_add(size_t *total, int64_t count, size_t size);

/* NULL for a call that asked for none. */
void *hd_scratch_at(const hd_call *call, size_t offset);

/* For the operators of ops/fused.h and their plain forms. Asks for the output's channels to be adjacent (on
 * axis 1, or else on the last), for the residual to be laid out like it, and for contiguous vectors. */
void hd_ask_for_finish(hd_call *call, bool channels_on_axis_1);
/* One that only clamps, between these attributes. */
hd_finish hd_clamp_of(const hd_call *call, const char *low, const char *high);
/* Reads the clamp, and nothing that changes from run to run. */
hd_finish hd_plan_finish(const hd_call *call);
hd_finish hd_bind_finish(const hd_call *call, hd_finish planned);

static inline bool hd_does_anything(const hd_finish *finish) {
    return finish->scale || finish->bias || finish->residual || finish->slope || finish->clamps;
}

#endif
