#include <string.h>

#include "base/file.h"
#include "formats/volume/volume.h"
#include "support/files.h"

#define PLAIN "NDims = 3\nDimSize = 2 1 1\nElementType = MET_UCHAR\n"
#define LOCAL "ElementDataFile = LOCAL\nab"

static const char *const names[] = {"v.mhd", "v.MHA", "v.nii", "v.nii.gz"};
enum { FORMATS = HD_HAVE_NIFTI ? 4 : 2 };

/* Oblique and left-handed. */
static const hd_geometry turned = {
    sizeof turned, {0.625, 0.7, 3.3}, {-20.5, 11, 0.1}, {{0.6, 0.8, 0}, {0, 0, 1}, {-0.8, 0.6, 0}}};

static hd_volume *load(const char *path) {
    hd_volume *volume;
    assert_ok(hd_volume_load(path, &volume, ERR));
    return volume;
}

static hd_status read_volume(void *path, hd_error **err) {
    hd_volume *volume;
    hd_status status = hd_volume_load(path, &volume, err);
    hd_volume_release(volume);
    return status;
}

static hd_volume *counting(hd_dtype dtype, int64_t channels) {
    hd_tensor *voxels = random_tensor(HD_TYPE(dtype, channels, 2, 3, 4), 0);
    for (int64_t i = 0; i < hd_tensor_count(voxels); i++)
        hd_set_integer(&voxels->view, i, i);
    hd_volume *volume;
    assert_ok(hd_volume_create(voxels, &turned, &volume, ERR));
    hd_tensor_release(voxels);
    return volume;
}

static void assert_geometry(const hd_volume *volume, const hd_geometry *want, double tolerance) {
    hd_geometry got = {.struct_size = sizeof got};
    assert_ok(hd_volume_get_geometry(volume, &got, ERR));
    for (int i = 0; i < 9; i++) {
        assert_true(fabs(got.spacing[i % 3] - want->spacing[i % 3]) <= tolerance);
        assert_true(fabs(got.origin[i % 3] - want->origin[i % 3]) <= tolerance);
        assert_true(fabs(got.axes[i / 3][i % 3] - want->axes[i / 3][i % 3]) <= tolerance);
    }
}

static void every_type_and_format_comes_back(void **state) {
    (void)state;
    const hd_dtype dtypes[] = {HD_INT8,   HD_UINT8, HD_INT16,  HD_UINT16,  HD_INT32,
                               HD_UINT32, HD_INT64, HD_UINT64, HD_FLOAT32, HD_FLOAT64};
    for (size_t i = 0; i < HD_COUNT(dtypes) * FORMATS; i++) {
        hd_volume *saved = counting(dtypes[i / FORMATS], 1 + (int64_t)(i % 3));
        assert_ok(hd_volume_save(saved, scratch_path(names[i % FORMATS]), ERR));
        hd_volume *loaded = load(scratch_path(names[i % FORMATS]));
        assert_int_equal(hd_tensor_dtype(hd_volume_voxels(loaded)), dtypes[i / FORMATS]);
        assert_close(hd_volume_voxels(loaded), hd_volume_voxels(saved), 0);
        assert_geometry(loaded, &turned, i % FORMATS < 2 ? 0 : 1e-6);
        hd_volume_release(saved);
        hd_volume_release(loaded);
    }
}

static void assert_pair(const char *path, double first, double second) {
    hd_volume *volume = load(path);
    assert_int_equal(hd_tensor_count(volume->voxels), 2);
    assert_true(hd_get_real(&volume->voxels->view, 0) == first &&
                hd_get_real(&volume->voxels->view, 1) == second);
    hd_volume_release(volume);
}

