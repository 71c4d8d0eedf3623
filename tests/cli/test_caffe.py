"""Caffe's nets through run, info and convert: BVLC's layers, weights in every form, and what is refused."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import DIGESTS, Nets, disagreements, draw, layer
from conftest import hardy, refusal, report, write_png

X = 'input: "x" input_shape { dim: [2, 3, 4, 4] }\n'
CONV = layer("Convolution x>conv {num_output: 2 kernel_size: 3}")


def net(*parts: str) -> str:
    Path("net.prototxt").write_text("".join(part if part.endswith("\n") else layer(part) for part in parts))
    return "net.prototxt"


def load(path: str) -> dict[str, np.ndarray]:
    return dict(np.load(path))


def run(model: str, *flags: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
    np.savez("in.npz", **inputs)
    hardy("run", model, *flags, "--input", "in.npz", "--out", "out.npz")
    return load("out.npz")


def parameters(model: str, *flags: str) -> dict[str, np.ndarray]:
    hardy("convert", model, *flags, "blobs.npz")
    return load("blobs.npz")


def test_outputs_and_gradients_are_those_of_real_caffe() -> None:
    nets, digests = Nets(), json.loads(DIGESTS.read_text())
    nets.write()
    np.savez("drawn.npz", **nets.weights(parameters("train.prototxt")))
    start = parameters("train.prototxt", "--weights", "drawn.npz")
    hardy("train", "solver.prototxt", "--weights", "drawn.npz", "--save", "step.npz")
    results = nets.results(start, load("step.npz"))
    assert results.keys() == digests.keys()
    assert disagreements(results, digests) == []

    outputs = run("deploy.prototxt", "--weights", "drawn.npz", **load("inputs.npz"))
    assert list(outputs) == sorted(nets.outputs)
    assert disagreements(outputs, digests) == []
    assert report("convert", "deploy.prototxt", "--weights", "drawn.npz", "net.onnx")["difference"] < 1e-6


# Weights, written field by field.


def varint(value: int) -> bytes:
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def shaped(array: np.ndarray) -> bytes:
    return field(7, field(1, b"".join(map(varint, array.shape))))


def padded(array: np.ndarray, rank: int) -> bytes:
    return b"".join(field(1 + i, size) for i, size in enumerate((1,) * (rank - array.ndim) + array.shape))


BLOB_FORMS = {
    "packed": lambda a: shaped(a) + field(5, a.tobytes()) + field(6, (a + 1).tobytes()),
    "two runs": lambda a: field(5, a.ravel()[:1].tobytes()) + shaped(a) + field(5, a.ravel()[1:].tobytes()),
    "one by one": lambda a: shaped(a) + b"".join(b"\x2d" + struct.pack("<f", x) for x in a.ravel()),
    "legacy": lambda a: padded(a, 4) + field(5, a.tobytes()),
    "double": lambda a: shaped(a) + field(5, (a + 1).tobytes()) + field(8, a.astype("<f8").tobytes()),
    "raw half": lambda a: shaped(a) + field(10, 2) + field(12, a.astype("<f2").tobytes()),
    "raw float": lambda a: shaped(a) + field(10, 1) + field(12, a.tobytes()),
    "raw double": lambda a: shaped(a) + field(12, a.astype("<f8").tobytes()),
    "C3D": lambda a: padded(a, 5) + field(6, a.tobytes()),
}
WEIGHTS = [np.round(8 * draw("w", (2, 3, 3, 3))) / 8, np.float32([0.5, -2])]


def saved_layer(name: str, *blobs: bytes, v1: bool = False) -> bytes:
    """With a fork's own message, whose number means something else to BVLC."""
    body = field(4 if v1 else 1, name.encode()) + b"".join(field(6 if v1 else 7, blob) for blob in blobs)
    return field(2 if v1 else 100, body + field(137, b"\xff\xff"))


def caffemodel(*layers: bytes) -> str:
    Path("w.caffemodel").write_bytes(field(1, b"net") + b"".join(layers))
    return "w.caffemodel"


