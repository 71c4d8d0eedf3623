/* Variables, histories and backward passes. */
#include <math.h>
#include <pthread.h>

#include "support/eager.h"

static hd_variable *square(hd_tape *t, hd_variable *x) {
    return hd_mul(t, x, x);
}

static void gradients_add_up_until_cleared(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 1, 2, 3), *c = DATA(t, 10);
    hd_variable *y = hd_add(t, square(t, x), hd_mul(t, x, c));
    assert_holds(y, 11, 24, 39);
    assert_string_equal(hd_variable_creator(y), "Add");
    assert_null(hd_variable_gradient(x));
    hd_backward(t, y, NULL, 0);
    assert_gradient(x, 12, 14, 16);
    hd_variable *first = hd_scope_end(t, hd_scope_begin(t), hd_variable_gradient(x));
    hd_backward(t, y, DATA(t, 1, 0, -1), 0);
    hd_backward(t, y, NULL, 0);
    assert_gradient(x, 36, 28, 16);
    assert_holds(first, 12, 14, 16);
    assert_null(hd_variable_gradient(c));
    assert_null(hd_variable_gradient(y));
    assert_ok(hd_variable_set_gradient(x, NULL, ERR));
    hd_backward(t, y, NULL, HD_BACKWARD_KEEP_INNER);
    assert_gradient(x, 12, 14, 16);
    assert_gradient(y, 1, 1, 1);
}

static void each_gradient_has_its_own_memory(void **state) {
    hd_tape *t = *state;
    hd_variable *a = PARAMETER(t, 1, 2), *b = PARAMETER(t, 3, 4), *seed = DATA(t, 5, 6);
    hd_variable *y = hd_add(t, a, b);
    hd_backward(t, y, seed, 0);
    hd_backward(t, hd_sum(t, y, NULL, 0), NULL, 0);
    assert_gradient(a, 6, 7);
    assert_gradient(b, 6, 7);
    assert_holds(seed, 5, 6);
    hd_tensor *da = hd_variable_tensor(hd_variable_gradient(a));
    assert_false(hd_tensor_overlaps(da, hd_variable_tensor(hd_variable_gradient(b))));
    assert_non_null(hd_tensor_data(da));
}

static void control_flow_follows_the_data(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 3), *y = x;
    while (hd_item(t, y) < 100)
        y = hd_mul(t, y, x);
    hd_backward(t, y, NULL, 0);
    assert_holds(y, 243);
    assert_gradient(x, 5 * 81);
}

static void functional_gradients_reach_inner_results(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 2), *unused = PARAMETER(t, 1), *h = square(t, x), *y = hd_mul(t, h, x), *g[5];
    hd_gradients(t, (hd_variable *[]){y, h}, 2, (hd_variable *[]){NULL, DATA(t, 10)},
                 HD_VARIABLES(x, h, unused, DATA(t, 0), x), 0, g);
    assert_holds(g[0], 12 + 40);
    assert_holds(g[1], 2 + 10);
    assert_null(g[2]);
    assert_null(g[3]);
    assert_holds(g[4], 52);
    assert_null(hd_variable_gradient(x));
    assert_int_equal(hd_variable_get_kind(g[0]), HD_VARIABLE_DATA);
}

static void gradients_have_gradients(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 0.5, -1), *y = hd_mul(t, hd_exp(t, x), x);
    for (int order = 1; order <= 4; order++) {
        hd_gradients(t, HD_VARIABLES(y), NULL, &x, 1, HD_BACKWARD_RECORD, &y);
        assert_holds(y, (0.5 + order) * exp(0.5), (order - 1) * exp(-1));
    }
    /* Here x holds its gradient, whose history leads back to x; it must still be freed. */
    hd_backward(t, hd_mul(t, square(t, x), x), NULL, HD_BACKWARD_RECORD);
    hd_backward(t, hd_variable_gradient(x), NULL, HD_BACKWARD_RECORD);
    assert_gradient(x, 3 * 0.25 + 3, 3 - 6);
}

