#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "report.h"
#include "self_test.h"

static flag log_file, binary_file, probe_seconds, self_test, quick;

static const option options[] = {
    {"log", OPTION_TEXT, &log_file, "FILE", "the log of a failed build or run; - is standard input", 0, 0},
    {"binary", OPTION_TEXT, &binary_file, "FILE", "an ELF program or library, which is read and never run", 0,
     0},
    {"probe-seconds", OPTION_REAL, &probe_seconds, "X",
     "how long a vendor's library has to answer (default 20)", 0.001, 3600},
    {"self-test", OPTION_SWITCH, &self_test,
     .help = "check each of the device's kernels against the CPU, and time it"},
    {"quick", OPTION_SWITCH, &quick, .help = "give the self-test small layers alone"},
    {0}};

static hd_diagnosis *diagnose(void) {
    hd_diagnosis *diagnosis;
    hd_doctor_options settings = {.struct_size = sizeof settings, .probe_seconds = probe_seconds.real};
    if (log_file.given && strcmp(log_file.text, "-") == 0) {
        if (isatty(STDIN_FILENO))
            note("Paste the log, then press Ctrl-D on a new line.");
        check(hd_diagnose_log_fd(STDIN_FILENO, "standard input", &diagnosis, ERR));
    } else if (log_file.given) {
        check(hd_diagnose_log(log_file.text, &diagnosis, ERR));
    } else if (binary_file.given) {
        check(hd_diagnose_binary(binary_file.text, &diagnosis, ERR));
    } else {
        common.device.text = "cpu"; /* so that no vendor's library is loaded into this process */
        check(hd_diagnose_machine(context(), &settings, &diagnosis, ERR));
    }
    return diagnosis;
}

static json_t *text_or_null(const char *text) {
    return *text ? text_json(text) : json_null();
}

static void print_component(const hd_component *part) {
    const char *joint = strcmp(part->kind, "symbol") == 0 ? "@" : " ";
    printf("%-9s %s%s%s", part->kind, part->name, *part->version ? joint : "", part->version);
    if (!part->found)
        fputs(strcmp(part->kind, "feature") == 0 ? ": not in this build" : ": not found", stdout);
    else if (*part->path)
        printf(": %s", part->path);
    if (*part->note)
        printf(" (%s)", part->note);
    putchar('\n');
}

static json_t *report_components(const hd_diagnosis *diagnosis) {
    json_t *list = json_array();
    for (size_t i = 0; i < hd_diagnosis_component_count(diagnosis); i++) {
        hd_component part = {.struct_size = sizeof part};
        check(hd_diagnosis_get_component(diagnosis, i, &part, ERR));
        json_t *entry = json_object();
        put(entry, "kind", text_json(part.kind));
        put(entry, "name", text_json(part.name));
        put(entry, "version", text_or_null(part.version));
        put(entry, "path", text_or_null(part.path));
        put(entry, "note", text_or_null(part.note));
        put(entry, "found", json_boolean(part.found));
        put(entry, "chosen", json_boolean(part.chosen));
        push(list, entry);
        if (!common.json.given)
            print_component(&part);
    }
    if (!common.json.given && json_array_size(list) > 0)
        putchar('\n');
    return list;
}

static json_t *report_findings(const hd_diagnosis *diagnosis) {
    json_t *list = json_array();
    for (size_t i = 0; i < hd_diagnosis_finding_count(diagnosis); i++) {
        hd_finding finding = {.struct_size = sizeof finding};
        check(hd_diagnosis_get_finding(diagnosis, i, &finding, ERR));
        json_t *entry = json_object();
        put(entry, "cause", text_json(finding.cause));
        put(entry, "title", text_json(finding.title));
        put(entry, "evidence", text_json(finding.evidence));
        put(entry, "line", finding.line ? json_integer((json_int_t)finding.line) : json_null());
        put(entry, "meaning", text_json(finding.meaning));
        put(entry, "fix", text_json(finding.fix));
        push(list, entry);
        if (common.json.given)
            continue;
        say("%s [%s]", finding.title, finding.cause);
        say("  %-9s %s",
            finding.line ? lasting_text("line %" PRIu64 ":", finding.line) : "seen:", finding.evidence);
        say("  %-9s %s", "meaning:", finding.meaning);
        say("  %-9s %s", "fix:", finding.fix);
        putchar('\n');
    }
    return list;
}

static void run_doctor(const char *const operands[]) {
    (void)operands;
    if (log_file.given && binary_file.given)
        usage_error("give --log or --binary, not both");
    if (self_test.given ? log_file.given || binary_file.given : quick.given)
        usage_error(self_test.given ? "--self-test takes no file" : "--quick goes with --self-test");
    if (self_test.given) {
        run_self_test(quick.given);
        return;
    }
    hd_diagnosis *diagnosis = diagnose();
    const char *alternative = hd_diagnosis_alternative(diagnosis);
    json_t *report = json_object();
    put(report, "components", report_components(diagnosis));
    put(report, "findings", report_findings(diagnosis));
    put(report, "verdict", text_json(hd_diagnosis_verdict(diagnosis)));
    put(report, "framework", text_or_null(hd_diagnosis_framework(diagnosis)));
    put(report, "alternative", text_or_null(alternative));
    if (!common.json.given)
        say("Verdict: %s.", hd_diagnosis_verdict(diagnosis));
    if (!common.json.given && *alternative)
        say("This log is from %s. %s", hd_diagnosis_framework(diagnosis), alternative);
    print_json(report);
    hd_diagnosis_release(diagnosis);
}

const command doctor_command = {
    .name = "doctor",
    .summary = "name the cause of a broken GPU stack, from this machine, a binary or a log",
    .usage = "hardy doctor [--log FILE | --binary FILE | --self-test]",
    .about = "Lists this machine's driver, GPUs, CUDA toolkits, cuDNN and compilers, and each mismatch with "
             "its fix.\n"
             "With --log or --binary it examines that file instead. It changes nothing and uses no network.",
    .example = "hardy doctor --log build.log",
    .groups = {{"Options", options}},
    .run = run_doctor,
};
