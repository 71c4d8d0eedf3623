/* Fitting samples to what a model takes. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "data/dataset.h"
#include "tensor/element.h"

enum { USUAL_SIDE = 224, SHIFTS_A_SIDE = 8 };

static bool matches(const hd_type *type, const hd_type *wanted) {
    bool same = type->rank == wanted->rank;
    for (int axis = 0; same && axis < type->rank; axis++)
        same = wanted->dims[axis] < 0 || wanted->dims[axis] == type->dims[axis];
    return same;
}

static hd_type without_ones(const hd_type *type) {
    hd_type squeezed = {.dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++)
        if (type->dims[axis] != 1)
            squeezed.dims[squeezed.rank++] = type->dims[axis];
    return squeezed;
}

/* Fills the axes that need not be 1 from the stored axes that are not. */
static bool fits_by_ones(const hd_type *stored, const hd_type *wanted, hd_type *fitted) {
    hd_type squeezed = without_ones(stored);
    int left = squeezed.rank;
    *fitted = *wanted;
    for (int axis = wanted->rank - 1; axis >= 0; axis--)
        if (wanted->dims[axis] != 1)
            fitted->dims[axis] = left > 0 ? squeezed.dims[--left] : 1;
    return left == 0 && matches(fitted, wanted) && (squeezed.rank > 1 || wanted->rank < 3);
}

static bool fits_by_moving(const hd_type *stored, const hd_type *wanted, hd_axis_move move, hd_type *fitted) {
    int rank = stored->rank;
    *fitted = *stored;
    for (int axis = 0; axis < rank; axis++)
        fitted->dims[axis] = stored->dims[(axis + (move == HD_CHANNELS_TO_FRONT ? rank - 1 : 1)) % rank];
    return rank >= 3 && matches(fitted, wanted);
}

hd_status hd_fit_sample(const hd_type *stored, const hd_type *wanted, hd_type *fitted, hd_axis_move *move,
                        hd_error **err) {
    *move = HD_AXES_STAY;
    hd_type flat = HD_TYPE(wanted->dtype, hd_type_count(stored));
    bool unflattens =
        without_ones(stored).rank <= 1 && hd_is_fixed_shape(wanted) && hd_type_count(wanted) == flat.dims[0];
    if (matches(&flat, wanted) || (wanted->rank == 0 && stored->rank == 0))
        *fitted = flat;
    else if (wanted->rank == 0 || matches(stored, wanted))
        *fitted = *stored;
    else if (unflattens && without_ones(wanted).rank <= 2)
        *fitted = *wanted;
    else if (fits_by_moving(stored, wanted, HD_CHANNELS_TO_FRONT, fitted))
        *move = HD_CHANNELS_TO_FRONT;
    else if (fits_by_moving(stored, wanted, HD_CHANNELS_TO_BACK, fitted))
        *move = HD_CHANNELS_TO_BACK;
    else if (!fits_by_ones(stored, wanted, fitted))
        return hd_fail(err, HD_E_SHAPE, "a sample is %s, and the model takes %s; %s",
                       hd_shape_text(stored).text, hd_shape_text(wanted).text,
                       unflattens ? "flat samples do not show where their channels lie, so reshape them"
                                  : "use data of that shape, or change the model's input");
    fitted->dtype = wanted->dtype;
    return HD_OK;
}

hd_status hd_move_channels(hd_tensor *samples, hd_axis_move move, hd_tensor **out, hd_error **err) {
    hd_view moved = samples->view;
    int rank = moved.type.rank - 1,
        turn = move == HD_CHANNELS_TO_FRONT ? rank - 1 : move == HD_CHANNELS_TO_BACK;
    for (int axis = 0; axis < rank; axis++) {
        moved.type.dims[1 + axis] = samples->view.type.dims[1 + (axis + turn) % rank];
        moved.strides[1 + axis] = samples->view.strides[1 + (axis + turn) % rank];
    }
    hd_tensor *window;
    HD_TRY(hd_tensor_from_view(&moved, &window, err));
    hd_status status = hd_tensor_place(window, NULL, out, err);
    hd_tensor_release(window);
    return status;
}

