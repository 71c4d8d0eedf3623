#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/onnx/onnx.h"
#include "hardy/files.h"
#include "support/models.h"

static void assert_same_results(hd_model *model, hd_model *other, hd_type input) {
    hd_tensor *got = run_model(model, random_tensor(input, 3)),
              *want = run_model(other, random_tensor(input, 3));
    assert_close(got, want, 1e-6);
    hd_tensor_release(got);
    hd_tensor_release(want);
}

/* Each takes x, of 2x3x4x4, to y: in some opset, and then in Hardy's own. */
static const struct {
    int opset;
    const char *old, *ours;
} forms[] = {
    {1, "Relu x y consumed_inputs=[0]", "Relu x y"},
    {6, "random b 3; Add x,b y broadcast=1 axis=1", "random b 3,1,1; Add x,b y"},
    {6, "random b 4; Mul x,b y broadcast=1", "random b 4; Mul x,b y"},
    {6, "random s 3; PRelu x,s y", "random s 3,1,1; PRelu x,s y"},
    {6, "random s 3; floats v 3 2; BatchNormalization x,s,s,s,v y,m1,v1,m2,v2 is_test=1 spatial=1",
     "random s 3; floats v 3 2; BatchNormalization x,s,s,s,v y"},
    {3, "Concat x,x y", "Concat x,x y axis=1"},
    {4, "Reshape x y shape=[6,16]", "ints s 2 6,16; Reshape x,s y"},
    {7, "Clip x y max=0.25", "floats m - 0.25; Clip x,_,m y"},
    {7, "Dropout x y,mask ratio=0.25", "Identity x y"},
    {7, "Pad x y pads=[0,0,1,0,0,0,0,2] value=3.0", "ints p 8 0,0,1,0,0,0,0,2; floats v - 3; Pad x,p,v y"},
    {9, "Slice x y starts=[1] ends=[3] axes=[2]", "ints s 1 1; ints e 1 3; ints a 1 2; Slice x,s,e,a y"},
    {11, "Split x z,y axis=1 split=[1,2]", "ints s 2 1,2; Split x,s z,y axis=1"},
    {13, "Split x z,y axis=2", "ints s 2 2,2; Split x,s z,y axis=2"},
    {11, "Unsqueeze x u axes=[0,2]; Squeeze u y axes=[0]", "ints a 1 1; Unsqueeze x,a y"},
    {17, "ReduceMean x y axes=[2,3] keepdims=0", "ints a 2 2,3; ReduceMean x,a y keepdims=0"},
    {12, "Softmax x y", "ints s 4 2,3,4,4; Flatten x f; Softmax f p; Reshape p,s y"},
    {12, "LogSoftmax x y axis=3", "LogSoftmax x y"},
    {7, "Upsample x y scales=[1.0,1.0,2.0,1.5]",
     "floats s 4 1,1,2,1.5; Resize x,_,s y coordinate_transformation_mode=asymmetric nearest_mode=floor"},
    {10, "floats s 4 1,1,2,2; Resize x,s y mode=linear",
     "floats s 4 1,1,2,2; Resize x,_,s y mode=linear coordinate_transformation_mode=asymmetric"},
    {10, "floats s 4 1,1,0.6,1.5; Resize x,s y",
     "ints r 2 0,2; ints c 6 0,0,1,2,2,3; Gather x,r g axis=2; Gather g,c y axis=3"},
    {18, "floats s 4 1,1,0.6,0.6; Resize x,_,s y mode=linear coordinate_transformation_mode=align_corners",
     "ints ends 2 0,3; Gather x,ends g axis=2; Gather g,ends y axis=3"},
    {11,
     "ints s 4 2,3,4,4; MaxPool x p,i kernel_shape=[3,3] strides=[3,3]; MaxUnpool p,i,s y kernel_shape=[3,3] "
     "strides=[3,3]",
     "ints s 4 2,3,4,4; MaxPool x p,i kernel_shape=[3,3] strides=[3,3]; ints all 1 -1; Sub x,x z; Reshape "
     "z,all f;"
     "Reshape i,all j; Reshape p,all q; ScatterElements f,j,q u; Reshape u,s y"},
    {7, "Dropout x kept,mask; Mul kept,mask y", "Identity x y"},
    {11, "floats e 0; ints s 4 2,3,5,6; Resize x,e,e,s y", "ints s 4 2,3,5,6; Resize x,_,_,s y"},
    {18, "floats s 1 2; floats b 1 5; GroupNormalization x,s,b y num_groups=1",
     "floats s 1 2; floats b 1 5; LayerNormalization x,s,b y axis=1"},
    {21, "random s 3; random b 3; GroupNormalization x,s,b y num_groups=3",
     "random s 3; random b 3; InstanceNormalization x,s,b y"},
    {1, "LpPool x y p=3.0 kernel_shape=[2,2]", "LpPool x y p=3 kernel_shape=[2,2]"},
    {9, "TopK x y,i k=2", "ints k 1 2; TopK x,k y,i"},
    {15, "ints like 1 0; CastLike x,like y", "Cast x y to=7"},
    {20, "random g 2,2,2,2; GridSample x,g y mode=cubic", "random g 2,2,2,2; GridSample x,g y mode=bicubic"},
    {24, "Swish x y", "Sigmoid x s; Mul x,s y"},
    {13, "floats t - 0.5; Greater x,t c; NonZero c n; Transpose n p; GatherND x,p y",
     "floats t - 0.5; ints s 1 -1; Reshape x,s f; Greater f,t c; Compress x,c y"},
    {24, "Cast x y to=11 saturate=1 round_mode=up", "Cast x y to=11"},
    {13, "Add r,c y; Constant - c value_floats=[1.0,2.0,3.0,4.0]; Relu x r",
     "Relu x r; floats c 4 1,2,3,4; Add r,c y"},
    {13, "Constant - s value_ints=[4]; ConstantOfShape s c; Constant - k value_float=2.0; Add c,k d; Mul x,d y",
     "Add x,x y"},
};

