#include "sim.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "figures.h"
#include "interrupt.h"
#include "paths.h"
#include "ranks.h"
#include "report.h"

static struct {
    flag lpu, input, pattern, stimulus, dt, steps, out, record, every, record_only, spike_events;
    flag checkpoint, checkpoint_every, resume;
} flags;

static const option circuit_options[] = {
    {"lpu", OPTION_LIST, &flags.lpu, "NAME=FILE", .help = "a circuit in GEXF, gzipped or not"},
    {"input", OPTION_LIST, &flags.input, "NAME=FILE", .help = "that LPU's input, as HDF5, .npz or .npy"},
    {"pattern", OPTION_LIST, &flags.pattern, "FILE", .help = "wires between ports, as CSV or GEXF"},
    {"stimulus", OPTION_LIST, &flags.stimulus, "'NAME=KIND KEY=X...'", .help = "a step, a ramp or bernoulli"},
    {"dt", OPTION_REAL, &flags.dt, "SECONDS", "the length of a step", 0, 1},
    {"steps", OPTION_INTEGER, &flags.steps, "N", "how many; step 0 is the initial state", 1, 0},
    {0}};

static const option result_options[] = {
    {"out", OPTION_TEXT, &flags.out, "FILE",
     .help = "an .npz, or .h5 in each dialect's layout (default: none)"},
    {"record", OPTION_LIST, &flags.record, "V|g",
     .help = "also V of spiking 2015 neurons, or g of Driver synapses"},
    {"every", OPTION_INTEGER, &flags.every, "M", "keep each M-th step of all but the spikes", 1, 0},
    {"record-only", OPTION_LIST, &flags.record_only, "NAME=CHOICE",
     .help = "keep only these neurons: ids, as 3,10:20, or a selector"},
    {"spike-events", OPTION_SWITCH, &flags.spike_events,
     .help = "in an .npz, a row (step, column) for each spike"},
    {"checkpoint", OPTION_TEXT, &flags.checkpoint, "FILE", .help = "save the state at the end, and on Ctrl-C"},
    {"checkpoint-every", OPTION_INTEGER, &flags.checkpoint_every, "STEPS", "and so often", 1, 0},
    {"resume", OPTION_TEXT, &flags.resume, "FILE", .help = "go on from a checkpoint, until --steps in all"},
    {0}};

/* Its unfinished files go with it, however the program ends. */
static hd_sim *running;

static void release_running(void) {
    hd_sim_release(running);
    running = NULL;
}

typedef struct named {
    const char *name, *value;
} named;

/* Splits NAME=VALUE. With no NAME, that is NULL. */
static named split_name(const char *text) {
    size_t length = strcspn(text, "=/ ");
    return text[length] == '=' ? (named){lasting_text("%.*s", (int)length, text), text + length + 1}
                               : (named){NULL, text};
}

/* NAME=FILE, or a file that names the LPU after itself. */
static void load_lpu(const char *text) {
    const char *equals = strchr(text, '=');
    named lpu = equals && !memchr(text, '/', (size_t)(equals - text))
                    ? (named){lasting_text("%.*s", (int)(equals - text), text), equals + 1}
                    : (named){NULL, text};
    if (!lpu.name)
        lpu.name = lasting_text("%.*s", (int)strcspn(file_name(text), "."), file_name(text));
    check(hd_sim_load_lpu(running, lpu.name, lpu.value, ERR));
}

static void set_key(hd_stimulus *stimulus, const char *text, const char *word) {
    named pair = split_name(word);
    const char *key = pair.name ? pair.name : word;
    double *number = strcmp(key, "value") == 0 || strcmp(key, "last") == 0 || strcmp(key, "p") == 0
                         ? &stimulus->value
                     : strcmp(key, "first") == 0 ? &stimulus->first
                     : strcmp(key, "start") == 0 ? &stimulus->start
                     : strcmp(key, "stop") == 0  ? &stimulus->stop
                                                 : NULL;
    int64_t seed;
    if (pair.name && strcmp(key, "variable") == 0)
        stimulus->variable = pair.value;
    else if (pair.name && strcmp(key, "neurons") == 0)
        stimulus->neurons = pair.value;
    else if (strcmp(key, "seed") == 0 && parse_integer(pair.value, &seed))
        stimulus->seed = (uint64_t)seed;
    else if (!number || !parse_real(pair.value, number))
        usage_error("--stimulus '%s': '%s' is not value=, first=, last=, p=, start=, stop= or seed= with a "
                    "number, nor variable= or neurons=",
                    text, word);
}

