/* A layer's blobs as the model's variables: their first values, their multipliers and their sharing. */
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/layer.h"

struct hd_sharing {
    hd_value variable, latest;
    caffe_param_spec spec; /* with each multiplier that some user has given */
};

static hd_role role_of(const caffe_param_spec *spec, bool is_statistic) {
    if (is_statistic)
        return HD_STATISTIC;
    return (hd_role){.frozen = spec->lr_mult.value == 0,
                     .rate_multiplier = spec->lr_mult.value,
                     .decay_multiplier = spec->decay_mult.value};
}

/* *out stays NULL if the other model has no such layer. */
static hd_status borrow(hd_site *s, size_t index, const hd_type *type, hd_tensor **out, hd_error **err) {
    const hd_model *lender = s->shared->options->share_with;
    const hd_caffe_layer *layer = lender ? hd_caffe_layer_named(hd_caffe_net_of(lender), s->layer->name) : NULL;
    if (!layer)
        return HD_OK;
    for (const hd_caffe_layer *later = layer->namesake; later; later = later->namesake)
        if (index < later->blobs.count &&
            strcmp(later->blobs.items[index].key, s->record->blobs.items[index].key) == 0)
            layer = later;
    hd_tensor *tensor =
        index < layer->blobs.count ? hd_caffe_blob_tensor(lender, &layer->blobs.items[index]) : NULL;
    if (!tensor || !hd_same_shape(&tensor->view.type, type))
        return hd_fail(err, HD_E_SHAPE, "its blob %zu is %s, but %s in the net that it shares its weights with",
                       index, hd_shape_text(type).text,
                       tensor ? hd_shape_text(&tensor->view.type).text : "absent");
    *out = hd_tensor_retain(tensor);
    s->record->has_weights = layer->has_weights;
    return HD_OK;
}

static hd_status first_values(hd_site *s, size_t index, const char *name, const hd_type *type,
                              const caffe_filler *filler, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_type_check(type, err));
    HD_TRY(borrow(s, index, type, out, err));
    if (*out)
        return HD_OK;
    HD_TRY(hd_tensor_empty(type, out, err));
    if (s->layer->blobs.count == 0)
        return hd_caffe_fill(s->shared->model->context, filler,
                             hd_hash_bytes(s->shared->options->seed, name, strlen(name)), *out,
                             &s->shared->unfilled, err);
    hd_type written;
    if (index >= s->layer->blobs.count || !hd_caffe_blob_fits(&s->layer->blobs.items[index], type))
        return hd_fail(err, HD_E_SHAPE, "its 'blobs' do not fit; blob %zu must be %s", index,
                       hd_shape_text(type).text);
    hd_status status = hd_caffe_blob_type(&s->layer->blobs.items[index], &written, err);
    HD_TRY(hd_error_within(err, status, "blob %zu", index));
    hd_caffe_blob_copy(&s->layer->blobs.items[index], hd_type_count(type), hd_view_data(&(*out)->view));
    s->record->has_weights = true;
    return HD_OK;
}

static void agree(hd_site *s, const char *what, hd_pb_float given, hd_pb_float *agreed) {
    if (given.present && agreed->present && given.value != agreed->value)
        hd_b_fail(s->b, HD_E_FORMAT,
                  "it gives a shared parameter the %s %g, and an earlier layer gave %g; make them equal", what,
                  given.value, agreed->value);
    if (given.present)
        *agreed = given;
}

