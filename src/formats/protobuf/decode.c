#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "formats/protobuf/wire.h"

size_t hd_pb_item_size(const hd_pb_field *field) {
    static const size_t sizes[] = {[HD_PB_VARINT] = sizeof(int64_t),
                                   [HD_PB_FLOAT] = sizeof(float),
                                   [HD_PB_DOUBLE] = sizeof(double),
                                   [HD_PB_STRING] = sizeof(char *),
                                   [HD_PB_BYTES] = sizeof(hd_pb_bytes)};
    return field->type == HD_PB_MESSAGE ? field->message->size : sizes[field->type];
}

void *hd_pb_extend(hd_arena *arena, void *list, size_t count, size_t item_size) {
    hd_pb_any_list any;
    memcpy(&any, list, sizeof any);
    if (!any.items || any.count + count > any.capacity) {
        any.capacity = any.count + (count > any.count ? count : any.count);
        char *items = hd_arena_alloc(arena, any.capacity, item_size);
        if (!items)
            return NULL;
        if (any.items)
            memcpy(items, any.items, any.count * item_size);
        any.items = items;
    }
    any.count += count;
    memcpy(list, &any, sizeof any);
    return any.items + (any.count - count) * item_size;
}

void *hd_pb_next_item(hd_arena *arena, const hd_pb_field *field, char *slot) {
    void *item;
    if (field->label != HD_PB_SINGLE) {
        item = hd_pb_extend(arena, slot, 1, hd_pb_item_size(field));
    } else if (field->type == HD_PB_MESSAGE) {
        memcpy(&item, slot, sizeof item);
        if (item)
            return item;
        item = hd_arena_alloc(arena, 1, field->message->size);
        memcpy(slot, &item, sizeof item);
    } else {
        if (hd_pb_wire_type(field->type) != WIRE_SIZED)
            *(bool *)(slot + hd_pb_presence_offset(field->type)) = true;
        return slot;
    }
    if (item && field->type == HD_PB_MESSAGE && field->message->defaults)
        memcpy(item, field->message->defaults, field->message->size);
    return item;
}

/* The bytes that are left of one message, and what to call them in an error. */
typedef struct reader {
    const uint8_t *file, *at, *end;
    const hd_pb_message *table;
    const hd_pb_field *field; /* NULL outside the known ones */
    int depth;
    hd_arena *arena;
    hd_error **err;
} reader;

#define DAMAGED(r, problem)                                                                                    \
    hd_fail((r)->err, HD_E_FORMAT, "at byte %td, in %s%s%s: %s", (r)->at - (r)->file, (r)->table->name,        \
            (r)->field ? "." : "", (r)->field ? (r)->field->name : "", problem)

static hd_status check_depth(const reader *r, int depth, const char *what) {
    hd_status status = hd_limit_check(HD_LIMIT_NESTING, (uint64_t)depth, what, r->err);
    return hd_error_within(r->err, status, "at byte %td, in %s", r->at - r->file, r->table->name);
}

#define CUT_SHORT "the data ends too soon; the file is truncated or damaged"

static hd_status read_varint(reader *r, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (r->at == r->end)
            return DAMAGED(r, CUT_SHORT);
        uint8_t byte = *r->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return HD_OK;
    }
    return DAMAGED(r, "a number is longer than ten bytes; the file is damaged");
}

static hd_status read_tag(reader *r, uint64_t *number, int *wire) {
    uint64_t tag;
    HD_TRY(read_varint(r, &tag));
    *number = tag >> 3;
    *wire = (int)(tag & 7);
    if (*number == 0 || tag > UINT32_MAX || *wire > WIRE_FIXED32)
        return DAMAGED(r, "this is not the start of a field; the file is damaged");
    return HD_OK;
}

/* Splits off the bytes of a value of a fixed or a stated size. */
static hd_status read_span(reader *r, int wire, reader *span) {
    uint64_t size = wire == WIRE_FIXED32 ? 4 : 8;
    if (wire == WIRE_SIZED)
        HD_TRY(read_varint(r, &size));
    if (size > (uint64_t)(r->end - r->at))
        return DAMAGED(r, CUT_SHORT);
    *span = *r;
    span->end = r->at += size;
    return HD_OK;
}

