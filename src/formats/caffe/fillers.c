/* The first values of blobs. */
#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "base/random.h"
#include "formats/bilinear.h"
#include "formats/caffe/layer.h"

enum { CHUNK = 1 << 16 };

/* Each element is centre + spread * z, or else zero, for a z that is normal or uniform in [0, 1). */
typedef struct drawing {
    enum { DRAWN, CONSTANT, UNIT_BALL, BILINEAR } kind;
    hd_pool *pool;
    float *to;
    int64_t count;
    uint64_t key;
    bool is_normal;
    float centre, spread;
    double share_kept;
} drawing;

/* One word of bits gives two elements, for networks have many millions. */
static void draw_chunk(void *job, int64_t chunk, int worker) {
    (void)worker;
    const drawing *d = job;
    const int64_t first = chunk * CHUNK, end = hd_min(first + CHUNK, d->count);
    for (int64_t i = first; i < end; i += 2) {
        uint64_t bits = hd_random_bits(d->key, (uint64_t)i);
        float z[] = {(float)(bits >> 40) * 0x1p-24F, (float)(bits & 0xffffff) * 0x1p-24F};
        if (d->is_normal) {
            float radius = sqrtf(-2 * logf(1 - z[0])), angle = 2 * (float)M_PI * z[1];
            z[0] = radius * cosf(angle);
            z[1] = radius * sinf(angle);
        }
        d->to[i] = d->centre + d->spread * z[0];
        if (i + 1 < end)
            d->to[i + 1] = d->centre + d->spread * z[1];
    }
    for (int64_t i = first; d->share_kept < 1 && i < end; i++)
        d->to[i] *= (float)(hd_random_uniform(~d->key, (uint64_t)i) < d->share_kept);
}

static int64_t size_along(const hd_type *type, int axis) {
    return axis < type->rank ? hd_max(type->dims[axis], 1) : 1;
}

static double fan(const caffe_filler *filler, const hd_type *type) {
    double count = (double)hd_type_count(type);
    double in = count / (double)size_along(type, 0), out = count / (double)size_along(type, 1);
    int64_t norm = filler->variance_norm.value;
    return norm == CAFFE_FAN_IN ? in : norm == CAFFE_FAN_OUT ? out : (in + out) / 2;
}

static void make_rows_sum_to_one(float *to, int64_t count, int64_t length) {
    for (float *row = to; row < to + count; row += length) {
        double sum = 0;
        for (int64_t i = 0; i < length; i++)
            sum += row[i];
        for (int64_t i = 0; i < length; i++)
            row[i] = sum > 0 ? (float)(row[i] / sum) : 1 / (float)length;
    }
}

static hd_status fill(const void *how, const hd_view *to, hd_error **err) {
    (void)err;
    drawing d = *(const drawing *)how;
    d.to = hd_view_data(to), d.count = hd_type_count(&to->type);
    if (d.kind == CONSTANT && d.centre == 0)
        memset(d.to, 0, hd_type_bytes(&to->type));
    else if (d.kind == CONSTANT)
        for (int64_t i = 0; i < d.count; i++)
            d.to[i] = d.centre;
    else if (d.kind == BILINEAR)
        for (int64_t i = 0; i < d.count; i++)
            d.to[i] = (float)hd_bilinear_weight(&to->type, i);
    else
        hd_pool_run(d.pool, hd_ceil_div(d.count, CHUNK), draw_chunk, &d);
    if (d.kind == UNIT_BALL)
        make_rows_sum_to_one(d.to, d.count, d.count / size_along(&to->type, 0));
    return HD_OK;
}

hd_status hd_caffe_fill(const hd_context *context, const caffe_filler *filler, uint64_t key, hd_tensor *tensor,
                        hd_unfilled *later, hd_error **err) {
    const hd_type *type = &tensor->view.type;
    const char *kind = filler->type ? filler->type : "constant";
    drawing d = {DRAWN, context->pool, .key = key, .spread = 1, .share_kept = 1};
    if (strcmp(kind, "bilinear") == 0) {
        d.kind = BILINEAR;
        if (type->rank != 4 || type->dims[2] != type->dims[3])
            return hd_fail(err, HD_E_SHAPE, "the bilinear filler is for square kernels, and this blob is %s",
                           hd_shape_text(type).text);
    } else if (strcmp(kind, "constant") == 0) {
        d.kind = CONSTANT;
        d.centre = filler->value.value;
    } else if (strcmp(kind, "uniform") == 0) {
        d.centre = filler->min.value;
        d.spread = filler->max.value - filler->min.value;
    } else if (strcmp(kind, "gaussian") == 0) {
        d.is_normal = true;
        d.centre = filler->mean.value;
        d.spread = filler->std.value;
        if (filler->sparse.value >= 0)
            d.share_kept = (double)filler->sparse.value / (double)size_along(type, 0);
    } else if (strcmp(kind, "xavier") == 0) {
        d.centre = (float)-sqrt(3 / fan(filler, type));
        d.spread = -2 * d.centre;
    } else if (strcmp(kind, "msra") == 0) {
        d.is_normal = true;
        d.spread = (float)sqrt(2 / fan(filler, type));
    } else if (strcmp(kind, "positive_unitball") == 0) {
        d.kind = UNIT_BALL;
    } else {
        return hd_fail(
            err, HD_E_FORMAT,
            "no filler is named '%s'; use constant, uniform, gaussian, xavier, msra, positive_unitball or "
            "bilinear",
            kind);
    }
    return later ? hd_fill_later(later, tensor, fill, &d, sizeof d, err) : fill(&d, &tensor->view, err);
}
