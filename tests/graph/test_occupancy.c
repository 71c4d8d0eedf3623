#include "base/random.h"
#include "graph/occupancy.h"
#include "support/testing.h"

enum { BUFFERS = 120 };

typedef struct buffer {
    size_t first, last;
    int64_t offset, bytes;
} buffer;

static bool collides(const buffer *wanted, const buffer others[], int count) {
    for (const buffer *other = others; other < others + count; other++)
        if (other->first <= wanted->last && wanted->first <= other->last &&
            other->offset < wanted->offset + wanted->bytes && wanted->offset < other->offset + other->bytes)
            return true;
    return false;
}

static void the_lowest_free_offset_is_found(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 70; seed++) {
        hd_arena arena = {0};
        hd_occupancy *taken = hd_occupancy_create(&arena, seed);
        buffer buffers[BUFFERS];
        for (int i = 0; i < BUFFERS; i++) {
            uint64_t key = hd_random_bits(seed, (uint64_t)i);
            int64_t first = hd_random_below(key, 0, (int64_t)seed + 1), most = (int64_t)seed + 1 - first;
            buffer *b = &buffers[i];
            *b = (buffer){(size_t)first,
                          (size_t)(first + hd_random_below(key, 1, i % 3 ? hd_min(most, 4) : most)), 0,
                          1 + hd_random_below(key, 2, 6)};
            while (collides(b, buffers, i))
                b->offset++;
            assert_int_equal(hd_occupancy_find(taken, b->first, b->last, b->bytes), b->offset);
            assert_true(hd_occupancy_take(taken, b->first, b->last, b->offset, b->bytes));
        }
        hd_arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_lowest_free_offset_is_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