static void history_can_be_cut_or_left_out(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 2), *a = square(t, x), *b = square(t, a), *y = hd_mul(t, b, hd_detach(t, a));
    hd_variable_cut(b);
    hd_backward(t, y, NULL, 0);
    assert_gradient(b, 4);
    assert_null(hd_variable_gradient(x));
    assert_int_equal(hd_variable_get_kind(a), HD_VARIABLE_RESULT);

    hd_variable *z = hd_add(t, hd_exp(t, a), a);
    hd_variable_cut_all(z);
    assert_null(hd_variable_creator(z));
    assert_int_equal(hd_variable_get_kind(a), HD_VARIABLE_PARAMETER);
    hd_backward(t, hd_mul(t, a, x), NULL, 0);
    assert_gradient(a, 2);
    assert_gradient(x, 4);

    hd_tape_set_mode(t, HD_MODE_NO_GRADIENT | HD_MODE_TEST);
    assert_int_equal(hd_variable_get_kind(hd_dropout(t, x, 0.5)), HD_VARIABLE_DATA);
    hd_backward(t, square(t, x), NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "has no history");
}

static void an_operator_that_returns_its_input_gives_a_new_variable(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 3), *h = square(t, x), *same = hd_apply(t, "Sum", NULL, HD_VARIABLES(h));
    hd_variable_cut(same);
    hd_backward(t, hd_add(t, h, same), NULL, 0);
    assert_gradient(x, 6);
    assert_gradient(same, 1);
}

static void overwrite(hd_tape *t, hd_variable *x, double value) {
    assert_ok(hd_tensor_set(hd_variable_tensor(x), hd_variable_tensor(DATA(t, value)), ERR));
}

static void a_change_in_place_is_never_missed(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 1, 2), *c = DATA(t, 3, 4), *product = hd_mul(t, x, c), *sum = hd_add(t, x, c);
    overwrite(t, hd_slice(t, c, 0, 0, 1), 9);
    hd_backward(t, sum, NULL, 0); /* which does not read c */
    assert_gradient(x, 1, 1);
    hd_backward(t, product, NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT,
                        "the gradient of Mul: it needs a tensor of float64 2 that has been changed");

    overwrite(t, sum, 0);
    hd_backward(t, square(t, sum), NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "changed in place before it was used");
    hd_backward(t, sum, NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "changed in place before it was used");

    hd_variable *row = hd_reshape(t, x, HD_LIST(1, 2)); /* a view of a parameter follows its updates */
    overwrite(t, x, 5);
    hd_backward(t, square(t, row), NULL, 0);
    assert_gradient(x, 11, 11);
}

static void a_change_through_a_pointer_is_never_missed(void **state) {
    hd_tape *t = *state;
    double buffer[20] = {2};
    hd_tensor *wrapped;
    assert_ok(hd_tensor_wrap(HD_FLOAT64, (int64_t[]){20}, 1, buffer, NULL, NULL, &wrapped, ERR));
    hd_variable *x = PARAMETER(t, 1), *c = leaf_of(t, HD_VARIABLE_DATA, wrapped), *y = hd_mul(t, x, c);
    for (size_t i = 0; i < HD_COUNT(buffer); i++) {
        buffer[i] = -buffer[i];
        hd_backward(t, y, NULL, 0);
        assert_tape_refused(t, HD_E_ARGUMENT, "changed in place");
        buffer[i] = -buffer[i];
    }
    hd_backward(t, y, NULL, 0);
    assert_gradient(x, 2);

    y = hd_exp(t, x);
    double *elements = hd_tensor_mutable_data(hd_variable_tensor(y));
    hd_backward(t, y, NULL, 0); /* to hold the pointer is not to write */
    assert_gradient(x, 2 + exp(1));
    elements[0] = 0;
    hd_backward(t, y, NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "changed in place");

    y = hd_add(t, x, x);
    *(double *)hd_tensor_mutable_data(hd_variable_tensor(y)) = 0;
    hd_backward(t, square(t, y), NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "changed in place before it was used");

    hd_tape_set_mode(t, HD_MODE_TRUSTING);
    assert_int_equal(hd_tape_mode(t), HD_MODE_TRUSTING);
    y = hd_mul(t, x, c);
    buffer[0] = 10;
    hd_backward(t, y, NULL, 0);
    assert_gradient(x, 12 + exp(1));
}

