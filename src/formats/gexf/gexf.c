#include "formats/gexf/gexf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/numbers.h"
#include "base/words.h"

const char *hd_gexf_text(const hd_gexf_item *item, const char *title) {
    for (size_t i = item->count; i-- > 0;)
        if (item->titles[i][0] == title[0] && strcmp(item->titles[i], title) == 0)
            return item->values[i];
    /* The case of a single letter has a meaning in equations. */
    for (size_t i = title[0] && title[1] ? item->count : 0; i-- > 0;)
        if ((item->titles[i][0] | 0x20) == (title[0] | 0x20) && strcasecmp(item->titles[i], title) == 0)
            return item->values[i];
    return NULL;
}

hd_status hd_gexf_number(const hd_gexf_item *item, const char *title, double *out, hd_error **err) {
    const char *text = hd_gexf_text(item, title);
    char *end;
    *out = text ? hd_parse_either_mark(text, &end) : NAN;
    if (text && (end == text || end[strspn(end, " ")] || isnan(*out)))
        return hd_fail(err, HD_E_FORMAT, "its '%s' is '%s', which is no number%s", title, text,
                       strchr(text, ',') ? "; write a decimal point, and no commas" : "");
    return HD_OK;
}

hd_status hd_gexf_boolean(const hd_gexf_item *item, const char *title, bool *out, hd_error **err) {
    const char *text = hd_gexf_text(item, title);
    if (!text || hd_parse_truth(text, out))
        return HD_OK;
    return hd_fail(err, HD_E_FORMAT, "its '%s' is '%s'; use true or false", title, text);
}

#if HD_HAVE_EXPAT

#include <expat.h>
#include <zlib.h>

enum { NODE, EDGE, NEITHER, CHUNK = 1 << 16 };

typedef struct reader {
    XML_Parser parser;
    hd_gexf_visitor *visitors[2];
    void *user;
    hd_status status;
    hd_error **err;
    bool has_root, has_nodes, edges_came_first;

    /* Attribute ids belong to their class. */
    hd_arena arena;
    hd_names ids[2];
    const char **declared;
    size_t declared_count, declared_capacity;
    int table, open; /* the class of the <attributes>, and of the item, that is being read */

    hd_gexf_item item;
    hd_buffer texts; /* its id, source, target and values, each with its NUL */
    size_t title_capacity, value_capacity;
} reader;