static hd_model *load_form(int opset, const char *nodes) {
    sketch s;
    sketch_begin(&s, opset, "input x N,3,4,4; output y");
    sketch_nodes(&s, nodes, &s.model.graph->node);
    return load_model(sketch_save(&s, "form.onnx"));
}

static void every_opset_means_the_same_before_and_after_saving(void **state) {
    (void)state;
    for (size_t i = 0; i < HD_COUNT(forms); i++) {
        hd_model *old = load_form(forms[i].opset, forms[i].old), *ours = load_form(18, forms[i].ours);
        assert_same_results(old, ours, HD_TYPE(HD_FLOAT32, 2, 3, 4, 4));
        assert_ok(hd_model_set_input_shape(old, "x", (int64_t[]){2, 3, 4, 4}, 4, ERR));
        assert_ok(hd_model_save(old, scratch_path("saved.onnx"), ERR));
        hd_model *saved = load_model(scratch_path("saved.onnx"));
        assert_same_results(saved, ours, HD_TYPE(HD_FLOAT32, 2, 3, 4, 4));
        hd_model_release(saved);
        hd_model_release(old);
        hd_model_release(ours);
    }
}

static void a_large_integer_fills_a_shape_exactly(void **state) {
    (void)state;
    const int64_t large = ((int64_t)1 << 53) + 1;
    sketch s;
    sketch_begin(&s, 13, "input x 2; Shape x s; ConstantOfShape s y value=0; output y");
    s.model.graph->output.items[0].type = NULL;
    s.model.graph->node.items[1].attribute.items[0].t = &(onnx_tensor){
        .dims = {(int64_t[]){1}, 1, 1}, .data_type = {HD_INT64, true}, .raw_data = {&large, sizeof large}};
    hd_model *model = load_model(sketch_save(&s, "large.onnx"));
    hd_tensor *y = run_model(model, random_tensor(HD_TYPE(HD_FLOAT32, 2), 1));
    assert_int_equal(hd_tensor_count(y), 2);
    assert_memory_equal(hd_tensor_data(y), ((int64_t[]){large, large}), 2 * sizeof large);
    hd_tensor_release(y);
    hd_model_release(model);
}

