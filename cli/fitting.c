#include "fitting.h"

#include <inttypes.h>
#include <math.h>

#include "datasets.h"
#include "figures.h"
#include "interrupt.h"
#include "models.h"
#include "paths.h"
#include "ranks.h"
#include "report.h"

struct fit_flags fit_flags;

const option recipe_options[] = {
    {"epochs", OPTION_INTEGER, &fit_flags.epochs, "N",
     "passes over the data (default: 10, or more for a small table)", 1, 0},
    {"steps", OPTION_INTEGER, &fit_flags.steps, "N", "stop at this step, counted from the very start", 1, 0},
    {"batch", OPTION_INTEGER, &fit_flags.batch, "N", "samples a step (default: 32)", 1, 0},
    {"optimizer", OPTION_CHOICE, &fit_flags.optimizer, "sgd|nesterov|adam|adamw|adagrad|rmsprop|adadelta",
     .help = "(default: adam)"},
    {"lr", OPTION_REAL, &fit_flags.lr, "X",
     "the learning rate (default: 0.001 for Adam, 1 for AdaDelta, else 0.01)", 0, 0},
    {"momentum", OPTION_REAL, &fit_flags.momentum, "X", "SGD's momentum, or Adam's beta1 (default: 0.9)", 0,
     0.999999},
    {"weight-decay", OPTION_REAL, &fit_flags.weight_decay, "X", "(default: 0; 0.01 for AdamW)", 0, 0},
    {"clip-norm", OPTION_REAL, &fit_flags.clip_norm, "X", "limit the joint norm of the gradients", 0, 0},
    {"schedule", OPTION_CHOICE, &fit_flags.schedule, "constant|cosine|linear|step|exponential",
     .help = "how the rate falls (default: constant)"},
    {"warmup", OPTION_INTEGER, &fit_flags.warmup, "STEPS", "let the rate rise first, over this many steps", 0,
     0},
    {"gamma", OPTION_REAL, &fit_flags.gamma, "X", "step and exponential multiply by this (default: 0.1)", 1e-9,
     1},
    {"step-size", OPTION_INTEGER, &fit_flags.step_size, "STEPS",
     "over this many steps (default: a third of all)", 1, 0},
    {"seed", OPTION_INTEGER, &fit_flags.seed, "N", "of fresh weights, shuffling and dropout (default: 0)", 0,
     0},
    LOCAL_BATCH_NORM_OPTION,
    {0}};

const option fit_file_options[] = {
    {"save", OPTION_TEXT, &fit_flags.save, "FILE",
     .help = "the trained model as .onnx, or its parameters as .npz"},
    {"checkpoint", OPTION_TEXT, &fit_flags.checkpoint, "FILE",
     .help = "save all state after each epoch and at the end"},
    {"checkpoint-every", OPTION_INTEGER, &fit_flags.checkpoint_every, "STEPS", "or this often", 1, 0},
    {"resume", OPTION_TEXT, &fit_flags.resume, "FILE", .help = "go on from a checkpoint"},
    {"curve", OPTION_TEXT, &fit_flags.curve, "FILE", .help = "draw the learning curve here, as .png or .svg"},
    {"no-plots", OPTION_SWITCH, &fit_flags.no_plots, .help = "draw only the pictures that are named"},
    {0}};

void check_fit_flags(const char *model_path, const char *save_extensions) {
    const char *save = fit_flags.save.text, *checkpoint = fit_flags.checkpoint.text,
               *curve = fit_flags.curve.text;
    if (fit_flags.checkpoint_every.given && !checkpoint)
        usage_error("--checkpoint-every needs --checkpoint FILE");
    check_output("--save", save, save_extensions);
    check_output("--curve", curve, ".png .svg");
    check_output("--checkpoint", checkpoint, NULL);
    check_distinct("--save", save, "--checkpoint", checkpoint);
    check_distinct("--save", save, "--curve", curve);
    check_distinct("--save", save, "--resume", fit_flags.resume.text);
    check_distinct("--checkpoint", checkpoint, "--curve", curve);
    check_distinct("--checkpoint", checkpoint, "the model", model_path);
    check_distinct_from_each("--checkpoint", checkpoint, "--weights", &model_flags.weights);
}

void check_distinct_from_fit_files(const char *role, const char *path) {
    check_distinct("--save", fit_flags.save.text, role, path);
    check_distinct("--checkpoint", fit_flags.checkpoint.text, role, path);
    check_distinct("--curve", fit_flags.curve.text, role, path);
}

