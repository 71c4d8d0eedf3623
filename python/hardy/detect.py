"""SNIPER's soft-NMS and chips, for pipelines of your own. A box is x1, y1, x2, y2: its first and last pixel."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardy import _native

__all__ = ["positive_chips", "soft_nms"]

_SCALES = ((1400, 2000), (800, 1280), (-1, 512))
_VALID_RANGES = ((-1, 80), (32, 150), (120, -1))
_ZERO = -sys.float_info.min  # the library takes 0 itself for its default


def soft_nms(
    dets: ArrayLike,
    method: str = "gaussian",
    sigma: float = 0.55,
    iou_threshold: float = 0.3,
    score_threshold: float = 0.001,
) -> NDArray[np.floating[Any]]:
    """From rows of box and score to those that stay, in the order of their choice, with their new scores.

    The best box is chosen again and again. Each box that overlaps it has its score multiplied by
    exp(-IoU ** 2 / sigma) for "gaussian"; and, if the IoU is above `iou_threshold`, by 1 - IoU for "linear"
    or 0 for "hard". It goes if that leaves it below `score_threshold`. `dets` does not change.
    """
    if not sigma > 0 and method.lower() == "gaussian":
        raise ValueError(f"sigma is {sigma}; it must be above 0")
    return _native.soft_nms(
        np.asarray(dets), method, max(sigma, 0), iou_threshold or _ZERO, score_threshold or _ZERO
    )


def _as_pair(scale: Any) -> tuple[float, float]:
    if np.ndim(scale) == 0:
        return scale, 0
    shorter, longer = scale
    return shorter, longer or -1


def positive_chips(
    width: int,
    height: int,
    boxes: ArrayLike,
    scales: Sequence[float | Sequence[float]] = _SCALES,
    valid_ranges: Sequence[Sequence[float]] = _VALID_RANGES,
    stride: int = 56,
    shuffle: bool = False,
    seed: int | None = None,
) -> NDArray[np.int64]:
    """The chips of 512 x 512 that cover an image's boxes: rows of scale index and box in the resized image.

    `scales` run from fine to coarse. Each is a pair of the shorter and the longer side, or a factor; but a
    plain number at the end is the longer side. `valid_ranges` has the least and the largest size of each
    scale's boxes, where -1 is no limit. `shuffle` breaks ties between chips by `seed`, or else by NumPy's
    global generator.
    """
    if len(scales) == 0 or np.shape(valid_ranges) != (len(scales), 2):
        raise ValueError(f"give at least one scale, and a pair in valid_ranges for each of the {len(scales)}")
    if stride < 1:
        raise ValueError(f"the stride is {stride}; it must be at least 1")
    if seed is None:
        seed = int(np.random.randint(2**31)) if shuffle else 0
    levels = np.array([*map(_as_pair, scales), *valid_ranges], np.float64)
    return _native.positive_chips(width, height, np.asarray(boxes), levels, stride, shuffle, seed)
