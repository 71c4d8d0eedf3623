/* Blocks run one after another. In a block, the threads that are furthest behind go first, so that those which
 * a branch has parted meet again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

#define ENDED SIZE_MAX

typedef struct block {
    const kernel *kernel;
    lane_values *registers;
    unsigned threads;
    size_t place[MOST_THREADS]; /* of each thread's next instruction */
    bool waits[MOST_THREADS];
} block;

static void place_group(block *b, const group *g, size_t place, bool waits) {
    for (int k = 0; k < g->count; k++) {
        b->place[g->threads[k]] = place;
        b->waits[g->threads[k]] = waits;
    }
}

static const group *apply_guard(const instruction *i, const group *g, group *chosen) {
    if (i->guard < 0)
        return g;
    chosen->registers = g->registers;
    chosen->count = 0;
    for (int k = 0; k < g->count; k++)
        if ((g->registers[i->guard][g->threads[k]] & 1) != i->guard_negated)
            chosen->threads[chosen->count++] = g->threads[k];
    return chosen;
}

static bool blame(const instruction *i) {
    size_t used = strlen(fault_text);
    snprintf(fault_text + used, sizeof fault_text - used, ", in '%.*s'", (int)strcspn(i->text, ";"), i->text);
    return false;
}

/* Until the group parts, waits, ends, or catches up with the threads at `ahead`. */
static bool run_group(block *b, const group *g, size_t place, size_t ahead) {
    for (group guarded; place < ahead;) {
        if (place >= b->kernel->length)
            return fault("a thread runs past the end");
        const instruction *i = &b->kernel->code[place++];
        const group *active = apply_guard(i, g, &guarded);
        if (active->count == 0)
            continue;
        if (i->op == OP_bra && active->count == g->count) {
            place = i->at[0].value;
        } else if (i->op == OP_bra || i->op == OP_bar || i->op == OP_ret) {
            place_group(b, g, place, false);
            place_group(b, active,
                        i->op == OP_bra   ? i->at[0].value
                        : i->op == OP_bar ? place
                                          : ENDED,
                        i->op == OP_bar);
            return true;
        } else if (!(i->op == OP_ld || i->op == OP_st ? move_data : compute)(i, active)) {
            return blame(i);
        }
    }
    place_group(b, g, place, false);
    return true;
}

/* Until every thread waits or has ended. */
static bool run_to_barrier(block *b) {
    for (;;) {
        group g = {.registers = b->registers};
        size_t first = ENDED, ahead = ENDED;
        for (unsigned t = 0; t < b->threads; t++)
            if (!b->waits[t] && b->place[t] < first)
                first = b->place[t];
        if (first == ENDED)
            return true;
        for (unsigned t = 0; t < b->threads; t++) {
            if (!b->waits[t] && b->place[t] == first)
                g.threads[g.count++] = (uint8_t)t;
            else if (!b->waits[t] && b->place[t] < ahead)
                ahead = b->place[t];
        }
        if (!run_group(b, &g, first, ahead))
            return false;
    }
}

static void spoil_shared(const scope *s) {
    for (const symbol *v = s->symbols; v < s->symbols + s->count; v++)
        if (v->kind == VARIABLE && v->space == SHARED)
            memset(region_bytes(v->value, 0), 0xff, region_size(v->value));
}

static bool run_block(block *b) {
    spoil_shared(&b->kernel->inner);
    spoil_shared(b->kernel->outer);
    memset(b->place, 0, sizeof b->place);
    begin_block();
    do {
        memset(b->waits, false, sizeof b->waits);
        if (!run_to_barrier(b))
            return false;
        for (unsigned t = 1; t < b->threads; t++)
            if (b->place[t] != b->place[0])
                return fault("threads 0 and %u do not meet at a barrier", t);
        pass_barrier();
    } while (b->place[0] != ENDED);
    return true;
}

static lane_values *registers_for(const kernel *k) {
    static lane_values *registers;
    static int capacity;
    if (!registers || k->register_count > capacity) {
        free(registers);
        capacity = k->register_count;
        registers = zeroed((size_t)capacity * sizeof *registers);
    }
    return registers;
}

bool run_kernel(const kernel *k, const unsigned blocks[3], unsigned threads, void *const params[]) {
    for (size_t i = 0; k->inner.symbols[i].space == PARAM; i++)
        memcpy(region_bytes(k->inner.symbols[i].value, 0), params[i], region_size(k->inner.symbols[i].value));
    block b = {.kernel = k, .registers = registers_for(k), .threads = threads};
    begin_launch();
    /* Backwards, which a kernel must not be able to tell. */
    for (uint64_t index = (uint64_t)blocks[0] * blocks[1] * blocks[2]; index-- > 0;) {
        const uint64_t at[] = {index % blocks[0], index / blocks[0] % blocks[1], index / blocks[0] / blocks[1]};
        for (unsigned t = 0; t < threads; t++) {
            b.registers[TID][t] = t;
            b.registers[NTID][t] = threads;
            for (int axis = 0; axis < 3; axis++) {
                b.registers[CTAID + axis][t] = at[axis];
                b.registers[NCTAID + axis][t] = blocks[axis];
            }
        }
        if (!run_block(&b))
            return false;
    }
    return true;
}
