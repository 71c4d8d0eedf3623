/* Regions, and the loads and stores of kernels. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

char fault_text[400];

bool fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!*fault_text)
        vsnprintf(fault_text, sizeof fault_text, format, arguments);
    va_end(arguments);
    return false;
}

void *zeroed(size_t bytes) {
    void *block = calloc(bytes + 1, 1);
    if (!block)
        abort();
    return block;
}

/* The last accesses to one place: each a phase, then a thread in the low bits. */
typedef struct history {
    uint64_t write, read;
} history;

typedef struct region {
    char *bytes;
    size_t size, alignment;
    space space;
    history *words, *narrow; /* for accesses of four bytes or more, and for the rest */
} region;

enum { OFFSET_BITS = 38, MOST_REGIONS = 1 << 22, THREAD_BITS = 9, SEVERAL = (1 << THREAD_BITS) - 1 };
#define NOT_CANONICAL ((uint64_t)1 << 62)

static region regions[MOST_REGIONS]; /* none is used twice, so a stale address is always caught */
static size_t region_count;
static uint64_t phase, launch_phase, block_phase;

uint64_t create_region(space where, size_t bytes, size_t alignment) {
    size_t all = where == LOCAL ? bytes * MOST_THREADS : bytes;
    if (region_count == MOST_REGIONS)
        abort();
    /* NaN, so that reading what was never written shows. */
    regions[region_count] = (region){memset(zeroed(all), 0xff, all), bytes, alignment, .space = where};
    return NOT_CANONICAL | (uint64_t)region_count++ << OFFSET_BITS;
}

static size_t offset_of(uint64_t address) {
    return address & (((uint64_t)1 << OFFSET_BITS) - 1);
}

static region *region_of(uint64_t address, size_t bytes) {
    uint64_t index = (address ^ NOT_CANONICAL) >> OFFSET_BITS;
    region *r = index < region_count ? &regions[index] : NULL;
    return r && r->bytes && offset_of(address) + bytes <= r->size ? r : NULL;
}

bool destroy_region(uint64_t address) {
    region *r = offset_of(address) == 0 ? region_of(address, 0) : NULL;
    if (!r)
        return false;
    free(r->bytes);
    free(r->words);
    free(r->narrow);
    *r = (region){0};
    return true;
}

size_t region_size(uint64_t address) {
    const region *r = region_of(address, 0);
    return r ? r->size : 0;
}

char *region_bytes(uint64_t address, size_t bytes) {
    const region *r = region_of(address, bytes);
    return r ? r->bytes + offset_of(address) : NULL;
}

void begin_launch(void) {
    launch_phase = ++phase;
}

void begin_block(void) {
    block_phase = ++phase;
}

void pass_barrier(void) {
    phase++;
}

static bool is_other_block(const region *r, uint64_t access) {
    return r->space == GLOBAL && access >> THREAD_BITS >= launch_phase && access >> THREAD_BITS < block_phase;
}

static bool races(const region *r, uint64_t earlier, uint64_t now) {
    return (earlier >> THREAD_BITS == phase && earlier != now) || is_other_block(r, earlier);
}

/* `stored` is NULL for a load. Threads may store the same value, as they do to raise a flag. */
static bool note_access(region *r, size_t offset, size_t bytes, unsigned thread, const char *stored) {
    size_t unit = bytes < 4 ? 1 : 4;
    history **all = unit == 1 ? &r->narrow : &r->words;
    if (!*all)
        *all = zeroed(r->size / unit * sizeof(history));
    uint64_t now = phase << THREAD_BITS | thread;
    history *h = *all + (unit == 1 ? offset : offset / 4);
    for (size_t at = 0; at < bytes; at += unit, h++) {
        bool changes = stored && memcmp(stored + at, r->bytes + offset + at, unit) != 0;
        if (((changes || !stored) && races(r, h->write, now)) || (changes && races(r, h->read, now)))
            return fault("thread %u is in a race for byte %zu of %s memory", thread, offset + at,
                         r->space == SHARED ? "shared" : "global");
        if (stored)
            h->write = now;
        else if (!is_other_block(r, h->read))
            h->read = races(r, h->read, now) ? now | SEVERAL : now;
    }
    return true;
}

static char *reach(const instruction *i, uint64_t address, size_t bytes, unsigned thread, const char *stored) {
    region *r = region_of(address, bytes);
    size_t offset = offset_of(address);
    if (!r)
        fault("thread %u is out of bounds, at byte %zu of %zu", thread, offset, region_size(address - offset));
    else if ((offset & (bytes - 1)) != 0 || r->alignment < bytes)
        fault("thread %u is misaligned, with %zu bytes at byte %zu", thread, bytes, offset);
    else if ((i->space != GENERIC && i->space != r->space) || (stored && r->space >= CONST))
        fault("thread %u is in the wrong kind of memory", thread);
    else if (r->space > SHARED || note_access(r, offset, bytes, thread, stored))
        return r->bytes + offset + (r->space == LOCAL ? thread * r->size : 0);
    return NULL;
}

/* A copy of a constant size is one move. */
static void copy_element(void *to, const void *from, size_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, size);
}

bool move_data(const instruction *i, const group *g) {
    bool stores = i->op == OP_st;
    const operand *place = &i->at[stores ? 0 : i->width], *values = &i->at[stores];
    size_t size = (size_t)i->type.bits / 8, bytes = size * (size_t)i->width;
    for (int k = 0; k < g->count; k++) {
        unsigned t = g->threads[k];
        char stored[4 * sizeof(uint64_t)];
        for (int e = 0; stores && e < i->width; e++) {
            source from = source_of(g, &values[e]);
            copy_element(stored + (size_t)e * size, &from.values[t & from.mask], size);
        }
        uint64_t address = place->value + (place->reg < 0 ? 0 : g->registers[place->reg][t]);
        char *memory = reach(i, address, bytes, t, stores ? stored : NULL);
        if (!memory)
            return false;
        if (stores)
            memcpy(memory, stored, bytes);
        for (int e = 0; !stores && e < i->width; e++) {
            uint64_t value = 0;
            copy_element(&value, memory + (size_t)e * size, size);
            g->registers[values[e].reg][t] = extend(value, i->type);
        }
    }
    return true;
}
