/* Pooling regions of interest into grids of bins. The regions count as constants in every gradient. */
#include "ops/regions.h"

#include "ops/indexing.h"
#include "ops/pull_back.h"

enum { IMAGES, REGIONS, OWNERS };
enum { LARGEST_SAMPLING = 1024 };

#define BIN_ATTRS                                                                                              \
    HD_TEXT("coordinate_transformation_mode", "half_pixel"), HD_INT("output_height", 1),                       \
        HD_INT("output_width", 1), HD_INT("sampling_ratio", 0), HD_REAL("spatial_scale", 1)
#define BIN_ATTRS_OF(is)                                                                                       \
    *hd_attr_of(is, "coordinate_transformation_mode"), *hd_attr_of(is, "output_height"),                       \
        *hd_attr_of(is, "output_width"), *hd_attr_of(is, "sampling_ratio"), *hd_attr_of(is, "spatial_scale")

enum { HALF_PIXEL, OUTPUT_HALF_PIXEL, WHOLE_PIXELS }; /* the last is MaxRoiPool's */
static const char *const alignments[] = {"half_pixel", "output_half_pixel", "whole_pixels", NULL};

static hd_status binned_type(const hd_call *call, const hd_type *x, hd_type *y, hd_error **err) {
    const hd_type *regions = &call->in[REGIONS].type, *owners = &call->in[OWNERS].type;
    int64_t sampling = hd_int_attr(&call->is, "sampling_ratio");
    int alignment;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, HD_IN(OWNERS), err));
    HD_TRY(hd_check_dtype(owners, HD_INDICES, err));
    HD_TRY(hd_resolve_choice(&call->is, "coordinate_transformation_mode", alignments, &alignment, err));
    if (x->rank != 4 || x->dims[2] == 0 || x->dims[3] == 0)
        return hd_fail(err, HD_E_SHAPE, "the images are %s; they must be N x C x H x W", hd_shape_text(x).text);
    if (sampling < 0 || sampling > LARGEST_SAMPLING)
        return hd_fail(err, HD_E_ARGUMENT, "'sampling_ratio' is %" PRId64 "; use 0 to %d", sampling,
                       LARGEST_SAMPLING);
    int64_t count = hd_type_count(owners);
    HD_TRY(hd_check_shape(regions, &HD_TYPE(x->dtype, count, 4), "the regions", err));
    *y = HD_TYPE(x->dtype, count, x->dims[1], hd_int_attr(&call->is, "output_height"),
                 hd_int_attr(&call->is, "output_width"));
    return hd_type_check(y, err);
}

/* A region along one axis. */
typedef struct extent {
    int64_t size, samples; /* of the image, and in a bin */
    double start, bin;
} extent;

typedef struct region {
    extent along[2];
    int alignment;
    int64_t image;
} region;

static hd_status read_region(const hd_call *call, const hd_type *x, const hd_type *y, int64_t number, region *r,
                             hd_error **err) {
    double scale = hd_real_attr(&call->is, "spatial_scale");
    int64_t sampling = hd_int_attr(&call->is, "sampling_ratio");
    HD_TRY(hd_resolve_choice(&call->is, "coordinate_transformation_mode", alignments, &r->alignment, err));
    HD_TRY(hd_read_index(&call->in[OWNERS], number, x->dims[0], &r->image, err));
    for (int axis = 0; axis < 2; axis++) {
        double start = scale * hd_get_real(&call->in[REGIONS], 4 * number + 1 - axis);
        double end = scale * hd_get_real(&call->in[REGIONS], 4 * number + 3 - axis);
        if (r->alignment == WHOLE_PIXELS)
            start = round(start), end = round(end) + 1;
        double length = r->alignment == HALF_PIXEL ? end - start : fmax(end - start, 1);
        double bin = length / (double)y->dims[2 + axis];
        bool adapts = sampling == 0 && r->alignment != WHOLE_PIXELS;
        if (!isfinite(end - start) || (adapts && bin > (double)x->dims[2 + axis] + LARGEST_SAMPLING))
            return hd_fail(err, HD_E_ARGUMENT, "region %" PRId64 " runs from %g to %g; clip it to the image",
                           number, start, end);
        r->along[axis] = (extent){x->dims[2 + axis], adapts ? (int64_t)ceil(fmax(bin, 0)) : sampling,
                                  r->alignment == HALF_PIXEL ? start - 0.5 : start, bin};
    }
    return HD_OK;
}

/* The pixels that one bin reads along one axis, with their weights. */
typedef struct tap {
    int64_t pixel;
    double weight;
} tap;

/* The first pixel of a bin made of whole ones, or the one after its last. In float32, as Caffe has it. */
static int64_t whole_edge(const extent *e, int64_t bin, bool is_end) {
    float along = (float)(bin + is_end) * (float)e->bin;
    return (int64_t)fmin(fmax(e->start + (is_end ? ceilf(along) : floorf(along)), 0), (double)e->size);
}

