/* Input from files, arrays and formulas. Each is a row of values for each step, whose columns go to cells. */
#ifndef HD_SIM_INPUTS_H
#define HD_SIM_INPUTS_H

#include "formats/hdf5/hdf5.h"
#include "sim/sim.h"

#define HD_SIM_LAST_STEP ((int64_t)1 << 50)
enum { HD_SIM_FROM_FILE = 100, HD_SIM_FROM_EVENTS }; /* further kinds of stimulus */

typedef struct hd_sim_input {
    hd_stimulus_kind kind;
    int64_t columns;
    int32_t *cells; /* -1 for a column that goes nowhere */
    int64_t shift;  /* step t takes row t - shift */

    /* Before the first of these rows and from the second on, it is constant. */
    int64_t first_row, end_row;
    bool holds_last; /* else an array ends in zeros */
    hd_stimulus formula;
    hd_tensor *array; /* float64 rows, or int64 pairs of a row and a column, by row */
    const char *path, *dataset;
    hd_hdf5 *file;

    /* For the steps at hand: a row for each if it varies, else one. */
    bool varies;
    int phase; /* 1 before first_row, 2 between, 3 after; 0 at first */
    double *rows;
    size_t row_capacity;
} hd_sim_input;

/* Adds a copy of `input` that gives column i to the reader of nodes[i], or to none for -1. */
hd_status hd_sim_attach_input(hd_sim *sim, const hd_sim_lpu *lpu, hd_sim_variable variable,
                              const int32_t *nodes, const hd_sim_input *input, hd_error **err);
/* Attaches the rows of a file to the `extern` nodes. Only its warnings name the file. */
hd_status hd_sim_attach_to_externs(hd_sim *sim, const hd_sim_lpu *lpu, const char *path,
                                   const hd_sim_input *input, hd_error **err);
/* Gives the one or the other, by the content. */
hd_status hd_sim_open_input(const char *path, hd_hdf5 **file, hd_bundle **arrays, hd_error **err);
void hd_sim_input_free(hd_sim_input *input);
/* Sets `varies`, and gives the steps from this one on for which that holds. */
int64_t hd_sim_input_span(hd_sim_input *input, int64_t step);
/* Fills its rows for steps within one span. Sets *changed if it has begun or ceased to be some constant. */
hd_status hd_sim_input_read(hd_sim_input *input, double dt, int64_t step, int64_t steps, bool *changed,
                            hd_error **err);

#endif
