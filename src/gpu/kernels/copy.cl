/* Copies between any strides. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/copy.h"
#include "gpu/kernels/element.h"

KERNEL(HD_BLOCK) copy_strided(BUFFER(to), BUFFER(from), hd_copy_args a) {
    if (INDEX >= a.count)
        return;
    int high = divide(INDEX, a.by_inner_count);
    quotients inner = split(INDEX - high * a.inner_count, &a.inner.radix), outer = split(high, &a.outer.radix);
    move_element(AT(char, to), follow(inner, &a.inner.to) + follow(outer, &a.outer.to), AT(const char, from),
                 follow(inner, &a.inner.from) + follow(outer, &a.outer.from), a.bytes);
}

/* Elements of four bytes. A tile is turned in shared memory, so that both sides are read or written in runs. */
KERNEL(HD_BLOCK) copy_turned(BUFFER(to), BUFFER(from), hd_turn_args a) {
    SHARED int32_t tile[HD_TURN_TILE][HD_TURN_TILE + 1];
    int across = (a.columns + HD_TURN_TILE - 1) / HD_TURN_TILE,
        down = (a.rows + HD_TURN_TILE - 1) / HD_TURN_TILE;
    int left = BLOCK_X % across * HD_TURN_TILE, top = BLOCK_X / across % down * HD_TURN_TILE;
    quotients matrix = split(BLOCK_X / across / down, &a.matrices.radix);
    GLOBAL const int32_t *from = AT(const int32_t, from) + follow(matrix, &a.matrices.from);
    GLOBAL int32_t *to = AT(int32_t, to) + follow(matrix, &a.matrices.to);
    int x = THREAD % HD_TURN_TILE;
    UNROLL
    for (int pass = 0; pass < HD_TURN_TILE; pass += HD_BLOCK / HD_TURN_TILE) {
        int y = pass + THREAD / HD_TURN_TILE;
        if (top + y < a.rows && left + x < a.columns)
            tile[y][x] = from[(top + y) * a.from_row + left + x];
    }
    BARRIER();
    UNROLL
    for (int pass = 0; pass < HD_TURN_TILE; pass += HD_BLOCK / HD_TURN_TILE) {
        int y = pass + THREAD / HD_TURN_TILE;
        if (top + x < a.rows && left + y < a.columns)
            to[(left + y) * a.to_column + top + x] = tile[x][y];
    }
}
