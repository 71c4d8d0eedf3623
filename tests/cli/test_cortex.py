"""Cortex's saved networks, beside a NumPy computation of the same layers and losses."""

import lzma
import struct
from pathlib import Path

import nippy
import numpy as np
import pytest
from conftest import hardy, refusal, report
from cortex_nets import Network, random_network, window
from launching import largest_difference, needs_mpi, report_of_ranks

CLASSES = np.arange(6) % 3
ONE_HOT = np.eye(3)[CLASSES]


def linear(size, **keys):
    return {"type": "linear", "output-size": size, **keys}


def samples(*shape):
    return np.random.default_rng(1).normal(size=(6, *shape)).astype(np.float32)


def saved(network):
    return nippy.save("net.nippy", network.saved)


def run(path, x, *options):
    np.save("x.npy", x)
    hardy("run", path, "--input", "x.npy", "--out", "y.npz", "--threads", 1, *options)
    return dict(np.load("y.npz"))


def close(got, want, tolerance=1e-5):
    np.testing.assert_allclose(
        np.reshape(got, want.shape), want, rtol=0, atol=tolerance * max(abs(want).max(), 1)
    )


def step(network, x, y):
    """The network after one step of plain SGD at the rate 1."""
    np.savez("data.npz", x=x, y=y)
    recipe = "--optimizer", "sgd", "--momentum", 0, "--lr", 1, "--steps", 1, "--batch", len(x), "--threads", 1
    hardy("train", saved(network), "--data", "data.npz", *recipe, "--no-plots", "--save", "after.nippy")
    return Network(nippy.load("after.nippy"))


def check_step(network, x, y, labels):
    """Each parameter has moved by the gradient, along a random direction, and each statistic as it should."""
    network.loss(x, labels, training=True)
    statistics, before, after = dict(network.statistics), network.buffers(), step(network, x, y).buffers()
    for name, values in before.items():
        if name in statistics:
            close(after[name], statistics[name])
        elif "centers" not in name:
            direction, ends = np.random.default_rng(2).normal(size=values.shape), []
            for sign in (1, -1, 0):
                network.graph["buffers"][name]["buffer"] = values + sign * 1e-7 * direction
                ends.append(network.loss(x, labels, training=True))
            slope = np.array((ends[0] - ends[1]) / 2e-7)
            close(((values - after[name]) * direction).sum(), slope, 5e-4)
    return after


@pytest.mark.parametrize("seed", range(30))
def test_random_networks_run_and_train(seed):
    network, x = random_network(seed)
    want = network.run(x)
    got = run(saved(network), x, "--outputs", ",".join(list(want)[1:]))
    for name in list(want)[1:]:
        assert got[name].shape[1:] in (want[name].shape[1:], want[name].shape[3:])
        close(got[name], want[name])
    network.add_loss("softmax-loss", "label")
    check_step(network, x, CLASSES, ONE_HOT)


@pytest.mark.parametrize(
    ("shape", "keys"), [((3, 2, 2), {}), ((1, 3, 4), {}), ((1, 1, 12), {"output-channels": 4})]
)
def test_softmax_spans_channels_the_sample_or_runs(shape, keys):
    network, x = Network.of(shape, {"type": "softmax", **keys}), samples(*shape)
    close(run(saved(network), x)["label"], network.run(x)["label"])


def test_losses_report_one_value_and_descend_another():
    network = Network.of((1, 1, 5), linear(4), {"type": "tanh"}, linear(3), {"type": "softmax"})
    network.add_loss("softmax-loss", "label", **{"lambda": 0.5})
    network.add_loss("mse-loss", "layer-3")
    network.add_loss("center-loss", "layer-2", alpha=0.75)
    for kind in ("l1-regularization", "l2-regularization"):
        network.add_loss(kind, "layer-1", "weights", **{"lambda": 0.3})
        network.add_loss(kind, "layer-2", **{"lambda": 0.2})
        network.add_loss(kind, "layer-3", "bias")
    x = samples(5)
    reported, features = network.loss(x, ONE_HOT, training=False), network.run(x)["layer-2"].reshape(2, 3, 4)
    (name, centres) = list(network.buffers().items())[-1]
    close(check_step(network, x, ONE_HOT, ONE_HOT)[name], 0.75 * centres + 0.25 * features.mean(0))
    result = report("test", "net.nippy", "--data", "data.npz")
    assert result["loss"] == pytest.approx(reported, rel=1e-5)
    assert result["accuracy"] == (network.run(x)["label"].argmax(-1).ravel() == CLASSES).mean()


