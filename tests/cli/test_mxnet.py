"""MXNet's symbols, weights and RecordIO files."""

import json
import re
import struct
from pathlib import Path

import mxnet_nets
import numpy as np
import pytest
from caffe_nets import disagreements, draw
from conftest import ROOT, hardy, refusal, report, stripes, write_png
from mxnet_nets import Symbol, load

ONE_STEP = ("--steps", 1, "--optimizer", "sgd", "--lr", 1, "--no-plots")


def test_outputs_and_gradients_are_those_of_real_mxnet() -> None:
    digests, seen = json.loads(mxnet_nets.DIGESTS.read_text()), set()
    everything = mxnet_nets.read_cases()
    for is_native in (False, True):
        cases = [case for case in everything if ("native" in case.marks) == is_native]
        model = mxnet_nets.write_for_running(cases, hardy)
        hardy("run", *model, "--input", "inputs.npz", "--out", "run.npz")
        outputs = load("run.npz")
        changes = mxnet_nets.take_step(mxnet_nets.write_for_training(cases, outputs), hardy)
        assert disagreements(outputs | changes, digests) == []
        seen |= outputs.keys() | changes.keys()
        if not is_native:
            hardy("convert", *model, *mxnet_nets.shapes_of(load("inputs.npz")), "--no-check", "net.onnx")
            hardy("run", "net.onnx", "--input", "inputs.npz", "--out", "run.npz")
            assert disagreements(load("run.npz"), digests) == []
    assert seen == digests.keys()


def test_the_manual_lists_only_operators_that_are_known() -> None:
    table = (ROOT / "docs/mxnet.md").read_text().partition("## Operators")[2].partition("\n\nRefused")[0]
    names = re.findall(r"`(\w+)`", "".join(line for line in table.splitlines() if line.startswith("|")))
    symbol = Symbol()
    heads = [symbol.add(name, f"n{index}") for index, name in enumerate([*names, "Unheard"])]
    assert len(names) > 150
    assert re.findall(r"^ +(\w+), in", refusal("info", symbol.save("all.json", *heads)), re.M) == ["Unheard"]


def write_params(path: str, arrays: dict[str, np.ndarray]) -> str:
    body = struct.pack("<3Q", 0x112, 0, len(arrays))
    for x in arrays.values():
        code = {"float32": 0, "float64": 1, "float16": 2, "uint16": 12}[x.dtype.name]  # the last is bfloat16
        body += struct.pack(f"<Iii{x.ndim}q3i", 0xF993FAC9, 0, x.ndim, *x.shape, 1, 0, code) + x.tobytes()
    body += struct.pack("<Q", len(arrays))
    Path(path).write_bytes(body + b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays))
    return path


def classifier(**pooling: object) -> str:
    """For 1 x 6 x 6. Its first output is not the one that has the loss."""
    s = Symbol()
    x = s.layer("Convolution", "conv", s.variable("data"), "weight bias", kernel=(3, 3), num_filter=4)
    x = s.layer("BatchNorm", "bn", x, "gamma beta moving_mean moving_var", momentum=0.5)
    x = s.layer("Pooling", "pool", s.add("relu", "relu", x), **({"kernel": (1, 1)} | pooling))
    scores = s.layer("FullyConnected", "fc", x, "weight bias", num_hidden=3)
    other = s.add("BlockGrad", "features", x)
    return s.save("net-symbol.json", other, s.layer("SoftmaxOutput", "softmax", scores, "label"))


def weights(width: int = 64) -> dict[str, np.ndarray]:
    shapes = {"conv_weight": (4, 1, 3, 3), "conv_bias": 4, "bn_gamma": 4, "bn_beta": 4}
    arrays = {f"arg:{name}": draw(name, shape) for name, shape in shapes.items()}
    arrays |= {"aux:bn_moving_mean": draw("mean", 4), "aux:bn_moving_var": draw("var", 4) + 2}
    return arrays | {"arg:fc_weight": draw("fc", (3, width)), "arg:fc_bias": draw("bias", 3)}