static int64_t tap_count(const region *r, int axis, int64_t bin) {
    const extent *e = &r->along[axis];
    return r->alignment == WHOLE_PIXELS ? whole_edge(e, bin, true) - whole_edge(e, bin, false) : 2 * e->samples;
}

/* Each sample has two taps. One that lies over a pixel outside the image has no weight. */
static tap tap_at(const region *r, int axis, int64_t bin, int64_t number) {
    const extent *e = &r->along[axis];
    if (r->alignment == WHOLE_PIXELS)
        return (tap){whole_edge(e, bin, false) + number, 1};
    int64_t sample = number / 2;
    double position = e->start + e->bin * ((double)bin + ((double)sample + 0.5) / (double)e->samples);
    if (position < -1 || position > (double)e->size)
        return (tap){0, 0};
    position = fmin(fmax(position, 0), (double)e->size - 1);
    int64_t low = (int64_t)position;
    double fraction = position - (double)low;
    return number % 2 ? (tap){hd_min(low + 1, e->size - 1), fraction} : (tap){low, 1 - fraction};
}

hd_status hd_read_regions(const hd_call *call, int64_t first, int64_t end, hd_reading_task *task, void *user,
                          hd_error **err) {
    bool is_backward = call->is.op == &hd_op_region_average_grad;
    const hd_type *x = is_backward ? &call->out->type : &call->in->type;
    const hd_type *y = is_backward ? &call->in->type : &call->out->type;
    for (hd_reading at = {.region = first}; at.region < end; at.region++) {
        region r;
        HD_TRY(read_region(call, x, y, at.region, &r, err));
        at.image = r.image;
        for (at.bin = 0; task && at.bin < y->dims[2] * y->dims[3]; at.bin++) {
            int64_t row = at.bin / y->dims[3], column = at.bin % y->dims[3], width = tap_count(&r, 1, column);
            int64_t taps = tap_count(&r, 0, row) * width,
                    samples = r.alignment == WHOLE_PIXELS ? taps : taps / 4;
            for (int64_t i = 0; i < taps; i++) {
                tap down = tap_at(&r, 0, row, i / width), across = tap_at(&r, 1, column, i % width);
                at.pixel = down.pixel * x->dims[3] + across.pixel;
                at.weight = down.weight * across.weight;
                at.share = at.weight / (double)samples;
                at.is_first = i == 0;
                task(user, &at);
            }
        }
    }
    return HD_OK;
}

/* The flat index, in a contiguous view, of a place in one channel of an image or a region. */
static int64_t index_in(const hd_view *view, int64_t item, int64_t channel, int64_t place) {
    const int64_t *dims = view->type.dims;
    return (item * dims[1] + channel) * dims[2] * dims[3] + place;
}

static hd_status clear_and_read(const hd_call *call, hd_reading_task *task, hd_error **err) {
    for (int i = 0; i < call->output_count; i++)
        memset(hd_view_data(&call->out[i]), 0, hd_type_bytes(&call->out[i].type));
    return hd_read_regions(call, 0, call->in[REGIONS].type.dims[0], task, (void *)call, err);
}

/* Gives the type of the bins. */
static hd_type sample_regions(hd_sample *s, const hd_type *x) {
    hd_type y = HD_TYPE(s->real, hd_draw(s, 1, 4), x->dims[1], 1, 1);
    double corners[16];
    for (int i = 0; i < 16; i++)
        corners[i] = i % 4 < 2 ? hd_draw_real(s, -2, 3) : corners[i - 2] + hd_draw_real(s, 0, 5);
    hd_sample_input(s, *x);
    hd_sample_constant(s, HD_TYPE(s->real, y.dims[0], 4), corners);
    hd_sample_between(s, HD_TYPE(HD_INT64, y.dims[0]), 0, (double)x->dims[0] - 1);
    hd_sample_int(s, "output_height", y.dims[2] = hd_draw(s, 1, 3));
    hd_sample_int(s, "output_width", y.dims[3] = hd_draw(s, 1, 3));
    hd_sample_int(s, "sampling_ratio", hd_draw(s, 0, 2));
    hd_sample_real(s, "spatial_scale", hd_draw_real(s, 0.5, 1));
    hd_sample_text(s, "coordinate_transformation_mode",
                   alignments[hd_draw(s, 0, s->op == &hd_op_roi_align ? 1 : 2)]);
    return y;
}

static void regions_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 4, 4), y = sample_regions(s, &x);
    if (s->op == &hd_op_roi_align)
        hd_sample_text(s, "mode", hd_draw_flag(s) ? "avg" : "max");
    if (s->op == &hd_op_region_maxima)
        s->output_count = 2;
    if (s->op == &hd_op_region_average_grad) {
        s->in[IMAGES].type = y;
        hd_sample_ints(s, "input_shape", x.dims, x.rank);
    }
}