static void add_stimulus(const char *text) {
    static const char *const kinds[] = {
        [HD_STIMULUS_STEP] = "step", [HD_STIMULUS_RAMP] = "ramp", [HD_STIMULUS_BERNOULLI] = "bernoulli"};
    named given = split_name(text);
    char *rest = lasting_text("%s", given.value), *word = strsep(&rest, " ");
    hd_stimulus stimulus = {sizeof stimulus, HD_STIMULUS_STEP, .value = NAN, .stop = INFINITY};
    while (strcmp(word, kinds[stimulus.kind]) != 0)
        if (++stimulus.kind == COUNT(kinds))
            usage_error(
                "--stimulus '%s': the kind is step, ramp or bernoulli, as in 'a=step value=0.6 start=0.3'",
                text);
    while ((word = strsep(&rest, " ")))
        if (*word)
            set_key(&stimulus, text, word);
    if (isnan(stimulus.value))
        usage_error("--stimulus '%s' needs value= for a step, last= for a ramp or p= for bernoulli", text);
    check(hd_sim_add_stimulus(running, given.name, &stimulus, ERR));
}

static void check_not_read(const char *role, const char *path) {
    const flag *lists[] = {&flags.lpu, &flags.input, &flags.pattern};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            check_distinct(role, path, "an input",
                           lists[i] == &flags.pattern ? lists[i]->items[j]
                                                      : split_name(lists[i]->items[j]).value);
}

static hd_sim_record_options check_flags(void) {
    if (!flags.lpu.given || !flags.dt.given || !flags.steps.given)
        usage_error("--%s is missing", !flags.lpu.given ? "lpu" : !flags.dt.given ? "dt" : "steps");
    if (flags.checkpoint_every.given && !flags.checkpoint.given)
        usage_error("--checkpoint-every needs --checkpoint");
    hd_sim_record_options options = {sizeof options, .spike_events = flags.spike_events.given,
                                     .every = flags.every.integer};
    split_at_commas(&flags.record);
    for (size_t i = 0; i < flags.record.count; i++) {
        const char *what = flags.record.items[i];
        if (strcmp(what, "V") != 0 && strcmp(what, "g") != 0)
            usage_error("--record takes V or g, not '%s'", what);
        *(*what == 'V' ? &options.voltages : &options.conductances) = 1;
    }
    if (!flags.out.given &&
        (flags.record.given || flags.every.given || flags.record_only.given || flags.spike_events.given))
        warn("without --out nothing is recorded");
    check_output("--out", flags.out.text, ".npz .h5 .hdf5");
    check_output("--checkpoint", flags.checkpoint.text, NULL);
    check_not_read("--out", flags.out.text);
    check_not_read("--checkpoint", flags.checkpoint.text);
    check_distinct("--out", flags.out.text, "--checkpoint", flags.checkpoint.text);
    check_distinct("--out", flags.out.text, "--resume", flags.resume.text);
    return options;
}

static void build(const hd_sim_record_options *recording) {
    for (size_t i = 0; i < flags.lpu.count; i++)
        load_lpu(flags.lpu.items[i]);
    for (size_t i = 0; i < flags.pattern.count; i++)
        check(hd_sim_load_pattern(running, flags.pattern.items[i], ERR));
    for (size_t i = 0; i < flags.input.count; i++) {
        named input = split_name(flags.input.items[i]);
        check(hd_sim_load_input(running, input.name, input.value, ERR));
    }
    for (size_t i = 0; i < flags.stimulus.count; i++)
        add_stimulus(flags.stimulus.items[i]);
    for (size_t i = 0; i < flags.record_only.count; i++) {
        named choice = split_name(flags.record_only.items[i]);
        check(hd_sim_record_only(running, choice.name, choice.value, ERR));
    }
    if (flags.out.given)
        check(hd_sim_record(running, flags.out.text, recording, ERR));
    check(flags.resume.given ? hd_sim_load(running, flags.resume.text, ERR)
                             : hd_sim_run(running, 0, NULL, ERR));
    for (size_t i = 0; hd_sim_file(running, i); i++)
        check_not_read("--out", hd_sim_file(running, i));
}

static hd_sim_info describe(void) {
    hd_sim_info info = {.struct_size = sizeof info};
    check(hd_sim_describe(running, &info, ERR));
    return info;
}

static bool on_progress(void *user, int64_t steps) {
    (void)user;
    show_progress_in("steps", "simulating", steps, flags.steps.integer, NULL);
    return !interrupted();
}

