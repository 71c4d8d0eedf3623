/* Protocol buffers, driven by tables. A message is a plain struct, and its table says where each field lies.
 * A zeroed struct is the empty message, unless its table has defaults. */
#ifndef HD_FORMATS_PROTOBUF_H
#define HD_FORMATS_PROTOBUF_H

#include <stdio.h>

#include "base/memory.h"

/* clang-format off */
typedef enum hd_pb_type { /* a single field is   a repeated one is a list of */
    HD_PB_VARINT = 1,     /* hd_pb_int           int64_t; for all integers, enums and bools */
    HD_PB_FLOAT,          /* hd_pb_float         float */
    HD_PB_DOUBLE,         /* hd_pb_double        double */
    HD_PB_STRING,         /* const char *        the same; NULL if absent, as are the next two */
    HD_PB_BYTES,          /* hd_pb_bytes         the same */
    HD_PB_MESSAGE         /* a pointer           structs */
} hd_pb_type;

typedef struct hd_pb_int { int64_t value; bool present; } hd_pb_int;
typedef struct hd_pb_float { float value; bool present; } hd_pb_float;
typedef struct hd_pb_double { double value; bool present; } hd_pb_double;
typedef struct hd_pb_bytes { const void *data; size_t size; } hd_pb_bytes;
#define HD_PB_LIST(type) struct { __typeof__(type) *items; size_t count, capacity; }
/* clang-format on */

/* The last two differ in how they are written; either is read in both ways. */
typedef enum hd_pb_label { HD_PB_SINGLE, HD_PB_REPEATED, HD_PB_PACKED } hd_pb_label;

/* What the text form allows a varint to be. */
typedef enum hd_pb_range { HD_PB_INT64, HD_PB_INT32, HD_PB_UINT32, HD_PB_BOOL } hd_pb_range;

/* Lists of them end at one with no name. */
typedef struct hd_pb_choice {
    const char *name;
    int64_t value;
} hd_pb_choice;

typedef struct hd_pb_field {
    const char *name;
    uint32_t number; /* 0 for a field that only the text form has */
    hd_pb_label label;
    hd_pb_type type;
    size_t offset;
    const struct hd_pb_message *message;
    hd_pb_range range;
    /* Of an enum. On a string they make an open one, which holds the name and may have any other. */
    const hd_pb_choice *choices;
} hd_pb_field;

/* Where the text form has a message. The line is 0 for one that came from elsewhere. */
typedef struct hd_pb_origin {
    int line, column;
    /* In a tolerant message: the error for the first unknown field within it, or NULL. */
    const char *stray;
} hd_pb_origin;

typedef struct hd_pb_message {
    const char *name;
    size_t size;
    const hd_pb_field *fields; /* they end at one with no name */
    const void *defaults;      /* what the readers start a nested message from; NULL for zeros */
    bool has_origin;           /* the struct begins with an hd_pb_origin */
    bool tolerant;             /* unknown fields of the text form are skipped, and noted in the origin */
} hd_pb_message;

/* clang-format off */
#define HD_PB_FIELD(owner, member, tag, how_many, kind) \
    {#member, tag, HD_PB_##how_many, HD_PB_##kind, .offset = offsetof(owner, member)}
#define HD_PB_CHILD(owner, member, tag, how_many, table) \
    {#member, tag, HD_PB_##how_many, HD_PB_MESSAGE, offsetof(owner, member), .message = &(table)}
#define HD_PB_TABLE(name, owner, ...) {name, sizeof(owner), .fields = (const hd_pb_field[]){__VA_ARGS__, {0}}}
/* clang-format on */

/* The size of one item of a repeated field. */
size_t hd_pb_item_size(const hd_pb_field *field);
/* Adds zeroed items to an HD_PB_LIST, which may move it, and gives the first. NULL if memory ran out. */
void *hd_pb_extend(hd_arena *arena, void *list, size_t count, size_t item_size);
#define HD_PB_APPEND(arena, list)                                                                              \
    ((__typeof__((list).items))hd_pb_extend(arena, &(list), 1, sizeof(__typeof__(*(list).items))))

/* Merges the binary form into *message. Bytes fields point into `bytes`, and all else into the arena. Unknown
 * fields are skipped. An error gives the offset, the message and the field. */
hd_status hd_pb_decode(const hd_pb_message *table, const void *bytes, size_t size, hd_arena *arena,
                       void *message, hd_error **err);

/* The same for the text form, which ends at a NUL and is copied. Unknown fields are refused, as are single ones
 * that come twice. An error begins with "PATH:LINE:COLUMN: ". */
hd_status hd_pb_parse(const hd_pb_message *table, const char *text, const char *path, hd_arena *arena,
                      void *message, hd_error **err);

uint64_t hd_pb_encoded_size(const hd_pb_message *table, const void *message);
/* Bytes fields go to the stream from where they lie. Write errors stay in the stream. */
void hd_pb_encode(const hd_pb_message *table, const void *message, FILE *stream);

#endif
