"""Losses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

from hardy._core import apply, cast, widened
from hardy.functions._array import stack
from hardy.functions._common import (
    Array,
    Operand,
    cast_like,
    check_alike,
    check_choice,
    check_rank,
    labels_of,
    reduced,
    refusal,
    shaped,
)
from hardy.functions._normalization import euclidean_length
from hardy.variable import Variable

_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean"}


def _folded(terms: Variable, reduce: str, *choices: str) -> Variable:
    check_choice("reduce", reduce, *choices, "no")
    return terms if reduce == "no" else reduced(_REDUCTIONS[reduce], terms)


def _over(terms: Variable, count: int, reduce: str) -> Variable:
    check_choice("reduce", reduce, "mean", "no")
    return terms if reduce == "no" else cast(reduced("ReduceSum", widened(terms)) / max(count, 1), terms.dtype)


def softmax_cross_entropy(
    x: Operand,
    t: Operand,
    normalize: bool = True,
    cache_score: bool = True,
    class_weight: Array | None = None,
    ignore_label: int | None = -1,
    reduce: str = "mean",
    enable_double_backprop: bool = False,
    soft_target_loss: str = "cross-entropy",
    use_cudnn: object = None,
) -> Variable:
    """Minus the log-softmax of each label along axis 1, over the labels kept or else over the batch size."""
    if t.dtype.kind == "f" and t.shape == x.shape:
        check_choice("soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
        surprise = -apply("LogSoftmax", x, axis=1)
        if soft_target_loss == "kl-divergence":
            surprise = surprise + apply("Log", apply("Add", t, 1e-7))
        terms = reduced("ReduceSum", surprise * t, 1)
        return _over(terms, terms.size if normalize else x.shape[0], reduce)
    labels = labels_of("softmax_cross_entropy", t)
    count = int(np.count_nonzero(labels != ignore_label)) if normalize else x.shape[0]
    ignored = None if ignore_label is None else int(ignore_label)
    if reduce == "mean" and normalize and count and class_weight is None:
        return apply("SoftmaxCrossEntropyLoss", x, t, ignore_index=ignored)
    weights = None if class_weight is None else cast_like(class_weight, x)
    terms = apply("SoftmaxCrossEntropyLoss", x, t, weights, ignore_index=ignored, reduction="none")
    return _over(terms, count, reduce)


def sigmoid_cross_entropy(
    x: Operand, t: Operand, normalize: bool = True, reduce: str = "mean", use_cudnn: object = None
) -> Variable:
    """The cross-entropy of sigmoid(x) with the integer targets 0 and 1. A target of -1 is skipped."""
    kept = labels_of("sigmoid_cross_entropy", t) != -1
    if x.shape != t.shape:
        raise refusal("sigmoid_cross_entropy", "a target for each element", x, t)
    # softplus(-x) for a target of 1 loses no digits, where softplus(x) - x would.
    signs = 1 - 2 * cast_like(t, x)
    terms = apply("Where", np.asarray(kept), apply("Softplus", signs * x), 0.0)
    return _over(terms, int(np.count_nonzero(kept)) if normalize else x.shape[0], reduce)


def _difference(function: str, x0: Operand, x1: Operand) -> Variable:
    check_alike(function, x0, x1)
    return apply("Sub", x0, x1)


def squared_error(x0: Operand, x1: Operand) -> Variable:
    """(x0 - x1)^2."""
    difference = _difference("squared_error", x0, x1)
    return difference * difference


squared_difference = squared_error


def absolute_error(x0: Operand, x1: Operand) -> Variable:
    """|x0 - x1|."""
    return abs(_difference("absolute_error", x0, x1))


def mean_squared_error(x0: Operand, x1: Operand) -> Variable:
    """The mean of (x0 - x1)^2 over all elements."""
    difference = _difference("mean_squared_error", x0, x1)
    return reduced("ReduceMean", difference * difference)


def mean_absolute_error(x0: Operand, x1: Operand) -> Variable:
    """The mean of |x0 - x1| over all elements."""
    return reduced("ReduceMean", abs(_difference("mean_absolute_error", x0, x1)))


def huber_loss(x: Operand, t: Operand, delta: float, reduce: str = "sum_along_second_axis") -> Variable:
    """Half the squared difference within `delta`, and linear beyond."""
    check_choice("reduce", reduce, "sum_along_second_axis", "no")
    difference = _difference("huber_loss", x, t)
    near = apply("Clip", difference, -float(delta), float(delta))
    terms = near * (difference - 0.5 * near)
    return terms if reduce == "no" else reduced("ReduceSum", terms, 1)


def hinge(x: Operand, t: Operand, norm: str = "L1", reduce: str = "mean") -> Variable:
    """The one-versus-all hinge loss, over the batch size."""
    check_choice("norm", norm, "L1", "L2")
    labels = labels_of("hinge", t)
    if x.ndim != 2 or labels.shape != x.shape[:1] or not ((labels >= 0) & (labels < x.shape[1])).all():
        raise refusal("hinge", "a matrix, and for each row the number of a column", x, t)
    signs = apply("OneHot", labels, np.int64(x.shape[1]), np.array([1, -1], x.dtype))
    terms = apply("Relu", 1 + signs * x)
    return _over(terms if norm == "L1" else terms * terms, x.shape[0], reduce)


def contrastive(x0: Operand, x1: Operand, y: Operand, margin: float = 1, reduce: str = "mean") -> Variable:
    """Draws similar pairs (y = 1) together, and pushes others `margin` apart."""
    if x0.ndim != 2 or y.shape != x0.shape[:1]:
        raise refusal("contrastive", "two matrices, and a label for each row", x0, x1, y)
    difference, similar = _difference("contrastive", x0, x1), cast_like(y, x0)
    short = apply("Relu", margin - euclidean_length(difference, 1, False))
    terms = similar * reduced("ReduceSumSquare", difference, 1) + (1 - similar) * short * short
    return _folded(0.5 * terms, reduce, "mean")


def triplet(
    anchor: Operand, positive: Operand, negative: Operand, margin: float = 0.2, reduce: str = "mean"
) -> Variable:
    """By how much the squared distance to `negative` fails to exceed that to `positive` by `margin`."""
    near, far = (reduced("ReduceSumSquare", _difference("triplet", anchor, x), 1) for x in (positive, negative))
    return _folded(apply("Relu", near - far + margin), reduce, "mean")


def _covariance(function: str, y: Operand, z: Operand, reduce: str) -> Variable:
    check_choice("reduce", reduce, "half_squared_sum", "no")
    check_rank(function, 2, y, z)
    centred = [apply("Sub", x, reduced("ReduceMean", x, 0, True)) for x in (y, z)]
    return apply("Gemm", *centred, transA=1) / y.shape[0]


def cross_covariance(y: Operand, z: Operand, reduce: str = "half_squared_sum") -> Variable:
    """Half the squared norm of the covariance of y and z."""
    covariance = _covariance("cross_covariance", y, z, reduce)
    return covariance if reduce == "no" else 0.5 * reduced("ReduceSumSquare", covariance)


def decov(h: Operand, reduce: str = "half_squared_sum") -> Variable:
    """Half the squared norm of the covariance of h, without its diagonal."""
    covariance = apply("Where", np.eye(h.shape[-1], dtype=bool), 0.0, _covariance("decov", h, h, reduce))
    return covariance if reduce == "no" else 0.5 * reduced("ReduceSumSquare", covariance)


def gaussian_kl_divergence(mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """The divergence of N(mean, exp(ln_var)) from the standard normal."""
    terms = 0.5 * (apply("Mul", mean, mean) + apply("Exp", ln_var) - ln_var - 1)
    return _folded(terms, reduce, "sum", "mean")


def gaussian_nll(x: Operand, mean: Operand, ln_var: Operand, reduce: str = "sum") -> Variable:
    """Minus the log-likelihood of x under N(mean, exp(ln_var))."""
    difference = apply("Sub", x, mean)
    scaled = difference * difference * apply("Exp", apply("Neg", ln_var))
    return _folded(0.5 * (scaled + ln_var + math.log(2 * math.pi)), reduce, "sum", "mean")


def bernoulli_nll(x: Operand, y: Operand, reduce: str = "sum") -> Variable:
    """Minus the log-likelihood of x under the logits y."""
    return _folded(apply("Softplus", y) - apply("Mul", x, y), reduce, "sum", "mean")


def connectionist_temporal_classification(
    x: Sequence[Operand],
    t: Operand,
    blank_symbol: int,
    input_length: Operand | None = None,
    label_length: Operand | None = None,
    reduce: str = "mean",
) -> Variable:
    """The CTC loss of a sequence of (batch, symbols) logits. An impossible alignment costs 1e10."""
    terms = apply("CtcLoss", stack(x), t, input_length, label_length, blank=blank_symbol, impossible_loss=1e10)
    return _folded(terms, reduce, "mean")


def word_scores(x: Operand, W: Operand, words: Array) -> Variable:
    """The product of each row of x with the rows of W that its row of `words` names."""
    return reduced("ReduceSum", apply("Gather", W, words) * shaped(x, (x.shape[0], 1, -1)), 2)


def negative_sampling(
    x: Operand,
    t: Operand,
    W: Operand,
    sampler: Callable[[tuple[int, int]], Array],
    sample_size: int,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> Any:
    """The logistic loss of the true word t against `sample_size` drawn ones. A word of -1 is skipped."""
    labels = labels_of("negative_sampling", t)
    if x.ndim != 2 or W.ndim != 2 or labels.shape != x.shape[:1] or W.shape[1] != x.shape[1]:
        raise refusal("negative_sampling", "x of (n, size), t of (n,) and W of (words, size)", x, t, W)
    samples = sampler((x.shape[0], sample_size + 1))
    samples[:, 0] = labels
    signs = np.array([-1] + [1] * sample_size, x.dtype)
    terms = reduced("ReduceSum", apply("Softplus", word_scores(x, W, samples) * signs), 1)
    loss = _folded(apply("Where", labels != -1, terms, 0.0), reduce, "sum")
    return (loss, samples) if return_samples else loss


def black_out(x: Operand, t: Operand, W: Operand, samples: Operand, reduce: str = "mean") -> Variable:
    """The BlackOut loss: a softmax over the true word and the sampled ones."""
    words = np.column_stack([labels_of("black_out", t), labels_of("black_out", samples)])
    logs = apply("LogSoftmax", word_scores(x, W, words), axis=1)
    others = reduced("ReduceSum", apply("Log1p", -apply("Exp", logs[:, 1:])), 1)
    return _folded(-(logs[:, 0] + others), reduce, "mean")
