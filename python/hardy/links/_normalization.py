"""Normalisations with a learnt scale and shift."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hardy import functions as F
from hardy import initializers
from hardy.configuration import config, get_dtype
from hardy.functions._common import Axes, Operand, integers
from hardy.link import Link
from hardy.links._arguments import or_default
from hardy.variable import Parameter, Variable


def _typed(initializer: Any, default: float, dtype: Any = None) -> Any:
    found = initializers._get_initializer(or_default(initializer, default))
    if dtype is not None:
        found.dtype = dtype
    return found


class BatchNormalization(Link):
    """Normalises by the batch's moments in training, and else by their running means avg_mean and avg_var.

    Give the `size` of gamma, or the `axis` to reduce over, and the first input gives the size.
    """

    gamma: Any = None
    beta: Any = None

    def __init__(
        self,
        size: Any = None,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: Any = None,
        initial_beta: Any = None,
        axis: Axes = None,
        initial_avg_mean: Any = None,
        initial_avg_var: Any = None,
        use_cudnn: object = None,
    ) -> None:
        super().__init__()
        if size is None and axis is None:
            raise RuntimeError("BatchNormalization needs a size or an axis")
        self.decay, self.eps, self._dtype = decay, eps, get_dtype(dtype)
        self.axis = None if axis is None else integers(axis)
        self._first_moments = _typed(initial_avg_mean, 0), _typed(initial_avg_var, 1)
        self.N = 0
        self.avg_mean: Any = None
        self.avg_var: Any = None
        for name in "N", "avg_mean", "avg_var":
            self.register_persistent(name)
        with self.init_scope():
            if use_gamma:
                self.gamma = Parameter(_typed(initial_gamma, 1, self._dtype))
            if use_beta:
                self.beta = Parameter(_typed(initial_beta, 0, self._dtype))
        if size is not None:
            self._initialize_params(integers(size))

    def _initialize_params(self, shape: tuple[int, ...]) -> None:
        self.avg_mean, self.avg_var = (
            initializers.generate_array(first, shape, self.xp, self._dtype) for first in self._first_moments
        )
        for param in self.params():
            param.initialize(shape)

    def forward(self, x: Operand, test: bool | None = None, finetune: bool = False) -> Variable:
        """`finetune` makes the running moments plain means. Chainer 1's `test` overrides config.train."""
        if self.avg_mean is None:
            folded = [axis % x.ndim for axis in self.axis or ()]
            self._initialize_params(tuple(size for axis, size in enumerate(x.shape) if axis not in folded))
        gamma = np.ones_like(self.avg_mean) if self.gamma is None else self.gamma
        beta = np.zeros_like(self.avg_mean) if self.beta is None else self.beta
        if not (config.train if test is None else not test):
            return F.fixed_batch_normalization(x, gamma, beta, self.avg_mean, self.avg_var, self.eps, self.axis)
        self.N += bool(finetune) and not config.in_recomputing
        decay = 1.0 if config.in_recomputing else 1 - 1 / self.N if finetune else self.decay
        return self._normalize(x, gamma, beta, decay)

    def _normalize(self, x: Operand, gamma: Operand, beta: Operand, decay: float) -> Variable:
        return F.batch_normalization(x, gamma, beta, self.eps, self.avg_mean, self.avg_var, decay, self.axis)

    def start_finetuning(self) -> None:
        """Forgets the batches that `finetune` has seen."""
        self.N = 0


class _ScaledAndShifted(Link):
    def __init__(self, size: int | None, eps: float, initial_gamma: Any, initial_beta: Any) -> None:
        super().__init__()
        self.eps = eps
        with self.init_scope():
            self.gamma = Parameter(_typed(initial_gamma, 1), size)
            self.beta = Parameter(_typed(initial_beta, 0), size)

    def _sized(self, size: int) -> tuple[Parameter, Parameter]:
        if not self.gamma._has_data:
            self.gamma.initialize(size)
            self.beta.initialize(size)
        return self.gamma, self.beta


class LayerNormalization(_ScaledAndShifted):
    """Normalises each row."""

    def __init__(
        self, size: int | None = None, eps: float = 1e-6, initial_gamma: Any = None, initial_beta: Any = None
    ) -> None:
        super().__init__(size, eps, initial_gamma, initial_beta)

    def forward(self, x: Operand) -> Variable:
        """x is a matrix."""
        return F.layer_normalization(x, *self._sized(math.prod(x.shape[1:])), self.eps)


class GroupNormalization(_ScaledAndShifted):
    """Normalises each group of channels of each sample."""

    def __init__(
        self,
        groups: int,
        size: int | None = None,
        eps: float = 1e-5,
        initial_gamma: Any = None,
        initial_beta: Any = None,
    ) -> None:
        super().__init__(size, eps, initial_gamma, initial_beta)
        self.groups = groups

    def forward(self, x: Operand) -> Variable:
        """x is (batch, channels, ...)."""
        return F.group_normalization(x, self.groups, *self._sized(x.shape[1]), self.eps)
