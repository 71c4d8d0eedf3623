#include "train/curve.h"

#include <math.h>

#include "base/error.h"
#include "base/paths.h"
#include "report/chart.h"
#include "train/trainer.h"

hd_status hd_curve_reserve(hd_curve *curve, int64_t step, int64_t count, hd_error **err) {
    enum { LONGEST_GAP = 1 << 16 }; /* after more, it begins anew, so that no count of steps costs memory */
    if (curve->loss_count == 0 || step - curve->first_step - (int64_t)curve->loss_count > LONGEST_GAP) {
        curve->first_step = step;
        curve->loss_count = 0;
    }
    size_t needed = (size_t)(step - curve->first_step + count);
    return HD_RESERVE(curve->losses, curve->loss_capacity, needed) ? HD_OK : hd_fail_memory(err);
}

void hd_curve_set_loss(hd_curve *curve, int64_t step, double loss) {
    size_t at = (size_t)(step - curve->first_step);
    while (curve->loss_count <= at)
        curve->losses[curve->loss_count++] = NAN;
    curve->losses[at] = loss;
}

double hd_curve_loss(const hd_curve *curve, int64_t step) {
    int64_t at = step - curve->first_step;
    return at >= 0 && at < (int64_t)curve->loss_count ? curve->losses[at] : NAN;
}

hd_status hd_curve_add_point(hd_curve *curve, hd_curve_point point, hd_error **err) {
    if (!HD_RESERVE(curve->points, curve->point_capacity, curve->point_count + 1))
        return hd_fail_memory(err);
    curve->points[curve->point_count++] = point;
    return HD_OK;
}

void hd_curve_free(hd_curve *curve) {
    hd_free(curve->losses);
    hd_free(curve->points);
    *curve = (hd_curve){0};
}

double hd_trainer_loss(const hd_trainer *trainer, int64_t step) {
    return step > 0 ? hd_curve_loss(&trainer->curve, step - 1) : NAN;
}

/* Single steps are noisy, so a long run is drawn as the means of stretches of them. */
static hd_status draw(const hd_curve *curve, double steps_per_unit, hd_chart *chart, hd_error **err) {
    enum { MOST_POINTS = 200 };
    size_t stretch = curve->loss_count / MOST_POINTS + 1;
    for (size_t first = 0; first < curve->loss_count; first += stretch) {
        size_t end = first + stretch < curve->loss_count ? first + stretch : curve->loss_count;
        double sum = 0;
        for (size_t step = first; step < end; step++)
            sum += curve->losses[step];
        HD_TRY(hd_chart_add(chart, "loss", "training",
                            ((double)curve->first_step + (double)end) / steps_per_unit,
                            sum / (double)(end - first), err));
    }
    for (size_t i = 0; i < curve->point_count; i++) {
        const hd_curve_point *point = &curve->points[i];
        const char *line = point->part == HD_PART_TEST ? "test" : "validation";
        double x = point->step / steps_per_unit;
        if (!isnan(point->loss))
            HD_TRY(hd_chart_add(chart, "loss", line, x, point->loss, err));
        if (!isnan(point->accuracy))
            HD_TRY(hd_chart_add(chart, "accuracy (%)", line, x, 100 * point->accuracy, err));
    }
    return HD_OK;
}

hd_status hd_trainer_save_curve(const hd_trainer *trainer, const char *path, hd_error **err) {
    HD_REQUIRE(trainer, err);
    HD_REQUIRE(path, err);
    bool by_epoch = trainer->curve.point_count > 0 && trainer->data.samples > 0;
    hd_chart *chart;
    HD_TRY(hd_chart_create(hd_base_name(trainer->model->path), by_epoch ? "epoch" : "step", &chart, err));
    int64_t steps_per_unit = by_epoch ? hd_ceil_div(trainer->data.samples, trainer->options.batch) : 1;
    hd_status status = draw(&trainer->curve, (double)steps_per_unit, chart, err);
    if (status == HD_OK)
        status = hd_chart_save(chart, path, err);
    hd_chart_release(chart);
    return status;
}
