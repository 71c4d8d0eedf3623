#include "graph/initialise.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "tensor/element.h"

typedef struct fresh {
    uint64_t key;
    int64_t fan_in;
    double value;
} fresh;

static hd_status fill_fresh(const void *how, const hd_view *to, hd_error **err) {
    (void)err;
    const fresh *f = how;
    double bound = 1 / sqrt((double)hd_max(f->fan_in, 1));
    for (int64_t i = 0, count = hd_type_count(&to->type); i < count; i++)
        hd_set_real(to, i, f->fan_in ? bound * (2 * hd_random_uniform(f->key, (uint64_t)i) - 1) : f->value);
    return HD_OK;
}

hd_status hd_fresh_weights(const hd_type *type, int64_t fan_in, uint64_t seed, const char *name,
                           hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_empty(type, out, err));
    return fill_fresh(&(fresh){hd_hash_bytes(seed, name, strlen(name)), hd_max(fan_in, 1), 0}, &(*out)->view,
                      err);
}

struct hd_unfilled_tensor {
    struct hd_unfilled_tensor *earlier;
    hd_tensor *tensor;
    hd_filler *fill;
    const void *how;
};

hd_status hd_fill_later(hd_unfilled *unfilled, hd_tensor *tensor, hd_filler *fill, const void *how, size_t size,
                        hd_error **err) {
    struct hd_unfilled_tensor *added = hd_arena_alloc(&unfilled->arena, 1, sizeof *added);
    if (!added || !(how = hd_arena_copy(&unfilled->arena, how, 1, size)))
        return hd_fail_memory(err);
    *added = (struct hd_unfilled_tensor){unfilled->latest, hd_tensor_retain(tensor), fill, how};
    unfilled->latest = added;
    return HD_OK;
}

hd_status hd_fill_fresh_later(hd_unfilled *unfilled, hd_tensor *tensor, int64_t fan_in, double value,
                              uint64_t seed, const char *name, hd_error **err) {
    fresh how = {hd_hash_bytes(seed, name, strlen(name)), fan_in, value};
    return hd_fill_later(unfilled, tensor, fill_fresh, &how, sizeof how, err);
}

hd_status hd_fill_now(hd_unfilled *unfilled, hd_status status, hd_error **err) {
    for (const struct hd_unfilled_tensor *each = unfilled->latest; each; each = each->earlier) {
        if (status == HD_OK)
            status = each->fill(each->how, &each->tensor->view, err);
        hd_tensor_release(each->tensor);
    }
    unfilled->latest = NULL;
    hd_arena_free(&unfilled->arena);
    return status;
}
