#include "doctor/log/window.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"

/* A chunk of UTF-16 grows by half. No sequence that is removed is longer than LONGEST_SEQUENCE. */
enum { LONGEST_SEQUENCE = 512, DECODED_SIZE = HD_CHUNK * 3 / 2 + LONGEST_SEQUENCE + 1 };

hd_status hd_log_window_open(hd_log_window *window, int fd, hd_error **err) {
    *window = (hd_log_window){.text = hd_alloc(HD_BEHIND + HD_AHEAD + DECODED_SIZE),
                              .input = hd_alloc_unset(HD_CHUNK),
                              .decoded = hd_alloc_unset(DECODED_SIZE)};
    if (!window->text || !window->input || !window->decoded)
        return hd_fail_memory(err);
    window->scan = window->limit = window->end = window->text;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return hd_fail(err, HD_E_IO, "cannot read it: %s", strerror(errno));
    window->file = gzdopen(own, "rb");
    if (window->file)
        return HD_OK;
    close(own);
    return hd_fail_memory(err);
}

void hd_log_window_close(hd_log_window *window) {
    if (window->file)
        gzclose(window->file);
    hd_free(window->text);
    hd_free(window->input);
    hd_free(window->decoded);
}

/* Programs and libraries hold the very messages that the rules look for, so they must not pass for logs. */
static hd_status choose_encoding(hd_log_window *window, size_t count, hd_error **err) {
    const unsigned char *bytes = window->input;
    if (count >= 4 && memcmp(bytes, "\177ELF", 4) == 0)
        return hd_fail(err, HD_E_FORMAT, "it is a program or a library, not a log; examine it with --binary");
    size_t sample = (size_t)hd_min((int64_t)count, 4096), zeros[2] = {0}, controls = 0;
    for (size_t i = 0; i < sample; i++) {
        zeros[i % 2] += bytes[i] == 0;
        controls += bytes[i] < ' ' && (bytes[i] < '\a' || bytes[i] > '\r') && bytes[i] != 0 && bytes[i] != 0x1b;
    }
    bool little = count >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || zeros[1] > zeros[0] + sample / 4);
    bool big = count >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || zeros[0] > zeros[1] + sample / 4);
    window->encoding = little ? HD_UTF16_LITTLE : big ? HD_UTF16_BIG : HD_BYTES;
    if (window->encoding == HD_BYTES && controls > 8 + sample / 25)
        return hd_fail(err, HD_E_FORMAT, "it is not text; give the log itself, plain or gzipped");
    return HD_OK;
}

/* No rule needs a character beyond the basic plane, so each half of one becomes a question mark. */
static size_t decode_utf16(const unsigned char *in, size_t count, bool big, unsigned char *out) {
    size_t size = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        unsigned unit = (unsigned)in[i + !big] << 8 | in[i + big];
        if (unit < 0x80 || unit >> 11 == 0x1b) {
            out[size++] = unit < 0x80 ? (unsigned char)unit : '?';
            continue;
        }
        if (unit >= 0x800)
            out[size++] = (unsigned char)(0xe0 | unit >> 12);
        out[size++] = (unsigned char)(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
        out[size++] = (unsigned char)(0x80 | (unit & 0x3f));
    }
    return size;
}

static size_t begins(const char *text, const char *prefix) {
    size_t length = 0;
    while (prefix[length] && text[length] == prefix[length])
        length++;
    return prefix[length] ? 0 : length;
}

/* The length of a terminal's escape sequence. Pastes spell its first byte in many ways, or lose it. */
static size_t escape_length(const char *text) {
    static const char *const spellings[] = {"\x1b", "^[",   "\\x1b", "\\033", "\\u001b",
                                            "\\e",  "#033", "␛",     "�",     "←"};
    size_t at = 0;
    for (size_t i = 0; i < HD_COUNT(spellings) && at == 0 && text[0] != '['; i++)
        at = begins(text, spellings[i]);
    if (text[0] == 0x1b && text[1] == ']') {
        size_t length = 2;
        while (length < LONGEST_SEQUENCE - 2 && (unsigned char)text[length] >= ' ')
            length++;
        return length + (text[length] == '\a') + begins(text + length, "\x1b\\");
    }
    if (text[0] == 0x1b && text[1] == '(' && text[2])
        return 3;
    if (text[at] != '[')
        return 0;
    size_t last = at + 1;
    while (last < at + 32 &&
           ((text[last] >= '0' && text[last] <= '9') || text[last] == ';' || text[last] == '?'))
        last++;
    if (at > 0)
        return text[last] >= '@' && text[last] <= '~' ? last + 1 : 0;
    if (text[last] != 'm' || (last == 1 && !begins(text + 2, "[K")))
        return 0;
    return last + 1 + begins(text + last + 1, "[K");
}

