/* Bytes to a tree. Every count is checked against the bytes that are left before anything is allocated. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "formats/nippy/forms.h"
#include "hardy/cortex.h"

/* A value takes far more memory than its one byte, which a compressor may have made from next to nothing. So
 * their number is bounded by the size of the file as it was given. */
enum { VALUES_A_BYTE = 2 };

typedef struct reader {
    const char *start, *at, *end;
    size_t values, free_values;
    hd_nippy_tree *tree;
    hd_error **err;
} reader;

static hd_status read_value(reader *r, int depth, hd_nippy **out);

static hd_status fail_cut_short(const reader *r) {
    return hd_fail(r->err, HD_E_FORMAT, "it ends within a value; it was cut short, so copy or save it again");
}

static hd_status take(reader *r, size_t size, const char **bytes) {
    *bytes = r->at;
    if (size > (size_t)(r->end - r->at))
        return fail_cut_short(r);
    r->at += size;
    return HD_OK;
}

static hd_status take_count(reader *r, size_t width, size_t *count) {
    const char *bytes;
    HD_TRY(take(r, width, &bytes));
    *count = hd_nippy_unsigned(bytes, width);
    return HD_OK;
}

static hd_status take_counted(reader *r, size_t width, const char **bytes, size_t *size) {
    HD_TRY(take_count(r, width, size));
    return take(r, *size, bytes);
}

