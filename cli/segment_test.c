#include <math.h>
#include <stdlib.h>

#include "models.h"
#include "paths.h"
#include "report.h"
#include "segment.h"

static flag data, slices, no_plots;

static const option options[] = {
    {"data", OPTION_TEXT, &data, "DIR", .help = "imagesTr and labelsTr, or NAME.mhd and NAME_segmentation.mhd"},
    WEIGHTS_OPTION,
    OUTPUTS_OPTION,
    {"slices", OPTION_TEXT, &slices, "FILE", .help = "draw the slices here, as .png or .svg"},
    {"no-plots", OPTION_SWITCH, &no_plots, .help = "draw them only if --slices names a file"},
    {0}};

enum { DICE, HAUSDORFF, HAUSDORFF95, MEASURES };
static const char *const measure_keys[MEASURES] = {"dice", "hausdorff", "hausdorff95"};

/* Of the values that are numbers. */
typedef struct mean {
    double sum, count;
} mean;

static void add(mean *m, double value) {
    m->sum += isnan(value) ? 0 : value;
    m->count += !isnan(value);
}

static double mean_of(mean m) {
    return m.count > 0 ? m.sum / m.count : NAN;
}

typedef struct scoring {
    segmenting *s;
    size_t structures;
    hd_mask_score *scores;
    mean (*means)[MEASURES];
    hd_gallery *gallery; /* or NULL */
    hd_table *table;
    json_t *list;
    size_t unmeasured; /* structures that only one of a pair of masks has */
} scoring;

static void add_row(const scoring *all, const char *scan, size_t structure, const double values[MEASURES]) {
    hd_table_add(all->table, "%s", scan);
    hd_table_add(all->table, "%s", class_names(all->s)[structure + 1]);
    for (int i = 0; i < MEASURES; i++)
        if (isnan(values[i]))
            hd_table_add(all->table, "-");
        else
            hd_table_add(all->table, i == DICE ? "%.4f" : "%.2f", values[i]);
}

/* Adds a row for each structure, and gives an object with a list for each measure. */
static json_t *report_measures(const scoring *all, const char *scan, mean (*means)[MEASURES], double *dice) {
    json_t *object = json_object();
    mean overall = {0};
    for (int i = 0; i < MEASURES; i++)
        put(object, measure_keys[i], json_array());
    for (size_t k = 0; k < all->structures; k++) {
        double values[MEASURES];
        for (int i = 0; i < MEASURES; i++)
            push(json_object_get(object, measure_keys[i]), real_json(values[i] = mean_of(means[k][i])));
        if (!isnan(values[DICE]))
            add_row(all, scan, k, values);
        add(&overall, values[DICE]);
    }
    put(object, "mean_dice", real_json(*dice = mean_of(overall)));
    return object;
}

static void score_case(scoring *all, const hd_case_info *item) {
    hd_volume *scan, *truth, *mask;
    check(hd_volume_load(item->scan_path, &scan, ERR));
    check(hd_segmenter_load_mask(all->s->segmenter, item->mask_path, scan, &truth, ERR));
    check(hd_segmenter_run(all->s->segmenter, scan, &mask, ERR));
    check(hd_mask_compare(mask, truth, all->scores, all->structures, ERR));
    mean(*own)[MEASURES] = need(calloc(all->structures, sizeof *own));
    for (size_t k = 0; k < all->structures; k++) {
        const double values[MEASURES] = {all->scores[k].dice, all->scores[k].hausdorff,
                                         all->scores[k].hausdorff95};
        for (int i = 0; i < MEASURES; i++) {
            add(&own[k][i], values[i]);
            add(&all->means[k][i], values[i]);
        }
        all->unmeasured += !isnan(values[DICE]) && isnan(values[HAUSDORFF]);
    }
    double dice;
    json_t *entry = report_measures(all, item->name, own, &dice);
    put(entry, "name", text_json(item->name));
    push(all->list, entry);
    const char *caption = isnan(dice) ? item->name : lasting_text("%s: Dice %.3f", item->name, dice);
    if (all->gallery)
        check(hd_gallery_add(all->gallery, caption, dice, scan, mask, truth, ERR));
    free(own);
    hd_volume_release(scan);
    hd_volume_release(truth);
    hd_volume_release(mask);
}

void score_cases(segmenting *s, const hd_cases *cases, hd_part part, const char *picture, json_t *report) {
    static const char *const headings[] = {"scan", "class", "Dice", "Hausdorff (mm)", "95% (mm)"};
    scoring all = {s, s->info.class_count - 1, .list = json_array()};
    all.scores = need(calloc(all.structures, sizeof *all.scores));
    all.scores->struct_size = sizeof *all.scores;
    all.means = need(calloc(all.structures, sizeof *all.means));
    check(hd_table_create("llrrr", headings, &all.table, ERR));
    if (picture)
        check(hd_gallery_create(&all.gallery, ERR));
    for (size_t i = 0; i < hd_cases_count(cases); i++) {
        hd_case_info item = case_at(cases, i);
        show_progress("testing", (int64_t)i, (int64_t)hd_cases_count(cases), NULL);
        if (item.part == part)
            score_case(&all, &item);
    }
    end_progress();
    double dice;
    json_t *means = report_measures(&all, "mean", all.means, &dice), *names = json_array();
    for (size_t k = 1; k <= all.structures; k++)
        push(names, text_json(class_names(s)[k]));
    put(report, "classes", names);
    json_object_update(report, means);
    json_decref(means);
    put(report, "scans", all.list);
    if (!common.json.given)
        check(hd_table_print(all.table, stdout, ERR));
    if (all.unmeasured > 0)
        warn(
            "%zu structures are in only one of their two masks; they have Dice 0, and no distance in the means",
            all.unmeasured);
    if (picture)
        save_slices(s, all.gallery, lasting_text("Mean Dice %.3f, from the worst scan up", dice), picture,
                    report);
    hd_gallery_release(all.gallery);
    hd_table_release(all.table);
    free(all.means);
    free(all.scores);
}

static void test_segmenter(const char *const operands[]) {
    check_output("--slices", slices.text, ".png .svg");
    check_distinct("--slices", slices.text, "the model", operands[0]);
    hd_cases *cases = open_labelled_cases(data.text);
    segmenting s;
    open_segmenter(&s, load_model(operands[0], 0));
    warn_if_untrained(s.model, operands[0]);
    const char *picture = slices.text;
    if (!picture && !no_plots.given)
        picture = unused_path(lasting_text("%s-slices", without_extension(file_name(operands[0]))), ".png");
    json_t *report = json_object();
    score_cases(&s, cases, HD_PART_TRAINING, picture, report);
    print_json(report);
    hd_cases_release(cases);
    close_segmenter(&s);
}

const command segment_test_command = {
    .name = "segment test",
    .summary = "measure Dice and Hausdorff distance, and draw slices",
    .usage = "hardy segment test MODEL --data DIR",
    .about = "Segments each scan of a folder and compares the result with its mask, on the scan's own grid. It "
             "draws\n"
             "slices of the worst scans in the working folder.",
    .example = "hardy segment test m.onnx --data hippocampus/test --slices slices.png",
    .operands = {"MODEL"},
    .groups = {{"Options", options}, {"Preparation (default: the model's)", preparation_options}},
    .run = test_segmenter,
};