def test_yolo_loss():
    network, x = Network.of((1, 1, 5), linear(2 * 3 * 2 * 7)), samples(5)
    network.add_loss("yolo2", "label", anchors=[[0.5, 1.0], [2.0, 1.5]], **{"grid-x": 2, "grid-y": 3})
    random = np.random.default_rng(3)
    labels = (random.uniform(size=(6, 6, 1, 7)) * (random.uniform(size=(6, 6, 1, 1)) < 0.5)).repeat(2, 2)
    check_step(network, x, labels.reshape(6, -1), labels)


@pytest.mark.parametrize("after", [[], [{"type": "split"}]])
def test_softmax_passes_any_gradient_back_unchanged(after):
    network, x = Network.of((1, 1, 5), linear(3), {"type": "softmax"}, *after), samples(5)
    network.add_loss("mse-loss", "label")
    gradient = (2 / 3 * (network.run(x)["label"].reshape(6, 3) - ONE_HOT)).mean(0)
    name = "layer-1-bias-1"
    close(network.buffers()[name] - step(network, x, CLASSES).buffers()[name], gradient)


def test_controls_of_training():
    def trained(**controls):
        network = Network.of((1, 1, 5), linear(4, **controls), {"type": "tanh"}, linear(1))
        after = step(network, samples(5), samples(1)).buffers()
        return [(after[name], after[name] - before) for name, before in network.buffers().items()][:2]

    (weights, moved), (_, bias_moved) = trained()
    assert abs(moved).max() > 0.01
    assert not any(change.any() for _, change in trained(**{"non-trainable?": True}))
    close(trained(**{"learning-attenuation": 0.25})[1][1], bias_moved / 4)
    (_, slower), (_, as_before) = trained(weights={"learning-attenuation": 0.25})
    close(slower, moved / 4)
    close(as_before, bias_moved)
    norms = np.linalg.norm(weights, axis=1, keepdims=True)
    most = float(np.median(norms))
    for controls in ({"l2-max-constraint": most}, {"weights": {"l2-max-constraint": most}}):
        close(trained(**controls)[0][0], weights * np.minimum(1, most / norms))


def test_one_output_is_fitted_to_the_labels_as_they_are():
    network, x, y = Network.of((1, 1, 5), linear(1)), samples(5), np.array([-1, 1] * 3)
    np.savez("data.npz", x=x, y=y)
    want = ((network.run(x)["label"].ravel() - y) ** 2).mean()
    assert report("test", saved(network), "--data", "data.npz")["loss"] == pytest.approx(want, rel=1e-5)


def test_saving_keeps_what_it_does_not_know_and_adds_what_is_missing():
    network = Network.of((1, 1, 300), linear(5, note=[1, 2.5, "mine"]), linear(1))
    network.saved |= {"epoch-count": 7, "traversal": {"type": "training"}}
    hardy("convert", saved(network), "again.nippy")
    assert Path("again.nippy").read_bytes()[:4] == b"NPY\x08"
    again = Network(nippy.load("again.nippy"))
    assert (again.saved["epoch-count"], again.nodes["layer-1"]["note"]) == (7, [1, 2.5, "mine"])
    assert again.nodes["mse-loss-1"]["labels"] == {"type": "stream", "stream": "label"}
    assert again.nodes["label"]["input-dimensions"] == [
        {"channels": 1, "height": 1, "width": 5, "id": "layer-1"}
    ]
    assert again.buffers()["label-weights-1"].shape == (5,)
    assert all(np.array_equal(again.buffers()[name], values) for name, values in network.buffers().items())


