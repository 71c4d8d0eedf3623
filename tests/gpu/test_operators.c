/* Every operator that has a GPU kernel, against its reference kernel, on the samples that its record draws. */
#include <stdlib.h>
#include <string.h>

#include "support/gpu_operations.h"

static uint64_t seeds = 24;

/* What a training step is made of must never fall back, but for windows of more than three axes. */
static bool must_run_on_gpu(const operation *o) {
    static const char *const families[] = {
        "Conv",    "Pool",  "Norm",   "Moments",         "LRN",    "MatMul", "Softmax", "Loss",
        "Update",  "Scan",  "Gather", "ScatterElements", "Reduce", "Concat", "Copy",    "Draws",
        "Dropout", "Fused", "Row"};
    const hd_op *op = o->sample.op;
    bool has_window = hd_attr_find(op->attrs, "kernel_shape");
    bool is_exempt = strstr(op->name, "Deform") || strstr(op->name, "OverRanks");
    for (size_t i = 0; i < HD_COUNT(families); i++)
        if (strstr(op->name, families[i]))
            return !is_exempt && !(has_window && o->sample.in[0].type.rank > 5);
    return false;
}

static void test_operator(void **state) {
    const hd_op *op = *state;
    shared_gpu_context();
    for (uint64_t seed = 0; seed < seeds; seed++) {
        operation o;
        draw_operation(&o, op, HD_FLOAT32, seed);
        o.layout = (layout)(seed % BROADCAST_COPIED);
        o.constants = o.layout != BROADCAST && seed % 2 ? ~HD_IN(0) : 0;
        if (must_run_on_gpu(&o) || gpu_takes(&o))
            assert_gpu_agrees(&o, 2e-5);
        release_operation(&o);
    }
}

/* A device need not have doubles, so they are only ever moved. */
static void no_arithmetic_is_done_in_float64(void **state) {
    (void)state;
    const hd_op *const movers[] = {&hd_op_copy, &hd_op_concat, &hd_op_slice_grad, &hd_op_gather,
                                   &hd_op_gather_elements};
    shared_gpu_context();
    for (size_t i = 0; i < hd_op_count(); i++) {
        const hd_op *op = hd_op_at(i);
        bool only_moves = false;
        for (size_t k = 0; k < HD_COUNT(movers); k++)
            only_moves |= op == movers[k];
        for (uint64_t seed = 0; seed < 4 && !hd_is_composite(op) && !op->view; seed++) {
            operation o;
            draw_operation(&o, op, HD_FLOAT64, seed);
            if (only_moves)
                assert_gpu_agrees(&o, 0);
            else if (hd_tensor_dtype(o.in[0]) == HD_FLOAT64 && hd_tensor_count(o.in[0]) > 0 && gpu_takes(&o))
                fail_msg("%s takes float64", op->name);
            release_operation(&o);
        }
    }
}

/* The arguments are the number of samples, and a pattern for the names of the operators. */
int main(int argc, char **argv) {
    static struct CMUnitTest tests[512] = {cmocka_unit_test(no_arithmetic_is_done_in_float64)};
    size_t count = 1;
    for (size_t i = 0; i < hd_op_count() && count < HD_COUNT(tests); i++)
        if (!hd_is_composite(hd_op_at(i)) && !hd_op_at(i)->view)
            tests[count++] =
                (struct CMUnitTest){hd_op_at(i)->name, test_operator, .initial_state = (void *)hd_op_at(i)};
    if (argc > 1)
        seeds = strtoul(argv[1], NULL, 10);
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return count == HD_COUNT(tests) ||
           _cmocka_run_group_tests("operators", tests, count, NULL, close_shared_gpu);
}