hd_train_options recipe_from_flags(void) {
    return (hd_train_options){.struct_size = sizeof(hd_train_options),
                              .zeros = fit_flags.seed.given * HD_ZERO_SEED | fit_flags.lr.given * HD_ZERO_LR |
                                       fit_flags.momentum.given * HD_ZERO_MOMENTUM |
                                       fit_flags.weight_decay.given * HD_ZERO_WEIGHT_DECAY |
                                       fit_flags.clip_norm.given * HD_ZERO_CLIP_NORM |
                                       fit_flags.warmup.given * HD_ZERO_WARMUP,
                              .optimizer = fit_flags.optimizer.text,
                              .schedule = fit_flags.schedule.text,
                              .batch = fit_flags.batch.integer,
                              .epochs = fit_flags.epochs.integer,
                              .steps = fit_flags.steps.integer,
                              .seed = (uint64_t)fit_flags.seed.integer,
                              .lr = fit_flags.lr.real,
                              .momentum = fit_flags.momentum.real,
                              .weight_decay = fit_flags.weight_decay.real,
                              .clip_norm = fit_flags.clip_norm.real,
                              .warmup = fit_flags.warmup.integer,
                              .step_size = fit_flags.step_size.integer,
                              .gamma = fit_flags.gamma.real};
}

static void announce(const training *run, const hd_train_event *event) {
    hd_train_options recipe = recipe_of(run->trainer);
    hd_dataset_info data = describe_dataset(run->dataset);
    note("data: %s training samples of %s%s", count_text(hd_dataset_count(run->dataset, HD_PART_TRAINING)).text,
         dims_text(data.sample_rank, data.sample_dims, NULL).text,
         data.class_count ? lasting_text(", in %zu classes", data.class_count) : "");
    note("recipe: %s, lr %g (%s), momentum %g, weight decay %g, batch %" PRId64 ", %s loss", recipe.optimizer,
         recipe.lr, recipe.schedule, recipe.momentum, recipe.weight_decay, recipe.batch, recipe.loss);
    announce_ranks();
    if (event->step >= event->last_step)
        note("the checkpoint is at step %" PRId64 " already; a larger --epochs or --steps would go on",
             event->step);
    else if (event->step > 0)
        note("resuming at step %" PRId64 " of %" PRId64, event->step, event->last_step);
    if (!fit_flags.save.given && !fit_flags.checkpoint.given)
        note("without --save FILE, the trained model is not kept");
}

static void show_epoch(training *run, const hd_train_event *event, const char *label) {
    enum { FIRST = 3, LINES = 20 };
    if (event->evaluation) {
        run->evaluation = *event->evaluation;
        run->evaluated_at = event->step;
    }
    /* Of many quick epochs, a few tell the story. */
    bool is_due = event->epoch <= FIRST || event->epoch == event->last_epoch || event->last_epoch < LINES ||
                  event->epoch % (event->last_epoch / LINES) == 0;
    if (!is_due && now() - run->epoch_started < 1)
        return;
    end_progress();
    note("%s: loss %#.4g%s%s (%.1f s)", label, event->mean_loss, event->evaluation ? ", " : "",
         event->evaluation ? evaluation_text(event->evaluation).text : "", now() - run->epoch_started);
    run->epoch_started = now();
}

/* Only a step that follows another is timed, so that planning and evaluation stay out. */
static void time_step(pace *steps, hd_event_kind kind) {
    hd_ranks_info sent = describe_ranks();
    if (kind == HD_EVENT_STEP && steps->began > 0) {
        steps->count++;
        steps->seconds += now() - steps->began;
        steps->waiting += sent.waiting_seconds - steps->sent.waiting_seconds;
        steps->bytes += sent.bytes - steps->sent.bytes;
        steps->messages += sent.messages - steps->sent.messages;
    }
    steps->began = kind == HD_EVENT_STEP ? now() : 0;
    steps->sent = sent;
}

static json_t *pace_json(const pace *steps) {
    double count = (double)steps->count;
    return count == 0 ? json_null()
                      : json_pack("{sfsfsfsf}", "seconds", steps->seconds / count, "waiting_seconds",
                                  steps->waiting / count, "bytes", (double)steps->bytes / count, "messages",
                                  (double)steps->messages / count);
}

