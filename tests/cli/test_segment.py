import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, hardy, network, refusal, report

GEOMETRY = "TransformMatrix = 0 1 0 -1 0 0 0 0 1\nOffset = -20.5 11 3\nElementSpacing = 0.5 1 2\n"
TYPES = {"uint8": "MET_UCHAR", "float32": "MET_FLOAT"}
TRAIN = ["segment", "train", "unet.json", "--data", "task"]
UNET = {
    "input": [1, 8, 8, 4],
    "layers": [
        {"type": "conv", "channels": 8, "kernel": 3, "pad": 1},
        "relu",
        {"type": "conv", "channels": 3, "kernel": 1},
    ],
    "train": {"lr": 0.05, "epochs": 30, "loss": "dice_cross_entropy"},
}


def write_volume(path: str, voxels: np.ndarray) -> None:
    size = " ".join(map(str, voxels.shape[::-1]))
    header = f"NDims = {voxels.ndim}\n{GEOMETRY * (voxels.ndim == 3)}DimSize = {size}\n"
    header += f"ElementType = {TYPES[voxels.dtype.name]}\nElementDataFile = LOCAL\n"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(header.encode() + voxels.tobytes())


def read_mask(path: str) -> np.ndarray:
    header, packed = Path(path).read_bytes().split(b"ElementDataFile = LOCAL\n")
    assert GEOMETRY.encode() in header
    size = header.split(b"DimSize = ")[1].splitlines()[0].split()
    return np.frombuffer(zlib.decompress(packed), np.uint8).reshape([int(n) for n in size[::-1]])


