import json
from pathlib import Path

import numpy as np
import pytest
from conftest import hardy, network, refusal, report, write_png
from numpy.testing import assert_allclose, assert_array_equal

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 3))


def output_of(*arguments: object) -> np.ndarray:
    hardy("run", *arguments, "--out", "y.npy")
    return np.array(np.load("y.npy"))


def test_outputs_are_right_and_keyed_by_name() -> None:
    model = network("fc.json", [3], {"type": "linear", "id": "fc", "units": 2}, "relu")
    weight, bias, x = np.arange(6, dtype="f").reshape(2, 3), np.array([1, -9], "f"), np.ones((4, 3), "f")
    np.savez("w.npz", **{"fc.weight": weight, "fc.bias": bias * 2})
    np.savez("in.npz", input=x, unrelated=bias)
    result = report(
        "run", model, "--weights", "w.npz", "--input", "in.npz", "--outputs", "fc,output", "--out", "y.npz"
    )
    assert (result["device"], result["cpu_fallbacks"]) == ("cpu", [])
    with np.load("y.npz") as got:
        assert_array_equal(got["fc"], x @ weight.T + bias * 2)
        assert_array_equal(got["output"], np.maximum(got["fc"], 0))


def test_inputs_go_by_name_or_in_order() -> None:
    layers = [{"type": "input", "id": name, "shape": [1]} for name in "ab"] + [
        {"type": "concat", "parents": ["a", "b"]}
    ]
    Path("two.json").write_text(json.dumps({"layers": layers}))
    one, two = np.ones((1, 1), "f"), np.full((1, 1), 2, "f")
    np.save("1.npy", one)
    np.save("x=2.npy", two)
    np.savez("named.npz", b=two, a=one)
    np.savez("numbered.npz", one, two)
    # A TensorProto: dims 1 and 1, type float, name "b", raw data.
    Path("b.pb").write_bytes(b"\x08\x01\x08\x01\x10\x01\x42\x01b\x4a\x04" + two.tobytes())
    for line in [
        "1.npy b.pb",
        "1.npy x=2.npy",
        "b=x=2.npy --input a=1.npy",
        "x=2.npy a=1.npy",
        "named.npz",
        "numbered.npz",
    ]:
        assert_array_equal(output_of("two.json", "--input", *line.split()), [[1, 2]])
    assert "'b'" in refusal("run", "two.json", "--input", "1.npy")
    assert "twice" in refusal("run", "two.json", "--input", "a=1.npy", "a=1.npy")
    assert "no input 'c'" in refusal("run", "two.json", "--input", "c=1.npy")
    assert "no input left" in refusal("run", "two.json", "--input", "1.npy", "1.npy", "1.npy")


def test_only_the_width_of_an_input_is_changed() -> None:
    x = np.load("x.npy")
    for name, array in {
        "wide": x.astype("f8"),
        "huge": x.astype("f8") * 1e300,
        "bytes": x.astype("u1"),
    }.items():
        np.save(name, array)
    assert_array_equal(output_of("net.json", "--input", "wide.npy"), output_of("net.json", "--input", "x.npy"))
    assert "do not fit in float32" in refusal("run", "net.json", "--input", "huge.npy")
    assert "uint8" in refusal("run", "net.json", "--input", "bytes.npy")


def test_a_failed_run_keeps_the_old_output() -> None:
    Path("y.npz").write_text("precious")
    np.save("wrong.npy", np.zeros((1, 2, 6, 6), "f"))
    assert "1x2x6x6" in refusal("run", "net.json", "--input", "wrong.npy", "--out", "y.npz")
    assert "'features'" in refusal(
        "run", "net.json", "--input", "x.npy", "--outputs", "feature", "--out", "y.npz"
    )
    assert "same file" in refusal("run", "net.json", "--input", "x.npy", "--out", "./x.npy")
    assert "2 outputs" in refusal(
        "run", "net.json", "--input", "x.npy", "--outputs", "body,head", "--out", "y.npy"
    )
    assert "nowhere" in refusal("run", "net.json", "--input", "x.npy", "--out", "nowhere/y.npz")


def test_without_out_it_summarises() -> None:
    assert "head: float32 15x3" in hardy("run", "net.json", "--input", "x.npy").stdout


@pytest.mark.parametrize(
    ("flags", "want"),
    [
        ("", PIXELS / 255),
        ("--scale 1", PIXELS),
        ("--mean 0.1,0.2,0.3 --std 0.5", (PIXELS / 255 - [0.1, 0.2, 0.3]) / 0.5),
        ("--scale 1/127.5 --mean 1", PIXELS / 127.5 - 1),
        ("--mean 104,117,123 --bgr", PIXELS[..., ::-1] - [104, 117, 123]),
        ("--mean 128 --scale 0.017 --channel-order BGR", (PIXELS[..., ::-1] - 128) * 0.017),
    ],
)
def test_pictures_are_prepared_for_either_layout(flags: str, want: np.ndarray) -> None:
    write_png("p.png", PIXELS)
    for shape, layout in [([3, 4, 5], want.transpose(2, 0, 1)), ([4, 5, 3], want)]:
        got = output_of(network("same.json", shape, "flatten"), "--input", "p.png", *flags.split())
        assert_allclose(got, layout.reshape(1, -1), rtol=1e-5, atol=1e-5)


def test_pictures_are_fitted_batched_and_saved() -> None:
    write_png("big.png", np.full((30, 50, 3), 51))
    write_png("p.png", PIXELS)
    model = network("same.json", [3, 4, 5], "relu")
    both = output_of(model, "--input", "big.png", "p.png")
    assert_allclose(both, [np.full((3, 4, 5), 0.2), PIXELS.transpose(2, 0, 1) / 255], atol=1e-6)
    normalised = output_of(network("small.json", [3, 7, 7], "flatten"), "--input", "big.png", "--imagenet")
    want = (0.2 - np.array([0.485, 0.456, 0.406])) / [0.229, 0.224, 0.225]
    assert_allclose(normalised[0], want.repeat(49), rtol=1e-5)
    hardy("run", model, "--input", "p.png", "--out", "copy.png")
    assert_array_equal(output_of(model, "--input", "copy.png"), both[1:])


@pytest.mark.parametrize("ending", ["flatten", "softmax", "log_softmax"])
def test_top_gives_probabilities(ending: str) -> None:
    model = network("top.json", [3], ending)
    np.save("scores.npy", np.log([[1, 6, 3]], dtype="f"))
    Path("labels.txt").write_bytes(b"\xef\xbb\xbfant\r\nbee\r\ncat\r\n")
    line = ["run", model, "--input", "scores.npy", "--top", 2, "--labels", "labels.txt"]
    (top,) = report(*line)["top"]
    assert [(guess["class"], guess["name"]) for guess in top] == [(1, "bee"), (2, "cat")]
    assert_allclose([guess["probability"] for guess in top], [0.6, 0.3], rtol=1e-5)
    assert hardy(*line).stdout.split()[:3] == ["60.00%", "1", "bee"]
    Path("labels.txt").write_text("ant\nbee\n")
    assert "names 2 classes" in refusal(*line)


@pytest.mark.parametrize("ending", ["flatten", "sigmoid"])
def test_one_score_ranks_two_classes(ending: str) -> None:
    np.save("score.npy", np.log([[1.5]], dtype="f"))
    (top,) = report("run", network("one.json", [1], ending), "--input", "score.npy", "--top", 5)["top"]
    assert [(guess["class"], round(guess["probability"], 4)) for guess in top] == [(1, 0.6), (0, 0.4)]
