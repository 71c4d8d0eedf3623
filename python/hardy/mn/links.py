"""Links that span the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from hardy import links
from hardy._core import apply, apply_many, missing
from hardy.function import no_backprop_mode
from hardy.functions._common import Operand
from hardy.functions._normalization import _by_channel
from hardy.mn._communicator import CommunicatorBase
from hardy.variable import Variable

__all__ = ["MultiNodeBatchNormalization"]


class MultiNodeBatchNormalization(links.BatchNormalization):
    """Normalises by the moments of all ranks' batches together, which may differ in size."""

    def __init__(
        self, size: Any, comm: CommunicatorBase, *args: Any, communication_backend: str = "auto", **kwds: Any
    ) -> None:
        super().__init__(size, *args, **kwds)
        self.comm = comm

    def _normalize(self, x: Operand, gamma: Operand, beta: Operand, decay: float) -> Variable:
        def normalise(x: Operand, *vectors: Operand) -> Variable:
            with no_backprop_mode():
                mean, variance = (
                    np.asarray(each.data, np.float64) for each in apply_many("BatchMoments", 2, x)
                )
            own = x.size // len(mean)
            counts, sums, squares = self.comm.allreduce(
                own * np.stack([np.ones_like(mean), mean, variance + mean**2])
            )
            count, mean = counts[0], sums / counts
            variance = np.maximum(squares / count - mean**2, 0)
            for running, batch in (self.avg_mean, mean), (self.avg_var, variance * count / max(count - 1, 1)):
                running[...] = decay * np.asarray(running) + (1 - decay) * batch.reshape(running.shape)
            moments = mean.astype(x.dtype), variance.astype(x.dtype)
            return apply(
                "BatchNormalize", x, *vectors, *moments, epsilon=float(self.eps), share=float(own / count)
            )

        return _by_channel("MultiNodeBatchNormalization", x, [gamma, beta], self.axis, normalise)


__getattr__ = missing(__name__)