static hd_status skip_value(reader *r, uint64_t number, int wire, int depth) {
    uint64_t inner;
    reader span;
    if (wire == WIRE_VARINT)
        return read_varint(r, &inner);
    if (wire == WIRE_GROUP_END)
        return DAMAGED(r, "a group ends that never began; the file is damaged");
    if (wire != WIRE_GROUP)
        return read_span(r, wire, &span);
    HD_TRY(check_depth(r, depth + 1, "groups are nested too deeply"));
    for (;;) {
        HD_TRY(read_tag(r, &inner, &wire));
        if (wire == WIRE_GROUP_END && inner == number)
            return HD_OK;
        HD_TRY(skip_value(r, inner, wire, depth + 1));
    }
}

static hd_status read_message(reader *r, char *message);

static hd_status read_item(reader *r, void *item) {
    hd_pb_type type = r->field->type;
    if (type == HD_PB_VARINT)
        return read_varint(r, item);
    reader span;
    HD_TRY(read_span(r, hd_pb_wire_type(type), &span));
    size_t size = (size_t)(span.end - span.at);
    switch (type) {
    case HD_PB_STRING:
        if (memchr(span.at, 0, size))
            return DAMAGED(&span, "the text holds a zero byte; the file is damaged");
        *(const char **)item = hd_arena_strndup(r->arena, (const char *)span.at, size);
        return *(const char **)item ? HD_OK : hd_fail_memory(r->err);
    case HD_PB_BYTES:
        *(hd_pb_bytes *)item = (hd_pb_bytes){span.at, size};
        return HD_OK;
    case HD_PB_MESSAGE:
        HD_TRY(check_depth(&span, ++span.depth, "messages are nested too deeply"));
        span.table = r->field->message;
        return read_message(&span, item);
    default:
        memcpy(item, span.at, size);
        return HD_OK;
    }
}

static hd_status read_packed(reader *r, void *list) {
    reader span;
    HD_TRY(read_span(r, WIRE_SIZED, &span));
    size_t bytes = (size_t)(span.end - span.at), item_size = hd_pb_item_size(r->field), count = 0;
    if (bytes == 0)
        return HD_OK;
    bool varints = r->field->type == HD_PB_VARINT;
    if (varints ? span.end[-1] >= 0x80 : bytes % item_size != 0)
        return DAMAGED(&span, "the list ends within a number; the file is damaged");
    for (size_t i = 0; varints && i < bytes; i++)
        count += span.at[i] < 0x80;
    void *items = hd_pb_extend(r->arena, list, varints ? count : bytes / item_size, item_size);
    if (!items)
        return hd_fail_memory(r->err);
    if (!varints)
        memcpy(items, span.at, bytes);
    for (size_t i = 0; i < count; i++)
        HD_TRY(read_varint(&span, (uint64_t *)items + i));
    return HD_OK;
}

static hd_status read_field(reader *r, int wire, char *slot) {
    const hd_pb_field *field = r->field;
    int expected = hd_pb_wire_type(field->type);
    bool repeated = field->label != HD_PB_SINGLE;
    if (repeated && wire == WIRE_SIZED && expected != WIRE_SIZED)
        return read_packed(r, slot);
    if (wire != expected)
        return DAMAGED(r, "the value is of the wrong kind; the file is damaged or of another format");
    void *item = hd_pb_next_item(r->arena, field, slot);
    return item ? read_item(r, item) : hd_fail_memory(r->err);
}

static hd_status read_message(reader *r, char *message) {
    while (r->at < r->end) {
        uint64_t number;
        int wire;
        r->field = NULL;
        HD_TRY(read_tag(r, &number, &wire));
        const hd_pb_field *field = r->table->fields;
        while (field->name && field->number != number)
            field++;
        r->field = field->name ? field : NULL;
        HD_TRY(r->field ? read_field(r, wire, message + field->offset) : skip_value(r, number, wire, r->depth));
    }
    return HD_OK;
}

hd_status hd_pb_decode(const hd_pb_message *table, const void *bytes, size_t size, hd_arena *arena,
                       void *message, hd_error **err) {
    if (size == 0)
        return HD_OK;
    const uint8_t *file = bytes;
    return read_message(&(reader){file, file, file + size, table, NULL, 0, arena, err}, message);
}
