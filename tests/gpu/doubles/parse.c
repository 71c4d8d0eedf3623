/* From the text of a module to its variables and instructions. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

typedef struct reader {
    const char *rest, *start; /* after the present token, and at it */
    char token[NAME_SIZE];    /* empty at the end */
} reader;

static void advance(reader *r) {
    r->rest += strspn(r->rest, " \t\n");
    while (strncmp(r->rest, "//", 2) == 0) {
        r->rest += strcspn(r->rest, "\n");
        r->rest += strspn(r->rest, " \t\n");
    }
    size_t length = strcspn(r->start = r->rest, " \t\n,;:+@!=<>()[]{}");
    length += length == 0 && *r->rest;
    size_t kept = length < NAME_SIZE ? length : NAME_SIZE - 1;
    memcpy(r->token, r->rest, kept);
    r->token[kept] = '\0';
    r->rest += length;
}

static bool take(reader *r, const char *token) {
    bool is_next = strcmp(r->token, token) == 0;
    if (is_next)
        advance(r);
    return is_next;
}

static bool expect(reader *r, const char *token) {
    return take(r, token) || fault("'%s' was expected, and not '%s'", token, r->token);
}

static uint64_t take_number(reader *r) {
    bool is_real = r->token[0] == '0' && r->token[1] && strchr("fFdD", r->token[1]);
    uint64_t value = is_real ? strtoull(r->token + 2, NULL, 16) : strtoull(r->token, NULL, 0);
    advance(r);
    return value;
}

/* Room doubles at each power of two. */
static void *with_room(void *items, size_t count, size_t size) {
    items = count & (count - 1) ? items : realloc(items, (2 * count + 1) * size);
    if (!items)
        abort();
    return items;
}

static symbol *declare(scope *s, const char *name, int kind, uint64_t value) {
    s->symbols = with_room(s->symbols, s->count, sizeof *s->symbols);
    symbol *added = &s->symbols[s->count++];
    *added = (symbol){.kind = kind, .value = value};
    snprintf(added->name, sizeof added->name, "%s", name);
    return added;
}

static const symbol *look_up(const scope *s, const char *name, size_t length, bool is_prefix) {
    for (size_t i = s->count; i-- > 0;)
        if (s->symbols[i].name[length] == '\0' && (s->symbols[i].kind == REGISTERS) == is_prefix &&
            strncmp(s->symbols[i].name, name, length) == 0)
            return &s->symbols[i];
    return NULL;
}

static bool take_type(reader *r, type *out) {
    if (!decode_type(r->token + 1, out))
        return fault("the type '%s' is not known", r->token);
    advance(r);
    return true;
}

static bool is_variable(const reader *r) {
    return r->token[0] == '.' && decode_space(r->token + 1, &(space){GENERIC});
}

/* .shared .align 4 .b8 name[1024], perhaps with = {1, 2} */
static bool parse_variable(reader *r, scope *s) {
    space where = GENERIC;
    type element;
    decode_space(r->token + 1, &where);
    advance(r);
    size_t alignment = take(r, ".align") ? take_number(r) : 0;
    if (!take_type(r, &element))
        return false;
    symbol *added = declare(s, r->token, VARIABLE, 0);
    advance(r);
    size_t size = (size_t)element.bits / 8, count = take(r, "[") ? take_number(r) : 1;
    take(r, "]");
    added->space = where;
    added->value = create_region(where, size * count, alignment ? alignment : size);
    char *bytes = region_bytes(added->value, size * count);
    if (where == GLOBAL || where == CONST)
        memset(bytes, 0, size * count);
    if (!take(r, "="))
        return true;
    bool is_list = take(r, "{");
    for (size_t i = 0; i < count && (i == 0 || take(r, ",")); i++)
        memcpy(bytes + i * size, &(uint64_t){take_number(r)}, size);
    return !is_list || expect(r, "}");
}

/* .b32 %r<12>; or .b64 %lhs, %rhs; */
static bool parse_registers(reader *r, kernel *k) {
    if (!take_type(r, &(type){0}))
        return false;
    do {
        symbol *added = declare(&k->inner, r->token, REGISTER, (uint64_t)k->register_count);
        advance(r);
        added->kind = take(r, "<") ? REGISTERS : REGISTER;
        k->register_count += added->kind == REGISTERS ? (int)take_number(r) : 1;
        take(r, ">");
    } while (take(r, ","));
    return expect(r, ";");
}

static bool parse_value(reader *r, const kernel *k, operand *out) {
    const char *name = r->token;
    if (isdigit(*name) || *name == '-') {
        *out = (operand){-1, take_number(r)};
        return true;
    }
    size_t length = strlen(name), prefix = strcspn(name, "0123456789");
    const symbol *found = prefix < length ? look_up(&k->inner, name, prefix, true) : NULL;
    found = found ? found : look_up(&k->inner, name, length, false);
    found = found ? found : look_up(k->outer, name, length, false);
    if (!found)
        return fault("'%s' is not declared", name);
    int index = found->kind == REGISTERS ? (int)strtol(name + prefix, NULL, 10) : 0;
    *out = found->kind == VARIABLE ? (operand){-1, found->value} : (operand){(int)found->value + index, 0};
    advance(r);
    if (take(r, "+"))
        out->value += take_number(r);
    return true;
}