def trained() -> tuple[str, ...]:
    return (classifier(), "--weights", write_params("net-0000.params", weights()))


def outputs(*model: object, given: str = "x.npy") -> dict[str, np.ndarray]:
    hardy("run", *model, "--input", given, "--out", "out.npz")
    return load("out.npz")


def test_outputs_are_named_as_in_mxnet_and_labels_are_not_needed() -> None:
    got = outputs(*trained())
    assert list(got) == ["features_output", "softmax_output"]
    scores = outputs(*trained(), "--outputs", "fc_output,conv")["fc_output"]
    np.testing.assert_allclose(
        got["softmax_output"], np.exp(scores) / np.exp(scores).sum(1)[:, None], atol=1e-6
    )
    np.save("label.npy", np.zeros(15))
    hardy("run", *trained(), "--input", "data=x.npy", "--input", "softmax_label=label.npy")
    assert "the nearest is 'fc_output'" in refusal(
        "run", *trained(), "--input", "x.npy", "--outputs", "fc_outptu"
    )


def test_the_weights_tell_the_shape_of_the_input() -> None:
    about = report("info", *trained())
    assert [(port["name"], port["shape"][1:]) for port in about["inputs"]] == [("data", [1, 6, 6])]
    assert about["parameters"] == sum(x.size for name, x in weights().items() if name.startswith("arg"))
    assert [layer["operator"] for layer in about["layers"]][:2] == ["Convolution", "BatchNorm"]
    assert report("bench", *trained(), "--train", "--runs", 1)["input_shapes"] == [[32, 1, 6, 6]]
    assert report("bench", classifier(), "--input", "2x3x9x9", "--runs", 1)["input_shapes"] == [[2, 3, 9, 9]]


def test_the_weights_of_an_rnn_tell_its_width() -> None:
    s = Symbol()
    x, state = s.add("SwapAxis", "swap", s.variable("data"), dim2=1), s.add("_zeros", "state", shape=(1, 0, 2))
    s.save("s.json", s.add("RNN", "rnn", x, s.variable("w"), state, mode="gru", state_size=2, num_layers=1))
    np.savez("w.npz", w=draw("w", 6 * (5 + 2 + 2)))
    assert report("info", "s.json", "--weights", "w.npz")["inputs"][0]["shape"][2] == 5


def test_onnx_takes_every_size_that_the_weights_allow() -> None:
    model = (classifier(kernel=(2, 2), stride=(2, 2)), "--weights", write_params("w.params", weights(16)))
    hardy("convert", *model, "net.onnx")
    np.save("other.npy", draw("other", (2, 1, 7, 6)))
    for given in ("x.npy", "other.npy"):
        np.testing.assert_array_equal(
            *(outputs(*each, given=given)["softmax_output"] for each in (model, ["net.onnx"]))
        )


def as_of_2016(path: str) -> str:
    """No version, "param" for the attributes, pairs for entries, and no states in the graph."""
    symbol = json.loads(Path(path).read_text())
    del symbol["attrs"]
    for node in symbol["nodes"]:
        node["param"] = node.pop("attrs")
        node["inputs"] = [entry[:2] for entry in node["inputs"][:3]]
        node["name"] = node["name"].replace("moving", "unused")
    Path("old.json").write_text(json.dumps(symbol, indent=2))
    return "old.json"


