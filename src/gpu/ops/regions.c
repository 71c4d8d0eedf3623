/* MaxRoiPool, and the places from which its gradient is made. */
#include "gpu/kernels/regions.h"

#include <string.h>

#include "gpu/ops/indexing.h"
#include "gpu/ops/ops.h"
#include "ops/indexing.h"

enum { IMAGES, REGIONS, OWNERS };

static void find_maxima(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const int64_t *x = call->in[IMAGES].type.dims, *y = call->out[0].type.dims;
    const hd_regions_args args = {(int32_t)hd_type_count(&call->out[0].type),
                                  (int32_t)x[0],
                                  (int32_t)x[1],
                                  (int32_t)x[2],
                                  (int32_t)x[3],
                                  (int32_t)y[2],
                                  (int32_t)y[3],
                                  hd_gpu_element(call->in[OWNERS].type.dtype),
                                  (float)hd_real_attr(&call->is, "spatial_scale")};
    const hd_gpu_survey survey = hd_gpu_survey_indices(job, OWNERS, -x[0], x[0], NULL);
    if (survey.is_bad)
        job->status = hd_fail_index(survey.bad_index, x[0], job->err);
    const bool has_places = call->is.op == &hd_op_region_maxima;
    HD_GPU_RUN(job, "regions", "region_maxima", hd_gpu_each(args.count), hd_gpu_out(job, has_places),
               has_places ? hd_gpu_out(job, 0) : HD_GPU_NOTHING, hd_gpu_in(job, IMAGES),
               hd_gpu_in(job, REGIONS), hd_gpu_in(job, OWNERS), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(maxima_kernel, "region maxima", find_maxima)

const hd_kernel *hd_gpu_choose_regions(hd_call *call) {
    if ((call->is.op != &hd_op_region_max && call->is.op != &hd_op_region_maxima) ||
        call->in[IMAGES].type.dtype != HD_FLOAT32 ||
        strcmp(hd_text_attr(&call->is, "coordinate_transformation_mode"), "whole_pixels") != 0)
        return NULL;
    hd_gpu_ask_contiguous(call);
    return &maxima_kernel;
}
