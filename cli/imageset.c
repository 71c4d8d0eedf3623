/* The two commands that make a Data layer's files, under the names of Caffe's programs. */
#include <string.h>

#include "common.h"
#include "figures.h"
#include "interrupt.h"
#include "paths.h"
#include "report.h"

static struct {
    flag height, width, shuffle, gray, encoded, encode_type, check_size, seed, backend, outputs;
} flags;

/* clang-format off */
#define BACKEND_OPTION {"backend", OPTION_CHOICE, &flags.backend, "lmdb|leveldb", .help = "only lmdb works"}
/* clang-format on */

static const option convert_options[] = {
    {"resize_height", OPTION_INTEGER, &flags.height, "N", "bring each picture to this height", 0, 1 << 16},
    {"resize_width", OPTION_INTEGER, &flags.width, "N", "and to this width", 0, 1 << 16},
    {"shuffle", OPTION_SWITCH, &flags.shuffle, .help = "store the pictures in a random order"},
    {"seed", OPTION_INTEGER, &flags.seed, "N", "of that order (default: 0)", 0, 0},
    {"gray", OPTION_SWITCH, &flags.gray, .help = "store one channel, not three"},
    {"encoded", OPTION_SWITCH, &flags.encoded,
     .help = "store files, not pixels; a picture that must change becomes a PNG"},
    {"encode_type", OPTION_TEXT, &flags.encode_type, "TYPE", .help = "the same, whatever the type"},
    {"check_size", OPTION_SWITCH, &flags.check_size, .help = "refuse pictures of different sizes"},
    BACKEND_OPTION,
    {0}};

static const option mean_options[] = {BACKEND_OPTION, {0}};

static void check_backend(void) {
    if (flags.backend.given && strcmp(flags.backend.text, "lmdb") != 0)
        fail("Hardy neither reads nor writes LevelDB; use --backend lmdb, and 'backend: LMDB' in the net");
}

static bool on_progress(void *user, int64_t done, int64_t total) {
    show_progress(user, done, total, NULL);
    return !interrupted();
}

static void convert_imageset(const char *const operands[]) {
    check_backend();
    if ((flags.height.integer == 0) != (flags.width.integer == 0))
        usage_error("give both --resize_height and --resize_width, or neither");
    hd_imageset_options options = {.struct_size = sizeof options,
                                   .gray = flags.gray.given,
                                   .resize_height = (uint32_t)flags.height.integer,
                                   .resize_width = (uint32_t)flags.width.integer,
                                   .shuffle = flags.shuffle.given,
                                   .encoded = flags.encoded.given || flags.encode_type.given,
                                   .check_size = flags.check_size.given,
                                   .seed = (uint64_t)flags.seed.integer,
                                   .on_progress = on_progress,
                                   .user = "converting"};
    int64_t count;
    catch_interrupts(); /* so that no half-made database is left */
    hd_status status =
        hd_imageset_convert(context(), operands[0], operands[1], operands[2], &options, &count, ERR);
    end_progress();
    if (status == HD_E_CANCELLED)
        quit(128 + interrupted());
    check(status);
    json_t *report = json_object();
    put(report, "records", json_integer(count));
    put(report, "saved", text_json(operands[2]));
    print_json(report);
    if (!common.json.given)
        say("%s: %s records", operands[2], count_text(count).text);
}

static void compute_image_mean(const char *const operands[]) {
    check_backend();
    if (flags.outputs.count > 1)
        usage_error("unexpected argument '%s'", flags.outputs.items[1]);
    const char *path = flags.outputs.count ? flags.outputs.items[0] : NULL;
    check_output("the mean file", path, NULL);
    check_distinct("the mean file", path, "the database", operands[0]);
    check_distinct("the mean file", path, "the database", lasting_text("%s/data.mdb", operands[0]));
    hd_imageset_options options = {
        .struct_size = sizeof options, .on_progress = on_progress, .user = "averaging"};
    hd_tensor *mean;
    check(hd_imageset_mean(operands[0], path, &options, &mean, ERR));
    end_progress();
    int64_t channels = hd_tensor_dims(mean)[1], pixels = hd_tensor_count(mean) / channels;
    const float *values = hd_tensor_data(mean);
    json_t *report = json_object(), *list = json_array();
    for (int64_t channel = 0; channel < channels; channel++) {
        double sum = 0;
        for (int64_t i = 0; i < pixels; i++)
            sum += *values++;
        push(list, real_json(sum / (double)pixels));
        if (!common.json.given)
            say("mean_value: %g", sum / (double)pixels);
    }
    put(report, "mean_value", list);
    put(report, "shape", dims_json(4, hd_tensor_dims(mean)));
    if (path)
        put(report, "saved", text_json(path));
    print_json(report);
    hd_tensor_release(mean);
}

const command convert_imageset_command = {
    .name = "convert_imageset",
    .summary = "make an LMDB for a Caffe net from a list of pictures",
    .usage = "hardy convert_imageset [--resize_height H --resize_width W] [--shuffle] ROOT/ LIST DATABASE",
    .about =
        "Each line of the list is a PNG's or a JPEG's path within ROOT, a space and a label. The database\n"
        "must not exist yet. Options take one dash or two.",
    .example =
        "hardy convert_imageset --resize_height 256 --resize_width 256 --shuffle images/ train.txt train_lmdb",
    .operands = {"ROOT", "LIST", "DATABASE"},
    .groups = {{"Options", convert_options}},
    .run = convert_imageset,
    .takes_one_dash = true,
};

const command compute_image_mean_command = {
    .name = "compute_image_mean",
    .summary = "make the mean file of such an LMDB",
    .usage = "hardy compute_image_mean DATABASE [MEAN.binaryproto]",
    .about =
        "Averages the records, writes the result for a net's mean_file, and prints each channel's mean_value.",
    .example = "hardy compute_image_mean train_lmdb mean.binaryproto",
    .operands = {"DATABASE"},
    .more_operands = &flags.outputs,
    .groups = {{"Options", mean_options}},
    .run = compute_image_mean,
    .takes_one_dash = true,
};
