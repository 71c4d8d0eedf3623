#include "formats/bilinear.h"

#include <math.h>

double hd_bilinear_weight(const hd_type *type, int64_t index) {
    int64_t width = type->dims[3], reach = hd_ceil_div(width, 2), row = index / width % type->dims[2];
    double centre = (double)(2 * reach - 1 - reach % 2) / (double)(2 * reach);
    return (1 - fabs((double)(index % width) / (double)reach - centre)) *
           (1 - fabs((double)row / (double)reach - centre));
}
