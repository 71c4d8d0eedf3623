/* The contract of the micro-kernels: single-threaded loops, mostly on float32, compiled from micro/ once for
 * each instruction set. All offsets and steps count elements. None touches memory beyond what it is told to, or
 * needs alignment. */
#ifndef HD_CPU_MICRO_H
#define HD_CPU_MICRO_H

#include "base/common.h"
#include "cpu/map_functions.h"
#include "hardy/tensor.h"
#include "ops/sparse_sum.h"

enum { HD_WIDEST_PANEL = 32, HD_FEW_TARGETS = 4 };

/* What happens to a result before it is stored: y = x * scale + bias + residual, then y < 0 ? y * slope : y,
 * then the clamp. Each pointer may be NULL. The residual is laid out like the output; the others go by column.
 */
typedef struct hd_finish {
    const float *scale, *bias, *residual, *slope;
    bool clamps;
    float low, high;
} hd_finish;

/* Where a block of results goes: column j of row i to data[origin + rows[i] + j]. */
typedef struct hd_target {
    float *data;
    int64_t origin;
    int64_t column;          /* of the first result, for `finish` */
    const hd_finish *finish; /* may be NULL */
} hd_target;

/* `count` matrices, part_step apart. */
typedef struct hd_parts {
    const float *data;
    int64_t rows, columns, row_step, count, part_step;
} hd_parts;

/* C = A * B for one panel of B. A(i, k) is a[a_rows[i] + a_steps[k]]: a matrix with any strides, or the windows
 * of a convolution, is read where it lies. */
typedef struct hd_panel {
    int64_t rows, columns, depth; /* columns <= panel_width */
    const float *a;
    const int64_t *a_rows, *a_steps;
    const float *b;      /* depth x panel_width */
    const float *next_b; /* the panel to fetch meanwhile */
    hd_target c;
    const int64_t *c_rows;
    bool accumulates; /* onto what C holds, before the finish */
    int64_t next_a;   /* from the last tile's rows to those to fetch meanwhile */
} hd_panel;

/* The one-dimensional transforms of Winograd's convolution, on 4, 6 or 8 points. */
typedef enum hd_transform {
    HD_TRANSFORM_INPUT,      /* `points` inputs to the points */
    HD_TRANSFORM_EXPAND,     /* `size` weights, or gradients of results, to the points */
    HD_TRANSFORM_EXPAND_ONE, /* `size` weights to the one point `first` */
    HD_TRANSFORM_CONTRACT    /* the points to `size` results, or gradients of weights */
} hd_transform;

/* counts[0] x counts[1] lines, whose elements are steps[2] apart and each a panel's width of channels. On the
 * side that is not the points, only elements first .. end-1 exist (at least one), with `first` at the address
 * given; the others read as zero and are not written. */
typedef struct hd_lines {
    hd_transform transform;
    int points, size;
    int64_t first, end;
    int64_t counts[2], from_steps[3], to_steps[3];
    int64_t from_ahead, to_ahead; /* unless zero, what lies this far from each element is fetched into cache */
} hd_lines;

/* A run of pixels whose windows have the same taps inside the image. Channels are adjacent. Pixel p reads the
 * source at p * source_step + taps[t], and has its result at p * target_step. */
typedef struct hd_run {
    int64_t pixels, channels, source_step, target_step;
    int64_t tap_count;
    const int64_t *taps;
    const int64_t *weights; /* for each tap, the offset of its weights */
    /* Each source channel has so many weights a tap, a vector apart. The steps are those of the weights, to the
     * next tap and to the next vector of channels. */
    int members;
    int64_t tap_step, block_step;
} hd_run;

/* Pixels of one row of a depthwise convolution whose windows are three wide, with two or three of their rows
 * inside the image. The first and the last window may each have one column outside. */
typedef struct hd_slide {
    int rows, stride; /* the stride is 1 or 2 */
    bool pads_before, pads_after;
    int64_t pixels, channels, source_step, row_step, target_step, tap_step;
    const float *x, *weights; /* the top of the first window's middle column, and its top left weight */
    float *y;
} hd_slide;

/* Sets the rows and the weights for windows that begin at row `top` of `height`. */
static inline void hd_clip_slide(hd_slide *slide, const float *weights, int64_t top, int64_t height) {
    slide->rows = 3 - (top < 0) - (top + 3 > height);
    slide->weights = weights + (top < 0 ? 3 * slide->tap_step : 0);
}

/* Rows of a depthwise convolution whose windows are 5 x 5 or 7 x 7. The first window begins at `top` and `left`
 * of a source of `height` x `width`, and every window has a pixel inside that. */