/* Averages. */

static hd_status region_average_shape(const hd_call *call, hd_error **err) {
    return binned_type(call, &call->in[IMAGES].type, &call->out[0].type, err);
}

static void add_reading(void *user, const hd_reading *at) {
    const hd_call *call = user;
    const hd_view *in = call->in, *out = call->out;
    bool is_forward = call->is.op == &hd_op_region_average;
    for (int64_t c = 0; at->weight != 0 && c < in->type.dims[1]; c++) {
        int64_t pixel = index_in(is_forward ? in : out, at->image, c, at->pixel);
        int64_t bin = index_in(is_forward ? out : in, at->region, c, at->bin), to = is_forward ? bin : pixel;
        hd_set_real(out, to, hd_get_real(out, to) + at->share * hd_get_real(in, is_forward ? pixel : bin));
    }
}

/* For the gradient too. */
static hd_status region_average_reference(const hd_call *call, hd_error **err) {
    return clear_and_read(call, add_reading, err);
}

static void region_average_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[IMAGES]);
    const hd_attr *attrs = HD_ATTRS(BIN_ATTRS_OF(&g->node->is), HD_INTS("input_shape", x.dims, x.rank));
    if (g->wanted[IMAGES])
        din[IMAGES] = hd_b_reapply(b, (hd_operation){&hd_op_region_average_grad, attrs}, g->node, g->dout[0]);
}

const hd_op hd_op_region_average = {
    .name = "RegionAverage",
    .summary = "RoiAlign in the mode avg.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(BIN_ATTRS),
    .shape = region_average_shape,
    .reference = region_average_reference,
    .grad = region_average_grad,
    .sample = regions_sample,
};

static hd_status region_average_grad_shape(const hd_call *call, hd_error **err) {
    hd_type y;
    HD_TRY(hd_resolve_shape(&call->is, "input_shape", call->in[0].type.dtype, &call->out[0].type, err));
    HD_TRY(binned_type(call, &call->out[0].type, &y, err));
    return hd_check_shape(&call->in[0].type, &y, "the gradient", err);
}

static void region_average_grad_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_attr *attrs = HD_ATTRS(BIN_ATTRS_OF(&g->node->is));
    if (g->wanted[0])
        din[0] = hd_b_reapply(b, (hd_operation){&hd_op_region_average, attrs}, g->node, g->dout[0]);
}

const hd_op hd_op_region_average_grad = {
    .name = "RegionAverageGrad",
    .summary = "From dY and the regions, the gradient of RegionAverage.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(BIN_ATTRS, HD_INTS("input_shape", NULL, 0)),
    .shape = region_average_grad_shape,
    .reference = region_average_reference,
    .grad = region_average_grad_grad,
    .sample = regions_sample,
};

/* Maxima. */

static hd_status region_maxima_shape(const hd_call *call, hd_error **err) {
    if (call->output_count != 2)
        return hd_fail(err, HD_E_ARGUMENT, "both of its outputs must be taken");
    HD_TRY(binned_type(call, &call->in[IMAGES].type, &call->out[1].type, err));
    call->out[0].type = call->out[1].type;
    call->out[0].type.dtype = HD_INT64;
    return HD_OK;
}

static void keep_larger(void *user, const hd_reading *at) {
    const hd_call *call = user;
    const hd_view *x = &call->in[IMAGES], *weights = &call->out[1];
    int64_t *places = hd_view_data(&call->out[0]);
    for (int64_t c = 0; c < x->type.dims[1]; c++) {
        int64_t from = index_in(x, at->image, c, at->pixel), to = index_in(weights, at->region, c, at->bin);
        if (at->is_first ||
            at->weight * hd_get_real(x, from) > hd_get_real(weights, to) * hd_get_real(x, places[to])) {
            places[to] = from;
            hd_set_real(weights, to, at->weight);
        }
    }
}

static hd_status region_maxima_reference(const hd_call *call, hd_error **err) {
    return clear_and_read(call, keep_larger, err);
}

const hd_op hd_op_region_maxima = {
    .name = "RegionMaxima",
    .summary = "For each bin of each region, the flat place and the weight of its largest weighted pixel.",
    .flags = HD_OP_NO_GRADIENT,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 2,
    .attrs = HD_ATTRS(BIN_ATTRS),
    .shape = region_maxima_shape,
    .reference = region_maxima_reference,
    .sample = regions_sample,
};

static void take_larger(void *user, const hd_reading *at) {
    const hd_call *call = user;
    for (int64_t c = 0; c < call->in[IMAGES].type.dims[1]; c++) {
        double value = at->weight * hd_get_real(call->in, index_in(call->in, at->image, c, at->pixel));
        int64_t to = index_in(call->out, at->region, c, at->bin);
        if (at->is_first || value > hd_get_real(call->out, to))
            hd_set_real(call->out, to, value);
    }
}