/* For a model that takes any size. */
static void choose_crop(hd_image_options *image, const hd_framing *first) {
    int64_t height = first->rows.size, width = first->columns.size;
    if (image->resize)
        height = width = image->resize;
    else if (!image->resize_height && hd_min(height, width) > USUAL_SIDE)
        height = width = USUAL_SIDE;
    image->cover |= !image->crop_height && !image->crop_width;
    image->crop_height = image->crop_height ? image->crop_height : (uint32_t)height;
    image->crop_width = image->crop_width ? image->crop_width : (uint32_t)width;
}

hd_status hd_settle_pictures(hd_dataset *dataset, const hd_data_request *request, const hd_picture *first,
                             hd_error **err) {
    hd_image_options *image = &dataset->image;
    const hd_type *wanted = &request->wanted;
    const int64_t *dims = wanted->dims;
    bool channel_last = wanted->rank == 3 && (dims[2] == 1 || dims[2] == 3) && dims[0] != 1 && dims[0] != 3;
    hd_type planar = channel_last        ? HD_TYPE(wanted->dtype, dims[2], dims[0], dims[1])
                     : wanted->rank == 2 ? HD_TYPE(wanted->dtype, 1, dims[0], dims[1])
                                         : *wanted;
    HD_TRY(hd_image_options_fit(image, planar.dims, (size_t)planar.rank, err));
    hd_framing framing;
    HD_TRY(hd_picture_frame(first, image, &framing, err));
    choose_crop(image, &framing);
    int64_t height = image->crop_height, width = image->crop_width;
    if (!image->channels)
        image->channels = wanted->rank == 1 && dims[0] == height * width ? 1 : 3;
    if (image->divisor == 0)
        image->divisor = hd_is_float(wanted->dtype) ? 255 : 1;
    hd_axis_move move;
    HD_TRY(hd_fit_sample(&HD_TYPE(HD_FLOAT32, image->channels, height, width), wanted, &dataset->sample, &move,
                         err));
    dataset->channel_last = move == HD_CHANNELS_TO_BACK;
    if (move == HD_CHANNELS_TO_FRONT)
        return hd_fail(err, HD_E_SHAPE, "the model takes %s, which is no picture", hd_shape_text(wanted).text);
    return HD_OK;
}

/* Anywhere in the picture, and at least an eighth of the window either way. */
static void shift_window(struct hd_frame_axis *axis, uint64_t key, uint64_t draw) {
    int64_t reach = axis->size / SHIFTS_A_SIDE;
    int64_t low = hd_min(axis->start - reach, 0),
            high = hd_max(axis->start + reach, axis->resized - axis->size);
    axis->start = low + hd_random_below(key, draw, high - low + 1);
}

hd_status hd_picture_to_sample(const hd_dataset *dataset, const hd_picture *picture, hd_variation variation,
                               void *sample, hd_error **err) {
    hd_framing framing;
    HD_TRY(hd_picture_frame(picture, &dataset->image, &framing, err));
    framing.channel_last = dataset->channel_last;
    framing.columns.mirrored = (variation.augment & HD_AUGMENT_FLIP) && hd_random_below(variation.key, 0, 2);
    if (variation.augment & HD_AUGMENT_CROP) {
        shift_window(&framing.rows, variation.key, 1);
        shift_window(&framing.columns, variation.key, 2);
    }
    if (dataset->sample.dtype == HD_FLOAT32)
        return hd_picture_prepare(picture, &framing, &dataset->image, sample, err);
    hd_tensor *floats;
    HD_TRY(hd_tensor_create(HD_FLOAT32, dataset->sample.dims, (size_t)dataset->sample.rank, &floats, err));
    hd_status status = hd_picture_prepare(picture, &framing, &dataset->image, hd_view_data(&floats->view), err);
    hd_view target = hd_view_of_type(&dataset->sample);
    target.storage = &(hd_storage){.address = sample};
    hd_copy_elements(&target, &floats->view);
    hd_tensor_release(floats);
    return status;
}
