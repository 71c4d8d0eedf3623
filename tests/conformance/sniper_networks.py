"""Compares 'hardy detect run' with SNIPER's test networks as MXNet computes them, on random weights.

MXNet saves the weights as SNIPER does: float16 in the backbone, and a box layer under "_test". It lacks
the fork's MultiProposal, which NumPy stands in for. MXNet then loads what a step of training saves.
"""

import argparse
import importlib
import json
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

mx: Any = importlib.import_module("mxnet")  # which a type checker would take for bench/mxnet.py

HEIGHT, WIDTH, CLASSES, REGIONS = 150, 210, 3, 50
MEANS = np.array([123.68, 116.779, 103.939], np.float32)
GROUPS = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
nd = mx.nd


class Network:
    """Draws each parameter when a layer first needs it."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.saved: dict[str, Any] = {}
        self.dtype: Any = np.float16

    def keep(self, name: str, values: np.ndarray) -> Any:
        self.saved[name] = nd.array(values.astype(self.dtype), dtype=self.dtype)
        return self.saved[name].astype(np.float32)

    def draw(self, name: str, shape: tuple[int, ...], gain: float) -> Any:
        return self.keep(f"arg:{name}", self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape))

    def conv(
        self, name: str, x: Any, outputs: int, side: int, gain: float = 1, bias: bool = False, **more: Any
    ) -> Any:
        pad = side // 2 * more.get("dilate", [1])[0]
        weight = self.draw(
            f"{name}_weight", (outputs, x.shape[1] // more.get("num_group", 1), side, side), gain
        )
        more.update(weight=weight, kernel=(side, side), pad=(pad, pad), num_filter=outputs, no_bias=not bias)
        if bias:
            more["bias"] = self.draw(f"{name}_bias", (outputs,), 0.1)
        return (nd.contrib.DeformableConvolution if "offset" in more else nd.Convolution)(data=x, **more)

    def linear(self, name: str, x: Any, outputs: int, gain: float = 1, suffix: str = "") -> Any:
        weight = self.draw(f"{name}_weight{suffix}", (outputs, x[0].size), gain)
        return nd.FullyConnected(
            x, weight, self.draw(f"{name}_bias{suffix}", (outputs,), 0.1), num_hidden=outputs
        )

    def norm(self, name: str, x: Any, epsilon: float = 2e-5, fix_gamma: bool = False) -> Any:
        values, count = x.asnumpy(), x.shape[1]
        gamma = self.keep(f"arg:{name}_gamma", self.random.uniform(0.5, 1.2, count))
        mean = self.keep(f"aux:{name}_moving_mean", values.mean(axis=(0, 2, 3)))
        variance = self.keep(f"aux:{name}_moving_var", values.var(axis=(0, 2, 3)) + 0.1)
        beta = self.draw(f"{name}_beta", (count,), 0.2)
        return nd.BatchNorm(
            x, gamma, beta, mean, variance, eps=epsilon, fix_gamma=fix_gamma, use_global_stats=True
        )

    def resnet(self, x: Any, third: int) -> Any:
        x = self.conv("conv0", self.norm("bn_data", x, fix_gamma=True), 64, 7, stride=(2, 2))
        x = nd.Pooling(self.norm("bn0", x).relu(), kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
        ends = []
        for stage, units in enumerate([3, 4, third, 3], 1):
            for unit in range(1, units + 1):
                stem, width = f"stage{stage}_unit{unit}_", 128 << stage
                stride = (2, 2) if unit == 1 and stage in (2, 3) else (1, 1)
                active = self.norm(stem + "bn1", x).relu()
                y = self.norm(stem + "bn2", self.conv(stem + "conv1", active, width // 4, 1)).relu()
                more: dict[str, Any] = {"stride": stride}
                if stage == 4:
                    offset = self.conv(stem + "offset", y, 72, 3, bias=True, dilate=(2, 2))
                    more = {"offset": offset, "dilate": (2, 2), "num_deformable_group": 4}
                y = self.norm(stem + "bn3", self.conv(stem + "conv2", y, width // 4, 3, **more)).relu()
                y = self.conv(stem + "conv3", y, width, 1, 0.3)
                x = y + (self.conv(stem + "sc", active, width, 1, stride=stride) if unit == 1 else x)
            ends.append(x)
        return nd.concat(*ends[2:], dim=1)

    def mobile_unit(self, stem: str, x: Any, outputs: int, side: int, **more: Any) -> Any:
        x = self.norm(f"{stem}-batchnorm", self.conv(f"{stem}-conv2d", x, outputs, side, **more), 1e-5)
        return x if stem.endswith("linear") else x.clip(0, 6)

    def mobilenet(self, x: Any) -> Any:
        x = self.mobile_unit("first-3x3-conv", x, 32, 3, stride=(2, 2))
        for group, (expansion, width, blocks, stride) in enumerate(GROUPS):
            for block in range(blocks):
                stem, wide, step = f"seq-{group}-block{block}-", x.shape[1] * expansion, 1 if block else stride
                y = self.mobile_unit(stem + "exp", x, wide, 1)
                y = self.mobile_unit(stem + "depthwise", y, wide, 3, stride=(step, step), num_group=wide)
                x = self.mobile_unit(stem + "linear", y, width, 1) + (x if block else 0)
        return self.mobile_unit("last-1x1-conv", x, 1280, 1)

    def detect(self, symbol: str, pixels: np.ndarray) -> np.ndarray:
        """Rows of box, score and class."""
        x, is_mobile = nd.array((pixels - MEANS).transpose(2, 0, 1)[None]), "mobile" in symbol
        x = self.mobilenet(x) if is_mobile else self.resnet(x, 23 if "101" in symbol else 6)
        stride, scales = (32, [1, 2, 4, 8, 12]) if is_mobile else (16, [2, 4, 7, 10, 13, 16, 24])
        self.dtype = np.float32
        y = self.conv("rpn_conv_3x3", x, 256 if is_mobile else 512, 3, bias=True).relu()
        scores = self.conv("rpn_cls_score", y, 6 * len(scales), 1, bias=True).reshape(2, -1).softmax(axis=0)[1]
        changes = self.conv("rpn_bbox_pred", y, 12 * len(scales), 1, 0.2, bias=True)
        boxes = propose(scores.asnumpy(), changes.asnumpy()[0], stride, scales)
        y, rois = (
            self.conv("conv_new_1", x, 256, 1, bias=True).relu(),
            nd.array(np.pad(boxes, [(0, 0), (1, 0)])),
        )
        pool = nd.contrib.DeformablePSROIPooling
        how = {
            "spatial_scale": 1 / stride,
            "output_dim": 256,
            "group_size": 1,
            "pooled_size": 7,
            "sample_per_part": 4,
        }
        shifts = self.linear("offset", pool(y, rois, no_trans=True, **how), 98).reshape(0, 2, 7, 7)
        y = pool(y, rois, shifts, trans_std=0.1, **how)
        for name in ("fc_new_1", "fc_new_2"):
            y = self.linear(name, y, 512 if is_mobile else 1024).relu()
        chances = self.linear("cls_score", y, CLASSES, 2).softmax().asnumpy()
        self.linear("bbox_pred", y, 4)  # which testing must leave alone
        boxes = decode(boxes, self.linear("bbox_pred", y, 4, 0.2, "_test").asnumpy())
        return np.array([[*boxes[i], chances[i, k], k] for i, k in np.argwhere(chances > 0.001) if k > 0])


def decode(boxes: np.ndarray, changes: np.ndarray) -> np.ndarray:
    sizes = boxes[:, 2:] - boxes[:, :2] + 1
    centres = (boxes[:, 2:] + boxes[:, :2]) / 2 + changes[:, :2] * sizes
    reach = (sizes * np.exp(changes[:, 2:]) - 1) / 2
    return np.asarray(np.clip(np.hstack([centres - reach, centres + reach]), 0, [WIDTH - 1, HEIGHT - 1] * 2))


def propose(scores: np.ndarray, changes: np.ndarray, stride: int, scales: list[int]) -> np.ndarray:
    anchors = []
    for ratio in (0.5, 1, 2):
        width = np.floor(np.sqrt(stride**2 / ratio) + 0.5)
        for scale in scales:
            reach = (np.array([width, np.floor(width * ratio + 0.5)]) * scale - 1) / 2
            centres = [np.array([x, y]) * stride + (stride - 1) / 2 for y, x in np.ndindex(changes.shape[1:])]
            anchors += [[*(centre - reach), *(centre + reach)] for centre in centres]
    changes = changes.reshape(3 * len(scales), 4, -1).transpose(0, 2, 1).reshape(-1, 4)
    boxes = decode(np.array(anchors), changes)[np.argsort(-scores)]
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] + 1).min(axis=1) >= 3]
    kept: list[np.ndarray] = []
    while len(boxes) and len(kept) < REGIONS:
        kept.append(best := boxes[0])
        both = np.maximum(np.minimum(boxes[:, 2:], best[2:]) - np.maximum(boxes[:, :2], best[:2]) + 1, 0).prod(
            axis=1
        )
        areas = (boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1)
        boxes = boxes[both / (areas + areas[0] - both) <= 0.7]
    return np.array(kept)


def save_scene(folder: Path, pixels: np.ndarray) -> None:
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    parts = [b"IHDR" + struct.pack(">II5B", WIDTH, HEIGHT, 8, 2, 0, 0, 0), b"IDAT" + rows, b"IEND"]
    chunks = [struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts]
    (folder / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    truth = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": number, "name": str(number)} for number in (1, 2)],
        "annotations": [{"image_id": 1, "category_id": 2, "bbox": [20, 30, 50, 40]}],
    }
    (folder / "a.json").write_text(json.dumps(truth), encoding="utf-8")


def check(program: Path, symbol: str, folder: Path) -> bool:
    def hardy(*words: object) -> Any:
        line = [
            program,
            "detect",
            *words,
            "--cfg",
            "a.yml",
            "--weights",
            "a.params",
            "--no-plots",
            "--json",
            "--quiet",
        ]
        return json.loads(
            subprocess.run(list(map(str, line)), cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        )

    network = Network()
    pixels = (
        network.random.integers(0, 256, (HEIGHT // 10, WIDTH // 10, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    )
    save_scene(folder, pixels)
    want = network.detect(symbol, pixels)
    nd.save(str(folder / "a.params"), network.saved)
    test = (
        f"SCALES: [{WIDTH}], VALID_RANGES: [[-1, -1]], NMS: 1, MAX_PER_IMAGE: -1, RPN_POST_NMS_TOP_N: {REGIONS}"
    )
    (folder / "a.yml").write_text(f"symbol: {symbol}\nTEST: {{{test}}}\n", encoding="utf-8")
    found = hardy("run", "a.png", "--threshold", 0)["images"][0]["detections"]
    got = np.array([[*item["box"], item["score"], item["class"]] for item in found])
    # A pixel of a box weighs as much as a hundredth of a score.
    error = np.abs((got[:, None] - want) / [100, 100, 100, 100, 1, 1]).max(axis=2).min(axis=0).max()

    loss = hardy("train", "--data", "a.json", "--steps", 1, "--batch", 1, "--save", "b-0001.params")["loss"]
    weights, state = mx.model.load_params(str(folder / "b"), 1)
    saved = {**{f"arg:{k}": v for k, v in weights.items()}, **{f"aux:{k}": v for k, v in state.items()}}
    is_whole = {k: v.shape for k, v in saved.items()} == {k: v.shape for k, v in network.saved.items()}
    passed = bool(len(got) == len(want) and error <= 1e-4 and is_whole and np.isfinite(loss))
    print(
        "ok  " if passed else "FAIL", f"{symbol}: {len(got)} of {len(want)} detections, difference {error:.2g};"
    )
    print(f"     a step has the loss {loss:.3f}, and saves {'the same' if is_whole else 'other'} arrays")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "symbols", nargs="*", default=["mobilenetv2_e2e", "resnet_mx_50_e2e", "resnet_mx_101_e2e"]
    )
    parser.add_argument("--hardy", type=Path, default=Path(__file__).resolve().parents[2] / "build/hardy")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = [check(arguments.hardy.resolve(), symbol, Path(scratch)) for symbol in arguments.symbols]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
