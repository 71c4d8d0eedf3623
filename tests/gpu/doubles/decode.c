/* The meaning of an instruction's dotted name. */
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

bool decode_type(const char *word, type *out) {
    char *end;
    *out = (type){word[0], (int)strtol(word + (word[0] != '\0'), &end, 10)};
    if (strcmp(word, "pred") == 0)
        return (out->bits = 1);
    bool is_wide = out->bits == 32 || out->bits == 64, is_narrow = out->bits == 8 || out->bits == 16;
    return (is_wide || (is_narrow && out->kind != 'f')) && !*end && strchr("busf", out->kind);
}

bool decode_space(const char *word, space *out) {
    static const char *const names[] = {"generic", "global", "shared", "local", "const", "param"};
    for (size_t i = GLOBAL; i < COUNT(names); i++)
        if (strcmp(word, names[i]) == 0) {
            *out = (space)i;
            return true;
        }
    return false;
}

static bool decode_modifier(const char *word, instruction *i) {
    static const struct {
        const char *name;
        unsigned modes;
    } modifiers[] = {{"eq", EQUAL},
                     {"ne", LESS | GREATER},
                     {"lt", LESS},
                     {"le", LESS | EQUAL},
                     {"gt", GREATER},
                     {"ge", GREATER | EQUAL},
                     {"equ", EQUAL | UNORDERED},
                     {"neu", LESS | GREATER | UNORDERED},
                     {"ltu", LESS | UNORDERED},
                     {"leu", LESS | EQUAL | UNORDERED},
                     {"gtu", GREATER | UNORDERED},
                     {"geu", GREATER | EQUAL | UNORDERED},
                     {"num", LESS | EQUAL | GREATER},
                     {"nan", UNORDERED},
                     {"rn", RN},
                     {"rni", RNI},
                     {"rzi", RZI},
                     {"rmi", RMI},
                     {"rpi", RPI},
                     {"lo", 0},
                     {"hi", HIGH},
                     {"wide", WIDE},
                     {"l", LEFT},
                     {"r", 0},
                     {"wrap", 0},
                     {"to", 0},
                     {"nc", 0},
                     {"uni", 0},
                     {"sync", 0},
                     {"volatile", 0}};
    for (size_t m = 0; m < COUNT(modifiers); m++)
        if (strcmp(word, modifiers[m].name) == 0) {
            i->modes |= modifiers[m].modes;
            return true;
        }
    type named;
    if (strcmp(word, "v2") == 0 || strcmp(word, "v4") == 0)
        i->width = word[1] - '0';
    else if (decode_type(word, &named))
        *(i->type.kind ? &i->from : &i->type) = named;
    else
        return decode_space(word, &i->space);
    return true;
}

bool decode(char *word, instruction *out) {
#define AS_NAME(name) #name,
    static const char *const names[] = {OPCODES(AS_NAME)};
    const char *name = strsep(&word, ".");
    for (out->op = 0; strcmp(name, names[out->op]) != 0;)
        if (++out->op == COUNT(names))
            return fault("the instruction '%s' is not known", name);
    out->width = 1;
    for (const char *modifier; (modifier = strsep(&word, "."));)
        if (!decode_modifier(modifier, out))
            return fault("the modifier '%s' of '%s' is not known", modifier, name);
    if (out->op == OP_setp && !(out->modes & (LESS | EQUAL | GREATER | UNORDERED)))
        return fault("the comparison is not known");
    if (out->type.kind == 'f' && out->op >= OP_add && out->op <= OP_sqrt && !(out->modes & RN))
        return fault("'%s' has no rounding, so the driver may fuse it", name);
    return true;
}
