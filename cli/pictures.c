#include "pictures.h"

#include <stdlib.h>
#include <string.h>

#include "figures.h"
#include "models.h"
#include "paths.h"

static struct { flag imagenet, resize, crop, mean, std, scale, order, bgr; } flags;

const option picture_options[] = {
    {"imagenet", OPTION_SWITCH, &flags.imagenet,
     .help = "torchvision's preparation: resize 256, crop 224, its mean and std"},
    {"resize", OPTION_TEXT, &flags.resize, "N|HxW", .help = "resize the shorter side, or both sides"},
    {"crop", OPTION_TEXT, &flags.crop, "N|HxW", .help = "then keep the centre (default: the model's size)"},
    {"scale", OPTION_REAL, &flags.scale, "X", "value = (pixel * scale - mean) / std (default: 1/255)", 1e-9,
     1e9},
    {"mean", OPTION_TEXT, &flags.mean, "X|X,X,X|FILE",
     .help = "above 1, it is in pixels: value = (pixel - mean) / std * scale"},
    {"std", OPTION_TEXT, &flags.std, "X|X,X,X", .help = "as --mean; both follow the channel order"},
    {"channel-order", OPTION_CHOICE, &flags.order, "rgb|bgr",
     .help = "which colour comes first (default: rgb; bgr for Caffe's weights)"},
    {"bgr", OPTION_SWITCH, &flags.bgr, .help = "the same as --channel-order bgr"},
    {0}};

bool picture_flags_given(void) {
    for (const option *known = picture_options; known->name; known++)
        if (known->flag->given)
            return true;
    return false;
}

/* Returns whether both sides were given. */
static bool parse_sides(const char *name, const char *text, uint32_t *height, uint32_t *width) {
    char *second = lasting_text("%s", text), *first = strsep(&second, "xX,");
    int64_t sides[2];
    for (int i = 0; i < 2; i++)
        if (!parse_integer(i && second ? second : first, &sides[i]) || sides[i] < 1 || sides[i] > UINT16_MAX)
            usage_error("--%s takes a size such as 224, or a height and a width such as 224x320, not '%s'",
                        name, text);
    *height = (uint32_t)sides[0];
    *width = (uint32_t)sides[1];
    return second != NULL;
}

/* Returns whether one is above 1. */
static bool parse_channels(const char *name, const char *text, bool positive, float values[3]) {
    size_t count = 0;
    char *rest = lasting_text("%s", text);
    double value;
    while (rest && count < 3) {
        const char *part = strsep(&rest, ",");
        if (!parse_real(part + strspn(part, " "), &value) || (positive && !((float)value > 0))) {
            count = 0;
            break;
        }
        values[count++] = (float)value;
    }
    if (rest || (count != 1 && count != 3))
        usage_error("--%s takes one %snumber, or three with commas between them, not '%s'", name,
                    positive ? "positive " : "", text);
    if (count == 1)
        values[1] = values[2] = values[0];
    return values[0] > 1 || values[1] > 1 || values[2] > 1;
}

/* The mean of each of its channels. Returns whether one is above 1. */
static bool read_mean_picture(const char *path, float values[3]) {
    hd_bundle *file;
    check(hd_bundle_load(path, &file, ERR));
    hd_tensor *picture = converted(hd_bundle_tensor(file, 0), HD_FLOAT64);
    size_t rank = hd_tensor_rank(picture);
    const int64_t *dims = hd_tensor_dims(picture), channels = rank < 3 ? 0 : dims[rank - 3];
    int64_t pixels = rank < 3 ? 0 : dims[rank - 2] * dims[rank - 1];
    if ((channels != 1 && channels != 3) || pixels == 0 || channels * pixels != hd_tensor_count(picture))
        fail("%s: it is %s, but a mean picture is 3 x H x W, or 1 x H x W", path,
             dims_text(rank, dims, NULL).text);
    for (int64_t c = 0; c < 3; c++) {
        double sum = 0;
        for (int64_t i = 0; i < pixels; i++)
            sum += ((const double *)hd_tensor_data(picture))[c % channels * pixels + i];
        values[c] = (float)(sum / (double)pixels);
    }
    hd_tensor_release(picture);
    hd_bundle_release(file);
    return values[0] > 1 || values[1] > 1 || values[2] > 1;
}

/* Recipes state means either on the scale of 0 .. 1 or on that of pixels, and the size tells which. */
static void apply_value_flags(hd_image_options *options) {
    bool in_pixels = options->divisor == 1;
    if (flags.mean.given &&
        (has_extension(flags.mean.text, ".binaryproto") || has_extension(flags.mean.text, ".npy")))
        in_pixels = read_mean_picture(flags.mean.text, options->mean);
    else if (flags.mean.given)
        in_pixels = parse_channels("mean", flags.mean.text, false, options->mean);
    if (flags.std.given)
        in_pixels |= parse_channels("std", flags.std.text, true, options->std);
    if (flags.mean.given || in_pixels)
        options->divisor = in_pixels ? 1 : 255;
    if (flags.scale.given) {
        options->divisor = in_pixels ? 1 : (float)(1 / flags.scale.real);
        options->scale = in_pixels ? (float)flags.scale.real : 1;
    }
}

