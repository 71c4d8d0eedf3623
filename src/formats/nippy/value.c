/* Looking into a tree, changing it and encoding it. */
#include <string.h>

#include "base/error.h"
#include "formats/nippy/forms.h"
#include "tensor/element.h"

static const hd_nippy_family families[] = {
    {HD_NIPPY_SEQUENCE, {17, 110, 69, HD_NIPPY_VECTOR_TAG}},
    {HD_NIPPY_SEQUENCE, {18, 111, 32, 23}}, /* set */
    {HD_NIPPY_SEQUENCE, {35, 36, 54, 20}},  /* list */
    {HD_NIPPY_SEQUENCE, {37, 38, 39, 24}},  /* lazy sequence */
    {HD_NIPPY_SEQUENCE, {0, 0, 0, 28}},     /* sorted set */
    {HD_NIPPY_SEQUENCE, {0, 0, 0, 26}},     /* queue */
    {HD_NIPPY_SEQUENCE, {0, 0, 0, 115}},    /* array of objects */
    {HD_NIPPY_MAP, {19, 112, 33, HD_NIPPY_MAP_TAG}},
    {HD_NIPPY_MAP, {0, 0, 0, 31}}, /* sorted */
};

const hd_nippy_family *hd_nippy_family_of(uint8_t tag, int *form) {
    for (size_t i = 0; tag != 0 && i < HD_COUNT(families); i++)
        for (*form = 0; *form < 4; ++*form)
            if (families[i].tags[*form] == tag)
                return &families[i];
    return NULL;
}

#define JAVA_HEADER(letter, version) "\xac\xed\0\5\x75\x72\0\2[" letter version "\2\0\0\x78\x70"

const char *hd_nippy_java_header(char letter, size_t *element_size) {
    static const struct {
        const char *header;
        size_t element_size;
    } arrays[] = {
        {JAVA_HEADER("D", "\x3e\xa6\x8c\x14\xab\x63\x5a\x1e"), 8},
        {JAVA_HEADER("F", "\x0b\x9c\x81\x89\x22\xe0\x0c\x42"), 4},
        {JAVA_HEADER("J", "\x78\x20\x04\xb5\x12\xb1\x75\x93"), 8},
        {JAVA_HEADER("I", "\x4d\xba\x60\x26\x76\xea\xb2\xa5"), 4},
        {JAVA_HEADER("S", "\xef\x83\x2e\x06\xe5\x5d\xb0\xfa"), 2},
    };
    for (size_t i = 0; i < HD_COUNT(arrays); i++) {
        *element_size = arrays[i].element_size;
        if (arrays[i].header[9] == letter)
            return arrays[i].header;
    }
    return NULL;
}

double hd_nippy_number_at(const char *bytes, size_t size, char letter) {
    uint64_t bits = hd_nippy_unsigned(bytes, size), sign = size ? (uint64_t)1 << (8 * size - 1) : 0;
    if (letter == 'D') {
        double real;
        memcpy(&real, &bits, sizeof real);
        return real;
    }
    if (letter == 'F') {
        float real;
        memcpy(&real, &(uint32_t){(uint32_t)bits}, sizeof real);
        return real;
    }
    return (double)(int64_t)((bits ^ sign) - sign);
}

double hd_nippy_element(const hd_nippy *array, size_t index) {
    char letter = (char)array->tag;
    size_t size = letter == 'D' || letter == 'J' ? 8 : letter == 'S' ? 2 : 4;
    return hd_nippy_number_at(array->bytes + array->size - (array->count - index) * size, size, letter);
}

/* The place of the key among the items, or their count. */
static size_t find_key(const hd_nippy *map, const char *keyword) {
    size_t at = 0;
    while (at + 1 < map->count &&
           (map->items[at]->kind != HD_NIPPY_KEYWORD || strcmp(map->items[at]->text, keyword) != 0))
        at += 2;
    return at + 1 < map->count ? at : map->count;
}

hd_nippy *hd_nippy_get(const hd_nippy *map, const char *keyword) {
    if (!hd_nippy_is(map, HD_NIPPY_MAP))
        return NULL;
    size_t at = find_key(map, keyword);
    return at < map->count && map->items[at + 1]->kind != HD_NIPPY_NIL ? map->items[at + 1] : NULL;
}

const char *hd_nippy_name(const hd_nippy *value) {
    return hd_nippy_is(value, HD_NIPPY_KEYWORD) || hd_nippy_is(value, HD_NIPPY_STRING) ? value->text : NULL;
}

static void *allocate(hd_nippy_tree *tree, size_t count, size_t size) {
    void *block = tree->failed ? NULL : hd_arena_alloc(&tree->arena, count, size);
    tree->failed = !block;
    return block;
}

hd_nippy *hd_nippy_new(hd_nippy_tree *tree, hd_nippy_kind kind) {
    hd_nippy *value = allocate(tree, 1, sizeof *value);
    if (value)
        value->kind = kind;
    return value;
}

/* *payload has room for `size` bytes after the type byte, and then a NUL. */
static hd_nippy *new_leaf(hd_nippy_tree *tree, hd_nippy_kind kind, uint8_t tag, size_t size, char **payload) {
    hd_nippy *value = hd_nippy_new(tree, kind);
    char *bytes = allocate(tree, size + 2, 1);
    if (!value || !bytes)
        return NULL;
    bytes[0] = (char)tag;
    *payload = bytes + 1;
    value->bytes = bytes;
    value->size = size + 1;
    return value;
}

hd_nippy *hd_nippy_nil(hd_nippy_tree *tree) {
    char *payload;
    return new_leaf(tree, HD_NIPPY_NIL, 3, 0, &payload);
}

