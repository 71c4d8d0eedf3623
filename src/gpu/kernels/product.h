/* What product.cl and its host code share. A product is, for each batch,
 *
 *     y[row, column] = the sum over depth of a[row, depth] * b[depth, column]
 *
 * where row, depth and batch are each split into digits that have their own strides. A convolution's windows
 * are thus read in place. */
#ifndef HD_GPU_KERNELS_PRODUCT_H
#define HD_GPU_KERNELS_PRODUCT_H

#include "gpu/kernels/index.h"

#define HD_TILE_DEPTH 8
#define HD_THREAD_ROWS 8

/* Each is rows, columns, threads, and the cost of a multiply-add in hundredths of the best. */
#define HD_TILES(X) X(128, 128, 256, 100) X(128, 64, 128, 106) X(128, 32, 128, 130) X(256, 16, 128, 170)

/* How a thread reads its four elements of a factor: as a vector along one of its two indices, or one by one. */
enum { HD_READ_ALONG_DEPTH, HD_READ_ACROSS_DEPTH, HD_READ_SINGLY };

/* An element of a may be padding. Its coordinates are packed into the fields of one word, its `place`, which
 * is linear in the digits like its address. Each field is biased so that its top bit says "not below zero". So
 * one subtraction, of the sizes, tests both ends of every axis. */
typedef struct hd_padding {
    uint32_t first_place, sizes, top_bits;
} hd_padding;

/* Where the result goes. The finish's channel is linear in the three indices. */
typedef struct hd_product_target {
    hd_radix row_radix;
    hd_steps rows, batches;
    int32_t start, column;
    int32_t row_channels, column_channels, batch_channels;
    int32_t has_quads;
    float low, high;
} hd_product_target;

/* Block y sums one part of the depth. If there are several, each goes to scratch, whose rows are padded to
 * whole quads, and add_parts finishes them. */
typedef struct hd_product_args {
    int32_t rows, columns, depth, batches, part_depth, parts;
    hd_radix depth_radix, batch_radix;
    hd_steps a_rows, a_depth, a_batches, place_rows, place_depth, b_depth, b_batches;
    int32_t a_start, b_start, b_column, a_reading, b_reading;
    hd_padding padding;
    hd_product_target y;
} hd_product_args;

#endif
