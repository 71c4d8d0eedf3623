/* Reads the text form. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "base/numbers.h"
#include "base/words.h"
#include "formats/protobuf/tokens.h"
#include "formats/protobuf/wire.h"

typedef struct parser {
    hd_tokens t;
    hd_arena *arena;
    int depth;
    hd_pb_origin *tolerant; /* of the nearest tolerant message round the present token, or NULL */
} parser;

static hd_status advance(parser *p) {
    return hd_next_token(&p->t);
}

static bool at_symbol(const parser *p, char symbol) {
    return p->t.kind == HD_TOKEN_SYMBOL && p->t.text.data[0] == symbol;
}

static hd_status skip_symbol(parser *p, char symbol) {
    return at_symbol(p, symbol) ? advance(p) : HD_OK;
}

static hd_status refuse_token(parser *p, const char *subject, const char *wanted) {
    if (p->t.kind == HD_TOKEN_END)
        return HD_FAIL_AT(&p->t, "'%s' needs %s, but the file ends here", subject, wanted);
    if (at_symbol(p, '/'))
        return HD_FAIL_AT(&p->t, "'%s' needs %s here, not '/'; a comment begins with #", subject, wanted);
    return HD_FAIL_AT(&p->t, "'%s' needs %s here, not %s'%.60s'", subject, wanted,
                      p->t.kind == HD_TOKEN_STRING ? "the quoted text " : "", p->t.text.data);
}

/* Values. Each reader leaves the value's last token as the present one. */

static hd_status read_sign(parser *p, bool *negative) {
    *negative = at_symbol(p, '-');
    return skip_symbol(p, '-');
}

static hd_status read_integer(parser *p, const hd_pb_field *field, int64_t *out) {
    static const int64_t ranges[][2] = {[HD_PB_INT64] = {INT64_MIN, INT64_MAX},
                                        [HD_PB_INT32] = {INT32_MIN, INT32_MAX},
                                        [HD_PB_UINT32] = {0, UINT32_MAX},
                                        [HD_PB_BOOL] = {0, 1}};
    bool negative;
    HD_TRY(read_sign(p, &negative));
    char *end;
    errno = 0;
    uint64_t size = strtoull(p->t.text.data, &end, 0);
    if (p->t.kind != HD_TOKEN_NUMBER || *end)
        return refuse_token(p, field->name, field->range == HD_PB_BOOL ? "true or false" : "a whole number");
    const int64_t *range = ranges[field->range];
    if (errno == ERANGE || size > (negative ? -(uint64_t)range[0] : (uint64_t)range[1]))
        return HD_FAIL_AT(&p->t, "'%s' takes %" PRId64 " to %" PRId64 ", not %s%.60s", field->name, range[0],
                          range[1], negative ? "-" : "", p->t.text.data);
    *out = (int64_t)(negative ? -size : size);
    return HD_OK;
}

static hd_status read_real(parser *p, const hd_pb_field *field, double *out) {
    bool negative;
    HD_TRY(read_sign(p, &negative));
    const char *text = p->t.text.data;
    char *end;
    *out = hd_parse_double(text, &end);
    if (p->t.kind == HD_TOKEN_NUMBER && (*end == 'f' || *end == 'F'))
        end++;
    bool decimal = text[0] != '0' || !text[1] || !strchr("0123456789xX", text[1]);
    if ((p->t.kind != HD_TOKEN_NUMBER && p->t.kind != HD_TOKEN_WORD) || *end || !decimal)
        return refuse_token(p, field->name, "a decimal number");
    *out = negative ? -*out : *out;
    return HD_OK;
}

static const hd_pb_choice *find_choice(const parser *p, const hd_pb_choice *choices) {
    char *end;
    long long number = strtoll(p->t.text.data, &end, 0);
    for (; choices->name; choices++)
        if (p->t.kind == HD_TOKEN_WORD ? strcmp(choices->name, p->t.text.data) == 0
                                       : p->t.kind == HD_TOKEN_NUMBER && !*end && number == choices->value)
            return choices;
    return NULL;
}

static hd_status refuse_choice(parser *p, const hd_pb_field *field) {
    enum { MOST_SHOWN = 8 };
    hd_buffer names = {0};
    for (int i = 0; field->choices[i].name && i <= MOST_SHOWN; i++)
        hd_buffer_printf(&names, "%s%s",
                         i == 0                       ? ""
                         : field->choices[i + 1].name ? ", "
                                                      : " or ",
                         i < MOST_SHOWN ? field->choices[i].name : "...");
    hd_status status = refuse_token(p, field->name, hd_buffer_text(&names));
    hd_buffer_free(&names);
    return status;
}

