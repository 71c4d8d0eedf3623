#include <string.h>
#include <zlib.h>

#include "base/random.h"
#include "formats/text/deflate_length.h"
#include "formats/text/text.h"
#include "hardy/files.h"
#include "support/files.h"

#define BYTES(literal) scratch_file("text", literal, sizeof(literal) - 1)

static void assert_text(const char *path, const char *want) {
    hd_buffer text = {0};
    assert_ok(hd_read_text(path, &text, ERR));
    assert_string_equal(text.data, want);
    assert_int_equal(text.size, strlen(want));
    hd_buffer_free(&text);
}

static hd_status read_text(void *path, hd_error **err) {
    hd_buffer text = {0};
    hd_status status = hd_read_text(path, &text, err);
    hd_buffer_free(&text);
    return status;
}

static void every_encoding_reads_as_utf8(void **state) {
    (void)state;
    const char *want = "x\u00e9\n\u20acy\n";
    assert_text(BYTES("x\u00e9\n\u20acy\n"), want);
    assert_text(BYTES("\xef\xbb\xbfx\u00e9\r\n\u20acy\r\n\x1a"), want);
    assert_text(BYTES("x\xe9\r\x80y\r"), want);
    assert_text(BYTES("\xff\xfex\0\xe9\0\r\0\n\0\xac\x20y\0\n\0"), want);
    assert_text(BYTES("\xfe\xff\0x\0\xe9\0\n\x20\xac\0y\0\n"), want);
    assert_text(BYTES("x\0\xe9\0\n\0\xac\x20y\0\n\0"), want);
    assert_text(BYTES("\0x\0\xe9\0\n\x20\xac\0y\0\n"), want);
    assert_text(BYTES("\xff\xfe\x3d\xd8\x00\xde"), "\U0001f600");
    assert_text(BYTES(""), "");
}

static void what_is_not_text_is_refused(void **state) {
    (void)state;
    assert_refused(read_text((void *)BYTES("some\0bytes"), ERR), HD_E_FORMAT, "binary");
    assert_refused(read_text((void *)BYTES("\xff\xfex\0y"), ERR), HD_E_FORMAT, "UTF-16");
    assert_refused(read_text((void *)BYTES("\xff\xfe\x3d\xd8x\0"), ERR), HD_E_FORMAT, "UTF-16");
    assert_refused(read_text((void *)BYTES("\xef\xbb\xbfx\xe9"), ERR), HD_E_FORMAT, "UTF-8");
}

static void gzip_is_transparent(void **state) {
    (void)state;
    scratch_gzip("two.gz", "one\r\n", 5);
    const char *path = scratch_gzip("two.gz", "tw\xf6", 3);
    assert_text(path, "one\ntw\u00f6");
    assert_true(fail_each_allocation(read_text, (void *)path) > 0);
    assert_true(flip_bits(path, read_text, 200) > 100);
    assert_refused(read_text((void *)BYTES("\x1f\x8b\x08\0\0\0\0\0\0\3\x4b"), ERR), HD_E_FORMAT, "truncated");
}

static void assert_labels(const char *text, const char *want) {
    hd_labels *labels;
    assert_ok(hd_labels_parse(text, &labels, ERR));
    hd_buffer got = {0};
    for (size_t i = 0; i < hd_labels_count(labels); i++)
        hd_buffer_printf(&got, "%s|", hd_labels_names(labels)[i]);
    assert_string_equal(got.data, want);
    hd_buffer_free(&got);
    hd_labels_release(labels);
}

static void labels_come_in_many_forms(void **state) {
    (void)state;
    const char *forms[] = {"cat\nbig dog, hound",
                           "\xef\xbb\xbf cat \r\nbig dog, hound\r\n\r\n",
                           "n01440764 cat\nn01443537\tbig dog, hound\n",
                           "1 big dog, hound\n0 cat\n",
                           "0: cat\n1: big dog, hound\n",
                           "[\"cat\", \"big dog, hound\"]",
                           "{\"1\": \"big dog, hound\", \"0\": \"cat\"}",
                           "{0: 'cat',\n 1: \"big dog, hound\"}",
                           "{\"0\": [\"n01440764\", \"cat\"], \"1\": [\"n01443537\", \"big dog, hound\"]}",
                           "{\"depth\": 3, \"id2label\": {\"0\": \"cat\", \"1\": \"big dog, hound\"}}"};
    for (size_t i = 0; i < HD_COUNT(forms); i++)
        assert_labels(forms[i], "cat|big dog, hound|");
    assert_labels("20 km/h\n30 km/h\n", "20 km/h|30 km/h|");
    assert_labels("1 star\n2 stars\n3 stars\n", "1 star|2 stars|3 stars|");
    assert_labels("[PAD]\n[CLS]\n", "[PAD]|[CLS]|");
    assert_labels("1 a\n3 b\n", "0|a|2|b|");
}