static hd_status region_max_reference(const hd_call *call, hd_error **err) {
    return clear_and_read(call, take_larger, err);
}

static void gather_maxima(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value found[2];
    hd_type x = hd_b_type(b, node->in[IMAGES]);
    hd_b_emit(b, (hd_operation){&hd_op_region_maxima, node->is.attrs}, node->in, 3, found, 2);
    hd_value flat = hd_b_reshape(b, node->in[IMAGES], &HD_TYPE(x.dtype, hd_type_count(&x)));
    out[0] = HD_APPLY(b, mul, HD_APPLY(b, gather, flat, found[0]), found[1]);
}

static void region_max_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_b_pull_back(b, gather_maxima, g, din);
}

const hd_op hd_op_region_max = {
    .name = "RegionMax",
    .summary = "RoiAlign in the mode max, and MaxRoiPool.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(BIN_ATTRS),
    .shape = region_average_shape,
    .reference = region_max_reference,
    .grad = region_max_grad,
    .sample = regions_sample,
};

static hd_value largest_in_bins(hd_builder *b, const hd_attr *attrs, const hd_value in[3]) {
    return hd_b_apply(b, (hd_operation){&hd_op_region_max, attrs}, in, 3);
}

/* ONNX's operators. */

static void roi_align_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    const hd_attr *attrs = HD_ATTRS(BIN_ATTRS_OF(&node->is));
    int takes_max, alignment;
    HD_B_TRY(b,
             hd_resolve_choice(&node->is, "mode", (const char *[]){"avg", "max", NULL}, &takes_max, &b->error));
    HD_B_TRY(b, hd_resolve_choice(&node->is, "coordinate_transformation_mode",
                                  (const char *[]){alignments[0], alignments[1], NULL}, &alignment, &b->error));
    const hd_value in[] = {hd_b_widen(b, node->in[0]), hd_b_widen(b, node->in[1]), node->in[2]};
    out[0] = takes_max ? largest_in_bins(b, attrs, in)
                       : hd_b_apply(b, (hd_operation){&hd_op_region_average, attrs}, in, 3);
    out[0] = hd_b_narrow(b, out[0], node->in[0]);
}

const hd_op hd_op_roi_align = {
    .name = "RoiAlign",
    .summary =
        "From images, rows [x1, y1, x2, y2] and the image of each: pools interpolated samples into bins.",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(BIN_ATTRS, HD_TEXT("mode", "avg")),
    .expand = roi_align_expand,
    .sample = regions_sample,
};

static void max_roi_pool_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type rows = hd_b_type(b, node->in[REGIONS]);
    const hd_attr *bins = hd_attr_of(&node->is, "pooled_shape");
    if (bins->count != 2)
        hd_b_fail(b, HD_E_ARGUMENT, "'pooled_shape' has %d values; give a height and a width", bins->count);
    HD_B_TRY(b, hd_check_shape(&rows, &HD_TYPE(rows.dtype, rows.dims[0], 5), "the regions", &b->error));
    hd_value in[3] = {node->in[IMAGES], hd_b_slice(b, node->in[REGIONS], 1, 1, 5)};
    in[OWNERS] = hd_b_cast(b, hd_b_slice(b, node->in[REGIONS], 1, 0, 1), HD_INT64);
    out[0] =
        largest_in_bins(b,
                        HD_ATTRS(HD_TEXT("coordinate_transformation_mode", alignments[WHOLE_PIXELS]),
                                 HD_INT("output_height", bins->ints[0]), HD_INT("output_width", bins->ints[1]),
                                 *hd_attr_of(&node->is, "spatial_scale")),
                        in);
}

static void max_roi_pool_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 4, 4), bins = hd_draw_type(s, 4, 4);
    double rows[15];
    for (int i = 0; i < 15; i++)
        rows[i] = (double)(i % 5 == 0 ? hd_draw(s, 0, x.dims[0] - 1) : hd_draw(s, -1, 5));
    hd_sample_input(s, x);
    hd_sample_constant(s, HD_TYPE(s->real, 3, 5), rows);
    hd_sample_ints(s, "pooled_shape", bins.dims + 2, 2);
    hd_sample_real(s, "spatial_scale", hd_draw_real(s, 0.5, 1));
}

const hd_op hd_op_max_roi_pool = {
    .name = "MaxRoiPool",
    .summary = "From images and rows [image, x1, y1, x2, y2]: the largest pixel in each bin of each region.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INTS("pooled_shape", NULL, 0), HD_REAL("spatial_scale", 1)),
    .expand = max_roi_pool_expand,
    .sample = max_roi_pool_sample,
};
