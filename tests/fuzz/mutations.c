#include "fuzz/mutations.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "formats/byte_order.h"
#include "formats/protobuf/wire.h"
#include "ops/op.h"

typedef struct dice {
    uint64_t key, throws;
} dice;

static size_t below(dice *d, size_t count) {
    return (size_t)hd_random_below(d->key, d->throws++, (int64_t)count);
}

/* Small, or next to a power of two. */
static int64_t edgy_integer(dice *d) {
    static const int powers[] = {4, 5, 8, 16, 20, 24, 31, 31, 32, 47, 62, 63, 63};
    if (below(d, 2))
        return (int64_t)below(d, 12) - 3;
    uint64_t near = ((uint64_t)1 << powers[below(d, HD_COUNT(powers))]) + below(d, 3) - 1;
    return (int64_t)(below(d, 4) ? near : -near);
}

static double edgy_real(dice *d) {
    static const double reals[] = {NAN, INFINITY, -INFINITY, 1e300, 3e38, -3e38, 1e-30, 1e-300, 0.5, -0.5};
    return below(d, 2) ? reals[below(d, HD_COUNT(reals))] : (double)edgy_integer(d);
}

/* Protocol buffers. */

typedef struct choice {
    dice *dice;
    size_t seen;
    const hd_pb_field *field;
    char *slot;
    const char *name; /* one of the strings on the way */
} choice;

/* Chooses among the fields that are present, and now and then one that is not. */
static void choose_field(choice *c, const hd_pb_message *table, char *message) {
    for (const hd_pb_field *field = table->fields; field->name; field++) {
        char *slot = message + field->offset;
        hd_pb_any_list list;
        if (field->label == HD_PB_SINGLE)
            list.items = (char *)hd_pb_single_item(field, slot), list.count = list.items != NULL;
        else
            memcpy(&list, slot, sizeof list);
        bool is_dull =
            field->label == HD_PB_SINGLE && field->type >= HD_PB_STRING && field->type != HD_PB_BYTES;
        if (((list.count > 0 && !is_dull) || below(c->dice, list.count ? 3 : 24) == 0) &&
            below(c->dice, ++c->seen) == 0)
            c->field = field, c->slot = slot;
        if (field->type == HD_PB_STRING && list.count > 0 && (!c->name || below(c->dice, 8) == 0))
            memcpy(&c->name, field->label == HD_PB_SINGLE ? slot : list.items, sizeof c->name);
        for (size_t i = 0; field->type == HD_PB_MESSAGE && i < list.count; i++)
            choose_field(c, field->message, list.items + i * field->message->size);
    }
}

static void change_item(const choice *c, void *item) {
    dice *d = c->dice;
    if (c->field->type == HD_PB_VARINT) {
        *(int64_t *)item = edgy_integer(d);
    } else if (c->field->type == HD_PB_FLOAT) {
        *(float *)item = (float)edgy_real(d);
    } else if (c->field->type == HD_PB_STRING) {
        *(const char **)item = strcmp(c->field->name, "op_type") == 0 ? hd_op_at(below(d, hd_op_count()))->name
                               : c->name && below(d, 4)               ? c->name
                                                                      : "";
    } else if (c->field->type == HD_PB_BYTES && ((hd_pb_bytes *)item)->size >= sizeof(int64_t)) {
        hd_pb_bytes *raw = item; /* it points into the input, which is ours */
        memcpy((char *)raw->data + below(d, raw->size / sizeof(int64_t)) * sizeof(int64_t),
               &(int64_t){edgy_integer(d)}, sizeof(int64_t));
    }
}

static void change_field(const choice *c, hd_arena *arena) {
    hd_pb_any_list list = {0};
    if (c->field->label != HD_PB_SINGLE)
        memcpy(&list, c->slot, sizeof list);
    size_t size = hd_pb_item_size(c->field), way = below(c->dice, c->field->type == HD_PB_MESSAGE ? 2 : 5);
    char *item = list.count ? list.items + below(c->dice, list.count) * size : NULL;
    if (item && way == 0) {
        memmove(item, list.items + --list.count * size, size);
        memcpy(c->slot, &list, sizeof list);
        return;
    }
    for (size_t copies = item && way == 1 && below(c->dice, 4) == 0 ? 10 + below(c->dice, 6) : 0; copies > 0;
         copies--)
        memcpy(hd_pb_next_item(arena, c->field, c->slot), item, size);
    if (!item || way == 1) {
        char *added = hd_pb_next_item(arena, c->field, c->slot);
        item = item ? memcpy(added, item, size) : added;
    }
    change_item(c, item);
}