static void large_tensors_are_kept_only_if_read(void **state) {
    hd_tape *t = *state;
    hd_variable *x = leaf_of(t, HD_VARIABLE_PARAMETER, random_tensor(HD_TYPE(HD_FLOAT32, 256, 256), 1));
    hd_scope scope = hd_scope_begin(t);
    hd_variable *twice = hd_add(t, x, x), *grown = hd_exp(t, twice);
    hd_tensor *unread = hd_tensor_retain(hd_variable_tensor(twice)),
              *read = hd_tensor_retain(hd_variable_tensor(grown));
    hd_variable *y = hd_scope_end(t, scope, hd_sum(t, grown, NULL, 0));
    assert_int_equal(unread->references, 1);
    assert_int_equal(read->references, 2);
    hd_backward(t, y, NULL, 0);
    assert_close(hd_variable_tensor(hd_variable_gradient(x)),
                 hd_variable_tensor(hd_mul_scalar(t, hd_data(t, read), 2)), 1e-6);
    hd_tensor_release(unread);
    hd_tensor_release(read);
}

static void *walk_deep_histories(void *tape) {
    enum { DEPTH = 100000 };
    hd_tape *t = tape;
    hd_variable *x = PARAMETER(t, 1);
    for (int cuts = 0; cuts < 2; cuts++) {
        hd_scope scope = hd_scope_begin(t);
        hd_variable *y = x;
        for (int i = 0; i < DEPTH; i++)
            y = hd_scope_end(t, scope, hd_add(t, y, x));
        hd_backward(t, y, NULL, 0);
        if (cuts)
            hd_variable_cut_all(y);
        hd_scope_end(t, scope, NULL);
    }
    return x;
}

static void a_deep_history_needs_no_deep_stack(void **state) {
    pthread_attr_t small_stack;
    pthread_t thread;
    void *x;
    pthread_attr_init(&small_stack);
    assert_int_equal(pthread_attr_setstacksize(&small_stack, 1 << 20), 0);
    assert_int_equal(pthread_create(&thread, &small_stack, walk_deep_histories, *state), 0);
    pthread_join(thread, &x);
    pthread_attr_destroy(&small_stack);
    assert_gradient(x, 200002);
}

static void a_long_loop_does_not_grow(void **state) {
    hd_tape *t = *state;
    hd_variable *w = PARAMETER(t, 0.5, -0.5), *h = DATA(t, 1, 1);
    hd_scope scope = hd_scope_begin(t);
    int64_t settled = 0;
    for (int step = 0; step < 3000; step++) {
        hd_variable *sized = hd_array(t, HD_FLOAT64, HD_LIST(1 + step % 100, 2), NULL);
        h = hd_tanh(t, hd_add(t, hd_mul(t, h, w), hd_sum(t, sized, HD_LIST(0))));
        hd_backward(t, h, NULL, 0);
        hd_variable_cut_all(h);
        h = hd_scope_end(t, scope, h);
        if (step == 1000)
            settled = hd_memory_live_blocks();
    }
    assert_true(hd_memory_live_blocks() <= settled + 32);
    hd_tape_trim(t);
    assert_true(hd_memory_live_blocks() < settled);
}

static void the_mode_and_the_seed_rule_dropout(void **state) {
    hd_tape *t = *state;
    hd_variable *x = leaf_of(t, HD_VARIABLE_PARAMETER, random_tensor(HD_TYPE(HD_FLOAT32, 1000), 1));
    hd_tape_seed(t, 7);
    hd_variable *first = hd_dropout(t, x, 0.5), *second = hd_dropout(t, x, 0.5);
    assert_true(hd_item(t, hd_sum(t, square(t, hd_sub(t, first, second)), NULL, 0)) > 100);
    hd_tape_seed(t, 7);
    assert_close(hd_variable_tensor(hd_dropout(t, x, 0.5)), hd_variable_tensor(first), 0);
    hd_tape_seed(t, 8);
    assert_true(hd_item(t, hd_sum(t, square(t, hd_sub(t, first, hd_dropout(t, x, 0.5))), NULL, 0)) > 100);
    hd_backward(t, first, NULL, 0);
    assert_close(hd_variable_tensor(hd_mul(t, hd_variable_gradient(x), x)), hd_variable_tensor(first), 0);
    hd_tape_set_mode(t, HD_MODE_TEST);
    assert_close(hd_variable_tensor(hd_dropout(t, x, 0.5)), hd_variable_tensor(x), 0);
}

