/* An operator's work on a GPU is one function of a job, which takes scratch and launches kernels. It is called
 * twice over: `prepare` rehearses it, which compiles the kernels and measures the scratch, and `run` performs
 * it. Like a builder, a job keeps its first error and ignores later calls.
 *
 *     static void negate(hd_gpu_job *job) {
 *         int32_t count = (int32_t)hd_type_count(&job->call->out[0].type);
 *         HD_GPU_RUN(job, "program", "negate", hd_gpu_each(count), hd_gpu_in(job, 0), hd_gpu_out(job, 0),
 *                    HD_GPU_VALUE(count));
 *     }
 *     HD_GPU_KERNEL(negating, "negate", negate)
 */
#ifndef HD_GPU_OPS_JOB_H
#define HD_GPU_OPS_JOB_H

#include "gpu/gpu.h"
#include "gpu/kernels/index.h"

typedef struct hd_gpu_job {
    const hd_call *call;
    hd_gpu *gpu;
    bool is_rehearsal;                 /* then buffers are null, so they must not sway the scratch */
    size_t scratch_used, scratch_most; /* lower the first to give scratch back */
    hd_status status;
    hd_error **err;
} hd_gpu_job;

typedef void hd_gpu_work(hd_gpu_job *job);
hd_status hd_gpu_rehearse(hd_call *call, hd_gpu_work *work, hd_error **err);
hd_status hd_gpu_perform(const hd_call *call, hd_gpu_work *work, hd_error **err);

/* Defines a static hd_kernel. */
#define HD_GPU_KERNEL(variable, title, work)                                                                   \
    static hd_status variable##_prepare(hd_call *call, hd_error **err) {                                       \
        return hd_gpu_rehearse(call, work, err);                                                               \
    }                                                                                                          \
    static hd_status variable##_run(const hd_call *call, hd_error **err) {                                     \
        return hd_gpu_perform(call, work, err);                                                                \
    }                                                                                                          \
    static const hd_kernel variable = {title, variable##_prepare, .run = variable##_run};

/* Whether work is really to be done. */
static inline bool hd_gpu_is_live(const hd_gpu_job *job) {
    return job->status == HD_OK && !job->is_rehearsal;
}

/* These two give a null pointer for what the call lacks. */
hd_gpu_arg hd_gpu_in(const hd_gpu_job *job, int input);
hd_gpu_arg hd_gpu_out(const hd_gpu_job *job, int output);
#define HD_GPU_NOTHING hd_gpu_bytes(NULL, 0)

hd_gpu_arg hd_gpu_scratch(hd_gpu_job *job, int64_t count, size_t size);

static inline hd_gpu_arg hd_gpu_floats_on(hd_gpu_arg buffer, int64_t count) {
    return hd_gpu_bytes(buffer.storage, buffer.offset + count * (int64_t)sizeof(float));
}

/* Whether a kernel may read it as float4. */
static inline bool hd_gpu_is_aligned(hd_gpu_arg buffer) {
    return buffer.offset % (4 * (int64_t)sizeof(float)) == 0;
}

static inline hd_gpu_grid hd_gpu_each(int64_t count) {
    return hd_gpu_cover(count, HD_BLOCK);
}

void hd_gpu_run(hd_gpu_job *job, const char *program, const char *name, hd_gpu_grid grid,
                const hd_gpu_arg args[], size_t count);
#define HD_GPU_RUN(job, program, name, grid, ...)                                                              \
    hd_gpu_run(job, program, name, grid, (const hd_gpu_arg[]){__VA_ARGS__},                                    \
               HD_COUNT(((const hd_gpu_arg[]){__VA_ARGS__})))

/* Zeroes a dense view. */
void hd_gpu_clear(hd_gpu_job *job, const hd_view *view);

/* For `choose`. The most elements that a kernel's 32-bit indices reach, with room for a last block. */
enum { HD_GPU_MOST_ELEMENTS = INT32_MAX - (1 << 16) };
/* Whether every input that is read on the device, but those in `exempt`, and the first output are float32. */
bool hd_gpu_is_float32(const hd_call *call, uint32_t exempt);
/* One of kernels/element.h, or -1. */
int32_t hd_gpu_element(hd_dtype dtype);
/* Asks for every input and output in C order. */
void hd_gpu_ask_contiguous(hd_call *call);

#endif
