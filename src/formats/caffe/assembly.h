/* A net while it is being built. connect.c adds one layer to it, and build.c does the rest. */
#ifndef HD_FORMATS_CAFFE_ASSEMBLY_H
#define HD_FORMATS_CAFFE_ASSEMBLY_H

#include "formats/caffe/layer.h"

/* A blob between one layer that writes it and the next. */
typedef struct version {
    hd_value value;
    hd_placement placed;
    const char *writer, *reader; /* the names of layers; the first reader, or NULL */
    size_t layer, top;
    size_t memory; /* the first version that lay where this one does */
    /* In that first one, the latest that lies there too; in the others, the one before. 0 ends the list. */
    size_t sharer;
    bool is_silenced, size_varies;
} version;

typedef struct assembly {
    hd_caffe_shared shared;
    const char *path;
    HD_PB_LIST(version) versions;
    hd_names latest; /* each blob's place in `versions` */
} assembly;

static inline version *find_blob(const assembly *a, const char *name) {
    int64_t at = hd_names_find(&a->latest, name);
    return at < 0 ? NULL : &a->versions.items[at];
}

static inline hd_caffe_top *top_of(const assembly *a, const version *v) {
    return &a->shared.net->layers.items[v->layer].tops.items[v->top];
}

/* Starts from the site's layer, `shared` and builder. Errors stay in the builder. */
void hd_caffe_add_layer(assembly *a, hd_site *s, const hd_caffe_type *type);

#endif