static void training_updates_running_statistics(void **state) {
    hd_tape *t = *state;
    hd_variable *x = hd_reshape(t, DATA(t, 1, 3), HD_LIST(2, 1)), *scale = PARAMETER(t, 1),
                *bias = PARAMETER(t, 0);
    hd_variable *mean = vector_of(t, HD_VARIABLE_STATISTIC, REALS(0));
    hd_variable *variance = vector_of(t, HD_VARIABLE_STATISTIC, REALS(1));
    assert_holds(hd_batch_norm(t, x, scale, bias, mean, variance), -1 / sqrt(1 + 1e-5), 1 / sqrt(1 + 1e-5));
    hd_tape_set_mode(t, HD_MODE_TEST);
    assert_holds(hd_batch_norm(t, x, scale, bias, mean, variance), 0.8 / sqrt(1.10001), 2.8 / sqrt(1.10001));
    assert_holds(mean, 0.2);
    assert_holds(variance, 1.1);
}

static void views_share_memory_and_can_be_written(void **state) {
    hd_tape *t = *state;
    hd_variable *x = hd_reshape(t, DATA(t, 1, 2, 3, 4, 5, 6), HD_LIST(2, 3));
    hd_variable *column = hd_slice(t, hd_transpose(t, x, NULL, 0), 0, 1, 2);
    hd_tensor *place = hd_variable_tensor(column);
    hd_apply_into(t, "Neg", NULL, HD_VARIABLES(column), &place, 1);
    assert_holds(x, 1, -2, 3, 4, -5, 6);

    hd_variable *flat = hd_reshape(t, x, HD_LIST(-1)), *head = hd_slice(t, flat, 0, 0, 5);
    place = hd_variable_tensor(hd_slice(t, flat, 0, 1, 6));
    hd_apply_into(t, "Add", NULL, HD_VARIABLES(head, head), &place, 1); /* they overlap */
    assert_holds(x, 1, 2, -4, 6, 8, -10);
    place = hd_variable_tensor(flat);
    hd_apply_into(t, "Relu", NULL, HD_VARIABLES(flat), &place, 1);
    assert_holds(x, 1, 2, 0, 6, 8, 0);

    place = hd_variable_tensor(
        hd_apply(t, "Expand", NULL, HD_VARIABLES(DATA(t, 1), hd_apply(t, "Shape", NULL, &flat, 1))));
    hd_apply_into(t, "Relu", NULL, HD_VARIABLES(flat), &place, 1);
    assert_tape_refused(t, HD_E_ARGUMENT, "broadcast");
}

static void slices_add_their_gradients_window_by_window(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 1, 2, 3, 4, 5, 6), *rows = hd_reshape(t, x, HD_LIST(2, 3)), *columns[3];
    hd_split(t, rows, 1, columns, 3);
    hd_variable *y = hd_add(t, hd_mul(t, columns[0], columns[2]), hd_slice(t, rows, 0, 1, 2));
    hd_backward(t, hd_add(t, y, hd_slice(t, rows, 1, 0, 3)), NULL, 0);
    assert_gradient(x, 10, 1, 4, 21, 3, 15);
}

static void repeated_calls_tell_their_layouts_apart(void **state) {
    hd_tape *t = *state;
    hd_variable *x = hd_cast(t, hd_reshape(t, DATA(t, 1, 2, 3, 4), HD_LIST(2, 2)), HD_FLOAT32);
    hd_variable *turned = hd_transpose(t, x, NULL, 0), *whole = hd_cast(t, x, HD_INT32);
    for (int64_t row = 0; row < 2; row++) {
        double first = 1 + 2 * (double)row;
        assert_holds(hd_sub(t, x, x), 0, 0, 0, 0);
        assert_holds(hd_sub(t, x, turned), 0, -1, 1, 0);
        assert_holds(hd_sub(t, turned, x), 0, 1, -1, 0);
        assert_holds(hd_add(t, turned, turned), 2, 6, 4, 8);
        assert_holds(hd_add(t, whole, whole), 2, 4, 6, 8);
        assert_holds(hd_sub(t, x, hd_slice(t, x, 0, row, row + 1)), 1 - first, 1 - first, 3 - first, 3 - first);
    }
}

