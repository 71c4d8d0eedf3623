/* Data sets whose arrays are told apart by their names: the members of an .npz, and the IDX files of a folder.
 */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/paths.h"
#include "base/words.h"
#include "data/dataset.h"
#include "formats/idx/idx.h"
#include "formats/npy/npy.h"

typedef enum role { NO_ROLE = -1, SAMPLES, TARGETS, ROLE_COUNT } role;

/* What the words of a name such as "x_train", "testLabels" or "t10k-images.idx3-ubyte.gz" say. */
typedef struct reading {
    role role;
    hd_part part;
    bool is_idx;
    int other_words;
} reading;

static role role_named(const char *word, size_t length) {
    static const char *const words[ROLE_COUNT][12] = {
        {"x", "xs", "image", "images", "imgs", "data", "input", "inputs", "features", "samples"},
        {"y", "ys", "t", "label", "labels", "target", "targets", "output", "outputs", "masks"}};
    for (role which = SAMPLES; which < ROLE_COUNT; which++)
        if (hd_begins_as_one_of(word, length, words[which]))
            return which;
    return NO_ROLE;
}

static size_t word_length(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    size_t length = 0;
    while (isalnum(at[length]) && !(length > 0 && isupper(at[length]) && islower(at[length - 1])))
        length++;
    /* "Xtrain", "ytest" */
    return length > 1 && hd_part_named(text + 1, length - 1) >= 0 ? 1 : length;
}

static reading read_name(const char *name) {
    reading found = {.role = NO_ROLE, .part = HD_PART_TRAINING};
    for (size_t length; *name; name += length ? length : 1) {
        length = word_length(name);
        if (role_named(name, length) != NO_ROLE) /* "y_data" and "target_images" are targets */
            found.role = found.role == TARGETS ? TARGETS : role_named(name, length);
        else if (hd_part_named(name, length) >= 0)
            found.part = hd_part_named(name, length);
        else if ((length <= 4 && strncasecmp(name, "idx", 3) == 0) || strncasecmp(name, "ubyte", 5) == 0)
            found.is_idx = true;
        else
            found.other_words += length > 0;
    }
    return found;
}

typedef struct choice {
    const char *names[HD_PART_COUNT][ROLE_COUNT];
    bool samples_suffice;
} choice;

static hd_status choose(choice *chosen, const char *name, reading found, hd_error **err) {
    const char **slot = &chosen->names[found.part][found.role];
    if (*slot)
        return hd_fail(err, HD_E_FORMAT, "both '%s' and '%s' could be the %s %s; keep one of them", *slot, name,
                       hd_part_name(found.part), found.role == SAMPLES ? "samples" : "targets");
    *slot = name;
    return HD_OK;
}

static hd_status check_pairs(const choice *chosen, hd_error **err) {
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        const char *samples = chosen->names[part][SAMPLES], *targets = chosen->names[part][TARGETS];
        if (samples ? !targets && !chosen->samples_suffice : targets != NULL)
            return hd_fail(err, HD_E_FORMAT,
                           "the %s that go with '%s' are missing; add them under a like name%s",
                           samples ? "labels" : "images or samples", samples ? samples : targets,
                           samples ? ", or make the samples the targets (--autoencoder)" : "");
    }
    return HD_OK;
}

static hd_arrays named_as(const choice *chosen) {
    hd_arrays arrays = {0};
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        arrays.sample_names[part] = chosen->names[part][SAMPLES];
        arrays.target_names[part] = chosen->names[part][TARGETS];
    }
    return arrays;
}

static hd_status choose_members(const hd_bundle *bundle, choice *chosen, hd_error **err) {
    size_t count = hd_bundle_count(bundle), recognised = 0;
    for (size_t i = 0; i < count; i++) {
        reading found = read_name(hd_bundle_name(bundle, i));
        if (found.role != NO_ROLE && found.other_words == 0) {
            HD_TRY(choose(chosen, hd_bundle_name(bundle, i), found, err));
            recognised++;
        }
    }
    if (recognised == 0 && count == 2 && hd_bundle_find(bundle, "arr_0") && hd_bundle_find(bundle, "arr_1"))
        *chosen = (choice){.names = {{"arr_0", "arr_1"}}};
    else if (recognised == 0 && count == 1 && chosen->samples_suffice)
        chosen->names[HD_PART_TRAINING][SAMPLES] = hd_bundle_name(bundle, 0);
    else if (recognised == 0)
        return hd_fail(err, HD_E_FORMAT,
                       "no array is named as samples or targets are; name them x and y, or x_train, y_train, "
                       "x_test and y_test");
    return check_pairs(chosen, err);
}