@pytest.mark.parametrize("form", BLOB_FORMS)
def test_blobs_are_read_in_every_form(form: str) -> None:
    blobs = [BLOB_FORMS[form](array) for array in WEIGHTS]
    file = caffemodel(saved_layer("other", blobs[0]), saved_layer("conv", *blobs, v1=form in ("legacy", "C3D")))
    got = parameters(net(X, CONV), "--weights", file)
    assert np.array_equal(got["conv/0"], WEIGHTS[0])
    assert np.array_equal(got["conv/1"], WEIGHTS[1])


def test_weights_that_do_not_fit_are_refused() -> None:
    def message(*layers: bytes) -> str:
        return refusal("convert", net(X, CONV), "--weights", caffemodel(*layers), "out.npz")

    weights, bias = map(BLOB_FORMS["packed"], WEIGHTS)
    assert "'conv': blob 0 is 2 in this file, but 2x3x3x3" in message(saved_layer("conv", bias, bias))
    assert "'conv' has 1 blobs in this file, but 2" in message(saved_layer("conv", weights))
    assert "blob 1: it is 2, but holds 0 numbers" in message(saved_layer("conv", weights, shaped(WEIGHTS[1])))
    assert "truncated" in message(saved_layer("conv", weights, bias)[:-9])
    assert "V0" in message(field(2, field(1, field(1, b"conv"))))
    assert "holds no layers" in message()
    assert "holds no weights" in refusal("info", "net.prototxt", "--weights", "net.prototxt")
    assert "name its prototxt" in refusal("info", caffemodel(saved_layer("conv", weights, bias)))


@pytest.mark.parametrize("name", ["w.caffemodel", "w.caffemodel.h5", "w.npz", "w.onnx"])
def test_saved_weights_come_back(name: str) -> None:
    shares = '{num_output: 2 weight_filler {type: "xavier"}} param {name: "w"}'
    model = net(
        X, f"InnerProduct x>a/b {shares}", f"InnerProduct x>c {shares}", "PReLU c>d {channel_shared: true}"
    )
    first = parameters(model, "--seed", "5")
    assert list(first) == ["a/b/0", "a/b/1", "c/0", "c/1", "d/0"]
    assert np.array_equal(first["a/b/0"], first["c/0"])
    assert not np.array_equal(first["c/0"], parameters(model)["c/0"])
    hardy("convert", model, "--seed", "5", name)
    again = parameters(model, "--weights", name)
    assert all(np.array_equal(again[key], first[key]) for key in first)


@pytest.mark.parametrize("name", ["w.caffemodel", "w.npz"])
def test_layers_of_one_name_get_their_own_weights_back(name: str) -> None:
    product = """layer {name: "l" type: "InnerProduct" bottom: "%s" top: "%s" %s
                 inner_product_param {num_output: 3 weight_filler {type: "xavier"}}}\n"""
    shared = 'param {name: "w"}'
    layers = [product % ends for ends in (("x", "a", ""), ("a", "b", shared), ("b", "c", shared))]
    model, x = net(X, *layers), draw("x", (2, 3, 4, 4))
    hardy("convert", model, "--seed", "5", name)
    saved = parameters(model, "--seed", "5")
    assert [saved[f"{key}/0"].shape for key in ("l", "l#2", "l#3")] == [(3, 48), (3, 3), (3, 3)]
    wanted = x.reshape(2, 48) @ saved["l/0"].T @ saved["l#2/0"].T @ saved["l#2/0"].T
    np.testing.assert_allclose(run(model, "--weights", name, x=x)["c"], wanted, atol=1e-5)


def test_training_says_when_its_weights_will_not_fit_the_net() -> None:
    np.savez("d.npz", x=draw("x", (4, 3, 4, 4)), y=np.arange(4) % 2)
    train = (
        "train",
        net(X, "InnerProduct x>fc {num_output: 5}"),
        "--data",
        "d.npz",
        "--steps",
        1,
        "--no-plots",
    )
    for name in ("w.caffemodel", "w.npz", "w.h5"):
        assert "no place for --standardize" in refusal(*train, "--standardize", "--save", name, status=2)
    hardy(*train, "--standardize", "--save", "w.onnx")
    assert "'fc/0' is now 2x48" in hardy(*train, "--replace-head", "--save", "w.caffemodel").stderr