static hd_status read_varint(parser *p, const hd_pb_field *field, int64_t *out) {
    static const hd_pb_choice truths[] = {{"true", 1},  {"True", 1}, {"t", 1}, {"false", 0},
                                          {"False", 0}, {"f", 0},    {0}};
    const hd_pb_choice *choices = field->range == HD_PB_BOOL ? truths : field->choices;
    const hd_pb_choice *chosen = choices ? find_choice(p, choices) : NULL;
    if (!chosen)
        return field->choices ? refuse_choice(p, field) : read_integer(p, field, out);
    *out = chosen->value;
    return HD_OK;
}

static hd_status read_text(parser *p, const hd_pb_field *field, void *item) {
    const hd_pb_choice *chosen = field->choices ? find_choice(p, field->choices) : NULL;
    if (field->choices && !chosen && p->t.kind != HD_TOKEN_WORD)
        return refuse_choice(p, field);
    if (!field->choices && p->t.kind != HD_TOKEN_STRING)
        return refuse_token(p, field->name, "text in straight quotes");
    if (field->type == HD_PB_STRING && strlen(p->t.text.data) != p->t.text.size)
        return HD_FAIL_AT(&p->t, "'%s' holds a zero byte; take it out", field->name);
    const char *copy = hd_arena_copy(p->arena, p->t.text.data, p->t.text.size + 1, 1);
    if (field->type == HD_PB_BYTES)
        *(hd_pb_bytes *)item = (hd_pb_bytes){copy, p->t.text.size};
    else
        *(const char **)item = chosen ? chosen->name : copy;
    return copy ? HD_OK : hd_fail_memory(p->t.err);
}

static hd_status read_fields(parser *p, const hd_pb_message *table, char *message, char closer);

/* With no table, the message is passed over. */
static hd_status read_nested(parser *p, const char *name, const hd_pb_message *table, char *message) {
    if (!at_symbol(p, '{') && !at_symbol(p, '<'))
        return refuse_token(p, name, "fields within { }");
    hd_status nesting =
        hd_limit_check(HD_LIMIT_NESTING, (uint64_t)p->depth + 1, "messages are nested too deeply", p->t.err);
    HD_TRY(hd_error_within(p->t.err, nesting, "%s:%d:%d", p->t.path, p->t.line, p->t.column));
    hd_pb_origin *outer = p->tolerant, opening = {p->t.line, p->t.column, NULL};
    char closer = at_symbol(p, '{') ? '}' : '>';
    if (table && table->tolerant)
        p->tolerant = (hd_pb_origin *)(void *)message;
    p->depth++;
    HD_TRY(advance(p));
    HD_TRY(read_fields(p, table, message, closer));
    p->depth--;
    p->tolerant = outer;
    if (p->t.kind == HD_TOKEN_END)
        return hd_fail(p->t.err, HD_E_FORMAT, "%s:%d:%d: the file ends within this '%s'; close it with %c",
                       p->t.path, opening.line, opening.column, name, closer);
    return HD_OK;
}

static hd_status skip_item(parser *p) {
    if (at_symbol(p, '{') || at_symbol(p, '<'))
        return read_nested(p, "message", NULL, NULL);
    HD_TRY(skip_symbol(p, '-'));
    return p->t.kind == HD_TOKEN_SYMBOL || p->t.kind == HD_TOKEN_END ? refuse_token(p, "the field", "a value")
                                                                     : HD_OK;
}

static hd_status read_item(parser *p, const hd_pb_field *field, char *message, hd_pb_origin named_at) {
    if (!field)
        return skip_item(p);
    void *item = hd_pb_next_item(p->arena, field, message + field->offset);
    if (!item)
        return hd_fail_memory(p->t.err);
    double real;
    switch (field->type) {
    case HD_PB_VARINT:
        return read_varint(p, field, item);
    case HD_PB_DOUBLE:
        return read_real(p, field, item);
    case HD_PB_FLOAT:
        HD_TRY(read_real(p, field, &real));
        *(float *)item = (float)real;
        return HD_OK;
    case HD_PB_MESSAGE:
        if (field->message->has_origin)
            *(hd_pb_origin *)item = named_at;
        return read_nested(p, field->name, field->message, item);
    default:
        return read_text(p, field, item);
    }
}

static hd_status read_list(parser *p, const hd_pb_field *field, char *message, hd_pb_origin named_at) {
    if (field && field->label == HD_PB_SINGLE)
        return HD_FAIL_AT(&p->t, "'%s' takes one value, not a list", field->name);
    HD_TRY(advance(p));
    for (bool more = !at_symbol(p, ']'); more;) {
        HD_TRY(read_item(p, field, message, named_at));
        HD_TRY(advance(p));
        more = at_symbol(p, ',');
        HD_TRY(skip_symbol(p, ','));
    }
    return at_symbol(p, ']') ? HD_OK : refuse_token(p, field ? field->name : "the list", "a comma or ]");
}

