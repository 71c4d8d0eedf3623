/* The type bytes that the reader and the writer share. */
#ifndef HD_FORMATS_NIPPY_FORMS_H
#define HD_FORMATS_NIPPY_FORMS_H

#include "formats/nippy/nippy.h"

enum { HD_NIPPY_VECTOR_TAG = 21, HD_NIPPY_MAP_TAG = 30, HD_NIPPY_JAVA_HEADER_SIZE = 23 };

/* A kind of collection. tags[i] is followed by a count of hd_nippy_count_sizes[i] bytes; 0 marks a form that it
 * lacks. All have the last. */
typedef struct hd_nippy_family {
    hd_nippy_kind kind;
    uint8_t tags[4];
} hd_nippy_family;

static const uint8_t hd_nippy_count_sizes[4] = {0, 1, 2, 4};

/* NULL unless this is a collection's type byte; else *form is its place among the family's. */
const hd_nippy_family *hd_nippy_family_of(uint8_t tag, int *form);
/* What a Java serialisation stream holds before the length of an array of D, F, J, I or S; else NULL. */
const char *hd_nippy_java_header(char letter, size_t *element_size);
hd_nippy *hd_nippy_new(hd_nippy_tree *tree, hd_nippy_kind kind);

static inline uint64_t hd_nippy_unsigned(const char *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)bytes[i];
    return value;
}

static inline void hd_nippy_store(char *bytes, size_t size, uint64_t value) {
    for (size_t i = size; i-- > 0; value >>= 8)
        bytes[i] = (char)(value & 0xff);
}

/* A big-endian number of this size: D is a double, F a float, and any other letter a signed integer. */
double hd_nippy_number_at(const char *bytes, size_t size, char letter);

#endif
