/* Every entry of docs/arrays.md against NumPy's result, which routines.txt holds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"
#include "support/expression.h"
#include "support/models.h"

/* A line is "CALL = DTYPE 2 3 : ELEMENTS". For a random result, "~" and quantiles take the place of those. */
static hd_tensor *read_result(const char *results, const char *call, hd_type *type) {
    char key[256], name[16];
    snprintf(key, sizeof key, "\n%s = ", call);
    const char *line = strstr(results, key);
    if (!line) {
        fail_msg("routines.txt lacks %s", call);
        abort(); /* not reached */
    }
    int length = 0;
    assert_int_equal(sscanf(line + strlen(key), "%15s %n", name, &length), 1);
    char *at = (char *)line + strlen(key) + length;
    for (*type = (hd_type){.dtype = dtype_named(name)}; *at != ':' && *at != '~'; at++)
        type->dims[type->rank++] = strtoll(at, &at, 10);
    bool is_random = *at++ == '~';
    double values[64];
    int count = 0;
    while (*at != '\n' && count < (int)HD_COUNT(values))
        values[count++] = hd_parse_double(at, &at);
    assert_true(is_random || count == hd_type_count(type));
    return tensor_of(is_random ? HD_TYPE(HD_FLOAT64, count / 2, 2) : *type, values);
}

/* Each row of `points` is a value and the share of the draws that should be at or below it. */
static bool is_distributed(const hd_tensor *draws, const hd_tensor *points) {
    int64_t count = hd_tensor_count(draws);
    for (int64_t at = 0; at < hd_tensor_count(points); at += 2) {
        double share = hd_get_real(&points->view, at + 1), found = 0;
        for (int64_t i = 0; i < count; i++)
            found += hd_get_real(&draws->view, i) <= hd_get_real(&points->view, at);
        if (fabs(found - share * (double)count) > 4 * sqrt(share * (1 - share) * (double)count))
            return false;
    }
    return true;
}

static bool is_close(const hd_tensor *got, const hd_tensor *want, double tolerance) {
    for (int64_t i = 0; i < hd_tensor_count(want); i++) {
        double a = hd_get_real(&got->view, i), b = hd_get_real(&want->view, i);
        if (a != b && !(isnan(a) && isnan(b)) && !(isfinite(b) && fabs(a - b) <= tolerance * fabs(b)))
            return false;
    }
    return true;
}

/* NULL if export refuses it, as it should. */
static hd_tensor *run_exported(hd_context *context, const char *expression, const hd_bundle *arrays,
                               bool free_batch) {
    const char *path = scratch_path("expression.onnx");
    hd_status status = save_expression(context, expression, arrays, free_batch, path, ERR);
    if (strstr(expression, "NextAfter") || strstr(expression, "Frexp") || strstr(expression, "RandomInteger")) {
        assert_refused(status, HD_E_UNSUPPORTED, "ONNX has no operator");
        return NULL;
    }
    assert_ok(status);
    hd_model *model = load_model(path);
    hd_session *session;
    hd_tensor *inputs[MOST_RECIPE_VALUES], *y;
    for (size_t i = 0; i < hd_bundle_count(arrays); i++)
        inputs[i] = hd_bundle_tensor(arrays, i);
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    assert_ok(hd_session_run(session, inputs, &y, ERR));
    hd_session_release(session);
    hd_model_release(model);
    return y;
}

static void check_entry(const char *results, const hd_bundle *arrays, const char *call,
                        const char *expression) {
    enum { REFERENCE, TUNED, EXPORTED, WAYS };
    hd_type type;
    hd_tensor *want = read_result(results, call, &type);
    for (int way = 0; way < WAYS; way++) {
        hd_context *context = context_with_kernels(way == REFERENCE ? "reference" : NULL, 1);
        hd_tensor *got = NULL;
        if (way < EXPORTED)
            assert_ok(run_expression(context, expression, arrays, &got, ERR));
        else
            got = run_exported(context, expression, arrays, false);
        double tolerance = strstr(call, "nextafter") ? 0 : 4e-15;
        if (got && !(hd_same_type(&got->view.type, &type) &&
                     (strstr(call, "random.") ? is_distributed(got, want) : is_close(got, want, tolerance))))
            fail_msg("%s, of %s, is not %s in way %d", expression, hd_type_text(&got->view.type).text, call,
                     way);
        hd_tensor_release(got);
        hd_context_release(context);
    }
    hd_tensor_release(want);
}

