#include "self_test.h"

#include <string.h>

#include "report.h"

static json_t *ms_or_null(double seconds) {
    return seconds > 0 ? real_json(seconds * 1e3) : json_null();
}

static void add_row(json_t *report, const hd_self_test_row *row) {
    json_t *entry = json_object();
    put(entry, "name", text_json(row->name));
    put(entry, "failure", *row->failure ? text_json(row->failure) : json_null());
    put(entry, "difference", real_json(row->difference));
    put(entry, "ms", ms_or_null(row->seconds));
    bool is_kernel = strcmp(row->kind, "kernel") == 0;
    if (is_kernel) {
        put(entry, "cases", json_integer((json_int_t)row->cases));
    } else {
        put(entry, "cpu_ms", ms_or_null(row->cpu_seconds));
        put(entry, "gflops", row->flops > 0 ? real_json(row->flops / row->seconds * 1e-9) : json_null());
    }
    push(json_object_get(report, is_kernel ? "kernels" : "cases"), entry);
}

/* Rows are printed as they come, so that a hang shows where it is. */
static void on_row(void *user, const hd_self_test_row *row) {
    if (strcmp(row->kind, "device") == 0)
        put(user, "name", text_json(row->name));
    else
        add_row(user, row);
    if (!common.json.given)
        printf("%s\n", row->text);
    fflush(stdout);
}

void run_self_test(bool quick) {
    json_t *report = json_object();
    put(report, "device", text_json(hd_context_device(context())));
    put(report, "cases", json_array());
    put(report, "kernels", json_array());
    hd_self_test_options options = {sizeof options, quick, on_row, report};
    hd_status status = hd_self_test(context(), &options, ERR);
    put(report, "passed", json_boolean(status == HD_OK));
    put(report, "findings", json_array());
    if (status == HD_OK && !common.json.given)
        puts("\nThe self-test has passed.");
    print_json(report);
    check(status);
}
