/* Element-wise operators on float32 and bool, alone or in chains. With no compiler at run time a chain is
 * interpreted. All threads take the same branches, and each step serves four elements, so the cost stays near
 * that of the memory traffic. Registers that are chosen at run time have to lie in shared memory. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/map.h"
#include "gpu/kernels/maths.h"

/* Of the four, only the first `count` exist. */
FUNCTION float4 read_four(GLOBAL const char *from, const hd_map_operand *how, quotients q, int count) {
    int at = follow(q, &how->steps);
    GLOBAL const float *reals = (GLOBAL const float *)from;
    if (how->access == HD_MAP_QUADS && count >= 4)
        return QUAD(reals + at);
    int y = at + (count > 1) * how->gap, z = y + (count > 2) * how->gap, w = z + (count > 3) * how->gap;
    if (how->access == HD_MAP_BOOLS)
        return FLOAT4((float)(from[at] != 0), (float)(from[y] != 0), (float)(from[z] != 0),
                      (float)(from[w] != 0));
    return FLOAT4(reals[at], reals[y], reals[z], reals[w]);
}

/* The result is dense. */
FUNCTION void write_four(GLOBAL char *to, const hd_map_operand *how, quotients q, int count, float4 four) {
    int at = follow(q, &how->steps);
    if (how->access == HD_MAP_QUADS && count >= 4) {
        QUAD((GLOBAL float *)to + at) = four;
        return;
    }
    NO_UNROLL
    for (int i = 0; i < min(count, 4); i++, four = FLOAT4(four.y, four.z, four.w, 0.0f))
        if (how->access == HD_MAP_BOOLS)
            to[at + i] = four.x != 0;
        else
            ((GLOBAL float *)to)[at + i] = four.x;
}

FUNCTION float heavy_step(int function, float a, float b, float p, float q) {
    switch (function) {
#define HEAVY_CASE(name, result)                                                                               \
    case HD_STEP_##name:                                                                                       \
        return result;
        HD_HEAVY_OPERATORS(HEAVY_CASE)
    }
    return a;
}

#define ONE_OF_FOUR(part, result)                                                                              \
    {                                                                                                          \
        float a = first.part, b = second.part, c = third.part;                                                 \
        (void)b, (void)c;                                                                                      \
        first.part = result;                                                                                   \
    }
#define LIGHT_CASE(name, result)                                                                               \
    case HD_STEP_##name:                                                                                       \
        ONE_OF_FOUR(x, result)                                                                                 \
        ONE_OF_FOUR(y, result) ONE_OF_FOUR(z, result) ONE_OF_FOUR(w, result) return first;

FUNCTION float4 take_step(int function, float4 first, float4 second, float4 third, float p, float q) {
    switch (function) { HD_LIGHT_STEPS(LIGHT_CASE) }
    NO_UNROLL
    for (int i = 0; i < 4; i++) {
        first = FLOAT4(first.y, first.z, first.w, heavy_step(function, first.x, second.x, p, q));
        second = FLOAT4(second.y, second.z, second.w, 0.0f);
    }
    return first;
}

KERNEL(HD_MAP_THREADS)
map_elements(BUFFER(y), BUFFER(x0), BUFFER(x1), BUFFER(x2), BUFFER(x3), BUFFER(x4), BUFFER(x5), hd_map_args a) {
    SHARED float4 registers[HD_MAP_REGISTERS][HD_MAP_THREADS];
    if (INDEX >= a.quads)
        return;
    quotients q = split(INDEX, &a.radix);
    int count = a.row_size - 4 * (INDEX - divide(INDEX, a.by_row_quads) * a.row_quads);
    GLOBAL const char *from[HD_MAP_SOURCES] = {AT(const char, x0), AT(const char, x1), AT(const char, x2),
                                               AT(const char, x3), AT(const char, x4), AT(const char, x5)};
    /* All loads begin before the first is waited for. */
    float4 sources[HD_MAP_SOURCES];
    UNROLL
    for (int i = 0; i < HD_MAP_SOURCES; i++)
        sources[i] = i < a.source_count ? read_four(from[i], &a.sources[i], q, count) : splat(0.0f);
    UNROLL
    for (int i = 0; i < HD_MAP_SOURCES; i++)
        if (i < a.source_count)
            registers[i][THREAD] = sources[i];
    float4 result = splat(0.0f);
    NO_UNROLL
    for (int i = 0; i < a.instruction_count; i++) {
        const hd_map_instruction *step = &a.instructions[i];
        result = take_step(step->function, registers[step->operands[0]][THREAD],
                           registers[step->operands[1]][THREAD], registers[step->operands[2]][THREAD],
                           step->attrs[0], step->attrs[1]);
        registers[step->result][THREAD] = result;
    }
    write_four(AT(char, y), &a.result, q, count, result);
}
