/* Boxes on a picture. */
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "formats/image/image.h"
#include "hardy/detect.h"
#include "report/canvas.h"
#include "tasks/detect/boxes.h"

enum { LONGER_SIDE = 640, CAPTION_HEIGHT = 12 };

typedef struct page {
    uint32_t *colours;
    int64_t width, height;
    double scale; /* points a pixel */
    hd_tensor *rows;
    const char *const *captions;
} page;

static hd_box box_at(const page *p, int64_t row) {
    hd_rect r = hd_rect_clip(hd_rect_at(p->rows, row), (double)p->width - 1, (double)p->height - 1);
    return (hd_box){r.x1 * p->scale, r.y1 * p->scale, (r.x2 - r.x1 + 1) * p->scale,
                    (r.y2 - r.y1 + 1) * p->scale};
}

static uint32_t colour_at(const page *p, int64_t row) {
    double number = hd_row_at(p->rows, row)[hd_tensor_dims(p->rows)[1] - 1];
    return number >= 1 ? hd_class_colour((size_t)fmin(number, INT32_MAX)) : HD_PAPER;
}

static void draw_caption(hd_canvas *canvas, const page *p, int64_t row) {
    const hd_lettering style = {.size = 9, .colour = 0, .longest = 160};
    hd_box box = box_at(p, row);
    double width = hd_canvas_text_width(canvas, style, p->captions[row]) + 6;
    double x = hd_higher(hd_lower(box.x, (double)p->width * p->scale - width), 0);
    double y = box.y >= CAPTION_HEIGHT ? box.y - CAPTION_HEIGHT : box.y;
    hd_canvas_box(canvas, (hd_box){x, y, width, CAPTION_HEIGHT}, colour_at(p, row));
    hd_canvas_text(canvas, x + 3, y + CAPTION_HEIGHT / 2.0, style, p->captions[row]);
}

/* Earlier rows lie on top. */
static void draw_page(hd_canvas *canvas, const void *user) {
    const page *p = user;
    hd_canvas_pixels(canvas, (hd_box){0, 0, (double)p->width * p->scale, (double)p->height * p->scale},
                     p->colours, p->width, p->height);
    for (int64_t row = hd_tensor_dims(p->rows)[0]; row-- > 0;) {
        hd_box box = box_at(p, row);
        for (int corner = 0; corner <= 4; corner++)
            hd_canvas_point(canvas, box.x + (corner == 1 || corner == 2 ? box.width : 0),
                            box.y + (corner == 2 || corner == 3 ? box.height : 0), corner > 0);
        hd_canvas_stroke(canvas, 1.5, colour_at(p, row));
    }
    for (int64_t row = hd_tensor_dims(p->rows)[0]; p->captions && row-- > 0;)
        if (p->captions[row])
            draw_caption(canvas, p, row);
}

static hd_status read_colours(page *p, const char *image, hd_error **err) {
    hd_picture picture;
    HD_TRY(hd_picture_load(image, &picture, err));
    p->width = picture.width, p->height = picture.height;
    p->colours = hd_alloc_array((size_t)(p->width * p->height), sizeof *p->colours);
    const int64_t next = picture.channels == 3 ? picture.channel_stride : 0;
    for (int64_t i = 0; p->colours && i < p->width * p->height; i++) {
        const uint8_t *pixel =
            picture.origin + i / p->width * picture.row_stride + i % p->width * picture.column_stride;
        p->colours[i] = (uint32_t)pixel[0] << 16 | (uint32_t)pixel[next] << 8 | pixel[2 * next];
    }
    hd_free(picture.memory);
    return p->colours ? HD_OK : hd_fail_memory(err);
}

hd_status hd_draw_boxes(const char *image, const hd_tensor *rows, const char *const *captions, const char *path,
                        hd_error **err) {
    HD_REQUIRE(image, err);
    HD_REQUIRE(rows, err);
    HD_REQUIRE(path, err);
    page p = {.captions = captions};
    HD_TRY(hd_read_rows(rows, 5, INT64_MAX, "the boxes", &p.rows, err));
    hd_status status = read_colours(&p, image, err);
    if (status == HD_OK) {
        double longer = (double)hd_max(p.width, p.height);
        p.scale = hd_higher(LONGER_SIDE / longer, 0.5); /* a PNG has two pixels a point */
        status = hd_canvas_save(path, ceil((double)p.width * p.scale), ceil((double)p.height * p.scale),
                                draw_page, &p, err);
    }
    hd_free(p.colours);
    hd_tensor_release(p.rows);
    return status;
}