static hd_value join_sharing(hd_site *s, struct hd_sharing *sharing, const caffe_param_spec *spec,
                             hd_caffe_blob *blob) {
    hd_value_info *owner = &s->shared->model->graph->values[sharing->variable];
    bool fits = spec->share_mode.value == CAFFE_PERMISSIVE
                    ? hd_type_count(&owner->type) == hd_type_count(&blob->type)
                    : hd_same_shape(&owner->type, &blob->type);
    if (!fits)
        hd_b_fail(s->b, HD_E_SHAPE, "the shared parameter '%s' is %s here, but %s as '%s'", spec->name,
                  hd_shape_text(&blob->type).text, hd_shape_text(&owner->type).text, owner->name);
    if (!owner->role.is_statistic) {
        agree(s, "lr_mult", spec->lr_mult, &sharing->spec.lr_mult);
        agree(s, "decay_mult", spec->decay_mult, &sharing->spec.decay_mult);
        owner->role = role_of(&sharing->spec, false);
    }
    blob->variable = hd_arena_strdup(&s->shared->net->arena, owner->name);
    if (!blob->variable && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    return hd_b_reshape(s->b, sharing->variable, &blob->type);
}

static hd_status begin_sharing(hd_caffe_shared *shared, const caffe_param_spec *spec, hd_value variable,
                               hd_error **err) {
    struct hd_sharing *sharing = HD_PB_APPEND(&shared->arena, shared->sharing);
    if (!sharing || !hd_names_set(&shared->owners, spec->name, (int64_t)shared->sharing.count - 1))
        return hd_fail_memory(err);
    *sharing = (struct hd_sharing){variable, variable, *spec};
    return HD_OK;
}

static hd_value add_blob(hd_site *s, const hd_type *type, const caffe_filler *filler, bool is_statistic) {
    hd_builder *b = s->b;
    size_t index = s->record->blobs.count;
    hd_caffe_blob *blob = HD_PB_APPEND(&s->shared->net->arena, s->record->blobs);
    if (!hd_b_ok(b) || !hd_b_check(b, blob ? hd_type_check(type, &b->error) : hd_fail_memory(&b->error)) ||
        !blob)
        return HD_NONE;
    blob->type = *type;
    blob->key = hd_site_name(s, "", index);
    const caffe_param_spec *spec =
        index < s->layer->param.count ? &s->layer->param.items[index] : &caffe_param_spec_defaults;
    bool is_shared = spec->name && *spec->name;
    int64_t owner = is_shared ? hd_names_find(&s->shared->owners, spec->name) : -1;
    if (owner >= 0)
        return join_sharing(s, &s->shared->sharing.items[owner], spec, blob);
    blob->is_owner = true;
    blob->variable = blob->key;
    hd_tensor *tensor = NULL;
    if (hd_b_ok(b))
        hd_b_check(b, first_values(s, index, blob->variable, type, filler, &tensor, &b->error));
    hd_value variable =
        hd_graph_add_variable(s->shared->model->graph, blob->variable, tensor, role_of(spec, is_statistic));
    hd_tensor_release(tensor);
    if (is_shared && hd_b_ok(b))
        hd_b_check(b, begin_sharing(s->shared, spec, variable, &b->error));
    return variable;
}

const caffe_filler *hd_site_weight_filler(const hd_site *s, const caffe_filler *given) {
    static const caffe_filler xavier = {.type = "xavier", .sparse.value = -1};
    return given || !s->by_mode ? given : &xavier;
}

hd_value hd_site_blob(hd_site *s, const hd_type *type, const caffe_filler *filler, float fallback) {
    return add_blob(s, type, filler ? filler : &(caffe_filler){.value.value = fallback}, false);
}

hd_value hd_site_statistic(hd_site *s, const hd_type *type) {
    return add_blob(s, type, &caffe_filler_defaults, true);
}

static struct hd_sharing *sharing_of(const hd_site *s, hd_value variable) {
    for (size_t i = 0; i < s->shared->sharing.count; i++)
        if (s->shared->sharing.items[i].variable == variable)
            return &s->shared->sharing.items[i];
    return NULL;
}

hd_value hd_site_latest(const hd_site *s, hd_value statistic) {
    const struct hd_sharing *sharing = sharing_of(s, statistic);
    return sharing ? sharing->latest : statistic;
}

void hd_site_set_latest(const hd_site *s, hd_value statistic, hd_value value) {
    struct hd_sharing *sharing = sharing_of(s, statistic);
    if (sharing)
        sharing->latest = value;
}