typedef struct hd_band {
    int taps, stride; /* the stride along a row is 1 or 2 */
    int64_t rows, pixels, channels, row_stride;
    int64_t top, left, height, width;
    int64_t source_step, row_step, target_step, target_row_step, tap_step;
    const float *x, *weights;
} hd_band;

/* A block of an element-wise operator. An operand's step along a row is 1 or 0. Booleans are bytes. */
typedef struct hd_map_operand {
    void *data;
    int64_t step, row_step;
} hd_map_operand;

typedef struct hd_map_block {
    int64_t rows, columns;
    hd_map_operand out, in[3];
    float alpha, beta;
} hd_map_block;

/* A matrix of any element type, with any steps. */
typedef struct hd_elements {
    void *data;
    hd_dtype dtype;
    int64_t rows, columns, step, row_step;
} hd_elements;

/* C += A * B, for matrices in C order of doubles or of int64s. */
typedef struct hd_wide_product {
    int64_t rows, columns, depth;
    const void *a, *b;
    void *c;
} hd_wide_product;

/* Rows of a matrix whose columns are channels. With g = dy where y > 0 (everywhere if y is NULL), and d = x -
 * centre. With an offset, y is a row of gains, and stands for x * y + offset. */
typedef struct hd_columns {
    int64_t rows, columns, row_step;
    const float *x, *centre, *dy, *y, *offset;
} hd_columns;

/* A box of pixels, each with adjacent channels. */
typedef struct hd_patch {
    const float *x;
    int64_t channels, sizes[3], steps[3];
} hd_patch;

typedef struct hd_sgd_step {
    float rate, momentum, decay;
    float gain; /* of the gradient, on its way into the velocity */
    bool nesterov;
} hd_sgd_step;

typedef struct hd_adam_step {
    float step_size, beta1, beta2, rest1, rest2; /* rest = 1 - beta, rounded once */
    float deviation_scale, epsilon, decay, shrink;
} hd_adam_step;

/* Some units of some sequences at one step of a recurrent scan; see ops/recurrent.h. Forward, the trace holds
 * the sums of the gates, h is where the new state goes, and c is updated. Backward, h and c are the gradients
 * that are carried from step to step, and y, which may be NULL, is dY. Rows of c and y are `hidden` apart. */
typedef struct hd_cell_block {
    const struct hd_cell *cell;
    bool resets; /* only the reset gate, which has a pass of its own in a GRU that is not linear */
    int64_t rows, units, hidden, trace_step, delta_step, h_step;
    const uint8_t *mask; /* for each row; may be NULL */
    float *trace, *deltas, *h, *c, *y;
} hd_cell_block;

/* Rows that are each normalised, with a scale and a bias for each column. With dy, `out` is the gradient for x,
 * and those for the scale and the bias are added to the two rows of `sums`, unless that is NULL. */
typedef struct hd_norm_rows {
    int64_t rows, columns, row_step;
    float epsilon;
    const float *x, *dy, *scale, *bias;
    float *out, *sums;
} hd_norm_rows;

/* Adjacent places of an image, each with `channels` adjacent channels, which may be one. dy may be NULL. */
typedef struct hd_norm_places {
    int64_t places, channels;
    const float *x, *dy;
} hd_norm_places;

/* Rows of vectors over those channels. With d = x - centre, the sums of d, d * d, dy and dy * d... */
enum { HD_NORM_CENTRE, HD_NORM_D, HD_NORM_D_D, HD_NORM_DY, HD_NORM_DY_D, HD_NORM_SUMS };
/* ...and the terms of (x - mean) * slope + offset + dy * gain. */
enum { HD_NORM_MEAN, HD_NORM_SLOPE, HD_NORM_OFFSET, HD_NORM_GAIN, HD_NORM_TERMS };

/* Pixels for LRN, whose channels are adjacent. With dy, `out` is the gradient. `room` has two rows for each
 * pixel of channels + 2 * reach, where reach is the larger of before and after. */
typedef struct hd_response_block {
    int64_t pixels, channels, before, after;
    float bias, factor, beta;
    const float *x, *dy;
    float *out, *room;
} hd_response_block;