static void metaimage_is_read_as_people_write_it(void **state) {
    (void)state;
    scratch_text("data/two words.raw", "skip\x01\x02\x03\x04");
    const char *path =
        scratch_text("data/a.mhd", "\xef\xbb\xbfndims=2\r\nComment = ElementDataFile\r\n DimSize\t= 2 1 \r\n"
                                   "ElementSize = 2 -3\r\nPosition = 5 6\r\nOrientation = 0 1 1 0\r\n"
                                   "ElementByteOrderMSB = true\r\nHeaderSize = 4\r\n"
                                   "ElementType = MET_SHORT\r\nElementDataFile = two words.raw ");
    assert_pair(path, 0x102, 0x304);
    hd_volume *volume = load(path);
    assert_geometry(volume, &(hd_geometry){0, {2, 3, 1}, {5, 6, 0}, {{0, 1, 0}, {-1, 0, 0}, {0, 0, 1}}}, 0);
    hd_volume_release(volume);
    assert_pair(scratch_text("data/b.mhd", PLAIN "HeaderSize = -1\nElementDataFile = two words.raw\n"), 3, 4);
    assert_pair(scratch_text("c.mha", PLAIN "ElementDataFile = LOCAL\n\n\r"), '\n', '\r');
    assert_pair(scratch_text("d.mha", PLAIN "ElementToIntensityFunctionOffset = -100\n" LOCAL), -3, -2);
}

static void a_mask_does_not_replace_its_scans_voxels(void **state) {
    (void)state;
    scratch_text("old.raw", "ab");
    hd_volume *scan = load(scratch_text("renamed.mhd", PLAIN "ElementDataFile = old.raw\n")), *mask;
    assert_ok(hd_volume_like(scan, HD_UINT8, &mask, ERR));
    memset(hd_view_data(&mask->voxels->view), 0, 2);
    assert_refused(hd_volume_save(mask, scratch_path("old.mhd"), ERR), HD_E_ARGUMENT, "would replace old.raw");
    assert_pair(scratch_path("renamed.mhd"), 'a', 'b');
    assert_ok(hd_volume_save(mask, scratch_path("own.mhd"), ERR));
    hd_volume_release(scan);
    scan = load(scratch_path("own.mhd"));
    assert_ok(hd_volume_save(scan, scratch_path("own.mhd"), ERR));
    hd_volume_release(scan);
    hd_volume_release(mask);
}

static void metaimage_that_would_be_misread_is_refused(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {PLAIN LOCAL "cdefgh", "there are 8; check DimSize"},
        {PLAIN "ElementSpacing = 1,500 1 1\n" LOCAL, "ElementSpacing is '1,500 1 1'"},
        {PLAIN "TransformMatrix = 1 0 0 0 0 0 0 0 1\n" LOCAL, "direction along y"},
        {PLAIN "BinaryData = False\n" LOCAL, "voxels are text"},
        {PLAIN "CompressedData = True\n" LOCAL, "damaged"},
        {PLAIN "ElementDataFile = LIST\na.raw\n", "many files"},
        {PLAIN "ElementDataFile = a%02d.raw 1 9 1\n", "many files"},
        {PLAIN "ElementDataFile = 50% dose.raw\n", "50% dose.raw"},
        {PLAIN "ElementDataFile = gone.raw\n", "gone.raw"},
        {"DimSize = 2 0 1\n" PLAIN LOCAL, "DimSize holds 0"},
        {"ElementType = MET_STRING\n" PLAIN LOCAL, "MET_STRING"},
        {"NDims = 3\n" LOCAL, "no DimSize"},
        {"NRRD0004", "neither NIfTI nor MetaImage"}};
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        hd_status status = read_volume((void *)scratch_text("bad.mha", cases[i][0]), ERR);
        assert_int_not_equal(status, HD_OK);
        assert_refused(status, status, cases[i][1]);
    }
}

/* Big-endian, at the offsets of the standard. */
static void put(uint8_t *header, size_t at, size_t size, uint32_t bits) {
    for (size_t i = 0; i < size; i++)
        header[at + i] = (uint8_t)(bits >> 8 * (size - 1 - i));
}

static void put_reals(uint8_t *header, size_t at, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        put(header, at + 4 * i, 4, bits);
    }
}