static hd_bundle *read_arrays(const char *results) {
    hd_bundle *arrays;
    assert_ok(hd_bundle_create(&arrays, ERR));
    for (const char *letter = "xyuvtijpq"; *letter; letter++) {
        const char name[] = {*letter, '\0'};
        hd_tensor *array = read_result(results, name, &(hd_type){0});
        assert_ok(hd_bundle_set(arrays, name, array, ERR));
        hd_tensor_release(array);
    }
    return arrays;
}

/* The next text in backquotes, or NULL. */
static char *next_code(char **at) {
    char *start = strchr(*at, '`'), *end = start ? strchr(start + 1, '`') : NULL;
    if (!end)
        return NULL;
    *end = '\0';
    *at = end + 1;
    return start + 1;
}

static void the_tables_are_true(void **state) {
    (void)state;
    hd_buffer page = {0}, results = {0};
    assert_ok(hd_file_read(HD_SOURCE_DIR "/docs/arrays.md", &page, ERR));
    assert_ok(hd_file_read(HD_SOURCE_DIR "/tests/ops/routines.txt", &results, ERR));
    hd_bundle *arrays = read_arrays(results.data);
    size_t entries = 0, lines = 0;
    for (char *rest, *line = strtok_r(page.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        bool is_row = strncmp(line, "| `", 3) == 0;
        for (const char *call; is_row && (call = next_code(&line)); entries++) {
            const char *expression = next_code(&line);
            assert_non_null(expression);
            check_entry(results.data, arrays, call, expression);
        }
    }
    for (const char *at = results.data; (at = strstr(at, " = ")); at++)
        lines++;
    assert_int_equal(entries + hd_bundle_count(arrays), lines);
    hd_bundle_release(arrays);
    hd_buffer_free(&page);
    hd_buffer_free(&results);
}

static void export_never_assumes_a_batch_of_one(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    hd_tensor *x = tensor_of(HD_TYPE(HD_FLOAT64, 3, 1), (double[]){1, 2, 6});
    hd_bundle *arrays;
    assert_ok(hd_bundle_create(&arrays, ERR));
    assert_ok(hd_bundle_set(arrays, "x", x, ERR));
    const char *const refused[] = {"Roll(x, shift=1)", "Repeat(x, [2])", "Diag(x)", "Trace(x)",
                                   "TensorDot(x, x)"};
    for (size_t i = 0; i < HD_COUNT(refused); i++)
        assert_refused(save_expression(context, refused[i], arrays, true, scratch_path("free.onnx"), ERR),
                       HD_E_UNSUPPORTED, "only for fixed sizes");
    hd_tensor *variance = run_exported(context, "ReduceVariance(x, [0], ddof=1)", arrays, true);
    assert_true(fabs(hd_get_real(&variance->view, 0) - 7) < 1e-14);
    hd_tensor_release(variance);
    hd_tensor_release(x);
    hd_bundle_release(arrays);
    hd_context_release(context);
}

static void mistakes_are_refused(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"BitShift([1], [1])", "direction"},
        {"BitwiseAnd(Linspace(num=2), 1)", "a type of integer"},
        {"Ldexp(Linspace(num=2), 1)", "a type of integer"},
        {"BinCount([4], length=4)", "below 'length'"},
        {"BinCount([-1], length=4)", "at least 0"},
        {"Repeat([1, 2], [-1])", "cannot repeat"},
        {"Repeat([1, 2], [1, 2, 3])", "'repeats'"},
        {"Diagonal(Diag([1, 2]), axis1=1)", "must differ"},
        {"Diag([1], offset=-9000000000000000000)", "'offset'"},
        {"TensorDot([1, 2], [1, 2, 3], axes_a=[0], axes_b=[0])", "summed axes"},
        {"TensorDot([1], [1], axes_a=[0, 0], axes_b=[0, 0])", "twice"},
        {"Linspace(num=-1)", "negative"},
        {"RandomInteger(low=3, high=3)", "below 'high'"},
        {"RandomInteger(high=129, dtype=int8)", "fit in int8"},
        {"RandomNormal(dtype=int32)", "cannot draw int32"},
        {"Multinomial(Log(ConstantOfShape([1, 2])))", "no probabilities"},
    };
    hd_context *context = test_context(1);
    hd_bundle *none;
    assert_ok(hd_bundle_create(&none, ERR));
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        hd_tensor *y;
        hd_status status = run_expression(context, cases[i][0], none, &y, ERR);
        assert_refused(status, status == HD_E_SHAPE ? HD_E_SHAPE : HD_E_ARGUMENT, cases[i][1]);
    }
    hd_bundle_release(none);
    hd_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_tables_are_true), TEST(export_never_assumes_a_batch_of_one),
                                       TEST(mistakes_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