static void packed_weights_follow_changes(void **state) {
    hd_tape *t = *state;
    hd_variable *x = leaf_of(t, HD_VARIABLE_DATA, random_tensor(HD_TYPE(HD_FLOAT32, 3, 64), 1));
    hd_variable *w = leaf_of(t, HD_VARIABLE_PARAMETER, random_tensor(HD_TYPE(HD_FLOAT32, 48, 64), 2));
    hd_tensor *weights = hd_variable_tensor(w);
    hd_variable *first = hd_linear(t, x, w, NULL);
    assert_null(weights->view.storage->derived);
    assert_close(hd_variable_tensor(hd_linear(t, x, w, NULL)), hd_variable_tensor(first), 0);
    assert_non_null(weights->view.storage->derived);
    hd_apply_into(t, "Neg", NULL, HD_VARIABLES(w), &weights, 1);
    for (int use = 0; use < 3; use++)
        assert_close(hd_variable_tensor(hd_linear(t, x, w, NULL)),
                     hd_variable_tensor(hd_mul_scalar(t, first, -1)), 0);
}

static void the_first_error_stays_until_it_is_checked(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 1, 2), *parts[2] = {x, x};
    assert_null(hd_relu(t, hd_add(t, x, DATA(t, 1, 2, 3))));
    hd_split(t, x, 0, parts, 2);
    assert_null(parts[1]);
    assert_true(isnan(hd_item(t, x)));
    assert_tape_refused(t, HD_E_SHAPE, "Add: the shapes 2 and 3 do not broadcast");
    hd_apply(t, "Relux", NULL, HD_VARIABLES(x));
    assert_tape_refused(t, HD_E_UNSUPPORTED, "no operator 'Relux'; the nearest is Relu");
    hd_apply(t, "Softmax", HD_ATTRS(HD_REAL("axis", 0)), HD_VARIABLES(x));
    assert_tape_refused(t, HD_E_ARGUMENT, "must be an integer");
    hd_apply(t, "Transpose", HD_ATTRS(HD_INTS("perm", NULL, 2)), HD_VARIABLES(x));
    assert_tape_refused(t, HD_E_ARGUMENT, "has no value");
    hd_add(t, x, NULL);
    assert_tape_refused(t, HD_E_ARGUMENT, "Add: input 2 of 2 is missing");
    hd_item(t, x);
    assert_tape_refused(t, HD_E_SHAPE, "one element");
    hd_backward(t, x, DATA(t, 1), 0);
    assert_tape_refused(t, HD_E_SHAPE, "a variable of float64 2 was given a gradient of float64 1");
    hd_backward(t, x, NULL, 64);
    assert_tape_refused(t, HD_E_UNSUPPORTED, "does not know");
    assert_refused(hd_variable_set_gradient(x, x, ERR), HD_E_ARGUMENT, "its own gradient");
    hd_tensor *whole = hd_variable_tensor(hd_scalar(t, HD_INT32, 1));
    assert_refused(hd_variable_reset(x, whole, HD_VARIABLE_PARAMETER, ERR), HD_E_SHAPE, "floating-point");
    assert_null(hd_relu(NULL, x));
    assert_holds(hd_relu(t, x), 1, 2);
}

static void variables_outlive_their_tape(void **state) {
    hd_context *context = test_context(1);
    hd_tape *other;
    assert_ok(hd_tape_create(context, NULL, &other, ERR));
    hd_variable *x = PARAMETER(*state, 3), *y = hd_variable_retain(square(other, square(other, x)));
    hd_tape_release(other);
    hd_context_release(context);
    hd_backward(*state, y, NULL, 0);
    hd_variable_release(y);
    assert_gradient(x, 108);
}

typedef struct sharer {
    hd_context *context;
    hd_variable *weights, *y, *gradient;
} sharer;

static void *differentiate_shared(void *argument) {
    sharer *s = argument;
    hd_tape *t;
    if (hd_tape_create(s->context, NULL, &t, NULL) != HD_OK)
        return NULL;
    for (int i = 0; i < 200; i++) {
        hd_scope_end(t, 0, NULL);
        hd_gradients(t, HD_VARIABLES(hd_mul(t, s->y, s->weights)), NULL, &s->weights, 1, 0, &s->gradient);
    }
    hd_variable_retain(s->gradient);
    hd_tape_release(t);
    return NULL;
}