static void nifti_keeps_both_of_its_placements(void **state) {
    (void)state;
    if (!HD_HAVE_NIFTI)
        skip();
    uint8_t file[356] = {[123] = 1 /* metres */, [344] = 'n', '+', '1', [353] = 3, [355] = 4};
    const uint32_t shorts[][2] = {{2, 348}, {40, 3}, {42, 2}, {44, 1}, {46, 1}, {70, 4}, {252, 1}};
    for (size_t i = 0; i < HD_COUNT(shorts); i++)
        put(file, shorts[i][0], 2, shorts[i][1]);
    put_reals(file, 76, (float[]){-1, 0.5F, 0.25F, 2, 0, 0, 0, 0, 352, 2, -1}, 11);
    put_reals(file, 268, (float[]){1, 2, 3, 0, 4, 0, 7, 5, 0, 0, 8, 0, 0, 6, 9}, 15);
    const hd_geometry wanted[] = {
        {0, {500, 250, 2000}, {-1000, -2000, 3000}, {{-1, 0, 0}, {0, -1, 0}, {0, 0, -1}}},
        {0, {5000, 4000, 6000}, {-7000, -8000, 9000}, {{0, -1, 0}, {-1, 0, 0}, {0, 0, 1}}}};
    for (uint32_t has_sform = 0; has_sform < 2; has_sform++) {
        put(file, 254, 2, 2 * has_sform);
        const char *path = scratch_gzip(has_sform ? "sform.nii.gz" : "qform.nii.gz", file, sizeof file);
        assert_pair(path, 5, 7);
        hd_volume *volume = load(path);
        assert_geometry(volume, &wanted[has_sform], 0);
        assert_ok(hd_volume_save(volume, scratch_path("again.nii"), ERR));
        hd_volume *again = load(scratch_path("again.nii"));
        assert_int_equal(again->nifti.sform_code, 2 * has_sform);
        assert_true(again->nifti.offset[2] == 3 && again->nifti.rows[2][3] == 9 &&
                    again->nifti.pixdim[0] == -1);
        hd_volume_release(again);
        hd_volume_release(volume);
    }
}

static void axes_follow_the_anatomy(void **state) {
    (void)state;
    hd_volume *volume = counting(HD_UINT8, 1);
    hd_axis_order axes = hd_volume_orient(volume, "RAS");
    assert_memory_equal(axes.order, ((int[]){2, 0, 1}), sizeof axes.order);
    hd_view view = hd_volume_view(volume, &axes);
    assert_string_equal(hd_shape_text(&view.type).text, "1x2x4x3");
    assert_int_equal(hd_get_integer(&view, 0), 3);
    hd_volume_release(volume);
}

static hd_status save_and_read(void *path, hd_error **err) {
    hd_volume *volume;
    HD_TRY(hd_volume_load(path, &volume, err));
    hd_status status = hd_volume_save(volume, path, err);
    hd_volume_release(volume);
    return status;
}

static void damage_is_survived(void **state) {
    (void)state;
    for (size_t i = 0; i < FORMATS; i++) {
        hd_volume *volume = counting(HD_INT16, 2);
        const char *path = scratch_path(names[i]);
        assert_ok(hd_volume_save(volume, path, ERR));
        hd_volume_release(volume);
        if (i > 0) /* an .mhd is whole without its last line feed */
            assert_cuts_refused(path, read_volume);
        assert_true(flip_bits(path, read_volume, 300) > 0);
        assert_true(fail_each_allocation(save_and_read, (void *)path) > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_type_and_format_comes_back),
                                       TEST(metaimage_is_read_as_people_write_it),
                                       TEST(a_mask_does_not_replace_its_scans_voxels),
                                       TEST(metaimage_that_would_be_misread_is_refused),
                                       TEST(nifti_keeps_both_of_its_placements),
                                       TEST(axes_follow_the_anatomy),
                                       TEST(damage_is_survived)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
