#include "formats/maxima.h"

hd_value hd_b_first_maximum(hd_builder *b, hd_value rows, hd_value *place) {
    const hd_attr *last = HD_ATTRS(HD_INT("axis", -1));
    *place = HD_APPLY_WITH(b, arg_max, last, rows);
    return HD_APPLY_WITH(b, gather_elements, last, rows, *place);
}

hd_value hd_b_first_of_each_map(hd_builder *b, hd_value x, hd_value *place) {
    hd_value first = hd_b_first_maximum(b, HD_RESHAPE(b, x, HD_SIZES(b, 0, 0, -1)), place);
    return hd_b_trail(b, first, hd_b_type(b, x).rank - 3);
}
