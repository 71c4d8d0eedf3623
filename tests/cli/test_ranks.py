"""Training on several ranks, against the same command in one process."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import hardy, network, report, write_png
from launching import largest_difference, messages, needs_mpi, on_ranks, report_of_ranks
from test_segment import UNET, blobs, write_volume

pytestmark = needs_mpi

CONV = {"type": "conv", "channels": 8, "kernel": 3}
HEAD = {"type": "linear", "units": 3}
SGD = ["--data", "data.npz", "--optimizer", "sgd", "--lr", 0.05, "--steps", 20, "--no-plots"]


def compare(ranks: int, *command: object, within: float = 1e-5) -> tuple[dict, dict]:
    one = report(*command, "--threads", 1, "--save", "one.npz")
    many = report_of_ranks(ranks, *command, "--save", "many.npz")
    assert largest_difference("one.npz", "many.npz") < within
    assert many["loss"] == pytest.approx(one["loss"], abs=within)
    return one, many


# Of the 36 samples, a batch of 11 gives shards of 3, 3, 3 and 2, and then 1, 1, 1 and none. The last batch of
# 35 is a single sample.
@pytest.mark.parametrize("batch", [11, 35])
def test_four_ranks_give_the_weights_and_the_statistics_of_one(batch: int) -> None:
    wide = {"type": "linear", "units": 600}  # a gradient that fills a bucket alone
    layers = CONV, "batch_norm", "tanh", CONV, "batch_norm", "tanh", "dropout", wide, "tanh", wide, "tanh", HEAD
    command = "train", network("smooth.json", [1, 6, 6], *layers), *SGD, "--batch", batch, "--clip-norm", 2
    one, many = compare(4, *command)
    assert many["losses"] == pytest.approx(one["losses"], abs=1e-5)
    assert many["accuracy"] == one["accuracy"]
    assert many["evaluation_loss"] == pytest.approx(one["evaluation_loss"], abs=1e-5)
    hardy(*command, "--steps", 1, "--save", "early.npz")
    assert largest_difference("early.npz", "many.npz") > 0.1
    weights = sum(each.nbytes for name, each in np.load("many.npz").items())
    assert one["per_step"]["bytes"] == 0
    assert many["per_step"]["bytes"] == pytest.approx(weights, rel=0.01)


def test_local_batch_norm_normalises_each_shard_and_averages_the_statistics() -> None:
    command = "train", network("bn.json", [1, 6, 6], {"type": "batch_norm", "id": "bn", "momentum": 0}, HEAD)
    x = np.float32([0, 0, 0, 4, 4])[:, None, None, None] + np.float32([1, -1] * 3)[None, None, :] * np.ones(
        (6, 1)
    )
    np.savez("two.npz", x_train=x.astype(np.float32), y_train=np.arange(5) % 3)
    variances = []
    for flags in [], ["--local-batch-norm"]:
        on_ranks(5, *command, "--data", "two.npz", "--steps", 1, "--no-plots", "--save", "m.npz", *flags)
        saved = np.load("m.npz")
        mean, variance = (saved[next(key for key in saved if word in key)] for word in ("mean", "var"))
        assert mean == pytest.approx(1.6)
        variances.append(float(variance[0]))
    assert variances == pytest.approx([x.var(ddof=1), x[0].var(ddof=1)])


def test_only_the_first_rank_speaks_and_each_takes_its_share_of_the_cores() -> None:
    done = on_ranks(
        3, "train", "net.json", "--data", "data.npz", "--epochs", 1, "--batch", 2, "--save", "m.onnx"
    )
    assert "only that many of the 3 ranks" in messages(done)[0]
    assert len(messages(done)) == done.stderr.count("recipe:") == done.stdout.count("model: m.onnx") == 1
    threads = int(re.search(r"ranks: 3 on 1 machine; the first has (\d+) thread", done.stderr)[1])
    assert threads == max(report("bench", "net.json")["threads"] // 3, 1)
    assert sorted(path.name for path in Path().glob("m*")) == ["m-confusion.png", "m-curve.png", "m.onnx"]


@pytest.mark.parametrize("huge", [0, 1])
def test_the_layer_at_fault_is_named_whichever_rank_has_the_sample(huge: int) -> None:
    x = np.ones((2, 500), np.float32)
    x[huge] = 3e38 * np.sign(np.random.default_rng(0).normal(size=500))
    np.savez("huge.npz", x_train=x, y_train=np.arange(2))
    model = network("wide.json", [500], {"type": "linear", "id": "wide", "units": 200}, HEAD)
    done = on_ranks(2, "train", model, "--data", "huge.npz", "--steps", 1, status=1)
    assert done.stderr.count("diverged at step 1: layer 'wide'") == 1


def test_segment_train_with_more_ranks_than_windows_in_a_batch() -> None:
    Path("unet.json").write_text(json.dumps(UNET).replace('"relu"', '"batch_norm", "tanh"'))
    for seed in range(3):
        for path, voxels in zip((f"imagesTr/s{seed}_0000", f"labelsTr/s{seed}"), blobs(seed), strict=True):
            write_volume(f"task/{path}.mha", voxels)
    compare(3, "segment", "train", "unet.json", "--data", "task", *SGD[2:])


def test_detect_train_through_both_stages() -> None:
    for i in range(3):
        pixels = np.random.default_rng(i).integers(0, 60, (96, 128, 3))
        pixels[20 : 60 + 9 * i, 30:90] = 220
        write_png(f"voc/JPEGImages/{i}.png", pixels)
        box = f"<bndbox><xmin>31</xmin><ymin>21</ymin><xmax>90</xmax><ymax>{60 + 9 * i}</ymax></bndbox>"
        size = "<size><width>128</width><height>96</height></size>"
        Path("voc/Annotations").mkdir(exist_ok=True)
        Path(f"voc/Annotations/{i}.xml").write_text(
            f"<annotation><filename>{i}.png</filename>{size}<object><name>box</name>{box}</object></annotation>"
        )
    command = (
        "detect",
        "train",
        "--data",
        "voc",
        "--single-scale",
        96,
        "--steps",
        3,
        "--batch",
        3,
        "--optimizer",
        "sgd",
        "--no-plots",
    )
    one = report(*command, "--save", "one.npz")
    assert report_of_ranks(2, *command, "--save", "two.npz")["losses"] == pytest.approx(one["losses"], rel=1e-4)
    assert Path("two-proposals.npz").exists()
    for name, wanted in np.load("one.npz").items():
        np.testing.assert_allclose(np.load("two.npz")[name], wanted, 1e-4, 1e-4, err_msg=name)


def layer(kind: str, name: str, bottoms: str, more: str = "", tops: str = "") -> str:
    ends = [f'bottom: "{each}"' for each in bottoms.split()] + [
        f'top: "{each}"' for each in (tops or name).split()
    ]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {more} }}\n'


def product(name: str, bottom: str, outputs: int) -> str:
    filler = 'weight_filler { type: "xavier" }'
    return layer("InnerProduct", name, bottom, f"inner_product_param {{ num_output: {outputs} {filler} }}")


def solver(
    net: str,
    more: str = "",
    source: str = 'image_data_param { source: "list.txt" shuffle: true',
    batch: int = 6,
) -> str:
    draws = np.random.default_rng(1)
    for i in range(13):
        write_png(f"{i}.png", draws.integers(0, 256, (4, 4, 3)))
    Path("list.txt").write_text("".join(f"{i}.png {i % 3}\n" for i in range(13)))
    fields = "transform_param { mean_value: 128 scale: 0.01 mirror: true crop_size: 3 } "
    fields += f"{source} batch_size: {batch} }}"
    kind = "ImageData" if source.startswith("image") else "Data"
    Path("net.prototxt").write_text(layer(kind, "data", "", fields, "data label") + net)
    Path("solver.prototxt").write_text(
        f'net: "net.prototxt" base_lr: 0.02 momentum: 0.9 lr_policy: "fixed" max_iter: 20 display: 10 {more}'
    )
    return "solver.prototxt"


def logged_outputs(log: str) -> list[float]:
    return [
        float(value) for value in re.findall(r"(?:net output #\d+: \w+|Iteration \d+.*, loss) = (\S+)", log)
    ]


def test_a_solver_normalises_each_loss_over_the_whole_batch() -> None:
    net = layer("Reshape", "flat", "data", "reshape_param { shape { dim: 6 dim: -1 } }")
    net += product("hidden", "flat", 8) + layer("BatchNorm", "bn", "hidden")
    net += layer("Scale", "scale", "bn", tops="bn") + layer("TanH", "tanh", "bn")
    net += layer("Dropout", "drop", "tanh") + product("fc", "drop", 3) + product("one", "drop", 1)
    for mode in "VALID", "FULL", "BATCH_SIZE", "NONE":
        net += layer(
            "SoftmaxWithLoss", mode, "fc label", f"loss_param {{ ignore_label: 1 normalization: {mode} }}"
        )
    net += layer("EuclideanLoss", "distance", "one label") + layer("Accuracy", "accuracy", "fc label")
    net += layer("Power", "each", "one", "loss_weight: 0.1 power_param { power: 2 }") + layer(
        "Silence", "s", "each", tops=" "
    )
    path = solver(net, "iter_size: 2 test_iter: 2 test_interval: 10 snapshot: 10 snapshot_prefix: 'snap'")
    one = hardy("train", path, "--save", "one.npz")
    for snapshot in Path().glob("snap*"):
        snapshot.unlink()
    many = on_ranks(4, "train", path, "--save", "many.npz")
    assert largest_difference("one.npz", "many.npz") < 1e-4
    assert len(logged_outputs(one.stderr)) > 30
    assert logged_outputs(many.stderr) == pytest.approx(logged_outputs(one.stderr), abs=1e-4)
    assert len(list(Path().glob("snap*"))) == 4
    assert not messages(many)


@pytest.mark.parametrize(("ranks", "batch", "mode"), [(3, 2, "VALID"), (2, 1, "NONE")])
def test_an_idle_rank_adds_nothing_to_a_step_of_several_batches(ranks: int, batch: int, mode: str) -> None:
    loss = layer("SoftmaxWithLoss", "loss", "fc label", f"loss_param {{ normalization: {mode} }}")
    path = solver(product("fc", "data", 3) + loss, "iter_size: 2 snapshot_after_train: false", batch=batch)
    hardy("train", path, "--save", "one.npz")
    on_ranks(ranks, "train", path, "--save", "many.npz")
    assert largest_difference("one.npz", "many.npz") < 1e-5


def test_a_layer_that_pairs_samples_gets_the_whole_batch() -> None:
    net = product("fc", "data", 4) + layer("Slice", "halves", "fc", "slice_param { axis: 0 }", "a b")
    net += layer("EuclideanLoss", "pairs", "a b") + layer("SoftmaxWithLoss", "loss", "fc label")
    solver(net)
    hardy("convert_imageset", "./", "list.txt", "db")
    path = solver(net, "snapshot_after_train: false", 'data_param { source: "db" backend: LMDB')
    hardy("train", path, "--save", "one.npz")
    done = on_ranks(4, "train", path, "--save", "many.npz")
    assert largest_difference("one.npz", "many.npz") < 1e-5
    assert re.search(r"warning: layer 'halves' .* combines the samples", messages(done)[0])


def test_what_ranks_cannot_divide_is_refused() -> None:
    net = layer("Concat", "twice", "data data", "concat_param { axis: 0 }") + product("fc", "twice", 4)
    net += layer("Slice", "halves", "fc", "slice_param { axis: 0 }", "a b") + layer(
        "EuclideanLoss", "loss", "a b"
    )
    (message,) = messages(on_ranks(2, "train", solver(net), status=1))
    assert "layer 'halves'" in message and "train this model in one process" in message
