/* For importers whose graphs take any size of input: constants, and sizes as values, which cost nothing once
 * the graph is traced. After an error they give harmless values. */
#ifndef HD_FORMATS_SIZES_H
#define HD_FORMATS_SIZES_H

#include "graph/graph.h"
#include "ops/compose.h"

hd_value hd_b_real(hd_builder *b, double value);
hd_value hd_b_integer(hd_builder *b, int64_t value);
/* Constants: HD_REALS_OF(b, 0.5, 2) and HD_SIZES(b, 0, -1). */
hd_value hd_b_reals(hd_builder *b, const double values[], size_t count);
#define HD_REALS_OF(b, ...) hd_b_reals(b, (const double[]){__VA_ARGS__}, HD_COUNT(((double[]){__VA_ARGS__})))
#define HD_SIZES(b, ...) hd_b_ints(b, (const int64_t[]){__VA_ARGS__}, (int)HD_COUNT(((int64_t[]){__VA_ARGS__})))

/* The int64 vector of the sizes of axes first .. end-1, and their product as a vector of one. */
hd_value hd_b_sizes(hd_builder *b, hd_value x, int first, int end);
hd_value hd_b_count(hd_builder *b, hd_value x, int first, int end);
/* That product as a float32 scalar, and at least 1. */
hd_value hd_b_divisor(hd_builder *b, hd_value x, int first, int end);
/* Reshapes to vectors of sizes, joined. Make at most one of them within the call; see HD_APPLY. */
hd_value hd_b_reshape_to(hd_builder *b, hd_value x, const hd_value sizes[], int count);
#define HD_RESHAPE(b, x, ...) hd_b_reshape_to(b, x, HD_VALUES(__VA_ARGS__))
/* x in the shape of `like`, which has as many elements. */
hd_value hd_b_shaped_like(hd_builder *b, hd_value x, hd_value like);
/* A row for each index of the axes before this one. */
hd_value hd_b_flatten(hd_builder *b, hd_value x, int axis);
/* Appends axes of size 1. */
hd_value hd_b_trail(hd_builder *b, hd_value x, int count);
/* float32 0, 1, ... below the one number in an int64 vector. */
hd_value hd_b_range(hd_builder *b, hd_value count);
hd_value hd_b_sum(hd_builder *b, hd_value x);

/* For the `decide` of a graph's example. Later layers need shapes for their parameters, so where data decides a
 * number of rows, it takes that to be one. */
hd_status hd_assume_one(hd_graph *graph, hd_value value, void *user, hd_tensor **out, hd_error **err);

#endif