def test_the_top_of_mvn_has_four_axes() -> None:
    model = net('input: "x" input_shape {dim: [2, 3]}\n', "MVN x>y {across_channels: true}", "MVN x>z")
    x = draw("x", (2, 3))
    got = run(model, x=x)
    wanted = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(got["y"], wanted.reshape(2, 3, 1, 1), atol=1e-5)
    assert got["z"].tolist() == np.zeros((2, 3, 1, 1)).tolist()


def test_info_lists_layers_and_those_left_without_weights() -> None:
    model = net(X, CONV, "BatchNorm conv>bn", "Scale bn>scale", "Silence scale>")
    file = caffemodel(saved_layer("conv", *map(BLOB_FORMS["packed"], WEIGHTS)))
    facts = report("info", model, "--weights", file)
    assert facts["layers_without_weights"] == ["bn", "scale"]
    assert [row["operator"] for row in facts["layers"]] == [
        "Input",
        "Convolution",
        "BatchNorm",
        "Scale",
        "Silence",
    ]
    assert (facts["format"], facts["parameters"], facts["outputs"][0]["name"]) == ("caffe", 58, "scale")
    done = hardy("info", model, "--weights", file)
    assert re.search(r"no weights +bn\n +scale", done.stdout)
    assert "no weights for layers 'bn', 'scale'" in done.stderr
    assert report("info", model, "--input", "x=5x3x9x9")["layers"][1]["shape"] == [5, 2, 7, 7]


def test_every_unsupported_layer_is_named_at_once() -> None:
    model = net(
        X,
        CONV,
        "Relu conv>a",
        "WarpDrive a>b {factor: 9 inner { list: [1, -2] } }",
        'Python b>c {module: "mine" layer: "Thing"}',
        "Pooling c>d {pool: STOCHASTIC kernel_size: 2}",
        "MultiBoxLoss d>e multibox_loss_param {}",
        "HDF5Output e>",
        "WindowData >f include {phase: TRAIN}",
    )
    lines = refusal("info", model).splitlines()
    assert "6 of its layers" in lines[0]
    reasons = ["did you mean 'ReLU'", "WarpDrive", "mine.Thing", "STOCHASTIC", "MultiBoxLoss", "HDF5Output"]
    for number, (line, words) in enumerate(zip(lines[1:], reasons, strict=True)):
        assert line.startswith(f"net.prototxt:{3 + number}:1: layer")
        assert words in line
    assert "WindowData" in refusal("info", model, "--phase", "TRAIN")
    assert run(model, "--outputs", "conv", x=draw("x", (1, 3, 5, 5)))["conv"].shape == (1, 2, 3, 3)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (
            ["Pooling x>y {kernel_size: 2\n  strid: 2}"],
            "net.prototxt:3:3: PoolingParameter has no field 'strid'; did you mean 'stride'?",
        ),
        (
            ["ReLU z>y"],
            "net.prototxt:2:1: layer 'y' (ReLU): no earlier layer of the TEST phase has the top 'z'",
        ),
        (["ReLU x>y", "TanH x>y"], "layer 'y' has the top 'y' too"),
        (["ReLU x>y", "TanH x>x"], "it overwrites 'x', which layer 'y' reads too"),
        (["ReLU x>y include {} exclude {}"], "both include and exclude"),
        (["ReLU x,x>y"], "it takes 1 bottom, not 2"),
        (["ReLU x>y param {}"], "only 0 blobs"),
        (["ReLU x>y loss_weight: [1, 2]"], "2 loss_weight values"),
        (["BatchNorm x>y param {}"], "lr_mult 0"),
        (["Convolution x>y {num_output: 2 kernel_size: 2 kernel_h: 2 kernel_w: 2}"], "exclude it"),
        (["Convolution x>y {num_output: 2 kernel_size: 2 group: 2}"], "must divide"),
        (["Convolution x>y {num_output: 2 kernel_size: 9}"], "the window spans 9"),
        (['PReLU x>y {filler {type: "glorot"}}'], "no filler is named 'glorot'"),
        (["Pooling x>y {kernel_size: 2 pad: 2}"], "smaller than its kernel"),
        (["Pooling x>p {global_pooling: true}", "Eltwise x,p>y"], "they must have one shape"),
        (["LRN x>y {local_size: 4}"], "must be odd"),
        (["Slice x>a,b"], "equal parts"),
        (["Crop x,x>y {offset: 1}"], "its first bottom is only 2x3x4x4"),
        (["Softmax x>y {axis: 4}"], "no axis 4"),
        (['Bias x>a param {name: "p"}', 'Bias x>b {axis: 2} param {name: "p"}'], "'p' is 4 here, but 3"),
        (['Bias x>a param {name: "p" lr_mult: 1}', 'Bias x>b param {name: "p" lr_mult: 2}'], "make them equal"),
        (["ReLU x>y", 'layers { type: RELU bottom: "y" top: "z" }\n'], "'layers' is mixed"),
        (['layers { layer { type: "conv" kernelsize: 3 } }\n'], "V0"),
        (["input_dim: 1\n"], "give each input four input_dim values"),
        (["Data >d data_param {batch_size: 2}"], "does not tell the shape of 'd'"),
    ],
)
def test_a_faulty_net_is_refused_with_its_place(parts: list[str], words: str) -> None:
    assert words in refusal("info", net(X, *parts))


