/* docs/operators.md is written from the registry. To renew it, run this program with the argument --write. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "ops/op.h"
#include "support/testing.h"

#define PAGE HD_SOURCE_DIR "/docs/operators.md"

static const char introduction[] =
    "# Operators\n\n"
    "Every model becomes a graph of these operators. This page is written from their records, and\n"
    "[architecture.md](architecture.md#adding-an-operator) says how to add one.\n\n"
    "A *computed* operator has kernels, a *view* moves no data, and a *composite* is written in other "
    "operators.\n"
    "A *fused* one is made by a pass. Attributes are shown with their defaults.\n\n"
    "Later versions keep each operator's name, inputs and attributes, for `hd_apply`. That leaves out the\n"
    "engine's own: the fused ones, those whose names end in `Grad`, `StartSum` and `FinishSum`.\n\n"
    "## Where ONNX leaves a choice\n\n"
    "- NaN passes through Relu, Clip, Max, Min and their reductions, and wins in MaxPool, ArgMax and ArgMin.\n"
    "- Ties share the gradient equally in Max, Min, ReduceMax and ReduceMin. In MaxPool the first maximum "
    "takes it.\n"
    "- Integer arithmetic wraps round. Div of an integer by zero is an error, as is an index or a label out "
    "of range.\n"
    "- A pooling window that holds only padding is an error. With `ceil_mode`, one that would start after the "
    "input is left out.\n"
    "- Training updates BatchNormalization's running variance with the unbiased estimate, as PyTorch does.\n"
    "- With `align_corners`, Resize aligns the corners of the real output, as ONNX Runtime does, even where "
    "the scale times the size is not whole.\n"
    "- Resize rounds interpolated integers to the nearest. With `tf_crop_and_resize`, the output's size "
    "ignores `roi`.\n";

static void write_attr(hd_buffer *page, const hd_attr *attr) {
    hd_buffer_printf(page, "`%s`", attr->name);
    if (attr->kind == HD_ATTR_INT && attr->integer != INT64_MIN && attr->integer != INT64_MAX)
        hd_buffer_printf(page, " %" PRId64, attr->integer);
    else if (attr->kind == HD_ATTR_REAL)
        hd_buffer_printf(page, " %g", attr->real);
    else if (attr->kind == HD_ATTR_TEXT)
        hd_buffer_printf(page, " %s", attr->text);
}

static void write_row(hd_buffer *page, const hd_op *op) {
    const char *kind = op->flags & HD_OP_FUSED ? "fused"
                       : op->view              ? "view"
                       : op->shape             ? "computed"
                                               : "composite";
    hd_buffer_printf(page, "| %s | %s | %d", op->name, kind, op->min_inputs);
    if (op->max_inputs == HD_VARIADIC)
        hd_buffer_printf(page, " or more");
    else if (op->max_inputs > op->min_inputs)
        hd_buffer_printf(page, " to %d", op->max_inputs);
    hd_buffer_printf(page, " | %s |", op->summary);
    for (const hd_attr *attr = op->attrs; attr && attr->name; attr++) {
        hd_buffer_printf(page, attr == op->attrs ? " " : ", ");
        write_attr(page, attr);
    }
    hd_buffer_printf(page, " |\n");
}

static void write_table(hd_buffer *page, bool in_onnx) {
    hd_buffer_printf(page, "| Operator | Kind | Inputs | Result | Attributes |\n|---|---|---|---|---|\n");
    for (const char *last = "";;) {
        const hd_op *next = NULL;
        for (size_t i = 0; i < hd_op_count(); i++) {
            const hd_op *op = hd_op_at(i);
            if (!(op->flags & HD_OP_ONNX) != in_onnx && strcmp(op->name, last) > 0 &&
                (!next || strcmp(op->name, next->name) < 0))
                next = op;
        }
        if (!next)
            return;
        write_row(page, next);
        last = next->name;
    }
}

static hd_buffer make_page(void) {
    hd_buffer page = {0};
    hd_buffer_printf(&page, "%s\n## Those of ONNX opset %d\n\n", introduction, HD_ONNX_OPSET);
    write_table(&page, true);
    hd_buffer_printf(&page, "\n## Others\n\nGelu and GroupNormalization mean what they do in opset 21.\n\n");
    write_table(&page, false);
    return page;
}

static void the_page_is_current(void **state) {
    (void)state;
    hd_buffer wanted = make_page(), found = {0};
    assert_ok(hd_file_read(PAGE, &found, ERR));
    bool is_current = strcmp(hd_buffer_text(&found), hd_buffer_text(&wanted)) == 0;
    hd_buffer_free(&wanted);
    hd_buffer_free(&found);
    if (!is_current)
        fail_msg("docs/operators.md is out of date; run this program with --write");
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--write") == 0) {
        hd_buffer page = make_page();
        assert_ok(hd_file_write(PAGE, page.data, page.size, ERR));
        hd_buffer_free(&page);
    }
    const struct CMUnitTest tests[] = {TEST(the_page_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
