#include <math.h>
#include <stdio.h>

#include "base/names.h"
#include "base/options.h"
#include "base/random.h"
#include "base/text.h"
#include "base/words.h"
#include "support/testing.h"

static void errors_gain_places_and_lose_control_characters(void **state) {
    (void)state;
    hd_error *error = NULL;
    hd_status status = hd_fail(&error, HD_E_FORMAT, "no '%s'", "\x1b[2J\xc2\x9b\xff caf\xc3\xa9");
    assert_int_equal(hd_error_within(&error, status, "line %d", 3), HD_E_FORMAT);
    assert_string_equal(hd_error_message(error), "line 3: no '\\x1b[2J\\xc2\\x9b\\xff caf\xc3\xa9'");
    hd_error_release(error);
}

static void only_valid_utf8_has_a_length(void **state) {
    (void)state;
    assert_int_equal(hd_utf8_sequence("\xf0\x9f\x90\x88"), 4);
    const char *invalid[] = {"", "\x80", "\xc0\xaf", "\xe2\x82", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < HD_COUNT(invalid); i++)
        assert_int_equal(hd_utf8_sequence(invalid[i]), 0);
}

static void near_names_are_near(void **state) {
    (void)state;
    assert_int_equal(hd_edit_distance("kitten", "sitting"), 3);
    assert_int_equal(hd_edit_distance("ReLU", "relu"), 0);
    assert_int_equal(hd_edit_distance("", "abc"), 3);
    hd_nearest nearest = {"pool", .below = 2};
    const char *const names[] = {"poodle", NULL, "POLL", "tool"};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        hd_nearest_offer(&nearest, names[i]);
        assert_ptr_equal(nearest.name, i < 2 ? NULL : names[2]);
    }
}

static void words_match_whole_and_in_any_case(void **state) {
    (void)state;
    const char *const choices[] = {"val", "valid", NULL};
    assert_true(hd_is_one_of("VALID", choices) && hd_begins_as_one_of("value", 3, choices));
    assert_false(hd_is_one_of("vali", choices) || hd_is_one_of("valids", choices) || hd_is_one_of("", choices));
    assert_true(hd_ends_with("MODEL.ONNX", ".onnx") && !hd_ends_with("x", ".onnx"));
    assert_string_equal(hd_trim((char[]){" \ta b\r\n"}), "a b");
    assert_string_equal(hd_trim((char[]){"  "}), "");
}

static void options_of_older_and_newer_callers_are_read(void **state) {
    (void)state;
    uint32_t ours[3], older[2] = {sizeof older, 7}, newer[4] = {sizeof newer, 7, 8, 0};
    assert_ok(hd_options_read(ours, sizeof ours, older, ERR));
    assert_true(ours[1] == 7 && ours[2] == 0);
    assert_ok(hd_options_read(ours, sizeof ours, newer, ERR));
    newer[3] = 1;
    assert_refused(hd_options_read(ours, sizeof ours, newer, ERR), HD_E_UNSUPPORTED, "upgrade");
    assert_ok(hd_options_write(newer, (uint32_t[]){0, 5, 6}, sizeof ours, ERR));
    assert_true(newer[0] == sizeof newer && newer[2] == 6 && newer[3] == 0);
    older[0] = 0;
    assert_refused(hd_options_read(ours, sizeof ours, older, ERR), HD_E_ARGUMENT, "struct_size");
}

static void names_are_found_after_the_table_grows(void **state) {
    (void)state;
    static char texts[1000][16];
    hd_names names = {0};
    for (int i = 0; i < 1000; i++) {
        snprintf(texts[i], sizeof texts[i], "w%d", i);
        assert_true(hd_names_set(&names, texts[i], i));
    }
    for (int i = 0; i < 1000; i++)
        assert_int_equal(hd_names_find(&names, texts[i]), i);
    assert_int_equal(hd_names_find(&names, "w1000"), -1);
    hd_names_free(&names);
}

static void random_streams_never_change(void **state) {
    (void)state;
    /* SplitMix64's first outputs for the seed 0. Stored checkpoints depend on them. */
    assert_true(hd_random_bits(0, 0) == 0xe220a8397b1dcdafU);
    assert_true(hd_random_bits(0, 1) == 0x6e789e6aa1b965f4U);
}

static void draws_have_their_distributions(void **state) {
    (void)state;
    enum { DRAWS = 40000, ITEMS = 4 };
    double sum = 0, squares = 0;
    int landings[ITEMS][ITEMS] = {{0}};
    for (uint64_t i = 0; i < DRAWS; i++) {
        double x = hd_random_normal(5, i);
        sum += x;
        squares += x * x;
        int64_t order[ITEMS];
        hd_random_permutation(i, order, ITEMS);
        for (int place = 0; place < ITEMS; place++)
            landings[place][order[place]]++;
    }
    assert_true(fabs(sum / DRAWS) < 0.02 && fabs(squares / DRAWS - 1) < 0.03);
    for (int i = 0; i < ITEMS * ITEMS; i++)
        assert_in_range(landings[i / ITEMS][i % ITEMS], DRAWS / ITEMS - 400, DRAWS / ITEMS + 400);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(errors_gain_places_and_lose_control_characters),
        TEST(only_valid_utf8_has_a_length),
        TEST(near_names_are_near),
        TEST(words_match_whole_and_in_any_case),
        TEST(options_of_older_and_newer_callers_are_read),
        TEST(names_are_found_after_the_table_grows),
        TEST(random_streams_never_change),
        TEST(draws_have_their_distributions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
