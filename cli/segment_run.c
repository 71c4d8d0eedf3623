#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "figures.h"
#include "models.h"
#include "paths.h"
#include "report.h"
#include "segment.h"

static flag out, slices, true_mask;

static const option run_options[] = {
    {"out", OPTION_TEXT, &out, "MASK",
     .help = "a .nii.gz, .nii, .mhd or .mha file, or a folder for NAME_result files"},
    WEIGHTS_OPTION,
    OUTPUTS_OPTION,
    {"slices", OPTION_TEXT, &slices, "FILE", .help = "draw slices with the mask over them, as .png or .svg"},
    {0}};

static const option prepare_options[] = {
    {"out", OPTION_TEXT, &out, "FILE.npz", .help = "for the arrays 'data' and 'label'"},
    {"mask", OPTION_TEXT, &true_mask, "MASK", .help = "the scan's mask, to prepare as 'label'"},
    OUTPUTS_OPTION,
    {0}};

static bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static const char *stem_of(const char *path) {
    const char *name = file_name(path), *extension = hd_volume_extension(name);
    return extension ? lasting_text("%.*s", (int)(extension - name), name) : without_extension(name);
}

/* With no --out, results lie in the working folder. */
static const char *result_path(const char *scan_path) {
    if (hd_volume_extension(out.text))
        return out.text;
    const char *folder = out.given ? out.text : "", *extension = hd_volume_extension(scan_path);
    return lasting_text("%s%s%s_result%s", folder, *folder && *file_name(folder) ? "/" : "", stem_of(scan_path),
                        extension ? extension : ".mha");
}

/* Gives the voxels of each structure, and prints their volumes. */
static json_t *report_sizes(segmenting *s, const hd_volume *mask) {
    const hd_tensor *voxels = hd_volume_voxels(mask);
    const void *classes = hd_tensor_data(voxels);
    bool wide = hd_tensor_dtype(voxels) == HD_UINT16;
    int64_t *counts = need(calloc(s->info.class_count, sizeof *counts));
    for (int64_t i = 0, count = hd_tensor_count(voxels); i < count; i++)
        counts[wide ? ((const uint16_t *)classes)[i] : ((const uint8_t *)classes)[i]]++;
    hd_geometry geometry = {.struct_size = sizeof geometry};
    check(hd_volume_get_geometry(mask, &geometry, ERR));
    double millilitres = geometry.spacing[0] * geometry.spacing[1] * geometry.spacing[2] / 1000;
    json_t *list = json_array();
    for (size_t k = 1; k < s->info.class_count; k++) {
        push(list, json_integer(counts[k]));
        if (!common.json.given)
            say("  %s: %s voxels, %.3f ml", class_names(s)[k], count_text(counts[k]).text,
                (double)counts[k] * millilitres);
    }
    free(counts);
    return list;
}

static json_t *segment_file(segmenting *s, const char *scan_path, hd_gallery *gallery) {
    const char *path = result_path(scan_path);
    check_distinct("--out", path, "the scan", scan_path);
    hd_volume *scan, *mask;
    check(hd_volume_load(scan_path, &scan, ERR));
    if (out.given && path != out.text && mkdir(out.text, 0777) != 0 && errno != EEXIST)
        fail("%s: cannot make the folder: %s", out.text, strerror(errno));
    check(hd_check_writable(path, ERR));
    check(hd_segmenter_run(s->segmenter, scan, &mask, ERR));
    end_progress();
    check(hd_volume_save(mask, path, ERR));
    json_t *entry = json_object();
    put(entry, "scan", text_json(scan_path));
    report_file(entry, "saved", "mask", path);
    put(entry, "voxels", report_sizes(s, mask));
    if (gallery)
        check(hd_gallery_add(gallery, stem_of(scan_path), 0, scan, mask, NULL, ERR));
    hd_volume_release(scan);
    hd_volume_release(mask);
    return entry;
}

