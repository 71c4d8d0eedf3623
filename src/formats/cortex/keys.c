/* Reading the keys of nodes and streams, and writing their sizes back. */
#include <string.h>

#include "base/error.h"
#include "formats/cortex/network.h"
#include "tensor/element.h"

double hd_cortex_real(hd_cortex_site *s, const hd_nippy *map, const char *key, double least, double most,
                      double fallback) {
    const hd_nippy *value = hd_nippy_get(map, key);
    double number = !value ? fallback : value->kind == HD_NIPPY_NUMBER ? value->number : NAN;
    if (number >= least && number <= most)
        return number;
    if (!value)
        hd_b_fail(s->b, HD_E_FORMAT, "it needs :%s", key);
    else if (value->kind != HD_NIPPY_NUMBER)
        hd_b_fail(s->b, HD_E_FORMAT, ":%s must be a number", key);
    else
        hd_b_fail(s->b, HD_E_FORMAT, ":%s is %g; it must be at %s %g", key, number,
                  number > most ? "most" : "least", number > most ? most : least);
    return fmin(fmax(least, 1), most);
}

int64_t hd_cortex_integer(hd_cortex_site *s, const hd_nippy *map, const char *key, int64_t least,
                          double fallback) {
    double number = hd_cortex_real(s, map, key, (double)least, INT32_MAX, fallback);
    if (number != floor(number))
        hd_b_fail(s->b, HD_E_FORMAT, ":%s is %g; it must be a whole number", key, number);
    return (int64_t)number;
}

int hd_cortex_choice(hd_cortex_site *s, const hd_nippy *map, const char *key, const char *const choices[]) {
    const hd_nippy *value = hd_nippy_get(map, key);
    const char *word = value ? hd_nippy_name(value) : choices[0];
    for (int i = 0; word && choices[i]; i++)
        if (strcmp(word, choices[i]) == 0)
            return i;
    hd_buffer all = {0};
    for (int i = 0; choices[i]; i++)
        hd_buffer_printf(&all, "%s:%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    hd_b_fail(s->b, HD_E_FORMAT, ":%s must be %s", key, hd_buffer_text(&all));
    hd_buffer_free(&all);
    return 0;
}

int64_t hd_cortex_numbers(const hd_nippy *value, const hd_view *to, int64_t first) {
    if (value->kind == HD_NIPPY_NUMBER) {
        if (to)
            hd_set_real(to, first, value->number);
        return 1;
    }
    if (value->kind == HD_NIPPY_ARRAY) {
        for (size_t i = 0; to && i < value->count; i++)
            hd_set_real(to, first + (int64_t)i, hd_nippy_element(value, i));
        return (int64_t)value->count;
    }
    int64_t count = value->kind == HD_NIPPY_SEQUENCE ? 0 : -1;
    for (size_t i = 0; count >= 0 && i < value->count; i++) {
        int64_t more = hd_cortex_numbers(value->items[i], to, first + count);
        count = more < 0 ? -1 : count + more;
    }
    return count;
}

hd_nippy *hd_cortex_stream_of(const hd_cortex_node *node, const char *argument, hd_nippy *fallback) {
    hd_nippy *stream = hd_nippy_get(hd_nippy_get(node->keys, argument), "stream");
    return hd_nippy_name(stream) ? stream : fallback;
}

/* The place of its size among the items of :streams, or 0. */
static size_t find_stream(const hd_nippy *streams, const char *stream) {
    for (size_t i = 0; i + 1 < streams->count; i += 2) {
        const char *name = hd_nippy_name(streams->items[i]);
        if (name && strcmp(name, stream) == 0)
            return i + 1;
    }
    return 0;
}

bool hd_cortex_stream_size(hd_cortex_site *s, const char *stream, hd_cortex_size *size) {
    size_t at = find_stream(s->net->streams, stream);
    if (at == 0)
        return false;
    const hd_nippy *map = s->net->streams->items[at];
    size->channels = hd_cortex_integer(s, map, "channels", 1, 1);
    size->height = hd_cortex_integer(s, map, "height", 1, 1);
    size->width = hd_cortex_integer(s, map, "width", 1, NAN);
    hd_type type = HD_TYPE(s->net->dtype, size->channels, size->height, size->width);
    return hd_b_ok(s->b) && hd_b_check(s->b, hd_type_check(&type, &s->b->error));
}

/* With one more key, unless id is NULL. */
static hd_nippy *size_map(hd_nippy_tree *tree, hd_cortex_size size, const char *key, hd_nippy *id) {
    hd_nippy *map = hd_nippy_collection(tree, HD_NIPPY_MAP);
    hd_nippy_put(tree, map, "channels", hd_nippy_integer(tree, size.channels));
    hd_nippy_put(tree, map, "height", hd_nippy_integer(tree, size.height));
    hd_nippy_put(tree, map, "width", hd_nippy_integer(tree, size.width));
    hd_nippy_put(tree, map, key, id);
    return map;
}

void hd_cortex_note_stream(hd_cortex_site *s, hd_nippy *stream, hd_cortex_size size) {
    hd_nippy_tree *tree = &s->net->tree;
    hd_nippy *streams = s->net->streams, *map = size_map(tree, size, NULL, NULL);
    size_t at = find_stream(streams, stream->text);
    if (at > 0 && map) {
        streams->items[at] = map;
    } else {
        hd_nippy_append(tree, streams, stream);
        hd_nippy_append(tree, streams, map);
    }
    if (tree->failed && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
}

void hd_cortex_note_sizes(hd_cortex_site *s) {
    hd_nippy_tree *tree = &s->net->tree;
    const hd_cortex_node *node = s->node;
    hd_nippy *in = hd_nippy_collection(tree, HD_NIPPY_SEQUENCE),
             *out = hd_nippy_collection(tree, HD_NIPPY_SEQUENCE);
    hd_nippy *stream = node->parent_count ? NULL : hd_cortex_stream_of(node, "input", node->name);
    for (size_t i = 0; i < node->parent_count; i++)
        hd_nippy_append(tree, in, size_map(tree, node->parents[i]->size, "id", node->parents[i]->name));
    size_t branches = strcmp(node->type, "split") == 0 ? node->child_count : 0;
    for (size_t i = 0; i < branches; i++)
        hd_nippy_append(tree, out, size_map(tree, node->size, "id", node->children[i]->name));
    if (branches == 0)
        hd_nippy_append(tree, out, size_map(tree, node->size, "stream", stream));
    hd_nippy_put(tree, node->keys, "input-dimensions", stream ? out : in);
    hd_nippy_put(tree, node->keys, "output-dimensions", out);
}
