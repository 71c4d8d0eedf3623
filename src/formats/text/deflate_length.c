/* Measures a deflate stream (RFC 1951) from its codes alone. Nothing is copied, so a run of 258 bytes costs
 * what one byte does. */
#include "formats/text/deflate_length.h"

#include <string.h>

enum { LONGEST = 15, QUICK = 9, LITERALS = 288, DISTANCES = 32, END_OF_BLOCK = 256, LAST_LENGTH = 285 };

typedef struct bit_reader {
    const uint8_t *at, *end;
    uint64_t bits;
    int count; /* negative once more have been taken than there were */
} bit_reader;

static unsigned peek(bit_reader *in, int count) {
    for (; in->count < LONGEST + 1 && in->at < in->end; in->count += 8)
        in->bits |= (uint64_t)*in->at++ << in->count;
    return (unsigned)in->bits & ((1U << count) - 1);
}

static unsigned take(bit_reader *in, int count) {
    unsigned value = peek(in, count);
    in->bits >>= count;
    in->count -= count;
    return value;
}

static void go_to_next_byte(bit_reader *in) {
    in->at -= in->count / 8;
    in->bits = 0, in->count = 0;
}

/* A canonical Huffman code. */
typedef struct code {
    uint16_t counts[LONGEST + 1], symbols[LITERALS]; /* of each length; in the order of their words */
    uint16_t quick[1 << QUICK];                      /* by the next bits: 16 times the symbol plus its length */
} code;

static void make_code(code *c, const uint8_t lengths[], unsigned count) {
    unsigned places[LONGEST + 1] = {0}, words[LONGEST + 1] = {0};
    memset(c, 0, sizeof *c);
    for (unsigned i = 0; i < count; i++)
        c->counts[lengths[i]] += lengths[i] > 0;
    for (int length = 1; length <= LONGEST; length++) {
        places[length] = places[length - 1] + c->counts[length - 1];
        words[length] = (words[length - 1] + c->counts[length - 1]) << 1;
    }
    for (unsigned i = 0; i < count; i++) {
        unsigned length = lengths[i], word = words[length]++, reversed = 0;
        if (length == 0)
            continue;
        c->symbols[places[length]++] = (uint16_t)i;
        for (unsigned bit = 0; bit < length; bit++)
            reversed = reversed << 1 | (word >> bit & 1);
        /* A word that is too large for its length belongs to a damaged code. */
        for (; length <= QUICK && word >> length == 0 && reversed < HD_COUNT(c->quick);
             reversed += 1U << length)
            c->quick[reversed] = (uint16_t)(i << 4 | length);
    }
}

/* LITERALS if there is no such word. */
static unsigned next_symbol(bit_reader *in, const code *c) {
    unsigned known = c->quick[peek(in, QUICK)];
    if (known) {
        take(in, (int)(known & 15));
        return known >> 4;
    }
    for (unsigned length = 1, rank = 0, place = 0; length <= LONGEST; length++) {
        rank = rank << 1 | take(in, 1);
        if (rank < c->counts[length])
            return c->symbols[place + rank];
        rank -= c->counts[length], place += c->counts[length];
    }
    return LITERALS;
}

static bool read_codes(bit_reader *in, code codes[2]) {
    static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[LITERALS + DISTANCES] = {0};
    unsigned literals = 257 + take(in, 5), all = literals + 1 + take(in, 5), told = 4 + take(in, 4);
    for (unsigned i = 0; i < told; i++)
        lengths[order[i]] = (uint8_t)take(in, 3);
    make_code(codes, lengths, HD_COUNT(order));
    for (unsigned i = 0; i < all;) {
        unsigned symbol = next_symbol(in, codes);
        unsigned times = symbol < 16 ? 1 : symbol < 18 ? 3 + take(in, (int)symbol - 14) : 11 + take(in, 7);
        if (symbol == LITERALS || (symbol == 16 && i == 0) || times > all - i)
            return false;
        memset(lengths + i, symbol < 16 ? (int)symbol : symbol == 16 ? lengths[i - 1] : 0, times);
        i += times;
    }
    make_code(&codes[0], lengths, literals);
    make_code(&codes[1], lengths + literals, all - literals);
    return true;
}

static void make_fixed_codes(code codes[2]) {
    uint8_t lengths[LITERALS];
    for (unsigned i = 0; i < LITERALS; i++)
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : 8;
    make_code(&codes[0], lengths, LITERALS);
    memset(lengths, 5, DISTANCES);
    make_code(&codes[1], lengths, DISTANCES);
}

/* These give whether the block has come to its end. */

static bool count_coded(bit_reader *in, const code codes[2], uint64_t most, uint64_t *length) {
    while (*length <= most) {
        unsigned symbol = next_symbol(in, &codes[0]);
        if (symbol == END_OF_BLOCK || symbol > LAST_LENGTH || in->count < 0)
            return symbol == END_OF_BLOCK && in->count >= 0;
        if (symbol < END_OF_BLOCK) {
            ++*length;
            continue;
        }
        unsigned step = symbol - END_OF_BLOCK - 1, more = step < 8 ? 0 : step / 4 - 1;
        *length += symbol == LAST_LENGTH
                       ? 258
                       : 3 + (step < 8 ? step : ((4 + step % 4) << more) + take(in, (int)more));
        unsigned distance = next_symbol(in, &codes[1]);
        if (distance >= DISTANCES)
            return false;
        take(in, distance < 4 ? 0 : (int)distance / 2 - 1);
    }
    return false;
}

static bool count_stored(bit_reader *in, uint64_t *length) {
    if (in->count < 0)
        return false;
    go_to_next_byte(in);
    if (in->end - in->at < 4)
        return false;
    int64_t size = in->at[0] | in->at[1] << 8;
    if (size > in->end - in->at - 4)
        return false;
    in->at += 4 + size;
    *length += (uint64_t)size;
    return true;
}

const uint8_t *hd_deflate_length(const uint8_t *at, const uint8_t *end, uint64_t most, uint64_t *length) {
    enum { STORED, FIXED, OWN_CODES };
    bit_reader in = {at, end, 0, 0};
    code codes[2];
    for (unsigned is_last = 0, coded = STORED; !is_last;) {
        is_last = take(&in, 1);
        unsigned kind = take(&in, 2);
        if (kind == FIXED && coded != FIXED)
            make_fixed_codes(codes);
        if (kind > OWN_CODES || (kind == OWN_CODES && !read_codes(&in, codes)) ||
            !(kind == STORED ? count_stored(&in, length) : count_coded(&in, codes, most, length)))
            return NULL;
        coded = kind == STORED ? coded : kind;
    }
    go_to_next_byte(&in);
    return in.at;
}
