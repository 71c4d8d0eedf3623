/* The form of `train` that takes a solver file. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "fitting.h"
#include "interrupt.h"
#include "nets.h"
#include "paths.h"
#include "ranks.h"
#include "report.h"

static struct { flag solver, snapshot, resume, sigint_effect, sighup_effect; } flags;

static const option options[] = {
    {"solver", OPTION_TEXT, &flags.solver, "FILE", .help = "the solver's prototxt, unless it is the operand"},
    {"snapshot", OPTION_TEXT, &flags.snapshot, "FILE",
     .help = "go on from a .solverstate, reading the data from its start as Caffe does"},
    {"resume", OPTION_TEXT, &flags.resume, "FILE",
     .help = "go on from a .solverstate, as if the run had never stopped"},
    {"save", OPTION_TEXT, &fit_flags.save, "FILE",
     .help = "also write the trained weights, as .caffemodel, .h5 or .npz; or an .onnx"},
    {"curve", OPTION_TEXT, &fit_flags.curve, "FILE", .help = "draw the learning curve here, as .png or .svg"},
    {"seed", OPTION_INTEGER, &fit_flags.seed, "N", "in place of the solver's random_seed", 1, 0},
    {"sigint_effect", OPTION_CHOICE, &flags.sigint_effect, "stop|snapshot|none",
     .help = "of Ctrl-C (default: stop)"},
    {"sighup_effect", OPTION_CHOICE, &flags.sighup_effect, "stop|snapshot|none",
     .help = "of a hang-up (default: snapshot)"},
    LOCAL_BATCH_NORM_OPTION,
    {0}};

static atomic_int stopped_by;
static atomic_bool wants_snapshot;

static void ask_to_stop(int number) {
    stopped_by = number;
}

static void ask_for_snapshot(int number) {
    (void)number;
    wants_snapshot = true;
}

static void set_effect(int number, const char *effect) {
    struct sigaction action = {.sa_flags = SA_RESTART};
    action.sa_handler = strcmp(effect, "stop") == 0   ? ask_to_stop
                        : strcmp(effect, "none") == 0 ? SIG_IGN
                                                      : ask_for_snapshot;
    sigaction(number, &action, NULL);
}

static void catch_signals(void) {
    catch_interrupts();
    if (flags.sigint_effect.given && strcmp(flags.sigint_effect.text, "stop") != 0)
        set_effect(SIGINT, flags.sigint_effect.text);
    set_effect(SIGHUP, flags.sighup_effect.given ? flags.sighup_effect.text : "snapshot");
}

/* A stop saves the work so far, even if the solver asks for no last snapshot. */
static hd_solver_request on_poll(void *user) {
    (void)user;
    if (interrupted() || stopped_by)
        return HD_SOLVER_STOP | HD_SOLVER_SNAPSHOT;
    return atomic_exchange(&wants_snapshot, false) ? HD_SOLVER_SNAPSHOT : HD_SOLVER_GO_ON;
}

static hd_solver *open_solver(void) {
    const char *path = named_file(&flags.solver, "solver");
    int64_t gpus = settle_net_flags();
    if (flags.snapshot.given && flags.resume.given)
        usage_error("give -snapshot or --resume, but not both");
    if (flags.resume.given)
        flags.snapshot = flags.resume;
    if (flags.snapshot.given && model_flags.weights.given)
        usage_error("give -snapshot to go on with a run, or -weights to start one, but not both");
    check_output("--save", fit_flags.save.text, ".caffemodel .h5 .npz .onnx");
    check_output("--curve", fit_flags.curve.text, ".png .svg");
    check_distinct("--save", fit_flags.save.text, "-snapshot", flags.snapshot.text);
    hd_solver_options settings = {.struct_size = sizeof settings,
                                  .has_level = model_flags.level.given,
                                  .level = model_flags.level.integer,
                                  .stage_count = model_flags.stages.count,
                                  .stages = model_flags.stages.items,
                                  .fork = model_flags.fork.text,
                                  .weight_count = model_flags.weights.count,
                                  .weights = model_flags.weights.items,
                                  .snapshot = flags.snapshot.text,
                                  .seed = (uint64_t)fit_flags.seed.integer,
                                  .replicas = gpus,
                                  .on_log = log_line,
                                  .on_poll = on_poll,
                                  .resumes_data = flags.resume.given};
    hd_solver *solver;
    check(hd_solver_open(context(), path, &settings, &solver, ERR));
    if (gpus > 1)
        note("each step takes %" PRId64 " times the batches, as it would on that many GPUs", gpus);
    return solver;
}