def blobs(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A bright box and a dark one, in scans whose sizes and units differ."""
    mask = np.zeros((3 + seed, 10, 12 - seed), np.uint8)
    mask[:2, seed : seed + 4, 1:4] = 1
    mask[1:, 5:9, 5:8] = 2
    noise = np.random.default_rng(seed).normal(0, 0.1, mask.shape)
    return ((noise + np.array([0, 1, -1])[mask]) * 10**seed).astype(np.float32), mask


@pytest.fixture(autouse=True)
def task(scratch: None) -> None:
    Path("unet.json").write_text(json.dumps(UNET))
    for seed in range(3):
        scan, mask = blobs(seed)
        write_volume(f"task/imagesTr/s{seed}_0000.mha", scan)
        write_volume(f"task/labelsTr/s{seed}.mha", mask)
    Path("task/imagesTr/._s0_0000.mha").write_text("a resource fork")
    Path("task/dataset.json").write_text(json.dumps({"labels": {"0": "air", "2": "dark", "1": "<b>\x1b"}}))


def test_a_trained_model_needs_no_flags() -> None:
    hardy(*TRAIN, "--axes", "yxz", "--spacing", "1,0.5,2", "--save", "m.onnx")
    scan, truth = blobs(3)
    write_volume("new/a.mha", scan)
    write_volume("new/a_segmentation.mha", truth)
    settings = report("segment", "prepare", "m.onnx", "new/a.mha", "--out", "a.npz")["settings"]
    assert (settings["spacing"], settings["size"]) == ([1, 0.5, 2], [8, 8, 4])
    assert np.load("a.npz")["data"].shape == (1, 1, 10, 9, 6)

    (result,) = report("segment", "run", "m.onnx", "new/a.mha", "--out", "mask.mha")["scans"]
    mask = read_mask("mask.mha")
    assert result["voxels"] == [(mask == 1).sum(), (mask == 2).sum()]
    dice = [2 * ((mask == k) & (truth == k)).sum() / ((mask == k).sum() + (truth == k).sum()) for k in (1, 2)]
    assert min(dice) > 0.9

    hardy("segment", "run", "m.onnx", "new", "--out", "new")
    assert np.array_equal(read_mask("new/a_result.mha"), mask)
    scores = report("segment", "test", "m.onnx", "--data", "new")
    assert scores["dice"] == pytest.approx(dice)
    assert scores["classes"] == ["<b>\x1b", "dark"]
    assert [entry["name"] for entry in scores["scans"]] == ["a"]
    assert Path(scores["slices"]).read_bytes().startswith(b"\x89PNG")
    assert re.search(r"mean +dark +[\d.]+ ", hardy("segment", "test", "m.onnx", "--data", "task").stdout)


def test_a_folder_loses_only_its_masks_and_results() -> None:
    for name in ("Crawford", "a_raw", "a_raw_result", "segmentation"):
        write_volume(f"new/{name}.mha", blobs(0)[0])
    scans = report("segment", "run", "unet.json", "new")["scans"]
    assert {entry["scan"] for entry in scans} == {"new/Crawford.mha", "new/a_raw.mha"}


def test_a_resumed_run_equals_an_unbroken_one() -> None:
    varied = [*TRAIN, "--epochs", "3", "--warp", "1", "--flip", "xy", "--match-histograms", "--no-plots"]
    hardy(*varied, "--save", "whole.onnx", "--threads", "1")
    hardy(*varied, "--steps", "3", "--checkpoint", "half")
    hardy(*varied, "--resume", "half", "--save", "resumed.onnx")
    assert Path("resumed.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_held_out_scans_are_scored_and_the_loss_is_dice() -> None:
    network("plain.json", [1, 8, 8, 4], {"type": "conv", "channels": 1, "kernel": 1}, "sigmoid")
    line = ["segment", "train", "plain.json", "--data", "task", "--steps", "2", "--validation", "0.3"]
    assert "(--binary)" in refusal(*line)
    assert "batch 2, dice loss" in hardy(*line, "--binary").stderr
    assert len(report(*line, "--binary")["scans"]) == 1


VNET = """
input: "data" input_shape { dim: 2 dim: 1 dim: 6 dim: 10 dim: 4 }
input: "label" input_shape { dim: 2 dim: 1 dim: 6 dim: 10 dim: 4 }
layer { name: "norm" type: "BatchNorm" bottom: "data" top: "norm" }
layer { name: "conv" type: "Convolution" bottom: "norm" top: "conv"
        convolution_param { num_output: 2 kernel_size: 1 weight_filler { type: "gaussian" std: 0.1 } } }
layer { name: "flat" type: "Reshape" bottom: "conv" top: "flat"
        reshape_param { shape { dim: 0 dim: 2 dim: 240 } } }
layer { name: "truth" type: "Reshape" bottom: "label" top: "truth"
        reshape_param { shape { dim: 0 dim: 1 dim: 240 } } }
layer { name: "softmax" type: "Softmax" bottom: "flat" top: "softmax" }
layer { name: "loss" type: "Python" bottom: "softmax" bottom: "truth" top: "loss" loss_weight: 1
        python_param { module: "pyLayer" layer: "DiceLoss" } }
"""
TRAIN_VNET = ["segment", "train", "vnet.prototxt", "--data", "one", "--warp", "none", "--no-plots"]


@pytest.fixture
def vnet() -> None:
    Path("vnet.prototxt").write_text(VNET)
    scan, mask = blobs(0)
    write_volume("one/Case.mha", scan + (mask == 2))
    write_volume("one/Case_segmentation.mha", (mask == 1).astype(np.uint8))


@pytest.mark.usefixtures("vnet")
def test_a_caffe_net_gets_vnets_preparation_solver_and_loss() -> None:
    recipe = "classic_sgd, lr 0.0001 (step), momentum 0.99, weight decay 0.0005, batch 2, own loss"
    assert recipe in hardy(*TRAIN_VNET, "--steps", "1").stderr
    quick = [*TRAIN_VNET, "--steps", "100", "--lr", "0.01"]
    assert report(*quick, "--save", "m.onnx")["loss"] > 1.7
    assert report(*quick, "--loss", "dice")["loss"] < 0.2
    hardy(*quick, "--save", "m.caffemodel")
    saved = report("segment", "test", "m.onnx", "--data", "one")
    assert saved["mean_dice"] > 0.7
    assert (
        saved["dice"]
        == report("segment", "test", "vnet.prototxt", "--weights", "m.caffemodel", "--data", "one")["dice"]
    )
    settings = report("segment", "prepare", "m.onnx", "one/Case.mha", "--out", "a.npz")["settings"]
    assert (settings["spacing"], settings["window"]) == ([1, 1, 1.5], "center")

    # The saved batch norm uses its running statistics, as the TEST phase does.
    np.save("x.npy", np.full((2, 1, 6, 10, 4), 3, np.float32))
    hardy("run", "m.onnx", "--input", "x.npy", "--out", "a.npz")
    hardy(
        "run",
        "vnet.prototxt",
        "--weights",
        "m.caffemodel",
        "--input",
        "data=x.npy",
        "--outputs",
        "softmax",
        "--out",
        "b.npz",
    )
    assert np.allclose(np.load("a.npz")["softmax"], np.load("b.npz")["softmax"], atol=1e-5)


@pytest.mark.usefixtures("vnet")
def test_a_caffe_net_resumes_from_a_checkpoint_or_a_solverstate() -> None:
    whole = report(*TRAIN_VNET, "--steps", "4", "--save", "whole.npz")
    hardy(*TRAIN_VNET, "--steps", "2", "--checkpoint", "half")
    assert (
        report(*TRAIN_VNET, "--steps", "4", "--resume", "half", "--save", "resumed.npz")["losses"]
        == whole["losses"][2:]
    )
    assert np.array_equal(np.load("resumed.npz")["conv/0"], np.load("whole.npz")["conv/0"])

    solver = 'net: "vnet.prototxt" base_lr: 0 lr_policy: "fixed" max_iter: 3 snapshot_prefix: "old"'
    Path("solver.prototxt").write_text(solver)
    hardy("train", "solver.prototxt", "--weights", "whole.npz")
    resumed = report(
        *TRAIN_VNET, "--steps", "5", "--resume", "old_iter_3.solverstate", "--lr", "0", "--save", "a.npz"
    )
    assert len(resumed["losses"]) == 2
    assert np.array_equal(np.load("a.npz")["conv/0"], np.load("whole.npz")["conv/0"])


@pytest.mark.usefixtures("vnet")
def test_a_deploy_prototxt_without_fillers_learns() -> None:
    Path("vnet.prototxt").write_text("""
    input: "data" input_shape { dim: 1 dim: 1 dim: 6 dim: 10 dim: 4 }
    layer { name: "a" type: "Convolution" bottom: "data" top: "a"
            convolution_param { num_output: 4 kernel_size: 1 } }
    layer { name: "norm" type: "BatchNorm" bottom: "a" top: "a" }
    layer { name: "b" type: "Convolution" bottom: "a" top: "b"
            convolution_param { num_output: 2 kernel_size: 1 } }
    """)
    hardy(*TRAIN_VNET, "--steps", "100", "--lr", "0.01", "--save", "m.onnx")
    assert report("segment", "test", "m.onnx", "--data", "one")["mean_dice"] > 0.7


def test_scans_may_have_channels() -> None:
    network("two.json", [2, 4, 4, 4], "relu")
    mask = blobs(0)[1] == 1
    write_volume("pair.mha", np.stack([~mask, mask]).astype(np.float32))
    assert report("segment", "run", "two.json", "pair.mha")["scans"][0]["voxels"] == [mask.sum()]
    assert "2 channels, but the network takes 1" in refusal("segment", "run", "unet.json", "pair.mha")


@pytest.mark.parametrize(
    ("path", "voxels", "words"),
    [
        ("labelsTr/s1.mha", np.full((4, 10, 11), 3, np.uint8), "s1.mha: it holds the value 3"),
        ("labelsTr/s1.mha", np.full((4, 10, 11), 0.5, np.float32), "s1.mha: it holds the value 0.5"),
        ("labelsTr/s1.mha", np.zeros((4, 11, 10), np.uint8), "it is 10x11x4, but"),
        ("imagesTr/s7.mha", np.zeros((1, 1, 1), np.uint8), "s7.mha: it has no mask"),
        ("imagesTr/s1_0000.mhd", np.zeros((1, 1, 1), np.uint8), "two scans of one name"),
        ("imagesTr/s1_0001.mha", np.zeros((1, 1, 1), np.uint8), "join them into 4-D volumes"),
    ],
)
def test_data_that_does_not_fit_is_named(path: str, voxels: np.ndarray, words: str) -> None:
    write_volume(f"task/{path}", voxels)
    assert words in refusal(*TRAIN, "--save", "m.onnx")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "train, run, test or prepare"),
        ("trian", 2, "did you mean train?"),
        ("test unet.json", 2, "--data is missing"),
        ("test unet.json --data task --spacing 1,,2", 2, "--spacing takes"),
        ("test unet.json --data task --binary --no-binary", 2, "contradicts"),
        ("run unet.json task/labelsTr/s0.mha --out m.png", 2, ".nii.gz"),
        ("run unet.json task --out m.mha", 2, "needs a folder"),
        ("run unet.json task/labelsTr/s0.mha --out task/labelsTr/s0.mha", 1, "the same file"),
        ("run unet.json net.json", 1, "neither NIfTI nor MetaImage"),
        ("test unet.json --data task --spacing 1,2", 1, "one or three numbers"),
        ("test unet.json --data task --spacing 0.0001", 1, "check the units"),
        ("test unet.json --data task --axes RLS", 1, "axes must be"),
        ("test unet.json --data .", 1, "there are no scans here"),
        ("test net.json --data task", 1, "no 3-D network"),
        ("test halving.json --data task", 1, "takes 8 voxels and gives 4"),
        ("test flat.json --data task", 1, "(--outputs)"),
        ("test misspelt.json --data task", 1, "the nearest is 'spacing'"),
    ],
)
def test_refusals(line: str, status: int, words: str) -> None:
    network("halving.json", [1, 8, 8, 8], "max_pool")
    network("flat.json", [1, 8, 8, 8], "flatten")
    Path("misspelt.json").write_text(json.dumps({**UNET, "segment": {"spaceing": 1}}))
    assert words in refusal("segment", *line.split(), status=status)


@pytest.mark.parametrize("command", ["train", "run", "test", "prepare"])
def test_the_manual_has_every_option(command: str) -> None:
    text = hardy("segment", command, "--help").stdout
    assert text == hardy("help", "segment", command).stdout
    assert f"segment {command}" in hardy("segment", "--help").stdout
    manual = "".join((ROOT / "docs" / page).read_text() for page in ["cli.md", "segment.md"])
    assert set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)) <= set(re.findall(r"--[a-z-]+", manual))


def test_the_example_trains() -> None:
    example = ROOT / "examples" / "hippocampus" / "net.json"
    result = report("segment", "train", example, "--data", "task", "--size", "8", "--steps", "30")
    assert np.mean(result["losses"][-5:]) < 0.8 * result["losses"][0]