/* A model for another square size than 224 keeps the same margin. */
static hd_image_options imagenet_preparation(const hd_model *model) {
    hd_port_info port = model && hd_model_input_count(model) > 0 ? input_port(model, 0) : (hd_port_info){0};
    uint32_t side = 224;
    if (port.rank == 4 && port.dims[2] > 3 && port.dims[2] <= UINT16_MAX &&
        (port.dims[2] == port.dims[1] || port.dims[2] == port.dims[3]))
        side = (uint32_t)port.dims[2];
    return (hd_image_options){.struct_size = sizeof(hd_image_options),
                              .channels = 3,
                              .resize = (side * 256 + 112) / 224,
                              .crop_height = side,
                              .crop_width = side,
                              .mean = {0.485F, 0.456F, 0.406F},
                              .std = {0.229F, 0.224F, 0.225F}};
}

hd_image_options picture_preparation(const hd_model *model) {
    hd_image_options options = {.struct_size = sizeof options};
    const char *saved = model ? hd_model_metadata(model, "hardy.input") : NULL;
    if (flags.imagenet.given)
        options = imagenet_preparation(model);
    else if (saved)
        check(hd_image_options_from_json(saved, &options, ERR));
    else if (model && is_caffe(model) && model_flags.weights.given) /* as Caffe's data layers gave them */
        options = (hd_image_options){.struct_size = sizeof options, .bgr = true, .divisor = 1};
    else if (model && is_mxnet(model)) /* as its iterators gave them */
        options.divisor = 1;
    if (flags.resize.given) {
        bool both = parse_sides("resize", flags.resize.text, &options.resize_height, &options.resize_width);
        options.resize = both ? 0 : options.resize_height;
        if (!both)
            options.resize_height = options.resize_width = 0;
    }
    if (flags.crop.given)
        parse_sides("crop", flags.crop.text, &options.crop_height, &options.crop_width);
    if (flags.order.given)
        options.bgr = strcmp(flags.order.text, "bgr") == 0;
    if (flags.bgr.given && flags.order.given && !options.bgr)
        usage_error("--bgr contradicts --channel-order rgb");
    options.bgr |= flags.bgr.given;
    apply_value_flags(&options);
    return options;
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3;
}

static bool is_channel_last(const hd_port_info *port) {
    return port->rank >= 3 && is_channel_count(port->dims[port->rank - 1]) &&
           !is_channel_count(port->dims[port->rank - 3]);
}

static hd_image_options preparation_for(const hd_model *model, const hd_port_info *port) {
    hd_image_options options = picture_preparation(model);
    if (port->dtype == HD_UINT8 && !flags.scale.given)
        options.divisor = 1;
    if (port->rank != 3 && port->rank != 4)
        return options;
    const int64_t *last = port->dims + port->rank - 3;
    int64_t sample[] = {last[0], last[1], last[2]};
    if (is_channel_last(port))
        memcpy(sample, (int64_t[]){last[2], last[0], last[1]}, sizeof sample);
    else if (port->rank == 3 && last[0] != 3)
        sample[0] = 1; /* a batch of grey pictures */
    check(hd_image_options_fit(&options, sample, 3, ERR));
    return options;
}

/* An input of another rank may lack the batch or the channels, or take each picture as one row. */
static hd_tensor *new_batch(const hd_port_info *port, int64_t count, const int64_t picture[4]) {
    int64_t channels = picture[1], height = picture[2], width = picture[3];
    int64_t dims[] = {count, channels, height, width};
    if (is_channel_last(port))
        memcpy(dims, (int64_t[]){count, height, width, channels}, sizeof dims);
    size_t first = 0, rank = 4;
    if (port->rank == 2) {
        dims[1] = channels * height * width;
        rank = 2;
    } else if (port->rank == 3 && (count == 1 || (channels == 1 && !is_channel_last(port)))) {
        dims[1] *= count;
        first = 1;
        rank = 3;
    }
    hd_tensor *batch;
    check(hd_tensor_create(HD_FLOAT32, dims + first, rank, &batch, ERR));
    return batch;
}

static void copy_picture(float *to, const hd_tensor *picture, bool channel_last) {
    const float *from = hd_tensor_data(picture);
    int64_t channels = hd_tensor_dims(picture)[1], pixels = hd_tensor_count(picture) / channels;
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            to[channel_last ? pixel * channels + channel : channel * pixels + pixel] = *from++;
}

hd_tensor *load_pictures(const hd_model *model, const hd_port_info *port, const char *const *paths,
                         size_t count) {
    hd_image_options options = preparation_for(model, port);
    hd_tensor *batch = NULL, *picture, *result;
    int64_t first_dims[4];
    for (size_t i = 0; i < count; i++) {
        check(hd_image_load(paths[i], &options, &picture, ERR));
        if (i == 0) {
            memcpy(first_dims, hd_tensor_dims(picture), sizeof first_dims);
            options.channels = (uint32_t)first_dims[1];
            batch = new_batch(port, (int64_t)count, first_dims);
        } else if (memcmp(first_dims, hd_tensor_dims(picture), sizeof first_dims) != 0) {
            fail("%s: its size differs from that of %s; give --resize HxW or --crop", paths[i], paths[0]);
        }
        float *values = hd_tensor_mutable_data(batch);
        copy_picture(values + (int64_t)i * hd_tensor_count(picture), picture, is_channel_last(port));
        hd_tensor_release(picture);
    }
    check(hd_tensor_convert(batch, port->dtype == HD_NO_DTYPE ? HD_FLOAT32 : port->dtype, &result, ERR));
    hd_tensor_release(batch);
    return result;
}