static void run_segmenter(const char *const operands[]) {
    bool many = is_folder(operands[1]);
    if (many && hd_volume_extension(out.text))
        usage_error("--out %s: a folder of scans needs a folder for its masks", out.text);
    if (out.given && !hd_volume_extension(out.text) && !many && !is_folder(out.text) && *file_name(out.text))
        usage_error("--out %s: the extension chooses the format; use .nii.gz, .nii, .mhd or .mha", out.text);
    check_output("--slices", slices.text, ".png .svg");
    check_distinct("--slices", slices.text, "the model", operands[0]);
    hd_cases *cases = NULL;
    if (many)
        check(hd_cases_open(operands[1], &cases, ERR));
    segmenting s;
    open_segmenter(&s, load_model(operands[0], 0));
    s.shows_windows = true;
    warn_if_untrained(s.model, operands[0]);
    hd_gallery *gallery = NULL;
    if (slices.given)
        check(hd_gallery_create(&gallery, ERR));
    json_t *report = json_object(), *list = json_array();
    for (size_t i = 0; i < (cases ? hd_cases_count(cases) : 1); i++)
        push(list, segment_file(&s, cases ? case_at(cases, i).scan_path : operands[1], gallery));
    put(report, "scans", list);
    if (gallery)
        save_slices(&s, gallery, lasting_text("Masks from %s", file_name(operands[0])), slices.text, report);
    print_json(report);
    hd_gallery_release(gallery);
    hd_cases_release(cases);
    close_segmenter(&s);
}

static void prepare_scan(const char *const operands[]) {
    if (!out.given)
        usage_error("--out is missing");
    check_output("--out", out.text, ".npz");
    segmenting s;
    open_segmenter(&s, load_model(operands[0], 0));
    hd_volume *scan, *mask = NULL;
    hd_bundle *arrays;
    check(hd_volume_load(operands[1], &scan, ERR));
    if (true_mask.given)
        check(hd_volume_load(true_mask.text, &mask, ERR));
    check(hd_segmenter_prepare(s.segmenter, scan, mask, &arrays, ERR));
    check(hd_bundle_save(arrays, out.text, ERR));
    const hd_tensor *data = hd_bundle_find(arrays, "data");
    json_t *report = json_object();
    put(report, "shape", dims_json(hd_tensor_rank(data), hd_tensor_dims(data)));
    put(report, "settings", json_loads(s.info.settings, 0, NULL));
    report_file(report, "saved", dims_text(hd_tensor_rank(data), hd_tensor_dims(data), NULL).text, out.text);
    print_json(report);
    hd_bundle_release(arrays);
    hd_volume_release(scan);
    hd_volume_release(mask);
    close_segmenter(&s);
}

const command segment_run_command = {
    .name = "segment run",
    .summary = "write the mask of a scan, or of each in a folder",
    .usage = "hardy segment run MODEL VOLUME --out MASK",
    .about = "Writes a mask of class numbers on the scan's own grid, with its geometry. VOLUME may be a folder "
             "of scans.\n"
             "Without --out, masks go to the working folder as NAME_result, in their scan's format.",
    .example = "hardy segment run m.onnx scan.nii.gz --out mask.nii.gz",
    .operands = {"MODEL", "VOLUME"},
    .groups = {{"Options", run_options}, {"Preparation (default: the model's)", preparation_options}},
    .run = run_segmenter,
};

const command segment_prepare_command = {
    .name = "segment prepare",
    .summary = "save a scan as the network sees it",
    .usage = "hardy segment prepare MODEL VOLUME [--mask MASK] --out FILE.npz",
    .about = "Saves the resampled and normalised scan that windows are cut from, to look at or to give to "
             "another engine.",
    .example = "hardy segment prepare m.onnx scan.nii.gz --out prepared.npz",
    .operands = {"MODEL", "VOLUME"},
    .groups = {{"Options", prepare_options}, {"Preparation (default: the model's)", preparation_options}},
    .run = prepare_scan,
};
