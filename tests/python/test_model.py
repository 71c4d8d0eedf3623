"""hardy.load, hardy.export_onnx and CaffeFunction."""

import copy
import json
import warnings

import numpy as np
import pytest

import hardy
from hardy import functions as F
from hardy import links as L
from hardy.caffe.proto import _layers, caffe_pb2


def normal(*shape):
    return np.random.RandomState(sum(shape)).normal(size=shape).astype(np.float32)


def in_test_mode(model, *inputs):
    with hardy.using_config("train", False), hardy.no_backprop_mode():
        return model(*inputs).data


def convolutional():
    np.random.seed(0)
    pool = F.MaxPooling2D(3, 2)
    layers = L.Convolution2D(4, 3), L.BatchNormalization(4), F.relu, pool, F.dropout, L.Linear(3), F.softmax
    model = hardy.Sequential(*layers)
    model(normal(6, 2, 8, 8))
    return model


def test_an_exported_model_takes_any_batch(tmp_path):
    model = convolutional()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hardy.export_onnx(model, normal(2, 2, 8, 8), tmp_path / "model.onnx")
    loaded, x = hardy.load(tmp_path / "model.onnx"), normal(5, 2, 8, 8)
    assert (loaded.inputs, loaded.outputs) == (("input",), ("output",))
    np.testing.assert_allclose(in_test_mode(loaded, x), in_test_mode(model, x), rtol=1e-4)


@pytest.mark.parametrize(
    "function, warning",
    [
        (lambda x: F.reshape(x, (len(x), 3, 2)), "takes only that"),
        (lambda x: x / len(x), "takes only that"),
        (lambda x: x - x.data.mean(0), "only for the example"),
    ],
)
def test_what_a_trace_cannot_hold_gets_a_warning(tmp_path, function, warning):
    with pytest.warns(UserWarning, match=warning):
        hardy.export_onnx(function, normal(2, 6), tmp_path / "model.onnx")
    x = hardy.Variable(normal(2, 6))
    np.testing.assert_allclose(in_test_mode(hardy.load(tmp_path / "model.onnx"), x), function(x).data)


def test_a_function_in_numpy_is_refused_by_name(tmp_path):
    own = type("Own", (hardy.Function,), {"forward": lambda self, inputs: inputs})
    with pytest.raises(NotImplementedError, match="Own cannot be traced"):
        hardy.export_onnx(lambda x: own()(x), normal(2), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir()) and own()(normal(2)).shape == (2,)


def test_a_loaded_model_trains_and_saves(tmp_path):
    layers = [{"type": "linear", "units": 8}, "batch_norm", "relu", {"type": "linear", "units": 2}]
    (tmp_path / "net.json").write_text(json.dumps({"input": [4], "layers": layers}))
    model, x = hardy.load(tmp_path / "net.json"), normal(32, 4)
    labels, first = (x[:, 0] > 0).astype(np.int32), in_test_mode(model, x)
    optimizer = hardy.optimizers.Adam(0.05).setup(model)
    for _ in range(60):
        optimizer.update(lambda: F.softmax_cross_entropy(model(x), labels))
    scores = in_test_mode(model, x)
    assert (scores.argmax(1) == labels).all() and (first.argmax(1) != labels).any()
    with hardy.using_config("train", False):
        np.testing.assert_allclose(model(x).data, scores, atol=1e-4)
    model.save(tmp_path / "trained.onnx")
    hardy.serializers.save_npz(tmp_path / "weights", model)
    fresh = hardy.load(tmp_path / "net.json")
    hardy.serializers.load_npz(tmp_path / "weights", fresh)
    for other in hardy.load(tmp_path / "trained.onnx"), fresh, copy.deepcopy(model), model.copy():
        np.testing.assert_allclose(in_test_mode(other, x), scores, atol=1e-4)
    with pytest.raises(TypeError, match="inputs are"):
        model(x, x)


def write_caffemodel(path, is_old):
    """A grouped convolution, a leaky ReLU, a pooling and an inner product."""
    arrays = normal(4, 1, 3, 3), normal(4), normal(3, 16), normal(3)
    blobs = [
        caffe_pb2.BlobProto(
            data=x.ravel(),
            **dict(zip(["width", "height", "channels", "num"], x.shape[::-1] + (1,) * 3, strict=False)),
        )
        if is_old
        else hardy.caffe.io.array_to_blobproto(x)
        for x in arrays
    ]
    layers = [
        (
            "conv",
            "Convolution",
            4,
            {"blobs": blobs[:2], "convolution_param": _layers.Convolution(group=2, pad=[1])},
        ),
        ("relu", "ReLU", 18, {"relu_param": _layers.ReLU(negative_slope=0.25)}),
        ("pool", "Pooling", 17, {"pooling_param": _layers.Pooling(kernel_size=3, stride=2)}),
        (
            "fc",
            "InnerProduct",
            14,
            {"blobs": blobs[2:], "inner_product_param": _layers.InnerProduct(num_output=3)},
        ),
    ]
    kind, bottoms = _layers.OldLayer if is_old else _layers.Layer, ["data", "conv", "relu", "pool"]
    messages = [
        kind(name=name, type=number if is_old else text, bottom=[bottom], top=[name], **fields)
        for (name, text, number, fields), bottom in zip(layers, bottoms, strict=True)
    ]
    path.write_bytes(_layers.Net(**{"layers" if is_old else "layer": messages}).SerializeToString())
    return arrays


@pytest.mark.parametrize("is_old", [False, True])
def test_caffe_function(tmp_path, is_old):
    W, b, V, c = write_caffemodel(tmp_path / "net.caffemodel", is_old)
    net, x = copy.deepcopy(L.caffe.CaffeFunction(tmp_path / "net.caffemodel")), normal(2, 2, 4, 4)
    pooled = F.max_pooling_2d(F.leaky_relu(F.convolution_2d(x, W, b, pad=1, groups=2), 0.25), 3, 2)
    (scores,) = net(inputs={"data": x}, outputs=["fc"], train=False)
    np.testing.assert_allclose(scores.data, F.linear(pooled, V, c).data, rtol=1e-5)
    np.testing.assert_array_equal(net({"pool": pooled}, ["fc"])[0].data, scores.data)
    assert [path for path, _ in net.namedparams()] == ["/conv/W", "/conv/b", "/fc/W", "/fc/b"]
    with pytest.raises(KeyError, match="'fc' was not computed"):
        net({"data": x}, ["fc"], disable=["relu"])


def test_caffe_function_refuses_another_file(tmp_path):
    (tmp_path / "net.prototxt").write_text('name: "net"\nlayer { name: "conv" }')
    with pytest.raises(ValueError, match=r"net\.prototxt: .*takes a \.caffemodel"):
        L.caffe.CaffeFunction(tmp_path / "net.prototxt")


def test_weights_that_are_swapped_out_keep_their_values(tmp_path):
    x, first = normal(2, 3), L.Linear(3, 2, nobias=True)
    hardy.export_onnx(first, x, tmp_path / "model.onnx")
    model, want = hardy.load(tmp_path / "model.onnx"), first(x).data
    own = model.W.data
    model.W.data = own * 2
    np.testing.assert_allclose(in_test_mode(model, x), want * 2, rtol=1e-5)
    model.save(tmp_path / "doubled.onnx")
    np.testing.assert_allclose(in_test_mode(hardy.load(tmp_path / "doubled.onnx"), x), want * 2, rtol=1e-5)
    model.W.data = own
    np.testing.assert_allclose(in_test_mode(model, x), want, rtol=1e-5)