static void threads_may_walk_one_history(void **state) {
    hd_variable *w = PARAMETER(*state, 2, 3);
    sharer first = {test_context(2), w, .y = square(*state, w)}, sharers[] = {first, first, first};
    pthread_t threads[HD_COUNT(sharers)];
    for (size_t i = 0; i < HD_COUNT(sharers); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, differentiate_shared, &sharers[i]), 0);
    for (size_t i = 0; i < HD_COUNT(sharers); i++) {
        pthread_join(threads[i], NULL);
        assert_holds(sharers[i].gradient, 12, 27);
        hd_variable_release(sharers[i].gradient);
    }
    hd_context_release(first.context);
}

static void the_helpers_give_their_operators(void **state) {
    hd_tape *t = *state;
    hd_variable *x = hd_reshape(t, DATA(t, 1, 4, 9, 16), HD_LIST(2, 2));
    assert_holds(hd_add_scalar(t, hd_sqrt(t, x), 1), 2, 3, 4, 5);
    assert_holds(hd_mean(t, x, HD_LIST(-1)), 2.5, 12.5);
    assert_holds(hd_matmul(t, x, x), 37, 68, 153, 292);
    assert_holds(hd_sigmoid(t, hd_log(t, x)), 0.5, 0.8, 0.9, 16.0 / 17);
    assert_holds(hd_linear(t, hd_reshape(t, x, HD_LIST(2, 1, 2)), x, DATA(t, 0, 1)), 17, 74, 73, 338);
    hd_variable *labels = hd_array(t, HD_INT32, HD_LIST(2), (int32_t[]){1, 0});
    assert_holds(hd_embed(t, x, labels), 9, 16, 1, 4);
    assert_holds(hd_cross_entropy(t, hd_log(t, x), labels), -(log(0.8) + log(0.36)) / 2);
    hd_variable *drawn = hd_normal(t, 3, 2, HD_LIST(10000));
    assert_true(fabs(hd_item(t, hd_mean(t, drawn, NULL, 0)) - 3) < 0.1);
    assert_true(fabs(hd_item(t, hd_mean(t, square(t, drawn), NULL, 0)) - 13) < 0.5);
}

static void an_lstm_carries_its_state(void **state) {
    hd_tape *t = *state;
    hd_variable *x = hd_uniform(t, -1, 1, HD_LIST(5, 2, 3)), *w = hd_uniform(t, -1, 1, HD_LIST(1, 16, 3));
    hd_variable *r = hd_uniform(t, -1, 1, HD_LIST(1, 16, 4)), *carried[2] = {NULL};
    hd_variable *whole = hd_lstm(t, x, w, r, NULL, (hd_variable *[2]){NULL});
    hd_variable *head = hd_lstm(t, hd_slice(t, x, 0, 0, 2), w, r, NULL, carried);
    hd_variable *joined =
        hd_concat(t, 0, HD_VARIABLES(head, hd_lstm(t, hd_slice(t, x, 0, 2, 5), w, r, NULL, carried)));
    assert_tape_ok(t);
    assert_close(hd_variable_tensor(joined), hd_variable_tensor(whole), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(gradients_add_up_until_cleared),
        TAPE_TEST(each_gradient_has_its_own_memory),
        TAPE_TEST(control_flow_follows_the_data),
        TAPE_TEST(functional_gradients_reach_inner_results),
        TAPE_TEST(gradients_have_gradients),
        TAPE_TEST(history_can_be_cut_or_left_out),
        TAPE_TEST(an_operator_that_returns_its_input_gives_a_new_variable),
        TAPE_TEST(a_change_in_place_is_never_missed),
        TAPE_TEST(a_change_through_a_pointer_is_never_missed),
        TAPE_TEST(large_tensors_are_kept_only_if_read),
        TAPE_TEST(a_deep_history_needs_no_deep_stack),
        TAPE_TEST(a_long_loop_does_not_grow),
        TAPE_TEST(the_mode_and_the_seed_rule_dropout),
        TAPE_TEST(training_updates_running_statistics),
        TAPE_TEST(views_share_memory_and_can_be_written),
        TAPE_TEST(slices_add_their_gradients_window_by_window),
        TAPE_TEST(repeated_calls_tell_their_layouts_apart),
        TAPE_TEST(packed_weights_follow_changes),
        TAPE_TEST(the_first_error_stays_until_it_is_checked),
        TAPE_TEST(variables_outlive_their_tape),
        TAPE_TEST(threads_may_walk_one_history),
        TAPE_TEST(the_helpers_give_their_operators),
        TAPE_TEST(an_lstm_carries_its_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
