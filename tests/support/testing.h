/* What every C test uses. */
#ifndef HD_TESTS_TESTING_H
#define HD_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/memory.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

/* Pass ERR as the last argument of the call inside assert_ok or assert_refused. */
extern hd_error *test_error;
#define ERR (&test_error)
#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
/* The call gives this status, with a message that holds `words`. */
#define assert_refused(call, status, words) check_refused(call, status, words, __FILE__, __LINE__)
/* Same shape, and no element differs by more than `tolerance` times the largest magnitude in `want`. NaN equals
 * NaN, and infinities must match. */
#define assert_close(got, want, tolerance) check_close(got, want, tolerance, __FILE__, __LINE__)

void check_ok(hd_status status, const char *file, int line);
void check_refused(hd_status status, hd_status wanted, const char *words, const char *file, int line);
void check_close(const hd_tensor *got, const hd_tensor *want, double tolerance, const char *file, int line);

/* A test that also fails if it leaves any of Hardy's memory allocated. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, note_live_blocks, check_live_blocks)
int note_live_blocks(void **state);
int check_live_blocks(void **state);

hd_context *test_context(uint32_t threads);
hd_tensor *tensor_of(hd_type type, const double values[]);
/* Uniform in [-1, 1). */
hd_tensor *random_tensor(hd_type type, uint64_t seed);

/* A path in a folder that is removed when the program ends. The text lasts as long. */
const char *scratch_path(const char *name);
/* Writes the file, making folders on the way, and gives its path. */
const char *scratch_file(const char *name, const void *bytes, size_t count);
const char *scratch_text(const char *name, const char *text);

/* Runs `work` once for each allocation that it makes, failing that one. Each run must leak nothing, and must
 * either report HD_E_MEMORY with a message, or succeed and witness the same as a run in which nothing fails.
 * Returns the number of runs that reported it. */
int64_t fail_each_allocation(hd_status (*work)(void *user, hd_error **err), void *user);
/* For `work`: while this is on, no allocation fails or counts. It starts off in each run. */
void spare_allocations(bool spared);
/* The same for the rest of the run, whatever that is told. */
void spare_the_rest(void);
/* For `work`, which shows its results to these. */
void witness(const void *bytes, size_t count);
void witness_text(const char *text);
void witness_tensor(const hd_tensor *tensor);
void witness_bundle(const hd_bundle *bundle);

#endif
