/* Layers with no bottoms. The caller feeds the tops of all that read data. */
#include <string.h>

#include "base/random.h"
#include "formats/caffe/layer.h"

static hd_type *unknown_shapes(const hd_site *s) {
    hd_type *shapes = hd_site_alloc(s, (size_t)s->out_count + 1, sizeof *shapes);
    for (int i = 0; shapes && i < s->out_count; i++)
        shapes[i] = (hd_type){.dtype = HD_FLOAT32, .rank = -1};
    return shapes;
}

static void add_inputs(hd_site *s, hd_type shapes[]) {
    const hd_caffe_options *options = s->shared->options;
    hd_graph *graph = s->shared->model->graph;
    if (options->shape_inputs && hd_b_ok(s->b))
        hd_b_check(s->b,
                   options->shape_inputs(options->user, s->layer, graph->input_count, shapes, &s->b->error));
    for (int i = 0; i < s->out_count && hd_b_ok(s->b); i++) {
        hd_port port = {.name = s->layer->top.items[i], .type = shapes[i], .is_nominal = true};
        if (port.type.rank < 0 && i == 1 && shapes[0].rank > 0 && strcmp(s->layer->type, "Input") != 0)
            port.type = HD_TYPE(HD_FLOAT32, shapes[0].dims[0]); /* labels */
        port.type.dtype = HD_FLOAT32;
        HD_SITE_NEEDS(s, port.type.rank >= 0, "the file does not tell the shape of '%s'; give it with --input",
                      port.name);
        if (hd_b_check(s->b, hd_type_check(&port.type, &s->b->error)))
            s->out[i] = hd_graph_add_input(graph, &port);
    }
}

/* One shape for all tops, or one for each. */
static void read_shapes(hd_site *s, caffe_blob_shape_list given, hd_type shapes[]) {
    HD_SITE_NEEDS(s, given.count <= 1 || given.count == (size_t)s->out_count,
                  "it has %d tops and %zu shapes; give one for each, or one for all", s->out_count,
                  given.count);
    for (int i = 0; given.count > 0 && i < s->out_count; i++)
        shapes[i] = hd_site_shape(s, &given.items[given.count > 1 ? i : 0]);
}

static void input(hd_site *s) {
    hd_type *shapes = unknown_shapes(s);
    if (!shapes)
        return;
    read_shapes(s, CAFFE_PARAM(s->layer, input)->shape, shapes);
    add_inputs(s, shapes);
}

/* Where a layer crops or resizes its pictures, that tells their shape. A database is taken to be in colour. */
static hd_type shape_of_pictures(const caffe_layer *layer) {
    const caffe_transform *transform = CAFFE_PARAM(layer, transform);
    const caffe_image_data *list = CAFFE_PARAM(layer, image_data);
    const caffe_video_data *video = layer->video_data_param;
    const caffe_memory_data *memory = layer->memory_data_param;
    int64_t batch = layer->data_param ? layer->data_param->batch_size.value
                                      : (video ? video->batch_size : list->batch_size).value;
    int64_t frames = (video ? video->new_length : list->new_length).value, crop = transform->crop_size.value;
    int64_t height = crop ? crop : (video ? video->new_height : list->new_height).value;
    int64_t width = crop ? crop : (video ? video->new_width : list->new_width).value;
    int64_t channels = list->is_color.value && !transform->force_gray.value ? 3 : 1;
    if (memory)
        return HD_TYPE(HD_FLOAT32, memory->batch_size.value, memory->channels.value, memory->height.value,
                       memory->width.value);
    if (batch == 0 || height == 0 || width == 0 || (frames == 0 && strcmp(layer->type, "VideoData") == 0))
        return (hd_type){.dtype = HD_FLOAT32, .rank = -1};
    return frames ? HD_TYPE(HD_FLOAT32, batch, channels, frames, height, width)
                  : HD_TYPE(HD_FLOAT32, batch, channels, height, width);
}

static void data(hd_site *s) {
    hd_type *shapes = unknown_shapes(s);
    if (!shapes)
        return;
    shapes[0] = shape_of_pictures(s->layer);
    add_inputs(s, shapes);
}