def test_commands():
    convolution = window("convolutional", (3, 3), (0, 0), (1, 1), **{"num-kernels": 4})
    noise = {"type": "dropout", "distribution": "gaussian", "variance": 0.01}
    network = Network.of((1, 6, 6), convolution, {"type": "relu"}, noise, linear(5), {"type": "softmax"})
    network.add_loss("center-loss", "layer-2", **{"lambda": 1e-3})
    network.add_loss("softmax-loss", "label")
    about = report("info", saved(network))
    assert (about["format"], about["parameters"]) == ("cortex", 4 * 10 + 5 * 65)
    assert [layer["operator"] for layer in about["layers"]][:4] == ["input", "convolutional", "relu", "dropout"]
    recipe = "--data", "data.npz", "--lr", 0.02, "--batch", 8, "--no-plots"
    assert report("train", "net.nippy", *recipe, "--save", "a.nippy")["accuracy"] == 1
    hardy("train", "net.nippy", *recipe, "--save", "a.onnx")
    hardy("convert", "a.nippy", "b.onnx")
    x = np.load("x.npy")
    want = Network(nippy.load("a.nippy")).run(x)["label"]
    for model in (["a.nippy"], ["a.onnx"], ["b.onnx"], ["net.nippy", "--weights", "a.nippy"]):
        close(run(model[0], x, *model[1:])["label"], want)
    for same in (x.reshape(-1, 36).astype(float), x.reshape(-1, 6, 6)):
        close(run("a.nippy", same)["label"], want)
    np.save("x.npy", x.reshape(-1, 4, 9))
    assert "takes ?x1x6x6" in refusal("run", "a.nippy", "--input", "x.npy")
    hardy("train", "a.nippy", *recipe, "--replace-head", "--save", "three.nippy")
    assert report("test", "three.nippy", "--data", "data.npz")["accuracy"] == 1
    assert Network(nippy.load("three.nippy")).buffers()["loss-6-centers-1"].shape == (3, 64)
    assert ".onnx" in refusal("train", "net.json", *recipe, "--save", "c.nippy", status=2)
    assert "came from Cortex" in refusal("convert", "a.onnx", "c.nippy")
    assert "'label' is new or gone" in refusal("convert", "a.nippy", "--outputs", "layer-4", "c.nippy")


def test_batch_norm_does_not_end_on_a_tiny_batch():
    network = Network.of((1, 6, 6), {"type": "batch-normalization"}, linear(3))
    command = "train", saved(network), "--data", "data.npz", "--epochs", 1, "--no-plots"
    assert report(*command)["steps"] == 1  # of all 36 samples
    assert "a last batch of 1; --batch 8 " in hardy(*command, "--batch", 7).stderr
    assert "last batch" not in hardy(*command, "--batch", 8).stderr


@needs_mpi
def test_two_ranks_descend_the_losses_of_one():
    network = Network.of((1, 6, 6), linear(8), {"type": "tanh"}, linear(3), {"type": "softmax"})
    network.add_loss("center-loss", "layer-2")
    network.add_loss("l2-regularization", "layer-1", "weights", **{"lambda": 0.5})
    command = "train", saved(network), "--data", "data.npz", "--optimizer", "sgd", "--steps", 8, "--batch", 9
    hardy(*command, "--no-plots", "--save", "one.npz")
    report_of_ranks(2, *command, "--no-plots", "--save", "two.npz")
    assert largest_difference("one.npz", "two.npz") < 1e-5