static hd_status open_bundle(hd_dataset *dataset, const hd_data_request *request, const hd_bundle *bundle,
                             const char *left_out, hd_error **err) {
    choice chosen = {.samples_suffice = dataset->samples_are_targets};
    hd_error *problem = NULL;
    if (choose_members(bundle, &chosen, &problem) != HD_OK) {
        hd_buffer names = {0};
        for (size_t i = 0; i < hd_bundle_count(bundle) && i < 12; i++)
            hd_buffer_printf(&names, "%s'%s'", i ? ", " : "", hd_bundle_name(bundle, i));
        hd_error_set(err, "%s\nit holds %s%s", hd_error_message(problem),
                     names.data ? names.data : "no numbers", left_out);
        hd_buffer_free(&names);
        hd_error_release(problem);
        return HD_E_FORMAT;
    }
    hd_arrays arrays = named_as(&chosen);
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        if (chosen.names[part][SAMPLES])
            arrays.samples[part] = hd_bundle_find(bundle, chosen.names[part][SAMPLES]);
        if (chosen.names[part][TARGETS])
            arrays.targets[part] = hd_bundle_find(bundle, chosen.names[part][TARGETS]);
    }
    return hd_open_arrays(dataset, request, &arrays, err);
}

hd_status hd_open_npz(hd_dataset *dataset, const hd_data_request *request, const hd_buffer *bytes,
                      hd_error **err) {
    dataset->kind = "npz";
    hd_buffer left_out = {0};
    hd_bundle *bundle;
    hd_status status = hd_npz_parse(bytes->data, bytes->size, &left_out, &bundle, err);
    if (status == HD_OK)
        status = open_bundle(dataset, request, bundle, hd_buffer_text(&left_out), err);
    hd_bundle_release(bundle);
    hd_buffer_free(&left_out);
    return status;
}

static bool is_idx_file(const char *name) {
    reading found = read_name(name);
    const char *dot = strrchr(name, '.');
    /* Checksums and partial downloads have the same words, and then another extension. */
    bool right_ending = !dot || hd_ends_with(name, ".gz") || read_name(dot).is_idx;
    return found.is_idx && found.role != NO_ROLE && right_ending;
}

bool hd_lists_idx_files(const hd_listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        if (is_idx_file(listing->names[i]))
            return true;
    return false;
}

/* Downloaders leave each file beside its gzipped self, and some unpackers turn a dash into a dot. */
static bool is_same_file(const char *a, const char *b) {
    while (*a && *b && (*a == *b || (strchr("-._", *a) && strchr("-._", *b))))
        a++, b++;
    return (!*a || strcasecmp(a, ".gz") == 0) && (!*b || strcasecmp(b, ".gz") == 0);
}

static hd_status choose_files(const hd_listing *listing, choice *chosen, hd_error **err) {
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        if (!is_idx_file(name))
            continue;
        reading found = read_name(name);
        const char *earlier = chosen->names[found.part][found.role];
        if (!earlier || !is_same_file(earlier, name))
            HD_TRY(choose(chosen, name, found, err));
    }
    return check_pairs(chosen, err);
}

static hd_status load_files(hd_arena *arena, const char *folder, const choice *chosen, hd_arrays *arrays,
                            hd_error **err) {
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        for (role which = SAMPLES; which < ROLE_COUNT && chosen->names[part][which]; which++) {
            const char *path = hd_join_path(arena, folder, chosen->names[part][which]);
            if (!path)
                return hd_fail_memory(err);
            HD_TRY(hd_idx_load(path, which == SAMPLES ? &arrays->samples[part] : &arrays->targets[part], err));
        }
    return HD_OK;
}

hd_status hd_open_idx_folder(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                             hd_error **err) {
    dataset->kind = "idx";
    choice chosen = {.samples_suffice = dataset->samples_are_targets};
    hd_status status = choose_files(listing, &chosen, err);
    HD_TRY(hd_error_within(err, status, "%s", request->path));
    hd_arrays arrays = named_as(&chosen);
    status = load_files(&dataset->arena, request->path, &chosen, &arrays, err);
    if (status == HD_OK) {
        status = hd_open_arrays(dataset, request, &arrays, err);
        status = hd_error_within(err, status, "%s", request->path);
    }
    for (hd_part part = 0; part < HD_PART_COUNT; part++) {
        hd_tensor_release(arrays.samples[part]);
        hd_tensor_release(arrays.targets[part]);
    }
    return status;
}