static hd_value dummy_top(hd_site *s, const hd_type *type, const caffe_filler *filler) {
    hd_builder *b = s->b;
    const char *kind = filler->type ? filler->type : "";
    const hd_attr shape = HD_INTS("shape", type->dims, type->rank);
    if (strcmp(kind, "uniform") == 0)
        return hd_b_apply(
            b,
            (hd_operation){&hd_op_random_uniform, HD_ATTRS(shape, HD_REAL("low", filler->min.value),
                                                           HD_REAL("high", filler->max.value))},
            NULL, 0);
    if (strcmp(kind, "gaussian") == 0 && filler->sparse.value < 0)
        return hd_b_apply(
            b,
            (hd_operation){&hd_op_random_normal, HD_ATTRS(shape, HD_REAL("mean", filler->mean.value),
                                                          HD_REAL("scale", filler->std.value))},
            NULL, 0);
    const hd_model *model = s->shared->model;
    hd_tensor *tensor = NULL;
    if (hd_b_ok(b) && hd_b_check(b, hd_tensor_empty(type, &tensor, &b->error)))
        hd_b_check(b, hd_caffe_fill(model->context, filler,
                                    hd_random_bits(s->shared->options->seed, model->graph->value_count), tensor,
                                    NULL, &b->error));
    return hd_b_give_constant(b, tensor);
}

static void dummy_data(hd_site *s) {
    const caffe_dummy_data *p = CAFFE_PARAM(s->layer, dummy_data);
    const caffe_ints old[] = {p->num, p->channels, p->height, p->width};
    hd_type *shapes = unknown_shapes(s);
    if (!shapes)
        return;
    read_shapes(s, p->shape, shapes);
    HD_SITE_NEEDS(s, p->data_filler.count <= 1 || p->data_filler.count == (size_t)s->out_count,
                  "give it one data_filler for each top, or one for all");
    for (int i = 0; i < s->out_count; i++) {
        for (int axis = 0; p->shape.count == 0 && axis < 4; axis++) {
            HD_SITE_NEEDS(s, old[axis].count == 1 || old[axis].count == (size_t)s->out_count,
                          "give it a shape, or else num, channels, height and width, once or for each top");
            shapes[i].rank = 4;
            shapes[i].dims[axis] = old[axis].items[old[axis].count > 1 ? i : 0];
        }
        s->out[i] =
            dummy_top(s, &shapes[i],
                      p->data_filler.count == 0 ? &caffe_filler_defaults
                                                : &p->data_filler.items[p->data_filler.count > 1 ? i : 0]);
    }
}

static void parameter(hd_site *s) {
    hd_type type = hd_site_shape(s, CAFFE_PARAM(s->layer, parameter)->shape);
    s->out[0] = hd_site_blob(s, &type, NULL, 0);
}

static void callers_layer(hd_site *s) {
    const hd_caffe_options *options = s->shared->options;
    hd_buffer why_not = {0};
    const hd_caffe_type *built_in = hd_caffe_type_of(s->layer, NULL, &why_not);
    hd_buffer_free(&why_not);
    hd_type *tops = unknown_shapes(s), *bottoms = hd_site_alloc(s, (size_t)s->in_count + 1, sizeof *bottoms);
    if (!tops || !bottoms)
        return;
    for (int i = 0; i < s->in_count; i++)
        bottoms[i] = hd_b_type(s->b, s->in[i]);
    if (!hd_b_check(s->b, options->shape_python(options->user, s->layer, built_in != NULL, bottoms, tops,
                                                &s->b->error)))
        return;
    if (built_in && tops[0].rank < 0) {
        hd_site_check_counts(s, built_in, (size_t)s->out_count);
        if (hd_b_ok(s->b))
            built_in->build(s);
        return;
    }
    for (int i = 0; i < s->out_count; i++) {
        HD_SITE_NEEDS(s, tops[i].rank >= 0, "its top '%s' was given no shape", s->layer->top.items[i]);
        hd_port port = {.name = hd_site_name(s, "given", (size_t)i), .type = tops[i], .is_nominal = true};
        s->out[i] = HD_APPLY(s->b, identity, hd_graph_add_input(s->shared->model->graph, &port));
    }
}

const hd_caffe_type hd_caffe_callers_layer = {
    "Python", callers_layer, {0, HD_CAFFE_MANY}, {0, HD_CAFFE_MANY}, 0};

const hd_caffe_type hd_caffe_input_types[] = {{"Input", input, {0, 0}, {1, HD_CAFFE_MANY}, 0},
                                              {"Data", data, {0, 0}, {1, 2}, 0},
                                              {"ImageData", data, {0, 0}, {2, 2}, 0},
                                              {"HDF5Data", data, {0, 0}, {1, HD_CAFFE_MANY}, 0},
                                              {"MemoryData", data, {0, 0}, {2, 2}, 0},
                                              {"VideoData", data, {0, 0}, {1, 2}, HD_CAFFE_ANY_FIELDS},
                                              {"ImageLabelmapData", data, {0, 0}, {2, 2}, HD_CAFFE_ANY_FIELDS},
                                              {"DummyData", dummy_data, {0, 0}, {1, HD_CAFFE_MANY}, 0},
                                              {"Parameter", parameter, {0, 0}, {1, 1}, 0},
                                              {0}};
