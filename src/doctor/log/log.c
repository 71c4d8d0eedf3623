#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "doctor/log/reading.h"

void hd_log_reader_free(hd_log_reader *reader) {
    hd_matcher_free(&reader->matcher);
    hd_phrases_free(&reader->names);
    hd_phrases_free(&reader->files);
}

hd_status hd_log_reader_prepare(hd_log_reader *reader, hd_error **err) {
    static const hd_rule *const tables[] = {hd_tone_rules, hd_message_rules, hd_file_rules,     hd_api_rules,
                                            hd_arch_rules, hd_layer_rules,   hd_framework_rules};
    for (size_t i = 0; i < HD_COUNT(tables); i++)
        hd_matcher_add(&reader->matcher, tables[i]);
    hd_phrases_link(&reader->matcher.phrases);
    hd_phrases_add_apis(&reader->names);
    hd_phrases_add_files(&reader->files);
    bool failed = reader->matcher.phrases.failed || reader->names.failed || reader->files.failed;
    return failed ? hd_fail_memory(err) : HD_OK;
}

static hd_status read_log(hd_log_reading *r, hd_matcher *matcher, int fd, hd_diagnosis *d, hd_error **err) {
    HD_TRY(hd_log_window_open(&r->window, fd, err));
    hd_matcher_rewind(matcher);
    while (!r->window.is_last) {
        HD_TRY(hd_log_window_advance(&r->window, err));
        hd_matcher_scan(matcher, &r->window, r);
    }
    hd_conclude_apis(r);
    hd_conclude_arch(r);
    hd_weigh_clues(r, d);
    hd_offer_alternative(r, d);
    bool is_empty = hd_log_window_offset(&r->window, r->window.end) == 0;
    d->verdict =
        is_empty ? "the log is empty; errors go to standard error, so capture that too (2>&1)" : hd_summary(d);
    return HD_OK;
}

hd_status hd_log_reader_diagnose(hd_log_reader *reader, int fd, hd_diagnosis **out, hd_error **err) {
    hd_diagnosis *d;
    HD_TRY(hd_diagnosis_create(&d, err));
    hd_log_reading *r = hd_alloc(sizeof *r);
    if (!r)
        return hd_diagnosis_finish(d, hd_fail_memory(err), out, err);
    r->names = &reader->names;
    r->files = &reader->files;
    hd_status status = read_log(r, &reader->matcher, fd, d, err);
    hd_log_window_close(&r->window);
    hd_free(r);
    return hd_diagnosis_finish(d, status, out, err);
}

hd_status hd_diagnose_log_fd(int fd, const char *name, hd_diagnosis **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(name, err);
    hd_log_reader reader = {0};
    hd_status status = hd_log_reader_prepare(&reader, err);
    if (status == HD_OK)
        status = hd_log_reader_diagnose(&reader, fd, out, err);
    hd_log_reader_free(&reader);
    return hd_error_within(err, status, "%s", name);
}

hd_status hd_diagnose_log(const char *path, hd_diagnosis **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hd_fail(err, HD_E_IO, "%s: cannot open it: %s", path, strerror(errno));
    hd_status status = hd_diagnose_log_fd(fd, path, out, err);
    close(fd);
    return status;
}