def test_other_files_are_not_taken_for_a_net() -> None:
    assert "this is a solver" in refusal("info", net('net: "a.prototxt" base_lr: 0.1\n'))
    assert "net.prototxt:1:1: " in refusal("info", net("// a comment\n", X))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_as_people_save_it(encoding: str) -> None:
    Path("saved.txt").write_bytes(f"# café\n{X}{CONV}".replace("\n", "\r\n").encode(encoding))
    assert report("info", "saved.txt")["parameters"] == 56


def test_rules_choose_layers() -> None:
    rules = ["include {phase: TRAIN}", "exclude {phase: TRAIN}", "include {min_level: 1 max_level: 2}"]
    rules += ['include {stage: ["own", "a"]}', 'include {not_stage: "a"} include {stage: "b"}']
    model = net(X, 'state { stage: "own" level: 1 }\n', *(f"ReLU x>{i} {rule}" for i, rule in enumerate(rules)))

    def kept(*flags: str) -> str:
        return "".join(port["name"] for port in report("info", model, *flags)["outputs"])

    assert kept() == "14"
    assert kept("--phase", "TRAIN", "--level", "2") == "024"
    assert kept("--stage", "a", "--level", "3") == "13"
    assert kept("--stage", "a,b") == "134"


def test_a_blob_is_its_last_value() -> None:
    model = net(
        X, "Power x>x {scale: 2}", layer("Power x>y {shift: 1}", name="add"), layer("ReLU y>y", name="cut")
    )
    x = draw("x", (2, 3, 4, 4))
    got = run(model, "--outputs", "x,y,add", x=x)
    assert np.array_equal(got["x"], 2 * x)
    assert np.array_equal(got["add"], 2 * x + 1)
    assert np.array_equal(got["y"], np.maximum(2 * x + 1, 0))
    assert report("convert", model, "--outputs", "x", "x.onnx")["difference"] == 0


def test_an_unread_input_is_an_output_and_a_layer_gives_its_first_top() -> None:
    model = net(X, "Input >spare {shape {dim: 1}}", layer("Pooling x>y,mask {kernel_size: 4}", name="pool"))
    inputs = {"x": draw("x", (1, 3, 4, 4)), "spare": np.float32([7])}
    got = run(model, **inputs)
    assert list(got) == ["mask", "spare", "y"]
    assert got["spare"] == 7
    assert np.array_equal(run(model, "--outputs", "pool", **inputs)["pool"], got["y"])
    assert report("convert", model, "net.onnx")["difference"] == 0


def test_the_caller_feeds_a_data_layer() -> None:
    model = net('Data >data,label {source: "absent" batch_size: 64}', "Accuracy data,label>right")
    scores = np.float32([[1, 0], [0, 1], [1, 0], [1, 0]])
    assert run(model, data=scores, label=np.int64([0, 1, 1, 0]))["right"] == 0.75
    assert report("info", model, "--input", "data=8x2")["inputs"][1]["shape"] == [8]


def test_a_filter_may_keep_nothing() -> None:
    model = net(X, "Input >k {shape {dim: 2}}", "Filter x,k>y", "InnerProduct y>z {num_output: 5}")
    assert run(model, x=draw("x", (3, 3, 4, 4)), k=np.zeros(3, "f"))["z"].shape == (0, 5)


