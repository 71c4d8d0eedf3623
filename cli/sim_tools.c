/* hardy sim generate, and hardy sim plot. */
#include <inttypes.h>

#include "paths.h"
#include "report.h"
#include "sim.h"

static flag seed, name, pattern, from, to, files, out, input, traces, title;

static const option generate_options[] = {
    {"seed", OPTION_INTEGER, &seed, "N", "(default: 0)", 0, UINT32_MAX},
    {"name", OPTION_TEXT, &name, "NAME", .help = "the first level of its ports (default: gen)"},
    {"pattern", OPTION_TEXT, &pattern, "FILE.csv", .help = "in their place, write a random pattern"},
    {"from", OPTION_TEXT, &from, "LPU", .help = "from the outputs of this GEXF file"},
    {"to", OPTION_TEXT, &to, "LPU", .help = "to as many inputs of this one"},
    {0}};

static const option plot_options[] = {
    {"out", OPTION_TEXT, &out, "FILE", .help = "a .png or .svg (default: the recording's name, as .png)"},
    {"input", OPTION_TEXT, &input, "FILE", .help = "draw this input's first column on top"},
    {"traces", OPTION_INTEGER, &traces, "N", "the most traces in a panel (default: 5)", 1, 1000},
    {"title", OPTION_TEXT, &title, "TEXT", .help = "(default: the recording's name)"},
    {0}};

static void generate_pattern(json_t *report) {
    if (!pattern.given || !from.given || !to.given || files.count > 0 || name.given)
        usage_error("a pattern needs --pattern, --from and --to, and takes only --seed beside them");
    check_output("--pattern", pattern.text, ".csv");
    check_distinct("--pattern", pattern.text, "--from", from.text);
    check_distinct("--pattern", pattern.text, "--to", to.text);
    hd_sim *sim;
    check(hd_sim_create(context(), 1e-4, &sim, ERR));
    check(hd_sim_load_lpu(sim, "from", from.text, ERR));
    check(hd_sim_load_lpu(sim, "to", to.text, ERR));
    check(hd_sim_generate_pattern(sim, "from", "to", (uint64_t)seed.integer, pattern.text, ERR));
    hd_sim_release(sim);
    report_file(report, "pattern", "pattern", pattern.text);
}

static void generate_lpu(json_t *report) {
    if (files.count > 2)
        usage_error("unexpected argument '%s'", files.items[2]);
    const char *lpu = files.count > 0 ? files.items[0] : "generic_lpu.gexf.gz";
    const char *rows = files.count > 1 ? files.items[1] : "generic_input.h5";
    check_output("LPU", lpu, ".gexf .gz");
    check_output("INPUT", rows, ".h5 .hdf5 .npz");
    check(hd_sim_generate(name.given ? name.text : "gen", (uint32_t)seed.integer, lpu, rows, ERR));
    report_file(report, "lpu", "LPU", lpu);
    report_file(report, "input", "input", rows);
}

static void generate(const char *const operands[]) {
    (void)operands;
    json_t *report = json_object();
    (pattern.given || from.given || to.given ? generate_pattern : generate_lpu)(report);
    print_json(report);
}

static void plot(const char *const operands[]) {
    const char *path = out.given ? out.text : lasting_text("%s.png", without_extension(operands[0]));
    check_output("--out", path, ".png .svg");
    hd_sim_plot_options options = {sizeof options, (uint32_t)traces.integer, input.text,
                                   title.given ? title.text : file_name(operands[0])};
    check(hd_sim_plot(operands[0], path, &options, ERR));
    json_t *report = json_object();
    report_file(report, "saved", "plot", path);
    print_json(report);
}

const command sim_generate_command = {
    .name = "sim generate",
    .summary = "write the generic LPU and its input, or a random pattern",
    .usage = "hardy sim generate [--seed N] [--name NAME] [LPU.gexf.gz] [INPUT.h5]",
    .about = "Writes what Neurokernel's gen_generic_lpu.py writes for the same seed, by default to "
             "generic_lpu.gexf.gz\nand generic_input.h5.",
    .example = "hardy sim generate --seed 1 --name lpu_1 lpu_1.gexf.gz input_1.h5",
    .more_operands = &files,
    .groups = {{"Options", generate_options}},
    .run = generate,
};

const command sim_plot_command = {
    .name = "sim plot",
    .summary = "draw a recording's input, rasters and traces",
    .usage = "hardy sim plot RECORDING.npz|.h5 [--input FILE] [--out FILE]",
    .about = "Draws a panel for each array of the recording, over one axis of time.",
    .example = "hardy sim plot a.npz --input generic_input.h5 --out a.png",
    .operands = {"RECORDING"},
    .groups = {{"Options", plot_options}},
    .run = plot,
};
