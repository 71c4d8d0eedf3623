/* Warping images by grids of points. */
#include "ops/interpolation.h"

/* GridSample. */

static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

static hd_status check_grid(const hd_type *x, const hd_type *grid, hd_error **err) {
    HD_TRY(hd_check_dtype(x, HD_NUMBERS, err));
    HD_TRY(hd_check_dtype(grid, HD_FLOATS, err));
    HD_TRY(hd_check_rank(x, 3, "N x C x ..., with a spatial dimension or more", err));
    if (grid->rank != x->rank || grid->dims[0] != x->dims[0] || grid->dims[grid->rank - 1] != x->rank - 2 ||
        hd_dims_product(x, 2, x->rank) == 0)
        return hd_fail(err, HD_E_SHAPE,
                       "a grid of %s does not fit images of %s; it must be %" PRId64
                       " x ... x %d, of their rank",
                       hd_shape_text(grid).text, hd_shape_text(x).text, x->dims[0], x->rank - 2);
    return HD_OK;
}

static void grid_sample_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]), grid = hd_b_type(b, node->in[1]), y = x;
    hd_interpolation how = {.align_corners = hd_int_attr(&node->is, "align_corners") != 0, .fields = 1};
    HD_B_TRY(b, hd_resolve_choice(&node->is, "mode", modes, &how.mode, &b->error));
    HD_B_TRY(b, hd_resolve_choice(&node->is, "padding_mode", paddings, &how.padding, &b->error));
    HD_B_TRY(b, check_grid(&x, &grid, &b->error));
    how.mode -= how.mode > HD_CUBIC ? HD_CUBIC : 0;
    int rank = x.rank - 2;
    hd_type listed = HD_TYPE(grid.dtype, x.dims[0], hd_dims_product(&grid, 1, 1 + rank), rank);
    hd_value points = hd_b_cast(b, hd_b_reshape(b, node->in[1], &listed), hd_position_dtype(&x, &grid));
    hd_value positions[HD_MAX_RANK] = {HD_NONE};
    for (int axis = 0; axis < rank; axis++) {
        hd_value from_edge = hd_b_shift(b, hd_b_slice(b, points, 2, rank - 1 - axis, rank - axis), 1);
        double half = (double)(x.dims[2 + axis] - how.align_corners) / 2;
        positions[axis] = hd_b_shift(b, hd_b_scale(b, from_edge, half), how.align_corners ? 0 : -0.5);
        y.dims[2 + axis] = grid.dims[1 + axis];
    }
    out[0] = hd_b_reshape(b, hd_b_swap_last_axes(b, hd_b_interpolate(b, node->in[0], positions, &how), 3), &y);
}

static void grid_sample_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 3, 5), grid = hd_draw_type(s, x.rank, x.rank);
    grid.dims[0] = x.dims[0];
    grid.dims[1] = hd_draw(s, 1, 3);
    grid.dims[grid.rank - 1] = x.rank - 2;
    hd_sample_input(s, x);
    hd_sample_between(s, grid, -1.5, 1.5);
    hd_sample_text(s, "mode", hd_draw_choice(s, modes));
    hd_sample_text(s, "padding_mode", hd_draw_choice(s, paddings));
    hd_sample_int(s, "align_corners", hd_draw_flag(s));
}

const hd_op hd_op_grid_sample = {
    .name = "GridSample",
    .summary =
        "Interpolates images at the points of a grid, whose coordinates run from -1 to 1, last axis first.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs =
        HD_ATTRS(HD_INT("align_corners", 0), HD_TEXT("mode", "bilinear"), HD_TEXT("padding_mode", "zeros")),
    .expand = grid_sample_expand,
    .sample = grid_sample_sample,
};

/* AffineGrid. */

static void affine_grid_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type theta = hd_b_type(b, node->in[0]), images, space;
    HD_B_TRY(b, hd_check_dtype(&theta, HD_FLOATS, &b->error));
    HD_B_TRY(b, hd_read_shape(hd_b_known(b, node->in[1]), theta.dtype, &images, &b->error));
    HD_B_TRY(b, hd_check_rank(&images, 3, "N x C x ...", &b->error));
    int rank = images.rank - 2;
    HD_B_TRY(b,
             hd_check_shape(&theta, &HD_TYPE(theta.dtype, images.dims[0], rank, rank + 1), "theta", &b->error));
    HD_B_TRY(b, hd_type_make(HD_FLOAT64, (size_t)rank, images.dims + 2, &space, &b->error));
    hd_type column = HD_TYPE(HD_FLOAT64, hd_type_count(&space), 1),
            grid = {theta.dtype, rank + 2, {images.dims[0]}};
    hd_value columns[HD_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        double size = (double)space.dims[axis], steps = size - (hd_int_attr(&node->is, "align_corners") != 0);
        hd_value line = hd_b_cast(b, hd_b_positions(b, &space, axis), HD_FLOAT64);
        line =
            steps > 0 ? hd_b_scale(b, hd_b_shift(b, line, (1 - size) / 2), 2 / steps) : hd_b_shift(b, line, -1);
        columns[rank - 1 - axis] = hd_b_reshape(b, hd_b_expand(b, line, &space), &column);
        grid.dims[1 + axis] = space.dims[axis];
    }
    columns[rank] = hd_b_full(b, &column, 1);
    grid.dims[rank + 1] = rank;
    hd_value points = hd_b_concat(b, 1, columns, rank + 1);
    points = hd_b_cast(b, points, theta.dtype);
    hd_value moved = HD_APPLY(b, mat_mul, points, hd_b_transpose(b, node->in[0], (int64_t[]){0, 2, 1}, 3));
    out[0] = hd_b_reshape(b, moved, &grid);
}

static void affine_grid_sample(hd_sample *s) {
    hd_type images = hd_draw_type(s, 4, 5);
    hd_sample_input(s, HD_TYPE(s->real, images.dims[0], images.rank - 2, images.rank - 1));
    hd_sample_list(s, images.dims, images.rank);
    hd_sample_int(s, "align_corners", hd_draw_flag(s));
}

const hd_op hd_op_affine_grid = {
    .name = "AffineGrid",
    .summary = "From affine matrices and the shape of the result's images, a grid for GridSample.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("align_corners", 0)),
    .shape_reads = HD_IN(1),
    .expand = affine_grid_expand,
    .sample = affine_grid_sample,
};
