/* The one matrix product behind MatMul and all three passes of convolution: C = finish(A * B), for each batch.
 * Every index is a walk, so A may be the windows of an image, and is never gathered into a matrix. B is packed
 * into panels. The order of each sum follows from the sizes alone. */
#ifndef HD_CPU_GEMM_H
#define HD_CPU_GEMM_H

#include "cpu/tally.h"
#include "cpu/walk.h"

typedef struct hd_gemm_b {
    int64_t origin, column_step;
    hd_walk batches, depth;
} hd_gemm_b;

typedef struct hd_gemm {
    /* The problem. The columns of C are adjacent. */
    int64_t batches, rows, columns, depth;
    struct {
        int64_t origin;
        hd_walk batches, rows, depth;
    } a;
    hd_gemm_b b;
    struct {
        int64_t origin;
        hd_walk batches, rows;
    } c;
    int64_t batch_columns; /* how far the vectors of the finish move on with each batch */
    hd_tally tally;        /* planned afterwards, with hd_gemm_patches */

    /* The plan. */
    const hd_micro *micro;
    int64_t row_block, column_block, depth_block;
    int64_t parts, part_depth; /* a long sum with a small result is cut into parts, which are added in order */
    hd_storage *packed_once;
    bool packs_in_tasks, stages_a;
    size_t packed_at, parts_at, staged_at; /* in the scratch */
} hd_gemm;

/* Packs B now if input `b_input` of the call is constant. Adds what it needs to *scratch_bytes. */
hd_status hd_gemm_prepare(hd_gemm *gemm, const hd_call *call, int b_input, size_t *scratch_bytes,
                          hd_error **err);
/* For a tally of C, whose rows must then be evenly spaced. */
int64_t hd_gemm_patches(const hd_gemm *gemm);
/* finish may be NULL. */
void hd_gemm_run(const hd_gemm *gemm, const hd_call *call, const float *a, const float *b, float *c,
                 const hd_finish *finish);
void hd_gemm_release(hd_gemm *gemm);

/* For a kernel that multiplies for itself, and fills in only the sizes and `b`: all of B, packed as batches x
 * panels x depth x panel_width. */
hd_status hd_gemm_prepare_panels(hd_gemm *gemm, const hd_call *call, int b_input, size_t *scratch_bytes,
                                 hd_error **err);
float *hd_gemm_panels(const hd_gemm *gemm, const hd_call *call, const float *b);

#endif
