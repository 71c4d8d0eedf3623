/* A run has two stages. The first teaches the proposal network alone, whose proposals give the second its
 * negative chips. They are kept in a file beside the checkpoint, from which the second stage resumes. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "detect.h"
#include "figures.h"
#include "fitting.h"
#include "paths.h"
#include "ranks.h"
#include "report.h"

static flag validation, no_test, given_proposals;

static const option options[] = {
    {"proposals", OPTION_TEXT, &given_proposals, "FILE.npz",
     .help = "for negative chips, in place of making them"},
    {"validation", OPTION_REAL, &validation, "FRACTION",
     "hold out this share of the images, and score them in place of the test set", 0, 0.99},
    {"no-test", OPTION_SWITCH, &no_test, .help = "do not score the test set at the end"},
    {0}};

typedef struct job {
    hd_detector *detector;
    hd_scenes *scenes;
    hd_bundle *proposals; /* or NULL */
    size_t noted;         /* bytes of the detector's adjustments */
} job;

static void make_folders_for(const char *path) {
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        const char *folder = lasting_text("%.*s", (int)(slash - path), path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            fail("%s: cannot make the folder: %s; name another place with --save", folder, strerror(errno));
    }
}

static void choose_files(const hd_detector *detector) {
    if (!fit_flags.save.given) {
        const char *path = output_weights(detector, "TRAIN.end_epoch");
        if (path)
            make_folders_for(path);
        fit_flags.save =
            (flag){.given = true, .text = unused_path(path ? without_extension(path) : "detector", ".params")};
        if (path && strcmp(path, fit_flags.save.text) != 0)
            warn("%s exists, and stays the default for testing; this run is saved as %s", path,
                 fit_flags.save.text);
    }
    if (!fit_flags.checkpoint.given && !fit_flags.steps.given &&
        strcmp(setting_of(detector, "symbol"), "small") != 0) {
        fit_flags.checkpoint = (flag){.given = true, .text = fit_flags.resume.text};
        if (!fit_flags.resume.given)
            fit_flags.checkpoint.text = unused_path(without_extension(fit_flags.save.text), ".checkpoint");
        note("checkpoints go to %s (see --checkpoint)", fit_flags.checkpoint.text);
    }
    check_fit_flags(detect_flags.cfg.text, ".params .npz");
    check_distinct_from_detector("--checkpoint", fit_flags.checkpoint.text);
    check_distinct_from_fit_files("--proposals", given_proposals.text);
}

static const char *proposals_beside(const char *path) {
    return lasting_text("%s-proposals.npz", without_extension(path));
}

static bool resumes_head(void) {
    hd_bundle *members;
    if (!fit_flags.resume.given)
        return false;
    check(hd_bundle_load(fit_flags.resume.text, &members, ERR));
    bool has_head = hd_bundle_find(members, "parameter.cls_score_weight") || !hd_bundle_find(members, "header");
    hd_bundle_release(members);
    return has_head;
}

/* Leaves run->trainer NULL if there is no such stage. */
static void open_stage(job *j, hd_detector_stage stage, training *run) {
    hd_train_options recipe = recipe_from_flags();
    *run = (training){.model_path = fit_flags.save.text};
    check(hd_detector_create_trainer(j->detector, j->scenes, stage, &recipe, &run->trainer, ERR));
    for (const char *line; *(line = describe_detector(j->detector).adjustments + j->noted);) {
        note("%.*s", (int)strcspn(line, "\n"), line);
        j->noted += strcspn(line, "\n") + (strchr(line, '\n') != NULL);
    }
    if (!run->trainer)
        return;
    resume_training(run);
    fit_flags.resume.given = false;
    check(hd_detector_open_dataset(j->detector, j->scenes, run->trainer, j->proposals, &run->dataset, ERR));
}

static void close_stage(const training *run) {
    hd_dataset_release(run->dataset);
    hd_trainer_release(run->trainer);
}

static void learn_to_propose(job *j) {
    training run;
    open_stage(j, HD_STAGE_PROPOSALS, &run);
    if (!run.trainer)
        return;
    note("stage 1 of 2: the proposal network, to find negative chips");
    hd_fit_options watch = watch_training(&run);
    hd_status status = hd_trainer_fit(run.trainer, run.dataset, &watch, ERR);
    if (status != HD_OK)
        end_training(&run, status);
    if (!(j->proposals = make_proposals(j->detector, j->scenes)))
        end_training(&run, HD_E_CANCELLED);
    close_stage(&run);
    note("stage 2 of 2: the whole detector");
}

