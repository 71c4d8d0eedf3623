"""Adds this version's set of files to tests/stored, with what they lead to. A set never changes again.

HARDY=build/hardy python3 tests/cli/stored.py
"""

import gzip
import json
import os
from pathlib import Path

import numpy as np
from circuits import random_2015, random_driver, write_gexf
from conftest import CNN, ROOT, hardy, report, write_png
from test_detect import annotate
from test_segment import UNET, blobs, write_volume
from test_solver import DATA, LINEAR, LOSS

STORED = ROOT / "tests" / "stored"
TRAIN = ["train", "net.json", "--data", "pictures", "--no-plots"]
SEGMENT = ["segment", "train", "unet.json", "--data", "scans", "--no-plots"]
DETECT = ["detect", "train", "--data", "voc", "--single-scale", 96, "--batch", 1, "--no-plots", "--no-test"]
SOLVER = """net: "net.prototxt" type: "Adam" base_lr: 0.01 momentum: 0.9 lr_policy: "multistep" gamma: 0.5
stepvalue: 2 stepvalue: 5 max_iter: 6 snapshot: 3 snapshot_prefix: "caffe" random_seed: 1
"""
RESUME_SOLVER = ["train", "solver.prototxt", "--snapshot", "caffe_iter_3.solverstate"]
DIALECTS = {"2015": "step value=0.04", "driver": "step value=5"}


def simulate(dialect, *arguments):
    circuit = ["--lpu", f"a={dialect}.gexf.gz", "--stimulus", f"a={DIALECTS[dialect]}", "--dt", 1e-4]
    return report("sim", *circuit, *arguments)


def arrays(prefix, path):
    return {f"{prefix}/{name}": values for name, values in np.load(path).items()}


def answers():
    """Of the saved models, which carry their classes and preparation."""
    (top,) = report("run", "model.onnx", "--input", "pictures/dark/0.png")["top"]
    (scan,) = report("segment", "run", "segment.onnx", "scans/imagesTr/s0_0000.mha", "--out", "out.mha")[
        "scans"
    ]
    return {
        "model/labels": np.array([each["name"] for each in top]),
        "model/probabilities": np.array([each["probability"] for each in top]),
        "model/voxels": np.array(scan["voxels"]),
    }


