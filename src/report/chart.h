/* Panels of lines over one x axis, saved as .png or .svg. */
#ifndef HD_REPORT_CHART_H
#define HD_REPORT_CHART_H

#include "base/common.h"

typedef struct hd_chart hd_chart;

hd_status hd_chart_create(const char *title, const char *x_label, hd_chart **out, hd_error **err);
/* Adds a point to a line; panels and lines appear as they are first named. A y that is not finite leaves a gap.
 */
hd_status hd_chart_add(hd_chart *chart, const char *panel, const char *line, double x, double y,
                       hd_error **err);
hd_status hd_chart_save(const hd_chart *chart, const char *path, hd_error **err);
void hd_chart_release(hd_chart *chart);

#endif