/* Fields. */

static const char *nearest_field(const hd_pb_message *table, const char *name) {
    hd_nearest nearest = {name, .below = strlen(name) / 3 + 2};
    for (const hd_pb_field *field = table->fields; field->name; field++)
        hd_nearest_offer(&nearest, field->name);
    return nearest.name;
}

static hd_status note_unknown_field(parser *p, const hd_pb_message *table) {
    if (p->tolerant && p->tolerant->stray)
        return HD_OK;
    const char *name = p->t.text.data, *nearest = nearest_field(table, name);
    hd_buffer text = {0};
    hd_buffer_printf(&text, "%s:%d:%d: %s has no field '%.60s'; ", p->t.path, p->t.line, p->t.column,
                     table->name, name);
    if (nearest)
        hd_buffer_printf(&text, "did you mean '%s'?", nearest);
    else
        hd_buffer_printf(&text, "check its spelling, and the braces before it");
    const char *kept = text.failed ? NULL : hd_arena_strdup(p->arena, text.data);
    hd_buffer_free(&text);
    if (!kept)
        return hd_fail_memory(p->t.err);
    if (!p->tolerant)
        return hd_fail(p->t.err, HD_E_FORMAT, "%s", kept);
    p->tolerant->stray = kept;
    return HD_OK;
}

/* *out is NULL for a field to pass over. */
static hd_status find_field(parser *p, const hd_pb_message *table, const char *message,
                            const hd_pb_field **out) {
    *out = NULL;
    if (p->t.kind != HD_TOKEN_WORD)
        return refuse_token(p, table ? table->name : "the message", "the name of a field");
    if (!table)
        return HD_OK;
    const hd_pb_field *field = table->fields;
    while (field->name && strcmp(field->name, p->t.text.data) != 0)
        field++;
    if (!field->name)
        return note_unknown_field(p, table);
    if (field->label == HD_PB_SINGLE && hd_pb_single_item(field, message + field->offset))
        return HD_FAIL_AT(&p->t, "'%s' is given twice; keep one", field->name);
    *out = field;
    return HD_OK;
}

static hd_status read_field(parser *p, const hd_pb_message *table, char *message) {
    hd_pb_origin named_at = {p->t.line, p->t.column, NULL};
    const hd_pb_field *field;
    HD_TRY(find_field(p, table, message, &field));
    HD_TRY(advance(p));
    if (field && field->type != HD_PB_MESSAGE && !at_symbol(p, ':'))
        return refuse_token(p, field->name, "a colon");
    HD_TRY(skip_symbol(p, ':'));
    HD_TRY((at_symbol(p, '[') ? read_list : read_item)(p, field, message, named_at));
    HD_TRY(advance(p));
    bool has_comma = at_symbol(p, ',');
    HD_TRY(has_comma || at_symbol(p, ';') ? advance(p) : HD_OK);
    if (has_comma && p->t.kind == HD_TOKEN_NUMBER)
        return HD_FAIL_AT(&p->t, "'%.60s' follows a comma; write a decimal point, or put a list in [ ]",
                          p->t.text.data);
    return HD_OK;
}

static hd_status read_fields(parser *p, const hd_pb_message *table, char *message, char closer) {
    while (p->t.kind != HD_TOKEN_END && !at_symbol(p, closer)) {
        hd_status status = read_field(p, table, message);
        /* What goes wrong after an unknown field most likely follows from it, as from a missing brace. */
        if (status == HD_E_FORMAT && p->tolerant && p->tolerant->stray && p->t.err) {
            hd_error_release(*p->t.err);
            return hd_fail(p->t.err, status, "%s", p->tolerant->stray);
        }
        HD_TRY(status);
    }
    if (p->t.kind == HD_TOKEN_END && p->tolerant && p->tolerant->stray)
        return hd_fail(p->t.err, HD_E_FORMAT, "%s", p->tolerant->stray);
    return HD_OK;
}

hd_status hd_pb_parse(const hd_pb_message *table, const char *text, const char *path, hd_arena *arena,
                      void *message, hd_error **err) {
    parser p = {.t = {.path = path, .at = text, .err = err}, .arena = arena};
    hd_status status = advance(&p);
    if (status == HD_OK)
        status = read_fields(&p, table, message, '\0');
    hd_buffer_free(&p.t.text);
    return status;
}
