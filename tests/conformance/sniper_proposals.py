#!/usr/bin/env python3
"""Runs the cases of SNIPER's MultiProposal and MultiProposalTarget, each as a symbol of one operator.

A case holds what the fork's own kernels gave for inputs that follow from its seed.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
ANCHORS, MOST_OBJECTS = 21, 100


def inputs_of(given: dict[str, Any]) -> dict[str, Array]:
    seed, images, cells = given["seed"], given["N"], (given["H"], given["W"])
    count = images * ANCHORS * cells[0] * cells[1]
    i, j = np.arange(count, dtype=np.int64), np.arange(4 * count, dtype=np.int64)
    foreground = (((i * 7919 + seed) % count + 0.5) / count).astype(np.float32).reshape(images, ANCHORS, *cells)
    inputs = {
        "cls_prob": np.concatenate([1 - foreground, foreground], axis=1),
        "bbox_pred": (((j * j % 65521 * 31 + j * 17 + seed) % 257 - 128) / 512).reshape(images, -1, *cells),
        "im_info": np.array(given["im_info"]),
    }
    if "gt_boxes" in given:
        padded = [boxes + [[-1] * 5] * (MOST_OBJECTS - len(boxes)) for boxes in given["gt_boxes"]]
        inputs |= {"gt_boxes": np.array(padded), "valid_ranges": np.array(given["valid_ranges"])}
    return {name: array.astype(np.float32) for name, array in inputs.items()}


def expected(case: dict[str, Any]) -> list[tuple[Array, float]]:
    """The operator's outputs, each with its tolerance."""
    rois = (np.array(case["rois"]), 0.01)
    if "score" in case:
        return [rois, (np.array(case["score"]), 1e-6)]
    targets, weights = np.ones((len(case["label"]), 4)), np.zeros((len(case["label"]), 4))
    for row, *values in case["foreground_targets"]:
        targets[row], weights[row] = values, 1
    return [rois, (np.array(case["label"])[:, None], 0), (targets, 1e-3), (weights, 0)]


def check(hardy: Path, case: dict[str, Any], scratch: Path) -> list[str]:
    inputs, wanted = inputs_of(case["input"]), expected(case)
    nodes: list[object] = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    nodes.append({"op": case["op"], "name": "rpn", "inputs": [[i, 0, 0] for i in range(len(inputs))]})
    heads = [[len(inputs), output, 0] for output in range(len(wanted))]
    (scratch / "rpn-symbol.json").write_text(json.dumps({"nodes": nodes, "heads": heads}))
    np.savez(scratch / "inputs.npz", **inputs)  # type: ignore[arg-type, unused-ignore]
    command = [str(hardy), "run", "rpn-symbol.json", "--input", "inputs.npz", "--out", "outputs.npz", "--quiet"]
    subprocess.run(command, cwd=scratch, check=True)
    outputs = np.load(scratch / "outputs.npz").items()
    return [
        name
        for (name, got), (want, tolerance) in zip(outputs, wanted, strict=True)
        if got.shape != want.shape or not np.allclose(got, want, rtol=0, atol=tolerance)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with proposal_*.json")
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    arguments = parser.parse_args()
    paths, failures = sorted(arguments.folder.glob("proposal_*.json")), 0
    with tempfile.TemporaryDirectory() as scratch:
        for path in paths:
            faults = check(arguments.hardy.resolve(), json.loads(path.read_text()), Path(scratch))
            failures += bool(faults)
            print(f"FAIL {path.stem}: {', '.join(faults)} differ" if faults else f"ok   {path.stem}")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
