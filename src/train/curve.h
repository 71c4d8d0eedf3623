/* What a run remembers of its course. */
#ifndef HD_TRAIN_CURVE_H
#define HD_TRAIN_CURVE_H

#include "hardy/train.h"

/* An evaluation at an epoch's end. It is all reals, so that a checkpoint holds a list of them as a matrix. */
typedef struct hd_curve_point {
    double step, part, loss, accuracy;
} hd_curve_point;

/* Zeroed is empty. */
typedef struct hd_curve {
    int64_t first_step; /* counted from 0. A run may begin at any step, such as a snapshot's */
    double *losses;     /* from that step on */
    hd_curve_point *points;
    size_t loss_count, point_count, loss_capacity, point_capacity;
} hd_curve;

/* Makes room for the losses of `count` steps from this one on, which is not before any that it has. */
hd_status hd_curve_reserve(hd_curve *curve, int64_t step, int64_t count, hd_error **err);
/* Steps that were skipped get NaN. */
void hd_curve_set_loss(hd_curve *curve, int64_t step, double loss);
/* NaN for a step that it lacks. */
double hd_curve_loss(const hd_curve *curve, int64_t step);
hd_status hd_curve_add_point(hd_curve *curve, hd_curve_point point, hd_error **err);
void hd_curve_free(hd_curve *curve);

#endif