def test_old_symbols_are_upgraded() -> None:
    new, *given = trained()
    np.testing.assert_array_equal(*(outputs(each, *given)["softmax_output"] for each in (new, as_of_2016(new))))

    window, given = {"kernel": (3, 3), "stride": (2, 2)}, ["--weights", write_params("w.params", weights(16))]
    wanted = outputs(classifier(**window, pooling_convention="full"), *given)["softmax_output"]
    assert "'fc_weight' is 3x16 in w.params" in refusal("run", classifier(**window), *given, "--input", "x.npy")
    done = hardy("run", as_of_2016("net-symbol.json"), *given, "--input", "x.npy", "--out", "out.npz")
    assert "rounds sizes up" in done.stderr
    np.testing.assert_array_equal(load("out.npz")["softmax_output"], wanted)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_symbol_may_be_saved_by_any_editor(encoding: str) -> None:
    model = trained()
    wanted = outputs(*model)
    symbol = json.dumps(json.loads(Path(model[0]).read_text()), indent=1, sort_keys=True)
    Path(model[0]).write_bytes(symbol.replace("\n", "\r\n").encode(encoding))
    np.testing.assert_array_equal(outputs(*model)["softmax_output"], wanted["softmax_output"])


def test_a_declared_shape_holds_beside_another_input() -> None:
    s = Symbol()
    both = s.add(
        "Concat", "c", s.variable("data", __shape__=(1, 3)), s.variable("b", __shape__=(1, 5)), num_args=2
    )
    assert [port["shape"][1] for port in report("info", s.save("s.json", both))["inputs"]] == [3, 5]


def test_every_variable_of_nearest_up_sampling_is_an_input() -> None:
    s = Symbol()
    up = s.add(
        "UpSampling", "u", s.variable("data"), s.variable("b"), scale=2, sample_type="nearest", num_args=2
    )
    assert [port["name"] for port in report("info", s.save("s.json", up))["inputs"]] == ["data", "b"]


@pytest.mark.parametrize("name", ["w.params", "w.npz"])
def test_standardising_is_refused_at_once_if_the_file_has_no_place_for_it(name: str) -> None:
    train = ("train", classifier(), "--data", "data.npz", "--standardize", "--save", name)
    assert "no place for --standardize" in refusal(*train, status=2)


def test_weights_come_back_as_they_came() -> None:
    arrays = {name: x.astype(np.float16) if "conv" in name else x for name, x in weights().items()}
    arrays["arg:fc_bias"] = (np.array([2.0**17, 2.0**-30, 1], np.float32).view(np.uint32) >> 16).astype(
        np.uint16
    )
    hardy("convert", classifier(), "--weights", write_params("half.params", arrays), "again.params")
    assert Path("again.params").read_bytes() == Path("half.params").read_bytes()


def test_it_trains_by_its_own_loss_and_saves_in_each_form() -> None:
    recipe = ("--data", "data.npz", "--epochs", 12, "--batch", 8, "--lr", 0.02, "--no-plots")
    done = report("train", classifier(), *recipe, "--save", "net-0012.params")
    assert done["accuracy"] == 1
    model = ("net-symbol.json", "--weights", "net-0012.params")
    tested = report("test", *model, "--data", "data.npz")
    chances = outputs(*model)["softmax_output"]
    assert tested["accuracy"] == 1
    assert tested["loss"] == pytest.approx(-np.log(chances[np.arange(15), np.arange(15) % 3]).mean(), rel=1e-4)

    hardy("train", classifier(), *recipe, "--save", "net.onnx")
    assert [port["name"] for port in report("info", "net.onnx")["inputs"]] == ["data"]
    np.testing.assert_allclose(outputs("net.onnx")["softmax_output"], chances, atol=1e-6)


def test_a_resumed_run_equals_an_unbroken_one() -> None:
    recipe = (*trained(), "--data", "data.npz", "--batch", 8, "--optimizer", "sgd", "--no-plots")
    hardy("train", *recipe, "--steps", 7, "--save", "whole.params")
    hardy("train", *recipe, "--steps", 3, "--checkpoint", "half.checkpoint")
    hardy("train", *recipe, "--steps", 7, "--resume", "half.checkpoint", "--save", "resumed.params")
    assert Path("resumed.params").read_bytes() == Path("whole.params").read_bytes()