hd_nippy *hd_nippy_integer(hd_nippy_tree *tree, int64_t value) {
    char *payload;
    bool is_small = value >= INT8_MIN && value <= INT8_MAX;
    hd_nippy *number = new_leaf(tree, HD_NIPPY_NUMBER, is_small ? 100 : 43, is_small ? 1 : 8, &payload);
    if (number) {
        hd_nippy_store(payload, number->size - 1, (uint64_t)value);
        number->number = (double)value;
    }
    return number;
}

hd_nippy *hd_nippy_keyword(hd_nippy_tree *tree, const char *text) {
    char *payload;
    size_t length = strlen(text), width = length <= INT8_MAX ? 1 : 4;
    hd_nippy *keyword = new_leaf(tree, HD_NIPPY_KEYWORD, width == 1 ? 106 : 14, width + length, &payload);
    if (keyword) {
        hd_nippy_store(payload, width, length);
        keyword->text = memcpy(payload + width, text, length + 1);
    }
    return keyword;
}

hd_nippy *hd_nippy_doubles(hd_nippy_tree *tree, const hd_view *view, int64_t first, int64_t count) {
    static const char class_name[] = {2, '[', 'D'};
    enum { BEFORE_COUNT = sizeof class_name + HD_NIPPY_JAVA_HEADER_SIZE };
    char *payload;
    size_t size;
    const char *header = hd_nippy_java_header('D', &size);
    hd_nippy *array = new_leaf(tree, HD_NIPPY_ARRAY, 46, BEFORE_COUNT + 4 + (size_t)count * size, &payload);
    if (!array || !header)
        return NULL;
    array->tag = 'D';
    array->count = (size_t)count;
    memcpy(payload, class_name, sizeof class_name);
    memcpy(payload + sizeof class_name, header, HD_NIPPY_JAVA_HEADER_SIZE);
    hd_nippy_store(payload + BEFORE_COUNT, 4, array->count);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &(double){hd_get_real(view, first + i)}, sizeof bits);
        hd_nippy_store(payload + BEFORE_COUNT + 4 + (size_t)i * sizeof bits, sizeof bits, bits);
    }
    return array;
}

hd_nippy *hd_nippy_collection(hd_nippy_tree *tree, hd_nippy_kind kind) {
    hd_nippy *collection = hd_nippy_new(tree, kind);
    if (collection)
        collection->tag = kind == HD_NIPPY_MAP ? HD_NIPPY_MAP_TAG : HD_NIPPY_VECTOR_TAG;
    return collection;
}

void hd_nippy_append(hd_nippy_tree *tree, hd_nippy *collection, hd_nippy *item) {
    if (!collection || !item || tree->failed)
        return;
    if (collection->count == collection->capacity) {
        size_t capacity = 2 * collection->capacity + 8;
        hd_nippy **items = allocate(tree, capacity, sizeof *items);
        if (!items)
            return;
        for (size_t i = 0; i < collection->count; i++)
            items[i] = collection->items[i];
        collection->items = items;
        collection->capacity = capacity;
    }
    collection->items[collection->count++] = item;
}

hd_nippy *hd_nippy_put(hd_nippy_tree *tree, hd_nippy *map, const char *keyword, hd_nippy *value) {
    if (!map || !value)
        return value;
    size_t at = find_key(map, keyword);
    if (at < map->count) {
        map->items[at + 1] = value;
    } else {
        hd_nippy_append(tree, map, hd_nippy_keyword(tree, keyword));
        hd_nippy_append(tree, map, value);
    }
    return value;
}

void hd_nippy_remove(hd_nippy *map, const char *keyword) {
    size_t at = hd_nippy_is(map, HD_NIPPY_MAP) ? find_key(map, keyword) : SIZE_MAX;
    if (!map || at >= map->count)
        return;
    map->count -= 2;
    memmove(map->items + at, map->items + at + 2, (map->count - at) * sizeof *map->items);
}

static bool is_collection(const hd_nippy *value) {
    return value->kind == HD_NIPPY_SEQUENCE || value->kind == HD_NIPPY_MAP;
}

static void detach(hd_nippy_tree *tree, hd_nippy *value) {
    char *copy = value->size ? allocate(tree, value->size, 1) : NULL;
    value->bytes = copy ? memcpy(copy, value->bytes, value->size) : NULL;
    for (size_t i = 0; is_collection(value) && i < value->count && !tree->failed; i++)
        detach(tree, value->items[i]);
}

void hd_nippy_detach(hd_nippy_tree *tree) {
    detach(tree, tree->root);
}

static void encode(const hd_nippy *value, hd_buffer *out) {
    hd_buffer_append(out, value->bytes, value->size);
    if (!is_collection(value))
        return;
    int form;
    const hd_nippy_family *family = hd_nippy_family_of(value->tag, &form);
    size_t count = value->kind == HD_NIPPY_MAP ? value->count / 2 : value->count;
    form = family->tags[0] == 0 || count > INT16_MAX ? 3 : count > INT8_MAX ? 2 : count > 0;
    char head[5] = {(char)family->tags[form]};
    hd_nippy_store(head + 1, hd_nippy_count_sizes[form], count);
    hd_buffer_append(out, head, 1U + hd_nippy_count_sizes[form]);
    for (size_t i = 0; i < value->count; i++)
        encode(value->items[i], out);
}

hd_status hd_nippy_encode(const hd_nippy_tree *tree, hd_buffer *contents, hd_error **err) {
    if (tree->failed)
        return hd_fail_memory(err);
    hd_buffer_append(contents, "NPY\0", HD_NIPPY_HEADER_SIZE);
    encode(tree->root, contents);
    return contents->failed ? hd_fail_memory(err) : HD_OK;
}
