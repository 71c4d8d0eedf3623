/* MetaImage: lines of "Key = value", of which ElementDataFile is the last. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/paths.h"
#include "formats/byte_order.h"
#include "formats/text/paths.h"
#include "formats/text/text.h"
#include "formats/volume/volume.h"
#include "tensor/element.h"

#define LAST_KEY "ElementDataFile"
enum { MOST_AXES = 4, LONGEST_HEADER = 1 << 20 };

/* The first name of a type is the one that is written. */
static const struct {
    const char *name;
    hd_dtype dtype;
} element_types[] = {{"MET_CHAR", HD_INT8},         {"MET_UCHAR", HD_UINT8},   {"MET_SHORT", HD_INT16},
                     {"MET_USHORT", HD_UINT16},     {"MET_INT", HD_INT32},     {"MET_UINT", HD_UINT32},
                     {"MET_LONG", HD_INT32},        {"MET_ULONG", HD_UINT32},  {"MET_LONG_LONG", HD_INT64},
                     {"MET_ULONG_LONG", HD_UINT64}, {"MET_FLOAT", HD_FLOAT32}, {"MET_DOUBLE", HD_FLOAT64}};

/* The header, with a NUL after each line. */
typedef struct header {
    const char *lines, *end;
} header;

static const char *after_equals(const char *line, const char *key) {
    line += strspn(line, " \t");
    if (strncasecmp(line, key, strlen(key)) != 0)
        return NULL;
    line += strlen(key);
    line += strspn(line, " \t");
    return *line == '=' || *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

/* Where the line of the last key ends; 0 if there is none. */
static size_t header_length(const hd_buffer *bytes) {
    const char *text = hd_buffer_text(bytes);
    for (size_t at = 0; text[at] && at < LONGEST_HEADER;) {
        bool last = after_equals(text + at, LAST_KEY) != NULL;
        at += strcspn(text + at, "\r\n");
        at += text[at] == '\r' && text[at + 1] == '\n' ? 2 : text[at] != '\0';
        if (last)
            return at;
    }
    return 0;
}

static bool is_wide_text(const hd_buffer *bytes) {
    return bytes->size >= 2 &&
           (memcmp(bytes->data, "\xff\xfe", 2) == 0 || memcmp(bytes->data, "\xfe\xff", 2) == 0);
}

bool hd_is_metaimage(const hd_buffer *bytes) {
    const char *text = hd_buffer_text(bytes);
    return is_wide_text(bytes) || strcasestr(text, "NDims") || strcasestr(text, "ObjectType");
}

/* The value of the first of these keys that the header has, or NULL. */
static const char *find(const header *h, const char *const keys[]) {
    for (; *keys; keys++)
        for (const char *line = h->lines; line < h->end; line += strlen(line) + 1)
            if (after_equals(line, *keys))
                return after_equals(line, *keys);
    return NULL;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_true(const char *value) {
    return value && *value && strchr("Tt1", *value);
}

/* Leaves the numbers alone if the header has none of the keys. */
static hd_status read_numbers(const header *h, const char *const keys[], int count, double numbers[],
                              hd_error **err) {
    const char *value = find(h, keys), *at = value;
    for (int i = 0; at && i < count; i++) {
        char *end;
        numbers[i] = hd_parse_either_mark(at, &end);
        at = end != at && (!*end || isblank((unsigned char)*end)) && isfinite(numbers[i]) ? end : NULL;
    }
    if (value && (!at || *at))
        return hd_fail(err, HD_E_FORMAT, "%s is '%.80s'; it must be %d number%s%s", keys[0], value, count,
                       count > 1 ? "s with spaces between them" : "",
                       strchr(value, ',') ? ", and decimal points in place of commas" : "");
    return HD_OK;
}

static hd_status read_counts(const header *h, const char *key, int count, int64_t least, int64_t counts[],
                             hd_error **err) {
    double numbers[MOST_AXES] = {0};
    HD_TRY(read_numbers(h, KEYS(key), count, numbers, err));
    for (int i = 0; find(h, KEYS(key)) && i < count; i++) {
        if (numbers[i] != floor(numbers[i]) || numbers[i] < (double)least || numbers[i] > 0x1p48)
            return hd_fail(err, HD_E_FORMAT, "%s holds %g; it takes whole numbers from %" PRId64, key,
                           numbers[i], least);
        counts[i] = (int64_t)numbers[i];
    }
    return HD_OK;
}

static hd_status read_geometry(const header *h, int rank, hd_geometry *geometry, hd_error **err) {
    double spacing[MOST_AXES] = {0}, origin[MOST_AXES] = {0}, matrix[MOST_AXES * MOST_AXES] = {0};
    HD_TRY(read_numbers(h, KEYS("ElementSpacing", "ElementSize"), rank, spacing, err));
    HD_TRY(read_numbers(h, KEYS("Offset", "Position", "Origin"), rank, origin, err));
    HD_TRY(read_numbers(h, KEYS("TransformMatrix", "Orientation", "Rotation"), rank * rank, matrix, err));
    bool turned = false;
    for (int i = 0; i < 3 && i < rank; i++) {
        geometry->spacing[i] = spacing[i];
        geometry->origin[i] = origin[i];
        for (int k = 0; k < 3 && k < rank; k++)
            turned |= (geometry->axes[i][k] = matrix[i * rank + k]) != 0;
    }
    if (rank == 2)
        geometry->axes[2][2] = turned;
    return HD_OK;
}

static hd_status read_dtype(const header *h, hd_dtype *dtype, hd_error **err) {
    const char *name = find(h, KEYS("ElementType"));
    for (size_t i = 0; i < HD_COUNT(element_types); i++) {
        size_t length = strlen(element_types[i].name);
        *dtype = element_types[i].dtype;
        if (strncasecmp(name, element_types[i].name, length) == 0 &&
            (!name[length] || strcasecmp(name + length, "_ARRAY") == 0))
            return HD_OK;
    }
    return hd_fail(err, HD_E_UNSUPPORTED, "ElementType is '%.40s'; it must be a number's, such as MET_SHORT",
                   name);
}

/* A fourth axis is taken as channels. */
static hd_status read_layout(const header *h, hd_volume *volume, hd_type *type, bool *interleaved,
                             hd_error **err) {
    static const char *const required[] = {"NDims", "DimSize", "ElementType"};
    for (size_t i = 0; i < HD_COUNT(required); i++)
        if (!find(h, KEYS(required[i])))
            return hd_fail(err, HD_E_FORMAT, "the header has no %s before its " LAST_KEY "; add it",
                           required[i]);
    int64_t rank = 0, size[MOST_AXES] = {1, 1, 1, 1}, channels = 1;
    HD_TRY(read_counts(h, "NDims", 1, 2, &rank, err));
    HD_TRY(read_counts(h, "ElementNumberOfChannels", 1, 1, &channels, err));
    if (rank + (channels > 1) > MOST_AXES)
        return hd_fail(err, HD_E_UNSUPPORTED, "it has too many axes; a volume has three, and channels");
    HD_TRY(read_counts(h, "DimSize", (int)rank, 1, size, err));
    *interleaved = channels > 1;
    *type = HD_TYPE(HD_NO_DTYPE, channels * size[3], size[2], size[1], size[0]);
    HD_TRY(read_dtype(h, &type->dtype, err));
    HD_TRY(hd_type_check(type, err));
    return read_geometry(h, (int)rank, &volume->geometry, err);
}

/* A pattern for printf, then the first number, the last and the step. */
static bool is_numbered_series(const char *name) {
    const char *last = strrchr(name, ' ');
    return strchr(name, '%') && last && last[1 + strspn(last + 1, "-0123456789")] == '\0';
}

static hd_status read_data_file(hd_volume *volume, const char *name, hd_buffer *data, hd_error **err) {
    if (strcasecmp(name, "LIST") == 0 || strncasecmp(name, "LIST ", 5) == 0 || is_numbered_series(name))
        return hd_fail(err, HD_E_UNSUPPORTED, "its slices are in many files; save it with one data file");
    int folder = *name == '/' ? 0 : hd_folder_length(volume->name);
    hd_buffer path = {0}, decoded = {0};
    hd_buffer_printf(&path, "%.*s%s", folder, volume->name, name);
    hd_status status = HD_OK;
    if (!path.failed && access(path.data, F_OK) != 0) { /* the header may come from Windows */
        hd_buffer_printf(&decoded, "%s", name);
        status = hd_decode_text(&decoded, err);
        path.size = (size_t)folder;
        hd_buffer_printf(&path, "%s", hd_buffer_text(&decoded));
        hd_respell_path(path.data);
    }
    if (status == HD_OK)
        status = path.failed ? hd_fail_memory(err) : hd_file_read(path.data, data, err);
    hd_buffer_free(&decoded);
    volume->data_path = path.data;
    return hd_error_within(err, status, "its " LAST_KEY);
}

static void drop_front(hd_buffer *bytes, size_t count) {
    count = count < bytes->size ? count : bytes->size;
    bytes->size -= count;
    memmove(bytes->data, bytes->data + count, bytes->size + 1);
}

static hd_status apply_scaling(const header *h, hd_volume *volume, hd_error **err) {
    double slope = 1, intercept = 0;
    HD_TRY(read_numbers(h, KEYS("ElementToIntensityFunctionSlope"), 1, &slope, err));
    HD_TRY(read_numbers(h, KEYS("ElementToIntensityFunctionOffset"), 1, &intercept, err));
    return hd_volume_rescale(volume, slope, intercept, err);
}

/* `bytes` holds the file, of which `length` are the header. It ends up with the voxels. */
static hd_status read_volume(const header *h, hd_buffer *bytes, size_t length, hd_volume *volume,
                             hd_error **err) {
    hd_type type;
    bool interleaved;
    int64_t skipped = 0;
    HD_TRY(read_layout(h, volume, &type, &interleaved, err));
    HD_TRY(read_counts(h, "HeaderSize", 1, -1, &skipped, err));
    const char *binary = find(h, KEYS("BinaryData")), *name = find(h, KEYS(LAST_KEY));
    if (binary && !is_true(binary))
        return hd_fail(err, HD_E_UNSUPPORTED, "its voxels are text; save it with BinaryData = True");
    if (name && strcasecmp(name, "LOCAL") != 0) {
        hd_buffer_free(bytes);
        HD_TRY(read_data_file(volume, name, bytes, err));
        length = 0;
    }
    drop_front(bytes, skipped > 0 ? (size_t)skipped : length);
    size_t needed = hd_type_bytes(&type);
    if (is_true(find(h, KEYS("CompressedData"))))
        HD_TRY(hd_inflate(bytes, err));
    if (skipped < 0 && bytes->size > needed)
        drop_front(bytes, bytes->size - needed);
    if (bytes->size > needed + 2 && bytes->size - needed >= needed / (size_t)type.dims[1])
        return hd_fail(
            err, HD_E_FORMAT,
            "the header calls for %zu bytes of voxels, but there are %zu; check DimSize, ElementType "
            "and HeaderSize",
            needed, bytes->size);
    bool big_endian = is_true(find(h, KEYS("BinaryDataByteOrderMSB", "ElementByteOrderMSB")));
    HD_TRY(hd_volume_fill(volume, &type, bytes->data, bytes->size, big_endian, interleaved, err));
    return apply_scaling(h, volume, err);
}

hd_status hd_metaimage_read(hd_buffer *bytes, hd_volume *volume, hd_error **err) {
    if (is_wide_text(bytes))
        HD_TRY(hd_decode_text(bytes, err));
    size_t length = header_length(bytes);
    if (length == 0)
        return hd_fail(err, HD_E_FORMAT, "the header ends before its " LAST_KEY "; copy the file again");
    char *lines = hd_alloc(length + 1);
    if (!lines)
        return hd_fail_memory(err);
    memcpy(lines, bytes->data, length);
    for (size_t at = length; at-- > 0;)
        if (lines[at] == '\r' || lines[at] == '\n' || (!lines[at + 1] && isblank((unsigned char)lines[at])))
            lines[at] = '\0';
    header h = {lines + strspn(lines, "\xef\xbb\xbf"), lines + length};
    hd_status status = read_volume(&h, bytes, length, volume, err);
    hd_free(lines);
    return status;
}

/* The shortest text that reads back the same. */
static void write_numbers(hd_buffer *text, const char *key, const double numbers[], int count) {
    hd_buffer_printf(text, "%s", key);
    for (int i = 0; i < count; i++) {
        char digits[40];
        for (int precision = 15; precision <= 17; precision++) {
            hd_format(digits, sizeof digits, "%.*g", precision, numbers[i] + 0.0);
            if (hd_parse_double(digits, NULL) == numbers[i])
                break;
        }
        hd_buffer_printf(text, " %s", digits);
    }
}

/* compressed is the size of the voxels if they are, and else 0. */
static void write_header(const hd_volume *volume, size_t compressed, const char *data_name, hd_buffer *text) {
    const hd_type *type = &volume->voxels->view.type;
    hd_buffer_printf(text, "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = %s\n",
                     HD_HOST_IS_BIG_ENDIAN ? "True" : "False");
    hd_buffer_printf(text, "CompressedData = %s", compressed ? "True" : "False");
    if (compressed)
        hd_buffer_printf(text, "\nCompressedDataSize = %zu", compressed);
    for (int i = 0; i < 3; i++)
        write_numbers(text, i == 0 ? "\nTransformMatrix =" : "", volume->geometry.axes[i], 3);
    write_numbers(text, "\nOffset =", volume->geometry.origin, 3);
    write_numbers(text, "\nElementSpacing =", volume->geometry.spacing, 3);
    hd_buffer_printf(text, "\nDimSize = %" PRId64 " %" PRId64 " %" PRId64 "\n", type->dims[3], type->dims[2],
                     type->dims[1]);
    if (type->dims[0] > 1)
        hd_buffer_printf(text, "ElementNumberOfChannels = %" PRId64 "\n", type->dims[0]);
    size_t row = 0;
    while (row + 1 < HD_COUNT(element_types) && element_types[row].dtype != type->dtype)
        row++;
    hd_buffer_printf(text, "ElementType = %s\n" LAST_KEY " = %s\n", element_types[row].name, data_name);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static hd_status save_pair(const hd_volume *volume, const hd_buffer *data, const char *path,
                           const char *data_path, hd_buffer *text, hd_error **err) {
    const char *name = hd_base_name(data_path);
    /* A header that was renamed still names its old data file. */
    if (volume->data_path && is_same_file(data_path, volume->data_path) && !is_same_file(path, volume->name))
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: this would replace %s, which holds the voxels of %s; choose another name", path,
                       name, volume->name);
    if (strpbrk(name, "\r\n") || isblank((unsigned char)*name))
        return hd_fail(err, HD_E_ARGUMENT, "%s: a MetaImage header cannot hold this name; save it as .mha",
                       path);
    write_header(volume, 0, name, text);
    if (text->failed)
        return hd_fail_memory(err);
    hd_output_group pair;
    hd_output_group_begin(&pair);
    hd_status status = hd_file_write(data_path, data->data, data->size, err);
    if (status == HD_OK)
        status = hd_file_write(path, text->data, text->size, err);
    return hd_output_group_end(&pair, status, err);
}

static hd_status save(const hd_volume *volume, const char *path, hd_buffer *data, hd_buffer *text,
                      hd_buffer *data_path, hd_error **err) {
    hd_view interleaved = volume->voxels->view;
    if (!hd_buffer_reserve(data, hd_type_bytes(&interleaved.type)))
        return hd_fail_memory(err);
    data->size = hd_type_bytes(&interleaved.type);
    hd_set_axis_fastest(&interleaved, 0);
    interleaved.storage = &(hd_storage){.address = data->data};
    hd_copy_elements(&interleaved, &volume->voxels->view);
    if (hd_ends_with(path, ".mhd")) {
        hd_buffer_printf(data_path, "%.*sraw", (int)(strlen(path) - strlen("mhd")), path);
        return data_path->failed ? hd_fail_memory(err)
                                 : save_pair(volume, data, path, data_path->data, text, err);
    }
    HD_TRY(hd_deflate(data, false, err));
    write_header(volume, data->size, "LOCAL", text);
    hd_buffer_append(text, data->data, data->size);
    return text->failed ? hd_fail_memory(err) : hd_file_write(path, text->data, text->size, err);
}

hd_status hd_metaimage_save(const hd_volume *volume, const char *path, hd_error **err) {
    hd_buffer data = {0}, text = {0}, data_path = {0};
    hd_status status = save(volume, path, &data, &text, &data_path, err);
    hd_buffer_free(&data);
    hd_buffer_free(&text);
    hd_buffer_free(&data_path);
    return status;
}