def test_multipliers_are_those_of_module() -> None:
    s = Symbol()
    marks = {"a_weight": {}, "a_bias": {}, "b_weight": {"__lr_mult__": 0.5}, "b_bias": {"__wd_mult__": 2}}
    marks |= {"c_weight": {}, "c_bias": {"lr_mult": 0, "wd_mult": 1}}
    x, variables = s.variable("data"), [s.variable(name, **attrs) for name, attrs in marks.items()]
    for index, old in enumerate([{}, {}, {"weight_wd_mult": 3}]):
        x = s.add("FullyConnected", "abc"[index], x, *variables[2 * index : 2 * index + 2], num_hidden=1, **old)
    s.save("s.json", s.add("MakeLoss", "loss", x, grad_scale=0))
    np.savez("ones.npz", **{name: np.ones((1,) * (1 + ("weight" in name)), np.float32) for name in marks})
    np.savez("d.npz", x=np.ones((2, 1), np.float32), y=np.full(2, 0.5))
    hardy(
        "train",
        "s.json",
        "--weights",
        "ones.npz",
        "--data",
        "d.npz",
        *ONE_STEP,
        "--weight-decay",
        0.125,
        "--save",
        "w.npz",
    )
    assert [8 * (1 - x.item()) for x in load("w.npz").values()] == [1, 0, 0.5, 2, 3, 0]


def test_missing_weights_start_as_the_symbol_says() -> None:
    s = Symbol()
    starts = {"a": "ones", "b": '["Constant", {"value": 2.5}]', "c": '["normal", {"sigma": 3}]'}
    terms = [s.variable(name, __shape__=(4000,), __init__=start) for name, start in starts.items()]
    hardy("convert", s.save("s.json", s.add("add_n", "sum", *terms)), "w.npz")
    a, b, c = load("w.npz").values()
    assert (set(a), set(b)) == ({1}, {2.5})
    assert c.std() == pytest.approx(3, rel=0.05)


def test_unknown_operators_are_named_all_at_once_unless_they_are_not_needed() -> None:
    s = Symbol()
    x = s.add("MoonOutput", "moon", s.add("relu", "relu", s.variable("data")))
    x = s.add("_sg_mkldnn_conv", "fused", s.add("Custom", "mine", x, op_type="proposal"))
    message = refusal("run", s.save("s.json", x), "--input", "x.npy")
    assert all(
        words in message for words in ("s.json", "MoonOutput, in 'moon'", "'proposal'", "_sg_mkldnn_conv")
    )
    assert outputs("s.json", "--outputs", "relu_output")["relu_output"].min() == 0


def test_weights_that_do_not_fit_are_refused_by_name() -> None:
    def message(arrays: dict[str, np.ndarray], command: tuple[str, ...] = ("run", "--input", "x.npy")) -> str:
        return refusal(command[0], classifier(), "--weights", write_params("w.params", arrays), *command[1:])

    wrong = weights() | {"arg:conv_bias": draw("", 5)}
    assert "'conv_bias' is 5 in w.params, but must be 4" in message(wrong)
    assert "'conv_bias' is 5 in w.params" in message(wrong, ("convert", "net.onnx"))
    assert "no likely input fits" in message(weights(63), ("info",))
    some = {name: x for name, x in weights().items() if "fc_" not in name}
    assert "'conv_bias' is 5" in message(some | {"arg:conv_bias": draw("", 5)})
    assert "no array for 'fc_weight', 'fc_bias' in w.params" in message(some)
    assert (
        "start afresh"
        in hardy("train", classifier(), "--weights", "w.params", "--data", "data.npz", *ONE_STEP).stderr
    )
    assert "save_parameters" in message({"features.0.weight": draw("", 3)})
    assert "weights alone" in refusal("info", "w.params")
    assert "name its .params" in refusal("info", classifier(), "--weights", "net-symbol.json")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"num_filter": "4"', '"num_filter": "four"', "layer 'conv' (Convolution): its num_filter is 'four'"),
        ('"num_filter": "4"', '"num_filter": 4', "'num_filter' must be a string"),
        (', "num_filter": "4"', "", "lacks the attribute num_filter"),
        ('"(3, 3)"', '"(3, 3"', "its kernel is '(3, 3'"),
        ("[[0, 0, 0], [1, 0, 0]", "[[9, 0, 0], [1, 0, 0]", "names node 9"),
        ("[[3, 0, 0]", "[[3, 1, 0]", "reads output 1 of 'conv'"),
        ('"heads"', '"heads" "', "line 1"),
    ],
)
def test_a_damaged_symbol_is_refused_with_its_place(old: str, new: str, words: str) -> None:
    text = Path(classifier()).read_text()
    assert old in text
    Path("bad.json").write_text(text.replace(old, new, 1))
    assert words in refusal("run", "bad.json", "--input", "x.npy")


