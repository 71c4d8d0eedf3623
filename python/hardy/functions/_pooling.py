"""Pooling and its inverses, over any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hardy._core import apply, apply_many, as_array
from hardy.functions._array import concat, cropped
from hardy.functions._common import (
    Array,
    Operand,
    Sizes,
    check_choice,
    check_rank,
    covered_size,
    labels_of,
    per_axis,
    refusal,
    shaped,
    window_count,
)
from hardy.functions._connection import spread
from hardy.variable import Variable


class _Window:
    def __init__(self, function: str, x: Operand, ksize: Sizes, stride: Sizes | None, pad: Sizes) -> None:
        if x.ndim < 3:
            raise refusal(function, "an input of (batch, channels, *sizes)", x)
        self.sizes = x.shape[2:]
        rank = len(self.sizes)
        self.kernel, self.pads = per_axis(ksize, rank), per_axis(pad, rank)
        self.strides = self.kernel if stride is None else per_axis(stride, rank)
        if min(self.kernel + self.strides) < 1:
            raise ValueError(f"{function} needs a positive ksize and stride, not {ksize} and {stride}")
        self.axes = list(zip(self.sizes, self.kernel, self.strides, self.pads))

    def pad(self, x: Operand, cover_all: bool, fill: float) -> tuple[Operand, tuple[int, ...]]:
        """The input and pads for the operator, which refuses windows that hold only padding."""
        reach = [(window_count(n, k, s, p, cover_all) - 1) * s + k - n - p for n, k, s, p in self.axes]
        after = tuple(max(size, 0) for size in reach)
        if all(p < k for p, k in zip(self.pads + after, self.kernel * 2)):
            return x, self.pads + after
        return apply("Pad", x, (0, 0, *self.pads, 0, 0, *after), fill), (0,) * (2 * len(after))

    def unpooled(self, outsize: Sequence[int] | None, cover_all: bool) -> tuple[int, ...]:
        if outsize is None:
            return tuple(covered_size(*axis, cover_all) for axis in self.axes)
        return per_axis(outsize, len(self.axes))

    def corners(self, pooled: Sequence[int], pads: Sequence[int]) -> list[Array]:
        """The coordinates at which each window starts."""
        return [at * s - p for at, s, p in zip(np.indices(pooled, sparse=True), self.strides, pads)]


def max_pooling_nd(
    x: Operand,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = 0,
    cover_all: bool = True,
    return_indices: bool = False,
    use_cudnn: object = None,
) -> Any:
    """The largest element of each window and, with `return_indices`, its place within that window."""
    window = _Window("max_pooling", x, ksize, stride, pad)
    x, pads = window.pad(x, cover_all, -math.inf)
    attributes = {"kernel_shape": window.kernel, "strides": window.strides, "pads": pads}
    if not return_indices:
        return apply("MaxPool", x, **attributes)
    y, places = apply_many("MaxPool", 2, x, **attributes)
    found = np.unravel_index(as_array(places), x.shape)[2:]
    within = [at - corner for at, corner in zip(found, window.corners(y.shape[2:], pads))]
    return y, np.ravel_multi_index(within, window.kernel)


def average_pooling_nd(
    x: Operand,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = 0,
    pad_value: int | None = 0,
    use_cudnn: object = None,
) -> Variable:
    """The mean of each window. Padding counts as zeros, or with a `pad_value` of None not at all."""
    if not isinstance(pad_value, bool):  # version 1's use_cudnn
        check_choice("pad_value", pad_value, 0, None)
    window = _Window("average_pooling", x, ksize, stride, pad)
    x, pads = window.pad(x, False, 0.0)
    attributes = {"kernel_shape": window.kernel, "strides": window.strides, "pads": pads}
    return apply("AveragePool", x, count_include_pad=pad_value is not None, **attributes)


def unpooling_nd(
    x: Operand,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = 0,
    outsize: Sequence[int] | None = None,
    cover_all: bool = True,
) -> Variable:
    """Copies each value over its window, and sums the overlaps."""
    window = _Window("unpooling", x, ksize, stride, pad)
    sizes, rank = window.unpooled(outsize, cover_all), len(window.axes)
    if any(window_count(size, k, s, p, cover_all) != n for size, (n, k, s, p) in zip(sizes, window.axes)):
        raise refusal("unpooling", f"an input that pooling of the size {sizes} gives", x)
    if all(k == s and p == 0 and size <= n * k for size, (n, k, s, p) in zip(sizes, window.axes)):
        apart = apply("Unsqueeze", x, tuple(range(3, 3 + 2 * rank, 2)))
        blocks = apply("Expand", apart, tuple(size for k in window.kernel for size in (1, k)))
        return cropped(apply("Reshape", blocks, (0, 0, *(n * k for n, k, _, _ in window.axes))), sizes)
    ones = np.ones((x.shape[1], 1, *window.kernel), x.dtype)
    return spread(x, ones, None, window.strides, window.pads, sizes, (1,) * rank, x.shape[1])


max_pooling_1d = max_pooling_2d = max_pooling_3d = max_pooling_nd
average_pooling_1d = average_pooling_2d = average_pooling_3d = average_pooling_nd
unpooling_1d = unpooling_2d = unpooling_3d = unpooling_nd


def upsampling_2d(
    x: Operand,
    indexes: Operand,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = 0,
    outsize: Sequence[int] | None = None,
    cover_all: bool = True,
) -> Variable:
    """Zeros, with each value at the place in its window that max pooling gave."""
    check_rank("upsampling_2d", 4, x)
    if indexes.shape != x.shape:
        raise refusal("upsampling_2d", "an index for each element", x, indexes)
    window = _Window("upsampling_2d", x, ksize, stride, pad)
    height, width = window.unpooled(outsize, cover_all)
    within = np.unravel_index(labels_of("upsampling_2d", indexes), window.kernel)
    row, column = (at + corner for at, corner in zip(within, window.corners(window.sizes, window.pads)))
    # What falls in the padding goes to a spare place at the end.
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    places = np.where(inside, row * width + column, height * width).reshape(*x.shape[:2], -1)
    zeros = np.zeros((*x.shape[:2], height * width + 1), x.dtype)
    y = apply("ScatterElements", zeros, places, shaped(x, places.shape), axis=2, reduction="add")
    return shaped(cropped(y, [height * width]), (*x.shape[:2], height, width))


def spatial_pyramid_pooling_2d(
    x: Operand, pyramid_height: int, pooling: Any = None, use_cudnn: object = None, *, pooling_class: Any = None
) -> Variable:
    """Max pooling into 1, 4, 16... bins, joined as (batch, total, 1, 1)."""
    kind = pooling or pooling_class
    if getattr(kind, "__name__", kind) not in ("max", "MaxPooling2D"):
        raise ValueError(f"pooling is {kind!r}; it must be 'max'")
    check_rank("spatial_pyramid_pooling_2d", 4, x)
    levels = []
    for level in range(pyramid_height):
        bins = 2**level
        kernel = [-(-size // bins) for size in x.shape[2:]]
        pads = [(k * bins - size) // 2 for k, size in zip(kernel, x.shape[2:])]
        levels.append(apply("Reshape", max_pooling_nd(x, kernel, None, pads), (0, -1, 1, 1)))
    return concat(levels)


def roi_pooling_2d(x: Operand, rois: Operand, outh: int, outw: int, spatial_scale: float) -> Variable:
    """The largest pixel in each bin of each region. A region is [image, x1, y1, x2, y2]."""
    return apply("MaxRoiPool", x, rois, pooled_shape=(outh, outw), spatial_scale=float(spatial_scale))
