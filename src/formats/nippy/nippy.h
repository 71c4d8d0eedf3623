/* Nippy 2.13, Clojure's binary format for plain data, as a tree of values. What is read and not changed is
 * written back byte for byte. No Java object is ever deserialised: arrays of numbers are recognised by their
 * fixed header, and any other class is refused. */
#ifndef HD_FORMATS_NIPPY_NIPPY_H
#define HD_FORMATS_NIPPY_NIPPY_H

#include "base/memory.h"
#include "base/text.h"
#include "tensor/view.h"

typedef enum hd_nippy_kind {
    HD_NIPPY_NIL = 1,
    HD_NIPPY_BOOLEAN,
    HD_NIPPY_NUMBER,
    HD_NIPPY_STRING,
    HD_NIPPY_KEYWORD,
    HD_NIPPY_SEQUENCE, /* a vector, a list or a set */
    HD_NIPPY_MAP,      /* its items are a key and a value in turn */
    HD_NIPPY_ARRAY,    /* of Java's numbers */
    HD_NIPPY_OTHER     /* a date, a symbol and so on, which is only kept */
} hd_nippy_kind;

typedef struct hd_nippy hd_nippy;
struct hd_nippy {
    hd_nippy_kind kind;
    uint8_t tag;            /* of a collection: its type byte for any count; of an array: Java's letter */
    size_t count, capacity; /* of items or elements */
    union {
        double number;    /* 1 or 0 for a boolean */
        const char *text; /* a keyword's is without the colon */
        hd_nippy **items;
    };
    /* Its encoding; of a collection, only the metadata or the record's name that comes first. */
    const char *bytes;
    size_t size;
};

/* Owns values. Zeroed is empty. After one failed allocation `failed` is set, and makers give NULL. */
typedef struct hd_nippy_tree {
    hd_arena arena;
    hd_nippy *root;
    bool failed;
} hd_nippy_tree;

enum { HD_NIPPY_HEADER_SIZE = 4 };

bool hd_is_nippy(const hd_buffer *contents);
/* These two turn a file's bytes into those of the same file without compression, and back. A small file is not
 * compressed, nor is any in a build without LZ4. */
hd_status hd_nippy_expand(hd_buffer *contents, hd_error **err);
hd_status hd_nippy_compress(hd_buffer *contents, hd_error **err);
/* Expands the contents, which must outlive the tree, and reads their one value. */
hd_status hd_nippy_parse(hd_buffer *contents, hd_nippy_tree *tree, hd_error **err);
/* Copies what the tree still holds of those contents, so that they can be freed. */
void hd_nippy_detach(hd_nippy_tree *tree);
/* Fills an empty buffer with a file that is not compressed. */
hd_status hd_nippy_encode(const hd_nippy_tree *tree, hd_buffer *contents, hd_error **err);

/* Hands the bytes to a uint8 vector. They stay in the buffer if that fails. */
hd_status hd_nippy_give_bytes(hd_buffer *contents, hd_tensor **out, hd_error **err);

/* Readers, which all take NULL. */
static inline bool hd_nippy_is(const hd_nippy *value, hd_nippy_kind kind) {
    return value && value->kind == kind;
}

/* The value under a keyword; NULL if it is absent or nil, or this is no map. */
hd_nippy *hd_nippy_get(const hd_nippy *map, const char *keyword);
/* The text of a keyword or a string, else NULL. */
const char *hd_nippy_name(const hd_nippy *value);
double hd_nippy_element(const hd_nippy *array, size_t index);

/* Makers. Those that take a value do nothing if it is NULL. */
hd_nippy *hd_nippy_nil(hd_nippy_tree *tree);
hd_nippy *hd_nippy_integer(hd_nippy_tree *tree, int64_t value);
hd_nippy *hd_nippy_keyword(hd_nippy_tree *tree, const char *text);
/* A Java array of doubles, from `count` elements of a contiguous view on the host. */
hd_nippy *hd_nippy_doubles(hd_nippy_tree *tree, const hd_view *view, int64_t first, int64_t count);
/* An empty map, or for HD_NIPPY_SEQUENCE an empty vector. */
hd_nippy *hd_nippy_collection(hd_nippy_tree *tree, hd_nippy_kind kind);
void hd_nippy_append(hd_nippy_tree *tree, hd_nippy *collection, hd_nippy *item);
/* Adds or replaces the value under a keyword, and gives it back. */
hd_nippy *hd_nippy_put(hd_nippy_tree *tree, hd_nippy *map, const char *keyword, hd_nippy *value);
void hd_nippy_remove(hd_nippy *map, const char *keyword);

#endif