MARK = struct.pack("<I", 0xCED7230A)


def record(labels: list[float], picture: bytes, cut: bool = False) -> bytes:
    """An id that is the mark makes the writer cut the record there."""
    listed = labels if len(labels) > 1 else []
    start = struct.pack("<If", len(listed), labels[0])
    rest = bytes(12) + struct.pack(f"<{len(listed)}f", *listed) + picture
    parts = [(1, start), (3, rest)] if cut else [(0, start + bytes(4) + rest)]
    return b"".join(MARK + struct.pack("<I", flag << 29 | len(x)) + x + bytes(-len(x) % 4) for flag, x in parts)


def pictures(count: int = 12) -> list[tuple[int, bytes]]:
    """In the order of a folder of classes, which it also writes."""
    samples, labels = stripes(count, 2)
    for index, (sample, label) in enumerate(zip(samples, labels, strict=True)):
        write_png(f"folder/{label}/{index:02}.png", np.repeat(80 * (sample[0, ..., None] + 1), 3, axis=2))
    return [(int(path.parent.name), path.read_bytes()) for path in sorted(Path("folder").glob("*/*.png"))]


def test_record_files_read_like_a_folder_of_their_pictures() -> None:
    listed = pictures()
    records = b"".join(record([label], png, cut=index % 2 == 1) for index, (label, png) in enumerate(listed))
    Path("all.rec").write_bytes(records)
    faces = record([13, 16], b"") + b"".join(record([label, 1], png, cut=True) for label, png in listed)
    Path("faces.rec").write_bytes(faces + record([1, 5], b""))
    for model in (["net.json"], trained()):
        losses = {report("test", *model, "--data", data)["loss"] for data in ("folder", "all.rec", "faces.rec")}
        assert len(losses) == 1

    Path("packed").mkdir()
    Path("packed/set_train.rec").write_bytes(records)
    Path("packed/set_train.idx").write_text("0\t0\n")
    Path("packed/set_val.rec").write_bytes(record([listed[0][0]], listed[0][1]))
    done = report("train", classifier(), "--data", "packed", "--epochs", 30, "--lr", 0.02, "--no-plots")
    assert (done["part"], done["accuracy"]) == ("validation", 1)


def test_a_symbol_takes_pixels_from_0_to_255() -> None:
    s = Symbol()
    write_png("p.png", np.arange(36).reshape(3, 4, 3))
    got = outputs(s.save("s.json", s.add("_copy", "same", s.variable("data"))), given="p.png")["same_output"]
    np.testing.assert_array_equal(got[0], np.arange(36).reshape(3, 4, 3).transpose(2, 0, 1))


def test_damaged_record_files_are_refused_with_the_place() -> None:
    (_, png), *_ = pictures(3)
    first = record([0], png)
    for rest, words in [
        (first[:-9], f"the record at byte {len(first)}: the file ends within it"),
        (bytes(40), f"the record at byte {len(first)}: it is damaged"),
        (record([1], b"no picture"), "picture 1"),
        (record([2, 5, 0, 0.1, 0.1, 0.5, 0.5], png), "picture 1 has 7 labels"),
        (MARK + struct.pack("<I", 4) + b"text", "not a picture with labels"),
    ]:
        Path("bad.rec").write_bytes(first + rest)
        message = refusal("test", "net.json", "--data", "bad.rec")
        assert "bad.rec" in message
        assert words in message
