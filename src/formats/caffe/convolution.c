/* Convolution and its kin, over any number of axes. */
#include <string.h>

#include "formats/caffe/window.h"
#include "tensor/element.h"

static void per_axis(hd_site *s, const char *name, caffe_ints list, const hd_pb_int hw[2], int64_t fallback,
                     int rank, int64_t out[]) {
    bool is_split = hw && (hw[0].present || hw[1].present);
    HD_SITE_NEEDS(s, !is_split || (rank == 2 && list.count == 0),
                  "the _h and _w forms of '%s' are for two spatial axes, and exclude it", name);
    HD_SITE_NEEDS(s, list.count <= 1 || list.count == (size_t)rank,
                  "it has %zu values of '%s' for %d spatial axes; give one, or one for each", list.count, name,
                  rank);
    for (int i = 0; i < rank; i++)
        out[i] = is_split ? hw[i].value : list.count == 0 ? fallback : list.items[list.count > 1 ? i : 0];
}

void hd_site_window(hd_site *s, const hd_window_fields *f, hd_caffe_window *w) {
    enum { LARGEST = 1 << 24 };
    int first = f->has_frames;
    *w = (hd_caffe_window){.axis = hd_site_axis(s, f->axis),
                           .kernel = {f->frames[0]},
                           .stride = {f->frames[1]},
                           .dilation = {1},
                           .pad = {f->frames[2]}};
    w->rank = s->from.rank - w->axis - 1;
    HD_SITE_NEEDS(s, f->has_frames ? w->rank == 3 : w->rank > 0 && w->rank <= HD_MAX_RANK - 2,
                  "its bottom is %s, but it needs %s", hd_shape_text(&s->from).text,
                  f->has_frames ? "N x C x frames x H x W" : "spatial axes after the channels");
    per_axis(s, "kernel_size", f->kernel_size, f->kernel_hw, 0, w->rank - first, w->kernel + first);
    per_axis(s, "stride", f->stride, f->stride_hw, 1, w->rank - first, w->stride + first);
    per_axis(s, "pad", f->pad, f->pad_hw, 0, w->rank - first, w->pad + first);
    per_axis(s, "dilation", f->dilation, NULL, 1, w->rank - first, w->dilation + first);
    for (int i = 0; i < w->rank; i++) {
        HD_SITE_NEEDS(s, w->kernel[i] > 0, "it needs %s",
                      i < first ? "a kernel_depth" : "a kernel_size, or both kernel_h and kernel_w");
        HD_SITE_NEEDS(s, w->stride[i] > 0 && w->dilation[i] > 0,
                      "a stride or a dilation is 0; give both stride_h and stride_w, or neither");
        HD_SITE_NEEDS(s, w->kernel[i] <= LARGEST && w->dilation[i] <= LARGEST, "its kernel is too large");
        w->pad[w->rank + i] = w->pad[i];
    }
}

static int64_t extent(const hd_caffe_window *w, int i) {
    return w->dilation[i] * (w->kernel[i] - 1) + 1;
}

void hd_site_place_window(hd_site *s, const hd_caffe_window *w, bool is_transposed) {
    if (w->axis != 1 || w->rank != 2)
        return;
    hd_placement *p = &s->placed;
    *p = s->placed_in[0];
    for (int i = 0; i < 2; i++) {
        double centre = (double)(extent(w, i) - 1) / 2 - (double)w->pad[i], stride = (double)w->stride[i];
        p->start[i] += is_transposed ? -p->step[i] / stride * centre : p->step[i] * centre;
        p->step[i] = is_transposed ? p->step[i] / stride : p->step[i] * stride;
    }
}

hd_value hd_site_merge_batch(const hd_site *s, hd_value x, int axis) {
    if (axis == 1)
        return x;
    hd_value batch = HD_SIZES(s->b, -1);
    return HD_RESHAPE(s->b, x, batch, hd_b_sizes(s->b, x, axis, HD_MAX_RANK));
}

hd_value hd_site_part_batch(const hd_site *s, hd_value y, hd_value like, int axis) {
    if (axis == 1)
        return y;
    hd_value batch = hd_b_sizes(s->b, like, 0, axis);
    return HD_RESHAPE(s->b, y, batch, hd_b_sizes(s->b, y, 1, HD_MAX_RANK));
}

/* Caffe's division rounds towards zero, so an input that falls short of the kernel by less than a stride still
 * gives one output, as if it had zeros after it. */
static hd_value pad_short_input(const hd_site *s, const hd_caffe_window *w, hd_value x) {
    hd_builder *b = s->b;
    int64_t least[HD_MAX_RANK] = {0}, none[HD_MAX_RANK] = {0};
    bool is_short = false, gives_one = true;
    for (int i = 0; i < w->rank; i++) {
        least[2 + i] = extent(w, i) - 2 * w->pad[i];
        int64_t lack = least[2 + i] - s->from.dims[w->axis + 1 + i];
        is_short |= lack > 0;
        gives_one &= lack < w->stride[i];
    }
    if (!is_short || !gives_one)
        return x;
    hd_value zeros = hd_b_ints(b, none, w->rank + 2), wanted = hd_b_ints(b, least, w->rank + 2);
    hd_value lack = HD_APPLY(b, max, zeros, HD_APPLY(b, sub, wanted, HD_APPLY(b, shape, x)));
    return HD_APPLY(b, pad, x, hd_b_concat(b, 0, HD_VALUES(zeros, lack)));
}