static bool parse_operands(reader *r, const kernel *k, instruction *i) {
    for (int count = 0; count == 0 || take(r, ","); count++) {
        if (take(r, "{") && i->op == OP_mov)
            i->op = count == 0 ? OP_unpack : OP_pack;
        take(r, "[");
        if (count == (i->op >= OP_pack ? 3 : MOST_OPERANDS))
            return fault("it has too many operands");
        if (!parse_value(r, k, &i->at[count]))
            return false;
        take(r, "]");
        take(r, "}");
    }
    return true;
}

static bool parse_instruction(reader *r, kernel *k) {
    k->code = with_room(k->code, k->length, sizeof *k->code);
    instruction *i = &k->code[k->length++];
    *i = (instruction){.guard = -1, .text = r->start};
    for (int at = 0; at < MOST_OPERANDS; at++)
        i->at[at].reg = -1;
    if (take(r, "@")) {
        operand guard = {-1, 0};
        i->guard_negated = take(r, "!");
        if (!parse_value(r, k, &guard))
            return false;
        i->guard = guard.reg;
    }
    if (!decode(r->token, i))
        return false;
    advance(r);
    if (i->op == OP_bra) {
        i->label = r->start;
        advance(r);
    } else if (i->op != OP_ret && !parse_operands(r, k, i)) {
        return false;
    }
    return expect(r, ";");
}

static bool parse_statement(reader *r, kernel *k, scope *labels) {
    if (take(r, ".reg"))
        return parse_registers(r, k);
    if (is_variable(r))
        return parse_variable(r, &k->inner) && expect(r, ";");
    if (take(r, ".pragma"))
        return expect(r, "\"nounroll\"") && expect(r, ";");
    if (*r->rest != ':')
        return parse_instruction(r, k);
    declare(labels, r->token, LABEL, k->length);
    advance(r);
    return expect(r, ":");
}

static bool parse_body(reader *r, kernel *k) {
    scope labels = {0};
    bool ok = expect(r, "{");
    for (int depth = 1; ok && depth > 0;) {
        if (take(r, "{"))
            depth++;
        else if (take(r, "}"))
            depth--;
        else
            ok = parse_statement(r, k, &labels);
    }
    for (instruction *i = k->code; ok && i < k->code + k->length; i++) {
        const symbol *label = i->label ? look_up(&labels, i->label, strcspn(i->label, ";"), false) : NULL;
        if (label)
            i->at[0].value = label->value;
        else if (i->label)
            ok = fault("a label is missing");
    }
    free(labels.symbols);
    return ok;
}

bool parse_kernel(kernel *k) {
    static const char *const specials[SPECIAL_REGISTERS] = {"%tid.x",   "%ntid.x",   "%ctaid.x",  "%ctaid.y",
                                                            "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"};
    reader r = {.rest = k->text};
    advance(&r);
    bool ok = expect(&r, "(");
    for (; ok && !take(&r, ")"); take(&r, ","))
        ok = parse_variable(&r, &k->inner);
    for (; k->register_count < SPECIAL_REGISTERS; k->register_count++)
        declare(&k->inner, specials[k->register_count], REGISTER, (uint64_t)k->register_count);
    k->most_threads = take(&r, ".maxntid") ? (int)take_number(&r) : MOST_THREADS;
    while (take(&r, ",") || take(&r, ".minnctapersm"))
        advance(&r);
    return ok && parse_body(&r, k);
}

/* A test asks for few of a module's kernels, so each is only found here. */
static bool add_kernel(reader *r, module *m) {
    kernel *k = zeroed(sizeof *k);
    *k = (kernel){.next = m->kernels, .text = r->rest, .outer = &m->globals};
    memcpy(k->name, r->token, sizeof k->name);
    m->kernels = k;
    for (int depth = 0; (r->rest = strpbrk(r->rest, "{}"));) {
        depth += *r->rest++ == '{' ? 1 : -1;
        if (depth == 0) {
            advance(r);
            return true;
        }
    }
    return fault("kernel %s has no end", k->name);
}

bool parse_module(module *m) {
    reader r = {.rest = m->text};
    advance(&r);
    bool ok = expect(&r, ".version") && expect(&r, "4.0") && expect(&r, ".target") && expect(&r, "sm_50") &&
              expect(&r, ".address_size") && expect(&r, "64");
    while (ok && *r.token) {
        take(&r, ".visible");
        if (is_variable(&r))
            ok = parse_variable(&r, &m->globals) && expect(&r, ";");
        else
            ok = expect(&r, ".entry") && add_kernel(&r, m);
    }
    return ok;
}

static void destroy_scope(scope *s) {
    for (size_t i = 0; i < s->count; i++)
        if (s->symbols[i].kind == VARIABLE)
            destroy_region(s->symbols[i].value);
    free(s->symbols);
}

void destroy_module(module *m) {
    for (kernel *k = m->kernels, *next; k; k = next) {
        next = k->next;
        destroy_scope(&k->inner);
        free(k->code);
        free(k);
    }
    destroy_scope(&m->globals);
    free(m->text);
    free(m);
}
