"""Runs truncated and bit-flipped copies of real models under a cap on memory. None may crash or hang."""

import argparse
import collections
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

MEMORY, CPU_SECONDS, WALL_SECONDS = 4 << 30, 20, 600
CAFFE = {
    "mtcnn-pnet/det1": (1, 3, 20, 24),
    "mtcnn-rnet/det2": (1, 3, 24, 24),
    "mtcnn-onet/det3": (1, 3, 48, 48),
    "wechat-ssd-detector/detect": (1, 1, 96, 96),
    "wechat-super-resolution/sr": (1, 1, 24, 24),
}
MXNET = {
    "mtcnn_pnet": (1, 3, 20, 24),
    "mtcnn_rnet": (1, 3, 24, 24),
    "mobileface_v1": (1, 1, 100, 100),
    "lffd_plate_small": (1, 3, 160, 160),
    "cifar_resnet20_v1": (1, 3, 32, 32),
}


class Model(NamedTuple):
    files: list[Path]  # the model, and perhaps its weights
    shape: tuple[int, ...]


def arguments(files: list[Path]) -> list[str]:
    return [str(files[0]), *(f"--weights={path}" for path in files[1:])]


def real_models(shared: Path, hardy: Path, scratch: Path) -> list[Model]:
    models = [Model([shared / "models/cortex/trained-network.nippy"], (1, 2))]
    for stem, shape in CAFFE.items():
        models.append(
            Model([shared / f"cases/caffe/{stem}.{end}" for end in ("prototxt", "caffemodel")], shape)
        )
    for stem, shape in MXNET.items():
        folder = shared / "models/mxnet" / stem
        models.append(Model([folder / f"{stem}-{end}" for end in ("symbol.json", "0000.params")], shape))
    for files, whole in list(models):
        copy, size = scratch / f"{files[0].stem}.onnx", "x".join(map(str, whole))
        command = [str(hardy), "convert", *arguments(files), "--input", size, "--quiet", str(copy)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        models.append(Model([copy], whole))
    return models


def damage(whole: bytes, dice: random.Random) -> bytes:
    """Most of a model is weights, where a flip is harmless. So most flips go near names, digits and sizes."""
    if dice.random() < 0.25:
        return whole[: dice.randrange(len(whole))]
    data, landmarks = bytearray(whole), re.compile(rb"[a-z_]{5}|\0{3}" if b"\0" in whole else rb"\d")
    for _ in range(dice.choice([1, 1, 1, 2, 3, 8])):
        at = dice.randrange(len(data))
        landmark = landmarks.search(whole, at) if dice.random() < 0.8 else None
        if landmark:
            at = landmark.start() + (dice.randrange(-24, 40) if b"\0" in whole else 0)
        data[at % len(data)] ^= 1 << dice.randrange(8)
    return bytes(data)


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def outcome(hardy: Path, model: Model, scratch: Path) -> str:
    np.save(scratch / "x.npy", np.full(model.shape, 0.5, np.float32))
    command = [str(hardy), "run", *arguments(model.files), f"--input={scratch / 'x.npy'}", "--threads=1"]
    try:
        done = subprocess.run(
            [*command, "--device=cpu"], capture_output=True, preexec_fn=cap, timeout=WALL_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return "hung"
    if done.returncode < 0:
        return "hung" if done.returncode == -signal.SIGXCPU else "crashed"
    is_explained = done.returncode == 1 and re.search(rb"(?m)^hardy: (?!warning)", done.stderr)
    return "ran" if done.returncode == 0 else "refused" if is_explained else "unexplained"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with cases/ and models/")
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    parser.add_argument("--copies", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("build/damaged"), help="for the copies that fail")
    options = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models = real_models(options.shared, options.hardy, scratch)
        for model in models:
            if outcome(options.hardy, model, scratch) != "ran":
                sys.exit(f"{model.files[0]} does not run even when it is whole")
        victims = [(model, path) for model in models for path in model.files]
        for number in range(options.copies):
            model, path = victims[number % len(victims)]
            copy = scratch / f"{number}-{path.name}"
            copy.write_bytes(damage(path.read_bytes(), random.Random(f"{options.seed} {number}")))
            files = [copy if each == path else each for each in model.files]
            result = outcome(options.hardy, Model(files, model.shape), scratch)
            counts[result] += 1
            if result not in ("ran", "refused"):
                options.keep.mkdir(parents=True, exist_ok=True)
                print(
                    f"{result}: {shutil.copy(copy, options.keep)}, with an input of {model.shape}", flush=True
                )
            copy.unlink()
    totals = ", ".join(
        f"{counts[each]} {each}" for each in ("ran", "refused", "crashed", "hung", "unexplained")
    )
    print(f"{options.copies} damaged copies of {len(victims)} files: {totals}")
    return int(counts["ran"] + counts["refused"] < options.copies)


if __name__ == "__main__":
    sys.exit(main())