static hd_status read_labels(void *path, hd_error **err) {
    hd_labels *labels;
    hd_status status = hd_labels_load(path, &labels, err);
    hd_labels_release(labels);
    return status;
}

static void bad_labels_are_refused(void **state) {
    (void)state;
    assert_refused(read_labels((void *)BYTES("\n \n"), ERR), HD_E_FORMAT, "names no class");
    assert_refused(read_labels((void *)BYTES("0 a\n0 b"), ERR), HD_E_FORMAT, "named twice");
    assert_refused(read_labels((void *)BYTES("{\"depth\": 3}"), ERR), HD_E_FORMAT, "id2label");
    assert_refused(read_labels((void *)BYTES("{\"99999999999\": \"a\"}"), ERR), HD_E_FORMAT, "too large");
    assert_refused(read_labels((void *)BYTES("[\"a\",\n"), ERR), HD_E_FORMAT, "line 2");
    const char *path = scratch_text("labels.json", "{\"0\": \"cat\", \"2\": \"dog\"}");
    assert_cuts_refused(path, read_labels);
    assert_true(flip_bits(path, read_labels, 200) > 0);
    assert_true(fail_each_allocation(read_labels, (void *)path) > 0);
    assert_true(fail_each_allocation(read_labels, (void *)BYTES("a\nb")) > 0);
}

/* Literals of very unequal frequency, which get long words, between repeats of any length and distance. */
static void draw_compressible(uint64_t key, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint64_t bits = hd_random_bits(key, i);
        size_t back = 1 + (bits >> 8 & 0x7fff) % (1U << (bits >> 24 & 15)),
               run = bits % 31 ? 0 : (bits >> 28) % 300;
        for (; run > 0 && back <= i && i + 1 < size; run--, i++)
            bytes[i] = bytes[i - back];
        bytes[i] = (uint8_t)(__builtin_clzll(bits | 1) * 4 + (bits >> 40 & 3));
    }
}

/* As far as zlib gets. */
static size_t inflated_size(uint8_t *packed, size_t size) {
    static uint8_t sink[1 << 16];
    z_stream stream = {.next_in = packed, .avail_in = (uInt)size};
    assert_int_equal(inflateInit2(&stream, -MAX_WBITS), Z_OK);
    do
        stream.next_out = sink, stream.avail_out = sizeof sink;
    while (inflate(&stream, Z_NO_FLUSH) == Z_OK);
    inflateEnd(&stream);
    return stream.total_out;
}

static void deflated_data_is_measured_as_zlib_unpacks_it(void **state) {
    (void)state;
    enum { MOST = 100000, STRATEGIES = Z_FIXED + 1 };
    static uint8_t plain[MOST], packed[2 * MOST];
    for (uint64_t seed = 0; seed < 60; seed++) {
        size_t size = (size_t)hd_random_below(seed, 0, seed % 2 ? MOST : 200);
        draw_compressible(seed, plain, size);
        z_stream stream = {.next_in = plain, .next_out = packed, .avail_out = sizeof packed};
        deflateInit2(&stream, (int)(seed % 7), Z_DEFLATED, -MAX_WBITS, 1 + (int)(seed % 9),
                     (int)(seed % STRATEGIES));
        for (int part = 0; part < 2; part++) {
            stream.avail_in = (uInt)(part ? size - size / 3 : size / 3);
            deflate(&stream, part ? Z_FINISH : Z_SYNC_FLUSH);
        }
        deflateEnd(&stream);
        uint64_t length = 0;
        assert_ptr_equal(hd_deflate_length(packed, stream.next_out + 9, UINT64_MAX, &length), stream.next_out);
        assert_int_equal(length, size);
        assert_null(hd_deflate_length(packed, stream.next_out - 1, UINT64_MAX, &length));
        /* Damage must hide no bytes, but for a stored block that is cut short. */
        for (uint64_t flip = 1; flip < 20; flip++) {
            int64_t bit =
                hd_random_below(seed, flip, 8 * hd_min((int64_t)stream.total_out, flip % 2 ? 80 : MOST));
            packed[bit / 8] ^= 1 << bit % 8;
            length = 0;
            const uint8_t *end = hd_deflate_length(packed, stream.next_out, UINT64_MAX, &length);
            assert_true(length + (end ? 0 : stream.total_out) >= inflated_size(packed, stream.total_out));
            packed[bit / 8] ^= 1 << bit % 8;
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_encoding_reads_as_utf8), TEST(what_is_not_text_is_refused),
        TEST(gzip_is_transparent),          TEST(labels_come_in_many_forms),
        TEST(bad_labels_are_refused),       TEST(deflated_data_is_measured_as_zlib_unpacks_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