static void faulty_graphs_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *text;
        hd_status status;
        const char *words;
    } faults[] = {
        {"input x 2; Warp x a; com.acme:Relu a b; Warp b c; Copy c y; output y", HD_E_UNSUPPORTED,
         "operators Warp (layer 'a'), com.acme.Relu (layer 'b'), Copy (layer 'y');"},
        {"input x 2; Relu z y; output y", HD_E_FORMAT, "nothing gives its input 'z'"},
        {"input x 2; Relu x y; output z", HD_E_FORMAT, "nothing gives the output 'z'"},
        {"input x 2; Relu x y; Tanh x y; output y", HD_E_FORMAT, "two values are named 'y'"},
        {"input x 2; Add x,b a; Relu a b; output b", HD_E_FORMAT, "depends on its own output"},
        {"input x 2,2; Identity w w; MatMul x,w y; output y", HD_E_FORMAT, "depends on its own output"},
        {"input x 2; Relu x y colour=1; output y", HD_E_UNSUPPORTED, "layer 'y' (Relu): Relu has no attribute"},
        {"input x N,3; random w 4,5; Gemm x,w y; output y", HD_E_SHAPE, "layer 'y' (Gemm)"},
        {"input x 2; Relu x y", HD_E_FORMAT, "no graph with outputs"},
    };
    for (size_t i = 0; i < HD_COUNT(faults); i++)
        assert_refused(load_status(onnx_file(18, faults[i].text)), faults[i].status, faults[i].words);
}

static const char network[] =
    "input x N,2,3; input w 2,2,1; random mean 2,1; floats half - 0.5; random w 2,2,1; floats ones 2 1;"
    "floats zeros 2 0; random fc 4,6; random bias 4; Sub x,mean a; Mul a,half b; Conv b,w,zeros c;"
    "Identity zeros shift; Identity zeros average; BatchNormalization c,ones,shift,average,ones d; Flatten d e;"
    "Transpose fc t; MatMul e,t f; Add bias,f g; random norm.weight 4; Mul g,norm.weight y; output y";

static void check_roles(const hd_model *model) {
    static const char *const weights[] = {"w", "zeros", "ones", "shift", "fc", "bias", "norm.weight"};
    for (size_t i = 0; i < HD_COUNT(weights); i++) {
        assert_int_equal(value_named(model, weights[i])->kind, HD_VALUE_VARIABLE);
        assert_false(value_named(model, weights[i])->role.is_statistic);
    }
    assert_true(value_named(model, "average")->role.is_statistic &&
                value_named(model, "ones_2")->role.is_statistic);
    assert_ptr_not_equal(hd_tensor_data(value_named(model, "shift")->tensor),
                         hd_tensor_data(value_named(model, "zeros")->tensor));
    assert_int_equal(value_named(model, "mean")->kind, HD_VALUE_CONSTANT);
    assert_int_equal(value_named(model, "half")->kind, HD_VALUE_CONSTANT);
    assert_int_equal(hd_model_input_count(model), 1);
}

static void parameters_are_found_and_kept_by_saving(void **state) {
    (void)state;
    hd_model *model = load_model(onnx_file(13, network));
    check_roles(model);
    assert_ok(hd_model_set_metadata(model, "author", "Zoë", ERR));
    assert_ok(hd_model_save(model, scratch_path("saved.ONNX"), ERR));
    hd_model *saved = load_model(scratch_path("saved.ONNX"));
    check_roles(saved);
    assert_string_equal(hd_model_metadata(saved, "author"), "Zoë");
    assert_output_shape(saved, 0, "?x4");
    assert_string_equal(saved->graph->outputs[0].symbols[0], "N");
    assert_same_results(saved, model, HD_TYPE(HD_FLOAT32, 5, 2, 3));
    hd_model_release(saved);
    hd_model_release(model);
}

static void only_merged_weights_are_parted(void **state) {
    (void)state;
    sketch s;
    sketch_begin(&s, 18, "input x N,2; random w 2,2; floats b 2 0; Gemm x,w,b h; Gemm h,w,b y; output y");
    s.model.producer_name = "pytorch";
    hd_model *model = load_model(sketch_save(&s, "merged.onnx"));
    const hd_node *nodes = model->graph->nodes;
    assert_true(nodes[0].in[1] == nodes[1].in[1] && nodes[0].in[2] != nodes[1].in[2]);
    hd_model_release(model);
}

static void add_function(sketch *s, const char *name, const char *body) {
    onnx_function function = {name, "local", .input = sketch_names(s, "a"), .output = sketch_names(s, "b")};
    sketch_nodes(s, body, &function.node);
    onnx_function *added = HD_PB_APPEND(&s->arena, s->model.functions);
    *added = function;
}

