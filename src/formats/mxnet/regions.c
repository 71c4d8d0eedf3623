/* Pooling over regions, each a row of image, x1, y1, x2, y2. */
#include "formats/boxes.h"
#include "formats/mxnet/site.h"

static hd_value regions_of(hd_mx_site *s) {
    hd_value regions = hd_mx_input_like(s, 1, &HD_TYPE(HD_FLOAT32, s->from.dims[0], 5));
    hd_type type = hd_b_type(s->b, regions);
    if (s->from.rank != 4 || type.rank != 2 || type.dims[1] != 5)
        hd_b_fail(s->b, HD_E_SHAPE, "its inputs are %s and %s, but it needs N x C x H x W and rows of 5",
                  hd_shape_text(&s->from).text, hd_shape_text(&type).text);
    return HD_APPLY(s->b, stop_gradient, regions);
}

static double scale_of(const hd_mx_site *s) {
    return hd_mx_real(s, "spatial_scale", NAN);
}

/* A negative image marks a row of padding, which gives zeros. */
static hd_value without_padding(const hd_mx_site *s, hd_value regions, hd_value *is_real) {
    hd_builder *b = s->b;
    hd_value images = hd_b_columns(b, regions, 0, 1);
    *is_real = hd_b_trail(b, HD_APPLY(b, greater, images, hd_mx_number(s, -1)), 2);
    return HD_APPLY(b, relu, images);
}

static void roi_pooling(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_mx_tuple bins = hd_mx_each(s, "pooled_size", 2, 1, HD_MX_REQUIRED);
    hd_value regions = regions_of(s), is_real, images = without_padding(s, regions, &is_real);
    regions = hd_b_beside(b, images, hd_b_columns(b, regions, 1, 5));
    const hd_attr *attrs = HD_ATTRS(HD_INTS("pooled_shape", bins.at, 2), HD_REAL("spatial_scale", scale_of(s)));
    s->out[0] = hd_b_mask(b, is_real, HD_APPLY_WITH(b, max_roi_pool, attrs, s->x, regions));
}

/* Of each group of as many channels as bins, each bin takes its own. */
static hd_value own_channels(const hd_mx_site *s, hd_value pooled, const hd_mx_tuple *bins) {
    hd_builder *b = s->b;
    int64_t count = bins->at[0] * bins->at[1];
    if (count > INT32_MAX || s->from.dims[1] % count != 0) {
        hd_b_fail(b, HD_E_SHAPE, "its %" PRId64 " channels are no multiple of its bins", s->from.dims[1]);
        return HD_NONE;
    }
    hd_value squares = HD_RESHAPE(b, pooled, HD_SIZES(b, 0, -1, count * count));
    hd_value diagonal = hd_b_scale(b, hd_b_indices(b, count), (double)count + 1);
    diagonal = HD_APPLY_WITH(b, gather, HD_MX_ALONG(2), squares, diagonal);
    return HD_RESHAPE(b, diagonal, HD_SIZES(b, 0, 0, bins->at[0], bins->at[1]));
}

static void roi_align(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_mx_tuple bins = hd_mx_each(s, "pooled_size", 2, 1, HD_MX_REQUIRED);
    hd_value regions = regions_of(s), is_real;
    hd_value images = hd_mx_as_indices(s, hd_mx_squeeze(s, without_padding(s, regions, &is_real), 1));
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("output_height", bins.at[0]), HD_INT("output_width", bins.at[1]),
                 HD_REAL("spatial_scale", scale_of(s)),
                 HD_INT("sampling_ratio", hd_max(hd_mx_int(s, "sample_ratio", -1), 0)),
                 HD_TEXT("coordinate_transformation_mode",
                         hd_mx_flag(s, "aligned", false) ? "half_pixel" : "output_half_pixel"));
    hd_value y = HD_APPLY_WITH(b, roi_align, attrs, s->x, hd_b_columns(b, regions, 1, 5), images);
    s->out[0] =
        hd_b_mask(b, is_real, hd_mx_flag(s, "position_sensitive", false) ? own_channels(s, y, &bins) : y);
}

static void psroi_pooling(hd_mx_site *s) {
    int64_t outputs = hd_mx_count(s, "output_dim", HD_MX_REQUIRED),
            bins = hd_mx_count(s, "pooled_size", HD_MX_REQUIRED);
    int64_t groups = hd_mx_int(s, "group_size", 0);
    hd_value regions = regions_of(s);
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, groups == 0 || groups == bins,
                "a group_size other than its pooled_size is not supported");
    HD_MX_NEEDS(s, HD_E_SHAPE, s->from.dims[1] % outputs == 0 && s->from.dims[1] / outputs == bins * bins,
                "its %" PRId64 " channels are not output_dim x pooled_size x pooled_size", s->from.dims[1]);
    s->out[0] = hd_b_position_sensitive_pool(s->b, s->x, regions, outputs, bins, scale_of(s));
}

static void deformable_psroi_pooling(hd_mx_site *s) {
    hd_value in[3] = {s->x, regions_of(s)};
    bool is_rigid = hd_mx_flag(s, "no_trans", false);
    if (!is_rigid)
        in[2] = hd_mx_input(s, 2);
    const hd_attr *attrs = HD_ATTRS(HD_REAL("spatial_scale", scale_of(s)),
                                    HD_INT("output_dim", hd_mx_count(s, "output_dim", HD_MX_REQUIRED)),
                                    HD_INT("group_size", hd_mx_count(s, "group_size", HD_MX_REQUIRED)),
                                    HD_INT("pooled_size", hd_mx_count(s, "pooled_size", HD_MX_REQUIRED)),
                                    HD_INT("part_size", hd_mx_int(s, "part_size", 0)),
                                    HD_INT("sample_per_part", hd_mx_count(s, "sample_per_part", 1)),
                                    HD_REAL("trans_std", hd_mx_real(s, "trans_std", 0)));
    s->out[0] = hd_b_apply(s->b, (hd_operation){&hd_op_deform_roi_pool, attrs}, in, is_rigid ? 2 : 3);
}

const hd_mx_type hd_mx_region_types[] = {
    {"ROIPooling", roi_pooling, .inputs = {2, 2}},
    {"_contrib_ROIAlign", roi_align, .inputs = {2, 2}},
    {"_contrib_PSROIPooling", psroi_pooling, .inputs = {2, 2}},
    {"_contrib_DeformablePSROIPooling", deformable_psroi_pooling, .inputs = {2, 3}},
    {0}};
