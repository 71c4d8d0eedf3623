#include <string.h>

#include "support/datasets.h"

static const char *csv(const char *text) {
    return scratch_text("table.csv", text);
}

static void assert_bad(const char *text, const hd_dataset_options *options, hd_status status,
                       const char *words) {
    hd_dataset *dataset;
    assert_refused(hd_dataset_open(NULL, csv(text), options, &dataset, ERR), status, words);
}

static void every_dialect_reads_alike(void **state) {
    (void)state;
    const char *forms[] = {
        "a,b,kind\n1.5,-2,dog\n1234.5,4,cat\n",
        "1.5,-2,dog\n1234.5,4,cat",
        "\xef\xbb\xbf\"a\",\"b\nb\",\"k \"\"1\"\"\"\r\n\"1.5\", -2 ,\"dog\"\r\n\"1,234.5\",+4e0, cat\r\n",
        "a;b;kind\n1,5;\u22122;dog\n1.234,5;4;cat\n",
        "sep=;\na;b;kind\n1,5;-2;dog\n1\u00a0234,5;4;cat\n",
        "a\tb\tkind\n1.5\t-2\tdog\n1234.5\t4\tcat\n",
        "a   b  kind\n 1.5 -2 dog \n1234.5\t4 cat\n",
        "a,b,kind\n\"1,5\",-2,dog\n\"1234,5\",4,cat\n",
        "Pets,,\nYear,2024\n,,\n\na,b,kind,\n1.5,-2,dog,\n,,\n1234.5,4,cat,\n\n",
        "# a,b,kind\n1.5,-2,dog\n# a remark\n1234.5,4,cat\n",
        "Label,a,b\ndog,1.5,-2\nLabel,a,b\ncat,1234.5,4\n",
        ",a,b,kind\n0,1.5,-2,dog\n1,1234.5,4,cat\n",
        ",a,b,kind\n,1.5,-2,dog\n,1234.5,4,cat\n",
        "Id,a,b,kind\n7,1.5,-2,dog\n8,1234.5,4,cat\n",
        "0,1,target\n1.5,-2,dog\n1234.5,4,cat\n",
        "x,y,kind\n1.5,-2,dog\n1234.5,4,cat\n",
    };
    for (size_t i = 0; i < HD_COUNT(forms); i++)
        assert_data(csv(forms[i]), NULL, 1, "2x2 [1.5 -2 1234.5 4] -> 2 [1 0] cat dog");
}

static void the_label_column_is_chosen(void **state) {
    (void)state;
    const char *path = csv("a,b,c\n1,0,0.5\n0,1,2\n");
    assert_data(path, NULL, 1, "2x2 [1 0 0 1] -> 2x1 [0.5 2]");
    assert_data(path, DATA_OPTIONS(.label_column = "A"), 1, "2x2 [0 0.5 1 2] -> 2 [1 0]");
    assert_data(path, DATA_OPTIONS(.label_column = "2"), 1, "2x2 [1 0.5 0 2] -> 2 [0 1]");
    assert_bad("a,b\n1,2\n", DATA_OPTIONS(.label_column = "z"), HD_E_ARGUMENT, "no column 'z'; give 'a', 'b'");
    assert_data(csv("1,y\n2,n\n"), NULL, 1, "2x1 [1 2] -> 2 [1 0] n y");
}

static void a_trained_model_finds_its_columns_and_classes(void **state) {
    (void)state;
    hd_dataset *trained = open_dataset(csv("pet,a,b\ndog,1,2\ncat,3,4\n"), DATA_OPTIONS(.label_column = "pet"));
    const hd_dataset_options *options =
        DATA_OPTIONS(CLASSES("cat", "dog"), .preparation = dataset_info(trained).preparation);
    assert_data(csv("b,pet,extra,a\n6,dog,no,5\n"), options, 1, "1x2 [5 6] -> 1 [1] cat dog");
    assert_bad("pet,a,b\ndgo,1,2\n", options, HD_E_ARGUMENT, "no class 'dgo' (the nearest of its 2 is 'dog')");
    hd_dataset_release(trained);
}