def test_a_mean_over_an_empty_window_is_not_a_number() -> None:
    got = run(net(X, "Pooling x>y {pool: AVE kernel_size: 1 stride: 2}"), x=np.ones((1, 3, 4, 3), "f"))["y"]
    assert np.array_equal(got[0, 0], [[1, 1], [1, 1], [np.nan, np.nan]], equal_nan=True)


def test_fillers() -> None:
    def filled(filler: str, kernel: int = 5) -> np.ndarray:
        text = f"Convolution x>y {{num_output: 600 kernel_size: {kernel} pad: 2 weight_filler {{{filler}}}}}"
        return parameters(net(X, text))["y/0"]

    assert (filled("value: 2") == 2).all()
    uniform = filled('type: "uniform" min: -3 max: 1')
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-3, -1, 1), abs=0.02)
    normal = filled('type: "gaussian" mean: 1 std: 2')
    assert (normal.mean(), normal.std(), (normal > 3).mean()) == pytest.approx((1, 2, 0.159), rel=0.03)
    assert (filled('type: "gaussian" sparse: 150') != 0).mean() == pytest.approx(0.25, rel=0.03)
    assert filled('type: "xavier"').max() == pytest.approx((3 / 75) ** 0.5, rel=0.01)
    assert filled('type: "xavier" variance_norm: FAN_OUT').min() == pytest.approx(
        -((3 / 15000) ** 0.5), rel=0.01
    )
    assert filled('type: "msra" variance_norm: 2').std() == pytest.approx((4 / 15075) ** 0.5, rel=0.02)
    assert filled('type: "positive_unitball"').sum(axis=(1, 2, 3)) == pytest.approx(1)
    for taps in ([0.25, 0.75, 0.75], [0.25, 0.75, 0.75, 0.25], [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0]):
        assert filled('type: "bilinear"', len(taps))[7, 1] == pytest.approx(np.outer(taps, taps), abs=1e-6)


def test_convert_frees_the_sizes_that_the_layers_allow() -> None:
    def converted(*layers: str) -> list[int]:
        hardy("convert", net(X, CONV, *layers), "net.onnx")
        return [size or -1 for size in report("info", "net.onnx")["inputs"][0]["shape"]]

    assert converted("Pooling conv>y {kernel_size: 2 stride: 2}") == [-1, 3, -1, -1]
    assert run("net.onnx", x=draw("x", (3, 3, 9, 12)))["y"].shape == (3, 2, 4, 5)
    assert converted("InnerProduct conv>y {num_output: 2}") == [-1, 3, 4, 4]
    assert converted("BatchNorm conv>y {use_global_stats: false}") == [-1, 3, -1, -1]
    assert not list(Path().glob("net.onnx.*"))


def test_a_net_cut_before_its_loss_has_none_of_its_own() -> None:
    model = net(X, "InnerProduct x>y {num_output: 3}", "Input >l {shape {dim: 2}}", "SoftmaxWithLoss y,l>loss")
    hardy("convert", model, "--outputs", "y", "net.onnx")
    np.savez("set.npz", x_train=draw("x", (6, 3, 4, 4)), y_train=np.arange(6) % 3)
    assert report("train", "net.onnx", "--data", "set.npz", "--steps", "1")["loss"] == pytest.approx(np.log(3))


def test_pictures_are_bgr_pixels_less_the_mean_file() -> None:
    model = net(X, "Bias x>y")
    np.savez("w.npz", **{"y/0": np.zeros(3, "f")})
    write_png("picture.png", np.full((4, 4, 3), [30, 20, 10]))
    mean = np.float32([2, 4, 6]).reshape(1, 3, 1, 1) + np.float32([[-1, 1]])
    Path("mean.binaryproto").write_bytes(BLOB_FORMS["legacy"](mean))
    hardy(
        "run",
        model,
        "--weights",
        "w.npz",
        "--input",
        "picture.png",
        "--mean",
        "mean.binaryproto",
        "--out",
        "y.npy",
    )
    assert np.load("y.npy")[0, :, 0, 0].tolist() == [8, 16, 24]
