/* What the builders of layers share. */
#include <string.h>

#include "base/error.h"
#include "formats/caffe/layer.h"
#include "ops/check.h"

static void *noted(const hd_site *s, void *block) {
    if (!block && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    return hd_b_ok(s->b) ? block : NULL;
}

void *hd_site_alloc(const hd_site *s, size_t count, size_t size) {
    return noted(s, hd_arena_alloc(&s->shared->arena, count, size));
}

const char *hd_site_name(const hd_site *s, const char *ending, size_t number) {
    size_t size = strlen(s->layer->name) + strlen(ending) + 48;
    char *name = noted(s, hd_arena_alloc(&s->shared->net->arena, size, 1));
    if (!name)
        return "";
    snprintf(name, size, "%s/%s%zu", s->layer->name, ending, number);
    /* With a name that is taken, the table keeps the last number that set another apart from it. */
    int64_t repeat = hd_names_find(&s->shared->taken, name);
    const char *plain = repeat >= 0 ? noted(s, hd_arena_strdup(&s->shared->arena, name)) : NULL;
    for (repeat = hd_max(repeat, 1); hd_names_find(&s->shared->taken, name) >= 0;)
        snprintf(name, size, "%s#%" PRId64 "/%s%zu", s->layer->name, ++repeat, ending, number);
    if (plain)
        noted(s, hd_names_set(&s->shared->taken, plain, repeat) ? name : NULL);
    noted(s, hd_names_set(&s->shared->taken, name, 0) ? name : NULL);
    return name;
}

int hd_site_axis(const hd_site *s, int64_t axis) {
    if (axis >= -s->from.rank && axis < s->from.rank)
        return (int)(axis < 0 ? axis + s->from.rank : axis);
    hd_b_fail(s->b, HD_E_SHAPE, "its bottom is %s, which has no axis %" PRId64, hd_shape_text(&s->from).text,
              axis);
    return 0;
}

hd_type hd_site_shape(const hd_site *s, const caffe_blob_shape *shape) {
    hd_type type = {.dtype = HD_FLOAT32};
    if (shape && hd_b_ok(s->b) &&
        !hd_b_check(s->b, hd_type_make(HD_FLOAT32, shape->dim.count, shape->dim.items, &type, &s->b->error)))
        return (hd_type){.dtype = HD_FLOAT32};
    return type;
}

hd_type hd_axes_of(const hd_type *type, int first, int end) {
    hd_type part = {.dtype = HD_FLOAT32};
    while (first < end)
        part.dims[part.rank++] = type->dims[first++];
    return part;
}