static size_t mutate_message(const hd_pb_message *table, uint8_t *bytes, size_t size, size_t room, dice *d) {
    hd_arena arena = {0};
    char *message = hd_arena_alloc(&arena, 1, table->size), *changed = NULL;
    choice c = {.dice = d};
    size_t length = 0;
    if (hd_pb_decode(table, bytes, size, &arena, message, NULL) == HD_OK)
        choose_field(&c, table, message);
    if (c.field) {
        change_field(&c, &arena);
        FILE *stream = open_memstream(&changed, &length);
        hd_pb_encode(table, message, stream);
        fclose(stream);
        length = length <= room ? length : 0;
        memcpy(bytes, changed, length);
    }
    free(changed);
    hd_arena_free(&arena);
    return length;
}

/* Text, and other binary formats. */

/* A run of digits, or the inside of a pair of quotes. */
static bool choose_word(const uint8_t *bytes, size_t size, bool is_number, dice *d, size_t *start,
                        size_t *end) {
    size_t seen = 0;
    for (size_t at = 0, to; at < size; at = to + 1) {
        to = at;
        if (is_number ? !isdigit(bytes[at]) || (at > 0 && isalpha(bytes[at - 1])) : bytes[at++] != '"')
            continue;
        for (to = at; to < size && (is_number ? isdigit(bytes[to]) || bytes[to] == '.' : bytes[to] != '"');)
            to++;
        if (below(d, ++seen) == 0)
            *start = at, *end = to;
    }
    return seen > 0;
}

static size_t mutate_text(uint8_t *bytes, size_t size, size_t room, dice *d) {
    char word[64];
    size_t start, end, from, to;
    bool is_number = below(d, 4) > 0;
    if (!choose_word(bytes, size, is_number, d, &start, &end))
        return 0;
    if (!is_number && choose_word(bytes, size, false, d, &from, &to))
        snprintf(word, sizeof word, "%.*s", (int)(to - from), (const char *)bytes + from);
    else if (below(d, 10) == 0) /* a list of about as many as a tensor may have dimensions */
        snprintf(word, sizeof word, "%.*s", 2 * (int)(below(d, 3) ? 11 + below(d, 6) : below(d, 20)) + 1,
                 "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1");
    else if (below(d, 5))
        snprintf(word, sizeof word, "%" PRId64, edgy_integer(d));
    else
        snprintf(word, sizeof word, "%g", edgy_real(d));
    size_t length = strlen(word), changed = size - (end - start) + length;
    if (changed > room)
        return 0;
    memmove(bytes + start + length, bytes + end, size - end);
    memcpy(bytes + start, word, length); /* NOLINT(bugprone-not-null-terminated-result) */
    return changed;
}

/* Writes over what looks like a small number of this width and order. */
static size_t mutate_number(uint8_t *bytes, size_t size, dice *d) {
    size_t width = (size_t)2 << below(d, 3);
    bool big_endian = below(d, 2);
    for (int tries = 0; size >= width && tries < 200; tries++) {
        uint8_t *at = bytes + below(d, size - width + 1);
        uint64_t old = hd_load_unsigned(at, width, big_endian), value = (uint64_t)edgy_integer(d);
        if (old == 0 || old > 255)
            continue;
        for (size_t i = 0; i < width; i++)
            at[big_endian ? width - 1 - i : i] = (uint8_t)(value >> 8 * i);
        return size;
    }
    return 0;
}

size_t mutate(const target *chosen, uint8_t *bytes, size_t size, size_t room, uint64_t seed) {
    dice d = {.key = seed};
    if (chosen->message)
        return mutate_message(chosen->message, bytes, size, room, &d);
    return memchr(bytes, 0, size) && below(&d, 3) ? mutate_number(bytes, size, &d)
                                                  : mutate_text(bytes, size, room, &d);
}