/* The length of another spelling of a plain character, which is stored in *plain; 0 stands for nothing. */
static size_t respelling_length(const char *text, char *plain) {
    static const struct {
        const char *spelling;
        char plain;
    } table[] = {{"‘", '\''},
                 {"’", '\''},
                 {"“", '"'},
                 {"”", '"'},
                 {"„", '"'},
                 {"«", '"'},
                 {"»", '"'},
                 {"「", '"'},
                 {"」", '"'},
                 {"：", ':'},
                 {"\xc2\xa0", ' '},
                 {"│", ' '},
                 {"\xef\xbb\xbf", 0},
                 {"\xe2\x80\x8b", 0},
                 {"â€˜", '\''},
                 {"â€™", '\''},
                 {"\\xe2\\x80\\x98", '\''},
                 {"\\xe2\\x80\\x99", '\''},
                 {"\\u2018", '\''},
                 {"\\u2019", '\''},
                 {"\\\"", '"'},
                 {"\\'", '\''},
                 {"&quot;", '"'},
                 {"&#39;", '\''},
                 {"&gt;", '>'},
                 {"&lt;", '<'},
                 {"\r\n", '\n'},
                 {"\r", '\n'},
                 {"\t", ' '}};
    for (size_t i = 0; i < HD_COUNT(table); i++) {
        size_t length = table[i].spelling[0] == text[0] ? begins(text, table[i].spelling) : 0;
        if (length) {
            *plain = table[i].plain;
            return length;
        }
    }
    return text[0] == '\0';
}

static bool may_need_cleaning(const unsigned char *text) {
    static const bool starts[256] = {
        [0] = true,   ['\t'] = true, ['\r'] = true, [0x1b] = true, ['['] = true,  ['\\'] = true, ['^'] = true,
        ['&'] = true, ['#'] = true,  [0xc2] = true, [0xc3] = true, [0xe2] = true, [0xe3] = true, [0xef] = true};
    /* Rules and progress bars are long runs of one such character, of which only the last can begin anything.
     */
    return starts[text[0]] && (text[1] != text[0] || text[0] <= ' ') && !(text[0] == 0xe2 && text[1] == 0x96);
}

/* Cleans the first `count` bytes, or a few more to finish a sequence, and says how many that was. */
static size_t clean(hd_log_window *window, const char *in, size_t count) {
    char *out = window->end;
    size_t at = 0;
    while (at < count) {
        char plain = 0;
        size_t length = 0;
        if (may_need_cleaning((const unsigned char *)in + at)) {
            length = in[at] ? escape_length(in + at) : 1;
            length = length ? length : respelling_length(in + at, &plain);
        }
        if (length == 0)
            *out++ = in[at++];
        else if (plain)
            *out++ = plain;
        at += length;
    }
    *out = '\0';
    window->end = out;
    return at;
}

static uint64_t count_lines(const char *at, const char *end) {
    uint64_t count = 0;
    for (; at < end; at++)
        count += *at == '\n';
    return count;
}

static void slide(hd_log_window *window) {
    ptrdiff_t dropped = hd_max(window->limit - window->text - HD_BEHIND, 0);
    window->lines += count_lines(window->text, window->text + dropped);
    memmove(window->text, window->text + dropped, (size_t)(window->end - window->text - dropped));
    window->offset += dropped;
    window->scan = window->limit - dropped;
    window->end -= dropped;
}

hd_status hd_log_window_advance(hd_log_window *window, hd_error **err) {
    slide(window);
    int code, count = gzread(window->file, window->input, HD_CHUNK), reason = errno;
    gzerror(window->file, &code);
    if (code == Z_ERRNO)
        return hd_fail(err, HD_E_IO, "cannot read it: %s", strerror(reason));
    if (code == Z_MEM_ERROR)
        return hd_fail_memory(err);
    if (code != Z_OK || count < 0)
        return hd_fail(err, HD_E_FORMAT, "the gzip data is truncated or damaged; copy the file again");
    if (window->encoding == HD_UNDECIDED)
        HD_TRY(choose_encoding(window, (size_t)count, err));
    window->is_last = count < HD_CHUNK;

    unsigned char *fresh = window->decoded + window->waiting;
    size_t size = (size_t)count;
    if (window->encoding == HD_BYTES)
        memcpy(fresh, window->input, size);
    else
        size = decode_utf16(window->input, size, window->encoding == HD_UTF16_BIG, fresh);
    fresh[size] = '\0';
    size += window->waiting;
    size_t used = clean(window, (char *)window->decoded, window->is_last ? size : size - LONGEST_SEQUENCE);
    window->waiting = size - used;
    memmove(window->decoded, window->decoded + used, window->waiting);

    ptrdiff_t ready = window->end - window->scan - (window->is_last ? 0 : HD_AHEAD);
    window->limit = window->scan + hd_max(ready, 0);
    return HD_OK;
}

uint64_t hd_log_window_line(const hd_log_window *window, const char *at) {
    return window->lines + count_lines(window->text, at) + 1;
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

void hd_log_window_quote(const hd_log_window *window, const char *start, const char *end, char *out,
                         size_t size) {
    static const char dots[] = "...";
    ptrdiff_t room = (ptrdiff_t)(size - 2 * sizeof dots);
    start = end - start > room ? end - room : start;
    const char *first = start, *last = end;
    for (bool grew = true; grew && last - first + 2 <= room;) {
        bool back = first > window->text && first[-1] != '\n', on = last < window->end && *last != '\n';
        first -= back;
        last += on;
        grew = back || on;
    }
    bool cut_before = first > window->text && first[-1] != '\n',
         cut_after = last < window->end && *last != '\n';
    while (first < last && (*first == ' ' || continues_character(*first)))
        first++;
    while (last > first && (last[-1] == ' ' || continues_character(*last)))
        last--;
    snprintf(out, size, "%s%.*s%s", cut_before ? dots : "", (int)(last - first), first, cut_after ? dots : "");
    for (char *feed = out; (feed = strchr(feed, '\n'));)
        *feed = ' ';
}
