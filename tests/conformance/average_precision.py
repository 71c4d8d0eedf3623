"""Compares the average precision of 'hardy detect test' with that of pycocotools.

It makes up data sets with crowds, tied scores, boxes on the borders of the size ranges, empty images and
more than 100 detections of a class. With --data and --results it takes the test list of a VOC folder.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

TOLERANCE = 1e-9
MEASURES = ["coco", "coco50", "coco75", "coco_small", "coco_medium", "coco_large"]
Items = list[dict[str, Any]]


def make_up(seed: int) -> tuple[dict[str, Items], Items]:
    random = np.random.default_rng(seed)
    ids, categories = random.permutation(50)[:12].tolist(), [7, 2, 31, 4]
    objects: Items = []
    found: Items = []
    for image in ids:
        for _ in range(random.choice([0, 3, 12, 70])):
            size = random.choice([8, 20, 32, 60, 96, 150]) + random.integers(0, 3, 2) * 4
            box = np.array([*random.integers(0, 300, 2), *size])
            label = {"image_id": image, "category_id": int(random.choice(categories[:3], p=[0.8, 0.15, 0.05]))}
            area, crowd = float(size.prod() * random.choice([1, 0.6])), int(random.random() < 0.1)
            objects.append(
                {**label, "id": len(objects) + 1, "bbox": box.tolist(), "area": area, "iscrowd": crowd}
            )
            for _ in range(random.integers(6)):
                guess = box + np.round(random.normal(0, random.choice([0, 0.05, 0.3]), 4) * np.tile(size, 2))
                guess[2:] = np.maximum(guess[2:], 1)
                wrong = {"category_id": int(random.choice(categories))} if random.random() < 0.1 else {}
                found.append({**label, **wrong, "bbox": guess.tolist(), "score": round(random.random(), 2)})
    truth = {
        "images": [{"id": image, "file_name": f"{image}.png", "width": 500, "height": 500} for image in ids],
        "categories": [{"id": number, "name": f"kind {number}"} for number in categories],
        "annotations": objects,
    }
    return truth, found


def from_voc(folder: Path) -> dict[str, Items]:
    names = (folder / "ImageSets/Main/test.txt").read_text().split()
    objects: Items = []
    for image, name in enumerate(names, 1):
        for item in ElementTree.parse(folder / f"Annotations/{name}.xml").findall("object"):
            x1, y1, x2, y2 = (
                int(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            box = [x1 - 1, y1 - 1, x2 - x1 + 1, y2 - y1 + 1]
            kind = item.findtext("name", "").lower()
            objects.append(
                {"image_id": image, "kind": kind, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            )
    kinds = sorted({item["kind"] for item in objects})
    return {
        "images": [{"id": image} for image in range(1, len(names) + 1)],
        "categories": [{"id": number} for number in range(1, len(kinds) + 1)],
        "annotations": [
            {**o, "id": i, "category_id": kinds.index(o["kind"]) + 1} for i, o in enumerate(objects, 1)
        ],
    }


def agrees(program: Path, data: Path, truth: dict[str, Items], results: Path, title: str) -> bool:
    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO()
        known.dataset = {**truth, "info": {}}
        known.createIndex()
        evaluation = COCOeval(known, known.loadRes(str(results)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    line = [str(word) for word in (program, "detect", "test", "--data", data, "--detections", results)]
    means = json.loads(subprocess.run([*line, "--json", "--quiet"], stdout=subprocess.PIPE, check=True).stdout)[
        "mean"
    ]
    ours = np.array([-1 if means[key] is None else means[key] for key in MEASURES])
    error = np.abs(ours - evaluation.stats[: len(MEASURES)]).max()
    passed = bool(error <= TOLERANCE)
    print(
        "ok  " if passed else "FAIL", f"{title}: AP {ours[0]:.4f}, at 0.5 {ours[1]:.4f}; difference {error:.2g}"
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardy", type=Path, default=Path(__file__).resolve().parents[2] / "build/hardy")
    parser.add_argument("--sets", type=int, default=8)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--results", type=Path)
    given = parser.parse_args()
    if given.data:
        return 0 if agrees(given.hardy, given.data, from_voc(given.data), given.results, str(given.data)) else 1
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        data, results = Path(scratch, "truth.json"), Path(scratch, "results.json")
        for seed in range(given.sets):
            truth, found = make_up(seed)
            for image in truth["images"]:  # scoring looks only at how each begins
                Path(scratch, image["file_name"]).write_bytes(b"\x89PNG\r\n\x1a\n")
            data.write_text(json.dumps(truth), encoding="utf-8")
            results.write_text(json.dumps(found), encoding="utf-8")
            failures += not agrees(given.hardy, data, truth, results, f"set {seed}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
