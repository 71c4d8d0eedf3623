/* Connecting a layer to the blobs of its net. */
#include <string.h>

#include "base/error.h"
#include "base/words.h"
#include "formats/caffe/assembly.h"

static const char *kept_text(const hd_site *s, const char *text) {
    const char *copy = hd_arena_strdup(&s->shared->net->arena, text);
    if (!copy && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    return copy ? copy : "";
}

static void check_count(const hd_site *s, const char *what, size_t count, const int range[2]) {
    if (count >= (size_t)range[0] && count <= (size_t)range[1])
        return;
    if (range[0] == range[1] || range[1] == HD_CAFFE_MANY)
        hd_b_fail(s->b, HD_E_FORMAT, "it takes %d %s%s%s, not %zu", range[0], what, range[0] == 1 ? "" : "s",
                  range[0] == range[1] ? "" : " or more", count);
    else
        hd_b_fail(s->b, HD_E_FORMAT, "it takes %d to %d %ss, not %zu", range[0], range[1], what, count);
}

void hd_site_check_counts(const hd_site *s, const hd_caffe_type *type, size_t tops) {
    check_count(s, "bottom", s->layer->bottom.count, type->bottoms);
    check_count(s, "top", tops, type->tops);
}

static void refuse_bottom(const assembly *a, const hd_site *s, const char *name) {
    hd_nearest search = {name, .below = strlen(name) / 2 + 1};
    for (size_t i = 0; a->versions.items && i < a->versions.count; i++)
        hd_nearest_offer(&search, top_of(a, &a->versions.items[i])->blob);
    const char *nearest = search.name;
    hd_b_fail(s->b, HD_E_FORMAT, "no earlier layer of the %s phase has the top '%s'%s%s%s",
              a->shared.net->phase == CAFFE_TRAIN ? "TRAIN" : "TEST", name, nearest ? "; did you mean '" : "",
              nearest ? nearest : "", nearest ? "'?" : "");
}

static bool is_in_place(const caffe_layer *layer, size_t k) {
    return k < layer->top.count && k < layer->bottom.count &&
           strcmp(layer->top.items[k], layer->bottom.items[k]) == 0;
}

/* Gives whether the size of some bottom depends on data. */
static bool take_bottoms(assembly *a, hd_site *s) {
    const caffe_layer *layer = s->layer;
    hd_value *in = hd_site_alloc(s, layer->bottom.count + 1, sizeof *in);
    hd_placement *placed = hd_site_alloc(s, layer->bottom.count + 1, sizeof *placed);
    bool size_varies = false;
    for (size_t k = 0; k < layer->bottom.count && in && placed && hd_b_ok(s->b); k++) {
        const char *name = layer->bottom.items[k];
        version *blob = find_blob(a, name);
        if (!blob) {
            refuse_bottom(a, s, name);
            break;
        }
        if (blob->reader && is_in_place(layer, k))
            hd_b_fail(s->b, HD_E_FORMAT,
                      "it overwrites '%s', which layer '%s' reads too; give its top another name", name,
                      blob->reader);
        blob->reader = blob->reader ? blob->reader : layer->name;
        blob->is_silenced |= strcmp(layer->type, "Silence") == 0;
        bool is_cut = k < layer->propagate_down.count && !layer->propagate_down.items[k];
        in[k] = is_cut ? HD_APPLY(s->b, stop_gradient, blob->value) : blob->value;
        placed[k] = blob->placed;
        size_varies |= blob->size_varies;
        s->record->bottoms.items[k] = kept_text(s, name);
    }
    s->in = in;
    s->placed_in = placed;
    s->x = in ? in[0] : HD_NONE;
    s->from = hd_b_type(s->b, s->x);
    return size_varies;
}

static void describe_tops(const assembly *a, hd_site *s, const hd_caffe_type *type) {
    const caffe_layer *layer = s->layer;
    for (size_t k = 0; k < (size_t)s->out_count; k++) {
        hd_caffe_top *top = &s->record->tops.items[k];
        top->blob = k < layer->top.count ? kept_text(s, layer->top.items[k]) : NULL;
        top->loss_weight = k < layer->loss_weight.count ? layer->loss_weight.items[k]
                                                        : (float)(k == 0 && type->flags & HD_CAFFE_LOSS);
        const version *earlier = top->blob ? find_blob(a, top->blob) : NULL;
        HD_SITE_NEEDS(
            s, !earlier || is_in_place(layer, k),
            "layer '%s' has the top '%s' too; rename one, or name it as this layer's bottom to work in place",
            earlier->writer, top->blob);
        for (size_t before = 0; top->blob && before < k; before++)
            HD_SITE_NEEDS(s, strcmp(layer->top.items[before], top->blob) != 0, "it has the top '%s' twice",
                          top->blob);
    }
}

static hd_placement placement_of(const hd_site *s, hd_value top) {
    hd_type type = hd_b_type(s->b, top);
    if (s->placed.root != HD_NONE)
        return s->placed;
    if (type.rank == 4 && s->from.rank == 4 && type.dims[2] == s->from.dims[2] &&
        type.dims[3] == s->from.dims[3])
        return s->placed_in[0];
    return (hd_placement){top, .step = {1, 1}};
}

static bool is_overwritten(const assembly *a, const version *v) {
    const char *blob = top_of(a, v)->blob;
    return !blob || find_blob(a, blob) != v;
}

/* In Caffe a layer that works in place also changes every blob that shares the memory, for those who read it
 * later. Their gradients go where they went before. Gives whether there were any. */
static bool overwrite_sharers(const assembly *a, const hd_site *s, const version *old, hd_value value) {
    bool any = false;
    version *const all = a->versions.items;
    for (version *v = &all[old->memory]; v; v = v->sharer ? &all[v->sharer] : NULL) {
        while (v->sharer && is_overwritten(a, &all[v->sharer]))
            v->sharer = all[v->sharer].sharer;
        if (v == old || is_overwritten(a, v))
            continue;
        v->value = HD_APPLY(s->b, borrow_gradient, hd_b_shaped_like(s->b, value, v->value), v->value);
        any = true;
    }
    return any;
}

/* The version in whose memory a top lies, or NULL if it has its own. */
static const version *host_of(const assembly *a, const hd_site *s, const hd_caffe_type *type, size_t k) {
    bool in_place = is_in_place(s->layer, k);
    if (!in_place && !(type->flags & HD_CAFFE_SHARES && s->in_count == 1))
        return NULL;
    const version *host = find_blob(a, s->layer->bottom.items[in_place ? k : 0]);
    hd_type top = hd_b_type(s->b, s->out[k]);
    return hd_type_count(&top) == hd_type_count(&top_of(a, host)->type) ? host : NULL;
}

/* Each top is a value of its own, so that it can have a name. Values from `first_new` on are the layer's. */
static void give_tops(assembly *a, hd_site *s, const hd_caffe_type *type, hd_value first_new,
                      bool size_varies) {
    const hd_graph *graph = a->shared.model->graph;
    for (size_t k = 0; k < (size_t)s->out_count && hd_b_ok(s->b); k++) {
        hd_value value = s->out[k];
        bool is_own = value >= first_new && graph->values[value].kind != HD_VALUE_VARIABLE;
        for (size_t before = 0; before < k; before++)
            is_own &= s->out[before] != value;
        const version *host = host_of(a, s, type, k);
        size_t memory = host ? host->memory : a->versions.count;
        if (host && is_in_place(s->layer, k) && overwrite_sharers(a, s, host, value))
            is_own = false; /* so that the layer's last node is still its top */
        value = is_own ? value : HD_APPLY(s->b, identity, value);
        hd_caffe_top *top = &s->record->tops.items[k];
        top->type = hd_b_type(s->b, value);
        version *made = HD_PB_APPEND(&a->shared.arena, a->versions);
        if (made)
            *made = (version){value,
                              placement_of(s, value),
                              s->layer->name,
                              .layer = a->shared.net->layers.count - 1,
                              .top = k,
                              .memory = memory,
                              .size_varies = size_varies};
        if (made && host) {
            made->sharer = a->versions.items[memory].sharer;
            a->versions.items[memory].sharer = a->versions.count - 1;
        }
        if ((!made || (top->blob && !hd_names_set(&a->latest, top->blob, (int64_t)a->versions.count - 1))) &&
            hd_b_ok(s->b))
            hd_b_check(s->b, hd_fail_memory(&s->b->error));
        top->value = hd_site_name(s, "top", k);
    }
}

static void begin_record(hd_site *s) {
    hd_caffe_net *net = s->shared->net;
    s->record = HD_PB_APPEND(&net->arena, net->layers);
    if (!s->record || !hd_pb_extend(&net->arena, &s->record->bottoms, (size_t)s->in_count, sizeof(char *)) ||
        !hd_pb_extend(&net->arena, &s->record->tops, (size_t)s->out_count, sizeof(hd_caffe_top))) {
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
        return;
    }
    s->record->name = kept_text(s, s->layer->name);
    s->record->type = kept_text(s, s->layer->type);
    s->out = hd_site_alloc(s, (size_t)s->out_count + 2, sizeof *s->out);
}

void hd_caffe_add_layer(assembly *a, hd_site *s, const hd_caffe_type *type) {
    const caffe_layer *layer = s->layer;
    const hd_graph *graph = a->shared.model->graph;
    size_t tops = layer->top.count == 0 && type->flags & HD_CAFFE_LOSS ? 1 : layer->top.count;
    hd_site_check_counts(s, type, tops);
    HD_SITE_NEEDS(s, layer->loss_weight.count == 0 || layer->loss_weight.count == tops,
                  "it has %zu tops and %zu loss_weight values; give one for each, or none", tops,
                  layer->loss_weight.count);
    HD_SITE_NEEDS(s, layer->propagate_down.count == 0 || layer->propagate_down.count == layer->bottom.count,
                  "it has %zu bottoms and %zu propagate_down values; give one for each, or none",
                  layer->bottom.count, layer->propagate_down.count);
    s->in_count = (int)layer->bottom.count;
    s->out_count = (int)tops;
    s->training = (layer->phase.present ? layer->phase.value : a->shared.net->phase) == CAFFE_TRAIN;
    s->by_mode = a->shared.options->by_mode && !layer->phase.present;
    begin_record(s);
    if (!hd_b_ok(s->b))
        return;
    bool size_varies = take_bottoms(a, s);
    describe_tops(a, s, type);
    size_t decisions = graph->example->decision_count, first_new = graph->value_count;
    if (hd_b_ok(s->b))
        type->build(s);
    HD_SITE_NEEDS(s, layer->param.count <= s->record->blobs.count,
                  "it has %zu 'param' entries, but only %zu blobs; take out the rest", layer->param.count,
                  s->record->blobs.count);
    give_tops(a, s, type, (hd_value)first_new, size_varies || graph->example->decision_count > decisions);
}