static json_t *report_results(const hd_solver *solver, double seconds) {
    const hd_trainer *trainer = hd_solver_trainer(solver);
    json_t *report = json_object(), *tests = json_array();
    for (size_t i = 0; hd_solver_test_net(solver, i); i++)
        push(tests, outputs_json(hd_solver_test_results(solver, i)));
    put(report, "loss", real_json(hd_solver_loss(solver)));
    put(report, "ranks", json_integer(describe_ranks().ranks));
    put(report, "steps", json_integer(hd_trainer_step_count(trainer)));
    put(report, "accuracy", real_json(accuracy_of(hd_solver_test_results(solver, 0))));
    put(report, "tests", tests);
    put(report, "seconds", real_json(seconds));
    put_device(report, NULL, trainer);
    if (!common.json.given && !isnan(hd_solver_loss(solver)))
        say("iteration %" PRId64 ": loss %#.6g", hd_trainer_step_count(trainer), hd_solver_loss(solver));
    if (hd_solver_latest_snapshot(solver))
        report_file(report, "snapshot", "snapshot", hd_solver_latest_snapshot(solver));
    return report;
}

/* A file that cannot be written must not cost the training. */
static void save_or_snapshot(hd_solver *solver, const char *path) {
    hd_status status = hd_solver_save(solver, path, ERR);
    if (status != HD_OK && hd_solver_snapshot(solver, NULL) == HD_OK)
        warn("the weights are kept beside %s", hd_solver_latest_snapshot(solver));
    check(status);
}

static void train_by_solver(const char *const operands[]) {
    (void)operands;
    hd_solver *solver = open_solver();
    const hd_trainer *trainer = hd_solver_trainer(solver);
    double started = now();
    announce_ranks();
    catch_signals();
    hd_status status = hd_solver_solve(solver, ERR);
    if (status == HD_E_CANCELLED) {
        common.quiet.given = !is_first_rank();
        note("hardy: interrupted at iteration %" PRId64
             ". To go on, give -snapshot %s in place of any -weights",
             hd_trainer_step_count(trainer), hd_solver_latest_snapshot(solver));
        quit_interrupted(stopped_by ? stopped_by : interrupted());
    }
    check(status);
    leave_ranks();
    const char *save = fit_flags.save.text, *curve = fit_flags.curve.text;
    if (save)
        save_or_snapshot(solver, save);
    json_t *report = report_results(solver, now() - started);
    if (save)
        report_file(report, "saved", "model", save);
    else if (!hd_solver_latest_snapshot(solver))
        note("without a snapshot or --save FILE, the trained weights are not kept");
    if (curve && attempt(hd_trainer_save_curve(trainer, curve, ERR), "the learning curve is not drawn"))
        report_file(report, "curve", "learning curve", curve);
    print_json(report);
    hd_solver_release(solver);
}

static bool names_a_solver(int count, char *const arguments[]) {
    return names_file(count, arguments, "solver", hd_is_solver_file);
}

const command train_solver_command = {
    .name = "train",
    .usage = "hardy train -solver SOLVER.prototxt [-weights FILE | -snapshot FILE] [--save FILE]",
    .about =
        "Trains as a Caffe solver file says, with Caffe's log and snapshots. `-solver` may be left out, and\n"
        "options take one dash or two. Ctrl-C finishes the iteration and takes a snapshot.",
    .example = "hardy train -solver solver.prototxt -weights pretrained.caffemodel",
    .more_operands = &net_flags.operands,
    .groups = {{"Solver", options}, {"Net", net_state_options}},
    .run = train_by_solver,
    .is_meant = names_a_solver,
    .spans_ranks = true,
    .takes_one_dash = true,
};