static const char *file_with_functions(void) {
    sketch s;
    sketch_begin(&s, 18, "input x N,3; local:Twice x t slope=0.5; local:Leak t y; output y");
    add_function(&s, "Twice", "local:Leak a t k=@slope; local:Leak t b k=@slope");
    add_function(&s, "Leak", "LeakyRelu a t alpha=@k; Identity t b");
    return sketch_save(&s, "functions.onnx");
}

static void functions_are_inlined(void **state) {
    (void)state;
    hd_model *model = load_model(file_with_functions());
    hd_model *plain = load_model(onnx_file(18, "input x N,3; LeakyRelu x y alpha=0.0025; output y"));
    assert_same_results(model, plain, HD_TYPE(HD_FLOAT32, 4, 3));
    hd_model_release(model);
    hd_model_release(plain);
    sketch s;
    sketch_begin(&s, 18, "input x 3; local:Again x y; output y");
    add_function(&s, "Again", "local:Again a b");
    assert_refused(load_status(sketch_save(&s, "endless.onnx")), HD_E_UNSUPPORTED, "calls itself");
}

static void check_tensor(const char *bytes, size_t size, hd_type type, const double elements[]) {
    hd_bundle *bundle;
    assert_ok(hd_bundle_load(scratch_file("tensor.pb", bytes, size), &bundle, ERR));
    hd_tensor *want = tensor_of(type, elements);
    assert_int_equal(hd_tensor_dtype(hd_bundle_tensor(bundle, 0)), type.dtype);
    assert_close(hd_bundle_tensor(bundle, 0), want, 0);
    hd_tensor_release(want);
    hd_bundle_release(bundle);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void tensors_are_read_in_every_encoding(void **state) {
    (void)state;
    check_tensor(BYTES("\x08\x01\x10\x01\x4a\x04\0\0\xc0\x3f"), HD_TYPE(HD_FLOAT32, 1), (double[]){1.5});
    check_tensor(BYTES("\x10\x01\x25\0\0\xc0\x3f"), (hd_type){.dtype = HD_FLOAT32}, (double[]){1.5});
    check_tensor(BYTES("\x0a\x01\x01\x10\x0b\x52\x08\0\0\0\0\0\0\x04\xc0"), HD_TYPE(HD_FLOAT64, 1),
                 (double[]){-2.5});
    check_tensor(BYTES("\x08\x01\x10\x0a\x28\x80\x7c"), HD_TYPE(HD_FLOAT16, 1), (double[]){1.5});
    check_tensor(BYTES("\x08\x01\x10\x03\x28\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"), HD_TYPE(HD_INT8, 1),
                 (double[]){-2});
    check_tensor(BYTES("\x08\x02\x10\x09\x4a\x02\x00\x07"), HD_TYPE(HD_BOOL, 2), (double[]){0, 1});
    check_tensor(BYTES("\x08\x01\x10\x0c\x58\xac\x02"), HD_TYPE(HD_UINT32, 1), (double[]){300});
    check_tensor(BYTES("\x08\x00\x10\x07"), HD_TYPE(HD_INT64, 0), NULL);
    hd_tensor *tensor;
    assert_refused(hd_onnx_read_tensor(BYTES("\x08\xff\xff\xff\xff\x0f\x10\x01\x4a\x01."), &tensor, ERR),
                   HD_E_FORMAT, "but holds 1 bytes");
    assert_refused(hd_onnx_read_tensor(BYTES("\x10\x08"), &tensor, ERR), HD_E_UNSUPPORTED, "type string");
}

static const char *sparse_file(const char *indices) {
    sketch s;
    sketch_begin(&s, 18, "floats w 2 5,7; input x 2,3; Add x,w y; output y");
    onnx_graph *graph = s.model.graph;
    sketch_nodes(&s, indices, &graph->node);
    onnx_sparse_tensor *sparse = HD_PB_APPEND(&s.arena, graph->sparse_initializer);
    *sparse =
        (onnx_sparse_tensor){graph->initializer.items, graph->initializer.items + 1, {(int64_t[]){2, 3}, 2, 2}};
    graph->initializer.count = 0;
    return sketch_save(&s, "sparse.onnx");
}

static void sparse_tensors_become_dense(void **state) {
    (void)state;
    hd_tensor *want = tensor_of(HD_TYPE(HD_FLOAT32, 2, 3), (double[]){0, 5, 0, 0, 0, 7});
    static const char *const indices[] = {"ints i 2 1,5", "ints i 2,2 0,1,1,2"};
    for (size_t i = 0; i < HD_COUNT(indices); i++) {
        hd_model *model = load_model(sparse_file(indices[i]));
        assert_close(value_named(model, "w")->tensor, want, 0);
        hd_model_release(model);
    }
    hd_tensor_release(want);
    assert_refused(load_status(sparse_file("ints i 2,2 0,3,1,2")), HD_E_FORMAT, "index 3 is out of range");
}

static const char *external_file(const char *location, const char *offset) {
    sketch s;
    sketch_begin(&s, 18, "floats w 2 0; input x 2; Add x,w y; output y");
    onnx_tensor *tensor = s.model.graph->initializer.items;
    tensor->data_location = (hd_pb_int){ONNX_EXTERNAL, true};
    tensor->external_data.items = (onnx_entry[]){{"location", location}, {"offset", offset}};
    tensor->external_data.count = 2;
    return sketch_save(&s, "model/external.onnx");
}

static void external_data_stays_inside_the_folder(void **state) {
    (void)state;
    const float numbers[] = {1, 2, 3};
    const char *inside = scratch_file("model/data/w.bin", numbers, sizeof numbers);
    const char *outside = scratch_file("model-2/w.bin", numbers, sizeof numbers);
    hd_model *model = load_model(external_file("data/w.bin", "4"));
    assert_memory_equal(hd_tensor_data(value_named(model, "w")->tensor), numbers + 1, 8);
    hd_model_release(model);
    assert_int_equal(symlink(inside, scratch_path("model/near")), 0);
    assert_int_equal(symlink(outside, scratch_path("model/far")), 0);
    assert_int_equal(mkfifo(scratch_path("model/pipe"), 0600), 0);
    assert_ok(load_status(external_file("near", "0")));
    const char *escapes[] = {"../model-2/w.bin", outside, "far"};
    for (size_t i = 0; i < HD_COUNT(escapes); i++)
        assert_refused(load_status(external_file(escapes[i], "0")), HD_E_FORMAT, "outside the model's folder");
    assert_refused(load_status(external_file("pipe", "0")), HD_E_FORMAT, "not a plain file");
    assert_refused(load_status(external_file("gone.bin", "0")), HD_E_IO,
                   "tensor 'w': its external data 'gone.bin'");
    assert_refused(load_status(external_file("near", "8")), HD_E_FORMAT, "too short");
    assert_refused(load_status(external_file("near", "-4")), HD_E_FORMAT, "not a number");
}

static hd_status export_in_two_files(void *model, hd_error **err) {
    return hd_onnx_export(model, scratch_path("large.onnx"), 2000, err);
}

static void large_weights_go_to_a_second_file(void **state) {
    (void)state;
    hd_model *model = load_model(
        onnx_file(18, "input x N,20; random a 20,30; random b 30,20; MatMul x,a h; MatMul h,b y; output y"));
    assert_refused(hd_onnx_export(model, scratch_path("large.onnx"), 50, ERR), HD_E_UNSUPPORTED, "too large");
    assert_int_not_equal(access(scratch_path("large.onnx.data"), F_OK), 0);
    assert_true(fail_each_allocation(export_in_two_files, model) > 10);
    assert_int_equal(access(scratch_path("large.onnx.data"), F_OK), 0);
    hd_model *saved = load_model(scratch_path("large.onnx"));
    assert_same_results(saved, model, HD_TYPE(HD_FLOAT32, 2, 20));
    hd_model_release(saved);
    hd_model_release(model);
}

/* They stay in the file's buffer, whatever their alignment there, and outlive the model. */
static void large_weights_are_read_in_place(void **state) {
    (void)state;
    hd_type type = HD_TYPE(HD_FLOAT64, 100, 100);
    hd_tensor *want = random_tensor(type, 1);
    for (size_t shift = 0; shift < 8; shift++) {
        sketch s;
        sketch_begin(&s, 18, "floats a 1 0; floats b 1 0; Add a,b y; output y");
        s.model.producer_name = &"-------"[shift];
        for (onnx_tensor *t = s.model.graph->initializer.items; t < s.model.graph->initializer.items + 2; t++)
            *t = (onnx_tensor){.dims = {type.dims, 2, 2},
                               .data_type = {type.dtype, true},
                               .name = t->name,
                               .raw_data = {hd_tensor_data(want), hd_type_bytes(&type)}};
        const char *path = sketch_save(&s, "in_place.onnx");
        hd_model *model = load_model(path);
        assert_close(value_named(model, "a")->tensor, want, 0);
        hd_tensor *kept = hd_tensor_retain(value_named(model, "b")->tensor);
        hd_model_release(model);
        assert_true(kept->view.storage->borrowed && (uintptr_t)hd_tensor_data(kept) % 8 == 0);
        assert_close(kept, want, 0);
        hd_tensor_release(kept);
        if (shift == 0)
            assert_true(fail_each_allocation(load_and_release, (void *)path) > 10);
    }
    hd_tensor_release(want);
}

static void check_saved_versions(const char *nodes, int64_t opset, int64_t ir_version) {
    sketch given;
    sketch_begin(&given, 22, "input x N,3,H,W; output y");
    sketch_nodes(&given, nodes, &given.model.graph->node);
    hd_model *model = load_model(sketch_save(&given, "form.onnx"));
    assert_ok(hd_model_save(model, scratch_path("versions.onnx"), ERR));
    hd_buffer bytes = {0};
    sketch s = {0};
    assert_ok(hd_file_read(scratch_path("versions.onnx"), &bytes, ERR));
    assert_ok(hd_pb_decode(&hd_onnx_model_table, bytes.data, bytes.size, &s.arena, &s.model, ERR));
    assert_int_equal(s.model.opset_import.items[0].version.value, opset);
    assert_int_equal(s.model.ir_version.value, ir_version);
    for (size_t i = 0; i < s.model.graph->node.count; i++) {
        const onnx_node *node = &s.model.graph->node.items[i];
        assert_true(hd_op_find(node->op_type)->flags & HD_OP_ONNX);
        /* ONNX requires the shape of the one, and fmod for reals of the other. */
        if (strcmp(node->op_type, "RandomUniform") == 0 || strcmp(node->op_type, "Mod") == 0)
            assert_int_equal(node->attribute.count, 1);
    }
    hd_arena_free(&s.arena);
    hd_buffer_free(&bytes);
    hd_model_release(model);
}

static void saving_takes_the_least_opset_that_will_do(void **state) {
    (void)state;
    check_saved_versions("Gelu x y", 18, 8);
    check_saved_versions("AveragePool x y kernel_shape=[2,2] dilations=[2,2]", 19, 9);
    check_saved_versions("ints p 8 0,0,1,1; Pad x,p y mode=wrap", 19, 9);
    check_saved_versions("ReduceMax x y", 18, 8);
    check_saved_versions("Cast x c to=9; ReduceMin c m; Cast m y to=1", 20, 9);
    check_saved_versions("Cast x c to=10; IsInf c m; Cast m y to=1", 20, 9);
    check_saved_versions("Relu x r; Mod r,x y", 18, 8);
    check_saved_versions("RandomUniform - r shape=[]; Add x,r y", 18, 8);
    hd_model *model =
        load_form(11, "floats s 4 1; Resize x,_,s y coordinate_transformation_mode=tf_half_pixel_for_nn");
    assert_refused(hd_model_save(model, scratch_path("versions.onnx"), ERR), HD_E_UNSUPPORTED,
                   "since opset 13");
    hd_model_release(model);
}

static void damage_and_want_of_memory_are_survived(void **state) {
    (void)state;
    abuse_model_file(onnx_file(13, network));
    abuse_model_file(file_with_functions());
    abuse_model_file(onnx_file(7, "input x 1,2,2,2; Upsample x a scales=[1.0,1.0,2.0,2.0]; Softmax a b;"
                                  "Slice b c starts=[0] ends=[1]; Clip c y min=0.1; output y"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_opset_means_the_same_before_and_after_saving),
        TEST(a_large_integer_fills_a_shape_exactly),
        TEST(faulty_graphs_are_refused),
        TEST(parameters_are_found_and_kept_by_saving),
        TEST(only_merged_weights_are_parted),
        TEST(functions_are_inlined),
        TEST(tensors_are_read_in_every_encoding),
        TEST(sparse_tensors_become_dense),
        TEST(external_data_stays_inside_the_folder),
        TEST(large_weights_go_to_a_second_file),
        TEST(large_weights_are_read_in_place),
        TEST(saving_takes_the_least_opset_that_will_do),
        TEST(damage_and_want_of_memory_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