static void bad_cells_are_named(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"a,b,c\n1,2,0\n\n1,x,1\n", "line 4, column 2 ('b'): 'x' is not a number"},
        {"1,oops,0\n1,2,1\n", "line 1, column 2: 'oops'"},
        {"a,b,c\n1,,0\n", "line 2, column 2 ('b'): the value is missing"},
        {"a,b,c\n1,2,0\n1,2,1\n1,2", "line 4, column 3 ('c'): the value is missing"},
        {"1,2\n1,2,0\n1,2,1\n", "line 1, column 3: the value is missing"},
        {"a,b,c\n1,nan,0\n", "missing ('nan')"},
        {"a,b,c\n1,1e39,0\n", "too large"},
        {"a,b,c\n1,0x10,0\n", "'0x10' is not a number"},
        {"a,b,c\n1,2,0\n1,2,1\n1,2,l\n", "line 4, column 3 ('c'): 'l'"},
        {"a,b,c\n1,2,0\n1,2,3,1\n1,2,1\n", "line 3 has 4 cells"},
        {"a,b,c\n\"1,234\",2,0\n", "'1,234' is ambiguous"},
        {"a,b,c\n1,2,\"cat\n3,4,\"dog\"\n", "line 2, column 3: a quote is never closed"},
        {"a,b,c\n1,2,0\n1,2,\"cat\n", "line 3, column 3: a quote is never closed"},
        {"a,price\n1,$5\n2,$7\n", "line 2, column 2 ('price'): '$5' is not a number"},
        {"a,b,c\n", "no rows of numbers"},
        {"", "no rows of numbers"},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++)
        assert_bad(cases[i][0], NULL, HD_E_FORMAT, cases[i][1]);
    assert_bad("1,2,0\n", DATA_OPTIONS(SAMPLE(3)), HD_E_SHAPE, "a sample is 2, and the model takes 3");
}

static void keep_warning(void *warnings, const char *message) {
    hd_buffer_printf(warnings, "%s\n", message);
}

static void guesses_are_told(void **state) {
    (void)state;
    hd_buffer warnings = {0};
    hd_context *context;
    hd_context_options options = {sizeof options, .threads = 1, .device = "cpu", .on_warning = keep_warning,
                                  .user = &warnings};
    assert_ok(hd_context_create(&options, &context, ERR));
    hd_dataset *dataset;
    assert_ok(hd_dataset_open(context, csv("id,a,pet\n1,5,cat\n2,6,Cat\n"), NULL, &dataset, ERR));
    assert_non_null(strstr(warnings.data, "taken to be the last, 'pet'"));
    assert_non_null(strstr(warnings.data, "column 1 only names the rows"));
    assert_non_null(strstr(warnings.data, "'Cat' and 'cat' count as two classes"));
    hd_dataset *bare;
    assert_ok(hd_dataset_open(context, csv("5,0\n6,1\n"),
                              DATA_OPTIONS(.preparation = dataset_info(dataset).preparation), &bare, ERR));
    assert_non_null(
        strstr(warnings.data, "no header, so the model's label column 'pet' is taken to be the last"));
    hd_dataset_release(bare);
    hd_dataset_release(dataset);
    hd_context_release(context);
    hd_buffer_free(&warnings);
}

static void damage_and_lack_of_memory_are_survived(void **state) {
    (void)state;
    const char *path = csv("Title\n\"a\";b;label\n1,5;2;\"dog\"\n3;4e1;cat\n");
    assert_true(flip_bits(path, read_dataset, 500) > 50);
    assert_true(fail_each_allocation(read_dataset, (void *)path) > 0);
    assert_true(fail_each_allocation(read_dataset, (void *)csv("1,-1\n2,1\n")) > 0);
}

static void classes_that_look_like_numbers_go_by_name(void **state) {
    (void)state;
    const hd_dataset_options *options = DATA_OPTIONS(CLASSES("1", "2", "3+"));
    assert_data(csv("a,label\n5,1\n6,2\n"), options, 1, "2x1 [5 6] -> 2 [0 1] 1 2 3+");
    assert_data(csv("a,label\n5,0\n6,2\n"), options, 1, "2x1 [5 6] -> 2 [0 2] 1 2 3+");
}

static void one_feature_needs_no_second_column(void **state) {
    (void)state;
    const hd_dataset_options *options = DATA_OPTIONS(SAMPLE(1), .targets = HD_TARGETS_SAMPLES);
    assert_data(csv("size\n5\n6.5\n"), options, 1, "2x1 [5 6.5] -> 2x1 [5 6.5]");
    assert_data(csv("0\n1\n"), options, 1, "2x1 [0 1] -> 2x1 [0 1]");
    assert_bad("size\n5\n", NULL, HD_E_FORMAT, "one for the label");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_dialect_reads_alike),
        TEST(the_label_column_is_chosen),
        TEST(a_trained_model_finds_its_columns_and_classes),
        TEST(bad_cells_are_named),
        TEST(guesses_are_told),
        TEST(damage_and_lack_of_memory_are_survived),
        TEST(classes_that_look_like_numbers_go_by_name),
        TEST(one_feature_needs_no_second_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
