#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "formats/protobuf/protobuf.h"
#include "support/testing.h"

typedef struct tree {
    hd_pb_int count;
    const char *name;
    HD_PB_LIST(int64_t) packed, loose;
    hd_pb_float single;
    hd_pb_double wide;
    HD_PB_LIST(float) floats;
    hd_pb_bytes blob;
    struct tree *child;
    HD_PB_LIST(struct tree) children;
} tree;

/* clang-format off */
static const hd_pb_message table = HD_PB_TABLE("Tree", tree,
    HD_PB_FIELD(tree, count, 1, SINGLE, VARINT),
    HD_PB_FIELD(tree, name, 2, SINGLE, STRING),
    HD_PB_FIELD(tree, packed, 3, PACKED, VARINT),
    HD_PB_FIELD(tree, loose, 4, REPEATED, VARINT),
    HD_PB_FIELD(tree, single, 5, SINGLE, FLOAT),
    HD_PB_FIELD(tree, wide, 6, SINGLE, DOUBLE),
    HD_PB_FIELD(tree, floats, 7, PACKED, FLOAT),
    HD_PB_FIELD(tree, blob, 8, SINGLE, BYTES),
    HD_PB_CHILD(tree, child, 9, SINGLE, table),
    HD_PB_CHILD(tree, children, 300, REPEATED, table));
/* clang-format on */

static const char every_field[] = "\x08\x96\x01"
                                  "\x12\x02hi"
                                  "\x1a\x0b\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
                                  "\x20\x05\x20\x06"
                                  "\x2d\x00\x00\xc0\x3f"
                                  "\x31\x00\x00\x00\x00\x00\x00\x04\xc0"
                                  "\x3a\x08\x00\x00\x80\x3f\x00\x00\x00\x40"
                                  "\x42\x02\x00\x01"
                                  "\x4a\x02\x08\x00"
                                  "\xe2\x12\x00\xe2\x12\x02\x08\x07";

static hd_arena arena;
static tree decoded;

static hd_status decode(const void *bytes, size_t size, hd_error **err) {
    hd_arena_free(&arena);
    decoded = (tree){0};
    hd_status status = hd_pb_decode(&table, bytes, size, &arena, &decoded, err);
    if (status != HD_OK)
        hd_arena_free(&arena);
    return status;
}

#define DECODE(literal) decode(literal, sizeof(literal) - 1, ERR)

static void every_type_is_read_and_written_back(void **state) {
    (void)state;
    assert_ok(DECODE(every_field));
    assert_int_equal(decoded.count.value, 150);
    assert_string_equal(decoded.name, "hi");
    assert_memory_equal(decoded.packed.items, ((int64_t[]){3, -1}), 16);
    assert_memory_equal(decoded.loose.items, ((int64_t[]){5, 6}), 16);
    assert_true(decoded.single.value == 1.5F && decoded.wide.value == -2.5 && decoded.floats.items[1] == 2);
    assert_ptr_equal(decoded.blob.data, memmem(every_field, sizeof every_field, "\x42\x02", 2) + 2);
    assert_true(decoded.child->count.present && !decoded.children.items[0].count.present);
    assert_int_equal(decoded.children.items[1].count.value, 7);

    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    hd_pb_encode(&table, &decoded, stream);
    fclose(stream);
    assert_int_equal(size, sizeof every_field - 1);
    assert_int_equal(size, hd_pb_encoded_size(&table, &decoded));
    assert_memory_equal(bytes, every_field, size);
    free(bytes);
    hd_arena_free(&arena);
}

static void other_writers_choices_are_read(void **state) {
    (void)state;
    assert_ok(DECODE("\x18\x01\x1a\x02\x02\x03\x18\x04\x22\x01\x09\x1a\x00"));
    assert_int_equal(decoded.packed.count, 4);
    assert_memory_equal(decoded.packed.items, ((int64_t[]){1, 2, 3, 4}), 32);
    assert_int_equal(decoded.loose.items[0], 9);

    /* The last single value wins, and messages merge. */
    assert_ok(DECODE("\x08\x01\x4a\x02\x08\x05\x08\x02\x4a\x03\x12\x01x"));
    assert_true(decoded.count.value == 2 && decoded.child->count.value == 5);
    assert_string_equal(decoded.child->name, "x");

    /* Unknown fields of each wire type, a group among them. */
    assert_ok(DECODE("\x50\x81\x01\x51........\x52\x02..\x53\x08\x09\x5b\x5c\x54\x55....\x08\x03"));
    assert_int_equal(decoded.count.value, 3);
    hd_arena_free(&arena);
}

static void errors_name_the_place(void **state) {
    (void)state;
    assert_refused(DECODE("\x08\x01\x12\x05hi"), HD_E_FORMAT,
                   "at byte 4, in Tree.name: the data ends too soon");
    assert_refused(DECODE("\x4a\x02\x0d\x00"), HD_E_FORMAT, "Tree.count: the value is of the wrong kind");
    assert_refused(DECODE("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), HD_E_FORMAT, "longer than ten");
    assert_refused(DECODE("\x3a\x03..."), HD_E_FORMAT, "Tree.floats: the list ends within a number");
    assert_refused(DECODE("\x1a\x01\x80"), HD_E_FORMAT, "Tree.packed: the list ends within a number");
    assert_refused(DECODE("\x12\x02x\0"), HD_E_FORMAT, "zero byte");
    assert_refused(DECODE("\x42\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), HD_E_FORMAT, "ends too soon");
    assert_refused(DECODE("\0\0"), HD_E_FORMAT, "not the start of a field");
    assert_refused(DECODE("\x53\x5c"), HD_E_FORMAT, "never began");
}

static void nesting_is_limited(void **state) {
    (void)state;
    unsigned char bytes[600];
    for (size_t i = 0; i < sizeof bytes; i += 3) {
        size_t rest = sizeof bytes - i - 3;
        memcpy(bytes + i, (unsigned char[]){0x4a, 0x80 | (rest & 0x7f), rest >> 7}, 3);
    }
    assert_refused(decode(bytes, sizeof bytes, ERR), HD_E_UNSUPPORTED, "messages are nested too deeply");
    memset(bytes, 0x53, sizeof bytes);
    assert_refused(decode(bytes, sizeof bytes, ERR), HD_E_UNSUPPORTED, "groups are nested too deeply");
}

static void damage_is_refused_or_read_within_bounds(void **state) {
    (void)state;
    int refused = 0;
    for (uint64_t trial = 0; trial < 20000; trial++) {
        size_t size = 1 + trial % (sizeof every_field - 1);
        unsigned char *bytes = memcpy(hd_alloc(size), every_field, size);
        for (uint64_t flip = 0; flip < trial % 3; flip++)
            bytes[hd_random_below(trial, flip, (int64_t)size)] ^= 1U << hd_random_below(trial, flip + 9, 8);
        hd_status status = decode(bytes, size, NULL);
        assert_true(status == HD_OK || status == HD_E_FORMAT);
        refused += status != HD_OK;
        hd_free(bytes);
    }
    assert_in_range(refused, 1, 19999);
    hd_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_type_is_read_and_written_back),
        TEST(other_writers_choices_are_read),
        TEST(errors_name_the_place),
        TEST(nesting_is_limited),
        TEST(damage_is_refused_or_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