def test_compressors():
    network = Network.of((1, 1, 5), linear(2, padding=[None] * 65))
    data, x = nippy.encode(network.saved), samples(5)
    size, cut = struct.pack(">i", len(data)), data.index(b"\x03" * 65) + 1

    def literal(part):
        return b"\xf4" + struct.pack("<H", len(part) - 1) + part

    snappy = bytes([len(data) % 128 + 128, len(data) // 128]) + literal(data[:cut])
    snappy += (
        b"\x1d\x01" + b"\xc2\x02\0" + b"\x0f\x05\0\0\0" + literal(data[cut + 64 :])
    )  # copies of 11, 49 and 4
    lz4 = b"\xf0" + b"\xff" * ((len(data) - 15) // 255) + bytes([(len(data) - 15) % 255]) + data
    for form, body in ((1, snappy), (8, size + lz4), (11, size + lzma.compress(data))):
        Path("net.nippy").write_bytes(b"NPY" + bytes([form]) + body)
        close(run("net.nippy", x)["label"], network.run(x)["label"])
        Path("net.nippy").write_bytes(b"NPY" + bytes([form]) + body[:-9])
        assert "cut short" in refusal("info", "net.nippy")


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"NPY\x09secret", "encrypted"),
        (b"NPY\x08\x7f\xff\xff\xff\x10\x03", "claims to hold more"),
        (
            b"NPY\x0b" + struct.pack(">i", 2**22 + 5) + lzma.compress(b"\x15\0\x40\0\0" + bytes(2**22)),
            "too many",
        ),
        (b"NPY\0" + b"\x6e\x01" * 100000, "nested too deeply"),
        (b"NPY\0" + b"\x19\x03" * 100000, "nested too deeply"),
        (b"NPY\0\x15\x7f\xff\xff\xff", "cut short"),
        (b"NPY\0" + nippy.DOUBLES + b"\x7f\xff\xff\xff", "cut short"),
        (b"NPY\0\x2e\x15mikera.matrixx.Matrix\xac\xed\0\5", "mikera.matrixx.Matrix, and no such object"),
        (b"NPY\0\xf0", "unknown type -16"),
        (b"NPY\0\x03\x03", "1 bytes follow"),
        (b"NPY\0" + nippy.encode([1, 2]), "holds no Cortex network"),
        (b"NPY\0" + nippy.encode({"layer-graph": {"edges": []}}), "model-upgrader"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(contents, words):
    Path("bad.nippy").write_bytes(contents)
    message = refusal("info", "bad.nippy")
    assert "bad.nippy: " in message
    assert words in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "lstm"}, "node :label has the type :lstm"),
        ({"output-size": 3}, "layer :label (linear): its :weights are 10 numbers, but its sizes call for 3x5"),
        ({"output-size": 2.5}, "whole number"),
        ({"output-size": None}, "it needs :output-size"),
        ({"weights": np.ones((5, 2))}, "must be 2 rows of 5"),
        ({"bias": ["a", "b"]}, "must be numbers"),
        ({"bias": {"buffer-id": "gone"}}, "the buffer :gone"),
        ({"bias": {"buffer-id": "label-weights-1"}}, "it shares :label-weights-1"),
        ({"type": "dropout", "probability": 0}, ":probability is 0"),
        ({"type": "join", "operation": "-"}, ":operation must be :+ or :*"),
        (window("convolutional", (3, 3), (0, 0), (1, 1)), "kernel, pad, stride"),
        (window("max-pooling", (1, 2), (0, 2), (1, 1)), "kernel, pad, stride"),
        ([["label", "label"]], "circle"),
        ([["absent", "label"]], "an edge names :absent"),
        ([["data", "label"]], "too many parents"),
    ],
)
def test_bad_networks(change, words):
    network = Network.of((1, 1, 5), linear(2))
    if isinstance(change, dict):
        network.nodes["label"] |= change
    else:
        network.graph["edges"] += change
    assert words in refusal("info", saved(network))


def test_losses_that_a_data_set_cannot_serve_still_run():
    np.savez("data.npz", x=samples(5), y=samples(2))
    for kind, stream, words in (
        ("my-loss", "label", "none of Cortex's"),
        ("mse-loss", "other", "from Clojure"),
    ):
        network = Network.of((1, 1, 5), linear(2))
        network.add_loss("mse-loss", "label")
        network.add_loss(kind, "label", labels={"stream": stream})
        assert run(saved(network), samples(5))["label"].shape == (6, 2)
        assert words in refusal("train", "net.nippy", "--data", "data.npz")
