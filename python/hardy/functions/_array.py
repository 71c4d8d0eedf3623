"""Shapes, orders of axes, joining and splitting."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hardy._core import apply, apply_many, as_array, as_variable
from hardy.functions._common import (
    Axes,
    Operand,
    Sizes,
    check_choice,
    check_rank,
    cut,
    integers,
    positive_axis,
    refusal,
    scalar,
    shaped,
)
from hardy.variable import Variable

_BEFORE_START = -(2**62)


def reshape(x: Operand, shape: Sizes) -> Variable:
    """The same elements in another shape, where -1 is what is left."""
    return shaped(x, integers(shape))


def flatten(x: Operand) -> Variable:
    """All elements as a vector."""
    return shaped(x, (-1,))


def expand_dims(x: Operand, axis: int) -> Variable:
    """Inserts an axis of size 1."""
    return apply("Unsqueeze", x, integers(axis))


def squeeze(x: Operand, axis: Axes = None) -> Variable:
    """Removes the given axes of size 1, or all."""
    if axis is None:
        return apply("Squeeze", x)
    return apply("Squeeze", x, integers(axis)) if integers(axis) else apply("Identity", x)


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Variable:
    """Puts the axes in another order, by default the reverse."""
    order = None if axes is None else [positive_axis("transpose", axis, x) for axis in axes]
    return apply("Transpose", x, perm=order or None)


def swapaxes(x: Operand, axis1: int, axis2: int) -> Variable:
    """Exchanges two axes."""
    order = list(range(x.ndim))
    first, second = (positive_axis("swapaxes", axis, x) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return apply("Transpose", x, perm=order)


def moveaxis(x: Operand, source: Sizes, destination: Sizes) -> Variable:
    """Moves axes to new places. The others keep their order."""
    moved, places = (
        [positive_axis("moveaxis", a, x) for a in integers(axes)] for axes in (source, destination)
    )
    if len(moved) != len(places):
        raise ValueError(f"moveaxis needs a destination for each source, not {source} and {destination}")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved)):
        order.insert(place, axis)
    return transpose(x, order)


def rollaxis(x: Operand, axis: int, start: int = 0) -> Variable:
    """Moves an axis to lie before axis `start`."""
    axis, start = positive_axis("rollaxis", axis, x), start + x.ndim if start < 0 else start
    return moveaxis(x, axis, start - (axis < start))


def flip(x: Operand, axis: int) -> Variable:
    """Reverses an axis."""
    return apply("Slice", x, (-1,), (_BEFORE_START,), (axis,), (-1,))


def fliplr(a: Operand) -> Variable:
    """Reverses axis 1."""
    return flip(a, 1)


def flipud(a: Operand) -> Variable:
    """Reverses axis 0."""
    return flip(a, 0)


def diagonal(x: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """A diagonal of two axes, as a new last axis."""
    return apply("Diagonal", x, offset=offset, axis1=axis1, axis2=axis2)


def broadcast_to(x: Operand, shape: Sizes) -> Variable:
    """Repeats x along new axes and those of size 1."""
    shape = integers(shape)
    y = apply("Expand", x, shape)
    if y.shape != shape:
        raise refusal("broadcast_to", f"an input that broadcasts to {shape}", x)
    return y


def broadcast(*args: Operand) -> Variable | tuple[Variable, ...]:
    """The arguments, broadcast against each other."""
    try:
        shape = np.broadcast_shapes(*(x.shape for x in args))
    except ValueError:
        raise refusal("broadcast", "shapes that broadcast", *args) from None
    outputs = tuple(apply("Expand", x, shape) for x in args)
    return outputs[0] if len(outputs) == 1 else outputs


def tile(x: Operand, reps: Sizes) -> Variable:
    """Repeats the whole of x along each axis."""
    reps = integers(reps)
    rank = max(x.ndim, len(reps))
    return apply("Tile", shaped(x, (1,) * (rank - x.ndim) + x.shape), (1,) * (rank - len(reps)) + reps)


def repeat(x: Operand, repeats: Sizes, axis: int | None = None) -> Variable:
    """Repeats each element along `axis`."""
    return apply("Repeat", flatten(x) if axis is None else x, integers(repeats), axis=axis or 0)


def copy(x: Operand, dst: object) -> Variable:
    """A copy through which gradients pass. All devices share one memory."""
    return apply("Copy", x)


def concat(xs: Iterable[Operand], axis: int = 1) -> Variable:
    """Joins arrays along an axis that they have."""
    return apply("Concat", *xs, axis=axis)


def stack(xs: Iterable[Operand], axis: int = 0) -> Variable:
    """Joins arrays along a new axis."""
    return concat([apply("Unsqueeze", x, (axis,)) for x in xs], axis)


def hstack(xs: Sequence[Operand]) -> Variable:
    """Joins columns, or vectors end to end."""
    return concat(xs, 1) if xs[0].ndim > 1 else concat([flatten(x) for x in xs], 0)


def vstack(xs: Sequence[Operand]) -> Variable:
    """Joins rows."""
    return concat([x if x.ndim > 1 else shaped(x, (1, -1)) for x in xs], 0)


def dstack(xs: Sequence[Operand]) -> Variable:
    """Joins along axis 2."""
    return concat([x if x.ndim > 2 else shaped(x, (1, 1, *x.shape, 1)[-3:]) for x in xs], 2)


def split_sizes(x: Operand, sizes: Sequence[int], axis: int) -> tuple[Variable, ...]:
    return apply_many("Split", len(sizes), x, tuple(sizes), axis=axis) if len(sizes) else ()


def split_axis(x: Operand, indices_or_sections: Any, axis: int, force_tuple: bool = True) -> Any:
    """Cuts x into that many equal parts, or at those indices. Gives a tuple."""
    size = x.shape[positive_axis("split_axis", axis, x)]
    where = as_array(indices_or_sections) if isinstance(indices_or_sections, Variable) else indices_or_sections
    if np.ndim(where) == 0:
        if where <= 0 or size % where:
            raise refusal("split_axis", f"a multiple of {where} along axis {axis}", x)
        sizes = [size // int(where)] * int(where)
    else:
        edges = [0, *(slice(index).indices(size)[1] for index in where), size]
        sizes = [stop - start for start, stop in zip(edges, edges[1:])]
        if min(sizes) < 0:
            raise ValueError(f"split_axis needs indices in rising order, not {list(where)}")
    parts = split_sizes(x, sizes, axis)
    return parts if force_tuple or len(parts) > 1 else parts[0]


def separate(x: Operand, axis: int = 0) -> tuple[Variable, ...]:
    """The slices along `axis`, without it."""
    count = x.shape[positive_axis("separate", axis, x)]
    return tuple(apply("Squeeze", part, (axis,)) for part in split_sizes(x, [1] * count, axis))


def pad(x: Operand, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Variable:
    """Adds margins, as numpy.pad does."""
    check_choice("mode", mode, "constant", "reflect", "edge", "wrap")
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.min(initial=0) < 0:
        raise ValueError(f"pad_width is {pad_width}; it cannot be negative")
    if np.ndim(constant_values) == 0:
        return apply("Pad", x, integers(widths.T.ravel()), scalar(constant_values, x), mode=mode)
    y = as_variable(x)
    for axis, values in enumerate(np.broadcast_to(constant_values, (x.ndim, 2))):
        for side, value in zip(np.diag(widths[axis]), values):
            y = apply("Pad", y, integers(side), scalar(value, x), (axis,))
    return y


def pad_sequence(xs: Sequence[Operand], length: int | None = None, padding: float = 0) -> Variable:
    """Stacks sequences, with `padding` after the end of each."""
    lengths = np.array([x.shape[0] for x in xs])
    length = int(lengths.max()) if length is None else length
    if lengths.max() > length:
        raise refusal("pad_sequence", f"sequences of at most {length} steps", *xs)
    rows = concat([*xs, np.full((1, *xs[0].shape[1:]), padding, xs[0].dtype)], 0)
    places = np.full((len(xs), length), lengths.sum())
    places[np.arange(length) < lengths[:, None]] = np.arange(lengths.sum())
    return apply("Gather", rows, places)


def transposed_rows(lengths: Sequence[int], starts: Any = None) -> tuple[Any, list[int]]:
    """For sequences of falling length that lie end to end: their rows step by step, and the count at each."""
    sizes = np.array(lengths)
    if (np.diff(sizes) > 0).any():
        raise ValueError(f"the sequences must be sorted by falling length, not {list(lengths)}")
    steps = np.arange(sizes[0])[:, None]
    present = steps < sizes
    return (steps + (np.cumsum(sizes) - sizes if starts is None else starts))[present], present.sum(1).tolist()


def transpose_sequence(xs: Sequence[Operand]) -> tuple[Variable, ...]:
    """From sequences of falling length, a batch for each step; and the reverse."""
    if not len(xs):
        return ()
    rows, counts = transposed_rows([x.shape[0] for x in xs])
    return split_sizes(apply("Gather", concat(xs, 0), rows), counts, 0)


def depth2space(X: Operand, r: int) -> Variable:
    """Spreads channels over blocks of r x r pixels."""
    return apply("DepthToSpace", X, blocksize=r)


def space2depth(X: Operand, r: int) -> Variable:
    """Gathers blocks of r x r pixels into channels."""
    return apply("SpaceToDepth", X, blocksize=r)


def resize_images(
    x: Operand, output_shape: Sequence[int], *, mode: str = "bilinear", align_corners: bool = True
) -> Variable:
    """Resizes images to (height, width)."""
    check_choice("mode", mode, "bilinear", "nearest")
    check_rank("resize_images", 4, x)
    if mode == "bilinear":
        grid = {"mode": "linear"}
        grid["coordinate_transformation_mode"] = "align_corners" if align_corners else "half_pixel"
    else:
        grid = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return apply("Resize", x, None, None, integers(output_shape), axes=(2, 3), **grid)


def spatial_transformer_grid(theta: Operand, output_shape: Sequence[int]) -> Variable:
    """From (n, 2, 3) affine matrices, the (n, 2, height, width) points that they sample."""
    size = (theta.shape[0], 1, *integers(output_shape))
    return transpose(apply("AffineGrid", theta, size, align_corners=1), (0, 3, 1, 2))


def spatial_transformer_sampler(x: Operand, grid: Operand) -> Variable:
    """Interpolates images at the points of a grid, which run from -1 to 1."""
    return apply("GridSample", x, transpose(grid, (0, 2, 3, 1)), align_corners=1)


def cropped(x: Operand, sizes: Sequence[int]) -> Variable:
    """The first `sizes` elements along the last axes."""
    y = as_variable(x)
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        y = y if y.shape[axis] == size else cut(y, axis, 0, size)
    return y