static const char *without_prefix(const char *name) {
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

static const char *attribute(const char **pairs, const char *name) {
    for (; *pairs; pairs += 2)
        if (strcasecmp(pairs[0], name) == 0)
            return pairs[1];
    return NULL;
}

static hd_status required(const reader *r, const char *element, const char **pairs, const char *name,
                          const char **out) {
    *out = attribute(pairs, name);
    return *out ? HD_OK : hd_fail(r->err, HD_E_FORMAT, "<%s> has no '%s'", element, name);
}

static hd_status declare(reader *r, const char **pairs) {
    const char *id, *title = attribute(pairs, "title");
    HD_TRY(required(r, "attribute", pairs, "id", &id));
    id = hd_arena_strdup(&r->arena, id);
    title = title ? hd_arena_strdup(&r->arena, title) : id;
    if (!id || !title || !HD_RESERVE(r->declared, r->declared_capacity, r->declared_count + 1) ||
        !hd_names_set(&r->ids[r->table], id, (int64_t)r->declared_count))
        return hd_fail_memory(r->err);
    r->declared[r->declared_count++] = title;
    return HD_OK;
}

static void keep_text(reader *r, const char *text) {
    hd_buffer_append(&r->texts, text, strlen(text) + 1);
}

static hd_status open_item(reader *r, int kind, const char **pairs) {
    if (r->open != NEITHER)
        return hd_fail(r->err, HD_E_UNSUPPORTED, "a node or an edge lies inside another; flatten the graph");
    r->has_nodes |= kind == NODE;
    r->edges_came_first |= !r->has_nodes;
    if (!r->visitors[kind] || (kind == EDGE && r->edges_came_first && r->visitors[NODE]))
        return HD_OK;
    const char *id = attribute(pairs, "id"), *source = "", *target = "";
    HD_TRY(kind == NODE ? required(r, "node", pairs, "id", &id)
                        : required(r, "edge", pairs, "source", &source));
    HD_TRY(kind == NODE ? HD_OK : required(r, "edge", pairs, "target", &target));
    r->open = kind, r->texts.size = 0, r->item.count = 0;
    r->item.line = (int64_t)XML_GetCurrentLineNumber(r->parser);
    keep_text(r, id ? id : "");
    keep_text(r, source);
    keep_text(r, target);
    return HD_OK;
}

static hd_status add_value(reader *r, const char **pairs) {
    const char *id = attribute(pairs, "for"), *value;
    HD_TRY(id ? HD_OK : required(r, "attvalue", pairs, attribute(pairs, "id") ? "id" : "for", &id));
    HD_TRY(required(r, "attvalue", pairs, "value", &value));
    int64_t index = hd_names_find(&r->ids[r->open], id);
    if (index < 0)
        return hd_fail(r->err, HD_E_FORMAT, "the %s attribute '%s' was never declared",
                       r->open == NODE ? "node" : "edge", id);
    if (!HD_RESERVE(r->item.titles, r->title_capacity, r->item.count + 1) ||
        !HD_RESERVE(r->item.values, r->value_capacity, r->item.count + 1))
        return hd_fail_memory(r->err);
    r->item.titles[r->item.count++] = r->declared[index];
    keep_text(r, value);
    return HD_OK;
}

static const char *next_text(const char **at) {
    const char *text = *at;
    *at += strlen(text) + 1;
    return text;
}

static hd_status close_item(reader *r) {
    hd_gexf_item *item = &r->item;
    int kind = r->open;
    r->open = NEITHER;
    if (r->texts.failed)
        return hd_fail_memory(r->err);
    const char *at = r->texts.data;
    item->id = next_text(&at);
    item->source = next_text(&at);
    item->target = next_text(&at);
    for (size_t i = 0; i < item->count; i++)
        item->values[i] = next_text(&at);
    if (kind == NODE)
        item->source = item->target = NULL;
    hd_status status = r->visitors[kind](r->user, item, r->err);
    if (kind == NODE)
        return hd_error_within(r->err, status, "node '%s'", item->id);
    return hd_error_within(r->err, status, "edge '%s' from '%s' to '%s'", item->id, item->source, item->target);
}

static hd_status open_element(reader *r, const char *name, const char **pairs) {
    if (!r->has_root && strcasecmp(name, "gexf") != 0)
        return hd_fail(r->err, HD_E_FORMAT, "this is no GEXF file: it begins with <%s>", name);
    r->has_root = true;
    if (strcasecmp(name, "attvalue") == 0)
        return r->open == NEITHER ? HD_OK : add_value(r, pairs);
    if (strcasecmp(name, "node") == 0 || strcasecmp(name, "edge") == 0)
        return open_item(r, (name[0] | 0x20) == 'n' ? NODE : EDGE, pairs);
    if (strcasecmp(name, "attributes") == 0) {
        const char *kind = attribute(pairs, "class");
        r->table = !kind || strcasecmp(kind, "node") == 0 ? NODE
                   : strcasecmp(kind, "edge") == 0        ? EDGE
                                                          : NEITHER;
    }
    return strcasecmp(name, "attribute") == 0 && r->table != NEITHER ? declare(r, pairs) : HD_OK;
}

static void settle(reader *r, hd_status status, int64_t line) {
    r->status = hd_error_within(r->err, status, "line %" PRId64, line);
    XML_StopParser(r->parser, false);
}

static void on_start(void *user, const char *name, const char **pairs) {
    reader *r = user;
    hd_status status = r->status == HD_OK ? open_element(r, without_prefix(name), pairs) : HD_OK;
    if (status != HD_OK)
        settle(r, status, (int64_t)XML_GetCurrentLineNumber(r->parser));
}

static void on_end(void *user, const char *name) {
    reader *r = user;
    if (r->status != HD_OK || r->open == NEITHER ||
        strcasecmp(without_prefix(name), r->open == NODE ? "node" : "edge") != 0)
        return;
    hd_status status = close_item(r);
    if (status != HD_OK)
        settle(r, status, r->item.line);
}

/* An editor that saves in another encoding leaves the declaration as it was, so a byte-order mark decides. */
static void follow_mark(XML_Parser parser, const char *start, int count) {
    if (count >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0)
        XML_SetEncoding(parser, "UTF-8");
    else if (count >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        XML_SetEncoding(parser, "UTF-16");
}

static hd_status parse(reader *r, gzFile file) {
    XML_SetUserData(r->parser, r);
    XML_SetElementHandler(r->parser, on_start, on_end);
    for (int got = 1, code; got > 0;) {
        void *chunk = XML_GetBuffer(r->parser, CHUNK);
        if (!chunk)
            return hd_fail_memory(r->err);
        got = gzread(file, chunk, CHUNK);
        if (gzerror(file, &code), code != Z_OK)
            return hd_fail(r->err, HD_E_FORMAT,
                           "it cannot be read, or its gzip data is truncated or damaged; copy the file again");
        if (gztell(file) == got)
            follow_mark(r->parser, chunk, got);
        if (XML_ParseBuffer(r->parser, got, got == 0) == XML_STATUS_ERROR && r->status == HD_OK)
            return hd_fail(r->err, HD_E_FORMAT,
                           "line %" PRId64 ": this is no GEXF file, or it is truncated or damaged (%s); if it "
                           "has accents, save it as UTF-8",
                           (int64_t)XML_GetCurrentLineNumber(r->parser),
                           XML_ErrorString(XML_GetErrorCode(r->parser)));
        HD_TRY(r->status);
    }
    return HD_OK;
}

static hd_status read_items(gzFile file, hd_gexf_visitor *on_node, hd_gexf_visitor *on_edge, void *user,
                            hd_error **err) {
    reader r = {XML_ParserCreate(NULL), {on_node, on_edge}, user, .err = err,
                .table = NEITHER,       .open = NEITHER};
    hd_status status = r.parser ? parse(&r, file) : hd_fail_memory(err);
    XML_ParserFree(r.parser);
    hd_names_free(&r.ids[NODE]);
    hd_names_free(&r.ids[EDGE]);
    hd_arena_free(&r.arena);
    hd_buffer_free(&r.texts);
    hd_free(r.declared);
    hd_free(r.item.titles);
    hd_free(r.item.values);
    if (status != HD_OK || !r.edges_came_first || !on_node)
        return status;
    if (gzrewind(file) != 0)
        return hd_fail(err, HD_E_IO,
                       "its edges come before its nodes, so it is read twice; give a file, not a pipe");
    return read_items(file, NULL, on_edge, user, err);
}

hd_status hd_gexf_read(const char *path, hd_gexf_visitor *on_node, hd_gexf_visitor *on_edge, void *user,
                       hd_error **err) {
    FILE *stream;
    HD_TRY(hd_file_open(path, &stream, err));
    int descriptor = fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0); /* a named pipe cannot be opened again */
    fclose(stream);
    gzFile file = gzdopen(descriptor, "rb");
    if (!file && descriptor >= 0)
        close(descriptor);
    hd_status status = file ? read_items(file, on_node, on_edge, user, err) : hd_fail_memory(err);
    gzclose(file);
    return hd_error_within(err, status, "%s", path);
}

#else

hd_status hd_gexf_read(const char *path, hd_gexf_visitor *on_node, hd_gexf_visitor *on_edge, void *user,
                       hd_error **err) {
    (void)on_node, (void)on_edge, (void)user;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "%s: this build of Hardy cannot read GEXF; install libexpat1-dev and build again", path);
}

#endif