def write_inputs():
    rng = np.random.default_rng(0)
    # A bias before a batch norm has no gradient but rounding error, which Adam would magnify.
    body = CNN["layers"][0] | {"bias": False}
    Path("net.json").write_text(json.dumps(CNN | {"input": [3, 6, 6], "layers": [body, *CNN["layers"][1:]]}))
    names = [f"pictures/{name}/{i}.png" for name in ("dark", "grey", "light") for i in range(2)]
    for i, name in enumerate(names):
        write_png(name, rng.integers(0, 120, (6, 6, 3)) + 60 * (i // 2))
    Path("list.txt").write_text("".join(f"{name} {i // 2}\n" for i, name in enumerate(names)))
    Path("net.prototxt").write_text(DATA + LINEAR + LOSS)
    Path("solver.prototxt").write_text(SOLVER)
    Path("unet.json").write_text(json.dumps(UNET))
    for seed in range(2):
        scan, mask = blobs(seed)
        write_volume(f"scans/imagesTr/s{seed}_0000.mha", scan)
        write_volume(f"scans/labelsTr/s{seed}.mha", mask)
    for dialect, circuit in {
        "2015": random_2015(rng, 8, 20),
        "driver": random_driver(rng, 8, 14, 1e-4),
    }.items():
        plain = Path(write_gexf("plain.gexf", *circuit))
        Path(f"{dialect}.gexf.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
        plain.unlink()


def resume_detector():
    """Its files are gzipped only to be stored, and a checkpoint is not read that way."""
    Path("out.checkpoint").write_bytes(gzip.decompress(Path("detect.checkpoint.gz").read_bytes()))
    hardy(*DETECT, "--weights", "detector.params.gz", "--resume", "out.checkpoint", "--save", "out.npz")
    return {"detect/cls_score_weight": np.load("out.npz")["cls_score_weight"]}


def detections():
    line = "detect", "run", "--weights", "detector.params.gz", "voc/JPEGImages/a.png", "--threshold", 0
    best = report(*line, "--no-plots")["images"][0]["detections"][0]
    return {f"detector/{key}": np.array(best[key]) for key in ("box", "score", "name")}


def record_detector():
    """The smallest has megabytes of weights. Here they repeat, and only the classes learn, so they compress."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 100, (12, 16, 3)).repeat(8, 0).repeat(8, 1)
    pixels[20:70, 30:90, 0] = 250
    write_png("voc/JPEGImages/a.png", pixels)
    annotate("a", [("red", [31, 21, 90, 70])])
    Path("voc/Annotations/a.xml").write_text(
        Path("voc/Annotations/a.xml").read_text().replace(">256<", ">128<").replace(">192<", ">96<")
    )
    hardy(*DETECT, "--steps", 1, "--save", "out.npz", "--set", "TRAIN.USE_NEG_CHIPS", "False")
    start = {name: values for name, values in np.load("out.npz").items() if ":" not in name}
    for name, values in start.items():
        if values.ndim > 1:  # large enough that no two regions tie
            deviation = values[0].size ** -0.5 * (0.1 if "bbox" in name else 1)
            start[name] = np.resize(rng.normal(0, deviation, 251), values.shape).astype(np.float32)
    np.savez("out.npz", **start)
    frozen = json.dumps(["conv", "bn", "context", "rpn", "fc_new", "bbox"])
    settings = "--set", "TRAIN.USE_NEG_CHIPS", "False", "network.FIXED_PARAMS", frozen
    files = "--weights", "out.npz", "--checkpoint", "out.checkpoint", "--save", "out.params"
    hardy(*DETECT, "--epochs", 4, "--steps", 2, *files, *settings)
    for name, source in ("detect.checkpoint.gz", "out.checkpoint"), ("detector.params.gz", "out.params"):
        Path(name).write_bytes(gzip.compress(Path(source).read_bytes(), mtime=0))
    return resume_detector() | detections()


def record():
    write_inputs()
    recipe = ["--batch", 4, "--augment", "flip", "--mean", 0.4, "--std", 0.3, "--seed", 5]
    hardy(*TRAIN, *recipe, "--steps", 3, "--checkpoint", "train.checkpoint")
    hardy(*TRAIN, *recipe, "--save", "model.onnx")
    hardy(*TRAIN, *recipe, "--save", "out.npz")
    expected = arrays("train", "out.npz")

    hardy(
        *SEGMENT,
        "--spacing",
        "1,1,2",
        "--steps",
        27,
        "--checkpoint",
        "segment.checkpoint",
        "--save",
        "segment.onnx",
    )
    hardy(*SEGMENT, "--spacing", "1,1,2", "--save", "out.npz")
    expected |= arrays("segment", "out.npz") | answers()

    # As in Caffe, this reads its data from the start again, so it is no unbroken run.
    hardy("train", "solver.prototxt")
    hardy(*RESUME_SOLVER, "--save", "out.npz")
    expected |= arrays("caffe", "out.npz")

    for dialect in DIALECTS:
        simulate(dialect, "--steps", 150, "--checkpoint", f"{dialect}.checkpoint", "--out", f"{dialect}.npz")
        simulate(dialect, "--steps", 200, "--out", "out.npz")
        whole = np.load("out.npz")
        expected |= {f"{dialect}/{name}": whole[name][150:] for name in whole if name.startswith("a/")}

    np.savez_compressed("expected.npz", **expected | record_detector())
    for path in [*Path().glob("out.*"), *Path().glob("caffe_iter_6.*")]:
        path.unlink()


if __name__ == "__main__":
    folder = STORED / hardy("--version").stdout.split()[1]
    if folder.exists():
        raise SystemExit(f"{folder} exists, and a set never changes; raise the version first")
    folder.mkdir(parents=True)
    os.chdir(folder)
    record()