static bool on_event(void *user, const hd_train_event *event) {
    training *run = user;
    time_step(&run->pace, event->kind);
    char label[64], remark[32];
    snprintf(label, sizeof label, "epoch %" PRId64 "/%" PRId64, event->epoch, event->last_epoch);
    snprintf(remark, sizeof remark, "loss %#.4g", event->mean_loss);
    if (event->kind == HD_EVENT_EVALUATING)
        show_progress("evaluating", event->done, event->total, NULL);
    else
        run->mean_loss = event->mean_loss;
    if (event->kind == HD_EVENT_START)
        announce(run, event);
    else if (event->kind == HD_EVENT_STEP)
        show_progress(label, event->done, event->total, remark);
    else if (event->kind == HD_EVENT_EPOCH)
        show_epoch(run, event, label);
    return !interrupted();
}

const char *default_stem(const training *run) {
    return without_extension(fit_flags.save.given ? fit_flags.save.text : file_name(run->model_path));
}

/* The trainer has saved to --checkpoint already. */
static _Noreturn void stop_early(const training *run) {
    end_progress();
    if (!is_first_rank())
        leave_ranks();
    const char *path = fit_flags.checkpoint.text;
    if (!path) {
        path = unused_path(default_stem(run), ".checkpoint");
        check(hd_trainer_save(run->trainer, path, ERR));
    }
    fprintf(stderr, "hardy: interrupted at step %" PRId64 "; a checkpoint is saved. To go on:\n  ",
            hd_trainer_step_count(run->trainer));
    hd_print_escaped(stderr, resume_command(path));
    fputc('\n', stderr);
    quit_interrupted(interrupted());
}

void resume_training(const training *run) {
    if (fit_flags.resume.given)
        check(hd_trainer_load(run->trainer, fit_flags.resume.text, ERR));
}

hd_fit_options watch_training(training *run) {
    run->evaluation = (hd_evaluation){.struct_size = sizeof run->evaluation};
    run->evaluated_at = -1;
    run->first_step = hd_trainer_step_count(run->trainer);
    run->started = run->epoch_started = now();
    catch_interrupts();
    return (hd_fit_options){.struct_size = sizeof(hd_fit_options),
                            .on_event = on_event,
                            .user = run,
                            .checkpoint = fit_flags.checkpoint.text,
                            .checkpoint_every = fit_flags.checkpoint_every.integer};
}

void end_training(const training *run, hd_status status) {
    if (status == HD_E_CANCELLED && !attempt(status, NULL))
        stop_early(run);
    check(status);
    end_progress();
    leave_ranks();
}

void check_saved(const training *run, hd_status status) {
    if (status == HD_E_UNSUPPORTED) {
        const char *path = unused_path(default_stem(run), ".checkpoint");
        if (hd_trainer_save(run->trainer, path, NULL) == HD_OK)
            warn("the training is kept in %s; give that to --resume, with another kind of file for --save",
                 path);
    }
    check(status);
}

const char *plot_path(const training *run, const flag *named, const char *name) {
    if (named->given || fit_flags.no_plots.given)
        return named->text;
    const char *stem = lasting_text("%s-%s", default_stem(run), name);
    return fit_flags.save.given ? lasting_text("%s.png", stem) : unused_path(stem, ".png");
}

json_t *report_training(const training *run) {
    int64_t steps = hd_trainer_step_count(run->trainer);
    double loss = fit_flags.steps.given ? hd_trainer_loss(run->trainer, steps) : run->mean_loss;
    bool evaluated = run->evaluated_at == steps;
    json_t *report = json_object();
    put(report, "loss", real_json(loss));
    put(report, "ranks", json_integer(describe_ranks().ranks));
    put(report, "steps", json_integer(steps));
    put(report, "accuracy", real_json(evaluated ? run->evaluation.accuracy : NAN));
    put(report, "evaluation_loss", real_json(evaluated ? run->evaluation.loss : NAN));
    put(report, "part", evaluated ? text_json(part_name(run->evaluation.part)) : json_null());
    put(report, "seconds", real_json(now() - run->started));
    put(report, "per_step", pace_json(&run->pace));
    put_device(report, NULL, run->trainer);
    if (fit_flags.steps.given) {
        json_t *list = json_array();
        for (int64_t step = run->first_step + 1; step <= steps; step++)
            push(list, real_json(hd_trainer_loss(run->trainer, step)));
        put(report, "losses", list);
    }
    if (!common.json.given)
        say("step %" PRId64 ": loss %#.6g%s%s", steps, loss, evaluated ? "; " : "",
            evaluated ? evaluation_text(&run->evaluation).text : "");
    if (fit_flags.save.given)
        report_file(report, "saved", "model", fit_flags.save.text);
    const char *curve = plot_path(run, &fit_flags.curve, "curve");
    if (curve && attempt(hd_trainer_save_curve(run->trainer, curve, ERR), "the learning curve is not drawn"))
        report_file(report, "curve", "learning curve", curve);
    return report;
}
