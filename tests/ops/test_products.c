/* Derivatives of products at exact zeros, which random samples never meet. */
#include <string.h>

#include "support/eager.h"

enum { SIZE = 5 };

typedef struct product {
    const char *op;
    const hd_attr *attrs;
} product;

static hd_variable *multiply(hd_tape *t, product p, hd_variable *x) {
    if (strcmp(p.op, "ScatterElements") == 0) {
        hd_tensor *places = tensor_of(HD_TYPE(HD_INT64, SIZE), (double[]){3, 0, 3, 3, 0});
        hd_variable *inputs[] = {DATA(t, 3, 1, 1, -2, 1), leaf_of(t, HD_VARIABLE_DATA, places), x};
        return hd_apply(t, p.op, p.attrs, inputs, 3);
    }
    hd_variable *axis = leaf_of(t, HD_VARIABLE_DATA, tensor_of((hd_type){.dtype = HD_INT64}, (double[]){0}));
    return hd_apply(t, p.op, p.attrs, (hd_variable *[]){x, axis}, p.attrs ? 2 : 1);
}

/* A weighted sum of the results, so that each matters in its own way. */
static hd_variable *objective(hd_tape *t, product p, hd_variable *x) {
    return hd_sum(t, hd_mul(t, multiply(t, p, x), DATA(t, 1, 2, 4, 8, 16)), NULL, 0);
}

/* A product is linear in each factor, so a difference over 1 is its derivative. */
static double difference(hd_tape *t, product p, double values[SIZE], const int along[], int order) {
    if (order == 0)
        return hd_item(t, objective(t, p, vector_of(t, HD_VARIABLE_DATA, values, SIZE)));
    double low = difference(t, p, values, along + 1, order - 1);
    values[along[0]] += 1;
    double high = difference(t, p, values, along + 1, order - 1);
    values[along[0]] -= 1;
    return high - low;
}

static void check_at(hd_tape *t, product p, double values[SIZE]) {
    hd_variable *x = vector_of(t, HD_VARIABLE_PARAMETER, values, SIZE), *first, *second;
    hd_gradients(t, HD_VARIABLES(objective(t, p, x)), NULL, &x, 1, HD_BACKWARD_RECORD, &first);
    for (int i = 0; i < SIZE; i++) {
        double unit[SIZE] = {0}, want[SIZE];
        unit[i] = 1;
        hd_variable *element = hd_sum(t, hd_mul(t, first, vector_of(t, HD_VARIABLE_DATA, unit, SIZE)), NULL, 0);
        assert_float_equal(hd_item(t, element), difference(t, p, values, &i, 1), 1e-9);
        hd_gradients(t, &element, 1, NULL, &x, 1, 0, &second);
        for (int j = 0; j < SIZE; j++)
            want[j] = difference(t, p, values, (int[]){i, j}, 2);
        for (int j = 0; j < SIZE; j++)
            assert_float_equal(hd_get_real(&hd_variable_tensor(second)->view, j), want[j], 1e-9);
    }
}

static void second_derivatives_hold_at_any_zeros(void **state) {
    const product products[] = {{"ReduceProd", NULL},
                                {"ScatterElements", HD_ATTRS(HD_TEXT("reduction", "mul"))},
                                {"CumProd", HD_ATTRS(HD_INT("exclusive", 0))},
                                {"CumProd", HD_ATTRS(HD_INT("exclusive", 1), HD_INT("reverse", 1))}};
    for (size_t k = 0; k < HD_COUNT(products); k++)
        for (int zeros = 0; zeros < 1 << SIZE; zeros++) {
            double values[SIZE] = {2, -3, 0.5, 4, -1};
            for (int i = 0; i < SIZE; i++)
                values[i] *= !(zeros >> i & 1);
            check_at(*state, products[k], values);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {TAPE_TEST(second_derivatives_hold_at_any_zeros)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
