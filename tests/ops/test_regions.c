/* Deformable operators and region proposals, on values worked out by hand. */
#include "ops/anchors.h"
#include "support/operations.h"
#include "support/values.h"

#define SOME(name, ...) HD_REALS(name, ((const double[]){__VA_ARGS__}), HD_COUNT(((double[]){__VA_ARGS__})))

/* The four outputs read at -0.5, 1.25, 3.5 and 4. */
static void the_two_convolutions_differ_at_the_borders(void **state) {
    (void)state;
#define ONE_ROW                                                                                                \
    VALUES(SHAPE(1, 1, 1, 4), 10, 20, 30, 40), VALUES(SHAPE(1, 1, 1, 1), 1),                                   \
        VALUES(SHAPE(1, 2, 1, 4), 0, 0, 0, 0, -0.5, 0.25, 1.5, 1)
    GIVES(VALUES(SHAPE(1, 1, 1, 4), 5, 22.5, 20, 0), deform_conv, NULL, ONE_ROW);
    GIVES(VALUES(SHAPE(1, 1, 1, 4), 0, 22.5, 40, 0), clamped_deform_conv, NULL, ONE_ROW);
}

/* The region runs from -0.5 to 3.5, so its samples lie at -0.5 and 1.5 before they are shifted. */
static void a_bin_is_the_mean_of_its_samples_inside(void **state) {
    (void)state;
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("output_dim", 1), HD_INT("sample_per_part", 2), HD_REAL("trans_std", 0.25));
#define ONE_REGION VALUES(SHAPE(1, 1, 1, 4), 10, 20, 30, 40), VALUES(SHAPE(1, 5), 0, 0, 0, 2.5, 0)
    GIVES(VALUES(SHAPE(1, 1, 1, 1), 17.5), deform_roi_pool, attrs, ONE_REGION);
    GIVES(VALUES(SHAPE(1, 1, 1, 1), 25), deform_roi_pool, attrs, ONE_REGION, VALUES(SHAPE(1, 2, 1, 1), 1, 0));
    GIVES(VALUES(SHAPE(1, 1, 1, 1), 15), deform_roi_pool, attrs, ONE_REGION, VALUES(SHAPE(1, 2, 1, 1), -1, 0));
    GIVES(VALUES(SHAPE(1, 1, 1, 1), 0), deform_roi_pool, attrs, ONE_REGION, VALUES(SHAPE(1, 2, 1, 1), 0, 9));
    REFUSES(HD_E_ARGUMENT, "images' numbers", deform_roi_pool, attrs, ANY(1, 1, 1, 4),
            VALUES(SHAPE(1, 5), 1, 0, 0, 2, 0));
    REFUSES(HD_E_SHAPE, "'output_dim' (1)", deform_roi_pool, attrs, ANY(1, 2, 1, 4), ANY(1, 5));
}

static void each_bin_reads_its_own_channel(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(1, 1, 2, 2), 1, 2, 3, 4), deform_roi_pool,
          HD_ATTRS(HD_INT("output_dim", 1), HD_INT("group_size", 2), HD_INT("pooled_size", 2)),
          VALUES(SHAPE(1, 4, 1, 1), 1, 2, 3, 4), VALUES(SHAPE(1, 5), 0, 0, 0, 0, 0));
}

static void anchors_are_rounded_before_they_are_scaled(void **state) {
    (void)state;
    const hd_anchors anchors = {16, 2, 3, (double[]){2, 24}, (double[]){0.5, 1, 2}};
    const hd_corners first = hd_anchor_at(&anchors, 0), last = hd_anchor_at(&anchors, 5);
    assert_memory_equal(&first, (&(hd_corners){-15, -4, 30, 19}), sizeof first);
    assert_memory_equal(&last, (&(hd_corners){-124, -256, 139, 271}), sizeof last);
}

/* Three cells with one 16 x 16 anchor each. The second moves onto the first, which it beats, and the third is
 * clipped. */
#define THREE_CELLS                                                                                            \
    VALUES(SHAPE(1, 2, 1, 3), 0, 0, 0, 0.8, 0.9, 0.7),                                                         \
        VALUES(SHAPE(1, 4, 1, 3), 0, -0.9375, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), VALUES(SHAPE(1, 3), 16, 40, 1)
#define THREE_ROWS HD_ATTRS(SOME("scales", 1), SOME("ratios", 1), HD_INT("count", 3))

static void proposals_are_suppressed_and_filled_up(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(3, 5), 0, 1, 0, 16, 15, 0, 32, 0, 39, 15, 0, 2, 2, 202, 202), region_proposals,
          THREE_ROWS, THREE_CELLS);
    REFUSES(HD_E_SHAPE, "N x 84 x H x W", region_proposals, NULL, THREE_CELLS);
}

/* Only sizes from 12 up count: the clipped anchor is too small, as is the first object. */
static void training_adds_the_objects_of_a_fitting_size(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(3, 5), 0, 1, 0, 16, 15, 0, 1, 1, 201, 201, 0, 20, 0, 35, 14), region_targets, THREE_ROWS,
          THREE_CELLS, VALUES(SHAPE(1, 3, 5), 0, 0, 5, 5, 1, 20, 0, 35, 14, 2, -1, -1, -1, -1, -1),
          VALUES(SHAPE(1, 2), 12, 100));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_two_convolutions_differ_at_the_borders),
                                       TEST(a_bin_is_the_mean_of_its_samples_inside),
                                       TEST(each_bin_reads_its_own_channel),
                                       TEST(anchors_are_rounded_before_they_are_scaled),
                                       TEST(proposals_are_suppressed_and_filled_up),
                                       TEST(training_adds_the_objects_of_a_fitting_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