/* Whatever ends the run, the steps before it are kept. */
static void simulate(void) {
    hd_sim_run_options options = {sizeof options, .on_progress = on_progress};
    int64_t total = flags.steps.integer,
            every = flags.checkpoint_every.given ? flags.checkpoint_every.integer : total;
    if (describe().steps > total)
        fail("%s is at step %" PRId64 ", beyond --steps %" PRId64, flags.resume.text, describe().steps, total);
    catch_interrupts();
    hd_error *problem = NULL;
    hd_status status = HD_OK;
    bool is_saved = true;
    for (int64_t done; status == HD_OK && (done = describe().steps) < total;) {
        int64_t due = every - done % every;
        status = hd_sim_run(running, due < total - done ? due : total - done, &options, &problem);
        if (flags.checkpoint.given && (status == HD_OK || status == HD_E_CANCELLED))
            is_saved = attempt(hd_sim_save(running, flags.checkpoint.text, ERR), "the checkpoint is not saved");
    }
    end_progress();
    if (status == HD_OK || status == HD_E_CANCELLED || status == HD_E_NUMERIC) {
        leave_ranks();
        check(hd_sim_finish(running, ERR));
    }
    if (!is_saved && (status == HD_OK || status == HD_E_CANCELLED))
        fail("%s does not hold the last step, %" PRId64, flags.checkpoint.text, describe().steps);
    if (status == HD_OK)
        return;
    if (flags.out.given && (status == HD_E_CANCELLED || status == HD_E_NUMERIC))
        note("the recording keeps the steps before %" PRId64, describe().steps);
    if (status != HD_E_CANCELLED) {
        last_error = problem;
        check(status);
    }
    note("%s", hd_error_message(problem));
    hd_error_release(problem);
    if (flags.checkpoint.given)
        note("to go on, give --resume %s, and another --out", flags.checkpoint.text);
    quit_interrupted(interrupted());
}

static void summarise(void) {
    hd_sim_info info = describe();
    json_t *report = json_object(), *lpus = json_object(), *files = json_array();
    for (size_t i = 0; i < info.lpus; i++) {
        hd_sim_lpu_info lpu = {.struct_size = sizeof lpu};
        check(hd_sim_get_lpu(running, i, &lpu, ERR));
        const char *dialect = lpu.dialect == HD_SIM_2015 ? "2015" : "driver";
        put(lpus, lpu.name,
            json_pack("{sssIsIsIsIsI}", "dialect", dialect, "neurons", (json_int_t)lpu.neurons, "synapses",
                      (json_int_t)lpu.synapses, "ports", (json_int_t)lpu.ports, "spikes",
                      (json_int_t)lpu.spikes, "rank", (json_int_t)lpu.rank));
        if (!common.json.given)
            say("%s (%s): %s neurons, %s synapses, %s ports; %s spikes%s", lpu.name, dialect,
                count_text(lpu.neurons).text, count_text(lpu.synapses).text, count_text(lpu.ports).text,
                count_text(lpu.spikes).text,
                describe_ranks().ranks > 1 ? lasting_text("; on rank %" PRId64, lpu.rank) : "");
    }
    char place[32];
    if (strcmp(info.device, "cpu") == 0)
        snprintf(place, sizeof place, "%u thread%s", info.threads, info.threads == 1 ? "" : "s");
    else
        snprintf(place, sizeof place, "%s", info.device);
    if (!common.json.given)
        say("%s steps, %g s of simulated time, %s wires; stepping took %.3g s on %s",
            count_text(info.steps).text, (double)info.steps * flags.dt.real, count_text(info.wires).text,
            info.sim_seconds, place);
    for (size_t i = 0; i < info.files; i++) {
        push(files, text_json(hd_sim_file(running, i)));
        if (!common.json.given)
            say("saved %s", hd_sim_file(running, i));
    }
    put(report, "sim_seconds", real_json(info.sim_seconds));
    put(report, "spikes", json_integer(info.spikes));
    put(report, "steps", json_integer(info.steps));
    put(report, "wires", json_integer(info.wires));
    put(report, "threads", json_integer(info.threads));
    put(report, "device", text_json(info.device));
    put(report, "ranks", json_integer(describe_ranks().ranks));
    put(report, "lpus", lpus);
    put(report, "files", files);
    print_json(report);
}

static void run_sim(const char *const operands[]) {
    (void)operands;
    hd_sim_record_options recording = check_flags();
    check(hd_sim_create(context(), flags.dt.real, &running, ERR));
    before_quitting = release_running;
    build(&recording);
    announce_ranks();
    simulate();
    summarise();
    release_running();
}

const command sim_command = {
    .name = "sim",
    .summary = "simulate Neurokernel's circuits of spiking and graded neurons",
    .usage = "hardy sim --lpu NAME=FILE... [--input NAME=FILE]... [--pattern FILE]... --dt DT --steps N [--out "
             "FILE]",
    .about =
        "Steps LPUs of Neurokernel (2015) or neurodriver together, in double precision, and prints a summary.\n"
        "With one LPU, NAME= may be left out.",
    .example =
        "hardy sim --lpu a=generic_lpu.gexf.gz --input a=generic_input.h5 --dt 1e-4 --steps 10000 --out a.npz",
    .groups = {{"The circuit", circuit_options}, {"Results", result_options}},
    .run = run_sim,
    .spans_ranks = true,
    .subcommands = (const command *const[]){&sim_generate_command, &sim_plot_command, NULL},
};
