"""Compares chips, anchor labels and soft-NMS with what SNIPER's own code made of the same inputs.

The folder holds chips_*.json and softnms_*.json.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hardy import detect

TOLERANCE = 1e-5
SIDE = 512


def differences(got: Any, want: Any, place: str) -> Iterator[str]:
    """Whole numbers must be equal."""
    if isinstance(want, dict):
        for key in want:
            yield from differences(got[key], want[key], f"{place}.{key}")
    elif isinstance(want, list) and len(got) == len(want):
        for index, item in enumerate(want):
            yield from differences(got[index], item, f"{place}[{index}]")
    elif isinstance(want, list) or not abs(got - want) <= (0 if isinstance(want, int) else TOLERANCE):
        yield f"{place} is {got}, and not {want}"


def shuffle_faults(given: dict[str, Any], plain: list[dict[str, Any]], seed: int) -> Iterator[str]:
    """Each chip must be a candidate that holds most of what is left, until no candidate holds any."""
    stride, boxes = given["chip_stride"], np.reshape(given["gt_boxes"], (-1, 4))
    chips = cut(given, shuffle=True, seed=seed)
    sides = boxes[:, 2:] - boxes[:, :2]
    sizes = np.sqrt(sides.prod(axis=1))
    scales = {chip["scale_index"]: chip["scale"] for chip in plain}
    if set(chips[:, 0]) != set(scales):
        yield f"seed {seed} has chips at other scales"
    for level, scale in scales.items():
        low, high = given["valid_ranges"][level]
        wanted = sizes >= low
        if level + 1 < len(given["scales"]):
            wanted = (sides.min(axis=1) >= 2 if level == 0 else wanted) & (sizes < high)
            wanted &= sides.max(axis=1) < (SIDE - stride - 1) / scale
        w, h = int(given["width"] * scale), int(given["height"] * scale)
        left = np.clip(boxes[wanted] * scale, 0, [w - 2, h - 2] * 2).astype(np.float32)
        xs, ys, x0, y0 = (
            range(0, w - SIDE, stride),
            range(0, h - SIDE, stride),
            max(w - SIDE, 0),
            max(h - SIDE, 0),
        )
        options = [[x0, 0, w - 1, min(SIDE, h - 1)], [0, y0, min(SIDE, w - 1), h - 1], [x0, y0, w - 1, h - 1]]
        options += [[x, y, x + SIDE - 1, y + SIDE - 1] for x in xs for y in ys]
        options += [[max(x0 - 1, 0), y, w - 1, y + SIDE - 1] for y in ys]
        options += [[x, max(y0 - 1, 0), x + SIDE - 1, h - 1] for x in xs]
        frames = np.array(options)[:, None]
        holds = (frames[..., :2] <= left[:, :2]).all(axis=2) & (frames[..., 2:] >= left[:, 2:]).all(axis=2)
        for chip in chips[chips[:, 0] == level, 1:].tolist():
            if chip not in options or not 0 < holds[options.index(chip)].sum() == holds.sum(axis=1).max():
                yield f"seed {seed} takes {chip} at scale {level}, which is no best candidate"
                return
            holds = holds[:, ~holds[options.index(chip)]]
        if holds.any():
            yield f"seed {seed} leaves boxes uncovered at scale {level}"


def cut(given: dict[str, Any], **more: Any) -> np.ndarray:
    arguments = [given[key] for key in ("width", "height", "gt_boxes", "scales", "valid_ranges", "chip_stride")]
    return detect.positive_chips(*arguments, **more)


def chip_faults(case: dict[str, Any], program: Path) -> Iterator[str]:
    given, want = case["input"], case["unshuffled"]
    rows = [[chip["scale_index"], *chip["scaled_box"]] for chip in want["positive_chips"]]
    yield from differences(cut(given).tolist(), rows, "positive_chips()")
    done = subprocess.run([program], input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True)
    yield from differences(json.loads(done.stdout), want, "unshuffled")
    for seed in range(10):
        yield from shuffle_faults(given, want["positive_chips"], seed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    arguments = parser.parse_args()
    paths = sorted([*arguments.folder.glob("chips_*.json"), *arguments.folder.glob("softnms_*.json")])
    failures = 0
    for path in paths:
        case = json.loads(path.read_text(encoding="utf-8"))
        if path.name.startswith("chips"):
            faults = list(chip_faults(case, arguments.build / "tests/sniper_chips"))
        else:
            faults = list(differences(detect.soft_nms(**case["input"]).tolist(), case["output"], "output"))
        failures += bool(faults)
        print("FAIL" if faults else "ok  ", path.name, *faults[:5], sep="\n     " if faults else " ")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