static void find_proposals(job *j) {
    const char *kept =
        proposals_beside(fit_flags.checkpoint.given ? fit_flags.checkpoint.text : fit_flags.save.text);
    if (given_proposals.given) {
        check(hd_bundle_load(given_proposals.text, &j->proposals, ERR));
        return;
    }
    if (resumes_head()) {
        const char *path = proposals_beside(fit_flags.resume.text);
        if (access(path, F_OK) == 0 || (!fit_flags.checkpoint.given && access(path = kept, F_OK) == 0))
            check(hd_bundle_load(path, &j->proposals, ERR));
        else
            note("there is no %s, so the run goes on without negative chips (see --proposals)", path);
    } else {
        learn_to_propose(j);
    }
    if (j->proposals && is_first_rank())
        check(hd_bundle_save(j->proposals, kept, ERR));
    else if (is_first_rank() && fit_flags.checkpoint.given && access(fit_flags.checkpoint.text, F_OK) == 0)
        remove(kept); /* they belong to the checkpoint that this run replaces */
}

/* Sets of other names may still share images, as trainval and val do. */
static void warn_of_overlap(const hd_scenes *learnt, const hd_scenes *tested) {
    json_t *paths = need(json_object());
    for (size_t i = 0, count = describe_scenes(learnt).count; i < count; i++)
        json_object_set_new_nocheck(paths, scene_at(learnt, i).path, json_null());
    hd_scenes_info data = describe_scenes(tested);
    size_t shared = 0;
    for (size_t i = 0; i < data.count; i++)
        shared += json_object_get(paths, scene_at(tested, i).path) != NULL;
    json_decref(paths);
    if (shared > 0)
        warn("%zu of the %zu images of %s were trained on, so its scores are too good; hold some out "
             "(--validation)",
             shared, data.count, data.image_set);
}

static void test_result(const job *j, json_t *report) {
    bool tests = validation.real == 0 && !no_test.given && !fit_flags.steps.given;
    hd_scenes *others = tests ? find_scenes(j->detector, HD_PART_TEST) : NULL;
    bool is_apart = others &&
                    strcmp(describe_scenes(others).image_set, describe_scenes(j->scenes).image_set) != 0 &&
                    describe_scenes(others).object_count > 0;
    if (is_apart)
        warn_of_overlap(j->scenes, others);
    if (is_apart || validation.real > 0) {
        hd_scenes *scenes = others ? others : j->scenes;
        hd_results *results = detect_in_scenes(j->detector, scenes, others ? HD_PART_TEST : HD_PART_VALIDATION);
        report_precision(results, scenes, report);
        hd_results_release(results);
    }
    hd_scenes_release(others);
}

static void train_detector(const char *const operands[]) {
    (void)operands;
    double started = now();
    job j = {.detector = open_detector()};
    j.scenes = open_scenes(j.detector, HD_PART_TRAINING);
    choose_files(j.detector);
    check(hd_scenes_hold_out(j.scenes, validation.real, 0, ERR)); /* runs of any seed are judged alike */
    hd_scenes_info data = describe_scenes(j.scenes);
    note("images: %s%s%s, with %s objects of %zu classes; backbone: %s", count_text((int64_t)data.count).text,
         *data.image_set ? " of " : "", data.image_set, count_text((int64_t)data.object_count).text,
         data.class_count - 1, setting_of(j.detector, "symbol"));
    find_proposals(&j);
    training run;
    open_stage(&j, HD_STAGE_DETECTION, &run);
    hd_fit_options watch = watch_training(&run);
    end_training(&run, hd_trainer_fit(run.trainer, run.dataset, &watch, ERR));
    check(hd_detector_save(j.detector, fit_flags.save.text, ERR));
    run.started = started;
    json_t *report = report_training(&run);
    close_stage(&run);
    const char *only_proposals = setting_of(j.detector, "TRAIN.ONLY_PROPOSAL");
    if (strcmp(only_proposals, "false") == 0 || strcmp(only_proposals, "0") == 0)
        test_result(&j, report);
    print_json(report);
    hd_bundle_release(j.proposals);
    hd_scenes_release(j.scenes);
    hd_detector_release(j.detector);
}

const command detect_train_command = {
    .name = "detect train",
    .summary = "train on annotated images",
    .usage = "hardy detect train --data DIR [--cfg FILE] [--save FILE.params]",
    .about = "Trains on chips of 512 x 512, each for the objects that suit its scale, and then scores the test "
             "set.\n"
             "The defaults of the recipe are the detector's settings, and not those below. With no settings it "
             "trains\n"
             "the small backbone from random weights. --save takes .params or .npz (default: detector.params).",
    .example = "hardy detect train --data VOCdevkit --save detector.params",
    .groups = {{"Data", scene_options},
               {"Detector", detector_options},
               {"Options", options},
               {"Recipe", recipe_options},
               {"Files", fit_file_options}},
    .run = train_detector,
    .spans_ranks = true,
};