/* The functions, as (name, parameters). */
#define HD_MICRO_FUNCTIONS(X)                                                                                  \
    X(multiply_panel, (const hd_panel *panel))                                                                 \
    /* B(k, j) = b[steps[k] + j * column_step] into panels, each panel_step after the last, padded with zeros. \
     */                                                                                                        \
    X(pack_panels, (float *panels, int64_t panel_step, const float *b, const int64_t *steps, int64_t depth,    \
                    int64_t column_step, int64_t columns))                                                     \
    X(finish_rows, (const hd_target *target, int64_t row_step, const hd_parts *x)) /* stores their sum */      \
    /* to[i * to_step + j] = from[i * row_step + j * column_step], bit for bit. */                             \
    X(copy_block, (float *to, int64_t to_step, const float *from, int64_t row_step, int64_t column_step,       \
                   int64_t rows, int64_t columns))                                                             \
    X(normalize_rows, (const hd_norm_rows *block))                                                             \
    X(norm_sums, (const hd_norm_places *block, float *sums))                                                   \
    X(norm_terms, (const hd_norm_places *block, const float *terms, float *out))                               \
    X(local_response, (const hd_response_block *block))                                                        \
    X(cell_forward, (const hd_cell_block *block))                                                              \
    X(cell_backward, (const hd_cell_block *block))                                                             \
    /* `channels` is how many exist on the side that is not the points. Only a contraction has a finish. */    \
    X(transform_lines, (const hd_lines *lines, const float *from, const hd_target *to, int64_t channels))      \
    X(map, (hd_map_function function, const hd_map_block *block))                                              \
    /* To and from wide elements in C order: doubles, or else int64s, which are for types that are not floats. \
     */                                                                                                        \
    X(widen, (const hd_elements *elements, bool is_real, void *wide))                                          \
    X(narrow, (const hd_elements *elements, bool is_real, const void *wide))                                   \
    X(map_reals, (hd_map_function function, int64_t count, const void *const in[3], void *out))                \
    X(map_wholes, (hd_map_function function, int64_t count, const void *const in[3], void *out))               \
    X(multiply_reals, (const hd_wide_product *product))                                                        \
    X(multiply_wholes, (const hd_wide_product *product))                                                       \
    /* Row i of y is the sum of the terms starts[i] .. starts[i + 1] - 1. */                                   \
    X(weighted_rows, (const float *x, const hd_summand *terms, const int64_t *starts, int64_t rows,            \
                      int64_t columns, float *y))                                                              \
    /* products[t] is the product of y and row rows[t] of x. */                                                \
    X(row_products,                                                                                            \
      (const float *x, const int64_t *rows, int64_t count, const float *y, int64_t columns, float *products))  \
    X(depthwise, (const hd_run *run, const float *x, const float *weights, const hd_target *y))                \
    X(slide_depthwise, (const hd_slide *slide, const hd_finish *finish)) /* with no residual or slope */       \
    X(depthwise_band, (const hd_band *band, const hd_target *y))                                               \
    X(grouped, (const hd_run *run, const float *x, const float *weights, const hd_target *y))                  \
    X(few_targets, (const hd_run *run, const float *x, const float *weights, const hd_target *y))              \
    X(grouped_weight_grad, (const hd_run *run, const float *x, const float *dy, float *dw)) /* adds */         \
    X(max_pool, (const hd_run *run, const float *x, float *y))                                                 \
    X(max_pool_grad, (const hd_run *run, const float *x, const float *dy, bool adds, float *dx))               \
    X(sum_pool, (const hd_run *run, const float *x, float factor, float *y))                                   \
    X(sum_pool_grad, (const hd_run *run, const float *dy, float factor, float *dx)) /* adds */                 \
    /* Sets first to the sums of x, if there is no centre; of d, and second to those of d * d, if there is no  \
     * dy; else of g, and second to those of g * d. */                                                         \
    X(column_sums, (const hd_columns *block, float *first, float *second))                                     \
    X(sum_patch, (const hd_patch *patch, float *sums, float *squares))                                         \
    /* dx = a * g + b * d + c, where coefficients holds the rows a, b and c. Without dy, a is not read. */     \
    X(batch_norm_grad, (const hd_columns *block, const float *coefficients, float *dx))                        \
    X(row_sums, (const float *x, int64_t rows, int64_t columns, int64_t row_step, float *sums))                \
    X(softmax_rows, (const float *x, int64_t rows, int64_t columns, bool logarithm, float *y))                 \
    X(softmax_grad_rows,                                                                                       \
      (const float *dy, const float *y, int64_t rows, int64_t columns, bool logarithm, float *dx))             \
    /* in is W, G, V and out is W, V; for Adam, W, G, M, V and W, M, V. */                                     \
    X(sgd, (const hd_sgd_step *step, int64_t count, const float *const in[], float *const out[]))              \
    X(adam, (const hd_adam_step *step, int64_t count, const float *const in[], float *const out[]))

typedef struct hd_micro {
    const char *name;
    int64_t tile_rows, panel_width;
#define HD_MICRO_FIELD(name, parameters) void(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    HD_MICRO_FUNCTIONS(HD_MICRO_FIELD)
#undef HD_MICRO_FIELD
} hd_micro;

extern const hd_micro hd_micro_table_portable, hd_micro_table_avx2, hd_micro_table_avx512, hd_micro_table_neon;

#endif
