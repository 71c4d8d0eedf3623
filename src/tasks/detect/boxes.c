#include "tasks/detect/boxes.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

void hd_rect_encode(hd_rect from, hd_rect to, float deltas[4]) {
    double width = from.x2 - from.x1 + 1, height = from.y2 - from.y1 + 1;
    deltas[0] = (float)((to.x1 + to.x2 - from.x1 - from.x2) / 2 / width);
    deltas[1] = (float)((to.y1 + to.y2 - from.y1 - from.y2) / 2 / height);
    deltas[2] = (float)log((to.x2 - to.x1 + 1) / width);
    deltas[3] = (float)log((to.y2 - to.y1 + 1) / height);
}

hd_status hd_read_rows(const hd_tensor *given, int64_t least, int64_t most, const char *what, hd_tensor **out,
                       hd_error **err) {
    *out = NULL;
    const hd_type *type = &given->view.type;
    if (type->rank > 0 && type->dims[0] == 0)
        return hd_tensor_empty(&HD_TYPE(HD_FLOAT64, 0, least), out, err);
    if (type->rank != 2 || type->dims[1] < least || type->dims[1] > most)
        return hd_fail(err, HD_E_SHAPE, "%s are %s; they must be rows of %s%" PRId64 " numbers", what,
                       hd_shape_text(type).text, most > least ? "at least " : "", least);
    HD_TRY(hd_tensor_convert(given, HD_FLOAT64, out, err));
    const double *numbers = hd_tensor_data(*out);
    for (int64_t i = 0, count = hd_type_count(type); i < count; i++) {
        if (isfinite(numbers[i]))
            continue;
        hd_tensor_release(*out);
        *out = NULL;
        return hd_fail(err, HD_E_ARGUMENT,
                       "row %" PRId64 " of %s has a number that is not finite; leave it out", i / type->dims[1],
                       what);
    }
    return HD_OK;
}

const double *hd_row_at(const hd_tensor *rows, int64_t index) {
    return (const double *)hd_tensor_data(rows) + index * rows->view.type.dims[1];
}

hd_rect hd_rect_at(const hd_tensor *rows, int64_t index) {
    const double *row = hd_row_at(rows, index);
    return (hd_rect){row[0], row[1], row[2], row[3]};
}

void hd_put_row(hd_tensor *rows, int64_t index, hd_rect box, double fifth, double sixth) {
    const double row[] = {box.x1, box.y1, box.x2, box.y2, fifth, sixth};
    int64_t width = rows->view.type.dims[1];
    for (size_t i = 0; i < HD_COUNT(row) && (int64_t)i < width; i++)
        hd_set_real(&rows->view, index * width + (int64_t)i, row[i]);
}