/* Values that hold no others. `size` bytes follow the type byte; if `counted`, they count those after them. */
static const struct leaf {
    hd_nippy_kind kind;
    uint8_t size;
    bool counted;
    char letter;
} leaves[128] = {
#define FIXED(name, bytes)                                                                                     \
    { .kind = HD_NIPPY_##name, .size = (bytes) }
#define COUNTED(name, bytes)                                                                                   \
    { .kind = HD_NIPPY_##name, .size = (bytes), .counted = true }
    [3] = FIXED(NIL, 0),
    [8] = FIXED(BOOLEAN, 0),
    [9] = FIXED(BOOLEAN, 0),
    [0] = FIXED(NUMBER, 0),
    [55] = FIXED(NUMBER, 0),
    [40] = FIXED(NUMBER, 1),
    [100] = FIXED(NUMBER, 1),
    [41] = FIXED(NUMBER, 2),
    [101] = FIXED(NUMBER, 2),
    [42] = FIXED(NUMBER, 4),
    [102] = FIXED(NUMBER, 4),
    [43] = FIXED(NUMBER, 8),
    [60] = {HD_NIPPY_NUMBER, 4, .letter = 'F'},
    [61] = {HD_NIPPY_NUMBER, 8, .letter = 'D'},
    [34] = COUNTED(STRING, 0),
    [105] = COUNTED(STRING, 1),
    [16] = COUNTED(STRING, 2),
    [13] = COUNTED(STRING, 4),
    [106] = COUNTED(KEYWORD, 1),
    [14] = COUNTED(KEYWORD, 4),
    [10] = FIXED(OTHER, 2),   /* character */
    [90] = FIXED(OTHER, 8),   /* date */
    [91] = FIXED(OTHER, 16),  /* UUID */
    [56] = COUNTED(OTHER, 1), /* symbol */
    [57] = COUNTED(OTHER, 4),
    [53] = COUNTED(OTHER, 0), /* bytes */
    [7] = COUNTED(OTHER, 1),
    [15] = COUNTED(OTHER, 2),
    [2] = COUNTED(OTHER, 4),
    [47] = COUNTED(OTHER, 1), /* text for Clojure's reader */
    [51] = COUNTED(OTHER, 2),
    [52] = COUNTED(OTHER, 4),
};

static hd_status read_leaf(reader *r, uint8_t tag, hd_nippy *value) {
    const struct leaf *leaf = &leaves[tag];
    const char *bytes;
    size_t size = leaf->size;
    HD_TRY(leaf->counted ? take_counted(r, leaf->size, &bytes, &size) : take(r, size, &bytes));
    value->kind = leaf->kind;
    if (leaf->kind == HD_NIPPY_NUMBER || leaf->kind == HD_NIPPY_BOOLEAN)
        value->number = tag == 8 ? 1 : hd_nippy_number_at(bytes, size, leaf->letter);
    if (leaf->kind != HD_NIPPY_STRING && leaf->kind != HD_NIPPY_KEYWORD)
        return HD_OK;
    value->text = hd_arena_strndup(&r->tree->arena, bytes, size);
    return value->text ? HD_OK : hd_fail_memory(r->err);
}

static hd_status read_big_integer(reader *r, double *number) {
    const char *bytes;
    size_t size;
    HD_TRY(take_counted(r, 4, &bytes, &size));
    *number = size ? hd_nippy_number_at(bytes, 1, 'B') : 0;
    for (size_t i = 1; i < size; i++)
        *number = *number * 256 + (uint8_t)bytes[i];
    return HD_OK;
}

/* A big integer, which a ratio follows with its denominator and a decimal with its scale. */
static hd_status read_big_number(reader *r, uint8_t tag, hd_nippy *value) {
    double divisor = 1;
    const char *scale;
    value->kind = HD_NIPPY_NUMBER;
    HD_TRY(read_big_integer(r, &value->number));
    if (tag == 70)
        HD_TRY(read_big_integer(r, &divisor));
    if (tag == 62) {
        HD_TRY(take(r, 4, &scale));
        divisor = pow(10, hd_nippy_number_at(scale, 4, 'I'));
    }
    value->number = divisor != 0 ? value->number / divisor : NAN;
    return HD_OK;
}

/* Since Nippy 2.15 the stream is wrapped as an array of bytes. */
static hd_status read_java_object(reader *r, size_t width, bool is_wrapped, hd_nippy *value) {
    const char *name, *bytes;
    size_t length, size, wrapper = 0;
    HD_TRY(take_counted(r, width, &name, &length));
    const char *header = length == 2 && name[0] == '[' ? hd_nippy_java_header(name[1], &size) : NULL;
    if (!header)
        return hd_fail(r->err, HD_E_UNSUPPORTED,
                       "it holds a Java object of the class %.*s, and no such object is deserialised; save the "
                       "data again as Clojure's own values and arrays of doubles%s",
                       (int)hd_min((int64_t)length, 100), name,
                       memmem(name, length, "mikera", 6) ? ", as Cortex's model-upgrader does" : "");
    if (is_wrapped)
        HD_TRY(take_count(r, 1, &wrapper));
    HD_TRY(take(r, is_wrapped && wrapper < HD_COUNT(leaves) ? leaves[wrapper].size : 0, &bytes));
    HD_TRY(take(r, HD_NIPPY_JAVA_HEADER_SIZE, &bytes));
    if (memcmp(bytes, header, HD_NIPPY_JAVA_HEADER_SIZE) != 0)
        return hd_fail(r->err, HD_E_FORMAT, "at byte %td a Java array is damaged; copy or save the file again",
                       bytes - r->start);
    value->kind = HD_NIPPY_ARRAY;
    value->tag = (uint8_t)name[1];
    HD_TRY(take_count(r, 4, &value->count));
    return value->count > (size_t)(r->end - r->at) / size ? fail_cut_short(r)
                                                          : take(r, value->count * size, &bytes);
}

static hd_status spend(reader *r, size_t values) {
    if (values > (size_t)(r->end - r->at))
        return fail_cut_short(r);
    r->values += values;
    return hd_limit_check(HD_LIMIT_NODES, r->values > r->free_values ? r->values - r->free_values : 0,
                          "it expands to too many values for its size", r->err);
}

static hd_status read_items(reader *r, int depth, const hd_nippy_family *family, size_t count,
                            hd_nippy *value) {
    value->kind = family->kind;
    value->tag = family->tags[3];
    value->count = value->capacity = family->kind == HD_NIPPY_MAP ? 2 * count : count;
    HD_TRY(spend(r, value->count));
    value->items = hd_arena_alloc(&r->tree->arena, value->count, sizeof *value->items);
    if (!value->items)
        return hd_fail_memory(r->err);
    for (size_t i = 0; i < value->count; i++)
        HD_TRY(read_value(r, depth + 1, &value->items[i]));
    return HD_OK;
}

/* Metadata and a record's class come before a value, and become part of its bytes. */
static hd_status read_prefixed(reader *r, int depth, uint8_t tag, hd_nippy *value) {
    hd_nippy *inner;
    const char *start = value->bytes, *name;
    size_t length;
    HD_TRY(spend(r, tag == 25 ? 2 : 1));
    HD_TRY(tag == 25 ? read_value(r, depth + 1, &inner) : take_counted(r, tag == 48 ? 1 : 2, &name, &length));
    HD_TRY(read_value(r, depth + 1, &inner));
    *value = *inner;
    value->size += (size_t)(inner->bytes - start);
    value->bytes = start;
    return HD_OK;
}

static hd_status read_simple(reader *r, int depth, uint8_t tag, hd_nippy *value) {
    hd_nippy *text;
    if (tag < HD_COUNT(leaves) && leaves[tag].kind)
        return read_leaf(r, tag, value);
    if (tag == 44 || tag == 45 || tag == 62 || tag == 70)
        return read_big_number(r, tag, value);
    if (tag == 46 || tag == 50 || tag == 75 || tag == 76)
        return read_java_object(r, tag == 46 || tag == 75 ? 1 : 2, tag >= 75, value);
    if (tag == 58 || tag == 71) { /* a regular expression or a URI */
        HD_TRY(spend(r, 1));
        return read_value(r, depth + 1, &text);
    }
    return hd_fail(r->err, HD_E_FORMAT,
                   "at byte %td of its data is a value of the unknown type %d; the file is damaged, or holds a "
                   "custom type, or must be saved again with Nippy 2.13",
                   r->at - 1 - r->start, (int8_t)tag);
}

static hd_status read_value(reader *r, int depth, hd_nippy **out) {
    HD_TRY(hd_limit_check(HD_LIMIT_NESTING, (uint64_t)depth, "its values are nested too deeply", r->err));
    hd_nippy *value = *out = hd_nippy_new(r->tree, HD_NIPPY_OTHER);
    if (!value)
        return hd_fail_memory(r->err);
    HD_TRY(take(r, 1, &value->bytes));
    uint8_t tag = (uint8_t)value->bytes[0];
    if (tag == 25 || tag == 48 || tag == 49)
        return read_prefixed(r, depth, tag, value);
    int form;
    bool is_tuple = tag == 113 || tag == 114; /* a vector of two or three */
    const hd_nippy_family *family = hd_nippy_family_of(is_tuple ? HD_NIPPY_VECTOR_TAG : tag, &form);
    if (family) {
        size_t count = tag - 111U;
        if (!is_tuple)
            HD_TRY(take_count(r, hd_nippy_count_sizes[form], &count));
        return read_items(r, depth, family, count, value);
    }
    HD_TRY(read_simple(r, depth, tag, value));
    value->size = (size_t)(r->at - value->bytes);
    return HD_OK;
}

hd_status hd_nippy_parse(hd_buffer *contents, hd_nippy_tree *tree, hd_error **err) {
    size_t free_values = VALUES_A_BYTE * contents->size;
    HD_TRY(hd_nippy_expand(contents, err));
    const char *start = contents->data;
    reader r = {start, start + HD_NIPPY_HEADER_SIZE, start + contents->size, 0, free_values, tree, err};
    HD_TRY(read_value(&r, 0, &tree->root));
    if (r.at != r.end)
        return hd_fail(err, HD_E_FORMAT, "%td bytes follow its one value; copy or save it again", r.end - r.at);
    return HD_OK;
}

hd_status hd_nippy_recode(const void *bytes, size_t size, bool compress, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(bytes, err);
    hd_buffer contents = {0};
    hd_nippy_tree tree = {0};
    hd_buffer_append(&contents, bytes, size);
    hd_status status = contents.failed ? hd_fail_memory(err) : hd_nippy_parse(&contents, &tree, err);
    hd_arena_free(&tree.arena);
    if (status == HD_OK && compress)
        status = hd_nippy_compress(&contents, err);
    if (status == HD_OK)
        status = hd_nippy_give_bytes(&contents, out, err);
    hd_buffer_free(&contents);
    return status;
}