/* Each bottom gives a top, by the same weights. */
static void slide(hd_site *s, const hd_op *op, const hd_caffe_window *w, int64_t groups, hd_value weights,
                  hd_value bias) {
    const hd_attr *attrs =
        HD_ATTRS(HD_CAFFE_WINDOW_ATTRS(w), HD_INTS("dilations", w->dilation, w->rank), HD_INT("group", groups));
    HD_SITE_NEEDS(s, s->in_count == s->out_count, "it has %d bottoms and %d tops; give each bottom its top",
                  s->in_count, s->out_count);
    for (int i = 0; i < s->in_count; i++) {
        hd_type type = hd_b_type(s->b, s->in[i]);
        HD_SITE_NEEDS(s, hd_same_shape(&type, &s->from), "its bottoms are %s and %s; they must have one shape",
                      hd_shape_text(&s->from).text, hd_shape_text(&type).text);
        hd_value in[] = {hd_site_merge_batch(s, s->in[i], w->axis), weights, bias};
        if (op == &hd_op_conv)
            in[0] = pad_short_input(s, w, in[0]);
        hd_value y = hd_b_apply(s->b, (hd_operation){op, attrs}, in, bias == HD_NONE ? 2 : 3);
        s->out[i] = hd_site_part_batch(s, y, s->in[i], w->axis);
    }
    hd_site_place_window(s, w, op != &hd_op_conv);
}

static hd_type kernel_type(const hd_caffe_window *w, int64_t first, int64_t second) {
    hd_type type = {HD_FLOAT32, w->rank + 2, {first, second}};
    memcpy(type.dims + 2, w->kernel, (size_t)w->rank * sizeof *w->kernel);
    return type;
}

typedef enum variant { PLAIN, TRANSPOSED, DEPTHWISE, WITH_FRAMES } variant;

static void convolve(hd_site *s, const caffe_convolution *p, variant kind) {
    hd_caffe_window w;
    hd_site_window(
        s, &(hd_window_fields){HD_WINDOW_FIELDS(p), .dilation = p->dilation, .has_frames = kind == WITH_FRAMES},
        &w);
    int64_t channels = s->from.dims[w.axis], groups = kind == DEPTHWISE ? channels : p->group.value;
    int64_t outputs = kind == DEPTHWISE ? channels : p->num_output.value;
    HD_SITE_NEEDS(s, outputs > 0, "it needs a num_output");
    HD_SITE_NEEDS(s, groups > 0 && channels % groups == 0 && outputs % groups == 0,
                  "'group' is %" PRId64 ", and must divide both its %" PRId64 " channels and its %" PRId64
                  " outputs",
                  groups, channels, outputs);
    hd_type type = kind == TRANSPOSED ? kernel_type(&w, channels, outputs / groups)
                                      : kernel_type(&w, outputs, channels / groups);
    hd_value weights = hd_site_blob(s, &type, hd_site_weight_filler(s, p->weight_filler), 0);
    hd_value bias =
        p->bias_term.value ? hd_site_blob(s, &HD_TYPE(HD_FLOAT32, outputs), p->bias_filler, 0) : HD_NONE;
    slide(s, kind == TRANSPOSED ? &hd_op_conv_transpose : &hd_op_conv, &w, groups, weights, bias);
}

static void convolution(hd_site *s) {
    convolve(s, CAFFE_PARAM(s->layer, convolution), PLAIN);
}

static void deconvolution(hd_site *s) {
    convolve(s, CAFFE_PARAM(s->layer, convolution), TRANSPOSED);
}

static void depthwise(hd_site *s) {
    convolve(s, CAFFE_PARAM(s->layer, convolution), DEPTHWISE);
}

static void convolution_3d(hd_site *s) {
    const caffe_layer *layer = s->layer;
    convolve(s, layer->convolution3d_param ? layer->convolution3d_param : CAFFE_PARAM(layer, convolution),
             WITH_FRAMES);
}

/* A convolution of each channel with one kernel for each tap, which is 1 there and 0 elsewhere. */
static void im2col(hd_site *s) {
    const caffe_convolution *p = CAFFE_PARAM(s->layer, convolution);
    hd_caffe_window w;
    hd_site_window(s, &(hd_window_fields){HD_WINDOW_FIELDS(p), .dilation = p->dilation}, &w);
    if (!hd_b_ok(s->b))
        return;
    hd_type type = kernel_type(&w, s->from.dims[w.axis], 1);
    if (!hd_b_check(s->b, hd_type_check(&type, &s->b->error)))
        return;
    int64_t taps = hd_dims_product(&type, 2, type.rank);
    type.dims[0] *= taps;
    hd_tensor *picks = NULL;
    hd_b_check(s->b, hd_tensor_zeros(&type, &picks, &s->b->error));
    for (int64_t row = 0; picks && row < type.dims[0]; row++)
        hd_set_real(&picks->view, row * taps + row % taps, 1);
    slide(s, &hd_op_conv, &w, s->from.dims[w.axis], hd_b_give_constant(s->b, picks), HD_NONE);
}

const hd_caffe_type hd_caffe_window_types[] = {
    {"Convolution", convolution, {1, HD_CAFFE_MANY}, {1, HD_CAFFE_MANY}, 0},
    {"Deconvolution", deconvolution, {1, HD_CAFFE_MANY}, {1, HD_CAFFE_MANY}, 0},
    {"ConvolutionDepthwise", depthwise, {1, 1}, {1, 1}, 0},
    {"DepthwiseConvolution", depthwise, {1, 1}, {1, 1}, 0},
    {"Convolution3D", convolution_3d, {1, 1}, {1, 1}, 0},
    {"Im2col", im2col, {1, 1}, {1, 1}, 0},
    {0}};
